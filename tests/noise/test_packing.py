"""Circuits side by side, and the readout of the lines that they ran on."""

from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pennylane as qml
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twiqrnn
from twiqrnn.chip.picture import layout_figure
from twiqrnn.circuits.config import device_config
from twiqrnn_devices import AerDevice, DynamicCircuitError, check_circuit, fake_backend
from twiqrnn_devices.compiling import limits
from twiqrnn_devices.compiling.limits import Load
from twiqrnn_devices.compiling.packing import choose_seats

CELL = twiqrnn.LineCell(1, 2, 1)
THETA = CELL.initial_theta(2)
X = np.random.default_rng(0).uniform(-1, 1, (3, 6, 1))


def spelt(circuit, line=None, first=0):
    """Each instruction that touches ``line``, with the classical bits counted from ``first``."""
    found = []
    for step in circuit.data:
        if line and all(circuit.find_bit(qubit).index not in line for qubit in step.qubits):
            continue
        bits = step.operation.condition[:1] if step.name == "if_else" else step.clbits
        inner = (
            spelt(step.params[0]) if step.name == "if_else" else np.round(step.params, 9).tolist()
        )
        places = [circuit.find_bit(bit).index for bit in (*step.qubits, *bits)]
        found.append(
            (
                step.name,
                places[: len(step.qubits)],
                [n - first for n in places[len(step.qubits) :]],
                inner,
            )
        )
    return found


@pytest.mark.parametrize(("cell", "rate"), [(CELL, 0.5), (twiqrnn.IsingCell(1, 2), 1.0)])
def test_a_packed_circuit_splits_back_into_the_circuits_of_its_lines(cell, rate):
    qnode = twiqrnn.sequence_qnode(cell, "fake_marrakesh", shots=10**5, returns="sample")
    tapes = [
        qnode.construct((cell.initial_theta(), x[:n], rate), {})
        for x, n in zip(X, (6, 4, 5), strict=True)
    ]
    device = AerDevice(backend="fake_marrakesh", lines=6)
    [packed] = (batch := device.prepare(tapes)).circuits()
    check_circuit(packed, device.backend.target)
    [row], lines, first = batch.seating.seats, batch.seating.lines, 0
    assert Counter(row) == {0: 2, 1: 2, 2: 2}
    for index, line in zip(row, lines, strict=True):
        alone = AerDevice(backend="fake_marrakesh", qubits=line).compile(tapes)[index]
        assert spelt(packed, line, first) == spelt(alone)
        first += alone.num_clbits
    assert first == packed.num_clbits


def test_lines_are_good_separate_and_drawn():
    cell, x = twiqrnn.LineCell(), np.zeros((1, 200, 1))
    quote = twiqrnn.estimate(cell, cell.initial_theta(), x, shots=10**5, lines="auto")
    one = twiqrnn.estimate(cell, cell.initial_theta(), x, shots=10**5)
    target, lines = fake_backend("fake_marrakesh").target, quote.cost.lines
    working = nx.Graph(pair for pair, known in target["cz"].items() if known.error < 0.02)
    assert len(lines) >= 11
    assert quote.cost.qpu_seconds < one.cost.qpu_seconds / 9
    assert all(nx.is_connected(working.subgraph(line)) for line in lines)
    for a, b in combinations(lines, 2):
        assert not any(p == q or (p, q) in target["cz"] for p in a for q in b)
    [axes] = layout_figure(quote.seating.chip, lines, cell).axes
    coloured = {int(text.get_text()) for text in axes.texts if text.get_color() == "white"}
    assert coloured == set(quote.cost.qubits)


@given(
    st.lists(st.tuples(st.integers(1, 10**5), st.integers(0, 1500)), min_size=1, max_size=30),
    st.integers(2, 15),
)
def test_every_seating_keeps_to_ibms_limits_and_gives_all_the_shots(programs, n_lines):
    shots, loads = [n for n, _ in programs], [Load(1e-3, 10, coins) for _, coins in programs]
    seats = choose_seats(loads, shots, n_lines)
    assert {index for row in seats for index in row} == set(range(len(programs)))
    assert max(map(len, seats)) <= n_lines
    assert all(sum(loads[i].broadcasts for i in row) <= limits.MAX_BROADCASTS for row in seats)


