"""A table as an xlsx workbook, in which text stays text."""

import math
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from twiqrnn.terminal import printable

SHEET_ROWS = 2**20 - 1  # Excel's limit, less the header.
_FIRST_DATE = datetime(1900, 3, 1)
_MOST_DIGITS = 15


def _fits(value: Any) -> bool:
    """Whether a cell holds the value as it is. It has no time zones, and no early dates."""
    if isinstance(value, datetime):
        return value.tzinfo is None and value >= _FIRST_DATE
    if isinstance(value, int):
        return abs(value) < 10**_MOST_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _cell(sheet: Any, value: Any) -> Any:
    if pd.isna(value):
        return None
    if _fits(value):
        return value
    cell = WriteOnlyCell(sheet, printable(str(value)))
    cell.data_type = "s"  # Or text that starts with = would be a formula.
    return cell


def write_workbook(frame: pd.DataFrame, path: Path) -> None:
    """Write a table's columns. Rows past a sheet's last go on in the next sheet."""
    book = Workbook(write_only=True)
    for first in range(0, max(len(frame), 1), SHEET_ROWS):
        sheet = book.create_sheet()
        sheet.append([_cell(sheet, str(name)) for name in frame.columns])
        for row in frame.iloc[first : first + SHEET_ROWS].astype(object).to_numpy():
            sheet.append([_cell(sheet, value) for value in row])
    book.save(path)
