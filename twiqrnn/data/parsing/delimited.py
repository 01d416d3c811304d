"""Delimited text as named columns of text, apart from its titles, comments and totals."""

import csv
import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from twiqrnn.data.parsing.header import FirstLines, TextLine
from twiqrnn.data.parsing.sources import check_size
from twiqrnn.data.parsing.spelling import TEXT, Spelling, is_value, kind_of, matches
from twiqrnn.errors import InputError

_WORD = re.compile(r'"([^"]*)"|(\S+(?: [(\[][^\d\s]\S*[)\]])?)')  # A unit stays with its name.
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean)\b", re.IGNORECASE)


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
    return [cell.strip(" \t") for cell in next(reader)]


def _separator(top: list[str]) -> str:
    """The separator that parts the later lines into the most numbers and dates."""
    if hint := re.fullmatch(r'"?sep=([\t -~])"?', top[0], re.IGNORECASE):
        return hint[1]
    lines = [line.strip(" ") for line in top if line.strip() and not re.match(r"#(\s|$)", line)]
    body = lines[len(lines) // 2 :: len(lines) // 40 + 1]
    bare = [re.sub('"[^"]*"', "", line) for line in body]
    found = [mark for mark in "\t;|, " if 2 * sum(mark in line for line in bare) > len(body)]
    names = list(takewhile(lambda line: kind_of(line.strip('"')) == "text", lines))
    whole = sum(kind_of(line.strip('"')) != "text" for line in body) > 0.9 * len(body)
    if whole and names and not re.search(r"\s" if found == [" "] else ",", names[-1]):
        return "\t"  # One name over lines such as 1,5 or 1 500: a single column.
    return max(
        [mark for mark in found if mark != " "] or found or [","],
        key=lambda mark: sum(is_value(cell) for line in body for cell in _cells(line, mark)),
    )


def _top_lines(top: list[str], separator: str, origin: str) -> Iterator[TextLine]:
    numbered, left_open = enumerate(top, 1), rf'(?!#)(.*{re.escape(separator)})?"[^"]*'
    for number, text in numbered:
        while text.count('"') % 2 and len(text) < 10_000 and re.fullmatch(left_open, text):
            text += " " + next(numbered, (0, '"'))[1]
        cells, spaced = _cells(text, separator), separator == " "
        check_size(origin, 0, len(cells))
        hashed = text.lstrip(" ").startswith("#") and kind_of(cells[0]) != "empty"
        if comment := hashed and (cells[0][1:2] in ("", " ") or not any(map(is_value, cells))):
            text = text.lstrip("# ")
            spaced |= separator not in text  # np.savetxt does not part its header as its rows.
            cells, text = _cells(text, separator), re.sub("[,;]", " ", text)
        if spaced:
            cells = [quoted or word for quoted, word in _WORD.findall(text)]
        if any(cells) or text == '""':
            yield TextLine(number, cells, comment, spaced)


def _read_rows(
    text: str, start: int, separator: str, first_lines: FirstLines, width: int
) -> pd.DataFrame:
    """The rows from the line ``start`` on, by line. Any cells past ``width`` may be joined."""
    ragged: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        cells = _cells(row.text, separator) + [""] * width
        ragged[row.number - 1] = [*cells[:width], "".join(cells[width:])]
        return "skip"

    body = text.split("\n", start - 1)[-1].removesuffix("\n") + "\n\n"  # It ends in a blank row.
    check_size(first_lines.origin, (count := body.count("\n")) - 1, max(width, first_lines.usual))
    if separator == " ":
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))
    if '"' in body:  # Arrow sees no quote after a space, and takes an empty cell for a blank line.
        body = re.sub(rf'{re.escape(separator)} +"', lambda _: separator + '"', body)
        body = re.sub('(?m)^""$', "NA", body) if width == 1 else body
    names, data = list(map(str, range(first_lines.usual))), body.encode()
    rows = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).to_pandas(types_mapper=pd.ArrowDtype)
    rows = rows.rename(columns=int)
    if ragged:
        rows.index = pd.RangeIndex(len(rows) + len(ragged)).drop(list(ragged))
        others = pd.DataFrame.from_dict(ragged, orient="index", dtype=TEXT)
        rows = pd.concat([rows, others]).sort_index().fillna("")
    rows.index = pd.RangeIndex(start, start + len(rows), name=f"{first_lines.origin}, line")
    # A quoted cell may span lines, but none that has a row's separators, nor the blank last.
    whole_row = rf"(?s).*\n(?:[^\n]*{re.escape(separator)}){{{min(first_lines.usual - 1, 9)}}}.*"
    for _, cells in rows.items() if len(rows) < count else []:
        breaks = cells.str.count("\n").to_numpy(int)
        rows.index += breaks.cumsum() - breaks
        unclosed = (rows.index == rows.index[-1]) & (breaks > 0)
        _refuse(rows, unclosed | matches(cells, whole_row), ": a quote is left open")
    return rows.iloc[:-1].apply(lambda cells: cells.str.strip())


