"""Notes on how the data or the device differs from what a model was fitted on."""

import numpy as np

from twiqrnn.data.timeseries.layout import NONE
from twiqrnn.forecasting.cursor import ForecastTrace
from twiqrnn.forecasting.predictor import Outputs
from twiqrnn.forecasting.recipe import Recipe

_BIASED = 2  # Distance from the exact predictions, in standard errors.
PACES = (2 / 3, 3 / 2)  # Times between rows that pass for the fitted one.


def _device(recipe: Recipe, outputs: Outputs[ForecastTrace]) -> list[str]:
    """A note if a device's predictions are further from the exact ones than shots explain."""
    moved, bar = outputs.distance, outputs.error_bar
    if not (bar and moved > _BIASED * bar and outputs.chosen.sum() >= 10):
        return []
    note = (
        f"The device's noise moves a prediction by about {moved:.2g}. The intervals include that, "
        f"and stderr ({bar:.2g}) is shot noise only."
    )
    if recipe.adapted is None:
        return [f"{note} `twiqrnn adapt` or `fit --noise BACKEND` reduces it."]
    here = str(outputs.device).startswith(recipe.adapted)
    return [note + f" The model was adapted to another device, {recipe.adapted}." * (not here)]


def _rows(recipe: Recipe, outputs: Outputs[ForecastTrace]) -> list[str]:
    notes, traces = [], outputs.traces
    if doubted := int((outputs.column([trace.trust for trace in traces]) < 1).sum()):
        notes.append(
            f"Rows with inputs far outside the training range: {doubted:,}. There the forecast "
            "passes from the circuit to the classical parts."
        )
    if jumps := int((outputs.column([1.0 * trace.jumped for trace in traces]) > 0).sum()):
        notes.append(
            f"Rows that jump, and are read as a spike, a new level or an outage: {jumps:,}."
        )
    if recipe.smoothing is None and any(np.isnan(s.inputs).any() for s in outputs.data.series):
        notes.append(
            "This model is from the first release, and reads a blank row as the row before. Fit "
            "it again to have such rows forecast at their true lead."
        )
    return notes


def _series(recipe: Recipe, outputs: Outputs[ForecastTrace]) -> list[str]:
    notes, series = [], outputs.data.series
    new = [one for one in series if (one.name or "") not in recipe.fitted_until]
    if new and recipe.scaling.of(new[0].name) is None:
        notes.append(f"Series that were not fitted, each scaled by its own past: {len(new):,}.")
    longest, reach = max(series, key=len), max(*recipe.blend.ar.lags, (recipe.season or 0) + 1)
    early = outputs.column([1.0 * (np.arange(len(one)) < reach) for one in series])
    if np.nanmean(early) > 0.5:
        notes.append(
            f"The model reads {reach:,} rows back, so forecasts from a series' first {reach:,} "
            "rows are rough: start the data earlier."
        )
    if outputs.data.layout.time != NONE and not recipe.step.foreseeable:
        notes.append(f"The times keep to no calendar. A lead is {recipe.step}, and has no date.")
    if outputs.data.layout.time != NONE and len(longest) > 2:
        pace = float(np.median(longest.intervals(recipe.step)[1:]))
        if not PACES[0] < pace < PACES[1]:
            notes.append(
                f"The rows are typically {pace:.3g} times as far apart as those that were fitted "
                f"({recipe.step}). The model still forecasts {recipe.lead} of those steps ahead."
            )
    return notes


def cautions(recipe: Recipe, outputs: Outputs[ForecastTrace]) -> list[str]:
    """The notes that go with these outputs."""
    device = _device(recipe, outputs) if outputs.device else []
    return [*device, *_rows(recipe, outputs), *_series(recipe, outputs)]
