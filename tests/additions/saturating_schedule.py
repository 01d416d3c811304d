import torch

import twiqrnn


class Saturating(twiqrnn.Schedule):
    """One application if a Poisson process of rate α has had any event."""

    kind, at_most_once = "saturating", True

    def probabilities(self, rate):
        return torch.stack([torch.exp(-rate), -torch.expm1(-rate)], -1)
