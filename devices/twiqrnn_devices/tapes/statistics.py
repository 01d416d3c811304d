"""From classical bits to the results of a tape's measurements.

A tape's bits are its mid-circuit measurements in order, then the wires that it reads at the end.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import (
    CountsMP,
    ExpectationMP,
    MeasurementProcess,
    ProbabilityMP,
    SampleMP,
    VarianceMP,
)
from pennylane.operation import Operator
from pennylane.ops import MidMeasure
from pennylane.tape import QuantumScript
from pennylane.wires import Wires

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.tapes.transforms import tape_result

EXACT = (ExpectationMP, VarianceMP, ProbabilityMP)
MAX_JOINT_BITS = 20


def every_outcome(n_bits: int) -> np.ndarray:
    """All strings of ``n_bits`` bits, shape ``(2**n_bits, n_bits)``, first bit most significant."""
    if n_bits > MAX_JOINT_BITS:
        raise DynamicCircuitError(
            f"a condition or an exact statistic may join at most {MAX_JOINT_BITS} bits, "
            f"got {n_bits}"
        )
    return np.arange(2**n_bits)[:, None] >> np.arange(n_bits)[::-1] & 1


def truth_table(value: qml.ops.MeasurementValue) -> np.ndarray:
    """Whether a condition holds, for every outcome of ``value.measurements``."""
    outcomes = every_outcome(len(value.measurements))
    return np.broadcast_to(value.processing_fn(*outcomes.T), len(outcomes)).astype(bool)


def _values(mp: MeasurementProcess) -> list[qml.ops.MeasurementValue]:
    return list(mp.mv) if isinstance(mp.mv, Sequence) else [mp.mv]


def sources(mp: MeasurementProcess) -> list[MidMeasure]:
    """The mid-circuit measurements that a statistic reads, each once."""
    return list(dict.fromkeys(m for value in _values(mp) for m in value.measurements))


def deferred(tape: QuantumScript) -> list[MidMeasure]:
    """The measurements that ``qml.defer_measurements`` took out and a statistic still reads."""
    if any(isinstance(op, MidMeasure) for op in tape.operations):
        return []
    statistics = (mp for mp in tape.measurements if mp.mv is not None)
    return list(dict.fromkeys(bit for mp in statistics for bit in sources(mp)))


def from_probabilities(mp: MeasurementProcess, probabilities: Any) -> Any:
    """An exact statistic from the joint distribution of its :func:`sources`, or of its wires."""
    if mp.mv is None:
        if isinstance(mp, ProbabilityMP):
            return probabilities
        table = qml.math.real(mp.eigvals())
    else:
        bits = sources(mp)
        columns = dict(zip(bits, every_outcome(len(bits)).T, strict=True))
        values = [np.asarray(value.concretize(columns), float) for value in _values(mp)]
        if isinstance(mp, ProbabilityMP):
            outcome = 2 ** np.arange(len(values))[::-1] @ np.array(values)
            merge = np.equal.outer(outcome, np.arange(2 ** len(values))).astype(float)
            return probabilities @ qml.math.convert_like(merge, probabilities)
        table = values[0]
    table = qml.math.convert_like(table, probabilities)
    mean = qml.math.sum(probabilities * table)
    if isinstance(mp, ExpectationMP):
        return mean
    return qml.math.sum(probabilities * table**2) - mean**2


class MeasuredTape:
    """How a tape whose observables commute is read as bits.

    Attributes:
        operations: The tape's operations, then its change of basis and one measurement per wire.
        bit: The index of each measurement's bit.
    """

    def __init__(self, tape: QuantumScript) -> None:
        self.tape = tape
        final = [mp for mp in tape.measurements if mp.mv is None]
        wires = Wires.all_wires([mp.wires or tape.wires for mp in final])
        with qml.QueuingManager.stop_recording():
            self._final = {wire: MidMeasure(Wires([wire]), meas_uid="final") for wire in wires}
            self.operations = [*tape.operations, *_rotations(final), *self._final.values()]
        self.operations += deferred(tape)
        measured = [op for op in self.operations if isinstance(op, MidMeasure)]
        self.bit = {op: index for index, op in enumerate(measured)}
        self.postselected = {
            index: op.postselect for index, op in enumerate(measured) if op.postselect is not None
        }

    def bits_of(self, mp: MeasurementProcess) -> tuple[int, ...]:
        """The bits whose joint distribution settles ``mp``."""
        if mp.mv is None:
            return tuple(self.bit[self._final[wire]] for wire in mp.wires or self.tape.wires)
        return tuple(self.bit[op] for op in sources(mp))

    def exact_results(self, distributions: Sequence[np.ndarray]) -> Any:
        """The tape's result from one distribution over :meth:`bits_of` for each measurement."""
        pairs = zip(self.tape.measurements, distributions, strict=True)
        return tape_result([from_probabilities(mp, probabilities) for mp, probabilities in pairs])

    def sampled_results(self, bits: np.ndarray) -> Any:
        """The tape's result from ``bits`` of shape ``(shots, len(bit))``."""
        results = []
        for first, last in self.tape.shots.bins():
            kept = self._postselect(bits[first:last])
            results.append(
                tape_result([self._statistic(mp, kept) for mp in self.tape.measurements])
            )
        return tuple(results) if self.tape.shots.has_partitioned_shots else results[0]

    def _postselect(self, bits: np.ndarray) -> np.ndarray:
        if not self.postselected:
            return bits
        wanted = bits[:, list(self.postselected)] == list(self.postselected.values())
        if not wanted.all(axis=1).any():
            raise DynamicCircuitError(f"none of {len(bits)} shots passed postselection")
        return bits[wanted.all(axis=1)]

    def _statistic(self, mp: MeasurementProcess, bits: np.ndarray) -> Any:
        columns = bits[:, self.bits_of(mp)].astype(np.int64)
        if mp.mv is None:
            return mp.process_samples(columns, mp.wires or self.tape.wires)
        read = dict(zip(sources(mp), columns.T, strict=True))
        values = np.stack([value.concretize(read) for value in _values(mp)], axis=1)
        if isinstance(mp.mv, Sequence) or isinstance(mp, ProbabilityMP):
            return _on_columns(mp, values.astype(np.int64))
        return _on_numbers(mp, values[:, 0])


