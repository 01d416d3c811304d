"""The paper's collapse g₃∘g₂∘g₁: squared moduli, then probabilities, then a sample."""

from typing import Literal

import torch
from torch import Tensor

from twiqrnn.errors import InputError

Collapse = Literal["normalise", "softmax"]


def collapse(z: Tensor, n_classes: int, how: Collapse = "normalise") -> Tensor:
    """Log-probabilities of the classes, each of which owns an equal run of the amplitudes.

    With wₖ the sum of |zⱼ|² over class k's amplitudes, ``normalise`` is Born's rule,
    pₖ = wₖ / Σw, and ``softmax`` is pₖ ∝ exp(wₖ).

    Args:
        z: Complex amplitudes, ``(..., dim)``.
        n_classes: A divisor of ``dim``.
        how: ``normalise`` or ``softmax``.

    Returns:
        ``(..., n_classes)``.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import collapse
        >>> collapse(torch.tensor([0.6j, 0.8]), n_classes=2).exp()
        tensor([0.3600, 0.6400])
    """
    weights = torch.view_as_real(z).reshape(*z.shape[:-1], n_classes, -1).square().sum(-1)
    if how == "normalise":
        weights = (weights + torch.finfo(weights.dtype).eps ** 2).log()
    elif how != "softmax":
        raise InputError(f"how must be normalise or softmax, got {how!r}")
    return weights.log_softmax(dim=-1)


def sample(log_probs: Tensor, shots: int = 1, generator: torch.Generator | None = None) -> Tensor:
    """Draw class numbers ``(..., shots)`` from log-probabilities ``(..., n_classes)``.

    Examples:
        >>> import torch
        >>> from twiqrnn.nqde import sample
        >>> sample(torch.tensor([0.0, 1.0]).log(), shots=3)
        tensor([1, 1, 1])
    """
    if shots < 1:
        raise InputError(f"shots must be at least 1, got {shots}")
    probs = log_probs.detach().exp().reshape(-1, log_probs.shape[-1])
    drawn = torch.multinomial(probs, shots, replacement=True, generator=generator)
    return drawn.reshape(*log_probs.shape[:-1], shots)
