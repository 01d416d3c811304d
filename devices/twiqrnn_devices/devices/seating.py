"""Where a batch of programs runs on a chip, and how well those qubits were read."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.providers import BackendV2

from twiqrnn_devices.compiling.calibration import Calibration
from twiqrnn_devices.compiling.packing import Seats
from twiqrnn_devices.service.records import Job


@dataclass(frozen=True)
class Seating:
    """Where a batch of programs runs.

    Attributes:
        qubits: The backend's qubits of the first line, then those of the second, and so on.
        calibrations: Theirs, as ``targets.calibration`` gives it, each with the shots that every
            packed circuit took under it. Jobs that ran hours apart have different ones.
        chip: The backend itself, unless this is the record of earlier jobs.
    """

    backend: str
    qubits: tuple[int, ...]
    seats: Seats
    calibrations: Sequence[tuple[dict[str, Any], Sequence[tuple[int, int]]]]
    chip: BackendV2 | None = None

    @classmethod
    def of(cls, jobs: Sequence[Job]) -> "Seating":
        """Where the jobs of one work ran."""
        calibrations = [(job.calibration, [pub[:2] for pub in job.pubs]) for job in jobs]
        return cls(jobs[0].backend, jobs[0].qubits, jobs[0].work.seats, calibrations)

    @property
    def lines(self) -> list[tuple[int, ...]]:
        width = len(self.qubits) // max(map(len, self.seats))
        return [self.qubits[first : first + width] for first in range(0, len(self.qubits), width)]

    def copies(self) -> list[list[tuple[int, ...]]]:
        """For each program, the line of each of its copies."""
        found, lines = defaultdict(list), self.lines
        for row in self.seats:
            for index, line in zip(row, lines, strict=False):
                found[index].append(line)
        return [found[index] for index in sorted(found)]

    def misreads(self, wires: slice) -> list[np.ndarray]:
        """For each program, the probabilities ``[true, read]`` of some wires, over its shots."""
        found, lines = defaultdict(list), self.lines
        for calibration, circuits in self.calibrations:
            joint = functools.cache(Calibration.of(self.backend, True, calibration).joint_misreads)
            for circuit, shots in circuits:
                for index, line in zip(self.seats[circuit], lines, strict=False):
                    found[index].append((joint(line[wires]), shots))
        pairs = (zip(*found[index], strict=True) for index in sorted(found))
        return [np.average(matrices, 0, shots) for matrices, shots in pairs]
