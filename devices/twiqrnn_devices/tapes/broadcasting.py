"""One tape for each entry of a batch of parameters, wherever in the circuit the batch is."""

from collections.abc import Sequence
from typing import Any

import autograd
import pennylane as qml
from pennylane.devices.preprocess import decompose
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from twiqrnn_devices.tapes.conditions import parts_of
from twiqrnn_devices.tapes.operations import gate_of
from twiqrnn_devices.tapes.transforms import Transformed, unchanged


def _has_arrays(op: Operator) -> bool:
    """Far quicker than ``op.batch_size``, and enough to pass over most gates."""
    return any(type(value) is not float and getattr(value, "ndim", 1) for value in op.data)


def _shows_its_batch(op: Operator) -> bool:
    """A template that declares no ``ndim_params`` reports no batch, though its gates have one."""
    if not _has_arrays(op):
        return True
    op = gate_of(op)
    if parts := parts_of(op):
        return not op.has_decomposition or all(map(_shows_its_batch, parts))
    declared = type(op).ndim_params is not Operator.ndim_params
    return declared or op.has_matrix or not op.has_decomposition


@qml.transform
def split_batch(tape: QuantumScript) -> Transformed:
    """``broadcast_expand``, also for batches inside templates, and for counts and Jacobians."""
    [tape], _ = decompose(tape, _shows_its_batch, skip_initial_state_prep=False)
    if not any(_has_arrays(op) and op.batch_size for op in tape.operations):
        return unchanged(tape)
    return qml.transforms.broadcast_expand(tape)[0], _stacked


def _stacked(results: Sequence[Any]) -> Any:
    if autograd.isinstance(results[0], (tuple, list)):  # Sees through a traced tuple.
        return tuple(_stacked(alike) for alike in zip(*results, strict=True))
    return list(results) if isinstance(results[0], dict) else qml.math.stack(list(results))
