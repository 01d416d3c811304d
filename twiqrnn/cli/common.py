"""The arguments and the steps that several commands share."""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from twiqrnn.data import Dataset
    from twiqrnn.forecasting.predictor import Predictor

ModelArgument = Annotated[Path, Argument(help="A model.json, or the folder that holds it.")]
DataArgument = Annotated[
    Path, Argument(help="A file with the columns that the model was fitted on.")
]
ShotsOption = Annotated[
    str | None,
    Option(help="Shots for each row, or exact.", show_default="none on exact, else 4000"),
]
RowsOption = Annotated[
    str | None,
    Option(help="test, or START:STOP from 0, as in 100:200 or -50:. Only these get shots."),
]
ColumnsOption = Annotated[
    list[str] | None, Option(help="An input column, if not the fitted one. Repeatable.")
]
BudgetOption = Annotated[float | None, Option(help="The most QPU seconds to spend.")]
NoWaitOption = Annotated[
    bool, Option("--no-wait", help="Submit and leave. The same command collects the results.")
]
RunOption = Annotated[str | None, Option(help="A name for the run. A new one buys new shots.")]
SeedOption = Annotated[int | None, Option(help="Seed of the shots.", min=0)]
OverridesOption = Annotated[
    list[str] | None, Option("--set", help="How to read the file: data.key=value. Repeatable.")
]


def flag_overrides(flags: dict[str, Any]) -> list[str]:
    """The flags that were given, by config key, as ``key=value`` texts in which text stays text."""
    given = {key: value for key, value in flags.items() if value not in (None, [])}
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]


def load_with_data(
    model: Path, data: Path, overrides: Iterable[str]
) -> tuple["Predictor", "Dataset"]:
    """A saved model, and a file read as it needs. ``overrides`` are ``data.key=value`` texts."""
    from twiqrnn.forecasting import load
    from twiqrnn.forecasting.settings import PredictConfig
    from twiqrnn.schemas import load_config

    predictor = load(model)
    layout = load_config(PredictConfig, None, overrides).data.model_dump(exclude_unset=True)
    return predictor, predictor.read(data, **layout)


def same_jobs(name: str, model: Path, data: Path, rows: str | None) -> AbstractContextManager:
    """For the ledger: a block whose jobs are known by the command and the names of its files.

    The same command then collects them, or if the files have changed, refuses to pay again.
    """
    from twiqrnn.forecasting.forecaster import model_file
    from twiqrnn_devices.service.runs import command

    return command(name, model_file(model).resolve(), data.resolve(), rows)
