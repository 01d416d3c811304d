"""Dates and times from text. A column is read one way throughout, or refused."""

import re
from contextlib import suppress
from datetime import timezone

import numpy as np
import pandas as pd
import pyarrow as pa

from twiqrnn.data.parsing.spelling import MONTH, WEEKDAY, Spelling, matches, refuse, substituted
from twiqrnn.errors import InputError

_CLOCK = (
    r"^(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d):?(?P<second>[0-5]\d(?:[.,]\d+)?)?"
    r"\W??(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>z|utc|gmt|(?:utc|gmt)?\s?(?P<sign>[-+])"
    r"(?P<zone_hour>0?\d|1[0-4]):?(?P<zone_minute>\d\d)?)?$"
)
# These bring a day to numbers and a month's three letters, parted by single spaces.
_TIDY = {
    rf"^{WEEKDAY}|(\d)(?:st|nd|rd|th)": r"\1",
    rf"({MONTH})[a-z]*": r" \1 ",
    r"^q([1-4])\W?(\d{4})$": r"\2q\1",
    **{rf"q0?{quarter + 1}$": f" {3 * quarter + 1}" for quarter in range(4)},
    r"^(\d{4})(?:\W?m|(\d\d)(\d\d)$)": r"\1 \2 \3",
    r"w(\d\d?)$": r" w\1 1",
    r"[^0-9a-z]+": " ",
}
_FORMATS = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y", "%Y %b", "%Y %m", "%m %Y"]
_FORMATS += ["%G w%V %u", "%d %b %y", "%b %d %y", "%b %y"]
_ORDERS = {
    "day first": [*_FORMATS, "%d %m %Y", "%d %m %y"],
    "month first": [*_FORMATS, "%m %d %Y", "%m %d %y"],
    "year first": [*_FORMATS, "%y %m %d"],
}
ROW_ORDER = "or take the rows in order with --time none"
NO_TIME = f"has no valid time: fill it in, delete the row, {ROW_ORDER}"
_ASK = f"set data.date_format, {ROW_ORDER}"
LAST_SHORT_YEAR = 2049


def parse_dates(text: pd.Series, spelling: Spelling, notes: list[str]) -> pd.DatetimeIndex:
    """Read a column with no missing cell as dates, adding what was assumed to ``notes``."""
    if form := spelling.date_format:
        try:
            dates = pd.to_datetime(text, format=form, errors="coerce", utc="%z" in form)
        except (ValueError, re.error) as error:
            raise InputError(f"data.date_format, {form!r}, cannot be used: {error}") from None
        refuse(text, dates.isna(), f"does not fit data.date_format, {form!r}: mend it, {ROW_ORDER}")
        return pd.DatetimeIndex(dates)
    with suppress(pa.ArrowInvalid):
        pa.array(text.head()).cast("timestamp[us]")  # Arrow is slow to give up on a long column.
        return pd.DatetimeIndex(pa.array(text).cast("timestamp[us]").to_pandas())
    spelt = text
    if matches(text.head(1), r"\d{8}t\d{4}.*").all():
        spelt = substituted(text, r"(?i)(t\d\d)", r"\1:")
    day, days = _distinct(spelt.str.replace(r"\d\d?:.*$", "", regex=True), text)
    clock, clocks = _distinct(spelt.str.replace(r"^[^:]*(?:[\sTt,]|$)", "", regex=True), text)
    since_midnight, zones = _read_clocks(*clocks)
    dates = pd.DatetimeIndex(_read_days(*days, spelling, notes)[day] + since_midnight[clock])
    if zones.isna().all():
        return dates
    refuse(text, zones.isna()[clock], "has no time zone, while other times there have one")
    dates = (dates - zones[clock]).tz_localize("UTC")
    return dates.tz_convert(timezone(zones[0].to_pytimedelta())) if zones.nunique() == 1 else dates


def _distinct(part: pd.Series, text: pd.Series) -> tuple[np.ndarray, tuple[pd.Series, pd.Series]]:
    """Days and clocks repeat, so each is read once: its code in each row, and its first cell."""
    codes = part.factorize()[0]
    first = ~pd.Index(codes).duplicated()
    return codes, (part[first].str.lower(), text[first])


