"""Follow the ledger's jobs on the service: send them, collect them, wait for them, cancel them."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from qiskit import QuantumCircuit, qasm3
from qiskit.circuit.classical import types
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError

from twiqrnn_devices.compiling import limits, mid_circuit
from twiqrnn_devices.compiling.building import REGISTER
from twiqrnn_devices.errors import DamagedShots, LimitError, ServiceError
from twiqrnn_devices.service.account import Service, final_bill, wait_for_turn
from twiqrnn_devices.service.ledger import Ledger
from twiqrnn_devices.service.records import Job, pack
from twiqrnn_devices.simulating.aer_shots import bits_of

SETTLE_SECONDS = 30.0  # How long a submission that was cut off is given to show in the listing.
POLL_SECONDS = (0.2, 10.0)

_log = logging.getLogger(__name__)
_DEFCALS = {
    name: qasm3.DefcalInstruction(name, 0, 1, types.Bool() if "measure" in name else None)
    for name in mid_circuit.SAME_PULSE
}


def as_qasm(circuits: Iterable[QuantumCircuit]) -> list[str]:
    """The circuits as the ledger keeps them."""
    return [qasm3.dumps(one, implicit_defcals=_DEFCALS, disable_constants=True) for one in circuits]


def polls(seconds: float) -> Iterator[bool]:
    """Yield now, and after ever longer pauses for ``seconds``. ``True`` marks a long wait, once."""
    deadline, (pause, longest) = time.monotonic() + seconds, POLL_SECONDS
    while True:
        yield pause < longest <= 2 * pause
        if (left := deadline - time.monotonic()) <= 0:
            return
        time.sleep(min(pause, left))
        pause = min(2 * pause, longest)


class Follower:
    """Keeps a ledger in step with a service."""

    def __init__(self, ledger: Ledger, service: Service) -> None:
        self.ledger, self.service = ledger, service
        self._handles: dict[str, Any] = {}

    def send(self, job: Job, circuits: Sequence[QuantumCircuit], backend: IBMBackend) -> Job:
        """Write a job down, then submit it in its turn. Hold ``ledger.submitting()``."""
        texts = as_qasm(circuits)
        recent = [one for one in self.ledger.latest(limits.MAX_SUBMISSIONS) if not one.simulated]
        full = len(recent) == limits.MAX_SUBMISSIONS
        if full and (wait := limits.SUBMISSION_WINDOW - _age(recent[-1])) > 0:
            wait_for_turn(wait)
        job = self.ledger.add(job.model_copy(update={"created": datetime.now(UTC)}), texts)
        handle = self.service.submit(job, circuits, backend)
        return self._adopt(job, handle, created=datetime.now(UTC))

    def _adopt(self, job: Job, handle: Any, **changes: Any) -> Job:
        """Save the id that the service gave a job."""
        self._handles[job.tag] = handle
        job = self.ledger.update(job, state="submitted", id=handle.job_id(), **changes)
        # The client sends a job again after a gateway error, though the first may have arrived.
        for twin in self.service.tagged(job):
            if twin.job_id() != job.id:
                self._stop(twin)
        return job

    def _stop(self, handle: Any) -> None:
        finished = suppress(RuntimeInvalidStateError)
        with self.service.guarded(f"cancel job {handle.job_id()}"), finished:
            handle.cancel()

    def recover(self, jobs: Iterable[Job]) -> None:
        """Settle those whose sender died or lost its connection. Hold ``ledger.submitting()``.

        One that reached the service is found by its tag; one that did not is struck out.
        """
        for job in jobs:
            if job.open and job.simulated:
                self.ledger.remove(job)
            elif job.state == "submitting":
                found = self.service.tagged(job)
                if not found and (age := _age(job)) < SETTLE_SECONDS:
                    time.sleep(SETTLE_SECONDS - age)
                    found = self.service.tagged(job)
                if found:
                    self._adopt(job, found[0])
                else:
                    self.ledger.remove(job)

    def settle(self) -> None:
        """Recover every job in the ledger whose submission was cut off."""
        with self.ledger.submitting():
            self.recover(self.ledger.outstanding())

    def _find(self, job: Job) -> Any:
        if self._handles.get(job.tag) is None:
            self._handles[job.tag] = self.service.find(job)
        return self._handles[job.tag]

    def _handle(self, job: Job) -> Any:
        if (handle := self._find(job)) is None:
            raise ServiceError(
                f"IBM has no job {job.id} for this account. Sign in with the account that sent it"
                + f", or give it up with `twiqrnn jobs cancel {job.id}`" * job.open
            )
        return handle

    def refresh(self, job: Job) -> Job:
        """Ask once how a submitted job stands, and save its shots or its failure if it is over."""
        if job.state != "submitted":
            return job
        handle = self._handle(job)
        with self.service.guarded(f"read job {job.id}"):
            status, error = handle.status(), None
            if status == "ERROR":
                error = self.service.scrub(handle.error_message() or "no reason was given")
        if status == "DONE":
            return self.account(self._download(job))
        if status in ("ERROR", "CANCELLED"):
            state = "failed" if error else "cancelled"
            return self.account(self.ledger.update(job, state=state, error=error))
        return job

    def _download(self, job: Job) -> Job:
        with self.service.guarded(f"read job {job.id}"):
            bits = [bits_of(result.data[REGISTER]) for result in self._handle(job).result()]
            if [rows.shape for rows in bits] != [pub[1:] for pub in job.pubs]:
                raise ValueError("its result has other shots or bits than were asked for")
        return self.ledger.update(job, pack(bits), state="done")

    def account(self, job: Job) -> Job:
        """For a job that is over, ask for a bill that was pending and the calibration it met.

        Its shots are safe by now, so a service that does not answer is only asked again later.
        """
        recalibrate = job.stale and job.state == "done"
        if job.open or job.simulated or (job.billed is not None and not recalibrate):
            return job
        try:
            with self.service.guarded(f"read the bill of job {job.id}", "It is asked for later"):
                metrics = self._handle(job).metrics()
                bill, ran = final_bill(metrics), (metrics.get("timestamps") or {}).get("running")
                at = ran and datetime.fromisoformat(ran)
            job = self.ledger.update(job, None, **bill)
            if recalibrate and at:
                fresh = _merged(job.calibration, self.service.calibration(job, at))
                job = self.ledger.update(job, calibration=fresh, stale=False)
        except (ServiceError, LimitError) as error:
            _log.warning("%s.", error)
        return job

    def mend(self, job: Job) -> Job:
        """Fetch a job's shots again if the ledger's copy is damaged."""
        if job.state == "done" and not job.simulated:
            try:
                self.ledger.bits(job)
            except DamagedShots:
                _log.warning("The shots of job %s were damaged, and are fetched again.", job.id)
                return self._download(job)
        return job

    def wait(self, jobs: Sequence[Job], seconds: float) -> list[Job]:
        """Refresh the jobs until all are over, or for ``seconds``."""
        jobs = [*map(self.account, jobs)]
        for long in polls(seconds):
            jobs = [*map(self.refresh, jobs)]
            if not (waiting := [f"{job.id} on {job.backend}" for job in jobs if job.open]):
                break
            if long:
                _log.warning(
                    "Waiting for %s. It is safe to stop: the same call picks up from here.",
                    ", ".join(waiting),
                )
        return jobs

    def cancel(self, job: Job) -> Job:
        """Give a job up. One that has finished meanwhile is collected, so its shots are kept."""
        if job.state == "submitted":
            if (handle := self._find(job)) is None:
                lost = {"state": "cancelled", "error": "unknown to the service", "billed": job.cost}
                return self.ledger.update(job, None, **lost)
            self._stop(handle)
        return self.ledger.update(self.refresh(job), unread=False)


def _age(job: Job) -> float:
    return max((datetime.now(UTC) - job.created).total_seconds(), 0)


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The new calibration, with the old one's figures for what it has since marked as dead."""
    both = old["instructions"] + new["instructions"]
    return new | {"instructions": [*{(one["name"], *one["qubits"]): one for one in both}.values()]}
