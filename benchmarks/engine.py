"""Loss plus gradient through ``twiqrnn.outcome_probs``, in float64, beside its peers."""

import itertools
import time

import autograd
import numpy as np
import torch

import twiqrnn
from benchmarks import engine_peers as peers
from benchmarks.timing import best_time, print_table, show_time


def with_torch(cell, x, rate, head):
    x, rate, head = map(torch.from_numpy, (x, rate, head))

    def evaluate(theta):
        theta = torch.from_numpy(theta).requires_grad_()
        loss = (twiqrnn.outcome_probs(cell, theta, x, rate) @ head).square().mean()
        loss.backward()
        return loss.item(), theta.grad.numpy()

    return evaluate


def with_autograd(cell, x, rate, head):
    return autograd.value_and_grad(
        lambda theta: autograd.numpy.mean((twiqrnn.outcome_probs(cell, theta, x, rate) @ head) ** 2)
    )


def jax_scans(*problem):
    return [peers.jax_scan(*problem, *flags) for flags in itertools.product([0, 1], repeat=2)]


PEERS = {
    "JAX scan": jax_scans,
    "tensorcircuit-ng": lambda *problem: [peers.tensorcircuit_scan(*problem)],
    "default.mixed": lambda *problem: [peers.default_mixed(*problem)],
}
CASES = [  # Memory qubits, sequences, steps, and the peers.
    (3, 1, 200, PEERS),
    (3, 64, 200, ["JAX scan"]),
    (3, 1, 10_000, ["JAX scan"]),
    (5, 16, 200, ["JAX scan"]),
]


def timed(evaluate, theta, expected=None):
    """Seconds for a warm call and for the first one, and the values, which must be as expected."""
    start = time.perf_counter()
    values = evaluate(theta)
    first = time.perf_counter() - start
    for value, wanted in zip(values, expected or values, strict=True):
        np.testing.assert_allclose(value, wanted, rtol=0, atol=1e-10)
    return best_time(lambda: evaluate(theta)), first, values


def rows():
    rng = np.random.default_rng(0)
    for n_memory, batch, steps, names in CASES:
        cell = twiqrnn.IsingCell(n_memory, 3)
        x, rate = rng.uniform(-1, 1, (batch, steps, 1)), rng.uniform(0, 1, (batch, steps))
        problem, theta = (cell, x, rate, rng.normal(size=8)), cell.initial_theta(rng)
        ours, first, values = timed(with_torch(*problem), theta)
        other = timed(with_autograd(*problem), theta, values)[0]
        for name in names:
            peer, peer_first = min(timed(f, theta, values)[:2] for f in PEERS[name](*problem))
            yield [
                f"{n_memory}+3, {batch} × {steps:,}",
                *map(show_time, (ours, other)),
                name,
                show_time(peer),
                f"{peer / ours:,.1f}×",
                f"{show_time(first)} / {show_time(peer_first)}",
            ]


if __name__ == "__main__":
    header = ["Qubits, batch × steps", "torch", "autograd", "Peer", "Its time", "Speed-up"]
    print_table([*header, "First call, ours / peer"], rows())
