"""Cases: the whole sequences that a classifier labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twiqrnn.errors import InputError


@dataclass(frozen=True, eq=False)
class Case:
    """One sequence. A list of cases can stand wherever a classifier takes ``X``.

    Attributes:
        values: ``(channels, steps)`` as in aeon, or ``(steps,)``. NaN is a missing value.
        times: ``(steps,)`` numbers, dates or durations that never decrease, or ``None`` for evenly
            spaced steps.
        name: What messages call it. By default, its place in the list, counted from 0.

    Examples:
        >>> import numpy as np
        >>> from twiqrnn import Case
        >>> times = np.array([0.0, 0.4, 1.5])  # Two channels, sampled unevenly.
        >>> Case(np.stack([np.cos(times), np.sin(times)]), times).values.shape
        (2, 3)
    """

    values: np.ndarray
    times: np.ndarray | None = None
    name: str | None = None

    def error(self, cause: str) -> InputError:
        """An error that names this case."""
        return InputError(f"case {self.name} {cause}")


def as_cases(X: Any) -> list[Case]:
    """Check an array ``(cases, [channels,] steps)``, or a list of arrays or of `Case`.

    Returns:
        Named cases with equal numbers of channels, float values, and float times if they had any.
    """
    if isinstance(X, str | dict) or not hasattr(X, "__len__") or not len(X):
        raise InputError(
            "X must be an array of shape (cases, channels, steps), or a list of arrays of shape "
            f"(channels, steps), with at least one case; got {X!r:.60}"
        )
    cases = [_checked(item, place) for place, item in enumerate(X)]
    for case in cases:
        if len(case.values) != len(cases[0].values):
            raise case.error(
                f"has {len(case.values)} channels, and case {cases[0].name} has "
                f"{len(cases[0].values)}: each must have shape (channels, steps)"
            )
    return cases


def _checked(item: Any, place: int) -> Case:
    case = item if isinstance(item, Case) else Case(item)
    case = replace(case, name=str(place if case.name is None else case.name))
    try:
        if np.iscomplexobj(case.values):
            raise TypeError("they are complex")
        values = np.asarray(case.values, dtype=float)
    except (TypeError, ValueError) as error:
        raise case.error(f"must hold real numbers, as many in each channel: {error}") from None
    if values.ndim not in (1, 2):
        raise case.error(f"must have shape (channels, steps) or (steps,), got {values.shape}")
    values = np.atleast_2d(values)
    if np.isnan(values).all():
        raise case.error("is empty: it has no observed value")
    if np.isinf(values).any():
        channel, step = np.argwhere(np.isinf(values))[0]
        raise case.error(f"has an infinite value in channel {channel} at step {step}")
    times = None if case.times is None else _checked_times(case, values.shape[1])
    return replace(case, values=values, times=times)


def _checked_times(case: Case, steps: int) -> np.ndarray:
    if np.shape(case.times) != (steps,):  # type: ignore[arg-type]
        raise case.error(f"has {steps} steps, so it needs {steps} times in one dimension")
    try:
        times = as_numbers(case.times)
    except (TypeError, ValueError) as error:
        raise case.error(f"has times that are neither numbers nor dates: {error}") from None
    if not np.isfinite(times).all():
        raise case.error(f"has a missing time at step {np.isfinite(times).argmin()}")
    if (backwards := np.diff(times) < 0).any():
        raise case.error(f"has time running backwards at step {backwards.argmax() + 1}")
    return times


def as_numbers(times: Any) -> np.ndarray:
    """Times as floats. Dates and durations are counted in seconds."""
    if isinstance(times, np.ndarray) and times.dtype == float:
        return times
    index = pd.Index(times)
    if isinstance(index, pd.DatetimeIndex):
        index = index - index.min()
    if isinstance(index, pd.TimedeltaIndex):
        return (index / pd.Timedelta(seconds=1)).to_numpy()
    return index.to_numpy(float)
