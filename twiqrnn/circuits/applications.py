"""Which applications of the cell a circuit holds, and which of them a coin qubit decides."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from twiqrnn.errors import InputError
from twiqrnn.gating import Schedule
from twiqrnn.gating.schedule import IMPOSSIBLE, at_least, uncertain

MAX_APPLICATIONS = 1_000_000
MAX_APPLICATIONS_PER_STEP = 10_000
MAX_CHAINED_RATE = 100
CHAIN_TAIL = 1e-13  # A chain of coins ends where more applications are less likely than this.


@dataclass(frozen=True)
class Applications:
    """The applications in one circuit, in order. Every array has one entry for each.

    Several applications at one step form a chain: each can fire only if the one before it did.

    Attributes:
        steps: The step whose input it reads.
        chances: The probability that it fires.
        coins: Whether a qubit decides that. If none does, it always fires.
    """

    steps: np.ndarray
    chances: Any
    coins: np.ndarray

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def chained(self) -> np.ndarray:
        """Whether each follows another at the same step."""
        return np.diff(self.steps, prepend=-1) == 0

    @classmethod
    def fixed(cls, counts: np.ndarray) -> "Applications":
        """A static circuit that applies the cell ``counts[t]`` times at step ``t``."""
        steps = _steps(counts)
        return cls(steps, np.ones(len(steps)), np.zeros(len(steps), bool))

    @classmethod
    def tossed(
        cls, fewest: torch.Tensor, law: torch.Tensor, differentiable: bool = False
    ) -> "Applications":
        """A circuit in which coins draw N_t afresh in every shot.

        The n-th coin of a step fires with the chance Pr(N ≥ n | N ≥ n - 1).

        Args:
            fewest: The applications that each step is sure to have, ``(steps,)``.
            law: Pr(N = fewest + k), ``(steps, k)``.
            differentiable: Whether a step whose N is certain gets a coin too, for its slope.
        """
        tails, certain = at_least(law.detach()).numpy()[:, 1:], fewest.numpy()
        likely = (1 - tails < 1 - CHAIN_TAIL).sum(1)
        drawn = uncertain(law).numpy() | differentiable
        links = np.where(drawn, np.minimum(likely + 1, tails.shape[1]), law.argmax(1).numpy())
        steps = _steps(certain + links)
        link = np.arange(len(steps)) - np.searchsorted(steps, steps) - certain[steps]
        coins = drawn[steps] & (link >= 0)
        kept = at_least(law[:, : max(links.max(), 1) + 1])[steps[coins]]
        places = np.arange(coins.sum()), link[coins]
        chances = law.new_ones(len(steps))
        chances[coins] = kept[:, 1:][places] / kept[places].clamp(min=IMPOSSIBLE)
        return cls(steps, chances, coins)


def coin_law(schedule: Schedule, rate: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """``schedule.law``, unless its coins would be too many for a circuit."""
    if schedule.random and (most := schedule.most(rate).max().item()) > MAX_CHAINED_RATE:
        raise InputError(
            f"coins draw rates up to {MAX_CHAINED_RATE} under gating {schedule.name!r}, got "
            f"{most:g}: use source 'host'"
        )
    return schedule.law(rate)


def _steps(counts: np.ndarray) -> np.ndarray:
    most, total = int(counts.max()), int(counts.sum())
    if most > MAX_APPLICATIONS_PER_STEP or total > MAX_APPLICATIONS:
        raise InputError(
            f"on a device a sequence may apply the cell {MAX_APPLICATIONS_PER_STEP:,} times at one "
            f"step and {MAX_APPLICATIONS:,} in all, got {most:,} and {total:,}: cut the series at "
            "its long gaps, or use device 'exact'"
        )
    return np.repeat(np.arange(len(counts)), counts.astype(np.int64))
