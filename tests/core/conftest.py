import numpy as np
import pennylane as qml
import pytest
import scipy.stats
from additions import RingCell

import twiqrnn


def mixed_gates(x, theta, memory, output):
    """Templates, fixed matrices, controlled gates and rotations of several wires."""
    wires = memory + output
    qml.AngleEmbedding(0.5 * np.arcsin(x), wires[:2], rotation="Y")
    qml.Hadamard(output[0])
    qml.StronglyEntanglingLayers(qml.math.reshape(theta[:9], (1, 3, 3)), wires[:3])
    qml.QubitUnitary(scipy.stats.unitary_group.rvs(4, random_state=1), [output[-1], memory[0]])
    qml.CRX(theta[9] * x[0] - 1, [memory[0], output[0]])
    qml.IsingXY(theta[10] / 2, [output[0], memory[-1]])
    qml.evolve(qml.X(memory[0]) @ qml.Y(output[0]), theta[0])
    qml.TrotterProduct(qml.X(memory[0]) + 0.5 * qml.Z(memory[0]), theta[1], n=2, order=2)
    qml.adjoint(qml.S)(memory[0])
    qml.PauliRot(-theta[11], "YZX", wires[-3:])


def nonlinear_angles(x, theta, memory, output):
    qml.RY(qml.math.tanh(theta[0] * x[0] + theta[1]) * 3, output[0])
    qml.CNOT([output[0], memory[0]])
    qml.RX(theta[2] ** 2 + qml.math.sin(x[0]), memory[0])
    qml.CRY(theta[3], [memory[0], output[0]])


CELLS = {
    "ising": (lambda: twiqrnn.IsingCell(2, 2, depth=2, dt=0.6, reupload=True), 1),
    "ising-vector": (lambda: twiqrnn.IsingCell(1, 3, trotter_steps=2, shared_angles=True), 2),
    "line": (lambda: twiqrnn.LineCell(3, 2, depth=2), 1),
    "line-wide": (lambda: twiqrnn.LineCell(1, 4, depth=1, entangler="zz"), 7),
    "ring": (RingCell, 2),
    "mixed": (lambda: twiqrnn.Cell(mixed_gates, 2, 2, 12, n_features=2), 2),
    "nonlinear": (lambda: twiqrnn.Cell(nonlinear_angles, 1, 1, 4), 1),
}


@pytest.fixture(params=CELLS, scope="session")
def any_cell(request):
    """A cell and its number of features. Together they take every path of the engine."""
    make, n_features = CELLS[request.param]
    return make(), n_features


@pytest.fixture(scope="session")
def kraus():
    """K_y from PennyLane's matrix of the cell's own function: nothing of the engine."""

    def operators(cell, theta, x):
        wires = list(range(cell.n_memory + cell.n_output))
        registers = wires[: cell.n_memory], wires[cell.n_memory :]
        U = qml.matrix(cell.__call__, wire_order=wires)(x, theta, *registers)
        d = 2**cell.n_memory
        return U.reshape(d, len(U) // d, d, -1)[..., 0].transpose(1, 0, 2)

    return operators
