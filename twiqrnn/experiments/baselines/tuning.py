"""One search for every baseline, so that each gets the same number of trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch

from twiqrnn.errors import InputError, checked_choice, checked_count
from twiqrnn.experiments.baselines import esn, gated


@dataclass(frozen=True)
class Baseline:
    """A classical model, as the search sees it.

    Attributes:
        space: The range of each setting, searched on a log scale.
        first_trials: Settings that suit the usual kinds of task. A few random draws miss them.
        fit: Takes the sequences end to end: inputs, targets, the first step of each step's
            sequence, the training mask, settings and a seed.
    """

    space: dict[str, tuple[float, float]]
    first_trials: list[dict[str, float]]
    fit: Callable[..., np.ndarray]


BASELINES = {
    "esn": Baseline(esn.SPACE, esn.FIRST_TRIALS, esn.fit),
    "gru": Baseline(gated.SPACE, gated.FIRST_TRIALS, partial(gated.fit, torch.nn.GRU)),
    "lstm": Baseline(gated.SPACE, gated.FIRST_TRIALS, partial(gated.fit, torch.nn.LSTM)),
}
MAX_TRIALS = 1_000
Arrays = Sequence[np.ndarray]


@dataclass(frozen=True)
class _Sequences:
    """Sequences end to end. ``starts`` holds the first step of each step's own sequence."""

    name: str
    x: np.ndarray
    y: np.ndarray
    anchor: np.ndarray
    starts: np.ndarray
    seed: int

    def only(self, steps: np.ndarray) -> "_Sequences":
        """The same with each sequence cut to its first steps, which ``steps`` marks."""
        starts = (np.cumsum(steps) - 1)[self.starts[steps]]
        return replace(
            self, x=self.x[steps], y=self.y[steps], anchor=self.anchor[steps], starts=starts
        )

    def predict(self, train: np.ndarray, settings: dict[str, float], changes: bool) -> np.ndarray:
        """``(variants, steps)`` predictions of a model scaled and trained on ``train`` alone."""
        held = pd.DataFrame(self.x).groupby(self.starts).ffill()
        x = (held.groupby(self.starts).diff() if changes else held).to_numpy()
        seen = pd.DataFrame(x[train])
        x = np.nan_to_num((x - seen.mean().to_numpy()) / seen.std().replace(0, 1).to_numpy())
        base = self.anchor if changes else np.zeros_like(self.y)
        y = self.y - base
        train = train & np.isfinite(y)
        mean, scale = y[train].mean(), y[train].std() or 1.0
        fit = BASELINES[self.name].fit
        fitted = fit(x, (y - mean) / scale, self.starts, train, settings, self.seed)
        return base + mean + scale * fitted


def _nearby(
    settings: dict[str, float], space: dict[str, tuple[float, float]], rng: np.random.Generator
) -> dict[str, float]:
    """A random step from these settings, of about a fifth of each range."""
    return {
        key: float(np.clip(settings[key] * (high / low) ** rng.normal(0, 0.2), low, high))
        for key, (low, high) in space.items()
    }


def _search(
    sequences: _Sequences, train: np.ndarray, valid: np.ndarray, trials: int
) -> tuple[dict[str, float], bool, int]:
    """The settings, differencing and variant with the least validation error."""
    baseline, rng = BASELINES[sequences.name], np.random.default_rng(sequences.seed)
    views = (False, True) if np.isfinite(sequences.anchor[valid]).all() else (False,)
    openings = list(product(baseline.first_trials, views))
    least, best, variant = np.inf, openings[0], 0
    for trial in range(trials):
        nearby = _nearby(best[0], baseline.space, rng), best[1]
        settings, changes = openings[trial] if trial < len(openings) else nearby
        predicted = sequences.predict(train, settings, changes)
        errors = np.mean((predicted[:, valid] - sequences.y[valid]) ** 2, axis=1)
        if errors.min() < least:
            least, best, variant = errors.min(), (settings, changes), int(errors.argmin())
    if least == np.inf:
        raise InputError(f"none of the {trials} trials of the {sequences.name} gave a finite error")
    return *best, variant


def tuned_predictions(
    name: str,
    xs: Arrays,
    ys: Arrays,
    train: Arrays,
    valid: Arrays,
    trials: int = 20,
    seed: int = 0,
    anchors: Arrays | None = None,
) -> tuple[list[np.ndarray], dict[str, float]]:
    """Tune a classical model on validation steps, and predict every step with it.

    Each trial trains on ``train`` and is scored on ``valid``. The best settings are then trained
    on both. No other step's target is read, and a prediction reads no later input.

    Args:
        name: ``esn`` (the median of five reservoirs of 300 units), ``gru`` or ``lstm``.
        xs: One ``(steps, features)`` array per sequence. A NaN holds the value before it.
        ys: One ``(steps,)`` array per sequence: what to predict at each step, or NaN.
        train: One ``(steps,)`` mask per sequence.
        valid: One ``(steps,)`` mask per sequence.
        trials: How many settings to try.
        seed: For the search and the weights.
        anchors: The latest known target at each step. With them the search may model changes
            instead of levels, as a series with a trend needs.

    Returns:
        Predictions shaped like ``ys``, and the chosen settings.

    Examples:
        >>> import numpy as np
        >>> from twiqrnn.experiments.baselines import tuned_predictions
        >>> wave, step = np.sin(np.arange(201) / 3), np.arange(200)
        >>> x, y = wave[:-1], wave[1:]  # Predict the next value.
        >>> train, valid = step < 120, (step >= 120) & (step < 160)
        >>> (predicted,), chosen = tuned_predictions("esn", [x], [y], [train], [valid], trials=1)
        >>> bool(np.abs(predicted - y)[160:].max() < 0.01)
        True
    """
    checked_choice("name", name, BASELINES)
    checked_count("trials", trials, MAX_TRIALS)
    lengths = [len(y) for y in ys]
    if any([len(part) for part in parts] != lengths for parts in (xs, train, valid, anchors or ys)):
        raise InputError(f"xs, train, valid and anchors must have the lengths of ys, {lengths}")
    y = np.concatenate(ys).astype(float)
    fitted, scored = (np.concatenate(masks) & np.isfinite(y) for masks in (train, valid))
    if fitted.sum() < 2 or not scored.any():
        raise InputError(
            "a baseline needs at least 2 training steps and 1 validation step with a target, "
            f"got {fitted.sum()} and {scored.sum()}"
        )
    firsts = np.cumsum([0, *lengths[:-1]])
    x = np.concatenate(xs).astype(float).reshape(len(y), -1)
    anchor = np.concatenate(anchors) if anchors else np.full_like(y, np.nan)
    sequences = _Sequences(name, x, y, anchor, np.repeat(firsts, lengths), seed)

    # The search has no use for what follows a sequence's last training or validation step.
    parts = np.split(fitted | scored, firsts[1:])
    kept = np.concatenate([np.logical_or.accumulate(part[::-1])[::-1] for part in parts])
    settings, changes, variant = _search(sequences.only(kept), fitted[kept], scored[kept], trials)
    predicted = sequences.predict(fitted | scored, settings, changes)[variant]
    ridge = {"ridge": float(esn.RIDGES[variant])} if name == "esn" else {}
    return np.split(predicted, firsts[1:]), {**settings, **ridge, "changes": changes}
