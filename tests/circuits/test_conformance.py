"""Every device, source, schedule and readout against the exact engine."""

import functools

import numpy as np
import pennylane as qml
import pytest
import torch
from additions import PlainAer, RingCell, SizeGate
from qiskit.providers.fake_provider import GenericBackendV2

import twiqrnn
from twiqrnn.circuits.config import DeviceConfig
from twiqrnn_devices import IBMDevice

SOURCES = ["coin", "host", "coherent"]
LINE = twiqrnn.LineCell(depth=1)
THETA = 2 * LINE.initial_theta(3)


def under_its_patterns(result, cell, theta, x):
    """The exact probabilities, given the patterns that the host drew."""
    counts = result.patterns.counts[0]
    inputs = np.repeat(x, len(counts), axis=0)
    return twiqrnn.outcome_probs(cell, theta, inputs, counts, "clock").mean(0, keepdims=True)


def scores(result, exact):
    """Errors in units of the stated standard error, for two heads."""
    heads = np.random.default_rng(0).normal(size=(exact.shape[-1], 2))
    errors, stated = (result.probs - exact) @ heads, result.stderr(heads)
    assert np.abs(errors[stated == 0]).max(initial=0) < 0.2
    return errors[stated > 0] / stated[stated > 0]


def assert_within_noise(result, exact):
    z = scores(result, exact)
    assert np.abs(z).max() < 5.5
    assert z.size < 300 or 0.75 < np.sqrt(np.mean(z**2)) < 1.25


def drawn_by(source, patterns):
    return {"source": source, "patterns": patterns if source == "host" else None}


@functools.cache
def noiseless_chip():
    edges = [[qubit, qubit + 1] for qubit in range(7)]
    return GenericBackendV2(8, coupling_map=edges, control_flow=True, noise_info=False)


@pytest.mark.parametrize("source", SOURCES)
def test_default_mixed_is_exact_at_200_steps(series, source):
    x, rate = series(200)
    result = twiqrnn.run(LINE, THETA, x, rate, device="default.mixed", **drawn_by(source, 2))
    if source == "host":
        exact = under_its_patterns(result, LINE, THETA, x)
    else:
        exact = twiqrnn.outcome_probs(LINE, THETA, x, rate)
    assert np.abs(result.probs - exact).max() < 1e-9


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("device", ["default.mixed", "aer", "ibm", "added"])
def test_shots_are_within_their_noise_at_200_steps(small, series, device, source):
    x, rate = series(200)
    if device == "ibm":
        device = IBMDevice(backend=noiseless_chip())
    elif device == "added":
        device = PlainAer()
    options = {"device": device, "shots": 320, "seed": 1} | drawn_by(source, 16)
    result = twiqrnn.run(*small, x, rate, **options)
    assert_within_noise(result, twiqrnn.outcome_probs(*small, x, rate))
    assert result.records.outcomes.shape == (1, 320, 200)
    assert np.abs(result.records.counts.mean() - rate.mean()) < 0.03


def test_six_qubits_on_aer_at_200_steps(series):
    x, rate = series(200)
    result = twiqrnn.run(LINE, THETA, x, rate, device="aer", shots=300, seed=2)
    assert_within_noise(result, twiqrnn.outcome_probs(LINE, THETA, x, rate))


RULES = [  # Every pair that is registered, those of tests/additions among them.
    (gating, readout)
    for gating, schedule in twiqrnn.Schedule.kinds.items()
    for readout in twiqrnn.Readout.kinds
    if schedule.at_most_once or readout != "probe"
]

PAPERS_RULES = [("bernoulli", "probe"), ("bernoulli", "idle")]


def rates_for(gating, readout, rate):
    return (
        np.maximum(rate, 0.4) if readout == "probe" else rate * (1 if gating == "bernoulli" else 2)
    )


