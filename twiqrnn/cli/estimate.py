"""``twiqrnn estimate``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from twiqrnn.cli.common import (
    BudgetOption,
    ColumnsOption,
    DataArgument,
    ModelArgument,
    OverridesOption,
    RowsOption,
    RunOption,
    SeedOption,
    flag_overrides,
    load_with_data,
    same_jobs,
)


def estimate(
    model: ModelArgument,
    data: DataArgument,
    device: Annotated[
        str, Option(help="fake_marrakesh, ibm, another backend, or a device file.")
    ] = "fake_marrakesh",
    shots: Annotated[int | None, Option(help="Shots for each row.", show_default="4000")] = None,
    rows: RowsOption = None,
    column: ColumnsOption = None,
    budget: BudgetOption = None,
    run: RunOption = None,
    seed: SeedOption = None,
    stderr: Annotated[
        float | None, Option(help="A wanted error bar, in the data's units: find its shots.")
    ] = None,
    layout: Annotated[Path | None, Option(help="Draw the chip's lines in this PNG or SVG.")] = None,
    overrides: OverridesOption = None,
) -> None:
    """Say what `predict` would cost on a chip, and how well it would do. Submits nothing.

    It fails where `predict` would be refused.
    """
    from twiqrnn.circuits.config import device_config
    from twiqrnn.classification import holds_classifier
    from twiqrnn.errors import InputError, checked_choice
    from twiqrnn.forecasting.forecaster import model_file
    from twiqrnn.forecasting.hardware import outlook
    from twiqrnn.storage import replacing
    from twiqrnn.storage.output_checks import check_output

    config = device_config(device, shots=shots, budget=budget, run=run)
    model = model_file(model)
    settings = [*(overrides or ()), *flag_overrides({"data.inputs": column})]
    if layout is not None:
        kind = checked_choice("--layout's ending", layout.suffix.lower(), (".png", ".svg", ".pdf"))
        check_output(layout, "picture", model, data, *config.files())
    if holds_classifier(model):
        from twiqrnn.classification.predictions import circuit_inputs

        if stderr is not None:
            raise InputError(f"--stderr is for forecasts, and {model} is a classifier")
        network, x, rate = circuit_inputs(model, data, settings, rows)
        with same_jobs("predict", model, data, rows):
            job = network.prepare(x, rate, device=network.predicting_on(config), seed=seed)
            print(quote := job.quote())
    else:
        predictor, dataset = load_with_data(model, data, settings)
        with same_jobs("predict", model, data, rows):
            print(found := outlook(predictor, dataset, rows, config, stderr=stderr, seed=seed))
        network, quote = predictor.network, found.quote
    if layout is not None:
        from twiqrnn.chip.picture import layout_figure

        figure = layout_figure(quote.seating.chip, quote.cost.lines, network.cell)
        with replacing(layout) as scratch:
            figure.savefig(scratch, format=kind[1:])
    print("\nNothing was submitted." + f" Wrote {layout}." * (layout is not None))
    quote.cost.check_budget()
