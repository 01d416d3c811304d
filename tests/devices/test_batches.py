"""Batches of parameters, in gates and inside templates."""

import numpy as np
import pennylane as qml
import pytest
import torch
from three_ways import SHOTS, each_kind, qnode, tolerance

TEMPLATES = {
    "basic": (lambda w: qml.BasicEntanglerLayers(w, [0, 1]), (1, 2)),
    "adjoint": (lambda w: qml.adjoint(qml.BasicEntanglerLayers(w, [0, 1])), (2, 2)),
    "strong": (lambda w: qml.StronglyEntanglingLayers(w, [0, 1]), (1, 2, 3)),
    "angles": (lambda w: qml.AngleEmbedding(w, [0, 1]), (2,)),
    "IQP": (lambda w: qml.IQPEmbedding(w, [0, 1]), (2,)),
    "QAOA": (lambda w: qml.QAOAEmbedding([0.3, 0.4], w, [0, 1]), (1, 3)),
    "unitary": (lambda w: qml.ArbitraryUnitary(w, [1]), (3,)),
    "amplitudes": (lambda w: qml.AmplitudeEmbedding(w, [1], normalize=True), (2,)),
}


@pytest.mark.parametrize(("kind", "shots"), [("mixed", None), ("mixed", SHOTS), ("aer", None)])
@pytest.mark.parametrize(("name", "size"), [*((name, 3) for name in TEMPLATES), ("basic", 1)])
def test_a_batch_in_a_template_and_a_gate_gives_one_result_an_entry(kind, shots, name, size):
    template, shape = TEMPLATES[name]

    def circuit(angle, weights):
        qml.RY(angle, 2)
        qml.cond(qml.measure(2), template)(weights)
        return qml.expval(qml.Z(1)), qml.expval(qml.X(1)), qml.probs([0, 1])

    def reference(weights):
        template(weights)
        return qml.expval(qml.Z(1)), qml.expval(qml.X(1)), qml.probs([0, 1])

    rng = np.random.default_rng(0)
    angles, weights = rng.uniform(1.5, 2.5, size), rng.uniform(0, 3, (size, *shape))
    results = qnode(circuit, kind, shots)(angles, weights)
    assert [result.shape for result in results] == [(size,), (size,), (size, 4)]
    for entry, chance in enumerate(np.sin(angles / 2) ** 2):
        applied = qnode(reference, "qubit")(weights[entry])
        for result, done, skipped in zip(results, applied, (1, 0, np.eye(4)[0]), strict=True):
            expected = chance * done + (1 - chance) * skipped
            assert result[entry] == pytest.approx(expected, abs=tolerance(shots) + 1e-7)


@each_kind
def test_a_batch_of_counts_with_a_shot_vector(kind):
    def circuit(angles):
        qml.RX(angles, 0)
        return qml.counts(qml.measure(0))

    found = qnode(circuit, kind, (5, 7))(np.array([0, np.pi]))
    assert found == ([{0: 5}, {1: 5}], [{0: 7}, {1: 7}])


def layer(inputs, weights):
    qml.AngleEmbedding(inputs, [0, 1])
    qml.cond(qml.measure(0), qml.BasicEntanglerLayers)(weights, [0, 1], rotation=qml.RY)
    return [qml.expval(qml.X(1)), qml.expval(qml.Z(0))]


@each_kind
def test_a_torch_layer_passes_gradients_to_the_layer_before_it(kind):
    def gradients(kind):
        torch.manual_seed(0)
        quantum = qml.qnn.TorchLayer(qnode(layer, kind), {"weights": (1, 2)})
        net = torch.nn.Sequential(torch.nn.Linear(1, 2), quantum, torch.nn.Linear(2, 1))
        net(torch.randn(3, 1)).square().sum().backward()
        return torch.cat([parameter.grad.flatten() for parameter in net.parameters()]).tolist()

    assert gradients(kind) == pytest.approx(gradients("qubit"), abs=1e-5)


@pytest.mark.parametrize("kind", ["mixed", "aer"])
def test_autograd_differentiates_a_batch_inside_a_template(kind):
    def jacobian(kind):
        weights = qml.numpy.array(np.linspace(0.2, 2, 4).reshape(2, 1, 2))
        node = qnode(layer, kind)
        return qml.jacobian(lambda weights: node(np.array([1.0, 0.4]), weights)[0])(weights)

    assert jacobian(kind) == pytest.approx(jacobian("qubit"))
