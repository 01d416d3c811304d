"""The four vector fields of Yang and Shao's paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from twiqrnn.nqde.dynamics import TIME_DAMPING, Dynamics, Field
from twiqrnn.nqde.orthogonal import Projected, ProjUNN, Trivialised


class PaperVariant(NamedTuple):
    """What tells one variant from another."""

    projected: bool
    joined_before_head: bool
    second_relu: bool


PAPER_VARIANTS = {
    "nqde1": PaperVariant(projected=True, joined_before_head=True, second_relu=True),
    "nqde2": PaperVariant(projected=True, joined_before_head=False, second_relu=True),
    "nqde3": PaperVariant(projected=False, joined_before_head=True, second_relu=False),
    "nqde4": PaperVariant(projected=False, joined_before_head=False, second_relu=True),
}


class PaperDynamics(Dynamics):
    """dz = tanh(head(a, b)) dX, where a and b are orthogonal layers of h = ReLU(W z + c).

    The state is ``amplitudes`` pairs of reals, each read as one complex number. Its norm is free.
    """

    def __init__(
        self, variant: PaperVariant, channels: int, amplitudes: int, hidden: int, time_channel: bool
    ) -> None:
        super().__init__()
        width = 2 * amplitudes
        layer = Projected if variant.projected else Trivialised
        self.variant = variant
        self.start = nn.Linear(channels, width)
        self.lift = nn.Linear(width, hidden)
        self.layers = nn.ModuleList([layer(hidden), layer(hidden)])
        branches = 2 if variant.joined_before_head else 1
        self.head = nn.Linear(branches * hidden, branches * amplitudes * channels)
        nn.init.kaiming_normal_(self.lift.weight)
        # A fixed factor, and not just a small start, so that each update is damped too.
        damping = torch.ones(self.head.out_features)
        damping[::channels] = TIME_DAMPING if time_channel else 1
        self.damping = nn.Buffer(damping, persistent=False)

    def initial(self, start: Tensor) -> Tensor:
        return self.start(start)

    def weights(self) -> list[Tensor]:
        """Three affine maps: the two branches are stacked, so each layer is one product."""
        matrices, biases = zip(*(layer() for layer in self.layers), strict=True)
        head, offset = self.head.weight.T * self.damping, self.head.bias * self.damping
        if not self.variant.joined_before_head:
            head, offset = torch.block_diag(head, head), offset.repeat(2)
        return [
            *(self.lift.bias, self.lift.weight.T),
            *(torch.cat(biases), torch.cat(matrices).T),
            *(offset, head),
        ]

    def field(self, *weights: Tensor) -> Field:
        lift_bias, lift, branch_bias, branches, head_bias, head = weights
        second_relu = self.variant.second_relu

        def velocity(z: Tensor, dx: Tensor) -> Tensor:
            h = torch.addmm(branch_bias, torch.addmm(lift_bias, z, lift).relu_(), branches)
            matrix = torch.addmm(head_bias, h.relu_() if second_relu else h, head).tanh_()
            return (matrix.view(*z.shape, -1) * dx.unsqueeze(1)).sum(dim=2)

        return velocity

    def optimizer(self, lr: float | None) -> torch.optim.Optimizer:
        """The paper's: projUNN's RMSprop at 0.002, or Adam at 0.001."""
        if not self.variant.projected:
            return torch.optim.Adam(self.parameters(), lr or 0.001)
        free = [p for part in (self.start, self.lift, self.head) for p in part.parameters()]
        return ProjUNN(free, self.layers.parameters(), lr or 0.002)
