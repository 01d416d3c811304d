"""A user's cell in a config, and in the classifier."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from twiqrnn import QRNN, Cell, InputError, IsingCell, LineCell, QRNNClassifier
from twiqrnn.cells import named_cell

MODULE = """
import pennylane as qml
import twiqrnn

def step(x, theta, memory, output):
    qml.RY(theta[0] * x[0], output[0])
    qml.RX(theta[1] * x[1], memory[0])
    qml.CRY(theta[2], [memory[0], output[0]])

ready = twiqrnn.Cell(step, 1, 1, 3, n_features=2)

def made(n_memory=1):
    return twiqrnn.Cell(step, n_memory, 1, 3, n_features=2)

class Flipped(twiqrnn.LineCell):
    kind = "flipped"

    def write(self, gates, x, theta, memory, output):
        super().write(gates, x, theta, memory, output)
        gates.apply("PauliX", output[:1])

def nothing():
    pass

number = 3
"""
RISING = np.linspace(-1, 1, 6) + np.random.default_rng(0).normal(0, 0.1, (6, 6))
X, LABELS = np.vstack([RISING, -RISING]), np.repeat(["up", "down"], 6)


@pytest.fixture(autouse=True)
def forget(tmp_path, monkeypatch):
    """Work beside my_cells.py. Call it to be as a process that has not imported the module."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    Path("my_cells.py").write_text(MODULE)

    def call():
        sys.modules.pop("my_cells", None)
        Cell.kinds.pop("flipped", None)

    yield call
    call()


@pytest.mark.parametrize(
    ("kind", "settings", "n_memory"),
    [
        ("ising", {"n_memory": 2}, 2),
        ("my_cells:ready", {}, 1),
        ("my_cells:made", {"n_memory": 2}, 2),
        ("my_cells:Flipped", {"n_memory": 1, "depth": 1}, 1),
    ],
)
def test_its_model_opens_without_the_module(kind, settings, n_memory, forget):
    model, x = QRNN(named_cell(kind, **settings)), np.linspace(-1, 1, 6).reshape(1, 3, 2)
    assert model.cell.n_memory == n_memory
    expected = model(x)
    model.save("model.json")
    forget()
    assert QRNN.load("model.json")(x).equal(expected)
    assert "my_cells" not in sys.modules


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("ladder", {}, "must be one of .*line"),
        ("line", {"dept": 2}, "'dept'. It takes n_memory, n_output, depth"),
        ("no_cells:ready", {}, "no_cells is neither installed nor in"),
        ("my_cells:absent", {}, r"my_cells\.py defines no absent"),
        ("./my_cells.py:ready", {}, "module:name"),
        ("my_cells:ready", {"depth": 2}, "ready Cell, so it takes no depth"),
        ("my_cells:made", {"depth": 2}, "'depth'. It takes n_memory"),
        ("my_cells:step", {}, "wrap this step function"),
        ("my_cells:nothing", {}, "it made a NoneType"),
        ("my_cells:number", {}, "must be a Cell"),
    ],
)
def test_a_wrong_name_or_setting_is_refused(kind, settings, cause):
    with pytest.raises(InputError, match=cause):
        named_cell(kind, **settings)


def test_a_model_file_cannot_name_a_module():
    sys.path.append(str(Path.cwd()))
    data = QRNN().to_dict() | {"cell": {"kind": "my_cells:ready"}}
    with pytest.raises(InputError, match="cell must be one of"):
        QRNN.from_dict(data)
    assert "my_cells" not in sys.modules


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda: named_cell("my_cells:made", n_memory=2), 2),
        (lambda: named_cell("my_cells:Flipped", n_memory=1, n_output=2, depth=1), 3),
        (lambda: IsingCell(2, 1), 1),
    ],
)
def test_the_classifier_keeps_its_cell_through_clone_pickle_and_file(make, inputs):
    model = QRNNClassifier(cell=make(), epochs=3).fit(X, LABELS)
    assert model.inputs(X)[0].shape == (12, 6, inputs)
    model.save("model.json")
    loaded = QRNNClassifier.load("model.json")
    refitted = [clone(one).fit(X, LABELS) for one in (model, loaded)]
    for copy in (refitted[0], pickle.loads(pickle.dumps(model)), loaded):
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()
    assert refitted[1].qrnn_.cell.to_dict() == model.qrnn_.cell.to_dict()


def test_the_classifier_refuses_sizes_beside_a_cell_and_what_is_no_cell():
    with pytest.raises(InputError, match="leave out depth"):
        QRNNClassifier(depth=2, cell=LineCell()).fit(X, LABELS)
    with pytest.raises(InputError, match=r"cell: .*Cell"):
        QRNNClassifier(cell="line").fit(X, LABELS)


def test_classify_takes_a_cell_from_its_config(command, forget):
    rows = (
        " ".join([label, *map(str, case)]) for label, case in zip("1" * 6 + "2" * 6, X, strict=True)
    )
    Path("cases.txt").write_text("\n".join(rows))
    line = "classify cases.txt --out out --set model.epochs=2 --set cell.kind=my_cells:made"
    assert "nqde has no cell" in command(line, status=1)
    command(f"{line} --model qrnn --set cell.n_memory=2")
    saved = json.loads(Path("out/model.json").read_text())["state"]["qrnn"]["cell"]
    assert (saved["kind"], saved["n_memory"], saved["n_features"]) == ("traced", 2, 2)
    forget()
    assert "of 12 cases" in command("predict out cases.txt --out labels.csv")
    assert "my_cells" not in sys.modules
