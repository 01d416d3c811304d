"""The stand-in's shots: state vectors in NumPy, one for each shot and each group of qubits."""

import networkx as nx
import numpy as np
from qiskit.circuit.classical import expr

from .rules import instructions

LOGIC = {"LOGIC_AND": np.logical_and, "LOGIC_OR": np.logical_or, "BIT_XOR": np.logical_xor}


class Group:
    """Qubits that gates join. Gates pile up in ``waiting`` until a measurement needs them."""

    def __init__(self, qubits, shots):
        self.axis, self.size = {qubit: n for n, qubit in enumerate(qubits)}, 2 ** len(qubits)
        self.states = np.zeros((shots, self.size), complex)
        self.states[:, 0], self.waiting = 1, None

    def add(self, matrix, qubits):
        rows = np.eye(self.size, dtype=complex) if self.waiting is None else self.waiting
        axes = [self.axis[qubit] for qubit in reversed(qubits)]
        if len(axes) == 1:
            self.waiting = matrix @ rows.reshape(2 ** axes[0], 2, -1)
            return
        rows = np.moveaxis(rows.reshape(*[2] * len(self.axis), -1), axes, (0, 1))
        self.waiting = np.moveaxis((matrix @ rows.reshape(4, -1)).reshape(rows.shape), (0, 1), axes)

    def flush(self, chosen=slice(None)):
        if self.waiting is not None:
            self.states[chosen] = self.states[chosen] @ self.waiting.reshape(self.size, -1).T
        self.waiting = None

    def measure(self, qubit, reset, rng):
        self.flush()
        shots = np.arange(len(self.states))
        halves = self.states.reshape(len(shots), 2 ** self.axis[qubit], 2, -1)
        bit = (rng.random(len(shots)) < (abs(halves[:, :, 1]) ** 2).sum((1, 2))).astype(int)
        kept = halves[shots, :, bit]
        halves[:] = 0
        halves[shots, :, bit * (not reset)] = kept / np.linalg.norm(kept, None, (1, 2), True)
        return bit


def draw(circuit, shots, rng, misreads=None):
    """The bits ``(shots, clbits)``. ``misreads(name, qubit)`` gives the errors of 0 and of 1."""
    steps = [(s, q) for s, q in instructions(circuit) if s.name not in ("barrier", "delay")]
    joined = nx.Graph((qubits[0], qubit) for _, qubits in steps for qubit in qubits)
    groups = [Group(sorted(qubits), shots) for qubits in nx.connected_components(joined)]
    group_of, bits = {qubit: group for group in groups for qubit in group.axis}, {}
    for step, qubits in steps:
        group = group_of[qubits[0]]
        if step.name == "if_else":
            group.flush()
            for inner, place in instructions(step.operation.blocks[0], qubits):
                if inner.name != "barrier":
                    group.add(inner.matrix, place)
            group.flush(holds(step.operation.condition, bits))
        elif step.name.startswith(("measure", "reset")):
            bit = group.measure(qubits[0], "reset" in step.name, rng)
            if misreads is not None and step.clbits:
                bit ^= rng.random(shots) < np.take(misreads(step.name, qubits[0]), bit)
            bits |= dict.fromkeys(step.clbits, bit.astype(bool))
        else:
            group.add(step.matrix, qubits)
    return np.stack([bits[clbit] for clbit in circuit.clbits], 1)


def holds(node, bits):
    if isinstance(node, tuple):
        return bits[node[0]] == node[1]
    if isinstance(node, expr.Var):
        return bits[node.var]
    if isinstance(node, expr.Unary):
        return ~holds(node.operand, bits)
    return LOGIC[node.op.name](holds(node.left, bits), holds(node.right, bits))
