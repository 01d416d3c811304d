"""Conditions within conditions and within other operators, and the ways to run them."""

import functools
import operator

import numpy as np
import pennylane as qml
import pytest
import torch
from three_ways import KINDS, SHOTS, each_kind, everywhere, qnode, tolerance

from twiqrnn_devices import DynamicCircuitError
from twiqrnn_devices.tapes.program import digest, lower
from twiqrnn_devices.tapes.statistics import MeasuredTape

CHANCES = 0.5, 0.3, 0.8


def coins():
    for wire, chance in enumerate(CHANCES):
        qml.RY(2 * np.arcsin(np.sqrt(chance)), wire)
    return [qml.measure(wire, reset=True) for wire in range(3)]


def ladder():
    """if a: (if b: (if c: 1) else: 2) else: (if c: 3)"""
    a, b, c = coins()

    def spell(number):
        return lambda: qml.BasisState(number, [0, 1])

    qml.cond(a, qml.cond(b, qml.cond(c, spell(1)), spell(2)), qml.cond(c, spell(3)))()
    return qml.probs([0, 1])


@everywhere
def test_nested_conditions_with_else_branches(kind, shots):
    a, b, c = CHANCES
    taken = [a * b * c, a * (1 - b), (1 - a) * c]
    expected = pytest.approx([1 - sum(taken), *taken], abs=tolerance(shots) / 2)
    assert qnode(ladder, kind, shots)() == expected


def test_a_nested_condition_is_one_if_on_both_bits():
    def circuit():
        a, b, _ = coins()
        qml.cond(a, qml.cond(b, lambda: (qml.X(2), qml.RY(0.3, 1))))()
        return qml.probs(2)

    [compiled] = qml.device("twiqrnn.aer").compile([qml.tape.make_qscript(circuit, 10)()])
    assert compiled.count_ops()["if_else"] == 1


@pytest.mark.parametrize("table", [0b00010110, 0b01101001, 0b10000001, 0b11101000, 0b01111111])
def test_the_if_that_is_sent_holds_in_just_the_shots_where_its_condition_does(table):
    holds = table >> np.arange(8) & 1

    def circuit():
        a, b, c = bits = coins()
        rows = [4 * a + 2 * b + c == row for row in np.flatnonzero(holds)]
        qml.cond(functools.reduce(operator.or_, rows), qml.X)(0)
        return qml.sample([*bits, qml.measure(0)])

    shots = qml.QNode(circuit, qml.device("twiqrnn.aer", seed=0), shots=300)()
    rows = shots[:, :3] @ [4, 2, 1]
    assert len(set(rows)) == 8
    assert (shots[:, 3] == holds[rows]).all()


def test_the_digest_of_a_condition_on_several_bits_is_the_same_every_time():
    def circuit():
        a, b, c = coins()
        qml.cond(a & ~b | c, qml.X)(0)
        return qml.probs(0)

    tapes = [qml.tape.make_qscript(circuit, 10)() for _ in range(20)]
    assert len({digest([lower(MeasuredTape(tape), {0: 0, 1: 1, 2: 2})]) for tape in tapes}) == 1


WRAPPED = {
    "adjoint": (lambda turn: qml.adjoint(turn)(), -0.9),
    "ctrl": (lambda turn: qml.ctrl(turn, 2, control_values=0)(), 0.9),
    "pow": (lambda turn: qml.pow(qml.prod(turn)(), 2), 1.8),
    "prod": (lambda turn: qml.prod(lambda: (turn(), turn(), turn()))(), 2.7),
}


@pytest.mark.parametrize("kind", ["mixed", "aer"])
@pytest.mark.parametrize("name", WRAPPED)
def test_a_condition_inside_another_operator_still_holds(kind, name):
    wrap, angle = WRAPPED[name]

    def circuit():
        _, bit, _ = coins()
        wrap(lambda: qml.cond(bit, qml.RY)(0.9, 0))
        return qml.expval(qml.X(0))

    assert qnode(circuit, kind)() == pytest.approx(CHANCES[1] * np.sin(angle))


def feed_forward(angle):
    qml.RY(1.0, 0)
    a = qml.measure(0)
    qml.Hadamard(0)
    qml.cond(a, qml.cond(qml.measure(0), qml.RY))(angle, 1)
    return qml.expval(qml.Z(1) @ qml.Z(0)), qml.expval(a), qml.expval(~a)


