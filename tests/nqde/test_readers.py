"""``.ts`` files and long tables."""

import gzip

import numpy as np
import pandas as pd
import pytest

from twiqrnn.data.case_files import read_cases
from twiqrnn.data.case_files.long_tables import CaseLayout
from twiqrnn.data.spirals import spirals
from twiqrnn.errors import InputError

NAN = np.nan
TS = "# A comment\n@classLabel true Banana b\n@data\n1,2,?:-4,5e-1,6:Banana\n7:8:b\n"
TABLE = "case,time,x,y,label\nA,0,1,-4,Banana\nA,1,2,0.5,Banana\nA,3,,6,Banana\nB,5,7,8,b\n"
VALUES = [[[1, 2, NAN], [-4, 0.5, 6]], [[7], [8]]]


@pytest.fixture
def read(tmp_path):
    def read(text, name="cases.csv", **layout):
        (tmp_path / name).write_bytes(text.encode())
        return read_cases(tmp_path / name, CaseLayout(**layout))

    return read


def check(found, times):
    assert found.labels.tolist() == ["Banana", "b"]
    for case, values in zip(found.cases, VALUES, strict=True):
        np.testing.assert_array_equal(case.values, values)
    clock = found.cases[0].times
    assert (None if clock is None else (clock - clock[0]).tolist()) == times


@pytest.mark.parametrize(
    "text",
    [
        TS,
        "\ufeff" + TS.replace("\n", "\r\n"),
        TS.replace("\n", "\n\n"),
        TS.replace("@data", "@DATA").replace("?", "NaN").replace(",", ", ").replace(":", " : "),
    ],
)
def test_a_ts_file_keeps_its_values_and_the_spelling_of_its_labels(read, text):
    check(read(text, "toy.TS"), None)


@pytest.mark.parametrize("stamp", ["{}", "2024-01-01 10:00:0{}"])
def test_timestamped_channels_keep_signs_whole_numbers_and_their_own_times(read, stamp):
    rows = "({0},1),({1},2):({0},-4),({1},5e-1),({2},6):Banana\n({0},7):({0},8):b"
    text = "@timeStamps true\n@data\n" + rows.format(*map(stamp.format, (0, 1, 3)))
    check(read(text, "toy.ts"), [0, 1, 3])


def test_a_ts_file_without_labels(read):
    found = read("@classLabel false\n@data\n1,2:3,4\n", "new.ts")
    assert found.labels.tolist() == [""]
    assert found.cases[0].values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TS.replace("7:8", ":"), "case 1 is empty"),
        (TS.replace("7:8", "?:?"), "case 1 is empty"),
        (TS.replace("7:8", "7"), "case 1 has 1 channels, and case 0 has 2"),
        (TS.replace("7:8", "7:8,9"), "case 1 has channels of unequal length"),
        (TS.replace("7:8", "7:eight"), "case 1: .*eight"),
        (TS.replace("7:8:b", "7,8"), "case 1 does not end in `:label`"),
        (TS.replace("@data", ""), "has no cases"),
        ("@targetLabel true\n@data\n1,2:0.5", "regression targets"),
        ("@timeStamps true\n@data\n(1,1),(0,1):a", "case 0 has time running backwards"),
        ("@timeStamps true\n@data\n(1,1),2:a", r"case 0 must hold \(time,value\) pairs"),
        ("@timeStamps true\n@data\n(01/02/2024,1):a", "case 0: .*01/02/2024"),
    ],
)
def test_a_bad_ts_file_names_the_case(read, text, message):
    with pytest.raises(InputError, match=rf"toy\.ts.*{message}"):
        read(text, "toy.ts")


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").replace("0.5", "0,5").replace("\n", "\r\n"),
        "Gestures, week 3\n\n"
        + TABLE.replace("case,time", "Sequence ID,T").replace("label", "CLASS"),
        ",case,time,x,y,label\n0,A,0,1,-4,Banana\n1,B,5,7,8,b\n2,A,1,2,0.5,\n3,A,3,,6,\n",
        "id,date,x,y,class\nA,2024-01-01 00:00:00,1,-4,Banana\nA,2024-01-01 00:00:01,2,0.5,Banana\n"
        "A,2024-01-01 00:00:03,NA,6,Banana\nB,2023-05-01 00:00:00,7,8,b\n",
        "case_id,dim_id,reading_id,value,label\nA,0,0,1,Banana\nA,0,1,2,Banana\nA,1,0,-4,Banana\n"
        "A,1,1,0.5,Banana\nA,1,3,6,Banana\nB,1,0,8,b\nB,0,0,7,b\n",
    ],
)
def test_a_long_table_as_people_save_it(read, text):
    check(read(text), [0, 1, 3])


