"""Run a batch's circuits on its device, shot by shot or in one exact pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pennylane as qml
import torch

from twiqrnn.arrays import to_numpy
from twiqrnn.circuits import reading
from twiqrnn.circuits.batches import Batch, Task
from twiqrnn.errors import InputError
from twiqrnn.gating import Records
from twiqrnn_devices import measurements_to_channels

if TYPE_CHECKING:
    from twiqrnn_devices import Estimate

MAX_BITS = 2**28
ONE_PASS_FROM = 20_000  # Shots times applications, below which trajectories are quick anyway.
ONE_PASS_WIRES = 10

_prices: ContextVar[list["Estimate"] | None] = ContextVar("prices", default=None)


@dataclass(frozen=True)
class Reading:
    """What one circuit gave.

    Attributes:
        tallies: For each pattern that it stands for, the shots that read each outcome at each
            step, ``(patterns, steps, outcomes)``. With no shots, their means for one shot.
        records: Every shot's outcomes, if it was run shot by shot.
    """

    tallies: torch.Tensor
    records: Records | None


def takes_one_pass(batch: Batch, records: bool) -> bool:
    """Whether to draw each step's shots from its exact distribution, and not whole trajectories."""
    setup = batch.setup
    if setup.shots is None:
        return True
    able = setup.mixed or (setup.ours and setup.device.simulated and not setup.recorded)
    if records or not able or setup.config.one_pass is False:
        return False
    if setup.config.one_pass is True or setup.mixed:
        return True
    wires = max(len(batch.form.wires(task.plan)) for task in batch.tasks)
    # One pass carries 4**wires numbers, and each shot 2**wires.
    cheaper = setup.shots * len(batch.request.x) >= len(batch.tasks) * 2 ** (wires + 1)
    work = sum(len(task.plan.steps) * sum(task.shots.values()) for task in batch.tasks)
    return cheaper and wires <= ONE_PASS_WIRES and work >= ONE_PASS_FROM


def evaluate(batch: Batch, tasks: Sequence[Task], one_pass: bool) -> list[Reading]:
    """Run the tasks as one piece of work, so that a budget is checked on all of them at once."""
    tasks = [task.detached() for task in tasks]
    setup = batch.setup
    if (prices := _prices.get()) is not None:
        prices += filter(None, [price(batch, tasks)])
        shape = 2**batch.request.cell.n_output, batch.request.x.shape[1]
        made_up = torch.from_numpy(setup.rng.dirichlet(np.ones(shape[0]), shape[1]))
        return [drawn_reading(batch, task, made_up) for task in tasks]
    if not one_pass:
        return _sampled(batch, tasks)
    if setup.on_ibm and setup.shots is not None:
        _sizes(batch, tasks)  # A rehearsal refuses what hardware would.
    means = expected(batch, tasks)
    if setup.shots is None:
        return [exact_reading(task, mean) for task, mean in zip(tasks, means, strict=True)]
    return [drawn_reading(batch, task, mean) for task, mean in zip(tasks, means, strict=True)]


def price(batch: Batch, tasks: Sequence[Task]) -> "Estimate | None":
    """What the tasks would cost on the device's chip, or ``None`` if they need no circuit."""
    setup = batch.setup
    if not setup.ours or setup.trotter_tolerance is None or setup.shots is None:
        raise InputError(
            "an estimate is of shots on a chip: use a device such as fake_marrakesh or ibm"
        )
    if setup.on_ibm:
        _sizes(batch, tasks)
    tapes = sampled_tapes(batch, [task.detached() for task in tasks])
    return setup.device.estimate(tapes) if tapes else None


@contextmanager
def priced() -> Iterator[list["Estimate"]]:
    """Inside the block no circuit runs. Each batch adds its price to the list, and reads noise."""
    prices: list[Estimate] = []
    token = _prices.set(prices)
    try:
        yield prices
    finally:
        _prices.reset(token)


def sampled_tapes(batch: Batch, tasks: Sequence[Task]) -> list[qml.tape.QuantumScript]:
    """The circuits to send. One that never applies the cell is not."""
    return [batch.tape(task, sampled=True) for task in tasks if len(task.plan.steps)]


def expected(batch: Batch, tasks: Sequence[Task]) -> list[torch.Tensor]:
    """Each task's mean tally of one shot, which on default.mixed keeps the tasks' gradients."""
    live, setup = [task for task in tasks if len(task.plan.steps)], batch.setup
    tapes = [batch.tape(task, sampled=False) for task in live]
    if tapes and setup.ours and setup.shots is not None:  # The shots decide which lines are used.
        pairs = zip(tapes, live, strict=True)
        results = iter(setup.device.expect([a.copy(shots=sum(b.shots.values())) for a, b in pairs]))
    else:
        results = iter(_execute(batch, tapes))
    request, means = batch.request, []
    shape = request.x.shape[1], 2**request.cell.n_output
    for task in tasks:
        count = len(task.plan.steps)
        joints = () if count == 0 else [next(results)] if count == 1 else next(results)
        means.append(reading.expected_tally(task.plan, joints, *shape, request.readout))
    return means


def exact_reading(task: Task, mean: torch.Tensor) -> Reading:
    return Reading(mean.expand(len(task.shots), -1, -1), None)


def drawn_reading(batch: Batch, task: Task, mean: torch.Tensor) -> Reading:
    drawn = [reading.draw_tally(to_numpy(mean), n, batch.setup.rng) for n in task.shots.values()]
    return Reading(torch.from_numpy(np.stack(drawn)), None)


def _sizes(batch: Batch, tasks: Sequence[Task]) -> list[tuple[int, int]]:
    """Each task's shots and bits, unless there are too many to hold."""
    n_steps, n_output = batch.request.x.shape[1], batch.request.cell.n_output
    sizes = [(sum(task.shots.values()), int((task.plan.coins + n_output).sum())) for task in tasks]
    if (total := sum(shots * max(bits, n_steps) for shots, bits in sizes)) > MAX_BITS:
        raise InputError(
            f"these shots hold {total:,} measured bits, and one run may hold {MAX_BITS:,}: use "
            "fewer shots, steps or sequences, or device aer with records=False"
        )
    return sizes


def _sampled(batch: Batch, tasks: Sequence[Task]) -> list[Reading]:
    request, sizes = batch.request, _sizes(batch, tasks)
    n_steps, n_output = request.x.shape[1], request.cell.n_output
    results = iter(_execute(batch, sampled_tapes(batch, tasks)))
    readings = []
    for task, size in zip(tasks, sizes, strict=True):
        bits = np.reshape(next(results), size) if size[1] else np.empty(size, bool)
        records = reading.to_records(task.plan, bits.astype(bool), n_steps, n_output)
        edges = np.cumsum([0, *task.shots.values()])
        tallies = [
            reading.tally(records, slice(first, last), request.readout, 2**n_output)
            for first, last in pairwise(edges)
        ]
        readings.append(Reading(torch.from_numpy(np.stack(tallies)), records))
    return readings


def _execute(batch: Batch, tapes: Sequence[qml.tape.QuantumScript]) -> Sequence[Any]:
    setup = batch.setup
    if not tapes:
        return ()
    if not setup.mixed:
        return qml.execute(tapes, setup.device, diff_method=None, mcm_method=setup.mcm_method)
    channels, finish = measurements_to_channels(tapes, noise_model=setup.noise, seed=setup.rng)
    return finish(qml.execute(channels, setup.device, diff_method="backprop") if channels else ())
