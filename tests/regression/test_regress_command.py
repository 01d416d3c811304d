"""``twiqrnn regress``, ``predict`` with its model, and targets in files of cases."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from twiqrnn import InputError, NQDERegressor
from twiqrnn.cli import app
from twiqrnn.data.case_files import read_cases

QUICK = "--out out --set model.epochs=2 --set model.blocks=4"
TS = "@targetLabel true\n@data\n" + "".join(f"{n},?,3:1,{n},2:{n / 4}\n" for n in range(8))


def run(line):
    typer.main.get_command(app).main(shlex.split(line), standalone_mode=False)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, case = np.random.default_rng(0), np.arange(60) // 5
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(1, 4, 60).cumsum(), "D")
    found = pd.DataFrame({"case": case, "date": days.astype(str), "x": rng.normal(size=60)})
    found["clean"], found["target"] = found["x"].round(1), rng.normal(size=12)[case]
    found.loc[::7, ["clean", "target"]] = found.loc[3::7, "x"] = np.nan
    found.to_csv("cases.csv", index=False)
    return found


def test_a_target_for_each_case_is_scored_on_held_out_cases(table):
    run(f"regress cases.csv {QUICK}")
    found, metrics = (
        pd.read_csv("out/predictions.csv"),
        json.loads(Path("out/metrics.json").read_text()),
    )
    truth = table.groupby("case")["target"].first()
    assert (len(found), metrics["train_cases"], metrics["per_step"]) == (3, 9, False)
    np.testing.assert_allclose(found["true_target"], truth[found["case"]])
    errors = found["true_target"] - found["predicted_target"]
    assert metrics["targets"]["target"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    model = NQDERegressor.load("out/model.json")
    assert model.targets_.mean[0] == pytest.approx(truth.drop(found["case"]).mean())
    assert model.layout_.columns == ("x", "clean")


def test_predict_gives_each_step_of_a_file_with_no_targets(table):
    run(f"regress cases.csv --test cases.csv --target clean --target target {QUICK}")
    table[["x", "date", "case"]].to_csv("new.csv", index=False)
    run("predict out new.csv --out new-predictions.csv --rows 2:")
    first, again = pd.read_csv("out/predictions.csv"), pd.read_csv("new-predictions.csv")
    assert first["time"].tolist() == table["date"].tolist()
    np.testing.assert_array_equal(first["true_clean"], table["clean"])
    assert list(again) == ["case", "time", "predicted_clean", "predicted_target"]
    pd.testing.assert_frame_equal(again, first[list(again)][10:].reset_index(drop=True))


def test_one_long_series_is_tested_on_its_end(table):
    table[["date", "x", "clean"]].to_csv("long.csv", index=False)
    run(f"regress long.csv --target clean --set data.case=none {QUICK}")
    tested = pd.read_csv("out/predictions.csv")["true_clean"].dropna().index
    assert tested.tolist() == table["clean"].dropna().index[-12:].tolist()
    mean = NQDERegressor.load("out/model.json").scaling_.mean[0]
    assert mean == pytest.approx(table["x"][: tested[0]].mean())


def test_a_ts_file_holds_a_target_for_each_case():
    Path("cases.ts").write_text(TS)
    run(f"regress cases.ts --test cases.ts {QUICK}")
    assert pd.read_csv("out/predictions.csv")["true_target"].tolist() == [n / 4 for n in range(8)]


def test_targets_follow_their_steps_in_a_table_of_single_values():
    rows = {"case": list("abab") * 2, "time": [1, 1, 2, 3] * 2, "channel": list("uuuuvvvv")}
    rows |= {"value": range(8), "target": [5, 6, None, 8, None, 6, 7, None]}
    assert read_cases(rows, targets=[]).targets["target"].tolist() == [5, 7, 6, 8]
    with pytest.raises(InputError, match="second target"):
        read_cases(rows | {"target": [5, 6, 7, 8, 9, 6, 7, 8]}, targets=[])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target clena", "no column 'clena'"),
        ("--target x --set data.columns=x", "second part"),
        ("--target clean --set model.per_step=false", "case 0 has a target that changes"),
        ("--set data.label=clean", "data.label cannot be used"),
        ("--set model.depth=2", "model.depth: unknown key"),
        ("--set test_fraction=0.01", "too few targets"),
    ],
)
def test_mistakes_are_named_and_write_nothing(flags, cause):
    with pytest.raises(InputError, match=cause):
        run(f"regress cases.csv {QUICK} {flags}")
    assert not Path("out").exists()


@pytest.mark.parametrize("flag", ["--shots 10", "--device aer", "--ahead 2", "--seed 1"])
def test_predict_refuses_what_a_regressor_would_ignore(flag):
    model = Path(__file__).parent / "saved/regressor.json"
    with pytest.raises(InputError, match=f"takes no {flag.split()[0]}"):
        run(f"predict {model} cases.csv --out p.csv {flag}")
