"""Names, files, and what each backend gets or refuses."""

from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap, Target

import twiqrnn
from twiqrnn.circuits.config import DeviceConfig, device_config
from twiqrnn_devices import BudgetError, IBMDevice, check_circuit, fake_backend
from twiqrnn_devices.compiling import limits

FILES = sorted((Path(__file__).parents[2] / "configs" / "devices").glob("*.yaml"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_shipped_file_means_its_name_and_its_comments_are_settings(file, tmp_path):
    config, named = device_config(file), device_config(file.stem)
    assert (config.chip, config.shots_or(None)) == (named.chip, named.shots_or(None))
    keys = tuple(f"# {key}:" for key in DeviceConfig.model_fields)
    lines = file.read_text().splitlines()
    (tmp_path / "all.yaml").write_text("\n".join(s[2:] if s.startswith(keys) else s for s in lines))
    assert device_config(tmp_path / "all.yaml") != config


def test_a_name_a_file_and_a_device_give_the_same_shots(small, series, tmp_path):
    (tmp_path / "mine.yaml").write_text("device: Aer\nshots: '50'\n")
    arguments = *small, *series(4)
    named = twiqrnn.outcome_probs(*arguments, device="aer", shots=50, seed=3)
    assert (twiqrnn.outcome_probs(*arguments, device=tmp_path / "mine.yaml", seed=3) == named).all()
    device = qml.device("twiqrnn.aer")
    assert (twiqrnn.outcome_probs(*arguments, device=device, shots=50, seed=3) == named).all()
    assert (twiqrnn.outcome_probs(*arguments, device=device, shots=50, seed=4) != named).any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device: ibm\ntoken: hunter2hunter2", "token: unknown key"),
        ("device: ibm\nbudget: -1", "budget"),
        ("device: ibm\nbudget: .inf", "budget"),
        ("device: aer\nshots: 0", "shots"),
        ("device: quantum", "device must be exact, default.mixed"),
        ("device: default.mixed\nbackend: fake_fez", "backend goes with"),
        ("device: aer\nqubits: [1, 2]", "qubits needs a backend"),
        ("backend: ibm_fez", "must have a line `device: NAME`"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(twiqrnn.InputError, match=f"bad.yaml.*{message}") as caught:
        device_config(tmp_path / "bad.yaml")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "areo"}, "device must be exact.*got 'areo'"),
        ({"device": 3}, "got int"),
        ({"device": "aer", "source": "dice"}, "source"),
        ({"device": "aer", "noise": qml.NoiseModel({})}, "on device 'default.mixed'"),
        ({"device": "aer", "gating": "clock", "rate": 1e9}, "10,000 times at one step"),
        ({"device": "aer", "readout": "probe", "rate": 0.0}, "at step 0 none did"),
        ({"device": "aer", "shots": 10**7, "rate": 5.0, "gating": "clock"}, "one run may hold"),
        ({"device": qml.device("default.qubit", wires=4)}, "needs 7 wires, the device has 4"),
        ({"device": qml.device("default.mixed", readout_prob=0.1)}, "readout_prob"),
    ],
)
def test_refusals(small, options, message):
    with pytest.raises(twiqrnn.InputError, match=message):
        twiqrnn.run(*small, np.zeros((1, 3, 1)), **options)


def test_a_state_cannot_be_loaded_into_a_circuit(small):
    x = np.zeros((1, 3, 1))
    with pytest.raises(twiqrnn.InputError, match="needs device 'exact'"):
        twiqrnn.run(*small, x, device="aer", state=twiqrnn.run(*small, x).state)


def test_a_sequence_that_never_applies_the_cell_reads_zero(small):
    for device in ("default.mixed", "aer", "fake_manila"):
        probs = twiqrnn.outcome_probs(*small, np.zeros((1, 2, 1)), 0.0, device=device)
        assert probs.tolist() == [[[1, 0, 0, 0]] * 2]


def test_the_host_draws_the_bits_where_a_coin_cannot_be_used(small, series, monkeypatch):
    arguments = *small, *series(5)
    assert twiqrnn.run(*arguments, device="fake_manila", shots=4).patterns is None
    assert twiqrnn.run(*arguments, device="fake_oslo", shots=4).patterns is not None
    monkeypatch.setattr(limits, "MAX_BROADCASTS", 2)
    assert twiqrnn.run(*arguments, device="fake_manila", shots=4).patterns is not None


def test_a_backend_with_no_reset_is_refused_but_takes_the_unrolled_form(small):
    x, backend = np.zeros((1, 2, 1)), GenericBackendV2(5)
    gates, line = ["rz", "sx", "cz", "measure"], CouplingMap.from_line(5)
    backend._target = Target.from_configuration(gates, 5, line)
    device = IBMDevice(backend=backend)
    with pytest.raises(twiqrnn.InputError, match=r"neither reset nor if_else.*unrolled"):
        twiqrnn.run(*small, x, device=device)
    probs = twiqrnn.run(*small, x, device=device, unrolled=True, seed=0, shots=500).probs
    assert np.abs(probs - twiqrnn.outcome_probs(*small, x)).max() < 0.2


def test_a_budget_holds_in_a_rehearsal_however_it_is_simulated(small, series):
    for one_pass in (False, True):
        device = DeviceConfig(device="fake_manila", budget=2.5, one_pass=one_pass)
        with pytest.raises(BudgetError, match=r"the budget is 2\.5"):
            twiqrnn.outcome_probs(*small, *series(5), device=device)


def compiled_for(backend, cell, steps, rate, source="coin"):
    device = IBMDevice(backend=backend)
    qnode = twiqrnn.sequence_qnode(cell, device, source=source, returns="sample")
    x = np.random.default_rng(0).uniform(-1, 1, (steps, 1))
    tape = qml.workflow.construct_tape(qnode, level="top")(cell.initial_theta(0), x, rate)
    [circuit] = device.compile([tape])
    check_circuit(circuit, fake_backend(backend).target)
    return circuit, device.estimate([tape])


@pytest.mark.parametrize("backend", ["fake_marrakesh", "fake_torino", "fake_sherbrooke"])
@pytest.mark.parametrize("rate", [1.0, 0.5])
def test_the_line_cell_obeys_ibms_rules_with_no_swap(backend, rate):
    circuit, estimate = compiled_for(backend, twiqrnn.LineCell(depth=3), 200, rate)
    blocks = [circuit, *(s.operation.blocks[0] for s in circuit.data if s.is_control_flow())]
    counts = [block.count_ops() for block in blocks]
    assert sum(count.get("cz", 0) + count.get("ecr", 0) for count in counts) == 200 * 15
    assert (estimate.two_qubit_gates, estimate.swaps) == (200 * 15, 0)


@pytest.mark.parametrize("source", ["coin", "coherent"])
def test_a_routed_cell_obeys_ibms_rules(source):
    cell = twiqrnn.IsingCell(n_memory=2, n_output=2)
    assert compiled_for("fake_marrakesh", cell, 5, 0.5, source)[1].swaps > 0
