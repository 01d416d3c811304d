"""One time series: values at strictly increasing times, and the steps between and after them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from twiqrnn.data.timeseries.calendars import find_calendars
from twiqrnn.data.timeseries.durations import DAY, MAX_HORIZON, Duration, Horizon
from twiqrnn.data.timeseries.time_steps import TimeStep
from twiqrnn.errors import InputError

_RULE = 32  # Gaps that recur after fewer rows than this would spoil the next dates.
_ONE = {
    unit: TimeStep(amount=1, unit=unit) for unit in ("units", "seconds", "business_days", "months")
}


@dataclass(frozen=True, eq=False)
class Series:
    """A series in time order. Missing values are NaN; nothing is filled in.

    Attributes:
        inputs: ``(steps, features)`` floats.
        target: ``(steps,)`` floats.
        time: ``(steps,)`` strictly increasing dates or numbers; 0, 1, ... with no time column.
        name: Its label, in a file of several series.
        unit: How long 1 is on a numeric time axis, if the column's name says, as ``year`` does.

    Examples:
        >>> from twiqrnn.data import read_series, typical_step
        >>> (series,) = read_series({"t": [0, 2, 4, 10], "x": [5, 6, 8, 7]}).series
        >>> step = typical_step([series])
        >>> series.intervals(step).tolist(), series.future(2, step).tolist()
        ([1.0, 1.0, 1.0, 3.0], [12, 14])
    """

    inputs: np.ndarray
    target: np.ndarray
    time: pd.Index
    name: str | None = None
    unit: Duration | None = None

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, steps: slice) -> "Series":
        return replace(
            self, inputs=self.inputs[steps], target=self.target[steps], time=self.time[steps]
        )

    @property
    def dated(self) -> bool:
        """Whether the times are dates, not plain numbers."""
        return isinstance(self.time, pd.DatetimeIndex)

    def intervals(self, step: TimeStep) -> np.ndarray:
        """``(steps,)`` times since the step before, as multiples of ``step``. The first is 1."""
        gaps = self._on_axis(step).elapsed(self.time[:-1], self.time[1:])
        whole = gaps.round()
        gaps = np.where(np.abs(gaps - whole) < 1e-6 * whole, whole, gaps)
        return np.concatenate([[1.0], gaps])[: len(self)]

    def steps_in(self, horizon: Horizon, step: TimeStep) -> int:
        """How many typical steps a horizon spans, to the nearest whole number."""
        if isinstance(horizon, int):
            return horizon
        count = self._on_axis(horizon).size / self._on_axis(step).size
        if step.unit == "business_days" and horizon.size == horizon.amount < 5 * DAY:
            count = horizon.amount / DAY / step.amount
        if step.calendar is not None and self.dated and len(self):
            count = float(np.median(step.elapsed(self.time, self._shifted(self.time, 1, horizon))))
        if not 0.9 <= count <= MAX_HORIZON:
            raise InputError(
                f"horizon must span 1 to {MAX_HORIZON:,} steps of the series, which are {step} "
                f"apart, got {horizon}"
            )
        return round(count)

    def ahead(self, horizon: Horizon, step: TimeStep) -> np.ndarray:
        """``(steps,)`` indices of the step that lies ``horizon`` after each one, or -1.

        For a duration it is the later step nearest to that time, if within half a typical step.
        """
        here = np.arange(len(self))
        if isinstance(horizon, int) and not self._skips(horizon, step):
            return np.where(here + horizon < len(self), here + horizon, -1)
        wanted = self.time_ahead(horizon, step)
        after = np.minimum(self.time.searchsorted(wanted), len(self) - 1)
        sides = np.stack([np.maximum(after - 1, 0), after])
        misses = np.abs([self._on_axis(step).elapsed(wanted, self.time[side]) for side in sides])
        misses[sides <= here] = np.inf
        return np.where(misses.min(axis=0) <= 0.5, sides[misses.argmin(axis=0), here], -1)

    def time_ahead(self, horizon: Horizon, step: TimeStep) -> pd.Index:
        """``(steps,)`` times that lie ``horizon`` after each step, past the last one too."""
        if isinstance(horizon, int):
            if not horizon or not len(self):
                return self.time
            if self._skips(horizon, step):
                return self._shifted(self.time, horizon, step)
            known = self.time[horizon:]
            first = horizon - (len(self) - len(known)) + 1
            return known.append(self._after_end(np.arange(first, horizon + 1), step))
        count = self.steps_in(horizon, step)
        # Only whole steps of these have a value.
        if step.calendar is not None or step.unit in ("months", "business_days"):
            return self._shifted(self.time, count, step)
        return self._shifted(self.time, 1, horizon)

    def _skips(self, rows: int, step: TimeStep) -> bool:
        """Whether counting these rows would pass over absent ones that should count."""
        return bool(rows and step.grid and (self.intervals(step).round() != 1).any())

    def future(self, count: int, step: TimeStep) -> pd.Index:
        """The ``count`` times that follow the last one, or NaT if they cannot be foreseen."""
        return self._after_end(np.arange(1, count + 1), step)

    def _after_end(self, counts: np.ndarray, step: TimeStep) -> pd.Index:
        times = self._shifted(self.time[-1:].repeat(len(counts)), counts, step)
        return times.where(np.full(len(times), step.foreseeable))

    def _shifted(self, times: pd.Index, counts: np.ndarray | int, step: Duration) -> pd.Index:
        monthly = self.dated and step.unit == "months" and not self.time.is_month_end.all()
        last_day = int(np.median(self.time.day)) if monthly else 31
        return self._on_axis(step).shifted(times, counts, last_day)

    def _on_axis(self, duration: Duration) -> TimeStep:
        """A duration as a step in the terms of this series' times."""
        if self.dated != (duration.unit == "units"):
            return duration if isinstance(duration, TimeStep) else TimeStep(**dict(duration))
        if self.dated:
            raise InputError(f"{duration} is for numeric times, and this series has dates")
        if self.unit is None:
            raise InputError(
                f"{duration} is for dates, and this series has none: its time is a plain number, "
                "counted in rows (3) or in the time column's own units ('2.5 units')"
            )
        return TimeStep(amount=duration.size / self.unit.size, unit="units")


