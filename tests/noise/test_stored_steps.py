"""A model file holds its cell as it was compiled for its noise."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import twiqrnn
from twiqrnn import QRNN, InputError, Noise
from twiqrnn.backends.noise import step_compiler

X = np.random.default_rng(0).uniform(-0.8, 0.8, (1, 12, 1))


def noisy(cell, qubits=None):
    model = QRNN(cell)
    model.noise = Noise.of("fake_guadalupe", cell, coin=qubits is None, qubits=qubits)
    return model


@pytest.fixture
def saved(tmp_path):
    model = noisy(twiqrnn.LineCell(1, 1), [0, 1])
    model(X)
    model.save(path := tmp_path / "model.json")
    return path


@pytest.mark.parametrize("cell", [twiqrnn.LineCell(), twiqrnn.IsingCell(2, 1)], ids=type)
def test_it_gives_the_same_numbers_without_compiling(cell, tmp_path, monkeypatch):
    expected = (model := noisy(cell))(X, 0.6)
    model.save(path := tmp_path / "model.json")
    monkeypatch.delattr(step_compiler, "compile_step")
    again = QRNN.load(path)
    assert torch.equal(again(X, 0.6), expected)
    assert again.to_dict() == model.to_dict()
    assert path.stat().st_size < 200_000


def test_other_noise_or_another_cell_does_not_use_it(saved):
    other = noisy(twiqrnn.LineCell(1, 1), [1, 2])
    model = QRNN.load(saved)
    model.noise = model.noise.model_copy(update={"line": other.noise.line})
    assert torch.equal(model(X), other(X))
    deeper, model = noisy(twiqrnn.LineCell(1, 1, depth=4), [0, 1]), QRNN.load(saved)
    model.cell, model.theta = deeper.cell, deeper.theta
    assert torch.equal(model(X), deeper(X))


@pytest.mark.parametrize("damage", [lambda s: s[:-40], lambda s: s[:200] + "AAAA" + s[204:]])
def test_a_damaged_step_is_refused_and_can_be_deleted(saved, damage):
    expected, document = QRNN.load(saved)(X), json.loads(saved.read_text())
    document["qrnn"]["noisy_steps"] = [*map(damage, document["qrnn"]["noisy_steps"])]
    saved.write_text(json.dumps(document))
    with pytest.raises(InputError, match="Delete that key"):
        QRNN.load(saved)
    del document["qrnn"]["noisy_steps"]
    saved.write_text(json.dumps(document))
    assert torch.equal(QRNN.load(saved)(X), expected)


def test_every_process_rounds_alike(tmp_path):
    (model := noisy(twiqrnn.LineCell(2, 3)))(X)
    model.save(path := tmp_path / "model.json")
    code = f"import sys, twiqrnn; print(twiqrnn.QRNN.load(sys.argv[1])({X.tolist()}).tolist())"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", code, path], env=environment)
        assert json.loads(printed) == model(X).tolist()
