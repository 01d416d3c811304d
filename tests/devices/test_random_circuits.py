"""Random dynamic circuits give the values and gradients that default.qubit gives.

``TWIQRNN_EXAMPLES=20`` draws twenty times as many.
"""

import operator
import os
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.stats import unitary_group
from three_ways import qnode

MORE = int(os.environ.get("TWIQRNN_EXAMPLES", "1"))
ANGLES = [0.7, -1.9]
SHOTS = 4000

# Each takes an angle and the three wires in some order.
GATES = {
    "RY": lambda a, w: qml.RY(a, w[0]),
    "RX": lambda a, w: qml.RX(a, w[0]),
    "H": lambda a, w: qml.Hadamard(w[0]),
    "CNOT": lambda a, w: qml.CNOT(w[:2]),
    "PhaseShift": lambda a, w: qml.PhaseShift(a, w[0]),
    "CRY": lambda a, w: qml.CRY(a, w[:2]),
    "IsingXY": lambda a, w: qml.IsingXY(a, w[:2]),
    "Rot": lambda a, w: qml.Rot(0.3, a, 1.0, w[0]),
    "Toffoli": lambda a, w: qml.Toffoli(w),
    "PauliRot": lambda a, w: qml.PauliRot(a, "XZY", w),
    "adjoint": lambda a, w: qml.adjoint(qml.RX(a, w[0])),
    "ctrl": lambda a, w: qml.ctrl(qml.RX(a, w[0]), w[1], control_values=0),
    "GlobalPhase": lambda a, w: qml.GlobalPhase(a),
    "unitary": lambda a, w: qml.QubitUnitary(unitary_group.rvs(4, random_state=1), w[:2]),
    "template": lambda a, w: qml.BasicEntanglerLayers(a * qml.math.ones_like(a)[None, None], w[:1]),
}
# Each takes three measured bits, which may repeat.
CONDITIONS = {
    "a": lambda a, b, c: a,
    "not a": lambda a, b, c: ~a,
    "a and not b": lambda a, b, c: a & ~b,
    "a or b": lambda a, b, c: a | b,
    "a == b": lambda a, b, c: a == b,
    "parity": lambda a, b, c: (a + b + c) % 2,
    "a + 2b > c": lambda a, b, c: a + 2 * b > c,
}
# Each takes three bits and the three wires.
STATISTICS = {
    "Z": lambda m, w: qml.expval(qml.Z(w[0])),
    "probs": lambda m, w: qml.probs(wires=w[:2]),
    "XY": lambda m, w: qml.expval(qml.X(w[0]) @ qml.Y(w[1])),
    "sum": lambda m, w: qml.expval(0.5 * qml.X(w[0]) - qml.Z(w[0]) @ qml.Z(w[1]) + qml.I(w[2])),
    "Hermitian": lambda m, w: qml.expval(qml.Hermitian(np.array([[1, 1j], [-1j, 0]]), w[0])),
    "Projector": lambda m, w: qml.expval(qml.Projector([1, 0], w[:2])),
    "var": lambda m, w: qml.var(qml.Y(w[0])),
    "var of sum": lambda m, w: qml.var(0.5 * qml.X(w[0]) + 0.5 * qml.Z(w[1])),
    "probs in X": lambda m, w: qml.probs(op=qml.X(w[0])),
    "bit": lambda m, w: qml.expval(m[0]),
    "not bit": lambda m, w: qml.expval(~m[0]),
    "bits": lambda m, w: qml.expval(m[0] - m[1] * m[2]),
    "var of bits": lambda m, w: qml.var(m[0] + m[1]),
    "probs of bits": lambda m, w: qml.probs(op=list({id(bit): bit for bit in m}.values())),
}


class Gate(NamedTuple):
    name: str
    angle: int | float  # The index of a trainable angle, or a constant.
    wires: list


class Measure(NamedTuple):
    wire: int
    reset: bool


class If(NamedTuple):
    condition: str
    bits: tuple
    then: list
    otherwise: list


