"""A bank of single qubits that each watch a sliding window of the path.

A unitary state never forgets, so one state along a whole path is poor at finding a short pattern
wherever it occurs. Here each qubit is prepared afresh in |0⟩ at every position, evolves along the
next eight segments under dz = -i (H₀ dt + Σₖ Hₖ dXₖ + Σₖ Gₖ Xₖ dt) z, and is measured in three
bases. The generators are drawn at random, at the scale of the data; only the observable that
weighs the mean Born probabilities is learnt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from twiqrnn.classification.sequence_classifier import array_of
from twiqrnn.engine.threads import in_parallel
from twiqrnn.nqde.kernels import compiled

QUBITS = 64  # In a group, which shares a lag and a choice of channels.
DOUBLINGS = 3
WINDOW = 2**DOUBLINGS
MOST_CHANNELS = 16
STRETCH = 128  # Windows at a time, to stay in the processor's cache.
_ONE, _TWO = np.float32(1), np.float32(2)


@compiled
def _steps(x: np.ndarray, first: int, lag: int, generators: np.ndarray, out: np.ndarray) -> None:
    """Cayley steps (1 + i a·σ)⁻¹ (1 - i a·σ) as unit quaternions. The path rests past its ends."""
    rows, channels = x.shape
    drive = np.ones((len(out), 1 + 2 * channels), np.float32)
    for s in range(len(out)):
        before = min(max(first + s * lag, 0), rows - 1)
        after = min(max(first + (s + 1) * lag, 0), rows - 1)
        for c in range(channels):
            drive[s, 1 + c] = x[after, c] - x[before, c]
            drive[s, 1 + channels + c] = (x[after, c] + x[before, c]) / _TWO
    axes = np.dot(drive, generators).reshape(len(out), 3, -1)
    for s in range(len(out)):
        for n in range(out.shape[2]):
            u, v, w = axes[s, 0, n], axes[s, 1, n], axes[s, 2, n]
            k = _TWO / (_ONE + u * u + v * v + w * w)
            out[s, 0, n], out[s, 1, n], out[s, 2, n], out[s, 3, n] = k - _ONE, k * u, k * v, k * w


@compiled
def _join(q: np.ndarray, reach: int, out: np.ndarray) -> None:
    """Double every window: out[s] = q[s + reach] q[s]."""
    for s in range(len(out)):
        later, earlier, both = q[s + reach], q[s], out[s]
        for n in range(q.shape[2]):
            a0, a1, a2, a3 = later[0, n], later[1, n], later[2, n], later[3, n]
            b0, b1, b2, b3 = earlier[0, n], earlier[1, n], earlier[2, n], earlier[3, n]
            both[0, n] = a0 * b0 - a1 * b1 - a2 * b2 - a3 * b3
            both[1, n] = a0 * b1 + a1 * b0 + a2 * b3 - a3 * b2
            both[2, n] = a0 * b2 - a1 * b3 + a2 * b0 + a3 * b1
            both[3, n] = a0 * b3 + a1 * b2 - a2 * b1 + a3 * b0


@compiled
def bloch_means(x: np.ndarray, lag: int, generators: np.ndarray) -> np.ndarray:
    """⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each qubit, averaged over a window centred on each row.

    Args:
        x: The path on an even grid, ``(rows, channels)``, float32.
        lag: Rows in a segment.
        generators: Maps (1, ΔX, mean X) of a segment to a, ``(1 + 2 channels, 3 * qubits)``.

    Returns:
        ``(3, qubits)``.
    """
    qubits = generators.shape[1] // 3
    q = np.empty((STRETCH + WINDOW, 4, qubits), np.float32)
    spare, total = np.empty_like(q), np.zeros((3, qubits))
    for phase in range(min(lag, len(x))):
        for centre in range(phase, len(x), STRETCH * lag):
            count = min(STRETCH, (len(x) - centre + lag - 1) // lag) + WINDOW - 1
            _steps(x, centre - WINDOW // 2 * lag, lag, generators, q[:count])
            for doubling in range(DOUBLINGS):
                count -= 2**doubling
                _join(q, 2**doubling, spare[:count])
                q, spare = spare, q
            for s in range(count):
                for n in range(qubits):
                    w, i, j, k = q[s, 0, n], q[s, 1, n], q[s, 2, n], q[s, 3, n]
                    total[0, n] += _TWO * (i * k + w * j)
                    total[1, n] += _TWO * (j * k - w * i)
                    total[2, n] += _ONE - _TWO * (i * i + j * j)
    return total / len(x)


def on_even_grid(path: np.ndarray) -> np.ndarray:
    """The values of a path from `CaseUnits.path` at each whole unit of its time."""
    times, grid = path[:, 0], np.arange(round(path[-1, 0]) + 1)
    if len(grid) == len(times) and np.abs(grid - times).max() < 1e-3:
        return path[:, 1:].astype(np.float32)
    return np.column_stack([np.interp(grid, times, c) for c in path[:, 1:].T]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Bank:
    """Groups of qubits, and the observable that turns their Bloch vectors into class scores.

    Attributes:
        lags: Rows in a segment, ``(groups,)``.
        channels: The channels that each group reads, ``(groups, chosen)``.
        generators: ``(groups, 1 + 2 chosen, 3 * QUBITS)``.
        observable: ``(groups * 3 * QUBITS + 1, classes)``. Its last row is the constant term.
    """

    lags: np.ndarray
    channels: np.ndarray
    generators: np.ndarray
    observable: np.ndarray

    @classmethod
    def fitted(
        cls, paths: Sequence[np.ndarray], targets: np.ndarray, qubits: int, rng: np.random.Generator
    ) -> tuple["Bank", np.ndarray]:
        """Draw a bank, and fit its observable to ``(cases, classes)`` targets by ridge regression.

        Returns:
            The bank, and the scores that each case gets when it is left out of the fit.
        """
        grids = [on_even_grid(path) for path in paths]
        longest = max(1, np.median([len(grid) for grid in grids]) / WINDOW)
        lags = np.geomspace(1, longest + 0.999, -(-qubits // QUBITS)).astype(int)
        width = grids[0].shape[1]
        channels = np.array([rng.permutation(width)[:MOST_CHANNELS] for _ in lags])
        generators = np.array(
            [_draw(grids, lag, chosen, rng) for lag, chosen in zip(lags, channels, strict=True)]
        )
        features = cls(lags, channels, generators, np.empty(0))._features(grids)
        mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-4
        features -= mean
        features /= scale
        ridge = RidgeCV(
            np.logspace(-4, 1, 11) * features.shape[1],
            scoring="neg_mean_squared_error",
            store_cv_results=True,
        ).fit(features, targets)
        held_out = ridge.cv_results_[..., np.flatnonzero(ridge.alphas == ridge.alpha_)[0]]
        weights = ridge.coef_.T / scale[:, None]
        observable = np.vstack([weights, ridge.intercept_ - mean @ weights])
        return cls(lags, channels, generators, observable), held_out

    def scores(self, paths: Sequence[np.ndarray]) -> np.ndarray:
        """``(cases, classes)``: about 1 for a case's own class, and about 0 for the others."""
        features = self._features([on_even_grid(path) for path in paths])
        return features @ self.observable[:-1] + self.observable[-1]

    def _features(self, grids: Sequence[np.ndarray]) -> np.ndarray:
        features = np.empty((len(grids), len(self.lags), 3, QUBITS))
        generators = self.generators.copy()  # A read-only array would be compiled for again.

        def work(start: int, stop: int) -> None:
            for case, group in np.ndindex(stop - start, len(self.lags)):
                x = grids[start + case].take(self.channels[group], axis=1)
                features[start + case, group] = bloch_means(x, self.lags[group], generators[group])

        in_parallel(work, len(grids), 20 * features[0].size * sum(map(len, grids)))
        return features.reshape(len(grids), -1)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `from_dict`."""
        return {name: array.tolist() for name, array in vars(self).items()}

    @classmethod
    def from_dict(cls, data: dict[str, Any], n_channels: int, n_classes: int) -> "Bank":
        """Rebuild a bank, checking every shape that the compiled loops rely on."""
        groups, chosen = len(data["lags"]), min(n_channels, MOST_CHANNELS)
        bank = cls(
            array_of(data["lags"], "lags", [groups], np.int64),
            array_of(data["channels"], "channels", [groups, chosen], np.int64),
            array_of(data["generators"], "generators", [groups, 1 + 2 * chosen, 3 * QUBITS]),
            array_of(data["observable"], "observable", [groups * 3 * QUBITS + 1, n_classes], float),
        )
        if not (1 <= bank.lags.min() <= bank.lags.max() < 2**31) or not (
            0 <= bank.channels.min() <= bank.channels.max() < n_channels
        ):
            raise ValueError("a lag or a channel of the bank is out of range")
        return bank


def _draw(
    grids: Sequence[np.ndarray], lag: int, channels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One group's generators. Each qubit is scaled to the increments of one training case."""
    width = len(channels)
    examples = [grids[case][:, channels] for case in rng.integers(len(grids), size=QUBITS)]
    lagged = [x[np.minimum(np.arange(len(x)) + lag, len(x) - 1)] - x for x in examples]
    sizes = np.array([np.abs(change).mean(axis=0) for change in lagged]).T
    sizes = sizes + 0.01 * sizes.mean(axis=1, keepdims=True)
    sizes[sizes < 1e-6] = 1
    heard = np.floor((width + 1) ** rng.random(QUBITS))
    strength = np.exp(rng.uniform(np.log(0.15), np.log(2), QUBITS)) / np.sqrt(heard)
    strength = strength * (rng.random((width, QUBITS)).argsort(axis=0) < heard)
    sees_level = rng.random(QUBITS) < 0.8
    scales = np.vstack([np.full(QUBITS, 0.15), 0.2 * strength / sizes, 0.4 * strength * sees_level])
    generators = scales[:, None] * rng.standard_normal((1 + 2 * width, 3, QUBITS))
    generators[0, 2] = np.tan(rng.uniform(0, np.pi / 4, QUBITS))  # Every frequency of precession.
    return generators.reshape(len(generators), -1).astype(np.float32)
