"""The two-way spirals of the NQDE paper."""

import numpy as np


def spirals(
    n: int = 128, steps: int = 100, noise: float = 0.01, seed: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Noisy spirals (cos(φ + t), sin(φ + t)) / (1 + t/2), with half of them mirrored in x.

    The time t runs over [0, 4π], and each spiral has its own uniform phase φ.

    Returns:
        The points ``(n, steps, 2)``, the times ``(steps,)``, and the labels ``(n,)``: 1 for a
        mirrored spiral, which turns clockwise.

    Examples:
        >>> from twiqrnn.data.spirals import spirals
        >>> points, times, labels = spirals(4, steps=50, seed=0)
        >>> points.shape, times.shape, sorted(labels.tolist())
        ((4, 50, 2), (50,), [0, 0, 1, 1])
    """
    rng = np.random.default_rng(seed)
    times = np.linspace(0, 4 * np.pi, steps)
    angles = rng.uniform(0, 2 * np.pi, (n, 1)) + times
    labels = rng.permutation(n) % 2
    points = np.stack([(1 - 2 * labels[:, None]) * np.cos(angles), np.sin(angles)], axis=2)
    points = points / (1 + times[:, None] / 2) + noise * rng.standard_normal(points.shape)
    return points, times, labels
