"""What ``tests/additions`` defines, against closed forms, and through training and saving."""

import itertools

import numpy as np
import pennylane as qml
import pytest
import torch
from additions import AllOnes, PlainAer, RingCell, Rounding, Saturating, SizeGate

import twiqrnn
from twiqrnn.forecasting import fit, load
from twiqrnn.training import SPSA, Alternating, Objective, ParameterShift, load_checkpoint, optimise

CELL = RingCell()
THETA = CELL.initial_theta(0)
X = np.random.default_rng(0).uniform(-0.8, 0.8, (1, 40, 1))
Y = np.roll(X[..., 0], 1, axis=1)
RATE = np.array([0.3, 1.6, 0.0, 2.25])


def probs(rate, gating, readout="hold", **options):
    return twiqrnn.run(CELL, THETA, X[:, :4], rate, gating, readout, **options).probs


@pytest.mark.parametrize("noise", [None, "fake_manila"])
@pytest.mark.parametrize("readout", ["hold", "idle", "all-ones"])
def test_saturating_is_bernoulli_at_another_rate(readout, noise):
    same = probs(1 - np.exp(-RATE), "bernoulli", readout, noise=noise)
    assert probs(RATE, Saturating(), readout, noise=noise) == pytest.approx(same, abs=1e-12)


@pytest.mark.parametrize("gap", [0, 2000])
def test_rounding_is_the_mixture_of_its_patterns(gap):
    rate, mixture = RATE + np.array([0, gap, 0, 0]), 0
    for ups in itertools.product([0, 1], repeat=4):
        chance = np.where(ups, rate % 1, 1 - rate % 1).prod()
        mixture += chance * probs(np.floor(rate) + ups, "clock")
    assert probs(rate, "rounding") == pytest.approx(mixture, abs=1e-10)


def test_all_ones_is_probe_where_the_cell_is_applied():
    rate = np.array([0.3, 0.9, 0.0, 1.0])[:, None]
    expected = rate * probs(rate[:, 0], "bernoulli", "probe") + (1 - rate) * np.eye(4)[3]
    assert probs(rate[:, 0], "bernoulli", AllOnes()) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("device", ["exact", "default.mixed"])
@pytest.mark.parametrize("gating", ["saturating", "rounding"])
def test_the_gradient_in_the_rate(gating, device):
    rate = torch.tensor([0.3, 1.6, 0.1, 2.25], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda rate: probs(rate, gating, "all-ones", device=device)[0, -1, 1:3], rate
    )


def test_a_device_shifts_a_new_coin():
    def slope(device):
        rate = torch.tensor(RATE, requires_grad=True)
        total = probs(rate, "saturating", "all-ones", device=device)[..., 1].sum()
        return torch.autograd.grad(total, rate)[0]

    exact_aer = twiqrnn.device_config("aer", shots="exact")
    torch.testing.assert_close(slope(exact_aer), slope("exact"))


@pytest.mark.parametrize("gating", ["saturating", "rounding"])
def test_likelihoods_are_the_frequencies_of_sequences(gating):
    model = twiqrnn.SQRNN(RingCell(1, 1), gating=gating, readout="all-ones")
    every = np.array([*itertools.product([0, 1], repeat=4)])
    chances = model.log_likelihood(X[:, :4].repeat(16, 0), every, RATE).exp().detach().numpy()
    drawn = model.sample(X[:, :4], RATE, shots=40_000, seed=0)[0] @ [8, 4, 2, 1]
    assert chances.sum() == pytest.approx(1)
    assert np.bincount(drawn, minlength=16) / 40_000 == pytest.approx(chances, abs=0.01)


def model_of_all(gating="saturating"):
    return twiqrnn.QRNN(CELL, gate=SizeGate(), gating=gating, readout="all-ones")


@pytest.mark.parametrize("gating", ["saturating", Rounding()], ids=str)
def test_they_train_and_are_saved(gating, tmp_path):
    model = model_of_all(gating)
    before = twiqrnn.train(model, X, Y, iterations=0).loss
    after = twiqrnn.train(model, X, Y, iterations=30, checkpoint=tmp_path / "run.json").loss
    assert after < 0.8 * before
    assert model.gate.slope != 1
    model.save(tmp_path / "model.json")
    for again in twiqrnn.QRNN.load(tmp_path / "model.json"), load_checkpoint(tmp_path / "run.json"):
        assert (type(again.cell), type(again.gate)) == (RingCell, SizeGate)
        assert (again.gating, again.readout) == (model.schedule.kind, "all-ones")
        assert torch.equal(again(X), model(X))


