"""Answer a request on a PennyLane device, or say what that would cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

import twiqrnn_devices
from twiqrnn.arrays import to_numpy
from twiqrnn.backends.request import Request
from twiqrnn.backends.result import Patterns, Result
from twiqrnn.circuits import evaluation
from twiqrnn.circuits.batches import Batch, planned
from twiqrnn.circuits.devices import Setup
from twiqrnn.circuits.evaluation import Reading
from twiqrnn.circuits.mitigation import check_mitigation, line_misreads
from twiqrnn.circuits.shifts import Shifts
from twiqrnn.errors import InputError
from twiqrnn.gating import Records

UNREAD = 1e-12  # Below this, a step's chance of being applied is rounding error.


def execute(request: Request, setup: Setup, records: bool = True) -> Result:
    """Run ``request``. The result's probabilities are a tensor; a device has no final state."""
    if request.state is not None:
        raise InputError(
            "state= needs device 'exact': a circuit starts with its memory in |0⟩, so pass the "
            "earlier steps again as a warm-up"
        )
    with planned(request, setup) as batch:
        _check(batch)
        one_pass = evaluation.takes_one_pass(batch, records)
        if setup.mixed and request.differentiable:
            readings = _backpropagated(batch, one_pass)
        else:
            readings = evaluation.evaluate(batch, batch.tasks, one_pass)
    result, misreads = _combine(batch, readings, records), line_misreads(batch)
    if setup.ours and setup.device.seating is not None:
        result = replace(result, lines=setup.device.seating.lines)
    if not request.differentiable:
        return result.mitigated(misreads)
    shifts, probs = Shifts(batch, readings, one_pass), result.probs
    if not setup.mixed:
        probs = shifts.through_angles(probs)
    if not setup.mixed or batch.source == "host":
        probs = shifts.through_rate(probs)
    return replace(result, probs=probs).mitigated(misreads)


def _check(batch: Batch) -> None:
    """Refuse now what would be refused once the shots were spent."""
    check_mitigation(batch)
    if batch.request.readout == "probe":
        applied = np.zeros(batch.request.rate.shape)
        for task in batch.tasks:
            np.maximum.at(applied[task.row], task.plan.steps, to_numpy(task.plan.chances))
        _check_read(batch, applied)


def _check_read(batch: Batch, used: np.ndarray) -> None:
    if used.min() < UNREAD:
        more = "patterns" if batch.patterns is not None else "shots"
        raise InputError(
            f"readout 'probe' reads the shots that applied the cell, and at step "
            f"{int(used.argmin()) % used.shape[1]} none did: use more {more}, rates above 0, or "
            "readout 'hold'"
        )


def _backpropagated(batch: Batch, one_pass: bool) -> list[Reading]:
    """On default.mixed, as on the exact engine, shots take the gradient of their expectation."""
    pairs = list(zip(batch.tasks, evaluation.expected(batch, batch.tasks), strict=True))
    if batch.setup.shots is None:
        return [evaluation.exact_reading(task, mean) for task, mean in pairs]
    if one_pass:
        drawn = [evaluation.drawn_reading(batch, task, mean) for task, mean in pairs]
    else:
        drawn = evaluation.evaluate(batch, batch.tasks, one_pass)
    readings = []
    for (task, mean), reading in zip(pairs, drawn, strict=True):
        slope = torch.tensor([*task.shots.values()])[:, None, None] * (mean - mean.detach())
        readings.append(replace(reading, tallies=reading.tallies + slope))
    return readings


def _combine(batch: Batch, readings: Sequence[Reading], records: bool) -> Result:
    request = batch.request
    rows, steps = request.rate.shape
    n_patterns = 1 if batch.patterns is None else batch.patterns.shape[1]
    places = [task.row * n_patterns + number for task in batch.tasks for number in task.shots]
    tallies = torch.cat([reading.tallies for reading in readings])[np.argsort(places)]
    tallies = tallies.reshape(rows, n_patterns, steps, -1)
    used = tallies.sum((1, 3))
    _check_read(batch, to_numpy(used))
    kept = [reading.records for reading in readings if reading.records is not None]
    return Result(
        tallies.sum(1) / used[..., None],
        records=_join(kept, rows) if records and kept else None,
        samples=None if batch.setup.shots is None else to_numpy(used),
        patterns=None if batch.patterns is None else Patterns(batch.patterns, to_numpy(tallies)),
    )


def _join(parts: Sequence[Records], rows: int) -> Records:
    """A sequence's circuits are neighbours in the batch, and every sequence has the same shots."""
    arrays = ([part.outcomes for part in parts], [part.counts for part in parts])
    return Records(*(np.concatenate(a).reshape(rows, -1, a[0].shape[1]) for a in arrays))


def estimate(request: Request, setup: Setup) -> tuple["twiqrnn_devices.Estimate", Batch]:
    """What ``request`` would cost on the device's chip, and its batch. Nothing is submitted."""
    with planned(request, setup, counted=False) as batch:
        _check(batch)
        if (cost := evaluation.price(batch, batch.tasks)) is None:
            raise InputError("the rate never applies the cell, so there is no circuit to estimate")
    return cost, batch
