"""The circuits of one request: the source of the gate bit, the patterns, and their shots."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pennylane as qml
import torch

from twiqrnn.arrays import to_numpy
from twiqrnn.backends.request import Request
from twiqrnn.circuits.devices import Setup
from twiqrnn.circuits.plans import MAX_CHAINED_RATE, Plan, coin_plan, fixed_plan
from twiqrnn.circuits.sequence import Form
from twiqrnn.errors import InputError
from twiqrnn.gating import draw_counts


@dataclass(frozen=True)
class Task:
    """One circuit.

    Attributes:
        row: The sequence that it runs.
        angles: One row for each of the plan's applications.
        shots: Shots for each of the sequence's drawn patterns that this circuit stands for, by the
            pattern's number. Without patterns there is only number 0; without shots each has 1.
    """

    row: int
    plan: Plan
    angles: Any
    shots: dict[int, int]

    def detached(self) -> "Task":
        plan = replace(self.plan, chances=to_numpy(self.plan.chances))
        return replace(self, plan=plan, angles=to_numpy(self.angles))


@dataclass(frozen=True)
class Batch:
    """Every circuit of a request.

    Attributes:
        source: ``coin``, ``host`` or ``coherent``.
        patterns: If the host drew them: N_t for each, ``(batch, patterns, steps)``.
    """

    request: Request
    setup: Setup
    form: Form
    source: str
    tasks: list[Task]
    patterns: np.ndarray | None

    def tape(self, task: Task, sampled: bool) -> qml.tape.QuantumScript:
        """A task's circuit, which returns all its bits or else each application's distribution."""

        def circuit() -> None:
            read = self.form.queue(task.plan, task.angles)
            if sampled:
                self.form.statistic(qml.sample, [bit for bits in read for bit in bits])
            else:
                for bits in read:
                    self.form.statistic(qml.probs, bits)

        return qml.tape.make_qscript(circuit, sum(task.shots.values()) if sampled else None)()


@contextmanager
def planned(request: Request, setup: Setup, counted: bool = True) -> Iterator[Batch]:
    """Yield the batch, to be run inside the block; or if it is not ``counted``, only priced.

    With no seed, IBM's devices draw the patterns from a hash of the request, its run and the
    number of its repeat. An estimate, a rehearsal and a call that was cut off then all have the
    circuits that hardware gets.
    """
    if setup.seed is not None or not setup.on_ibm:
        yield _batch(request, setup, np.random.default_rng(setup.seed))
        return
    rates = np.round(to_numpy(request.rate), 6).tobytes()
    run, asked = setup.device.run, f"patterns {hashlib.sha256(rates).hexdigest()}"
    with run.evaluation(asked) if counted else nullcontext(run.key(asked)) as key:
        yield _batch(request, setup, np.random.default_rng(int(key, 16)))


def choose_source(request: Request, setup: Setup) -> str:
    """The source that was asked for, or under ``auto`` the one that suits the device."""
    source, gating, rate = setup.config.source, request.gating, to_numpy(request.rate)
    features = setup.device.features if setup.ours else {"if_else", "reset"}
    if "reset" not in features and not setup.unrolled:
        raise InputError(
            "the backend lists neither reset nor if_else, so it cannot use its output qubits "
            "twice: choose another, or set unrolled for a few steps"
        )
    if gating == "clock" or source == "host":
        return "host"
    if setup.unrolled:
        if gating == "poisson" and source != "auto":
            raise InputError(f"unrolled Poisson gating needs source 'host', got {source!r}")
        return "host" if gating == "poisson" else "coherent"
    if source != "auto":
        return source
    if gating == "poisson":
        return "coin" if setup.mixed and rate.max() <= MAX_CHAINED_RATE else "host"
    if setup.on_ibm:
        from twiqrnn_devices.compiling.limits import MAX_BROADCASTS

        if np.count_nonzero(rate % 1, axis=1).max() > MAX_BROADCASTS:
            return "host"
    return "coin" if "if_else" in features else "host"


def _batch(request: Request, setup: Setup, rng: np.random.Generator) -> Batch:
    source = choose_source(request, setup)
    form = Form.of(request, setup, source)
    rate, patterns = to_numpy(request.rate), None
    if source == "host":
        random = rate.any() if request.gating == "poisson" else (rate % 1).any()
        n_patterns = min(setup.config.patterns, setup.shots or np.inf) if random else 1
        counts = draw_counts(request.gating, rate, int(n_patterns), rng)
        plans = [_distinct(row, setup.shots) for row in counts]
        patterns = counts if random else None
    else:
        # Only backpropagation needs a coin at rates of 0 and 1; a shift puts one in when asked.
        traced = setup.mixed and request.differentiable and request.rate.requires_grad
        shots = {0: setup.shots or 1}
        plans = [[(coin_plan(row, request.gating, traced), shots)] for row in request.rate]
    tasks = []
    for row, circuits in enumerate(plans):
        angles = form.step.angles(request.x[row], request.theta)
        tasks += [Task(row, plan, angles[torch.from_numpy(plan.steps)], n) for plan, n in circuits]
    return Batch(request, setup, form, source, tasks, patterns)


def _distinct(counts: np.ndarray, shots: int | None) -> list[tuple[Plan, dict[int, int]]]:
    """One plan for each different row of ``counts``, among all of which the shots are shared."""
    each, extra = divmod(shots or len(counts), len(counts))
    circuits: dict[bytes, tuple[Plan, dict[int, int]]] = {}
    for number, pattern in enumerate(counts):
        circuit = circuits.setdefault(pattern.tobytes(), (fixed_plan(pattern), {}))
        circuit[1][number] = each + (number < extra)
    return list(circuits.values())
