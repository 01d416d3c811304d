"""The paper's four variants, their constraints and their collapse."""

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import torch

from twiqrnn.errors import InputError
from twiqrnn.experiments.nqde_table import SpiralTrial
from twiqrnn.nqde import NQDE, Solver, collapse, sample
from twiqrnn.nqde.control import straight_control
from twiqrnn.nqde.orthogonal import ProjUNN, orthogonality_error, tangent_step

PAPER = ["nqde1", "nqde2", "nqde3", "nqde4"]


@pytest.mark.parametrize("variant", [*PAPER, "unitary", "state-dependent"])
def test_every_model_learns_the_spirals_and_keeps_its_constraint(variant):
    trial = SpiralTrial(variant, Solver(), seed=0, steps=34)
    first = [parameter.detach().clone() for parameter in trial.model.parameters()]
    for _ in trial.updates(epochs=20 if variant in PAPER else 6):
        assert variant not in PAPER or trial.orthogonality_error() < 1e-5
    assert trial.accuracy() == 1
    for before, after in zip(first, trial.model.parameters(), strict=True):
        assert (before != after).double().mean() > 0.5


@pytest.mark.parametrize("variant", [*PAPER, "unitary", "state-dependent"])
@pytest.mark.parametrize("solver", ["knots", "dopri5"])
def test_every_parameter_gets_a_gradient(variant, solver):
    hidden = None if variant == "unitary" else 6
    model = NQDE(2, 2, variant, hidden=hidden, time_channel=True, solver=solver, seed=1)
    x = 3 * torch.randn(64, 1, 2) + 0.3 * torch.randn(64, 3, 2)
    model(x, torch.arange(3.0) * torch.rand(64, 1) + 9 * torch.randn(64, 1))[:, 0].sum().backward()
    for name, parameter in model.named_parameters():
        assert (parameter.grad != 0).double().mean() > 0.5, name  # Some ReLUs are off throughout.


@pytest.mark.parametrize("variant", PAPER)
def test_the_field_is_the_network_that_the_paper_describes(variant):
    dynamics = NQDE(3, 2, variant).double().dynamics
    z, dx = torch.randn(5, 4).double(), torch.randn(5, 3).double()
    h = dynamics.lift(z).relu()
    a, b = (torch.nn.functional.linear(h, *layer()) for layer in dynamics.layers)
    if variant != "nqde3":
        a, b = a.relu(), b.relu()
    if variant in ("nqde1", "nqde3"):
        matrix = dynamics.head(torch.cat([a, b], dim=1))
    else:
        matrix = torch.cat([dynamics.head(a), dynamics.head(b)], dim=1)
    expected = (matrix.tanh().view(5, 4, 3) @ dx[..., None])[..., 0]
    torch.testing.assert_close(dynamics.field(*dynamics.weights())(z, dx), expected)


def test_the_path_is_scipys_hermite_spline_with_backward_differences():
    x = torch.randn(1, 6, 2, dtype=torch.float64)
    control = straight_control(x, None, None, time_channel=False, base_point=False).smoothed()
    changes = np.diff(x[0], axis=0)
    spline = scipy.interpolate.CubicHermiteSpline(range(6), x[0], [changes[0], *changes])
    for fraction in (0, 0.3, 0.9):
        expected = spline(np.arange(5) + fraction, nu=1)
        np.testing.assert_allclose(control.derivatives(fraction)[0], expected, atol=1e-12)


@pytest.mark.parametrize("variant", ["nqde1", "nqde4"])
def test_the_fast_path_agrees_with_dopri5_and_the_adjoint(variant):
    model, x = NQDE(2, 2, variant).double(), 0.2 * torch.randn(2, 4, 2).double().cumsum(1)
    x.requires_grad_()
    results = []
    for solver in (Solver(substeps=60), Solver(method="dopri5", rtol=1e-7, atol=1e-9)):
        model.solver = solver
        output = model(x)
        slopes = torch.autograd.grad(output[:, 0].sum(), [x, *model.parameters()])
        results.append([output, *slopes])
    for fast, adaptive in zip(*results, strict=True):
        assert (fast - adaptive).norm() < 5e-3 * adaptive.norm()
    torch.testing.assert_close(results[0][0], results[1][0], rtol=0, atol=1e-5)


