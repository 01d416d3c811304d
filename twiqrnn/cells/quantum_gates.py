"""The four kinds of quantum gate in a ``Circuit``, as plain data.

Wires are numbered with the memory first. In a matrix, the gate's first wire is the most
significant bit. (Elsewhere in twiqrnn, a ``Gate`` is the time gate that sets the rates.)
"""

import functools
from typing import Annotated, Literal, Self

import numpy as np
import scipy.linalg
from pydantic import Field, NonNegativeInt, model_validator

from twiqrnn.config import Settings

_PAULI = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
_SWAP = np.eye(4)[[0, 2, 1, 3]]


def pauli_matrix(word: str) -> np.ndarray:
    """The matrix of a Pauli word such as ``XIZ``."""
    return functools.reduce(np.kron, (_PAULI[letter] for letter in word))


def _controlled(matrix: np.ndarray) -> np.ndarray:
    return scipy.linalg.block_diag(np.eye(len(matrix)), matrix)


# The gates that keep their PennyLane names, which chips have or build cheaply.
NAMED_GATES = {
    "PauliX": _PAULI["X"],
    "PauliY": _PAULI["Y"],
    "PauliZ": _PAULI["Z"],
    "Hadamard": (_PAULI["X"] + _PAULI["Z"]) / np.sqrt(2),
    "S": np.diag([1, 1j]),
    "T": np.diag([1, np.exp(1j * np.pi / 4)]),
    "SX": np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2,
    "CNOT": _controlled(_PAULI["X"]),
    "CY": _controlled(_PAULI["Y"]),
    "CZ": _controlled(_PAULI["Z"]),
    "SWAP": _SWAP,
    "ISWAP": _SWAP * np.array([1, 1j, 1j, 1]),
    "ECR": (pauli_matrix("XI") - pauli_matrix("YX")) / np.sqrt(2),
    "Toffoli": _controlled(_controlled(_PAULI["X"])),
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
        hamiltonian = sum(c * pauli_matrix(word) for word, c in self.terms.items())
        return scipy.linalg.expm(-1j * hamiltonian)


FixedGate = Named | Unitary | Evolution
QuantumGate = Annotated[Rotation | FixedGate, Field(discriminator="kind")]
