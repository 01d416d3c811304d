"""Time warps of a series: samples held for a fixed or a random number of rows."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from twiqrnn.errors import InputError, checked_count

MAX_HOLD = 10**4


def held(
    values: ArrayLike,
    holds: int | tuple[int, int],
    noise: float = 0.0,
    seed: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """A series as a sampler with memory reports it, with the task of predicting the next sample.

    Args:
        values: The samples. The last is only a target.
        holds: The rows that each sample is held for: a number, or the least and the most of a
            uniform draw.
        noise: Standard deviation of the normal noise that is added to every row of ``x``.
        seed: Seed of the holds and the noise.

    Returns:
        Columns ``x``, the held value; ``y``, the next sample, free of noise; and ``sample``, the
        position in ``values`` of the one held.

    Examples:
        >>> from twiqrnn.data.warps import held
        >>> held([1, 5, 3], holds=2)
             x    y  sample
        0  1.0  5.0       0
        1  1.0  5.0       0
        2  5.0  3.0       1
        3  5.0  3.0       1
    """
    samples = np.asarray(values, float)
    if samples.ndim != 1 or len(samples) < 2:
        raise InputError(f"values must list two or more samples, got shape {samples.shape}")
    least, most = np.broadcast_to(holds, 2).tolist()
    checked_count("the longest hold", most, MAX_HOLD, checked_count("holds", least, MAX_HOLD))
    if not 0 <= noise < np.inf:
        raise InputError(f"noise must be finite and not negative, got {noise}")
    rng = np.random.default_rng(seed)
    lengths = rng.integers(least, most, len(samples) - 1, endpoint=True)
    sample = np.repeat(np.arange(len(lengths)), lengths)
    x = samples[sample] + rng.normal(0, noise, len(sample))
    return pd.DataFrame({"x": x, "y": samples[sample + 1], "sample": sample})
