import json
import tracemalloc
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

import twiqrnn
from twiqrnn.engine import recurrence
from twiqrnn.gating.schedule import Clock

REFERENCE = json.loads(Path(__file__).with_name("ising_cell.json").read_text())
SMALL = twiqrnn.IsingCell(2, 2, dt=0.7)


@pytest.mark.parametrize("case", REFERENCE)
@pytest.mark.parametrize("batch", [1, 4])
def test_matches_the_dense_reference(case, batch):
    x = np.tile(case["x"], (batch, 1, 1))
    cell = twiqrnn.IsingCell(**case["cell"])
    p = twiqrnn.outcome_probs(cell, case["theta"], x, case["rate"], case["gating"], case["readout"])
    assert isinstance(p, np.ndarray)
    assert np.abs(p - case["probs"]).max() < 1e-10


def mixture(operators, pmfs):
    """Hold probabilities and the last memory, summing over the number of applications."""
    rho, held = np.diag(np.eye(operators[0].shape[1])[0]), np.eye(len(operators[0]))[0]
    probs = []
    for K, pmf in zip(operators, pmfs, strict=True):
        power, rho, held = rho, pmf[0] * rho, pmf[0] * held
        for weight in pmf[1:]:
            branches = K @ power @ K.conj().transpose(0, 2, 1)
            power = branches.sum(0)
            rho, held = rho + weight * power, held + weight * np.einsum("yaa->y", branches).real
        probs.append(held)
    return np.array(probs), rho


@pytest.mark.parametrize("gating", ["bernoulli", "poisson"])
def test_any_cell_matches_pennylanes_matrix(any_cell, kraus, gating):
    cell, n_features = any_cell
    rng = np.random.default_rng(0)
    theta, x = cell.initial_theta(rng), rng.uniform(-1, 1, (20, 8, n_features))
    x[-1, 2], x[-1, 3] = 1, -1
    rate = rng.uniform(0, 1 if gating == "bernoulli" else 4, (20, 8))
    pmfs = getattr(scipy.stats, gating).pmf(np.arange(40), rate[-1, :, None])
    probs, memory = mixture([kraus(cell, theta, row) for row in x[-1]], pmfs)
    result = twiqrnn.run(cell, theta, x, rate, gating)
    assert np.abs(result.probs[-1] - probs).max() < 1e-12
    assert np.abs(result.state.memory[-1] - memory).max() < 1e-12


def test_a_rotating_memory_has_a_closed_form():
    def step(x, theta, memory, output):
        qml.RY(theta[0] * x[0], memory[0])
        qml.CNOT([memory[0], output[0]])

    x = np.random.default_rng(0).uniform(-1, 1, (1, 300, 1))
    p = twiqrnn.outcome_probs(twiqrnn.Cell(step, 1, 1, 1), [0.2], x)
    assert np.abs(p[0, :, 0] - p[0, :, 1] - np.cumprod(np.cos(0.2 * x))).max() < 1e-12


@pytest.mark.parametrize("scale", [0.0, 1e-3, 5.0, 300.0])
def test_the_expansion_holds_at_any_trained_scale(scale):
    cell, x = twiqrnn.LineCell(1, 1, depth=2), np.linspace(-1, 1, 200)[:, None, None]
    theta = cell.initial_theta() * [1, 1, scale]
    one_by_one = [twiqrnn.outcome_probs(cell, theta, row[None])[0] for row in x[::9]]
    assert np.abs(twiqrnn.outcome_probs(cell, theta, x)[::9] - one_by_one).max() < 1e-12


