"""Bring every ``qml.cond`` to one form: a single condition on a single gate."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pennylane as qml
from pennylane.devices.preprocess import decompose
from pennylane.operation import Operator
from pennylane.ops import Adjoint, Conditional, Controlled, MeasurementValue, Pow
from pennylane.ops.op_math import CompositeOp, SymbolicOp
from pennylane.tape import QuantumScript

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.tapes.transforms import Transformed, unchanged


@functools.cache
def _has_parts(kind: Any) -> bool:
    return issubclass(kind, SymbolicOp | CompositeOp)  # Slow, since operators are abstract classes.


def parts_of(op: Operator) -> Sequence[Operator]:
    """The operators that ``op`` wraps or combines."""
    if not _has_parts(op.__class__):
        return ()
    return [op.base] if isinstance(op, SymbolicOp) else op.operands


def _holds_condition(op: Operator) -> bool:
    """Whether there is a ``qml.cond`` anywhere in ``op``. Its matrix would leave that out."""
    if not _has_parts(op.__class__):
        return False
    return isinstance(op, Conditional) or any(map(_holds_condition, parts_of(op)))


def _is_flat(op: Operator) -> bool:
    return not _holds_condition(op.base if type(op) is Conditional else op)


def flat(operations: list[Operator]) -> list[Operator]:
    """The operations, with a condition nowhere but outermost; the same list if that is so now."""
    if all(map(_is_flat, operations)):
        return operations
    with qml.QueuingManager.stop_recording():
        return [
            part
            for op in operations
            for part in ([op] if _is_flat(op) else (_under(*pair) for pair in _opened(op)))
        ]


@qml.QueuingManager.stop_recording()
def decomposed(
    operations: Sequence[Operator],
    keep: Callable[[Operator], bool],
    *,
    decomposer: Callable[[Operator], list[Operator]] | None = None,
) -> list[Operator]:
    """The operations, decomposed until ``keep`` accepts each one, and then made :func:`flat`."""
    tape = QuantumScript(operations)
    [tape], _ = decompose(tape, keep, skip_initial_state_prep=False, decomposer=decomposer)
    return flat(tape.operations)


@qml.transform
def flatten_conditions(tape: QuantumScript) -> Transformed:
    """:func:`flat` as a transform."""
    operations = flat(tape.operations)
    if operations is tape.operations:
        return unchanged(tape)
    return unchanged(tape.copy(operations=operations, trainable_params=tape.trainable_params))


def _under(condition: MeasurementValue | None, gate: Operator) -> Operator:
    return gate if condition is None else Conditional(condition, gate)


def _opened(op: Operator) -> Iterator[tuple[MeasurementValue | None, Operator]]:
    """The gates of ``op`` in time order, each with all that must hold for it to act."""
    if not _holds_condition(op):
        yield None, op
    elif isinstance(op, Conditional):
        for inner, gate in _opened(op.base):
            yield op.meas_val if inner is None else op.meas_val & inner, gate
    elif isinstance(op, Adjoint):
        for condition, gate in reversed(list(_opened(op.base))):
            yield condition, qml.adjoint(gate)
    elif isinstance(op, Controlled):
        for condition, gate in _opened(op.base):
            yield condition, qml.ctrl(gate, op.control_wires, op.control_values)
    elif isinstance(op, Pow) and len(pairs := list(_opened(op.base))) == 1:
        yield pairs[0][0], qml.pow(pairs[0][1], op.z)
    elif isinstance(op, CompositeOp) and op.has_decomposition:
        for factor in op.decomposition():
            yield from _opened(factor)
    else:
        raise DynamicCircuitError(
            f"qml.cond cannot stand inside {op.name}: put the whole operator inside qml.cond"
        )
