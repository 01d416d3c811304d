"""Measurements that need the state vector itself, such as ``qml.state``, on ideal Aer."""

from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import MeasurementProcess
from pennylane.ops import MidMeasure
from pennylane.tape import QuantumScript
from qiskit import QuantumCircuit

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.simulating import aer_shots
from twiqrnn_devices.tapes.program import native
from twiqrnn_devices.tapes.qiskit_gates import append_gate
from twiqrnn_devices.tapes.statistics import EXACT
from twiqrnn_devices.tapes.transforms import tape_result


def needs_state(mp: MeasurementProcess) -> bool:
    """Whether no distribution of measured bits settles ``mp``."""
    return not isinstance(mp, EXACT) or not (mp.obs is None or mp.obs.has_diagonalizing_gates)


def measure_state(tape: QuantumScript) -> Any:
    """The result of a tape that has no shots."""
    if any(isinstance(op, MidMeasure) for op in tape.operations):
        raise DynamicCircuitError(
            "a circuit with mid-circuit measurements has no one state: for its density matrix, "
            "use measurements_to_channels on default.mixed"
        )
    tape = tape.map_to_standard_wires()
    n_wires = len(tape.wires)
    circuit = QuantumCircuit(n_wires)
    for op in native(tape.operations, blocks=False):
        values = [np.asarray(qml.math.toarray(value))[()] for value in op.data]
        append_gate(circuit, op.name, values, op.wires.tolist())
    circuit.save_statevector()
    vector = aer_shots.run(circuit, shots=1).data()["statevector"]
    state = np.asarray(vector).reshape([2] * n_wires).T  # Qiskit's first qubit is its last axis.
    return tape_result([qml.devices.qubit.measure(mp, state) for mp in tape.measurements])
