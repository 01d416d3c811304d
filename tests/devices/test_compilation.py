"""Lines, routing, IBM's limits and the cost."""

import itertools
import math

import networkx as nx
import numpy as np
import pennylane as qml
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit.classical import expr
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import Target

from twiqrnn_devices import (
    AerDevice,
    DynamicCircuitError,
    IBMDevice,
    LimitError,
    check_circuit,
    fake_backend,
)
from twiqrnn_devices.compiling import limits
from twiqrnn_devices.compiling.compiler import Compiler


def tape(circuit, shots=100):
    return qml.tape.make_qscript(circuit, shots)()


def ladder(wires):
    for pair in itertools.pairwise(wires):
        qml.CZ(pair)
    return qml.sample(wires=sorted(set(wires)))


def test_the_line_is_the_best_of_all_by_calibration():
    target = fake_backend("fake_marrakesh").target
    chip = nx.Graph([pair for pair, gate in target["cz"].items() if gate.error < 1])

    def error(line):
        gates = [target["cz"][pair].error for pair in itertools.pairwise(line)]
        reads = [target["measure"][qubit,].error for qubit in line]
        return -sum(math.log1p(-e) for e in gates + reads)

    ends = [nx.all_simple_paths(chip, start, set(chip) - {start}, cutoff=4) for start in chip]
    best = min(error(line) for lines in ends for line in lines if len(line) == 5)
    wires = [3, 0, 4, 1, 2]
    estimate = AerDevice(backend="fake_marrakesh").estimate([tape(lambda: ladder(wires))])
    assert error([estimate.qubits[wire] for wire in wires]) == pytest.approx(best)
    assert (estimate.two_qubit_gates, estimate.swaps) == (4, 0)


def test_uncoupled_groups_keep_a_spare_qubit_between_them():
    device = AerDevice(backend="fake_marrakesh")
    gates = [qml.CZ([wire, wire + 1]) for wire in (0, 1, 3, 4)]
    qubits = device.estimate([qml.tape.QuantumScript(gates, [qml.sample()], 100)]).qubits
    distance = device.backend.coupling_map.distance
    assert min(distance(a, b) for a in qubits[:3] for b in qubits[3:]) >= 2


def test_a_backend_whose_gates_act_anywhere_needs_no_swap():
    target = Target.from_configuration(["rz", "sx", "cz", "measure"], num_qubits=3)
    backend = GenericBackendV2(3)
    backend._target = target
    triangle = tape(lambda: ladder([0, 1, 2, 0]))
    assert AerDevice(backend=backend).estimate([triangle]).two_qubit_gates == 3


def test_a_repeated_step_is_compiled_once(monkeypatch):
    def circuit():
        for step in range(50):
            qml.RY(0.01 * (step + 1), 0)
            qml.CNOT([0, 1])
            bit = qml.measure(1, reset=True)
        return qml.sample(bit)

    calls, compile_run = [], Compiler.compile
    monkeypatch.setattr(Compiler, "compile", lambda *a: calls.append(a) or compile_run(*a))
    [compiled] = IBMDevice(backend="fake_marrakesh").compile([tape(circuit)])
    assert len(calls) == 1
    assert compiled.count_ops()["cz"] == compiled.count_ops()["measure"] == 50


def test_neighbouring_conditional_gates_share_one_if_and_an_empty_one_is_left_out():
    def circuit():
        bit = qml.measure(0)
        qml.cond(bit, qml.Hadamard)(1)
        qml.cond(bit == 1, qml.CNOT)([1, 2])
        other = qml.measure(1)
        qml.cond(other, qml.X)(2)
        qml.cond(other, qml.X)(2)
        return qml.sample(wires=2)

    for backend in (None, "fake_sherbrooke"):
        [compiled] = AerDevice(backend=backend).compile([tape(circuit)])
        assert compiled.count_ops()["if_else"] == 1
    check_circuit(compiled, fake_backend("fake_sherbrooke").target)


def test_a_backend_with_if_but_no_reset_flips_the_qubit_back():
    backend = GenericBackendV2(2, control_flow=True, noise_info=False)
    full = backend.target
    backend._target = type(full)(num_qubits=2)
    for name in set(full.operation_names) - {"reset"}:
        places = None if None in full[name] else dict(full[name])
        backend.target.add_instruction(full.operation_from_name(name), places, name=name)

    def circuit():
        qml.Hadamard(0)
        bit = qml.measure(0, reset=True)
        return qml.expval(bit), qml.expval(qml.Z(0))

    device = IBMDevice(backend=backend, seed=0)
    assert "reset" not in device.compile([tape(circuit)])[0].count_ops()
    assert qml.set_shots(qml.QNode(circuit, device), 400)() == pytest.approx((0.5, 1), abs=0.1)


def test_the_duration_and_the_price_follow_the_calibration():
    def circuit():
        qml.X(0)
        bit = qml.measure(0, reset=True)
        qml.cond(bit, qml.CZ)([0, 1])
        return qml.sample(wires=0)

    target = fake_backend("fake_marrakesh").target
    estimate = IBMDevice(backend="fake_marrakesh", qubits=[5, 6]).estimate([tape(circuit, 1000)])
    played = [target[name][5,] for name in ("x", "measure", "reset", "measure")]
    duration = sum(step.duration for step in [*played, target["cz"][5, 6]]) + 0.6e-6
    assert estimate.duration == pytest.approx(duration)
    assert estimate.qpu_seconds == pytest.approx(2 + 1000 * (250e-6 + duration))
    assert estimate.t2 == min(target.qubit_properties[qubit].t2 for qubit in (5, 6))


