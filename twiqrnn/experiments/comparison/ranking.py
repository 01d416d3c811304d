"""The tables of a comparison."""

from collections.abc import Sequence

import pandas as pd

from twiqrnn.experiments.outputs import median_and_range


def summarise(results: pd.DataFrame, grid: Sequence[str]) -> pd.DataFrame:
    """One row per data set, point of the grid and model, over the seeds."""
    groups = results.groupby(["dataset", *grid, "model"], sort=False)
    return groups.agg(
        nmse=("nmse", "median"),
        nmse_min=("nmse", "min"),
        nmse_max=("nmse", "max"),
        rmse=("rmse", "median"),
        cpu_seconds=("cpu_seconds", "median"),
        runs=("nmse", "size"),
    ).reset_index()


def runs_by_label(results: pd.DataFrame, grid: Sequence[str]) -> dict[str, pd.DataFrame]:
    """One data set's runs by label. A model that a key of the grid leaves alone appears once."""
    rows = {}
    for model, runs in results.groupby("model", sort=False):
        tasks = runs.pivot(index=[*grid, "model"], columns="seed", values="task")
        for key in (keys := list(grid)).copy():
            others = [other for other in grid if other != key]
            if tasks.groupby([*others, "model"]).nunique().max(axis=None) == 1:
                keys.remove(key)
        for (_, *values), group in runs.drop_duplicates("task").groupby(
            ["model", *keys], sort=False
        ):
            settings = [f"{key}={value}" for key, value in zip(keys, values, strict=True)]
            rows[", ".join([model, *settings])] = group
    return rows


def rank(results: pd.DataFrame, grid: Sequence[str]) -> pd.DataFrame:
    """Each data set's models, from best to worst."""
    rows = [
        [name, label, median_and_range(runs["nmse"]), f"{runs['cpu_seconds'].median():.1f}"]
        for name, part in results.groupby("dataset", sort=False)
        for label, runs in sorted(
            runs_by_label(part, grid).items(), key=lambda row: row[1]["nmse"].median()
        )
    ]
    return pd.DataFrame(rows, columns=["Data", "Model", "NMSE: median (range)", "CPU seconds"])
