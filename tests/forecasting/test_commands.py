"""``twiqrnn fit`` and ``twiqrnn predict``, as a user types them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from twiqrnn import QRNN, LineCell
from twiqrnn.data import example_path
from twiqrnn.forecasting import FitConfig, Fitted
from twiqrnn.schemas import load_config

SUNSPOTS = example_path("sunspots")
QUICK = [f"--set={text}" for text in ("iterations=4", "candidates=1", "cell.n_output=2", "ahead=2")]


@pytest.fixture
def folder(command, tmp_path):
    status, printed = command("fit", SUNSPOTS, "--out", tmp_path / "run", *QUICK)
    assert status == 0
    assert "Persistence" in printed
    assert "AR(" in printed
    return tmp_path / "run"


def test_predict_repeats_the_predictions_and_scores_of_fit(command, folder):
    out = folder / "again.csv"
    status, printed = command("predict", folder, SUNSPOTS, "--out", out, "--rows", "test")
    first, again = pd.read_csv(folder / "predictions.csv"), pd.read_csv(out)
    test = first["split"] == "test"
    assert (status, len(again), test.sum()) == (0, 309, 62)
    np.testing.assert_allclose(again["prediction"], first["prediction"].where(test))
    scores = json.loads((folder / "metrics.json").read_text())["scores"]
    assert f"{scores['model']['nmse']:.4g}" in printed
    assert (folder / "forecast.png").read_bytes().startswith(b"\x89PNG")

    assert command("predict", folder, SUNSPOTS, "--out", out, "--ahead", 2)[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv(out), pd.read_csv(folder / "future.csv"))
    assert list(pd.read_csv(out)["year"]) == [2009, 2010]


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_forecast(command, folder):
    lines = SUNSPOTS.read_text().upper().replace(",", ";").replace(".", ",").splitlines()
    file = folder.parent / "saved.csv"
    file.write_text("\r\n".join(["Sun;", "", *lines[:9], ";", *lines[9:]]), encoding="utf-8-sig")
    assert command("fit", file, "--out", folder.parent / "other", *QUICK)[0] == 0
    assert command("predict", folder, file, "--out", folder / "p.csv")[0] == 0
    wanted = pd.read_csv(folder / "predictions.csv")["prediction"]
    for path in folder.parent / "other" / "predictions.csv", folder / "p.csv":
        np.testing.assert_allclose(pd.read_csv(path)["prediction"], wanted)


def test_a_failed_or_interrupted_fit_leaves_the_earlier_files(command, folder, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert command("fit", SUNSPOTS, "--out", folder, "--horizon", 300)[0] == 1
    monkeypatch.setattr(Fitted, "plot", interrupt)  # After the model and the scores are written.
    assert command("fit", SUNSPOTS, "--out", folder, "--seed", 1, *QUICK)[0] != 0
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_predict_reads_a_renamed_column(command, chaos_fit, logistic, tmp_path):
    chaos_fit.model.save(model := tmp_path / "m.json")
    pd.DataFrame({"no": logistic(300), "z": 0.5}).to_csv(data := tmp_path / "d.csv", index=False)
    assert command("predict", model, data, "--out", tmp_path / "p.csv", "--column", "no")[0] == 0
    frame = pd.read_csv(tmp_path / "p.csv")
    np.testing.assert_allclose(
        frame[["prediction", "actual"]], chaos_fit.frame[frame.columns[[1, -1]]]
    )


def test_predict_runs_a_network_from_a_torch_loop(command, tmp_path):
    network, x = QRNN(LineCell(1, 2, 1), n_targets=2), np.sin(np.arange(30))
    network.set_head(torch.arange(8.0).view(4, 2))
    network.save(model := tmp_path / "m.json")
    data, out = tmp_path / "d.csv", tmp_path / "p.csv"
    pd.DataFrame({"x": x}).to_csv(data, index=False)
    assert command("predict", model, data, "--out", out)[0] == 0
    wanted = network(x[None, :, None])[0].detach()
    np.testing.assert_allclose(pd.read_csv(out)[["prediction_0", "prediction_1"]], wanted)
    assert command("predict", model, data, "--out", out, "--shots", 100)[0] == 0
    assert (pd.read_csv(out)["stderr_1"] > 0).all()

    pd.DataFrame({"x": 2 * x}).to_csv(data, index=False)
    status, printed = command("predict", model, data, "--out", out)
    assert status == 1
    assert "line 3: 'x' is 1.68" in printed


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("a,b\n" + "1.5,2.5\n0.5,7.5\n" * 30, [], "--column"),
        ("a\n" + "1\n2\n" * 30 + "many\n", [], "'many'"),
        ("a\n" + "1\n2\n" * 30, ["--column", "b"], "'b'"),
        ("a\n" + "1\n2\n" * 30, ["--shots", "lots"], "shots"),
        ("a\n" + "1\n2\n" * 30, ["--horizon", "6h"], "6 hours is for dates"),
        ("a\n" + "1\n2\n" * 30, ["--test-fraction", "1"], "test_fraction"),
        ("a\n" + "1\n2\n" * 30, ["--set", "cell.qubits=3"], "cell.qubits: unknown key"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
def test_fit_names_bad_input_and_writes_nothing(command, tmp_path, text, flags, message):
    (data := tmp_path / "d.csv").write_text(text)
    status, printed = command("fit", data, "--out", tmp_path / "run", *flags)
    assert status == 1
    assert message in printed
    assert not (tmp_path / "run").exists()


def test_predict_overwrites_neither_its_data_nor_its_model(command, chaos_fit, tmp_path):
    chaos_fit.model.save(model := tmp_path / "model.json")
    (data := tmp_path / "d.csv").write_text("x\n0.5\n0.9\n")
    for out in data, model:
        status, printed = command("predict", tmp_path, data, "--out", out)
        assert status == 1
        assert "overwrite" in printed
    model.write_text(model.read_text()[:100])
    assert "damaged" in command("predict", model, data, "--out", tmp_path / "p.csv")[1]


def test_the_example_configs_are_valid_and_the_first_holds_the_defaults():
    folder = Path(__file__).parents[2] / "configs" / "fit"
    configs = {path.stem: load_config(FitConfig, path) for path in folder.glob("*.yaml")}
    assert configs["default"] == FitConfig()
    assert configs["circuit_only"].linear is False
