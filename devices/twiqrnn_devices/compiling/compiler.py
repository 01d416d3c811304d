"""Compile each distinct run of gates once, then repeat it with new angles."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import CircuitInstruction, IfElseOp, ParameterVector
from qiskit.circuit.classical import expr
from qiskit.transpiler import PassManager, Target

from twiqrnn_devices.compiling.mid_circuit import FLIP
from twiqrnn_devices.compiling.targets import readout, restrict
from twiqrnn_devices.compiling.transpiling import optimiser, route, with_turns_merged
from twiqrnn_devices.tapes.program import Condition, Gates, Measurements, Program, Structure
from twiqrnn_devices.tapes.qiskit_gates import STANDARD, append_gate
from twiqrnn_devices.tapes.statistics import every_outcome

REGISTER = "c"


@dataclass(frozen=True)
class Compiled:
    """A run of gates in the backend's instructions.

    Attributes:
        circuit: The run on ``len(qubits)`` qubits, each of which it leaves where it found it.
        qubits: The backend's qubits that those stand for.
        open: For each of ``circuit.parameters``, its index among the run's angles.
        swaps: How many SWAPs routing added.
    """

    circuit: QuantumCircuit
    qubits: tuple[int, ...]
    open: tuple[int, ...]
    swaps: int


class Compiler:
    """Builds the Qiskit circuits of a batch of programs.

    An angle that is the same in every repeat of a run is compiled as a number, so that
    neighbouring gates merge; the others stay parameters.

    Args:
        programs: The whole batch.
        target: The backend's ``calibrated`` target, or ``None`` for ideal Aer.
        layout: The backend's qubit for each of the programs' qubits.
    """

    def __init__(
        self, programs: Sequence[Program], target: Target | None, layout: Sequence[int]
    ) -> None:
        self.target, self.layout = target, tuple(layout)
        self.lines: tuple[tuple[int, ...], ...] = (self.layout,)
        self._part = None if target is None else restrict(target, layout)
        self._bodies: dict[tuple[int, bytes], QuantumCircuit] = {}
        self._readouts: dict[tuple[int, bool], tuple[str, ...]] = {}
        repeats = defaultdict(list)
        for program in programs:
            for run in program.runs():
                repeats[run.structure].append(run.angles)
        self.blocks = {
            structure: self.compile(structure, angles[0], np.ptp(angles, axis=0) > 0)
            for structure, angles in repeats.items()
        }

    def compile(self, structure: Structure, angles: np.ndarray, varies: np.ndarray) -> Compiled:
        """Compile one run, with a parameter in place of each angle that ``varies`` marks."""
        symbols = ParameterVector("angle", len(angles))
        values = [symbols[i] if varies[i] else angle for i, angle in enumerate(angles.tolist())]
        circuit = _translate(structure, values, len(self.layout))
        routed, swaps = (circuit, 0) if self._part is None else route(circuit, self._part)
        native = self._optimiser.run(routed)
        used = sorted({native.find_bit(q).index for step in native.data for q in step.qubits})
        trimmed = QuantumCircuit(len(used))
        place = dict(zip([native.qubits[index] for index in used], trimmed.qubits, strict=True))
        for step in with_turns_merged(native):
            trimmed.append(step.replace(qubits=[place[qubit] for qubit in step.qubits]))
        qubits = tuple(self.layout[index] for index in used)
        return Compiled(trimmed, qubits, tuple(p.index for p in trimmed.parameters), swaps)

    @functools.cached_property
    def _optimiser(self) -> PassManager:
        return optimiser(self._part)

    def readouts(self, group: Measurements, final: bool) -> Iterator[tuple[int, int, tuple]]:
        """For each measurement the backend's qubit, its bit, and the instructions to play."""
        for logical, bit in zip(group.qubits, group.bits, strict=True):
            key = self.layout[logical], logical in group.resets
            if key not in self._readouts:
                ideal = ("measure", "reset")[: 1 + key[1]]
                self._readouts[key] = ideal if self.target is None else readout(self.target, *key)
            yield key[0], bit, ("measure",) if final else self._readouts[key]

    def segments(self, program: Program) -> Iterator[tuple[Gates | Measurements, bool]]:
        """Each segment, and whether it is the last on its line."""
        firsts = (
            (part.structure[0] if isinstance(part, Gates) else part).qubits[0]
            for part in program.segments
        )
        width = len(self.lines[0])
        lasts = set({qubit // width: index for index, qubit in enumerate(firsts)}.values())
        return ((part, index in lasts) for index, part in enumerate(program.segments))

    def reused(self, programs: Sequence[Program]) -> frozenset[int]:
        """The backend's qubits that are measured in mid-circuit."""
        return frozenset(
            self.layout[logical]
            for program in programs
            for part, final in self.segments(program)
            if isinstance(part, Measurements) and not final
            for logical in part.qubits
        )

    def circuit(self, program: Program) -> QuantumCircuit:
        """The whole circuit, on the backend's qubits, with its bits in the register ``c``."""
        width = len(self.layout) if self.target is None else self.target.num_qubits
        circuit = QuantumCircuit(
            QuantumRegister(width, "q"), ClassicalRegister(program.n_bits, REGISTER)
        )
        for segment, final in self.segments(program):
            if isinstance(segment, Gates):
                self._add_gates(circuit, segment)
            else:
                self._add_measurements(circuit, segment, final)
        return circuit

    def _add_gates(self, circuit: QuantumCircuit, run: Gates) -> None:
        block = self.blocks[run.structure]
        if not block.qubits:  # The gates cancelled, and an empty `if` can hang Aer.
            return
        values, qubits = run.angles[list(block.open)], [circuit.qubits[q] for q in block.qubits]
        if run.condition is None:
            bound = block.circuit.assign_parameters(values)
            circuit.compose(bound, qubits, inplace=True, copy=False)
            return
        key = id(block), values.tobytes()
        if key not in self._bodies:
            self._bodies[key] = block.circuit.assign_parameters(values)
        branch = IfElseOp(_test(run.condition, circuit), self._bodies[key])
        circuit.append(branch, qubits, copy=False)

    def _add_measurements(self, circuit: QuantumCircuit, group: Measurements, final: bool) -> None:
        played = list(self.readouts(group, final))
        for qubit, bit, (name, *_) in played:
            self._play(circuit, name, qubit, [circuit.clbits[bit]])
        for qubit, bit, (_, *resets) in played:
            if resets == [FLIP]:
                with circuit.if_test((circuit.clbits[bit], 1)):
                    circuit.x(qubit)
            elif resets:
                self._play(circuit, resets[0], qubit, [])

    def _play(self, circuit: QuantumCircuit, name: str, qubit: int, bits: list) -> None:
        operation = STANDARD[name] if self.target is None else self.target.operation_from_name(name)
        circuit.append(CircuitInstruction(operation, [circuit.qubits[qubit]], bits), copy=False)


def _translate(structure: Structure, values: list, n_qubits: int) -> QuantumCircuit:
    circuit = QuantumCircuit(n_qubits)
    angles = iter(values)
    for gate in structure:
        if gate.matrix:
            own = [np.frombuffer(gate.matrix, "<c16").reshape(2 ** len(gate.qubits), -1)]
        else:
            own = [next(angles) for _ in range(gate.n_angles)]
        append_gate(circuit, gate.name, own, gate.qubits)
    return circuit


def _test(condition: Condition, circuit: QuantumCircuit) -> tuple | expr.Expr:
    """A condition in logic alone, since IBM has no arithmetic: an OR or an XOR of ANDs."""
    clbits = circuit.clbits
    bits = [clbits[index] for index in condition.bits]
    table = np.frombuffer(condition.table, np.uint8)
    if len(bits) == 1:
        return bits[0], int(table[1])
    outcomes = every_outcome(len(bits))
    monomials = table.reshape([2] * len(bits))
    for axis in range(len(bits)):
        monomials = np.bitwise_xor.accumulate(monomials, axis)
    if monomials.sum() > table.sum():
        join, negate = expr.logic_or, False
        terms = [
            [bit if value else expr.logic_not(bit) for bit, value in zip(bits, row, strict=True)]
            for row in outcomes[table == 1]
        ]
    else:
        join, negate = expr.bit_xor, bool(table[0])
        rows = outcomes[1:][monomials.ravel()[1:] == 1]
        terms = [[bits[index] for index in np.flatnonzero(row)] for row in rows]
    products = [expr.lift(functools.reduce(expr.logic_and, term)) for term in terms]
    test = functools.reduce(join, products)
    return expr.logic_not(test) if negate else test
