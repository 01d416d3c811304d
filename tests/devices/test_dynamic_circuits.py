"""Anybody's dynamic circuit, against closed forms."""

from itertools import pairwise

import numpy as np
import pennylane as qml
import pytest
import torch
from three_ways import KINDS, SHOTS, everywhere, qnode, tolerance

from twiqrnn_devices import Coin, DynamicCircuitError, Template, measurements_to_channels


def teleport(angle):
    qml.RY(angle, "alice")
    qml.Hadamard("pair")
    qml.CNOT(["pair", "bob"])
    qml.CNOT(["alice", "pair"])
    qml.Hadamard("alice")
    phase, flip = qml.measure("alice"), qml.measure("pair")
    qml.cond(flip, qml.X)("bob")
    qml.cond(phase, qml.Z)("bob")
    return qml.expval(qml.Z("bob")), qml.expval(qml.X("bob")), qml.expval(flip)


@everywhere
def test_teleportation(kind, shots):
    expected = np.cos(0.7), np.sin(0.7), 0.5
    assert qnode(teleport, kind, shots)(0.7) == pytest.approx(expected, abs=tolerance(shots))


@everywhere
def test_a_repetition_code_corrects_a_flip_of_each_qubit_in_turn(kind, shots):
    def circuit():
        qml.RY(1.1, 0)
        qml.CNOT([0, 1])
        qml.CNOT([0, 2])
        for victim in range(3):
            qml.RX(2.0, victim)
            checks = []
            for pair in [(0, 1), (1, 2)]:
                for wire in pair:
                    qml.CNOT([wire, 3])
                checks.append(qml.measure(3, reset=True))
            left, right = checks
            for wire, syndrome in enumerate([left & ~right, left & right, ~left & right]):
                qml.cond(syndrome, qml.X)(wire)
        return qml.probs([0, 1, 2]), qml.expval(qml.X(0) @ qml.X(1) @ qml.X(2))

    probs, coherence = qnode(circuit, kind, shots)()
    assert probs[1:7] == pytest.approx(0, abs=1e-9)
    assert probs[7] == pytest.approx(np.sin(0.55) ** 2, abs=tolerance(shots))
    assert coherence == pytest.approx(np.sin(1.1), abs=tolerance(shots))


@pytest.mark.parametrize("kind", KINDS)
def test_samples_counts_postselection_and_shot_vectors(kind):
    def circuit():
        qml.Hadamard(0)
        qml.CNOT([0, 1])
        qml.Hadamard(2)
        first, other = qml.measure(0, postselect=1), qml.measure(2)
        return (
            qml.sample(first),
            qml.counts(op=[first, other]),
            qml.counts(3 * other),
            qml.sample(wires=1),
        )

    for first, pairs, tripled, partner in qnode(circuit, kind, (200, 400))():
        assert 60 < len(first) < 260
        assert first.all()
        assert partner.all()
        assert partner.shape == (len(first), 1)
        assert (pairs["10"], pairs["11"]) == (tripled[0], tripled[3])


def test_only_a_static_circuit_on_ideal_aer_has_a_state():
    def circuit(measured):
        qml.GlobalPhase(0.3)
        TURN(np.array([0.8]), ["b"])
        qml.DoubleExcitationPlus(0.5, ["a", "b", 2, 3])
        if measured:
            qml.measure("a")
        return qml.state()

    wires = [3, "a", 2, "b"]
    expected = qml.QNode(circuit, qml.device("default.qubit", wires=wires))(False)
    assert qml.QNode(circuit, qml.device("twiqrnn.aer", wires=wires))(False) == pytest.approx(
        expected
    )
    with pytest.raises(DynamicCircuitError, match="has no one state"):
        qnode(circuit, "aer")(True)
    with pytest.raises(DynamicCircuitError, match="with no backend has a state"):
        qnode(circuit, "ibm")(False)


def chain(steps):
    bits = []
    for _ in range(steps):
        qml.RY(0.4, 0)
        qml.CNOT([0, 1])
        bits.append(qml.measure(1, reset=True))
    return bits


