"""Actions as channels for a density matrix, with many repeats of a run of gates fused at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from qiskit.circuit import CircuitInstruction, Instruction

from twiqrnn_devices.compiling.timeline import Action, CompiledRun
from twiqrnn_devices.simulating import density, transfer
from twiqrnn_devices.simulating.density import LocalMap
from twiqrnn_devices.simulating.line_noise import LineNoise, Place, error_name

_GATES_AT_ONCE = 2**14  # Over all the repeats that are fused together. It bounds the memory.


class NoisyMaps:
    """Turns actions into the maps of their gates, each followed by its error."""

    def __init__(self, noise: LineNoise | None) -> None:
        self._noise = noise
        self._single: dict[Place, list[LocalMap]] = {}
        self._fixed: dict[CompiledRun, list[LocalMap | int]] = {}

    def of(self, actions: Sequence[Action]) -> Iterator[list[LocalMap]]:
        """The maps of each action in turn."""
        angles = defaultdict(list)
        for action in actions:
            if isinstance(action.operation, CompiledRun):
                angles[action.operation].append(action.angles)
        repeats = {run: self._of_repeats(run, rows) for run, rows in angles.items()}
        for action in actions:
            if isinstance(action.operation, CompiledRun):
                yield next(repeats[action.operation])
            else:
                yield self._of_single(action.operation, action.qubits)

    def _of_single(self, instruction: Instruction, qubits: tuple[int, ...]) -> list[LocalMap]:
        """A reset, or a gate of a wait."""
        if (place := (error_name(instruction), qubits)) not in self._single:
            self._single[place] = [self._with_error(transfer.of_instruction(instruction), *place)]
        return self._single[place]

    def _of_repeats(self, run: CompiledRun, angles: list[np.ndarray]) -> Iterator[list[LocalMap]]:
        """The fused maps of each repeat. A gate with an open angle is a stack of matrices."""
        steps = run.instructions
        if run not in self._fixed:  # A gate with an open angle is noted by its position.
            self._fixed[run] = [
                position if step.is_parameterized() else self._of_gate(step, qubits, step.matrix)
                for position, (step, qubits) in enumerate(steps)
                if step.name != "barrier"
            ]
        size = max(_GATES_AT_ONCE // len(steps), 1) if run.open else len(angles)
        for first in range(0, len(angles), size):
            rows = angles[first : first + size]
            bound = [run.bound(row).data for row in rows] if run.open else []
            maps = density.fused(
                self._of_gate(*steps[gate], np.array([repeat[gate].matrix for repeat in bound]))
                if isinstance(gate, int)
                else gate
                for gate in self._fixed[run]
            )
            for row in range(len(rows)):
                yield [m if m.matrix.ndim == 2 else LocalMap(m.matrix[row], m.qubits) for m in maps]

    def _of_gate(
        self, step: CircuitInstruction, qubits: tuple[int, ...], unitary: np.ndarray
    ) -> LocalMap:
        if len(qubits) > density.MAX_TRANSFER_QUBITS:  # No chip has such a gate, so it is ideal.
            return LocalMap(unitary, qubits)
        return self._with_error(transfer.of_operators(unitary), error_name(step), qubits)

    def _with_error(self, matrix: np.ndarray, name: str, qubits: tuple[int, ...]) -> LocalMap:
        if self._noise is not None:
            matrix = self._noise.transfer(name, qubits) @ matrix
        return LocalMap(matrix, qubits)