@pytest.mark.parametrize("gating", ["poisson", "clock"])
@given(seed=st.integers(0, 2**32 - 1), top=st.sampled_from([0.3, 3.0, 2000.0]))
def test_splitting_steps_changes_nothing(gating, seed, top):
    rng = np.random.default_rng(seed)
    theta, x, rate = SMALL.initial_theta(rng), rng.uniform(-1, 1, (1, 6, 1)), rng.uniform(0, top, 6)
    pieces = rng.integers(1, 6, 6)
    split = np.concatenate(
        [a * rng.dirichlet(np.ones(n)) for a, n in zip(rate, pieces, strict=True)]
    )
    whole = twiqrnn.outcome_probs(SMALL, theta, x, rate, gating)
    parts = twiqrnn.outcome_probs(SMALL, theta, x.repeat(pieces, 1), split, gating)
    assert np.abs(parts[:, pieces.cumsum() - 1] - whole).max() < 1e-10


@pytest.mark.parametrize("gating", ["poisson", "clock"])
def test_a_huge_rate_reaches_the_fixed_point(gating, kraus):
    theta, x = SMALL.initial_theta(), np.full((2, 2, 1), 0.3)
    p = twiqrnn.outcome_probs(SMALL, theta, x, [[1e12, 1], [1, 1]], gating)
    settled = mixture([kraus(SMALL, theta, x[0, 0])], [np.eye(3000)[-1]])[0]
    assert np.abs(p[0] - settled).max() < 1e-10
    assert np.abs(p[1] - twiqrnn.outcome_probs(SMALL, theta, x, 1, gating)[1]).max() < 1e-12


def test_the_clock_does_not_drift():
    counts, _ = Clock().settle(torch.full((1, 10**6), 0.1, dtype=torch.float64), np.zeros(1))
    assert (counts[0] == (np.arange(10**6) % 10 == 0)).all()


def test_a_long_run_keeps_its_norm_and_its_gradient_fits_in_memory():
    cell, x = twiqrnn.IsingCell(), np.random.default_rng(0).uniform(-1, 1, (1, 100_000, 1))
    theta = torch.tensor(cell.initial_theta(), requires_grad=True)
    twiqrnn.outcome_probs(cell, theta, x[:, :9]).sum().backward()
    tracemalloc.start()
    p = twiqrnn.outcome_probs(cell, theta, x, 0.7)
    p[..., 0].mean().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (p.sum(-1) - 1).abs().max() < 1e-12
    assert peak < 100e6


@pytest.mark.parametrize("gating", ["bernoulli", "poisson", "clock"])
@given(cut=st.integers(1, 19))
def test_carrying_the_state_equals_one_call(gating, cut):
    rng = np.random.default_rng(cut)
    theta, x, rate = SMALL.initial_theta(), rng.uniform(-1, 1, (2, 20, 1)), rng.random((2, 20))
    first = twiqrnn.run(SMALL, theta, x[:, :cut], rate[:, :cut], gating)
    second = twiqrnn.run(SMALL, theta, x[:, cut:], rate[:, cut:], gating, state=first.state)
    whole = twiqrnn.outcome_probs(SMALL, theta, x, rate, gating)
    assert np.abs(second.probs - whole[:, cut:]).max() < 1e-12


@pytest.mark.parametrize("limit", ["stretches", "threads"])
def test_cutting_the_work_up_changes_nothing(any_cell, monkeypatch, limit):
    cell, n_features = any_cell
    theta = torch.tensor(cell.initial_theta(), requires_grad=True)
    x = torch.tensor(np.random.default_rng(0).uniform(-0.9, 0.9, (5, 30, n_features)))

    def evaluate():
        p = twiqrnn.outcome_probs(cell, theta, x.requires_grad_(), 0.6)
        return p, *torch.autograd.grad(p.square().sum(), (theta, x))

    whole = evaluate()
    if limit == "stretches":
        monkeypatch.setattr(recurrence, "STRETCH_FLOATS", 3000)
        monkeypatch.setattr(recurrence, "_KEPT_FLOATS", 0)
    else:
        monkeypatch.setattr("twiqrnn.engine.threads._WORTH_A_THREAD", 1)
        monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    torch.testing.assert_close(evaluate(), whole, rtol=0, atol=1e-10)
