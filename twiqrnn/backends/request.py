"""A run's arguments, checked once for every device."""

from dataclasses import dataclass

import numpy as np
import torch

from twiqrnn.arrays import per_step, to_numpy
from twiqrnn.backends.result import State
from twiqrnn.cells import Cell, Circuit
from twiqrnn.derivatives import refuse_forward_mode
from twiqrnn.errors import InputError, checked_count
from twiqrnn.gating import check_gating, clock_counts

Seed = int | np.random.Generator | None
MAX_SHOTS = 10**7


def _check_inputs(x: np.ndarray) -> None:
    if x.ndim != 3 or not x.size:
        hint = ": for one series, pass x[None, :, None]" if x.ndim == 1 else ""
        raise InputError(
            f"x must have shape (batch, steps, features), none of them 0, got {x.shape}{hint}"
        )
    if not -1 <= x.min() <= x.max() <= 1:
        where = np.argwhere(~(np.abs(x) <= 1))[0].tolist()
        value = x[tuple(where)]
        cause = "is NaN" if np.isnan(value) else f"is {value}: scale it first"
        raise InputError(f"x must lie in [-1, 1], but x{where} {cause}")


def _check_state(state: State, batch: int, cell: Cell) -> None:
    d = 2**cell.n_memory
    wanted = {"memory": (batch, d, d), "held": (batch, 2**cell.n_output), "remainder": (batch,)}
    if not isinstance(state, State):
        raise InputError(f"state must be an earlier result's state, got {type(state).__name__}")
    for name, shape in wanted.items():
        value = to_numpy(getattr(state, name))
        if value.shape != shape or not np.isfinite(value).all():
            raise InputError(f"state.{name} must be finite and of shape {shape}, got {value.shape}")
    memory = to_numpy(state.memory)
    hermitian = np.abs(memory - memory.conj().swapaxes(1, 2)).max() < 1e-4
    if not hermitian or np.abs(np.einsum("bii->b", memory) - 1).max() > 1e-4:
        raise InputError("state.memory must hold density matrices: Hermitian, with trace 1")


@dataclass(frozen=True)
class Request:
    """What to run. Tensors are float64 and on the CPU, and carry the caller's gradients.

    Attributes:
        rate: Shape ``(batch, steps)``. Under ``clock``, the numbers of applications.
        remainder: The clock's remainder after the last step.
    """

    cell: Cell
    theta: torch.Tensor
    x: torch.Tensor
    rate: torch.Tensor
    gating: str
    readout: str
    shots: int | None
    state: State | None
    remainder: np.ndarray

    @property
    def circuit(self) -> Circuit:
        """The traced cell."""
        return self.cell.trace(self.x.shape[2])

    @property
    def differentiable(self) -> bool:
        """Whether the caller may ask for a gradient."""
        carried = () if self.state is None else (self.state.memory, self.state.held)
        tensors = filter(torch.is_tensor, (self.theta, self.x, self.rate, *carried))
        return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)

    @classmethod
    def checked(
        cls,
        cell: Cell,
        theta: torch.Tensor,
        x: torch.Tensor,
        rate: torch.Tensor,
        gating: str,
        readout: str,
        shots: int | None = None,
        state: State | None = None,
    ) -> "Request":
        """Build a request, or raise an ``InputError`` that names the wrong argument."""
        if not isinstance(cell, Cell):
            raise InputError(f"cell must be a twiqrnn.Cell, got {type(cell).__name__}")
        refuse_forward_mode(theta, x, rate)
        if theta.shape != cell.theta_shape:
            raise InputError(f"theta must have shape {cell.theta_shape}, got {tuple(theta.shape)}")
        if not np.isfinite(to_numpy(theta)).all():
            raise InputError("theta holds NaN or infinite values")
        _check_inputs(to_numpy(x))
        rate = per_step("rate", rate, x.shape)
        check_gating(to_numpy(rate), gating, readout)
        if shots is not None:
            shots = checked_count("shots", shots, MAX_SHOTS)
        remainder = np.zeros(len(x))
        if state is not None:
            _check_state(state, len(x), cell)
            refuse_forward_mode(state.memory, state.held)
            remainder += state.remainder
        if gating == "clock":
            counts, remainder = clock_counts(to_numpy(rate.contiguous()), remainder)
            rate = torch.from_numpy(counts) + 0 * rate  # The counts' derivative is zero.
        return cls(cell, theta, x, rate, gating, readout, shots, state, remainder)
