import json
import math
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch

import twiqrnn
from twiqrnn import Cell, InputError
from twiqrnn.cells import BuiltInCell
from twiqrnn.cells.quantum_gates import NAMED_GATES, Named


def test_a_cell_survives_json_and_pickle(any_cell, kraus):
    cell, n_features = any_cell
    theta, x = cell.initial_theta(), np.linspace(-0.9, 0.7, 3 * n_features).reshape(1, 3, -1)
    loaded = Cell.from_dict(json.loads(json.dumps(cell.to_dict())))
    expected = twiqrnn.outcome_probs(cell, theta, x)
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert (twiqrnn.outcome_probs(copy, theta, x) == expected).all()
    overlap = np.vdot(kraus(cell, theta, x[0, 0]), kraus(loaded, theta, x[0, 0]))
    assert abs(overlap) == pytest.approx(2**cell.n_memory, abs=1e-10)


def test_trotter_steps_converge_at_second_order(kraus):
    def operators(steps):
        cell = twiqrnn.IsingCell(2, 2, trotter_steps=steps)
        return kraus(cell, cell.initial_theta(), [0.3])

    errors = [np.linalg.norm(operators(steps) - operators(None)) for steps in (1, 2, 4)]
    assert np.divide(errors[:-1], errors[1:]) == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("sizes", [(3, 3), (1, 4), (5, 2)])
def test_the_line_cell_couples_neighbours_only(sizes):
    gates = twiqrnn.LineCell(*sizes, depth=2).trace(1).gates
    pairs = [gate.wires for gate in gates if len(gate.wires) == 2]
    assert len(pairs) == 2 * (sum(sizes) - 1) == 2 * len(set(pairs))
    assert sorted(np.bincount(np.ravel(list(set(pairs))))) == [1, 1] + [2] * (sum(sizes) - 2)


@pytest.mark.parametrize(
    ("cell", "room"), [(twiqrnn.IsingCell(1, 2), 2), (twiqrnn.LineCell(1, 1, 2), 6)]
)
def test_no_feature_is_dropped(cell, room):
    assert cell.trace(room).n_features == room
    with pytest.raises(InputError, match=rf"never encodes x\[{room}\]"):
        cell.trace(room + 1)


DRAWS = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x, t: qml.X(0) if x[0] > 0 else None, "depend on the values"),
        (lambda x, t: qml.X(0) if x[0] == 0 else None, "depend on the values"),
        (lambda x, t: qml.RX(math.acos(x[0]), 0), "depend on the values"),
        (lambda x, t: qml.RX(DRAWS.random(), 0), "no random numbers"),
        (lambda x, t: qml.RX(t[5], 0), r"theta of shape \(1,\)"),
        (lambda x, t: qml.measure(0), "must be unitary"),
        (lambda x, t: qml.BitFlip(0.1, 0), "must be unitary"),
        (lambda x, t: qml.expval(qml.Z(0)), "only queues gates"),
        (lambda x, t: qml.X("spare"), "outside its memory and output"),
        (lambda x, t: qml.evolve(qml.X(0) + qml.Z(0), t[0]), "not a product of rotations"),
        (lambda x, t: qml.QubitUnitary(np.ones((2, 2)), 0), "not a valid gate"),
    ],
)
def test_a_function_that_cannot_be_traced_is_refused(body, cause):
    def function(x, theta, memory, output):
        qml.RY(x[0], output[0])
        body(x, theta)

    with pytest.raises(InputError, match=cause):
        Cell(function, 1, 1, 1).trace(1)


def test_a_subclass_is_saved_with_its_own_gates():
    class Flipped(twiqrnn.LineCell):
        def _step(self, x, theta, memory, output):
            super()._step(x, theta, memory, output)
            qml.X(output[0])

    cell, x = Flipped(1, 1, 1), np.zeros((1, 2, 1))
    loaded = twiqrnn.outcome_probs(Cell.from_dict(cell.to_dict()), cell.initial_theta(), x)
    plain = twiqrnn.outcome_probs(twiqrnn.LineCell(1, 1, 1), cell.initial_theta(), x)
    assert loaded == pytest.approx(plain[..., ::-1])


@pytest.mark.parametrize("name", NAMED_GATES)
def test_a_named_gate_is_pennylanes(name):
    gate = getattr(qml, name)
    ours = Named(name=name, wires=range(gate.num_wires)).matrix()
    assert ours == pytest.approx(gate.compute_matrix(), abs=1e-15)


SHIPPED = [kind for kind in Cell.kinds.values() if issubclass(kind, BuiltInCell)]


@pytest.mark.parametrize(
    "cell",
    [
        *(kind(n_memory=1, n_output=2) for kind in SHIPPED if "twiqrnn." in kind.__module__),
        twiqrnn.LineCell(2, 1, entangler="zz"),
        twiqrnn.IsingCell(1, 2, trotter_steps=2),
        twiqrnn.IsingCell(1, 2, couplings=np.zeros((3, 3))),
    ],
    ids=repr,
)
def test_a_built_in_cell_writes_the_circuit_that_pennylane_traces(cell):
    written = cell.trace(2)
    traced = Cell(cell, cell.n_memory, cell.n_output, cell.theta_shape, 2).trace(2)
    x, theta = np.array([[0.3, -0.8]]), cell.initial_theta()
    assert written.gates == traced.gates
    assert written.angles(x, theta).tobytes() == traced.angles(x, theta).tobytes()


@pytest.mark.parametrize("cell", [twiqrnn.LineCell(1, 1, 1, "zz"), twiqrnn.IsingCell(1, 1)])
def test_a_built_in_cell_is_a_quantum_function_of_any_array_library(cell):
    @qml.qnode(qml.device("default.qubit"))
    def one(x, theta):
        cell(x, theta, ["m"], ["o"])
        return qml.expval(qml.Projector([1], "o"))

    def given():
        return [
            torch.tensor(v, requires_grad=True) for v in (np.array([0.4]), cell.initial_theta())
        ]

    (x, theta), by_torch = given(), given()
    expected = torch.autograd.grad(
        twiqrnn.outcome_probs(cell, theta, x[None, None])[0, 0, 1], (x, theta)
    )
    by_autograd = [qml.numpy.array(value.detach().numpy()) for value in given()]
    for found in (torch.autograd.grad(one(*by_torch), by_torch), qml.grad(one)(*by_autograd)):
        for ours, theirs in zip(expected, found, strict=True):
            assert np.asarray(theirs) == pytest.approx(ours.numpy(), abs=1e-10)
    assert "o: ──RY(" in qml.draw(one)(*by_autograd)


def test_a_kind_written_in_pennylane_is_saved_as_its_settings(monkeypatch):
    monkeypatch.setattr(Cell, "kinds", dict(Cell.kinds))

    class Turn(BuiltInCell):
        kind, settings = "turn", ("gain",)

        def __init__(self, gain):
            super().__init__(self._step, 1, 1, 1, n_features=None)
            self.gain = gain

        def _step(self, x, theta, memory, output):
            qml.RY(self.gain * x[0] + theta[0], output[0])

    assert Turn(2).to_dict() == {"kind": "turn", "gain": 2}
    p = twiqrnn.outcome_probs(Cell.from_dict(Turn(2).to_dict()), [0.1], [[[0.3]]])
    assert p[0, 0, 1] == pytest.approx(np.sin(0.35) ** 2)


def test_a_circuit_is_not_traced_again():
    circuit = twiqrnn.LineCell(1, 1, 1).trace(2)
    assert Cell(circuit, 1, 1, circuit.theta_shape, 2).trace(2) is circuit
