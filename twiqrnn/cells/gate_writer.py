"""Write down a cell's gates one by one, to make a ``Circuit`` of them."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Protocol

import numpy as np

from twiqrnn.cells.circuit import Circuit
from twiqrnn.cells.quantum_gates import Evolution, Named, PauliSum, QuantumGate, Rotation, Unitary
from twiqrnn.cells.symbols import Recorder, is_symbolic, real
from twiqrnn.errors import InputError

MAX_GATES = 100_000


class GateWriter(Protocol):
    """What a built-in cell states its gates to: a ``CircuitWriter``, or PennyLane's queue.

    Attributes:
        math: The functions, such as ``math.arccos``, that suit this writer's ``x`` and ``theta``.
    """

    math: Any

    def rotate(self, word: str, angle: Any, wires: Sequence[Any]) -> Any:
        """exp(-i angle P / 2), for a Pauli word P such as ``Y`` or ``ZZ``."""

    def apply(self, name: str, wires: Sequence[Any]) -> Any:
        """One of ``NAMED_GATES``, such as ``CZ``."""

    def apply_matrix(self, matrix: np.ndarray, wires: Sequence[Any]) -> Any:
        """A fixed unitary."""

    def evolve(self, hamiltonian: PauliSum, time: Any, wires: Sequence[Any]) -> Any:
        """exp(-i time H). Unless the terms of H commute, it may not depend on x or theta."""


def all_commute(terms: PauliSum) -> bool:
    """Whether each two of the words differ on an even number of the wires that they share."""
    return all(
        sum(letter != other.get(wire, letter) for wire, letter in one.items()) % 2 == 0
        for (_, one), (_, other) in combinations(terms, 2)
    )


class CircuitWriter:
    """The ``GateWriter`` that makes a ``Circuit``. It needs no PennyLane.

    Attributes:
        arguments: The ``x``, ``theta``, ``memory`` and ``output`` to call the cell with. The first
            two hold symbols, so an angle that is computed from them arrives as its formula.
    """

    math: Any = np

    def __init__(
        self, n_memory: int, n_output: int, n_features: int, theta_shape: tuple[int, ...]
    ) -> None:
        self._recorder = Recorder()
        self._gates: list[QuantumGate] = []
        self._angles: dict[int, int] = {}  # For each node that is an angle, the angle's number.
        x = self._recorder.array("x", (n_features,))
        theta = self._recorder.array("theta", theta_shape)
        wires = list(range(n_memory + n_output))
        self.arguments = x, theta, wires[:n_memory], wires[n_memory:]

    def rotate(self, word: str, angle: Any, wires: Sequence[int]) -> None:
        node = self._recorder.symbol(angle).position
        number = self._angles.setdefault(node, len(self._angles))
        self._add(Rotation(wires=tuple(wires), word=word, angle=number))

    def apply(self, name: str, wires: Sequence[int]) -> None:
        self._add(Named(wires=tuple(wires), name=name))

    def apply_matrix(self, matrix: np.ndarray, wires: Sequence[int]) -> None:
        parts = {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()}
        self._add(Unitary(wires=tuple(wires), **parts))

    def evolve(self, hamiltonian: PauliSum, time: Any, wires: Sequence[int]) -> None:
        self.exponentiate([(time * c, word) for c, word in hamiltonian], wires)

    def exponentiate(self, terms: PauliSum, wires: Sequence[int]) -> None:
        """exp(-i Σ c P): a rotation for each word if they commute, or else one fixed gate."""
        if all_commute(terms):
            for c, word in terms:
                self.rotate("".join(word.values()), 2 * c, list(word))
        elif any(is_symbolic(c) for c, _ in terms):
            raise InputError(
                "a time evolution whose terms do not commute depends on x or theta, so it is not "
                "a product of rotations: write it with rotation gates, or with qml.TrotterProduct"
            )
        else:
            spelt = {"".join(word.get(w, "I") for w in wires): real(c) for c, word in terms}
            self._add(Evolution(wires=tuple(wires), terms=spelt))

    def _add(self, gate: QuantumGate) -> None:
        if len(self._gates) == MAX_GATES:
            raise InputError(f"the cell has over {MAX_GATES:,} gates, which is the limit")
        self._gates.append(gate)

    def finish(self) -> Circuit:
        """The gates so far, which must have used every feature of ``x``."""
        x, theta, memory, output = self.arguments
        circuit = Circuit(
            n_memory=len(memory),
            n_output=len(output),
            n_features=len(x),
            theta_shape=theta.shape,
            nodes=list(self._recorder.positions),
            angle_nodes=list(self._angles),
            gates=self._gates,
        )
        if unread := sorted(set(range(len(x))) - circuit.formulas.features):
            raise InputError(
                f"x has {len(x)} features, but the cell never encodes x{unread}: "
                "use a cell with more output wires or uploads, or fewer features"
            )
        return circuit
