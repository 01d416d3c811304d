"""``twiqrnn adapt`` and ``twiqrnn calibration``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from twiqrnn.cli.common import (
    BudgetOption,
    DataArgument,
    ModelArgument,
    NoWaitOption,
    OverridesOption,
    RunOption,
    load_with_data,
    same_jobs,
)


def adapt(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[Path, Option(help="The JSON file for the adapted model.")],
    device: Annotated[str, Option(help="ibm, a backend such as fake_torino, or a device file.")],
    shots: Annotated[int | None, Option(help="Shots for each row.", show_default="4000")] = None,
    rows: Annotated[
        str | None,
        Option(help="START:STOP from 0, as in -300:.", show_default="the last 500 fitted rows"),
    ] = None,
    iterations: Annotated[int, Option(help="Of SPSA on the angles, at two runs each.")] = 0,
    seed: Annotated[int | None, Option(help="Seed of SPSA and of simulated shots.", min=0)] = None,
    budget: BudgetOption = None,
    no_wait: NoWaitOption = False,
    run: RunOption = None,
    overrides: OverridesOption = None,
) -> None:
    """Refit a model's head, and if asked its angles, to a device as it is today."""
    from twiqrnn.circuits.config import device_config
    from twiqrnn.classification import holds_classifier
    from twiqrnn.errors import InputError
    from twiqrnn.forecasting import hardware
    from twiqrnn.forecasting.forecaster import model_file
    from twiqrnn.storage.output_checks import check_document
    from twiqrnn_devices import JobsPending

    config = device_config(
        device, shots=shots, budget=budget, wait=False if no_wait else None, run=run
    )
    check_document(out, "model", model := model_file(model), data, *config.files())
    if holds_classifier(model):
        raise InputError(f"adapt takes a forecaster or a saved QRNN, and {model} is a classifier")
    predictor, dataset = load_with_data(model, data, overrides or ())
    try:
        with same_jobs("adapt", model, data, rows):
            adapted, report = hardware.adapt(
                predictor, dataset, rows, config, None, seed, iterations
            )
    except JobsPending as pending:
        print(f"{pending}.\n\n{out} was not written.")
        return
    adapted.save(out)
    print(f"{report}\n\nWrote {out}.")


def calibration(
    backend: Annotated[str, Argument(help="A backend, such as ibm_marrakesh or fake_torino.")],
    out: Annotated[Path, Option(help="The JSON file to write.")],
) -> None:
    """Save a chip's errors and times, for --noise and --device. It takes no QPU time."""
    from twiqrnn.backends.devices.calibrations import save_calibration
    from twiqrnn.backends.noise.line_choice import noisy_chip
    from twiqrnn.storage.output_checks import check_document

    check_document(out, "calibration")
    chip = noisy_chip(backend).device.backend_for([])
    assert chip is not None
    save_calibration(chip, out)
    print(f"Wrote {out}: {chip.name}, {chip.num_qubits} qubits.")
