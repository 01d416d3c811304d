"""L-BFGS on the logarithm of a loss."""

from collections.abc import Callable, Iterable

import numpy as np
import scipy.optimize
import torch

from twiqrnn.engine.threads import serial_blas
from twiqrnn.training.checkpoints import Callback, Journal
from twiqrnn.training.flat import Flat

MAX_ITERATIONS = 10**7
_FLOOR = 1e-14  # Keeps the logarithm finite at a perfect fit.
_CEILING = 1e100  # Stands in for an infinite loss, from which the line search then backs away.


def minimise(
    loss: Callable[[], torch.Tensor],
    parameters: Iterable[torch.Tensor],
    iterations: int,
    callback: Callback | None = None,
    journal: Journal | None = None,
) -> float:
    """Minimise a non-negative ``loss()`` in place, and return its final value.

    Working on the logarithm keeps the steps and the stopping rule alike at every scale of loss.
    ``callback(iteration, loss)`` follows each iteration, and may raise ``StopIteration``.
    Evaluations go through ``journal``, if there is one.
    """
    flat, done = Flat(parameters), 0

    def measure() -> np.ndarray:
        value = torch.log(loss().clamp(max=_CEILING) + _FLOOR)
        return np.append(flat.gradient(value), value.item())

    def evaluate(values: np.ndarray) -> tuple[float, np.ndarray]:
        flat.values = values
        result = measure() if journal is None else journal.recall(measure)
        return result[-1], result[:-1]

    def report(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        nonlocal done
        done += 1
        if callback is not None:
            callback(done, float(np.exp(intermediate_result.fun)))

    options = {"maxiter": iterations, "maxfun": 2 * iterations + 20, "maxcor": 50, "ftol": 1e-8}
    with torch.enable_grad(), serial_blas():
        found = scipy.optimize.minimize(
            evaluate, flat.values, jac=True, method="L-BFGS-B", callback=report, options=options
        )
    flat.values = found.x
    return float(np.exp(found.fun))
