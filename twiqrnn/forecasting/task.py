"""The rows to fit, as one padded batch in standard units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from twiqrnn.arrays import padded
from twiqrnn.data import Horizon, Series
from twiqrnn.data.timeseries.layout import NONE
from twiqrnn.forecasting.history import History, Steps
from twiqrnn.forecasting.past import Pasts, steps_after
from twiqrnn.forecasting.scaling import Scaling, columns_of
from twiqrnn.forecasting.smoothing import Smoothing
from twiqrnn.forecasting.split import MIN_ROWS, Split, counts_time

_SHORTEST_CUT = 200
_EARLIER = 5_000  # Rows before a task's steps that its lags and smoothers read.
_WILDEST = 8  # Standard units by which a value from a running scale may lie off.


def within_budget(
    lengths: Sequence[int], rows: int, shortest: int = _SHORTEST_CUT
) -> tuple[np.ndarray, int]:
    """Which series to take, and how many steps of each, for a batch of about ``rows``."""
    longest = min(max(lengths), max(rows // len(lengths), shortest), rows)
    count = min(len(lengths), max(rows // longest, 1))
    spread = np.linspace(0, len(lengths) - 1, count).round().astype(int)
    return np.sort(np.argsort(-np.array(lengths), kind="stable")[spread]), longest


@dataclass(frozen=True)
class Sample:
    """The series that are fitted on: the latest ``steps`` of each, after some earlier rows."""

    split: Split
    series: list[Series]
    intervals: list[np.ndarray]
    steps: int

    @classmethod
    def of(cls, split: Split) -> "Sample":
        """At most ``max_rows`` steps of the split's fitted rows. It holds no test row."""
        lengths, shortest = list(map(len, split.fitted)), max(_SHORTEST_CUT, 6 * max(split.leads))
        chosen, steps = within_budget(lengths, split.config.max_rows, shortest)
        series = [split.fitted[k][-steps - _EARLIER :] for k in chosen]
        return cls(split, series, [one.intervals(split.step) for one in series], steps)

    def read(self, scaling: Scaling, smoothing: Smoothing) -> list[Steps]:
        """All rows of each series, as a model with these settings reads them."""
        split, timed = self.split, counts_time(self.split.config.horizon, self.split.step)
        starts = (History.start(scaling, smoothing, split.own, timed, s.name) for s in self.series)
        each = zip(starts, self.series, self.intervals, strict=True)
        return [start.then(columns_of(one), gaps, split.leads)[0] for start, one, gaps in each]


@dataclass(frozen=True)
class Target:
    """What each step should predict. All arrays have shape ``(series, steps)``.

    Attributes:
        lead: How many typical steps ahead that is.
        y: The value without jumps, in the step's standard units, or NaN.
        actual: The same with its jumps. Models learn ``y``, and are judged on this.
        repeated: Whether it is the same as the value before it.
        origin: How far through its series the step is, from 0 to 1.
        reach: The same for the step that the value is from.
    """

    lead: int
    y: np.ndarray
    actual: np.ndarray
    repeated: np.ndarray
    origin: np.ndarray
    reach: np.ndarray

    def before(self, point: float) -> np.ndarray:
        """The steps whose value is known before this point of their series."""
        return ~np.isnan(self.y) & (self.reach < point)

    def between(self, start: float, stop: float = 1.0) -> np.ndarray:
        """The steps with a value from ``start`` on, which ``before(start)`` knows nothing of."""
        return ~np.isnan(self.y) & (self.origin >= start) & (self.origin < stop)

    def split(self, fraction: float) -> tuple[np.ndarray, np.ndarray]:
        """The training steps, and the last ``fraction`` of each series to validate on."""
        return self.before(1 - fraction), self.between(1 - fraction)


class Task:
    """A sample as a model with this scaling and smoothing reads it.

    Attributes:
        series: The stretches of series that are the steps.
        steps: What is known at each.
        past: Their inputs.
        shape: ``(series, steps)``.
        real: Which steps are no padding.
        own: Which input is the target, if one is.
    """

    def __init__(self, sample: Sample, scaling: Scaling, smoothing: Smoothing) -> None:
        split, layout = sample.split, sample.split.data.layout
        self.config, self.step, self.own = split.config, split.step, split.own
        self.scaling, self.smoothing = scaling, smoothing
        self.n_inputs, self.has_times = len(layout.inputs), layout.time != NONE
        self.series = [one[-sample.steps :] for one in sample.series]
        self.steps = Steps.batch([one[-sample.steps :] for one in sample.read(scaling, smoothing)])
        assert isinstance(self.steps.past, Pasts)
        self.past, self.shape = self.steps.past, self.steps.marks.shape
        self.lengths = np.array([len(one) for one in self.series])
        self.real = np.arange(self.shape[1]) < self.lengths[:, None]
        self.even = bool((self.past.intervals[self.real] == 1).all())
        self.ahead = split.ahead

    @classmethod
    def unscaled(cls, split: Split) -> "Task":
        """The split's steps in the data's own units, which is enough to count or mark them."""
        sample = Sample.of(split)
        return cls(sample, Scaling.unmeasured(sample.series, None), Smoothing())

    def target(self, horizon: Horizon) -> Target:
        """The values that lie ``horizon`` after each step."""
        later = padded([one.ahead(horizon, self.step) for one in self.series], -1)
        return self._target(self.series[0].steps_in(horizon, self.step), later)

    def target_after(self, lead: int) -> Target:
        """The values that lie ``lead`` typical steps after each step."""
        pairs = zip(self.past.age, self.lengths, strict=True)
        return self._target(lead, padded([steps_after(age[:n], lead) for age, n in pairs], -1))

    def _target(self, lead: int, later: np.ndarray) -> Target:
        marks = self.steps.marks
        then = np.take_along_axis(marks, later, 1)
        if ((later >= 0) & ~marks["blank"] & ~np.isnan(then["value"])).sum() < MIN_ROWS // 2:
            # No two values are this far apart, as when only every third row has one.
            for name in "value", "actual":
                filled = pd.DataFrame(marks[name].T).interpolate(limit_area="inside").to_numpy().T
                then[name] = np.take_along_axis(filled, later, 1)
        usable = (later >= 0) & marks["settled"] & ~np.isnan(then["value"])
        # Blank and stuck steps are forecast in other ways, and are learnt only for want of others.
        if (live := usable & ~marks["blank"] & ~marks["stuck"]).sum() >= MIN_ROWS:
            usable = live
        y = np.where(usable, self.steps.standard(then["value"]), np.nan)
        if self.scaling.running:
            y = np.clip(y, -_WILDEST, _WILDEST)
        # Counted over the steps that have a value, so that a long horizon leaves some to validate.
        counts = np.cumsum(~np.isnan(y), 1)
        origin = (counts - 0.5) / np.maximum(counts[:, -1:], 1)
        actual = self.steps.standard(then["actual"] - marks["shift"])
        return Target(
            lead, y, actual, then["repeated"], origin, np.take_along_axis(origin, later, 1)
        )
