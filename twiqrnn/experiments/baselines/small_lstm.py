"""The TWI-QRNN paper's classical benchmark (section 5.2.3)."""

import numpy as np
import torch

from twiqrnn.experiments.baselines.networks import seeded


class SmallLSTM(torch.nn.Module):
    """One LSTM unit and a dense layer: 12 + 2 parameters, as each gate has a single bias."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        with seeded(seed):
            self.unit = torch.nn.LSTM(1, 1, batch_first=True, dtype=torch.float32)
            self.dense = torch.nn.Linear(1, 1, dtype=torch.float32)
        self.unit.get_parameter("bias_hh_l0").requires_grad_(False).zero_()

    def forward(self, x: object) -> torch.Tensor:
        """Predictions ``(batch, steps)`` for ``x`` ``(batch, steps, 1)``."""
        return self.dense(self.unit(torch.as_tensor(x, dtype=torch.float32))[0])[..., 0].double()

    def loss(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> torch.Tensor:
        """The weighted mean squared error. ``y`` and ``weight`` are ``(batch, steps)``."""
        shares = torch.from_numpy(weight / weight.sum())
        return (shares * (self(x) - torch.from_numpy(y)) ** 2).sum()
