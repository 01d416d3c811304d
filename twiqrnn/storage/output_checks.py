"""Checks on a file that is about to be written."""

import os
import re
from pathlib import Path

from twiqrnn.errors import InputError

_STORED = {
    "ledger or other database": rb"SQLite format 3\0",
    "exported run": rb"PK\x03\x04(?s:.{26})run\.json",
}


def beginning(file: Path) -> bytes:
    """The first bytes of a file, or none if there is no such file."""
    if not file.is_file():
        return b""
    with file.open("rb") as opened:
        return opened.read(2**16)


def _same(file: Path, other: Path) -> bool:
    return file.samefile(other) if file.exists() and other.exists() else file.resolve() == other


def check_writable(file: Path, *inputs: Path) -> None:
    """Refuse now, before any time or shots are spent, what could not or should not be written."""
    if file.exists() and not file.is_file():
        what = "a folder" if file.is_dir() else "not an ordinary file"
        raise InputError(f"cannot write {file}: it is {what}")
    if any(_same(file, other) for other in inputs):
        raise InputError(f"--out would overwrite {file}, which is being read: choose another")
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"cannot write {file}: {folder} is a file, not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {file}: there is no permission to write in {folder}")


def _stored_kind(file: Path) -> str | None:
    start = beginning(file)
    if document := re.match(rb'\{\s*"format": "twiqrnn\.(\w+)"', start):
        return document[1].decode()
    return next((kind for kind, pattern in _STORED.items() if re.match(pattern, start)), None)


def check_output(file: Path, kind: str, *inputs: Path) -> None:
    """Check a single output, which may replace no stored file of ours but one of its ``kind``."""
    check_writable(file, *inputs)
    if (found := _stored_kind(file)) not in (None, kind):
        raise InputError(f"{file} holds a twiqrnn {found}, which a {kind} may not replace")


def check_document(file: Path, kind: str, *inputs: Path) -> None:
    """Check a single output that is a JSON document of this ``kind``."""
    check_output(file, kind, *inputs)
    if file.suffix.lower() != ".json":
        raise InputError(f"--out must end in .json, since a {kind} is JSON; got {file}")
    if file.name == "model.json" and _stored_kind(file.with_name("metrics.json")) == "metrics":
        raise InputError(f"{file} is the model that `twiqrnn fit` wrote: choose another --out")
