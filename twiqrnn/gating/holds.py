"""Find out from a series whether its values are held, and learn the gate that skips the holds."""

import numpy as np
import scipy.special

from twiqrnn.gating.learnt import ChangeGate

MIN_HELD = 0.25  # The share of held steps below which a gate has too little to skip.
FALSE_ALARMS = (1e-3, 1e-5)  # Chances that noise alone opens a gate, per held step.
_EXACT = 1e-9
_MIN_CHANGES = 20
_MAX_CHANGES = 20_000
_MIN_SPREAD = 20  # The 98th over the 25th percentile of |change|: 7 if normal, 14 if Laplace.
_MAX_CORRELATION = -0.25  # Successive changes of white noise around a level have -1/2.


def _quietest(squared: np.ndarray, features: int) -> tuple[float, float]:
    """Share and variance of the narrowest of three centred normals, fitted to changes by EM."""
    variances = np.quantile(squared, [0.3, 0.9, 0.98]) / features
    shares = np.array([0.6, 0.3, 0.1])
    for _ in range(40):
        log_density = -squared[:, None] / (2 * variances) - features / 2 * np.log(variances)
        belongs = scipy.special.softmax(np.log(shares) + log_density, 1) + 1e-12
        shares = belongs.mean(0)
        variances = squared @ belongs / (features * belongs.sum(0))
    return shares[variances.argmin()], variances.min()


def _noise_thresholds(changes: np.ndarray) -> list[float]:
    """Thresholds above the sensor's noise, if the small changes are noise around held levels."""
    squared, features = (changes**2).sum(1), changes.shape[1]
    low, high = np.quantile(squared, [0.25, 0.98])
    if high < _MIN_SPREAD**2 * low:
        return []
    share, variance = _quietest(squared[squared > 0], features)
    quiet = squared < variance * scipy.special.chdtri(features, 0.01)
    pairs = np.flatnonzero(quiet[1:] & quiet[:-1])
    if share < MIN_HELD or len(pairs) < _MIN_CHANGES:
        return []
    if (changes[pairs] * changes[pairs + 1]).sum() >= _MAX_CORRELATION * squared[pairs].sum():
        return []
    return np.sqrt(variance * scipy.special.chdtri(features, FALSE_ALARMS)).tolist()


def hold_gates(x: np.ndarray, training: np.ndarray | None = None) -> list[ChangeGate]:
    """Hard gates that open only on new samples, or none if nothing suggests held values.

    The thresholds are learnt from the input's changes alone, and not from how long the holds
    last, so they serve for holds of any length. Let validation choose among the gates and no
    gate. Use them with ``gating="clock"``, under which a skipped step costs nothing.

    Args:
        x: Inputs, ``(batch, steps, features)``.
        training: The steps that may be looked at, ``(batch, steps)``. By default, all.

    Examples:
        >>> import numpy as np
        >>> from twiqrnn.gating.holds import hold_gates
        >>> x = np.sin(np.arange(50.0))[None, :, None]
        >>> len(hold_gates(x)), len(hold_gates(x.repeat(3, axis=1)))
        (0, 1)
    """
    seen = np.ones(x.shape[:2], bool) if training is None else np.asarray(training, bool)
    batch, step = (index[-_MAX_CHANGES:] for index in (seen[:, 1:] & seen[:, :-1]).nonzero())
    changes = x[batch, step + 1] - x[batch, step]
    moved = np.linalg.norm(changes, axis=1) > _EXACT
    if len(changes) < _MIN_CHANGES or not moved.any():
        return []
    thresholds = [_EXACT] if 1 - moved.mean() >= MIN_HELD else []
    thresholds += _noise_thresholds(changes)  # Rounded noise has exact repeats too.
    return [ChangeGate(x.shape[2], threshold, hard=True) for threshold in thresholds]
