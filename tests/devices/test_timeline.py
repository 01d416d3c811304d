"""The price, the simulators' idle noise and the noisy engine all read one timeline."""

import numpy as np
import pennylane as qml
import pytest
from qiskit.circuit import Instruction
from qiskit.circuit.library import CZGate, XGate
from qiskit.transpiler import InstructionProperties

import twiqrnn
from twiqrnn.backends.devices.calibrations import save_calibration
from twiqrnn.circuits.config import device_config
from twiqrnn_devices import AerDevice
from twiqrnn_devices.compiling.calibration import Calibration
from twiqrnn_devices.compiling.saved_backend import SavedBackend
from twiqrnn_devices.compiling.timeline import FEED_FORWARD, Action, Wait, schedule
from twiqrnn_devices.tapes.program import Condition

T1, MEASURE, RESET = 20e-6, 2e-6, 3e-6


def chip(reset=True):
    """Three qubits whose only fault is that the first decays. Only readout takes time."""

    def listed(name, qubits, duration=0.0):
        return {"name": name, "qubits": qubits, "error": None, "duration": duration}

    gates = [listed(name, [q]) for name in ("rz", "sx", "x") for q in range(3)]
    gates += [listed("cz", pair) for pair in ([0, 1], [1, 0], [1, 2], [2, 1])]
    gates += [listed("measure", [q], MEASURE) | {"error": 0.0} for q in range(3)]
    gates += [listed("reset", [q], RESET) for q in range(3) if reset]
    times = [{"qubit": q, "t1": t1, "t2": None} for q, t1 in enumerate([T1, None, None])]
    return SavedBackend(Calibration(backend="c", conditions=True, qubits=times, instructions=gates))


def reads_once():
    """The chip with a quick instruction that measures and resets, which only a reset may use."""
    backend = chip()
    places = {(q,): InstructionProperties(1e-6, 0.0) for q in range(3)}
    backend.target.add_instruction(Instruction("measure_reset", 1, 1, []), places)
    return backend


def test_an_action_waits_for_its_qubits_and_a_condition_for_its_bits():
    actions = [
        Action(XGate(), (0,), 1.0),
        Action(CZGate(), (0, 1), 2.0),
        Action(Instruction("measure", 1, 1, []), (1,), 4.0, bit=0),
        Action(XGate(), (2,), 8.0, condition=Condition((0,), bytes([0, 1]))),
    ]
    events, duration = schedule(actions, end_together=True)
    assert duration == pytest.approx(15 + FEED_FORWARD, abs=1e-12)
    waits = [event for event in events if isinstance(event, Wait)]
    expected = [(1, 1), (2, 7 + FEED_FORWARD), (0, 12 + FEED_FORWARD), (1, 8 + FEED_FORWARD)]
    np.testing.assert_allclose(waits, expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("backend", "reset", "expected"),
    [
        (chip, True, 3 * (MEASURE + RESET)),  # The reset outlasts the `if`.
        (lambda: chip(reset=False), True, 3 * (MEASURE + FEED_FORWARD)),
        (reads_once, True, 3e-6 + FEED_FORWARD),
        (reads_once, False, 3 * MEASURE + FEED_FORWARD),
    ],
)
def test_an_idle_qubit_decays_for_as_long_as_the_price_says(backend, reset, expected):
    def circuit():
        qml.X(0)
        for _ in range(3):
            qml.H(1)
            bit = qml.measure(1, reset=reset)
            qml.cond(bit, qml.X)(2)
        qml.Barrier([0, 1, 2])
        return qml.probs(0)

    device = AerDevice(backend=backend(), qubits=[0, 1, 2], seed=0)
    idle = device.estimate([qml.tape.make_qscript(circuit, 1)()]).duration - MEASURE
    assert idle == pytest.approx(expected, abs=1e-12)
    survives, node = np.exp(-idle / T1), qml.QNode(circuit, device)
    assert node()[1] == pytest.approx(survives, abs=1e-9)
    assert qml.set_shots(node, 4000)()[1] == pytest.approx(survives, abs=0.03)


def shift_register(x, theta, memory, output):
    """The output reads what the memory was given one application before."""
    qml.RY(np.pi * x[0], output[0])
    qml.SWAP([memory[0], output[0]])


@pytest.mark.parametrize("reset", [True, False])
def test_the_engines_memory_decays_for_what_one_more_step_adds_to_the_price(reset, tmp_path):
    save_calibration(chip(reset), file := tmp_path / "chip.json")
    cell, device = twiqrnn.Cell(shift_register, 1, 1, 1), device_config(file, qubits=[0, 1])
    two, three = (
        twiqrnn.estimate(cell, [0.0], np.ones((1, n, 1)), device=device).cost.duration
        for n in (2, 3)
    )
    kept = twiqrnn.run(cell, [0.0], np.ones((1, 2, 1)), noise=device).probs[0, 1, 1]
    assert three > two
    assert kept == pytest.approx(np.exp(-(three - two) / T1), abs=1e-12)


def test_an_output_that_waits_for_its_first_gate_is_decoupled_alike_everywhere():
    def late_output(x, theta, memory, output):
        qml.RY(x[0], memory[0])
        qml.CZ(memory)
        qml.CZ([memory[1], output[0]])
        qml.RY(x[0], output[0])

    arguments = twiqrnn.Cell(late_output, 2, 1, 1), [0.0], np.linspace(0, 1, 4)[None, :, None]
    device = device_config("fake_marrakesh", shots="exact", decoupling=True)
    engine, simulated = (twiqrnn.run(*arguments, **{k: device}).probs for k in ("noise", "device"))
    np.testing.assert_allclose(engine, simulated, atol=1e-12, rtol=0)
