"""Gates with parameters to train: the paper's RNN, and one that watches the input move."""

import math
from typing import Any

import numpy as np
import torch

from twiqrnn.arrays import to_numpy
from twiqrnn.compiling import compiler
from twiqrnn.derivatives import FirstOrder
from twiqrnn.errors import InputError, checked_count
from twiqrnn.gating.gates import Gate, RatesAndState, positive

_MAX_FEATURES = 10**4
_TINY = 1e-300
SHARPNESS = 4.0


def _parameter(values: float | np.ndarray) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.tensor(values, dtype=torch.float64))


class RNNGate(Gate):
    """The gate of Nikoloska et al., eqs. 14-16. It sees the input's value alone.

    α_t = σ(W_x x_t + W_h h_t + b), with h_t = tanh(W_x^h x_t + W_h^h h_{t-1} + b^h) and h_0 = 0.

    Args:
        n_features: Length of x_t.
        hidden: Length of h_t. The paper's is 1, which makes four weights and two biases.
        seed: Seed of the initial weights, which are uniform in ±1/√hidden.

    Attributes:
        inward: ``[W_x^h, b^h]``, of shape ``(hidden, n_features + 1)``.
        recurrent: W_h^h, of shape ``(hidden, hidden)``.
        outward: ``[W_x, b, W_h]``, of shape ``(n_features + 1 + hidden,)``.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> gate = twiqrnn.RNNGate()
        >>> sum(weights.numel() for weights in gate.parameters())
        6
        >>> twiqrnn.QRNN(gate=gate).rates(np.zeros((2, 5, 1))).shape
        torch.Size([2, 5])
    """

    kind = "rnn"
    settings = ("n_features", "hidden")

    def __init__(
        self, n_features: int = 1, hidden: int = 1, seed: int | np.random.Generator | None = 0
    ) -> None:
        super().__init__()
        self.n_features = checked_count("n_features", n_features, _MAX_FEATURES)
        self.hidden = self.state_size = checked_count("hidden", hidden, 1000)
        rng, bound = np.random.default_rng(seed), hidden**-0.5
        self.inward = _parameter(rng.uniform(-bound, bound, (hidden, n_features + 1)))
        self.recurrent = _parameter(rng.uniform(-bound, bound, (hidden, hidden)))
        self.outward = _parameter(rng.uniform(-bound, bound, n_features + 1 + hidden))

    def advance(self, x: torch.Tensor, dt: torch.Tensor, state: torch.Tensor) -> RatesAndState:
        x = torch.nn.functional.pad(x, (0, 1), value=1.0)
        h = _Tanh.apply(x @ self.inward.T, self.recurrent, state)
        return torch.sigmoid(torch.cat([x, h], 2) @ self.outward), h[:, -1]


@compiler()
def _recur(drive: np.ndarray, weights: np.ndarray, first: np.ndarray) -> np.ndarray:
    h = np.empty_like(drive)
    for b in range(h.shape[0]):
        for t in range(h.shape[1]):
            before = h[b, t - 1] if t else first[b]
            for i in range(h.shape[2]):
                total = drive[b, t, i]
                for j in range(h.shape[2]):
                    total += weights[i, j] * before[j]
                h[b, t, i] = math.tanh(total)
    return h


@compiler()
def _recur_adjoint(d_h: np.ndarray, weights: np.ndarray, h: np.ndarray) -> np.ndarray:
    d_drive = d_h.copy()
    for b in range(h.shape[0]):
        for t in range(h.shape[1] - 1, -1, -1):
            for i in range(h.shape[2]):
                d_drive[b, t, i] *= 1 - h[b, t, i] ** 2
                for j in range(h.shape[2] if t else 0):
                    d_drive[b, t - 1, j] += weights[i, j] * d_drive[b, t, i]
    return d_drive


class _Tanh(FirstOrder):
    """h_t = tanh(drive_t + weights h_{t-1}). In torch, this loop would outlast the engine's."""

    @staticmethod
    def forward(ctx: Any, *tensors: torch.Tensor) -> torch.Tensor:
        h = torch.from_numpy(_recur(*(to_numpy(tensor.contiguous()) for tensor in tensors)))
        ctx.save_for_backward(*tensors[1:], h)
        return h

    @staticmethod
    def backward(ctx: Any, d_h: torch.Tensor) -> tuple[torch.Tensor, ...]:
        weights, first, h = ctx.saved_tensors
        arrays = (to_numpy(tensor.contiguous()) for tensor in (d_h, weights, h))
        d_drive = torch.from_numpy(_recur_adjoint(*arrays))
        before = torch.cat([first[:, None], h[:, :-1]], 1)
        return d_drive, d_drive.flatten(0, 1).T @ before.flatten(0, 1), d_drive[:, 0] @ weights


