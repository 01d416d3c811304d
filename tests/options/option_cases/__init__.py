"""The cases of ``test_options.py``, which reads every file here, and the inputs that they share."""

import contextlib
import functools
import io
import shlex
import tempfile
from pathlib import Path

import numpy as np
import typer

import twiqrnn
from twiqrnn.cli import app
from twiqrnn_devices.devices.ibm import shared_run

CELL = twiqrnn.LineCell(1, 1, 1)
THETA = CELL.initial_theta(0)
X = np.random.default_rng(0).uniform(-0.9, 0.9, (2, 4, 1))
CHIP = "fake_manila"


@functools.cache
def noise():
    return twiqrnn.Noise.of(CHIP, CELL)


def afresh(probe):
    """Run a probe as a new process in an empty folder would."""

    def run(**options):
        shared_run.cache_clear()
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            return probe(**options)

    return run


def words_of(flags):
    for name, value in flags.items():
        yield from [f"--{name.replace('_', '-')}", *[str(value)] * (value is not True)]


def command(line, **flags):
    """What ``twiqrnn`` prints for a line and flags, and the tables that it writes in ``out``."""
    words = [*shlex.split(line), *words_of(flags)]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        typer.main.get_command(app).main(words, standalone_mode=False)
    return printed.getvalue(), [file.read_text() for file in sorted(Path().glob("out/*.csv"))]