def conditions(count):
    for _ in range(count):
        qml.cond(bit := qml.measure(0), qml.X)(1)
    return qml.sample(bit)


def test_jobs_are_split_at_2400_conditions_and_one_longer_circuit_is_refused():
    device = IBMDevice(backend="fake_manila")
    circuit = tape(lambda: conditions(200))
    assert [device.estimate([circuit] * n).jobs for n in (12, 13)] == [1, 2]
    with pytest.raises(LimitError, match="2,401 one-bit conditions, and IBM allows 2,400"):
        qml.execute([tape(lambda: conditions(2401))], device)


@given(
    st.lists(
        st.tuples(
            st.floats(0, 0.01),
            st.integers(0, 2400),
            st.integers(0, 2 * 10**7),
            st.integers(0, 10**8) | st.integers(0, 5000),
            st.integers(0, 5 * 10**7),
        ),
        max_size=8,
    )
)
def test_every_job_fits_and_every_shot_is_in_one(circuits):
    loads = [limits.Load(t, 0, b, limits.Counter({0: n}), size=s) for t, b, n, _, s in circuits]
    shots = [circuit[3] for circuit in circuits]
    sent, jobs = np.zeros(len(shots), int), limits.split_jobs(loads, shots)
    for job in jobs:
        assert len({pub.shots for pub in job}) == 1
        assert 0 < sum(pub.shots for pub in job) <= 10_000_000
        assert sum(loads[pub.circuit].broadcasts for pub in job) <= 2400
        assert sum(loads[pub.circuit].instructions[0] for pub in job) <= 26_800_000
        assert sum(loads[pub.circuit].size for pub in job) <= 50_000_000
        assert 1.25 * limits.job_seconds(job, loads) + 1 <= 3 * 3600
        np.add.at(sent, [pub.circuit for pub in job], [pub.shots for pub in job])
    assert (sent >= shots).all()
    assert sum(map(limits.Load.seconds, loads, sent - shots)) <= 2 * len(jobs)


@pytest.mark.parametrize(
    ("shots", "jobs"),
    [([32, 31, 31], [[32] * 3]), ([31] * 100 + [1000], [[1000], [31] * 100])],
)
def test_a_circuit_gets_more_shots_only_where_that_is_cheaper_than_a_job(shots, jobs):
    split = limits.split_jobs([limits.Load(1e-4)] * len(shots), shots)
    assert [[pub.shots for pub in job] for job in split] == jobs


def nested(circuit, bits):
    with circuit.if_test((bits[0], 1)), circuit.if_test((bits[1], 1)):
        circuit.x(0)


def looped(circuit, bits):
    with circuit.for_loop(range(2)):
        circuit.x(0)


def inside(add, condition=lambda bits: (bits[0], 1)):
    def build(circuit, bits):
        with circuit.if_test(condition(bits)):
            add(circuit)

    return build


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (nested, "cannot nest"),
        (looped, "no other control flow, got for_loop"),
        (inside(lambda c: c.measure(0, 1)), "cannot measure inside"),
        (inside(lambda c: c.reset(0)), "cannot reset inside"),
        (inside(lambda c: c.cz(0, 5)), r"no cz on qubits \[0, 5\]"),
        (inside(lambda c: c.h(0)), "no h on"),
        (inside(lambda c: c.x(0), lambda bits: (bits, 3)), "may have 32 bits, got 33"),
        (inside(lambda c: c.x(0), lambda bits: expr.equal(expr.add(bits, 1), 2)), "arithmetic"),
    ],
)
def test_what_local_mode_lets_through_is_refused(build, message):
    bits = ClassicalRegister(33)
    circuit = QuantumCircuit(QuantumRegister(156), bits)
    build(circuit, bits)
    with pytest.raises(LimitError, match=message):
        check_circuit(circuit, fake_backend("fake_marrakesh").target)


def unread():
    backend = GenericBackendV2(2)
    backend._target = Target.from_configuration(["rz", "sx", "cz"], num_qubits=2)
    return backend


@pytest.mark.parametrize(
    ("options", "wires", "message"),
    [
        ({"backend": "fake_manila"}, 6, "a line of 6 working qubits"),
        ({"backend": "fake_manila", "qubits": [0, 9]}, 2, "no working qubit 9"),
        ({"backend": "fake_manila", "qubits": [0, 4]}, 2, "no chain of working couplers"),
        ({"backend": "fake_manila", "qubits": [1, 1]}, 2, "one different qubit for each wire"),
        ({"backend": unread()}, 2, "lists no measurement"),
        ({"backend": "fake_atlantis"}, 2, "fake_marrakesh"),
        ({"backend": "fake_manila", "budget": float("nan")}, 2, "budget must be 0 or more"),
    ],
)
def test_what_cannot_be_placed_is_refused(options, wires, message):
    with pytest.raises(DynamicCircuitError, match=message):
        IBMDevice(**options).compile([tape(lambda: ladder(range(wires)))])
