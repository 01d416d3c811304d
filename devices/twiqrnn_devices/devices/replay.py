"""A device that answers with the shots of an exported run."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from pennylane.devices.modifiers import simulator_tracking, single_tape_support

from twiqrnn_devices.compiling.packing import unpack
from twiqrnn_devices.devices.dynamic_device import DynamicDevice
from twiqrnn_devices.devices.prepared import PreparedBatch
from twiqrnn_devices.devices.seating import Seating
from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.service import archive
from twiqrnn_devices.service.records import gather
from twiqrnn_devices.service.runs import Run
from twiqrnn_devices.tapes.program import Program


@simulator_tracking
@single_tape_support
class ReplayDevice(DynamicDevice):
    """Serves the recorded shots of the circuits in an export, in the order they were taken.

    Args:
        path: A file written by ``twiqrnn jobs export`` or :func:`export`.
        wires: As they were given to the device that ran the circuits.

    Examples:
        >>> import pennylane as qml
        >>> from twiqrnn_devices import Ledger, ReplayDevice, export
        >>> def coin():
        ...     qml.Hadamard(0)
        ...     return qml.sample(wires=0)
        >>> chip = qml.device("twiqrnn.ibm", backend="fake_manila", ledger="jobs.sqlite")
        >>> bits = qml.QNode(coin, chip, shots=20)()
        >>> jobs = export(Ledger("jobs.sqlite"), [], "run.zip")
        >>> bool((qml.QNode(coin, ReplayDevice("run.zip"), shots=20)() == bits).all())
        True
    """

    name = "twiqrnn.replay"
    simulated = False
    run: Run

    def __init__(self, path: str | os.PathLike[str], wires: Any = None) -> None:
        super().__init__(wires)
        self.path = path
        self._works = archive.read(path)
        self.first = self._works[0][0][0]
        self.run = Run(self.first.work.run)

    @property
    def label(self) -> str:
        return "replay"

    @property
    def has_chip(self) -> bool:
        return True

    @property
    def features(self) -> frozenset[str]:
        return frozenset(self.first.work.features)

    def backend_for(self, programs: Sequence[Program]) -> None:
        return None

    def sample(self, batch: PreparedBatch) -> list[np.ndarray]:
        wanted = batch.digest
        matches = [work for work in self._works if work[0][0].work.digest == wanted]
        if len(matches) <= self.run.number(wanted):
            raise DynamicCircuitError(
                f"{self.path} holds no {'more ' if matches else ''}shots of these circuits: a "
                "replay needs the model, data, rows, shots and seed of the original run, and "
                "an export of all its jobs"
            )
        with self.run.evaluation(wanted):
            work = matches[self.run.number(wanted)]
            batch.seating = Seating.of([job for job, _ in work])
            return unpack(batch.programs, batch.seating.seats, gather(work))
