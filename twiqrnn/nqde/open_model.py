"""The `OpenNQDE` torch module."""

from typing import NamedTuple

import pydantic
import torch
from torch import Tensor, nn

from twiqrnn.errors import InputError, validated
from twiqrnn.nqde.bloch import evolve
from twiqrnn.nqde.bloch_kernels import MOMENTS
from twiqrnn.nqde.open_layer import Clock, OpenLayer
from twiqrnn.nqde.open_path import Position, Steps, steps_of
from twiqrnn.precision import like_input
from twiqrnn.schemas import Settings

MEMORY = (1.0, 50.0)
WIDTH = 32


class OpenArchitecture(Settings):
    """The arguments of `OpenNQDE`, checked."""

    n_channels: int = pydantic.Field(ge=1, le=2**12)
    n_outputs: int | None = pydantic.Field(ge=1, le=2**12)
    pooled: bool
    blocks: int = pydantic.Field(ge=1, le=2**15)
    layers: int = pydantic.Field(ge=1, le=16)
    width: int = pydantic.Field(ge=2, le=2**10)
    clock: Clock
    memory: tuple[pydantic.PositiveFloat, pydantic.PositiveFloat]
    forgets: bool
    gaps: bool

    @pydantic.model_validator(mode="after")
    def _all_act(self) -> "OpenArchitecture":
        if self.clock == "none" and (self.memory != MEMORY or not self.forgets):
            raise ValueError("with no clock nothing is forgotten: leave out memory and forgets")
        if self.width != WIDTH and self.layers == 1 and self.n_outputs is None:
            raise ValueError("one layer with no head has no width")
        return self


class OpenState(NamedTuple):
    """All that `OpenNQDE.stream` carries from one call to the next.

    Attributes:
        position: Where the input path stands.
        rows: Each layer's latest input, ``(batch, its channels)``.
        bloch: Each layer's Bloch vectors, ``(layers, batch, 3, blocks)``.
        sums: If pooled, their moments times ds, summed so far: ``(layers, batch, 9, blocks)``.
        clocks: If pooled, the sums of ds, ``(layers, batch)``.

    Example:
        >>> import torch
        >>> from twiqrnn.nqde import OpenNQDE
        >>> _, state = OpenNQDE(2, blocks=8, layers=1).stream(torch.randn(5, 20, 2))
        >>> state.detach().bloch.shape
        torch.Size([1, 5, 3, 8])
    """

    position: Position
    rows: tuple[Tensor, ...]
    bloch: Tensor
    sums: Tensor
    clocks: Tensor

    def detach(self) -> "OpenState":
        """The same state, through which no gradient flows back."""
        position = Position(*map(Tensor.detach, self.position))
        return OpenState(
            position, tuple(map(Tensor.detach, self.rows)), *map(Tensor.detach, self[2:])
        )


