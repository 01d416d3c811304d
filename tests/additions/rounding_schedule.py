import torch

import twiqrnn


class Rounding(twiqrnn.Schedule):
    """α rounded up or down at random, so that the mean of N is α."""

    kind = "rounding"

    def fewest(self, rate):
        return rate.floor()

    def probabilities(self, rate):
        return torch.stack([1 - rate % 1, rate % 1], -1)
