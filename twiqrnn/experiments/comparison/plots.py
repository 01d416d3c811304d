"""The picture of a comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from twiqrnn.experiments.comparison.ranking import runs_by_label

COLOURS = {
    "qrnn": "C0",
    "persistence": "C7",
    "ar": "C8",
    "esn": "C1",
    "gru": "C2",
    "lstm": "C4",
    "seasonal_naive": "C5",
}
MAX_PANELS = 40


def _draw_errors(axes: Axes, rows: dict[str, pd.DataFrame]) -> None:
    for height, runs in enumerate(rows.values()):
        errors, colour = runs["nmse"], COLOURS[runs["model"].iloc[0]]
        axes.plot(errors, np.full(len(errors), height), "o", color=colour, alpha=0.5)
        axes.plot(errors.median(), height, "|", color=colour, markersize=16, markeredgewidth=2)
    axes.set_yticks(range(len(rows)), list(rows), parse_math=False)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Held-out NMSE: seeds and their median")
    everything = pd.concat(rows.values())["nmse"]
    if 0 < 10 * everything.min() < everything.max():
        axes.set_xscale("log")
    axes.grid(axis="x", alpha=0.3)


def _draw_forecasts(axes: Axes, rows: dict[str, pd.DataFrame], traces: dict[str, Any]) -> None:
    """The first run of each model whose true values are those of the first of all."""
    truth = traces[next(iter(rows.values()))["task"].iloc[0]]["truth"]
    axes.plot(truth, "k.", markersize=4, label="true", zorder=3)
    drawn = set()
    for runs in rows.values():
        model, trace = runs["model"].iloc[0], traces[runs["task"].iloc[0]]
        if model not in drawn and np.array_equal(trace["truth"], truth, equal_nan=True):
            axes.plot(trace["predicted"], color=COLOURS[model], linewidth=1, label=model)
            drawn.add(model)
    axes.set_xlabel("First held-out steps")
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def draw(results: pd.DataFrame, grid: Sequence[str], traces: dict[str, Any]) -> Figure:
    """For each data set, every model's error and its first held-out predictions."""
    sets = list(results.groupby("dataset", sort=False))[:MAX_PANELS]
    panels = {name: runs_by_label(runs, grid) for name, runs in sets}
    heights = [min(1.4 + 0.25 * len(rows), 12) for rows in panels.values()]
    figure = Figure(figsize=(12, sum(heights)), layout="constrained")
    axes = figure.subplots(
        len(panels), 2, squeeze=False, height_ratios=heights, width_ratios=(2, 3)
    )
    for (left, right), (name, rows) in zip(axes, panels.items(), strict=True):
        left.set_title(name, loc="left", parse_math=False)
        _draw_errors(left, rows)
        _draw_forecasts(right, rows, traces)
    return figure
