"""A model's training loss, as any device can measure it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from twiqrnn.arrays import to_numpy, to_tensor
from twiqrnn.backends.request import Seed
from twiqrnn.errors import InputError, checked_choice, checked_count
from twiqrnn.models.head import DEFAULT_RIDGE, DEFAULT_SHOTS, HeadProblem, shot_variance
from twiqrnn.models.qrnn import QRNN
from twiqrnn.models.sqrnn import SQRNN
from twiqrnn.training.patterns import (
    MAX_PATTERNS,
    config_of,
    draw_patterns,
    is_exact,
    pattern_probs,
    score_surrogate,
)

_PSEUDO_COUNT = 0.5
_FLOOR = 1e-14
_RUN_OPTIONS = ("device", "shots", "noise", "source", "unrolled", "state")


@dataclass(frozen=True)
class Evaluation:
    """One measurement of the loss.

    Attributes:
        terms: What each step adds to each pattern's loss, ``(patterns, batch, steps)``.
        head: The head that they are for; empty if the model has none.
    """

    terms: torch.Tensor
    head: torch.Tensor

    @property
    def loss(self) -> torch.Tensor:
        """The mean over patterns of the loss."""
        return self.terms.sum() / len(self.terms)


class Objective:
    """A model, its data and its loss, for ``optimise``.

    Args:
        model: A ``QRNN`` or an ``SQRNN``.
        x: Inputs in [-1, 1], ``(batch, steps, features)``.
        y: Targets ``(batch, steps)``: outcomes for an ``SQRNN``; for a ``QRNN``, values, with a
            last axis if there are several.
        rate: As for ``model.run``.
        loss: For a ``QRNN``, ``squared`` (eq. 6). For an ``SQRNN``, ``cross_entropy`` (eq. 19),
            the default, or ``joint``: minus the exact joint log-likelihood per step.
        weight: Each step's weight in the mean: 0 for a warm-up or a missing target.
        patterns: Draw this many gate patterns and average their losses, as the paper does. By
            default the loss is that of the mean output, which is what the model predicts.
        fit_head: Solve a ``QRNN``'s head from each evaluation's probabilities, at no more circuits.
        for_shots: Where the device gives exact probabilities, add the variance that predictions
            will have with these shots. Measured frequencies carry their own.
        **options: For ``twiqrnn.run``: ``device``, ``shots`` and so on.
    """

    def __init__(
        self,
        model: QRNN | SQRNN,
        x: Any,
        y: Any,
        rate: Any = None,
        *,
        loss: str | None = None,
        weight: Any = None,
        patterns: int | None = None,
        fit_head: bool = True,
        for_shots: int | None = DEFAULT_SHOTS,
        **options: Any,
    ) -> None:
        if not isinstance(model, QRNN | SQRNN):
            raise InputError(f"model must be a QRNN or an SQRNN, got {type(model).__name__}")
        if "seed" in options:
            raise InputError("give seed to optimise, which draws a new one for each evaluation")
        if unknown := options.keys() - _RUN_OPTIONS:
            raise InputError(
                f"Objective has no option {min(unknown)!r}: for its runs it takes "
                f"{', '.join(_RUN_OPTIONS)}"
            )
        losses = ("squared",) if isinstance(model, QRNN) else ("cross_entropy", "joint")
        self.loss = checked_choice("loss", loss or losses[0], losses)
        self.model, self.x, self.rate, self.options = model, to_tensor("x", x), rate, options
        if self.x.ndim != 3:
            raise InputError(f"x must have shape (batch, steps, features), got {np.shape(x)}")
        if patterns is not None:
            patterns = checked_count("patterns", patterns, MAX_PATTERNS, least=2)
        self.patterns, self.fit_head, self.for_shots = patterns, fit_head, for_shots
        config = config_of(options)
        shots = options.get("shots") if config is None else config.shots_or(options.get("shots"))
        if shots and for_shots not in (None, DEFAULT_SHOTS, shots):
            raise InputError("for_shots is for exact probabilities: shots bring their own noise")
        steps, y = self.x.shape[:2], to_tensor("y", y)
        HeadProblem(y, steps, for_shots, weight=weight)  # Checks the targets and the weights.
        weights = to_tensor("weight", 1.0 if weight is None else weight).expand(steps)
        self.weight = weights / weights.sum()
        self.y = torch.where(self.weight[..., None] > 0, y.reshape(*steps, -1), 0)
        if isinstance(model, SQRNN):
            self.y = model.outcomes(self.y.squeeze(2), steps)
            self._check_stochastic(weight)
        elif not fit_head and self.y.shape[2] != model.head.shape[1]:
            raise InputError(f"y has {self.y.shape[2]} targets, the head {model.head.shape[1]}")

    def _check_stochastic(self, weight: Any) -> None:
        if self.for_shots not in (None, DEFAULT_SHOTS):
            raise InputError("for_shots is for a QRNN's head, and an SQRNN has none")
        if self.loss == "joint" and (self.patterns or weight is not None or not self.exact):
            raise InputError(
                "loss 'joint' is of whole sequences and summed over all gate patterns, on device "
                "'exact' with no shots: leave out weight, patterns and device, or use loss "
                "'cross_entropy'"
            )
        given = {key for key, value in self.options.items() if value is not None}
        given |= set() if self.model.noise is None else {"the model's noise"}
        if self.loss == "joint" and (idle := given - {"device"}):
            raise InputError(
                f"loss 'joint' is the likelihood of the ideal circuit from its start: leave out "
                f"{min(idle)}, or use loss 'cross_entropy'"
            )
        if self.patterns and self.model.readout != "probe":
            raise InputError(
                "the cross-entropy over patterns needs readout 'probe': under "
                f"{self.model.readout!r}, a pattern that skips a step rules most targets out"
            )

    @property
    def exact(self) -> bool:
        """Whether evaluations are on the exact engine, with no shots."""
        return is_exact(self.options)

    def draw(self, seed: Seed = None) -> np.ndarray | None:
        """Gate patterns ``(patterns, batch, steps)``, or ``None`` for the loss of the mean."""
        if self.patterns is None:
            return None
        rate = to_numpy(self.model.rates(self.x, self.rate))
        return draw_patterns(self.model.gating, rate, self.patterns, np.random.default_rng(seed))

    def evaluate(
        self, counts: np.ndarray | None = None, seed: Seed = None, keep_head: bool = False
    ) -> Evaluation:
        """Measure the loss under the patterns ``counts``. The model is left as it is."""
        model, none = self.model, torch.empty(0)
        if isinstance(model, SQRNN) and self.loss == "joint":
            total = model.log_likelihood(self.x, self.y, self.rate)
            return Evaluation(-total[None, :, None] / self.y.numel(), none)
        options: dict[str, Any] = self.options | {"seed": seed, "records": False}
        if counts is None:
            result = model.run(self.x, self.rate, **options)
            p, samples = result.probs.cpu()[None], result.samples
        else:
            p, samples = pattern_probs(model, self.x, counts, self.weight > 0, options)
        if isinstance(model, QRNN):
            return self._squared(model, p, self.for_shots if samples is None else None, keep_head)
        chance = p.gather(3, self.y.expand(p.shape[:3])[..., None])[..., 0]
        if samples is not None:  # An outcome that no shot gave is not impossible.
            n = torch.from_numpy(samples)
            chance = (n * chance + _PSEUDO_COUNT) / (n + _PSEUDO_COUNT * p.shape[3])
        return Evaluation(-self.weight * (chance + _FLOOR).clamp(max=1).log(), none)

    def _squared(self, model: QRNN, p: torch.Tensor, shots: int | None, keep: bool) -> Evaluation:
        head = model.head.detach().to(p)
        if self.fit_head and not keep:
            y, basis = self.y.expand(*p.shape[:3], -1), model.head_basis
            problem = HeadProblem(y, p.shape[:3], shots, weight=self.weight, basis=basis)
            head = problem.solve(p.detach())  # At its optimum, the head does not move the loss.
        errors = (p @ head - self.y) ** 2 + DEFAULT_RIDGE * ((head - head.mean(0)) ** 2).sum(0)
        if shots is not None:
            errors = errors + shot_variance(p, head, shots)
        return Evaluation(self.weight * errors.mean(3), head)

    def adopt(self, head: torch.Tensor) -> None:
        """Give the model an evaluation's head, which may be flattened."""
        if isinstance(self.model, QRNN):
            self.model.set_head(head.reshape(len(self.model.head), -1))

    def gate_surrogate(self, counts: np.ndarray, evaluation: Evaluation) -> torch.Tensor:
        """A number whose gradient in the gate is the log-derivative estimate of the loss's."""
        rate = self.model.rates(self.x, self.rate)
        return score_surrogate(self.model, rate, counts, evaluation.terms.detach())
