"""Causality, streaming, forecasts past the end, shots and the model file."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twiqrnn import QRNN, InputError
from twiqrnn.data import load_example
from twiqrnn.forecasting import load, stepping

OUTPUTS = ["prediction", "lower", "upper"]


@given(cut=st.integers(1, 300), seed=st.integers(0, 2**30))
def test_later_rows_never_change_an_earlier_prediction(rough_fit, rough, cut, seed):
    rng, later = np.random.default_rng(seed), rough[cut:].copy()
    for name in ("level", "wind"):
        values = rng.normal(size=len(later)) * 10.0 ** rng.integers(-2, 6)
        later[name] = np.where(rng.random(len(later)) < 0.3, np.nan, values)
    later["when"] += pd.to_timedelta(np.cumsum(rng.integers(0, 300, len(later))), "min")
    changed = rough_fit.model.predict(pd.concat([rough[:cut], later])).frame[OUTPUTS]
    np.testing.assert_allclose(changed[:cut], rough_fit.frame[OUTPUTS][:cut], rtol=0, atol=1e-9)
    assert np.isfinite(changed.to_numpy()).all()


@settings(max_examples=8)
@given(cuts=st.sets(st.integers(2, 305), max_size=4))
def test_a_stream_gives_the_numbers_of_one_call(rough_fit, rough, cuts):
    edges, stream = sorted({0, 1, 21, 22, *cuts, len(rough)}), rough_fit.model.stream()
    parts = [stream.update(rough[a:b]) for a, b in pairwise(edges)]
    np.testing.assert_allclose(pd.concat(parts)[OUTPUTS], rough_fit.frame[OUTPUTS], atol=1e-9)
    pd.testing.assert_frame_equal(stream.forecast(), rough_fit.future)


def test_a_long_series_is_read_in_stretches_with_the_same_result(rough_fit, rough, monkeypatch):
    monkeypatch.setattr(stepping, "CHUNK", 50)
    frame = rough_fit.model.predict(rough).frame
    np.testing.assert_allclose(frame[OUTPUTS], rough_fit.frame[OUTPUTS], atol=1e-9)


def test_a_stream_refuses_old_rows_and_carries_on(rough_fit, rough):
    stream = rough_fit.model.stream()
    stream.update(rough[:100])
    with pytest.raises(InputError, match="must come after"):
        stream.update(rough[99:])
    np.testing.assert_allclose(stream.update(rough[100:])[OUTPUTS], rough_fit.frame[OUTPUTS][100:])


def test_the_forecast_has_future_times_and_starts_with_the_last_prediction(rough_fit, rough):
    future = rough_fit.model.forecast(rough, 3)
    assert list(future["when"]) == list(rough["when"].iloc[-1] + pd.to_timedelta([1, 2, 3], "h"))
    with pytest.raises(InputError, match="ahead=4"):
        rough_fit.model.forecast(rough, 4)


def test_each_lead_forecasts_its_own_step(quick_fit):
    wave = np.sin(np.arange(212) / 3)
    fitted = quick_fit(wave[:200], ahead=12, test_fraction=0)
    np.testing.assert_allclose(fitted.future["prediction"], wave[200:], atol=1e-3)
    assert list(fitted.future["row"]) == list(range(200, 212))
    np.testing.assert_allclose(fitted.future[OUTPUTS][:1], fitted.frame[OUTPUTS][-1:])


def test_intervals_widen_with_the_lead_as_a_random_walk_does(quick_fit):
    future = quick_fit(np.random.default_rng(0).normal(size=3000).cumsum(), ahead=9).future
    widths = (future["upper"] - future["lower"]).to_numpy()
    assert widths[8] / widths[0] == pytest.approx(3, rel=0.25)


def test_values_far_outside_the_training_range_pass_to_the_classical_parts(chaos_fit, logistic):
    result = chaos_fit.model.predict(1e6 * logistic(100))
    assert result.frame["prediction"].std() > 1e4
    assert result.report.scores["model"].nmse < result.report.scores["ar"].nmse
    assert any("outside the training range: 99" in note for note in result.report.notes)


def test_stderr_is_the_shot_noise_and_keeps_the_interval_at_its_level(chaos_fit, logistic):
    exact, frame = chaos_fit.frame, chaos_fit.model.predict(logistic(300), shots=500, seed=0).frame
    assert ((frame["prediction"] - exact["prediction"]) / frame["stderr"]).std() == pytest.approx(
        1, abs=0.2
    )
    assert 0.85 < frame["actual"].between(frame["lower"], frame["upper"]).mean() < 0.97
    assert (exact["stderr"] == 0).all()


def test_rows_on_an_independent_simulator_match_the_exact_ones(chaos_fit, logistic):
    result = chaos_fit.model.predict(logistic(300), "-4:", "default.mixed")
    predicted = result.frame["prediction"]
    assert predicted[:-4].isna().all()
    np.testing.assert_allclose(predicted[-4:], chaos_fit.frame["prediction"][-4:], atol=2e-3)
    assert set(result.report.scores) == {"model", "exact", "persistence", "seasonal_naive", "ar"}


def test_test_rows_are_told_by_time(rough_fit, rough):
    result = rough_fit.model.predict(rough[100:], "test")
    wanted = rough_fit.frame["split"][100:] == "test"
    assert list(result.frame["prediction"].notna()) == list(wanted)
    with pytest.raises(InputError, match="no test rows"):
        rough_fit.model.predict(rough[:100], "test")


@pytest.mark.parametrize("rows", ["5-9", "900:", "1:2:3", 7])
def test_a_bad_range_is_refused(chaos_fit, logistic, rows):
    with pytest.raises(InputError, match="rows"):
        chaos_fit.model.predict(logistic(50), rows)


def test_another_sampling_rate_is_noted(rough_fit, rough):
    notes = rough_fit.model.predict(rough[::5]).report.notes
    assert any("5 times as far apart" in note for note in notes)


def test_the_model_file_holds_everything(rough_fit, rough, tmp_path):
    rough_fit.model.save(path := tmp_path / "model.json")
    np.testing.assert_array_equal(
        load(path).predict(rough).frame[OUTPUTS], rough_fit.frame[OUTPUTS]
    )
    assert QRNN.load(path).to_dict() == rough_fit.model.network.to_dict()


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d["forecast"].pop("scaling"),
        lambda d: d["forecast"]["blend"].update(share=2),
        lambda d: d["forecast"]["blend"]["ar"]["weights"][0].pop(),
        lambda d: d["forecast"]["blend"]["ar"]["lags"].append(1),
        lambda d: d["forecast"]["encoding"].update(columns=[5, 6]),
        lambda d: d["forecast"]["ahead"][0]["head"].pop(),
        lambda d: d["forecast"].update(fitted_until={"": "some day"}),
        lambda d: d["qrnn"]["theta"].pop(),
        lambda d: d.update(forcast=d.pop("forecast")),
    ],
)
def test_a_damaged_model_is_refused(rough_fit, tmp_path, damage):
    rough_fit.model.save(path := tmp_path / "model.json")
    damage(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="is damaged"):
        load(path)


def test_names_stay_text_in_notebooks_plots_and_spreadsheets(quick_fit, logistic, tmp_path):
    name = r"=<img src=x>$\nope$"
    table = {name: logistic(80), "@t": np.arange(80)}
    fitted = quick_fit(table, data={"inputs": name, "time": "@t"}, ahead=1)
    for shown in fitted, fitted.model, fitted.model.predict(table):
        assert "<img" not in shown._repr_html_()
        assert "&lt;img" in shown._repr_html_()
    fitted.write(tmp_path)
    assert (tmp_path / "predictions.csv").read_text().startswith("'@t,")


def test_a_file_of_format_version_1_still_gives_its_numbers():
    model, table = load(Path(__file__).with_name("model_v1.json")), load_example("co2")[:120]
    found = model.predict(table).frame[["prediction", "upper"]].to_numpy()[[10, -1]].ravel()
    assert found == pytest.approx([317.936642, 318.869606, 318.249619, 319.130824], abs=1e-6)
    assert list(model.forecast(table)["prediction"]) == pytest.approx(
        [318.249619, 318.384511], abs=1e-6
    )


def test_a_chips_bias_is_named_and_shot_noise_is_not(quick_fit):
    wave = np.sin(np.arange(200) / 2)
    model = quick_fit(wave, iterations=20, linear=False).model
    for device, biased in [("exact", False), ("fake_manila", True)]:
        report = model.predict(wave, "-30:", device, shots=50_000, seed=0).report
        assert ("`twiqrnn adapt`" in " ".join(report.notes)) == biased


def test_an_input_that_is_left_out_is_named(quick_fit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"v": np.sin(np.arange(300) / 2), "junk": rng.normal(size=300)})
    table["v"] += rng.normal(0, 0.1, 300)
    model = quick_fit(table, data={"inputs": ["v", "junk"]}, candidates=4, iterations=20).model
    other = table.assign(junk=table["junk"][::-1].to_numpy())
    unread = (
        model.predict(table).frame["prediction"].equals(model.predict(other).frame["prediction"])
    )
    assert ("junk: no help" in str(model.predict(table).report)) == unread


def test_a_setting_that_the_source_cannot_use_is_refused(rough_fit, rough):
    with pytest.raises(InputError, match=r"data\.sheet cannot be used"):
        rough_fit.model.read(rough, sheet="Data")


def test_predicting_imports_nothing_that_only_fitting_needs(rough_fit, rough, tmp_path):
    rough_fit.model.save(tmp_path / "model.json")
    rough.to_csv(tmp_path / "data.csv", index=False)
    script = (
        "import atexit, sys; from twiqrnn.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    arguments = "predict", tmp_path, tmp_path / "data.csv", "--out", tmp_path / "out.csv"
    loaded = set(
        subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
    )
    assert "twiqrnn.forecasting.stepping" in loaded
    unwanted = {
        "twiqrnn.forecasting.fitting",
        "twiqrnn.training",
        "sklearn",
        "joblib",
        "scipy.signal",
    }
    assert not loaded & unwanted
