"""Exponential smoothing, which needs no fitting: it learns a series while it reads it.

Many smoothers run side by side. They differ in how fast they follow the level, in their
trend and in their seasonal pattern, and each is weighed by its own recent errors on this series.
A value far from their forecast is a jump. The next value tells a spike from a new level, and
neither reaches the smoothers or the rest of the model.
"""

from dataclasses import dataclass
from itertools import product
from typing import Annotated, Self

import numpy as np
import pydantic
import scipy.special

from twiqrnn.forecasting.classical import smoothing_kernels as kernels
from twiqrnn.schemas import Settings

_GAINS = (0.02, 0.1, 0.3, 0.6, 1.0)  # The share of an error by which a level moves.
Season = Annotated[int, pydantic.Field(ge=2, le=10**6)]
_MANY = 60  # Errors. The running mean of their size forgets earlier ones.
_DEVIATION = 1.25  # Of a normal distribution, over its mean size.


class Smoothing(Settings):
    """What smoothing has to be told.

    Attributes:
        seasons: The lengths of its cycles in typical steps, such as a day and a week.
        jump: An error of this many times the usual size is a jump. ``None`` if none is.
    """

    seasons: Annotated[tuple[Season, ...], pydantic.Field(max_length=2)] = ()
    jump: pydantic.PositiveFloat | None = None

    @property
    def season(self) -> int | None:
        """The shortest cycle, if there is one."""
        return min(self.seasons, default=None)


@dataclass(frozen=True)
class Smoothed:
    """What the smoothers know after each step, in the units of the values they were given.

    Attributes:
        rows: ``(..., steps)`` records; see ``smoothing_kernels.ROW``.
        forecasts: ``(..., steps, leads)``.
        leads: The leads that can be forecast. The first is the horizon.
    """

    rows: np.ndarray
    forecasts: np.ndarray
    leads: tuple[int, ...]

    def forecast(self, lead: int) -> np.ndarray:
        """The value without jumps, ``lead`` typical steps after each step."""
        return self.forecasts[..., self.leads.index(lead)]

    def error(self, lead: int) -> np.ndarray:
        """About how large the smoothers' errors have lately been at a lead."""
        return self.rows["usual"] * self.rows["widening"] ** kernels.farness(float(lead))

    def radius(self, lead: int, level: float, spread: np.ndarray) -> np.ndarray:
        """Half the width of a cautious interval about it. ``spread`` stands in for a first error.

        The variance is that of simple exponential smoothing, with the uncertainty of a drift.
        """
        rows, steps = self.rows, self.rows["gap"] + lead
        changes = np.maximum(rows["changes"], 1)
        growth = 1 + (steps - 1) * rows["gain"] ** 2 + (steps * rows["gain"]) ** 2 / changes
        error = np.where(rows["usual"] > 0, _DEVIATION * rows["usual"], spread)
        counts, which = np.unique(np.minimum(changes, _MANY), return_inverse=True)
        return scipy.special.stdtrit(counts, (1 + level) / 2)[which] * error * np.sqrt(growth)


@dataclass(frozen=True)
class Smoothers:
    """The state of all smoothers of one series."""

    limit: float
    arrays: tuple[np.ndarray, ...]

    @classmethod
    def start(cls, smoothing: Smoothing) -> Self:
        """The state before the first value."""
        n, longest = len(smoothing.seasons), max(smoothing.seasons, default=1)
        kinds = np.array(list(product(range(3), range(1 + 3 * n), _GAINS)))
        last = (kinds[:, 1] > 0) & (kinds[:, 1] % 3 == 0)  # The last cycle brings its own trend.
        kinds = kinds[~last | (kinds[:, 0] == kernels.FLAT)]
        smoothers, seasons = np.zeros(len(kinds), kernels.SMOOTHER), np.zeros(n, kernels.SEASON)
        smoothers["trend"], smoothers["pattern"], smoothers["gain"] = kinds.T
        seasons["length"], cycles = smoothing.seasons, np.zeros((n, longest))
        patterns = np.zeros((n, 3, longest)), np.zeros((kernels.FAR_LEAD, 2, 1 + 3 * n))
        arrays = np.zeros(1, kernels.STATE), smoothers, seasons, cycles, *patterns
        return cls(smoothing.jump or np.inf, arrays)

    def advance(
        self, values: np.ndarray, intervals: np.ndarray, leads: tuple[int, ...], wanted: np.ndarray
    ) -> tuple[Smoothed, "Smoothers"]:
        """Read the values that come next, and return what was known at each and the new state.

        Only the first lead is forecast at every step, and the others at the ``wanted`` ones.
        """
        arrays = tuple(array.copy() for array in self.arrays)
        rows, forecasts = np.zeros(len(values), kernels.ROW), np.zeros((len(values), len(leads)))
        given = np.array(values, float), np.array(intervals, float), np.array(leads, np.int64)
        kernels.smooth(*given, wanted, self.limit, *arrays, rows, forecasts)
        return Smoothed(rows, forecasts, leads), Smoothers(self.limit, arrays)
