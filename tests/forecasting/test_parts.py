"""Lags, the autoregression, the share and the intervals, against independent computations."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from twiqrnn.forecasting import FitConfig
from twiqrnn.forecasting.blend import Volatility
from twiqrnn.forecasting.classical.lags import InputHistory
from twiqrnn.forecasting.fitting.autoregression import fit_horizon
from twiqrnn.forecasting.fitting.blending import circuit_share, conformal_radius
from twiqrnn.forecasting.fitting.holdout import Holdout
from twiqrnn.forecasting.fitting.preparation import find_seasons, prepare
from twiqrnn.forecasting.inputs import STEP_INFO


def tuned(values, **settings):
    return fit_horizon(prepare(Holdout.of(values, FitConfig(test_fraction=0, **settings))))


def at(history, lag, timed=True):
    return history.lagged([lag], range(history.values.shape[1]), timed)[:, 0]


def seasons_of(values, usual=None):
    return find_seasons([values], [np.ones(len(values))], usual)


def test_a_gap_is_held_while_open_and_bridged_once_closed():
    values = np.array([np.nan, 1, np.nan, np.nan, 7])[:, None]
    history = InputHistory.empty(1).extended(values, np.ones(5))
    assert at(history, 0)[:, 0].tolist() == [0, 1, 1, 1, 7]
    assert at(history, 1)[:, 0].tolist() == [0, 1, 1, 1, 5]


def test_lags_count_time_or_rows():
    history = InputHistory.empty(1).extended(np.array([[0.0], [8.0]]), np.array([1.0, 4.0]))
    assert (at(history, 1)[-1, 0], at(history, 1, timed=False)[-1, 0]) == (6, 0)


@given(st.integers(0, 2**30), st.integers(1, 39), st.integers(0, 9), st.booleans())
def test_the_tail_keeps_all_that_lags_read(seed, cut, lag, timed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((40, 2)) < 0.5, np.nan, rng.normal(size=(40, 2)))
    intervals = rng.exponential(size=40) + 0.01
    first = InputHistory.empty(2).extended(values[:cut], intervals[:cut]).tail(lag)
    whole = at(InputHistory.empty(2).extended(values, intervals), lag, timed)
    assert np.array_equal(
        at(first.extended(values[cut:], intervals[cut:]), lag, timed), whole[cut:]
    )
    assert np.array_equal(at(first, lag, timed), whole[cut - 1 : cut])


def test_the_autoregression_finds_a_known_process():
    noise = np.random.default_rng(0).normal(size=4000)
    linear = tuned(scipy.signal.lfilter([1], [1, -1.2, 0.6], noise)).linear
    assert np.ravel(linear.weights)[:2] == pytest.approx([1.2, -0.6], abs=0.05)


def test_the_autoregression_of_a_random_walk_is_persistence():
    walk = np.cumsum(np.random.default_rng(1).normal(size=600))
    ar = tuned(walk)
    assert (
        np.abs(ar.linear(ar.batch.history) - (walk - walk.mean()) / walk.std()).mean()
        < 0.1 / walk.std()
    )


def test_a_long_season_is_found_and_used():
    rng = np.random.default_rng(2)
    values = np.tile(rng.normal(size=96), 12) + 0.05 * rng.normal(size=96 * 12)
    assert seasons_of(values) == (96,)
    assert np.nanstd(tuned(values, horizon=5).errors) < 0.1


def test_seasons_are_found_under_noise_and_within_each_other():
    rng, t = np.random.default_rng(2), np.arange(1500)
    noise = rng.normal(size=1500)
    assert seasons_of(noise) == seasons_of(noise.cumsum()) == ()
    assert seasons_of(noise, usual=7) == (7,)
    assert seasons_of(3 * np.sin(2 * np.pi * t / 100) + noise) == (100,)
    weekdays = t // 24 % 7 < 5
    assert seasons_of((8 + 6 * weekdays) * np.sin(2 * np.pi * t / 24) + noise) == (24, 168)


@pytest.mark.parametrize("horizon", [0, 1, 7])
def test_no_training_target_lies_after_a_validation_step(horizon):
    values = np.random.default_rng(3).normal(size=(100, 2))
    columns = {"a": values[:, 0], "b": values[:, 1]}
    target = tuned(columns, data={"inputs": "a", "target": "b"}, horizon=horizon).target
    training, validation = target.training, target.validation
    assert training[0].nonzero()[0].max() + horizon == validation[0].argmax() - 1


def test_the_share_follows_the_evidence():
    error, other, quiet = *np.random.default_rng(4).normal(size=(2, 400)), np.zeros(400)
    assert circuit_share(error, error + 0.1 * other, quiet, 1) == 1
    assert circuit_share(error, other, quiet, 1) < 0.1
    assert circuit_share(error, error, quiet + 1, 1) == pytest.approx(0.5, abs=0.1)
    few = circuit_share(error[:5], error[:5] + other[:5], quiet[:5], 1)
    assert few < circuit_share(error, error + other, quiet, 1)


@pytest.mark.parametrize("count", [8, 30, 2000])
@pytest.mark.parametrize("draw", ["normal", "laplace", "standard_cauchy"])
def test_the_radius_holds_a_new_error(count, draw):
    errors = getattr(np.random.default_rng(5), draw)(size=(300, count + 20))
    held = np.mean([np.abs(row[count:]) <= conformal_radius(row[:count], 0.9) for row in errors])
    assert 0.89 < held < (0.93 if count > 1000 else 0.99)


@pytest.mark.parametrize(("lead", "known_at"), [(0, 11), (1, 11), (3, 13)])
def test_an_error_widens_intervals_only_once_it_is_known(lead, known_at):
    predicted, info = np.ones(20), np.zeros(20, STEP_INFO)
    predicted[10], info["spread"], info["settled"], info["clock"] = 5, 1, True, range(20)
    factors, _ = Volatility.start(lead, 1.0).advance(predicted, info)
    assert np.flatnonzero(factors[:, 0] > 1 + 1e-9)[0] == known_at
