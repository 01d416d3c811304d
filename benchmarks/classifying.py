"""What fitting `NQDEClassifier` costs as the steps, the cases and the classes grow.

Each fit has a process of its own, so that its peak memory can be read. The last column shows what
the training adds.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.timing import print_table
from twiqrnn.nqde import NQDEClassifier

# Cases, steps and classes.
SIZES = [(104, 2000, 52), (5000, 50, 5), (50_000, 50, 5), (500, 50, 50), (5000, 50, 500)]


def hidden_shapes(cases: int, steps: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """White noise, with the class's shape added at a random place. A shape is a third of a case."""
    rng, labels, width = np.random.default_rng(seed), np.arange(cases) % classes, steps // 3
    knots = np.random.default_rng(0).normal(0, 1.5, (classes, 16))
    shapes = np.array([np.interp(np.linspace(0, 15, width), range(16), row) for row in knots])
    x = rng.normal(size=(cases, steps))
    places = rng.integers(steps - width, size=(cases, 1)) + np.arange(width)
    x[np.arange(cases)[:, None], places] += shapes[labels]
    return x, labels


def measured(cases: int, steps: int, classes: int) -> list[str]:
    """One row of the table."""
    NQDEClassifier(bank=16).fit(*hidden_shapes(8, 9, 2, seed=0))  # Compiling is not timed.
    train, test = hidden_shapes(cases, steps, classes, 1), hidden_shapes(500, steps, classes, 2)
    start = time.process_time()
    model = NQDEClassifier().fit(*train)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / 2 ** (30 if sys.platform == "darwin" else 20)
    scores = [100 * each.score(*test) for each in (model, NQDEClassifier(epochs=0).fit(*train))]
    return [f"{n:,}" for n in (cases, steps, classes)] + [
        f"{figure:.1f}" for figure in (seconds, gigabytes, *scores)
    ]


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        rows = list(pool.map(measured, *zip(*SIZES, strict=True)))
    print_table(
        ["Cases", "Steps", "Classes", "CPU seconds", "Peak GB", "Accuracy", "With `epochs=0`"], rows
    )
