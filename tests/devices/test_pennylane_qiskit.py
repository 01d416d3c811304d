"""With the extra pennylane-qiskit, which pins a runtime too old for IBM's service."""

import numpy as np
import pennylane as qml
import pytest

import twiqrnn
from twiqrnn_devices.service import account as service

pytestmark = pytest.mark.stock
CELL, X = twiqrnn.LineCell(1, 1, 1), np.linspace(-1, 1, 3)[None, :, None]


@pytest.mark.parametrize("name", ["qiskit.aer", "qiskit.basicsim"])
def test_its_own_devices_run_a_model(name):
    model, device = twiqrnn.QRNN(CELL), qml.device(name, wires=4, seed_simulator=1)
    assert (model(X, device=device, shots=4000) - model(X)).abs().max() < 0.06


@pytest.mark.parametrize("verb", ["estimate", "predict --out p.csv"])
def test_hardware_is_refused_with_the_command_that_mends_it(command, monkeypatch, tmp_path, verb):
    monkeypatch.setattr(service, "QiskitRuntimeService", None)  # It must not be reached.
    monkeypatch.setenv("TWIQRNN_LEDGER", str(tmp_path / "ledger.sqlite"))
    twiqrnn.QRNN(CELL).save("model.json")
    (tmp_path / "x.csv").write_text("x\n0.1\n0.5\n-0.3\n")
    printed = command(f"{verb} model.json x.csv --device ibm", 1)
    assert "pip uninstall -y pennylane-qiskit && pip install --upgrade qiskit" in printed
    assert not (tmp_path / "ledger.sqlite").exists()
