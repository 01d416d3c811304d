"""What a recipe may train on: the first rows of a task, and warped copies of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from twiqrnn.experiments.paper.signals import TRAINING_ROWS, WarpedSignal
from twiqrnn.gating.holds import hold_gates

_WASHOUT = 5


@dataclass(frozen=True)
class TrainingRows:
    """Padded sequences. ``x`` is ``(batch, steps, 1)``, and the others ``(batch, steps)``.

    Attributes:
        dt: How many of the task's rows each step lasts. Only a known warp's gate is told.
    """

    x: np.ndarray
    y: np.ndarray
    dt: np.ndarray
    weight: np.ndarray


def first_rows(task: WarpedSignal, washout: int = 0) -> TrainingRows:
    """The training rows as they are."""
    x, y = task.x[None, :TRAINING_ROWS], task.y[None, :TRAINING_ROWS]
    weight = np.arange(TRAINING_ROWS)[None] >= washout
    return TrainingRows(x[..., None], y, np.ones(y.shape), weight.astype(float))


def looks_held(task: WarpedSignal) -> bool:
    """Whether the training rows repeat their values."""
    return bool(hold_gates(first_rows(task).x))


def stretched(task: WarpedSignal, factors: Sequence[float]) -> TrainingRows:
    """The training rows of a next-value task, slowed down by each factor along a cubic spline."""
    known = np.append(task.x[:TRAINING_ROWS], task.y[TRAINING_ROWS - 1])
    curve = CubicSpline(np.arange(len(known)), known)
    lengths = [int(TRAINING_ROWS * factor) for factor in factors]
    x, y, dt, weight = np.zeros((4, len(factors), max(lengths)))
    for k, (factor, n) in enumerate(zip(factors, lengths, strict=True)):
        values = curve(np.arange(n + 1) / factor).clip(-1, 1)
        x[k, :n], y[k, :n] = values[:-1], values[1:]
        dt[k, :n], weight[k, _WASHOUT:n] = 1 / factor, 1
    return TrainingRows(x[..., None], y, dt, weight)


def augmented(task: WarpedSignal, rng: np.random.Generator) -> tuple[TrainingRows, TrainingRows]:
    """Rows to train on, and rows to choose among restarts on.

    A smooth series is also seen about two and three times slower, and judged four times slower.
    Longer holds add nothing to a held series, and it has too few changes to set any aside.
    """
    if looks_held(task):
        return first_rows(task, _WASHOUT), first_rows(task, _WASHOUT)
    return stretched(task, [1, rng.uniform(1.5, 2.2), rng.uniform(2.5, 3.5)]), stretched(task, [4])
