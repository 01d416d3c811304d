"""Tables and pictures in an experiment's folder."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from twiqrnn.data import write_csv
from twiqrnn.storage import OutputFiles


def experiment_files(experiment: str, *names: str) -> OutputFiles:
    """The tables and pictures that an experiment may write beside its folder ``tasks``.

    Examples:
        >>> from pathlib import Path
        >>> from twiqrnn.experiments.outputs import experiment_files
        >>> files = experiment_files("study", "runs.csv", "table.md")
        >>> files.check(Path("study"))  # Would refuse a folder with somebody else's runs.csv.
    """
    return OutputFiles(f"run {experiment}", names, record=f"{experiment}-files.json")


def write_results(
    files: OutputFiles, out: Path, results: Mapping[str, pd.DataFrame | Figure]
) -> None:
    """Write tables and pictures by name, all at once in the place of an earlier run's.

    A table whose name ends in ``.md`` is written as Markdown, and printed. Any other is CSV.

    Examples:
        >>> import pandas as pd
        >>> from twiqrnn.experiments.outputs import experiment_files, write_results
        >>> table = pd.DataFrame({"Model": ["qrnn"], "NMSE": [0.13]})
        >>> write_results(experiment_files("study", "table.md"), "study", {"table.md": table})
        | Model | NMSE |
        | --- | --- |
        | qrnn | 0.13 |
        <BLANKLINE>
    """
    with files.replacing(out) as new:
        for name, result in results.items():
            if isinstance(result, Figure):
                result.savefig(new / name, dpi=90)
            elif name.endswith(".md"):
                (new / name).write_text(text := _markdown(result), encoding="utf-8")
                print(text)
            else:
                write_csv(result, new / name)


def _markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def median_and_range(values: pd.Series) -> str:
    """A cell such as ``0.13 (0.12-0.15)``. One value has no range.

    Examples:
        >>> import pandas as pd
        >>> from twiqrnn.experiments.outputs import median_and_range
        >>> median_and_range(pd.Series([0.12, 0.13, 0.15]))
        '0.13 (0.12-0.15)'
    """
    extremes = f" ({values.min():.3g}-{values.max():.3g})" if len(values) > 1 else ""
    return f"{values.median():.3g}{extremes}"


def mean_and_deviation(mean: float, deviation: float, *, form: str) -> str:
    """A cell such as ``91.7 (0.4)``, in a format such as ``.1f``. A NaN deviation is left out."""
    return f"{mean:{form}}" + ("" if pd.isna(deviation) else f" ({deviation:{form}})")
