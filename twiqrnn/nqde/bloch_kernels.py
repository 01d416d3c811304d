"""Compiled loops for qubits that turn and forget, and for their adjoint.

Over one step a Bloch vector obeys dr/du = a × r + g (ẑ - r), for u from 0 to 1. It spirals in
towards the point of rest r* = (g² ẑ + g a × ẑ + a_z a) / (g² + |a|²), so the step is exactly

    r ← r - m v + S a × v + C a × (a × v),    v = r - r*,

with m = 1 - e⁻ᵍ, S = e⁻ᵍ sin|a| / |a| and C = e⁻ᵍ (1 - cos|a|) / |a|². All three keep their
relative precision near a = g = 0, where r* has no limit.

A *tile* is the qubits that fill one vector, and a *span* is the steps between two checkpoints.
The loops take one tile through one span at a time. Triples of vectors are x, y and z.
"""

import math
from typing import Any

import numpy as np

from twiqrnn.compiling import compiler
from twiqrnn.engine.simd import (
    WIDTH,
    aligned,
    kernel,
    larger,
    load,
    nearest_whole,
    polynomial,
    power_of_two,
    splat,
    sqrt,
    store,
    total,
)

MOMENTS = ("X", "Y", "Z", "XX", "YY", "ZZ", "YZ", "ZX", "XY")
ROWS = 4  # Of a product, at a time. A span is a multiple of it.
_inlined = compiler(forceinline=True, error_model="numpy")

_SINE = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11)]
_COSINE = [(-1) ** n * math.pi ** (2 * n) / math.factorial(2 * n) for n in range(11)]
_sine_over_f = polynomial(_SINE, 7)  # Of πf, as polynomials in f², for |f| ≤ ½.
_cosine = polynomial(_COSINE, 7)
_growth_over_f = polynomial([math.log(2) ** n / math.factorial(n) for n in range(1, 14)], 7)


@_inlined
def _get(array: np.ndarray, first: int, stride: int = 1) -> Any:
    return load(array, first), load(array, first + stride), load(array, first + 2 * stride)


@_inlined
def _put(array: np.ndarray, first: int, r: Any, stride: int = 1) -> None:
    store(array, first, r[0])
    store(array, first + stride, r[1])
    store(array, first + 2 * stride, r[2])


@_inlined
def _plus(r: Any, factor: Any, v: Any) -> Any:
    return r[0] + factor * v[0], r[1] + factor * v[1], r[2] + factor * v[2]


@_inlined
def _times(factor: Any, v: Any) -> Any:
    return factor * v[0], factor * v[1], factor * v[2]


@_inlined
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_inlined
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_inlined
def _scratch(vectors: int, like: np.ndarray) -> np.ndarray:
    return aligned(vectors * WIDTH).view(like.dtype)


@_inlined
def _least(like: np.ndarray) -> float:
    """Added to g and |a|, it is lost in rounding, and nothing is divided by zero."""
    return 1e-14 if like.itemsize == 4 else 1e-30


@kernel
def _product(
    matrix: np.ndarray, triples: np.ndarray, rows: int, columns: int, out: np.ndarray, add: bool
) -> None:
    """Triple i of ``out`` becomes, or gains, Σⱼ matrix[i, j] triples[j]. Rows come in fours."""
    zero = splat(matrix.dtype.type(0))
    for i in range(0, rows, ROWS):
        a = b = c = d = (zero, zero, zero)
        if add:
            a, b = _get(out, 3 * i), _get(out, 3 * i + 3)
            c, d = _get(out, 3 * i + 6), _get(out, 3 * i + 9)
        for j in range(columns):
            triple = _get(triples, 3 * j)
            a = _plus(a, matrix[np.uintp(i), np.uintp(j)], triple)
            b = _plus(b, matrix[np.uintp(i + 1), np.uintp(j)], triple)
            c = _plus(c, matrix[np.uintp(i + 2), np.uintp(j)], triple)
            d = _plus(d, matrix[np.uintp(i + 3), np.uintp(j)], triple)
        _put(out, 3 * i, a)
        _put(out, 3 * i + 3, b)
        _put(out, 3 * i + 6, c)
        _put(out, 3 * i + 9, d)


