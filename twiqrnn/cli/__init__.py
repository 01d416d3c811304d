"""The ``twiqrnn`` command. Each subcommand is a thin module that imports its work late."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from twiqrnn import __version__
from twiqrnn.cli.adapt import adapt, calibration
from twiqrnn.cli.classify import classify
from twiqrnn.cli.estimate import estimate
from twiqrnn.cli.fit import fit
from twiqrnn.cli.jobs import jobs
from twiqrnn.cli.predict import predict
from twiqrnn.cli.regress import regress
from twiqrnn.cli.run import run
from twiqrnn.terminal import printable_output

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def overview(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show it.")] = False,
) -> None:
    """Fit a quantum recurrent network to a time series, then run it on a quantum device."""


app.command()(fit)
app.command()(predict)
app.command()(estimate)
app.command()(adapt)
app.command()(calibration)
app.add_typer(jobs, name="jobs")
app.command()(run)
app.command()(classify)
app.command()(regress)


@printable_output()
def main() -> None:
    """Run the command line, printing a user's error as one message."""
    # Collecting garbage among all that torch and PennyLane import takes a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        from twiqrnn.errors import InputError
        from twiqrnn_devices import DynamicCircuitError

        if not isinstance(error, InputError | DynamicCircuitError | OSError):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
