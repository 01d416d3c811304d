"""Parameters as one NumPy vector, for optimisers that are not torch's."""

from collections.abc import Iterable

import numpy as np
import torch

from twiqrnn.arrays import to_numpy


def flatten(parts: Iterable[torch.Tensor]) -> np.ndarray:
    """The values of ``parts``, end to end."""
    return np.concatenate([to_numpy(part).ravel() for part in parts], dtype=float)


class Flat:
    """Those of ``parameters`` that are not frozen."""

    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        self.tensors = [parameter for parameter in parameters if parameter.requires_grad]
        self._edges = np.cumsum([tensor.numel() for tensor in self.tensors])[:-1]

    def __bool__(self) -> bool:
        return bool(self.tensors)

    @property
    def values(self) -> np.ndarray:
        """A copy of the parameters. Assigning to it changes them in place."""
        return flatten(self.tensors)

    @values.setter
    def values(self, flat: np.ndarray) -> None:
        for tensor, part in zip(self.tensors, np.split(flat, self._edges), strict=True):
            tensor.detach().copy_(torch.from_numpy(part).view(tensor.shape))

    def gradient(self, value: torch.Tensor) -> np.ndarray:
        """The gradient of ``value`` in the parameters."""
        if not value.requires_grad:  # As for a cell that uses none of its theta.
            return np.zeros_like(self.values)
        return flatten(torch.autograd.grad(value, self.tensors, materialize_grads=True))
