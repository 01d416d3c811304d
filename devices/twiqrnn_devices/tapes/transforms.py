"""Small PennyLane transforms, and the shapes of the results that transforms hand back."""

from collections.abc import Callable, Sequence
from typing import Any

import pennylane as qml
from pennylane.devices import Device
from pennylane.devices.preprocess import validate_device_wires
from pennylane.ops import MidMeasure
from pennylane.tape import QuantumScript
from pennylane.wires import Wires

from twiqrnn_devices.errors import DynamicCircuitError

Transformed = tuple[Sequence[QuantumScript], Callable[[Any], Any]]
"""What a PennyLane transform returns: tapes, and the function that joins their results."""


def unchanged(tape: QuantumScript) -> Transformed:
    """What a transform returns when one tape stands for the original."""
    return [tape], lambda results: results[0]


def tape_result(results: list[Any]) -> Any:
    """A tape's result, from those of its measurements."""
    return results[0] if len(results) == 1 else tuple(results)


def per_measurement(result: Any, tape: QuantumScript) -> list[Any]:
    """The results of a tape's measurements, from the tape's own for one number of shots."""
    return [result] if len(tape.measurements) == 1 else list(result)


def for_each_shots(finish: Callable[[Any], Any], tape: QuantumScript) -> Callable[[Any], Any]:
    """Postprocessing for one number of shots, made to take the tape's shot vector if it has one."""
    if not tape.shots.has_partitioned_shots:
        return finish
    copies = range(tape.shots.num_copies)
    return lambda results: tuple(finish([result[i] for result in results]) for i in copies)


@qml.transform
def name_wires(tape: QuantumScript, device: Device | None) -> Transformed:
    """Give a measurement with no wires the device's, or else the tape's in PennyLane's order."""
    if device is not None and device.wires:
        return validate_device_wires(tape, device.wires, name=device.name)
    snapshots = (op for op in tape.operations if type(op) is qml.Snapshot)
    if all(mp.obs is not None or mp.wires for mp in tape.measurements) and all(
        op.wires for op in snapshots
    ):
        return unchanged(tape)
    counted = all(set(wires) == set(range(len(wires))) for wires in (tape.op_wires, tape.wires))
    return validate_device_wires(tape, Wires(sorted(tape.wires)) if counted else tape.wires)


def postselects(tape: QuantumScript) -> bool:
    """Whether some measurement keeps only one of its outcomes."""
    return any(isinstance(op, MidMeasure) and op.postselect is not None for op in tape.operations)


@qml.transform
def refuse_postselection(tape: QuantumScript, mode: str) -> Transformed:
    """Stop a tape that would need ``mode``, which the devices do not have."""
    if postselects(tape):
        raise DynamicCircuitError(
            f'postselect_mode="{mode}" is not supported: shots that fail postselection are '
            'discarded, as on a chip. Use "hw-like", with more shots'
        )
    return unchanged(tape)
