"""From a table to time series, and from their steps back to the table's rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twiqrnn.data.tabular.table import INDEX, Table, read_table
from twiqrnn.data.tabular.time_columns import find_time_column, read_times
from twiqrnn.data.timeseries.durations import Duration, duration_of
from twiqrnn.data.timeseries.layout import NONE, Layout, check_repeats, series_column, value_column
from twiqrnn.data.timeseries.series import Series
from twiqrnn.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """The series of one table.

    Attributes:
        series: One series, or one per label in order of first appearance.
        layout: The layout with every column named, to read another file the same way. The
            header's line is left out, as it holds for one file only.
        keys: The series label and the time of each row, in the table's order.
        steps: ``(rows,)``: each row's step, counted through the series one after another.
        notes: Whatever was skipped, reordered, merged or assumed, as sentences for the user.

    Examples:
        >>> from twiqrnn.data import read_series
        >>> data = read_series({"day": [1, 1, 2, 2, 3, 3], "id": list("ababab"), "x": range(6)})
        >>> [(one.name, one.target.tolist()) for one in data.series]
        [('a', [0.0, 2.0, 4.0]), ('b', [1.0, 3.0, 5.0])]
        >>> data.to_rows([one.target.cumsum() for one in data.series]).tolist()
        [0.0, 1.0, 2.0, 4.0, 6.0, 9.0]
    """

    series: tuple[Series, ...]
    layout: Layout
    keys: pd.DataFrame
    steps: np.ndarray
    notes: list[str]

    @property
    def n_rows(self) -> int:
        """The number of data rows in the table."""
        return len(self.steps)

    def to_rows(self, values: Sequence[Any]) -> Any:
        """Spread one ``(steps, ...)`` array or index per series over the table's rows, in order."""
        lengths, wanted = [len(part) for part in values], [len(one) for one in self.series]
        if lengths != wanted:
            raise InputError(f"values must have the series' lengths {wanted}, got {lengths}")
        if isinstance(values[0], pd.Index):
            return values[0].append(list(values[1:]))[self.steps]
        return np.asarray(values[0] if len(values) == 1 else np.concatenate(values))[self.steps]

    def to_steps(self, values: np.ndarray) -> list[np.ndarray]:
        """The inverse of ``to_rows``: for each series, the value on the first row of each step."""
        first_rows = np.unique(self.steps, return_index=True)[1]
        return np.split(values[first_rows], np.cumsum([len(one) for one in self.series])[:-1])


def _time_columns(table: Table, time: str | None, taken: list[str], renamed: bool) -> list[str]:
    """The columns of the time, which is looked for if it is not named or may be ``renamed``."""
    if time is None:
        time = find_time_column(table, taken) or (None if table.index in taken else table.index)
    elif renamed and time.lower() != NONE and not all(map(table.__contains__, time.split("+"))):
        if time not in table and (found := find_time_column(table, taken)):
            table.notes.append(f"There is no column {time!r}: the time is read from {found!r}.")
            time = found
        elif time == INDEX:
            time = None
    return table.parts(time or NONE)


def _resolve(table: Table, layout: Layout, need_target: bool) -> tuple[Layout, pd.Index, list[str]]:
    """The layout with every column named, the times, and the columns that play no part."""
    inputs, target = [table.find(name) for name in layout.inputs], layout.target
    if target is not None and (need_target or not inputs or target in table):
        target = table.find(target)
    keys = table.parts(layout.series or NONE)
    timing = _time_columns(table, layout.time, [*inputs, target or "", *keys], not need_target)
    times = read_times(table, "+".join(timing)) if timing else pd.RangeIndex(len(table))
    free = [name for name in table.columns if name not in (*inputs, target, *keys, *timing)]
    if layout.series is None:
        keys = series_column(table, free, times, average=layout.repeats == "mean")
    if keys and layout.time is None and timing == [table.index] == [INDEX] and times.is_unique:
        timing, times = [], pd.RangeIndex(len(table))  # It counts the rows of all series together.
    inputs = inputs or [target or value_column(table, [n for n in free if n not in keys])]
    found = {"inputs": tuple(inputs), "target": target or inputs[0], "header": None}
    found |= {"time": "+".join(timing) or NONE, "series": "+".join(keys) or NONE}
    return layout.model_copy(update=found), times, [n for n in free if n not in keys + inputs]


def _read_labels(table: Table, column: str, times: pd.Index) -> tuple[np.ndarray, list[Any]]:
    """Each row's series, and their names. Oslo and oslo are one, unless they share a time."""
    if column == NONE:
        return np.zeros(len(table), dtype=np.int64), [None]
    codes, names = pd.factorize(table.keys(column))
    typed = pd.Series(names).str.normalize("NFKC").str.casefold().str.rstrip(".")
    usual = pd.Series(np.bincount(codes)).groupby(typed).transform("idxmax").to_numpy()
    for code in np.flatnonzero(usual != np.arange(len(names))):
        if not times[codes == code].isin(times[codes == usual[code]]).any():
            codes[codes == code] = usual[code]
            odd, whole = names[[code, usual[code]]]
            table.notes.append(f"The series {odd!r} is read as part of {whole!r}.")
    codes, kept = pd.factorize(codes)
    table.notes.append(f"Column {column!r} tells {len(kept):,} series apart.")
    return codes, list(names[kept])


