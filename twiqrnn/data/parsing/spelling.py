"""How a file and its cells are spelt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from twiqrnn.errors import InputError
from twiqrnn.schemas import Settings

NONE = "none"
ContentKind = Literal["number", "date", "clock", "text", "empty"]
TEXT = pd.ArrowDtype(pa.string())
MISSING = frozenset(
    {"", "-", "--", "–", "—", ".", "..", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"}
    | {"null", "none", "missing", "#n/a", "#div/0!", "#num!", "#value!", "#ref!", "#null!"}
)
SYMBOL = "[$€£¥₹%]"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MONTH = f"(?:{'|'.join(MONTHS)})"
WEEKDAY = f"(?:{'|'.join(WEEKDAYS)})[a-z]*"
# How a cell starts that a spreadsheet would run. It is written with an apostrophe in front.
FORMULA = r"'*\s*[-=+@\t\r＝＋－＠]"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\W?[ap]\.?m\.?)?"
_DAY = r"\d{1,4}(?:st|nd|rd|th)?"
_DATE = (
    rf"(?:{WEEKDAY}\W+)?(?:\d{{1,4}}(?:[-/年]|\. ?)\d{{1,2}}(?:[-/月]|\. ?)\d{{1,4}}日?"
    rf"|\d{{4}}[-/]\d\d?|\d\d?[-/]\d{{4}}|\d{{4}}[- ]?[qmw]\d\d?|q[1-4][- ]?\d{{4}}"
    rf"|(?:{_DAY}\W{{0,2}})?{MONTH}[a-z]*\W{{0,2}}{_DAY}(?:\W{{1,2}}\d{{2,4}})?"
    rf"|\d{{4}}\W{MONTH}[a-z]*)(?:(?:t|,? +){CLOCK}(?: ?[a-z]{{0,4}} ?(?:[-+][\d:]+)?))?"
    rf"|\d{{8}}t\d{{4,6}}z?"
)
_NUMBER = (
    rf"[-+−(]?{SYMBOL}? ?[-+−]?(?:[1-9]\d?\d?(?: \d{{3}})+|[.,]?\d+)(?:[.,'’]\d+)*\.?"
    rf"(?:e[-+−]?\d+)? ?{SYMBOL}?[-)]?"
)
_VALUE = re.compile(f"(?P<date>{_DATE})|(?P<clock>{CLOCK})|(?P<number>{_NUMBER})")
# A setting that takes a list may be given one value alone.
OR_ONE = pydantic.BeforeValidator(lambda one: [one] if isinstance(one, str | int | float) else one)
ColumnNames = Annotated[tuple[str, ...], OR_ONE]


class Spelling(Settings):
    """Answers to what a file can leave open. None is needed unless an error asks for it.

    Attributes:
        header: The line that names the columns, counted from 1, or ``none``.
        decimal: The decimal mark, where ``1,234`` or ``1.234`` could be read either way.
        day_first: Whether ``01/02/2024`` is 1 February, where no other date settles it.
        date_format: A ``strptime`` format, for dates that are not understood without one.
        missing: Further cell values that stand for a missing one, such as -999.
        sheet: The sheet of a workbook, or the one array to read from an ``.npz`` file.
        encoding: The encoding of text that is not UTF-8 or UTF-16, in place of Windows-1252.
    """

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    header: pydantic.PositiveInt | Literal["none"] | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    date_format: str | None = None
    missing: Annotated[tuple[float | str, ...] | None, OR_ONE] = None
    sheet: str | int | None = None
    encoding: str | None = None

    def missing_words(self) -> frozenset[str]:
        """Every text that stands for a missing value, in lower case."""
        return MISSING | {mark.lower() for mark in self.missing or () if isinstance(mark, str)}

    def blanked(self, values: np.ndarray) -> np.ndarray:
        """The values, with NaN for the numbers that stand for a missing one."""
        marks = [mark for mark in self.missing or () if not isinstance(mark, str)]
        return np.where(np.isin(values, marks), np.nan, values) if marks else values

    def known_columns(self) -> set[str]:
        """ColumnNames that the header must hold, as an earlier file had them."""
        return set()

    def overridden(self, given: "Spelling") -> Self:
        """These settings, kept from another file, under new ones. Only those count as given."""
        kept = dict(self)
        new = {n: v for n, v in given.model_dump(exclude_unset=True).items() if v != kept[n]}
        return self.model_construct(set(new), **kept | new)

    def refuse_unused(self, names: Iterable[str], cause: str) -> None:
        """Refuse these settings if they are given, as they would do nothing."""
        for name in self.model_dump(include=set(names), exclude_unset=True, exclude_defaults=True):
            raise InputError(f"{cause}, so data.{name} cannot be used")


def kind_of(cell: str) -> ContentKind:
    """What a cell could be in some spelling: enough to tell data from a title or a label."""
    cell = unicodedata.normalize("NFKC", cell[:100]).strip().lower()
    found: Any = _VALUE.fullmatch(cell)
    return found.lastgroup if found else "empty" if cell in MISSING else "text"


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time of day."""
    return kind_of(cell) not in ("text", "empty")


def usual_kind(cells: Iterable[str], ties: ContentKind) -> ContentKind:
    """What most of the cells that are not empty hold, or ``ties`` if it is as common as any."""
    kinds = Counter(kind for kind in map(kind_of, cells) if kind != "empty")
    return max(kinds, key=lambda kind: (kinds[kind], kind == ties, kind != "text"), default="empty")


def matches(text: pd.Series | pa.Array, pattern: str) -> np.ndarray:
    """Which cells match a regular expression whole, in any letter case."""
    found = pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$", ignore_case=True)
    return np.asarray(found.fill_null(False))


def substituted(text: pd.Series, pattern: str, replacement: str) -> pd.Series:
    """Replace a regular expression. Unlike pandas 2.3, Arrow lets the replacement name groups."""
    found = pc.replace_substring_regex(pa.array(text), pattern, replacement)
    return pd.Series(found, text.index, TEXT, text.name)


def unguarded(text: pa.Array) -> pa.Array:
    """Take off the apostrophes that a writer has put before what looks like a formula."""
    return pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1")


def refuse(cells: pd.Series, wrong: Any, complaint: str) -> None:
    """Raise an error about the first cell that is marked ``wrong``, if any is.

    The cells have their column's name, and an index of their places, named like ``a.csv, line``.
    """
    if wrong.any():
        place, cell = next(cells[np.asarray(wrong)].fillna("").items())
        raise InputError(
            f"{cells.index.name} {place}: {cell[:60]!r} in column {cells.name!r} {complaint}"
        )
