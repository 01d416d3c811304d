"""What windows would give on a chip on average, from the noisy engine. Nothing is submitted."""

from collections import defaultdict

import numpy as np

from twiqrnn.backends.devices.quote import Quote
from twiqrnn.backends.exact import read_share
from twiqrnn.backends.noise.chip_noise import Noise
from twiqrnn.backends.noise.line_choice import noisy_chip
from twiqrnn.backends.request import Request
from twiqrnn.backends.result import Result
from twiqrnn.backends.running import run
from twiqrnn.chip.windows import Measured, Windows
from twiqrnn_devices.compiling.saved_backend import calibration_of


def expectation(windows: Windows, quote: Quote) -> Measured:
    """The mean of ``windows.run()`` and its standard errors.

    Each window goes through the mean of the lines that ``quote`` gives it.
    """
    cell, theta, x, rate, gating, readout = windows.arguments
    backend, request = noisy_chip(windows.backend), Request(*windows.arguments)
    snapshot, rows_on = calibration_of(quote.seating.chip), defaultdict(list)
    for row, shares in enumerate(quote.shares):
        rows_on[tuple(sorted(shares or quote.cost.lines[:1]))].append(row)
    outcomes = request.n_outcomes
    probs, misreads = np.empty((*rate.shape, outcomes)), np.empty((len(x), outcomes, outcomes))
    for lines, rows in rows_on.items():
        noise = Noise.on(snapshot, lines, backend)
        probs[rows] = run(cell, theta, x[rows], rate[rows], gating, readout, noise=noise).probs
        misreads[rows] = noise.misreads(cell)
    samples = (backend.shots or 0) * read_share(request, request.schedule)
    result = Result(probs, samples=samples, lines=list(quote.cost.lines))
    return windows.measured(result.mitigated(misreads if backend.config.mitigation else None))
