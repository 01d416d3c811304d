"""A compiled, noisy step as a network of small real tensors, in the basis of Pauli matrices.

Each wire is a chain of *links*. A link is the one-qubit gates and errors since the link before,
followed by that wire's half of a two-qubit gate; the two halves share a bond. A noisy CZ has a bond
of 5, so a shallow line is far cheaper to contract along the line than through time.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter, ParameterExpression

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
class Link:
    """``after`` · Π rotations, where ``after`` is ``[out, in, bond]``.

    Attributes:
        rotations: In time order, each one's angle and its three matrices, which take in the fixed
            channels before it.
        bond: The number of the two-qubit gate, or ``None`` at the end of the wire.
    """

    wire: int
    rotations: list[tuple[ParameterExpression, np.ndarray]] = field(default_factory=list)
    after: np.ndarray = field(default_factory=lambda: np.eye(4))
    bond: int | None = None


class Chains:
    """The links of some wires, built gate by gate. ``links`` is in time order."""

    def __init__(self, noise: LineNoise, wires: int) -> None:
        self.noise, self.links = noise, list[Link]()
        self._open = [Link(wire) for wire in range(wires)]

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
        rank, bond = int((sizes > _NEGLIGIBLE).sum()), len(self.links)
        for wire, half in zip(wires, (left * sizes, right.T), strict=True):
            link, self._open[wire] = self._open[wire], Link(wire)
            link.after = np.einsum("oib,ij->ojb", half[:, :rank].reshape(4, 4, rank), link.after)
            link.bond = bond
            self.links.append(link)

    def closed(self) -> list[Link]:
        """All links, the last of each wire included."""
        ends = [Link(one.wire, one.rotations, one.after[:, :, None]) for one in self._open]
        return self.links + ends


class Factors:
    """Gives every link's tensor at once, differentiably.

    Args:
        links: The links.
        columns: For each parameter in them, its column among the cell's angles.
        n_angles: How many angles the cell has.
    """

    def __init__(self, links: Sequence[Link], columns: dict[Parameter, int], n_angles: int) -> None:
        self.bonds = [link.after.shape[2] for link in links]
        longest = max(1, *(len(link.rotations) for link in links))
        matrices = np.zeros((longest, len(links), 3, 4, 4))
        matrices[:, :, 0] = np.eye(4)
        slopes, offsets = np.zeros((n_angles, longest, len(links))), np.zeros((longest, len(links)))
        afters = np.zeros((len(links), 4, 4, max(self.bonds)))
        for n, link in enumerate(links):
            afters[n, :, :, : self.bonds[n]] = link.after
            for k, (angle, harmonics) in enumerate(link.rotations):
                matrices[k, n] = harmonics
                offsets[k, n] = float(angle.bind(dict.fromkeys(angle.parameters, 0.0)))
                for parameter in angle.parameters:  # Compiling only adds and scales angles.
                    slopes[columns[parameter], k, n] += float(angle.gradient(parameter))
        arrays = matrices, slopes, offsets, afters
        self._matrices, self._slopes, self._offsets, self._afters = map(torch.from_numpy, arrays)

    def __call__(self, angles: torch.Tensor) -> list[torch.Tensor]:
        """For each link ``(rows, out, in, bond)``, from the cell's angles ``(rows, angles)``."""
        turns = torch.tensordot(angles, self._slopes, 1) + self._offsets
        basis = torch.stack([torch.ones_like(turns), turns.cos(), turns.sin()], -1)
        rotations = torch.einsum("rknh,knhij->knrij", basis, self._matrices)
        product = functools.reduce(lambda earlier, later: later @ earlier, rotations)
        tensors = torch.einsum("noib,nrij->nrojb", self._afters, product)
        return [tensor[..., :bond] for tensor, bond in zip(tensors, self.bonds, strict=True)]
