"""Output folders from before their files' checksums were recorded, known by how each begins."""

import re
from pathlib import Path

from twiqrnn.storage.output_checks import beginning

_PLOT = rb"\x89PNG(?s:.{37})Software\0Matplotlib"
_TABLE = {"table.md": rb"\| (Data|Model|Recipe) \|"}

# The first file tells that the folder is the command's.
_BEGINNINGS = {
    "fit": {
        "metrics.json": rb'\{"format": "twiqrnn\.metrics"',
        "model.json": rb'\{"format": "twiqrnn\.model"',
        "predictions.csv": rb".*,actual,persistence,ar,split\n",
        "future.csv": rb"(.*,lead,prediction,lower,upper|prediction)\n",
        "forecast.png": _PLOT,
    },
    "classify": {
        "metrics.json": rb'\{\s+"model": "\w+",\s+"seed": \d+,\s+"train_cases"',
        "model.json": rb'\{"format": "twiqrnn\.classifier"',
        "predictions.csv": rb"case,label,(true_label,)?probability,",
        "confusion.png": _PLOT,
        "evolution.png": _PLOT,
    },
    "run comparison": {
        "results.csv": rb"dataset,.*,chosen,task\n",
        "summary.csv": rb"dataset,.*,cpu_seconds,runs\n",
        "ranking.md": rb"\| Data \| Model \|",
        "comparison.png": _PLOT,
    },
    "run classifiers": {"runs.csv": rb"data,model,seed,.*,settings\n", **_TABLE},
    "run nqde-table": {"runs.csv": rb"variant,seed,.*forward_nfe", **_TABLE},
    "run paper": {"runs.csv": rb"task,recipe,label,trial,gate,loss\n", **_TABLE}
    | {f"figure{number}.png": _PLOT for number in (5, 6, 8, 9, 10, 11)},
    "run unknown-warp": {
        "runs.csv": rb"model,noise,seed,.*nmse_test_holds",
        "rate.png": _PLOT,
        **_TABLE,
    },
}


def unrecorded_files(folder: Path, command: str) -> set[str]:
    """The names of the files in ``folder`` that ``command`` wrote without a record."""
    patterns = _BEGINNINGS.get(command, {})
    found = {name for name in patterns if re.match(patterns[name], beginning(folder / name))}
    return found if next(iter(patterns), None) in found else set()
