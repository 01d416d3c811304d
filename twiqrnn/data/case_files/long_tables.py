"""Cases from a long-format table: a row for each step of a case, or for each single value."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from twiqrnn.data.cases import Case, as_numbers
from twiqrnn.data.parsing.sources import check_size
from twiqrnn.data.parsing.spelling import NONE, ColumnNames, Spelling
from twiqrnn.data.tabular.table import Table, listed
from twiqrnn.data.tabular.time_columns import find_time_column, measured_columns, read_times
from twiqrnn.errors import InputError

_SUFFIX = r"([ _-]?(id|name|no|number|index))?"
# The usual names of each part. An earlier pattern wins over a later one.
_NAMES = {
    "case": (f"(case|sequence|seq|series|instance|recording){_SUFFIX}", "id", f"sample{_SUFFIX}"),
    "label": (f"(class[ _-]?)?label{_SUFFIX}", f"(class|target|category){_SUFFIX}"),
    "channel": (f"(channel|dim|dimension|variable|sensor){_SUFFIX}",),
    "time": (f"(reading|time[ _-]?(point|step)s?|frame){_SUFFIX}|time[ _-]index",),
}
_TARGETS = (r"target([ _-]?\d+)?", "label")


class CaseLayout(Spelling):
    """The part that each column plays. What is left out is found from the columns' names.

    Attributes:
        case: The column that tells the cases apart.
        label: The column of classes, or ``none``.
        time: The column of times, or ``none`` for row order.
        columns: The columns of values. By default, every other column of numbers.
        channel: In a table with a row for each single value, the column that names the value's
            channel; or ``none``.
        channels: The names in that column, in the order that the model reads them.
        sort: Put each case's rows in time order, instead of refusing time that runs backwards.
    """

    case: str | None = None
    label: str | None = None
    time: str | None = None
    columns: ColumnNames = ()
    channel: str | None = None
    channels: ColumnNames = ()
    sort: bool = False

    def roles(self) -> "CaseLayout":
        """The columns' parts alone, without the answers that suit just one file."""
        return CaseLayout(**self.model_dump(exclude={"sort", *Spelling.model_fields}))


def cases_in_table(
    table: Table, layout: CaseLayout, targets: Sequence[str] | None = None
) -> tuple[list[Case], list[str], CaseLayout, pd.DataFrame | None]:
    """The cases, their labels, the layout with all parts named, and `CaseSet.targets`."""
    if targets is not None and not targets:
        targets = _usual_targets(table)
    layout = _resolve(table, layout, targets)
    keys = np.full(len(table), "0", object) if layout.case == NONE else table.keys(str(layout.case))
    cases, names = pd.factorize(keys)
    rows = pd.DataFrame({"case": cases, "channel": 0})
    if layout.channel != NONE:
        rows["channel"] = pd.Index(layout.channels).get_indexer(table.keys(str(layout.channel)))
    rows["time"] = _times(table, layout, rows)
    rows["turn"] = rows.groupby(["case", "channel", "time"]).cumcount()
    steps = rows.groupby(["case", "time", "turn"])
    channels = list(rows.groupby("channel").indices.values())
    check_size(table.origin, steps.ngroups, len(channels) * len(layout.columns))
    grid = np.full((steps.ngroups, len(channels), len(layout.columns)), np.nan)
    values = [table.measurements(name, channels) for name in layout.columns]
    grid[steps.ngroup(), rows["channel"]] = np.column_stack(values)
    case, time = (steps.size().index.get_level_values(level).to_numpy() for level in (0, 1))
    edges = np.flatnonzero(np.diff(case)) + 1
    grids, times = np.split(grid.reshape(len(grid), -1), edges), np.split(time, edges)
    parts = zip(grids, times, names, strict=True)
    found = [Case(v.T, None if layout.time == NONE else t, name) for v, t, name in parts]
    known = None if targets is None else _targets(table, targets, layout, steps.ngroup(), time)
    return found, _labels(table, str(layout.label), cases), layout, known


def _usual_targets(table: Table) -> list[str]:
    for pattern in _TARGETS:
        if found := [name for name in table.columns if re.fullmatch(pattern, name, re.I)]:
            return found
    raise InputError(
        f"{table.origin} has no column named `target`: give --target, as one of "
        f"{listed(table.columns)}"
    )


def _targets(
    table: Table, names: Sequence[str], layout: CaseLayout, step: pd.Series, times: np.ndarray
) -> pd.DataFrame:
    """A row for each step. Where several rows of the table make one step, they must agree."""
    found = pd.DataFrame(np.nan, index=np.arange(len(times)), columns=list(names))
    for name in filter(table.__contains__, names):  # New cases have no targets yet.
        cells = pd.Series(table.measurements(name, [slice(None)]))
        found[name] = cells.groupby(step).first()
        second = cells.notna() & (cells != found[name].array.take(step))
        table.refuse(table.find(name), second, "is its step's second target")
    first = np.unique(step, return_index=True)[1]
    spelt = [table.labels(part)[first] for part in table.parts(str(layout.time))]
    return found.set_axis([*map(" ".join, zip(*spelt, strict=True))] or times)


