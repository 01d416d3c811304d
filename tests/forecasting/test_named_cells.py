"""Cells and schedules that a config names, and that ``forecasting`` has never heard of."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

from twiqrnn import InputError, gating
from twiqrnn.forecasting import FitConfig, load

MODULE = """
import pennylane as qml

from twiqrnn import Cell, LineCell


def step(x, theta, memory, output):
    for angles in theta:
        qml.RY(angles[0] + angles[1] * x[0], output[0])
        qml.CRX(angles[2], [output[0], memory[-1]])


def ring(n_memory=1, depth=1):
    return Cell(step, n_memory, 1, (depth, 3))


ready = ring()


class Short(LineCell):
    kind = "short_line"
    settings = ("n_output",)

    def __init__(self, n_output=1):
        super().__init__(1, n_output, 1)
"""


@pytest.fixture
def own_cells(tmp_path, monkeypatch):
    """The file of a user's cells, in the current folder."""
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "own_cells.py").write_text(MODULE)
    sys.path_importer_cache.clear()
    yield file
    sys.modules.pop("own_cells", None)


def tried(fitted):
    return {entry["cell"] for entry in fitted.report.details["search"]}


@pytest.mark.parametrize("name", ["ring", "ready", "Short"])
def test_the_model_predicts_where_the_cells_module_is_gone(own_cells, command, logistic, name):
    pd.DataFrame({"v": logistic(80)}).to_csv("data.csv", index=False)
    settings = f"cell.kind=own_cells:{name}", "iterations=5", "candidates=1", "linear=false"
    status, text = command("fit", "data.csv", "--out=run", *(f"--set={one}" for one in settings))
    assert status == 0, text
    own_cells.unlink()
    del sys.modules["own_cells"]

    saved = (own_cells.parent / "run/model.json").read_text()
    assert json.loads(saved)["qrnn"]["cell"]["kind"] == "traced"
    assert "own_cells" not in saved
    found = load("run").predict("data.csv").frame["prediction"]
    np.testing.assert_allclose(found, pd.read_csv("run/predictions.csv")["prediction"], atol=1e-9)


def test_listed_sizes_are_searched_and_no_others_are_made_up(own_cells, quick_fit, logistic):
    cell = {"kind": "own_cells:ring", "depth": [1, 2]}
    assert tried(quick_fit(logistic(80), cell=cell, linear=False)) == {
        f"Cell(n_memory=1, n_output=1, theta=({depth}, 3))" for depth in (1, 2)
    }


def test_a_newly_registered_kind_is_named_like_ours(own_cells, quick_fit, logistic):
    quick_fit(logistic(80), cell={"kind": "own_cells:Short"})  # This registers it.
    fitted = quick_fit(logistic(80), cell={"kind": "short_line", "n_output": [1, 2]})
    assert tried(fitted) == {"Short(n_output=1)", "Short(n_output=2)"}


def test_a_cell_for_any_number_of_inputs_is_saved_for_those_it_read(own_cells, quick_fit, rough):
    settings = {"data": {"inputs": ["level", "wind"]}, "linear": False}
    fitted = quick_fit(rough, cell={"kind": "own_cells:Short"}, **settings)
    fitted.model.save("model.json")
    assert fitted.model.recipe.encoding.columns == (0, 1)
    found = load("model.json").predict(rough).frame["prediction"]
    np.testing.assert_allclose(found, fitted.frame["prediction"], atol=1e-9)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ({"kind": "lime"}, "lime"),
        ({"kind": "no_such_cells:ring"}, "no_such_cells"),
        ({"kind": "own_cells:rung"}, "rung"),
        ({"kind": "own_cells:ready", "depth": 2}, "depth"),
        ({"kind": "own_cells:ring", "n_output": 2}, "n_output"),
        ({"entangler": "cx"}, "entangler"),
        ({"options": {"depth": 2}}, "give it as cell.depth"),
    ],
)
def test_a_cell_that_cannot_be_made_is_refused(own_cells, quick_fit, logistic, cell, message):
    with pytest.raises(InputError, match=message):
        quick_fit(logistic(80), cell=cell)


def test_a_schedule_is_looked_up_when_the_config_is_checked(monkeypatch):
    with pytest.raises(ValueError, match=r"must be one of .*clock.*got 'burst'"):
        FitConfig(gating="burst")
    monkeypatch.setitem(gating.Schedule.kinds, "burst", gating.Schedule)
    assert FitConfig(gating="burst").gating == "burst"