def _order_rows(codes: np.ndarray, times: pd.Index, notes: list[str]) -> tuple[np.ndarray, ...]:
    """The rows by series and time, and the step of each row of the table."""
    steps = np.arange(len(codes))
    if not codes.any() and (times[1:] > times[:-1]).all():
        return steps, steps
    ticks = times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()
    order = np.lexsort((ticks, codes))
    same_series = np.diff(codes[order]) == 0
    if (same_series & (np.diff(order) < 0)).any():
        notes.append("The rows are not in time order: they are read in time order.")
    repeated = same_series & (np.diff(ticks[order]) == 0)
    if repeated.any():
        notes.append(f"Rows that repeat a time and are averaged with it: {repeated.sum():,}.")
    steps[order] = np.cumsum(np.concatenate([[0], ~repeated]))
    return order, steps


def _read_values(
    table: Table, names: list[str], needed: list[str], series: list[np.ndarray]
) -> np.ndarray:
    """``(rows, names)``, with NaN for a column that the table lacks."""
    columns = dict.fromkeys(names, np.full(len(table), np.nan))
    for name in filter(table.__contains__, columns):
        columns[name] = table.measurements(name, series)
        empty = int(np.isnan(columns[name]).sum())
        if empty == len(table) and name in needed:
            raise InputError(f"{table.origin}: column {name!r} has no values")
        if empty:
            table.notes.append(f"Missing values in {name!r}: {empty:,} of {len(table):,} rows.")
    return np.column_stack([columns[name] for name in names])


def _time_unit(name: str) -> Duration | None:
    """The unit that ends a name such as ``year``, ``time_s`` or ``Time (ms)``."""
    words = re.findall(r"[^\W_]+", name)
    return duration_of(words[-1]) if words and len(name) > 1 else None


def read_series(
    source: Any, layout: Layout | None = None, need_target: bool = True, need_inputs: bool = True
) -> Dataset:
    """Read the time series in a file, a pandas object or an array.

    Rows are put in time order, and rows of one series with the same time are averaged into one
    step. Every row belongs to a step; ``notes`` says what was done.

    Args:
        source: Anything that :func:`read_table` takes, or a table.
        layout: The part that each column plays, as far as the defaults do not find it.
        need_target: If false, a table without the target column gives a target of NaN, and one
            without the time column may have its time under another name.
        need_inputs: If false, an input may be empty in every row, as in a few rows of a stream.

    Examples:
        >>> from pathlib import Path
        >>> from twiqrnn.data import read_series
        >>> _ = Path("flow.csv").write_text("date;flow\\n30.01.2024;1,5\\n31.01.2024;n/a\\n")
        >>> data = read_series("flow.csv")
        >>> data.layout.time, data.series[0].target.tolist()
        ('date', [1.5, nan])
        >>> data.notes
        ["Missing values in 'flow': 1 of 2 rows."]
    """
    layout = layout or Layout()
    table = source if isinstance(source, Table) else read_table(source, layout)
    sure = layout.series is not None
    layout, times, free = _resolve(table, layout, need_target)
    inputs, target, keys = list(layout.inputs), str(layout.target), table.parts(str(layout.series))
    codes, names = _read_labels(table, str(layout.series), times)
    order, steps = _order_rows(codes, times, table.notes)
    rows = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    needed = inputs * need_inputs + [target] * need_target
    values = _read_values(table, [*inputs, target], needed, rows)
    if steps.max() + 1 < len(steps):
        if layout.repeats is None:
            check_repeats(table, free, steps, keys, sure)
        values = pd.DataFrame(values).groupby(steps).transform("mean").to_numpy()
        rows = [own[np.diff(steps[own], prepend=-1) > 0] for own in rows]
    table.note_unused(free)

    series, timed = [], layout.time != NONE
    unit = _time_unit(str(layout.time))
    for name, own in zip(names, rows, strict=True):
        when, part = times[own] if timed else pd.RangeIndex(len(own)), values.take(own, axis=0)
        series.append(Series(part[:, :-1], part[:, -1], when, name, unit))
    columns = {layout.series: pd.Categorical.from_codes(codes, names)} if keys else {}
    frame = pd.DataFrame(columns | ({layout.time: times} if timed else {}), range(len(table)))
    return Dataset(tuple(series), layout, frame, steps, list(dict.fromkeys(table.notes)))
