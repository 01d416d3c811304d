"""``twiqrnn regress``."""

from pathlib import Path
from typing import Annotated

import typer


def regress(
    train: Annotated[
        Path,
        typer.Argument(
            help="Cases with targets: a .ts file, or a table with columns like case,time,x,target."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the predictions and the model.")],
    target: Annotated[
        list[str] | None,
        typer.Option(help="A column to predict. Repeatable.", show_default="the one named target"),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="The cases to predict. By default, a quarter of TRAIN.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of the training.")] = 0,
    config: Annotated[Path | None, typer.Option(help="A YAML file of settings.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", help="Change a setting, as in model.blocks=128. Repeatable."),
    ] = None,
) -> None:
    """Learn numbers from sequences, for each case or each step, and predict the test cases'."""
    from twiqrnn.regression.files import RegressConfig, regress_files
    from twiqrnn.schemas import load_config

    settings = load_config(RegressConfig, config, overrides or ())
    regress_files(train, test, out, target or [], seed, settings)
