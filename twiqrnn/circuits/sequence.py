"""A whole sequence as one circuit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
import torch

from twiqrnn.arrays import Arguments, to_numpy
from twiqrnn.backends.request import Request, Seed
from twiqrnn.cells import Cell
from twiqrnn.circuits.devices import Setup, open_device
from twiqrnn.circuits.plans import Plan, coin_plan, fixed_plan
from twiqrnn.circuits.step import Step, step_of
from twiqrnn.errors import InputError, checked_choice
from twiqrnn_devices import Coin, measurements_to_channels

MAX_UNROLLED_WIRES = 160


@dataclass(frozen=True)
class Form:
    """How a plan becomes gates: on the memory's wires, then the outputs', then the coin's.

    Attributes:
        coherent: Control the cell on the coin's qubit, and measure that afterwards.
        unrolled: Give every application outputs and a coin of its own, and measure at the end.
        labels: The device's wires, if it has a list of them.
    """

    step: Step
    coherent: bool
    unrolled: bool
    labels: Sequence[Any] | None

    @classmethod
    def of(cls, request: Request, setup: Setup, source: str) -> "Form":
        step = step_of(request.circuit, setup.trotter_tolerance)
        return cls(step, source == "coherent", setup.unrolled, setup.device.wires)

    def wires(self, plan: Plan) -> list[Any]:
        """The wires of a plan's circuit."""
        circuit = self.step.circuit
        if self.unrolled:
            needed = circuit.n_memory + len(plan.steps) * circuit.n_output + plan.coins.sum()
        else:
            needed = circuit.n_memory + circuit.n_output + plan.coins.any()
        if self.unrolled and needed > MAX_UNROLLED_WIRES:
            raise InputError(
                f"the unrolled form may take {MAX_UNROLLED_WIRES} wires, and these steps need "
                f"{needed}: use fewer steps, on a device that can reset its qubits"
            )
        if self.labels and len(self.labels) < needed:
            raise InputError(f"the circuit needs {needed} wires, the device has {len(self.labels)}")
        return list((self.labels or range(needed))[:needed])

    def queue(self, plan: Plan, angles: Any) -> list[list[Any]]:
        """Queue the circuit, with one row of ``angles`` for each application.

        Returns:
            For each application its coin, if it has one, then its outputs: as measured bits or,
            in the unrolled form, as wires that are still to be measured.
        """
        wires, circuit = self.wires(plan), self.step.circuit
        memory, rest = wires[: circuit.n_memory], wires[circuit.n_memory :]
        read: list[list[Any]] = []
        for index, (has_coin, chained) in enumerate(zip(plan.coins, plan.chained, strict=True)):
            output, coin = rest[: circuit.n_output], rest[circuit.n_output :][: int(has_coin)]
            if has_coin:
                # A coherent control is a true superposition wherever that has a derivative.
                chance = plan.chances[index]
                true = self.coherent and not qml.math.requires_grad(chance)
                flip = Coin.compute_decomposition if true else Coin
                (qml.cond(read[-1][0], flip) if chained else flip)(chance, coin)
            read.append(self._apply(angles[index], memory, output, coin))
            if self.unrolled:
                rest = rest[len(read[-1]) :]
        return read

    def _apply(self, angles: Any, memory: list[Any], output: list[Any], coin: list[Any]) -> list:
        measure = (lambda wire: wire) if self.unrolled else partial(qml.measure, reset=True)
        if coin and not self.coherent:
            bit = measure(coin[0])
            qml.cond(bit, self.step.plain.__call__)(angles, memory + output)
            return [bit, *map(measure, output)]
        (self.step.controlled if coin else self.step.plain)(angles, memory + output + coin)
        return [measure(wire) for wire in coin + output]

    def statistic(self, kind: Any, read: list[Any]) -> qml.measurements.MeasurementProcess:
        """``qml.probs`` or ``qml.sample`` of some of what :meth:`queue` returned."""
        return kind(wires=read) if self.unrolled else kind(op=read)


def sequence_qnode(
    cell: Cell,
    device: Any = "default.mixed",
    gating: str = "bernoulli",
    shots: int | None = None,
    seed: Seed = None,
    *,
    source: str | None = None,
    unrolled: bool | None = None,
    noise: qml.NoiseModel | None = None,
    returns: str = "probs",
) -> qml.QNode:
    """The QNode ``circuit(theta, x, rate=1.0)`` of one sequence ``x``, ``(steps, features)``.

    At each step it turns a coin qubit by RY(2 asin √α), measures and resets it, applies the cell
    under ``qml.cond``, then measures and resets the outputs. A rate of 1 has no coin, and a rate of
    0 no gates, unless the rate is being differentiated.

    Args:
        cell: One step.
        device: A name, a device file or a PennyLane device, as for ``twiqrnn.run``.
        gating: The schedule. For a pattern drawn on the host, pass its counts as the rate of
            ``clock``. Under ``poisson`` each step is a chain of coins.
        shots: By default, the device's.
        seed: Seeds a simulator.
        source: ``coin``, or ``coherent`` for a controlled cell.
        unrolled: Use fresh qubits for every application, and measure only at the end.
        noise: A PennyLane noise model, on ``default.mixed``.
        returns: ``probs`` or ``sample``.

    Returns:
        A QNode with one result for each application, over its coin (if any) and then its outputs.
    """
    kind = getattr(qml, checked_choice("returns", returns, ["probs", "sample"]))
    setup = open_device(device, shots, seed, noise, source=source, unrolled=unrolled)
    idle = setup.config.changed() & {"patterns", "one_pass", "window", "mitigation"}
    if idle and setup.device.name != "twiqrnn.replay":
        raise InputError(f"a QNode gives one circuit's own results, so {min(idle)} cannot act")
    if setup.config.source == "host" or (setup.unrolled and gating == "poisson"):
        raise InputError(
            "a QNode is one circuit, and these gate bits are drawn on the host, a circuit for each "
            "pattern: use twiqrnn.run, or pass one pattern as the rate of gating 'clock'"
        )

    def circuit(theta: Any, x: Any, rate: Any = 1.0) -> list[Any]:
        theta, x, rate = (np.array(v) if isinstance(v, list) else v for v in (theta, x, rate))
        plain_theta, plain_x, plain_rate = Arguments(theta=theta, x=x, rate=rate).tensors
        if plain_x.ndim != 2:
            raise InputError(f"x must have shape (steps, features), got {tuple(plain_x.shape)}")
        request = Request.checked(cell, plain_theta, plain_x[None], plain_rate, gating, "hold")
        if gating == "clock":
            plan = fixed_plan(to_numpy(request.rate[0]))
        else:
            rates = rate * qml.math.convert_like(np.ones(len(x)), rate)
            plan = coin_plan(rates, gating, qml.math.requires_grad(rate))
        if not len(plan.steps):
            raise InputError("the rate never applies the cell, so there is nothing to measure")
        if any(isinstance(value, torch.Tensor) for value in (theta, x)):
            theta, x = plain_theta, plain_x
        form = Form.of(request, setup, "coherent" if setup.unrolled else setup.config.source)
        read = form.queue(plan, form.step.angles(x, theta)[plan.steps])
        return [form.statistic(kind, bits) for bits in read]

    qnode = qml.set_shots(
        qml.QNode(circuit, setup.device, mcm_method=setup.mcm_method), setup.shots
    )
    return measurements_to_channels(qnode, noise, setup.rng) if setup.mixed else qnode
