"""``twiqrnn predict``."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from twiqrnn.cli.common import (
    BudgetOption,
    ColumnsOption,
    DataArgument,
    ModelArgument,
    NoWaitOption,
    OverridesOption,
    RowsOption,
    RunOption,
    SeedOption,
    ShotsOption,
    flag_overrides,
    load_with_data,
    same_jobs,
)

if TYPE_CHECKING:
    from twiqrnn.backends.backend import Backend


def predict(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[Path, Option(help="The table to write: .csv, .tsv, .xlsx or .parquet.")],
    device: Annotated[
        str, Option(help="exact, default.mixed, aer, fake_marrakesh, ibm, or a device file.")
    ] = "exact",
    shots: ShotsOption = None,
    seed: SeedOption = None,
    rows: RowsOption = None,
    ahead: Annotated[
        int | None, Option(help="Write this many steps past the end of the file instead.")
    ] = None,
    column: ColumnsOption = None,
    budget: BudgetOption = None,
    no_wait: NoWaitOption = False,
    run: RunOption = None,
    overrides: OverridesOption = None,
) -> None:
    """Predict each row of a file from the rows up to it, exactly or on a quantum device.

    With a model from `classify`, label each case of the file. With one from `regress`, predict
    its targets.
    """
    from twiqrnn.circuits.config import device_config
    from twiqrnn.forecasting.settings import parse_shots

    count = None if shots is None else parse_shots(shots) or "exact"
    wait = False if no_wait else None
    config = device_config(device, shots=count, budget=budget, wait=wait, run=run)
    settings = [*(overrides or ()), *flag_overrides({"data.inputs": column})]

    # These are slow, so a wrong flag is told first.
    from twiqrnn.backends.running import get_backend
    from twiqrnn.classification import holds_classifier
    from twiqrnn.data.tabular.writing import check_table_output
    from twiqrnn.errors import InputError
    from twiqrnn.forecasting.forecaster import model_file
    from twiqrnn.regression import holds_regressor
    from twiqrnn_devices import JobsPending

    check_table_output(out, model := model_file(model), data, *config.files())
    if holds_regressor(model):
        from twiqrnn.regression.files import predict_file

        flags = {"--shots": shots, "--seed": seed, "--ahead": ahead, "--column": column or None}
        flags["--device"] = None if device == "exact" else device
        if idle := [flag for flag, value in flags.items() if value is not None]:
            raise InputError(f"{model} is a regressor, which takes no {idle[0]}")
        predict_file(model, data, out, overrides or (), rows)
        return
    backend = get_backend(config)
    try:
        with same_jobs("predict", model, data, rows):
            if not holds_classifier(model):
                _predict_series(model, data, out, backend, settings, rows, seed, ahead)
            elif ahead is None:
                from twiqrnn.classification.predictions import label_file

                label_file(model, data, out, backend, settings, rows, seed)
            else:
                raise InputError(
                    f"--ahead needs a model from `twiqrnn fit`, and {model} is a classifier"
                )
    except JobsPending as pending:
        print(f"{pending}.\n\n{out} was not written.")


def _predict_series(
    model: Path,
    data: Path,
    out: Path,
    backend: "Backend",
    settings: list[str],
    rows: str | None,
    seed: int | None,
    ahead: int | None,
) -> None:
    """Write a prediction for each row, or the forecast ``ahead`` steps past the end, and report."""
    from twiqrnn.data.tabular.writing import save_table
    from twiqrnn.errors import InputError
    from twiqrnn.forecasting import Forecaster, ForecastWarning, Report

    predictor, dataset = load_with_data(model, data, settings)
    if ahead is None:
        prediction = predictor.predict(dataset, rows, backend, seed=seed)
        frame, text = prediction.frame, str(prediction.report)
    elif not backend.exact or rows:
        raise InputError("--ahead runs on the exact engine, with no --device, --shots or --rows")
    elif isinstance(predictor, Forecaster):
        with warnings.catch_warnings(action="ignore", category=ForecastWarning):
            frame = predictor.forecast(dataset, ahead)
        notes = Report(notes=frame.attrs["notes"])
        text = f"{frame.to_string(index=False, max_rows=24)}\n\n{notes}".rstrip()
    else:
        raise InputError("--ahead needs a model from `twiqrnn fit`, not one saved by QRNN.save")
    save_table(frame, out)
    print(f"{text}\n\nWrote {out}.")
