"""What the devices do to a tape before they run it, and the methods that they accept."""

from dataclasses import replace

import pennylane as qml
from pennylane.devices import Device, ExecutionConfig, preprocess

from twiqrnn_devices import statistics
from twiqrnn_devices.gradients import occurrence_shift
from twiqrnn_devices.program import decomposition, is_native


def settled(config: ExecutionConfig) -> ExecutionConfig:
    """A config that PennyLane has checked against ``capabilities.toml``, made the devices' own."""
    if config.gradient_method is qml.gradients.param_shift:
        return replace(config, gradient_method=occurrence_shift)
    return config


def pipeline(device: Device, config: ExecutionConfig | None) -> qml.CompilePipeline:
    """The transforms after which a tape has only native gates, and observables that commute."""
    steps = qml.CompilePipeline()
    if config is not None and config.mcm_config.mcm_method == "deferred":
        steps.add_transform(qml.defer_measurements, allow_postselect=False)
    steps.add_transform(preprocess.validate_device_wires, device.wires, name=device.name)
    steps.add_transform(qml.transforms.broadcast_expand)
    steps.add_transform(
        preprocess.decompose,
        is_native,
        skip_initial_state_prep=False,
        decomposer=decomposition,
        name=device.name,
    )
    steps.add_transform(preprocess.validate_measurements, name=device.name)
    steps.add_transform(statistics.split_bases)
    return steps
