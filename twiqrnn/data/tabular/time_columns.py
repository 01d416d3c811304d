"""Which columns of a table hold the time, and the time of each row."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from twiqrnn.data.parsing.dates import NO_TIME, ROW_ORDER
from twiqrnn.data.parsing.spelling import MONTHS
from twiqrnn.data.tabular.table import Table
from twiqrnn.errors import InputError

_PARTS = ("year", "quarter", "month", "day", "hour", "minute", "second")
_TIME_NAME = re.compile(
    r"(t|ts|ds|time|timestamp|datetime|date|epoch|elapsed|period|step|yr|year|month|week|day|hour"
    r"|minute|second)s?([ _]*[(\[].*|[ _](in[ _])?([mnu]?s|sec|min|h|d|(second|minute|hour|day)s))?"
    r"|.*[ _](date|timestamp)|(decimal|unix|epoch|elapsed)[ _]?(year|time)",
    re.IGNORECASE,
)
# Dates written as one number, and the column names under which such a number is no mere count.
_PACKED = {
    "%Y%m": "date|month|period",
    "%Y%m%d": "date|day|week|period|time$|stamp|^ds$|^column",
    "%Y%m%d%H": "date$|hour",
    "%Y%m%d%H%M": "",
    "%Y%m%d%H%M%S": "",
}
_COUNTER_NAME = re.compile(r"column 1|unnamed: 0|index|idx|row|id|no?\.?|#", re.IGNORECASE)


def _evenly_counted(table: Table, name: str) -> bool:
    steps = np.diff(np.sort(table.numbers(name)))
    return bool(len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], atol=0))


def counts_rows(table: Table, name: str) -> bool:
    """Whether a column only numbers the rows, as the index that pandas or R saves does."""
    named = _COUNTER_NAME.fullmatch(name) and table.kind(name) == "number"
    return name == table.index or bool(named and _evenly_counted(table, name))


def measured_columns(table: Table, names: Sequence[str], *, or_counters: bool = False) -> list[str]:
    """Those of these columns that hold numbers, but for any that only count the rows.

    With ``or_counters``, these last are taken if there are no others.
    """
    numeric = [name for name in names if table.kind(name) == "number"]
    measured = [name for name in numeric if not counts_rows(table, name)]
    return numeric if or_counters and not measured else measured


def find_time_column(table: Table, taken: Sequence[str]) -> str | None:
    """The column that holds the time, among those that are not ``taken`` for another part.

    It is the first of: dates; a year with its month and so on; times of day; numbers named as
    times. A table's only column of numbers is its data whatever it is called, unless it counts up.
    """
    names = [name for name in table.columns if name not in taken]
    of_kind = {kind: [n for n in names if table.kind(n) == kind] for kind in ("date", "clock")}
    parts = {name.lower(): name for name in names if name.lower() in _PARTS}
    if of_kind["date"]:
        date = min(of_kind["date"], key=lambda name: not _TIME_NAME.fullmatch(name))
        within_day = [*of_kind["clock"][:1]] or [parts[p] for p in _PARTS[4:] if p in parts]
        if within_day and _needs_clock(table, date, within_day[0]):
            return "+".join([date, *within_day])
        return date
    if "year" in parts and parts.keys() & {"quarter", "month"}:
        wanted = [part for part in _PARTS if part != "quarter" or "month" not in parts]
        return "+".join([parts[part] for part in wanted if part in parts] + of_kind["clock"][:1])
    if of_kind["clock"]:
        return of_kind["clock"][0]
    numeric = [name for name in table.columns if table.kind(name) == "number"]
    for name in filter(_TIME_NAME.fullmatch, names):
        if name in numeric and (len(numeric) > 1 or _evenly_counted(table, name)):
            return name
        # Text under such a name is a spelling to ask about, not a label to pass over.
        if table.kind(name) == "text" and re.search(r"\d", table.labels(name)[0]):
            return name
    first = table.columns[0]
    if first not in names or first not in numeric or len(numeric) < 2:
        return None
    dated = first == "column 1" and _numbers_as_times(table.numbers(first), first).dtype.kind == "M"
    return first if dated or counts_rows(table, first) else None


def _needs_clock(table: Table, date: str, clock: str) -> bool:
    """Whether a column such as ``time`` completes the dates, unlike one such as ``sunrise``."""
    dates = table.dates(date)
    completes = dates.has_duplicates or clock.lower() == "time"
    return completes and bool((dates == dates.normalize()).all())


def _numbers_as_times(numbers: np.ndarray, name: str) -> pd.Index:
    """Numbers are times as they stand, unless they are dates such as 20240131 or Unix times."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    whole = max(-low, high) < 2**53 and not (numbers % 1).any()
    for form, names in _PACKED.items():
        scale = 10 ** (len(form) - 2)
        if whole and 1700 * scale < low and high < 2200 * scale and re.search(names, name, re.I):
            digits = numbers.astype(np.int64).astype(str)
            dates = pd.to_datetime(digits, format=form, errors="coerce")
            if dates.notna().mean() > 0.9:  # The rest are mistyped, and will be named.
                return dates
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**9 * per_second <= low and high < 2**32 * per_second:
            return pd.DatetimeIndex((numbers * (10**6 / per_second)).round().astype("M8[us]"))
    return pd.Index(numbers.astype(np.int64) if whole else numbers)


def _calendar_part(table: Table, name: str) -> np.ndarray:
    if table.kind(name) != "text":
        return table.numbers(name)
    numbered = {month: k for k, month in enumerate(MONTHS, 1)} | {f"q{k}": k for k in (1, 2, 3, 4)}
    return pd.Series(table.labels(name)).str[:3].str.lower().map(numbered).to_numpy(float)


def _combined(table: Table, names: Sequence[str]) -> pd.DatetimeIndex:
    """A date, or a year with its month and day, plus any time of day."""
    parts = {
        n.lower(): _calendar_part(table, n) for n in names if table.kind(n) in ("number", "text")
    }
    dated = [table.dates(name) for name in names if table.kind(name) == "date"]
    if parts.keys() - set(_PARTS) or len(dated) + ("year" in parts) != 1:
        raise InputError(
            f"time {'+'.join(names)!r} must join one date or year with times of day or columns "
            f"named {', '.join(_PARTS[1:])}"
        )
    if not dated:
        month = parts.get("month", 3 * parts.get("quarter", np.ones(len(table))) - 2)
        calendar = pd.DataFrame({"year": parts["year"], "month": month, "day": parts.get("day", 1)})
        dated = [pd.DatetimeIndex(pd.to_datetime(calendar, errors="coerce"))]
    times = dated[0]
    for unit in _PARTS[4:]:
        times += pd.to_timedelta(parts.get(unit, 0), unit=unit)
    for name in names:
        if table.kind(name) == "clock":
            times += table.dates(name).tz_localize(None) - pd.Timestamp(0)
    return times


def read_times(table: Table, name: str) -> pd.Index:
    """Every row's time, as dates or numbers, from a column or several, as in ``year+month``.

    A row without one is an error, as it has no place in the series.
    """
    names = table.parts(name)
    first = names[0]
    if len(names) > 1:
        times = _combined(table, names)
    elif table.kind(first) == "number" and not table.spelling.date_format:
        times = _numbers_as_times(table.numbers(first), first)
    else:
        times = table.dates(first)
    table.refuse(first, times.isna(), NO_TIME)
    if table.kind(first) == "clock":
        back = np.diff(times, prepend=times[:1].to_numpy()) < np.timedelta64(-6, "h")
        table.refuse(first, back, f"seems to pass midnight and has no date: add one, {ROW_ORDER}")
    return times
