import numpy as np
import pennylane as qml
import pytest
import torch

import twiqrnn


def fired(results, n_outcomes=4):
    return qml.math.stack([result[-n_outcomes:] for result in results])


def expected(small, x, rate):
    """Pr(the cell is applied and reads y), at the steps where it may be."""
    probe = twiqrnn.outcome_probs(*small, x, rate, readout="probe")
    return (probe * rate[..., None])[rate > 0]


@pytest.mark.parametrize("device", ["default.mixed", "aer", "fake_marrakesh"])
def test_one_qnode_runs_on_each_device(small, series, device):
    x, rate = series(12)
    results = twiqrnn.sequence_qnode(small[0], device, seed=0)(small[1], x[0], rate[0])
    limit = {"default.mixed": 1e-9, "aer": 0.035, "fake_marrakesh": 0.08}[device]
    assert np.abs(fired(results) - expected(small, x, rate)).max() < limit


@pytest.mark.parametrize("source", ["coin", "coherent"])
def test_pennylanes_own_tree_traversal_agrees(small, series, source):
    x, rate = series(3)
    function = twiqrnn.sequence_qnode(small[0], source=source).func
    qnode = qml.QNode(function, qml.device("default.qubit"), mcm_method="tree-traversal")
    assert np.abs(fired(qnode(small[1], x[0], rate[0])) - expected(small, x, rate)).max() < 1e-9


def test_pennylanes_own_one_shot_mode_agrees(small, series):
    x, rate = series(4)
    probs = twiqrnn.outcome_probs(
        *small, x, rate, device=qml.device("default.qubit", seed=0), shots=200
    )
    assert np.abs(probs - twiqrnn.outcome_probs(*small, x, rate)).max() < 0.13


def test_the_drawing_has_a_coin_only_where_the_rate_needs_one(small):
    qnode = twiqrnn.sequence_qnode(small[0], "aer", returns="sample", shots=7)
    arguments = small[1], np.zeros((3, 1)), np.array([0.5, 0, 1])
    drawing = qml.draw(qnode, level="top")(*arguments)
    assert (drawing.count("Coin"), drawing.count("┤↗│  │0⟩")) == (1, 5)
    assert [bits.shape for bits in qnode(*arguments)] == [(7, 3), (7, 2)]


@pytest.mark.parametrize("library", ["torch", "autograd"])
def test_it_is_differentiable_on_default_mixed(small, series, library):
    (cell, theta), (x, rate) = small, series(3)
    qnode = twiqrnn.sequence_qnode(cell)

    def on_device(theta, rate):
        return qnode(theta, x[0], rate)[-1][-3]

    def on_engine(theta, rate):
        return twiqrnn.outcome_probs(cell, theta, x, rate, readout="idle")[0, -1, 1]

    def gradient(function):
        if library == "autograd":
            return np.concatenate(qml.grad(function)(*map(qml.numpy.array, (theta, rate[0]))))
        inputs = [torch.tensor(value, requires_grad=True) for value in (theta, rate[0])]
        return torch.cat(torch.autograd.grad(function(*inputs), inputs)).numpy()

    assert gradient(on_device) == pytest.approx(gradient(on_engine), abs=1e-9)


@pytest.mark.parametrize("device", ["default.mixed", twiqrnn.device_config("aer", shots="exact")])
@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 1, 4)])
def test_it_is_a_torch_layer(device, shape):
    torch.manual_seed(0)
    cell = twiqrnn.LineCell(1, 1, depth=1)
    qnode = twiqrnn.sequence_qnode(cell, device, n_features=2)
    layer = qml.qnn.TorchLayer(qnode, {"theta": cell.theta_shape})
    inputs = torch.rand(shape, requires_grad=True)
    found = layer(inputs)
    exact = twiqrnn.outcome_probs(cell, layer.theta, inputs.reshape(-1, 2, 2)).float()
    torch.testing.assert_close(found, exact.reshape(*shape[:-1], 4))
    ours, theirs = (
        torch.autograd.grad((p**2).sum(), (layer.theta, inputs)) for p in (found, exact)
    )
    torch.testing.assert_close(ours, theirs)


def test_a_torch_layer_does_not_take_steps_for_sequences(small):
    layer = qml.qnn.TorchLayer(twiqrnn.sequence_qnode(small[0]), {"theta": 3})
    with pytest.raises(twiqrnn.InputError, match=r"x\.flatten\(-2\)"):
        layer(torch.rand(5, 1))


def test_param_shift_on_the_qnode_reaches_the_rate(small, series):
    (cell, theta), (x, rate) = small, series(3)
    qnode = twiqrnn.sequence_qnode(cell, twiqrnn.device_config("aer", shots="exact"))
    slopes = qml.gradients.param_shift(qnode)(theta, x[0], qml.numpy.array(rate[0]))[-1][-3]
    exact = qml.grad(lambda a: twiqrnn.outcome_probs(cell, theta, x, a, readout="idle")[0, -1, 1])
    assert slopes == pytest.approx(exact(qml.numpy.array(rate[0])), abs=1e-8)
