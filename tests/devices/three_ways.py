"""One circuit as a QNode on the transform, on either device, or on default.qubit."""

import functools

import numpy as np
import pennylane as qml
import pytest
from qiskit.providers.fake_provider import GenericBackendV2

from twiqrnn_devices import measurements_to_channels

SHOTS = 3000
KINDS = ["mixed", "aer", "ibm"]

each_kind = pytest.mark.parametrize("kind", KINDS)
everywhere = pytest.mark.parametrize(
    ("kind", "shots"), [(kind, shots) for kind in KINDS for shots in (None, SHOTS)]
)


@functools.cache
def noiseless_line():
    edges = [[qubit, qubit + 1] for qubit in range(4)]
    return GenericBackendV2(5, coupling_map=edges, control_flow=True, noise_info=False, seed=0)


def qnode(circuit, kind, shots=None, wires=None, **options):
    if kind == "mixed":
        node = qml.QNode(circuit, qml.device("default.mixed", wires=wires), shots=shots, **options)
        return measurements_to_channels(node, seed=0)
    if kind == "qubit":
        device = qml.device("default.qubit", wires=wires, seed=0)
    else:
        backend = noiseless_line() if kind == "ibm" else None
        device = qml.device(f"twiqrnn.{kind}", wires=wires, backend=backend, seed=0)
    return qml.QNode(circuit, device, shots=shots, **options)


def tolerance(shots):
    return 1e-9 if shots is None else 4 / np.sqrt(shots)
