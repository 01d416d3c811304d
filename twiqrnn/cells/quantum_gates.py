"""The four kinds of quantum gate in a ``Circuit``, as plain data.

Wires are numbered with the memory first. In a matrix, the gate's first wire is the most
significant bit. (Elsewhere in twiqrnn, a ``Gate`` is the time gate that sets the rates.)
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import scipy.linalg
from pydantic import Field, NonNegativeInt, model_validator

from twiqrnn.schemas import Settings

# A Hamiltonian Σ c P: each coefficient c with its Pauli word P, as in (0.5, {0: "Z", 2: "Z"}).
PauliSum = Sequence[tuple[Any, Mapping[Any, str]]]

_ROW_ENTRIES = {"I": (1, 1), "X": (1, 1), "Y": (-1j, 1j), "Z": (1, -1)}


def pauli_entries(word: str, wires: Sequence[int], n_wires: int) -> tuple[int, np.ndarray]:
    """A Pauli word as ``(flip, entries)``: row i is ``entries[i]`` in column ``i ^ flip``."""
    flip, entries, rows = 0, np.ones(2**n_wires, complex), np.arange(2**n_wires)
    for letter, wire in zip(word, wires, strict=True):
        bit = n_wires - 1 - wire
        flip |= (letter in "XY") << bit
        entries *= np.array(_ROW_ENTRIES[letter])[rows >> bit & 1]
    return flip, entries


def pauli_sum(terms: dict[str, float]) -> np.ndarray:
    """The matrix Σ c P, for words P of one length such as ``XIZ``."""
    n_wires = len(next(iter(terms)))
    matrix, rows = np.zeros((2**n_wires, 2**n_wires), complex), np.arange(2**n_wires)
    for word, coefficient in terms.items():
        flip, entries = pauli_entries(word, range(n_wires), n_wires)
        matrix[rows, rows ^ flip] += coefficient * entries
    return matrix


def _controlled(matrix: np.ndarray) -> np.ndarray:
    return scipy.linalg.block_diag(np.eye(len(matrix)), matrix)


_X, _Y, _Z = (pauli_sum({letter: 1}) for letter in "XYZ")
_SWAP = np.eye(4)[[0, 2, 1, 3]]

# The gates that keep their PennyLane names, which chips have or build cheaply.
NAMED_GATES = {
    "PauliX": _X,
    "PauliY": _Y,
    "PauliZ": _Z,
    "Hadamard": (_X + _Z) / np.sqrt(2),
    "S": np.diag([1, 1j]),
    "T": np.diag([1, np.exp(1j * np.pi / 4)]),
    "SX": np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2,
    "CNOT": _controlled(_X),
    "CY": _controlled(_Y),
    "CZ": _controlled(_Z),
    "SWAP": _SWAP,
    "ISWAP": _SWAP * np.array([1, 1j, 1j, 1]),
    "ECR": pauli_sum({"XI": 1, "YX": -1}) / np.sqrt(2),
    "Toffoli": _controlled(_controlled(_X)),
    "CSWAP": _controlled(_SWAP),
}


class _OnWires(Settings):
    wires: tuple[NonNegativeInt, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.wires)) != len(self.wires) or not self._fits():
            raise ValueError(f"not a valid gate on wires {self.wires}")
        return self

    def _fits(self) -> bool:
        raise NotImplementedError


class Rotation(_OnWires):
    """exp(-i φ P / 2) for a Pauli word P, where φ is the circuit's angle number ``angle``."""

    kind: Literal["rotation"] = "rotation"
    word: str = Field(pattern="^[XYZ]+$")
    angle: NonNegativeInt

    def _fits(self) -> bool:
        return len(self.word) == len(self.wires)


class Named(_OnWires):
    """One of ``NAMED_GATES``."""

    kind: Literal["named"] = "named"
    name: str

    def _fits(self) -> bool:
        return self.name in NAMED_GATES and len(self.matrix()) == 2 ** len(self.wires)

    def matrix(self) -> np.ndarray:
        """The gate's unitary."""
        return NAMED_GATES[self.name].astype(complex)


class Unitary(_OnWires):
    """A fixed unitary matrix."""

    kind: Literal["unitary"] = "unitary"
    real: list[list[float]]
    imag: list[list[float]]

    def _fits(self) -> bool:
        size, matrix = 2 ** len(self.wires), self.matrix()
        square = matrix.shape == (size, size)
        return square and np.allclose(matrix @ matrix.conj().T, np.eye(size), rtol=0, atol=1e-6)

    def matrix(self) -> np.ndarray:
        """The gate's unitary."""
        return np.array(self.real) + 1j * np.array(self.imag)


class Evolution(_OnWires):
    """exp(-i Σ c P) for fixed coefficients c of Pauli words P that need not commute."""

    kind: Literal["evolution"] = "evolution"
    terms: dict[Annotated[str, Field(pattern="^[IXYZ]+$")], float] = Field(min_length=1)

    def _fits(self) -> bool:
        return all(len(word) == len(self.wires) for word in self.terms)

    def matrix(self) -> np.ndarray:
        """The gate's unitary."""
        return scipy.linalg.expm(-1j * pauli_sum(self.terms))


FixedGate = Named | Unitary | Evolution
QuantumGate = Annotated[Rotation | FixedGate, Field(discriminator="kind")]
