"""Checks on a file that is about to be written."""

import os
from pathlib import Path

from twiqrnn.errors import InputError


def _same(file: Path, other: Path) -> bool:
    return file.samefile(other) if file.exists() and other.exists() else file.resolve() == other


def check_writable(file: Path, *inputs: Path) -> None:
    """Refuse now, before any time or shots are spent, what could not or should not be written."""
    if file.is_dir():
        raise InputError(f"cannot write {file}: it is a folder")
    if any(_same(file, other) for other in inputs):
        raise InputError(f"--out would overwrite {file}, which is being read: choose another")
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"cannot write {file}: {folder} is a file, not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {file}: there is no permission to write in {folder}")
