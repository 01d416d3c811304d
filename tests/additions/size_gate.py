import torch

import twiqrnn


class SizeGate(twiqrnn.Gate):
    """α = σ(slope · |x|), with a trained slope."""

    kind = "size"

    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.ones((), dtype=torch.float64))

    def advance(self, x, dt, state):
        return torch.sigmoid(self.slope * x.norm(dim=2)), state