def _rotations(measurements: Sequence[MeasurementProcess]) -> list[Operator]:
    """Observables that share a wire share its basis, so each wire is turned once."""
    gates: list[Operator] = []
    for mp in measurements:
        if mp.obs is not None and not mp.obs.has_diagonalizing_gates:
            raise DynamicCircuitError(f"{mp.obs.name} has no basis to be measured in")
        turned = {wire for gate in gates for wire in gate.wires}
        gates += [gate for gate in mp.diagonalizing_gates() if turned.isdisjoint(gate.wires)]
    return gates


def _on_columns(mp: MeasurementProcess, values: np.ndarray) -> Any:
    if isinstance(mp, SampleMP):
        return values
    wires = Wires(range(values.shape[1]))
    options = {"all_outcomes": mp.all_outcomes} if isinstance(mp, CountsMP) else {}
    with qml.QueuingManager.stop_recording():
        return type(mp)(wires=wires, **options).process_samples(values, wires)


def _on_numbers(mp: MeasurementProcess, values: np.ndarray) -> Any:
    if isinstance(mp, SampleMP):
        return values
    if isinstance(mp, CountsMP):
        unseen = {float(value): 0 for _, value in mp.mv.items()} if mp.all_outcomes else {}
        seen, counts = np.unique(values.astype(float), return_counts=True)
        return unseen | dict(zip(seen.tolist(), counts.tolist(), strict=True))
    return values.mean() if isinstance(mp, ExpectationMP) else values.var()
