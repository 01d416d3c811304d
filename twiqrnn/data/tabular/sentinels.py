"""Numbers such as -999 that an instrument writes when it has no value."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

_MOST = 4  # Far values that may hide each other, such as two marks, a zero and a spike.
_NINES = re.compile(r"-9{3,}\.0|-9{2,}\.9+")


def _far_values(values: np.ndarray) -> np.ndarray:
    """The few values of a series that lie far from all the others.

    Far is more than the range of the others, and many times that if they take only a few values,
    as small counts do. Others that hardly ever change are the levels of a signal, and no measure.
    """
    levels = np.unique(values)
    gaps = levels[1:] - levels[:-1]
    if len(levels) > 2 * _MOST and gaps.max() <= levels[-_MOST - 1] - levels[_MOST]:
        return levels[:0]  # The usual case, found quickly: no gap is as wide as the middle.
    apart = np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf))
    for count in range(min(_MOST, len(levels) - 2), 0, -1):
        far = np.argpartition(-apart, count)[:count]
        rest = np.delete(levels, far)
        if apart[far].min() > np.ptp(rest) * (1 + 40 / (len(rest) - 1)):
            changes = np.count_nonzero(np.diff(values[np.isin(values, rest)]))
            return levels[far] if changes >= 5 else levels[:0]
    return levels[:0]


def sentinels(series: Iterable[np.ndarray]) -> list[float]:
    """The values that are repeated and far from all others of their series.

    Zero is never one: it is what a series shows while it is off. Once is enough for a -999.
    """
    counts: Counter[float] = Counter()
    for values in series:
        values = values[~np.isnan(values)]
        counts.update({far: np.sum(values == far) for far in _far_values(values).tolist()})
        low = float(values.min(initial=0))
        if _NINES.fullmatch(repr(low)) and not ((low < values) & (values < low / 2)).any():
            counts[low] += 2
    return sorted(value for value, count in counts.items() if value and count > 1)
