"""Train the designs, and keep the one that validation likes best."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twiqrnn.backends.running import get_backend
from twiqrnn.forecasting.classical import Classical
from twiqrnn.forecasting.designs import Design
from twiqrnn.forecasting.linear import Linear
from twiqrnn.forecasting.task import Task, within_budget
from twiqrnn.models.qrnn import QRNN
from twiqrnn.training.selection import Candidate, Choice, rounds, select

_WASHOUT = 20
_FINALISTS = 4
_CLEAR, _SLIGHT = 0.5, 0.95  # Scores: the squared error over the classical forecast's.
_MAX_PATH = 32  # Coefficients of the path that are solved again beside the head.


@dataclass(frozen=True)
class Problem:
    """A candidate on all steps of a task, with the autoregression fitted on the same steps.

    With a linear path, the circuit's target is what the classical forecast leaves, and the path is
    the autoregression plus a correction, which is solved jointly with the head.

    Attributes:
        errors: Those of the classical forecast, ``(series, steps)``.
    """

    candidate: Candidate
    classical: Classical
    ar: Linear
    errors: np.ndarray
    coefficients: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(
        cls, design: Design, network: QRNN, classical: Classical, steps: np.ndarray
    ) -> "Problem":
        """Set ``network`` the target of ``classical``, which is fitted on ``steps``."""
        task, tuned, (coefficients, ar) = classical.task, classical.ar, classical.ar.fit(steps)
        y, linear, factors = classical.target.y, None, np.zeros(0)
        plain = ar(task.past)
        errors = y - (mixed := classical(plain))
        warm_up = min(_WASHOUT, int(np.median(task.lengths)) // 10)
        if design.linear:
            matrix, factors = (part[..., 1:_MAX_PATH] for part in tuned.regressors(design.ridge))
            y, linear = errors, np.dstack([matrix * factors, plain - mixed])
            warm_up = max(warm_up, tuned.form.lags[-1] - int(np.median(task.past.age[:, 0])))
        warm_up = min(warm_up, int(np.median(steps.nonzero()[1])))
        x, rate = design.encoding.inputs(task.past), design.encoding.intervals(task.past)
        shots = task.config.training_shots
        candidate = Candidate(network, x, y, rate, linear, shots, design.ridge, warm_up)
        return cls(candidate, classical, ar, errors, coefficients, factors)

    def path(self, solved: np.ndarray) -> dict[str, Any]:
        """A ``Blend``'s ``path`` and ``unmix``, given the weights of the candidate's regressors."""
        if self.candidate.linear is None:
            return {"path": None}
        coefficients, tuned = self.coefficients.copy(), self.classical.ar
        coefficients[1:_MAX_PATH] += self.factors * solved[:-1]
        return {"path": tuned.form.linear(coefficients, tuned.task.n_inputs), "unmix": solved[-1]}


def _window(task: Task, validation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An index of at most ``circuit_rows`` steps, around the start of validation."""
    config, usable = task.config, np.flatnonzero(validation.any(1))
    chosen, longest = within_budget(task.lengths[usable].tolist(), config.circuit_rows)
    rows = usable[chosen]
    starts = validation[rows].argmax(1) - round(longest * (1 - config.validation_fraction))
    starts = np.maximum(np.minimum(starts, task.lengths[rows] - longest), 0)
    return rows[:, None], starts[:, None] + np.arange(longest)


def _cut(candidate: Candidate, window: tuple[np.ndarray, np.ndarray]) -> Candidate:
    arrays = {name: getattr(candidate, name) for name in ("x", "y", "rate", "linear")}
    cut = {name: array[window] for name, array in arrays.items() if array is not None}
    # In a window that starts late, every lag is there from the first step.
    warm_up = max(candidate.warm_up - window[1].min(), min(candidate.warm_up, _WASHOUT))
    return replace(candidate, warm_up=min(warm_up, window[1].shape[1] // 3), **cut)


def effort(candidates: int, iterations: int, noisy: bool = False) -> int:
    """The iterations of a search and of its last training, for a progress bar."""
    last = effort(min(candidates, _FINALISTS), iterations // 2) if noisy else iterations
    return sum(size * length for size, length in rounds(candidates, iterations)) + last


@dataclass(frozen=True)
class Search:
    """How a search ended.

    Attributes:
        ranked: The designs with how they did, the best first.
        steps: Which of the candidates' steps have a target.
        rows: The size of the task.
        iterations: Those of the winner in the last stage, if it trained to the end.
    """

    ranked: list[tuple[Design, Choice]]
    steps: np.ndarray
    rows: int
    iterations: int

    @property
    def design(self) -> Design:
        """The best design."""
        return self.ranked[0][0]

    @property
    def network(self) -> QRNN:
        """Its network."""
        return self.ranked[0][1].candidate.model

    def finish(self) -> None:
        """Train the winner on the validation steps too, unless it has only noise left to fit."""
        choice = self.ranked[0][1]
        improving = choice.iterations >= self.iterations and choice.score < _SLIGHT
        if improving or choice.score < _CLEAR:
            choice.candidate.train(self.steps, self.iterations)


def _through_noise(finalists: list[Candidate], noise: str, iterations: int) -> int:
    """Put the candidates on the chip, and say how long to train them on from their ideal angles."""
    engine = get_backend(noise=noise)
    for one in finalists:
        one.model.noise = engine.for_training(one.model.request(one.x, one.rate)).noise
    # With several features the noisy channel is built anew for every row.
    return iterations // (8 if any(one.x.shape[2] > 1 for one in finalists) else 2)


def search(designs: list[Design], main: Classical, advance: Callable[[int], object]) -> Search:
    """Train each design on the training steps, and rank them on the validation steps."""
    ar, task, config = main.ar, main.task, main.task.config
    training, validation = ar.target.split(config.validation_fraction)
    window, rng = _window(task, validation), np.random.default_rng(config.seed)
    design_of = {}
    for design in designs:
        design.cell.trace(len(design.encoding.columns))  # Tracing is not safe on several threads.
        problem = Problem.of(design, design.network(rng), main, training)
        design_of[_cut(problem.candidate, window)] = design
    baseline = problem.errors[window] ** 2
    masks = training[window], validation[window]
    choices = select(list(design_of), *masks, config.iterations, advance, baseline)
    if ar.form.anchor is not None:  # A circuit alone would tie a wandering level to its past range.
        choices.sort(key=lambda one: one.candidate.linear is None and one.score > _CLEAR)
    iterations = config.iterations
    if config.noise is not None:
        finalists = [choice.candidate for choice in choices[:_FINALISTS]]
        iterations = _through_noise(finalists, config.noise, iterations)
        choices[:_FINALISTS] = select(finalists, *masks, iterations, advance, baseline)
    ranked = [(design_of[choice.candidate], choice) for choice in choices]
    return Search(ranked, ar.target.before(1)[window], int(task.lengths.sum()), iterations)
