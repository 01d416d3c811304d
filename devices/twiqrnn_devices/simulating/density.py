"""A density matrix as the vector of its Pauli words' means, and the channels that act on it.

See :mod:`transfer` for the convention. The vector is flat, with ``4**n_qubits`` entries.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from twiqrnn_devices.simulating import transfer

MAX_TRANSFER_QUBITS = 2
_IDENTITY = np.eye(4)


class LocalMap(NamedTuple):
    """A channel on a few qubits.

    Attributes:
        matrix: Its transfer matrix. On over ``MAX_TRANSFER_QUBITS`` that would be too large, and
            this is the unitary. It may be a stack, with one for each repeat of a run of gates.
    """

    matrix: np.ndarray
    qubits: tuple[int, ...]


def ground(n_qubits: int) -> np.ndarray:
    """Every qubit in |0⟩."""
    return functools.reduce(np.kron, [transfer.GROUND] * n_qubits, np.ones(1))


def fused(maps: Iterable[LocalMap]) -> list[LocalMap]:
    """The same channel in fewer maps: each one-qubit map joins the two-qubit map after it."""
    result: list[LocalMap] = []
    waiting: dict[int, np.ndarray] = {}
    for matrix, qubits in maps:
        if len(qubits) == 1:
            before = waiting.get(qubits[0])
            waiting[qubits[0]] = matrix if before is None else matrix @ before
        elif len(qubits) == 2:
            if qubits[0] > qubits[1]:
                matrix, qubits = transfer.swapped(matrix), qubits[::-1]
            low, high = (waiting.pop(qubit, _IDENTITY) for qubit in qubits)
            matrix = matrix @ transfer.kron(high, low)
            if result and result[-1].qubits == qubits:
                matrix = matrix @ result.pop().matrix
            result.append(LocalMap(matrix, qubits))
        else:
            result += [LocalMap(waiting.pop(q), (q,)) for q in qubits if q in waiting]
            result.append(LocalMap(matrix, qubits))
    return result + [LocalMap(matrix, (qubit,)) for qubit, matrix in waiting.items()]


def apply(matrix: np.ndarray, qubits: tuple[int, ...], state: np.ndarray) -> np.ndarray:
    """The state after a :class:`LocalMap`."""
    if len(qubits) > MAX_TRANSFER_QUBITS:
        return _conjugated(matrix, qubits, state)
    if qubits[-1] - qubits[0] != len(qubits) - 1:
        return _on_digits(matrix, qubits, state, base=4)
    # Neighbours are one axis of the state as it lies in memory, so nothing has to be moved.
    if qubits[0] == 0:
        return (state.reshape(-1, len(matrix)) @ matrix.T).ravel()
    return (matrix @ state.reshape(-1, len(matrix), 4 ** qubits[0])).ravel()


def probabilities(
    state: np.ndarray, qubits: Sequence[int], misreads: Sequence[np.ndarray]
) -> np.ndarray:
    """How often ``qubits`` read each outcome, with one axis for each.

    ``misreads`` holds the probabilities ``[true, read]`` of every qubit of the state.
    """
    words = np.zeros(1, int)  # Those with I or Z on these qubits, and I on the others.
    for qubit in qubits:
        words = np.add.outer(words, [0, 3 * 4**qubit])
    table = state[words]
    for qubit in qubits:  # Each product moves the first axis to the end.
        table = table.reshape(2, -1).T @ (transfer.POPULATIONS[:, ::3].T @ misreads[qubit])
    return table.clip(min=0).reshape([2] * len(qubits))  # Rounding may leave a zero below 0.


def _on_digits(
    matrix: np.ndarray, digits: Sequence[int], state: np.ndarray, *, base: int
) -> np.ndarray:
    """Multiply by ``matrix`` along some digits of the state's index, written in ``base``."""
    shape, forth, back = _axes(state.size, tuple(digits), base)
    moved = state.reshape(shape).transpose(forth).reshape(len(matrix), -1)
    return (matrix @ moved).reshape(shape).transpose(back).ravel()


@functools.cache
def _axes(size: int, digits: tuple[int, ...], base: int) -> tuple[list[int], ...]:
    """One axis for each digit, the order that puts ``digits`` first, and its inverse."""
    count = round(math.log(size, base))
    first = [count - 1 - digit for digit in reversed(digits)]
    order = first + [axis for axis in range(count) if axis not in first]
    return [base] * count, order, np.argsort(order).tolist()


def _conjugated(unitary: np.ndarray, qubits: tuple[int, ...], state: np.ndarray) -> np.ndarray:
    """U ρ U†, for which each qubit's four means become the entries ``[row, column]`` of ρ."""
    words = transfer.pauli_words(1)
    for qubit in qubits:
        state = apply(words.T / 2, (qubit,), state)
    state = _on_digits(unitary, [2 * qubit + 1 for qubit in qubits], state, base=2)
    state = _on_digits(unitary.conj(), [2 * qubit for qubit in qubits], state, base=2)
    for qubit in qubits:
        state = apply(words.conj(), (qubit,), state)
    return state.real.copy()
