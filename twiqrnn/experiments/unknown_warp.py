"""The Santa Fe laser behind a sampler with memory: train on short holds, test on long ones."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeFloat, PositiveInt

from twiqrnn.arrays import to_numpy
from twiqrnn.data import load_example
from twiqrnn.data.warps import held
from twiqrnn.experiments import Distinct, Experiment, Seeds
from twiqrnn.experiments.baselines import tuned_predictions
from twiqrnn.experiments.outputs import experiment_files, median_and_range, write_results
from twiqrnn.experiments.tasks import TrialRun, run_table
from twiqrnn.forecasting import fit
from twiqrnn.gating.holds import hold_gates

OUTPUT = experiment_files("unknown-warp", "runs.csv", "table.md", "rate.png")
TRAINING_SAMPLES, _FIRST_VALIDATION = 1000, 800
_SHOWN_ROWS = 150
ModelName = Literal["qrnn", "gru", "lstm", "lstm+copies", "esn", "persistence"]
_LABELS: dict[ModelName, str] = {
    "qrnn": "`twiqrnn fit`",
    "gru": "GRU",
    "lstm": "LSTM",
    "lstm+copies": "LSTM, trained on long holds too",
    "esn": "Drop repeats, then an echo state network",
    "persistence": "Persistence",
}
Holds = tuple[PositiveInt, PositiveInt]


class Config(Experiment):
    """The study's settings.

    Attributes:
        holds: The least and the most rows that a sample is held for in training.
        test_holds: The same for the second test, which no model is tuned on.
        noise: Levels of sensor noise on every row, in standard deviations of the series.
        seeds: Each draws the holds, the noise and the initial weights.
        models: Which to run.
        trials: Settings that each classical model tries on validation rows.
        fit: Settings of ``twiqrnn fit``, beyond its defaults.
    """

    holds: Holds = (1, 4)
    test_holds: Holds = (5, 20)
    noise: Distinct[NonNegativeFloat] = (0.0, 0.02)
    seeds: Seeds = (0, 1, 2)
    models: Distinct[ModelName] = tuple(_LABELS)
    trials: PositiveInt = 8
    fit: dict[str, Any] = Field(default_factory=dict)


def _series(holds: list[Holds], noise: float, seed: int) -> list[pd.DataFrame]:
    laser = load_example("santafe")["intensity"].to_numpy()
    rng, deviation = np.random.default_rng(seed), noise * laser[:TRAINING_SAMPLES].std()
    return [held(laser, lengths, deviation, rng) for lengths in holds]


def _qrnn(series: list[pd.DataFrame], settings: dict[str, Any], seed: int) -> list[pd.DataFrame]:
    """The default fit's ``prediction`` and ``rate`` at each row of each series."""
    task = {"data": {"inputs": ["x"], "target": "y"}, "horizon": 0, "seed": seed}
    task["test_fraction"] = (series[0]["sample"] >= TRAINING_SAMPLES).mean()
    model = fit(series[0][["x", "y"]], settings | task, progress=False).model
    traces = [model.passes(model.read(one[["x"]]))[0] for one in series]
    return [pd.DataFrame({"prediction": t.prediction()[:, 0], "rate": t.rate}) for t in traces]


def _classical(name: str, series: list[pd.DataFrame], trials: int, seed: int) -> list[np.ndarray]:
    """Predictions of a model that is given the value, its change and the gate's own decision.

    It trains on the first series, and on the third if there is one.
    """
    xs = [one[["x"]].to_numpy() for one in series]
    gates = hold_gates(xs[0][None, series[0]["sample"] < TRAINING_SAMPLES])
    opened = [to_numpy(gates[0](x[None])[0][0]) if gates else np.ones(len(x)) for x in xs]
    if name == "esn":
        series = [one[flags > 0] for one, flags in zip(series, opened, strict=True)]
        xs = [one[["x"]].to_numpy() for one in series]
    else:
        changes = [np.log(np.abs(np.diff(x, axis=0, prepend=0)) + 0.1) for x in xs]
        xs = [np.column_stack(columns) for columns in zip(xs, changes, opened, strict=True)]
    samples = [one["sample"].to_numpy() for one in series]
    fitted = [(sample < TRAINING_SAMPLES) & (k != 1) for k, sample in enumerate(samples)]
    train = [rows & (n < _FIRST_VALIDATION) for rows, n in zip(fitted, samples, strict=True)]
    valid = [rows & ~early for rows, early in zip(fitted, train, strict=True)]
    ys = [one["y"].to_numpy() for one in series]
    predictions = tuned_predictions(name, xs, ys, train, valid, trials, seed)[0]
    if name != "esn":
        return predictions
    return [p[flags.cumsum().astype(int) - 1] for p, flags in zip(predictions, opened, strict=True)]


