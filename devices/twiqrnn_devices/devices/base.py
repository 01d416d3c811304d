"""What the devices share: PennyLane's side of the interface, and compiling for a backend."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices import Device, ExecutionConfig
from pennylane.tape import QuantumScript
from pennylane.wires import Wires
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from twiqrnn_devices.compiling import cost, packing, targets
from twiqrnn_devices.compiling.compiler import Compiler
from twiqrnn_devices.compiling.lines import good_lines, place
from twiqrnn_devices.compiling.packing import PackedCompiler
from twiqrnn_devices.devices.arrangement import Arrangement
from twiqrnn_devices.devices.planning import Estimate, Plan
from twiqrnn_devices.devices.seating import Seating
from twiqrnn_devices.errors import DynamicCircuitError, LimitError
from twiqrnn_devices.simulating import state_vector
from twiqrnn_devices.tapes import preprocessing
from twiqrnn_devices.tapes.program import Program, lower
from twiqrnn_devices.tapes.statistics import MeasuredTape

_FEATURE_WORDS = {"if_else": "qml.cond on a measured bit", "reset": "qml.measure(reset=True)"}


class DynamicDevice(Device):
    """A device that runs mid-circuit measurement, reset and ``qml.cond`` as Qiskit circuits.

    Args:
        wires: The wires that circuits may use; by default, any.
        shots: Deprecated by PennyLane in favour of ``qml.set_shots``.
        qubits: The backend's qubit for each wire. By default the calibration decides.
        seed: Seeds simulated shots.
        lines: Run a batch's circuits, and copies that share their shots, side by side on up to
            this many lines of the backend; or with ``"auto"`` on all its good lines.
        decoupling: Fill idle time with pairs of X pulses, in circuits with no ``qml.cond``.
        rep_delay: Seconds between one shot and the next. By default the backend's own.

    Attributes:
        seating: Where the latest batch ran, if on a backend.
    """

    config_filepath = str(Path(__file__).with_name("capabilities.toml"))
    simulated = True
    """Whether the shots come from a simulator in this process, which can also run without."""

    def __init__(
        self,
        wires: Any = None,
        shots: Any = None,
        qubits: Sequence[int] | None = None,
        seed: Any = None,
        lines: int | str = 1,
        decoupling: bool = False,
        rep_delay: float | None = None,
    ) -> None:
        super().__init__(len(qubits) if wires is None and qubits else wires, shots)
        if qubits is not None and not len(qubits) == len(set(qubits)) == len(self.wires or ()):
            raise DynamicCircuitError(
                f"qubits must name one different qubit for each wire, got {list(qubits)}"
            )
        self.qubits = None if qubits is None else dict(zip(self.wires, qubits, strict=True))
        self.rng = np.random.default_rng(seed)
        if lines != "auto" and not (
            isinstance(lines, int) and 1 <= lines <= (1 if qubits else 999)
        ):
            allowed = "1 where qubits are given" if qubits else "a whole number from 1 to 999"
            raise DynamicCircuitError(f'lines must be "auto", or {allowed}; got {lines!r}')
        self.lines, self.decoupling, self.rep_delay = lines, decoupling, rep_delay
        self.seating: Seating | None = None

    def reseed(self, seed: Any) -> None:
        """Start the simulated shots again from ``seed``."""
        self.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    @abstractmethod
    def backend_for(self, programs: Sequence[Program]) -> BackendV2 | None:
        """The backend that would run these programs; ``None`` for an ideal simulator."""

    @abstractmethod
    def sample(self, programs: Sequence[Program], pinned: Sequence[int] | None) -> list[np.ndarray]:
        """Each program's bits, shape ``(shots, bits)``, on the ``pinned`` qubits if any."""

    @property
    def features(self) -> frozenset[str]:
        """Which of ``if_else`` and ``reset`` a circuit may use here."""
        backend = self.backend_for([])
        return targets.FEATURES if backend is None else targets.features(backend.target)

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        return preprocessing.settled(super().setup_execution_config(config, circuit))

    def preprocess_transforms(
        self, execution_config: ExecutionConfig | None = None
    ) -> qml.CompilePipeline:
        return preprocessing.pipeline(self, execution_config)

    def execute(
        self, circuits: Any, execution_config: ExecutionConfig | None = None
    ) -> tuple[Any, ...]:
        results = {
            index: self._from_state(tape)
            for index, tape in enumerate(circuits)
            if not tape.shots and any(map(state_vector.needs_state, tape.measurements))
        }
        measured = iter(self._from_bits([t for i, t in enumerate(circuits) if i not in results]))
        return tuple(results[i] if i in results else next(measured) for i in range(len(circuits)))

    def _from_state(self, tape: QuantumScript) -> Any:
        if not self.simulated or self.backend_for([]) is not None:
            raise DynamicCircuitError(
                "only twiqrnn.aer with no backend has a state vector: measure expval, var or probs"
            )
        return state_vector.measure_state(tape)

    def _from_bits(self, circuits: Sequence[QuantumScript]) -> tuple[Any, ...]:
        readouts, programs, pinned = self._lower(circuits)
        results: dict[int, Any] = {}
        exact = [index for index, program in enumerate(programs) if not program.shots]
        if exact:
            chosen = [programs[index] for index in exact]
            values = self._without_shots([readouts[index] for index in exact], chosen, pinned)
            results.update(zip(exact, values, strict=True))
        sampled = [i for i, program in enumerate(programs) if program.shots and program.n_bits]
        bits = self.sample([programs[index] for index in sampled], pinned) if sampled else []
        for index, rows in zip(sampled, bits, strict=True):
            results[index] = readouts[index].sampled_results(rows)
        return tuple(results.get(index, ()) for index in range(len(programs)))

    def compile(self, tapes: Sequence[QuantumScript]) -> list[QuantumCircuit]:
        """The circuits that would run, in the backend's instructions. Nothing is submitted."""
        _, programs, pinned = self._lower(self.preprocess_transforms()(tapes)[0])
        return list(self.arrange(programs, self.backend_for(programs), pinned).circuits())

    def estimate(self, tapes: Sequence[QuantumScript]) -> Estimate:
        """What the tapes would cost on the backend's chip. Nothing is submitted.

        It raises whatever running them would before a job is sent, but for :class:`BudgetError`:
        the estimate has the budget in it.
        """
        _, programs, pinned = self._lower(self.preprocess_transforms()(tapes)[0])
        if not all(program.shots for program in programs):
            raise DynamicCircuitError("an estimate needs shots: use qml.set_shots")
        return self.price(programs, pinned)

    def price(self, programs: Sequence[Program], pinned: Sequence[int] | None) -> Estimate:
        """The ``estimate`` of these programs."""
        if (backend := self.backend_for(programs)) is None:
            raise DynamicCircuitError("an estimate needs a backend, such as fake_marrakesh")
        return Plan(self.arrange(programs, backend, pinned)).estimate()

    def expect(self, tapes: Sequence[QuantumScript]) -> Sequence[Any]:
        """The mean of what the tapes' shots would give, on the lines that they would run on."""
        tapes, finish = self.preprocess_transforms()(tapes)
        return finish(self._without_shots(*self._lower(tapes)))

    def rehearse(self, programs: Sequence[Program], pinned: Sequence[int] | None) -> Arrangement:
        """Arrange programs that are about to be simulated."""
        return self.arrange(programs, self.backend_for(programs), pinned)

    def lines_for(
        self, programs: Sequence[Program], backend: BackendV2, pinned: Sequence[int] | None
    ) -> list[tuple[int, ...]]:
        """The lines that these programs may run on, the best first."""
        target = targets.calibrated(backend)
        needs = set().union(*(program.needs() for program in programs))
        if lacking := sorted(needs - targets.features(target)):
            raise LimitError(
                f"{backend.name} does not list {' or '.join(lacking)}, so it cannot run "
                f"{' or '.join(_FEATURE_WORDS[name] for name in lacking)}: choose another backend"
            )
        flips = "reset" in needs and not targets.lists_reset(target)
        if self.decoupling and ("if_else" in needs or flips):
            raise LimitError(
                "IBM cannot combine dynamical decoupling with an `if`: turn decoupling off, or "
                "draw the bits on the host"
            )
        for qubit in pinned or ():
            if qubit < 0 or not target.instruction_supported("measure", (qubit,)):
                raise LimitError(f"qubits: {backend.name} has no working qubit {qubit}")
        if pinned or self.lines == 1:
            return [tuple(pinned or place(programs, target))]
        return good_lines(programs, target, self.lines if isinstance(self.lines, int) else None)

    def arrange(
        self,
        programs: Sequence[Program],
        backend: BackendV2 | None,
        pinned: Sequence[int] | None,
        earlier: Seating | None = None,
    ) -> Arrangement:
        """Seat the programs on the backend, as ``earlier`` if given, and compile their gates."""
        seats = packing.one_each(len(programs))
        if backend is None:
            return Arrangement(programs, Compiler(programs, None, range(programs[0].n_qubits)))
        target, delay = targets.calibrated(backend), targets.rep_delay(backend, self.rep_delay)
        if earlier is not None:
            lines, seats = earlier.lines, earlier.seats
            for line in lines:
                self.lines_for(programs, backend, line)
        elif len(lines := self.lines_for(programs, backend, pinned)) > 1:
            loads = cost.loads(programs, Compiler(programs, target, lines[0]), delay)
            seats = packing.choose_seats(loads, [one.shots for one in programs], len(lines))
            lines = lines[: max(map(len, seats))]
        one = len(lines) == 1
        compiler = (
            Compiler(programs, target, *lines) if one else PackedCompiler(programs, target, lines)
        )
        circuits = [(circuit, 1) for circuit in range(len(seats))]
        calibrations = [(targets.calibration(target, compiler.layout), circuits)]
        self.seating = Seating(backend.name, compiler.layout, seats, calibrations, backend)
        return Arrangement(programs, compiler, self.seating, self.decoupling, delay)

    def _lower(
        self, tapes: Sequence[QuantumScript]
    ) -> tuple[list[MeasuredTape], list[Program], list[int] | None]:
        """A batch shares one numbering of the wires that it uses, and so one layout."""
        used = Wires.all_wires([tape.wires for tape in tapes])
        wires = [wire for wire in self.wires if wire in used] if self.wires else list(used)
        if not self.wires and all(isinstance(wire, int) for wire in wires):
            wires.sort()
        qubit_of = {wire: index for index, wire in enumerate(wires)}
        readouts = [MeasuredTape(tape) for tape in tapes]
        pinned = None if self.qubits is None else [self.qubits[wire] for wire in wires]
        return readouts, [lower(readout, qubit_of) for readout in readouts], pinned

    def _without_shots(
        self,
        readouts: Sequence[MeasuredTape],
        programs: Sequence[Program],
        pinned: list[int] | None,
    ) -> list[Any]:
        if not self.simulated or any(readout.postselected for readout in readouts):
            what = "postselection" if self.simulated else "hardware"
            raise DynamicCircuitError(f"{what} needs shots: use qml.set_shots")
        return self.rehearse(programs, pinned).exact_results(readouts)
