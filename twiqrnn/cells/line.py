"""A cell that fits a line of qubits on a chip."""

from itertools import pairwise
from typing import Any

import numpy as np

from twiqrnn.cells.base import MAX_DEPTH, BuiltInCell
from twiqrnn.cells.gate_writer import GateWriter
from twiqrnn.errors import checked_choice, checked_count


class LineCell(BuiltInCell):
    """Rotations and nearest-neighbour entanglers on a line that alternates memory and outputs.

    There are ``depth + 1`` layers of rotations, with a layer of entanglers between each two.
    Layer l turns the wire at place i by RZ(θ[l,i,0]), then RY(θ[l,i,1] + θ[l,i,2] x_k), so the
    input is uploaded again and again, at trained scales. The features take turns along the
    line, so there is room for ``(depth + 1) * wires`` of them. The cell needs no SWAP on IBM's
    lattice.

    Args:
        n_memory: Qubits that carry the past.
        n_output: Qubits that are measured and reset at every step.
        depth: Layers of entanglers.
        entangler: ``cz``, or ``zz`` for IsingZZ(θ[l,i,3]) between places i and i + 1, which
            fits more closely and takes two CZ gates on a chip.

    Examples:
        >>> import twiqrnn
        >>> cell = twiqrnn.LineCell(n_memory=2, n_output=1, depth=2)
        >>> cell.theta_shape
        (3, 3, 3)
        >>> x = [[[0.1], [0.5]]]  # One sequence of two steps.
        >>> twiqrnn.outcome_probs(cell, cell.initial_theta(), x).shape
        (1, 2, 2)
    """

    kind = "line"
    settings = ("n_memory", "n_output", "depth", "entangler")

    def __init__(
        self, n_memory: int = 3, n_output: int = 3, depth: int = 3, entangler: str = "cz"
    ) -> None:
        super().__init__(self._step, n_memory, n_output, (), n_features=None)
        self.depth = checked_count("depth", depth, MAX_DEPTH)
        self.entangler = checked_choice("entangler", entangler, ("cz", "zz"))
        wires = self.n_memory + self.n_output
        self.theta_shape = (self.depth + 1, wires, 4 if entangler == "zz" else 3)

    def initial_theta(self, seed: int | np.random.Generator | None = 0) -> np.ndarray:
        """Parameters to start training from: uniform in [-1, 1]."""
        return np.random.default_rng(seed).uniform(-1, 1, self.theta_shape)

    def write(self, gates: GateWriter, x: Any, theta: Any, memory: list, output: list) -> None:
        # Each register is spread evenly along the line.
        places = {w: (k + 0.5) / len(part) for part in (memory, output) for k, w in enumerate(part)}
        line = sorted(places, key=places.__getitem__)
        neighbours = list(enumerate(pairwise(line)))
        stride = 1 if len(x) <= len(line) else len(line)
        for layer in range(self.depth + 1):
            for i, wire in enumerate(line):
                angles = theta[layer, i]
                if layer or wire in memory:  # An output starts in |0⟩, which RZ leaves alone.
                    gates.rotate("Z", angles[0], [wire])
                feature = x[(i + layer * stride) % len(x)]
                gates.rotate("Y", angles[1] + angles[2] * feature, [wire])
            if layer < self.depth:
                for i, pair in neighbours[::2] + neighbours[1::2]:
                    if self.entangler == "cz":
                        gates.apply("CZ", pair)
                    else:
                        gates.rotate("ZZ", theta[layer, i, 3], pair)
