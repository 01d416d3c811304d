"""The meaning of rows, columns and times."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twiqrnn.data import Layout, TimeStep, parse_horizon, read_series, typical_step
from twiqrnn.errors import InputError


def at(times, name="time"):
    """A series at these times, and its typical step."""
    (series,) = read_series(pd.DataFrame({name: times, "x": np.sin(range(len(times)))})).series
    return series, typical_step([series])


def stamps(*texts):
    return [pd.Timestamp(text) for text in texts]


PANEL = pd.DataFrame({"day": np.repeat([1, 2, 3, 4], 2), "shop": ["b", "a"] * 4, "x": range(8)})


def test_default_columns():
    frame = pd.DataFrame({"Year": [2001, 2002, 2003], "a": [3, 1, 2], "b": [5, 9, 7]})
    assert read_series(frame[["Year", "a"]]).layout == Layout(
        inputs="a", target="a", time="Year", series="none"
    )
    with pytest.raises(InputError, match=r"several columns of numbers, 'a', 'b'.*--column"):
        read_series(frame)
    assert read_series(frame, Layout(target="B")).layout.inputs == ("b",)
    assert read_series(frame, Layout(target="b")).notes == ["Columns not used: 'a'."]
    both = read_series(frame, Layout(inputs=["b", "a"])).series[0]
    assert both.inputs.tolist() == [[5, 3], [9, 1], [7, 2]]
    assert both.target.tolist() == [5, 9, 7]
    assert read_series({"time": [9.8, 9.6, 9.9]}).layout.inputs == ("time",)


def test_arrays_are_rows_in_order():
    values = np.array([3.0, np.nan, 2.0])
    for source in (values, values[:, None], list(values), pd.Series(values, index=[9, 2, 5])):
        (series,) = read_series(source).series
        np.testing.assert_array_equal(series.target, values)
        assert list(series.time) == [0, 1, 2]
    with pytest.raises(InputError, match=r"shape \(2, 2, 2\)"):
        read_series(np.zeros((2, 2, 2)))


def test_a_missing_target_is_an_error_only_when_needed():
    layout = Layout(inputs="u", target="y")
    with pytest.raises(InputError, match="no column 'y'"):
        read_series({"u": [1, 2]}, layout)
    with pytest.raises(InputError, match="'y' has no values"):
        read_series({"u": [1, 2], "y": [None, None]}, layout)
    assert np.isnan(read_series({"u": [1, 2]}, layout, need_target=False).series[0].target).all()


def test_new_data_may_have_its_time_under_another_name():
    indexed = pd.Series([1.0, 2.0], pd.date_range("2024-01-01", periods=2), name="x")
    data = read_series(indexed, Layout(inputs="x", time="date"), need_target=False)
    assert list(data.series[0].time) == list(indexed.index)
    assert data.notes == ["There is no column 'date': the time is read from 'time'."]


@pytest.mark.parametrize(
    ("columns", "name", "expected"),
    [
        ({"Year": [2023, 2024], "Month": ["Dec", "Jan"]}, "Year+Month", ["2023-12", "2024-01"]),
        ({"year": [2023, 2023], "quarter": [1, 4]}, "year+quarter", ["2023-01", "2023-10"]),
        (
            {"date": ["31.01.2024", "01.02.2024"], "Time": ["23:30", "0:15"]},
            "date+Time",
            ["2024-01-31 23:30", "2024-02-01 00:15"],
        ),
        (
            {"date": ["2024-01-31"] * 2, "hour": [0, 5]},
            "date+hour",
            ["2024-01-31", "2024-01-31 05:00"],
        ),
    ],
)
def test_a_time_in_several_columns(columns, name, expected):
    frame = pd.DataFrame({**columns, "x": [1, 2]})
    data = read_series(frame)
    assert data.layout.time == name
    assert list(read_series(frame, data.layout).series[0].time) == stamps(*expected)


def test_times_of_day_that_pass_midnight_are_not_sorted():
    with pytest.raises(InputError, match=r"row 3.*pass midnight"):
        read_series({"time": ["23:00", "23:30", "00:00"], "x": [1, 2, 3]})


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 6), st.integers(0, 9)), min_size=1))
def test_each_row_maps_to_the_mean_of_its_series_and_time(rows):
    frame = pd.DataFrame(rows, columns=["shop", "t", "x"])
    data = read_series(frame, Layout(inputs="x", time="t", series="shop"))
    expected = frame.groupby(["shop", "t"])["x"].transform("mean")
    np.testing.assert_allclose(data.to_rows([one.target for one in data.series]), expected)
    assert list(data.to_rows([one.time for one in data.series])) == list(frame["t"])
    assert data.keys.to_numpy().tolist() == frame[["shop", "t"]].to_numpy().tolist()
    assert all((np.diff(one.time) > 0).all() for one in data.series)


def test_reordering_and_averaging_are_reported():
    data = read_series({"t": [3, 1, 2, 2, 2, 4], "x": [7, 1, 2, None, 4, 9]})
    assert data.series[0].target.tolist() == [1, 3, 7, 9]
    assert data.notes == [
        "The rows are not in time order: they are read in time order.",
        "Rows that repeat a time and are averaged with it: 2.",
        "Missing values in 'x': 1 of 6 rows.",
    ]


def test_several_series_are_told_apart_and_never_averaged_unasked():
    assert {s.name: s.target.tolist() for s in read_series(PANEL).series} == {
        "b": [0, 2, 4, 6],
        "a": [1, 3, 5, 7],
    }
    for doubtful in (PANEL.drop(columns="shop"), PANEL.assign(shop=[1, 2] * 4)):
        with pytest.raises(InputError, match=r"row 2 repeats a time.*data.series.*data.repeats"):
            read_series(doubtful, Layout(inputs="x"))
    assert read_series(PANEL, Layout(repeats="mean")).series[0].target[0] == 0.5
    by_id = read_series({"series_id": [1, 1, 1, 2, 2, 2], "x": [5, 3, 4, 9, 7, 8]})
    assert [(one.name, list(one.time)) for one in by_id.series] == [(n, [0, 1, 2]) for n in "12"]


SHOPS = pd.DataFrame(
    [(day, shop, kind) for shop in (1, 2) for kind in (7, 8, 9) for day in range(5)],
    columns=["day", "shop", "product"],
).assign(sold=np.arange(30))


@pytest.mark.parametrize("series", [["shop", "product"], "Shop+Product"])
def test_several_columns_tell_series_apart(series):
    data = read_series(SHOPS, Layout(series=series))
    assert data.layout.series == "shop+product"
    assert [one.name for one in data.series] == ["1+7", "1+8", "1+9", "2+7", "2+8", "2+9"]
    assert data.series[4].target.tolist() == [20, 21, 22, 23, 24]
    for again in (SHOPS, data.keys.assign(sold=SHOPS["sold"])):
        assert read_series(again, data.layout).keys.equals(data.keys)


def test_joined_labels_stay_distinct():
    frame = pd.DataFrame({"a": ["x+", "x"], "b": ["y", "+y"], "v": [1, 2]})
    assert len(read_series(frame, Layout(series="a+b")).series) == 2


@pytest.mark.parametrize(
    ("frame", "series", "advice"),
    [
        (SHOPS, "shop", "shop+product"),
        (SHOPS, "none", "shop+product"),
        (SHOPS, None, "shop+product"),
        (SHOPS.rename(columns={"shop": "shop_id"}), None, "shop_id+product"),
        (
            SHOPS.astype({"product": str}).replace({"product": {"7": "a", "8": "b", "9": "c"}}),
            None,
            "product+shop",
        ),
        (SHOPS.iloc[[0, 1, 2, 3, 4, 5, 15, 16, 17, 18, 19]], "shop", "shop+product"),
    ],
)
def test_rows_that_another_column_tells_apart_are_never_averaged(frame, series, advice):
    with pytest.raises(InputError, match=re.escape(f"such as {advice};")):
        read_series(frame, Layout(inputs="sold", series=series))
    assert len(read_series(frame, Layout(inputs="sold", series=advice)).series) > 2


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1961, 1967),
        pd.RangeIndex(0, 30, 5),
        pd.Index([1961, 1962, 1964, 1965, 1969, 1970]),
        pd.Index([1966, 1965, 1964, 1963, 1962, 1961]),
        pd.Index([1961, 1962, 1963, 1964, 1965, 1966], name="Jahr"),
        pd.Index([2, 3, 5, 7, 11, 13], name="shot"),
        pd.Index([0.5, 1, 1.5, 2, 2.5, 3]),
    ],
)
def test_a_numeric_index_is_the_time(index):
    values = pd.Series([3.0, 1, 4, 1, 5, 9], index)
    for source in (values, values.to_frame("x")):
        data = read_series(source)
        assert list(data.series[0].time) == sorted(index)
        assert data.series[0].target.tolist() == values.sort_index().tolist()
        assert list(read_series(source.iloc[4:5], data.layout).series[0].time) == [index[4]]


def test_series_stacked_by_pandas_keep_their_years():
    one = pd.Series([3.0, 1, 4], range(1961, 1964))
    stacked = read_series(pd.concat({"a": one, "b": 2 * one})).series
    assert [(s.name, s.time[-1], s.target[-1]) for s in stacked] == [("a", 1963, 4), ("b", 1963, 8)]


def test_a_leftover_index_is_no_time():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=40)})
    for source in (frame, frame[frame["x"] > 0], frame.sample(frac=1, random_state=0), frame[::-1]):
        data = read_series(source)
        assert data.layout.time == "none"
        assert data.series[0].target.tolist() == source["x"].tolist()
    assert read_series(frame.assign(t=np.arange(40) / 2)[10:]).layout.time == "t"
    panel = frame.assign(id=list("aabab" * 8))[10:]
    assert read_series(panel).layout.time == "none"


def test_an_index_does_not_change_how_a_fitted_layout_reads():
    frame = pd.DataFrame({"x": np.sin(np.arange(40))})
    later = read_series(frame[30:31], read_series(frame).layout, need_target=False)
    assert (later.layout.time, later.notes) == ("none", [])
    by_index = read_series(frame[10:]).layout
    assert read_series(frame, by_index, need_target=False).layout.time == "none"
    with pytest.raises(InputError, match="no column 't'"):
        read_series(frame[30:], Layout(inputs="x", time="t"), need_target=False)


def test_a_label_in_another_case_is_the_same_series_unless_they_share_a_time():
    typed = PANEL.assign(shop=["B", "a", *"bababa"])
    assert [one.name for one in read_series(typed, Layout(series="shop")).series] == ["b", "a"]
    assert [one.name for one in read_series(PANEL.assign(shop=["A", "a"] * 4)).series] == ["A", "a"]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize(
    ("frequency", "named"),
    [
        ("250ms", "0.25 seconds"),
        ("6h", "6 hours"),
        ("D", "1 day"),
        ("B", "1 business day"),
        ("W", "1 week"),
        ("28D", "4 weeks"),
        ("MS", "1 month"),
        ("ME", "1 month"),
        ("QE", "3 months"),
        ("YS", "1 year"),
    ],
)
def test_even_calendars_have_unit_intervals_and_continue_as_pandas_does(frequency, named, zone):
    times = pd.date_range("2023-03-20", periods=60, freq=frequency, tz=zone)
    series, step = at(times[:24])
    assert str(step) == named
    assert (series.intervals(step) == 1).all()
    assert list(series.future(36, step)) == list(times[24:])
    for rows in (0, 3, 30):
        assert list(series.time_ahead(rows, step)) == list(times[rows : 24 + rows])


def test_months_keep_their_day_past_a_short_month():
    series, step = at(stamps("2023-11-30", "2023-12-30", "2024-01-30", "2024-02-29"))
    assert series.intervals(step).tolist() == [1, 1, 1, 1]
    assert list(series.future(2, step)) == stamps("2024-03-30", "2024-04-30")


def test_uneven_sampling_is_measured_in_typical_steps():
    series, step = at([0.0, 0.1, 0.2, 0.3, 0.35, 0.65])
    assert step == TimeStep(amount=0.1, unit="units")
    np.testing.assert_allclose(series.intervals(step), [1, 1, 1, 1, 0.5, 3])
    assert series[:4].intervals(step).tolist() == [1, 1, 1, 1]


def test_a_duration_ahead_skips_no_gap():
    series, step = at(pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 1, 2, 3, 6, 7.1, 8, 9], "h"))
    assert series.ahead(2, step).tolist() == [2, 3, 4, 5, 6, 7, -1, -1]
    horizon = parse_horizon("2h")
    assert series.ahead(horizon, step).tolist() == [2, 3, -1, -1, 6, 7, -1, -1]
    assert series.time_ahead(horizon, step)[-1] == pd.Timestamp("2024-01-01 11:00")
    with pytest.raises(InputError, match="1 hour apart, got 10 minutes"):
        series.ahead(parse_horizon("10min"), step)


@pytest.mark.parametrize(
    ("times", "name", "horizon", "steps"),
    [
        (pd.date_range("2020-01-31", periods=30, freq="ME"), "date", "1y", 12),
        (pd.date_range("2020-01-01", periods=30, freq="B"), "date", "1w", 5),
        (pd.date_range("2020-01-01", periods=30, freq="B"), "date", "2d", 2),
        (pd.date_range("2020-01-01", periods=30, freq="W"), "date", "1mo", 4),
        (range(1700, 1730), "year", "11 years", 11),
        (np.arange(30) / 2, "Time (s)", "3s", 6),
        (np.arange(30) / 2, "t", "2.5 units", 5),
    ],
)
def test_durations_on_even_series_are_rows(times, name, horizon, steps):
    series, step = at(times, name)
    assert series.steps_in(parse_horizon(horizon), step) == steps
    assert series.ahead(parse_horizon(horizon), step).tolist() == series.ahead(steps, step).tolist()


def test_a_duration_needs_times_that_have_a_unit():
    series, step = at([1, 2, 3], "t")
    with pytest.raises(InputError, match="6 hours is for dates"):
        series.steps_in(parse_horizon("6h"), step)


@pytest.mark.parametrize("text", ["-1", "1.5", "soon", "6m", "1.5mo", "", "3 parsecs", "2000000"])
def test_bad_horizons_are_refused(text):
    with pytest.raises(InputError, match="horizon"):
        parse_horizon(text)
