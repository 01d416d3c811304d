"""The PennyLane gates that go to Qiskit as they are. All others are decomposed into these.

A ledger knows its work by a hash of these gates, so adding one would orphan stored shots.
"""

from collections.abc import Sequence
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping

_QISKIT_NAMES = {
    **{name: name.lower() for name in ("S", "T", "SX", "RX", "RY", "RZ", "U1", "U2", "U3")},
    **{name: name.lower() for name in ("CY", "CZ", "CRX", "CRY", "CRZ", "ECR", "CCZ")},
    **{f"Pauli{axis}": axis.lower() for axis in "XYZ"},
    **{f"Ising{axes}": f"r{axes.lower()}" for axes in ("XX", "YY", "ZZ")},
    **{f"Adjoint({name})": f"{name.lower()}dg" for name in ("S", "T", "SX")},
    "Hadamard": "h",
    "PhaseShift": "p",
    "CNOT": "cx",
    "Toffoli": "ccx",
    "SWAP": "swap",
    "CSWAP": "cswap",
}

STANDARD = get_standard_gate_name_mapping()
"""Qiskit's own instructions by name, ``measure`` and ``reset`` among them."""

SILENT = frozenset({"Identity", "GlobalPhase", "Adjoint(GlobalPhase)"})
"""No measurement can tell that these were applied."""

NATIVE = frozenset({*_QISKIT_NAMES, "QubitUnitary", "Barrier", *SILENT})


def append_gate(
    circuit: QuantumCircuit, name: str, values: Sequence[Any], qubits: Sequence[int]
) -> None:
    """Append the ``NATIVE`` gate of this name. ``values`` are its angles, or its one matrix."""
    if name == "QubitUnitary":  # Qiskit counts a matrix's qubits from the least significant.
        circuit.unitary(values[0], qubits[::-1])
    elif name == "Barrier":
        circuit.barrier(qubits)
    elif name.endswith(("GlobalPhase", "GlobalPhase)")):
        circuit.global_phase += float(values[0]) * (1 if name.startswith("Adjoint") else -1)
    elif name != "Identity":
        circuit.append(STANDARD[_QISKIT_NAMES[name]].base_class(*values), qubits)