@compiler()
def _departures(x: np.ndarray, threshold: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Which steps leave the held level. ``state``, the level and its rows, advances in place."""
    left = np.zeros(threshold.shape)
    for b in range(x.shape[0]):
        level = state[b]
        for t in range(x.shape[1]):
            distance = 0.0
            for k in range(x.shape[2]):
                distance += (x[b, t, k] - level[k]) ** 2
            if level[-1] == 0 or math.sqrt(distance) > threshold[b, t]:
                left[b, t], level[:] = 1, 0
            level[-1] += 1
            for k in range(x.shape[2]):
                level[k] += (x[b, t, k] - level[k]) / level[-1]
    return left


class ChangeGate(Gate):
    """A learnt gate that tells a new sample from a held one, whatever the length of the holds.

    α_t = Δt^γ [still (1 - m_t) + moved m_t], where m_t = d_t^k / (d_t^k + τ_t^k) says whether the
    input moved: d_t = ‖x_t - x_{t-1}‖ against the threshold τ_t = threshold · exp(v · x_t). The
    first step counts as moved. All of threshold, k, v, γ, still and moved are trained. As m_t is
    exactly 0 on a repeat, nothing leaks through a hold while ``still`` is 0.

    Args:
        n_features: Length of x_t.
        threshold: The change at which the gate is half open, in the units of x.
        sharpness: k. At 1 the rate follows the distance travelled; a large k makes a switch.
        still: The rate of an input that stays put, from 0 to 1. Exactly 0 or 1 stays fixed.
        moved: The rate of an input that moves, likewise.
        hard: See ``harden``.
        cap: The largest rate.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> held = np.array([0.1, 0.1, 0.1, 0.7, 0.7])[None, :, None]
        >>> twiqrnn.QRNN(gate=twiqrnn.ChangeGate(hard=True)).rates(held).tolist()
        [[1.0, 0.0, 0.0, 1.0, 0.0]]
    """

    kind = "change"
    settings = ("n_features", "hard", "cap")

    def __init__(
        self,
        n_features: int = 1,
        threshold: float = 0.01,
        sharpness: float = SHARPNESS,
        still: float = 0.0,
        moved: float = 1.0,
        hard: bool = False,
        cap: float | None = 1.0,
    ) -> None:
        super().__init__(cap)
        self.n_features = checked_count("n_features", n_features, _MAX_FEATURES)
        self.state_size = n_features + 1
        if not (0 <= still <= 1 and 0 <= moved <= 1):
            raise InputError(f"still and moved must lie in [0, 1], got {still} and {moved}")
        if hard and (sharpness != SHARPNESS or still % 1 or moved % 1):
            raise InputError("a hard gate is a switch: no sharpness, and still and moved of 0 or 1")
        self.log_threshold = _parameter(math.log(positive("threshold", threshold)))
        self.log_sharpness = _parameter(math.log(positive("sharpness", sharpness)))
        self.value_slope = _parameter(np.zeros(n_features))
        self.time_power = _parameter(0.0)
        self.level_angles = _parameter(np.arcsin(np.sqrt([still, moved])))
        self.hard = False
        if hard:
            self.harden()

    @property
    def threshold(self) -> float:
        """The change at which the gate is half open, where the input is 0."""
        return self.log_threshold.exp().item()

    @property
    def levels(self) -> torch.Tensor:
        """The rates ``still`` and ``moved``."""
        return self.level_angles.sin() ** 2

    def harden(self) -> "ChangeGate":
        """Make the gate a switch, in place, and stop training it. Train the angles again after.

        ``still`` and ``moved`` are rounded to 0 or 1, and m_t = [d_t > τ_t]. The distance d_t is
        then taken from the mean of the rows since the last move, which averages sensor noise
        away and notices a slow drift.
        """
        self.level_angles.data = self.levels.detach().round() * math.pi / 2
        self.hard = True
        return self.requires_grad_(False)

    def advance(self, x: torch.Tensor, dt: torch.Tensor, state: torch.Tensor) -> RatesAndState:
        log_threshold = self.log_threshold + x @ self.value_slope
        if self.hard:
            state = state.detach().clone(memory_format=torch.contiguous_format)
            arrays = x.contiguous(), log_threshold.exp().contiguous(), state
            m = torch.from_numpy(_departures(*map(to_numpy, arrays)))
        else:
            squared = (torch.diff(x, dim=1, prepend=state[:, None, :-1]) ** 2).sum(2)
            excess = squared.clamp(min=_TINY).log() / 2 - log_threshold
            m = torch.sigmoid(self.log_sharpness.clamp(max=20).exp() * excess) * (squared > 0)
            m = torch.cat([torch.where(state[:, -1:] == 0, 1.0, m[:, :1]), m[:, 1:]], 1)
            state = torch.nn.functional.pad(x[:, -1], (0, 1), value=1.0)
        still, moved = self.levels
        stretch = (self.time_power * dt.clamp(min=_TINY).log()).clamp(max=20).exp()
        return stretch * (still * (1 - m) + moved * m), state
