"""From a Qiskit backend to its ``Calibration``, and from that to a backend that stands in."""

import functools
from typing import Any

from qiskit.circuit import IfElseOp
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2, Options, QubitProperties
from qiskit.transpiler import InstructionProperties, Target

from twiqrnn_devices.compiling import mid_circuit, targets
from twiqrnn_devices.compiling.calibration import CalibratedInstruction, Calibration
from twiqrnn_devices.errors import DynamicCircuitError

_OPERATIONS = get_standard_gate_name_mapping()


def calibration_of(backend: BackendV2) -> Calibration:
    """The whole of a backend, as it is calibrated now."""
    target = targets.calibrated(backend)
    figures = targets.calibration(target, range(target.num_qubits))
    if not isinstance(backend, SavedBackend):  # Qiskit's order differs from process to process.
        figures["instructions"].sort(key=lambda one: (one["name"], one["qubits"]))
    calibration = Calibration.of(backend.name, "if_else" in target, figures)
    return calibration.model_copy(update={"rep_delay": targets.rep_delay(backend)})


def target_of(calibration: Calibration) -> Target:
    """The calibration as Qiskit holds it."""
    qubits, instructions = calibration.qubits, calibration.instructions
    times = {one.qubit: QubitProperties(one.t1 or None, one.t2 or None) for one in qubits}
    listed = [times.get(qubit, QubitProperties()) for qubit in range(max(times) + 1)]
    target = Target(num_qubits=len(listed), qubit_properties=listed)
    for name in dict.fromkeys(one.name for one in instructions):
        places = {one.qubits: _properties(one) for one in instructions if one.name == name}
        target.add_instruction(_OPERATIONS[name], places)
    if calibration.conditions:
        target.add_instruction(IfElseOp, name="if_else")
    return target


def _properties(one: CalibratedInstruction) -> InstructionProperties:
    if one.misreads is None:
        return InstructionProperties(one.duration, one.error)
    return targets.readout_properties(one.duration, one.error, *one.misreads)


class SavedBackend(BackendV2):
    """A calibration in the place of its backend: circuits are compiled for it, and simulated."""

    max_circuits = None

    def __init__(self, calibration: Calibration) -> None:
        super().__init__(name=calibration.backend)
        self._target, self.default_rep_delay = target_of(calibration), calibration.rep_delay

    @property
    def target(self) -> Target:
        return self._target

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> Any:
        raise DynamicCircuitError("a saved calibration runs nothing: give it to twiqrnn.aer")


@functools.lru_cache(maxsize=8)
def simulated(target: Target, reused: frozenset[int]) -> Target:
    """A ``calibrated`` target for Aer, which knows one ``measure`` and one ``reset`` a qubit."""
    if mid_circuit.SAME_PULSE.keys().isdisjoint(target):
        return target
    figures = targets.calibration(target, range(target.num_qubits))
    return target_of(Calibration.of("", "if_else" in target, figures, reused))
