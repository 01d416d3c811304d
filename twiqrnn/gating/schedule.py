"""Schedules: how a rate α_t becomes N_t applications of the cell."""

import math
from typing import ClassVar

import numpy as np
import torch

from twiqrnn.compiling import compiler
from twiqrnn.errors import InputError
from twiqrnn.gating.rule import NamedRule

MAX_RATE = 1e12
IMPOSSIBLE = 1e-50  # A probability below this is zero.
_CLOCK_SLACK = 1e-9


class Schedule(NamedRule, family="gating"):
    """The law Pr(N = n | α) of how often the cell is applied at a step whose rate is α.

    The strings ``bernoulli``, ``poisson`` and ``clock`` name the built-in ones. For your own, set
    ``kind`` and write ``probabilities``. The exact recurrence, its gradient, the likelihood, the
    drawn patterns and the coins in a circuit all follow from that.

    Attributes:
        at_most_once: Whether N is always 0 or 1. One coin qubit can then decide each step, and
            the readout ``probe`` is defined.
        random: Whether N is ever drawn at all.

    Examples:
        >>> import torch
        >>> import twiqrnn
        >>> class Saturating(twiqrnn.Schedule):
        ...     kind, at_most_once = "saturating", True
        ...     def probabilities(self, rate):
        ...         skipped = torch.exp(-rate)
        ...         return torch.stack([skipped, 1 - skipped], -1)
        >>> model = twiqrnn.QRNN(twiqrnn.LineCell(1, 1), gating="saturating")
        >>> model(torch.zeros(1, 5, 1), rate=3.0).shape
        torch.Size([1, 5, 1])
    """

    at_most_once: ClassVar[bool] = False
    random: ClassVar[bool] = True

    # What a schedule defines. Only `probabilities` has no default.

    def probabilities(self, rate: torch.Tensor) -> torch.Tensor:
        """Pr(N = fewest + k) for k = 0, 1, ... on a new last axis, differentiable in ``rate``."""
        raise NotImplementedError

    def fewest(self, rate: torch.Tensor) -> torch.Tensor:
        """The smallest N that ``probabilities`` lists at each rate."""
        return torch.zeros(rate.shape, dtype=torch.int64)

    def check(self, rate: np.ndarray) -> None:
        """Refuse rates at which the law is not defined."""
        if np.isnan(low := rate.min()):
            raise InputError("rate holds NaN")
        if low < 0:
            raise InputError(f"rate must not be negative, got {low:g}")
        if (high := rate.max()) > MAX_RATE:
            raise InputError(f"rate must be at most {MAX_RATE:g}, got {high:g}")

    def settle(self, rate: torch.Tensor, remainder: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """Rates ``(batch, steps)`` that no longer depend on earlier steps, and what is left over.

        A schedule that carries something from step to step, as ``clock`` does, resolves it here.
        The other methods are given the settled rates, and settling those again changes nothing.
        """
        return rate, remainder

    # What follows from the law. A schedule overrides these only to be quicker.

    def law(self, rate: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """``fewest`` and ``probabilities`` together, if they are a distribution."""
        fewest, chances = self.fewest(rate), self.probabilities(rate)
        if type(self).__module__ != __name__:  # The compiled loops trust what they are given.
            self._check_law(rate, fewest, chances)
        return fewest.long(), chances.double()

    def _check_law(self, rate: torch.Tensor, *law: torch.Tensor) -> None:
        if not all(map(torch.is_tensor, law)):
            raise InputError(f"gating {self.name!r} must compute with torch, and return tensors")
        fewest, chances = (part.numpy(force=True) for part in law)
        if fewest.min() < 0:
            raise InputError(f"gating {self.name!r}: fewest must not be negative")
        if not fewest.shape == chances.shape[:-1] == rate.shape:
            raise InputError(
                f"gating {self.name!r}: for rates of shape {tuple(rate.shape)}, probabilities must "
                f"have one more axis, and fewest none; got {chances.shape} and {fewest.shape}"
            )
        if not (chances.min() >= 0 and np.allclose(chances.sum(-1), 1)):
            raise InputError(
                f"gating {self.name!r}: probabilities must add up to 1, and not be negative"
            )
        if self.at_most_once and (fewest.any() or chances.shape[-1] != 2):
            raise InputError(f"gating {self.name!r} is at_most_once: list Pr(N = 0) and Pr(N = 1)")

    def is_random(self, rate: torch.Tensor) -> bool:
        """Whether N is uncertain at any of these rates."""
        return self.random and bool(uncertain(self.law(rate)[1]).any())

    def draw(self, rate: torch.Tensor, shots: int, rng: np.random.Generator) -> np.ndarray:
        """N for every shot, independently, ``(batch, shots, steps)``. The array is read-only."""
        counts = self._drawn(rate.detach()[:, None], shots, rng)
        smallest = counts.astype(np.min_scalar_type(int(counts.max())))
        return np.broadcast_to(smallest, (len(rate), shots, rate.shape[1]))

    def _drawn(self, rate: torch.Tensor, shots: int, rng: np.random.Generator) -> np.ndarray:
        fewest, chances = self.law(rate)
        if not uncertain(chances).any():
            return (fewest + chances.argmax(-1)).numpy()
        draws, tails = rng.random((len(rate), shots, rate.shape[2])), at_least(chances).numpy()
        extra = np.zeros(draws.shape, np.min_scalar_type(tails.shape[-1]))
        for k in range(1, tails.shape[-1]):
            extra += draws < tails[..., k]
        return fewest.numpy() + extra if fewest.any() else extra

    def log_probability(self, rate: torch.Tensor, counts: np.ndarray) -> torch.Tensor:
        """log Pr(N = counts), for ``counts`` with more leading axes than ``rate``."""
        fewest, chances = self.law(rate)
        index = (torch.from_numpy(counts) - fewest)[..., None]
        return chances.expand(*counts.shape, -1).gather(-1, index)[..., 0].log()

    def leap(self, channel: torch.Tensor, rate: torch.Tensor) -> torch.Tensor:
        """Σ Pr(N = n) Eⁿ⁻¹ over n ≥ 1, for the matrix E of one application and one large rate."""
        fewest, chances = self.law(rate)
        if fewest == 0 and chances[0] > IMPOSSIBLE:
            raise InputError(f"gating {self.name!r} may skip a step of rate {rate.item():g}")
        power, total = torch.linalg.matrix_power(channel, max(int(fewest) - 1, 0)), 0 * channel
        for chance in chances[int(fewest == 0) :]:
            total, power = total + chance * power, channel @ power
        return total

    def most(self, rate: torch.Tensor) -> torch.Tensor:
        """About the largest N at each rate, by which the engine plans its work."""
        if self.at_most_once:
            return torch.ones(()).expand(rate.shape)
        fewest, chances = self.law(rate.detach())
        return fewest + chances.shape[-1] - 1


def uncertain(chances: torch.Tensor) -> torch.Tensor:
    """Whether more than one of the values on the last axis can occur."""
    return (chances > IMPOSSIBLE).sum(-1) > 1


def at_least(chances: torch.Tensor) -> torch.Tensor:
    """Pr(N ≥ n) from Pr(N = n), along the last axis."""
    return chances.flip(-1).cumsum(-1).flip(-1)


class Bernoulli(Schedule):
    """N = 1 with probability α, and else 0: the paper's schedule."""

    kind, at_most_once = "bernoulli", True

    def probabilities(self, rate: torch.Tensor) -> torch.Tensor:
        return torch.stack([1 - rate, rate], -1)

    def check(self, rate: np.ndarray) -> None:
        if (high := rate.max()) > 1:
            raise InputError(
                f"a Bernoulli rate is a probability and must be at most 1, got {high}: "
                "use gating 'poisson' or 'clock' for larger rates"
            )
        super().check(rate)


class Poisson(Schedule):
    """Pr(N = n) = αⁿ exp(-α) / n!, under which splitting a step into several changes nothing."""

    kind = "poisson"

    def fewest(self, rate: torch.Tensor) -> torch.Tensor:
        return (rate - self._reach(rate)).clamp(min=0).long()

    def probabilities(self, rate: torch.Tensor) -> torch.Tensor:
        fewest = self.fewest(rate)
        listed = int((rate + self._reach(rate) - fewest).max())
        n = torch.arange(listed, dtype=torch.float64)
        n = n + fewest[..., None] if fewest.any() else n
        log_rate = (rate[..., None] + 1e-100).log()  # The offset keeps the slope at 0 finite.
        return torch.softmax(n * log_rate - torch.lgamma(n + 1), -1)

    @staticmethod
    def _reach(rate: torch.Tensor) -> torch.Tensor:
        """How far from α an N still counts."""
        return 10 * rate.detach().sqrt() + 20

    # A rate of 10¹² has millions of likely values of N, so these do not list them.

    def is_random(self, rate: torch.Tensor) -> bool:
        return bool(rate.any())

    def _drawn(self, rate: torch.Tensor, shots: int, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(rate.numpy(), (len(rate), shots, rate.shape[2]))

    def most(self, rate: torch.Tensor) -> torch.Tensor:
        return rate.detach()

    def leap(self, channel: torch.Tensor, rate: torch.Tensor) -> torch.Tensor:
        # The sum is a corner of the exponential of a block matrix.
        n = len(channel)
        one = torch.eye(n, dtype=torch.float64)
        generator = torch.cat([torch.cat([channel - one, 0 * one], 1), torch.cat([one, -one], 1)])
        return torch.linalg.matrix_exp(rate * generator)[n:, :n]


class Clock(Schedule):
    """r += α; N = ⌈r - 10⁻⁹⌉; r -= N. Nothing is drawn, and the derivative in α is zero."""

    kind, random = "clock", False

    def settle(self, rate: torch.Tensor, remainder: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        counts, remainder = _ticks(rate.contiguous().numpy(force=True), remainder)
        return torch.from_numpy(counts) + 0 * rate, remainder

    def fewest(self, rate: torch.Tensor) -> torch.Tensor:
        return rate.long()

    def probabilities(self, rate: torch.Tensor) -> torch.Tensor:
        return 1 + 0 * rate[..., None]

    def most(self, rate: torch.Tensor) -> torch.Tensor:
        return rate.detach()


@compiler()
def _ticks(rate: np.ndarray, remainder: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.empty(rate.shape, np.int64)
    left = remainder.copy()
    for b in range(rate.shape[0]):
        for t in range(rate.shape[1]):
            whole = math.floor(rate[b, t])  # Kept apart, so a huge rate does not blur r.
            left[b] += rate[b, t] - whole
            tick = math.ceil(left[b] - _CLOCK_SLACK)
            left[b] -= tick
            counts[b, t] = whole + tick
    return counts, left
