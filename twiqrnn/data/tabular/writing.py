"""Tables in the format that a file's name asks for. A spreadsheet runs nothing in them."""

import csv
import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from twiqrnn.data.parsing.spelling import FORMULA, matches
from twiqrnn.errors import InputError
from twiqrnn.storage import replacing
from twiqrnn.storage.output_checks import check_output


def _guarded(text: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever would run as a formula. A plain number would not."""
    guarded = pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1")
    return pc.if_else(matches(text, r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?"), text, guarded)


def _cells(column: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column)
    if pd.api.types.is_datetime64_any_dtype(column):
        times = column.dropna()
        if times.dt.tz is None and (times == times.dt.normalize()).all():
            return pa.array(column).cast(pa.date32())
        seconds = column.dt.as_unit("s")
        return pa.array(seconds if (seconds == column).sum() == len(times) else column)
    return _guarded(pa.chunked_array(pa.array(column.astype("string"))).combine_chunks())


def _write_text(
    frame: pd.DataFrame, path: Path, delimiter: str = ",", compression: str | None = None
) -> None:
    names = _guarded(pa.array([str(name) for name in frame.columns], pa.string())).to_pylist()
    header = io.StringIO()
    csv.writer(header, delimiter=delimiter).writerow(names)
    table = pa.table([_cells(column) for _, column in frame.items()], names=names)
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    with pa.output_stream(path.open("wb"), compression) as file:
        file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        pyarrow.csv.write_csv(table, file, options)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from twiqrnn.data.tabular.workbooks import write_workbook  # openpyxl is slow to import.

    write_workbook(frame, path)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": _write_text,
    ".txt": _write_text,
    ".tsv": partial(_write_text, delimiter="\t"),
    ".csv.gz": partial(_write_text, compression="gzip"),
    ".tsv.gz": partial(_write_text, delimiter="\t", compression="gzip"),
    ".xlsx": _write_workbook,
    ".parquet": lambda frame, path: frame.rename(columns=str).to_parquet(path, index=False),
}


def _writer(file: Path) -> Callable[[pd.DataFrame, Path], None]:
    for ending, writer in _WRITERS.items():
        if file.name.lower().endswith(ending) or not file.suffix:
            return writer
    raise InputError(f"cannot write {file}: a table's name must end in {', '.join(_WRITERS)}")


def check_table_output(file: Path, *inputs: Path) -> None:
    """Refuse, before the work, a file that ``save_table`` could not or should not write."""
    check_output(file, "table", *inputs)
    _writer(file)


def save_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table's columns as its name's ending says, or as CSV if it has none."""
    write = _writer(Path(path))
    with replacing(path) as scratch:
        write(frame, scratch)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table's columns as UTF-8 CSV, leaving an earlier file intact on failure.

    Numbers keep every digit, dates are ISO 8601 and a missing value is an empty cell. A name or
    label that starts with ``=``, ``+``, ``-`` or ``@`` gets an apostrophe in front, so that a
    spreadsheet shows it as text; :func:`read_table` takes it off again.
    """
    with replacing(path) as scratch:
        _write_text(frame, scratch)
