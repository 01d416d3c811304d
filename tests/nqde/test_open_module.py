"""`OpenNQDE`: its equation, its invariances, streaming and awkward input."""

import itertools

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import word_problems
from twiqrnn import InputError
from twiqrnn.nqde import OpenNQDE

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
BARE = {"layers": 1, "width": None}


def model(*arguments, **options):
    """With every weight moved from its start, some of which are zero."""
    module, rng = OpenNQDE(2, *arguments, blocks=3, seed=0, **options), np.random.default_rng(0)
    for weight in module.double().parameters():
        weight.data += torch.tensor(rng.normal(0, 0.2, weight.shape))
    return module


def gappy(steps=12):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, steps, 2))
    x[rng.random(x.shape) < 0.3] = np.nan
    return torch.tensor(x), torch.tensor(rng.random((3, steps)).cumsum(axis=1))


def curve(u):
    return torch.stack([torch.sin(4 * u), u * torch.cos(3 * u)], dim=1)[None]


def hermitian(vectors):
    return np.einsum("kc,cij->kij", vectors.detach().numpy(), PAULI) / 2


@pytest.mark.parametrize("clock", ["time", "length"])
def test_it_converges_to_the_equation_at_second_order(clock):
    module = model(clock=clock, **BARE)
    layer = module.layers[0]
    h, g = hermitian(layer.along_path[..., 0]), hermitian((layer.along_clock * layer.units)[..., 0])
    ground, rate = np.diag([1.0 + 0j, 0]), layer.log_rates[0].exp().item()

    def field(u, flat):
        x, rho = np.array([np.sin(4 * u), u * np.cos(3 * u)]), flat.reshape(2, 2)
        dx = np.array([4 * np.cos(4 * u), np.cos(3 * u) - 3 * u * np.sin(3 * u)])
        ds = 1 if clock == "time" else np.linalg.norm(dx)
        total = np.tensordot(dx, h, 1) + np.tensordot([1, *x], g, 1) * ds
        return (-1j * (total @ rho - rho @ total) + rate * ds * (ground - rho)).ravel()

    start = ground
    if clock == "time":  # The path waits at zero for one unit before its first row.
        waiting = lambda _, r: (  # noqa: E731
            -1j * (g[0] @ (m := r.reshape(2, 2)) - m @ g[0]) + rate * (ground - m)
        ).ravel()
        start = scipy.integrate.solve_ivp(waiting, (0, 1), start.ravel(), rtol=1e-10, atol=1e-12)
        start = start.y[:, -1]
    rho = scipy.integrate.solve_ivp(field, (0, 1), start.ravel(), rtol=1e-10, atol=1e-12).y[:, -1]
    expected = np.einsum("ij,cji->c", rho.reshape(2, 2), PAULI).real
    errors = []
    for steps in (100, 1000):
        u = torch.linspace(0, 1, steps + 1, dtype=torch.float64)
        errors.append(np.abs(module(curve(u), u)[0, -1, ::3].detach().numpy() - expected).max())
    assert errors[1] < min(1e-5, errors[0] / 80)


def test_with_no_clock_it_is_a_wave_function_under_unitary_steps():
    module, x = model(clock="none", **BARE), gappy()[0].nan_to_num()[:1]
    h, z = hermitian(module.layers[0].along_path[..., 0]), np.array([1, 0])
    for dx in np.diff(x[0].numpy(), axis=0, prepend=0):
        z = scipy.linalg.expm(-1j * np.tensordot(dx, h, 1)) @ z
    np.testing.assert_allclose(module(x)[0, -1, ::3].detach(), (z.conj() @ PAULI @ z).real)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_path_length_clock_ignores_times_and_repeated_rows(pooled):
    module, (x, times) = model(2, clock="length", pooled=pooled), gappy()
    repeats = torch.arange(12) % 3 + 1
    slow = module(x.repeat_interleave(repeats, dim=1))
    torch.testing.assert_close(slow if pooled else slow[:, repeats.cumsum(0) - 1], module(x, times))


