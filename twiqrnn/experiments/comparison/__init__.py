"""The QRNN beside classical models, over data sets, a grid of settings and seeds."""

import json
import sys
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from twiqrnn.data import Dataset, write_csv
from twiqrnn.errors import InputError, import_extra
from twiqrnn.experiments.comparison import report
from twiqrnn.experiments.comparison.config import Config, as_text
from twiqrnn.experiments.comparison.contest import arguments, evaluate, scored_steps
from twiqrnn.experiments.outputs import experiment_files
from twiqrnn.experiments.tasks import run_tasks, task_key
from twiqrnn.forecasting import FitConfig
from twiqrnn.forecasting.fitting import check_fittable
from twiqrnn.forecasting.fitting.holdout import Holdout
from twiqrnn.forecasting.sources import read_to_fit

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


def _runs(config: Config) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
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
                yield labels | {"model": model, "seed": seed}, task


def run(config: Config, out: Path) -> None:
    """Run what is not yet saved in ``out``, write the tables and plots, and print the ranking."""
    OUTPUT.check(out)
    if "esn" in config.models:
        import_extra("reservoirpy", "baselines")
    labels, tasks = zip(*_runs(config), strict=True)
    keys = [task_key(evaluate, task) for task in tasks]
    outcomes = run_tasks(evaluate, tasks, out, config.compute, "Comparing")
    results = pd.DataFrame(
        label | outcome["figures"] | {"chosen": json.dumps(outcome["chosen"]), "task": key}
        for label, outcome, key in zip(labels, outcomes, keys, strict=True)
    ).astype({"nmse": float})
    grid = list(config.grid)
    traces = {key: outcome["trace"] for key, outcome in zip(keys, outcomes, strict=True)}
    with OUTPUT.replacing(out) as new:
        write_csv(results, new / "results.csv")
        write_csv(report.summarise(results, grid), new / "summary.csv")
        report.draw(results, grid, traces, new / "comparison.png")
        report.write_ranking(results, grid, new / "ranking.md")
    print(f"Wrote results.csv, summary.csv, ranking.md and comparison.png in {out}")
