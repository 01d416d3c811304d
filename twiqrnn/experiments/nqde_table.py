"""Table 1 of the NQDE paper, rebuilt beside the published figures."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import torch

from twiqrnn.classification.descent import descend
from twiqrnn.data.spirals import spirals
from twiqrnn.experiments import Distinct, Experiment, Seeds
from twiqrnn.experiments.outputs import experiment_files, mean_and_deviation, write_results
from twiqrnn.experiments.tasks import TrialRun, run_table
from twiqrnn.nqde import NQDE, Solver
from twiqrnn.nqde.model import Variant
from twiqrnn.nqde.orthogonal import Projected, Trivialised, orthogonality_error

OUTPUT = experiment_files("nqde-table", "runs.csv", "table.md")
BATCH_SIZE = 32
# With their formats. NFE is the number of evaluations of the vector field.
COLUMNS = {"loss": ".2g", "forward_nfe": ".0f", "backward_nfe": ".0f", "accuracy": ".3f"}
# Yang and Shao's parameter count, then the mean and standard deviation for each of COLUMNS.
PUBLISHED = {
    "nqde1": (5052, [(0.00028, 0.0004), (1069.79, 58.71), (2337.67, 431.67), (1, 0)]),
    "nqde2": (4470, [(0.00717, 0.0111), (1102.86, 54.95), (3093.38, 489.91), (1, 0)]),
    "nqde3": (3068, [(0.12472, 0.2095), (1348.19, 43.75), (6781.65, 1690.76), (1, 0)]),
    "nqde4": (2486, [(0.03786, 0.0167), (1288.21, 325.52), (4425.68, 1561.47), (1, 0)]),
}


class Config(Experiment):
    """Which models to train on the spirals. The defaults are the paper's."""

    variants: Distinct[Variant] = ("nqde1", "nqde2", "nqde3", "nqde4")
    solver: Solver = Solver(method="dopri5")
    seeds: Seeds = (0, 1, 2)
    epochs: pydantic.PositiveInt = 20
    spirals: int = pydantic.Field(128, ge=2)
    points: int = pydantic.Field(100, ge=2)


class SpiralTrial:
    """A fresh model, its training spirals, and as many other spirals to test it on."""

    def __init__(self, variant: Variant, solver: Solver, seed: int, n: int = 128, steps: int = 100):
        self.model = NQDE(2, 2, variant, time_channel=True, solver=solver, seed=seed)
        self.seed, self.batches = seed, -(-n // BATCH_SIZE)
        self.train, self.test = (
            [torch.as_tensor(part) for part in spirals(n, steps, seed=2 * seed + k)] for k in (0, 1)
        )

    def updates(self, epochs: int) -> Iterator[float]:
        """Train as the paper does, yielding the loss of each batch."""
        x, times, labels = self.train
        return descend(
            self.model.optimizer(),
            lambda cases: torch.nn.functional.nll_loss(self.model(x[cases], times), labels[cases]),
            len(x),
            epochs,
            BATCH_SIZE,
            self.seed,
        )

    @torch.no_grad()
    def accuracy(self) -> float:
        """The share of the test spirals that are labelled correctly."""
        x, times, labels = self.test
        return float((self.model(x, times).argmax(dim=1) == labels).double().mean())

    def orthogonality_error(self) -> float:
        """The largest entry of |UᵀU - I| over the constrained layers, or NaN if there are none."""
        layers = [m for m in self.model.modules() if isinstance(m, Projected | Trivialised)]
        return max((orthogonality_error(layer()[0]) for layer in layers), default=np.nan)


def train_on_spirals(
    variant: Variant, solver: Solver, seed: int, epochs: int, n: int, steps: int
) -> dict[str, float]:
    """The last epoch's mean loss, the mean NFE of a batch, and the accuracy on fresh spirals."""
    trial = SpiralTrial(variant, solver, seed, n, steps)
    model = trial.model
    loss, forward, backward, error = np.transpose(
        [
            (value, model.nfe.forward, model.nfe.backward, trial.orthogonality_error())
            for value in trial.updates(epochs)
        ]
    )
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "loss": loss[-trial.batches :].mean(),
        "forward_nfe": forward.mean(),
        "backward_nfe": backward.mean(),
        "accuracy": trial.accuracy(),
        "orthogonality_error": error.max(),
    }


def _row(variant: str, source: str, parameters: int, spreads: list) -> list:
    cells = [
        mean_and_deviation(*spread, form=form)
        for spread, form in zip(spreads, COLUMNS.values(), strict=True)
    ]
    return [variant, source, parameters, *cells]


def _table(runs: pd.DataFrame, method: str) -> pd.DataFrame:
    """For each variant, the mean and standard deviation over the seeds, and then the paper's."""
    rows = []
    for variant, group in runs.groupby("variant", sort=False):
        spreads = [(group[name].mean(), group[name].std()) for name in COLUMNS]
        rows.append(_row(variant, method, group["parameters"].iloc[0], spreads))
        if variant in PUBLISHED:
            rows.append(_row(variant, "published", *PUBLISHED[variant]))
    header = ["Model", "Run", "Parameters", "Final loss", "Forward NFE", "Backward NFE", "Accuracy"]
    return pd.DataFrame(rows, columns=header)


def _runs(config: Config) -> Iterator[TrialRun]:
    training = {"solver": config.solver, "epochs": config.epochs}
    for seed, variant in product(config.seeds, config.variants):
        labels = {"variant": variant, "seed": seed}
        yield labels, labels | training | {"n": config.spirals, "steps": config.points}


def run(config: Config, out: Path) -> None:
    """Write ``runs.csv``, with a row for each run, and ``table.md``."""
    OUTPUT.check(out)
    runs = run_table(train_on_spirals, _runs(config), out, compute=config.compute, label="Training")
    write_results(OUTPUT, out, {"runs.csv": runs, "table.md": _table(runs, config.solver.method)})
