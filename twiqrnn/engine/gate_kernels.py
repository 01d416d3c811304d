"""Compiled loops that push the memory's basis states through a cell's gates, and back.

A state has shape ``(2**wires, 2, WIDTH)``: amplitude, real or imaginary part, and a lane for each
of several rows of angles. A table holds rows of operators as ``channel_kernels`` lays them out.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from twiqrnn.engine.simd import (
    WIDTH,
    aligned,
    dot,
    kernel,
    load,
    multiply_add,
    pair,
    put,
    splat,
    spread,
    store,
)

ROTATION, DIAGONAL, DENSE = 0, 1, 2


class CircuitArrays(NamedTuple):
    """A ``Circuit`` as numba can read it. The memory has ``d`` basis states.

    A row of ``gates`` is one of:

    - ``ROTATION``, angle number, mask of flipped bits, offset in ``values`` of -iP's entries;
    - ``DIAGONAL``, 0, 0, offset in ``values`` of the phases;
    - ``DENSE``, size, offset in ``orders`` of the amplitudes' order, offset in ``values`` of the
      matrix.
    """

    gates: np.ndarray
    values: np.ndarray
    orders: np.ndarray
    d: int
    n_outcomes: int


@kernel
def _rotate(psi: np.ndarray, flip: int, entries: np.ndarray, cos: Any, sin: Any) -> None:
    """ψ_i ← cos ψ_i + sin e_i ψ_(i ^ flip)."""
    if flip == 0:
        for i in range(len(psi)):
            (re, im), turn = pair(psi, i), sin * spread(entries, i)[1]
            put(psi, i, (cos * re - turn * im, cos * im + turn * re))
        return
    low = flip & -flip
    for k in range(len(psi) // 2):
        i = k + (k & -low)  # The k-th index that lacks the bit.
        j = i ^ flip
        a, b, (re, im) = pair(psi, i), pair(psi, j), spread(entries, i)
        re, im = sin * re, sin * im  # -iP is anti-Hermitian, so e_j = -e_i*.
        put(psi, i, multiply_add((cos * a[0], cos * a[1]), b, (re, im)))
        put(psi, j, (cos * b[0] - re * a[0] - im * a[1], cos * b[1] - re * a[1] + im * a[0]))


@kernel
def _apply_fixed(psi: np.ndarray, circuit: CircuitArrays, gate: int, sign: float) -> None:
    """Apply a fixed gate, or with a ``sign`` of -1 its inverse."""
    kind, size, order, offset = circuit.gates[gate]
    values, zero, flip = circuit.values[offset:], splat(0.0), splat(sign)
    if kind == DIAGONAL:
        for i in range(len(psi)):
            re, im = spread(values, i)
            put(psi, i, multiply_add((zero, zero), pair(psi, i), (re, flip * im)))
        return
    row, column = (size, 1) if sign > 0 else (1, size)
    block = aligned(2 * size * WIDTH)
    for start in range(order, order + len(psi), size):
        for c in range(size):  # The inverse is the transpose between two conjugations.
            re, im = pair(psi, circuit.orders[start + c])
            put(block, c, (re, flip * im))
        for i in range(0, size, 2):
            first = second = zero, zero
            for c in range(size):
                at, value = i * row + c * column, pair(block, c)
                first = multiply_add(first, value, spread(values, at))
                second = multiply_add(second, value, spread(values, at + row))
            put(psi, circuit.orders[start + i], (first[0], flip * first[1]))
            put(psi, circuit.orders[start + i + 1], (second[0], flip * second[1]))


@kernel
def _new_state(circuit: CircuitArrays) -> np.ndarray:
    size = circuit.d * circuit.n_outcomes
    return aligned(2 * size * WIDTH).reshape(size, 2, WIDTH)


@kernel
def _half_angles(angles: np.ndarray) -> np.ndarray:
    """The cosine and sine of half of each angle, for at most ``WIDTH`` rows."""
    rows, n = angles.shape
    out = aligned(2 * n * WIDTH)
    for row in range(rows):
        for k in range(n):
            at = 2 * k * WIDTH + row
            if row and angles[row, k] == angles[row - 1, k]:  # Most do not depend on the input.
                out[at], out[at + WIDTH] = out[at - 1], out[at + WIDTH - 1]
            else:
                out[at], out[at + WIDTH] = (
                    math.cos(angles[row, k] / 2),
                    math.sin(angles[row, k] / 2),
                )
    return out


@kernel
def _exchange(psi: np.ndarray, table: np.ndarray, b: int, to_table: bool) -> None:
    """Copy between the lanes of a state and column ``b`` of the table's rows."""
    rows, groups, d = table.shape[:3]
    n_outcomes = len(psi) // d
    for row in range(rows):
        for group in range(groups):
            for a in range(d):
                for lane in range(min(WIDTH, n_outcomes)):
                    i = np.uintp(a * n_outcomes + group * WIDTH + lane)
                    for part in range(2):
                        if to_table:
                            table[row, group, a, b, part, lane] = psi[i, part, row]
                        else:
                            psi[i, part, row] = table[row, group, a, b, part, lane]


@kernel
def simulate(circuit: CircuitArrays, angles: np.ndarray, table: np.ndarray) -> None:
    """Fill ``table`` with the Kraus operators for each row of ``angles``."""
    psi = _new_state(circuit)
    for first in range(0, len(angles), WIDTH):
        trig = _half_angles(angles[first : first + WIDTH])
        for b in range(circuit.d):
            psi[:] = 0
            put(psi, b * circuit.n_outcomes, (splat(1.0), splat(0.0)))
            for gate in range(len(circuit.gates)):
                kind, angle, flip, offset = circuit.gates[gate]
                if kind == ROTATION:
                    _rotate(psi, flip, circuit.values[offset:], *pair(trig, angle))
                else:
                    _apply_fixed(psi, circuit, gate, 1.0)
            _exchange(psi, table[first : first + WIDTH], b, True)


@kernel
def simulate_adjoint(
    circuit: CircuitArrays,
    angles: np.ndarray,
    table: np.ndarray,
    d_table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill ``out`` with the gradient in ``angles``, undoing gates instead of storing states."""
    psi, cotangent, zero = _new_state(circuit), _new_state(circuit), splat(0.0)
    for first in range(0, len(angles), WIDTH):
        rows = slice(first, first + WIDTH)
        trig, slopes = _half_angles(angles[rows]), aligned(angles.shape[1] * WIDTH)
        for b in range(circuit.d):
            _exchange(psi, table[rows], b, False)
            _exchange(cotangent, d_table[rows], b, False)
            for gate in range(len(circuit.gates) - 1, -1, -1):
                kind, angle, flip, offset = circuit.gates[gate]
                if kind != ROTATION:
                    _apply_fixed(psi, circuit, gate, -1.0)
                    _apply_fixed(cotangent, circuit, gate, -1.0)
                    continue
                entries, slope = circuit.values[offset:], load(slopes, angle)
                for i in range(len(psi)):
                    turned = multiply_add((zero, zero), pair(psi, i ^ flip), spread(entries, i))
                    slope = slope + dot(pair(cotangent, i), turned)
                store(slopes, angle, slope)
                cos, sin = pair(trig, angle)
                _rotate(psi, flip, entries, cos, zero - sin)
                _rotate(cotangent, flip, entries, cos, zero - sin)
        for row in range(first, min(first + WIDTH, len(angles))):
            for angle in range(angles.shape[1]):
                out[row, angle] = slopes[angle * WIDTH + row - first] / 2
