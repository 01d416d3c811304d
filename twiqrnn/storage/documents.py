"""JSON documents that carry their kind and format version. Reading one runs no code."""

import json
import os
from pathlib import Path
from typing import Any

from twiqrnn.errors import InputError
from twiqrnn.storage.atomic import replacing

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20


def write_document(path: str | os.PathLike[str], kind: str, body: dict[str, Any]) -> None:
    """Save ``body`` as a document of this ``kind``, leaving an earlier file intact on failure."""
    document = {"format": f"twiqrnn.{kind}", "version": FORMAT_VERSION, **body}
    try:
        text = json.dumps(document, allow_nan=False)
    except ValueError:
        raise InputError(f"cannot save {path}: the {kind} holds NaN or infinite values") from None
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def read_document(path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    """Return the body of a document of this ``kind``."""
    file = Path(path)
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES >> 20} MiB, the limit for a {kind} file")
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is damaged or is not a {kind} file: {error}") from None
    found = document.pop("format", None) if isinstance(document, dict) else None
    if found != f"twiqrnn.{kind}":
        holds = f": it holds a {found}" if found else ""
        raise InputError(f"{file} is not a twiqrnn {kind} file{holds}")
    version = document.pop("version", None)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {version!r}, and this release reads version "
            f"{FORMAT_VERSION}: upgrade twiqrnn"
        )
    return document


def holds(path: str | os.PathLike[str], kind: str) -> bool:
    """Whether a file is a document of this ``kind`` that can be read."""
    try:
        read_document(path, kind)
    except InputError:
        return False
    return True
