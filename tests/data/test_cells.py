"""Numbers and dates in their spellings, and the CSV writer."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twiqrnn.data import Spelling, read_table, write_csv
from twiqrnn.data.tabular.time_columns import read_times
from twiqrnn.errors import InputError


def column(saved, cells, separator=";", **spelling):
    text = "".join(f'{k}{separator}"{cell}"\n' for k, cell in enumerate(cells))
    return read_table(saved(f"t{separator}x\n{text}"), Spelling(**spelling))


def times(cells, **spelling):
    return read_times(read_table({"date": cells}, Spelling(**spelling)), "date")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "12"], [1234.5, 12]),
        (["1,234.5", "12"], [1234.5, 12]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567.5", "1"], [1234567.5, 1]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["−1.5", "(2.5)", "3.5-", "+.5"], [-1.5, -2.5, -3.5, 0.5]),
        (["1,5E+03", "2e-1"], [1500, 0.2]),
        (["$1,200.50", "-$3.00"], [1200.5, -3]),
        (["5 %", "7,5 %", "n/a"], [5, 7.5, np.nan]),
    ],
)
def test_number_spellings(saved, cells, expected):
    np.testing.assert_array_equal(column(saved, cells).numbers("x"), expected)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["1.234", "2.345"], ";", "ambiguous"),
        (["1,234", "987"], ";", "ambiguous"),
        (["1,234", "987"], ",", "ambiguous"),
        (["1.234", "987"], "\t", "ambiguous"),
        (["1.5", "2.5", "3,5"], ";", "line 4: '3,5' in column 'x' has another decimal mark"),
        (["5%", "0.05"], ",", "'5%' in column 'x' is not a number"),
    ],
)
def test_doubtful_numbers_are_refused(saved, cells, separator, message):
    with pytest.raises(InputError, match=message):
        column(saved, cells, separator).numbers("x")


def test_the_decimal_mark_comes_from_a_setting_the_separator_or_another_column(saved):
    assert column(saved, ["1.234", "5"], decimal=",").numbers("x")[0] == 1234
    assert column(saved, ["1.234", "5"], decimal=".").numbers("x")[0] == 1.234
    assert column(saved, ["1.234", "5"], ",").numbers("x")[0] == 1.234
    assert column(saved, ["1.234", "5.000"], "\t").numbers("x")[0] == 1.234
    assert read_table(saved("x;y\n1.234;0,5\n987;1,5\n")).numbers("x")[0] == 1234


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("31st January 2024", "2024-01-31"),
        ("SEPT 5, 2024 12:05 AM", "2024-09-05 00:05"),
        ("1/13/2024 12:05:01 p.m.", "2024-01-13 12:05:01"),
        ("01.02.2024 13:00:01,25", "2024-02-01 13:00:01.25"),
        ("2024-01-31 24:00", "2024-02-01"),
        ("2024-01-31 01:02:03.123456789", "2024-01-31 01:02:03.123456789"),
        ("2024年1月31日", "2024-01-31"),
        ("Mar 2024", "2024-03-01"),
        ("2024M03", "2024-03-01"),
        ("Q3 2024", "2024-07-01"),
        ("2024-W05", "2024-01-29"),
        ("202403", "2024-03-01"),
        ("2024013112", "2024-01-31 12:00"),
        ("20240131120509", "2024-01-31 12:05:09"),
        ("1706659200", "2024-01-31"),
        ("1706659200500", "2024-01-31 00:00:00.5"),
        ("20240131T010203Z", "2024-01-31 01:02:03+00:00"),
        ("20240131T0102", "2024-01-31 01:02"),
        ("2024-W05-3T01:02", "2024-01-31 01:02"),
        ("T01:02", "1970-01-01 01:02"),
        ("Wed, 31 Jan 2024 10:00:00 -0530", "2024-01-31 10:00-05:30"),
    ],
)
def test_date_spellings(text, expected):
    assert str(times([text])[0]) == str(pd.Timestamp(expected))


def test_day_and_month_are_never_guessed():
    cells = ["01/02/2024", "01/03/2024", "01/04/2024"]
    with pytest.raises(InputError, match=r"ambiguous.*day first or month first.*day_first"):
        times(cells)
    assert list(times(cells, day_first=True).month) == [2, 3, 4]
    assert list(times(cells, day_first=False).day) == [2, 3, 4]
    with pytest.raises(InputError, match="row 3: '01/13/2024'"):
        times(["13/01/2024", "14/01/2024", "01/13/2024"])


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y"])
def test_months_over_a_new_year_are_even_one_way_only(form):
    months = pd.date_range("2020-06-01", periods=9, freq="MS")
    table = read_table({"date": months.strftime(form)})
    assert list(read_times(table, "date")) == list(months)
    assert "evenly spaced" in table.notes[0]


def test_offsets_that_change_with_summer_time_become_utc():
    found = times(["2024-10-27T02:30+02:00", "2024-10-27T02:30+01:00"])
    assert [str(time) for time in found] == [f"2024-10-27 0{h}:30:00+00:00" for h in (0, 1)]
    with pytest.raises(InputError, match="has no time zone"):
        times(["2024-10-27 01:00Z", "2024-10-27 02:00"])


def test_a_month_with_two_digits_is_a_year_only_in_a_run_of_months():
    assert list(times(["Nov-20", "Dec-20", "Jan-21"]).year) == [2020, 2020, 2021]
    with pytest.raises(InputError, match="a day or a year"):
        times(["Jan 30", "Jan 31", "Feb 01", "Feb 02"])


def test_a_number_is_a_date_only_under_a_fitting_name_and_a_mistyped_one_is_named():
    assert read_times(read_table({"time": [200001]}), "time")[0] == 200001
    with pytest.raises(InputError, match=r"row 32: .20240132.* has no valid time"):
        times(list(range(20240101, 20240133)))


def test_unknown_spellings_take_a_format():
    with pytest.raises(InputError, match="date_format"):
        times(["day 32 of 2024"])
    assert times(["day 32 of 2024"], date_format="day %j of %Y")[0] == pd.Timestamp("2024-02-01")
    with pytest.raises(InputError, match="row 1: '2024-02-30'"):
        times(["2024-02-30"])


@given(
    st.lists(st.datetimes(pd.Timestamp("1700"), pd.Timestamp("2200")), min_size=1, max_size=6),
    st.sampled_from(["%d/%m/%Y %H:%M:%S.%f", "%b %d %Y %I:%M:%S.%f %p", "%Y.%m.%d %H:%M:%S,%f"]),
)
def test_any_dates_read_back(dates, form):
    assert list(times([date.strftime(form) for date in dates], day_first=True)) == dates


def test_names_and_labels_stay_text_in_a_spreadsheet(tmp_path):
    labels = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "'=x", "-1", 'a,"b"', "NA"]
    write_csv(pd.DataFrame({"=name": labels, "x": np.arange(8.0) - 2}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    guarded = ["'=name", *("'" + label for label in labels[:5]), *labels[5:]]
    assert [row[0] for row in rows] == guarded
    assert rows[1][1] == "-2"
    assert list(read_table(tmp_path / "out.csv").labels("=name")) == labels


@given(st.lists(st.floats(-1e150, 1e150) | st.just(np.nan), min_size=1, max_size=8))
def test_written_numbers_keep_every_digit(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    write_csv(pd.DataFrame({"t": range(len(values)), "x": values}), path)
    np.testing.assert_array_equal(read_table(path, Spelling(missing=())).numbers("x"), values)


@pytest.mark.parametrize(
    ("time", "text"),
    [
        ("2024-01-31", "2024-01-31"),
        ("2024-01-31 06:00", "2024-01-31 06:00:00"),
        ("2024-01-31 06:00+01:00", "2024-01-31 06:00:00+0100"),
    ],
)
def test_written_times_are_iso(tmp_path, time, text):
    write_csv(pd.DataFrame({"time": [pd.Timestamp(time)], "x": [1.5]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == f"time,x\n{text},1.5\n"
    assert read_times(read_table(tmp_path / "out.csv"), "time")[0] == pd.Timestamp(time)
