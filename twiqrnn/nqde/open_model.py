"""The `OpenNQDE` torch module."""

from itertools import zip_longest
from typing import Any, NamedTuple

import pydantic
import torch
from torch import Tensor, nn

from twiqrnn.errors import InputError, validated
from twiqrnn.nqde.bloch import evolve
from twiqrnn.nqde.bloch_kernels import MOMENTS
from twiqrnn.nqde.model import MAX_PARAMETERS
from twiqrnn.nqde.open_layer import ClockName, OpenLayer
from twiqrnn.nqde.open_path import Position, Steps, steps_of
from twiqrnn.precision import like_input
from twiqrnn.schemas import Settings

MEMORY = (0.5, 50.0)
QUIET_START = 0.2  # Of H. The increments of a noisy series are mostly noise.


class OpenArchitecture(Settings):
    """The arguments of `OpenNQDE`, checked."""

    n_channels: int = pydantic.Field(ge=1, le=2**12)
    n_outputs: int | None = pydantic.Field(ge=1, le=2**12)
    pooled: bool
    blocks: int = pydantic.Field(ge=1, le=2**15)
    layers: int = pydantic.Field(ge=1, le=16)
    width: int | None = pydantic.Field(ge=2, le=2**10)
    clock: ClockName
    memory: tuple[pydantic.PositiveFloat, pydantic.PositiveFloat]
    forgets: bool

    @property
    def timed(self) -> bool:
        """Whether the model sees times and gaps, and not just the path's shape."""
        return self.clock in ("time", "learnt")

    @property
    def reads_stream(self) -> bool:
        """Whether the outputs come from the residual stream, and not straight from the qubits."""
        return bool(self.width and self.n_outputs)

    @property
    def features(self) -> int:
        """How many numbers the outputs come from."""
        of_qubits = self.blocks * (len(MOMENTS) if self.pooled else 3)
        return self.width if self.width and self.reads_stream else of_qubits

    @pydantic.model_validator(mode="after")
    def _all_act(self) -> "OpenArchitecture":
        if self.clock == "none" and (self.memory != MEMORY or not self.forgets):
            raise ValueError("with no clock nothing is forgotten: leave out memory and forgets")
        if self.width is None and self.layers != 1:
            raise ValueError("with no width there is nothing between layers: set layers to 1")
        channels, outputs = self.width or self.n_channels, self.n_outputs or 0
        of_layer = (12 * self.blocks + 4 * (self.width or 0)) * channels
        if self.layers * of_layer + 9 * self.blocks * outputs * (not self.width) > MAX_PARAMETERS:
            raise ValueError(f"it needs about {MAX_PARAMETERS:,} parameters or more: use fewer")
        return self


class OpenState(NamedTuple):
    """All that `OpenNQDE.stream` carries from one call to the next.

    Attributes:
        position: Where the input path stands.
        rows: The latest row of each layer's path, and of the head's: ``(paths, batch, channels)``.
        bloch: Each layer's Bloch vectors, ``(layers, batch, 3, blocks)``.
        sums: If pooled, the features times ds, summed so far: ``(batch, features)``.
        clock: If pooled, the sum of ds, ``(batch, 1)``.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import OpenNQDE
        >>> _, state = OpenNQDE(2, blocks=8, layers=1).stream(torch.randn(5, 20, 2))
        >>> state.detach().bloch.shape
        torch.Size([1, 5, 3, 8])
    """

    position: Position
    rows: Tensor
    bloch: Tensor
    sums: Tensor
    clock: Tensor

    def detach(self) -> "OpenState":
        """The same state, through which no gradient flows back."""
        return OpenState(Position(*map(Tensor.detach, self[0])), *map(Tensor.detach, self[1:]))