def names(table):
    return st.sampled_from(list(table))


wire_orders = st.permutations(range(3))
bit_choices = st.tuples(*[st.integers(0, 3)] * 3)
gates = st.builds(Gate, names(GATES), st.sampled_from([0, 1, 0.4, 2.2]), wire_orders)
measures = st.builds(Measure, st.integers(0, 2), st.booleans())


def ifs(body):
    then, otherwise = st.lists(body, min_size=1, max_size=2), st.lists(body, max_size=1)
    return st.builds(If, names(CONDITIONS), bit_choices, then, otherwise)


rounds = st.tuples(st.lists(gates, max_size=2), measures, ifs(gates | ifs(gates | ifs(gates))))
circuits = st.lists(rounds, min_size=1, max_size=3).map(
    lambda drawn: [step for before, *rest in drawn for step in (*before, *rest)]
)
statistics = st.lists(
    st.tuples(names(STATISTICS), bit_choices, wire_orders), min_size=1, max_size=3
)


def circuit(steps, asked, nested, angles):
    """default.qubit misreads a condition within another, so it gets their conjunction."""
    bits = []

    def chosen(indices):
        return [bits[-1 - index % len(bits)] for index in indices]

    def queue(steps, conditions=()):
        for step in steps:
            if isinstance(step, Measure):
                bits.append(qml.measure(step.wire, reset=step.reset))
            elif isinstance(step, Gate):
                angle = angles[step.angle] if isinstance(step.angle, int) else np.array(step.angle)
                gate = partial(GATES[step.name], angle, step.wires)
                (qml.cond(reduce(operator.and_, conditions), gate) if conditions else gate)()
            elif nested:
                holds = CONDITIONS[step.condition](*chosen(step.bits))
                qml.cond(holds, partial(queue, step.then), partial(queue, step.otherwise))()
            else:
                holds = CONDITIONS[step.condition](*chosen(step.bits))
                queue(step.then, [*conditions, holds])
                queue(step.otherwise, [*conditions, ~holds])

    qml.RY(angles[0], 1)
    qml.RX(1.3, 0)
    qml.RY(2.0, 2)
    queue(steps)
    return [STATISTICS[name](chosen(indices), wires) for name, indices, wires in asked]


def values_and_jacobian(node, interface):
    def joined(angles):
        return qml.math.concatenate([qml.math.reshape(part, (-1,)) for part in node(angles)])

    if interface == "autograd":
        angles = qml.numpy.array(ANGLES)
        return np.array(joined(angles)), qml.jacobian(joined)(angles)
    angles = torch.tensor(ANGLES, dtype=torch.float64, requires_grad=True)
    values = joined(angles)
    rows = [torch.autograd.grad(value, angles, retain_graph=True)[0] for value in values]
    return values.detach().numpy(), torch.stack(rows).numpy()


@pytest.mark.parametrize(
    ("kind", "shots", "examples"),
    [
        ("mixed", None, 40),
        ("aer", None, 10),
        ("ibm", None, 3),
        ("mixed", SHOTS, 4),
        ("aer", SHOTS, 2),
        ("ibm", SHOTS, 2),
    ],
)
def test_values_and_gradients_are_those_of_default_qubit(kind, shots, examples):
    @settings(max_examples=examples * MORE, phases=[Phase.generate])
    @given(circuits, statistics, st.sampled_from(["autograd", "torch"]))
    def check(steps, asked, interface):
        reference = qnode(partial(circuit, steps, asked, False), "qubit", mcm_method="deferred")
        node = qnode(partial(circuit, steps, asked, True), kind, shots)
        values, jacobian = values_and_jacobian(node, interface)
        true_values, true_jacobian = values_and_jacobian(reference, "torch")
        error = 1e-6 if shots is None else 5 / np.sqrt(shots)
        assert values == pytest.approx(true_values, abs=error)
        assert jacobian == pytest.approx(true_jacobian, abs=2 * error)

    check()
