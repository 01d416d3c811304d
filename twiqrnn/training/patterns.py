"""Sampled gate patterns: drawing them, running them, and the log-derivative estimator."""

import os
from typing import Any

import numpy as np
import torch

from twiqrnn.backends.running import run
from twiqrnn.circuits.config import DeviceConfig, device_config
from twiqrnn.gating import clock_counts, draw_counts
from twiqrnn.models.network import Network

MAX_PATTERNS = 10**6


def config_of(options: dict[str, Any]) -> DeviceConfig | None:
    """The config of the device in a run's options, or ``None`` for a PennyLane device."""
    device = options.get("device", "exact")
    return device_config(device) if isinstance(device, str | os.PathLike | DeviceConfig) else None


def is_exact(options: dict[str, Any]) -> bool:
    """Whether a run with these options is on the exact engine, with no shots."""
    config = config_of(options)
    return bool(config and config.device == "exact" and not config.shots_or(options.get("shots")))


def draw_patterns(gating: str, rate: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Numbers of applications ``(n, batch, steps)``; only one pattern if nothing is random."""
    if gating == "clock":
        return clock_counts(np.ascontiguousarray(rate), np.zeros(len(rate)))[0][None]
    random = gating == "poisson" or (rate % 1).any()
    return draw_counts(gating, rate, n if random else 1, rng).swapaxes(0, 1).astype(np.int64)


def pattern_probs(
    model: Network,
    x: torch.Tensor,
    counts: np.ndarray,
    wanted: torch.Tensor,
    options: dict[str, Any],
) -> tuple[torch.Tensor, np.ndarray | None]:
    """Probabilities ``(patterns, batch, steps, outcomes)``, and the shots behind each, if any.

    Outside the exact engine, ``probe`` takes one more circuit for each ``wanted`` step that a
    pattern skips: the pattern up to that step, then one application.
    """
    steps = counts.shape[2]
    rates, rows = counts.reshape(-1, steps), np.tile(np.arange(len(x)), len(counts))
    source = np.repeat(np.arange(len(rates))[:, None], steps, 1)  # The circuit read at each step.
    readout = model.readout
    if readout == "probe" and not is_exact(options):
        pattern, step = ((rates == 0) & wanted.numpy()[rows]).nonzero()
        offset = np.arange(steps) - step[:, None]
        source[pattern, step] = len(rates) + np.arange(len(step))
        rates = np.concatenate([rates, np.where(offset < 0, rates[pattern], offset == 0)])
        rows, readout = np.concatenate([rows, rows[pattern]]), "hold"
    gating = "clock" if readout == "hold" else "bernoulli"
    result = run(
        model.cell, model.theta, x[rows], rates, gating, readout, **model.with_noise(options)
    )
    read = source.reshape(counts.shape), np.arange(steps)
    return result.probs.cpu()[read], None if result.samples is None else result.samples[read]


def score_surrogate(
    model: Network, rate: torch.Tensor, counts: np.ndarray, terms: torch.Tensor
) -> torch.Tensor:
    """mean Σ_t (L_t - baseline) log q(N_t), whose gradient is unbiased for that of E[loss].

    L_t is the part of the loss that N_t can affect, and the baseline is its mean over the other
    patterns. Both only take variance away.
    """
    n = len(counts)
    if n == 1:
        return 0 * rate.sum()
    to_come = terms.flip(2).cumsum(2).flip(2) - terms * (model.readout == "probe")
    advantage = (to_come - to_come.mean(0)) / (n - 1)
    applied = torch.from_numpy(counts)
    if model.gating == "bernoulli":
        log_chance = torch.where(applied > 0, rate, 1 - rate).log()
    else:
        log_chance = applied * torch.where(applied > 0, rate, 1).log() - rate
    return (advantage * log_chance).sum()
