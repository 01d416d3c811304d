"""Predict rows as they arrive, and forecast past the latest."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from twiqrnn.data import Dataset
from twiqrnn.data.tabular.table import INDEX
from twiqrnn.data.timeseries.layout import NONE
from twiqrnn.errors import InputError, checked_count
from twiqrnn.forecasting.cautions import PACES
from twiqrnn.forecasting.cursor import Cursor, ForecastTrace
from twiqrnn.forecasting.predictor import Outputs, with_keys
from twiqrnn.forecasting.scoring import forecast_table

if TYPE_CHECKING:
    from twiqrnn.forecasting.forecaster import Forecaster

_MOSTLY = 0.9


class Stream:
    """A model with its place in each series. It keeps no more than the longest lag needs.

    Rows given over several calls get the same numbers as in one. It runs on the exact engine.
    """

    def __init__(self, model: "Forecaster") -> None:
        self._model, self._layout = model, model.recipe.layout
        self._cursors: dict[str | None, Cursor] = {}
        self._steps: dict[str | None, int] = {}
        self._rows = 0
        self._paces = np.zeros(3, int)  # Intervals that were short, as fitted, and long.

    def read(self, data: Dataset) -> list[ForecastTrace]:
        """Move past these rows and return their traces. After an error, nothing has moved."""
        model = self._model
        step = None if data.layout.time == NONE else model.recipe.step
        if self._cursors and (step is None) != (self._layout.time == NONE):
            raise InputError("a stream's rows must all have times, or all have none")
        moved = []
        for one in data.series:
            cursor = self._cursors.get(one.name) or model.start(one, step)
            if step is None:  # Rows are counted on from call to call.
                one = replace(one, time=one.time + self._steps.get(one.name, 0))
            moved.append(cursor.read(one))
        for one, (trace, cursor) in zip(data.series, moved, strict=True):
            self._cursors[one.name] = cursor
            self._paces += np.bincount(np.digitize(trace.intervals, PACES), minlength=3)
            self._steps[one.name] = self._steps.get(one.name, 0) + len(one)
        self._layout, self._rows = data.layout, self._rows + data.n_rows
        return [trace for trace, _ in moved]

    def update(self, rows: Any) -> pd.DataFrame:
        """Read the rows that come next, and return their predictions, as ``predict`` does."""
        data, first = self._model.read(rows, sparse=True), self._rows
        if self._cursors and {data.layout.time, self._layout.time} == {INDEX, NONE}:
            # Some rows came with a pandas index and some with none, so all are counted instead.
            data = self._model.read(rows, sparse=True, time=NONE)
            self._cursors = {name: replace(one, step=None) for name, one in self._cursors.items()}
            self._layout = data.layout
        frame = forecast_table(self._model.recipe, Outputs.exact(data, self.read(data)))
        frame.index += first
        return frame.assign(row=frame.index) if data.keys.empty else frame

    def forecast(self, steps: int | None = None) -> pd.DataFrame:
        """The next ``steps`` values of each series, by default as many as were fitted.

        Returns:
            The series, the future time (or row), ``lead`` in typical steps, ``prediction``,
            ``lower`` and ``upper``.
        """
        short, _, long = self._paces
        if max(short, long) > max(_MOSTLY * (self._paces.sum() - len(self._cursors)), 1):
            raise InputError(
                f"these rows are much {'closer' if short > long else 'further apart'} than the "
                f"{self._model.recipe.step} between those that were fitted, so no interval would "
                "hold: give rows at that pace, or fit a model to these"
            )
        return self.unchecked_forecast(steps)

    def unchecked_forecast(self, steps: int | None) -> pd.DataFrame:
        """``forecast`` for rows that are known to be of the fitted kind."""
        layout, fitted = self._layout, self._model.recipe.steps_ahead
        steps = fitted if steps is None else checked_count("steps", steps, 10**6)
        if not 0 < steps <= fitted:
            raise InputError(
                f"this model was fitted to forecast {fitted} steps ahead: for {max(steps, 1)}, fit "
                f"it with `--set ahead={max(steps, 1)}`"
            )
        if not self._cursors:
            raise InputError("a stream has nothing to forecast from until it has read a row")
        parts, leads = [], np.arange(1, steps + 1)
        for name, cursor in self._cursors.items():
            keys = pd.DataFrame({} if name is None else {layout.series: [name] * steps})
            if cursor.step is None or cursor.last is None:
                keys["row"] = self._steps[name] - 1 + leads
            else:
                keys[layout.time] = cursor.last.future(steps, cursor.step)
            parts.append(with_keys(keys, {"lead": leads, **cursor.ahead(steps)}))
        return pd.concat(parts, ignore_index=True)
