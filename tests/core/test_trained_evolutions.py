"""Time evolutions whose coefficients and time are trained, in a user's cell."""

from functools import partial

import numpy as np
import pennylane as qml
import pytest
import torch

from twiqrnn import Cell, InputError
from twiqrnn.engine.kraus import kraus_operators


def ising():
    return [qml.X(0), qml.Z(0) @ qml.Z(1), qml.Y(1)]


def exchange():
    """Terms that commute."""
    return [qml.X(0) @ qml.X(1), qml.Y(0) @ qml.Y(1), qml.Z(0) @ qml.Z(1)]


def trotterized(c, time):
    def terms(time, a, b, wires):
        qml.RX(a * time, wires[0])
        qml.IsingZZ(b * time, wires)

    qml.trotterize(terms, n=2, order=4)(time, c[0], c[1], wires=[0, 1])


HAMILTONIANS = {
    "dot": qml.dot,
    "Hamiltonian": qml.Hamiltonian,
    "arithmetic": lambda c, p: c[0] * p[0] + p[1] / (2 + c[1]) - p[2] * c[2] + c[0] * qml.I(0),
    "scaled": lambda c, p: c[0] * (p[0] + 0.5 * p[1] + c[1] * p[2]),
}


def product(c, time, spelling="dot", order=2):
    return qml.TrotterProduct(HAMILTONIANS[spelling](c, ising()), time, n=2, order=order)


EVOLUTIONS = {
    **{f"order {order}": partial(product, order=order) for order in (1, 2, 4)},
    **{name: partial(product, spelling=name) for name in list(HAMILTONIANS)[1:]},
    "fixed time": lambda c, time: product(c, 0.4),
    "adjoint": lambda c, time: qml.adjoint(product(c, time)),
    "controlled": lambda c, time: qml.ctrl(product(c, time, "arithmetic"), 2),
    "controlled on 0": lambda c, time: qml.ctrl(product(c, time), 2, control_values=0),
    "approximate": lambda c, time: qml.ApproxTimeEvolution(qml.dot(c, ising()), time, 2),
    "commuting": lambda c, time: qml.CommutingEvolution(qml.dot(c, exchange()), time),
    "evolve": lambda c, time: qml.evolve(qml.dot(c, exchange()), time),
    "exp": lambda c, time: qml.exp(qml.dot(c, exchange()), -1j * time),
    "trotterize": trotterized,
}


def cell_with(evolution):
    def step(x, theta, memory, output):
        qml.RY(x[0], output[0])
        qml.RY(0.9, output[1])
        evolution([theta[0], theta[1] + x[0], theta[2]], theta[3])

    return Cell(step, 1, 2, 4)


@pytest.mark.parametrize("name", EVOLUTIONS)
def test_it_matches_pennylanes_matrix_and_its_finite_differences(name, kraus):
    cell, x = cell_with(EVOLUTIONS[name]), np.array([0.3])
    theta = np.array([1.0, 0.7, 0.0, 0.6])  # PennyLane simplifies coefficients of 1 and 0 away.

    def by_pennylane(theta):
        K = kraus(cell, theta, x).ravel()
        return np.outer(K, K.conj())  # Free of the global phase.

    def by_engine(theta):
        K = kraus_operators(cell.trace(1), theta, torch.tensor(x)[None]).ravel()
        return torch.outer(K, K.conj())

    rng, trained = np.random.default_rng(0), torch.tensor(theta, requires_grad=True)
    weights = rng.normal(size=(16, 16)) + 1j * rng.normal(size=(16, 16))
    found = by_engine(trained)
    assert found.detach().numpy() == pytest.approx(by_pennylane(theta), abs=1e-12)
    (found * torch.tensor(weights)).sum().real.backward()
    changes = [by_pennylane(theta + h) - by_pennylane(theta - h) for h in 1e-5 * np.eye(4)]
    slopes = [(change * weights).sum().real / 2e-5 for change in changes]
    assert trained.grad.numpy() == pytest.approx(slopes, abs=1e-7)


def test_an_exact_evolution_of_trained_terms_that_do_not_commute_is_refused():
    with pytest.raises(InputError, match=r"do not commute.*qml\.TrotterProduct"):
        cell_with(lambda c, time: qml.evolve(qml.dot(c, ising()), 0.4)).trace(1)


@pytest.mark.parametrize("test", [lambda c: c == 1, lambda c: abs(c) <= 1e-8])
def test_only_pennylane_may_ask_whether_a_coefficient_is_special(test):
    with pytest.raises(InputError, match="depend on the values"):
        cell_with(lambda c, time: test(c[0]) and qml.X(0)).trace(1)
