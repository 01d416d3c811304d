"""Exact distributions of a dynamic circuit's bits, from one pass of Aer's density matrix.

A measurement becomes a saved distribution and a dephasing, and readout error is applied to what
was saved. Only a bit that something later reads splits the state, into one density matrix for
each of its values, and the parts merge again once it is no longer needed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Clbit, Instruction
from qiskit.circuit.classical import expr
from qiskit.circuit.library import UnitaryGate
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveDensityMatrix, SaveProbabilities, SetDensityMatrix

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.simulating import aer_shots

MAX_QUBITS = 12
MAX_BRANCHES = 64
NEGLIGIBLE = 1e-14

_DEPHASE = np.diag([1.0, 0, 0, 1])
_LOGIC = {"LOGIC_AND": np.logical_and, "LOGIC_OR": np.logical_or, "BIT_XOR": np.logical_xor}

Known = frozenset[tuple[Clbit, int]]


@dataclass
class _Group:
    """Neighbouring measurements, and the statistics that they complete."""

    qubit_of: dict[Clbit, int] = field(default_factory=dict)
    statistics: list[int] = field(default_factory=list)


class OnePass:
    """Simulates circuits on a line of ``n_qubits``, with its ``noise`` or none."""

    def __init__(self, n_qubits: int, noise: aer_shots.LineNoise | None) -> None:
        if n_qubits > MAX_QUBITS:
            raise DynamicCircuitError(
                f"without shots Aer takes at most {MAX_QUBITS} wires, got {n_qubits}: "
                "use qml.set_shots"
            )
        self.n_qubits, self.noise = n_qubits, noise
        self.confusion = noise.misreads if noise else [np.eye(2)] * n_qubits
        # From six qubits on, it is quicker to let Aer merge neighbouring gates in pairs of qubits.
        self.backend = AerSimulator(method="density_matrix", fusion_threshold=5, fusion_max_qubit=2)
        self.instructions = {*self.backend.configuration().basis_gates, "barrier"}

    def distributions(
        self, circuit: QuantumCircuit, statistics: Sequence[Sequence[int]]
    ) -> list[np.ndarray]:
        """For each tuple of bit indices, their joint distribution, first bit most significant."""
        if self.noise is not None:
            circuit, model = self.noise.prepare(circuit)
            self.backend.set_options(noise_model=model)
        clbits = circuit.clbits
        return _Pass(self, circuit, [[clbits[i] for i in bits] for bits in statistics]).run()


class _Builder:
    """A circuit for Aer, in which a qubit's neighbouring gates and errors are one superoperator."""

    def __init__(self, owner: OnePass) -> None:
        self.owner, self.circuit = owner, QuantumCircuit(owner.n_qubits)
        self._waiting: dict[int, np.ndarray] = {}

    def channel(self, matrix: np.ndarray, qubit: int) -> None:
        before = self._waiting.get(qubit)
        self._waiting[qubit] = matrix if before is None else matrix.dot(before)

    def add(self, step: CircuitInstruction, qubits: list[int]) -> None:
        matrix, noise = step.matrix, self.owner.noise
        if len(qubits) == 1 and matrix is not None:
            turn = (matrix.conj()[:, None, :, None] * matrix[:, None]).reshape(4, 4)
            error = noise.superoperator(step.label or step.name, qubits[0]) if noise else None
            self.channel(turn if error is None else error.dot(turn), qubits[0])
        elif step.name in self.owner.instructions:
            self.append(step.operation, qubits)
        else:
            self.append(UnitaryGate(matrix), qubits)

    def append(self, operation: Instruction, qubits: Sequence[int]) -> None:
        wires = self.circuit.qubits
        for qubit in qubits:
            if (matrix := self._waiting.pop(qubit, None)) is not None:
                merged = Instruction("superop", 1, 0, [matrix])
                self.circuit.append(CircuitInstruction(merged, [wires[qubit]]), copy=False)
        self.circuit.append(operation, [wires[qubit] for qubit in qubits], copy=False)


