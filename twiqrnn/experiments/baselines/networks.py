"""What the small torch baselines share: seeded weights, clipped gradients, and the updates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers built inside draw their weights from this seed, and leave torch's own state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def clip_gradients(optimiser: torch.optim.Optimizer) -> None:
    """Make the optimiser shorten any gradient that is longer than 1 before it steps."""
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]

    def clip(*_: object) -> None:
        torch.nn.utils.clip_grad_norm_(weights, 1.0)

    optimiser.register_step_pre_hook(clip)


def update(
    optimiser: torch.optim.Optimizer,
    loss: Callable[[], torch.Tensor],
    updates: int,
    *,
    anneal: bool = False,
) -> None:
    """Step down the loss. With ``anneal``, the learning rate falls to 0 along half a cosine."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates) if anneal else None
    for _ in range(updates):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        if schedule:
            schedule.step()
