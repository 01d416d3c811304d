"""The `NQDE` torch module."""

import math
from typing import Any, Literal

import pydantic
import torch
from torch import Tensor, nn

from twiqrnn.errors import InputError, validated
from twiqrnn.nqde.control import straight_control
from twiqrnn.nqde.dynamics import Calls, Solver, SolverName
from twiqrnn.nqde.measurement import Collapse, collapse, sample
from twiqrnn.nqde.paper_variants import PAPER_VARIANTS, PaperDynamics
from twiqrnn.nqde.schrodinger import Schrodinger, StateDependent
from twiqrnn.precision import like_input, widened
from twiqrnn.schemas import Settings

Variant = Literal["unitary", "state-dependent", "nqde1", "nqde2", "nqde3", "nqde4"]
MAX_PARAMETERS = 10**8


class Architecture(Settings):
    """The arguments of `NQDE`, checked."""

    n_channels: pydantic.PositiveInt
    n_classes: pydantic.PositiveInt
    variant: Variant
    amplitudes: pydantic.PositiveInt
    blocks: pydantic.PositiveInt
    hidden: pydantic.PositiveInt
    collapse: Collapse
    time_channel: bool
    base_point: bool


class NQDE(nn.Module):
    """A neural controlled differential equation whose hidden state is a wave function.

    The default solves dz = -i Σₖ Hₖ z dXₖ for a complex unit vector z, with one learnt Hermitian
    Hₖ for each channel of the path X, and reads class probabilities from |z|² by Born's rule.

    Args:
        n_channels: Channels of ``x``, not counting time.
        n_classes: Classes to tell apart.
        variant: ``unitary``; ``state-dependent``, where Hₖ depends on z; or one of the paper's
            ``nqde1`` to ``nqde4``.
        amplitudes: Complex amplitudes for each class: 2, or 1 for the paper's variants.
        blocks: Separate states of a unitary variant, whose probabilities are averaged.
        hidden: Width of the paper's layers (32), or the observables that Hₖ depends on (2).
        collapse: ``normalise`` (Born's rule), or ``softmax`` as for the paper's variants.
        time_channel: Make time a channel of the path. Without it, only the path's shape matters.
        base_point: Start the path at zero, so that a unitary variant sees its level too.
        solver: A `Solver`, or the name of its method.
        seed: Seed of the first weights. By default they come from torch's global generator.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import NQDE
        >>> model = NQDE(n_channels=2, n_classes=3, seed=0)
        >>> model(torch.randn(5, 20, 2)).shape  # (batch, steps, channels) to log-probabilities
        torch.Size([5, 3])
    """

    def __init__(
        self,
        n_channels: int,
        n_classes: int,
        variant: Variant = "unitary",
        *,
        amplitudes: int | None = None,
        blocks: int = 1,
        hidden: int | None = None,
        collapse: Collapse | None = None,
        time_channel: bool = False,
        base_point: bool | None = None,
        solver: Solver | SolverName = "knots",
        seed: int | None = None,
    ) -> None:
        super().__init__()
        paper = variant in PAPER_VARIANTS
        if variant == "unitary" and hidden is not None:
            raise InputError("NQDE: variant unitary has no hidden layer or observables to count")
        arguments = {
            "n_channels": n_channels,
            "n_classes": n_classes,
            "variant": variant,
            "amplitudes": _default(amplitudes, 1 if paper else 2),
            "blocks": blocks,
            "hidden": _default(hidden, 32 if paper else 2),
            "collapse": _default(collapse, "softmax" if paper else "normalise"),
            "time_channel": time_channel,
            "base_point": _default(base_point, not paper),
        }
        self.architecture = validated(Architecture, arguments, "NQDE")
        self.solver = solver
        with torch.random.fork_rng(devices=[], enabled=seed is not None):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
            self.dynamics = _build(self.architecture)

    @property
    def solver(self) -> Solver:
        """How the equation is solved. Assign another at any time: the weights stay valid."""
        return self._solver

    @solver.setter
    def solver(self, solver: Solver | SolverName) -> None:
        solver = validated(
            Solver, {"method": solver} if isinstance(solver, str) else solver, "solver"
        )
        if idle := solver.idle():
            raise InputError(f"solver: {min(idle)} is no setting of method {solver.method}")
        self._solver = solver

    @property
    def nfe(self) -> Calls:
        """Field evaluations of the latest call: ``.forward``, and ``.backward`` for its adjoint."""
        return self.dynamics.calls

    def forward(
        self,
        x: Tensor,
        times: Tensor | None = None,
        lengths: Tensor | None = None,
        per_step: bool = False,
    ) -> Tensor:
        """Log-probabilities of the classes, ready for ``nll_loss`` or ``cross_entropy``.

        Args:
            x: ``(batch, steps, n_channels)``, scaled so that √Σ|ΔX|² is 1 or 2. NaN is a missing
                value, which holds its channel's previous one; trailing rows of NaN are padding.
            times: ``(batch, steps)`` or ``(steps,)``, never decreasing. By default, row numbers.
            lengths: Rows in use in each sequence, ``(batch,)``, if the padding is not NaN.
            per_step: Give the output after every row. It depends on no later row.

        Returns:
            ``(batch, n_classes)``, or ``(batch, steps, n_classes)``.
        """
        shape = self.architecture
        blocks = collapse(self.states(x, times, lengths, per_step), shape.n_classes, shape.collapse)
        if shape.blocks == 1:
            return like_input(blocks.squeeze(-2), x)
        return like_input(blocks.logsumexp(dim=-2) - math.log(shape.blocks), x)

    def states(
        self,
        x: Tensor,
        times: Tensor | None = None,
        lengths: Tensor | None = None,
        per_step: bool = False,
    ) -> Tensor:
        """The complex state z, ``(batch, [steps,] blocks, amplitudes * n_classes)``."""
        shape = self.architecture
        x = self._checked(x)
        control = straight_control(x, times, lengths, shape.time_channel, shape.base_point)
        arguments, weights = (control, self.solver, per_step), widened(self.dynamics, x.dtype)
        if weights:
            solved = torch.func.functional_call(self.dynamics, weights, arguments)
        else:
            solved = self.dynamics(*arguments)
        pairs = solved.unflatten(2, (shape.blocks, -1, 2))
        pairs = pairs[:, -x.shape[1] :] if per_step else pairs.squeeze(1)
        return torch.view_as_complex(pairs.contiguous())

    @torch.no_grad()
    def sample(
        self, x: Tensor, shots: int = 1, generator: torch.Generator | None = None, **path: Any
    ) -> Tensor:
        """Collapse by sampling: classes ``(batch, [steps,] shots)``. ``path`` goes to `forward`."""
        return sample(self(x, **path), shots, generator)

    def optimizer(self, lr: float | None = None) -> torch.optim.Optimizer:
        """The variant's own optimiser. ``nqde1`` and ``nqde2`` need it; the rest take any."""
        if lr is not None and not lr > 0:
            raise InputError(f"lr must be above 0, got {lr}")
        return self.dynamics.optimizer(lr)

    def extra_repr(self) -> str:
        return f"{self.architecture}, solver={self.solver.method!r}"

    def _checked(self, x: Tensor) -> Tensor:
        weight, channels = next(self.parameters()), self.architecture.n_channels
        dtype = torch.promote_types(weight.dtype, torch.float32)  # Halves have no complex maths.
        x = torch.as_tensor(x, dtype=dtype, device=weight.device)
        if x.ndim != 3 or x.shape[2] != channels or len(x) == 0:
            raise InputError(
                f"x must have shape (batch, steps, {channels}) for a model of {channels} "
                f"channels, got {tuple(x.shape)}"
            )
        return x


def _default(value: Any, fallback: Any) -> Any:
    return fallback if value is None else value


def _build(shape: Architecture) -> PaperDynamics | Schrodinger:
    channels, dim = shape.n_channels + shape.time_channel, shape.amplitudes * shape.n_classes
    if shape.variant in PAPER_VARIANTS:
        if shape.blocks != 1:
            raise InputError(f"blocks must be 1 for {shape.variant}, got {shape.blocks}")
        _check_size(shape.hidden * (2 * shape.hidden + 4 * dim * channels))
        return PaperDynamics(
            PAPER_VARIANTS[shape.variant], channels, dim, shape.hidden, shape.time_channel
        )
    if shape.variant == "unitary":
        _check_size(shape.blocks * channels * dim**2)
        return Schrodinger(channels, dim, shape.blocks, shape.time_channel)
    _check_size(shape.blocks * channels * dim**2 * (1 + shape.hidden))
    return StateDependent(channels, dim, shape.blocks, shape.time_channel, shape.hidden)


def _check_size(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"this NQDE would have about {parameters:,} parameters, over the limit of "
            f"{MAX_PARAMETERS:,}: use fewer classes, channels, amplitudes or blocks"
        )
