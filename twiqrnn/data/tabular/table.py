"""One table reader for files, pandas objects and arrays."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twiqrnn.data.parsing.dates import NO_TIME, parse_dates
from twiqrnn.data.parsing.delimited import read_text
from twiqrnn.data.parsing.frames import INDEX as INDEX
from twiqrnn.data.parsing.frames import as_frame, as_text, index_is_time, typed_or_text
from twiqrnn.data.parsing.numbers import decimal_marks, parse_numbers
from twiqrnn.data.parsing.sources import read_content
from twiqrnn.data.parsing.spelling import (
    NONE,
    TEXT,
    ContentKind,
    Spelling,
    refuse,
    unguarded,
    usual_kind,
)
from twiqrnn.data.tabular.sentinels import sentinels
from twiqrnn.errors import InputError

MAX_VALUE = 1e150  # Its square is still finite.


def _key(name: str) -> str:
    """A name without what people vary: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Sequence[str]) -> str:
    """Names for a message, cut short if there are many."""
    return ", ".join(repr(name[:60]) for name in names[:20]) + (", ..." if len(names) > 20 else "")


def _distinct_names(frame: pd.DataFrame) -> list[str]:
    """The columns' names. One that is absent or repeated gets its column's number."""
    names = unguarded(pa.array([" ".join(str(name).split()) for name in frame])).to_pylist()
    counts = Counter(names)
    return [
        f"column {k}" if not name else f"{name} (column {k})" if counts[name] > 1 else name
        for k, name in enumerate(names, 1)
    ]