@kernel
def _coefficients(axes: np.ndarray, clock: np.ndarray, rate: Any, out: np.ndarray) -> None:
    """(m, S, C) of each step. Short loops let the processor overlap many steps."""
    for t in range(len(clock)):
        a = _get(axes, 3 * t)
        angle = sqrt(_dot(a, a) + _least(clock) ** 2)
        store(out, 3 * t + 1, angle * (0.5 / math.pi))
        store(out, 3 * t + 2, 1.0 / angle)
        halvings = larger((rate * clock[t] + _least(clock)) * (-1 / math.log(2)), -60.0)
        whole = nearest_whole(halvings)
        f, scale = halvings - whole, power_of_two(whole)
        store(out, 3 * t, (1.0 - scale) - (scale * f) * _growth_over_f(f))
    for t in range(len(clock)):
        lost, turns, inverse = _get(out, 3 * t)
        f = turns - nearest_whole(turns)  # Half the angle is πf, give or take a sign that cancels.
        sine = (f * inverse) * _sine_over_f(f * f)
        both = (2.0 - 2.0 * lost) * sine
        store(out, 3 * t + 1, both * _cosine(f * f))
        store(out, 3 * t + 2, both * sine)


@_inlined
def _rest(a: Any, g: Any) -> Any:
    """r*, and the reciprocal of its denominator."""
    along = g * g + a[2] * a[2]
    inverse = 1.0 / (along + a[0] * a[0] + a[1] * a[1])
    return _times(inverse, (a[2] * a[0] + g * a[1], a[2] * a[1] - g * a[0], along)), inverse


@kernel
def _advance(
    axes: np.ndarray, clock: np.ndarray, rate: Any, coefficients: np.ndarray, states: np.ndarray
) -> None:
    """From the first triple of ``states``, fill in one more for each step."""
    r = _get(states, 0)
    for t in range(len(clock)):
        a, (lost, sine, versine) = _get(axes, 3 * t), _get(coefficients, 3 * t)
        v = _plus(r, -1.0, _rest(a, rate * clock[t] + _least(clock))[0])
        p = _cross(a, v)
        r = _plus(_plus(_plus(r, 0.0 - lost, v), sine, p), versine, _cross(a, p))
        if clock.itemsize == 4 and t % 32 == 31:  # Rounding must not carry it out of the ball.
            r = _times(1.0 / sqrt(larger(_dot(r, r), 1.0)), r)
        _put(states, 3 * t + 3, r)


@_inlined
def _pool(states: np.ndarray, shares: np.ndarray, out: np.ndarray, tile: int, tiles: int) -> None:
    zero = splat(shares.dtype.type(0))
    means = squares = products = (zero, zero, zero)
    for t in range(len(shares)):
        x, y, z = r = _get(states, 3 * t + 3)
        u, v, w = _times(shares[t], r)
        means = means[0] + u, means[1] + v, means[2] + w
        squares = squares[0] + u * x, squares[1] + v * y, squares[2] + w * z
        products = products[0] + v * z, products[1] + w * x, products[2] + u * y
    for n, sums in enumerate((means, squares, products)):
        place = 3 * n * tiles + tile
        _put(out, place, _plus(_get(out, place, tiles), 1.0, sums), tiles)


@kernel
def scan(
    drive: np.ndarray,
    clock: np.ndarray,
    shares: np.ndarray,
    lengths: np.ndarray,
    checkpoints: np.ndarray,
    out: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
    span: int,
) -> None:
    """Evolve each case from its first checkpoint, and fill in the others and ``out``.

    Args:
        drive: ``(cases, steps, features)``.
        clock: ``(cases, steps)``.
        shares: Each step's weight in the moments, ``(cases, steps)``; or ``(cases, 0)``.
        lengths: Steps in use, ``(cases,)``.
        checkpoints: ``(cases, spans + 1, 3, blocks)``. The last is the final state.
        out: Zeros for the moments, ``(cases, 3, 3, blocks)``. With no shares, room for the
            states, ``(cases, steps, 3, blocks)``.
        weights: ``(tiles, features, 3, lanes)``.
        rates: ``(blocks,)``.
        span: Steps between checkpoints.
    """
    steps, features, tiles = drive.shape[1], drive.shape[2], len(weights)
    axes, coefficients = _scratch(3 * span, drive), _scratch(3 * span, drive)
    states, rows = _scratch(3 * span + 3, drive), np.zeros((span, features), drive.dtype)
    for case in range(len(drive)):
        saved, result = checkpoints[case], out[case]
        for number in range(len(saved) - 1):
            first = number * span
            count = max(0, min(span, lengths[case] - first))
            _copy(drive[case, first : first + count], rows)
            ticks, parts = clock[case, first : first + count], shares[case, first : first + count]
            for tile in range(tiles):
                rate = load(rates, tile)
                _put(states, 0, _get(saved, 3 * number * tiles + tile, tiles))
                _product(rows, weights[tile], count, features, axes, False)
                _coefficients(axes, ticks, rate, coefficients)
                _advance(axes, ticks, rate, coefficients, states)
                _put(saved, 3 * (number + 1) * tiles + tile, _get(states, 3 * count), tiles)
                if shares.size:
                    _pool(states, parts, result, tile, tiles)
                    continue
                for t in range(min(span, steps - first)):
                    r = _get(states, 3 * min(t + 1, count))
                    _put(result, 3 * (first + t) * tiles + tile, r, tiles)