@pytest.mark.parametrize(("gating", "readout"), RULES)
@pytest.mark.parametrize("source", ["coin", "coherent"])
@pytest.mark.parametrize("device", ["default.mixed", DeviceConfig(device="aer", shots="exact")])
def test_every_schedule_and_readout_is_exact(small, series, device, source, gating, readout):
    x, rate = series(4, batch=2)
    arguments = *small, x, rates_for(gating, readout, rate), gating, readout
    result = twiqrnn.run(*arguments, device=device, source=source)
    assert np.abs(result.probs - twiqrnn.outcome_probs(*arguments)).max() < 1e-9
    assert not result.stderr(np.arange(4.0)).any()


@pytest.mark.parametrize(("gating", "readout"), RULES)
@pytest.mark.parametrize("source", ["auto", "host"])
@pytest.mark.parametrize("one_pass", [False, True])
def test_every_schedule_and_readout_with_shots(small, series, one_pass, source, gating, readout):
    x, rate = series(6, batch=2)
    arguments = *small, x, rates_for(gating, readout, rate), gating, readout
    device = DeviceConfig(device="aer", one_pass=one_pass, source=source, patterns=24)
    result = twiqrnn.run(*arguments, device=device, shots=1000, seed=0, records=False)
    if result.patterns is not None:
        assert_follows_its_patterns(result, *arguments)
    # 24 patterns can all miss a rare skip, which then shows unless the readout holds.
    if result.patterns is None or readout == "hold" or (gating, readout) in PAPERS_RULES:
        assert_within_noise(result, twiqrnn.outcome_probs(*arguments))


def assert_follows_its_patterns(result, cell, theta, x, rate, gating, readout):
    """The patterns have the schedule's mean, and each pattern's shots have its probabilities."""
    counts, tallies = result.patterns.counts, result.patterns.tallies
    schedule = twiqrnn.Schedule.of(gating)
    fewest, law = (part.numpy() for part in schedule.law(torch.from_numpy(rate)))
    mean = fewest + law @ np.arange(law.shape[-1])
    assert (np.abs(counts.mean(1) - mean) <= 4 * np.sqrt(mean / counts.shape[1])).all()
    rules = ("bernoulli", readout) if readout == "probe" else ("clock", readout)
    inputs = x.repeat(counts.shape[1], 0), np.concatenate(counts)
    exact = twiqrnn.outcome_probs(cell, theta, *inputs, *rules).reshape(tallies.shape)
    expected = (exact * tallies.sum(-1, keepdims=True)).sum(1)
    assert (np.abs(tallies.sum(1) - expected) <= 5 * np.sqrt(expected) + 1e-6).all()


@pytest.mark.parametrize("device", ["exact", "default.mixed", "aer", PlainAer()], ids=range(4))
@pytest.mark.parametrize("gating", ["saturating", "rounding"])
def test_a_model_made_of_additions(series, gating, device):
    model = twiqrnn.QRNN(RingCell(), gate=SizeGate(), gating=gating, readout="all-ones")
    x = series(30)[0]
    arguments = model.cell, model.theta.detach().numpy(), x, model.rates(x).detach().numpy()
    result = twiqrnn.run(*arguments, gating, "all-ones", device, shots=320, seed=0)
    assert_within_noise(result, model.run(x).probs.detach().numpy())


@pytest.mark.parametrize("device", ["default.mixed", "aer"])
def test_records_keep_the_correlations_between_steps(small, series, device):
    def pairs(device, shots):
        result = twiqrnn.run(*small, *series(5), device=device, shots=shots, seed=0)
        outcomes = result.records.outcomes[0]
        return np.histogram2d(outcomes[:, 2], outcomes[:, 3], [range(5)] * 2)[0] / shots

    reference = pairs("exact", 200_000)
    assert np.abs(reference - np.outer(reference.sum(1), reference.sum(0))).max() > 0.06
    assert np.abs(pairs(device, 4000) - reference).max() < 0.025


