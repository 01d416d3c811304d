"""Optimisers that need only what a device can measure: the paper's, SPSA and parameter shift."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import scipy.optimize
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from twiqrnn.arrays import to_numpy
from twiqrnn.errors import InputError
from twiqrnn.schemas import Settings
from twiqrnn.training.checkpoints import Journal
from twiqrnn.training.flat import Flat
from twiqrnn.training.objective import Evaluation, Objective


def check_possible(evaluation: Evaluation) -> None:
    """Refuse an infinite loss, from which no optimiser can start."""
    if not evaluation.loss.isfinite():
        raise InputError("the model gives y no chance: y changes where the rate is 0")


class Evaluator:
    """An objective's evaluations, each with a new seed and kept in a journal.

    After each, a ``QRNN`` has the head that the loss was measured with.

    Attributes:
        linear: The weights of the objective's extra regressors in the latest one.
    """

    def __init__(self, objective: Objective, journal: Journal, seed: int) -> None:
        self.objective, self.journal = objective, journal
        self.rng, self.linear = np.random.default_rng(seed), torch.empty(0)

    def draw(self) -> np.ndarray | None:
        """New gate patterns, if the objective has any."""
        return self.objective.draw(self.rng)

    def measure(
        self,
        counts: np.ndarray | None,
        gradient: Callable[[Evaluation], np.ndarray] | None = None,
        keep_head: bool = False,
    ) -> tuple[float, np.ndarray]:
        """The loss under these patterns, and what ``gradient`` makes of the evaluation."""
        objective, seed = self.objective, int(self.rng.integers(2**63))

        def evaluate() -> np.ndarray:
            with torch.set_grad_enabled(gradient is not None and not keep_head):
                found = objective.evaluate(counts, seed, keep_head)
            check_possible(found)
            with torch.enable_grad():
                slope = np.empty(0) if gradient is None else gradient(found)
            return np.r_[found.loss.item(), len(slope), slope, to_numpy(found.head).ravel()]

        result = self.journal.recall(evaluate)
        slope, head = np.split(result[2:], [int(result[1])])
        self.linear = objective.adopt(torch.from_numpy(head))
        return float(result[0]), slope


class Method(Settings):
    """An optimiser's settings."""

    def iterate(self, evaluator: Evaluator) -> Iterator[float]:
        """Improve the model in place without end, and yield each iteration's loss."""
        raise NotImplementedError

    def evaluations_each(self, objective: Objective) -> int:
        """The most evaluations that an iteration makes."""
        raise NotImplementedError


def _adam(flat: Flat, learning_rate: float) -> Callable[[np.ndarray], None]:
    """A function that takes one step of Adam with a gradient."""
    point = torch.from_numpy(flat.values)
    optimiser = torch.optim.Adam([point], learning_rate, eps=1e-12)

    def step(gradient: np.ndarray) -> None:
        point.grad = torch.from_numpy(gradient)
        optimiser.step()
        flat.values = point.numpy()

    return step


class Alternating(Method):
    """The paper's recipe: COBYLA on θ, then descent on the gate by the log-derivative estimator.

    An iteration is one round of both. COBYLA keeps one draw of the patterns through its round,
    and each step of the gate has a new draw.

    Attributes:
        evaluations: Of the loss by COBYLA in a round, beyond the one per angle that it starts with.
        radius: COBYLA's first step in the first round. In round k it is ``radius / √k``.
        gate_steps: Steps of Adam on the gate in a round.
        learning_rate: Adam's.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> from twiqrnn.training import Alternating, Objective, optimise
        >>> model = twiqrnn.QRNN(twiqrnn.LineCell(1, 1, depth=1), gate=twiqrnn.RNNGate())
        >>> x = np.linspace(-1, 1, 9)[None, :, None]
        >>> objective = Objective(model, x, x[..., 0], patterns=4)
        >>> bool(optimise(objective, Alternating(evaluations=5), iterations=1) < x.var())
        True
    """

    evaluations: PositiveInt = 40
    radius: PositiveFloat = 0.5
    gate_steps: NonNegativeInt = 10
    learning_rate: PositiveFloat = 0.1

    def iterate(self, evaluator: Evaluator) -> Iterator[float]:
        model = evaluator.objective.model
        angles, gate = Flat([model.theta]), Flat(model.searched()[1:])
        if gate and evaluator.objective.patterns is None:
            raise InputError(
                "the log-derivative estimator needs sampled bits: set patterns in the objective"
            )
        step = _adam(gate, self.learning_rate) if gate else None
        for round_ in itertools.count(1):
            counts = evaluator.draw()
            if angles:
                self._cobyla(evaluator, angles, counts, self.radius / round_**0.5)
            loss = evaluator.measure(counts)[0]
            for _ in range(self.gate_steps if step else 0):
                assert step is not None
                step(self._gate_gradient(evaluator, gate))
            yield loss

    def evaluations_each(self, objective: Objective) -> int:
        model = objective.model
        cobyla = (model.theta.numel() + 1 + self.evaluations) * model.theta.requires_grad
        return cobyla + 1 + self.gate_steps * bool(Flat(model.searched()[1:]))

    def _cobyla(
        self, evaluator: Evaluator, angles: Flat, counts: np.ndarray | None, radius: float
    ) -> None:
        def loss(values: np.ndarray) -> float:
            angles.values = np.array(values)
            return evaluator.measure(counts)[0]

        start = angles.values
        options = {"rhobeg": radius, "maxiter": len(start) + 1 + self.evaluations}
        found = scipy.optimize.minimize(
            loss, start, method="COBYLA", tol=radius * 1e-4, options=options
        )
        angles.values = found.x

    def _gate_gradient(self, evaluator: Evaluator, gate: Flat) -> np.ndarray:
        counts = evaluator.draw()
        assert counts is not None

        def gradient(found: Evaluation) -> np.ndarray:
            return gate.gradient(evaluator.objective.gate_surrogate(counts, found))

        return evaluator.measure(counts, gradient, keep_head=True)[1]


