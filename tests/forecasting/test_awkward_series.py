"""Ordinary awkward series, each of which once gave a confident wrong number."""

import numpy as np
import pandas as pd
import pytest

from twiqrnn import InputError
from twiqrnn.data import load_example
from twiqrnn.forecasting import ForecastWarning, load

T = np.arange(412)
NOISE = np.random.default_rng(0).normal(size=412)
CYCLE = 50 + 10 * np.sin(np.pi * T / 6)
WAVE = (CYCLE + NOISE)[:400]
OUTPUTS = ["prediction", "lower", "upper"]
pytestmark = pytest.mark.filterwarnings("ignore::twiqrnn.forecasting.ForecastWarning")


@pytest.fixture(scope="module")
def fit(quick_fit):
    return lambda source, **settings: quick_fit(source, **{"ahead": 12} | settings)


@pytest.fixture(scope="module")
def daily(fit):
    table = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=400), "y": WAVE})
    return table, fit(table).model


def held(frame, actual):
    return np.mean((frame["lower"].to_numpy() <= actual) & (actual <= frame["upper"].to_numpy()))


def test_blank_rows_are_forecast_at_their_true_lead(fit):
    table = load_example("elnino")
    model, shares = fit(table).model, []
    for end in range(600, 732, 7):
        blanked = table[:end].copy()
        blanked.iloc[-12:, -1] = np.nan
        rows = model.predict(blanked).frame[OUTPUTS][-13:-1]
        np.testing.assert_allclose(rows[1:], model.forecast(table[: end - 12])[OUTPUTS][1:])
        shares.append(held(rows, table.iloc[end - 12 : end, -1].to_numpy()))
    assert np.mean(shares) > 0.85


def test_a_forecast_after_more_blank_rows_than_leads_keeps_the_season(fit):
    future = fit(np.where(T < 370, CYCLE + NOISE, np.nan)[:400]).future
    np.testing.assert_allclose(future["prediction"], CYCLE[400:], atol=1.5)
    assert held(future, (CYCLE + NOISE)[400:]) > 0.9


def test_a_mapping_with_no_inputs_left_is_not_sure_of_itself(fit):
    table = pd.DataFrame({"u": NOISE, "y": 2 * NOISE})
    model = fit(table, horizon=0, ahead=0, data={"target": "y"}).model
    frame = model.predict(table.assign(u=np.where(T < 300, NOISE, np.nan))).frame
    assert held(frame[300:], table["y"][300:]) > 0.7


@pytest.mark.parametrize("sizes", [np.geomspace(1, 1000, 6), np.full(6, 500.0)])
def test_a_new_series_is_scaled_by_its_own_past(fit, sizes):
    parts = [
        {"id": f"s{k}", "t": T[:60], "y": s * WAVE[60 * k :][:60]} for k, s in enumerate(sizes)
    ]
    model = fit(pd.concat(map(pd.DataFrame, parts))).model
    values = np.random.default_rng(1).uniform(8, 12, 40)
    future = model.forecast({"id": ["new"] * 40, "t": T[:40], "y": values})
    assert future["prediction"].between(7.5, 12.5).all()
    assert held(future, np.random.default_rng(2).uniform(8, 12, 12)) > 0.8


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_the_same_series_in_other_units_is_forecast_in_those(daily, size):
    future = daily[1].forecast(size * WAVE)
    np.testing.assert_allclose(future["prediction"] / size, CYCLE[400:], atol=1.5)


@pytest.mark.parametrize("rows", [2, 12, 20])
def test_a_short_history_has_a_note_and_wide_intervals(daily, rows):
    table, model = daily
    starts = range(0, 300, 23)
    shares = [held(model.forecast(table[s : s + rows]), WAVE[s + rows :][:12]) for s in starts]
    assert np.mean(shares) > 0.8
    with pytest.warns(ForecastWarning, match="start the data earlier"):
        assert "start the data earlier" in str(model.forecast(table[:12]).attrs["notes"])


def test_ahead_prints_the_notes_and_refuses_another_pace(daily, command, tmp_path):
    table, model = daily
    model.save(tmp_path / "model.json")
    line = "predict", tmp_path, tmp_path / "rows.csv", "--out", tmp_path / "out.csv", "--ahead", 3
    table[:12].to_csv(tmp_path / "rows.csv", index=False)
    assert "start the data earlier" in command(*line)[1]
    table[::7].to_csv(tmp_path / "rows.csv", index=False)
    assert "much further apart than the 1 day" in command(*line)[1]
    with pytest.raises(InputError, match="much closer"):
        model.forecast(table.assign(date=pd.date_range("2024-01-01", periods=400, freq="h")))


