from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import qutip

from twiqrnn import InputError
from twiqrnn.experiments import paper, run_experiment
from twiqrnn.experiments.baselines.small_lstm import SmallLSTM
from twiqrnn.experiments.paper.config import Recipe
from twiqrnn.experiments.paper.signals import WarpedSignal, cosine, cosine_task, spin, spin_task
from twiqrnn.experiments.paper.trials import Trial, run_trial
from twiqrnn.schemas import load_config

CONFIGS = Path(__file__).parents[2] / "configs"
TINY = (
    "recipes={paper: {training: paper, rounds: 1, epochs: 2, patterns: 2, method: {evaluations: 1,"
    " gate_steps: 1}, cell: {kind: ising, n_memory: 1, shared_angles: true}},"
    " ours: {training: exact, restarts: 2, iterations: 4, cell: {kind: ising, n_memory: 1}}}"
)


def test_spins_match_qutip():
    def on(k, operator):
        return qutip.expand_operator(operator, [2, 2, 2], k)

    x, y, z = qutip.sigmax(), qutip.sigmay(), qutip.sigmaz()
    hamiltonian = -0.5 * sum(2 * np.pi * on(k, z) for k in range(3))
    hamiltonian -= 0.05 * np.pi * sum(on(k, s) * on(k + 1, s) for k in range(2) for s in (x, y, z))
    times = np.sqrt(np.arange(202) / 20)
    solved = qutip.mesolve(
        hamiltonian,
        qutip.tensor([qutip.Qobj([1, 1]).unit()] * 3),
        times,
        [np.sqrt(0.0002) * on(k, x + y) for k in range(3)],
        e_ops=[on(0, x), on(0, y)],
        options={"atol": 1e-12, "rtol": 1e-11},
    )
    np.testing.assert_allclose(spin_task().x, solved.expect[0][1:-1], atol=1e-8)
    np.testing.assert_allclose(spin_task().y, solved.expect[0][2:], atol=1e-8)
    np.testing.assert_allclose(spin(times, "Y"), solved.expect[1], atol=1e-8)
    assert np.abs(spin(times, "Z")).max() < 1e-12


def test_cosine_readings():
    first, second = cosine(1), cosine(2)
    assert first == pytest.approx(0.9045, abs=1e-4)
    row, sample = cosine_task(0.5, "row", 4), cosine_task(0.5, "sample", 4)
    assert row.x.tolist() == sample.x.tolist() == [first, first, second, second]
    assert row.y.tolist() == [1, first, first, second]
    assert sample.y.tolist() == [1, 1, first, first]
    with pytest.raises(InputError, match="reciprocal"):
        cosine_task(0.3)


def test_lstm_has_14_parameters():
    assert sum(one.numel() for one in SmallLSTM(0).parameters() if one.requires_grad) == 14


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("paper_*.yaml")), ids=lambda path: path.stem)
def test_shipped_configs_are_valid(path):
    assert load_config(paper.Config, path).trials == 5


@pytest.mark.parametrize(
    ("name", "figures", "persistence"),
    [
        ("cosine", (5, 8, 11), 0.716),
        ("spin", (6, 10, 11), 0.35),
        ("stochastic", (5, 9, 11), 9 * 4 / 49),
    ],
)
def test_reproduction_writes_its_figures(tmp_path, name, figures, persistence):
    overrides = [TINY, "trials=1", "compute.jobs=1", *["a=[0.1]"] * (name != "spin")]
    run_experiment(CONFIGS / f"paper_{name}.yaml", tmp_path, overrides)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert len(runs) == 9
    assert np.isfinite(runs["loss"]).all()
    assert runs["loss"].iloc[-1] == pytest.approx(persistence, abs=0.005)
    assert {path.name for path in tmp_path.glob("*.png")} == {f"figure{n}.png" for n in figures}


@pytest.mark.parametrize("training", ["paper", "exact"])
def test_training_never_sees_the_test_rows(training):
    task, cell = spin_task(), {"kind": "ising", "n_memory": 1, "n_output": 1}
    other = WarpedSignal(
        np.r_[task.x[:50], -task.x[50:]], np.r_[task.y[:50], -task.y[50:]], task.rate
    )
    brief = {"rounds": 1} if training == "paper" else {"restarts": 2, "iterations": 4}
    recipe = Recipe(training=training, cell=cell, **brief)
    models = [Trial(one, False, "learnt", recipe, 0).trained_network() for one in (task, other)]
    assert models[0].to_dict() == models[1].to_dict()


def test_learnt_gate_halves_the_loss_on_the_cosine():
    task, recipe = cosine_task(0.1), Recipe(training="exact", restarts=2, iterations=60)
    loss = {
        model: run_trial(Trial(task, False, model, recipe, 0))["errors"].sum()
        for model in ("plain", "learnt")
    }
    assert loss["learnt"] < 0.5 * min(loss["plain"], ((task.x - task.y)[50:] ** 2).sum())


def test_unknown_warp_study(tmp_path):
    overrides = ["seeds=[0]", "noise=[0]", "trials=1", "test_holds=[3, 5]", "compute.jobs=1"]
    overrides += ["models=[qrnn, lstm+copies, esn, persistence]"]
    overrides += ["fit={iterations: 6, candidates: 1, cell: {n_memory: 2, n_output: 2, depth: 2}}"]
    run_experiment(CONFIGS / "unknown_warp.yaml", tmp_path, overrides)
    runs = pd.read_csv(tmp_path / "runs.csv", index_col="model")[["nmse", "nmse_test_holds"]]
    assert (runs.loc["esn"] < 0.1).all()
    assert (runs.drop("persistence") < runs.loc["persistence"]).all(axis=None)
    assert (tmp_path / "rate.png").is_file()
