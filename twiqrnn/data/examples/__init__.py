"""Example series: small real ones in this folder, the Santa Fe laser, and two generated tasks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from twiqrnn.data.examples.systems import mackey_glass, narma10
from twiqrnn.data.timeseries.layout import Layout
from twiqrnn.errors import checked_choice, import_extra


@dataclass(frozen=True)
class Example:
    """An example and its usual task.

    Attributes:
        credit: What it is and whose it is.
        make: Builds the table, for an example that is not a bundled file.
        layout: The part that each column plays.
        horizon: How many rows ahead the target lies.
        test_fraction: The share of rows usually held out.
    """

    credit: str
    make: Callable[[], pd.DataFrame] | None = None
    layout: Layout = field(default_factory=Layout)
    horizon: int = 1
    test_fraction: float = 0.2


def _santafe() -> pd.DataFrame:
    laser = import_extra("reservoirpy.datasets", "baselines").santafe_laser()
    return pd.DataFrame({"intensity": laser[:2_000, 0].astype(float)})


EXAMPLES = {
    "sunspots": Example("Yearly sunspot numbers; NOAA National Geophysical Data Center"),
    "co2": Example("Weekly CO2 at Mauna Loa; Keeling and Whorf (2004)"),
    "nile": Example("Yearly flow of the Nile at Aswan; Cobb (1978)"),
    "elnino": Example("Monthly sea surface temperature of Niño 1+2; NOAA"),
    "unemployment": Example("Quarterly US unemployment; Bureau of Labor Statistics"),
    "inflation": Example("Quarterly US inflation; FRED, Federal Reserve Bank of St. Louis"),
    "santafe": Example(
        "The first 2,000 rows of the Santa Fe competition's laser, through reservoirpy",
        _santafe,
        test_fraction=0.5,
    ),
    "mackey_glass": Example("The Mackey-Glass equation with delay 17, generated", mackey_glass),
    "narma10": Example(
        "The NARMA-10 system, generated", narma10, Layout(inputs=("u",), target="y"), horizon=0
    ),
}


def example_path(name: str) -> Path:
    """The CSV file of a bundled example.

    Examples:
        >>> from twiqrnn.data import example_path
        >>> example_path("nile").name
        'nile.csv'
    """
    files = [key for key, example in EXAMPLES.items() if example.make is None]
    return Path(__file__).with_name(f"{checked_choice('name', name, files)}.csv")


def load_example(name: str) -> pd.DataFrame:
    """An example as a table, with the columns of its file. ``EXAMPLES`` lists them.

    Examples:
        >>> from twiqrnn.data import load_example
        >>> nile = load_example("nile")
        >>> list(nile.columns), len(nile)
        (['year', 'volume'], 100)
    """
    make = EXAMPLES[checked_choice("name", name, EXAMPLES)].make
    return make() if make else pd.read_csv(example_path(name))
