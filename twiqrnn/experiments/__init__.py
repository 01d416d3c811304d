"""Experiments that ``twiqrnn run`` runs from a config.

An experiment is a module with a schema ``Config``, derived from :class:`Experiment`, and a function
``run(config, out)``. Each goes the same way:

    config -> runs -> ``tasks.run_table`` -> a row for each run -> ``outputs.write_results``

Read ``nqde_table.py`` first, as the shortest; ``classifiers.py`` and ``unknown_warp.py`` are laid
out alike. ``comparison`` and ``paper`` are folders of the same parts: ``config.py``, one run in
``trials.py``, ``plots.py``, and ``run`` in ``__init__.py``. ``baselines`` has the classical models.
"""

import importlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self, TypeVar

import pydantic

from twiqrnn.errors import checked_choice
from twiqrnn.schemas import Settings, load_config
from twiqrnn.terminal import printable_output

# By the name in a config. A module is imported only when it is named.
EXPERIMENTS = {
    "comparison": "twiqrnn.experiments.comparison",
    "classifiers": "twiqrnn.experiments.classifiers",
    "nqde-table": "twiqrnn.experiments.nqde_table",
    "paper": "twiqrnn.experiments.paper",
    "unknown-warp": "twiqrnn.experiments.unknown_warp",
}


def _without_repeats(values: tuple) -> tuple:
    if len(set(values)) < len(values):
        raise ValueError(f"must not repeat, got {list(values)}")
    return values


T = TypeVar("T")
# A setting that lists what to run, such as models or seeds: one or more values, each once.
Distinct = Annotated[
    tuple[T, ...], pydantic.Field(min_length=1), pydantic.AfterValidator(_without_repeats)
]
Seeds = Distinct[pydantic.NonNegativeInt]


class Compute(Settings):
    """Where tasks run. It has no effect on their results.

    Attributes:
        jobs: How many local processes to use, or ``None`` for one per core.
        scheduler: The address of a Dask scheduler, such as ``tcp://head:8786``, to use instead.
    """

    jobs: pydantic.PositiveInt | None = None
    scheduler: str | None = None

    @pydantic.model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.jobs and self.scheduler:
            raise ValueError("jobs counts local processes, and a scheduler has its own workers")
        return self


class Experiment(Settings):
    """The keys that every experiment's config has. An experiment's ``Config`` adds its own.

    Attributes:
        experiment: Its name in ``EXPERIMENTS``.
        compute: Where its tasks run.

    Examples:
        >>> from twiqrnn.experiments import Experiment, Seeds
        >>> class Config(Experiment):
        ...     seeds: Seeds = (0, 1, 2)
        >>> config = Config(seeds=[4, 5], compute={"jobs": 2})
        >>> config.seeds, config.compute.jobs
        ((4, 5), 2)
    """

    experiment: str = "comparison"
    compute: Compute = Compute()


class _AnyExperiment(Experiment):
    model_config = pydantic.ConfigDict(extra="ignore")


@printable_output()
def run_experiment(
    config: str | os.PathLike[str], out: str | os.PathLike[str], overrides: Iterable[str] = ()
) -> None:
    """Run the experiment of a YAML config into the folder ``out``, or go on with it.

    Args:
        config: The file. Its key ``experiment`` picks one of ``EXPERIMENTS``.
        out: The folder for results. Tasks that are already there are not run again.
        overrides: ``key=value`` texts that take precedence over the file.

    Examples:
        >>> from pathlib import Path
        >>> from twiqrnn.experiments import run_experiment
        >>> _ = Path("nile.yaml").write_text("datasets: [nile]")
        >>> run_experiment("nile.yaml", "nile", ["models=[persistence]"])  # doctest: +ELLIPSIS
        | Data | Model | NMSE: median (range) | CPU seconds |
        | --- | --- | --- | --- |
        | nile | persistence | ...
    """
    overrides = list(overrides)
    name = load_config(_AnyExperiment, config, overrides).experiment
    checked_choice(f"{config}: experiment", name, EXPERIMENTS)
    module = importlib.import_module(EXPERIMENTS[name])
    settings = load_config(module.Config, config, overrides)
    module.run(settings, Path(out))
