"""What windows would cost on a chip, and what they would give on average. Nothing is submitted."""

from collections import defaultdict

import numpy as np

from twiqrnn.backends.noise.profile import Noise, check_followed
from twiqrnn.backends.result import Result
from twiqrnn.backends.running import run
from twiqrnn.chip.windows import Measured, Windows
from twiqrnn.circuits.config import device_config
from twiqrnn.circuits.estimates import Quote, estimate
from twiqrnn_devices.compiling.calibration import Calibration


def price(windows: Windows, seed: int | None = None) -> Quote:
    """The circuits and the QPU seconds of ``windows.run(seed)``."""
    return estimate(*windows.arguments, seed=seed)


def expectation(windows: Windows, quote: Quote) -> Measured:
    """The mean of ``windows.run()`` and its standard errors, from the noisy engine.

    Each window goes through the mean of the lines that ``quote`` gives it.
    """
    cell, theta, x, rate, gating, readout, device, shots = windows.arguments
    config = device_config(device)
    check_followed(config)
    snapshot, rows_on = Calibration.taken(quote.seating.chip), defaultdict(list)
    for row, shares in enumerate(quote.shares):
        rows_on[tuple(sorted(shares or quote.cost.lines[:1]))].append(row)
    outcomes = 2**cell.n_output
    probs, misreads = np.empty((*rate.shape, outcomes)), np.empty((len(x), outcomes, outcomes))
    for lines, rows in rows_on.items():
        noise = Noise.on(snapshot, lines, config)
        probs[rows] = run(cell, theta, x[rows], rate[rows], gating, readout, noise=noise).probs
        misreads[rows] = noise.misreads(cell)
    samples = (config.shots_or(shots) or 0) * (rate if readout == "probe" else np.ones_like(rate))
    result = Result(probs, samples=samples, lines=list(quote.cost.lines))
    return windows.measured(result.mitigated(misreads if config.mitigation else None))
