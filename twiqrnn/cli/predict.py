"""``twiqrnn predict``."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from twiqrnn.cli.fit import flag_overrides

Model = Annotated[Path, Argument(help="A model.json, or the folder that holds it.")]
Data = Annotated[Path, Argument(help="A file with the columns that the model was fitted on.")]
Shots = Annotated[
    str | None,
    Option(help="Shots for each row, or exact.", show_default="none on exact, else 4000"),
]
Rows = Annotated[
    str | None,
    Option(help="test, or START:STOP from 0, as in 100:200 or -50:. Only these get shots."),
]
Columns = Annotated[
    list[str] | None, Option(help="An input column, if not the fitted one. Repeatable.")
]
Budget = Annotated[float | None, Option(help="The most QPU seconds to spend.")]
NoWait = Annotated[
    bool, Option("--no-wait", help="Submit and leave. The same command collects the results.")
]
Run = Annotated[str | None, Option(help="A name for the run. A new one buys new shots.")]
Seed = Annotated[int | None, Option(help="Seed of the shots.", min=0)]
Overrides = Annotated[
    list[str] | None, Option("--set", help="How to read the file: data.key=value. Repeatable.")
]


def same_jobs(name: str, model: Path, data: Path, rows: str | None) -> AbstractContextManager:
    """A command is known by its files' names, so that it is the same when they have changed."""
    from twiqrnn.forecasting.forecaster import model_file
    from twiqrnn_devices.service.runs import command

    return command(name, model_file(model).resolve(), data.resolve(), rows)


def predict(
    model: Model,
    data: Data,
    out: Annotated[Path, Option(help="The table to write: .csv, .tsv, .xlsx or .parquet.")],
    device: Annotated[
        str, Option(help="exact, default.mixed, aer, fake_marrakesh, ibm, or a device file.")
    ] = "exact",
    shots: Shots = None,
    seed: Seed = None,
    rows: Rows = None,
    ahead: Annotated[
        int | None, Option(help="Write this many steps past the end of the file instead.")
    ] = None,
    column: Columns = None,
    budget: Budget = None,
    no_wait: NoWait = False,
    run: Run = None,
    overrides: Overrides = None,
) -> None:
    """Predict each row of a file from the rows up to it, exactly or on a quantum device.

    With a model from `classify`, label each case of the file.
    """
    from twiqrnn.circuits.config import device_config
    from twiqrnn.forecasting.settings import parse_shots
    from twiqrnn_devices import JobsPending

    count = None if shots is None else parse_shots(shots) or "exact"
    wait = False if no_wait else None
    setup = device_config(device, shots=count, budget=budget, wait=wait, run=run)
    settings = [*(overrides or ()), *flag_overrides({"data.inputs": column})]
    from twiqrnn.forecasting.files import predict_file  # Slow, so a wrong flag is told first.

    try:
        with same_jobs("predict", model, data, rows):
            predict_file(model, data, out, setup, settings, rows=rows, seed=seed, ahead=ahead)
    except JobsPending as pending:
        print(f"{pending}.\n\n{out} was not written.")
