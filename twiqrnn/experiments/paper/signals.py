"""The signals and tasks of Nikoloska et al., arXiv:2301.08173, section 5.1."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from twiqrnn.errors import InputError, checked_choice

ROWS = 200
TRAINING_ROWS = 50
READINGS = ("row", "sample")
SPIN_STEP = 1 / 20
_PAULIS: dict[str, np.ndarray] = {
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}


@dataclass(frozen=True)
class WarpedSignal:
    """A warped series with its targets. Each array has one value per row.

    Attributes:
        x: The input.
        y: The target.
        rate: The true dc/dt over each row, in steps of the unwarped signal.
    """

    x: np.ndarray
    y: np.ndarray
    rate: np.ndarray


def cosine(t: ArrayLike) -> np.ndarray:
    """Eq. 20: (cos(πt/5) + 1) / 2."""
    return (np.cos(np.pi * np.asarray(t) / 5) + 1) / 2


def cosine_task(a: float, reading: str = "row", rows: int = ROWS) -> WarpedSignal:
    """Remember the last value of a cosine under c(t) = a t, which holds each sample 1/a rows.

    Args:
        a: The reciprocal of a whole number.
        reading: The target: the previous ``row``, or the previous distinct ``sample``.
        rows: The length.
    """
    if not (0 < a <= 1 and abs(round(1 / a) * a - 1) < 1e-9):
        raise InputError(f"a must be the reciprocal of a whole number, got {a}")
    hold = round(1 / a)
    back = 1 if checked_choice("reading", reading, READINGS) == "row" else hold
    t = np.arange(rows)
    return WarpedSignal(cosine(t // hold + 1), cosine((t - back) // hold + 1), np.full(rows, a))


def _on(spin: int, letter: str) -> np.ndarray:
    return np.kron(np.kron(np.eye(2**spin), _PAULIS[letter]), np.eye(2 ** (2 - spin)))


def _liouvillian() -> np.ndarray:
    """Eq. 21 as a matrix on the rows of σ laid end to end, where A σ B is (A ⊗ Bᵀ) σ."""
    bonds = sum(_on(k, letter) @ _on(k + 1, letter) for k in range(2) for letter in "XYZ")
    hamiltonian = -np.pi * sum(_on(k, "Z") for k in range(3)) - 0.05 * np.pi * bonds
    jumps = [np.sqrt(0.0002) * (_on(k, "X") + _on(k, "Y")) for k in range(3)]
    drift = -1j * hamiltonian - sum(jump.conj().T @ jump for jump in jumps) / 2
    one = np.eye(8)
    recycled = sum(np.kron(jump, jump.conj()) for jump in jumps)
    return np.kron(drift, one) + np.kron(one, np.conj(drift)) + recycled


def spin(times: ArrayLike, observable: str = "X") -> np.ndarray:
    """A Pauli expectation of the first of three dissipating spins (eqs. 21-22), from |+++⟩.

    The paper names ⟨Z_1⟩, which is zero at all times, so the default is ⟨X_1⟩.
    """
    measured = _on(0, checked_choice("observable", observable, _PAULIS)).T.ravel()
    generator, state, values = _liouvillian(), np.full(64, 1 / 8), []
    for interval in np.diff(np.asarray(times, float), prepend=0):
        state = scipy.linalg.expm(interval * generator) @ state
        values.append((measured @ state).real)
    return np.array(values)


@functools.cache
def spin_task(rows: int = ROWS) -> WarpedSignal:
    """Predict the next value of ⟨X_1⟩ under c(t) = √t: row k is the spins at time √(k/20)."""
    times = np.sqrt(SPIN_STEP * np.arange(rows + 2))
    values = spin(times[1:])
    return WarpedSignal(values[:-1], values[1:], np.diff(times[:-1]) / SPIN_STEP)