@pytest.mark.parametrize("gating", ["saturating", "rounding"])
def test_the_log_derivative_estimator_is_unbiased(gating):
    objective = Objective(model_of_all(gating), X[:, :3], Y[:, :3], patterns=20_000, fit_head=False)
    model, counts = objective.model, objective.draw(0)
    surrogate = objective.gate_surrogate(counts, objective.evaluate(counts))
    every = np.array([*itertools.product([0, 1], repeat=3)])[:, None]
    chances = model.schedule.log_probability(model.rates(X[:, :3]), every).sum((1, 2)).exp()
    mean = chances @ objective.evaluate(every).terms.sum((1, 2)).detach()
    estimate, exact = (torch.autograd.grad(v, model.gate.slope)[0] for v in (surrogate, mean))
    assert estimate.item() == pytest.approx(exact.item(), rel=0.15)


@pytest.mark.parametrize("method", [SPSA(), ParameterShift(), Alternating(evaluations=1)], ids=type)
def test_they_train_on_the_new_device(method, tmp_path):
    model = model_of_all()
    objective = Objective(model, X[:, :2], Y[:, :2], patterns=2, device=PlainAer(), shots=20)
    optimise(objective, method, 1, checkpoint=tmp_path / "run.json")
    assert not np.array_equal(model.theta.detach(), THETA)
    assert torch.equal(load_checkpoint(tmp_path / "run.json").theta, model.theta)


def test_an_entry_point_gives_the_new_device_a_name(tmp_path, monkeypatch):
    (folder := tmp_path / "additions-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: additions\nVersion: 1\n")
    entry = "[pennylane.plugins]\nadditions.plain = additions:PlainAer\n"
    (folder / "entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.yaml").write_text("device: additions.plain\nshots: 50\n")
    by_object = probs(0.5, "bernoulli", device=qml.device("additions.plain"), shots=50, seed=0)
    assert (probs(0.5, "bernoulli", device=tmp_path / "mine.yaml", seed=0) == by_object).all()


def test_fit_takes_the_new_cell_and_schedule_by_name(tmp_path):
    times = np.random.default_rng(0).uniform(0.5, 2, 150).cumsum()
    table = {"time": times, "x": np.sin(times)}
    settings = {"cell": {"kind": "ring"}, "gating": "rounding", "timing": "timestamps"}
    fitted = fit(table, settings | {"iterations": 5, "candidates": 1, "ahead": 1}, progress=False)
    fitted.model.save(tmp_path / "model.json")
    network = load(tmp_path / "model.json").network
    assert (type(network.cell), type(network.schedule)) == (RingCell, Rounding)


class Leaky(twiqrnn.Schedule):
    def probabilities(self, rate):
        return torch.stack([1 - rate, rate / 2], -1)


class InNumpy(twiqrnn.Schedule):
    def probabilities(self, rate):
        return np.stack([1 - rate, rate], -1)


class Beyond(twiqrnn.Readout):
    def skipped(self, n_outcomes):
        return [n_outcomes] * n_outcomes


class Flipped(twiqrnn.Readout):
    def skipped(self, n_outcomes):
        return range(n_outcomes)[::-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: probs(0.5, Leaky()), "'Leaky': probabilities must add up to 1"),
        (lambda: probs(0.5, "bernoulli", Beyond()), "must list 4 outcomes"),
        (lambda: probs(0.5, Rounding), r"pass Rounding\(\)"),
        (lambda: probs(0.5, InNumpy()), "must compute with torch"),
        (lambda: probs(0.5, "rounding", "probe"), "at most once"),
        (lambda: twiqrnn.QRNN(readout=Flipped()).to_dict(), "Flipped must set `kind`"),
        (lambda: twiqrnn.SQRNN(CELL, readout=Flipped()).log_likelihood(X, 0 * Y), "leave alone"),
    ],
)
def test_a_wrong_rule_is_refused(call, message):
    with pytest.raises(twiqrnn.InputError, match=message):
        call()