def _asides(rows: pd.DataFrame, names: list[str], first_lines: FirstLines) -> np.ndarray:
    """Which rows are comments, the header again, or remarks and totals under the table."""
    first, key = rows[0], min(first_lines.valued, default=0)
    aside = first.str.startswith("#").to_numpy(bool, copy=True)
    for row in np.flatnonzero(aside):  # A label or a missing value may start with # too.
        aside[row] = kind_of(first.iloc[row]) != "empty" and not is_value(rows.iloc[row, key])
    if first_lines.valued and kind_of(names[key]) == "text":
        aside |= (rows[key] == names[key]).to_numpy(bool)
    for row in range(len(rows))[:-21:-1]:
        label, *cells = rows.iloc[row]
        remark = kind_of(label) == "text" and len(first_lines.used) > 1 and not any(cells)
        total = _TOTAL.match(label) and (not key or (first == label).sum() == 1)
        if not (aside[row] or (first_lines.valued and (remark or total))):
            break
        aside[row] = True
    return aside


def _note_lines(notes: list[str], what: str, lines: list[int]) -> None:
    if lines:
        more = f" and {len(lines) - 5:,} more" * (len(lines) > 5)
        notes.append(f"{what}: line{'s' * (len(lines) > 1)} {str(lines[:5])[1:-1]}{more}.")


def _refuse(rows: pd.DataFrame, wrong: np.ndarray, complaint: str) -> None:
    if wrong.any():
        raise InputError(f"{rows.index.name} {rows.index[wrong][0]}{complaint}")


def _check_width(rows: pd.DataFrame, width: int, separator: str) -> None:
    """Refuse a row whose cells may have slipped into other columns."""
    for _, cells in rows.iloc[:, width:].items():
        hint = "name every column, and quote any value that holds the separator"
        cause = f"more cells than the {width} of the header or the first rows"
        _refuse(rows, matches(cells, r"(?s)\W*\d.*"), f" has {cause}: {hint}")
    if separator == " " and 2 < width <= rows.shape[1]:
        short = matches(rows[width - 1], "")
        hint = "spaces do not show which is missing: write NaN for it"
        _refuse(rows, short & (short.mean() < 0.5), f" has too few cells, and {hint}")


def read_text(
    text: str, origin: str, spelling: Spelling, notes: list[str]
) -> tuple[pd.DataFrame, str]:
    """The table in a text, indexed by line, and its separator. ``notes`` gets what is left out."""
    top = [line[:100_000] for line in text[: 2**21].split("\n")[:400]]
    separator = _separator(top)
    first_lines = FirstLines(list(_top_lines(top, separator, origin)), origin)
    header, start = first_lines.find(spelling)
    named = header.cells if header else []
    width = max(len(named), first_lines.used[-1] + 1, len(start.cells))
    names = named + [""] * (width - len(named))
    rows = _read_rows(text, start.number, separator, first_lines, width)

    filled = (rows != "").to_numpy(bool).any(axis=1)
    blank, rows = rows.index[~filled], rows[filled]
    aside = _asides(rows, names, first_lines)
    skipped = [
        line.number for line in first_lines.lines if line.number < start.number and line != header
    ]
    skipped, rows = skipped + rows.index[aside].tolist(), rows[~aside]
    if rows.empty:
        raise InputError(f"{origin} has a header and no rows of data")
    _check_width(rows, len(named) or width, separator)
    if header is None:
        notes.append(f"There is no header: the data starts on line {start.number}.")
    _note_lines(notes, "Not data (a title, units, comment or total)", skipped)
    _note_lines(notes, "Blank, so not counted as rows", blank[blank < rows.index[-1]].tolist())
    return rows.reindex(columns=range(width), fill_value="").set_axis(names, axis=1), separator
