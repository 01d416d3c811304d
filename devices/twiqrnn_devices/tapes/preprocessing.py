"""What the devices do to a tape before they run it, and the methods that they accept."""

from dataclasses import replace

import pennylane as qml
from pennylane.allocation import Allocate
from pennylane.devices import Device, ExecutionConfig, preprocess
from pennylane.tape import QuantumScript
from pennylane.transforms.core import Transform

from twiqrnn_devices.tapes import qnodes
from twiqrnn_devices.tapes.bases import split_bases
from twiqrnn_devices.tapes.broadcasting import split_batch
from twiqrnn_devices.tapes.conditions import flatten_conditions
from twiqrnn_devices.tapes.derivative_orders import up_to_order
from twiqrnn_devices.tapes.gradients import occurrence_shift
from twiqrnn_devices.tapes.transforms import (
    Transformed,
    name_wires,
    refuse_postselection,
    unchanged,
)

qnodes.register()


def settled(config: ExecutionConfig) -> ExecutionConfig:
    """A config that PennyLane has checked, made the devices' own."""
    if not isinstance(method := config.gradient_method, Transform):
        return config
    method = occurrence_shift if method is qml.gradients.param_shift else method
    return replace(config, gradient_method=up_to_order(method, config.derivative_order))


@qml.transform
def _place_allocated(tape: QuantumScript, device: Device | None) -> Transformed:
    if not any(type(op) is Allocate for op in tape.operations):
        return unchanged(tape)
    return preprocess.device_resolve_dynamic_wires(tape, None if device is None else device.wires)


def opening(device: Device | None, config: ExecutionConfig | None) -> qml.CompilePipeline:
    """The transforms after which a tape has plain conditions, named wires and no batch."""
    steps = qml.CompilePipeline()
    if config is not None and (mode := config.mcm_config.postselect_mode) not in (None, "hw-like"):
        by_default = mode == "pad-invalid-samples" and "jax" in config.interface.value
        if not by_default:
            steps.add_transform(refuse_postselection, mode.value)
    steps.add_transform(_place_allocated, device)
    steps.add_transform(name_wires, device)
    steps.add_transform(flatten_conditions)
    steps.add_transform(split_batch)
    return steps


def pipeline(device: Device, config: ExecutionConfig | None) -> qml.CompilePipeline:
    """The transforms after which a tape has only native gates, and observables that commute."""
    from twiqrnn_devices.tapes.program import (  # default.mixed needs no Qiskit.
        decomposition,
        is_native,
    )

    steps = opening(device, config)
    if config is not None and config.mcm_config.mcm_method == "deferred":
        steps.add_transform(qml.defer_measurements, allow_postselect=False)
        steps.add_transform(preprocess.validate_device_wires, device.wires, name=device.name)
    steps.add_transform(
        preprocess.decompose,
        is_native,
        skip_initial_state_prep=False,
        decomposer=decomposition,
        name=device.name,
    )
    steps.add_transform(preprocess.validate_measurements, name=device.name)
    steps.add_transform(split_bases)
    return steps
