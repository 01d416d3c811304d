"""Run any optimiser on any objective and device, with a checkpoint and a callback."""

import contextlib
from collections import Counter

import torch

from twiqrnn.errors import InputError, checked_count
from twiqrnn.training.flat import Flat
from twiqrnn.training.journal import Callback, FilePath, Journal, fingerprint
from twiqrnn.training.lbfgs import MAX_ITERATIONS, minimise
from twiqrnn.training.methods import Method, Trainer
from twiqrnn.training.objective import Objective
from twiqrnn.training.patterns import config_of
from twiqrnn.training.pricing import check_affordable


def _task(objective: Objective, method: Method | None, seed: int) -> str:
    o, config = objective, config_of(objective.options)
    device = o.options["device"].name if config is None else [config.device, config.backend]
    shots = o.options.get("shots") if config is None else config.shots_or(o.options.get("shots"))
    settings = o.loss, o.patterns, o.fit_head, o.for_shots, device, shots, method, seed
    return fingerprint(o.model, o.x, o.y, o.rate, o.weight, *settings)


def _ledger_repeats(objective: Objective, task: str) -> Counter[str] | None:
    """On IBM, name the run so that its budget outlives the process; return its repeats."""
    config, device = config_of(objective.options), objective.options.get("device")
    if config is not None and config.is_ibm:
        from twiqrnn.circuits.devices import open_device

        config = config.model_copy(update={"run": config.run or f"training-{task[:12]}"})
        objective.options["device"], device = config, open_device(config, None, None).device
    return getattr(getattr(device, "run", None), "repeats", None)


def _lbfgs(objective: Objective, iterations: int, journal: Journal) -> None:
    if objective.patterns or not objective.exact:
        raise InputError(
            "L-BFGS needs the exact loss of the exact engine: with patterns, shots or another "
            "device, pass the method Alternating(), SPSA() or ParameterShift()"
        )
    Trainer(objective, Journal(objective.model), 0).measure(None)  # Refuses impossible targets.

    def loss() -> torch.Tensor:
        found = objective.evaluate()
        objective.adopt(found.head)
        return found.loss

    minimise(loss, objective.model.searched(), iterations, journal.report, journal)


def optimise(
    objective: Objective,
    method: Method | None = None,
    iterations: int = 100,
    *,
    seed: int = 0,
    checkpoint: FilePath | None = None,
    callback: Callback | None = None,
) -> float:
    """Train the objective's model in place, and return the loss of one last evaluation.

    On a device with a budget the whole run is priced first, as by ``estimate``, and one that would
    pass the budget is refused before it starts.

    Args:
        objective: The model, the data, the loss and the device.
        method: ``Alternating()``, ``SPSA()`` or ``ParameterShift()``. The default is L-BFGS with
            exact gradients, on the exact engine.
        iterations: How many in all, counting those in the checkpoint.
        seed: Seed of the patterns, the perturbations and simulated shots.
        checkpoint: A file to keep progress in. If it exists, training goes on from it, and ends
            where an unbroken run would.
        callback: ``callback(iteration, loss)``, which may raise ``StopIteration``.
    """
    if not isinstance(method, Method | None):
        raise InputError(
            f"method must be Alternating(), SPSA(), ParameterShift() or None, got {method!r}"
        )
    iterations = checked_count("iterations", iterations, MAX_ITERATIONS)
    seed, model = checked_count("seed", seed, 2**64, least=0), objective.model
    if not Flat(model.searched()):
        raise InputError("the model's angles and gate are all frozen: there is nothing to train")
    task = "" if checkpoint is None else _task(objective, method, seed)
    repeats = None if checkpoint is None else _ledger_repeats(objective, task)
    with Journal(model, checkpoint, task, callback, repeats) as journal:
        if method is not None and not journal.resumed:
            check_affordable(objective, method, iterations, seed)
        trainer = Trainer(objective, journal, seed)
        if method is None:
            _lbfgs(objective, iterations, journal)
        else:
            losses = zip(range(1, iterations + 1), method.iterate(trainer), strict=False)
            with contextlib.suppress(StopIteration):
                for iteration, loss in losses:
                    journal.report(iteration, loss)
    trainer.journal = Journal(model)  # A longer run would not make this evaluation.
    with torch.no_grad():
        return trainer.measure(trainer.draw())[0]