@pytest.mark.parametrize("source", ["coin", "host"])
def test_error_bars_cover_at_their_rate_and_shrink_with_the_root_of_the_shots(
    small, series, source
):
    x, rate = series(40, batch=3)
    exact, widths = twiqrnn.outcome_probs(*small, x, rate), []
    for patterns in (20, 80):
        options = {"shots": 10 * patterns, "seed": patterns} | drawn_by(source, patterns)
        result = twiqrnn.run(*small, x, rate, device="aer", **options)
        z = scores(result, exact)
        assert 0.88 < np.mean(np.abs(z) < 1.96) < 0.99
        assert 0.58 < np.mean(np.abs(z) < 1) < 0.78
        widths.append(result.stderr(np.arange(4.0)).mean())
    assert widths[0] / widths[1] == pytest.approx(2, rel=0.08)


@pytest.mark.parametrize("source", ["coin", "host"])
def test_the_one_pass_method_agrees_with_local_mode_on_a_noisy_backend(small, series, source):
    x, rate = series(8)
    options = {"seed": 4} | drawn_by(source, 2)
    exact = DeviceConfig(device="fake_marrakesh", shots="exact")
    noisy = twiqrnn.run(*small, x, rate, device=exact, **options).probs
    sampled = twiqrnn.run(*small, x, rate, device="fake_marrakesh", shots=6000, **options).probs
    assert (np.abs(sampled - noisy) <= 4.5 * np.sqrt(noisy * (1 - noisy) / 6000) + 1e-9).all()
    ideal = twiqrnn.run(*small, x, rate, device="default.mixed", **options).probs
    assert 1e-3 < np.abs(noisy - ideal).max() < 0.1


@pytest.mark.parametrize("source", ["coherent", "host"])
@pytest.mark.parametrize(
    "device", [pytest.param("qiskit.aer", marks=pytest.mark.stock), "default.qubit", "twiqrnn.aer"]
)
@pytest.mark.filterwarnings("ignore::pennylane.exceptions.PennyLaneDeprecationWarning")
def test_the_unrolled_form(small, series, device, source):
    x, rate = series(4)
    options = {"unrolled": True, "shots": 2000, "seed": 0} | drawn_by(source, 40)
    seed = {"seed_simulator": 1} if device == "qiskit.aer" else {"seed": 1}
    result = twiqrnn.run(*small, x, rate, device=qml.device(device, wires=9, **seed), **options)
    assert_within_noise(result, twiqrnn.outcome_probs(*small, x, rate))


@pytest.mark.parametrize("source", ["coin", "coherent"])
def test_the_papers_cell_is_exact_on_simulators_and_within_tolerance_on_a_chip(series, source):
    cell = twiqrnn.IsingCell(n_memory=2, n_output=1, dt=0.6)
    arguments = cell, cell.initial_theta(0), *series(3)
    exact = twiqrnn.outcome_probs(*arguments)

    def error(device):
        return np.abs(twiqrnn.run(*arguments, device=device, source=source).probs - exact).max()

    assert error("default.mixed") < 1e-9
    assert error(DeviceConfig(device="aer", shots="exact")) < 1e-9
    chip = qml.device("twiqrnn.aer", backend=noiseless_chip())
    result = twiqrnn.run(*arguments, device=chip, source=source, seed=0, shots=10**6, records=False)
    assert np.abs(result.probs - exact).max() < 0.02


def test_a_noise_model_on_default_mixed(series):
    """With certain flips after the output's only gate, the outcome is simply inverted."""
    cell = twiqrnn.Cell(lambda x, theta, m, o: qml.RY(theta[0] + x[0], o[0]), 1, 1, 1)
    noise = qml.NoiseModel({qml.noise.op_eq(qml.RY): lambda op, **_: qml.BitFlip(1.0, op.wires)})
    x, rate = series(5)
    noisy = twiqrnn.run(cell, [0.3], x, rate, device="default.mixed", noise=noise).probs
    assert np.abs(noisy - twiqrnn.outcome_probs(cell, [0.3 + np.pi], x, rate)).max() < 1e-9
