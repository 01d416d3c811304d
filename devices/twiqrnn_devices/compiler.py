"""Compile each distinct run of gates once, then repeat it with new angles."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import rustworkx
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import CircuitInstruction, IfElseOp, Measure, ParameterVector, Reset
from qiskit.circuit.classical import expr
from qiskit.transpiler import (
    CouplingMap,
    PassManager,
    Target,
    generate_preset_pass_manager,
    passes,
)
from qiskit_ibm_runtime.circuit import MidCircuitMeasure

from twiqrnn_devices.errors import LimitError
from twiqrnn_devices.gate_set import append_gate
from twiqrnn_devices.program import Condition, Gates, Measurements, Program, Structure
from twiqrnn_devices.statistics import every_outcome
from twiqrnn_devices.targets import restrict

REGISTER = "c"
ROUTING_TRIES = 8

_MEASURE, _RESET = Measure(), Reset()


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
        target: The backend's target, or ``None`` for ideal Aer.
        layout: The backend's qubit for each of the programs' qubits.
    """

    def __init__(
        self, programs: Sequence[Program], target: Target | None, layout: Sequence[int]
    ) -> None:
        self.target, self.layout = target, tuple(layout)
        self.lines: tuple[tuple[int, ...], ...] = (self.layout,)
        self._part = None if target is None else restrict(target, layout)
        self._bodies: dict[tuple[int, bytes], QuantumCircuit] = {}
        self._placed: dict[int, QuantumCircuit] = {}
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
        routed, swaps = (circuit, 0) if self._part is None else _route(circuit, self._part)
        native = self._optimiser.run(routed)
        used = sorted({native.find_bit(q).index for step in native.data for q in step.qubits})
        trimmed = QuantumCircuit(len(used))
        place = dict(zip([native.qubits[index] for index in used], trimmed.qubits, strict=True))
        for step in native.data:
            trimmed._append(step.replace(qubits=[place[qubit] for qubit in step.qubits]))
        qubits = tuple(self.layout[index] for index in used)
        return Compiled(trimmed, qubits, tuple(p.index for p in trimmed.parameters), swaps)

    @functools.cached_property
    def _optimiser(self) -> PassManager:
        if self._part is None:
            return PassManager([passes.Optimize1qGatesDecomposition(["u"])])
        return generate_preset_pass_manager(
            optimization_level=2,
            target=self._part,
            initial_layout=list(range(len(self.layout))),
            routing_method="none",
            seed_transpiler=0,
            qubits_initially_zero=False,
        )

    def measure_name(self, qubit: int, final: bool) -> str:
        """``measure_2``, the quicker mid-circuit measurement, where the target lists it."""
        quick = self.target is not None and self.target.instruction_supported("measure_2", (qubit,))
        return "measure_2" if quick and not final else "measure"

    def resets_natively(self, qubit: int) -> bool:
        return self.target is None or self.target.instruction_supported("reset", (qubit,))

    def circuit(self, program: Program) -> QuantumCircuit:
        """The whole circuit, on the backend's qubits, with its bits in the register ``c``."""
        width = len(self.layout) if self.target is None else self.target.num_qubits
        circuit = QuantumCircuit(
            QuantumRegister(width, "q"), ClassicalRegister(program.n_bits, REGISTER)
        )
        for segment in program.segments:
            if isinstance(segment, Gates):
                self._add_gates(circuit, segment)
            else:
                self._add_measurements(circuit, segment, final=segment is program.segments[-1])
        return circuit

    def _add_gates(self, circuit: QuantumCircuit, run: Gates) -> None:
        block = self.blocks[run.structure]
        if not block.qubits:  # The gates cancelled, and an empty `if` can hang Aer.
            return
        values = run.angles[list(block.open)]
        if run.condition is None:
            if id(block) not in self._placed:
                blank = QuantumCircuit(*circuit.qregs)
                self._placed[id(block)] = blank.compose(block.circuit, block.qubits)
            # Ten times as fast as `compose`, which maps every qubit of the chip on each call.
            circuit._data.extend(self._placed[id(block)]._data)
            circuit.assign_parameters(values, inplace=True)
            return
        key = id(block), values.tobytes()
        if key not in self._bodies:
            self._bodies[key] = block.circuit.assign_parameters(values)
        branch = IfElseOp(_test(run.condition, circuit), self._bodies[key])
        qubits = circuit.qubits
        circuit._append(CircuitInstruction(branch, [qubits[qubit] for qubit in block.qubits]))

    def _add_measurements(self, circuit: QuantumCircuit, group: Measurements, final: bool) -> None:
        qubits, clbits = circuit.qubits, circuit.clbits
        bit_of = {self.layout[q]: clbits[b] for q, b in zip(group.qubits, group.bits, strict=True)}
        for qubit, bit in bit_of.items():
            quick = self.measure_name(qubit, final) == "measure_2"
            measure = MidCircuitMeasure() if quick else _MEASURE
            circuit._append(CircuitInstruction(measure, [qubits[qubit]], [bit]))
        for qubit in () if final else (self.layout[logical] for logical in group.resets):
            if self.resets_natively(qubit):
                circuit._append(CircuitInstruction(_RESET, [qubits[qubit]]))
            else:
                with circuit.if_test((bit_of[qubit], 1)):
                    circuit.x(qubit)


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


def _route(circuit: QuantumCircuit, target: Target) -> tuple[QuantumCircuit, int]:
    """Bring the qubits of each gate together, then take every qubit back to its place."""
    edges = {qubits for qubits in target.qargs if qubits and len(qubits) == 2}
    edges |= {qubits[::-1] for qubits in edges}
    places = {
        tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        for step in circuit.data
        if len(step.qubits) > 1 and not step.is_directive()
    }
    if places <= edges:
        return circuit, 0
    coupling = CouplingMap()
    for qubit in range(circuit.num_qubits):
        coupling.add_physical_qubit(qubit)
    for edge in sorted(edges):
        coupling.add_edge(*edge)
    groups = rustworkx.weakly_connected_components(coupling.graph)
    if not all(any(group.issuperset(place) for group in groups) for place in places):
        raise LimitError(
            "qubits: a gate joins two that no chain of working couplers among them connects"
        )
    circuit = passes.Unroll3qOrMore()(circuit)
    tries = [_route_once(circuit, coupling, seed) for seed in range(ROUTING_TRIES)]
    best = min(tries, key=lambda routed: routed.count_ops().get("swap", 0))
    return best, best.count_ops().get("swap", 0) - circuit.count_ops().get("swap", 0)


def _route_once(circuit: QuantumCircuit, coupling: CouplingMap, seed: int) -> QuantumCircuit:
    router = generate_preset_pass_manager(
        optimization_level=1,
        coupling_map=coupling,
        initial_layout=list(range(circuit.num_qubits)),
        seed_transpiler=seed,
        qubits_initially_zero=False,
    )
    moved = router.run(circuit)
    routed = QuantumCircuit(circuit.num_qubits).compose(moved)
    homes = {now: home for home, now in enumerate(moved.layout.final_index_layout())}
    graph = coupling.graph.to_undirected(multigraph=False)
    for swap in rustworkx.graph_token_swapper(graph, homes, seed=seed):
        routed.swap(*swap)
    return routed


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
