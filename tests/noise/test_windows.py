"""Forgetting, and the windows that follow from it."""

from itertools import pairwise

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import twiqrnn
from twiqrnn.chip.cutting import BIAS_SHARE, WINDOW
from twiqrnn.chip.forgetting import memory_left
from twiqrnn.chip.windows import Windows
from twiqrnn.circuits.config import device_config

CELL = twiqrnn.LineCell(2, 2, 2)


def leak(x, theta, memory, output):
    """Amplitude damping of the memory, by sin²(θ/2)."""
    qml.CRY(theta[0] + x[0], [memory[0], output[0]])
    qml.CNOT([output[0], memory[0]])


def test_the_bound_follows_the_closed_form_of_amplitude_damping():
    model = twiqrnn.QRNN(twiqrnn.Cell(leak, 1, 1, 1))
    model.theta.data[:] = 1.0
    kept = np.cos(0.5) ** 40  # Of a coherence, after 40 steps; a population keeps its square.
    [left] = memory_left(model, np.zeros((1, 40, 1)))
    assert left == pytest.approx(np.sqrt(2 * kept**2 + kept**4))


@given(st.integers(0, 999), st.sampled_from(["bernoulli", "poisson", "clock"]), st.integers(1, 4))
def test_no_two_states_end_further_apart_than_the_bound(seed, gating, n_memory):
    rng, d = np.random.default_rng(seed), 2**n_memory
    model = twiqrnn.QRNN(twiqrnn.LineCell(n_memory, 2, 2), gating=gating, seed=seed)
    x, rate = rng.uniform(-1, 1, (1, 60, 1)), rng.random(60) * (1 if gating == "bernoulli" else 3)
    kets = np.linalg.qr(rng.normal(size=(d, 2)) + 1j * rng.normal(size=(d, 2)))[0].T
    apart = twiqrnn.State(kets[:, :, None] * kets[:, None].conj(), np.eye(4)[:2], np.zeros(2))
    p = model.run(x.repeat(2, 0), rate, apart).probs.detach().numpy()
    [left] = memory_left(model, x[:, :50], rate[:50])
    assert np.abs(p[0] - p[1])[50:].sum(1).max() / 2 <= left + 1e-12


@pytest.mark.parametrize(("gating", "most"), [("clock", 2.5), ("poisson", 2.5), ("bernoulli", 1)])
def test_windows_tile_the_steps_and_agree_with_one_run_within_the_bound(gating, most):
    rng, model = np.random.default_rng(1), twiqrnn.QRNN(CELL, 2, gating=gating, seed=3)
    model.set_head(torch.from_numpy(rng.normal(size=(4, 2))))
    xs = [rng.uniform(-1, 1, (n, 1)) for n in (900, 30, 500)]
    rates, spans = [most * rng.random(len(x)) for x in xs], {0: range(900), 2: range(333, 480)}
    cut = Windows.of(model, xs, rates, device_config("exact", window=100), 4000, spans)
    mean = cut.measured(twiqrnn.run(*cut.arguments))
    own = [window for window in cut.windows if window.sequence == 0]
    assert len(own) > 3
    assert all(one.stop == other.first for one, other in pairwise(own))
    assert np.isnan(mean.outputs[1]).all()
    for k, span in spans.items():
        whole = model.run(xs[k][None], rates[k]).probs[0].detach()
        assert np.array_equal(np.flatnonzero(np.isfinite(mean.outputs[k][:, 0])), span)
        moved = np.abs(mean.outputs[k] - (whole @ model.head).detach().numpy())[span]
        assert moved.max() > 0
        assert (moved <= cut.bias()[k][span] + 1e-12).all()
        stderr = twiqrnn.shot_variance(whole, model.head).mean(0).sqrt().detach().numpy()
        assert (cut.bias()[k][span] <= 1.1 * BIAS_SHARE * stderr).all()


def test_the_overlap_is_counted_in_applications(trained, series):
    x = series[0][0]
    plain = Windows.of(trained, [x])
    slow = twiqrnn.QRNN.from_dict(trained.to_dict() | {"gating": "clock"})
    held = Windows.of(slow, [x.repeat(5, 0)], [np.full(5 * len(x), 0.2)])
    assert len(plain.windows) == len(held.windows) == -(-len(x) // WINDOW)
    np.testing.assert_allclose(held.rate.sum(1), plain.rate.sum(1), atol=3)


def test_windows_on_aers_noise_agree_with_one_circuit_within_the_bound(trained, series):
    x, chip = [series[0][0, :120]], device_config("fake_manila", shots="exact", mitigation=False)
    cut = Windows.of(trained, x, device=device_config(chip, window=40), shots=4000)
    whole = Windows.of(trained, x, device=device_config(chip, window="none"))
    moved = (
        cut.measured(twiqrnn.run(*cut.arguments, device=chip)).outputs[0] - whole.run().outputs[0]
    )
    assert (len(cut.windows), len(whole.windows)) == (3, 1)
    assert (np.abs(moved) <= cut.bias()[0] + 1e-9).all()


def test_a_model_that_does_not_forget_is_not_cut_and_says_so(series):
    def parity(x, theta, memory, output):
        qml.RY(x[0], memory[0])
        qml.CRY(theta[0], [memory[0], output[0]])

    model = twiqrnn.QRNN(twiqrnn.Cell(parity, 1, 1, 1))
    model.theta.data[:] = 0.01
    cut = Windows.of(model, [series[0][0].repeat(5, 0)], spans={0: range(3000, 3500)})
    assert [window[1:] for window in cut.windows] == [(0, 3000, 3500, 0)]
    assert "does not forget" in str(cut)


def test_only_a_chip_is_given_windows_and_they_ignore_its_calibration(trained, series):
    x = [series[0][0]]
    assert len(Windows.of(trained, x, device="aer").windows) == 1
    chips = [Windows.of(trained, x, device=name).windows for name in ("fake_fez", "ibm")]
    assert chips[0] == chips[1]
    assert len(chips[0]) == 3


def test_wrong_sequences_are_refused(trained, series):
    with pytest.raises(twiqrnn.InputError, match=r"\(steps, features\)"):
        Windows.of(trained, [np.zeros(5)])
    with pytest.raises(twiqrnn.InputError, match="spans"):
        Windows.of(trained, series[0], spans={0: range(690, 710)})