@pytest.mark.parametrize(
    "values",
    [
        100 + np.cumsum(NOISE * (np.random.default_rng(3).random(412) < 0.05)),
        np.where((T > 250) & (T < 330), WAVE[250], CYCLE + NOISE),
        10 * 1.02**T * (1 + 0.02 * NOISE),
        10 * 1.08**T * (1 + 0.02 * NOISE),
        NOISE * np.where(T > 300, 4, 1),
    ],
    ids=["seldom changes", "stuck in validation", "2% growth", "8% growth", "wilder"],
)
def test_intervals_keep_their_level(fit, values):
    fitted = fit(values)
    assert fitted.report.coverage > 0.83
    assert (fitted.frame["lower"] < fitted.frame["upper"]).all()
    assert (fitted.future["lower"] < fitted.future["upper"]).all()


@pytest.mark.parametrize("values", [T % 40, T // 25 % 2, T > 150], ids=["saw", "square", "step"])
def test_a_perfect_fit_does_not_blow_up_the_intervals(fit, values):
    future = fit(1.0 * values).future
    assert (future["upper"] - future["lower"]).max() < 20 * values.max()


def test_values_in_every_third_row_only_are_forecast(fit):
    fitted = fit(np.where(T % 3, np.nan, np.sin(T / 9) + 0.01 * NOISE))
    assert fitted.report.scores["model"].nmse < 0.01
    assert fitted.report.coverage > 0.8
    np.testing.assert_allclose(
        fitted.future["prediction"], np.sin(np.arange(412, 424) / 9), atol=0.05
    )


def test_brief_series_are_fitted_and_an_empty_one_gets_no_forecast(fit):
    values = np.repeat(np.geomspace(1, 1000, 40), 9) * (10 + NOISE[:360])
    values[:9] = np.nan
    future = fit({"id": np.repeat(T[:40], 9), "t": T[:360] % 9, "y": values}, ahead=1).future
    assert future["prediction"].isna().tolist() == [True] + [False] * 39
    np.testing.assert_allclose(future["prediction"][1:], 10 * np.geomspace(1, 1000, 40)[1:], 0.3)


@pytest.mark.parametrize("blank", [False, True])
def test_an_outage_before_the_last_row_does_no_harm(fit, daily, blank):
    table, gone = daily[0], (T[:400] > 393) & (T[:400] < 399)
    future = fit(table.assign(y=table["y"].mask(gone)) if blank else table[~gone]).future
    np.testing.assert_allclose(future["prediction"], CYCLE[400:], atol=2)
    assert held(future, (CYCLE + NOISE)[400:]) > 0.8


def test_a_prediction_before_absent_rows_is_about_the_time_that_it_names(daily):
    table, model = daily
    row = model.predict(table.drop(range(388, 393))).frame.iloc[387]
    assert row["target_time"] == table["date"][388]
    assert row["prediction"] == pytest.approx(CYCLE[388], abs=1)
    assert np.isnan(row["actual"])


def test_the_day_after_a_holiday_is_the_next_trading_day(fit):
    days = pd.bdate_range("2023-01-02", periods=101).delete(90)
    frame = fit({"date": days, "y": NOISE[:100].cumsum()}).frame
    assert frame["target_time"][89] == days[90]


@pytest.fixture(scope="module")
def led():
    """The input ``x`` tells the target five rows before."""
    return pd.DataFrame({"y": 3 * np.roll(NOISE, 5) + 0.1 * NOISE[::-1], "x": NOISE})


def test_a_blank_input_widens_the_leads_that_need_it(fit, led):
    table = led[:400].assign(x=led["x"].mask(T == 397))
    future = fit(table, data={"inputs": ["y", "x"]}, horizon=5).future
    widths = (future["upper"] - future["lower"]).to_numpy()
    assert widths[[0, 1, 3, 4]].max() < 1 < 6 < widths[2] < 20


def test_a_horizon_between_two_steps_is_not_taken_for_a_lead(fit):
    table = {"time": pd.date_range("2024-01-01", periods=400, freq="h"), "y": WAVE}
    np.testing.assert_allclose(
        fit(table, horizon="90min").future["prediction"], CYCLE[400:], atol=1
    )


def test_the_intervals_after_a_closure_cover_the_reopening(fit):
    assert held(fit(np.where(T[:400] < 398, WAVE, 0)).future, CYCLE[400:]) == 1


def test_the_intervals_of_a_frozen_sensor_cover_it_and_its_recovery(fit):
    future = fit(np.where(T[:400] < 380, WAVE, 43)).future
    assert (future["prediction"] == 43).all()
    assert held(future, CYCLE[400:]) == 1


def test_a_falling_ball_passes_zero(fit):
    height = 5 - 4.9 * (T[:112] / 100) ** 2 + 0.005 * NOISE[:112]
    assert fit(height[:100]).future["prediction"].iloc[-1] == pytest.approx(height[-1], abs=0.1)
    assert fit(height[:100], never_negative=True).future["prediction"].iloc[-1] == 0


def test_growth_that_slows_is_not_carried_on_as_it_was(fit):
    values = 1000 / (1 + np.exp(-(T[:72] - 57.6) / 2.88)) * np.exp(0.02 * NOISE[:72])
    future = fit(values[:60]).future
    assert future["prediction"].max() < 3 * values[-1]
    assert (future["upper"] < 10.1 * future["prediction"]).all()
    assert held(future, values[60:]) > 0.8


def test_the_future_follows_a_new_level(fit):
    future = fit(WAVE + 100 * (T[:400] > 350)).future
    np.testing.assert_allclose(future["prediction"], CYCLE[400:] + 100, atol=1.5)


def test_the_future_is_fitted_on_the_test_rows_too(fit, tmp_path):
    """The rule changes in the test rows, to one that smoothing cannot follow."""
    values = np.where(T < 220, NOISE, 3 * np.sin(T * 2.3))
    fitted = fit(values[:400], test_fraction=0.5)
    np.testing.assert_allclose(fitted.future["prediction"][:3], values[400:403], atol=1.5)
    assert fitted.report.scores["model"].nmse > 0.5
    fitted.write(tmp_path)
    pd.testing.assert_frame_equal(load(tmp_path).forecast(values[:400]), fitted.future)


@pytest.mark.parametrize("size", [5000, -200, 150])
@pytest.mark.parametrize("row", [30, 300, 394, 398])
def test_one_spike_changes_little(fit, daily, row, size):
    fitted = fit(np.where(T[:400] == row, size, WAVE))
    np.testing.assert_allclose(fitted.future[OUTPUTS], daily[1].forecast(daily[0])[OUTPUTS], atol=1)
    assert "Rows that jump" in str(fitted.report.notes)


@pytest.mark.parametrize("column", ["u", "y"])
def test_one_wild_cell_does_not_spoil_a_mapping(fit, column):
    table = pd.DataFrame({"u": NOISE, "y": 2 * NOISE + 0.1 * NOISE[::-1]})
    table.loc[100, column] = 1e4
    assert fit(table, horizon=0, ahead=0, data={"target": "y"}).report.scores["model"].nmse < 0.02


def test_spikes_that_can_be_foreseen_are_kept(fit):
    values = 40 * (T % 25 == 5) + NOISE
    assert fit(values[:400]).future["prediction"][5] == pytest.approx(40, abs=4)


def test_counts_are_never_negative_and_other_values_may_be(fit):
    counts = np.random.default_rng(4).poisson(np.where(T % 7 == 6, 0.05, 30))
    fitted = fit(counts)
    noisy = fitted.model.predict(counts, "-50:", shots=5, seed=0).frame
    assert min(frame[OUTPUTS].min().min() for frame in (fitted.frame, fitted.future, noisy)) == 0
    assert fitted.model.forecast(counts - 50)["prediction"].max() < -10


def test_a_series_indexed_by_year_is_forecast_for_the_next_years(fit):
    future = fit(pd.Series(WAVE[:60], range(1961, 2021)), ahead=2).future
    assert future.iloc[:, 0].tolist() == [2021, 2022]


def test_a_model_fitted_on_a_slice_reads_the_whole_table_and_new_rows(fit):
    table = pd.DataFrame({"y": WAVE})
    model = fit(table[100:]).model
    assert model.predict(table, "test").report.rows == 59
    stream = model.stream()
    parts = [stream.update(part) for part in (table[:300], table[300:301], {"y": WAVE[301:]})]
    np.testing.assert_allclose(pd.concat(parts)[OUTPUTS], model.predict(table).frame[OUTPUTS])


def test_leads_have_no_dates_in_an_unknown_calendar(fit, tmp_path):
    days = pd.date_range("2023-01-01", periods=300)[np.arange(300) % 6 < 4]
    fitted = fit({"date": days, "y": WAVE[:200]})
    assert fitted.future["date"].isna().all()
    fitted.write(tmp_path)
    assert pd.read_csv(tmp_path / "future.csv")["lead"].tolist() == list(range(1, 13))


def test_without_the_circuit_is_the_model_with_no_share(fit):
    fitted = fit(WAVE, linear=True)
    model, scores = fitted.model, fitted.report.scores
    blend = model.recipe.blend.model_copy(update={"share": 0})
    model.recipe = model.recipe.model_copy(update={"blend": blend})
    ablated = model.predict(WAVE, "test").report.scores["model"].rmse
    assert scores["no_circuit"].rmse == pytest.approx(ablated)
    assert len({scores[key].rmse for key in ("model", "no_circuit", "ar")}) == 3


def test_the_report_has_seasonal_naive_and_the_error_by_lead(daily):
    table, model = daily
    report = model.predict(table, "380:").report
    assert report.scores["seasonal_naive"].mae == pytest.approx(
        np.abs(WAVE[381:] - WAVE[369:388]).mean()
    )
    five = report.leads[4]
    forecasts = [model.forecast(table[: row + 1])["prediction"][4] for row in range(380, 395)]
    expected = {"model": forecasts, "persistence": WAVE[380:395], "seasonal_naive": WAVE[373:388]}
    for key, values in expected.items():
        assert five.rmse[key] == pytest.approx(np.mean((values - WAVE[385:]) ** 2) ** 0.5)
    assert "12 ahead" in str(report)
