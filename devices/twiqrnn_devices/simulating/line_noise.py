"""The noise of a line of a chip's qubits: Aer's errors for its gates, and decay in its waits."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from qiskit.circuit import CircuitInstruction, Gate, Instruction
from qiskit.circuit.library import IGate, XGate
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel, QuantumError, pauli_error, thermal_relaxation_error
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

from twiqrnn_devices.compiling.targets import duration, qubit_properties, restrict
from twiqrnn_devices.compiling.timeline import CompiledRun, Wait
from twiqrnn_devices.simulating import transfer

Place = tuple[str, tuple[int, ...]]
"""Where an error strikes: after the instruction with this :func:`error_name`, on these qubits."""


def error_name(instruction: Instruction | CircuitInstruction) -> str:
    """The name by which Aer looks up an instruction's error."""
    return instruction.label or instruction.name


class LineNoise:
    """The errors of some of a chip's qubits, which are numbered from 0 here.

    A wait is played as an identity gate, whose label names its relaxation error. Aer can relax a
    ``delay`` itself, but builds a new error for each one in a circuit.

    Args:
        target: The chip's calibration.
        qubits: The line.
        decoupling: Fill each wait that is long enough with τ/4, X, τ/2, X, τ/4.

    Attributes:
        target: The calibration of those qubits.
        misreads: For each, the probabilities ``[true, read]`` of its readout.
    """

    def __init__(self, target: Target, qubits: Sequence[int], decoupling: bool = False) -> None:
        self.target, self.decoupling = restrict(target, qubits), decoupling
        self._errors: dict[Place, QuantumError | None] = {}
        self._transfers: dict[Place, np.ndarray] = {}
        self._idles: dict[tuple[int, int], list[Gate]] = {}
        self._readouts = basic_device_readout_errors(target=self.target)
        self.misreads = [np.eye(2) for _ in qubits]
        for (qubit,), error in self._readouts:
            self.misreads[qubit] = np.asarray(error.probabilities)

    def error(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        """What follows the instruction of this name, or the wait of this label."""
        if (name, qubits) not in self._errors:
            self._errors[name, qubits] = self._gate_error(name, qubits)
        return self._errors[name, qubits]

    def transfer(self, name: str, qubits: tuple[int, ...]) -> np.ndarray:
        """``error`` as a Pauli transfer matrix."""
        if (name, qubits) not in self._transfers:
            self._transfers[name, qubits] = transfer.of_error(self.error(name, qubits), len(qubits))
        return self._transfers[name, qubits]

    def model(self, places: Iterable[Place]) -> NoiseModel:
        """Aer's noise model, with the errors of these places and of every readout."""
        model = NoiseModel(list(self.target.operation_names))
        for qubits, readout in self._readouts:
            model.add_readout_error(readout, qubits, warnings=False)
        for name, qubits in sorted(places):
            if (error := self.error(name, qubits)) is not None:
                model.add_quantum_error(error, name, qubits, warnings=False)
        return model

    def wait(self, qubit: int, seconds: float) -> list[Gate]:
        """The gates that stand for a wait."""
        if self.decoupling:
            free = seconds - 2 * duration(self.target, "x", (qubit,))
            if free >= 4e-9:
                edge, middle = self._idle(qubit, free / 4), self._idle(qubit, free / 2)
                return [*edge, XGate(), *middle, XGate(), *edge]
        return self._idle(qubit, seconds)

    def with_waits(self, run: CompiledRun, qubits: Sequence[int]) -> CompiledRun:
        """The run on these qubits of the line, with the waits of its timeline among its gates."""
        circuit = run.circuit.copy_empty_like()
        for event in run.timeline.events:
            if isinstance(event, Wait):
                for gate in self.wait(qubits[event.qubit], event.seconds):
                    circuit.append(gate, [event.qubit], copy=False)
            else:
                circuit.append(event.operation, event.qubits)
        return replace(run, circuit=circuit, qubits=tuple(qubits))

    def _idle(self, qubit: int, seconds: float) -> list[Gate]:
        """The gate in which the qubit relaxes, or none if it loses nothing."""
        nanoseconds = round(seconds * 1e9)
        if (qubit, nanoseconds) not in self._idles:
            known, gates = qubit_properties(self.target, qubit), []
            if nanoseconds > 0 and (known.t1 or known.t2):
                t1 = known.t1 or math.inf
                t2 = min(known.t2 or math.inf, 2 * t1)
                label = f"wait {nanoseconds} ns"
                self._errors[label, (qubit,)] = thermal_relaxation_error(t1, t2, nanoseconds * 1e-9)
                gates = [IGate(label=label)]
            self._idles[qubit, nanoseconds] = gates
        return self._idles[qubit, nanoseconds]

    def _gate_error(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        """Aer takes a while over each error, so it is shown only the instruction that is wanted."""
        known = self.target[name].get(qubits) if name in self.target else None
        if known is None:
            return None
        if name == "reset" and known.error:  # Aer passes over a reset's own error.
            return pauli_error([("X", known.error), ("I", 1 - known.error)])
        times = self.target.qubit_properties
        one = Target(num_qubits=self.target.num_qubits, qubit_properties=times)
        one.add_instruction(self.target.operation_from_name(name), {qubits: known})
        found = basic_device_gate_errors(target=one, thermal_relaxation=bool(times))
        return found[0][2] if found else None


line_noise = functools.lru_cache(maxsize=64)(LineNoise)