def test_the_wires_on_default_mixed_do_not_grow():
    def circuit(steps):
        bits = chain(steps)
        return [qml.expval(earlier ^ later) for earlier, later in pairwise(bits)]

    assert qnode(circuit, "mixed")(60) == pytest.approx([np.sin(0.2) ** 2] * 59)
    for steps in (6, 60):
        [tape], _ = measurements_to_channels(qml.tape.make_qscript(circuit)(steps))
        assert len(tape.wires) == 3


@pytest.mark.parametrize("kind", ["mixed", "aer"])
def test_exact_statistics_across_many_steps_are_refused(kind):
    with pytest.raises(DynamicCircuitError, match=r"across many measurements use qml\.set_shots"):
        qnode(lambda: qml.expval(sum(chain(14))), kind)()


@pytest.mark.parametrize("shots", [None, 20_000])
def test_noise_acts_on_a_conditional_gate_only_when_the_gate_does(shots):
    def flip(op, **_):
        qml.BitFlip(0.25, op.wires)

    def misread(mp, **_):
        qml.BitFlip(0.1, mp.wires)

    def circuit():
        qml.RY(2 * np.arcsin(np.sqrt(0.3)), 0)
        bit = qml.measure(0)
        qml.cond(bit, qml.X)(1)
        return qml.expval(bit), qml.probs(1)

    on_wire_0 = qml.noise.wires_in(0) & qml.noise.meas_eq(qml.sample)
    model = qml.NoiseModel({qml.noise.op_eq(qml.X): flip}, {on_wire_0: misread})
    node = qml.set_shots(qml.QNode(circuit, qml.device("default.mixed")), shots)
    read, probs = measurements_to_channels(node, model, seed=0)()
    assert (read, probs[1]) == pytest.approx((0.34, 0.34 * 0.75), abs=tolerance(shots) / 2)


def recurring(theta, chance):
    """θ occurs three times, twice inside a condition and once in a block."""
    qml.RY(theta, 1)
    Coin(chance, 0)
    bit = qml.measure(0, reset=True)
    qml.cond(bit, qml.RY)(theta, 1)
    qml.cond(bit, TURN.__call__)(qml.math.stack([theta]), [1])
    return qml.expval(qml.measure(1))


TURN = Template([qml.RY(0.0, 0)], [0], 1)


def slopes(theta, chance):
    """The derivatives of (1 - α) sin²(θ/2) + α sin²(3θ/2)."""
    by_theta = (1 - chance) * np.sin(theta) / 2 + chance * 3 * np.sin(3 * theta) / 2
    return by_theta, np.sin(1.5 * theta) ** 2 - np.sin(theta / 2) ** 2


@pytest.mark.parametrize("chance", [0.0, 0.4, 1.0])
@pytest.mark.parametrize(
    ("kind", "shots", "method"),
    [
        ("mixed", None, "best"),
        ("mixed", SHOTS, "best"),
        ("aer", None, "best"),
        ("aer", SHOTS, "best"),
        ("ibm", SHOTS, "parameter-shift"),
    ],
)
def test_gradients_are_right_in_torch_and_autograd(kind, shots, method, chance):
    node = qnode(recurring, kind, shots, diff_method=method)
    expected = pytest.approx(slopes(0.6, chance), abs=tolerance(shots) + 1e-7)
    assert qml.grad(node)(qml.numpy.array(0.6), qml.numpy.array(chance)) == expected
    inputs = [
        torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (0.6, chance)
    ]
    assert [float(slope) for slope in torch.autograd.grad(node(*inputs), inputs)] == expected


def test_a_gradient_with_no_exact_rule_is_refused():
    def postselected(theta):
        qml.RY(theta, 0)
        qml.CRY(theta, [0, 1])
        qml.measure(1, postselect=0)
        return qml.expval(qml.Z(0))

    with pytest.raises(DynamicCircuitError, match='diff_method="spsa"'):
        qml.grad(qnode(postselected, "aer", 100))(qml.numpy.array(0.6))
    tape = qml.tape.make_qscript(teleport, shots=100)(torch.tensor(0.6, requires_grad=True))
    with pytest.raises(DynamicCircuitError, match="use shots=None"):
        measurements_to_channels(tape)
