"""A GRU or an LSTM with a linear readout, trained by Adam on random windows."""

import numpy as np
import torch

from twiqrnn.experiments.baselines.networks import clip_gradients, seeded, update

SPACE = {
    "hidden": (8.0, 64.0),
    "learning_rate": (3e-3, 5e-2),
    "weight_decay": (1e-3, 1.0),
    "updates": (100.0, 2_000.0),
    "window": (24.0, 64.0),
}
# A short run suits a short, noisy series, and weak decay a smooth system. Strong decay over a long
# run can find a rule where the others learn the rows by heart.
FIRST_TRIALS = [
    {"hidden": 16, "learning_rate": 0.01, "weight_decay": 0.1, "updates": 200, "window": 32},
    {"hidden": 32, "learning_rate": 0.02, "weight_decay": 0.01, "updates": 1_000, "window": 48},
    {"hidden": 32, "learning_rate": 0.04, "weight_decay": 0.3, "updates": 1_500, "window": 32},
]
BATCH = 32


def _windows(
    starts: np.ndarray, train: np.ndarray, length: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """``(batch, length)`` steps of windows that end on training steps, and which ones to score.

    A window that starts inside a sequence spends its first third forgetting its blank state.
    """
    ends = rng.choice(np.flatnonzero(train), (BATCH, 1))
    first = np.maximum(ends - length + 1, starts[ends])
    steps = first + np.arange(length)
    warm = (np.arange(length) >= length // 3) | (first == starts[ends])
    inside = np.minimum(steps, ends)
    return inside, warm & (steps <= ends) & train[inside]


def fit(
    layer: type[torch.nn.GRU] | type[torch.nn.LSTM],
    x: np.ndarray,
    y: np.ndarray,
    starts: np.ndarray,
    train: np.ndarray,
    settings: dict[str, float],
    seed: int,
) -> np.ndarray:
    """``(1, steps)`` predictions, from one pass along each whole sequence after training."""
    hidden, updates, window = (round(settings[key]) for key in ("hidden", "updates", "window"))
    with seeded(seed):
        network, readout = layer(x.shape[1], hidden, batch_first=True), torch.nn.Linear(hidden, 1)
    weights = [*network.float().parameters(), *readout.float().parameters()]
    inputs, targets = torch.from_numpy(x).float(), torch.from_numpy(y).float()
    optimiser = torch.optim.AdamW(
        weights, settings["learning_rate"], weight_decay=settings["weight_decay"], fused=True
    )
    rng = np.random.default_rng(seed)

    def loss() -> torch.Tensor:
        steps, scored = _windows(starts, train, window, rng)
        predicted = readout(network(inputs[steps])[0])[..., 0]
        return torch.nn.functional.mse_loss(predicted[scored], targets[steps[scored]])

    clip_gradients(optimiser)
    update(optimiser, loss, updates, anneal=True)
    with torch.no_grad():
        sequences = inputs.tensor_split(np.unique(starts)[1:].tolist())
        return torch.cat([readout(network(one)[0]) for one in sequences]).double().numpy().T
