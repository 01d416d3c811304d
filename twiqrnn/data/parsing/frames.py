"""Pandas objects and arrays as named columns, like those that a text gives."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twiqrnn.data.parsing.spelling import TEXT
from twiqrnn.errors import InputError

INDEX = "index"


def as_text(column: pd.Series) -> pd.Series:
    if column.dtype == TEXT:
        return column
    if column.dtype.kind in "iuf":  # Arrow writes 1.0 as 1.
        return pd.Series(pa.array(column).cast(pa.string()), column.index, TEXT, column.name)
    return column.astype("string").astype(TEXT).str.strip()


def typed_or_text(column: pd.Series) -> pd.Series:
    """Numbers and dates stay as they are; anything else is text, to be read like a file's."""
    column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if column.dtype.kind == "m":
        return column + pd.Timestamp(0)
    return column if column.dtype.kind in "biufM" else as_text(column)


def index_is_time(index: pd.Index) -> bool:
    """Whether an index of numbers is a time, and not what filtering or shuffling left behind."""
    if index.dtype.kind not in "iuf" or index.hasnans:
        return False
    if index.min() >= 1500 and index.max() <= 2200:  # Years.
        return True
    steps = np.unique(np.diff(index.to_numpy(float)))
    even = len(steps) < 2 and not index.equals(pd.RangeIndex(len(index)))
    return bool((steps > 0).all()) and (even or index.name is not None)


def as_frame(source: Any, origin: str) -> pd.DataFrame:
    """A frame with named columns, among them any index that is more than the rows' numbers."""
    try:
        frame = pd.DataFrame(source)
    except (ValueError, TypeError):
        shape = f" of shape {tuple(source.shape)}" if hasattr(source, "shape") else ""
        raise InputError(
            f"{origin} must be a table, or an array of shape (rows,) or (rows, columns), got "
            f"{type(source).__name__}{shape}"
        ) from None
    if frame.empty:
        raise InputError(f"{origin} is empty")
    unnamed = isinstance(frame.columns, pd.RangeIndex)
    frame = frame.set_axis([f"column {n + 1}" if unnamed else str(n) for n in frame], axis=1)
    for level, name in reversed(list(enumerate(frame.index.names))):
        index = frame.index.get_level_values(level)
        panel = frame.index.nlevels > 1 and index.has_duplicates
        if str(name) not in frame and (name is not None or panel or index.dtype.kind not in "iu"):
            timed = index.dtype.kind in "Mmf" or (level > 0 and index.dtype.kind in "iu")
            frame.insert(0, str(name or ("time" if timed else INDEX)), index, allow_duplicates=True)
    return frame
