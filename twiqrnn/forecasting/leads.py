"""Score the forecasts for 1, 2, ... steps ahead, each from every chosen row."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from twiqrnn.data import Dataset, Series
from twiqrnn.data.timeseries.layout import NONE
from twiqrnn.forecasting.past import steps_after
from twiqrnn.forecasting.report import LeadScore
from twiqrnn.forecasting.scoring import BASELINES, naive_forecasts
from twiqrnn.forecasting.task import within_budget

if TYPE_CHECKING:
    from twiqrnn.forecasting.forecaster import Forecaster

_ORIGINS = 5_000  # The most rows that forecasts start from: the latest.
_EARLIER = 10_000  # Rows that are read before them.
_FORECASTS = ("prediction", *BASELINES)


def _forecasts(model: "Forecaster", data: Dataset, series: Series, rows: np.ndarray) -> np.ndarray:
    """``(rows, leads, 6)``: the true value, the four forecasts, and whether the interval holds."""
    recipe, step = model.recipe, model.recipe.calendar(data)[1]
    cursor = model.start(series, None if data.layout.time == NONE else step)
    origins, found = cursor.advance(series, every_lead=True)[1], []
    marks, values = origins.steps.marks[rows], np.append(series.target, np.nan)
    scaling, leads = recipe.scaling, recipe.leads[1:]
    for lead, forecast in zip(leads, cursor.forecasts(origins, rows, leads), strict=True):
        actual = values[steps_after(origins.steps.past.age, lead)[rows]]
        predicted, ar = scaling.expanded(np.array([forecast.offset, forecast.ar]), marks["floor"])
        bounds = scaling.bounded(predicted, forecast.radius, marks["floor"], marks["peak"])
        naive = [own[rows] for own in naive_forecasts(recipe, series, lead, step).values()]
        held = (bounds["lower"] <= actual) & (actual <= bounds["upper"])
        found.append([actual, predicted, *naive, ar, held])
    return np.transpose(found, (2, 0, 1))


def lead_scores(model: "Forecaster", data: Dataset, chosen: np.ndarray) -> list[LeadScore]:
    """A score for each lead whose true value is known for some ``chosen`` row."""
    wanted = [np.flatnonzero(own) for own in model.wanted(data, chosen)]
    pairs = [pair for pair in zip(data.series, wanted, strict=True) if len(pair[1])]
    if not (pairs and model.recipe.steps_ahead):
        return []
    taken, count = within_budget([len(rows) for _, rows in pairs], _ORIGINS)
    parts, scores = [], []
    for series, rows in (pairs[k] for k in taken):
        rows = rows[-count:]
        start, stop = max(rows[0] - _EARLIER, 0), rows[-1] + 10 * model.recipe.steps_ahead
        parts.append(_forecasts(model, data, series[start:stop], rows - start))
    for lead, table in enumerate(np.concatenate(parts).swapaxes(0, 1), 1):
        known = pd.DataFrame(table, columns=["actual", *_FORECASTS, "held"]).dropna()
        if len(known):
            errors = known[list(_FORECASTS)].sub(known["actual"], axis=0)
            rmse = dict(zip(("model", *BASELINES), (errors**2).mean() ** 0.5, strict=True))
            scores.append(LeadScore(lead, len(known), rmse, float(known["held"].mean())))
    return scores
