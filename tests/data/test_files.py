"""A file as people save it reads the same as a clean one, or gets a message that says why not."""

import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from twiqrnn.data import Layout, Spelling, example_path, read_series, read_table
from twiqrnn.data.parsing import sources
from twiqrnn.errors import InputError


def european(text):
    return text.replace(",", ";").replace(".", ",")


def each_line(form):
    return lambda text: "".join(form(line) + "\n" for line in text.splitlines())


RESAVES = {
    "semicolons and decimal commas": european,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "windows-1252": lambda text: ("Température °C\n" + text).encode("cp1252"),
    "windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old mac line ends": lambda text: text.replace("\n", "\r"),
    "pipes": lambda text: text.replace(",", " | "),
    "spaces": lambda text: text.replace(",\n", ",NaN\n").replace(",", "   "),
    "separator hint": lambda text: "sep=;\n" + european(text),
    "title": lambda text: "Observations, as published\nExported,2024-01-31\n\n" + text,
    "padded title": lambda text: "Observations;\n;\n" + european(text),
    "comments": lambda text: "# source: NOAA\n" + text.replace("\n", "\n# checked, twice\n", 3),
    "commented header": lambda text: "# " + text,
    "units": lambda text: text.replace("\n", "\n(time),(amount)\n", 1),
    "no unit": lambda text: text.replace("\n", "\n,-\n", 1),
    "bare units": lambda text: text.replace("\n", "\ns,1/m2\n", 1),
    "first row commented out": lambda text: text.replace("\n", "\n#1,5\n", 1),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,\n", 5) + ",\n\n",
    "footer": lambda text: text + "Total,99999\n\nSource: NOAA\n",
    "header again": lambda text: text + text.splitlines()[0],
    "capitals": str.upper,
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separators": each_line(lambda line: line + ",,"),
    "empty first column": each_line(lambda line: "," + line),
    "short rows": lambda text: text.replace(",\n", "\n"),
    "missing marks": lambda text: text.replace(",\n", ",#N/A\n"),
    "no header": lambda text: text.split("\n", 1)[1],
    "newest first": lambda text: "\n".join([text.split()[0], *text.split()[:0:-1]]),
}


def assert_same_series(source, name):
    clean = pd.read_csv(example_path(name))
    (series,) = read_series(source).series
    time = pd.to_datetime(clean["date"]) if name == "co2" else clean["year"]
    assert list(series.time) == list(time)
    np.testing.assert_array_equal(series.target, clean[name])


@pytest.mark.parametrize("name", ["sunspots", "co2"])
@pytest.mark.parametrize("resave", RESAVES)
def test_resaved_examples_read_the_same(saved, name, resave):
    assert_same_series(saved(RESAVES[resave](example_path(name).read_text())), name)


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y",
     "%m/%d/%y", "%d-%b-%y", "%A, %d %B %Y", "%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p"],
)  # fmt: skip
def test_other_date_spellings_read_the_same(tmp_path, form):
    frame = pd.read_csv(example_path("co2"), parse_dates=["date"])
    frame.to_csv(tmp_path / "co2.csv", index=False, date_format=form)
    assert_same_series(tmp_path / "co2.csv", "co2")


def test_workbooks_parquet_and_pandas_read_the_same(tmp_path):
    frame = pd.read_csv(example_path("co2"), parse_dates=["date"])
    with pd.ExcelWriter(tmp_path / "co2.xlsx") as book:
        pd.DataFrame({"About": ["Mauna Loa", 2024]}).to_excel(book, sheet_name="Cover")
        frame.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    frame.set_index("date").to_parquet(tmp_path / "co2.parquet")
    frame.to_csv(tmp_path / "indexed.csv")
    files = [tmp_path / name for name in ("co2.xlsx", "co2.parquet", "indexed.csv")]
    objects = [frame, frame.set_index("date")["co2"], frame.sample(frac=1, random_state=0)]
    for source in [*files, *objects, frame.astype(str), frame.to_dict("list")]:
        assert_same_series(source, "co2")


def test_a_second_sheet_is_named_and_can_be_chosen(tmp_path):
    path = tmp_path / "book.xlsx"
    book = openpyxl.Workbook()
    for sheet, scale in ((book.active, 1.001), (book.create_sheet("Later"), 2.0)):
        for row in [["x"], *([scale * k] for k in range(12))]:
            sheet.append(row)
    book.save(path)
    assert "'Later'" in read_table(path).notes[0]
    assert read_table(path).numbers("x")[1] == 1.001
    assert read_table(path, Spelling(sheet="later")).numbers("x")[1] == 2
    with pytest.raises(InputError, match=r"no sheet 'Data'.*Later"):
        read_table(path, Spelling(sheet="Data"))


def test_the_numbers_of_a_sheet_need_no_decimal_mark(tmp_path):
    pd.DataFrame({"x": [1.234, 987, 5]}).to_excel(tmp_path / "one.xlsx", index=False)
    assert read_series(tmp_path / "one.xlsx").series[0].target.tolist() == [1.234, 987, 5]


