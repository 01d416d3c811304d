"""A whole sequence as one circuit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml

from twiqrnn.circuits.applications import Applications
from twiqrnn.circuits.step import Step
from twiqrnn.errors import InputError
from twiqrnn_devices import Coin

MAX_UNROLLED_WIRES = 160


@dataclass(frozen=True)
class CircuitBuilder:
    """Makes applications into gates: on the memory's wires, then the outputs', then the coin's.

    Attributes:
        coherent: Control the cell on the coin's qubit, and measure that afterwards.
        unrolled: Give every application outputs and a coin of its own, and measure at the end.
        labels: The device's wires, if it has a list of them.
    """

    step: Step
    coherent: bool
    unrolled: bool
    labels: Sequence[Any] | None

    def wires(self, applied: Applications) -> list[Any]:
        """The wires of the circuit."""
        circuit = self.step.circuit
        if self.unrolled:
            needed = circuit.n_memory + len(applied) * circuit.n_output + applied.coins.sum()
        else:
            needed = circuit.n_memory + circuit.n_output + applied.coins.any()
        if self.unrolled and needed > MAX_UNROLLED_WIRES:
            raise InputError(
                f"the unrolled form may take {MAX_UNROLLED_WIRES} wires, and these steps need "
                f"{needed}: use fewer steps, on a device that can reset its qubits"
            )
        if self.labels and len(self.labels) < needed:
            raise InputError(f"the circuit needs {needed} wires, the device has {len(self.labels)}")
        return list((self.labels or range(needed))[:needed])

    def queue(self, applied: Applications, angles: Any) -> list[list[Any]]:
        """Queue the circuit, with one row of ``angles`` for each application.

        Returns:
            For each application its coin, if it has one, then its outputs: as measured bits or,
            in the unrolled form, as wires that are still to be measured.
        """
        wires, circuit = self.wires(applied), self.step.circuit
        memory, rest = wires[: circuit.n_memory], wires[circuit.n_memory :]
        read: list[list[Any]] = []
        after_a_coin = applied.chained & np.roll(applied.coins, 1)
        for index, (has_coin, chained) in enumerate(zip(applied.coins, after_a_coin, strict=True)):
            output, coin = rest[: circuit.n_output], rest[circuit.n_output :][: int(has_coin)]
            if has_coin:
                # A coherent control is a true superposition wherever that has a derivative.
                chance = applied.chances[index]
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

    def tape(
        self, applied: Applications, angles: Any, shots: int | None, sampled: bool
    ) -> qml.tape.QuantumScript:
        """The circuit, which returns all its bits or else each application's distribution."""

        def circuit() -> None:
            read = self.queue(applied, angles)
            if sampled:
                self.statistic(qml.sample, [bit for bits in read for bit in bits])
            else:
                for bits in read:
                    self.statistic(qml.probs, bits)

        return qml.tape.make_qscript(circuit, shots)()
