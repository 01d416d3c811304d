"""A cell's gates as PennyLane operations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from twiqrnn.cells.quantum_gates import FixedGate, Named, PauliSum, Rotation, Unitary

if TYPE_CHECKING:
    from twiqrnn.cells.circuit import Circuit

_ROTATIONS = {"X": qml.RX, "Y": qml.RY, "Z": qml.RZ, "ZZ": qml.IsingZZ}


class QueueWriter:
    """The ``GateWriter`` that makes PennyLane operations, which queue themselves."""

    math = qml.math

    def rotate(self, word: str, angle: Any, wires: Sequence[Any]) -> Operator:
        if word in _ROTATIONS:
            return _ROTATIONS[word](angle, wires=wires)
        return qml.PauliRot(angle, word, wires=wires)

    def apply(self, name: str, wires: Sequence[Any]) -> Operator:
        return getattr(qml, name)(wires=wires)

    def apply_matrix(self, matrix: np.ndarray, wires: Sequence[Any]) -> Operator:
        return qml.QubitUnitary(matrix, wires=wires)

    def evolve(self, hamiltonian: PauliSum, time: Any, wires: Sequence[Any]) -> Operator:
        with qml.QueuingManager.stop_recording():
            terms = [c * qml.pauli.PauliWord(dict(w)).operation(wires) for c, w in hamiltonian]
            generator = qml.sum(*terms) if len(terms) > 1 else terms[0]
        return qml.evolve(generator, time)


def fixed_operation(gate: FixedGate, wires: Sequence[Any]) -> Operator:
    """The PennyLane operation of a gate that takes no angle, on ``wires``."""
    if isinstance(gate, Named):
        return QueueWriter().apply(gate.name, wires)
    if isinstance(gate, Unitary):
        return QueueWriter().apply_matrix(gate.matrix(), wires)
    hamiltonian = [(c, dict(zip(wires, word, strict=True))) for word, c in gate.terms.items()]
    return QueueWriter().evolve(hamiltonian, 1.0, wires)


def queue_circuit(circuit: "Circuit", x: Any, theta: Any, labels: Sequence[Any]) -> None:
    """Queue a circuit's gates at one input ``x``. Its wire number k is ``labels[k]``."""
    angles = circuit.angles(qml.math.reshape(x, (1, -1)), theta)[0]
    for gate in circuit.gates:
        wires = [labels[wire] for wire in gate.wires]
        if isinstance(gate, Rotation):
            QueueWriter().rotate(gate.word, angles[gate.angle], wires)
        else:
            fixed_operation(gate, wires)
