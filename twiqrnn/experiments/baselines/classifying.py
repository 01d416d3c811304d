"""Classical classifiers of whole sequences, on the same scaled paths that ours read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twiqrnn.classification.descent import descend, epochs_for
from twiqrnn.classification.path_batches import by_length, padded_batch
from twiqrnn.classification.units import CaseUnits, on_even_grid
from twiqrnn.data.cases import Case
from twiqrnn.errors import import_extra
from twiqrnn.experiments.baselines.networks import clip_gradients, seeded
from twiqrnn.nqde.control import straight_control
from twiqrnn.nqde.dynamics import Dynamics, Field, Solver

# The settings that are tried on a validation split, for each data set.
CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "cde": [
        {"hidden": 16, "rate": 0.01, "knots": 16},
        {"hidden": 32, "rate": 0.003, "knots": 16},
        {"hidden": 16, "rate": 0.003, "knots": 40},
    ],
    "gru": [
        {"hidden": 64, "rate": 0.01, "knots": 16},
        {"hidden": 32, "rate": 0.02, "knots": 64},
        {"hidden": 64, "rate": 0.005, "knots": 64},
    ],
    "minirocket": [{"stretch": False}, {"stretch": True}],
    "multirocket": [{"stretch": False}, {"stretch": True}],
}
ROCKETS = {"minirocket": "MiniRocketClassifier", "multirocket": "MultiRocketClassifier"}
UPDATES = 1000
BATCH_SIZE = 32


class NeuralCDE(Dynamics):
    """Kidger et al.'s dz = tanh(MLP(z)) dX, with a linear readout."""

    def __init__(self, channels: int, classes: int, hidden: int) -> None:
        super().__init__()
        self.start, self.readout = nn.Linear(channels, hidden), nn.Linear(hidden, classes)
        self.network = nn.Sequential(
            nn.Linear(hidden, 64), nn.ReLU(), nn.Linear(64, hidden * channels), nn.Tanh()
        )

    def initial(self, start: Tensor) -> Tensor:
        return self.start(start)

    def weights(self) -> list[Tensor]:
        return list(self.network.parameters())

    def field(self, *weights: Tensor) -> Field:
        return lambda z, dx: (self.network(z).view(*z.shape, -1) * dx[:, None]).sum(dim=2)

    def scores(self, x: Tensor) -> Tensor:
        """Class scores of a batch that is padded with NaN."""
        control = straight_control(x, None, None, time_channel=False, base_point=False)
        return self.readout(self(control, Solver())[:, 0])


class GRU(nn.Module):
    """A GRU with a linear readout of its last state and its mean state."""

    def __init__(self, channels: int, classes: int, hidden: int) -> None:
        super().__init__()
        self.network = nn.GRU(channels, hidden, batch_first=True)
        self.readout = nn.Linear(2 * hidden, classes)

    def scores(self, x: Tensor) -> Tensor:
        """Class scores of a batch that is padded with NaN."""
        used = x[..., :1].isfinite()
        states, lengths = self.network(x.nan_to_num(0.0))[0], used.sum(dim=1)
        last = states[range(len(x)), lengths[:, 0] - 1]
        return self.readout(torch.cat([last, (states * used).sum(dim=1) / lengths], dim=1))


def baseline_labels(
    name: str,
    settings: dict[str, Any],
    train: Sequence[Case],
    labels: np.ndarray,
    test: Sequence[Case],
    seed: int,
    *,
    updates: int | None = None,
) -> np.ndarray:
    """Train one of ``CANDIDATES`` with these settings, and label the test cases.

    A network gets ``updates``, which are `UPDATES` by default.
    """
    scaling = CaseUnits.fitted(train)
    classes, codes = np.unique(labels, return_inverse=True)
    known, new = ([scaling.path(case) for case in cases] for cases in (train, test))
    if name in ROCKETS:
        return classes[_rocket(name, known, codes, new, settings["stretch"], seed)]
    known, new = (
        [scaling.coarse(path, settings["knots"]) for path in part] for part in (known, new)
    )
    with seeded(seed):
        network = NeuralCDE if name == "cde" else GRU
        model = network(known[0].shape[1], len(classes), settings["hidden"])
    return classes[_network(model, known, codes, new, settings["rate"], updates or UPDATES, seed)]


def _network(
    model: NeuralCDE | GRU,
    known: list[np.ndarray],
    codes: np.ndarray,
    new: list[np.ndarray],
    rate: float,
    updates: int,
    seed: int,
) -> np.ndarray:
    def loss(cases: np.ndarray) -> Tensor:
        scores = model.scores(padded_batch(known, cases).float())
        return nn.functional.cross_entropy(scores, torch.from_numpy(codes[cases]))

    optimizer = torch.optim.AdamW(model.parameters(), rate)
    clip_gradients(optimizer)
    epochs = epochs_for(updates, len(codes), BATCH_SIZE)
    list(descend(optimizer, loss, len(codes), epochs, BATCH_SIZE, seed, anneal=True))
    predicted = np.empty(len(new), dtype=int)
    with torch.no_grad():
        for cases in by_length(new, 256):
            predicted[cases] = model.scores(padded_batch(new, cases).float()).argmax(dim=1).numpy()
    return predicted


def _rocket(
    name: str,
    known: list[np.ndarray],
    codes: np.ndarray,
    new: list[np.ndarray],
    stretch: bool,
    seed: int,
) -> np.ndarray:
    """aeon's classifier, which needs equal lengths: cases are stretched, or padded with zeros."""
    rockets = import_extra("aeon.classification.convolution_based", "aeon")
    grids = [on_even_grid(path).T for path in (*known, *new)]
    length = max(10, *(grid.shape[1] for grid in grids[: len(known)]))

    def fitted(row: np.ndarray) -> np.ndarray:
        if stretch:
            return np.interp(np.linspace(0, len(row) - 1, length), np.arange(len(row)), row)
        return np.pad(row[:length], (0, max(length - len(row), 0)))

    x = np.array([[fitted(row) for row in grid] for grid in grids], dtype=float)
    model = getattr(rockets, ROCKETS[name])(random_state=seed).fit(x[: len(known)], codes)
    return model.predict(x[len(known) :])
