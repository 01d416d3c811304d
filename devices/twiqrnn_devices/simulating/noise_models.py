"""Write a PennyLane noise model into a dynamic circuit."""

from collections.abc import Sequence

import pennylane as qml
from pennylane.operation import Channel, Operator
from pennylane.ops import Conditional, MidMeasure
from pennylane.tape import QuantumScript

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.simulating.mixed_operations import KeptDistribution
from twiqrnn_devices.tapes.conditions import decomposed
from twiqrnn_devices.tapes.operations import Block, Coin, gate_of
from twiqrnn_devices.tapes.transforms import Transformed, unchanged


def elementary(operations: Sequence[Operator], max_block_wires: int) -> list[Operator]:
    """Matrices, channels and measurements, each under one condition or none."""

    def simple(op: Operator) -> bool:
        op = gate_of(op)
        if isinstance(op, Block):
            return len(op.wires) <= max_block_wires
        return op.has_matrix or isinstance(op, Channel | MidMeasure | Coin | qml.Snapshot)

    found = decomposed(operations, simple)
    if any(type(op) is Conditional and isinstance(op.base, MidMeasure) for op in found):
        raise DynamicCircuitError("a measurement inside qml.cond is not supported")
    return found


@qml.transform
def add_gate_noise(tape: QuantumScript, noise: qml.NoiseModel | None) -> Transformed:
    """Add the noise of each gate as it is written, under the gate's own condition."""
    if noise is None or not noise.model_map:
        return unchanged(tape)
    model = qml.NoiseModel(noise.model_map, **noise.metadata)
    noisy: list[Operator] = []
    with qml.QueuingManager.stop_recording():
        for op in elementary(tape.operations, max_block_wires=0):
            gates = [gate_of(op)]
            if not isinstance(gates[0], qml.Snapshot):
                gates = qml.add_noise(QuantumScript(gates), model)[0][0].operations
            conditional = isinstance(op, Conditional)
            noisy += [Conditional(op.meas_val, gate) if conditional else gate for gate in gates]
    return unchanged(tape.copy(operations=noisy))


def with_misreads(operations: list[Operator], noise: qml.NoiseModel | None) -> list[Operator]:
    """The operations with the model's readout noise before each measurement among them."""
    if noise is None or not noise.meas_map:
        return operations
    noisy: list[Operator] = []
    for op in operations:
        if isinstance(op, MidMeasure):
            read = QuantumScript([], [qml.sample(wires=op.wires)])
            noisy += qml.add_noise(read, noise)[0][0].operations
        noisy.append(op)
    return noisy


def add_final_misreads(tape: QuantumScript, noise: qml.NoiseModel | None) -> Transformed:
    """Add the model's readout noise for the measurements that end a rewritten tape."""
    if (
        noise is None
        or not noise.meas_map
        or all(isinstance(m, KeptDistribution) for m in tape.measurements)
    ):
        return unchanged(tape)
    return qml.add_noise(tape, qml.NoiseModel({}, noise.meas_map, **noise.metadata))
