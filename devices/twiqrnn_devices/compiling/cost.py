"""How long compiled programs last, and their share of IBM's limits, without building them."""

from collections import defaultdict
from collections.abc import Sequence

from qiskit.transpiler import Target

from twiqrnn_devices.compiling import limits
from twiqrnn_devices.compiling.compiler import Compiled, Compiler
from twiqrnn_devices.compiling.limits import Load
from twiqrnn_devices.compiling.mid_circuit import FLIP, standard
from twiqrnn_devices.compiling.targets import duration
from twiqrnn_devices.tapes.program import Gates, Measurements, Program

FEED_FORWARD = 0.6e-6  # Assumed time from a measurement to its `if`; no calibration lists it.


def loads(programs: Sequence[Program], compiler: Compiler, rep_delay: float) -> list[Load]:
    """Each program's duration and its share of IBM's limits."""
    blocks = {id(block): block_load(block, compiler.target) for block in compiler.blocks.values()}
    return [_Schedule(compiler, blocks).of(program, rep_delay) for program in programs]


def readout_seconds(compiler: Compiler, qubits: tuple[int, ...]) -> float:
    """How long it takes to measure and reset these qubits in mid-circuit."""
    schedule = _Schedule(compiler, {})
    schedule.measure(Measurements(qubits, qubits, qubits), final=False)
    return max(schedule.busy.values())


def block_load(block: Compiled, target: Target) -> Load:
    """The load of one run of gates, each gate starting as soon as its qubits are free."""
    load = Load()
    qubit_of = dict(zip(block.circuit.qubits, block.qubits, strict=True))
    busy = dict.fromkeys(block.qubits, 0.0)
    for step in block.circuit.data:
        qubits = tuple(qubit_of[qubit] for qubit in step.qubits)
        end = max(busy[qubit] for qubit in qubits) + duration(target, step.name, qubits)
        busy.update(dict.fromkeys(qubits, end))
        load.two_qubit_gates += len(qubits) == 2 and not step.is_directive()
        load.instructions.update(dict.fromkeys(qubits, limits.INSTRUCTION_COUNTS.get(step.name, 1)))
    load.duration = max(busy.values(), default=0.0)
    return load


class _Schedule:
    """Times one program. A run of gates starts when all its qubits and bits are ready."""

    def __init__(self, compiler: Compiler, blocks: dict[int, Load]) -> None:
        self.compiler, self.blocks = compiler, blocks
        self.load = Load()
        self.busy: dict[int, float] = defaultdict(float)
        self.known: dict[int, float] = {}
        self.broadcast: set[tuple[int, ...]] = set()

    def of(self, program: Program, rep_delay: float) -> Load:
        for segment, final in self.compiler.segments(program):
            if isinstance(segment, Gates):
                self._gates(segment)
            else:
                self.measure(segment, final)
        self.load.rep_delay = rep_delay
        self.load.duration = max(self.busy.values(), default=0.0)
        self.load.broadcasts = sum(limits.broadcast_size(len(bits)) for bits in self.broadcast)
        return self.load

    def _gates(self, run: Gates) -> None:
        block = self.compiler.blocks[run.structure]
        if not block.qubits:
            return
        own = self.blocks[id(block)]
        start = max(self.busy[qubit] for qubit in block.qubits)
        if run.condition is not None:
            self.broadcast.add(run.condition.bits)
            start = max(start, *(self.known[bit] for bit in run.condition.bits)) + FEED_FORWARD
        self.busy.update(dict.fromkeys(block.qubits, start + own.duration))
        self.load.two_qubit_gates += own.two_qubit_gates
        self.load.instructions.update(own.instructions)

    def measure(self, group: Measurements, final: bool) -> None:
        for qubit, bit, (name, *resets) in self.compiler.readouts(group, final):
            self._play(name, qubit)
            self.known[bit] = self.busy[qubit]
            if resets == [FLIP]:
                self.broadcast.add((bit,))
                self.busy[qubit] += FEED_FORWARD
            for reset in resets:
                self._play(reset, qubit)

    def _play(self, name: str, qubit: int) -> None:
        self.busy[qubit] += duration(self.compiler.target, name, (qubit,))
        parts = standard(name) or (name,)
        self.load.instructions[qubit] += sum(limits.INSTRUCTION_COUNTS[part] for part in parts)