def test_copies_in_several_circuits_keep_to_few_lines():
    seats = choose_seats([Load(0.01)] * 4, [10**5] * 4, 6)
    assert Counter(index for row in seats for index in row) == dict.fromkeys(range(4), 3)
    assert len({pair for row in seats for pair in enumerate(row)}) == 8


@pytest.mark.parametrize(("rate", "source"), [([1, 1, 0, 1, 0.5, 0.5], "coin"), (0.7, "host")])
def test_packed_shots_come_back_to_their_own_sequences(rate, source):
    """Trajectories through the runtime's local mode, against one pass over the same lines."""
    options = {"shots": 1501, "seed": 0, "source": source}
    options["patterns"] = 2 if source == "host" else None
    device = device_config("fake_algiers", lines=3, one_pass=True)
    drawn = twiqrnn.run(CELL, THETA, X[:2], rate, device=device, **options)
    assert len(drawn.lines) > 1
    assert drawn.records.outcomes.shape == (2, 1501, 6)
    other = twiqrnn.run(CELL, THETA, X[:2], rate, device=device, records=False, **options)
    assert other.lines == drawn.lines
    assert np.abs(drawn.probs - other.probs).max() < 4 * np.sqrt(2 * 0.25 / 1501)
    assert np.abs(drawn.probs - other.probs[::-1]).max() > 0.2


def test_mitigation_undoes_each_lines_readout_and_widens_the_error_bar():
    def run(**settings):
        device = device_config("fake_manila", one_pass=True, **settings)
        return twiqrnn.run(CELL, THETA, X.repeat(8, 1), device=device, seed=0, records=False)

    ideal, head = twiqrnn.run(CELL, THETA, X.repeat(8, 1)).probs, np.array([1.0, -1, 3, 0])
    raw, mean = run(shots="exact"), run(shots="exact", mitigation=True)
    measure = fake_backend("fake_manila").properties().qubit_property
    ups = [measure(qubit)["prob_meas1_prep0"][0] for qubit in raw.lines[0][1:]]
    assert mean.misreads[0, 0, 0] == pytest.approx((1 - ups[0]) * (1 - ups[1]))
    assert np.abs(mean.probs - ideal).mean() < np.abs(raw.probs - ideal).mean()
    drawn = run(shots=1000, mitigation=True)
    assert np.std((drawn.probs - mean.probs) @ head / drawn.stderr(head)) == pytest.approx(
        1, abs=0.15
    )
    assert drawn.stderr(head).mean() > run(shots=1000).stderr(head).mean()


@pytest.mark.parametrize(
    ("settings", "readout", "cause"),
    [
        ({"decoupling": True}, "hold", "decoupling with an `if`"),
        ({"mitigation": True}, "idle", "mitigation needs"),
        ({"qubits": (0, 1, 2, 3), "lines": 2}, "hold", "lines must be 1"),
        ({"lines": 0}, "hold", "lines"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, readout, cause):
    with pytest.raises((twiqrnn.InputError, DynamicCircuitError), match=cause):
        twiqrnn.run(
            CELL, THETA, X, 0.5, "bernoulli", readout, device_config("fake_manila", **settings)
        )


def test_anybodys_circuit_can_be_packed():
    @qml.set_shots(20_000)
    @qml.qnode(qml.device("twiqrnn.aer", backend="fake_algiers", lines="auto", seed=0))
    def bell():
        qml.Hadamard(0)
        qml.CNOT([0, 1])
        return qml.probs()

    np.testing.assert_allclose(bell(), [0.5, 0, 0, 0.5], atol=0.03)
    assert len(bell.device.seating.lines) > 2
