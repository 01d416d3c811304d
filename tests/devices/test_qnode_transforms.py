"""PennyLane's own transforms, applied to a QNode that has mid-circuit measurements."""

import numpy as np
import pennylane as qml
import pytest
import torch
from three_ways import SHOTS, each_kind, everywhere, qnode, tolerance

from twiqrnn_devices import DynamicCircuitError, measurements_to_channels

X = [1.2, 0.45]


def feed_forward(x):
    qml.RX(x[0], 0)
    qml.cond(qml.measure(0), qml.RY)(2 * x[1], 1)
    return qml.expval(qml.Z(1))


def slopes(a, b):
    """Of 1 - sin²(a/2) (1 - cos 2b)."""
    return [-np.sin(a) * (1 - np.cos(2 * b)) / 2, -2 * np.sin(a / 2) ** 2 * np.sin(2 * b)]


@everywhere
def test_param_shift_called_on_a_qnode_is_exact_inside_a_condition(kind, shots):
    gradient = qml.gradients.param_shift(qnode(feed_forward, kind, shots))
    expected = pytest.approx(slopes(*X), abs=tolerance(shots))
    assert gradient(qml.numpy.array(X)) == expected
    assert gradient(torch.tensor(X, dtype=torch.float64, requires_grad=True)).tolist() == expected


def test_param_shift_of_a_variance_with_a_shot_vector():
    def circuit(angle):
        qml.RX(angle, 0)
        return qml.var(qml.measure(0))

    gradient = qml.gradients.param_shift(qnode(circuit, "aer", (SHOTS, SHOTS)))
    expected = [np.sin(2 * 0.7) / 4] * 2
    assert gradient(qml.numpy.array(0.7)) == pytest.approx(expected, abs=tolerance(SHOTS) / 2)


def test_other_devices_keep_pennylanes_own_transforms():
    gradient = qml.gradients.param_shift(qnode(feed_forward, "qubit"))
    assert gradient.compile_pipeline[-1].tape_transform is qml.gradients.param_shift.tape_transform
    assert "execution_results" in qml.snapshots(qnode(feed_forward, "qubit"))(X)


@pytest.mark.parametrize("kind", ["mixed", "aer"])
def test_second_derivatives(kind):
    def hessian(kind):
        return qml.jacobian(qml.grad(qnode(feed_forward, kind, max_diff=2)))(qml.numpy.array(X))

    assert hessian(kind) == pytest.approx(hessian("qubit"))


def test_noise_that_depends_on_an_angle_is_shifted_too():
    def overshoot(op, **_):
        qml.RX(op.data[0] / 2, op.wires)

    model = qml.NoiseModel({qml.noise.op_eq(qml.RX): overshoot})
    plain = qml.QNode(feed_forward, qml.device("default.mixed"), diff_method="parameter-shift")
    found = qml.grad(measurements_to_channels(plain, model))(qml.numpy.array(X))
    assert found == pytest.approx(np.multiply(slopes(1.5 * X[0], X[1]), [1.5, 1]))


def test_a_later_transform_reaches_the_trajectories():
    flipped = qml.noise.insert(qnode(feed_forward, "mixed", 50), qml.BitFlip, 1.0, "end")
    assert flipped([0.0, 0.0]) == -1


def test_the_transform_refuses_a_qnode_that_it_would_get_wrong():
    plain = qml.QNode(feed_forward, qml.device("default.mixed"), shots=10)
    with pytest.raises(DynamicCircuitError, match="to the QNode first"):
        measurements_to_channels(qml.gradients.param_shift(plain))
    with pytest.raises(DynamicCircuitError, match=r"got default\.qubit"):
        measurements_to_channels(qnode(feed_forward, "qubit"))
    misreading = plain.update(device=qml.device("default.mixed", readout_prob=0.1))
    with pytest.raises(DynamicCircuitError, match="readout_prob"):
        measurements_to_channels(misreading)(X)


def test_the_transform_refuses_a_bare_function():
    with pytest.raises(DynamicCircuitError, match="apply it to the QNode"):
        measurements_to_channels(feed_forward)


def test_trainable_coefficients_beside_two_functions_of_one_bit():
    def circuit(x):
        qml.RX(x[0], 0)
        bit = qml.measure(0)
        return qml.expval(qml.Hamiltonian(x[1:], [qml.Z(0)])), qml.expval(bit), qml.expval(~bit)

    node, (angle, weight) = qnode(circuit, "aer"), X
    expected = [
        [-weight * np.sin(angle), np.cos(angle)],
        *np.outer([0.5, -0.5], [np.sin(angle), 0]),
    ]
    jacobian = qml.jacobian(lambda x: qml.math.stack(node(x)))(qml.numpy.array(X))
    assert jacobian == pytest.approx(np.array(expected))
    with pytest.raises(DynamicCircuitError, match="observable's coefficients"):
        qml.gradients.param_shift(node)(qml.numpy.array(X))


def watched():
    qml.RY(1.0, 0)
    qml.Snapshot("x", qml.expval(qml.X(0)))
    bit = qml.measure(0)
    qml.Snapshot("x", qml.expval(qml.X(0)))
    qml.Snapshot(measurement=qml.probs(), shots=None)
    qml.cond(bit, qml.X)(1)
    qml.Snapshot("bit", qml.expval(bit))
    qml.Snapshot("few", qml.sample(wires=1), shots=7)
    return {"z": qml.expval(qml.Z(1))}


@everywhere
def test_snapshots(kind, shots):
    node, one = qnode(watched, kind, shots), np.sin(0.5) ** 2
    taken = qml.snapshots(node)()
    assert list(taken) == ["x", 2, "bit", "few", "execution_results"]
    assert taken["x"] == pytest.approx([np.sin(1.0), 0], abs=tolerance(shots))
    assert taken[2] == pytest.approx([1 - one, 0, one, 0])
    assert taken["bit"] == pytest.approx(one, abs=tolerance(shots))
    assert taken["few"].shape == (7, 1)
    for results in (taken["execution_results"], node()):
        assert results == pytest.approx({"z": np.cos(1.0)}, abs=tolerance(shots))


def test_a_snapshot_of_the_state():
    def circuit(measured):
        qml.Hadamard(1)
        if measured:
            qml.measure(1)
        qml.Snapshot()
        qml.X(0)
        return qml.counts(wires=0)

    vector = np.array([1, 1, 0, 0]) / np.sqrt(2)
    taken = qml.snapshots(qnode(circuit, "aer", (3, 4)))(False)
    assert taken[0] == pytest.approx(vector)
    assert taken["execution_results"] == ({"1": 3}, {"1": 4})
    assert qml.snapshots(qnode(circuit, "mixed", 3))(True)[0] == pytest.approx(np.diag(vector**2))
    with pytest.raises(DynamicCircuitError, match="has no one state"):
        qml.snapshots(qnode(circuit, "aer", 3))(True)


@each_kind
def test_a_snapshot_inside_a_condition_is_refused(kind):
    def circuit():
        qml.cond(qml.measure(0), qml.Snapshot)("inside")
        return qml.probs(0)

    with pytest.raises(DynamicCircuitError, match="snapshot cannot stand inside"):
        qml.snapshots(qnode(circuit, kind))()
