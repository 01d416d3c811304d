"""Train one model: L-BFGS on its angles and gate, with the head solved inside the loss."""

from dataclasses import dataclass
from typing import Any

import torch

from twiqrnn.arrays import to_tensor
from twiqrnn.errors import InputError, checked_count
from twiqrnn.models.head import DEFAULT_RIDGE, DEFAULT_SHOTS, HeadProblem
from twiqrnn.models.qrnn import QRNN
from twiqrnn.training.journal import Callback, FilePath, Journal, fingerprint
from twiqrnn.training.lbfgs import MAX_ITERATIONS, minimise
from twiqrnn.training.patterns import is_exact


@dataclass(frozen=True)
class Fit:
    """How training ended.

    Attributes:
        loss: The expected squared error on the training steps, shot noise included.
        linear: Weights of the extra regressors, ``(regressors, n_targets)``.
    """

    loss: float
    linear: torch.Tensor


def train(
    model: QRNN,
    x: Any,
    y: Any,
    rate: Any = None,
    *,
    weight: Any = None,
    linear: Any = None,
    shots: int | None = DEFAULT_SHOTS,
    ridge: float = DEFAULT_RIDGE,
    iterations: int = 200,
    callback: Callback | None = None,
    checkpoint: FilePath | None = None,
    noise: Any = None,
    **options: Any,
) -> Fit:
    """Minimise the squared error that the model will have with ``shots`` shots, in place.

    Args:
        model: The model. Training starts from its present angles.
        x: Inputs in [-1, 1], ``(batch, steps, features)``.
        y: Targets, ``(batch, steps)`` or ``(batch, steps, n_targets)``.
        rate: The rates; see ``twiqrnn.run``.
        weight: Each step's weight in the loss: 0 for a warm-up or a missing target.
        linear: Extra regressors ``(batch, steps, k)`` that are fitted beside the head.
        shots: The shots to train for, or ``None`` for exact probabilities.
        ridge: Penalty on the head; see ``solve_head``.
        iterations: The most L-BFGS iterations. With 0, only the head is fitted.
        callback: ``callback(iteration, loss)``, which may raise ``StopIteration``.
        checkpoint: A file to keep progress in, and to go on from if it exists.
        noise: A chip to train for: a backend such as ``fake_marrakesh``, a saved calibration or a
            ``Noise``. A chip stands for the mean of its good lines. It becomes ``model.noise``.
        **options: Passed to ``twiqrnn.run``.
    """
    if not isinstance(model, QRNN):
        raise InputError(f"train takes a QRNN, got {type(model).__name__}: use optimise for others")
    if checkpoint is not None and iterations == 0:
        raise InputError(
            "a checkpoint holds iterations, and with 0 of them only the head is fitted"
        )
    x = to_tensor("x", x)
    if x.ndim != 3:
        raise InputError(f"x must have shape (batch, steps, features), got {tuple(x.shape)}")
    y = to_tensor("y", y)
    problem = HeadProblem(y, x.shape[:2], shots, ridge, weight, linear, model.head_basis)
    if noise is not None and is_exact(options):
        from twiqrnn.backends.noise.profile import noise_for

        model.noise = noise_for(model, noise, x, rate)
    elif noise is not None:
        options["noise"] = noise

    def probs() -> torch.Tensor:
        return model.run(x, rate, **options).probs.cpu()

    def loss() -> torch.Tensor:
        p = probs()
        if checkpoint is not None:  # The model that it holds needs the head of its angles.
            model.set_head(problem.solve(p.detach())[: len(model.head)])
        return problem.loss(p)

    if checked_count("iterations", iterations, MAX_ITERATIONS, least=0):
        data = x, y, rate, weight, linear, shots, ridge
        task = "" if checkpoint is None else fingerprint(model, *data)
        with Journal(model, checkpoint, task, callback) as journal:
            minimise(loss, model.searched(), iterations, journal.report, journal)
    with torch.no_grad():
        p = probs()
        solution = problem.solve(p)
        model.set_head(solution[: len(model.head)])
        return Fit(problem.loss(p, solution).item(), solution[len(model.head) :])