def test_skipped_lines_are_reported(saved):
    table = read_table(saved("Title\nt,x\n1,5\n\n2,6\n3,7\n4,8\nTotal,26\n"))
    assert table.notes == [
        "Not data (a title, units, comment or total): lines 1, 8.",
        "Blank, so not counted as rows: line 4.",
    ]
    assert table.where(1).endswith("data.csv, line 5")


def test_one_column_with_decimal_commas_is_not_split(saved):
    table = read_table(saved('level\n1,5\n2\n""\n-0,25\n'))
    np.testing.assert_array_equal(table.numbers("level"), [1.5, 2, np.nan, -0.25])
    assert read_table(saved("level\n1 234.5\n2 000\n")).numbers("level").tolist() == [1234.5, 2000]


def test_an_unnamed_pandas_series_and_quoted_separators(saved):
    assert read_series(saved(",0\n0,5.5\n1,3\n2,4\n")).series[0].target.tolist() == [5.5, 3, 4]
    assert read_table(saved('x,n\n1,"a;1;2;3"\n2,"b;4;5;6"\n')).columns == ["x", "n"]


def test_a_series_called_total_is_no_footer(saved):
    text = "shop,t,x\n" + "".join(f"{shop},{t},{t}\n" for shop in ("A", "Total") for t in range(5))
    assert [len(series) for series in read_series(saved(text)).series] == [5, 5]


def test_names_match_in_any_case_and_stay_distinct(saved):
    table = read_table(saved("Air Temp,x,x,\n1,2,3,4\n5,6,7,8\n"))
    assert table.columns == ["Air Temp", "x (column 2)", "x (column 3)", "column 4"]
    assert table.find("air_temp") == "Air Temp"
    with pytest.raises(InputError, match="no column 'x'; its columns are 'Air Temp'"):
        table.find("x")


def test_a_plain_file_loads_only_what_reads_it(saved):
    path = saved("t,Température °C\n1,2\n2,3\n".encode())
    script = (
        "import sys, pandas; before = set(sys.modules); from twiqrnn.data import "
        "read_series; read_series(sys.argv[1]); print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert "twiqrnn.data.parsing.delimited" in loaded
    unused = ("charset_normalizer", "openpyxl", "scipy", "twiqrnn.storage", "twiqrnn.data.examples")
    assert not [name for name in loaded if name.startswith(unused)]


def test_another_encoding_can_be_named(saved):
    path = saved("год,уровень\n1,2\n2,3\n".encode("cp1251"))
    assert read_table(path, Spelling(encoding="cp1251")).columns == ["год", "уровень"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("t,x\n", "no rows of data"),
        ("t,x\n1,2\n2,oops\n3,4\n4,5\n", "line 3: 'oops' in column 'x' is not a number"),
        ("t,x\n1,oops\n2,3\n3,4\n4,5\n", "line 2: 'oops' in column 'x' is not a number"),
        ("x\nabout 1\n2\n3\n", "line 2: 'about 1' in column 'x' is not a number"),
        ('t,x,note\n1,2,"a\nb"\n2,3,\n3,inf,\n', "line 5: 'inf' in column 'x' is not a finite"),
        ('t,x,note\n1,2,\n2,3,"open\n3,4,\n', "line 3: a quote is left open"),
        ("t,x\n1,2\n2,3,5\n3,4\n", "line 3 has more cells than the 2 of the header"),
        ("t,x\n1,2\n,3\n3,4\n", "line 3: '' in column 't' has no valid time"),
        ("year,x\n2001,\n2002,\n2003,\n", "no column of numbers"),
        ("t,x\n1,2\n2,-999\n3,4\n", "line 3: '-999' in column 'x' looks like a mark"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text, xlsx, Parquet or NumPy file"),
        (b"PK\x03\x04 cut short", "damaged or is not a gzip, Parquet, NumPy or xlsx file"),
        (b"PAR1 cut short", "is damaged"),
        ("," * 2_001 + "\n", "over 2,000 columns"),
    ],
)
def test_bad_files_name_the_cause(saved, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_series(saved(content))


@pytest.mark.parametrize(("missing", "value"), [(-999, np.nan), ([], -999)])
def test_a_placeholder_is_read_as_told(saved, missing, value):
    data = read_series(saved("t,x\n1,2\n2,-999\n3,4\n"), Layout(missing=missing))
    np.testing.assert_array_equal(data.series[0].target, [2, value, 4])


def test_files_over_the_limits_are_refused_unread(tmp_path, monkeypatch):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.truncate(sources.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 256 MiB"):
        read_table(path)
    monkeypatch.setattr(sources, "MAX_BYTES", 2**20)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 2**22)
    with pytest.raises(InputError, match="holds over 2 MiB"):
        read_table(path)
    monkeypatch.setattr(sources, "MAX_ROWS", 10)
    for save in (pd.DataFrame.to_csv, pd.DataFrame.to_parquet):
        save(pd.DataFrame({"x": range(20)}), path)
        with pytest.raises(InputError, match="over 10 rows"):
            read_table(path)
