"""A batch of tapes that a device has made ready, so that pricing and running compile it once."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pennylane.tape import QuantumScript
from pennylane.wires import Wires
from qiskit import QuantumCircuit

from twiqrnn_devices.devices.arrangement import Arrangement
from twiqrnn_devices.devices.planning import Estimate
from twiqrnn_devices.devices.seating import Seating
from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.tapes.program import digest, lower
from twiqrnn_devices.tapes.statistics import MeasuredTape

if TYPE_CHECKING:
    from twiqrnn_devices.devices.dynamic_device import DynamicDevice


class PreparedBatch(Sequence[QuantumScript]):
    """Tapes with their programs and, once it is needed, their compilation for the device's chip.

    ``device.prepare(tapes)`` makes one. As a sequence it holds the tapes after preprocessing.

    Attributes:
        programs: Each tape as runs of gates between measurements. All number their qubits alike.
        pinned: The chip's qubit for each of those, if the device was given ``qubits``.
        seating: Where on a chip the batch was last priced or run.

    Examples:
        >>> import pennylane as qml
        >>> device = qml.device("twiqrnn.ibm", backend="fake_manila", seed=0)
        >>> tape = qml.tape.QuantumScript([qml.Hadamard(0)], [qml.sample(wires=0)], shots=100)
        >>> batch = device.prepare([tape])
        >>> batch.estimate().jobs
        1
        >>> batch.run()[0].shape
        (100, 1)
    """

    def __init__(
        self, device: "DynamicDevice", tapes: Sequence[QuantumScript], finish: Any = tuple
    ) -> None:
        self.device, self._tapes, self._finish = device, tapes, finish
        used = Wires.all_wires([tape.wires for tape in tapes])
        wires = [wire for wire in device.wires if wire in used] if device.wires else list(used)
        if not device.wires and all(isinstance(wire, int) for wire in wires):
            wires.sort()
        qubit_of = {wire: index for index, wire in enumerate(wires)}
        self.measured = [MeasuredTape(tape) for tape in tapes]
        self.programs = [lower(tape, qubit_of) for tape in self.measured]
        self.pinned = None if device.qubits is None else [device.qubits[wire] for wire in wires]
        self.seating: Seating | None = None

    def __len__(self) -> int:
        return len(self._tapes)

    def __getitem__(self, index: Any) -> Any:
        return self._tapes[index]

    @cached_property
    def digest(self) -> str:
        """A hash of the programs, by which a ledger knows them."""
        return digest(self.programs)

    @cached_property
    def _arrangement(self) -> Arrangement:
        device = self.device
        return device.arrange(self.programs, device.backend_for(self.programs), self.pinned)

    def arrangement(self) -> Arrangement:
        """The programs seated on the chip and compiled for it. That is done once."""
        self.seating = self._arrangement.seating
        return self._arrangement

    def circuits(self) -> list[QuantumCircuit]:
        """The circuits that would run, in the backend's instructions."""
        return list(self.arrangement().circuits())

    def estimate(self) -> Estimate:
        """What ``run`` would cost on the backend's chip. Nothing is submitted.

        It raises whatever ``run`` would before a job is sent, but for :class:`BudgetError`: the
        estimate has the budget in it.
        """
        if not all(program.shots for program in self.programs):
            raise DynamicCircuitError("an estimate needs shots: use qml.set_shots")
        return self.device.price(self)

    def run(self) -> Sequence[Any]:
        """The results of the tapes that were given to ``prepare``."""
        return self._finish(self.device.execute(self))

    def expect(self) -> Sequence[Any]:
        """The mean of what ``run`` would give, on the lines that its shots would run on."""
        return self._finish(self.device.without_shots(self))