@_inlined
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            out[i, j] = source[i, j]


@_inlined
def _pool_adjoint(
    states: np.ndarray,
    shares: np.ndarray,
    d_moments: np.ndarray,
    tile: int,
    tiles: int,
    d_states: np.ndarray,
    d_shares: np.ndarray,
) -> None:
    linear = _get(d_moments, tile, tiles)
    xx, yy, zz = _times(2.0, _get(d_moments, 3 * tiles + tile, tiles))
    yz, zx, xy = _get(d_moments, 6 * tiles + tile, tiles)
    for t in range(len(shares)):
        x, y, z = r = _get(states, 3 * t + 3)
        slope = _plus(_plus(_plus(linear, x, (xx, xy, zx)), y, (xy, yy, yz)), z, (zx, yz, zz))
        _put(d_states, 3 * t, _times(shares[t], slope))
        store(d_shares, t, load(d_shares, t) + 0.5 * _dot(r, _plus(slope, 1.0, linear)))


@kernel
def _retreat(
    axes: np.ndarray, count: int, coefficients: np.ndarray, d_states: np.ndarray, carried: Any
) -> Any:
    """Add to each step's ``d_states`` what later steps owe it, and return the start's."""
    for t in range(count - 1, -1, -1):
        a, (lost, sine, versine) = _get(axes, 3 * t), _get(coefficients, 3 * t)
        d_r = _plus(carried, 1.0, _get(d_states, 3 * t))
        _put(d_states, 3 * t, d_r)
        p = _cross(d_r, a)
        carried = _plus(_plus(_times(1.0 - lost, d_r), sine, p), versine, _cross(p, a))
    return carried


@kernel
def _step_adjoints(
    axes: np.ndarray,
    clock: np.ndarray,
    rate: Any,
    coefficients: np.ndarray,
    states: np.ndarray,
    d_states: np.ndarray,
    d_clock: np.ndarray,
) -> Any:
    """Overwrite each a by its gradient, add to ``d_clock``, and return the rate's gradient."""
    d_rate = splat(clock.dtype.type(0))
    for t in range(len(clock)):
        a, (lost, sine, versine) = _get(axes, 3 * t), _get(coefficients, 3 * t)
        g, square = rate * clock[t] + _least(clock), _dot(a, a) + _least(clock) ** 2
        rest, inverse = _rest(a, g)
        v, d_r = _plus(_get(states, 3 * t), -1.0, rest), _get(d_states, 3 * t)
        p, turned = _cross(a, v), _cross(d_r, a)
        d_sine, d_versine, kept = _dot(d_r, p), _dot(turned, p), 1.0 - lost
        d_p = _plus(_times(sine, d_r), versine, turned)
        d_top = _times(inverse, _plus(_cross(a, d_p), lost, d_r))  # Of the numerator of r*.
        d_bottom = -2.0 * _dot(d_top, rest)
        radial = d_sine * (kept - versine * square - sine) + d_versine * (sine - 2.0 * versine)
        d_a = _plus(_plus(_cross(v, d_p), versine, _cross(p, d_r)), radial / square + d_bottom, a)
        x, y, z = d_top
        through_rest = x * a[2] - y * g, x * g + y * a[2], x * a[0] + y * a[1] + 2.0 * z * a[2]
        _put(axes, 3 * t, _plus(d_a, 1.0, through_rest))
        d_g = g * (d_bottom + 2.0 * z) + x * a[1] - y * a[0]
        d_g = d_g - kept * _dot(d_r, v) - sine * d_sine - versine * d_versine
        d_rate = d_rate + d_g * clock[t]
        store(d_clock, t, load(d_clock, t) + d_g * rate)
    return d_rate


