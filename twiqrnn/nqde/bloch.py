"""Many qubits that turn and forget, as one differentiable function of whatever drives them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from twiqrnn.derivatives import FirstOrder
from twiqrnn.engine.simd import WIDTH
from twiqrnn.engine.threads import in_parallel
from twiqrnn.errors import InputError
from twiqrnn.nqde import bloch_kernels
from twiqrnn.nqde.bloch_kernels import MOMENTS

MOST_CHECKPOINTS = 16
SHORTEST_SPAN = 64


def evolve(
    drive: Tensor,
    weights: Tensor,
    clock: Tensor,
    rates: Tensor,
    state: Tensor | None = None,
    *,
    shares: Tensor | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Solve dρ = -i [a·σ / 2, ρ] + γ ds (|0⟩⟨0| - ρ) exactly, step by step, for each block.

    A step's rotation vector is a = Σₖ drive[k] weights[k], in radians. Every float argument gets
    a gradient. The precision is that of ``drive``. Nothing of size steps × blocks is kept, but
    for the states if they are asked for.

    Args:
        drive: ``(batch, steps, features)``, finite.
        weights: ``(features, 3, blocks)``.
        clock: Each step's ds ≥ 0, ``(batch, steps)``.
        rates: Each block's γ ≥ 0, ``(blocks,)``.
        state: The Bloch vectors before the first step, ``(batch, 3, blocks)``. By default, |0⟩.
        shares: Pool the states after the steps with these weights, ``(batch, steps)``. For means
            along the clock, give `shares_of` it.
        lengths: Steps in use, ``(batch,)``. Later ones cost nothing, and leave the state alone.

    Returns:
        The state after each step, ``(batch, steps, 3, blocks)``, or with ``shares`` the weighted
        sums of the nine `MOMENTS`, ``(batch, 9, blocks)``; and the final state.
    """
    if drive.device.type != "cpu" or drive.dtype not in (torch.float32, torch.float64):
        raise InputError(
            f"open qubits run on the CPU in float32 or float64, got {drive.dtype} on {drive.device}"
        )
    (batch, steps, features), blocks = drive.shape, len(rates)
    if state is None:
        state = drive.new_tensor([0, 0, 1])[:, None].expand(batch, 3, blocks)
    lengths = torch.full((batch,), steps) if lengths is None else lengths
    for name, tensor, shape in (
        ("weights", weights, (features, 3, blocks)),
        ("clock", clock, (batch, steps)),
        ("rates", rates, (blocks,)),
        ("state", state, (batch, 3, blocks)),
        ("shares", shares, (batch, steps)),
        ("lengths", lengths, (batch,)),
    ):
        if tensor is not None and (tensor.shape != shape or not tensor.numel()):
            raise InputError(
                f"{name} must have shape {shape}, not empty; got {tuple(tensor.shape)}"
            )
    spare = -blocks % _lanes(drive)
    if spare:
        weights, rates, state = (pad(tensor, (0, spare)) for tensor in (weights, rates, state))
    floats = drive, clock, clock.new_empty(batch, 0) if shares is None else shares
    out, state = _Scan.apply(
        *(tensor.to(drive.dtype) for tensor in (*floats, state, weights, rates)),
        lengths.long().clamp(0, steps),
    )
    if shares is not None:
        out = out.view(batch, len(MOMENTS), -1)
    return (out[..., :blocks], state[..., :blocks]) if spare else (out, state)


def shares_of(clock: Tensor) -> Tensor:
    """Each step's part of its sequence's whole clock; zeros if that never moves."""
    whole = clock.sum(dim=1, keepdim=True)
    return clock / torch.where(whole > 0, whole, 1)


def _lanes(like: Tensor) -> int:
    return WIDTH * 8 // like.element_size()


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _over_cases(
    loop: Any, of_cases: list[np.ndarray], weights: Tensor, rates: Tensor, span: int
) -> list[Any]:
    """Share the cases between threads. ``of_cases`` starts with the drive."""
    tiled = weights.unflatten(2, (-1, _lanes(weights))).permute(2, 0, 1, 3)
    common, (batch, steps, features) = _arrays(tiled, rates), of_cases[0].shape

    def work(start: int, stop: int) -> Any:
        return loop(*(array[start:stop] for array in of_cases), *common, span)

    return in_parallel(work, batch, batch * steps * len(rates) * (30 + features))


class _Scan(FirstOrder):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        drive, clock, shares, state, weights, rates, lengths = inputs
        (batch, steps), blocks = clock.shape, len(rates)
        ctx.span = SHORTEST_SPAN * -(-steps // (SHORTEST_SPAN * MOST_CHECKPOINTS))
        checkpoints = drive.new_empty(batch, -(-steps // ctx.span) + 1, 3, blocks)
        checkpoints[:, 0] = state
        if shares.numel():
            out = drive.new_zeros(batch, 3, 3, blocks)
        else:
            out = drive.new_empty(batch, steps, 3, blocks)
        of_cases = drive, clock, shares, lengths, checkpoints
        _over_cases(bloch_kernels.scan, _arrays(*of_cases, out), weights, rates, ctx.span)
        ctx.save_for_backward(*of_cases, weights, rates)
        return out, checkpoints[:, -1].clone()

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        *of_cases, weights, rates = ctx.saved_tensors
        (drive, clock, shares), wanted = of_cases[:3], ctx.needs_input_grad[0]
        d_state = cotangents[1].detach().clone(memory_format=torch.contiguous_format)
        d_drive = drive.new_zeros(drive.shape if wanted else (len(drive), 0, 0))
        d_clock, d_shares = clock.new_zeros(clock.shape), shares.new_zeros(shares.shape)
        arrays = _arrays(*of_cases, cotangents[0], d_state, d_drive, d_clock, d_shares)
        parts = _over_cases(bloch_kernels.adjoint, arrays, weights, rates, ctx.span)
        d_tiled, d_rates = (torch.from_numpy(sum(sums)) for sums in zip(*parts, strict=True))
        d_weights = d_tiled.permute(1, 2, 0, 3).flatten(2)
        return d_drive if wanted else None, d_clock, d_shares, d_state, d_weights, d_rates, None
