"""Which rows are fitted and which are only scored, and what each prediction is about."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from twiqrnn.data import (
    Dataset,
    Duration,
    Horizon,
    Layout,
    Series,
    Table,
    TimeStep,
    read_series,
    read_table,
    typical_step,
)
from twiqrnn.data.tabular.time_columns import find_time_column, measured_columns
from twiqrnn.data.timeseries.layout import NONE
from twiqrnn.data.timeseries.series import is_regular
from twiqrnn.errors import InputError
from twiqrnn.forecasting.config import FitConfig
from twiqrnn.forecasting.past import Past

MIN_ROWS = 20
MAX_INPUTS = 256
_AHEAD = (12, 48)


def value_columns(table: Table, layout: Layout) -> tuple[str, ...]:
    """The columns of numbers that are neither the target, the time nor the series' label."""
    named = [
        layout.target,
        layout.series,
        layout.time,
        *f"{layout.time}+{layout.series}".split("+"),
    ]
    taken = [table.find(name) for name in named if name is not None and name in table]
    if layout.time is None:
        taken += (find_time_column(table, taken) or "").split("+")
    free = [name for name in table.columns if name not in taken]
    return tuple(measured_columns(table, free, or_counters=True))


def as_read(data: Dataset, layout: Layout) -> Dataset:
    """Series that are already read, unless ``layout`` asks for other columns than theirs."""
    for name in "inputs", "target", "time", "series":
        asked, read = (
            re.sub(r"[\W_]", "", str(getattr(one, name))) for one in (layout, data.layout)
        )
        if getattr(layout, name) and asked.casefold() != read.casefold():
            raise InputError(f"data.{name} cannot change a Dataset: give it to read_series instead")
    return data


def read_task(source: Any, config: FitConfig) -> Dataset:
    """Read the data to fit. At horizon 0, the inputs default to all columns but the target."""
    layout = config.data
    if isinstance(source, Dataset):
        return as_read(source, layout)
    table = source if isinstance(source, Table) else read_table(source, layout)
    if config.horizon == 0 and layout.target is not None and not layout.inputs:
        layout = layout.model_copy(update={"inputs": value_columns(table, layout)})
    return read_series(table, layout)


def own_input(layout: Layout) -> int | None:
    """Which input is the target, if one is."""
    return layout.inputs.index(layout.target) if layout.target in layout.inputs else None


def counts_time(horizon: Horizon, step: TimeStep) -> bool:
    """Whether the horizon is a length of time, and not of the rows that happen to be there."""
    return step.grid or isinstance(horizon, Duration)


def truth(series: Series, horizon: Horizon, step: TimeStep) -> np.ndarray:
    """``(steps,)``: the value that each step's prediction is about, or NaN."""
    return np.append(series.target, np.nan)[series.ahead(horizon, step)]


def persistence(series: Series, horizon: Horizon) -> np.ndarray:
    """``(steps,)``: the latest known target, which at horizon 0 is from an earlier step."""
    return pd.Series(series.target).shift(int(horizon == 0)).ffill().to_numpy()


def seasonal_naive(series: Series, lead: int, step: TimeStep, season: int | None) -> np.ndarray:
    """``(steps,)``: the latest known target that lies whole seasons before the one at ``lead``."""
    if season is None:
        return persistence(series, lead)
    lag = -lead % season if lead else season
    past = Past.empty(1).then(series.target[:, None], series.intervals(step))
    latest = persistence(series, lead)
    return np.where((past.age >= lag) & ~np.isnan(latest), past.lagged([lag], [0])[:, 0, 0], latest)


def _fitted_steps(series: Series, test_fraction: float) -> int:
    """Rows after the last known target, such as dates typed ahead, do not count."""
    length = int(np.flatnonzero(~np.isnan(series.target)).max(initial=-1)) + 1
    return length - round(length * test_fraction)


def _check(data: Dataset, config: FitConfig, sizes: list[int]) -> None:
    layout = data.layout
    if config.horizon == 0 and layout.target in layout.inputs:
        raise InputError(
            f"at horizon 0 the target {layout.target!r} would be predicted from itself: name "
            "other inputs with --column and --target, or use a horizon of 1 or more"
        )
    if config.never_negative and any((one.target < 0).any() for one in data.series):
        raise InputError(f"never_negative is set, and {layout.target!r} has negative values")
    if len(layout.inputs) > MAX_INPUTS:
        raise InputError(f"at most {MAX_INPUTS} input columns are read, got {len(layout.inputs)}")
    if sum(sizes) < MIN_ROWS:
        raise InputError(
            f"too few rows: fitting needs {MIN_ROWS}, and the {data.n_rows:,} in the data leave "
            f"{sum(sizes)} once a fraction of {config.test_fraction:g} is held out"
        )


@dataclass(frozen=True, eq=False)
class Split:
    """A data set cut in time. Nothing is fitted or chosen on a test step, or on its values.

    Attributes:
        sizes: For each series, how many steps at its start are fitted.
        step: The typical time between those steps.
    """

    data: Dataset
    config: FitConfig
    sizes: list[int]
    step: TimeStep

    @classmethod
    def of(cls, source: Any, config: FitConfig) -> Self:
        """Read ``source``, unless it is a ``Dataset``, and hold out the end of each series."""
        data = read_task(source, config)
        sizes = [_fitted_steps(one, config.test_fraction) for one in data.series]
        _check(data, config, sizes)
        fitted = [one[:size] for one, size in zip(data.series, sizes, strict=True)]
        step = typical_step(fitted)
        # Weekday rows are trading days, among which a holiday is no absent row.
        if data.layout.time != NONE and config.timing != "rows" and step.unit != "business_days":
            intervals = np.concatenate([one.intervals(step)[1:] for one in fitted])
            step = step.model_copy(update={"grid": bool(is_regular(intervals, step))})
        return cls(data, config, sizes, step)

    def whole(self) -> "Split":
        """The same with nothing held out."""
        return replace(self, sizes=[_fitted_steps(one, 0) for one in self.data.series])

    @property
    def own(self) -> int | None:
        """Which input is the target, if one is."""
        return own_input(self.data.layout)

    @cached_property
    def lead(self) -> int:
        """The horizon in typical steps."""
        return max(self.fitted, key=len).steps_in(self.config.horizon, self.step)

    @property
    def ahead(self) -> int:
        """How many steps past a known value the model should forecast."""
        if self.config.ahead is not None or not self.lead:
            return self.config.ahead or 0
        return int(np.clip(self.lead, *_AHEAD))

    @property
    def leads(self) -> tuple[int, ...]:
        """The horizon and those steps."""
        return self.lead, *range(1, self.ahead + 1)

    @cached_property
    def fitted(self) -> list[Series]:
        """The series without their test steps, leaving out any that is then empty."""
        return [one[:n] for one, n in zip(self.data.series, self.sizes, strict=True) if n]

    @property
    def test(self) -> list[np.ndarray]:
        """For each series, ``(steps,)``: whether the step is held out."""
        pairs = zip(self.data.series, self.sizes, strict=True)
        return [np.arange(len(one)) >= size for one, size in pairs]
