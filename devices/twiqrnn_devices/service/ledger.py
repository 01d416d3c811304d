"""The record of every job: written before it is sent, and again as each thing is learnt of it.

The ledger is one SQLite file with one table. ``job`` is JSON, as :class:`Job` lays it out; ``bits``
is every circuit's shots, eight bits to a byte; ``circuits`` is their compressed OpenQASM 3 text.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

import pydantic
from filelock import FileLock

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.service.records import Job, checksum

VERSION = 2
VARIABLE = "TWIQRNN_LEDGER"

_SCHEMA = f"""
CREATE TABLE jobs (
    tag TEXT PRIMARY KEY, work TEXT NOT NULL, run TEXT, job TEXT NOT NULL, bits BLOB, circuits BLOB
);
CREATE INDEX jobs_by_work ON jobs (work);
CREATE INDEX jobs_by_run ON jobs (run);
PRAGMA user_version = {VERSION};
"""


def default_path() -> Path:
    """One ledger for each user, so that a command finds its jobs from any directory."""
    return Path(os.environ.get(VARIABLE) or Path.home() / ".twiqrnn" / "ledger.sqlite")


class Ledger:
    """The jobs in the file at ``path``; by default ``$TWIQRNN_LEDGER`` or the user's own.

    The file is made when the first job is added. One that exists must be a whole ledger: taking
    it for a new one would pay for its jobs again.

    Examples:
        A rehearsal on a fake backend keeps a ledger if it is given one.

        >>> import pennylane as qml
        >>> from twiqrnn_devices import Ledger
        >>> device = qml.device("twiqrnn.ibm", backend="fake_manila", ledger="jobs.sqlite")
        >>> circuit = qml.QNode(lambda: qml.sample(wires=0), device, shots=10)
        >>> _ = circuit()
        >>> job = Ledger("jobs.sqlite").jobs()[0]
        >>> job.backend, job.state, job.work.shots
        ('fake_manila', 'done', 10)
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(default_path() if path is None else path).expanduser().resolve()

    def _unusable(self, cause: object) -> DynamicCircuitError:
        return DynamicCircuitError(
            f"cannot use the ledger {self.path}: {cause}. Restore it from a backup. Or move it "
            "away to start a new one, which pays again for any work that you repeat"
        )

    @contextmanager
    def _table(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            opened = sqlite3.connect(f"{self.path.as_uri()}?mode=rw", timeout=120, uri=True)
            with closing(opened) as database, database:
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                [version] = database.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    raise DynamicCircuitError(
                        f"{self.path} has format version {version}, and this release reads "
                        f"version {VERSION}: upgrade twiqrnn"
                    )
                if version < 1:
                    raise self._unusable("it is empty, or is not a ledger")
                if writing and version == 1:
                    _add_checksums(database)
                yield database
        except (sqlite3.DatabaseError, pydantic.ValidationError) as error:
            raise self._unusable(error) from None

    def _create(self) -> None:
        """In one step, so that a kill cannot leave an empty file."""
        scratch = self.path.with_name(f"{self.path.name}.new")
        scratch.unlink(missing_ok=True)
        with closing(sqlite3.connect(scratch)) as database:
            database.executescript(_SCHEMA)
        scratch.replace(self.path)

    def check(self) -> None:
        """Refuse a file in which damage could hide a job. It reads the whole file."""
        if self.path.exists():
            with self._table() as table:
                [verdict] = table.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise self._unusable(f"it is damaged ({' '.join(verdict.split())})")

    def submitting(self) -> AbstractContextManager[Any]:
        """Held while jobs are planned and sent. The system frees it if its holder is killed."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.path}.lock")

    def add(self, job: Job, circuits: Sequence[str], bits: bytes | None = None) -> Job:
        """Write down a new job, with its shots if it has them. Hold ``submitting()``."""
        if not self.path.exists():
            self._create()
        job = job if bits is None else job.model_copy(update={"checksum": checksum(bits)})
        text = zlib.compress(json.dumps(list(circuits)).encode())
        row = job.tag, job.work.key, job.work.run, job.model_dump_json(), bits, text
        with self._table(writing=True) as table:
            table.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)", row)
        return job

    def update(self, job: Job, bits: bytes | None = None, **changes: Any) -> Job:
        """Save what has been learnt of a job, and return all that is known of it.

        A job that is done stays so, and its shots are replaced by none but the same.
        """
        with self._table(writing=True) as table:
            job = Job.model_validate_json(self._field(table, job, "job"))
            if job.state == "done":
                changes.pop("state", None)
            if bits is not None:
                changes["checksum"] = checksum(job.verified(bits))
                table.execute("UPDATE jobs SET bits = ? WHERE tag = ?", (bits, job.tag))
            job = job.model_copy(update=changes)
            table.execute("UPDATE jobs SET job = ? WHERE tag = ?", (job.model_dump_json(), job.tag))
        return job

    def remove(self, job: Job) -> None:
        with self._table(writing=True) as table:
            table.execute("DELETE FROM jobs WHERE tag = ? AND bits IS NULL", (job.tag,))

    def _jobs(self, clauses: str, values: Any = ()) -> list[Job]:
        if not self.path.exists():
            return []
        with self._table() as table:
            rows = table.execute(f"SELECT job FROM jobs {clauses}", values)
            return [Job.model_validate_json(text) for (text,) in rows]

    def jobs(self, work: str | None = None, run: str | None = None) -> list[Job]:
        """The jobs of a work or of a named run, oldest first; with neither, all of them."""
        where = "WHERE work = :work OR run = :run" if work or run else ""
        return self._jobs(f"{where} ORDER BY rowid", {"work": work, "run": run})

    def outstanding(self) -> list[Job]:
        """The jobs that are open or have unused shots, oldest first."""
        found = self._jobs("WHERE bits IS NULL OR json_extract(job, '$.unread') ORDER BY rowid")
        return [job for job in found if job.outstanding]

    def latest(self, count: int) -> list[Job]:
        """The last ``count`` jobs, newest first."""
        return self._jobs("ORDER BY rowid DESC LIMIT ?", (count,))

    def select(self, names: Sequence[str]) -> list[Job]:
        """The jobs with any of these run names or job ids, or whose work's key starts so."""
        jobs, chosen = self.jobs(), set()
        for name in names:
            named = {job.tag for job in jobs if name in (job.work.run, job.id)}
            keyed = {job.tag for job in jobs if len(name) >= 6 and job.work.key.startswith(name)}
            if not named | keyed:
                raise DynamicCircuitError(f"{self.path} has no run, work or job {name!r}")
            chosen |= named or keyed
        return [job for job in jobs if job.tag in chosen]

    def _field(self, table: sqlite3.Connection, job: Job, column: str) -> Any:
        row = table.execute(f"SELECT {column} FROM jobs WHERE tag = ?", (job.tag,)).fetchone()
        if row is None:
            raise self._unusable(f"job {job.id or job.tag} has gone from it")
        return row[0]

    def bits(self, job: Job) -> bytes:
        """The packed shots of a job that is done, checked against its checksum."""
        with self._table() as table:
            return job.verified(self._field(table, job, "bits"))

    def circuits(self, job: Job) -> list[str]:
        """The job's circuits as OpenQASM 3."""
        with self._table() as table:
            packed = self._field(table, job, "circuits")
        try:
            return json.loads(zlib.decompress(packed))
        except zlib.error:
            raise self._unusable(f"the circuits of job {job.id} are damaged") from None


def _add_checksums(table: sqlite3.Connection) -> None:
    """From version 1 to 2, at the first write. Every other new field has a default."""
    table.create_function("checksum", 1, checksum)
    table.execute(
        "UPDATE jobs SET job = json_set(job, '$.checksum', checksum(bits)) WHERE bits IS NOT NULL"
    )
    table.execute(f"PRAGMA user_version = {VERSION}")
