"""A controlled differential equation dz = f(z) dX, and the ways to solve it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pydantic
import torch
import torchdiffeq
from torch import Tensor, nn

from twiqrnn.classification.path_batches import CaseError
from twiqrnn.derivatives import refuse_forward_mode, refuse_second
from twiqrnn.nqde.control import Control
from twiqrnn.schemas import Settings

Field = Callable[[Tensor, Tensor], Tensor]
SolverName = Literal["knots", "dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun"]

TIME_DAMPING = 0.05
"""Time only grows, so it would swamp the other channels: its weights are scaled by this."""


class SolverError(CaseError):
    """The equation could not be solved for one of the sequences.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import NQDE, SolverError
        >>> try:
        ...     NQDE(1, 2, seed=0)(torch.tensor([[[0.0], [1e9]]]))
        ... except SolverError as error:
        ...     print("radians" in str(error))
        True
    """


class Solver(Settings):
    """How to solve the equation.

    Attributes:
        method: ``knots`` takes fixed steps between the data's own rows. The others are
            torchdiffeq's adaptive solvers.
        substeps: Steps per segment under ``knots``.
        rtol: Relative tolerance of an adaptive solver.
        atol: Its absolute tolerance.
        adjoint: Get an adaptive solver's gradient from the adjoint equation, in constant memory.
        max_calls: Field calls per segment after which an adaptive solver gives up.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import NQDE, Solver
        >>> model = NQDE(1, 2, "nqde3", solver=Solver(substeps=2), seed=0)
        >>> log_probs = model(torch.randn(1, 6, 1))
        >>> model.nfe.forward  # 5 segments, 2 steps in each, 4 calls of the field a step
        40
    """

    method: SolverName = "knots"
    substeps: pydantic.PositiveInt = 1
    rtol: pydantic.PositiveFloat = 1e-4
    atol: pydantic.PositiveFloat = 1e-6
    adjoint: bool = True
    max_calls: pydantic.PositiveInt = 2000

    def idle(self) -> set[str]:
        """The fields that are changed from their defaults, but that the method does not read."""
        changed = set(self.model_dump(exclude_defaults=True, exclude={"method"}))
        return changed - {"substeps"} if self.method == "knots" else changed & {"substeps"}


@dataclass
class Calls:
    """Numbers of field evaluations (NFE) in the latest solve and in its backward pass."""

    forward: int = 0
    backward: int = 0


class Dynamics(nn.Module, ABC):
    """The right-hand side of dz = f(z) dX, for a real state ``(batch, width)``."""

    smooth = True
    """Whether the path is the Hermite cubic through the knots, or straight lines."""

    def __init__(self) -> None:
        super().__init__()
        self.calls = Calls()

    @abstractmethod
    def initial(self, start: Tensor) -> Tensor:
        """The state at the first knot, ``(batch, channels)``."""

    @abstractmethod
    def weights(self) -> Sequence[Tensor]:
        """The tensors that the field reads, worked out once for each solve."""

    @abstractmethod
    def field(self, *weights: Tensor) -> Field:
        """The function from z and dX/ds, ``(batch, channels)``, to dz/ds."""

    def forward(self, control: Control, solver: Solver, per_step: bool = False) -> Tensor:
        """The states ``(batch, knots, width)``, or ``(batch, 1, width)`` at the last knot."""
        self.calls = Calls()
        control = control.smoothed() if self.smooth else control
        if solver.method == "knots" or self.training:
            states = self._together(control, solver, per_step, range(len(control.start)))
        else:
            states = self._each_alone(control, solver, per_step)
        sizes = states.detach()[:, -1].abs().amax(dim=1)
        if not math.isfinite(sizes.max()):
            raise SolverError(
                int(sizes.argmax()),
                "the state overflowed; scale the inputs to about 1, and lower the learning rate "
                "if the weights have diverged",
            )
        return states

    def on_knots(self, first: Tensor, control: Control, substeps: int, per_step: bool) -> Tensor:
        """Classical Runge-Kutta steps that never cross a knot, so they keep their fourth order."""
        field, z, states = self.field(*self.weights()), first, [first]
        stages = 2 * substeps
        slopes = [(control.derivatives(i / stages) / substeps).unbind(1) for i in range(stages + 1)]
        for dx in zip(*slopes, strict=True):
            for i in range(0, stages, 2):
                k1 = field(z, dx[i])
                k2 = field(z.add(k1, alpha=1 / 2), dx[i + 1])
                k3 = field(z.add(k2, alpha=1 / 2), dx[i + 1])
                k4 = field(z + k3, dx[i + 2])
                z = z.add(k1 + k4, alpha=1 / 6).add(k2 + k3, alpha=1 / 3)
            states.append(z)
        self.calls.forward = 4 * substeps * (len(states) - 1)
        return torch.stack(states if per_step else [z], dim=1)

    def _together(self, control: Control, solver: Solver, per_step: bool, cases: range) -> Tensor:
        first = self.initial(control.start)
        if control.increments.shape[1] == 0:
            return first[:, None]
        if solver.method == "knots":
            return self.on_knots(first, control, solver.substeps, per_step)
        return self._adaptive(first, control, solver, per_step, cases)

    def _each_alone(self, control: Control, solver: Solver, per_step: bool) -> Tensor:
        """Give each sequence its own step sizes, so that its batch cannot change its result."""
        knots = torch.arange(control.increments.shape[1] + 1 if per_step else 1)
        solved = []
        for case in range(len(control.start)):
            states = self._together(control.alone(case), solver, per_step, range(case, case + 1))
            solved.append(states[:, knots.clamp(max=states.shape[1] - 1)])
        return torch.cat(solved)

    def _adaptive(
        self, first: Tensor, control: Control, solver: Solver, per_step: bool, cases: range
    ) -> Tensor:
        weights = self.weights()
        equation = _Equation(self.field(*weights), control, solver, self.calls, cases)
        knots = torch.arange(equation.segments + 1, dtype=first.dtype, device=first.device)
        settings: dict[str, Any] = {
            "method": solver.method,
            "rtol": solver.rtol,
            "atol": solver.atol,
            "options": {} if self.smooth else {"jump_t": knots[1:-1]},
        }
        solve = torchdiffeq.odeint
        if solver.adjoint:
            solve = torchdiffeq.odeint_adjoint
            inputs = (control.increments, control.slopes) if self.smooth else (control.increments,)
            settings["adjoint_params"] = (*weights, *inputs)
            refuse_forward_mode(first, *weights, *inputs)
        try:
            states = solve(equation, first, knots if per_step else knots[[0, -1]], **settings)
        except AssertionError as error:  # How torchdiffeq reports underflow and overflow.
            raise equation.failure(str(error).split(":")[0]) from None
        if solver.adjoint:
            refuse_second(states, first, *settings["adjoint_params"])
        equation.backwards = True
        return states.transpose(0, 1) if per_step else states[-1][:, None]


class _Equation:
    """dz/ds for torchdiffeq, counting its calls and stopping a solve that has stalled."""

    def __init__(
        self, field: Field, control: Control, solver: Solver, calls: Calls, cases: range
    ) -> None:
        self.field, self.control, self.solver = field, control, solver
        self.calls, self.cases = calls, cases
        self.segments = control.increments.shape[1]
        self.allowance = solver.max_calls * self.segments
        self.backwards = False
        self.segment = 0

    def __call__(self, s: Tensor, z: Tensor) -> Tensor:
        position = s.item()
        if position == position:
            self.segment = int(min(max(position, 0), self.segments - 1))
        if self.backwards:
            self.calls.backward += 1
        else:
            self.calls.forward += 1
        self.allowance -= 1
        if self.allowance < 0:
            raise self.failure(f"over max_calls={self.solver.max_calls} field calls a segment")
        return self.field(z, self.control.derivatives(position - self.segment, self.segment))

    def failure(self, cause: str) -> SolverError:
        """Blame the sequence that moves fastest where the solver stopped."""
        speed = self.control.increments[:, self.segment].abs().amax(dim=1)
        return SolverError(
            self.cases[int(speed.argmax())],
            f"{self.solver.method} failed in segment {self.segment} ({cause}), where the path "
            f"moves by {speed.max():.3g}; scale the inputs to about 1, loosen rtol and atol, or "
            'use the solver "knots"',
        )
