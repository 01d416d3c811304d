"""The files that a command writes in its ``--out`` folder, among which may be anybody else's."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twiqrnn.errors import InputError
from twiqrnn.storage.documents import MAX_BYTES
from twiqrnn.storage.output_checks import check_writable
from twiqrnn.storage.staging import publish, recover, staged
from twiqrnn.storage.unrecorded import unrecorded_files

_FILE_ENDINGS = {".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", ".json", ".png", ".zip"}


@dataclass(frozen=True)
class OutputFiles:
    """A command's files. It replaces only those that it wrote itself, and all of them at once.

    Attributes:
        command: The command's name.
        names: Every file that it may write.
        record: The JSON file that gains the key ``written``, with the others' checksums.
    """

    command: str
    names: tuple[str, ...]
    record: str = "metrics.json"

    def check(self, folder: Path, *inputs: Path) -> None:
        """Refuse, before the work, a folder in which writing would fail or destroy anything."""
        if folder.suffix.lower() in _FILE_ENDINGS and not folder.is_dir():
            raise InputError(
                f"`twiqrnn {self.command}` writes several files, so --out must name a folder; "
                f"got {folder}"
            )
        for name in self._all:
            check_writable(folder / name, *inputs)
        recover(folder)
        self._replaceable(folder)

    @contextmanager
    def replacing(self, folder: str | os.PathLike[str]) -> Iterator[Path]:
        """Yield a folder to write in. If the block succeeds, its files replace the earlier ones."""
        self.check(folder := Path(folder))
        with staged(folder) as new:
            yield new
            written = {file.name: _checksum(file) for file in sorted(new.iterdir())}
            if strays := written.keys() - self._all:
                raise ValueError(f"{self.command} wrote {min(strays)}, which is not in its names")
            written.pop(self.record, None)
            record = _read(new / self.record) | {"written": {self.command: written}}
            (new / self.record).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
            publish(folder, self._replaceable(folder))

    @property
    def _all(self) -> list[str]:
        return list(dict.fromkeys([*self.names, self.record]))

    def _replaceable(self, folder: Path) -> list[str]:
        """Those of the names that exist, unless one is not this command's as it left it."""
        present = [name for name in self._all if os.path.lexists(folder / name)]
        own = _own_files(folder, self.command, self.record, present)
        if others := [name for name in present if name not in own]:
            raise InputError(
                f"{folder} holds {', '.join(others)}, which `twiqrnn {self.command}` did not write "
                "or which changed since. Nothing was replaced: choose another --out, or move "
                f"{'them' if others[1:] else 'it'} away"
            )
        return present


def _own_files(folder: Path, command: str, record: str, names: list[str]) -> set[str]:
    written = _read(folder / record).get("written")
    if not isinstance(written, dict):
        return unrecorded_files(folder, command)
    if not isinstance(sums := written.get(command), dict):
        return set()
    files = (folder / name for name in names if name in sums and (folder / name).is_file())
    return {record, *(file.name for file in files if _checksum(file) == sums[file.name])}


def _checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _read(record: Path) -> dict[str, Any]:
    """What a record holds, or nothing if the file is not one."""
    try:
        found = json.loads(record.read_bytes()) if record.stat().st_size <= MAX_BYTES else None
    except (FileNotFoundError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
