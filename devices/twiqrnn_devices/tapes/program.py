"""A tape as runs of gates between measurements, in terms that no backend has touched yet."""

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pennylane.ops import Conditional, MidMeasure

from twiqrnn_devices.errors import DynamicCircuitError, LimitError
from twiqrnn_devices.tapes.conditions import decomposed
from twiqrnn_devices.tapes.operations import Block, Template, gate_of
from twiqrnn_devices.tapes.qiskit_gates import NATIVE, SILENT
from twiqrnn_devices.tapes.statistics import MeasuredTape, truth_table


class UnboundGate(NamedTuple):
    """A gate without its angles. ``matrix`` holds the entries of a ``QubitUnitary``."""

    name: str
    qubits: tuple[int, ...]
    n_angles: int = 0
    matrix: bytes = b""


Structure = tuple[UnboundGate, ...]


class Condition(NamedTuple):
    """``table[i]`` is 1 if the condition holds when ``bits`` spell ``i``."""

    bits: tuple[int, ...]
    table: bytes

    def holds(self, values: dict[int, int]) -> bool:
        """Whether it holds when the bits have these values. The first is the most significant."""
        row = sum(values[bit] << place for place, bit in enumerate(reversed(self.bits)))
        return bool(self.table[row])


class Gates(NamedTuple):
    """Neighbouring gates under one condition, or none."""

    structure: Structure
    angles: np.ndarray
    condition: Condition | None


class Measurements(NamedTuple):
    """Simultaneous measurements of different qubits, and the qubits that are reset afterwards."""

    qubits: tuple[int, ...]
    bits: tuple[int, ...]
    resets: tuple[int, ...]


@dataclass(frozen=True)
class Program:
    """One circuit, with the number of shots that it is to run."""

    segments: tuple[Gates | Measurements, ...]
    n_qubits: int
    n_bits: int
    shots: int

    def runs(self) -> Iterator[Gates]:
        return (segment for segment in self.segments if isinstance(segment, Gates))

    def needs(self) -> set[str]:
        """Which of ``if_else`` and ``reset`` it uses."""
        conditional = any(run.condition for run in self.runs())
        resets = any(isinstance(part, Measurements) and part.resets for part in self.segments)
        return {name for name, used in [("if_else", conditional), ("reset", resets)] if used}


def digest(programs: Iterable[Program]) -> str:
    """A hash of the work that is the same in every process and for every backend."""
    total = hashlib.sha256()
    spelt = functools.cache(lambda structure: repr([tuple(gate) for gate in structure]).encode())
    for program in programs:
        total.update(f"program {program.n_qubits} {program.shots}".encode())
        for segment in program.segments:
            if isinstance(segment, Gates):
                total.update(spelt(segment.structure))
                total.update(repr(tuple(segment.condition or ())).encode())
                # Rounding hides the last digits, in which maths libraries differ.
                total.update(np.rint(segment.angles * 1e6).astype("<i8").tobytes())
            else:
                total.update(repr(tuple(segment)).encode())
    return total.hexdigest()


def is_native(op: Operator) -> bool:
    """Whether ``op`` goes to Qiskit as it is."""
    if op.name in NATIVE:
        return True
    op = gate_of(op)
    if isinstance(op, Block):
        return _angles_are_native(op.template)
    return op.name in NATIVE or isinstance(op, MidMeasure)


@functools.lru_cache(maxsize=256)
def _angles_are_native(template: Template) -> bool:
    return all(template.gates[position].name in NATIVE for position in template.free)


def decomposition(op: Operator) -> list[Operator]:
    """An operation's own decomposition or, if it has none, its matrix."""
    if not op.has_decomposition and op.has_matrix:
        return [qml.QubitUnitary(op.matrix(), op.wires)]
    return op.decomposition()


def native(operations: Sequence[Operator], blocks: bool = True) -> list[Operator]:
    """The operations as ones that Qiskit has, with or without ``blocks`` of them."""

    def keep(op: Operator) -> bool:
        return is_native(op) and (blocks or not isinstance(op, Block))

    return decomposed(operations, keep, decomposer=decomposition)


