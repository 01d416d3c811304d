"""Predicting on the exact engine loads none of the libraries that are slow to import."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import twiqrnn

QUICK = "--column a --set cell.n_memory=1 --set cell.n_output=1 --set cell.depth=1"
SCRIPT = """
import sys
import numpy as np
import twiqrnn
from twiqrnn import forecasting
from twiqrnn.cli import app

for cell in twiqrnn.LineCell(1, 1), twiqrnn.IsingCell(1, 1), twiqrnn.QRNN.load("own.json").cell:
    x = np.zeros((1, 3, cell.n_features or 1))
    twiqrnn.run(cell, cell.initial_theta(), x, shots=10)
forecasting.load("fitted").predict("series.csv")
app(["predict", "noisy", "series.csv", "--out", "p.csv", "--shots", "99"], standalone_mode=False)
for model in "fitted", "noisy", "ising.json", "own.json":
    columns = [] if "." not in model else ["--column", "a"]
    columns += ["--column", "b"] if model == "own.json" else []
    app(["predict", model, "series.csv", "--out", model + ".csv", *columns], standalone_mode=False)
print("loaded:", *{"pennylane", "qiskit", "sklearn", "matplotlib"} & set(sys.modules))
"""


@pytest.mark.parametrize("any_cell", ["mixed"], indirect=True)
def test_an_exact_prediction_imports_no_heavy_library(tmp_path, command, any_cell):
    t = np.arange(60)
    table = pd.DataFrame({"a": 0.8 * np.sin(t / 3), "b": 0.5 * np.cos(t / 5)})
    table.to_csv(tmp_path / "series.csv", index=False)
    command(f"fit series.csv --out fitted {QUICK}")
    command(f"fit series.csv --out noisy {QUICK} --noise fake_manila --set iterations=4")
    twiqrnn.QRNN(twiqrnn.IsingCell(1, 1)).save(tmp_path / "ising.json")
    twiqrnn.QRNN(any_cell[0]).save(tmp_path / "own.json")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == "loaded:"
    assert len(pd.read_csv(tmp_path / "own.json.csv")) >= 59