class SPSA(Method):
    """Simultaneous perturbation: two evaluations an iteration, however many parameters.

    All angles and gate weights move at once by ±c_k, at random, and the difference of the two
    losses sets a step along that direction. The gains decay by Spall's exponents. The difference
    is divided by its running size, so the settings do not depend on the scale of the loss.

    Attributes:
        step: The typical length of an early step, over all parameters together.
        perturbation: c_1, for each parameter. Raise it if shot noise drowns the difference.
        stability: About how many iterations pass before the steps shorten.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> from twiqrnn.training import SPSA, Objective, optimise
        >>> model, x = twiqrnn.QRNN(twiqrnn.LineCell(1, 1)), np.linspace(-1, 1, 9)[None, :, None]
        >>> objective = Objective(model, x, x[..., 0], shots=1000)
        >>> bool(optimise(objective, SPSA(step=0.1), iterations=5) < x.var())
        True
    """

    step: PositiveFloat = 0.2
    perturbation: PositiveFloat = 0.05
    stability: NonNegativeFloat = 30

    def iterate(self, evaluator: Evaluator) -> Iterator[float]:
        flat = Flat(evaluator.objective.model.searched())
        yield from self.descend(lambda: evaluator.measure(evaluator.draw())[0], flat, evaluator.rng)

    def evaluations_each(self, objective: Objective) -> int:
        return 2

    def descend(
        self, loss: Callable[[], float], flat: Flat, rng: np.random.Generator
    ) -> Iterator[float]:
        """SPSA on any ``loss()`` of the parameters. Yields the mean of each iteration's two."""
        power = 0.0
        for k in itertools.count(1):
            centre, size = flat.values, self.perturbation / k**0.101
            direction = rng.choice([-1.0, 1.0], len(centre))
            try:
                flat.values = centre + size * direction
                up = loss()
                flat.values = centre - size * direction
                down = loss()
            finally:  # A budget that runs out must not leave the model perturbed.
                flat.values = centre
            slope = (up - down) / size
            power += (slope**2 - power) / min(k, 30)
            gain = self.step * ((self.stability + 1) / (self.stability + k)) ** 0.602
            flat.values = centre - gain * slope / ((power * len(centre)) ** 0.5 or 1) * direction
            yield (up + down) / 2


class ParameterShift(Method):
    """Adam on the device's own gradient.

    Aer and IBM shift each occurrence of each angle by ±π/2, at two circuits each. The exact engine
    and default.mixed find the same gradient by backpropagation. The gate's gradient comes from the
    log-derivative estimator if the objective has patterns, and else from the rate's shift rule.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> from twiqrnn.training import Objective, ParameterShift, optimise
        >>> model, x = twiqrnn.QRNN(twiqrnn.LineCell(1, 1)), np.linspace(-1, 1, 9)[None, :, None]
        >>> bool(optimise(Objective(model, x, x[..., 0]), ParameterShift(), iterations=5) < x.var())
        True
    """

    learning_rate: PositiveFloat = 0.05

    def iterate(self, evaluator: Evaluator) -> Iterator[float]:
        flat = Flat(evaluator.objective.model.searched())
        step = _adam(flat, self.learning_rate)
        while True:
            loss, gradient = self._measure(evaluator, flat)
            step(gradient)
            yield loss

    def evaluations_each(self, objective: Objective) -> int:
        return 1

    def _measure(self, evaluator: Evaluator, flat: Flat) -> tuple[float, np.ndarray]:
        counts = evaluator.draw()

        def gradient(found: Evaluation) -> np.ndarray:
            gate = 0 if counts is None else evaluator.objective.gate_surrogate(counts, found)
            return flat.gradient(found.loss + gate)

        return evaluator.measure(counts, gradient)
