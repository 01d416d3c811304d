"""NumPy files, gzip and encodings."""

import gzip
import io
import zipfile

import numpy as np
import pytest

from twiqrnn.data import Layout, read_series, read_table
from twiqrnn.data.parsing import sources
from twiqrnn.errors import InputError

T = np.arange(12) / 2
X = np.array([3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8])


@pytest.mark.parametrize(
    "array",
    [
        X,
        X[:, None].astype(">f4"),
        X.astype(np.float16),
        X.astype(np.uint8),
        np.asfortranarray(np.c_[T, X]),
        np.rec.fromarrays([T, X], names="t,x"),
    ],
)
def test_an_npy_file(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_series(tmp_path / "a.npy").series[0].target, X)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_arrays_of_an_npz_file_are_columns(tmp_path, save):
    save(tmp_path / "a.npz", t=T, x=np.c_[-X, X], dt=0.5)
    data = read_series(tmp_path / "a.npz", Layout(inputs="x 2"))
    np.testing.assert_array_equal(data.series[0].target, X)
    np.testing.assert_array_equal(data.series[0].time, T)
    assert "dt" in data.notes[0]


def test_arrays_of_several_lengths_need_a_choice(tmp_path):
    np.savez(tmp_path / "a.npz", train=X, test=X[:4], pictures=np.zeros((2, 2, 2)))
    with pytest.raises(InputError, match=r"data\.sheet"):
        read_table(tmp_path / "a.npz")
    assert read_table(tmp_path / "a.npz", Layout(sheet="test")).numbers("test").tolist() == [
        3,
        1,
        4,
        1,
    ]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, 1]))
    np.savez(tmp_path / "a.npz", x=np.array([{}, 1]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="Object arrays cannot be loaded"):
            read_table(tmp_path / name)


@pytest.mark.parametrize(("shape", "kind"), [((10**12,), "<f8"), ((10**6,), "<U9999")])
def test_an_array_that_claims_more_than_it_holds_is_refused(saved, tmp_path, shape, kind):
    head = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        head, {"descr": kind, "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", head.getvalue())
    for path in (saved(head.getvalue()), tmp_path / "a.npz"):
        with pytest.raises(InputError, match="is damaged"):
            read_table(path)


def test_gzip_is_unpacked_up_to_the_limit(saved, monkeypatch):
    packed = gzip.compress(b"t;x\n1;2,5\n2;3\n")
    assert read_table(saved(packed, "a.csv.gz")).numbers("x").tolist() == [2.5, 3]
    with pytest.raises(InputError, match="is damaged"):
        read_table(saved(packed[:-9]))
    monkeypatch.setattr(sources, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="over 1 MiB"):
        read_table(saved(gzip.compress(b"1\n" * 2**20)))


def test_a_note_names_any_encoding_but_utf8(saved):
    def notes(saved_as, **layout):
        return read_table(saved("год,x\n1,5\n2,3\n".encode(saved_as)), Layout(**layout)).notes

    assert notes("utf-8") == notes("utf-8-sig") == []
    assert "utf_16" in notes("utf-16")[0]
    assert "cp1252" in notes("cp1251")[0]
    assert "cp1251" in notes("cp1251", encoding="windows-1251")[0]


def test_an_unreadable_time_advises_row_order_which_works(saved):
    path = saved("Month,Sales\n" + "".join(f"1-{k + 1:02},{x}\n" for k, x in enumerate(X)))
    with pytest.raises(InputError, match="--time none"):
        read_series(path)
    np.testing.assert_array_equal(read_series(path, Layout(time="none")).series[0].target, X)
