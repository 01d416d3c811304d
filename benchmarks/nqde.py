"""NQDE's fast paths beside dopri5 with the adjoint, and beside jitted diffrax.

Run from the repository's root: ``python -m benchmarks.nqde``.
"""

import statistics
import time
from collections.abc import Callable, Iterator

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.timing import best_time, print_table, show_time
from twiqrnn.data.spirals import spirals
from twiqrnn.experiments.nqde_table import BATCH_SIZE, SpiralTrial
from twiqrnn.nqde import NQDE, Solver
from twiqrnn.nqde.model import Variant

SEEDS = (0, 1, 2)
LOOSE = 1e-4  # A relative error of the gradient that training would not notice.
# diffrax's solvers with their steps for each segment, cheapest first.
CANDIDATES = (("Heun", 1), ("Bosh3", 1), ("Tsit5", 1), ("Tsit5", 2))


def train_until_perfect(variant: Variant, method: str, seed: int) -> tuple[float, float, int]:
    """Seconds an epoch, and seconds and updates to 100% on fresh spirals. Tests are untimed."""
    trial = SpiralTrial(variant, Solver.model_validate({"method": method}), seed)
    updates, seconds = trial.updates(epochs=20), []
    while not seconds or trial.accuracy() < 1:
        start = time.perf_counter()
        next(updates)
        seconds.append(time.perf_counter() - start)
    return trial.batches * statistics.mean(seconds), sum(seconds), len(seconds)


def training_rows() -> Iterator[list[str]]:
    """Medians over the seeds."""
    fast, slow = (SpiralTrial("nqde1", Solver(method=m), 0) for m in ("knots", "dopri5"))
    np.testing.assert_allclose(next(fast.updates(1)), next(slow.updates(1)), rtol=0.02)
    train_until_perfect("unitary", "knots", 0)  # Loads the compiled loops.
    models: dict[str, tuple[Variant, str]] = {
        "Variant 1, dopri5 and the adjoint": ("nqde1", "dopri5"),
        "Variant 1, on the knots": ("nqde1", "knots"),
        "State-dependent": ("state-dependent", "knots"),
        "Unitary": ("unitary", "knots"),
    }
    medians = []
    for name, model in models.items():
        medians.append(np.median([train_until_perfect(*model, seed) for seed in SEEDS], axis=0))
        (epoch, total, updates), gains = medians[-1], medians[0] / medians[-1]
        yield [
            *(name, show_time(epoch), f"{gains[0]:.0f}×"),
            *(f"{updates:.0f}", show_time(total), f"{gains[1]:.0f}×"),
        ]


def diffrax_gradient(
    model: NQDE, path: np.ndarray, labels: np.ndarray, solver: str, substeps: int
) -> Callable[[], np.ndarray]:
    """The same loss and gradient, in real form, with every step kept for the backward pass."""
    steps = (path.shape[1] - 1) * substeps
    knots = jnp.asarray(path.swapaxes(0, 1), jnp.float32)
    parameters = [
        jnp.asarray(p.detach()[0]) for p in (model.dynamics.generators, model.dynamics.start)
    ]

    def loss(parameters: list[jax.Array], knots: jax.Array) -> jax.Array:
        packed, start = parameters
        real, imag = (packed + packed.mT) / 2, (packed - packed.mT) / 2
        generators, increments = jnp.block([[imag, real], [-real, imag]]), jnp.diff(knots, axis=0)

        def increment(t0: jax.Array, t1: jax.Array) -> jax.Array:
            return increments[(t0 / substeps).astype(int)] * (t1 - t0) / substeps

        class Term(diffrax.ControlTerm):
            def prod(self, field: jax.Array, dx: jax.Array) -> jax.Array:
                return (field * dx[:, :, None]).sum(axis=1)

        z = diffrax.diffeqsolve(
            Term(lambda t, z, _: jnp.einsum("kij,nj->nki", generators, z), increment),
            getattr(diffrax, solver)(),
            *(0.0, float(steps), 1.0),
            jnp.tile(start.T.ravel() / jnp.linalg.norm(start), (len(labels), 1)),
            max_steps=steps,
            adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=steps),
        ).ys[0]
        weights = (z**2).reshape(len(z), 2, 2, -1).sum(axis=(1, 3))
        return -jnp.log(weights[np.arange(len(z)), labels] / weights.sum(axis=1)).mean()

    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda: np.asarray(compiled(parameters, knots)[1][0])


def gradient_rows(steps: int) -> Iterator[list[str]]:
    """Against diffrax's cheapest fixed-step solver within LOOSE, and within twice our error."""
    points, times, labels = spirals(BATCH_SIZE, steps + 1, seed=0)
    path = np.dstack([np.broadcast_to(times, points.shape[:2]), points])
    model = NQDE(3, 2, base_point=False, seed=0)
    x, y = torch.from_numpy(path).float(), torch.from_numpy(labels)

    def ours() -> np.ndarray:
        loss = torch.nn.functional.nll_loss(model(x), y)
        return torch.autograd.grad(loss, [model.dynamics.generators, model.dynamics.start])[0][
            0
        ].numpy()

    model.double()
    reference = ours()
    model.float()

    def error(gradient: Callable[[], np.ndarray]) -> float:
        return float(np.linalg.norm(gradient() - reference) / np.linalg.norm(reference))

    reached, fast = error(ours), best_time(ours)
    assert reached < LOOSE
    goals = {"loose": LOOSE, "equal": min(2 * reached, LOOSE)}
    for solver, substeps in CANDIDATES:
        theirs = diffrax_gradient(model, path, labels, solver, substeps)
        missed = error(theirs)
        if met := [name for name, goal in goals.items() if missed <= goal]:
            slow = best_time(theirs)
            yield [
                *(f"{steps:,}", " and ".join(met), show_time(fast), f"{reached:.0e}"),
                *(
                    f"{solver} × {substeps}",
                    show_time(slow),
                    f"{missed:.0e}",
                    f"{slow / fast:.1f}×",
                ),
            ]
        if not (goals := {name: goal for name, goal in goals.items() if name not in met}):
            return


def main() -> None:
    torch.set_num_threads(1)
    print("Training on 128 spirals of 100 points, median of three seeds\n")
    header = ["Model", "Epoch", "Gain", "Updates to 100%", "Time to 100%", "Gain"]
    print_table(header, training_rows())
    print(f"Loss and gradient of the unitary model: {BATCH_SIZE} paths, C⁴, float32\n")
    header = ["Steps", "Accuracy", "twiqrnn", "Error", "diffrax solver", "diffrax", "Error", "Gain"]
    print_table(header, (row for steps in (100, 10_000) for row in gradient_rows(steps)))


if __name__ == "__main__":
    main()
