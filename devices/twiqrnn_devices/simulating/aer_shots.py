"""Aer, ideal or with the noise of the qubits that a circuit uses."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit import CircuitInstruction
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, QuantumError, pauli_error
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

from twiqrnn_devices.compiling import mid_circuit
from twiqrnn_devices.compiling.targets import restrict
from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.simulating.waits import Waits
from twiqrnn_devices.tapes.qiskit_gates import STANDARD

Lines = Sequence[Sequence[int]]


class LineNoise:
    """Aer's own errors for some of a chip's qubits, which are numbered from 0 here.

    Attributes:
        target: The calibration of those qubits.
        waits: Their decay while they are idle.
        misreads: For each, the probabilities ``[true, read]`` of its readout.
    """

    def __init__(self, target: Target, qubits: Sequence[int], decoupling: bool = False) -> None:
        self.target = restrict(target, qubits)
        self.waits = Waits(self.target, decoupling)
        self._errors: dict[tuple[str, tuple[int, ...]], QuantumError | None] = {}
        self._matrices: dict[tuple[str, int], np.ndarray | None] = {}
        self._readouts = basic_device_readout_errors(target=self.target)
        self.misreads = [np.eye(2) for _ in qubits]
        for (qubit,), error in self._readouts:
            self.misreads[qubit] = np.asarray(error.probabilities)

    def error(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        """What follows the instruction of this name, or the wait of this label."""
        if (name, qubits) not in self._errors:
            self._errors[name, qubits] = self._build(name, qubits)
        return self._errors[name, qubits]

    def superoperator(self, name: str, qubit: int) -> np.ndarray | None:
        """A one-qubit ``error`` as a matrix that acts on the stacked columns of ρ."""
        if (name, qubit) not in self._matrices:
            error = self.error(name, (qubit,))
            self._matrices[name, qubit] = None if error is None else error.to_quantumchannel().data
        return self._matrices[name, qubit]

    def _build(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        """Aer takes a while over each error, so it is shown only the instruction that is wanted."""
        known = self.target[name].get(qubits) if name in self.target else None
        if known is None:
            return self.waits.errors.get((name, qubits[0]))
        if name == "reset" and known.error:  # Aer passes over a reset's own error.
            return pauli_error([("X", known.error), ("I", 1 - known.error)])
        times = self.target.qubit_properties
        one = Target(num_qubits=self.target.num_qubits, qubit_properties=times)
        one.add_instruction(self.target.operation_from_name(name), {qubits: known})
        found = basic_device_gate_errors(target=one, thermal_relaxation=bool(times))
        return found[0][2] if found else None

    def prepare(self, circuit: QuantumCircuit) -> tuple[QuantumCircuit, NoiseModel]:
        """The circuit with its waits, and the errors of all that it holds."""
        model, (padded, used) = (
            NoiseModel(list(self.target.operation_names)),
            self.waits.pad(circuit),
        )
        for qubits, readout in self._readouts:
            model.add_readout_error(readout, qubits, warnings=False)
        for name, place in sorted(used):
            if (error := self.error(name, place)) is not None:
                model.add_quantum_error(error, name, place, warnings=False)
        return padded, model


line_noise = functools.lru_cache(maxsize=64)(LineNoise)


def split(circuit: QuantumCircuit, lines: Lines) -> list[QuantumCircuit]:
    """Each line's own circuit as Aer takes it, on qubits numbered from 0, with all of the bits.

    What acts on none of the ``lines`` is left out.
    """
    special = not mid_circuit.SAME_PULSE.keys().isdisjoint(circuit.count_ops())
    if [*map(list, lines)] == [list(range(circuit.num_qubits))] and not special:
        return [circuit]
    parts = [QuantumCircuit(QuantumRegister(len(line), "q"), *circuit.cregs) for line in lines]
    homes = {
        circuit.qubits[qubit]: (part, wire)
        for part, line in zip(parts, lines, strict=True)
        for qubit, wire in zip(line, part.qubits, strict=True)
    }
    placed: dict[tuple, tuple[QuantumCircuit, tuple] | None] = {}
    for step in circuit.data:
        if (place := step.qubits) not in placed:
            placed[place] = _home(place, homes, step.name)
        if (home := placed[place]) is None:
            continue
        part, wires = home
        if step.name not in mid_circuit.SAME_PULSE:
            part.append(step.replace(qubits=wires), copy=False)
            continue
        for name in mid_circuit.standard(step.name):
            bits = step.clbits if name == "measure" else ()
            part.append(CircuitInstruction(STANDARD[name], wires, bits), copy=False)
    return parts


def _home(qubits: tuple, homes: dict, name: str) -> tuple[QuantumCircuit, tuple] | None:
    owners, wires = zip(*(homes.get(qubit, (None, None)) for qubit in qubits), strict=True)
    if any(owner is not owners[0] for owner in owners):
        raise DynamicCircuitError(f"a {name} joins two lines, which must be independent")
    return None if owners[0] is None else (owners[0], wires)


def simulator(noise: NoiseModel | None = None) -> AerSimulator:
    """A simulator of trajectories."""
    # Left to choose, Aer takes a density matrix for each shot of a noisy dynamic circuit.
    return AerSimulator(method="statevector", noise_model=noise)


def draw_seed(rng: np.random.Generator) -> int:
    """Aer seeds shot ``i`` with ``seed + i``, so two circuits' seeds must be far apart."""
    return int(rng.integers(1, 2**62))


def run(backend: BackendV2, circuits: Sequence[QuantumCircuit], **options: Any) -> Any:
    """Aer's result, or its reason for having none."""
    result = backend.run(list(circuits), **options).result()
    if not result.success:
        raise DynamicCircuitError(f"Aer could not run the circuit: {result.status}")
    return result


def sample(
    circuit: QuantumCircuit, shots: int, rng: np.random.Generator, noise: LineNoise | None = None
) -> np.ndarray:
    """The circuit's bits, shape ``(shots, bits)``. Those that it does not measure are 0."""
    circuit, model = (circuit, None) if noise is None else noise.prepare(circuit)
    options = {"shots": shots, "memory": True, "seed_simulator": draw_seed(rng)}
    # Aer drops the qubits that no measurement depends on, and then fails on an `if` that has one.
    options["enable_truncation"] = not circuit.has_control_flow_op()
    words = run(simulator(model), [circuit], **options).results[0].data.memory
    return bits_of(BitArray.from_samples(words, circuit.num_clbits))


def bits_of(array: BitArray) -> np.ndarray:
    """One column for each classical bit, in the order of the register."""
    return array.to_bool_array(order="little").astype(np.uint8)
