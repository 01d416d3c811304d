"""What a source holds: text, or typed columns. A file's first bytes tell which, not its name."""

import csv
import gzip
import io
import math
import os
import zipfile
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twiqrnn.data.parsing.spelling import Spelling, is_value
from twiqrnn.errors import InputError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000


def check_size(origin: object, rows: int, columns: int) -> None:
    """Refuse a table over the stated limits."""
    sizes = {"rows": (rows, MAX_ROWS), "columns": (columns, MAX_COLUMNS)}
    for what, (size, limit) in {**sizes, "cells": (rows * columns, MAX_CELLS)}.items():
        if size > limit:
            raise InputError(f"{origin} has over {limit:,} {what}, the limit for a table")


def _check_bytes(file: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{file} holds over {limit >> 20} MiB, the limit for such a file")


def read_content(source: Any, spelling: Spelling, notes: list[str]) -> tuple[Any, str]:
    """The text or the columns that a source holds, and its name for messages. A sheet is CSV."""
    if not isinstance(source, str | os.PathLike):
        spelling.refuse_unused(["sheet", "encoding"], "the data is not a file")
        return source, "the data"
    if not (file := Path(source)).is_file():
        raise InputError(f"{file} is {'not a file' if file.exists() else 'not found'}")
    _check_bytes(file, file.stat().st_size, MAX_BYTES)
    data = file.read_bytes()
    try:
        return _unpacked(file, data, spelling, notes), str(source)
    except InputError:
        raise
    except Exception as error:  # Each library passes on whatever its own parsers raise.
        raise InputError(
            f"{file} is damaged or is not a gzip, Parquet, NumPy or xlsx file of data: {error}"
        ) from None


def _unpacked(file: Path, data: bytes, spelling: Spelling, notes: list[str]) -> Any:
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        _check_bytes(file, len(data), MAX_BYTES)
    if data.startswith(b"PK\x03\x04"):
        spelling.refuse_unused(["encoding"], f"{file} is not text")
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        _check_bytes(file, sum(part.file_size for part in parts), 2 * MAX_BYTES)
        read = _arrays if all(part.filename.endswith(".npy") for part in parts) else _sheet
        return read(file, data, spelling.sheet, notes)
    spelling.refuse_unused(["sheet"], f"{file} has no sheets")
    if not data.startswith((b"PAR1", np.lib.format.MAGIC_PREFIX)):
        text = _decoded(file, data, spelling.encoding, notes).lstrip("\ufeff")
        return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    spelling.refuse_unused(["encoding"], f"{file} is not text")
    if data.startswith(b"PAR1"):
        return _parquet(file, data)
    return _native(file, np.load(io.BytesIO(data), allow_pickle=False))


def _decoded(file: Path, data: bytes, encoding: str | None, notes: list[str]) -> str:
    if encoding is None and b"\0" not in data:  # Zeros are valid UTF-8, but are UTF-16 or no text.
        with suppress(UnicodeDecodeError):
            return data.decode()
    import charset_normalizer

    encoding = encoding or "cp1252"
    allowed = ["ascii", "utf_8", "utf_16", encoding]
    decoded = charset_normalizer.from_bytes(data, cp_isolation=allowed, threshold=10).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(
            f"{file} is not a text, xlsx, Parquet or NumPy file, or its text is not in UTF-8, "
            f"UTF-16 or {encoding}: then set data.encoding"
        )
    if (used := decoded.encoding) not in ("ascii", "utf_8"):
        notes.append(f"The text is read as {used}; if it is garbled, set data.encoding.")
    return str(decoded)


def _parquet(file: Path, data: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(pyarrow.py_buffer(data))
    check_size(file, parquet.metadata.num_rows, parquet.metadata.num_columns)
    return parquet.read().to_pandas(date_as_object=False)


def _native(file: Path, array: np.ndarray) -> np.ndarray:
    check_size(file, math.prod(array.shape[:1]), math.prod(array.shape[1:]))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _chosen(file: Path, names: list[str], sheet: str | int) -> str:
    for name in names:
        if name.casefold() == str(sheet).casefold():
            return name
    raise InputError(f"{file} has no sheet {sheet!r}; it has {names}")


def _arrays(file: Path, data: bytes, sheet: str | int | None, notes: list[str]) -> pd.DataFrame:
    """The arrays of an ``.npz`` file side by side, each under its own name."""
    archive = np.load(io.BytesIO(data), allow_pickle=False)
    names = archive.files if sheet is None else [_chosen(file, archive.files, sheet)]
    arrays = {name: _native(file, archive[name]) for name in names}
    frames = {name: pd.DataFrame(array) for name, array in arrays.items() if 0 < array.ndim < 3}
    if len({len(frame) for frame in frames.values()}) != 1:
        shapes = {name: array.shape for name, array in arrays.items()}
        raise InputError(f"{file} has no arrays of one length, {shapes}: set data.sheet to one")
    if others := [name for name in names if name not in frames]:
        notes.append(f"Not columns, by their shapes: {', '.join(others)}.")
    for name, frame in frames.items():
        if not arrays[name].dtype.names:
            frame.columns = [name] if frame.shape[1] == 1 else [f"{name} {k + 1}" for k in frame]
    return pd.concat(frames.values(), axis=1)


def _count_values(sheet: Any) -> int:
    rows = islice(sheet.iter_rows(values_only=True, max_col=50), 400)
    return sum(is_value(str(cell)) for row in rows for cell in row if cell is not None)


def _sheet(file: Path, data: bytes, name: str | int | None, notes: list[str]) -> str:
    """One sheet of an xlsx workbook, with each formula's saved value."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # The size that a sheet declares is often wrong.
    if name is None:
        counts = {s.title: _count_values(s) for s in book.worksheets if s.sheet_state == "visible"}
        enough = min(max(counts.values()), 10)  # A cover sheet may hold a date or two.
        name, *others = [title for title, count in counts.items() if count >= enough]
        if others:
            notes.append(f"Read the sheet {name!r}; set data.sheet to read one of {others}.")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for count, row in enumerate(book[_chosen(file, book.sheetnames, name)].values):
        check_size(file, count, len(row))
        _check_bytes(file, text.tell(), MAX_BYTES)
        cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        writer.writerow(cells + [""] * (2 - len(cells)))  # One column would not show its commas.
    return text.getvalue()