class OpenNQDE(nn.Module):
    """Layers of qubits that turn along a path and forget along a clock.

    Each qubit, or *block*, has dρ = -i [Σ Hₖ dXₖ + (H₀ + Σ Gₖ Xₖ) ds, ρ] + γ (|0⟩⟨0| - ρ) ds,
    with its own trained H, G and γ. A layer's path X starts at zero, one unit of time before
    the first row. No output reads a later row.

    Args:
        n_channels: Channels of ``x``, not counting time.
        n_outputs: Outputs of a trained head. Without one, the module gives the last layer's
            qubits: ⟨X⟩, ⟨Y⟩ and ⟨Z⟩, and if pooled their six products too.
        pooled: Give one output for each sequence, from means along the last layer's clock.
        blocks: Qubits in a layer.
        layers: Each adds to a residual stream, which the next reads after normalisation.
        width: Channels of that stream, which starts as a learnt map of each row. With ``None``
            there is no stream: the one layer's path is ``x`` itself, and a head is linear.
        clock: ds is dt for ``time``; the input's ‖dX‖ for ``length``; a sum of the two, with
            weights that depend on the input, for ``learnt``; and zero for ``none``.
        memory: The range of the forgetting times 1/γ before training, in units of the clock.
        forgets: If false, γ is zero.
        seed: Seed of the first weights. By default they come from torch's global generator.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import OpenNQDE
        >>> x = torch.randn(5, 20, 2)  # (batch, steps, channels)
        >>> OpenNQDE(2, 3, seed=0)(x).shape, OpenNQDE(2, 3, pooled=True, seed=0)(x).shape
        (torch.Size([5, 20, 3]), torch.Size([5, 3]))
    """

    def __init__(
        self,
        n_channels: int,
        n_outputs: int | None = None,
        *,
        pooled: bool = False,
        blocks: int = 32,
        layers: int = 2,
        width: int | None = 32,
        clock: ClockName = "learnt",
        memory: tuple[float, float] = MEMORY,
        forgets: bool = True,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        given = {
            name: value for name, value in locals().items() if name in OpenArchitecture.model_fields
        }
        self.architecture = shape = validated(OpenArchitecture, given, "OpenNQDE")
        with torch.random.fork_rng(devices=[], enabled=seed is not None):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
            qubits = [
                OpenLayer(width or n_channels, blocks, clock, shape.memory, forgets)
                for _ in range(layers)
            ]
            self.layers, self.mixes = nn.ModuleList(qubits), nn.ModuleList()
            self.embedding: nn.Module = nn.Identity()
            self.head: nn.Module = nn.Identity()
            if width:
                self.embedding = _gated(4 * n_channels + 1 if shape.timed else n_channels, width)
                self.mixes.extend(_mix(blocks, width) for _ in range(layers - (not n_outputs)))
                for layer in qubits:
                    layer.along_path.data *= QUIET_START
            if n_outputs:
                self.head = nn.Linear(width or shape.features, n_outputs)
            if n_outputs and width and pooled:
                self.head = nn.Sequential(_gated(2 * width, width), self.head)

    def forward(
        self, x: Tensor, times: Tensor | None = None, lengths: Tensor | None = None
    ) -> Tensor:
        """``(batch, steps, outputs)``, or ``(batch, outputs)`` if pooled.

        Args:
            x: ``(batch, steps, n_channels)``, standardised. NaN is a missing value, which holds
                its channel's previous one.
            times: ``(batch, steps)`` or ``(steps,)``, never decreasing, in a unit near the usual
                time between rows. By default, row numbers.
            lengths: Rows in use in each sequence, ``(batch,)``. Later rows are not read.
        """
        return self.stream(x, times, lengths)[0]

    def stream(
        self,
        x: Tensor,
        times: Tensor | None = None,
        lengths: Tensor | None = None,
        *,
        state: OpenState | None = None,
    ) -> tuple[Tensor, OpenState]:
        """`forward` on rows that follow those which gave ``state``; and the state after them."""
        shape, dtype = self.architecture, next(self.parameters()).dtype
        if not torch.is_tensor(x) or x.ndim != 3 or x.shape[2] != shape.n_channels or not x.numel():
            raise InputError(
                f"x must be a tensor of shape (batch, steps, {shape.n_channels}) that is not "
                f"empty, got {type(x).__name__} of shape {tuple(getattr(x, 'shape', ()))}"
            )
        if isinstance(lengths, OpenState):
            raise InputError("give the state by name, as state=")
        state = self._checked(state, len(x), dtype)
        steps = steps_of(x.to(dtype), times, lengths, state.position)
        inputs = steps.values
        if shape.width and shape.timed:
            seen = ~x.isnan() & steps.used[..., None]
            timing = ~seen, steps.ages.log1p(), steps.elapsed[..., None].log1p()
            inputs = torch.cat([inputs, inputs * seen, *timing], dim=2)
        features, ticks, state = self._through_layers(self.embedding(inputs), steps, state)
        if shape.pooled:
            clock = state.clock + ticks.sum(dim=1, keepdim=True)
            state = state._replace(sums=state.sums + features, clock=clock)
            features = state.sums / torch.where(clock > 0, clock, 1)
            if shape.reads_stream:
                features = torch.cat([features, state.rows[-1]], dim=1)
        return like_input(self.head(features), x), state

    def _through_layers(
        self, stream: Tensor, steps: Steps, state: OpenState
    ) -> tuple[Tensor, Tensor, OpenState]:
        """The features, which if pooled are sums; each step's weight in those; and the state."""
        shape, inputs, rows, bloch = self.architecture, stream, list[Tensor](), []

        def continued(more: Tensor) -> Tensor:
            path = torch.cat([state.rows[len(rows), :, None], more], dim=1)
            rows.append(path[torch.arange(len(path)), steps.lengths])
            return path

        layer: Any
        for layer, mix, start in zip_longest(self.layers, self.mixes, state.bloch):
            path = continued(inputs)
            drive, weights, ds, rates = layer.equation(path, steps.elapsed, steps.travelled)
            ticks = steps.used.to(ds.dtype) if shape.clock == "none" else ds
            shares = ticks if shape.pooled and mix is None else None
            out, end = evolve(
                drive, weights, ds, rates, start, shares=shares, lengths=steps.lengths
            )
            features = out.flatten(-2)
            bloch.append(end)
            if mix is not None:
                features = stream = stream + mix(torch.cat([features, inputs], dim=2))
                inputs = nn.functional.layer_norm(stream, stream.shape[-1:])
        if shape.reads_stream and shape.pooled:
            features = (ticks[:, None] @ continued(stream)[:, 1:])[:, 0]
        ends = steps.end, torch.stack(rows), torch.stack(bloch)
        return features, ticks, OpenState(*ends, state.sums, state.clock)

    def _checked(self, state: OpenState | None, batch: int, dtype: torch.dtype) -> OpenState:
        shape = self.architecture
        bloch = torch.zeros(shape.layers, batch, 3, shape.blocks, dtype=dtype)
        bloch[:, :, 2] = 1
        paths = shape.layers + (shape.reads_stream and shape.pooled)
        first = OpenState(
            Position.first(batch, shape.n_channels, dtype),
            bloch.new_zeros(paths, batch, shape.width or shape.n_channels),
            bloch,
            bloch.new_zeros(batch, shape.features * shape.pooled),
            bloch.new_zeros(batch, 1),
        )
        if state is not None and (not isinstance(state, OpenState) or _form(state) != _form(first)):
            raise InputError(f"state must come from this model's stream, on {batch} sequences")
        return first if state is None else state


def _form(state: OpenState) -> list[tuple[torch.Size, torch.dtype]]:
    return [(part.shape, part.dtype) for part in (*state.position, *state[1:])]


def _gated(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 2 * outputs), nn.GLU())


def _mix(blocks: int, width: int) -> nn.Module:
    """From a layer's qubits and its path to what it adds to the stream."""
    hidden = 2 * width
    return nn.Sequential(nn.Linear(3 * blocks + width, hidden), nn.GELU(), nn.Linear(hidden, width))
