"""What is known of a job, as the ledger and an exported run keep it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pydantic

from twiqrnn_devices.errors import DamagedShots


class Record(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


class Work(Record):
    """One evaluation of a batch of circuits, which may take several jobs.

    Attributes:
        key: Its name in the ledger: a hash of the circuits, of the backend and qubits that were
            asked for, of ``run``, and of how often the run had had the same work before.
        digest: A hash of the circuits and their shots alone.
        run: The run's name, if it was given one.
        shots: The shots that it wants of all its circuits, added up.
        features: The features that the device reported, which may have shaped the circuits.
        notes: What the caller needs to ask for the same circuits again.
        seats: For each circuit that is sent, which of those asked for runs on each line.
        decoupling: Whether dynamical decoupling was asked for.
        rep_delay: The pause between shots, if one was asked for.
        wanted: The shots that it wants of each circuit. Version 1 never took more, and lacks this.
        command: The ``runs.command_hash`` that sent it. Version 1 does not say.
        rows: The rows of that command's data, as ``START:STOP``, if it said.
    """

    key: str
    digest: str
    run: str | None
    shots: int
    features: tuple[str, ...]
    notes: dict[str, Any]
    seats: tuple[tuple[pydantic.NonNegativeInt, ...], ...] = pydantic.Field(min_length=1)
    decoupling: bool = False
    rep_delay: float | None = None
    wanted: tuple[pydantic.PositiveInt, ...] = ()
    command: str | None = None
    rows: str | None = None


class Job(Record):
    """One submission.

    Attributes:
        tag: Sent with the job, so that it can be found even if its id was never saved.
        calibration: That of its qubits, from when it ran unless it is ``stale``.
        pubs: For each circuit in the job: its index in the work, its shots and its bits.
        estimate: Expected QPU seconds.
        stretch: The factor by which that was raised, after an earlier job ran into its cap.
        cap: The QPU seconds after which the service was to stop it.
        stale: Whether ``calibration`` is still to be replaced by that of the time when it ran.
        unread: Whether its shots are still to be handed to the caller, or given up.
        billed: QPU seconds, once the service has made the bill final.
        resource_units: The same bill in IBM's unit of account.
        checksum: The SHA-256 of its packed shots.
    """

    tag: str
    work: Work
    created: pydantic.AwareDatetime
    backend: str
    simulated: bool
    qubits: tuple[int, ...]
    calibration: dict[str, Any]
    pubs: tuple[tuple[pydantic.NonNegativeInt, pydantic.PositiveInt, pydantic.PositiveInt], ...]
    estimate: float
    stretch: float = 1.0
    cap: int | None = None
    state: Literal["submitting", "submitted", "done", "failed", "cancelled"] = "submitting"
    id: str | None = None
    stale: bool = False
    unread: bool = False
    billed: float | None = None
    resource_units: float | None = None
    error: str | None = None
    checksum: str | None = None

    @property
    def open(self) -> bool:
        return self.state in ("submitting", "submitted")

    @property
    def outstanding(self) -> bool:
        """Whether it is open, or has shots that nobody has used yet."""
        return self.open or (self.unread and self.state == "done")

    @property
    def spoilt(self) -> bool:
        return self.state in ("failed", "cancelled")

    @property
    def slowness(self) -> float:
        """How many times longer than IBM's formula says the work is known to take, at least."""
        overran = "longer than maximum execution time" in (self.error or "")  # The runtime's words.
        return self.stretch * (self.cap or 0) / self.estimate if overran else self.stretch

    @property
    def cost(self) -> float:
        """Seconds against the budget: its cap until it is billed. One that ran is never free."""
        if self.billed is None:
            return self.cap or self.estimate
        return self.billed if self.spoilt else self.billed or self.estimate

    def verified(self, packed: bytes | None) -> bytes:
        """``packed``, if these are the job's shots."""
        whole = isinstance(packed, bytes) and len(packed) == sum(self._sizes())
        if packed is None or not whole or self.checksum not in (None, checksum(packed)):
            raise DamagedShots(
                f"the saved shots of job {self.id} are damaged. If it is in your ledger, "
                "`twiqrnn jobs --refresh` fetches them from IBM again, at no cost"
            )
        return packed

    def unpack(self, packed: bytes) -> list[np.ndarray]:
        """Each circuit's bits, shape ``(shots, bits)``, from shots that were ``verified``."""
        edges = np.cumsum(self._sizes())[:-1]
        parts = np.split(np.frombuffer(packed, np.uint8), edges)
        return [
            np.unpackbits(part.reshape(shots, -1), axis=1, count=n_bits)
            for part, (_, shots, n_bits) in zip(parts, self.pubs, strict=True)
        ]

    def _sizes(self) -> list[int]:
        return [shots * -(-n_bits // 8) for _, shots, n_bits in self.pubs]


def pack(bits: Sequence[np.ndarray]) -> bytes:
    """The inverse of :meth:`Job.unpack`."""
    return b"".join(np.packbits(rows, axis=1).tobytes() for rows in bits)


def checksum(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()


def sound(jobs: Iterable[Job]) -> list[Job]:
    """Those that are done or on their way."""
    return [job for job in jobs if not job.spoilt]


def shots_taken(jobs: Iterable[Job]) -> Counter[int]:
    """The shots that these jobs of one work take of each circuit."""
    taken: Counter[int] = Counter()
    for circuit, shots, _ in (pub for job in jobs for pub in job.pubs):
        taken[circuit] += shots
    return taken


def covers(jobs: Sequence[Job]) -> bool:
    """Whether these jobs of one work take all the shots that it wants."""
    if not jobs:
        return False
    taken, work = shots_taken(jobs), jobs[0].work
    return taken.total() >= work.shots and all(taken[i] >= n for i, n in enumerate(work.wanted))


def gather(results: Sequence[tuple[Job, bytes]]) -> list[np.ndarray]:
    """The bits of each of a work's circuits, from the jobs among which they were shared."""
    parts: dict[int, list[np.ndarray]] = {}
    for job, packed in results:
        for (circuit, _, _), rows in zip(job.pubs, job.unpack(packed), strict=True):
            parts.setdefault(circuit, []).append(rows)
    return [np.concatenate(parts[circuit]) for circuit in sorted(parts)]
