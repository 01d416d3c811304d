"""The scikit-learn estimator."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic
import scipy.optimize
import scipy.special
import torch

from twiqrnn.classification.descent import descend, epochs_for
from twiqrnn.classification.path_batches import by_length, known_as, padded_batch
from twiqrnn.classification.sequence_classifier import (
    SequenceClassifier,
    array_of,
    stratified_folds,
)
from twiqrnn.data.cases import Case
from twiqrnn.errors import InputError, checked_count
from twiqrnn.nqde.bank import Bank
from twiqrnn.nqde.dynamics import Solver, SolverName
from twiqrnn.nqde.model import NQDE, Variant
from twiqrnn.progress import progress_bar
from twiqrnn.schemas import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UPDATES = 200
CLIP = 20.0
PATH_SIZE = 1.5
_OF_MEMBERS = ("variant", "amplitudes", "time_channel", "knots", "solver")


class Options(Settings):
    """The parameters of `NQDEClassifier`, checked."""

    variant: Variant
    members: int = pydantic.Field(ge=0, le=100)
    bank: int | None = pydantic.Field(ge=0, le=2**15)
    amplitudes: pydantic.PositiveInt | None
    time_channel: bool
    knots: pydantic.PositiveInt
    solver: Solver | SolverName
    epochs: pydantic.PositiveInt | None
    batch_size: pydantic.PositiveInt
    learning_rate: pydantic.PositiveFloat | None

    @property
    def qubits(self) -> int:
        """The size of the bank."""
        return self.bank if self.bank is not None else 2048 * (self.variant == "unitary")

    @pydantic.model_validator(mode="after")
    def _has_a_part(self) -> "Options":
        if not (self.members or self.qubits):
            raise ValueError("members and bank cannot both be 0")
        return self


class NQDEClassifier(SequenceClassifier):
    """Label sequences by unitary evolution, along the whole path and along sliding windows.

    The scores are a·(mean log-probability of the trained `NQDE` members) + b·(score of the window
    `Bank`). The weights a and b are fitted on training cases that each part did not see, which
    also calibrates the probabilities.

    Args:
        variant: The members' `NQDE` variant.
        members: How many to train.
        bank: Qubits in the window bank. By default 2,048 for ``unitary``, and otherwise none.
        amplitudes: A member's amplitudes for each class; see `NQDE`.
        time_channel: Whether the members see time. The bank always does.
        knots: Members read a longer typical case as this many averages of its steps.
        solver: See `NQDE`.
        epochs: Passes over the cases. By default at least 5, and enough for 200 updates.
        batch_size: Cases in an update.
        learning_rate: The first rate, which falls to zero. By default, the variant's own.
        random_state: Seed of everything random.
        verbose: Show a progress bar.

    Attributes:
        members_: The trained `NQDE` modules.
        bank_: The window bank, or ``None``.
        gain_: The members read the standardised values times this.
        weights_: a and b.
        validation_: Held-out accuracy of each part on the training cases, if there are two parts.

    Example:
        >>> import numpy as np
        >>> from twiqrnn.nqde import NQDEClassifier
        >>> rising = np.linspace(-1, 1, 12) + np.random.default_rng(0).normal(0, 0.1, (8, 12))
        >>> X, y = np.vstack([rising, -rising]), ["up"] * 8 + ["down"] * 8
        >>> model = NQDEClassifier(members=1, bank=64, epochs=5).fit(X, y)
        >>> model.predict(X[[0, -1]]).tolist()
        ['up', 'down']
    """

    kind = "nqde"
    Options = Options

    def __init__(
        self,
        variant: Variant = "unitary",
        members: int = 4,
        bank: int | None = None,
        amplitudes: int | None = None,
        time_channel: bool = True,
        knots: int = 64,
        solver: Solver | SolverName = "knots",
        epochs: int | None = None,
        batch_size: int = 32,
        learning_rate: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.variant, self.members, self.bank, self.amplitudes = variant, members, bank, amplitudes
        self.time_channel, self.knots, self.solver = time_channel, knots, solver
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.random_state, self.verbose = random_state, verbose

    def plot_evolution(self, case: Any, member: int = 0) -> "Figure":
        """One member's hidden state and class probabilities along one case of ``X``."""
        from twiqrnn.nqde.plots import plot_evolution

        knots = self._knots(self.paths([case if isinstance(case, Case) else Case(case)]))[0]
        if not self.members_:
            raise InputError("this classifier has no members, and so no state to plot")
        chosen = self.members_[checked_count("member", member, len(self.members_) - 1, least=0)]
        return plot_evolution(chosen, knots[:, 1:], knots[:, 0], self.classes_.tolist())

    def _learn(self, paths: list[np.ndarray], codes: np.ndarray, rng: np.random.Generator) -> None:
        options, classes = self.options_, len(self.classes_)
        self._check_acting()
        self.gain_ = 1.0
        self.gain_ = PATH_SIZE / _typical_size(self._knots(paths))
        knots, targets = self._knots(paths), np.eye(classes)[codes]
        stacked = bool(options.members and options.qubits)
        folds = np.full(len(codes), -1)
        if stacked:
            folds = stratified_folds(codes, max(options.members, 4), rng)
        held_out = np.zeros((2, *targets.shape))
        self.members_: list[NQDE] = []
        self.bank_: Bank | None = None
        with progress_bar("Training", options.members + 1, self.verbose) as advance:
            if options.qubits:
                self.bank_, held_out[1] = Bank.fitted(paths, targets, options.qubits, rng)
            advance()
            for fold in range(options.members):
                used, unused = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
                seed = int(rng.integers(2**31))
                with known_as(used):
                    member = self._trained([knots[i] for i in used], codes[used], seed, advance)
                with known_as(unused):
                    held_out[0, unused] = self._log_probs(member, [knots[i] for i in unused])
                self.members_.append(member)
        judged = folds < options.members
        self.weights_ = np.array([1.0, 0.0])
        if options.qubits:
            self.weights_ = _stacking_weights(held_out[:, judged], targets[judged])
        accuracies = (held_out[:, judged].argmax(axis=2) == codes[judged]).mean(axis=1).tolist()
        self.validation_ = (
            dict(zip(("members", "bank"), accuracies, strict=True)) if stacked else {}
        )

    def _check_acting(self) -> None:
        defaults = NQDEClassifier().get_params()
        idle = [name for name in _OF_MEMBERS if getattr(self, name) != defaults[name]]
        if idle and not self.options_.members:
            raise InputError(f"{idle[0]} is a setting of the members, and there are none")

    def _knots(self, paths: list[np.ndarray]) -> list[np.ndarray]:
        """What the members read of each of `paths`: ``(knots, 1 + channels)``, time first."""
        knots = [self.scaling_.coarse(path, self.options_.knots) for path in paths]
        for path in knots:
            path[:, 1:] = self.gain_ * path[:, 1:].clip(-CLIP, CLIP)
        return knots

    def _member(self, seed: int) -> NQDE:
        options, classes = self.options_, len(self.classes_)
        amplitudes = options.amplitudes or (1 if classes > 12 else None)
        member = NQDE(
            len(self.scaling_.mean),
            classes,
            options.variant,
            amplitudes=amplitudes,
            time_channel=options.time_channel,
            solver=options.solver,
            seed=seed,
        )
        return member.float()

    def _trained(
        self, knots: list[np.ndarray], codes: np.ndarray, seed: int, advance: Callable[..., None]
    ) -> NQDE:
        options, member = self.options_, self._member(seed)
        epochs = options.epochs or epochs_for(UPDATES, len(codes), options.batch_size)
        labels = torch.from_numpy(codes)

        def loss(cases: np.ndarray) -> torch.Tensor:
            x = padded_batch(knots, cases)
            with known_as(cases):
                return torch.nn.functional.nll_loss(member(x[..., 1:], x[..., 0]), labels[cases])

        optimizer = member.optimizer(options.learning_rate)
        list(descend(optimizer, loss, len(codes), epochs, options.batch_size, seed, True, advance))
        return member.eval()

    @torch.no_grad()
    def _log_probs(self, member: NQDE, knots: list[np.ndarray]) -> np.ndarray:
        """In float64, so that not even rounding depends much on the batch."""
        member, result = member.double(), np.empty((len(knots), len(self.classes_)))
        for cases in by_length(knots):
            x = padded_batch(knots, cases)
            with known_as(cases):
                result[cases] = member(x[..., 1:], x[..., 0]).numpy()
        return result

    def _scores(self, paths: list[np.ndarray]) -> np.ndarray:
        scores = np.zeros((len(paths), len(self.classes_)))
        if self.weights_[0] > 0:
            knots = self._knots(paths)
            log_probs = [self._log_probs(member, knots) for member in self.members_]
            scores += self.weights_[0] * np.mean(log_probs, axis=0)
        if self.bank_ is not None and self.weights_[1] > 0:
            for cases in by_length(paths, 1024):
                scores[cases] += self.weights_[1] * self.bank_.scores([paths[i] for i in cases])
        return scores

    def _state(self) -> dict[str, Any]:
        return {
            "members": [
                {name: tensor.tolist() for name, tensor in member.state_dict().items()}
                for member in self.members_
            ],
            "bank": None if self.bank_ is None else self.bank_.to_dict(),
            "gain": self.gain_,
            "weights": self.weights_.tolist(),
            "validation": self.validation_,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.weights_ = array_of(state["weights"], "weights", [2], float)
        self.gain_ = float(array_of(state["gain"], "gain", [], float))
        self.validation_, self.bank_ = dict(state["validation"]), None
        if self.options_.qubits:
            self.bank_ = Bank.from_dict(state["bank"], len(self.scaling_.mean), len(self.classes_))
        if isinstance(solver := self.options_.solver, Solver):  # A file may hold idle settings.
            solver = Solver(**solver.model_dump(exclude=solver.idle()))
            self.options_ = self.options_.model_copy(update={"solver": solver})
        self.members_ = [self._member(seed=0).eval() for _ in range(self.options_.members)]
        for member, saved in zip(self.members_, state["members"], strict=True):
            for name, tensor in member.state_dict().items():
                tensor.copy_(torch.from_numpy(array_of(saved[name], name, tensor.shape)))


def _typical_size(knots: list[np.ndarray]) -> float:
    """The median of √Σ|ΔX|² from zero. A state driven much harder than 1 moves chaotically."""
    sizes = [np.linalg.norm(np.diff(path[:, 1:], axis=0, prepend=0)) for path in knots]
    return float(max(np.median(sizes), np.mean(sizes) / 2)) or 1.0


def _stacking_weights(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weights of ``(parts, cases, classes)`` scores with the least cross-entropy.

    The targets are softened by one case's worth, or a perfect part would get an endless weight.
    """
    cases, classes = targets.shape
    targets = (cases * targets + 1 / classes) / (cases + 1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = scipy.special.log_softmax(np.tensordot(weights, scores, 1), axis=1)
        slope = np.tensordot(scores, np.exp(log_probs) - targets, 2)
        return -np.sum(targets * log_probs) / cases, slope / cases

    return scipy.optimize.minimize(loss, [0, 1], jac=True, bounds=[(0, None), (0.1, None)]).x
