import socket
import sys
from pathlib import Path

import numpy as np
import pytest

from twiqrnn.data import read_series
from twiqrnn.errors import InputError
from twiqrnn.experiments import EXPERIMENTS, Compute, run_experiment, tasks
from twiqrnn.experiments.tasks import run_tasks, task_key

SERIAL = Compute(jobs=1)
CALLS = []
BROKEN = set()


def squares(k):
    CALLS.append(k)
    if k in BROKEN:
        raise KeyboardInterrupt
    return {"values": np.array([k**2, np.nan])}


def test_a_stopped_run_resumes_with_what_is_missing(tmp_path):
    work = [{"k": k} for k in (0, 1, 2, 1, 3)]
    BROKEN.add(2)
    with pytest.raises(KeyboardInterrupt):
        run_tasks(squares, work, tmp_path, SERIAL)
    BROKEN.clear()
    CALLS.clear()
    (tmp_path / "tasks" / f"{task_key(squares, work[0])}.json").write_text('{"format": "twi')
    results = run_tasks(squares, work, tmp_path, SERIAL)
    assert CALLS == [0, 2, 3]
    np.testing.assert_equal(results, [{"values": [k**2, np.nan]} for k in (0, 1, 2, 1, 3)])


def test_the_key_follows_values_and_nothing_else():
    def key(times=(1, 2, 4), values=(5, 6, 7), **more):
        (series,) = read_series({"t": times, "x": values}).series
        return task_key(squares, {"series": series, **more})

    assert key(a=1, b=Compute()) == key(b=Compute(jobs=None), a=1)
    others = [key(), key(times=(1, 2, 3)), key(values=(5, 6, 8)), key(a=1), key(a=Compute(jobs=2))]
    assert len(set(others)) == len(others)
    assert task_key(squares, {}) != task_key(read_series, {})


def test_a_missing_scheduler_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler at {address}"):
            run_tasks(squares, [{"k": 1}], tmp_path, Compute(scheduler=address))


def test_an_unknown_experiment_lists_the_known_ones(tmp_path):
    (tmp_path / "config.yaml").write_text("experiment: everything\n")
    with pytest.raises(InputError, match=r"experiment must be one of .*comparison.*'everything'"):
        run_experiment(tmp_path / "config.yaml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["comparison", "classifiers", "nqde-table", "unknown-warp"])
def test_a_repeated_seed_is_refused(name, tmp_path):
    (tmp_path / "config.yaml").write_text(f"{{experiment: {name}, seeds: [1, 1]}}")
    with pytest.raises(InputError, match=r"seeds: .*must not repeat, got \[1, 1\]"):
        run_experiment(tmp_path / "config.yaml", tmp_path / "out")


def test_the_manuals_new_experiment_is_one_file_and_one_line(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "comparisons.md").read_text(encoding="utf-8")
    code = manual.partition("## Adding an experiment")[2].split("```")[1].removeprefix("python")
    (tmp_path / "walks.py").write_text(code, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(EXPERIMENTS, "walks", "walks")
    (tmp_path / "config.yaml").write_text("{experiment: walks, seeds: [3], compute: {jobs: 1}}")
    run_experiment(tmp_path / "config.yaml", tmp_path / "out", ["steps=[5]"])
    del sys.modules["walks"]
    distance = abs(np.random.default_rng(3).normal(size=5).sum())
    assert f"| 5 | {distance:.3g} |" in (tmp_path / "out" / "table.md").read_text()