class OpenNQDE(nn.Module):
    """Layers of qubits that turn along a path and forget along a clock.

    Each qubit, or *block*, has dρ = -i [Σ Hₖ dXₖ + (H₀ + Σ Gₖ Xₖ) ds, ρ] + γ (|0⟩⟨0| - ρ) ds,
    with its own trained H, G and γ. The path X starts at zero, one unit of time before the
    first row. No output reads a later row.

    Args:
        n_channels: Channels of ``x``, not counting time.
        n_outputs: Outputs of a small trained head. Without one, the module gives the qubits of
            every layer: ⟨X⟩, ⟨Y⟩ and ⟨Z⟩, and if pooled their six products too.
        pooled: Give one output for each sequence, from means along the clock.
        blocks: Qubits in a layer.
        layers: Each after the first reads a normalised, residual mix of those before it.
        width: Channels of that mix.
        clock: ds is dt for ``time``; the input's ‖dX‖ for ``length``; a sum of the two, with
            weights that depend on the input, for ``learnt``; and zero for ``none``.
        memory: The range of the forgetting times 1/γ before training, in units of the clock.
        forgets: If false, γ is zero.
        gaps: Give the first layer a second channel for each of ``x``: its latest value's age.
        seed: Seed of the first weights. By default they come from torch's global generator.

    Example:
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
        blocks: int = 64,
        layers: int = 2,
        width: int = WIDTH,
        clock: Clock = "learnt",
        memory: tuple[float, float] = MEMORY,
        forgets: bool = True,
        gaps: bool = True,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        given = {
            name: value for name, value in locals().items() if name in OpenArchitecture.model_fields
        }
        self.architecture = shape = validated(OpenArchitecture, given, "OpenNQDE")
        inputs = n_channels * (1 + gaps)
        self.channels = [inputs] + [width] * (layers - 1)
        mixed = layers - (pooled or n_outputs is None)
        with torch.random.fork_rng(devices=[], enabled=seed is not None):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
            self.layers = nn.ModuleList(
                OpenLayer(count, blocks, clock, shape.memory, forgets) for count in self.channels
            )
            self.embedding = nn.Linear(inputs, width) if mixed else None
            self.mixes = nn.ModuleList(
                _Mix(3 * blocks + count, width) for count in self.channels[:mixed]
            )
            self.head: nn.Module | None = None
            if n_outputs and pooled:
                features = layers * blocks * (len(MOMENTS) + 3)
                self.head = nn.Sequential(_Mix(features, width), nn.Linear(width, n_outputs))
            elif n_outputs:
                self.head = nn.Linear(width, n_outputs)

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
        state = self._checked(state, len(x), dtype)
        steps = steps_of(x.to(dtype), times, lengths, state.position)
        inputs = torch.cat([steps.values, steps.ages.log1p()], 2) if shape.gaps else steps.values
        mix = self.embedding(inputs) if self.embedding else inputs
        layers = []
        for number in range(shape.layers):
            layers.append(self._layer(number, inputs, steps, state))
            if number < len(self.mixes):
                mix = mix + self.mixes[number](torch.cat([layers[-1][0], inputs], dim=2))
                inputs = nn.functional.layer_norm(mix, mix.shape[-1:])
        states, rows, *stacked = zip(*layers, strict=True)
        state = OpenState(steps.end, rows, *map(torch.stack, stacked))
        if shape.pooled:
            means = state.sums / torch.where(state.clocks > 0, state.clocks, 1)[..., None, None]
            means = torch.cat([means, state.bloch], dim=2) if self.head else means
            features = means.transpose(0, 1).flatten(1)
        else:
            features = mix if self.head else torch.cat(states, dim=2)
        return like_input(self.head(features) if self.head else features, x), state

    def _layer(
        self, number: int, inputs: Tensor, steps: Steps, state: OpenState
    ) -> tuple[Tensor, ...]:
        """A layer's states after each step, if any are read, and its parts of the next state."""
        path = torch.cat([state.rows[number][:, None], inputs], dim=1)
        equation = self.layers[number].equation(path, steps.elapsed, steps.travelled)  # type: ignore[operator]
        start, sums, clock = state.bloch[number], state.sums[number], state.clocks[number]
        states = inputs[..., :0]
        if self.architecture.pooled:
            shares = steps.used * (1.0 if self.architecture.clock == "none" else equation[2])
            more, end = evolve(*equation, start, shares=shares, lengths=steps.lengths)
            sums, clock = sums + more, clock + shares.sum(dim=1)
        if number < len(self.mixes) or not self.architecture.pooled:
            states, end = evolve(*equation, start, lengths=steps.lengths)
        return states.flatten(2), path[torch.arange(len(path)), steps.lengths], end, sums, clock

    def _checked(self, state: OpenState | None, batch: int, dtype: torch.dtype) -> OpenState:
        shape = self.architecture
        bloch = torch.zeros(shape.layers, batch, 3, shape.blocks, dtype=dtype)
        bloch[:, :, 2] = 1
        first = OpenState(
            Position.first(batch, shape.n_channels, dtype),
            tuple(bloch.new_zeros(batch, count) for count in self.channels),
            bloch,
            bloch.new_zeros(shape.layers, batch, len(MOMENTS) * shape.pooled, shape.blocks),
            bloch.new_zeros(shape.layers, batch),
        )
        if state is not None and (not isinstance(state, OpenState) or _form(state) != _form(first)):
            raise InputError(f"state must come from this model's stream, on {batch} sequences")
        return first if state is None else state


def _form(state: OpenState) -> list[tuple[torch.Size, torch.dtype]]:
    return [(part.shape, part.dtype) for part in (*state.position, *state.rows, *state[2:])]


class _Mix(nn.Module):
    """A gated linear map, which lets one block's state weigh another's."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, 2 * outputs)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.glu(self.linear(features))