def evaluate(
    model: ModelName,
    holds: list[Holds],
    noise: float,
    seed: int,
    trials: int,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """NMSE on the later samples under each of the two holds, and a few rows of the QRNN's gate."""
    copies = [(holds[0][0], holds[1][1])] if model == "lstm+copies" else []
    series, shown = _series([*holds, *copies], noise, seed), []
    tests = [(one["sample"] >= TRAINING_SAMPLES).to_numpy() for one in series[:2]]
    if model == "qrnn":
        outputs = _qrnn(series, settings, seed)
        predictions = [output["prediction"].to_numpy() for output in outputs]
        for one, output, test in zip(series, outputs, tests, strict=True):
            rows = one.assign(new=one["sample"].diff() > 0, rate=output["rate"].to_numpy())
            shown.append(rows[test].head(_SHOWN_ROWS).to_dict("list"))
    elif model == "persistence":
        predictions = [one["x"].to_numpy() for one in series]
    else:
        predictions = _classical(model.removesuffix("+copies"), series, trials, seed)
    scores = [
        np.mean((predicted - one["y"])[test] ** 2) / one["y"][test].var(ddof=0)
        for predicted, one, test in zip(predictions, series, tests, strict=False)
    ]
    return {"nmse": scores[0], "nmse_test_holds": scores[1], "shown": shown}


def _gate_figure(runs: pd.DataFrame, names: list[str]) -> Figure:
    """For the first seed: the input, the rows that truly are new, and the learnt rate."""
    first = runs[runs["model"] == "qrnn"].drop_duplicates("noise")
    figure = Figure(figsize=(9, 2 * len(first) + 0.7), layout="constrained")
    grid = figure.subplots(len(first), 2, squeeze=False, sharex=True, sharey=True)
    for pair, noise, shown in zip(grid, first["noise"], first["shown"], strict=True):
        for axes, name, rows in zip(pair, names, map(pd.DataFrame, shown), strict=True):
            new = rows.index[rows["new"]]
            axes.plot(rows["x"] / 255, color="0.2", linewidth=1, label="input / 255")
            axes.bar(rows.index, rows["rate"], 0.8, color="C3", alpha=0.3, label="learnt rate")
            axes.plot(new, np.ones(len(new)), ".", color="C2", markersize=4, label="true rate 1")
            axes.set_title(f"{name}, noise {noise:g}", fontsize="medium")
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, fontsize="small")
    figure.supxlabel("test row", fontsize="medium")
    return figure


def _table(runs: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A row for each model, and a column for each level of noise under each of the two holds."""
    scores = list(zip(names, ("nmse", "nmse_test_holds"), strict=True))
    columns = [
        group.groupby("model", sort=False)[score]
        .agg(median_and_range)
        .rename(f"Noise {noise:g}, {name}")
        for noise, group in runs.groupby("noise", sort=False)
        for name, score in scores
    ]
    return pd.concat(columns, axis=1).rename(index=_LABELS).reset_index(names="Model")


def _runs(config: Config) -> Iterator[TrialRun]:
    holds = [config.holds, config.test_holds]
    for model, noise, seed in product(config.models, config.noise, config.seeds):
        labels = {"model": model, "noise": noise, "seed": seed}
        yield labels, labels | {"holds": holds, "trials": config.trials, "settings": config.fit}


def run(config: Config, out: Path) -> None:
    """Write ``runs.csv``, with a row for each run, ``table.md`` and ``rate.png``."""
    OUTPUT.check(out)
    runs = run_table(evaluate, _runs(config), out, compute=config.compute, label="Fitting")
    names = [f"holds {least}-{most}" for least, most in (config.holds, config.test_holds)]
    results = {"runs.csv": runs.drop(columns="shown"), "table.md": _table(runs, names)}
    if "qrnn" in config.models:
        results["rate.png"] = _gate_figure(runs, names)
    write_results(OUTPUT, out, results)
