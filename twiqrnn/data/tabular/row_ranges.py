"""A range of a table's rows, as `--rows` gives it."""

import re

import numpy as np

from twiqrnn.errors import InputError

Rows = str | slice | range | None


def chosen_rows(rows: Rows, n_rows: int) -> np.ndarray:
    """``(n_rows,)``: whether each row is in a range such as ``100:200`` or ``-50:``."""
    span = rows or slice(None)
    if isinstance(rows, str):
        found = re.fullmatch(r" *(-?\d{1,18})? *: *(-?\d{1,18})? *", rows)
        if found is None:
            raise InputError(
                "rows must be `test`, or START:STOP counted from 0 without STOP itself, such as "
                f"100:200, or -50: for the last 50; got {rows!r}"
            )
        span = slice(*(None if end is None else int(end) for end in found.groups()))
    elif isinstance(rows, range):
        span = slice(rows.start, rows.stop, rows.step)
    elif not isinstance(rows, slice | None):
        raise InputError(f"rows must be `test`, START:STOP or a slice, got {rows!r}")
    chosen = np.zeros(n_rows, bool)
    chosen[span] = True
    if not chosen.any():
        raise InputError(f"rows {rows} holds none of the data's {n_rows:,} rows")
    return chosen
