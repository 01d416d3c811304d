"""Regression tasks on noisy series with uneven times, of whose values 30% are missing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twiqrnn import Case

STEPS, MISSING = 60, 0.3
Rng = np.random.Generator
Signals = tuple[np.ndarray, np.ndarray]  # What is measured, (cases, channels, steps); and y.


def solved(field: Callable[..., list[Any]], start: np.ndarray, times: np.ndarray) -> np.ndarray:
    """``field(t, *state)`` integrated by the midpoint rule, ``(cases, variables, steps)``."""
    state, states = start, []
    for before, gap in zip(times.T, np.diff(times, append=times[:, -1:]).T, strict=True):
        states.append(state)
        for now in before + gap * np.arange(40)[:, None] / 40:
            middle = state + gap / 80 * np.array(field(now, *state))
            state = state + gap / 40 * np.array(field(now + gap / 80, *middle))
    return np.transpose(states, (2, 1, 0))


def waves(rng: Rng, times: np.ndarray, count: int, fastest: float) -> Callable[..., np.ndarray]:
    """``count`` random sinusoids for each case, as a function of ``(cases, ...)`` times."""
    speed = rng.uniform(0.05, fastest, (count, len(times)))
    phase, size = rng.uniform(0, 2 * np.pi, speed.shape), rng.uniform(0.5, 1.5, speed.shape)
    return lambda t: (size * np.sin(speed * t.T[..., None, :] + phase)).T


def sines(rng: Rng, times: np.ndarray) -> Signals:
    """Denoise three mixtures of two sinusoids."""
    clean = np.array([[1, 0.3], [-0.5, 1], [0.7, 0.7]]) @ waves(rng, times, 2, 0.6)(times)
    return clean, clean


def lorenz(rng: Rng, times: np.ndarray) -> Signals:
    """Denoise Lorenz's three variables."""
    clean = solved(
        lambda _, x, y, z: [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z],
        rng.normal([0, 0, 25], [7, 7, 5], (len(times), 3)).T,
        0.04 * times,
    )
    return clean, clean


def oscillator(rng: Rng, times: np.ndarray) -> Signals:
    """A damped oscillator's frequency and damping, from its position and velocity."""
    speed, damping = rng.uniform(0.2, 0.9, len(times)), rng.uniform(0, 0.06, len(times))
    start = rng.uniform(0.7, 1.5, len(times)) * np.exp(2j * np.pi * rng.random(len(times)))
    z = start[:, None] * np.exp((1j * speed - damping)[:, None] * times)
    return np.stack([z.real, z.imag], axis=1), np.column_stack([speed, damping])


def tank(rng: Rng, times: np.ndarray) -> Signals:
    """The level of a leaky tank at each step, from its inflow and its valve."""
    drive = waves(rng, times, 2, 0.5)

    def field(t: np.ndarray, level: np.ndarray) -> list[np.ndarray]:
        inflow, valve = drive(t).T
        return [0.2 * inflow**2 - 0.15 * (1 + np.tanh(valve)) * level]

    return drive(times), solved(field, np.zeros((1, len(times))), times)


def diffusion(rng: Rng, times: np.ndarray) -> Signals:
    """Denoise four mixtures of three Ornstein-Uhlenbeck processes."""
    state, states = rng.normal(size=(len(times), 3)), []
    for gap in np.diff(times, prepend=0).T:
        kept = np.exp(-gap[:, None] / [5, 15, 40])
        states.append(state := kept * state + np.sqrt(1 - kept**2) * rng.normal(size=state.shape))
    clean = np.array([[1, 1, 0], [0, 1, -1], [0.5, 0, 1], [-1, 0.5, 1]]) @ np.stack(states, axis=2)
    return clean, clean


def jumps(rng: Rng, times: np.ndarray) -> Signals:
    """Denoise three levels that jump together at random times."""
    count = rng.poisson(np.diff(times, prepend=0) / 12).clip(max=1).cumsum(axis=1)
    clean = np.take_along_axis(rng.normal(size=(len(times), 3, STEPS + 1)), count[:, None], axis=2)
    return clean, clean


def predators(rng: Rng, times: np.ndarray) -> Signals:
    """Two rates of a Lotka-Volterra system, from its populations."""
    birth, death = rates = rng.uniform(0.6, 1.6, (2, len(times)))
    start = rng.uniform(0.5, 2, rates.shape)
    return solved(lambda _, x, y: [x * (birth - y), y * (x - death)], start, times / 4), rates.T


def coupling(rng: Rng, times: np.ndarray) -> Signals:
    """The delay by which one channel follows another. A third is unrelated."""
    drive, delay = waves(rng, times, 4, 0.6), rng.uniform(-3, 3, len(times))
    now, earlier = drive(times), drive(times - delay[:, None])
    return np.stack([now[:, :3].sum(axis=1), earlier[:, :3].sum(axis=1), now[:, 3]], axis=1), delay


# The network and its training were designed on these, with other seeds than the table's.
# The number of members was chosen after seeing `diffusion`.
DESIGNED_ON = (sines, lorenz, oscillator, tank)
TASKS = {task.__name__: task for task in (*DESIGNED_ON, diffusion, jumps, predators, coupling)}


def cases_of(name: str, count: int, seed: int) -> tuple[list[Case], np.ndarray]:
    """``X`` and ``y``. The noise is 0.3 of each channel's standard deviation."""
    rng = np.random.default_rng(seed)
    times = rng.gamma(2, 0.5, (count, STEPS)).cumsum(axis=1)
    clean, y = TASKS[name](rng, times)
    x = clean + 0.3 * clean.std(axis=(0, 2), keepdims=True) * rng.normal(size=clean.shape)
    x[rng.random(x.shape) < MISSING] = np.nan
    return [Case(*case) for case in zip(x, times, strict=True)], y
