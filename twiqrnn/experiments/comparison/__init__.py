"""The QRNN beside classical models, over data sets, a grid of settings and seeds."""

import json
import sys
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd

from twiqrnn.data import Dataset
from twiqrnn.errors import InputError, import_extra
from twiqrnn.experiments.comparison.config import Config, as_text
from twiqrnn.experiments.comparison.plots import draw
from twiqrnn.experiments.comparison.ranking import rank, summarise
from twiqrnn.experiments.comparison.trials import arguments, evaluate, scored_steps
from twiqrnn.experiments.outputs import experiment_files, write_results
from twiqrnn.experiments.tasks import TrialRun, run_table, task_key
from twiqrnn.forecasting import FitConfig
from twiqrnn.forecasting.columns import read_to_fit
from twiqrnn.forecasting.fitting import check_fittable
from twiqrnn.forecasting.fitting.holdout import Holdout

__all__ = ["Config", "run"]

OUTPUT = experiment_files(
    "comparison", "results.csv", "summary.csv", "ranking.md", "comparison.png"
)
MAX_ROWS = 200_000
_UNSEEDED = ("persistence", "seasonal_naive", "ar")


def _check(name: str, data: Dataset, settings: FitConfig) -> None:
    """Refuse before the first task what would otherwise stop the run hours later."""
    try:
        if data.n_rows > MAX_ROWS:
            raise InputError(f"a comparison takes at most {MAX_ROWS:,} rows, got {data.n_rows:,}")
        split = Holdout.of(data, settings)
        check_fittable(split)
        if not any(steps.any() for steps in scored_steps(split)):
            raise InputError(
                "no held-out row has a known value at the horizon: raise test_fraction"
            )
    except InputError as error:
        raise InputError(f"data set {name}: {error}") from None


def _runs(config: Config) -> Iterator[TrialRun]:
    """Each run's labels in the table, and the arguments of its task."""

    @cache
    def read(name: str, task: str) -> Dataset:
        data = read_to_fit(config.datasets[name].table(), FitConfig.model_validate_json(task))
        print("".join(f"{name}: {note}\n" for note in data.notes), end="", file=sys.stderr)
        return data

    for name, point in product(config.datasets, config.points()):
        settings = config.settings(name, point)
        data = read(name, settings.model_dump_json(include={"data", "horizon"}))
        _check(name, data, settings)
        labels = {"dataset": name} | {key: as_text(value) for key, value in point.items()}
        for model in config.models:
            for seed in config.seeds[: 1 if model in _UNSEEDED else None]:
                task = arguments(model, data, settings, seed, config.trials)
                yield (
                    labels | {"model": model, "seed": seed, "task": task_key(evaluate, task)},
                    task,
                )


def run(config: Config, out: Path) -> None:
    """Run what is not yet saved in ``out``, write the tables and plots, and print the ranking."""
    OUTPUT.check(out)
    if "esn" in config.models:
        import_extra("reservoirpy", "baselines")
    runs = run_table(evaluate, _runs(config), out, compute=config.compute, label="Comparing")
    grid, scores = list(config.grid), pd.DataFrame(runs["figures"].tolist()).astype({"nmse": float})
    results = runs[["dataset", *grid, "model", "seed"]].join(scores)
    results = results.assign(chosen=runs["chosen"].map(json.dumps), task=runs["task"])
    traces = dict(zip(runs["task"], runs["trace"], strict=True))
    written = {
        "results.csv": results,
        "summary.csv": summarise(results, grid),
        "ranking.md": rank(results, grid),
        "comparison.png": draw(results, grid, traces),
    }
    write_results(OUTPUT, out, written)
    print(f"Wrote results.csv, summary.csv, ranking.md and comparison.png in {out}")
