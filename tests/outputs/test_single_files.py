"""A single ``--out`` has the format of its name, and replaces nothing that was stored."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from twiqrnn.data.tabular import workbooks
from twiqrnn.data.tabular.writing import save_table
from twiqrnn_devices import Ledger

PREDICT = "predict bare.json wave.csv"
READERS = {
    "p.xlsx": pd.read_excel,
    "p.PARQUET": pd.read_parquet,
    "p.tsv": pd.read_table,
    "p.tsv.gz": pd.read_table,
    "p.csv.gz": pd.read_csv,
    "p": pd.read_csv,
}


@pytest.mark.parametrize("name", READERS)
def test_a_table_has_the_format_of_its_name(command, name):
    command(f"{PREDICT} --out p.csv")
    command(f"{PREDICT} --out {name}")
    pd.testing.assert_frame_equal(READERS[name](name), pd.read_csv("p.csv"), check_dtype=False)


@pytest.mark.parametrize(
    "line",
    [
        *(f"{PREDICT} --out p{ending}" for ending in (".json", ".xls", ".csv.bz2", ".png", ".npy")),
        "adapt bare.json wave.csv --out p.xlsx",
    ],
)
def test_another_format_is_refused_before_any_shots(command, line):
    Path("chip.yaml").write_text("{device: fake_manila, ledger: jobs.sqlite}")
    assert "must end in" in command(f"{line} --device chip.yaml", status=1)
    assert not Path("jobs.sqlite").exists()


def test_a_workbook_holds_text_as_text_and_loses_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "SHEET_ROWS", 3)
    frame = pd.DataFrame(
        {
            "=name": ["=1+1", "#N/A", "007", "a\x1bb"],
            "zoned": pd.date_range("2024-03-01", periods=4, tz="Europe/Paris"),
            "day": np.array(["1700-01-01", "2024-03-01", "NaT", "2024-03-02"], "datetime64[s]"),
            "id": [1, 2, 3, 12345678901234567],
            "value": [0.5, np.nan, np.inf, -1.0],
        }
    )
    save_table(frame, tmp_path / "t.xlsx")
    first, second = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert {cell.data_type for cell in first["A"]} == {"s"}
    columns = [*zip(*first.values, [*second.values][1], strict=True)]
    assert columns[0] == ("=name", "=1+1", "#N/A", "007", r"a\x1bb")
    assert pd.Timestamp(columns[1][1]) == frame["zoned"][0]
    assert columns[2][1:4] == ("1700-01-01 00:00:00", frame["day"][1], None)
    assert columns[3][1:] == (1, 2, 3, "12345678901234567")
    assert columns[4][1:] == (0.5, None, "inf", -1)


def test_no_output_replaces_shots_a_ledger_or_a_model(command):
    for name in ("jobs", "other"):
        Path(f"{name}.yaml").write_text(f"{{device: fake_manila, shots: 20, ledger: {name}.db}}")
        command(f"{PREDICT} --rows 0:4 --device {name}.yaml --out p.csv")
    command("jobs export --ledger jobs.db --out run.zip")
    command("jobs export --ledger jobs.db --out run.zip")  # The ledger can make it again.
    command("calibration fake_manila --out chip.json")
    command("fit wave.csv --set iterations=2 --set candidates=1 --set ahead=0 --out fitted")
    for source, copy in [("jobs.db", "ledger"), ("run.zip", "run.xlsx"), ("jobs.db", "db.zip")]:
        Path(copy).write_bytes(Path(source).read_bytes())
    adapt = "adapt bare.json wave.csv --device aer"
    for line in [
        f"{PREDICT} --rows 0:4 --device run.zip --out run.zip",
        f"{PREDICT} --device jobs.yaml --out jobs.db",
        f"{PREDICT} --out ledger",
        f"{PREDICT} --out run.xlsx",
        f"{PREDICT} --out fitted/model.json",
        f"{PREDICT} --out wave.csv",
        f"{adapt} --out chip.json",
        f"{adapt} --out fitted/model.json",
        f"{adapt} --out fitted/metrics.json",
        "calibration fake_manila --out bare.json",
        "jobs export --ledger other.db --out run.zip",
        "jobs export --ledger jobs.db --out db.zip",
    ]:
        before = (target := Path(line.split()[-1])).read_bytes()
        assert command(line, status=1).startswith("error: ")
        assert target.read_bytes() == before
    assert Ledger("jobs.db").jobs()
