"""The open qubits that follow one `View`, with first generators at the scale of the data."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from twiqrnn.nqde.bloch import evolve, shares_of
from twiqrnn.nqde.control import within
from twiqrnn.nqde.open_layer import OpenLayer
from twiqrnn.nqde.views import GridPaths, View

BankClock = Literal["learnt", "time"]
MEMORY = (0.7, 12.0)  # The range of the first forgetting times, in lags.
STRENGTH = (0.15, 4.0)  # About how far a qubit is turned in one forgetting time, in radians.
FIRST_PACES = (0.85, 0.15)  # Of a learnt clock: the shares of time, and of the path's length.
INNER_QUBITS = 16
INNER_WIDTH = 3


class ScaledLayer(OpenLayer):
    """An `OpenLayer` in which each qubit has its own units for the path.

    So its weights are about 1 whatever the data, and one learning rate suits them all. Each row
    of weights also has a gain that the qubits share, which few cases are enough to learn.
    """

    scales: Tensor
    centres: Tensor

    def __init__(self, view: View, channels: int, qubits: int, clock: BankClock, forgets: bool):
        lag = view.lag / view.stride
        super().__init__(channels, qubits, clock, (lag * MEMORY[0], lag * MEMORY[1]), forgets)
        self.register_buffer("scales", torch.ones(2 * channels + 1, 1, qubits))
        self.register_buffer("centres", torch.zeros(channels, 1, qubits))
        self.log_gains = nn.Parameter(torch.zeros(2 * channels + 1, 1, 1))

    @torch.no_grad()
    def draw(self, path: GridPaths) -> None:
        """Draw the generators. Each qubit takes its units from one of these cases."""
        channels, qubits = len(self.centres), len(self.units)
        examples = torch.randint(len(path.lengths), (qubits,))
        sizes, spreads = torch.empty(2, channels, qubits)
        for qubit, case in enumerate(examples.tolist()):
            x, memory = path.values[case, : path.lengths[case]], int(1 / self.units[qubit])
            change, step = (x - _delayed(x, rows) for rows in (max(memory, 1), 1))
            sizes[:, qubit] = (change.abs() + 0.3 * step.abs()).mean(dim=0)
            spreads[:, qubit] = (x - x.mean(dim=0)).square().mean(dim=0).sqrt()
            self.centres[:, 0, qubit] = x[torch.randint(len(x), ())]
        for unit in (sizes, spreads):
            unit += 0.01 * unit.median(dim=1, keepdim=True).values
            unit[unit < 1e-7] = 1
        strength = torch.empty(qubits).uniform_(*map(math.log, STRENGTH)).exp() / channels**0.5
        self.scales[:channels, 0] = 0.7 * strength / sizes
        self.scales[channels + 1 :, 0] = 2 * strength / spreads
        self.along_path.normal_()
        self.along_clock.normal_()
        self.along_clock[0, 2] = (6 * torch.rand(qubits)).minimum(3 / self.units)
        self.along_clock[2:] *= torch.rand(qubits) < 0.7  # The others start blind to the levels.
        # Time is channel 0. Its increments would only repeat H₀. Few qubits start by reading it.
        self.scales[0], self.scales[channels + 1, 0] = 0, (2 * self.units) ** -0.5
        self.along_clock[1] *= torch.rand(qubits) < 0.3
        if self.clock == "learnt":
            self.pace[0] = torch.tensor(FIRST_PACES).expm1().log()

    def forward(self, path: GridPaths, pooled: bool) -> Tensor:
        """The nine moments along the clock, or else the Bloch vectors after each step."""
        x = torch.cat([path.values[:, :1], path.values], dim=1)
        used = within(path.lengths, path.values.shape[1]).to(x.dtype)
        travelled = torch.linalg.vector_norm(x[..., 1:].detach().diff(dim=1), dim=2) * used
        travelled = shares_of(travelled) * path.lengths[:, None]
        drive, weights, clock, rates = self.equation(x, used, travelled)
        weights = weights * (self.scales * self.log_gains.exp())
        along_path, free, levels = weights.split([len(self.centres), 1, len(self.centres)])
        weights = torch.cat([along_path, free - (levels * self.centres).sum(dim=0), levels])
        shares = shares_of(clock) if pooled else None
        return evolve(drive, weights, clock, rates, shares=shares, lengths=path.lengths)[0]


def _delayed(x: Tensor, rows: int) -> Tensor:
    return x[(torch.arange(len(x)) - rows).clamp(min=0)]


class ViewQubits(nn.Module):
    """Layers of qubits on one view. All but the last are small, and add channels to the path."""

    def __init__(self, view: View, qubits: int, layers: int, clock: BankClock, forgets: bool):
        super().__init__()
        widths = [view.width + INNER_WIDTH * number for number in range(layers)]
        self.view, self.last = view, ScaledLayer(view, widths.pop(), qubits, clock, forgets)
        self.inner = nn.ModuleList(
            ScaledLayer(view, width, INNER_QUBITS, clock, forgets) for width in widths
        )
        self.mixes = nn.ParameterList(torch.randn(3 * INNER_QUBITS, INNER_WIDTH) for _ in widths)

    def path(self, rows: GridPaths, draw: bool = False) -> GridPaths:
        """What the last layer follows. With ``draw``, each layer first draws its generators."""
        path = self.view.of(rows)
        for layer, mix in zip(self.inner, self.mixes, strict=True):
            if draw:
                layer.draw(path)  # type: ignore[operator]
            more = layer(path, pooled=False).flatten(2) @ mix / len(mix) ** 0.5
            path = GridPaths(torch.cat([path.values, more], dim=2), path.lengths)
        if draw:
            self.last.draw(path)
        return path

    def forward(self, rows: GridPaths) -> Tensor:
        """The last layer's moments, ``(batch, 9, qubits)``."""
        return self.last(self.path(rows), pooled=True)