@_inlined
def _drive_adjoint(weights: np.ndarray, d_axes: np.ndarray, count: int, out: np.ndarray) -> None:
    features = len(weights)
    for t in range(count):
        x, y, z = _get(d_axes, 3 * t)
        for k in range(features):
            u, v, w = _get(weights, 3 * k)
            store(out, t * features + k, load(out, t * features + k) + u * x + v * y + w * z)


@_inlined
def _drain(vectors: np.ndarray, out: np.ndarray) -> None:
    """Move the sum of each vector's lanes to ``out``."""
    for n in range(len(out)):
        out[n] = total(load(vectors, n))
        store(vectors, n, splat(out.dtype.type(0)))


@kernel
def adjoint(
    drive: np.ndarray,
    clock: np.ndarray,
    shares: np.ndarray,
    lengths: np.ndarray,
    checkpoints: np.ndarray,
    d_out: np.ndarray,
    d_state: np.ndarray,
    d_drive: np.ndarray,
    d_clock: np.ndarray,
    d_shares: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
    span: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `scan`, whose states it recomputes from the checkpoints.

    ``d_state`` goes from the final state's gradient to the first's. ``d_drive``, ``d_clock`` and
    ``d_shares`` start as zeros; a ``d_drive`` with no steps is not computed.

    Returns:
        The gradients of ``weights`` and ``rates``.
    """
    steps, features, tiles = drive.shape[1], drive.shape[2], len(weights)
    padded = -(-features // ROWS) * ROWS
    d_weights = _scratch(tiles * padded * 3, drive).reshape(tiles, padded, 3, -1)
    d_rates, rows = np.zeros_like(rates), np.zeros((span, padded), drive.dtype)
    axes, coefficients = _scratch(3 * span, drive), _scratch(3 * span, drive)
    states, d_states = _scratch(3 * span + 3, drive), _scratch(3 * span, drive)
    d_ticks, d_parts = _scratch(span, drive), _scratch(span, drive)
    d_rows = _scratch(span * features if d_drive.size else 0, drive)
    for case in range(len(drive)):
        saved, given, carried = checkpoints[case], d_out[case], d_state[case]
        for number in range(len(saved) - 2, -1, -1):
            first = number * span
            count = max(0, min(span, lengths[case] - first))
            used = slice(first, first + count)
            _copy(drive[case, used], rows)
            ticks, parts = clock[case, used], shares[case, used]
            for tile in range(tiles):
                rate, d_r = load(rates, tile), _get(carried, tile, tiles)
                _put(states, 0, _get(saved, 3 * number * tiles + tile, tiles))
                _product(rows, weights[tile], count, features, axes, False)
                _coefficients(axes, ticks, rate, coefficients)
                _advance(axes, ticks, rate, coefficients, states)
                if shares.size:
                    _pool_adjoint(states, parts, given, tile, tiles, d_states, d_parts)
                else:
                    for t in range(min(span, steps - first)):
                        d_step = _get(given, 3 * (first + t) * tiles + tile, tiles)
                        if t < count:
                            _put(d_states, 3 * t, d_step)
                        else:
                            d_r = _plus(d_r, 1.0, d_step)
                _put(carried, tile, _retreat(axes, count, coefficients, d_states, d_r), tiles)
                d_rate = _step_adjoints(axes, ticks, rate, coefficients, states, d_states, d_ticks)
                store(d_rates, tile, load(d_rates, tile) + d_rate)
                _product(rows.T, axes, features, count, d_weights[tile], True)
                if d_drive.size:
                    _drive_adjoint(weights[tile], axes, count, d_rows)
            _drain(d_ticks, d_clock[case, used])
            _drain(d_parts, d_shares[case, used])
            _drain(d_rows, d_drive[case].reshape(-1)[first * features : (first + count) * features])
    return d_weights[:, :features], d_rates
