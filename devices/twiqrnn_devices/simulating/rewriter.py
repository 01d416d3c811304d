"""A dynamic circuit as channels on a density matrix, with no more wires for being longer."""

from collections import defaultdict
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices import default_mixed
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Channel, Operator
from pennylane.ops import Conditional, MidMeasure
from pennylane.tape import QuantumScript

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.simulating.mixed_operations import (
    KeepDistribution,
    KeptDistribution,
    Kraus,
    Reset,
)
from twiqrnn_devices.tapes import statistics
from twiqrnn_devices.tapes.operations import gate_of

MAX_WIRES = 12  # 256 MiB for each copy of the density matrix.
MAX_FUSED_WIRES = 8


class Rewriter:
    """One pass over a circuit, tracking which wire holds each bit that is still needed."""

    def __init__(self, operations: list[Operator], tape: QuantumScript) -> None:
        self.operations, self.tape = operations, tape
        self.output: list[Operator] = []
        self.wire_of: dict[MidMeasure, Any] = {}
        self.unsettled: dict[Any, MidMeasure] = {}
        self.spares: dict[str, MidMeasure] = {}
        self.last_use = {op: now for now, op in enumerate(operations) if isinstance(op, MidMeasure)}
        self.due: dict[int, list[tuple[list[MidMeasure], list[Any]]]] = defaultdict(list)
        self.measurements = self._plan()

    def _plan(self) -> list[MeasurementProcess]:
        taken_at = dict(self.last_use)
        if any(op.postselect is not None for op in taken_at):
            raise DynamicCircuitError("postselection needs shots: use qml.set_shots")
        for now, op in enumerate(self.operations):
            if isinstance(op, Conditional):
                self.last_use.update(dict.fromkeys(op.meas_val.measurements, now))
        measurements = []
        for mp in self.tape.measurements:
            if mp.mv is not None:
                if not isinstance(mp, statistics.EXACT):
                    raise DynamicCircuitError(f"{mp} needs shots: use qml.set_shots")
                bits = statistics.sources(mp)
                now = max(taken_at[bit] for bit in bits)
                self.last_use.update({bit: max(now, self.last_use[bit]) for bit in bits})
                mp = KeptDistribution(mp, [], self.tape.wires)
                self.due[now].append((bits, mp.slot))
            measurements.append(mp)
        return measurements

    def rewritten(self) -> QuantumScript:
        """The tape with no mid-circuit measurement and no condition."""
        self._check_width()
        for now, op in enumerate(self.operations):
            for wire in op.wires:
                self._settle(wire, now)
            if isinstance(op, MidMeasure):
                self.wire_of[op], self.unsettled[op.wires[0]] = op.wires[0], op
            else:
                self.output.append(self._controlled(op))
            for bits, slot in self.due.get(now, ()):
                self.output.append(KeepDistribution([self.wire_of[bit] for bit in bits], slot))
        for wire in list(self.unsettled):
            self._settle(wire, len(self.operations))
        return self.tape.copy(operations=self.output, measurements=self.measurements)

    def _settle(self, wire: Any, now: int) -> None:
        """Carry out a wire's measurement, just before the wire is used again."""
        bit = self.unsettled.pop(wire, None)
        if bit is None:
            return
        if self.last_use[bit] >= now:
            self.wire_of[bit] = self._spare(bit, now)
            self.output.append(qml.CNOT([wire, self.wire_of[bit]]))
        self.output.append(Reset(wire) if bit.reset else qml.PhaseFlip(0.5, wire))

    def _spare(self, bit: MidMeasure, now: int) -> str:
        for spare, held in self.spares.items():
            if self.last_use[held] < now:
                self.output.append(Reset(spare))
                break
        else:
            spare = f"spare bit {len(self.spares)}"
        self.spares[spare] = bit
        self._check_width()
        return spare

    def _check_width(self) -> None:
        if len(self.tape.wires) + len(self.spares) > MAX_WIRES:
            raise DynamicCircuitError(
                f"an exact pass holds at most {MAX_WIRES} wires, and this circuit needs more: "
                f"{len(self.tape.wires)} of its own, and one for each bit that a later statistic "
                "or condition reads. For statistics across many measurements use qml.set_shots"
            )

    def _controlled(self, op: Operator) -> Operator:
        gate = gate_of(op)
        if not isinstance(op, Conditional):
            known = isinstance(gate, Channel) or default_mixed.stopping_condition(gate)
            wide = len(gate.wires) > MAX_FUSED_WIRES
            return gate if known or wide else Kraus(gate.matrix(), wires=gate.wires)
        controls = [self.wire_of[bit] for bit in op.meas_val.measurements]
        holds = statistics.truth_table(op.meas_val)
        wires = [*controls, *gate.wires]
        skipped = np.diag(np.repeat(~holds, 2 ** len(gate.wires)).astype(complex))
        matrices = gate.kraus_matrices() if isinstance(gate, Channel) else [gate.matrix()]
        # The controls are classical, so skipping the gate can share one of its Kraus operators.
        first, *others = (_where(holds, matrix) for matrix in matrices)
        return Kraus(first + qml.math.convert_like(skipped, first), *others, wires=wires)


def _where(holds: np.ndarray, matrix: Any) -> Any:
    """diag(holds) ⊗ matrix, in the matrix's array library."""
    mask = qml.math.convert_like(np.diag(holds).astype(complex)[:, None, :, None], matrix)
    return qml.math.reshape(mask * matrix[None, :, None, :], (len(holds) * len(matrix), -1))
