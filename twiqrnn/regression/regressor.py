"""The scikit-learn estimator."""

import copy
import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pydantic
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from twiqrnn.classification.descent import descend
from twiqrnn.classification.path_batches import by_length, padded_batch
from twiqrnn.classification.sequence_classifier import (
    SequenceClassifier,
    restore_weights,
    stored_weights,
)
from twiqrnn.classification.units import CaseUnits
from twiqrnn.data.case_files.long_tables import CaseLayout
from twiqrnn.data.cases import Case
from twiqrnn.errors import InputError, validated
from twiqrnn.nqde.open_model import OpenNQDE
from twiqrnn.progress import progress_bar
from twiqrnn.regression import KIND
from twiqrnn.regression.target_units import TargetUnits, split
from twiqrnn.schemas import Settings
from twiqrnn.storage import read_document, write_document

UPDATES = 1500
CHECKS = 40  # Of the validation error, in a whole training.
PATIENCE = 16  # Checks.
BATCH_ROWS = 4096


class Options(Settings):
    """The parameters of `NQDERegressor`, checked."""

    per_step: bool | None
    members: int = pydantic.Field(ge=1, le=100)
    blocks: int
    layers: int
    width: int
    epochs: pydantic.PositiveInt | None
    batch_size: pydantic.PositiveInt | None
    learning_rate: pydantic.PositiveFloat
    weight_decay: pydantic.NonNegativeFloat
    dropout: float | None = pydantic.Field(ge=0, le=0.5)
    validation_fraction: float = pydantic.Field(ge=0, lt=1)


class _Saved(Settings):
    options: Options
    scaling: CaseUnits
    targets: TargetUnits
    layout: CaseLayout
    target_names: tuple[str, ...]
    validation_error: float | None
    weights: list[dict[str, Any]]


