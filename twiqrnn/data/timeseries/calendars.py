"""Calendars that use only some days or hours: office hours, a six-day week, the 1st and 15th."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
import pandas as pd
import pydantic

from twiqrnn.data.parsing.spelling import MONTHS, WEEKDAYS
from twiqrnn.schemas import Settings

_MOST_CLOCKS = 1_440
_STRAY = 0.02  # The share of rows that may lie off a calendar.
_LATEST = 20_000  # Rows that a calendar is read from.


@lru_cache(maxsize=64)
def _days(offset: str, weekdays: tuple[int, ...], first: int, last: int) -> np.ndarray:
    """The days of a pandas offset, from one year to another, that fall on these weekdays."""
    days = pd.date_range(f"{first:04}", f"{last:04}-12-31", freq=offset, unit="us")
    return days[days.dayofweek.isin(weekdays)].to_numpy()


class Calendar(Settings):
    """Some times of day on some days, by the clock on the wall.

    Attributes:
        offset: The days, as a pandas offset such as ``D``, ``BME`` or ``SMS-15``.
        weekdays: Of those, the ones that are used. Monday is 0.
        clocks: The times of day, in microseconds.
    """

    offset: Annotated[str, pydantic.Field(pattern=r"^(D|B[MQY][SE]|SM[SE]|WOM)(-\w{1,4})?$")]
    weekdays: Annotated[tuple[int, ...], pydantic.Field(min_length=1)] = tuple(range(7))
    clocks: Annotated[tuple[int, ...], pydantic.Field(min_length=1, max_length=_MOST_CLOCKS)]

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if not self._days_a_year:
            raise ValueError("has no days")
        return self

    @property
    def _days_a_year(self) -> int:
        return len(_days(self.offset, self.weekdays, 2000, 2000))

    @property
    def cycle(self) -> int | None:
        """How many times it has in a day, or if those are few, in a week or a year."""
        days = len(self.weekdays) if self.offset == "D" else self._days_a_year
        return next((n for n in (len(self.clocks), days * len(self.clocks)) if n >= 4), None)

    def _place(self, times: pd.DatetimeIndex, later: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Its days about these times and ``later`` steps on, and the times' positions in steps."""
        ticks, clocks = times.tz_localize(None).to_numpy("M8[us]"), np.array(self.clocks, "m8[us]")
        last = times.max().year + later // (self._days_a_year * len(clocks) - 1 or 1) + 2
        # Whole decades, so that most calls ask for the same days.
        first, last = (times.min().year - 2) // 10 * 10, last // 10 * 10 + 10
        days = _days(self.offset, self.weekdays, first, last)
        day = days.searchsorted(ticks, "right") - 1
        slot = day * len(clocks) + clocks.searchsorted(ticks - days[day], "right") - 1
        start, stop = self._time(days, slot), self._time(days, slot + 1)
        return days, slot + (ticks - start) / (stop - start)

    def _time(self, days: np.ndarray, slots: np.ndarray) -> np.ndarray:
        day, clock = np.divmod(slots, len(self.clocks))
        return days[day] + np.array(self.clocks, "m8[us]")[clock]

    def elapsed(self, start: pd.DatetimeIndex, end: pd.DatetimeIndex) -> np.ndarray:
        """The steps from each ``start`` to its ``end``. A time off the calendar is part of one."""
        if not len(start):
            return np.zeros(0)
        first, last = np.split(self._place(start.append(end))[1], 2)
        return last - first

    def shifted(self, times: pd.DatetimeIndex, counts: np.ndarray | int) -> np.ndarray:
        """The time on the wall that is so many steps after each."""
        days, positions = self._place(times, int(np.max(counts)))
        return self._time(days, positions.astype(int) + counts)

    def __str__(self) -> str:
        weekdays = " ".join(WEEKDAYS[day].title() for day in self.weekdays)
        days = weekdays if self.offset == "D" else self.offset
        return f"the calendar {days}" + f", {len(self.clocks)} times a day" * (len(self.clocks) > 1)


def _common(values: pd.Index) -> tuple[int, ...]:
    """The values that occur, but for strays."""
    counts = values.value_counts()
    return tuple(sorted(counts.index[counts > 0.1 * counts.max()].tolist()))


def _offsets(latest: pd.Timestamp, days: tuple[int, ...]) -> list[str]:
    """The rules for days that could have given the latest one, and these days of the month."""
    month, weekday = MONTHS[latest.month - 1].upper(), WEEKDAYS[latest.dayofweek].upper()
    rules = ["BMS", "BME", *(f"B{rule}-{month}" for rule in ("QS", "QE", "YS", "YE"))]
    rules += [f"WOM-{min((latest.day + 6) // 7, 4)}{weekday}"]
    return rules + [f"SM{end}-{day}" for end in "SE" for day in days[:2] if 1 < day < 28]


def find_calendars(times: Sequence[pd.DatetimeIndex]) -> Iterator[Calendar]:
    """The calendars that nearly all of these times lie on."""
    rows = pd.DatetimeIndex(np.concatenate([one[-_LATEST:].tz_localize(None) for one in times]))
    dates = rows.normalize()
    clocks = _common(pd.Index((rows - dates).as_unit("us").asi8))
    if len(clocks) > min(_MOST_CLOCKS, len(rows) / 3):
        return
    # A weekday is only known to be left out once it has been several times.
    weeks = (dates.max() - dates.min()).days / 7
    weekdays = _common(dates.dayofweek) if weeks >= 2 else tuple(range(7))
    found = [Calendar(offset="D", weekdays=weekdays, clocks=clocks)]
    if dates.nunique() < weeks:
        found += [
            Calendar(offset=o, clocks=clocks) for o in _offsets(dates.max(), _common(dates.day))
        ]
    for calendar in found:
        if np.mean(calendar._place(rows)[1] % 1 > 0) <= _STRAY:
            yield calendar
