"""A file's own calendar goes on past its end, or else the future has no dates."""

import numpy as np
import pandas as pd
import pytest

from twiqrnn.data import Duration, TimeStep, parse_horizon, read_series, typical_step
from twiqrnn.forecasting import fit, load

RNG = np.random.default_rng(0)
DAYS, HOURS = (
    pd.date_range("2023-01-01", periods=500),
    pd.date_range("2024-03-01", periods=1200, freq="h"),
)
OSLO = pd.date_range("2024-02-01", "2024-04-01 23:00", freq="h", tz="Europe/Oslo")
MONTHS = pd.date_range("1990-01-01", periods=200, freq="MS")
OFFSETS = "BME", "BMS", "SMS", "SME", "SMS-16", "BQE-DEC", "BQS-FEB", "BYE", "WOM-3FRI"
KNOWN = {
    "office hours": HOURS[(HOURS.dayofweek < 5) & (HOURS.hour >= 9) & (HOURS.hour < 17)],
    "lunch break": HOURS[(HOURS.dayofweek < 6) & HOURS.hour.isin([8, 9, 10, 11, 14, 15])],
    "into summer time": OSLO[(OSLO.hour > 8) & (OSLO.hour < 15)],
    "six days": DAYS[DAYS.dayofweek < 6],
    "Sunday to Thursday": DAYS[~DAYS.dayofweek.isin([4, 5])],
    "Monday, Wednesday, Friday": DAYS[DAYS.dayofweek.isin([0, 2, 4])],
    **{offset: pd.date_range("1980-01-01", periods=60, freq=offset) for offset in OFFSETS},
}
UNKNOWN = {
    "four on, two off": DAYS[np.arange(500) % 6 < 4],
    "1st, 11th and 21st": DAYS[DAYS.day.isin([1, 11, 21])],
    "summers": MONTHS[MONTHS.month.isin([5, 6, 7, 8, 9])],
    "at random": DAYS[0] + pd.to_timedelta(np.cumsum(RNG.integers(1, 9000, 200)), "s"),
}


def at(times):
    (series,) = read_series(pd.DataFrame({"when": times, "y": np.sin(range(len(times)))})).series
    return series, typical_step([series])


@pytest.mark.parametrize("name", KNOWN)
def test_a_calendar_goes_on(name):
    series, step = at(KNOWN[name][:-12])
    assert (series.intervals(step) == 1).all()
    assert list(series.future(12, TimeStep(**step.model_dump()))) == list(KNOWN[name][-12:])


@pytest.mark.parametrize("name", ["six days", "office hours"])
def test_holidays_do_not_hide_a_calendar(name):
    times = KNOWN[name]
    series, step = at(times[:-12].delete([20, 21, 75, 140]))
    assert sorted(series.intervals(step))[-4:] == [1, 2, 2, 3]
    assert list(series.future(12, step)) == list(times[-12:])


def test_rows_missing_at_random_make_no_calendar():
    series, step = at(DAYS[:-3][(RNG.random(497) > 0.2) | (np.arange(497) == 496)])
    assert step == TimeStep(amount=86_400, unit="seconds")
    assert list(series.future(3, step)) == list(DAYS[-3:])


@pytest.mark.parametrize("name", UNKNOWN)
def test_an_unknown_calendar_gets_no_dates(name):
    series, step = at(UNKNOWN[name])
    assert series.future(3, step).isna().all()


def test_a_duration_counts_the_calendars_steps():
    series, step = at(KNOWN["office hours"])
    assert [series.steps_in(parse_horizon(text), step) for text in ("2h", "1d", "1w")] == [2, 8, 40]
    assert series.time_ahead(parse_horizon("1d"), step)[0] == pd.Timestamp("2024-03-04 09:00")


def test_a_duration_is_stored_in_the_form_of_a_step():
    short = {"amount": 21_600.0, "unit": "seconds"}
    stored = short | {"calendar": None, "foreseeable": True, "grid": False}
    assert Duration(**short) == Duration(**stored) == parse_horizon("6h")
    assert parse_horizon("6h").model_dump() == TimeStep(**short).model_dump() == stored
    with pytest.raises(ValueError, match="grid"):
        Duration(**stored | {"grid": True})


def test_a_saved_model_keeps_its_calendar(tmp_path):
    times = KNOWN["office hours"]
    table = {"date": times[:-12], "x": np.sin(np.arange(len(times) - 12))}
    settings = {"iterations": 0, "candidates": 1, "horizon": "2h"}
    fit(table, settings, progress=False).model.save(tmp_path / "model.json")
    future = load(tmp_path / "model.json").forecast(table, 12)
    assert list(future["date"]) == list(times[-12:])