def _usual(table: Table, part: str, taken: list[str]) -> str:
    """The column with a usual name for a part, or ``none``."""
    for pattern in _NAMES[part]:
        found = [n for n in table.columns if n not in taken and re.fullmatch(pattern, n, re.I)]
        if len(found) > 1:
            raise InputError(f"{table.origin}: set `{part}` to one of the columns {listed(found)}")
        if found:
            return found[0]
    return NONE


def _resolve(table: Table, layout: CaseLayout, targets: Sequence[str] | None) -> CaseLayout:
    given = layout.model_dump(include=set(_NAMES), exclude_none=True)
    if targets is not None:
        given["label"] = NONE
    if "label" in given and given["label"] not in table:
        given["label"] = NONE  # New cases have no labels yet.
    parts = {part: table.parts(name) for part, name in given.items()}
    columns = [table.find(name) for name in layout.columns]
    outputs = [table.find(name) for name in targets or () if name in table]
    for name in outputs:
        if any(name in names for names in (columns, *parts.values())) or outputs.count(name) > 1:
            raise InputError(f"{table.origin}: the target {name!r} cannot play a second part")
    for part in [part for part in _NAMES if part not in given]:
        taken = [name for names in (columns, outputs, *parts.values()) for name in names]
        usual = (part == "time" and find_time_column(table, taken)) or _usual(table, part, taken)
        parts[part] = table.parts(usual)
    if not parts["case"] and (targets is None or "case" not in given):
        raise InputError(
            f"{table.origin} has no column that tells the cases apart: name one `case`, or set "
            f"`case` to one of {listed(table.columns)}"
            + ("" if targets is None else ", or to none if it is one long case")
        )
    for part, setting in {"channel": "channels", "time": "sort"}.items():
        if not parts[part]:
            layout.refuse_unused([setting], f"{table.origin} has no {part} column")
    taken = [name for names in (outputs, *parts.values()) for name in names]
    free = [name for name in table.columns if name not in taken]
    columns = columns or measured_columns(table, free)
    if not columns:
        raise InputError(f"{table.origin} has no column of values: it has {listed(table.columns)}")
    case, time = "+".join(parts["case"]) or NONE, "+".join(parts["time"]) or "row order"
    table.notes.append(f"Cases from {case!r}, times from {time!r}, values from {listed(columns)}.")
    table.note_unused([name for name in free if name not in columns])
    found = {part: "+".join(names) or NONE for part, names in parts.items()}
    channels = _channels(table, found["channel"], layout.channels) if parts["channel"] else ()
    whole = dict(layout) | found | {"columns": tuple(columns), "channels": channels}
    return layout.model_construct(set(), **whole)  # None is given: a later file may be no table.


def _channels(table: Table, column: str, known: tuple[str, ...]) -> tuple[str, ...]:
    found = tuple(pd.unique(table.keys(column)))
    if known and (unknown := sorted({*found} - {*known}) or sorted({*known} - {*found})):
        raise InputError(
            f"{table.origin}: column {column!r} must name the channels {listed(known)}, and "
            f"differs in {listed(unknown)}"
        )
    return known or found


def _times(table: Table, layout: CaseLayout, rows: pd.DataFrame) -> pd.Series:
    """Each row's time, refusing an order or repeats that would be misread."""
    if layout.time == NONE:
        return rows.groupby(["case", "channel"]).cumcount()
    rows = rows.assign(time=as_numbers(read_times(table, str(layout.time))))
    case, repeated = (
        (table.parts(str(layout.case)) or table.parts(str(layout.time)))[0],
        rows.duplicated(),
    )
    # A few repeats are a coarse clock. Many are several channels or cases taken for one.
    if layout.channel != NONE or repeated.mean() > 1 / 3:
        hint = "check `case` and `channel`, or set `time` to none"
        table.refuse(case, repeated, f"repeats a time: {hint}")
    if not layout.sort:
        backwards = rows.groupby(["case", "channel"])["time"].diff() < 0
        table.refuse(case, backwards, "has time running backwards: mend it, or set `sort` to true")
    return rows["time"]


def _labels(table: Table, column: str, cases: np.ndarray) -> list[str]:
    """Each case's label, which may stand on all its rows or on just some."""
    if column == NONE:
        return [""] * (cases.max() + 1)
    codes, spelt = pd.factorize(table.labels(column))
    cells = pd.Series(pd.Index(spelt).str.normalize("NFC")[codes])
    labels = cells.mask(cells == "").groupby(cases).first().fillna("")
    second = (cells != "") & (cells != labels.array.take(cases))
    table.refuse(column, second, "is its case's second label")
    return list(labels)
