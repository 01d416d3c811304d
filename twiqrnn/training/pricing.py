"""What a whole training run would cost on a chip, before any of it is submitted."""

import contextlib
import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from twiqrnn.errors import InputError, checked_count
from twiqrnn.training.journal import Journal
from twiqrnn.training.lbfgs import MAX_ITERATIONS
from twiqrnn.training.methods import Method, Trainer
from twiqrnn.training.objective import Objective
from twiqrnn.training.patterns import config_of
from twiqrnn_devices.budget import Repeated, needed

if TYPE_CHECKING:
    from twiqrnn_devices import Estimate


@dataclass(frozen=True, repr=False)
class TrainingQuote:
    """The price of a call of ``optimise``. It shows as a sentence.

    Attributes:
        evaluations: How many the method makes at most, before the one that ``optimise`` returns.
        each: The batches of circuits of one of them: its loss, and then any gradients.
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
    """
    from twiqrnn.circuits.evaluation import priced

    if not isinstance(method, Method):
        raise InputError(f"method must be Alternating(), SPSA() or ParameterShift(), got {method}")
    iterations = checked_count("iterations", iterations, MAX_ITERATIONS)
    trial = copy.copy(objective)
    trial.model = copy.deepcopy(objective.model)
    with priced() as prices, contextlib.suppress(_Enough):
        next(method.iterate(Trainer(trial, _FirstOnly(trial.model), seed)))
    if not prices:
        raise InputError(
            "an estimate is of shots on a chip: give the objective a device such as "
            "fake_marrakesh or ibm"
        )
    return TrainingQuote(iterations * method.evaluations_each(objective), tuple(prices))


def check_affordable(objective: Objective, method: Method, iterations: int, seed: int) -> None:
    """Refuse a run that would pass its budget, unless it has begun and is being picked up."""
    config, device = config_of(objective.options), objective.options.get("device")
    if config is not None:
        shots = config.shots_or(objective.options.get("shots"))
        if not (shots and config.is_ibm):
            return
        from twiqrnn.circuits.devices import open_device

        device = open_device(config, shots, None).device
    if math.isfinite(getattr(device, "budget", math.inf)):
        quote = estimate(objective, method, iterations, seed=seed)
        if not (first := quote.each[0]).earlier:
            first.budget.check(quote.works, "this training", "iterations, shots or steps")
