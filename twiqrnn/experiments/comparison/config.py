"""The config of a comparison, and the runs that it stands for."""

import copy
import json
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic

from twiqrnn.data import EXAMPLES, load_example
from twiqrnn.errors import checked_choice, validated
from twiqrnn.experiments import Distinct, Experiment, Seeds
from twiqrnn.experiments.baselines.tuning import MAX_TRIALS
from twiqrnn.forecasting.settings import FitConfig
from twiqrnn.schemas import Settings, set_key

MAX_RUNS = 20_000
ModelName = Literal["qrnn", "persistence", "seasonal_naive", "ar", "esn", "gru", "lstm"]
_NOT_EMPTY = pydantic.Field(min_length=1)


def _leaves(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class DataSource(Settings):
    """A data set: a ``file`` or an ``example``, and settings of ``fit`` for it alone."""

    file: Path | None = None
    example: str | None = None
    fit: dict[str, Any] = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if (self.file is None) == (self.example is None):
            raise ValueError("give either a file or an example")
        if self.example is not None:
            checked_choice("example", self.example, EXAMPLES)
        return self

    def table(self) -> Any:
        """What the reader takes."""
        return self.file if self.example is None else load_example(self.example)

    def usual_task(self) -> dict[str, Any]:
        """The settings that an example comes with."""
        if self.example is None:
            return {}
        example = EXAMPLES[self.example]
        layout = example.layout.model_dump(exclude_defaults=True)
        return {"data": layout, "horizon": example.horizon, "test_fraction": example.test_fraction}


class Config(Experiment):
    """Every model on every data set, at every point of the grid, with every seed.

    Attributes:
        datasets: The data sets by name. A list of example names and files stands for them too.
        fit: Settings of ``fit`` for all data sets.
        grid: Settings of ``fit``, each with the values to try. All combinations are run.
        seeds: One run each, for the models that draw random numbers.
        models: What to compare.
        trials: How many settings or designs each tuned model tries on the validation rows.
    """

    datasets: Annotated[dict[str, DataSource], _NOT_EMPTY]
    fit: dict[str, Any] = pydantic.Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], _NOT_EMPTY]] = pydantic.Field(default_factory=dict)
    seeds: Seeds = (0, 1, 2)
    models: Distinct[ModelName] = get_args(ModelName)
    trials: Annotated[int, pydantic.Field(ge=1, le=MAX_TRIALS)] = 8

    @pydantic.field_validator("datasets", mode="before")
    @classmethod
    def _read_list(cls, value: Any) -> Any:
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list):
            return value
        return {str(n): {"example" if str(n) in EXAMPLES else "file": n} for n in names}

    @pydantic.field_validator("grid", mode="before")
    @classmethod
    def _read_sections(cls, value: Any) -> Any:
        return dict(_leaves(value)) if isinstance(value, dict) else value

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        axes = self.datasets, self.seeds, self.models, *self.grid.values()
        if (runs := math.prod(map(len, axes))) > MAX_RUNS:
            raise ValueError(f"the grid makes {runs:,} runs, and the limit is {MAX_RUNS:,}")
        if any("seed" in part for part in (self.fit, self.grid, *self._own_settings)):
            raise ValueError("list seeds under `seeds`, not in `fit` or `grid`")
        return self

    @property
    def _own_settings(self) -> list[dict[str, Any]]:
        return [source.fit for source in self.datasets.values()]

    def points(self) -> list[dict[str, Any]]:
        """Every combination of the grid's values."""
        return [
            dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())
        ]

    def settings(self, dataset: str, point: dict[str, Any]) -> FitConfig:
        """The settings of ``fit``. The grid overrides a data set's own, and those the common."""
        source = self.datasets[dataset]
        merged: dict[str, Any] = {"candidates": self.trials}
        for layer in (source.usual_task(), self.fit, source.fit, point):
            for key, value in _leaves(layer):
                set_key(merged, key, copy.deepcopy(value))
        return validated(FitConfig, merged, f"the settings of fit for {dataset}")


def as_text(value: Any) -> str:
    """A value of the grid as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, default=str)