def _typical(series: Sequence[Series], unit: TimeStep) -> tuple[float, float]:
    """The median interval in this unit, and the share of intervals that equal it."""
    gaps = np.concatenate([unit.elapsed(one.time[:-1], one.time[1:]) for one in series])
    median = float(np.quantile(gaps, 0.5, method="lower"))
    return median, float(np.mean(gaps == median))


def typical_step(series: Sequence[Series]) -> TimeStep:
    """The median time between steps, in the calendar that makes the series most even.

    Monthly rows are one month apart whatever the month's length, and weekday rows are one
    business day apart across a weekend. Other regular gaps give the step a ``Calendar``.

    Examples:
        >>> from twiqrnn.data import example_path, read_series, typical_step
        >>> print(typical_step(read_series(example_path("co2")).series))
        1 week
    """
    series = [one for one in series if len(one) > 1]
    if not series:
        raise InputError("a series needs at least 2 rows with different times")
    if not series[0].dated:
        median, _ = _typical(series, _ONE["units"])
        return TimeStep(amount=round(median, 8 - math.floor(math.log10(median))), unit="units")
    plain = step = _plain_step(series)
    intervals = np.concatenate([one.intervals(step)[1:] for one in series])
    # A calendar must explain most of the uneven intervals, or it has met them by chance.
    fewest = np.sum(intervals != 1) / 2
    for calendar in find_calendars([one.time for one in series]) if fewest else ():
        tried = TimeStep(amount=plain.size, unit="seconds", calendar=calendar)
        found = np.concatenate([one.intervals(tried)[1:] for one in series])
        if np.sum(found != 1) < fewest:
            fewest, step, intervals = np.sum(found != 1), tried, found
    return step.model_copy(update={"foreseeable": bool(is_regular(intervals, step))})


def is_regular(intervals: np.ndarray, step: TimeStep) -> bool:
    """Whether these intervals, in typical steps, say at which times further rows would come.

    They do if most are one step, and the others are whole steps that follow no rule of their own.
    """
    steps = intervals.round()
    runs = np.diff(np.flatnonzero(steps > 1))
    ruled = len(runs) >= 4 and np.bincount(runs)[:_RULE].max() >= 0.7 * len(runs)
    jitter = min(0.2, 0.4 * DAY / step.size)  # A row on another day is not merely late.
    whole = np.abs(intervals - steps) <= jitter
    return whole.mean() >= 0.9 and np.mean(steps == 1) > 0.5 and not ruled


def _plain_step(series: Sequence[Series]) -> TimeStep:
    seconds, evenness = _typical(series, _ONE["seconds"])
    if seconds >= 28 * DAY:
        months, share = _typical(series, _ONE["months"])
        if months % 1 == 0 and share >= evenness:
            return TimeStep(amount=months, unit="months")
    if seconds == DAY and evenness < 1 and not any((s.time.dayofweek > 4).any() for s in series):
        return _ONE["business_days"]
    return TimeStep(amount=seconds, unit="seconds")
