import json

import numpy as np
import pytest
import torch

from twiqrnn import QRNN, SQRNN, ChangeGate, InputError, IsingCell, LineCell, RNNGate
from twiqrnn.circuits.config import DeviceConfig
from twiqrnn.training import (
    SPSA,
    Alternating,
    Objective,
    ParameterShift,
    load_checkpoint,
    optimise,
    train,
)
from twiqrnn.training.flat import flatten

X = np.random.default_rng(0).uniform(-0.9, 0.9, (1, 12, 1))
CELL = IsingCell(1, 1, dt=0.1, trotter_steps=1, shared_angles=True)
QUICK = Alternating(evaluations=6, gate_steps=3)
METHODS = {"alternating": QUICK, "spsa": SPSA(), "shift": ParameterShift(), "lbfgs": None}


def objective(kind=QRNN, steps=12, seed=0, **options):
    readout = "probe" if kind is SQRNN and options.get("patterns") else "hold"
    model, x = kind(CELL, gate=RNNGate(seed=seed), readout=readout, seed=seed), X[:, :steps]
    return Objective(model, x, x[..., 0] if kind is QRNN else 1 * (x[..., 0] > 0), **options)


def sampled(method):
    return objective() if method is None else objective(patterns=4, shots=200)


def exact_loss(problem):
    return Objective(problem.model, problem.x, problem.y).evaluate().loss.item()


@pytest.mark.parametrize(
    ("kind", "method", "iterations", "options", "share"),
    [
        (QRNN, Alternating(evaluations=10), 4, {"patterns": 16}, 0.2),
        (QRNN, SPSA(), 200, {"shots": 1000}, 0.2),
        (QRNN, ParameterShift(learning_rate=0.1), 50, {"patterns": 16}, 0.2),
        (QRNN, None, 30, {}, 0.02),
        (SQRNN, Alternating(evaluations=10), 2, {"patterns": 8, "shots": 300}, 0.8),
        (SQRNN, None, 30, {}, 0.6),
        (SQRNN, None, 30, {"loss": "joint"}, 0.6),
    ],
)
def test_methods_learn(kind, method, iterations, options, share):
    problem, heard = objective(kind, **options), []
    before = exact_loss(problem)
    optimise(problem, method, iterations, callback=lambda *report: heard.append(report))
    assert exact_loss(problem) < share * before
    assert [number for number, _ in heard] == list(range(1, len(heard) + 1))
    assert len(heard) == iterations or method is None


def test_joint_likelihood_learns_what_marginals_cannot_see():
    """The sequences 0101.. and 1010.. have the marginals of a fair coin."""
    y = (np.arange(8) + np.arange(2)[:, None]) % 2
    model, x = SQRNN(LineCell(1, 1, 3), seed=1), np.zeros((2, 8, 1))
    assert optimise(Objective(model, x, y, loss="joint"), iterations=80) < 1.05 * np.log(2) / 8
    assert np.mean(np.diff(model.sample(x[:1], shots=200, seed=0)) != 0) > 0.98


@pytest.mark.parametrize("device", ["default.mixed", "aer"])
@pytest.mark.parametrize("name", ["alternating", "spsa", "shift"])
def test_methods_run_on_devices(name, device):
    method = Alternating(evaluations=1, gate_steps=1) if name == "alternating" else METHODS[name]
    problem = objective(steps=2, patterns=4, device=device, shots=2000)
    before = [one.detach().clone() for one in problem.model.searched()]
    loss = optimise(problem, method, 1)
    assert 0 <= loss < np.mean(X[0, :2] ** 2)
    assert not torch.equal(before[0], problem.model.theta)
    assert not torch.equal(before[-1], problem.model.gate.outward)


class Killed(Exception):
    pass


