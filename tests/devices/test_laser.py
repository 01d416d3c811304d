"""The README's two commands on the Santa Fe laser, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
from stand_in import Chip

from twiqrnn.data import load_example
from twiqrnn.forecasting import load


def test_fit_then_predict_on_the_stand_in(service, tmp_path):
    def twiqrnn(line):
        words = [Path(sys.executable).with_name("twiqrnn"), *line.split()]
        return subprocess.run(
            words, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    service.chips = {"ibm_heron": Chip("fake_kingston", reads_once=True, misreading=True)}
    load_example("santafe").to_csv(tmp_path / "laser.csv", index=False)
    twiqrnn("fit laser.csv --test-fraction 0.5 --out model")
    twiqrnn("predict model laser.csv --rows test --device ibm --out chip.csv")
    [job] = service.jobs
    assert job.billed <= 4
    assert "reset" not in job.circuits[0].count_ops()
    chip = pd.read_csv(tmp_path / "chip.csv").dropna(subset="prediction")
    exact = load(tmp_path / "model").predict(tmp_path / "laser.csv").frame["prediction"][chip.index]
    assert len(chip) == 1000
    assert 0.9 < (((chip["prediction"] - exact) / chip["stderr"]) ** 2).mean() ** 0.5 < 1.15
