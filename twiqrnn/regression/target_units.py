"""Between the forms that ``y`` may take, and one array ``(rows, outputs)`` for each case."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pydantic

from twiqrnn.data.cases import Case
from twiqrnn.errors import InputError, validated
from twiqrnn.schemas import Settings

FEW_CASES = 10


class TargetUnits(Settings):
    """What the training targets say about form and units.

    Attributes:
        per_step: Whether a case has a row of targets for each step, or just one row.
        flat: Whether there was no axis of outputs.
        mean: Of each output.
        scale: Each output's standard deviation, which is zero for a constant.
    """

    per_step: bool
    flat: bool
    mean: tuple[float, ...] = pydantic.Field(min_length=1)
    scale: tuple[pydantic.NonNegativeFloat, ...]

    @classmethod
    def fitted(cls, y: Any, cases: Sequence[Case], per_step: bool | None) -> "TargetUnits":
        """Measure the training targets. Their shape decides ``per_step`` if that is ``None``."""
        items = _items(y, cases)
        if per_step is None:
            pairs = zip(items, cases, strict=True)
            stepwise = all(item.shape == case.values.shape[1:] for item, case in pairs)
            per_step = items[0].ndim > 1 or (stepwise and max(item.size for item in items) > 1)
        known = np.concatenate(_rows(items, cases, per_step))
        if (absent := np.isnan(known).all(axis=0)).any():
            raise InputError(f"y has no value at all for output {absent.argmax()}")
        found = {"mean": np.nanmean(known, 0).tolist(), "scale": np.nanstd(known, 0).tolist()}
        form = {"per_step": per_step, "flat": items[0].ndim == per_step}
        return validated(cls, form | found, "y cannot be scaled")

    def default_names(self) -> tuple[str, ...]:
        """``target``, or ``target_0`` and so on."""
        count = len(self.mean)
        return tuple(f"target_{n}" for n in range(count)) if count > 1 else ("target",)

    def rows(self, y: Any, cases: Sequence[Case]) -> list[np.ndarray]:
        """Each case's ``(rows, outputs)``, in the units of ``y``."""
        rows = _rows(_items(y, cases), cases, self.per_step)
        if rows[0].shape[1] != len(self.mean):
            raise InputError(f"y has {rows[0].shape[1]} outputs, and the model {len(self.mean)}")
        return rows

    def standardised(self, rows: np.ndarray) -> np.ndarray:
        """One case's `rows` in standard deviations from the mean."""
        return (rows - self.mean) / np.where(self.scale, self.scale, 1)

    def restored(self, standardised: Sequence[np.ndarray]) -> Any:
        """The cases' standardised rows as a ``y``: an array if their shapes agree, else a list."""
        items = [(rows * self.scale + self.mean).T for rows in standardised]
        items = [item[0 if self.flat else ...] for item in items]
        if not self.per_step:
            return np.array(items)[..., 0]
        return np.array(items) if len({item.shape for item in items}) == 1 else items


def split(
    targets: Sequence[np.ndarray], per_step: bool, fraction: float, seed: int
) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
    """The rows of targets to train on and those to hold out, each by the place of their case.

    Whole cases are held out, at random. Of a few cases with targets for each step, their ends are.
    """
    cases = [case for case, rows in enumerate(targets) if not np.isnan(rows).all()]
    if per_step and len(cases) < FEW_CASES:
        used, held = {}, {}
        for case in cases:
            known = (~np.isnan(targets[case]).all(axis=1, keepdims=True)).cumsum(axis=0)
            early = known <= math.ceil((1 - fraction) * known[-1, 0])
            used[case] = np.where(early, targets[case], np.nan)
            if not early.all():
                held[case] = np.where(early, np.nan, targets[case])
        return used, held
    order, count = np.random.default_rng(seed).permutation(cases), int(fraction * len(cases))
    used, held = ({n: targets[n] for n in sorted(part)} for part in (order[count:], order[:count]))
    return used, held


def _items(y: Any, cases: Sequence[Case]) -> list[np.ndarray]:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    try:
        given = list(y if isinstance(y, list | tuple) else np.asarray(y))
        if any(map(np.iscomplexobj, given)):
            raise TypeError("they are complex")
        items = [np.asarray(item, dtype=float) for item in given]
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold real numbers for each case: {error}") from None
    if len(items) != len(cases):
        raise InputError(f"y must have targets for each of {len(cases)} cases, got {len(items)}")
    return items


def _rows(items: list[np.ndarray], cases: Sequence[Case], per_step: bool) -> list[np.ndarray]:
    outputs = items[0].shape[:1] if items[0].ndim > per_step else ()
    for item, case in zip(items, cases, strict=True):
        wanted = (*outputs, case.values.shape[1]) if per_step else outputs
        if item.shape != wanted or not item.size:
            form = "([outputs,] steps)" if per_step else "a number or a vector"
            if item.shape[::-1][1:] == wanted[-1:] and per_step:
                raise case.error(f"has targets {item.shape}: transpose them, so steps come last")
            raise case.error(f"needs targets of shape {wanted}, as {form}; got {item.shape}")
        if np.isinf(item).any():
            raise case.error("has an infinite target")
    return [np.atleast_2d(item.T if outputs else item[..., None]) for item in items]
