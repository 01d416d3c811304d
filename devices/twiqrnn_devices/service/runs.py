"""What one run has been given and what it has spent."""

import hashlib
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from twiqrnn_devices.budget import Budget

if TYPE_CHECKING:  # Every prediction enters a `command`, and most never meet a ledger.
    from twiqrnn_devices.service.ledger import Ledger
    from twiqrnn_devices.service.records import Job


@dataclass
class _Command:
    words: str
    repeats: Counter[tuple["Run", str]] = field(default_factory=Counter)
    told: bool = False
    rows: str | None = None


_command: ContextVar[_Command | None] = ContextVar("command", default=None)


@contextmanager
def command(*words: object) -> Iterator[None]:
    """Treat the block as a command in a process of its own, however often this process runs it.

    Its requests are numbered from zero, so a repeat meets the same jobs again. And it sends
    nothing new while a job that the same ``words`` sent is outstanding, as after its data has
    changed. Inside another command, the block is part of that one.
    """
    token = _command.set(_command.get() or _Command(repr(words)))
    try:
        yield
    finally:
        _command.reset(token)


def command_hash(*settings: object) -> str:
    """What identifies the command that is running, with a device's ``settings``; or nothing."""
    running = _command.get()
    return "" if running is None else _hash(running.words, settings)


def note_rows(rows: str) -> None:
    """Keep with the running command's jobs which rows they are for, to tell whoever left them."""
    if running := _command.get():
        running.rows = rows


def noted_rows() -> str | None:
    return getattr(_command.get(), "rows", None)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Run:
    """Numbers the repeats of each request, and adds up the cost of every job that served one.

    A repeat counts only once its results are handed over. So a call that was cut off gets the same
    number again, and with it the same jobs, while an optimiser that returns to a point gets new
    ones. A restarted process counts from zero, and so meets its own jobs again in order.

    Attributes:
        name: The name that the user gave the run, if any.
        repeats: How often each request has been served. Keep it in a checkpoint that skips
            evaluations, so that the resumed run does not meet their samples again.
        unbilled: Its jobs that have no final bill, by their tags.
        bills: The seconds of its other jobs by their tags, and of its rehearsals by their keys.
    """

    def __init__(self, name: str | None) -> None:
        self.name = name
        self.repeats: Counter[str] = Counter()
        self.unbilled: dict[str, Job] = {}
        self.bills: dict[str, float] = {}
        self.told = False

    def number(self, request: str) -> int:
        """How often ``request`` has been served in this command, or else in this process."""
        running = _command.get()
        return self.repeats[request] if running is None else running.repeats[self, request]

    def key(self, request: str) -> str:
        """A hash of ``request``, of this run, and of the request's ``number``."""
        return _hash(request, self.name, self.number(request))

    @contextmanager
    def evaluation(self, request: str) -> Iterator[str]:
        """Yield the request's ``key``, and count it as served if the block ends well."""
        yield self.key(request)
        served = self.number(request) + 1
        self.repeats[request] = max(self.repeats[request], served)
        if running := _command.get():
            running.repeats[self, request] = served

    def reuse(self, job: "Job") -> None:
        """Say, once in a command or a run, that its shots were taken by an earlier call."""
        scope = _command.get() or self
        if not scope.told:
            scope.told = True
            logging.getLogger(__name__).warning(
                "Picking up job %s, sent to %s on %s. For fresh shots, give the run a new name.",
                job.id,
                job.backend,
                f"{job.created.astimezone():%Y-%m-%d at %H:%M}",
            )

    def charge(self, jobs: Iterable["Job"]) -> None:
        """Count these jobs, each once, at the latest that is known of its cost."""
        for job in jobs:
            if job.billed is None:
                self.unbilled[job.tag] = job
            else:
                self.unbilled.pop(job.tag, None)
                self.bills[job.tag] = job.cost

    def read(self, ledger: "Ledger", simulated: bool) -> None:
        """Catch up with what other processes have learnt of its jobs, or sent under its name."""
        jobs = [] if self.name is None else ledger.jobs(run=self.name)
        for work in {job.work.key for job in self.unbilled.values()}:
            jobs += ledger.jobs(work)
        self.unbilled.clear()
        self.charge(job for job in jobs if job.simulated == simulated)

    def budget(self, limit: float) -> Budget:
        """How the run stands against ``limit``."""
        held = math.fsum(job.cost for job in self.unbilled.values())
        return Budget(limit, math.fsum(self.bills.values()), held)
