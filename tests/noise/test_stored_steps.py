"""A model file holds the compiled noisy step, and never uses one that is not its own."""

import base64
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit.circuit.library import get_standard_gate_name_mapping

from twiqrnn import QRNN, SQRNN, Cell, InputError, IsingCell, LineCell, Noise
from twiqrnn.backends.noise import noisy_step, step_compiler
from twiqrnn.training import train
from twiqrnn_devices.compiling.calibration import WIDTHS

X = np.random.default_rng(0).uniform(-0.8, 0.8, (1, 12, 2))
ONE = X[..., :1]


def own_step(x, theta, memory, output):
    qml.RY(theta[0] * x[0] + 1, output[0])
    qml.CRX(theta[1], [output[0], memory[0]])
    qml.CNOT([memory[0], output[0]])


def noisy(cell, kind=QRNN, features=1, chip="fake_manila"):
    """A model that has run through a line with a coin."""
    model = kind(cell)
    model.noise = Noise.of(chip, cell, features, coin=True)
    model(X[..., :features])
    return model


def fresh(model):
    """The same model, with nothing compiled."""
    return type(model).from_dict(model.to_dict())


@pytest.fixture
def forbid_compiling(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("the step was compiled again")

    return lambda: monkeypatch.setattr(step_compiler, "compile_step", refuse)


@pytest.mark.parametrize(
    ("kind", "cell", "features", "chip", "most_bytes"),
    [
        (QRNN, LineCell(), 1, "fake_marrakesh", 40_000),
        (QRNN, IsingCell(), 1, "fake_marrakesh", 200_000),
        (SQRNN, LineCell(1, 2, 2), 2, "fake_manila", 20_000),
        (QRNN, Cell(own_step, 1, 1, 2), 1, "fake_manila", 20_000),
    ],
)
def test_a_saved_model_needs_no_compiling(
    kind, cell, features, chip, most_bytes, tmp_path, forbid_compiling
):
    model, x, file = noisy(cell, kind, features, chip), X[:, :3, :features], tmp_path / "model.json"
    model.save(file)
    forbid_compiling()
    kind.load(file).save(file)  # The step outlives a model that is saved again without running.
    loaded = kind.load(file)
    assert torch.equal(loaded(x, 0.6), model(x, 0.6))
    assert file.stat().st_size < most_bytes
    assert loaded.to_dict() == model.to_dict() == fresh(model).to_dict()
    assert loaded.noise == fresh(model).noise
    assert hash(loaded.noise) == hash(fresh(model).noise)


def test_a_version_1_model_gains_its_step_once_it_has_run():
    model = QRNN.load(Path(__file__).parents[1] / "stored" / "noisy.json")
    assert "noisy_steps" not in model.file_contents()
    model(ONE)
    assert len(model.file_contents()["noisy_steps"]) == 1


def test_training_stores_the_step_in_the_model_and_not_in_its_checkpoint(tmp_path):
    model, file = QRNN(LineCell(1, 1, 1)), tmp_path / "checkpoint.json"
    train(model, ONE, X[..., 1], noise="fake_manila", iterations=2, checkpoint=file)
    assert len(model.file_contents()["noisy_steps"]) == 1
    assert "noisy_steps" not in file.read_text()


def another_noise(model):
    model.noise = Noise.of("fake_manila", model.cell, qubits=[3, 4])


def a_changed_copy_of_the_noise(model):
    model.noise = model.noise.model_copy(update={"decoupling": True})


def another_cell(model):
    model.cell = Cell(lambda x, theta, *wires: own_step(-x, theta, *wires), 1, 1, 2)


@pytest.mark.parametrize("change", [another_noise, a_changed_copy_of_the_noise, another_cell])
def test_the_step_of_another_cell_or_noise_is_neither_used_nor_saved(change):
    contents = noisy(Cell(own_step, 1, 1, 2)).file_contents()
    model = QRNN.from_dict(contents)
    before = model(ONE)
    change(model)
    assert "noisy_steps" not in model.file_contents()
    right = fresh(model)(ONE)
    assert not torch.allclose(right, before, atol=1e-6)
    assert torch.equal(model(ONE), right)
    mixed_up = QRNN.from_dict(model.to_dict() | {"noisy_steps": contents["noisy_steps"]})
    assert torch.equal(mixed_up(ONE), right)


def test_inputs_of_another_length_get_their_own_step():
    model = QRNN.from_dict(noisy(LineCell(1, 1, 2)).file_contents())
    assert torch.equal(model(X), fresh(model)(X))


def packed(text):
    return base64.b64encode(zlib.compress(text.encode())).decode()


def edited(change):
    def damage(text):
        step = json.loads(zlib.decompress(base64.b64decode(text)))
        change(step)
        return [packed(json.dumps(step))]

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: [text[:400]], "cut short"),
        (lambda text: [text[:400] + text[400:440].swapcase() + text[440:]], "cannot be unpacked"),
        (lambda text: ["é"], "cannot be unpacked"),
        (lambda text: [packed(" " * (noisy_step.MAX_STORED_BYTES + 9))], "over 16 MiB"),
        (lambda text: [text] * 5, "over 4"),
        (lambda text: [{}], "valid string"),
        (edited(lambda step: step["links"].pop(0)), "a bond must join"),
        (edited(lambda step: step["links"].pop()), "each wire must end"),
        (edited(lambda step: step["links"][0].update(wire=7)), "wire that does not exist"),
        (edited(lambda step: step.update(n_angles=0)), "angle that does not exist"),
        (edited(lambda step: step.update(n_angles=99)), "the cell's wires and angles"),
        (edited(lambda step: step.update(n_angles=10**12)), "too many gates"),
        (edited(lambda step: step.update(starts=[[float("nan")] * 4])), "starts"),
        (edited(lambda step: step.update(reads=[])), "a start and a read"),
        (edited(lambda step: step["coin"].update(waits=[[], []])), "its waits"),
    ],
)
def test_a_damaged_step_is_refused(damage, cause):
    contents = noisy(LineCell(1, 1, 1)).file_contents()
    contents["noisy_steps"] = damage(*contents["noisy_steps"])
    with pytest.raises(InputError, match=f"is damaged: noisy_steps.*{cause}"):
        QRNN.from_dict(contents)


def test_a_step_that_is_too_large_for_a_file_is_left_out(monkeypatch):
    model = noisy(LineCell(1, 1, 1))
    monkeypatch.setattr(noisy_step, "MAX_STORED_LINKS", 2)
    assert model.file_contents() == model.to_dict()


def test_a_calibration_knows_qiskits_standard_instructions():
    standard = get_standard_gate_name_mapping()
    assert {name: gate.num_qubits for name, gate in standard.items()} == WIDTHS


def test_every_process_rounds_alike(tmp_path):
    model = QRNN(LineCell(2, 3))
    model.noise = Noise.of("fake_guadalupe", model.cell)
    x = np.linspace(-0.8, 0.8, 12)[None, :, None]
    model(x)
    model.save(path := tmp_path / "model.json")
    code = f"import sys, twiqrnn; print(twiqrnn.QRNN.load(sys.argv[1])({x.tolist()}).tolist())"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", code, path], env=environment)
        assert json.loads(printed) == model(x).tolist()