def _read_clocks(clocks: pd.Series, cells: pd.Series) -> tuple[np.ndarray, pd.TimedeltaIndex]:
    """The time since midnight, and how far the zone is ahead of UTC, or NaT if there is none."""
    parts = clocks.replace("", "0:00").str.replace(",", ".").str.extract(_CLOCK)
    refuse(cells, parts["hour"].isna(), f"has no time of day that can be read: {_ASK}")
    numbers = parts[["hour", "minute", "second", "zone_hour", "zone_minute"]].replace("", "0")
    hour, minute, second, *zone = numbers.astype("float64[pyarrow]").to_numpy(float).T
    refuse(cells, (halved := matches(parts["half"], "a|p")) & (hour > 12), "has no such hour")
    hour = np.where(halved, hour % 12 + 12 * matches(parts["half"], "p"), hour)
    ticks = ((3600 * hour + 60 * minute + second) * 1e9).round().astype("m8[ns]")
    ahead = (60 * zone[0] + zone[1]) * np.where(matches(parts["sign"], "-"), -1, 1)
    zones = pd.TimedeltaIndex(ahead.astype("m8[m]")).where(matches(parts["zone"], ".+"))
    return ticks.astype("m8[us]") if (ticks == ticks.astype("m8[us]")).all() else ticks, zones


def _read_days(
    days: pd.Series, cells: pd.Series, spelling: Spelling, notes: list[str]
) -> np.ndarray:
    """Calendar days, in the one order of day, month and year that fits them all."""
    days = substituted(days, r"(^|\d)t$|\W+$", r"\1")  # What led to the clock.
    if (days == "").all():  # Times of day alone.
        return np.zeros(len(days), "M8[us]")
    dotted = matches(days, r"\d+\. ?\d+\. ?\d+").all() and spelling.day_first is None
    for pattern, replacement in _TIDY.items():
        days = substituted(days, pattern, replacement).str.strip()
    orders = ["day first"] if dotted else _ORDERS
    readings = pd.DataFrame({order: _first_fit(days, _ORDERS[order]) for order in orders})
    fullest = readings[readings.count().idxmax()]
    refuse(cells, fullest.isna(), f"is not a date that can be read: {_ASK}")
    readings = readings.dropna(axis=1)
    if not matches(days, r".*\d{4}.*").any():
        if fullest.dt.month.diff().eq(0).mean() > 0.3:
            refuse(cells, matches(days, r"[a-z]+ \d\d"), f"may end in a day or a year: {_ASK}")
        readings = readings.apply(_with_century, args=(cells,))
        notes.append(f"Two-digit years are read as ending by {LAST_SHORT_YEAR}.")
    order = {True: "day first", False: "month first", None: ""}[spelling.day_first]
    if order not in readings and (differ := readings.min(axis=1) != readings.max(axis=1)).any():
        even = [order for order in readings if _evenly_spaced(readings[order])]
        hint = "say which with --set data.day_first=true or false, or set data.date_format"
        doubt = f"is ambiguous, as every date there can be read {' or '.join(readings)}: {hint}"
        refuse(cells, differ & (len(even) != 1), doubt)
        notes.append(f"Dates are read {(order := even[0])}: only so are they evenly spaced.")
    return readings.get(order, readings.iloc[:, 0]).to_numpy("M8[us]")


def _first_fit(text: pd.Series, formats: list[str]) -> pd.Series:
    days = pd.Series(pd.NaT, index=text.index, dtype="M8[us]")
    for form in formats:
        if (todo := days.isna()).any():
            days[todo] = pd.to_datetime(text[todo], format=form, errors="coerce")
    return days


def _with_century(days: pd.Series, cells: pd.Series) -> pd.Series:
    """Give two-digit years the centuries that keep them closest together."""
    used = np.unique(short := days.dt.year % 100)
    refuse(cells, days.notna() & (len(used) == 100), "needs its century: there are a hundred years")
    last = used[np.diff(used, append=used[0] + 100).argmax()]
    last = LAST_SHORT_YEAR - (LAST_SHORT_YEAR - last) % 100
    parts = {"year": last - (last - short) % 100, "month": days.dt.month, "day": days.dt.day}
    return pd.to_datetime(parts, errors="coerce")


def _evenly_spaced(days: pd.Series) -> bool:
    gaps = np.diff(np.unique(days.dropna()))
    return len(gaps) > 1 and gaps.max() / gaps.min() <= 31 / 28
