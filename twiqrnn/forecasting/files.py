"""From files to files: the work of the commands ``fit`` and ``predict``."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from twiqrnn.backends.running import get_backend
from twiqrnn.circuits.config import DeviceConfig
from twiqrnn.classification import holds_classifier
from twiqrnn.config import Settings, load_config
from twiqrnn.data import Dataset, Layout
from twiqrnn.data.tabular.writing import check_table_output, save_table
from twiqrnn.errors import InputError
from twiqrnn.forecasting.forecaster import Forecaster, ForecastWarning, load, model_file
from twiqrnn.forecasting.predictor import Predictor
from twiqrnn.forecasting.results import Report
from twiqrnn.forecasting.settings import FitConfig


class Reading(Settings):
    """The settings of ``predict``."""

    data: Layout = Layout()


def fit_file(data: Path, out: Path, config: FitConfig) -> None:
    """Fit, write the model with its scores and its plot in the folder ``out``, and report."""
    from twiqrnn.forecasting.fitting import FILES, OUTPUT, fit  # ``predict`` needs none of it.

    OUTPUT.check(out, data)
    fitted = fit(data, config)
    fitted.write(out)
    print(f"{fitted}\n\nWrote {', '.join(FILES)} in {out}.")


def load_with_data(model: Path, data: Path, overrides: Iterable[str]) -> tuple[Predictor, Dataset]:
    """A saved model, and a file read as it needs. ``overrides`` are ``data.key=value`` texts."""
    predictor = load(model)
    layout = load_config(Reading, None, overrides).data.model_dump(exclude_unset=True)
    return predictor, predictor.read(data, **layout)


def predict_file(
    model: Path,
    data: Path,
    out: Path,
    device: DeviceConfig,
    overrides: Iterable[str] = (),
    *,
    rows: str | None = None,
    seed: int | None = None,
    ahead: int | None = None,
) -> None:
    """Write a prediction for each row, or the forecast ``ahead`` steps past the end, and report."""
    check_table_output(out, model := model_file(model), data, *device.files())
    backend = get_backend(device)
    if holds_classifier(model):
        from twiqrnn.classification.predictions import label_file

        if ahead is not None:
            raise InputError(
                f"--ahead needs a model from `twiqrnn fit`, and {model} is a classifier"
            )
        label_file(model, data, out, backend, overrides, rows, seed)
        return
    predictor, dataset = load_with_data(model, data, overrides)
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
