"""The scores of the bank that a classifier's file of version 1 holds. None is fitted any more.

Each of its qubits is prepared afresh in |0⟩ at every row, takes a Cayley step on each of the eight
segments around that row, and is measured in three bases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from twiqrnn.classification.sequence_classifier import array_of
from twiqrnn.classification.units import on_even_grid

QUBITS = 64  # In a group, which shares a lag and a choice of channels.
MOST_CHANNELS = 16


def bloch_means(x: torch.Tensor, lag: int, generators: torch.Tensor) -> torch.Tensor:
    """⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each qubit, averaged over the rows: ``(3 * qubits,)``.

    Args:
        x: The path on an even grid, ``(rows, channels)``. It rests past its ends.
        lag: Rows in a segment.
        generators: Maps (1, ΔX, mean X) of a segment to a, ``(1 + 2 channels, 3 * qubits)``. The
            step is (1 + i a·σ)⁻¹ (1 - i a·σ).
    """
    lag = min(lag, len(x))
    knots = x[torch.arange(-4 * lag, len(x) + 4 * lag).clamp(0, len(x) - 1)]
    before, after = knots[:-lag], knots[lag:]
    drive = torch.cat([torch.ones_like(after[:, :1]), after - before, (after + before) / 2], dim=1)
    u, v, w = (drive @ generators).chunk(3, dim=1)
    k = 2 / (1 + u * u + v * v + w * w)
    a, b = torch.complex(k - 1, -k * w), torch.complex(k * v, -k * u)  # What |0⟩ becomes.
    for n in (lag, 2 * lag, 4 * lag):
        a, b = a[n:] * a[:-n] - b[n:].conj() * b[:-n], b[n:] * a[:-n] + a[n:].conj() * b[:-n]
    coherence, excited = (a.conj() * b).mean(dim=0), (b.conj() * b).real.mean(dim=0)
    return torch.cat([2 * coherence.real, 2 * coherence.imag, 1 - 2 * excited])


@dataclass(frozen=True, eq=False)
class WindowBank:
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

    def scores(self, paths: Sequence[np.ndarray]) -> np.ndarray:
        """``(cases, classes)``."""
        groups = list(zip(self.lags, self.channels, torch.tensor(self.generators), strict=True))

        def scored(x: torch.Tensor) -> np.ndarray:
            means = [bloch_means(x[:, read], int(lag), each) for lag, read, each in groups]
            return torch.cat(means).numpy() @ self.observable[:-1] + self.observable[-1]

        return np.array([scored(torch.from_numpy(on_even_grid(path))) for path in paths])

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `from_dict`."""
        return {name: array.tolist() for name, array in vars(self).items()}

    @classmethod
    def from_dict(cls, data: dict[str, Any], n_channels: int, n_classes: int) -> "WindowBank":
        """Rebuild a bank, checking every shape."""
        groups, chosen = len(data["lags"]), min(n_channels, MOST_CHANNELS)
        bank = cls(
            array_of(data["lags"], "lags", [groups], np.int64),
            array_of(data["channels"], "channels", [groups, chosen], np.int64),
            array_of(data["generators"], "generators", [groups, 1 + 2 * chosen, 3 * QUBITS]),
            array_of(data["observable"], "observable", [groups * 3 * QUBITS + 1, n_classes], float),
        )
        if bank.lags.min() < 1 or not 0 <= bank.channels.min() <= bank.channels.max() < n_channels:
            raise ValueError("a lag or a channel of the bank is out of range")
        return bank
