"""What a whole training run would cost on a chip, before any of it is submitted."""

import contextlib
import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from twiqrnn.errors import InputError, checked_count
from twiqrnn.training.checkpoints import Journal
from twiqrnn.training.lbfgs import MAX_ITERATIONS
from twiqrnn.training.methods import Evaluator, Method
from twiqrnn.training.objective import Objective
from twiqrnn_devices.budget import Repeated, needed

if TYPE_CHECKING:
    from twiqrnn_devices import Estimate


@dataclass(frozen=True, repr=False)
class TrainingQuote:
    """The price of a call of ``optimise``. It shows as a sentence.

    Attributes:
        evaluations: How many the method makes at most, before the one that ``optimise`` returns.
        each: The batches of circuits of one of them: its loss, and then any gradients.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> from twiqrnn.training import SPSA, Objective, estimate
        >>> model, x = twiqrnn.QRNN(twiqrnn.LineCell(1, 1)), np.linspace(-1, 1, 9)[None, :, None]
        >>> quote = estimate(Objective(model, x, x[..., 0], device="fake_manila"), SPSA(), 3)
        >>> quote.evaluations, quote.budget_needed > quote.qpu_seconds
        (6, True)
    """

    evaluations: int
    each: tuple["Estimate", ...]

    @property
    def works(self) -> Repeated:
        """For each batch its jobs' seconds, and how often it runs."""
        loss, *gradients = (batch.job_seconds for batch in self.each)
        return [(loss, self.evaluations + 1), *((jobs, self.evaluations) for jobs in gradients)]

    @property
    def jobs(self) -> int:
        """How many would be sent."""
        return sum(len(jobs) * times for jobs, times in self.works)

    @property
    def qpu_seconds(self) -> float:
        """What IBM is expected to bill."""
        return sum(sum(jobs) * times for jobs, times in self.works)

    @property
    def budget_needed(self) -> int:
        """What must be left of the budget for ``optimise`` to start."""
        return needed(self.works)

    def __repr__(self) -> str:
        return (
            f"{self.evaluations + 1:,} evaluations in {self.jobs:,} jobs on "
            f"{self.each[0].backend}: about {self.qpu_seconds:,.1f} QPU seconds, or "
            f"{self.budget_needed:,} with the margins{self.each[0].budget.verdict(self.works)}."
        )


class _Enough(Exception):
    pass


class _FirstOnly(Journal):
    """Ends the training after its first evaluation."""

    def recall(self, evaluate: Callable[[], np.ndarray]) -> np.ndarray:
        evaluate()
        raise _Enough


def estimate(
    objective: Objective, method: Method, iterations: int = 100, *, seed: int = 0
) -> TrainingQuote:
    """What ``optimise`` would cost with these arguments. Nothing is submitted or trained.

    It prices the circuits of the first evaluation. Where gate patterns are drawn,
    those of later evaluations may be a little longer or shorter.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> from twiqrnn.training import SPSA, Objective, estimate
        >>> model, x = twiqrnn.QRNN(twiqrnn.LineCell(1, 1)), np.linspace(-1, 1, 9)[None, :, None]
        >>> on_chip = Objective(model, x, x[..., 0], device="fake_manila")
        >>> estimate(on_chip, SPSA(), iterations=10).jobs
        21
    """
    if not isinstance(method, Method):
        raise InputError(f"method must be Alternating(), SPSA() or ParameterShift(), got {method}")
    iterations = checked_count("iterations", iterations, MAX_ITERATIONS)
    prices: list[Estimate] = []
    trial = objective.on(objective.backend.dry_run(prices))
    trial.model = copy.deepcopy(objective.model)
    with contextlib.suppress(_Enough):
        next(method.iterate(Evaluator(trial, _FirstOnly(trial.model), seed)))
    if not prices:
        raise InputError("the rate never applies the cell, so there is no circuit to estimate")
    return TrainingQuote(iterations * method.evaluations_each(objective), tuple(prices))


def check_affordable(objective: Objective, method: Method, iterations: int, seed: int) -> None:
    """Refuse a run that would pass its budget, unless it has begun and is being picked up."""
    if objective.backend.has_budget:
        quote = estimate(objective, method, iterations, seed=seed)
        if not (first := quote.each[0]).earlier:
            first.budget.check(quote.works, "this training", "iterations, shots or steps")
