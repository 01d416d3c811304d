"""A fitted model's outputs as a table, and as scores beside the baselines."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from twiqrnn.data import Dataset, Series, TimeStep
from twiqrnn.data.timeseries.layout import NONE
from twiqrnn.forecasting.cursor import ForecastTrace
from twiqrnn.forecasting.predictor import Outputs
from twiqrnn.forecasting.recipe import Recipe
from twiqrnn.forecasting.report import Report, Score
from twiqrnn.forecasting.split import persistence, seasonal_naive, truth

BASELINES = ("persistence", "seasonal_naive", "ar")
_MARGIN = 1.1


def forecast_table(recipe: Recipe, outputs: Outputs[ForecastTrace]) -> pd.DataFrame:
    """``target_time``, ``prediction``, ``stderr``, ``lower`` and ``upper``, for each row."""
    data, scaling, columns = outputs.data, recipe.scaling, {}
    if data.layout.time != NONE and recipe.lead:
        times = [one.time_ahead(recipe.horizon, recipe.step) for one in data.series]
        columns["target_time"] = data.to_rows(times)
    predicted, stderr = (outputs.column(own)[:, 0] for own in (outputs.predictions, outputs.errors))
    radius = outputs.column([trace.radius for trace in outputs.traces])
    if outputs.device is not None:  # The radius was calibrated about the exact prediction.
        noise = np.hypot(stderr, outputs.bias) / scaling.stretch(predicted)
        radius = np.hypot(radius, NormalDist().inv_cdf((1 + recipe.interval) / 2) * noise)
    floor = outputs.column([trace.floor for trace in outputs.traces])
    peak = outputs.column([trace.peak for trace in outputs.traces])
    columns |= {"prediction": predicted, "stderr": stderr}
    return outputs.frame(columns | scaling.bounded(predicted, radius, floor, peak))


def naive_forecasts(
    recipe: Recipe, series: Series, lead: int, step: TimeStep
) -> dict[str, np.ndarray]:
    """``(steps,)`` for each of the two baselines that need no fitting."""
    seasonal = seasonal_naive(series, lead, step, recipe.season)
    return {"persistence": persistence(series, lead), "seasonal_naive": seasonal}


def references(recipe: Recipe, outputs: Outputs[ForecastTrace]) -> dict[str, np.ndarray]:
    """For each row: the ``actual`` value that is predicted, and the baselines' predictions."""
    series, (horizon, step) = outputs.data.series, recipe.calendar(outputs.data)
    naive = [naive_forecasts(recipe, one, recipe.lead, step) for one in series]
    return {
        "actual": outputs.column([truth(one, horizon, step) for one in series]),
        **{name: outputs.column([one[name] for one in naive]) for name in naive[0]},
        "ar": outputs.column([trace.expanded(trace.ar) for trace in outputs.traces]),
    }


def _variance(outputs: Outputs[ForecastTrace], actual: np.ndarray, rows: np.ndarray) -> float:
    """Of the true values on these rows, about the mean of each one's own series."""
    data = outputs.data
    if len(data.series) == 1:
        return float(actual[rows].var())
    labels = data.to_rows([np.full(len(one), k) for k, one in enumerate(data.series)])[rows]
    values = pd.Series(actual[rows])
    return float(np.mean((values - values.groupby(labels).transform("mean")) ** 2))


def _scored(data: Dataset, frame: pd.DataFrame, wanted: np.ndarray) -> np.ndarray:
    """Which wanted rows have a true value. Rows that repeat a time count once."""
    known = wanted & (frame["actual"].notna() & frame["persistence"].notna()).to_numpy()
    if data.n_rows > sum(map(len, data.series)):
        known[known] = ~pd.Index(data.steps[known]).duplicated()
    return known


def _verdicts(recipe: Recipe, scores: dict[str, Score]) -> list[str]:
    best = min(BASELINES, key=lambda key: scores[key].rmse)
    if scores["model"].rmse ** 2 <= _MARGIN * scores[best].rmse ** 2:
        return []
    note = f"The baseline {scores[best].label} beats the model on these rows."
    if best != "ar" and recipe.layout.target not in recipe.layout.inputs:
        note += f" It reads earlier values of {recipe.layout.target!r}, which the model does not."
    return [note]


def score(
    recipe: Recipe, outputs: Outputs[ForecastTrace], frame: pd.DataFrame, wanted: np.ndarray
) -> Report:
    """Score the ``wanted`` rows of a frame that has the references, where the truth is known."""
    rows = _scored(outputs.data, frame, wanted)
    if not rows.any():
        return Report()
    actual, traces = frame["actual"].to_numpy(), outputs.traces
    variance = _variance(outputs, actual, rows)

    def of(label: str, predicted: np.ndarray, noise: float | None = None) -> Score:
        return Score.of(label, (np.asarray(predicted) - actual)[rows], variance, noise)

    scores = {"model": of("QRNN" + " on the device" * bool(outputs.device), frame["prediction"])}
    if outputs.device is not None:
        scores["exact"] = of("QRNN, exact", outputs.column([t.prediction()[:, 0] for t in traces]))
    elif recipe.shots is not None:
        noise = outputs.column([t.slope() ** 2 * t.variance[:, 0] for t in traces])[rows].mean()
        label = f"QRNN, expected with {recipe.shots:,} shots"
        scores["shots"] = of(label, frame["prediction"], noise / recipe.shots)
    # With no smoothing, the classical part is the autoregression, which has a row of its own.
    if recipe.blend.odds and (recipe.blend.path is not None or recipe.blend.share < 1):
        classical = outputs.column([trace.expanded(trace.classical) for trace in traces])
        scores["no_circuit"] = of("The same without the circuit", classical)
    season = recipe.season
    scores["persistence"] = of("Persistence", frame["persistence"])
    label = f"Seasonal naive, {f'season {season}' if season else 'no season found'}"
    scores["seasonal_naive"] = of(label, frame["seasonal_naive"])
    scores["ar"] = of(recipe.blend.ar.name, frame["ar"])
    held = frame["actual"].between(frame["lower"], frame["upper"]).to_numpy()[rows].mean()
    facts = {
        "Intervals": f"meant to hold {recipe.interval:.0%}, they hold {held:.1%} of those scored"
    }
    return Report(facts, scores, int(rows.sum()), float(held), _verdicts(recipe, scores))
