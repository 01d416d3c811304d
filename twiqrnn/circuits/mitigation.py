"""The lines on which each sequence ran, and their readout errors as calibrated at the time."""

from collections import Counter

import numpy as np

from twiqrnn.circuits.batches import Batch
from twiqrnn.errors import InputError

Shares = dict[tuple[int, ...], float]


def line_shots(batch: Batch) -> list[Shares]:
    """For each sequence, the shots on each line, in the device's latest run or estimate."""
    copies, shares = iter(batch.setup.device.seating.copies()), [Shares() for _ in batch.request.x]
    for task in batch.tasks:
        for line in (lines := next(copies) if len(task.plan.steps) else []):
            own = shares[task.row]
            own[line] = own.get(line, 0) + sum(task.shots.values()) / len(lines)
    return shares


def line_misreads(batch: Batch) -> np.ndarray | None:
    """Probabilities ``(batch, true outcome, read outcome)``, if the device is to mitigate them."""
    setup, cell = batch.setup, batch.request.cell
    if not (setup.config.mitigation and setup.ours and setup.device.seating):
        return None
    each = iter(setup.device.seating.misreads(slice(cell.n_memory, cell.n_memory + cell.n_output)))
    totals, shots = np.zeros((len(batch.request.x), *[2**cell.n_output] * 2)), Counter[int]()
    for task in (task for task in batch.tasks if len(task.plan.steps)):
        totals[task.row] += sum(task.shots.values()) * next(each)
        shots[task.row] += sum(task.shots.values())
    perfect = np.eye(2**cell.n_output)
    return np.stack([own / shots[k] if shots[k] else perfect for k, own in enumerate(totals)])


def check_mitigation(batch: Batch) -> None:
    """Refuse, before any shots are spent, what cannot be mitigated."""
    if batch.setup.config.mitigation and (batch.form.unrolled or batch.request.readout == "idle"):
        raise InputError("mitigation needs readout 'hold' or 'probe', and a circuit not unrolled")
