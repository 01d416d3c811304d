"""`NQDERegressor`: what it learns, the forms of ``y``, and its file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

from twiqrnn import Case, InputError, NQDERegressor
from twiqrnn.regression import regressor
from twiqrnn.regression.target_units import split

SAVED = Path(__file__).parent / "saved"
X = np.random.default_rng(0).normal(size=(12, 2, 6))
RAGGED = [case[:, : 1 + n % 6] for n, case in enumerate(X)]


def quick(**options):
    return NQDERegressor(**{"members": 1, "blocks": 4, "width": 8, "epochs": 2} | options)


def noisy_levels(count, seed):
    """Each case is a constant, far from unit scale, under noise as large as the constants'."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(5000, 300, count)
    x = levels[:, None] + rng.normal(0, 300, (count, 16))
    x[rng.random(x.shape) < 0.3] = np.nan
    return [Case(row, 1e9 + 3600 * rng.random(16).cumsum()) for row in x], levels


@pytest.mark.parametrize("per_step", [False, True])
def test_it_comes_near_the_posterior_mean_in_any_units(per_step):
    (cases, y), (new, truth) = noisy_levels(1000, 0), noisy_levels(500, 1)
    seen = np.array([case.values for case in new]) - 5000
    best = 5000 + np.nancumsum(seen, axis=1) / (1 + (~np.isnan(seen)).cumsum(axis=1))
    if per_step:
        y, truth = (np.repeat(one[:, None], 16, axis=1) for one in (y, truth))
        y[:, ::3] = np.nan
    error = np.mean((quick(blocks=16, epochs=8).fit(cases, y).predict(new) - truth) ** 2)
    # The latest value alone is over ten times as bad.
    assert error < 1.5 * np.mean(((best if per_step else best[:, -1]) - truth) ** 2)


@pytest.mark.parametrize(
    ("cases", "y", "per_step"),
    [
        (X, X[:, 0, 0], False),
        (X, X[:, :1, 0], False),
        (X[:, 0], X[:, :, 0], False),
        (X, X[:, 0], True),
        (X, X, True),
        (RAGGED, X[:, :, 0], False),
        (RAGGED, RAGGED, True),
        (RAGGED, [case[0] for case in RAGGED], True),
    ],
)
def test_predictions_have_the_form_of_y_and_survive_saving(cases, y, per_step, tmp_path):
    model = quick(members=2).fit(cases, y)
    model.save(tmp_path / "model.json")
    assert model.targets_.per_step == per_step
    for copy in (NQDERegressor.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for ours, theirs, true in zip(model.predict(cases), copy.predict(cases), y, strict=True):
            assert ours.shape == true.shape
            np.testing.assert_array_equal(ours, theirs)


def test_a_prediction_reads_no_later_step_and_no_other_case():
    x = np.where(np.arange(6) % 3 == 2, np.nan, X)
    model = quick().fit(x, X)
    np.testing.assert_allclose(model.predict(x[3:4, :, :3])[0], model.predict(x)[3, :, :3])


def test_the_score_is_r2_over_the_known_targets():
    y = np.where(X[:, 1] > 0, np.nan, X[:, 0])
    model, known = quick().fit(X, y), ~np.isnan(y)
    assert model.score(X, y) == pytest.approx(r2_score(y[known], model.predict(X)[known]))
    assert np.isfinite(cross_val_score(quick(), X, y, cv=2)).all()


def test_it_says_when_it_is_not_fitted():
    with pytest.raises(NotFittedError):
        quick().predict(X)


def test_training_on_noise_stops_early_at_its_best(monkeypatch):
    parts, losses, descend = [], [], regressor.descend
    monkeypatch.setattr(regressor, "split", lambda *a: parts.append(split(*a)) or parts[0])
    monkeypatch.setattr(
        regressor, "descend", lambda *a: (losses.append(v) or v for v in descend(*a))
    )
    y = np.random.default_rng(1).normal(size=(12, 6))
    model = quick(epochs=200, validation_fraction=0.5).fit(X, y)
    held = list(parts[0][1])
    error = np.mean((model.predict(X[held]) - y[held]) ** 2) / y.var()
    assert (len(held), len(losses) < 200) == (6, True)
    assert model.validation_error_ == pytest.approx(error, rel=1e-4)


def test_one_long_case_holds_out_its_end():
    used, held = split([np.arange(8.0)[:, None]], True, 0.25, 0)
    np.testing.assert_array_equal(used[0].ravel(), [*range(6), np.nan, np.nan])
    np.testing.assert_array_equal(held[0].ravel(), [*[np.nan] * 6, 6, 7])


def test_a_constant_target_is_predicted_exactly():
    assert quick().fit(X, np.full(12, 7.0)).predict(X).tolist() == [7.0] * 12


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.ones(11), "for each of 12 cases, got 11"),
        (X[..., :5], r"case 0 needs targets of shape \(2, 6\)"),
        (np.full(12, np.nan), "no value at all"),
        (np.full(12, np.inf), "case 0 has an infinite target"),
        (["up"] * 12, "real numbers"),
    ],
)
def test_bad_targets_are_named(y, cause):
    with pytest.raises(InputError, match=cause):
        quick().fit(X, y)


def test_a_version_1_file_gives_the_same_numbers_unless_it_is_damaged(tmp_path):
    found = NQDERegressor.load(SAVED / "regressor.json").predict(X[:2])
    np.testing.assert_allclose(found, json.loads((SAVED / "expected.json").read_text()))
    document = json.loads((SAVED / "regressor.json").read_text())
    document["weights"][0]["layers.0.log_rates"].pop()
    (tmp_path / "short.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"damaged: layers\.0\.log_rates"):
        NQDERegressor.load(tmp_path / "short.json")


def test_a_constant_channel_is_ignored_and_a_faint_one_is_not():
    signal = np.random.default_rng(0).normal(size=(40, 1, 6))
    X, y = np.concatenate([1e13 + signal, 0 * signal], axis=1), signal[:, 0]
    model = NQDERegressor(members=1, epochs=40).fit(X, y)
    assert model.score(X, y) > 0.8
    assert (model.predict(X + np.array([[0], [1000]])) == model.predict(X)).all()
    with pytest.raises(InputError, match="transpose"):
        model.fit(X, y[..., None])
