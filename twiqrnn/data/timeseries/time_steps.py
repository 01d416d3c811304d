"""The time from one row to the next, and the arithmetic of the calendar in which it is even."""

import numpy as np
import pandas as pd

from twiqrnn.data.timeseries.calendars import Calendar
from twiqrnn.data.timeseries.durations import DAY, MEAN_MONTH, Duration
from twiqrnn.errors import InputError


class TimeStep(Duration):
    """The typical time between the rows of a series, and how far the rows keep to it.

    Attributes:
        calendar: The times that rows keep to, if only some are used. A step then leads from one
            of them to the next, and ``amount`` is its median length.
        foreseeable: Whether the times of further rows follow from it.
        grid: Whether a horizon in rows counts the absent rows too.
    """

    calendar: Calendar | None = None
    foreseeable: bool = True
    grid: bool = False

    def __str__(self) -> str:
        return super().__str__() if self.calendar is None else f"1 step of {self.calendar}"

    @property
    def cycle(self) -> int | None:
        """How many of these steps make the hour, day, week or year that life repeats in."""
        if self.calendar is not None:
            return self.calendar.cycle
        cycles = {"seconds": (3_600, DAY, 7 * DAY, 364 * DAY), "months": (12,)}
        lengths = (cycles | {"business_days": (5,)}).get(self.unit, ())
        counts = (length / self.amount for length in lengths)
        return next(
            (int(n) for n in counts if n % 1 == 0 and n >= (4 if self.size > 900 else 24)), None
        )

    def elapsed(self, start: pd.Index, end: pd.Index) -> np.ndarray:
        """The time from each ``start`` to its ``end``, in steps."""
        if not isinstance(start, pd.DatetimeIndex):
            return (end.to_numpy(float) - start.to_numpy(float)) / self.amount
        if self.calendar is not None:
            return self.calendar.elapsed(start, end)
        first, last = self._ticks(start), self._ticks(end)
        if self.unit == "months":
            return _months_between(pd.DatetimeIndex(first), pd.DatetimeIndex(last)) / self.amount
        seconds = (last - first) / np.timedelta64(1, "s")
        if self.unit == "seconds":
            return seconds / self.amount
        # Days in (start, end]. A stray row on a weekend still counts as a step.
        weekdays = np.busday_count(first.astype("M8[D]") + 1, last.astype("M8[D]") + 1)
        return np.where(weekdays == 0, seconds / DAY, weekdays) / self.amount

    def shifted(self, times: pd.Index, counts: np.ndarray | int, last_day: int) -> pd.Index:
        """Each time, ``counts`` steps later. The end of a month stands for its day ``last_day``."""
        amounts = np.multiply(counts, self.amount)
        if not isinstance(times, pd.DatetimeIndex):
            whole = times.dtype.kind == "i" and self.amount % 1 == 0
            return times + (amounts.astype(np.int64) if whole else amounts)
        if np.max(counts, initial=0) * self.size > 7_000 * 365 * DAY:
            raise InputError(f"{np.max(counts):,} steps of {self} run past the end of the calendar")
        ticks = self._ticks(times)
        days = ticks.astype("M8[D]")
        if self.calendar is not None:
            later = self.calendar.shifted(times, counts)
        elif self.unit == "seconds":
            tick, per_second = ("ns", 1e9) if times.unit == "ns" else ("us", 1e6)
            later = ticks + np.round(amounts * per_second).astype(f"m8[{tick}]")
        elif self.unit == "business_days":
            later = np.busday_offset(days, amounts.astype(int), roll="backward") + (ticks - days)
        else:
            target = days.astype("M8[M]") + amounts.astype(int)
            day = np.where(times.is_month_end, np.maximum(times.day, last_day), times.day)
            same = np.minimum(target.astype("M8[D]") + day, (target + 1).astype("M8[D]")) - 1
            later = same + (ticks - days)
        result = pd.DatetimeIndex(later)
        if times.tz is None:
            return result
        if not self._on_the_wall:
            return result.tz_localize("UTC").tz_convert(times.tz)
        summer = np.ones(len(result), dtype=bool)
        return result.tz_localize(times.tz, ambiguous=summer, nonexistent="shift_forward")

    @property
    def _on_the_wall(self) -> bool:
        """Days and months follow the local clock through summer time; hours do not."""
        return self.calendar is not None or self.unit != "seconds" or self.amount % DAY == 0

    def _ticks(self, times: pd.DatetimeIndex) -> np.ndarray:
        local = times.tz is None or self._on_the_wall
        return (times.tz_localize(None) if local else times.tz_convert(None)).to_numpy()


def _months_between(start: pd.DatetimeIndex, end: pd.DatetimeIndex) -> np.ndarray:
    """Whole between the same days of two months, and between their last days."""
    months = np.asarray(12 * (end.year - start.year) + end.month - start.month)
    days = np.asarray(end.day - start.day)
    clipped = (end.is_month_end & (days < 0)) | (start.is_month_end & (days > 0))
    hours = (end - end.normalize()) - (start - start.normalize())
    rest = np.where(clipped & (months != 0), 0, days) * DAY + hours.total_seconds().to_numpy()
    return months + rest / MEAN_MONTH