def test_nfe_counts_the_fields_calls(monkeypatch):
    model, calls = NQDE(2, 2, "nqde1", solver="dopri5"), []
    field = model.dynamics.field
    monkeypatch.setattr(
        model.dynamics, "field", lambda *w: lambda *args: calls.append(1) or field(*w)(*args)
    )
    loss = model(0.1 * torch.randn(2, 5, 2)).sum()
    forward = len(calls)
    loss.backward()
    assert (model.nfe.forward, model.nfe.backward) == (forward, len(calls) - forward)
    assert model.nfe.backward > 0
    calls.clear()
    model.solver = Solver(substeps=2)
    model(torch.randn(2, 5, 2))
    assert model.nfe.forward == len(calls) == 32


def test_the_tangent_step_is_the_full_exponential_of_the_low_rank_change():
    rng = np.random.default_rng(0)
    matrix, change = scipy.linalg.qr(rng.normal(size=(9, 9)))[0], rng.normal(size=(9, 9))
    left, values, right = np.linalg.svd(change)
    low = matrix.T @ (left[:, :2] * values[:2]) @ right[:2]
    moved = tangent_step(torch.from_numpy(matrix), torch.from_numpy(change), rank=2)
    np.testing.assert_allclose(moved, matrix @ scipy.linalg.expm((low - low.T) / 2), atol=1e-12)


def test_projunn_is_corrected_rmsprop_on_free_parameters_and_finds_a_rotation():
    target = torch.linalg.matrix_exp((skew := 0.3 * torch.randn(8, 8)) - skew.T)
    matrix = torch.eye(8, requires_grad=True)
    ours, theirs = (torch.ones(3, requires_grad=True) for _ in range(2))
    optimizers = ProjUNN([ours], [matrix], lr=0.01), torch.optim.Adam([theirs], 0.01, (0.0, 0.99))
    for _ in range(500):
        for optimizer in optimizers:
            optimizer.zero_grad()
        ((matrix - target).square().sum() + ours.exp().sum() + theirs.exp().sum()).backward()
        for optimizer in optimizers:
            optimizer.step()
        assert orthogonality_error(matrix) < 1e-5
    torch.testing.assert_close(ours, theirs)
    assert (matrix - target).abs().max() < 0.05


def test_another_optimiser_cannot_silently_break_a_projunn_layer():
    model, x = NQDE(2, 2, "nqde1"), torch.randn(4, 3, 2)
    model(x)[:, 0].sum().backward()
    torch.optim.Adam(model.parameters(), 0.01).step()
    with pytest.raises(InputError, match=r"model\.optimizer\(\)"):
        model(x)


def test_the_three_collapses():
    z = torch.tensor([1, 1j, 2, 1 + 1j])
    torch.testing.assert_close(collapse(z, 2).exp(), torch.tensor([0.25, 0.75]))
    torch.testing.assert_close(collapse(z, 2, "softmax").exp(), torch.tensor([2.0, 6]).softmax(0))
    assert collapse(100 * z, 2, "softmax").isfinite().all()
    assert collapse(torch.tensor([0j, 1]), 2).isfinite().all()
    assert sample(collapse(z, 2), 20_000).double().mean() == pytest.approx(0.75, abs=0.01)


def test_a_model_samples_its_own_probabilities_at_every_step():
    model, x = NQDE(2, 2), torch.randn(3, 4, 2)
    drawn = model.sample(x, 10_000, per_step=True)
    expected = model(x, per_step=True).exp()[..., 1]
    torch.testing.assert_close(drawn.float().mean(-1), expected, rtol=0, atol=0.02)
