"""`NQDERegressor` with its defaults, beside a GRU that is tuned for each task.

Run from the repository's root: ``python -m benchmarks.regression [TASK ...]``.
"""

import sys
import time
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.irregular_series import TASKS, cases_of
from benchmarks.timing import print_table
from twiqrnn.nqde.open_path import Position, steps_of
from twiqrnn.regression.regressor import NQDERegressor

SEEDS, TRAIN, TEST = (0, 1, 2), 500, 1000
SIZES = ((64, 1), (128, 1), (32, 2))  # Units and layers.
CHANGES = ({"learning_rate": 0.003}, {"weight_decay": 0.05})


class GRU(nn.Module):
    """Reads each channel's value, latest value, mask and age, and the time since the last row."""

    def __init__(self, channels: int, outputs: int, pooled: bool, units: int, layers: int) -> None:
        super().__init__()
        self.gru, self.pooled = nn.GRU(4 * channels + 1, units, layers, batch_first=True), pooled
        self.head = nn.Sequential(
            nn.Linear(units * (1 + pooled), units), nn.GELU(), nn.Linear(units, outputs)
        )

    def forward(self, x: Tensor, times: Tensor, lengths: Tensor) -> Tensor:
        x = x.to(self.gru.weight_ih_l0.dtype)
        path = steps_of(x, times, lengths, Position.first(len(x), x.shape[2], x.dtype))
        inputs = [path.values, x.nan_to_num(), x.isnan(), path.ages.log1p()]
        inputs.append(path.elapsed[..., None])
        states = self.gru(torch.cat(inputs, dim=2))[0]
        return self.head(torch.cat([states.mean(1), states[:, -1]], 1) if self.pooled else states)


class GRURegressor(NQDERegressor):
    """The same scaling, optimiser, dropout, budget and early stopping, around a GRU."""

    def _network(self, seed: int) -> nn.Module:
        torch.manual_seed(seed)
        shape = len(self.scaling_.mean), len(self.targets_.mean), not self.targets_.per_step
        return GRU(*shape, self.width, self.layers)


def trial(kind: type, name: str, seed: int, **settings: Any) -> tuple[float, ...]:
    """The validation error, the test error, the CPU seconds, and the first member's test error."""
    start = time.process_time()
    model = kind(**settings, random_state=seed).fit(*cases_of(name, TRAIN, seed))
    seconds = time.process_time() - start
    test = cases_of(name, TEST, 100 + seed)
    error, model.members_ = 1 - model.score(*test), model.members_[:1]
    return model.validation_error_, error, seconds, 1 - model.score(*test)


def tuned_gru(name: str) -> tuple[dict[str, Any], list[tuple[float, ...]]]:
    """Choose its size and then try each change, by the first seed's validation error."""
    tried: list[tuple[tuple[float, ...], dict[str, Any]]] = []
    for units, layers in SIZES:
        settings = {"width": units, "layers": layers, "members": 1}
        tried.append((trial(GRURegressor, name, SEEDS[0], **settings), settings))
    for change in CHANGES:
        settings = min(tried)[1] | change
        tried.append((trial(GRURegressor, name, SEEDS[0], **settings), settings))
    first, best = min(tried)
    return best, [first, *(trial(GRURegressor, name, seed, **best) for seed in SEEDS[1:])]


def row(name: str) -> list[str]:
    """Means over the seeds, with the errors' standard deviations."""
    settings, theirs = tuned_gru(name)
    both = np.array([[trial(NQDERegressor, name, seed) for seed in SEEDS], theirs])
    errors, seconds = both[..., 1], both[..., 2].mean(axis=1)
    return [
        name,
        *(f"{one.mean():.4f} ({one.std(ddof=1):.4f})" for one in (both[0, :, 3], *errors)),
        f"{errors[0].mean() / errors[1].mean():.2f}",
        ", ".join(f"{key}={value}" for key, value in settings.items() if key != "members"),
        "{:.0f} and {:.0f}".format(*seconds),
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    header = ["Task", "One member", "NQDERegressor", "GRU", "Ratio", "GRU chosen", "CPU seconds"]
    print_table(header, map(row, sys.argv[1:] or TASKS))
