"""QPU seconds: whether work fits in what is left, and the time cap of each of its jobs.

IBM stops a job at its cap and returns no shots, so a cap has a margin above the job's estimate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from twiqrnn_devices.errors import BudgetError

MARGIN_SHARE, MARGIN_SECONDS = 0.25, 1.0
_AMPLE_TIMES, _AMPLE_SECONDS = 3, 5.0  # An open job holds its cap, so none gets more than this.

Repeated = Sequence[tuple[Sequence[float], int]]
"""Pieces of work that run one after another: the estimates of its jobs, and how often it runs."""


def least_cap(estimate: float) -> int:
    """The lowest cap with which a job is sent."""
    return math.ceil(estimate * (1 + MARGIN_SHARE) + MARGIN_SECONDS)


def longest_estimate(cap: float) -> float:
    """The longest job that may be sent with this cap."""
    return (cap - MARGIN_SECONDS) / (1 + MARGIN_SHARE)


def needed(works: Repeated) -> int:
    """The budget that they need. IBM bills whole seconds, and a margin is free again afterwards."""
    bills = [sum(map(math.ceil, jobs)) for jobs, _ in works]
    margins = (sum(map(least_cap, jobs)) - sum(map(math.ceil, jobs)) for jobs, _ in works)
    total = sum(bill * times for bill, (_, times) in zip(bills, works, strict=True))
    return total + max(margins, default=0)


@dataclass(frozen=True)
class Budget:
    """A run's QPU seconds at one moment.

    Attributes:
        limit: The most that it may spend.
        spent: What its jobs were billed.
        held: The caps of its jobs that have no final bill yet.
    """

    limit: float = math.inf
    spent: float = 0.0
    held: float = 0.0

    @property
    def left(self) -> float:
        return self.limit - self.spent - self.held

    def verdict(self, works: Repeated) -> str:
        """How the works stand against the budget, as the end of a sentence."""
        if math.isinf(self.limit):
            return ""
        left = f", of which {self.left:.1f} are left" * (self.left < self.limit)
        return f"; {'within' if self.allows(works) else 'OVER'} the budget of {self.limit:g}{left}"

    def allows(self, works: Repeated) -> bool:
        return needed(works) <= max(self.left, 0)

    def check(self, works: Repeated, what: str = "this", fewer: str = "shots or steps") -> None:
        """Refuse the whole of the works, unless every job can have its margin."""
        if self.allows(works):
            return
        seconds = sum(sum(jobs) * times for jobs, times in works)
        used = [f"{self.spent:.1f} are spent"] * bool(self.spent)
        used += [f"{self.held:g} are held for jobs with no bill yet"] * bool(self.held)
        raise BudgetError(
            f"{what} takes about {seconds:,.1f} QPU seconds, or {needed(works):,} with its margin, "
            f"and the budget is {self.limit:g}{', of which ' * bool(used)}{' and '.join(used)}. "
            f"It was not submitted: raise the budget, or ask for fewer {fewer}"
            + "; or wait for those jobs, and run `twiqrnn jobs --refresh`"
            * bool(self.held)
        )

    def caps(self, estimates: Sequence[float], most: int) -> list[int]:
        """Each job's cap, up to ``most``. Together they never pass what is left."""
        self.check([(estimates, 1)])
        least = [*map(least_cap, estimates)]
        ample = (min(_AMPLE_TIMES * estimate + _AMPLE_SECONDS, most) for estimate in estimates)
        return [
            int(min(low * self.left / sum(least), high))
            for low, high in zip(least, ample, strict=True)
        ]