class NQDERegressor(RegressorMixin, BaseEstimator):
    """Predict numbers from sequences with `OpenNQDE`: for each case, or for each step.

    ``X`` is as for the classifiers. ``y`` is ``(cases,)`` or ``(cases, outputs)``; or, for each
    step, ``(cases, [outputs,] steps)`` or a list of arrays ``([outputs,] steps)``. A NaN in ``y``
    is ignored. A step's prediction reads no later step. Neither ``X`` nor ``y`` needs scaling.

    Args:
        per_step: Whether ``y`` has targets for each step. By default it has if its shape allows.
        members: Networks to train and average. Each holds out its own cases.
        blocks: Qubits in a layer.
        layers: Of qubits.
        width: Channels between the layers.
        epochs: The most passes over the cases. By default at least 20, and enough for 1,500
            updates.
        batch_size: Cases in an update. By default 32, or as few as 4 if they are long.
        learning_rate: The first rate, which falls to zero.
        weight_decay: AdamW's. Lower it for many cases with little noise.
        dropout: The mean share of a case's values that an update hides. By default, half the
            share that is missing already.
        validation_fraction: The share of the cases that is held out, to choose when to stop. Of
            fewer than ten cases with targets for each step, it is the end of each.
        random_state: Seed of everything random.
        verbose: Show a progress bar.

    Attributes:
        members_: The trained `OpenNQDE` modules, which work in standard units.
        scaling_: The units of the training cases.
        targets_: The units of their targets.
        target_names_: The columns that ``twiqrnn predict`` takes for the targets.
        validation_error_: A member's held-out mean squared error, as a share of the targets'
            variance, averaged over the members.

    Examples:
        >>> import numpy as np
        >>> from twiqrnn import NQDERegressor
        >>> X = np.random.default_rng(0).normal(size=(40, 2, 10))  # (cases, channels, steps)
        >>> model = NQDERegressor(members=1, epochs=40).fit(X, X[:, 0].cumsum(axis=1))
        >>> model.predict(X[:3]).shape, model.validation_error_ < 0.2
        ((3, 10), True)
    """

    _cases: Any = SequenceClassifier._cases

    def __init__(
        self,
        *,
        per_step: bool | None = None,
        members: int = 3,
        blocks: int = 32,
        layers: int = 2,
        width: int = 32,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 0.01,
        weight_decay: float = 0.3,
        dropout: float | None = None,
        validation_fraction: float = 0.15,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.per_step, self.members = per_step, members
        self.blocks, self.layers, self.width = blocks, layers, width
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.weight_decay, self.dropout = weight_decay, dropout
        self.validation_fraction = validation_fraction
        self.random_state, self.verbose = random_state, verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from cases ``X`` and their targets."""
        given = {name: getattr(self, name) for name in Options.model_fields}
        self.options_ = validated(Options, given, type(self).__name__)
        cases = self._cases(X, reset=True)
        self.targets_ = TargetUnits.fitted(y, cases, self.options_.per_step)
        self.scaling_, self.layout_ = CaseUnits.fitted(cases), CaseLayout()
        self.target_names_ = self.targets_.default_names()
        targets = [self.targets_.standardised(rows) for rows in self.targets_.rows(y, cases)]
        paths, random = [self._path(case) for case in cases], check_random_state(self.random_state)
        fraction, members, errors = self.options_.validation_fraction, [], []
        with progress_bar("Training", self.options_.members, self.verbose) as advance:
            for seed in random.randint(2**31, size=self.options_.members).tolist():
                used, held = split(targets, self.targets_.per_step, fraction, seed)
                network = self._network(seed).float()
                errors.append(self._train(network, paths, used, held, seed, advance))
                members.append(network.double().eval())  # Not even rounding depends on the batch.
        self.members_ = members
        self.validation_error_ = float(np.mean(errors)) if held else None
        return self

    def predict(self, X: Any) -> Any:
        """Predictions in the form of ``y``. A case's do not depend on the other cases."""
        found = self._standardised(X)
        return self.targets_.restored(found)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the targets that are not NaN, averaged over outputs. Weights are for cases."""
        found, cases = self._standardised(X), self._cases(X, reset=False)
        truth = np.concatenate(self.targets_.rows(y, cases))
        guess = np.concatenate(found) * self.targets_.scale + self.targets_.mean
        weights = np.ones(len(cases)) if sample_weight is None else sample_weight
        weights = np.repeat(weights, [len(rows) for rows in found])
        scores = [
            r2_score(truth[known, n], guess[known, n], sample_weight=weights[known])
            for n, known in enumerate(~np.isnan(truth.T))
            if known.any()
        ]
        if not scores:
            raise InputError("y has no value to score")
        return float(np.mean(scores))

    def _standardised(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self, "members_")
        paths = [self._path(case) for case in self._cases(X, reset=False)]
        found: dict[int, np.ndarray] = {}
        with torch.no_grad():
            for cases in by_length(paths, self._batch_size()):
                each = [self._outputs(member, paths, cases).numpy() for member in self.members_]
                for case, rows in zip(cases, np.mean(each, axis=0), strict=True):
                    found[case] = rows[: len(paths[case])]
        return [found[case] for case in range(len(paths))]

    def _network(self, seed: int) -> nn.Module:
        return OpenNQDE(
            len(self.scaling_.mean),
            len(self.targets_.mean),
            pooled=not self.targets_.per_step,
            blocks=self.options_.blocks,
            layers=self.options_.layers,
            width=self.options_.width,
            memory=(0.5, max(self.scaling_.duration, 2.0)),
            seed=seed,
        )

    def _path(self, case: Case) -> np.ndarray:
        """`CaseUnits.path` with its gaps left open, since to fill one reads a later step."""
        missing = np.isnan(case.values)
        if len(missing) == len(self.scaling_.mean):  # If not, `path` refuses the case.
            case = replace(case, values=np.where(missing.T, self.scaling_.mean, case.values.T).T)
        path = self.scaling_.path(case)
        path[:, 1:][missing.T] = np.nan
        return path

    def _outputs(self, network: nn.Module, paths: Any, cases: np.ndarray) -> Tensor:
        """``(cases, rows, outputs)``."""
        x, lengths = padded_batch(paths, cases), torch.tensor([len(paths[i]) for i in cases])
        outputs = network(x[..., 1:], x[..., 0], lengths)
        return outputs if self.targets_.per_step else outputs[:, None]

    def _batch_size(self) -> int:
        return self.options_.batch_size or int(np.clip(BATCH_ROWS / self.scaling_.steps, 4, 32))

    def _errors(self, network: nn.Module, paths: Any, targets: Any, cases: np.ndarray) -> Tensor:
        """The squared error of each known target of these cases."""
        truth = padded_batch(targets, cases)
        return (self._outputs(network, paths, cases) - truth)[~truth.isnan()].square()

    def _train(
        self,
        network: nn.Module,
        paths: list[np.ndarray],
        used: dict[int, np.ndarray],
        held: dict[int, np.ndarray],
        seed: int,
        advance: Callable[..., None],
    ) -> float:
        """Leave the network at its least held-out error, and return that."""
        options, size = self.options_, self._batch_size()
        cases, batches = np.array(list(used)), math.ceil(len(used) / size)
        epochs = options.epochs or max(20, math.ceil(UPDATES / batches))
        rng, dropout = np.random.default_rng(seed), options.dropout
        if dropout is None:
            dropout = float(np.mean([np.isnan(paths[case][:, 1:]).mean() for case in cases])) / 2
        groups: list[dict[str, Any]] = [
            {"params": [p for p in network.parameters() if p.ndim > 1]},
            {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0},
        ]
        optimizer = torch.optim.AdamW(
            groups,
            options.learning_rate,
            (0.9, 0.99),
            weight_decay=options.weight_decay,
            fused=True,
        )

        def clip(*_: Any) -> None:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)

        def loss(chosen: np.ndarray) -> Tensor:
            thinned = {case: _thinned(paths[case], dropout, rng) for case in cases[chosen]}
            return self._errors(network, thinned, used, cases[chosen]).mean()

        @torch.no_grad()
        def held_error() -> float:
            parts = np.array_split(list(held), math.ceil(len(held) / size))
            errors = [self._errors(network, paths, held, part) for part in parts]
            return torch.cat(errors).mean().item()

        optimizer.register_step_pre_hook(clip)
        checks = set(np.linspace(0, epochs * batches, CHECKS + 1).round()) if held else set()
        best, least, waited = network.state_dict(), math.inf, 0
        losses = descend(optimizer, loss, len(cases), epochs, size, seed, True, advance)
        for update, value in enumerate(losses, 1):
            if not math.isfinite(value):
                raise InputError("the training diverged: lower learning_rate")
            if update not in checks:
                continue
            error, waited = held_error(), waited + 1
            if error < least:
                best, least, waited = copy.deepcopy(network.state_dict()), error, 0
            if waited == PATIENCE:
                break
        network.load_state_dict(best)
        return least

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load` and ``twiqrnn predict``."""
        check_is_fitted(self, "members_")
        body = {
            "options": self.options_.model_dump(mode="json"),
            "scaling": self.scaling_.model_dump(mode="json"),
            "targets": self.targets_.model_dump(mode="json"),
            "layout": self.layout_.model_dump(mode="json", exclude_defaults=True),
            "target_names": self.target_names_,
            "validation_error": self.validation_error_,
            "weights": [stored_weights(member) for member in self.members_],
        }
        write_document(path, KIND, body)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved regressor. No code in the file is run."""
        saved = validated(_Saved, read_document(path, KIND), f"{path} is damaged")
        self = cls(**dict(saved.options))
        self.options_, self.scaling_, self.targets_ = saved.options, saved.scaling, saved.targets
        self.layout_, self.validation_error_ = saved.layout, saved.validation_error
        self.target_names_ = saved.target_names
        try:
            if len(saved.target_names) != len(saved.targets.mean):
                raise ValueError("its targets and their names differ in number")
            if any(len(one.mean) != len(one.scale) for one in (saved.scaling, saved.targets)):
                raise ValueError("its means and scales differ in number")
            self.members_ = []
            for _, weights in zip(range(saved.options.members), saved.weights, strict=True):
                self.members_.append(member := self._network(seed=0).double().eval())
                restore_weights(member, weights)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        return self


def _thinned(path: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """With up to twice this share of its values hidden, so that some cases stay nearly whole."""
    hidden = rng.random(path.shape) < 2 * share * rng.random()
    hidden[:, 0] = False
    return np.where(hidden, np.nan, path)
