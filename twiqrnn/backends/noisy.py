"""Answer a request on the exact engine, through a chip's noise."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from twiqrnn.arrays import to_numpy
from twiqrnn.backends.exact import expectation
from twiqrnn.backends.noise.profile import Noise, needs_coin
from twiqrnn.backends.request import Request, Seed
from twiqrnn.backends.result import Result
from twiqrnn.engine.exact import Channel
from twiqrnn.errors import InputError
from twiqrnn.gating.readouts import frequencies_of


def execute(request: Request, noise: Any, seed: Seed, **settings: Any) -> Result:
    """Run ``request``. With shots, each step's are drawn by themselves, so there are no records."""
    r, given = request, {key: value for key, value in settings.items() if value is not None}
    if not isinstance(noise, Noise):
        noise = Noise.of(noise, r.cell, r.x.shape[2], needs_coin(r.gating, r.rate), **given)
    elif given:
        raise InputError(f"{min(given)} cannot change a Noise that is made: give it to Noise.of")
    channel = noise.channel(r.circuit)
    if r.gating == "bernoulli":
        r = replace(r, rate=noise.tossed(r.circuit, r.rate))
    else:
        channel = Channel(channel.tabulate)
    result = expectation(r, channel)
    if r.shots is None:
        return result
    rng, p = np.random.default_rng(seed), to_numpy(result.probs)
    read = rng.binomial(r.shots, to_numpy(r.rate)) if r.readout == "probe" else r.shots
    frequencies, samples = frequencies_of(
        rng.multinomial(read, p / p.sum(-1, keepdims=True)), r.shots
    )
    probs = torch.from_numpy(frequencies) + (result.probs - result.probs.detach())
    return replace(result, probs=probs, samples=samples)
