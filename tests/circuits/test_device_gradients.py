import numpy as np
import pennylane as qml
import pytest
import torch

import twiqrnn
from twiqrnn.backends.devices import shifts
from twiqrnn.circuits.config import DeviceConfig

EXACT_AER = DeviceConfig(device="aer", shots="exact")


def gradients(small, x, rate, wanted=3, **options):
    inputs = [torch.tensor(value) for value in (small[1], 0.9 * x, rate)]
    for tensor in inputs[:wanted]:
        tensor.requires_grad_()
    probs = twiqrnn.run(small[0], *inputs, **options).probs
    weights = torch.from_numpy(np.random.default_rng(0).normal(size=probs.shape))
    found = torch.autograd.grad((probs * weights).sum(), inputs[:wanted])
    return torch.cat([gradient.flatten() for gradient in found]).numpy()


@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("default.mixed", {}),
        ("default.mixed", {"source": "coherent", "readout": "idle"}),
        ("default.mixed", {"gating": "poisson"}),
        ("default.mixed", {"gating": "clock"}),
        ("default.mixed", {"shots": 100}),
        ("default.mixed", {"shots": 100, "records": False}),
        (EXACT_AER, {}),
        (EXACT_AER, {"source": "coherent", "readout": "idle"}),
        (EXACT_AER, {"gating": "clock"}),
    ],
)
def test_exact_gradients_in_theta_x_and_rates_of_0_and_1(small, series, device, options):
    x, rate = series(3, batch=2)
    rate = rate * (2 if options.get("gating") == "clock" else 1)
    found = gradients(small, x, rate, device=device, **options)
    assert found == pytest.approx(gradients(small, x, rate, **options | {"source": None}), abs=1e-8)


@pytest.mark.parametrize("device", ["aer", "fake_marrakesh"])
def test_gradients_from_shots(small, series, device):
    x, rate = series(3)
    found = gradients(small, x, rate, device=device, shots=2000, seed=0)
    exact = gradients(small, x, rate)
    assert np.abs(exact).max() > 0.5
    assert found == pytest.approx(exact, abs=0.15)


@pytest.mark.parametrize("device", ["default.mixed", EXACT_AER])
def test_host_gradients_are_those_of_the_drawn_patterns(small, series, device):
    (cell, theta), (x, rate) = small, series(4)
    options = {"device": device, "source": "host", "patterns": 3, "seed": 5}
    counts = twiqrnn.run(cell, theta, x, rate, **options).patterns.counts[0]

    def on_device(theta):
        return twiqrnn.run(cell, theta, x, rate, **options).probs[0, -1, 1]

    def on_engine(theta):
        probs = twiqrnn.outcome_probs(cell, theta, np.repeat(x, 3, 0), counts, "clock")
        return probs[:, -1, 1].mean()

    theta = qml.numpy.array(theta)
    assert qml.grad(on_device)(theta) == pytest.approx(qml.grad(on_engine)(theta), abs=1e-9)


@pytest.mark.parametrize("device", ["default.mixed", "aer"])
def test_the_gradient_of_a_rate_drawn_on_the_host_is_refused(small, series, device):
    with pytest.raises(twiqrnn.InputError, match=r"no shift rule.*device 'exact'"):
        gradients(small, *series(3), device=device, source="host", patterns=2, shots=10)


def test_a_gradient_of_too_many_circuits_is_refused_only_when_asked_for(small, monkeypatch):
    monkeypatch.setattr(shifts, "MAX_SHIFTED_CIRCUITS", 10)
    device = qml.device("twiqrnn.aer")
    with qml.Tracker(device) as tracker:
        predictions = twiqrnn.QRNN(small[0])(np.zeros((1, 5, 1)), device=device, shots=10)
        with pytest.raises(twiqrnn.InputError, match=r"needs 40 circuits.*use SPSA"):
            predictions.sum().backward()
    assert tracker.totals["simulations"] == 1
