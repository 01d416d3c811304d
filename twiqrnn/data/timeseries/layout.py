"""Which column of a table plays which part."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pydantic

from twiqrnn.data.parsing.spelling import NONE as NONE
from twiqrnn.data.parsing.spelling import ColumnNames, Spelling
from twiqrnn.data.tabular.table import Table, listed
from twiqrnn.data.tabular.time_columns import measured_columns
from twiqrnn.errors import InputError

_PARTS = ("inputs", "target", "time", "series")
_ID_NAME = re.compile(r"series|id|.+[ _]id|series[ _]name", re.IGNORECASE)
_JOINED = pydantic.BeforeValidator(
    lambda names: "+".join(map(str, names)) if isinstance(names, list | tuple) else names
)


class Layout(Spelling):
    """The part that each column plays. What is left out is found from the table.

    Attributes:
        inputs: The columns that the model reads. By default the target, or else the one column
            of numbers that is not a time.
        target: The column to predict. By default the first input.
        time: The column of times, several joined as in ``date+hour``, or ``none`` for row order.
        series: The column that tells several series apart, several in a list or joined as in
            ``shop+product``, or ``none``.
        repeats: ``mean`` averages rows with the same time even where they look like several
            series.

    Examples:
        >>> from twiqrnn.data import Layout, read_series
        >>> table = {"t": [0, 1, 2], "drive": [0.1, 0.4, 0.2], "response": [3, 5, 4]}
        >>> (series,) = read_series(table, Layout(inputs="drive", target="response")).series
        >>> series.inputs.shape, series.target.tolist()
        ((3, 1), [3.0, 5.0, 4.0])
    """

    inputs: ColumnNames = ()
    target: str | None = None
    time: Annotated[str | None, _JOINED] = None
    series: Annotated[str | None, _JOINED] = None
    repeats: Literal["mean"] | None = None

    def known_columns(self) -> set[str]:
        """The inputs and the time, once both are named, as they are by a fitted model."""
        names = {*self.inputs, *str(self.time).split("+")} - {NONE}
        return names if self.inputs and self.time else set()

    def refuse_unused(self, names: Iterable[str], cause: str) -> None:
        """A layout with every part named keeps the sheet and encoding of an earlier file."""
        found = all(map(self.model_dump(exclude_unset=True).get, _PARTS))
        super().refuse_unused({"header"} & set(names) if found else names, cause)


def value_column(table: Table, free: Sequence[str]) -> str:
    """The one column of numbers among those that play no other part."""
    numeric = measured_columns(table, free, or_counters=True)
    if len(numeric) > 1:
        raise InputError(
            f"{table.origin} has several columns of numbers, {listed(numeric)}: choose with "
            "--column and --target (data.inputs and data.target), and name any time with --time"
        )
    if not numeric:
        kinds = ", ".join(f"{name[:60]!r} ({table.kind(name)})" for name in table.columns[:20])
        raise InputError(f"{table.origin} has no column of numbers to forecast; it has {kinds}")
    return numeric[0]


def _sorts_rows(table: Table, name: str) -> bool:
    """Whether a column sorts the rows into groups of several rows."""
    return 1 < len(pd.unique(table.labels(name))) <= len(table) / 3


def _telling(table: Table, free: Sequence[str], steps: np.ndarray) -> list[str]:
    """The columns of labels that differ between rows with the same step."""
    labels = [name for name in free if table.kind(name) == "text" or _sorts_rows(table, name)]
    first = np.unique(steps, return_index=True)[1][steps]
    return [name for name in labels if ((cells := table.labels(name)) != cells[first]).any()]


def series_column(table: Table, free: Sequence[str], times: pd.Index, average: bool) -> list[str]:
    """A column named like an identifier, or the one of text that parts rows with the same time."""
    named = [name for name in free if _ID_NAME.fullmatch(name) and _sorts_rows(table, name)]
    if named or average or not times.has_duplicates:
        return named[:1]
    moments = pd.factorize(times)[0]
    text = [n for n in free if table.kind(n) == "text" and _sorts_rows(table, n)]
    text = _telling(table, text, moments)
    return text if len(text) == 1 and np.mean(np.bincount(moments) > 1) > 0.5 else []


def check_repeats(
    table: Table, free: Sequence[str], steps: np.ndarray, named: list[str], sure: bool
) -> None:
    """Refuse to average rows that may belong to different series.

    They may if a free column tells them apart, or if most times repeat and the columns that are
    ``named`` for the series are not ``sure``.
    """
    telling = _telling(table, free, steps)
    if telling or (not sure and np.mean(np.bincount(steps) > 1) > 0.5):
        repeated = pd.Index(steps).duplicated()
        choice = f", such as {'+'.join(named + telling[:3])}" * bool(telling)
        raise InputError(
            f"{table.where(int(repeated.argmax()))} repeats a time, as {repeated.sum():,} rows do: "
            f"set data.series to the columns that tell the series apart{choice}; data.repeats to "
            "mean to average such rows; or data.time to none to take the rows in order"
        )