def test_columns_can_be_named_and_rows_sorted(read):
    text = (
        "who,when,y,x,z,kind\nA,3,6,,0,Banana\nA,0,-4,1,0,Banana\nA,1,0.5,2,0,Banana\nB,5,8,7,0,b\n"
    )
    layout = {"case": "WHO", "time": "when", "label": "kind", "columns": ["x", "y"]}
    found = read(text, sort=True, **layout)
    check(found, [0, 1, 3])
    assert "Columns not used: 'z'." in found.notes


def test_a_second_file_is_read_in_the_channel_order_of_the_first():
    rows = {"case": "A", "sensor": ["u", "v"], "value": [1, 2], "label": "a"}
    first = read_cases(pd.DataFrame(rows))
    second = read_cases(pd.DataFrame(rows).drop(columns="label")[::-1], first.layout)
    assert second.cases[0].values.tolist() == [[1], [2]]
    assert second.labels.tolist() == [""]
    with pytest.raises(InputError, match="must name the channels 'u', 'v', and differs in 'w'"):
        read_cases(pd.DataFrame(rows | {"sensor": ["u", "w"]}), first.layout)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("A,3", "A,0.5"), "line 4: 'A' in column 'case' has time running backwards"),
        (TABLE.replace("7,8", ","), "case B is empty"),
        (TABLE.replace("6,Banana", "6,b"), "line 4: 'b' .* is its case's second label"),
        (TABLE.replace("8,b", "8,banana"), "'Banana' and 'banana' differ only in letter case"),
        (TABLE.replace("B,5", ",5"), "line 5: '' in column 'case' is empty"),
        (TABLE.replace("case", "who"), "no column that tells the cases apart"),
        (TABLE.replace("0.5", "half"), "line 3: 'half' in column 'y'"),
        ("case,t,axis,v\nA,0,x,1\nA,0,y,2\nA,1,x,3\nA,1,y,4\n", "line 3: 'A' .* repeats a time"),
    ],
)
def test_a_bad_table_names_the_line_and_the_case(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("separator", ["\t", ",", "  ", ", "])
@pytest.mark.parametrize("form", ["%g", "%16.7e"])
def test_ucr_text_has_a_case_on_each_line_after_its_label(tmp_path, separator, form):
    values = np.random.default_rng(0).normal(size=(4, 3_000)).round(3)
    values[0, 10:], values[1, 1] = NAN, NAN
    np.savetxt(tmp_path / "Set_TRAIN", np.c_[[1, -1, 1, 2], values], form, separator)
    found = read_cases(tmp_path / "Set_TRAIN")
    assert found.labels.tolist() == ["1", "-1", "1", "2"]
    for case, expected in zip(found.cases, [values[0, :10], *values[1:]], strict=True):
        np.testing.assert_array_equal(case.values, [expected])


LONG = "".join(f"{case},{t},0.{t}7,{case % 2}\n" for case in range(4) for t in range(5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,0.1,0.7,1\n0.2,0.4,0.3,2\n", "the first column holds fractions"),
        ("label,0,1,2\na,0.1,0.7,1\na,0.4,0.3,2\n", "the first line counts up"),
        ("label,0.1,0.2,0.3\na,0.1,0.7,1\n", "the first line counts up"),
        ("a,0,1.5,walk\na,1,0.5,walk\n", "set `case` to one of 'column 1'"),
        (LONG, "the second column counts up"),
        ("a,0.1,0.7,1\nb,0.4,oops,2\n", "case 1: .*oops"),
    ],
)
def test_other_text_with_no_header_is_not_taken_for_ucr(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_long_table_with_no_header_has_its_columns_named(read):
    found = read(LONG, case="column 1", time="column 2", label="column 4")
    assert [case.values.shape for case in found.cases] == [(1, 5)] * 4


def test_a_ts_file_is_decoded_and_unpacked_as_a_table_is(tmp_path):
    (tmp_path / "toy.ts.gz").write_bytes(gzip.compress(TS.replace("?", "-9").encode("utf-16")))
    found = read_cases(tmp_path / "toy.ts.gz", CaseLayout(missing=-9))
    check(found, None)
    assert "utf_16" in found.notes[0]


def test_the_spirals_are_the_papers():
    points, times, labels = spirals(noise=0, seed=0)
    assert points.shape == (128, 100, 2)
    assert labels.sum() == 64
    z = points @ [1, 1j]
    np.testing.assert_allclose(np.abs(z) * (1 + times / 2), 1)
    turned = np.angle(z[:, 1:] / z[:, :-1]).sum(axis=1)
    np.testing.assert_allclose(turned, 4 * np.pi * (1 - 2 * labels))