def lower(measured: MeasuredTape, qubit_of: dict[Any, int]) -> Program:
    """Group a tape's operations into segments, with its wires numbered by ``qubit_of``."""

    def kind(op: Operator) -> Condition | bool:
        return condition(op.meas_val) if isinstance(op, Conditional) else isinstance(op, MidMeasure)

    known: dict[int, Condition] = {}

    def condition(value: qml.ops.MeasurementValue) -> Condition:
        if id(value) not in known:
            bits = [measured.bit[measurement] for measurement in value.measurements]
            # PennyLane orders a value's bits by random names, which no digest may depend on.
            table = truth_table(value).reshape([2] * len(bits)).transpose(np.argsort(bits))
            known[id(value)] = Condition(tuple(sorted(bits)), table.tobytes())
        return known[id(value)]

    segments: list[Gates | Measurements] = []
    for key, run in groupby(native(measured.operations), kind):
        if key is True:
            segments += _measurements(run, qubit_of, measured.bit)
        elif key is False:
            segments += _gates(run, qubit_of, None)
        elif any(key.table):
            segments += _gates((op.base for op in run), qubit_of, None if all(key.table) else key)
    shots = measured.tape.shots.total_shots or 0
    return Program(tuple(segments), len(qubit_of), len(measured.bit), shots)


def _measurements(
    run: Iterable[MidMeasure], qubit_of: dict[Any, int], bit: dict[MidMeasure, int]
) -> list[Measurements]:
    groups: list[dict[int, MidMeasure]] = [{}]
    for op in run:
        if qubit_of[op.wires[0]] in groups[-1]:
            groups.append({})
        groups[-1][qubit_of[op.wires[0]]] = op
    return [
        Measurements(
            tuple(group),
            tuple(bit[op] for op in group.values()),
            tuple(qubit for qubit, op in group.items() if op.reset),
        )
        for group in groups
    ]


def _gates(
    run: Iterable[Operator], qubit_of: dict[Any, int], condition: Condition | None
) -> list[Gates]:
    structure: list[UnboundGate] = []
    angles: list[Any] = [[]]
    for op in run:
        if isinstance(op, MidMeasure):
            raise LimitError("IBM backends cannot measure or reset inside qml.cond")
        gates, values = _lower_gate(op, tuple(qubit_of[wire] for wire in op.wires))
        structure += gates
        angles.append(values)
    joined = np.concatenate(angles)
    if not np.isfinite(joined).all():
        raise DynamicCircuitError("a gate has a NaN or infinite angle")
    return [Gates(tuple(structure), joined, condition)] if structure else []


def _lower_gate(op: Operator, qubits: tuple[int, ...]) -> tuple[Structure, np.ndarray]:
    if op.name in SILENT or not qubits:
        return (), np.empty(0)
    data = [np.asarray(qml.math.toarray(value)) for value in op.data]
    if isinstance(op, Block):
        structure, constants, slots, taken = _lower_template(op.template, qubits)
        angles = constants.copy()
        angles[slots] = data[0][taken]
        return structure, angles
    if op.name == "QubitUnitary":
        return (UnboundGate(op.name, qubits, matrix=data[0].astype("<c16").tobytes()),), np.empty(0)
    return (UnboundGate(op.name, qubits, len(data)),), np.array(data, float)


@functools.lru_cache(maxsize=256)
def _lower_template(
    template: Template, qubits: tuple[int, ...]
) -> tuple[Structure, np.ndarray, list[int], list[int]]:
    """The structure, its fixed angles, the places of the open ones, and which fills each place."""
    structure: list[UnboundGate] = []
    angles: list[float] = []
    slots, taken = [], []
    index_of = {position: index for index, position in enumerate(template.free)}
    for position, gate in enumerate(template.gates):
        if position in index_of and gate.name not in SILENT:
            slots.append(len(angles))
            taken.append(index_of[position])
        for op in [gate] if is_native(gate) else native([gate]):
            gates, values = _lower_gate(op, tuple(qubits[wire] for wire in op.wires))
            structure += gates
            angles += values.tolist()
    return tuple(structure), np.array(angles, float), slots, taken
