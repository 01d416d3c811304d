"""Read a series stretch by stretch. One call on all of it gives the same numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from twiqrnn.arrays import to_numpy
from twiqrnn.backends.result import State
from twiqrnn.data import Series, TimeStep
from twiqrnn.errors import InputError
from twiqrnn.forecasting.history import History
from twiqrnn.forecasting.origins import Forecast, Origins, hold_frozen, unfitted
from twiqrnn.forecasting.recipe import Recipe
from twiqrnn.forecasting.scaling import Scaling, columns_of
from twiqrnn.forecasting.split import counts_time, own_input
from twiqrnn.forecasting.trace import CHUNK, Trace, run_stretch
from twiqrnn.forecasting.tracking import Misses, Rivalry, Turbulence
from twiqrnn.models.head import shot_variance
from twiqrnn.models.qrnn import QRNN


@dataclass(frozen=True)
class ForecastTrace(Trace):
    """A trace in ``Scaling.compressed`` units, with what a recipe adds, each ``(steps,)``.

    Attributes:
        radius: Half the width of the prediction interval.
        classical: The prediction without the circuit.
        ar: The autoregression's.
        intervals: Times since the row before, in typical steps.
        floor: The least prediction that makes sense, in the data's units.
        peak: See ``history.MARKS``.
        trust: Below 1 where the inputs are far outside the training range.
        jumped: Whether the row's value was set aside as a spike, or taken for a new level.
    """

    radius: np.ndarray
    classical: np.ndarray
    ar: np.ndarray
    intervals: np.ndarray
    floor: np.ndarray
    peak: np.ndarray
    trust: np.ndarray
    jumped: np.ndarray
    scaling: Scaling

    def expanded(self, values: np.ndarray) -> np.ndarray:
        """Values ``(steps,)`` in the data's units."""
        return self.scaling.expanded(values, self.floor)

    def prediction(self, output: np.ndarray | None = None) -> np.ndarray:
        return self.expanded(super().prediction(output)[:, 0])[:, None]

    def slope(self) -> np.ndarray:
        return self.gain * self.scaling.stretch(self.prediction()[:, 0])

    def output_for(self, prediction: np.ndarray) -> np.ndarray:
        return super().output_for(self.scaling.compressed(prediction))


