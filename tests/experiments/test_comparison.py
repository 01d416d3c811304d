import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import yaml
from distributed import LocalCluster
from typer.testing import CliRunner

from twiqrnn.cli import app
from twiqrnn.data import load_example, read_series
from twiqrnn.errors import InputError
from twiqrnn.experiments import run_experiment
from twiqrnn.experiments.comparison.trials import evaluate
from twiqrnn.forecasting import FitConfig, fit

SMALL = {"iterations": 4, "ahead": 0, "cell": {"n_memory": 1, "n_output": 1, "depth": 1}}
SWEEP = {
    "datasets": ["nile"],
    "fit": SMALL,
    "grid": {"shots": ["exact", 100], "horizon": [1, 2]},
    "models": ["qrnn", "persistence", "ar", "esn", "lstm"],
    "seeds": [0, 1],
    "trials": 1,
    "compute": {"jobs": 1},
}


def saved(folder, **changes):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(SWEEP | changes, sort_keys=False))
    return path


def results(out):
    return pd.read_csv(out / "results.csv").drop(columns="cpu_seconds")


def assert_same_as_serial(out, serial):
    """Every run in ``out`` is in the serial table, digit for digit."""
    ours = results(out)
    assert len(ours) > 5
    theirs = ours[["shots", "horizon", "model", "seed"]].merge(results(serial))
    pd.testing.assert_frame_equal(ours, theirs[ours.columns], check_exact=True)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    out = tmp_path_factory.mktemp("serial")
    result = CliRunner().invoke(app, ["run", str(saved(out)), "--out", str(out)])
    assert result.exit_code == 0, result.exception
    (out / "printed.txt").write_text(result.stdout)
    return out


def test_the_table_is_tidy_and_baselines_run_once_for_each_task(serial):
    table = results(serial)
    assert not table.duplicated(["dataset", "shots", "horizon", "model", "seed"]).any()
    assert len(table) == 4 * (2 + 3 * 2)
    tasks = table.groupby("model")["task"].nunique().to_dict()
    assert tasks == {"qrnn": 8, "persistence": 2, "ar": 2, "esn": 4, "lstm": 4}
    assert len(list((serial / "tasks").iterdir())) == 20
    assert (table["rows"] == 20 - table["horizon"]).all()

    flow = load_example("nile")["volume"].to_numpy(float)
    held = table.query("model == 'persistence' and horizon == 2")["nmse"]
    np.testing.assert_allclose(held, np.mean((flow[82:] - flow[80:-2]) ** 2) / flow[82:].var())

    summary = pd.read_csv(serial / "summary.csv").query("model == 'esn' and horizon == 1")
    median = table.query("model == 'esn' and horizon == 1")["nmse"].median()
    np.testing.assert_allclose(summary["nmse"], [median, median])
    printed = (serial / "printed.txt").read_text()
    assert (
        printed.count("| esn, horizon=1 |") == printed.count("| qrnn, shots=100, horizon=2 |") == 1
    )
    assert (serial / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def panel():
    """Two uneven series of different sizes, with empty cells."""
    rng = np.random.default_rng(0)
    t = np.concatenate([np.cumsum(rng.integers(1, 3, n)) for n in (150, 90)])
    size = np.repeat([1, 40], [150, 90])
    x = size * (3 + np.sin(t / 3) + rng.normal(0, 0.02, 240))
    x[[30, 140, 200]] = np.nan
    return read_series({"id": size, "t": t, "x": x})


def test_scores_are_those_of_fit(panel):
    config = FitConfig(**SMALL, candidates=1, shots="exact")
    report = fit(panel, config, progress=False).report
    for model, key in (("qrnn", "model"), ("ar", "ar"), ("persistence", "persistence")):
        figures = evaluate(model, panel, config)["figures"]
        assert figures["rows"] == report.rows
        assert figures["nmse"] == pytest.approx(report.scores[key].nmse, rel=1e-9)
    tuned = evaluate("esn", panel, config, seed=0, trials=3)["figures"]
    assert tuned["nmse"] < report.scores["persistence"].nmse / 2


def test_test_rows_do_not_steer_a_baseline():
    flow = load_example("nile")["volume"].to_numpy(float)
    changed = np.concatenate([flow[:81], 3 * flow[81:]])
    first, second = (
        evaluate("esn", read_series(values), FitConfig(horizon=2), seed=0, trials=3)
        for values in (flow, changed)
    )
    assert first["chosen"] == second["chosen"]
    assert first["trace"]["predicted"][0] == pytest.approx(second["trace"]["predicted"][0])


def test_a_killed_run_resumes(serial, tmp_path):
    config, tasks = saved(tmp_path, seeds=[0]), tmp_path / "tasks"
    command = [sys.executable, "-c", "from twiqrnn.cli import main; main()"]
    with subprocess.Popen([*command, "run", config, "--out", tmp_path]) as process:
        while process.poll() is None and len(list(tasks.glob("[!.]*"))) < 4:
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "results.csv").exists()
    finished = {path: path.stat().st_mtime_ns for path in tasks.glob("[!.]*")}
    run_experiment(config, tmp_path)
    assert len(finished) >= 4
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert_same_as_serial(tmp_path, serial)


def test_local_processes_give_the_serial_results(serial, tmp_path):
    run_experiment(saved(tmp_path, seeds=[1, 0], models=["qrnn"]), tmp_path, ["compute.jobs=2"])
    assert_same_as_serial(tmp_path, serial)


def test_a_dask_cluster_gives_the_serial_results(serial, tmp_path):
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", processes=True, **options) as cluster:
        compute = {"scheduler": cluster.scheduler_address}
        run_experiment(saved(tmp_path, seeds=[0], compute=compute), tmp_path)
        assert cluster.scheduler.n_tasks == 12
    assert_same_as_serial(tmp_path, serial)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"cell.deph": [1]}}, "for nile: cell.deph: unknown key"),
        ({"grid": {"shots": 100}}, "grid.shots: Input should be a valid list"),
        ({"grid": {"seed": [1]}}, "list seeds under `seeds`"),
        ({"grid": {"horizon": list(range(1, 3000))}}, "the limit is 20,000"),
        ({"models": ["arima"]}, "models.0: Input should be 'qrnn'"),
        ({"datasets": {"a": {"example": "airline"}}}, "example must be one of sunspots"),
        ({"datasets": ["nile", "absent.csv"]}, "absent.csv is not found"),
        ({"grid": {"test_fraction": [0.2, 0]}}, "data set nile: no held-out row"),
        ({"grid": {"horizon": [1, 0]}}, "predicted from itself"),
    ],
)
def test_bad_configs_stop_before_any_task(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run_experiment(saved(tmp_path, **changes), tmp_path)
    assert not (tmp_path / "tasks").exists()
