"""The estimators."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from twiqrnn import Case, InputError, QRNNClassifier
from twiqrnn.classification.sequence_classifier import SequenceClassifier
from twiqrnn.classification.units import CaseUnits
from twiqrnn.data.cases import as_cases
from twiqrnn.nqde import NQDEClassifier, Solver, SolverError
from twiqrnn.nqde.window_bank import bloch_means

SMALL = {"members": 1, "bank": 64, "epochs": 4}
SMALL_QRNN = {"n_memory": 1, "n_output": 2, "depth": 2, "knots": 8, "epochs": 30}


@pytest.fixture(scope="module")
def nqde(turning):
    return NQDEClassifier(members=2, bank=128, epochs=10).fit(*turning(32, 0))


@pytest.fixture(scope="module")
def qrnn(turning):
    return QRNNClassifier(**SMALL_QRNN | {"epochs": 60}).fit(*turning(48, 0))


@pytest.fixture(params=["nqde", "qrnn"])
def fitted(request):
    return request.getfixturevalue(request.param)


@parametrize_with_checks(
    [
        NQDEClassifier(members=1, bank=16, epochs=2, batch_size=128),
        QRNNClassifier(n_memory=1, n_output=2, depth=1, epochs=4, learning_rate=0.1),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_labels_new_cases_whatever_they_are_batched_with(fitted, turning):
    cases, labels = turning(70, 1)
    assert fitted.score(cases, labels) >= 0.95
    alone = np.concatenate([fitted.predict_proba([case]) for case in cases[:6]])
    np.testing.assert_allclose(alone, fitted.predict_proba(cases)[:6], atol=1e-10)


@pytest.mark.parametrize(
    "settings", [{"bank": 64}, {"members": 1, "bank": 0}, {"members": 1, "variant": "nqde1"}]
)
def test_each_part_learns_alone(settings, turning):
    model = NQDEClassifier(**settings, epochs=25).fit(*turning(48, 0))
    assert model.score(*turning(40, 1)) >= 0.95


def test_uneven_times_and_gaps_in_each_channel():
    def make(n, seed):
        rng, cases = np.random.default_rng(seed), []
        for k in range(n):  # The classes differ in pace alone, so only the times tell them apart.
            phases = np.sort(rng.uniform(0, 12, rng.integers(30, 50)))
            values = np.stack([np.sin(phases), np.cos(phases)])
            values[rng.random(values.shape) < 0.2] = np.nan
            seconds = pd.to_timedelta(phases * (1 + k % 3), unit="s")
            cases.append(Case(values, pd.Timestamp("2024-03-01") + seconds))
        return cases, np.arange(n) % 3

    search = GridSearchCV(NQDEClassifier(**SMALL), {"knots": [8, 32]}, cv=2).fit(*make(36, 0))
    cases, labels = make(30, 1)
    assert search.score(cases, labels) >= 0.95
    with pytest.raises(InputError, match="case 0 has no times"):
        search.predict([cases[0].values])
    with pytest.raises(InputError, match=r"case ms has a step every .* the same unit"):
        search.predict([Case(np.ones((2, 5)), 1000.0 * np.arange(5), "ms")])


def test_a_gap_is_filled_along_a_line_in_time():
    gappy = [[np.nan, 0, np.nan, 8, np.nan], [np.nan] * 5]
    cases = as_cases([Case(gappy, [0, 2, 4, 10, 12]), Case([[4, 4], [1, 3]], [0, 2])])
    scaling = CaseUnits.fitted(cases)
    path = scaling.path(cases[0])
    np.testing.assert_allclose(path[:, 0], [0, 1, 4])
    np.testing.assert_allclose(path[:, 1:] * scaling.scale + scaling.mean, [[0, 2], [2, 2], [8, 2]])


def test_every_layout_gives_the_same_result(fitted, turning):
    array = np.array([case[:, :14] for case in turning(3, 2)[0]])
    padded = np.pad(array, ((0, 0), (0, 0), (0, 5)), constant_values=np.nan)
    timed = [Case(values, 7 + 0.1 * np.arange(14)) for values in array]
    for same in (list(array), array.tolist(), padded, timed):
        np.testing.assert_allclose(fitted.predict_proba(same), fitted.predict_proba(array))


def test_units_do_not_matter(turning):
    (cases, labels), (new, _) = turning(16, 0), turning(5, 1)
    results = [
        NQDEClassifier(**SMALL)
        .fit([scale * case + shift for case in cases], labels)
        .predict_proba([scale * case + shift for case in new])
        for scale, shift in ((1, 0), (1e-9, 0), (1e6, 1e9))
    ]
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-3)


def test_constant_channels_single_steps_and_lone_cases_are_fine():
    cases = [np.array([[5.0] * n, [n] * n]) for n in (1, 1, 2, 9)]
    for model in (NQDEClassifier(**SMALL), QRNNClassifier(**SMALL_QRNN)):
        assert np.isfinite(model.fit(cases, [0, 0, 1, 2]).predict_proba(cases)).all()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.empty((2, 0)), "case 1 is empty"),
        (np.full((2, 3), np.nan), "case 1 is empty"),
        (np.ones((3, 4)), "case 1 has 3 channels, and case 0 has 2"),
        (
            Case(np.ones((2, 3)), [0, 2, 1], "late"),
            "case late has time running backwards at step 2",
        ),
        (Case(np.ones((2, 3)), [0, 1]), "case 1 has 3 steps, so it needs 3 times"),
        (Case(np.ones((2, 2)), [0, np.nan]), "case 1 has a missing time at step 1"),
        ([[1, np.inf], [1, 1]], "case 1 has an infinite value in channel 0 at step 1"),
        ([[1, "x"], [1, 1]], "case 1 must hold real numbers"),
        (np.full((2, 2), 1e200), "case 1 has the value 1e.200 in channel 0"),
    ],
)
def test_a_bad_case_is_named(nqde, second, message):
    with pytest.raises(InputError, match=message):
        nqde.predict([np.ones((2, 5)), second])


def test_bad_labels_channels_and_settings_are_named(fitted, turning):
    cases, labels = turning(4, 0)
    fresh = type(fitted)
    with pytest.raises(InputError, match="case 0 has 3 channels, and the model was trained on 2"):
        fitted.predict(np.ones((2, 3, 5)))
    with pytest.raises(InputError, match="case 2 has the label 'Up', which no training case has"):
        fitted.score(cases, ["Left", "Left", "Up", "Right"])
    with pytest.raises(InputError, match="case 1 has no label"):
        fresh().fit(cases, ["a", None, "b", "a"])
    with pytest.raises(InputError, match="a label for each of 4 cases, got 3"):
        fresh().fit(cases, labels[:3])
    with pytest.raises(InputError, match=r"epochs: .*greater than"):
        fresh(epochs=-1).fit(cases, labels)


def test_a_solver_failure_names_the_users_case_not_its_place_in_a_batch(turning):
    cases, labels = turning(12, 0)
    named = [Case(values, name=f"walk {k}") for k, values in enumerate(cases)]
    named[7] = Case(1000 * cases[7], name="wild")
    solver = Solver(method="dopri5", max_calls=1)
    with pytest.raises(SolverError, match="case wild: dopri5 failed"):
        NQDEClassifier(members=1, bank=0, batch_size=12, solver=solver).fit(named, labels)


def test_a_saved_model_predicts_the_same(fitted, turning, tmp_path):
    fitted.save(tmp_path / "model.json")
    loaded, cases = type(fitted).load(tmp_path / "model.json"), turning(8, 3)[0]
    np.testing.assert_array_equal(loaded.predict_proba(cases), fitted.predict_proba(cases))
    assert loaded.get_params() == fitted.get_params()
    other = QRNNClassifier if isinstance(fitted, NQDEClassifier) else NQDEClassifier
    with pytest.raises(InputError, match=f"not a {other.__name__}"):
        other.load(tmp_path / "model.json")


@pytest.mark.parametrize("model", ["nqde", "qrnn"])
def test_files_of_format_version_1_keep_their_meaning(model):
    folder = Path(__file__).parent / "saved"
    expected = json.loads((folder / "expected.json").read_text())
    found = SequenceClassifier.load(folder / f"{model}.json").predict_proba(expected["cases"])
    np.testing.assert_allclose(found, expected[model], atol=1e-4)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.pop("gain"),
        lambda state: state["members"].pop(),
        lambda state: state["members"][0]["dynamics.start"][0].pop(),
        lambda state: state["bank"]["weights"]["groups.0.last.along_path"][0].pop(),
        lambda state: state["bank"]["weights"]["spreads"].__setitem__(0, 0),
        lambda state: state["bank"]["views"].clear(),
        lambda state: state["bank"]["views"][0].update(lag=0),
        lambda state: state["bank"]["views"][0].update(channels=[0, 9]),
    ],
)
def test_a_damaged_model_is_refused(nqde, tmp_path, damage):
    nqde.save(file := tmp_path / "model.json")
    document = json.loads(file.read_text())
    damage(document["state"])
    file.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"model\.json is damaged"):
        NQDEClassifier.load(file)


def test_a_file_of_version_1_can_be_saved_again_but_not_damaged(tmp_path):
    folder, file = Path(__file__).parent / "saved", tmp_path / "model.json"
    expected = json.loads((folder / "expected.json").read_text())
    NQDEClassifier.load(folder / "nqde.json").save(file)
    found = NQDEClassifier.load(file).predict_proba(expected["cases"])
    np.testing.assert_allclose(found, expected["nqde"], atol=1e-4)
    document = json.loads((folder / "nqde.json").read_text())
    for damage in ({"lags": [0]}, {"channels": [[1]]}, {"generators": [[]]}):
        state = document["state"] | {"bank": document["state"]["bank"] | damage}
        file.write_text(json.dumps(document | {"state": state}))
        with pytest.raises(InputError, match="is damaged"):
            NQDEClassifier.load(file)


@pytest.mark.parametrize(
    ("settings", "members", "bank"),
    [
        ({"bank": 8}, 0, True),
        ({"bank": 8, "knots": 4}, 4, True),
        ({"bank": 0}, 4, False),
        ({"variant": "state-dependent"}, 4, False),
    ],
)
def test_members_come_when_they_are_needed(settings, members, bank, turning):
    model = NQDEClassifier(**settings, epochs=1).fit(*turning(8, 0))
    for each in (model, NQDEClassifier.from_dict(model.to_dict())):
        assert (len(each.members_), each.bank_ is not None) == (members, bank)
        assert len(each.plot_evolution(turning(1, 1)[0][0]).axes) == 3


@given(st.sampled_from([1, 2, 9, 140]), st.integers(1, 12), st.integers(0, 100))
def test_a_bank_of_version_1_is_a_product_of_cayley_steps_on_each_window(rows, lag, seed):
    rng = np.random.default_rng(seed)
    x, generators = rng.normal(size=(rows, 2)), 0.3 * rng.normal(size=(5, 3))
    paulis, one = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]), np.eye(2)
    knots = x[np.clip(np.arange(rows)[:, None] + lag * np.arange(-4, 5), 0, rows - 1)]
    z = np.tile(one[:, :1], (rows, 1, 1))
    for before, after in zip(knots.swapaxes(0, 1)[:-1], knots.swapaxes(0, 1)[1:], strict=True):
        drive = np.hstack([np.ones((rows, 1)), after - before, (after + before) / 2])
        h = np.tensordot(drive @ generators, paulis, 1)
        z = np.linalg.solve(one + 1j * h, (one - 1j * h) @ z)
    expected = np.einsum("ni,kij,nj->k", z[..., 0].conj(), paulis, z[..., 0]).real / rows
    found = bloch_means(torch.tensor(x), lag, torch.tensor(generators))
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_shots_scatter_within_the_stated_error(qrnn, turning):
    cases = turning(6, 4)[0]
    exact, none = qrnn.run(cases)
    np.testing.assert_allclose(exact, qrnn.predict_proba(cases), atol=1e-10)
    assert not none.any()
    probs, bounds = zip(
        *(qrnn.run(cases, shots=4000, seed=seed) for seed in range(30)), strict=True
    )
    ratio = np.std(probs, axis=0)[:, 0] / np.mean(bounds, axis=0)
    assert ratio.min() > 0.1
    assert ratio.max() < 1.2
