"""Run a dynamic circuit on ``default.mixed``."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices import DefaultMixed, Device, ExecutionConfig
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.devices.preprocess import validate_measurements
from pennylane.operation import Operator
from pennylane.ops import Conditional
from pennylane.tape import QuantumScript

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.simulating import mixed_operations, noise_models
from twiqrnn_devices.simulating.rewriter import MAX_FUSED_WIRES, Rewriter
from twiqrnn_devices.simulating.trajectories import sample_bits
from twiqrnn_devices.tapes import preprocessing, statistics
from twiqrnn_devices.tapes.bases import split_bases
from twiqrnn_devices.tapes.operations import Coin, gate_of
from twiqrnn_devices.tapes.transforms import Transformed


@qml.transform
def measurements_to_channels(
    tape: QuantumScript, noise_model: qml.NoiseModel | None = None, seed: Any = None
) -> Transformed:
    """Rewrite mid-circuit measurement, reset and ``qml.cond`` as channels for ``default.mixed``.

    A measured wire holds its own bit for as long as the circuit leaves it alone, a conditional
    gate is controlled on that wire, and a statistic is a snapshot of the diagonal. A bit that is
    still needed when its wire is reused moves to a spare wire, which is itself reused. The result
    is exact and differentiable by backpropagation.

    With shots the same channels are unravelled into one trajectory a shot, so that the bits of a
    shot are correlated across the whole circuit as they are on a chip.

    Args:
        tape: A QNode on ``default.mixed``, or a tape. With shots a QNode is differentiated by
            parameter shift, and a tape has no gradient.
        noise_model: Applied to the gates as they are written, before they are rewritten. Noise on
            a conditional gate acts only when the gate does. Readout noise acts before every
            measurement.
        seed: Seeds the trajectories.

    Examples:
        A bit that is 1 with probability sin²(θ/2) is copied to a second wire.

        >>> import pennylane as qml
        >>> from twiqrnn_devices import measurements_to_channels
        >>> @measurements_to_channels
        ... @qml.qnode(qml.device("default.mixed"))
        ... def copied(theta):
        ...     qml.RY(theta, 0)
        ...     qml.cond(qml.measure(0, reset=True), qml.X)(1)
        ...     return qml.probs(1)
        >>> copied(1.0).round(3).tolist()
        [0.77, 0.23]
    """
    steps = preprocessing.opening(None, None)
    steps.add_transform(noise_models.add_gate_noise, noise_model)
    steps.add_transform(_rewrite, noise_model, np.random.default_rng(seed))
    tapes, finish = steps([tape])
    return tapes, lambda results: finish(results)[0]


@measurements_to_channels.register(Callable)
def _on_function(*_: Any, **__: Any) -> None:
    raise DynamicCircuitError(
        "measurements_to_channels must know the shots, so it takes a QNode or a tape, not a "
        "function: apply it to the QNode, before qml.snapshots"
    )


@measurements_to_channels.register(qml.QNode)
def _on_qnode(
    qnode: qml.QNode, noise_model: qml.NoiseModel | None = None, seed: Any = None
) -> qml.QNode:
    """The QNode on a :class:`ChannelDevice`, so that the rewriting follows all other transforms."""
    if not isinstance(qnode.device, DefaultMixed):
        raise DynamicCircuitError(
            f"measurements_to_channels takes a QNode on default.mixed, got {qnode.device.name}"
        )
    if qnode.compile_pipeline.has_final_transform:
        raise DynamicCircuitError(
            "apply measurements_to_channels to the QNode first, and the gradient to its result"
        )
    moved = qnode.update(device=ChannelDevice(qnode.device, noise_model, seed))
    if noise_model is None:
        return moved
    # Noise goes in ahead of any parameter shift, since it may depend on the gate's angle.
    moved.compile_pipeline.extend(preprocessing.opening(moved.device, None))
    return noise_models.add_gate_noise(moved, noise_model)


@simulator_tracking
@single_tape_support
class ChannelDevice(Device):
    """``default.mixed`` behind the rewriting: the device of a transformed QNode."""

    name = "default.mixed"

    def __init__(self, device: DefaultMixed, noise: qml.NoiseModel | None, seed: Any) -> None:
        super().__init__(device.wires)
        self.device, self.noise, self.seed = device, noise, seed

    @property
    def shots(self) -> qml.measurements.Shots:
        return self.device.shots

    def supports_derivatives(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        return self.device.supports_derivatives(execution_config, circuit)

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        return preprocessing.settled(self.device.setup_execution_config(config, circuit))

    def preprocess_transforms(
        self, execution_config: ExecutionConfig | None = None
    ) -> qml.CompilePipeline:
        return preprocessing.opening(self, execution_config)

    def execute(self, circuits: Any, execution_config: ExecutionConfig | None = None) -> Any:
        if self.device.readout_err and any(tape.shots for tape in circuits):
            raise DynamicCircuitError(
                "trajectories cannot apply the device's readout_prob: give "
                "measurements_to_channels a noise model with readout noise"
            )
        steps = qml.CompilePipeline()
        steps.add_transform(_rewrite, self.noise, np.random.default_rng(self.seed))
        # A device with no list of wires lets the spare ones through.
        steps += DefaultMixed(seed=None).preprocess_transforms(execution_config)
        tapes, finish = steps(circuits)
        return finish(self.device.execute(tapes, execution_config))


@qml.transform
def _rewrite(
    tape: QuantumScript, noise: qml.NoiseModel | None, rng: np.random.Generator
) -> Transformed:
    with qml.QueuingManager.stop_recording():
        if tape.shots:
            result = _sampled(tape, noise, rng)
            return [], lambda _: result
        operations = _as_channels([*tape.operations, *statistics.deferred(tape)], noise)
        noisy, join = noise_models.add_final_misreads(Rewriter(operations, tape).rewritten(), noise)
        tapes, finish = mixed_operations.read_diagonals(noisy)
    return tapes, lambda results: join(finish(results))


def _sampled(tape: QuantumScript, noise: qml.NoiseModel | None, rng: np.random.Generator) -> Any:
    if any(_traced(value) for value in tape.get_parameters(trainable_only=False)):
        raise DynamicCircuitError(
            "these trajectories have no gradient: use shots=None, which backpropagates, or "
            "transform a QNode, which shifts parameters"
        )
    validate_measurements(tape, name="default.mixed")
    [plain], _ = qml.transforms.convert_to_numpy_parameters(tape)
    tapes, finish = split_bases(plain)
    results = []
    for measured in map(statistics.MeasuredTape, tapes):
        bits = sample_bits(_as_channels(measured.operations, noise), tape.shots.total_shots, rng)
        results.append(measured.sampled_results(bits))
    return finish(results)


def _traced(value: Any) -> bool:
    if qml.math.get_interface(value) == "torch":
        return value.requires_grad
    return qml.math.in_backprop(value)


def _as_channels(operations: list[Operator], noise: qml.NoiseModel | None) -> list[Operator]:
    found = []
    for op in noise_models.elementary(operations, MAX_FUSED_WIRES):
        if isinstance(gate := gate_of(op), Coin):
            flip = qml.BitFlip(*gate.data, gate.wires)
            found.append(flip if op is gate else Conditional(op.meas_val, flip))
        elif not isinstance(gate, qml.Snapshot):
            found.append(op)
    return noise_models.with_misreads(found, noise)
