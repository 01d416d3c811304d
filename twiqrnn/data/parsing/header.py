"""Which of a file's first lines names its columns, and on which the data starts."""

import re
from itertools import islice, zip_longest
from statistics import median_low
from typing import NamedTuple

import numpy as np

from twiqrnn.data.parsing.spelling import NONE, Spelling, is_value, kind_of, usual_kind
from twiqrnn.errors import InputError

_UNIT = r"|[(\[].*[)\]]|(?i:.*yyyy.*|units?)|-|%|°.*|ppm|[kcmµun]?([mgsVAWK]|Hz|Pa)\d?(/\w+)?|1/.*"
_MISTYPED = r"(.*[ <>~#])?[-+]?(\d.*|inf)"
# A sentence may have as many words as there are columns. These things give it away.
_SENTENCE = (
    r"\b(?i:the|is|are|was|of|in|at|by|for|from|and|with|per|vs)\s|[:=]|\.$|(^|\s)\W+(\s|$)"
    r"|^[A-Z][-a-z]{2,}( [-a-z]{3,})+$"
)


class TextLine(NamedTuple):
    """A line that is not blank. A comment's cells follow its ``#``. Spaces may have parted them."""

    number: int
    cells: list[str]
    comment: bool
    spaced: bool


class FirstLines:
    """The first lines of a file, judged against the later half of them, which is data.

    Attributes:
        usual: The usual number of cells in a row.
        used: The places of the columns that hold anything.
        valued: The places of those that hold numbers or times, with their kinds.
    """

    def __init__(self, lines: list[TextLine], origin: str) -> None:
        self.lines, self.origin = lines, origin
        if not (rows := [line.cells for line in lines if not line.comment]):
            raise InputError(f"{origin} is empty")
        rows = [row for row in rows if any(map(is_value, row))] or rows
        rows = rows[len(rows) // 2 :: len(rows) // 40 + 1]
        self.usual = median_low(map(len, rows))
        columns = islice(zip_longest(*rows, fillvalue=""), self.usual)
        kinds = {k: usual_kind(cells, "text") for k, cells in enumerate(columns) if any(cells)}
        self.used = list(kinds) or [0]
        self.valued = {k: kind for k, kind in kinds.items() if kind not in ("text", "empty")}

    def find(self, spelling: Spelling) -> tuple[TextLine | None, TextLine]:
        """The header, if there is one, and the first line of data."""
        header = next((line for line in self.lines if line.number == spelling.header), None)
        if spelling.header is None:
            header = self._header(spelling.known_columns())
        elif spelling.header != NONE and not (header and self._spans(header)):
            raise self._doubt(f"line {spelling.header} does not name each column of the data")
        for line in self.lines[self.lines.index(header) + 1 if header else 0 :]:
            values, words = self._sorted(line)
            missing = not words and (any(line.cells[: self.used[0] + 1]) or self.usual == 1)
            mistyped = header and words and re.fullmatch(_MISTYPED, words[0])
            if not line.comment and (values or missing or mistyped):
                return header, line
        raise InputError(f"{self.origin} has a header and no rows of data")

    def _doubt(self, cause: str) -> InputError:
        hint = "set data.header to the number of the line that names the columns, or to none"
        return InputError(f"{self.origin}: {cause}: {hint}")

    def _sorted(self, line: TextLine) -> tuple[dict[int, str], list[str]]:
        """Of a line's cells in the columns of values, those like their column's, and the others."""
        cells = {k: cell for k, cell in enumerate(line.cells) if k in self.valued}
        values = {k: cell for k, cell in cells.items() if kind_of(cell) == self.valued[k]}
        return values, [c for k, c in cells.items() if k not in values and kind_of(c) != "empty"]

    def _spans(self, line: TextLine) -> bool:
        """Whether a line has a cell for each column, so that none is named after its neighbour."""
        surplus = (line.spaced or line.comment) and len(line.cells) > self.used[-1] + 1
        return len(line.cells) > max(self.valued, default=0) and not surplus

    def _could_name(self, line: TextLine) -> bool:
        if not self._sorted(line)[1]:  # Numbers are names only as pandas writes them.
            return line.cells == ["", *map(str, range(self.used[-1]))]
        sentence = line.spaced and re.search(_SENTENCE, " ".join(line.cells))
        if sentence or ((line.spaced or line.comment) and any(map(is_value, line.cells))):
            return False
        named = sum(map(bool, line.cells)) + (not line.cells[0])  # An index may have no name.
        return self._spans(line) and 2 * named > len(self.used)

    def _unlike_names(self, line: TextLine) -> bool:
        _, words = self._sorted(line)
        return all(re.fullmatch(_UNIT, w) for w in words) or bool(re.fullmatch(_MISTYPED, words[0]))

    def _header(self, known: set[str]) -> TextLine | None:
        """The one line above the data that can name its columns. Any doubt is an error."""
        if not self.valued:
            return next(line for line in self.lines if not line.comment)
        above, key = [], min(self.valued)
        for first in self.lines:
            values, words = self._sorted(first)
            # A date or a number alone in a wide table may still belong to the title.
            full = values and first.cells[key] and 2 * sum(map(bool, first.cells)) > len(self.used)
            if full and not words and not first.comment:
                break
            if first.comment or key not in values:
                above.append(first)
        found = [line for line in above if self._could_name(line)]
        if not (found := [line for line in found if not line.comment] or found):
            self._check_unnamed(above, first)
            return None
        numbers, last = {line.number for line in self.lines}, found[-1]
        for likelier in (
            lambda line: numbers >= set(range(line.number, last.number)),  # No blank between.
            lambda line: line == last or not any(map(is_value, line.cells)),
            lambda line: known and known <= set(line.cells),
            lambda line: not self._unlike_names(line),
        ):
            found = list(filter(likelier, found)) or found
        header = found[-1]
        rivals = [] if header.comment or len(self.used) == 1 else found[:-1]
        under = [line for line in above if line.number > header.number and not line.comment]
        if rivals := rivals + [line for line in under if any(line.cells[len(header.cells) :])]:
            raise self._doubt(f"line {rivals[-1].number} or {header.number} may be the header")
        return header

    def _check_unnamed(self, above: list[TextLine], first: TextLine) -> None:
        """No line fits as a header. Refuse one that was meant as such, or is made of numbers."""
        for line in above:
            if not line.comment and sum(map(bool, line.cells)) > 1:
                raise self._doubt(f"line {line.number} does not name each column of the data")
        counts = [int(c) for c in self._sorted(first)[0].values() if re.fullmatch("[0-9]{1,9}", c)]
        steps = set(np.diff(counts)) if len(counts) == len(self.valued) else set()
        if steps == {1} or (len(counts) > 2 and len(steps) == 1 and min(steps) > 0):
            raise self._doubt(f"line {first.number} counts up, so it may be a header or data")
