"""A finished run as one ZIP file of plain data, which needs no account to read.

``run.json`` lists the jobs as the ledger has them. For the job at index ``n`` and each circuit
``i`` in it, ``n/i.qasm`` is the circuit and ``n/shots.bin`` holds the shots as the ledger does.
"""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import pydantic

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.service.ledger import Ledger
from twiqrnn_devices.service.records import Job, Record, covers

MAX_BYTES = 2 * 2**30


class Manifest(Record):
    format: Literal["twiqrnn.run"] = "twiqrnn.run"
    version: Literal[1, 2] = 2
    jobs: tuple[Job, ...] = pydantic.Field(min_length=1)


def export(ledger: Ledger, names: Sequence[str], path: str | os.PathLike[str]) -> list[Job]:
    """Write finished jobs, with their circuits and shots, to a ZIP file that can be replayed.

    Args:
        ledger: The ledger that holds the jobs.
        names: Names of runs, ids of jobs, or the first six or more letters of works' keys. Each
            work that they touch is written whole. With none, it is the latest work.
        path: The file. It may replace only an export that the ledger could make again.

    Returns:
        The jobs that were written.

    Examples:
        >>> import pennylane as qml
        >>> from twiqrnn_devices import Ledger, ReplayDevice, export
        >>> device = qml.device("twiqrnn.ibm", backend="fake_manila", ledger="sent.sqlite")
        >>> circuit = qml.QNode(lambda: qml.sample(wires=0), device, shots=10)
        >>> shots = circuit()
        >>> len(export(Ledger("sent.sqlite"), [], "run.zip"))
        1
        >>> replay = qml.QNode(circuit.func, ReplayDevice("run.zip"), shots=10)
        >>> bool((replay() == shots).all())
        True
    """
    every = ledger.jobs()
    keys = {job.work.key for job in (ledger.select(names) if names else every[-1:])}
    jobs = [job for job in every if job.work.key in keys]
    if not jobs:
        raise DynamicCircuitError(f"{ledger.path} has no jobs to export")
    if not _finished(jobs) or any(job.open for job in jobs):
        raise DynamicCircuitError(
            "the work is not finished: collect its jobs with `twiqrnn jobs --refresh`, or run its "
            "command again"
        )
    target = Path(path)
    _check_replaceable(target, ledger, every)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.part")
    try:
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("run.json", Manifest(jobs=tuple(jobs)).model_dump_json(indent=1))
            for index, job in enumerate(jobs):
                for (circuit, _, _), text in zip(job.pubs, ledger.circuits(job), strict=True):
                    archive.writestr(f"{index}/{circuit}.qasm", text)
                if job.state == "done":
                    archive.writestr(f"{index}/shots.bin", ledger.bits(job))
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
    return jobs


def _check_replaceable(target: Path, ledger: Ledger, jobs: Sequence[Job]) -> None:
    """Only an export that the ledger can make again is replaced."""
    if not (target.exists() and target.stat().st_size):
        return
    try:
        held = {job.tag for job in manifest(target).jobs}
    except DynamicCircuitError:
        raise DynamicCircuitError(
            f"{target} exists and is not an exported run: choose another name, or move it away"
        ) from None
    if held - {job.tag for job in jobs}:
        raise DynamicCircuitError(
            f"{target} holds shots that are not in {ledger.path}: choose another name, or move it "
            "away"
        )


def _finished(jobs: Sequence[Job]) -> set[str]:
    """The keys of the works that have all their shots."""
    done = defaultdict(list)
    for job in jobs:
        if job.state == "done":
            done[job.work.key].append(job)
    return {key for key, own in done.items() if covers(own)}


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            read = (entry for entry in archive.infolist() if not entry.filename.endswith(".qasm"))
            if sum(entry.file_size for entry in read) > MAX_BYTES:
                raise DynamicCircuitError(f"{path} holds over 2 GiB, the limit for an export")
            yield archive
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        hint = "; upgrade twiqrnn" if where == "version" else ""
        raise DynamicCircuitError(f"{path}: run.json: {where}: {fault['msg']}{hint}") from None
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise DynamicCircuitError(f"{path} is damaged or is not an exported run: {error}") from None


def manifest(path: str | os.PathLike[str]) -> Manifest:
    """The jobs of an export, without their shots."""
    with _opened(path) as archive:
        return Manifest.model_validate_json(archive.read("run.json"))


def read(path: str | os.PathLike[str]) -> list[list[tuple[Job, bytes]]]:
    """Each finished work of an export, oldest first, as its jobs with their checked shots."""
    jobs = manifest(path).jobs
    finished = _finished(jobs)
    if not finished:
        raise DynamicCircuitError(f"{path} holds no finished work")
    works: dict[str, list[tuple[Job, bytes]]] = {}
    with _opened(path) as archive:
        for index, job in enumerate(jobs):
            if job.state == "done" and job.work.key in finished:
                shots = job.verified(archive.read(f"{index}/shots.bin"))
                works.setdefault(job.work.key, []).append((job, shots))
    return list(works.values())