@dataclass(frozen=True)
class Cursor:
    """Where the reading of one series stands.

    Attributes:
        step: The typical step, or ``None`` if rows have no times.
        last: The latest row read.
        here: That row as an origin of forecasts.
        known: The latest row that was not blank, likewise.
    """

    network: QRNN
    recipe: Recipe
    step: TimeStep | None
    history: History
    rivalry: Rivalry
    turbulence: Turbulence
    state: State | None = None
    last: Series | None = None
    here: Origins | None = None
    known: Origins | None = None

    @classmethod
    def start(cls, network: QRNN, recipe: Recipe, step: TimeStep | None, name: str | None) -> Self:
        """The cursor before the first row of the series with this name."""
        adaptive, usual = recipe.smoothing is not None, recipe.usual_error
        timed = adaptive and counts_time(recipe.horizon, recipe.step)
        own = own_input(recipe.layout)
        history = History.start(recipe.scaling, recipe.smoothing, own, timed, name)
        misses = Misses(recipe.blend.radius / usual, 1 - recipe.interval) if adaptive else None
        turbulence = Turbulence.start(recipe.lead, usual, adaptive, misses)
        return cls(network, recipe, step, history, Rivalry.start(recipe.lead), turbulence)

    def read(self, series: Series) -> tuple[ForecastTrace, "Cursor"]:
        """The trace of the rows that come next, and the cursor after them."""
        cursor = self

        def parts() -> Iterator[ForecastTrace]:
            nonlocal cursor
            for start in range(0, len(series), CHUNK):
                part, _, cursor = cursor.advance(series[start : start + CHUNK])
                yield part

        trace = ForecastTrace.joined(parts(), len(series))
        return trace, cursor

    def _intervals(self, series: Series) -> np.ndarray:
        if self.step is None:
            return np.ones(len(series))
        if self.last is None:
            return series.intervals(self.step)
        before = self.last.time
        if series.dated != self.last.dated or (
            series.dated and (before.tz is None) != (series.time.tz is None)
        ):
            raise InputError(f"time {series.time[0]} is not of a kind with the last, {before[0]}")
        if series.time[0] <= before[0]:
            raise InputError(
                f"rows must come after those already read, which end at {before[0]}, "
                f"got {series.time[0]}"
            )
        before = before.tz_convert(series.time.tz) if series.dated and before.tz else before
        return replace(series, time=before.append(series.time)).intervals(self.step)[1:]

    def advance(
        self, series: Series, every_lead: bool = False
    ) -> tuple[ForecastTrace, Origins, "Cursor"]:
        """Read one stretch. With ``every_lead``, ``forecasts`` may start from any of its steps."""
        recipe, blend, encoding = self.recipe, self.recipe.blend, self.recipe.encoding
        steps, history = self.history.then(
            columns_of(series), self._intervals(series), recipe.leads, recipe.reach, every_lead
        )
        x, trust, ar = encoding.inputs(steps.past), encoding.trust(steps.past), blend.ar(steps.past)
        rate, p, state = run_stretch(self.network, x, encoding.intervals(steps.past), self.state)
        head = to_numpy(self.network.head) if blend.head is None else np.array(blend.head)[:, None]
        ratio, rivalry = self.rivalry.then(ar, steps.smooth(recipe.lead), steps.marks)
        terms, output = blend.terms(steps, recipe.lead, ar, ratio, trust), p @ head
        z = terms.offset + terms.gain * output[:, 0]
        factor, turbulence = self.turbulence.then(z, steps.marks)
        radius = blend.width(steps, recipe.lead, recipe.interval, z, ratio, factor)
        found = Forecast.of(steps, terms, radius)
        origins = Origins(steps, p, trust, ratio, factor, recipe.is_final(series, self.step))
        if len(blank := np.flatnonzero(steps.marks["blank"])):
            found.put(blank, *self.forecasts(origins, blank, [recipe.lead], z[blank]))

        given = np.flatnonzero(~steps.marks["blank"])
        known = origins.kept(given[-1], recipe.reach) if len(given) else self.known
        here = origins.kept(-1, recipe.reach) if steps.marks["blank"][-1] else known
        trace = ForecastTrace(
            *(x, rate, output, shot_variance(p, head, 1)),
            **vars(found),
            intervals=steps.past.intervals,
            floor=steps.marks["floor"],
            peak=steps.marks["peak"],
            trust=trust,
            jumped=steps.marks["jumped"],
            scaling=recipe.scaling,
        )
        states = history, rivalry, turbulence, state, series[-1:], here, known
        return trace, origins, Cursor(self.network, recipe, self.step, *states)

    def forecasts(
        self, origins: Origins, rows: np.ndarray, leads: Sequence[int], held: np.ndarray | float = 0
    ) -> Iterator[Forecast]:
        """The values some ``leads`` after some rows of the stretch that follows the cursor.

        Every forecast past the last known value is made here: from the latest row that was not
        blank, at the true lead from that row.

        Args:
            held: What to forecast if nothing else can, in standard units; by default the centre.
        """
        blank, steps, starts = origins.steps.marks["blank"], origins.steps[rows], []
        latest = np.maximum.accumulate(np.where(blank, -1, np.arange(len(blank))))[rows]
        for source, where in (origins, latest >= 0), (self.known, latest < 0):
            if source is not None and where.any():
                start = source[latest[where]]
                gaps = (steps.past.age[where] - start.steps.past.age).round().astype(int)
                starts.append((start, np.flatnonzero(where), gaps))
        for lead in leads:
            found, left = Forecast(*np.empty((5, len(rows)))), np.ones(len(rows), bool)
            for start, where, gaps in starts:
                for own, direct in start.direct(gaps + lead, self.recipe):
                    found.put(where[own], direct)
                    left[where[own]] = False
            if left.any():
                last = np.broadcast_to(held, left.shape)[left]
                found.put(left, unfitted(steps[left], lead, self.recipe.interval, last))
            hold_frozen(found, steps, lead)
            yield found

    def ahead(self, count: int) -> dict[str, np.ndarray]:
        """``prediction``, ``lower`` and ``upper`` for each of the next ``count`` typical steps.

        They are NaN until a value has been read.
        """
        if self.here is None or self.known is None:
            return dict.fromkeys(("prediction", "lower", "upper"), np.full(count, np.nan))
        found = self.forecasts(self.here, np.array([0]), range(1, count + 1))
        centre, radius = np.array([(one.offset[0], one.radius[0]) for one in found]).T
        marks, scaling = self.here.steps.marks, self.recipe.scaling
        predicted = scaling.expanded(centre, marks["floor"])
        return scaling.bounded(predicted, radius, marks["floor"], marks["peak"])
