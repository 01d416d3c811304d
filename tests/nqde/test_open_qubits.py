"""The compiled open qubits, against closed forms and a dense solution of the Lindblad equation."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from twiqrnn import InputError
from twiqrnn.engine import threads
from twiqrnn.nqde.bloch import MOST_CHECKPOINTS, evolve, shares_of

PAULI = torch.tensor([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]).cdouble()
ONE = torch.eye(2, dtype=torch.cdouble)


def arguments(batch, steps, features, blocks, seed=0):
    """The drive, the weights, the clock, the rates and a mixed state."""
    rng = np.random.default_rng(seed)
    arrays = (
        rng.normal(size=(batch, steps, features)),
        rng.normal(size=(features, 3, blocks)),
        rng.random((batch, steps)),
        3 * rng.random(blocks) ** 4,
        rng.uniform(-0.5, 0.5, (batch, 3, blocks)),
    )
    return [torch.tensor(array) for array in arrays]


def lindblad(drive, weights, clock, rates, state):
    """Exponentiate the superoperator, whose jump operators are |0⟩⟨0| and |0⟩⟨1|."""

    def sandwich(left, right):
        return torch.einsum("...ik,...lj->...ijkl", left, right).flatten(-4, -3).flatten(-2)

    h = torch.einsum("btk,kcn,cij->tbnij", drive.cdouble(), weights.cdouble(), PAULI) / 2
    jumps = [torch.outer(ONE[0], row) for row in ONE]
    reset = sum(sandwich(jump, jump.mH) for jump in jumps) - sandwich(ONE, ONE)
    g = (clock.T[..., None] * rates)[..., None, None]
    rho, states = (ONE + torch.einsum("bcn,cij->bnij", state.cdouble(), PAULI)) / 2, []
    for step in torch.linalg.matrix_exp(-1j * (sandwich(h, ONE) - sandwich(ONE, h)) + g * reset):
        rho = (step @ rho.flatten(-2)[..., None]).view(rho.shape)
        states.append(torch.einsum("bnij,cji->bcn", rho, PAULI).real)
    return torch.stack(states, dim=1)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.tuples(st.integers(1, 3), st.integers(1, 140), st.integers(1, 6), st.integers(1, 19)),
    st.sampled_from([0, 1e-9, 1e-4, 1, 20]),
    st.sampled_from([0, 1e-9, 1e-4, 1, 200]),
)
def test_states_and_gradients_are_those_of_the_lindblad_equation(shape, turn, tick):
    inputs = arguments(*shape)
    inputs[0][:, ::3] *= turn
    inputs[2][:, ::3] *= tick
    expected = lindblad(*(one.requires_grad_() for one in inputs))
    cotangent = torch.tensor(np.random.default_rng(1).normal(size=expected.shape))
    gradients = torch.autograd.grad(expected, inputs, cotangent)
    for dtype, tolerance in ((torch.float64, 1e-9), (torch.float32, 3e-4)):
        states, last = evolve(*(one.to(dtype) for one in inputs))
        assert states.dtype == dtype
        assert torch.equal(states[:, -1], last)
        found = torch.autograd.grad(states, inputs, cotangent.to(dtype))
        for ours, theirs in zip((states, *found), (expected, *gradients), strict=True):
            assert (ours - theirs).abs().max() < tolerance * (1 + theirs.abs().max())


@pytest.mark.parametrize("pooled", [False, True])
def test_gradients_are_finite_differences_with_unequal_lengths(pooled):
    inputs = [one.requires_grad_() for one in (*arguments(3, 70, 5, 11), arguments(3, 70, 1, 1)[2])]

    def run(*inputs):
        shares = inputs[5] if pooled else None
        return evolve(*inputs[:5], shares=shares, lengths=torch.tensor([70, 9, 0]))

    torch.manual_seed(0)
    assert torch.autograd.gradcheck(run, inputs[: 5 + pooled], fast_mode=True)


def test_an_undriven_qubit_forgets_exponentially():
    drive, weights, clock, rates, state = arguments(2, 30, 1, 5)
    kept = torch.exp(-clock.cumsum(dim=1)[..., None, None] * rates)
    expected = kept * state[:, None] + (1 - kept) * torch.tensor([[0], [0], [1]])
    torch.testing.assert_close(evolve(0 * drive, weights, clock, rates, state)[0], expected)


def test_two_driven_states_approach_at_the_rate_of_forgetting():
    *equation, state = arguments(2, 30, 3, 5)
    gap = (evolve(*equation, state)[0] - evolve(*equation, -state)[0]).norm(dim=2)
    kept = torch.exp(-equation[2].cumsum(dim=1)[..., None] * equation[3])
    torch.testing.assert_close(gap, 2 * state.norm(dim=1)[:, None] * kept)


def test_pooling_gives_the_means_along_the_clock():
    inputs = arguments(2, 150, 3, 5)
    x, y, z = evolve(*inputs)[0].numpy().transpose(2, 1, 0, 3)
    terms, clock = np.array([x, y, z, x * x, y * y, z * z, y * z, z * x, x * y]), inputs[2].numpy()
    expected = np.einsum("mtbn,bt->bmn", terms, clock) / clock.sum(axis=1)[:, None, None]
    np.testing.assert_allclose(evolve(*inputs, shares=shares_of(inputs[2]))[0], expected)


@pytest.mark.parametrize(("dtype", "slack"), [(torch.float32, 2e-5), (torch.float64, 1e-10)])
def test_states_stay_density_matrices_over_100_000_steps(dtype, slack):
    drive, weights, clock, rates, _ = (one.to(dtype) for one in arguments(2, 100_000, 2, 16))
    drive[0], rates[:8] = 1, 0  # One turn, repeated with no forgetting, lets rounding add up.
    norms = evolve(drive, weights, clock, rates)[0].norm(dim=2)
    assert norms.max() < 1 + slack
    assert norms[..., :8].min() > 1 - 5000 * slack


def test_what_is_kept_for_the_gradient_does_not_grow_with_steps_times_blocks():
    drive, weights, clock, rates, _ = arguments(1, 20_000, 2, 64)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t):
        evolve(drive, weights.requires_grad_(), clock, rates, shares=clock)
    assert sum(sizes) < 4 * 20_000 + (MOST_CHECKPOINTS + 5) * 3 * 64


def test_threads_and_long_spans_change_nothing(monkeypatch):
    drive, weights, clock, rates, state = arguments(3, 1100, 2, 3)
    weights.requires_grad_()
    first, middle = evolve(drive[:, :500], weights, clock[:, :500], rates, state)
    halves = torch.cat(
        [first, evolve(drive[:, 500:], weights, clock[:, 500:], rates, middle)[0]], 1
    )
    expected = halves, *torch.autograd.grad(halves.sum(), weights)
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    whole = evolve(drive, weights, clock, rates, state)[0]
    torch.testing.assert_close((whole, *torch.autograd.grad(whole.sum(), weights)), expected)


def test_a_wrong_shape_and_a_second_derivative_are_refused():
    drive, weights, clock, rates, _ = arguments(2, 4, 2, 3)
    with pytest.raises(InputError, match=r"clock must have shape \(2, 4\)"):
        evolve(drive, weights, clock[:, 1:], rates)
    with pytest.raises(InputError, match="first derivatives only"):
        torch.autograd.functional.hessian(
            lambda r: evolve(drive, weights, clock, r)[1].sum(), rates
        )
