"""Loss and gradient of a layer of open qubits, beside the same exact step in jitted JAX.

Run from the repository's root: ``python -m benchmarks.open_nqde``. Times are CPU seconds, so
that JAX's threads neither help nor hinder it.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.timing import best_time, print_table, show_time
from twiqrnn.nqde.bloch import evolve, shares_of

SIZES = ((32, 100, 3, 64), (4, 1000, 3, 512))  # Cases, steps, channels and blocks.
Triple = Any  # x, y and z are arrays of their own, which XLA fuses best.


def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def turned(q: Any, v: Triple) -> Triple:
    """q v q*, for a quaternion whose squared norm is the share of v that is kept."""
    w, *u = q
    along, keep = 2 * sum(i * j for i, j in zip(u, v, strict=True)), w * w - sum(i * i for i in u)
    return tuple(
        keep * j + along * i + 2 * w * k for i, j, k in zip(u, v, cross(u, v), strict=True)
    )


def spiral(weights: Any, rates: Any, drive: Any, clock: Any) -> Any:
    """A step's quaternion, and its point of rest."""
    x, y, z = (drive @ weights[:, axis] for axis in range(3))
    g, square = clock[..., None] * rates, x * x + y * y + z * z
    angle, root, inverse = jnp.sqrt(square), jnp.exp(-g / 2), 1 / (square + g * g)
    sine = root * jnp.sin(angle / 2) / angle
    rest = (z * x + g * y) * inverse, (z * y - g * x) * inverse, (g * g + z * z) * inverse
    return (root * jnp.cos(angle / 2), sine * x, sine * y, sine * z), rest


def stepped(q: Any, rest: Triple, r: Triple) -> Triple:
    return jax.tree.map(jnp.add, rest, turned(q, jax.tree.map(jnp.subtract, r, rest)))


def read(r: Triple, head: Any) -> Any:
    """Linear in the states, or in their nine moments."""
    x, y, z = r
    terms = (x, y, z, x * x, y * y, z * z, y * z, z * x, x * y)
    return sum(row * term for row, term in zip(head, terms, strict=False)).sum(axis=-1)


def start(clock: Any, rates: Any) -> Triple:
    zeros = jnp.zeros((clock.shape[1], len(rates)))
    return zeros, zeros, zeros + 1


def whole_scan(weights: Any, rates: Any, head: Any, drive: Any, clock: Any, remat: bool) -> Any:
    """Everything inside ``lax.scan``. With ``remat`` it stores only the states."""

    def step(r: Triple, row: Any) -> Any:
        r = stepped(*spiral(weights, rates, *row), r)
        return r, read(r, head)

    return jax.lax.scan(
        jax.checkpoint(step) if remat else step, start(clock, rates), (drive, clock)
    )[1]


def short_scan(weights: Any, rates: Any, head: Any, drive: Any, clock: Any) -> Any:
    """Only the recurrence inside ``lax.scan``."""
    spirals = spiral(weights, rates, drive, clock)
    states = jax.lax.scan(lambda r, s: (stepped(*s, r),) * 2, start(clock, rates), spirals)[1]
    return read(states, head)


def associative(weights: Any, rates: Any, head: Any, drive: Any, clock: Any) -> Any:
    """A run of steps is a quaternion and an offset."""

    def joined(first: Any, second: Any) -> Any:
        ((a, *u), early), ((b, *v), late) = first, second
        w = a * b - sum(i * j for i, j in zip(u, v, strict=True))
        axis = (b * i + a * j + k for i, j, k in zip(u, v, cross(v, u), strict=True))
        return (w, *axis), jax.tree.map(jnp.add, turned(second[0], early), late)

    q, rest = spiral(weights, rates, drive, clock)
    q, offset = jax.lax.associative_scan(joined, (q, stepped(q, rest, (0.0, 0.0, 0.0))))
    return read(jax.tree.map(jnp.add, turned(q, (0.0, 0.0, 1.0)), offset), head)


FORMS: dict[str, Callable[..., Any]] = {
    "scan": partial(whole_scan, remat=False),
    "scan, recomputing": partial(whole_scan, remat=True),
    "scan of the recurrence alone": short_scan,
    "associative scan": associative,
}


def in_jax(form: Callable[..., Any], arrays: list[np.ndarray], pooled: bool) -> Callable[[], Any]:
    def loss(weights: Any, rates: Any, head: Any, drive: Any, clock: Any) -> Any:
        outputs = form(weights, rates, head, drive.swapaxes(0, 1), clock.T).T
        return jnp.mean(((outputs * clock).sum(1) / clock.sum(1) if pooled else outputs) ** 2)

    compiled, given = jax.jit(jax.value_and_grad(loss, range(5))), [*map(jnp.asarray, arrays)]
    return lambda: jax.tree.leaves(jax.block_until_ready(compiled(*given)))


def in_twiqrnn(arrays: list[np.ndarray], pooled: bool) -> Callable[[], Any]:
    weights, rates, head, drive, clock = given = [torch.tensor(a).requires_grad_() for a in arrays]

    def work() -> list[torch.Tensor]:
        out, _ = evolve(drive, weights, clock, rates, shares=shares_of(clock) if pooled else None)
        loss = (out.flatten(-2) @ head.flatten()).square().mean()
        return [loss.detach(), *torch.autograd.grad(loss, given)]

    return work


def row(cases: int, steps: int, channels: int, blocks: int, pooled: bool) -> list[str]:
    """The gradients are in the weights, the rates, the head, the drive and the clock."""
    rng, features = np.random.default_rng(0), 2 * channels + 1
    arrays = [
        rng.normal(0, 0.3, (features, 3, blocks)),
        np.geomspace(0.01, 1, blocks),
        rng.normal(0, blocks**-0.5, (9 if pooled else 3, blocks)),
        rng.normal(size=(cases, steps, features)),
        rng.uniform(0.5, 1.5, (cases, steps)),
    ]
    arrays = [array.astype(np.float32) for array in arrays]
    ours, times = in_twiqrnn(arrays, pooled), {}
    for name, form in FORMS.items():
        theirs = in_jax(form, arrays, pooled)
        for a, b in zip(map(np.asarray, ours()), map(np.asarray, theirs()), strict=True):
            assert np.linalg.norm(a - b) < 1e-3 * np.linalg.norm(b), name
        times[name] = best_time(theirs, clock=time.process_time)
    fast = best_time(ours, clock=time.process_time)
    return [
        *(f"{cases} × {steps:,} × {blocks:,}", "Pooled" if pooled else "Each step"),
        *map(show_time, (fast, *times.values())),
        f"{min(times.values()) / fast:.1f}×",
    ]


def rows() -> Iterator[list[str]]:
    return (row(*size, pooled) for size in SIZES for pooled in (True, False))


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_table(["Cases × steps × blocks", "Output", "twiqrnn", *FORMS, "Gain"], rows())
