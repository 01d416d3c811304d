"""Every setting of a layout changes what is read, or is refused, for each kind of source."""

import gzip

import numpy as np
import pandas as pd
import pytest

from twiqrnn.classification.predictions import read_like
from twiqrnn.data import Layout, read_series
from twiqrnn.data.case_files import read_cases
from twiqrnn.data.case_files.long_tables import CaseLayout
from twiqrnn.errors import InputError

# The cells are text, so that every kind of source leaves their spelling open.
TABLE = pd.DataFrame(
    {
        "case": list("aaabbb"),
        "site": list("uuuvvv"),
        "sensor": list("pppppp"),
        "date": ["2024-01-01", "2024-01-02", "2024-01-04"] * 2,
        "when": ["01/02/2024", "01/03/2024", "01/05/2024"] * 2,
        "x": ["1,250", "2,500", "3,125", "4,250", "5,500", "6,750"],
        "y": list("314159"),
        "z": list("271829"),
        "label": list("kkkmmm"),
    }
)
SPELLING = {
    "header": ({}, 2),
    "decimal": ({"values": "x"}, ","),
    "day_first": ({"time": "when"}, True),
    "date_format": ({"time": "when"}, "%d/%m/%Y"),
    "missing": ({}, 4),
    "sheet": ({}, "other"),
    "encoding": ({}, "cp1251"),
}
# For each setting: the others that it needs, and a value for it.
SERIES = SPELLING | {
    "inputs": ({}, "z"),
    "target": ({}, "z"),
    "time": ({}, "none"),
    "series": ({}, "site"),
    "repeats": ({"series": "none"}, "mean"),
}
CASES = SPELLING | {
    "case": ({}, "site"),
    "label": ({}, "site"),
    "time": ({}, "none"),
    "columns": ({}, "z"),
    "channel": ({}, "site"),
    "channels": ({}, "q"),
    "sort": ({"time": "z"}, True),
}
TABLES = ["csv", "csv.gz", "xlsx", "parquet", "npy", "npz", "frame", "dict"]
LINES = {
    "ts": "# год\n@data\n3,1,4:k\n1,5,9:год\n",
    "tsv": "k\t3\t1\t4\nгод\t1\t5\t9\n",
}
REFUSED = {
    "header": {"parquet", "npy", "npz", "frame", "dict"},
    "sheet": {"csv", "csv.gz", "parquet", "npy", "frame", "dict"},
    "encoding": {"xlsx", "parquet", "npy", "npz", "frame", "dict"},
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("sources"), TABLE.replace({"a": "год"})
    text = table.to_csv(index=False, sep=";").encode("cp1251")
    (folder / "a.csv").write_bytes(text)
    (folder / "a.csv.gz").write_bytes(gzip.compress(text))
    with pd.ExcelWriter(folder / "a.xlsx") as book:
        table.to_excel(book, sheet_name="first", index=False)
        table[1:].to_excel(book, sheet_name="other", index=False)
    table.to_parquet(folder / "a.parquet")
    records = np.rec.fromarrays(table.to_numpy(str).T, names=list(table))
    np.save(folder / "a.npy", records)
    np.savez(folder / "a.npz", first=records, other=records[1:])
    for kind, lines in LINES.items():
        (folder / f"a.{kind}").write_bytes(lines.encode("cp1251"))
    files = {path.name.removeprefix("a."): path for path in folder.iterdir()}
    return files | {"frame": table, "dict": table.to_dict("list")}


def series(source, values="y", **settings):
    layout = Layout(**{"inputs": values, "series": "case"} | settings)
    found = read_series(source, layout).series
    return repr([(one.name, one.inputs, one.target, one.time) for one in found])


def cases(source, values=(), **settings):
    found = read_cases(source, CaseLayout(**{"columns": values} | settings))
    return repr((found.cases, found.labels))


def outcome(read, source, **settings):
    try:
        return read(source, **settings)
    except InputError as error:
        return f"refused: {error}"


def test_every_field_is_tried():
    assert SERIES.keys() == Layout.model_fields.keys()
    assert CASES.keys() == CaseLayout.model_fields.keys()


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    ("read", "name"), [*((series, name) for name in SERIES), *((cases, name) for name in CASES)]
)
def test_a_setting_acts_on_a_table_or_is_refused(sources, kind, read, name):
    others, value = (SERIES | CASES)[name]
    others = {"values": "y"} | others | ({"sheet": "first"} if kind == "npz" else {})
    without = outcome(read, sources[kind], **others)
    given = outcome(read, sources[kind], **others | {name: value})
    assert given != without
    assert (f"data.{name} cannot be used" in given) == (kind in REFUSED.get(name, ()))
    if kind not in REFUSED.get(name, ()) and name not in ("header", "channels"):
        assert not given.startswith("refused")


@pytest.mark.parametrize("kind", LINES)
@pytest.mark.parametrize("name", CASES)
def test_a_setting_acts_on_lines_of_cases_or_is_refused(sources, kind, name):
    given = outcome(cases, sources[kind], **{name: CASES[name][1]})
    if name in ("missing", "encoding"):
        assert given != cases(sources[kind])
        assert not given.startswith("refused")
    elif (kind, name) == ("tsv", "header"):  # It makes the file a table, which has no cases.
        assert "no column that tells the cases apart" in given or "no rows of data" in given
    else:
        assert f"data.{name} cannot be used" in given


def test_a_setting_for_a_column_that_is_not_there_is_refused():
    with pytest.raises(InputError, match=r"no channel column, so data\.channels cannot"):
        cases(TABLE, "y", channel="none", channels="p")
    with pytest.raises(InputError, match=r"no time column, so data\.sort cannot"):
        cases(TABLE, "y", time="none", sort=True)


def test_what_was_found_in_one_kind_of_file_does_not_refuse_another(sources):
    fitted = read_series(sources["xlsx"], Layout(inputs="y", series="case", sheet="other")).layout
    assert read_series(TABLE, Layout(**fitted.model_dump())).n_rows == 6
    trained = read_cases(sources["xlsx"], CaseLayout(columns="y", sheet="other")).layout
    assert len(read_cases(sources["ts"], trained).cases) == 2
    for given in (CaseLayout(), CaseLayout(columns="y")):
        assert len(read_like(sources["ts"], trained.roles(), given).cases) == 2
    with pytest.raises(InputError, match=r"data\.columns cannot be used"):
        read_like(sources["ts"], trained.roles(), CaseLayout(columns="z"))