class Table:
    """Named columns, each read as numbers, times or labels when it is asked for.

    A column that nobody asks for is never judged, so remarks in it do no harm.

    Attributes:
        origin: The file's name, for messages.
        columns: The column names. One with no name is ``column k``, counted from 1.
        index: The name to ask for a pandas index by, if it is of numbers that can be the time.
        notes: What was skipped or assumed so far, as sentences for the user.
    """

    def __init__(self, content: Any, origin: str, spelling: Spelling, notes: list[str]) -> None:
        self.origin, self.spelling, self.notes = origin, spelling, notes
        self.index: str | None = None
        if isinstance(content, str):
            frame, self._separator = read_text(content, origin, spelling, notes)
            self._places = frame.index
            if self._separator == "," and frame.shape[1] > 1 and '"' not in content:
                self._decimal = "."  # It can be no other.
        else:
            spelling.refuse_unused(["header"], f"{origin} is not text or a sheet")
            frame, self._separator = as_frame(content, origin), ","
            self._places = pd.RangeIndex(1, len(frame) + 1, name=f"{origin}, row")
        self.columns = _distinct_names(frame)
        self._data = dict(frame.set_axis(self.columns, axis=1).items())
        if not isinstance(content, str) and index_is_time(frame.index):
            if frame.index.name is not None:
                self.index = self.find(str(frame.index.name))
            elif INDEX not in self:
                self.index, self._data[INDEX] = INDEX, frame.index.to_series()
        self._data = {
            n: typed_or_text(c).set_axis(self._places).rename(n) for n, c in self._data.items()
        }
        self._kinds: dict[str, ContentKind] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, name: str) -> bool:
        return name in self._data or _key(name) in map(_key, self.columns)

    def where(self, row: int) -> str:
        """Where the row with this index stands in the source, for a message."""
        return f"{self._places.name} {self._places[row]}"

    def refuse(self, name: str, wrong: np.ndarray, complaint: str) -> None:
        """Raise an error about the first cell of a column that is marked ``wrong``, if any is."""
        if wrong.any():
            refuse(as_text(self._data[name]), wrong, complaint)

    def find(self, name: str) -> str:
        """The column that ``name`` means, in any letter case."""
        found = [name] if name in self._data else [c for c in self.columns if _key(c) == _key(name)]
        if len(found) != 1:
            problem = "several columns like" if found else "no column"
            hint = ". If the names are on another line, set data.header to its number"
            raise InputError(
                f"{self.origin} has {problem} {name!r}; its columns are {listed(self.columns)}"
                + (hint if self._places[0] > 2 else "")
            )
        return found[0]

    def parts(self, name: str) -> list[str]:
        """The columns that a name such as ``date`` or ``date+hour`` stands for, or ``none``."""
        if name.lower() == NONE:
            return []
        return [self.find(part) for part in ([name] if name in self else name.split("+"))]

    def kind(self, name: str) -> ContentKind:
        """What most cells of a column hold. ``clock`` is a time of day with no date."""
        if (name := self.find(name)) not in self._kinds:
            column = self._data[name]
            typed: ContentKind = "date" if column.dtype.kind == "M" else "number"
            spelt = column.dtype == TEXT or column.isna().all()
            self._kinds[name] = usual_kind(self._sample(column), "number") if spelt else typed
        return self._kinds[name]

    def numbers(self, name: str) -> np.ndarray:
        """A column as finite floats, with NaN for a missing value."""
        column = self._data[name := self.find(name)]
        if not pd.api.types.is_numeric_dtype(column):
            column = parse_numbers(self._cells(column), self._decimal, self._separator)
        values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
        self.refuse(name, np.abs(values) > MAX_VALUE, f"is not a finite number below {MAX_VALUE:g}")
        return self.spelling.blanked(values)

    def measurements(self, name: str, series: Sequence[np.ndarray | slice]) -> np.ndarray:
        """A column of numbers, refused if the rows of any of these series hold a sentinel."""
        values = self.numbers(name)
        if self.spelling.missing is None and (marks := sentinels(values[rows] for rows in series)):
            doubt = "looks like a mark for a missing value, as it is far from all others"
            hint = f"set data.missing to {marks} if it is, or to [] if it is a number"
            self.refuse(name, np.isin(values, marks), f"{doubt}: {hint}")
        return values

    def dates(self, name: str) -> pd.DatetimeIndex:
        """A column as dates, none of which is missing. A time of day falls on 1970-01-01."""
        column = self._data[name := self.find(name)]
        if pd.api.types.is_datetime64_any_dtype(column):
            return pd.DatetimeIndex(column).rename(None)
        self.refuse(name, (cells := self._cells(column)).isna(), NO_TIME)
        return parse_dates(cells, self.spelling, self.notes).rename(None)

    def labels(self, name: str) -> np.ndarray:
        """A column as strings, empty where the cell is. ``NA`` is a label like any other."""
        codes, spelt = as_text(self._data[self.find(name)]).fillna("").factorize()
        return np.array(unguarded(pa.array(spelt)).to_pylist(), object)[codes]

    def keys(self, name: str) -> np.ndarray:
        """The labels that tell series or cases apart. Several columns join as in ``Oslo+tea``."""
        parts = {part: self.labels(part) for part in self.parts(name)}
        for part, cells in parts.items():
            self.refuse(part, cells == "", "is empty, and must be filled in")
        if len(parts) == 1:
            return cells
        first, *others = (pd.Series(cells).str.replace("+", "\\+") for cells in parts.values())
        return first.str.cat(others, sep="+").to_numpy(object)

    def note_unused(self, names: Sequence[str]) -> None:
        """Note that these columns are not used, as far as they hold anything."""
        if unused := [name for name in names if self.kind(name) != "empty"]:
            self.notes.append(f"Columns not used: {listed(unused)}.")

    def _cells(self, column: pd.Series) -> pd.Series:
        """A column as text, in which every word for a missing value is null."""
        text = as_text(column)
        return text.mask(text.str.lower().isin(self.spelling.missing_words()))

    def _sample(self, column: pd.Series) -> pd.Series:
        """Some values from all along a column."""
        sample = self._cells(column.iloc[:: len(self) // 200 + 1]).dropna()
        return sample if len(sample) else self._cells(column).dropna().head(200)

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark that is given, or that the columns agree on if any shows one."""
        spelt = [c for n, c in self._data.items() if c.dtype == TEXT and self.kind(n) == "number"]
        fits = [decimal_marks(self._sample(column)) for column in spelt]
        shown = {mark for marks in fits if len(marks) == 1 for mark in marks}
        return self.spelling.decimal or (shown.pop() if len(shown) == 1 else None)


def read_table(source: Any, spelling: Spelling | None = None) -> Table:
    """Read a table from a text, xlsx, Parquet or NumPy file, a pandas object or an array.

    What the cells leave open is an error that names the setting of ``spelling`` to give.

    Args:
        source: A path, a ``DataFrame`` or ``Series``, a dict of columns, or an array of shape
            ``(rows,)`` or ``(rows, columns)``.
        spelling: Answers to what the source leaves open.

    Examples:
        >>> from twiqrnn.data import read_table
        >>> table = read_table({"Price": ["$1,200.50", "$80"], "Shop": ["Oslo", "Rome"]})
        >>> table.numbers("price").tolist(), table.kind("shop")
        ([1200.5, 80.0], 'text')
    """
    spelling, notes = spelling or Spelling(), list[str]()
    return Table(*read_content(source, spelling, notes), spelling, notes)
