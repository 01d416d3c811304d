"""Gathers compiled gates and their errors into the links of a ``NoisyStep``."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter, ParameterExpression

from twiqrnn.backends.noise.noisy_step import Link, NoisyRotation
from twiqrnn.errors import InputError
from twiqrnn_devices.simulating import transfer
from twiqrnn_devices.simulating.line_noise import LineNoise, error_name

_ROTATIONS = ("rx", "ry", "rz", "p")
_NEGLIGIBLE = 1e-13


@functools.cache
def _harmonics(kind: type[Instruction]) -> np.ndarray:
    """A, B and C, for which a rotation by φ has the transfer matrix A + B cos φ + C sin φ."""
    zero, quarter, half = (transfer.of_instruction(kind(angle)) for angle in (0, np.pi / 2, np.pi))
    mean = (zero + half) / 2
    return np.stack([mean, zero - mean, quarter - mean])


@dataclass
class _Draft:
    """A ``Link`` as arrays, whose angles are still Qiskit's. ``after`` is ``[out, in(, bond)]``."""

    wire: int
    rotations: list[tuple[ParameterExpression, np.ndarray]] = field(default_factory=list)
    after: np.ndarray = field(default_factory=lambda: np.eye(4))
    bond: int | None = None

    def link(self, columns: dict[Parameter, int]) -> Link:
        rotations = [_rotation(angle, harmonics, columns) for angle, harmonics in self.rotations]
        after = self.after.reshape(4, 4, -1).transpose(2, 0, 1).tolist()
        return Link(wire=self.wire, rotations=rotations, after=after, bond=self.bond)


def _rotation(
    angle: ParameterExpression, harmonics: np.ndarray, columns: dict[Parameter, int]
) -> NoisyRotation:
    """Compiling only adds and scales angles, so an offset and slopes say all."""
    slopes: dict[int, float] = {}
    for parameter in sorted(angle.parameters, key=str):  # A set's order varies between processes.
        column = columns[parameter]
        slopes[column] = slopes.get(column, 0.0) + float(angle.gradient(parameter))
    offset = float(angle.bind(dict.fromkeys(angle.parameters, 0.0)))
    return NoisyRotation(harmonics=harmonics.tolist(), offset=offset, slopes=slopes)


class Chains:
    """The links of some wires, built gate by gate."""

    def __init__(self, noise: LineNoise, wires: int) -> None:
        self.noise, self._closed = noise, list[_Draft]()
        self._open = [_Draft(wire) for wire in range(wires)]

    def add_circuit(
        self, circuit: QuantumCircuit, wires: Sequence[int], noisy: bool = True
    ) -> None:
        place = dict(zip(circuit.qubits, wires, strict=True))
        for step in circuit.data:
            self.add(step.operation, tuple(place[qubit] for qubit in step.qubits), noisy)

    def add(self, gate: Instruction, wires: tuple[int, ...], noisy: bool = True) -> None:
        """Apply a gate, and then its error."""
        error = self.noise.transfer(error_name(gate), wires) if noisy else np.eye(4 ** len(wires))
        if not gate.is_parameterized():
            error = error @ transfer.of_instruction(gate)
        elif gate.name in _ROTATIONS:
            link = self._open[wires[0]]
            link.rotations.append((gate.params[0], _harmonics(gate.base_class) @ link.after))
            link.after = np.eye(4)
        elif gate.definition is not None:
            self.add_circuit(gate.definition, wires, noisy=False)
        else:
            raise InputError(f"the noisy engine cannot follow the backend's gate {gate.name}")
        self.apply(error, wires)

    def apply(self, matrix: np.ndarray, wires: tuple[int, ...]) -> None:
        """Apply a fixed channel to one or two wires."""
        if len(wires) == 1:
            self._open[wires[0]].after = matrix @ self._open[wires[0]].after
            return
        left, sizes, right = np.linalg.svd(
            matrix.reshape(4, 4, 4, 4).transpose(1, 3, 0, 2).reshape(16, 16)
        )
        rank, bond = int((sizes > _NEGLIGIBLE).sum()), len(self._closed)
        for wire, half in zip(wires, (left * sizes, right.T), strict=True):
            link, self._open[wire] = self._open[wire], _Draft(wire)
            link.after = np.einsum("oib,ij->ojb", half[:, :rank].reshape(4, 4, rank), link.after)
            link.bond = bond
            self._closed.append(link)

    def links(self, columns: dict[Parameter, int]) -> list[Link]:
        """All links in time order, given which of the cell's angles each parameter is."""
        return [draft.link(columns) for draft in self._closed + self._open]