def counting(problem, monkeypatch, fail_at=None):
    calls, evaluate = [], problem.evaluate

    def counted(*arguments):
        if len(calls) == fail_at:
            raise Killed
        calls.append(arguments)
        return evaluate(*arguments)

    monkeypatch.setattr(problem, "evaluate", counted)
    return calls


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_resuming_ends_where_an_unbroken_run_does(tmp_path, monkeypatch, method):
    path, whole, broken = tmp_path / "run.json", sampled(method), sampled(method)
    expected, heard = [], []
    every = counting(whole, monkeypatch)
    loss = optimise(whole, method, 5, callback=lambda *report: expected.append(report))
    options = {"checkpoint": path, "callback": lambda *report: heard.append(report)}
    early = counting(broken, monkeypatch, fail_at=len(every) // 2 + 1)
    with pytest.raises(Killed):
        optimise(broken, method, 5, **options)
    assert heard
    assert isinstance(load_checkpoint(path).gate, RNNGate)

    resumed = sampled(method)
    resumed.model.theta.data += 1  # The checkpoint, not the model, says where training began.
    late = counting(resumed, monkeypatch)
    assert optimise(resumed, method, 5, **options) == loss
    assert heard == expected
    assert len(early) + len(late) <= len(every) + (method is None)
    assert resumed.model.to_dict() == whole.model.to_dict()


def test_train_stops_on_request_and_goes_on_for_longer(tmp_path):
    def stop(iteration, loss):
        if iteration == 3:
            raise StopIteration

    whole, model, path = objective().model, objective().model, tmp_path / "run.json"
    train(whole, X, X[..., 0], iterations=8)
    early = train(model, X, X[..., 0], iterations=5, callback=stop, checkpoint=path)
    assert torch.equal(load_checkpoint(path)(X), model(X))
    assert train(model, X, X[..., 0], iterations=8, checkpoint=path).loss < early.loss
    assert model.to_dict() == whole.to_dict()


def test_a_callback_stops_spsa():
    def stop(iteration, loss):
        raise StopIteration

    stopped, short = objective(), objective()
    assert optimise(stopped, SPSA(), 50, callback=stop) == optimise(short, SPSA(), 1)


def test_spsa_leaves_no_perturbation_when_it_is_cut_off(monkeypatch):
    problem = objective()
    before = flatten(problem.model.searched())
    counting(problem, monkeypatch, fail_at=1)
    with pytest.raises(Killed):
        optimise(problem, SPSA())
    np.testing.assert_array_equal(flatten(problem.model.searched()), before)


def test_a_resumed_run_shares_its_ledger_entries(tmp_path, restart):
    from twiqrnn_devices.service.ledger import Ledger

    ledger = tmp_path / "ledger"
    device = DeviceConfig(device="fake_manila", shots=50, ledger=ledger)
    for iterations in (1, 1, 2):
        restart()
        problem = objective(steps=2, patterns=2, device=device)
        optimise(problem, SPSA(), iterations, checkpoint=tmp_path / "run.json")
    jobs = Ledger(ledger).jobs()
    assert len(jobs) == 2 * 2 + 2
    assert len({job.work.run for job in jobs}) == 1
    assert jobs[0].work.run.startswith("training-")


def test_another_checkpoint_is_refused_and_kept(tmp_path):
    path = tmp_path / "run.json"
    optimise(objective(), SPSA(), 2, checkpoint=path)
    saved = path.read_text()
    for problem, method in [(objective(steps=5), SPSA()), (objective(), SPSA(step=1))]:
        with pytest.raises(InputError, match=r"with a change in the (data|method):"):
            optimise(problem, method, 2, checkpoint=path)
    assert path.read_text() == saved
    document = json.loads(saved)
    document["points"][2] += 1e-3
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="load_checkpoint"):
        optimise(objective(), SPSA(), 2, checkpoint=path)
    path.write_text(saved[:100])
    with pytest.raises(InputError, match="damaged"):
        optimise(objective(), SPSA(), 2, checkpoint=path)


def impossible():
    return Objective(SQRNN(CELL, gate=ChangeGate()), np.zeros((1, 2, 1)), [[0, 1]], loss="joint")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optimise(objective(shots=10)), "L-BFGS needs"),
        (lambda: optimise(objective(), QUICK), "set patterns"),
        (lambda: optimise(objective(), "spsa"), "method must be"),
        (lambda: optimise(impossible()), "no chance"),
        (lambda: objective(loss="joint"), "loss must be one of squared"),
        (lambda: objective(SQRNN, loss="joint", device="aer"), "device 'exact'"),
        (lambda: objective(patterns=1), "patterns must be"),
        (lambda: Objective(SQRNN(CELL), X, np.zeros((1, 12)), patterns=4), "readout 'probe'"),
        (lambda: Objective(QRNN(CELL), X, np.full((1, 12), np.nan)), "weight 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
