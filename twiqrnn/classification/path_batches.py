"""Batches of paths of unequal length, and errors that point at one case of a batch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from twiqrnn.errors import InputError


class CaseError(InputError):
    """An error whose arguments are a case's place in its batch, and the cause."""

    def __str__(self) -> str:
        return "case {}: {}".format(*self.args)


@contextmanager
def known_as(names: Sequence[Any] | np.ndarray) -> Iterator[None]:
    """Make a `CaseError` from this block call its case by what stands at its place in ``names``."""
    try:
        yield
    except CaseError as error:
        error.args = (names[error.args[0]], error.args[1])
        raise


def padded_batch(paths: Sequence[np.ndarray], cases: np.ndarray) -> torch.Tensor:
    """The chosen paths as ``(cases, longest, columns)``, with NaN after each one's end."""
    tensors = [torch.from_numpy(paths[case]) for case in cases]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=math.nan)


def by_length(paths: Sequence[np.ndarray], size: int = 64) -> Iterator[np.ndarray]:
    """Indices of batches of similar length, so that little of any batch is padding."""
    order = np.argsort([len(path) for path in paths], kind="stable")
    return (order[start : start + size] for start in range(0, len(order), size))