class _Pass:
    def __init__(self, owner: OnePass, circuit: QuantumCircuit, wanted: list[list[Clbit]]) -> None:
        self.owner, self.wanted = owner, wanted
        self.index = {qubit: index for index, qubit in enumerate(circuit.qubits)}
        self.items = list(self._grouped(circuit))
        self.totals = [np.zeros([2] * len(bits)) for bits in wanted]
        self.needed_until = self._plan()

    def _grouped(self, circuit: QuantumCircuit) -> Iterator[CircuitInstruction | _Group]:
        group = _Group()
        for step in circuit.data:
            qubit = self.index[step.qubits[0]] if step.name == "measure" else None
            if group.qubit_of and (qubit is None or qubit in group.qubit_of.values()):
                yield group
                group = _Group()
            if qubit is None:
                yield step
            else:
                group.qubit_of[step.clbits[0]] = qubit
        if group.qubit_of:
            yield group

    def _plan(self) -> dict[Clbit, int]:
        """Give each statistic to its last group, and find how long each bit is read afterwards."""
        taken_at: dict[Clbit, int] = {}
        needed_until: dict[Clbit, int] = defaultdict(int)
        for now, item in enumerate(self.items):
            if isinstance(item, _Group):
                taken_at.update(dict.fromkeys(item.qubit_of, now))
            elif item.is_control_flow():
                reads = expr.iter_vars(_lifted(item.operation.condition))
                needed_until.update({read.var: now for read in reads})
        for index, bits in enumerate(self.wanted):
            if not bits:
                self.totals[index] += 1
                continue
            now = max(taken_at[bit] for bit in bits)
            self.items[now].statistics.append(index)
            needed_until.update({bit: max(now, needed_until[bit]) for bit in bits})
        return needed_until

    def run(self) -> list[np.ndarray]:
        branches: dict[Known, np.ndarray | None] = {frozenset(): None}
        first = 0
        for now, item in enumerate(self.items):
            if not isinstance(item, _Group):
                continue
            kept = {b: q for b, q in item.qubit_of.items() if self.needed_until[b] > now}
            if kept:
                branches = self._split(self._evolve(branches, first, now + 1, True), kept, now)
                first = now
        self._evolve(branches, first, len(self.items), False)
        return [total.ravel() for total in self.totals]

    def _evolve(
        self, branches: dict[Known, Any], first: int, last: int, save: bool
    ) -> dict[Known, np.ndarray]:
        """Run ``items[first:last]`` on every branch. A later stage starts at its last group."""
        circuits = [self._circuit(dict(k), rho, first, last, save) for k, rho in branches.items()]
        result = aer_shots.run(self.owner.backend, circuits, shots=1)
        evolved = {}
        for index, (known, rho) in enumerate(branches.items()):
            data = result.data(index)
            weight = 1.0 if rho is None else np.trace(rho).real
            if save:
                evolved[known] = weight * np.asarray(data.pop("density_matrix"))
            for label, probabilities in data.items():
                self._record(self.items[int(label)], dict(known), weight * probabilities)
        return evolved

    def _circuit(
        self, known: dict[Clbit, int], rho: np.ndarray | None, first: int, last: int, save: bool
    ) -> QuantumCircuit:
        built, every = _Builder(self.owner), range(self.owner.n_qubits)
        if rho is not None:
            built.append(SetDensityMatrix((rho + rho.conj().T) / 2 / np.trace(rho).real), every)
        for now, item in enumerate(self.items[first:last], first):
            if isinstance(item, _Group):
                group = list(item.qubit_of.values())
                if item.statistics and (rho is None or now > first):
                    built.append(SaveProbabilities(len(group), str(now)), group[::-1])
                for qubit in group:
                    built.channel(_DEPHASE, qubit)
                continue
            targets = [self.index[qubit] for qubit in item.qubits]
            if not item.is_control_flow():
                built.add(item, targets)
            elif _holds(_lifted(item.operation.condition), known):
                body = item.operation.blocks[0]
                inner = dict(zip(body.qubits, targets, strict=True))
                for step in body.data:
                    built.add(step, [inner[qubit] for qubit in step.qubits])
        if save:
            built.append(SaveDensityMatrix(len(every)), every)
        return built.circuit

    def _record(self, group: _Group, known: dict[Clbit, int], probabilities: np.ndarray) -> None:
        read = probabilities.reshape([2] * len(group.qubit_of))
        for qubit in group.qubit_of.values():  # Each product moves the first axis to the end.
            read = np.tensordot(read, self.owner.confusion[qubit], (0, 0))
        axis = {bit: position for position, bit in enumerate(group.qubit_of)}
        for index in group.statistics:
            bits = self.wanted[index]
            marginal = np.einsum(read, list(axis.values()), [axis[b] for b in bits if b in axis])
            self.totals[index][tuple(slice(None) if b in axis else known[b] for b in bits)] += (
                marginal
            )

    def _split(
        self, branches: dict[Known, np.ndarray], kept: dict[Clbit, int], now: int
    ) -> dict[Known, Any]:
        """Forget the bits that are no longer needed, and branch on each of ``kept`` as read."""
        merged: dict[Known, Any] = defaultdict(float)
        for known, rho in branches.items():
            merged[frozenset(pair for pair in known if self.needed_until[pair[0]] > now)] += rho
        for bit, qubit in kept.items():
            true = np.arange(2 ** len(self.index)) >> qubit & 1
            masks = [
                np.equal.outer(true, true) * row[true] for row in self.owner.confusion[qubit].T
            ]
            merged = {
                known | {(bit, value)}: part
                for known, rho in merged.items()
                for value, mask in enumerate(masks)
                if np.trace(part := rho * mask).real > NEGLIGIBLE
            }
            if len(merged) > MAX_BRANCHES:
                raise DynamicCircuitError(
                    f"an exact pass follows at most {MAX_BRANCHES} values of the bits that later "
                    "statistics or conditions read. For statistics across many measurements use "
                    "qml.set_shots"
                )
        return merged


def _lifted(condition: tuple[Clbit, int] | expr.Expr) -> expr.Expr:
    if not isinstance(condition, tuple):
        return condition
    return expr.lift(condition[0]) if condition[1] else expr.logic_not(condition[0])


def _holds(node: expr.Expr, known: dict[Clbit, int]) -> bool:
    if isinstance(node, expr.Var):
        return bool(known[node.var])
    if isinstance(node, expr.Unary):
        return not _holds(node.operand, known)
    return bool(_LOGIC[node.op.name](_holds(node.left, known), _holds(node.right, known)))
