"""Two of PennyLane's transforms act on a QNode before its device can, and miss its conditions.

Each is given another way to treat QNodes on this plugin's devices. All other QNodes get
PennyLane's own.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import pennylane as qml
from pennylane.devices import Device
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.tapes.conditions import flat
from twiqrnn_devices.tapes.gradients import occurrence_shift
from twiqrnn_devices.tapes.operations import gate_of
from twiqrnn_devices.tapes.transforms import Transformed, name_wires


def register() -> None:
    """Take over ``qml.gradients.param_shift`` and ``qml.snapshots`` for this plugin's devices."""
    _divert(qml.gradients.param_shift, occurrence_shift)
    _divert(qml.snapshots, _with_snapshots)


def _divert(transform: qml.transform, instead: Callable[..., Any]) -> None:
    @transform.register(qml.QNode)
    def apply(qnode: qml.QNode, *args: Any, **options: Any) -> Any:
        ours = any(
            kind.__module__.startswith("twiqrnn_devices.") for kind in type(qnode.device).mro()
        )
        return (instead if ours else transform.generic_apply_transform)(qnode, *args, **options)


def _with_snapshots(qnode: qml.QNode) -> Callable[..., dict[str | int, Any]]:
    def run(*args: Any, **kwargs: Any) -> dict[str | int, Any]:
        taken: dict[str | int, list[Any]] = defaultdict(list)
        results = _split_snapshots(qnode, qnode.device, taken)(*args, **kwargs)
        snapshots = {tag: found if len(found) > 1 else found[0] for tag, found in taken.items()}
        return snapshots | {"execution_results": results}

    return run


@qml.transform
def _split_snapshots(
    tape: QuantumScript, device: Device, taken: dict[Any, list[Any]]
) -> Transformed:
    """The circuit up to each snapshot, whose results go into ``taken``, then the whole of it."""
    [tape], _ = name_wires(tape, device)
    tags: list[str | int] = []
    tapes = []
    before: list[Operator] = []
    for op in flat(tape.operations):
        if isinstance(op, qml.Snapshot):
            mp, shots = op.hyperparameters["measurement"], op.hyperparameters["shots"]
            tags.append(len(tags) if op.tag is None else op.tag)
            tapes.append(QuantumScript(before, [mp], tape.shots if shots == "workflow" else shots))
        elif isinstance(gate_of(op), qml.Snapshot):
            raise DynamicCircuitError("a snapshot cannot stand inside qml.cond: put it after")
        else:
            before.append(op)

    def finish(results: Sequence[Any]) -> Any:
        for tag, result in zip(tags, results[:-1], strict=True):
            taken[tag].append(result)
        return results[-1]

    return [*tapes, tape.copy(operations=before)], finish