def test_with_no_level_term_it_ignores_rows_added_along_straight_lines():
    module, x = model(clock="length", **BARE), gappy()[0].nan_to_num()
    module.layers[0].along_clock.data[1:] = 0
    between = torch.lerp(x[:, :-1], x[:, 1:], 0.3)
    finer = torch.cat([x[:, :1], torch.stack([between, x[:, 1:]], dim=2).flatten(1, 2)], dim=1)
    torch.testing.assert_close(module(finer)[:, ::2], module(x), rtol=0, atol=1e-13)


@pytest.mark.parametrize(("clock", "invariant"), [("length", True), ("time", False)])
def test_a_smooth_warp_changes_nothing_under_the_path_length_clock(clock, invariant):
    module = model(clock=clock, pooled=True)
    u = torch.linspace(0, 1, 3000, dtype=torch.float64)
    gap = (module(curve(u), 9 * u) - module(curve((u + 3 * u**3) / 4), 9 * u)).abs().max()
    assert gap < 2e-3 if invariant else gap > 0.05


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sets(st.integers(1, 11)), st.booleans(), st.booleans(), st.sampled_from([None, 2]))
def test_streaming_equals_one_call(cuts, pooled, timed, outputs):
    module, (x, times), lengths = model(outputs, pooled=pooled), gappy(), torch.tensor([12, 7, 1])
    state, parts = None, []
    for a, b in itertools.pairwise([0, *sorted(cuts), 12]):
        given = x[:, a:b], times[:, a:b] if timed else None, (lengths - a).clamp(0, b - a)
        part, state = module.stream(*given, state=state)
        parts.append(part)
    streamed, whole = (
        part if pooled else torch.cat(parts, 1),
        module(x, times if timed else None, lengths),
    )
    torch.testing.assert_close(streamed, whole)
    gradients = [torch.autograd.grad(y.sum(), [*module.parameters()]) for y in (streamed, whole)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("pooled", [False, True])
def test_padding_is_not_read(pooled):
    module, (x, times) = model(2, pooled=pooled), gappy()
    alone = module(x[1:2, :5], times[1:2, :5])[0]
    x[1, 5:], times[1, 5:] = torch.inf, torch.nan
    together = module(x, times, torch.tensor([12, 5, 9]))
    torch.testing.assert_close(together[1] if pooled else together[1, :5], alone)
    assert together.isfinite().all()


def test_gradients_reach_the_values_and_the_times():
    module, inputs = model(2), [one.requires_grad_() for one in gappy(5)]
    assert torch.autograd.gradcheck(module, inputs)


def test_a_missing_value_holds_the_one_before():
    x = torch.tensor([[[np.nan, 1], [2, np.nan], [np.nan, np.nan]]], dtype=torch.float64)
    held = torch.tensor([[[0.0, 1], [2, 1], [2, 1]]], dtype=torch.float64)
    torch.testing.assert_close(model(**BARE)(x), model(**BARE)(held))
    assert not torch.allclose(model()(x), model()(held))


def test_bad_input_is_named():
    module, (x, times) = model(), gappy()
    state = module.stream(x, times)[1]
    for cause, call in {
        r"shape \(batch, steps, 2\)": lambda: module(x[0]),
        "case 0 has time running backwards at step 1": lambda: module(x, -times),
        "case 0 has time running backwards at step 0": lambda: module.stream(x, times, state=state),
        "has an infinite value": lambda: module(x / 0),
        "case 2 has a negative length": lambda: module(x, None, torch.tensor([1, 1, -1])),
        "state must come from this model": lambda: module.stream(x[:2], state=state),
        "parameters": lambda: OpenNQDE(1, blocks=2**15, layers=1, width=300),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()


def test_a_qubit_learns_parity_from_short_words_and_keeps_it_for_1000_steps():
    torch.manual_seed(0)
    label = word_problems.trained_qubit(word_problems.GROUPS["Parity"], updates=100)
    tokens = torch.randint(2, (20, 1000))
    assert torch.equal(label(tokens), tokens.cumsum(dim=1) % 2)