@each_kind
@pytest.mark.parametrize(
    ("method", "shots"),
    [("deferred", None), ("deferred", SHOTS), ("one-shot", SHOTS), ("tree-traversal", None)],
)
def test_every_mcm_method_gives_the_same_values_and_gradient(kind, method, shots):
    node, one = qnode(feed_forward, kind, shots, mcm_method=method), np.sin(0.5) ** 2
    expected = one * (1 - np.cos(2.0)) / 2, one, 1 - one
    # Qiskit may swap a two-qubit gate for a simpler one that is within 1e-9 of it in fidelity.
    error = max(tolerance(shots), 1e-4 * ((kind, method) == ("ibm", "deferred")))
    assert node(2.0) == pytest.approx(expected, abs=error)
    slope = qml.grad(lambda angle: node(angle)[0])(qml.numpy.array(2.0))
    assert slope == pytest.approx(one * np.sin(2.0) / 2, abs=error)


def postselected(postselect):
    qml.RY(1.0, 0)
    qml.cond(qml.measure(0, postselect=postselect), qml.X)(1)
    return qml.sample(wires=1)


@each_kind
@pytest.mark.parametrize("mode", ["fill-shots", "pad-invalid-samples"])
def test_postselection_can_only_discard_shots(kind, mode):
    node = qnode(postselected, kind, 400, postselect_mode="hw-like")
    assert len(node(1)) == pytest.approx(400 * np.sin(0.5) ** 2, abs=35)
    assert len(node.update(postselect_mode=mode)(None)) == 400
    with pytest.raises(DynamicCircuitError, match=f'postselect_mode="{mode}" is not supported'):
        node.update(postselect_mode=mode)(1)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_samples_of_a_bit_and_of_an_observable_are_the_same_shots(kind):
    def circuit():
        qml.Hadamard(0)
        bit = qml.measure(0)
        qml.Hadamard(0)
        return qml.expval(qml.Y(0)), qml.sample(bit), qml.sample(qml.X(0)), qml.var(qml.I(0))

    for _, bits, signs, spread in qnode(circuit, kind, (50, 60))():
        assert 0 < bits.sum() < len(bits)
        assert signs.tolist() == (1 - 2 * bits).tolist()
        assert spread == 0


@everywhere
@pytest.mark.parametrize(
    ("labels", "wires"), [((1, 0), None), (("b", "a"), None), ((1, 0), [2, 1, 0])]
)
def test_a_measurement_with_no_wires_reads_them_in_pennylanes_order(kind, shots, labels, wires):
    def circuit(dynamic):
        qml.X(labels[0])
        if dynamic:  # The bit outlives its wire's next gate, so default.mixed needs a spare.
            qml.cond(qml.measure(labels[0], reset=True), qml.X)(labels[0])
        qml.IsingZZ(0.3, labels[::-1])
        return qml.probs()

    expected = qnode(circuit, "qubit", wires=wires)(False)
    assert qnode(circuit, kind, shots, wires)(True) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_an_allocated_wire_can_be_measured(kind):
    def circuit():
        qml.RY(1.0, 0)
        with qml.allocate(1) as [spare]:
            qml.CNOT([0, spare])
            qml.cond(qml.measure(spare), qml.X)(1)
        return qml.expval(qml.Z(1)), qml.expval(qml.X(0))

    assert qnode(circuit, kind)() == pytest.approx((np.cos(1.0), 0))


def test_a_gate_and_an_observable_that_default_mixed_lacks_keep_their_gradient():
    def circuit(time):
        qml.Hadamard(0)
        qml.cond(qml.measure(0), qml.evolve)(0.6 * qml.X(1) + 0.8 * qml.Y(1), time)
        return qml.expval(qml.SparseHamiltonian(qml.Z(1).sparse_matrix(), 1))

    time = torch.tensor(0.4, requires_grad=True)
    qnode(circuit, "mixed")(time).backward()
    assert float(time.grad) == pytest.approx(-np.sin(0.8))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_condition_may_act_on_a_wire_that_nothing_reads(kind):
    def circuit():
        qml.Hadamard(0)
        qml.RY(1.0, 2)
        qml.CNOT([2, 1])
        bit = qml.measure(1, reset=True)
        qml.cond(bit, qml.RY)(0.3, 0)
        qml.cond(~bit, qml.RX)(0.4, 2)
        qml.cond(bit, qml.X)(1)
        return qml.expval(qml.Z(1))

    assert qnode(circuit, kind, SHOTS)() == pytest.approx(np.cos(1.0), abs=tolerance(SHOTS))
