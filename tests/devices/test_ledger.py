"""Stored shots: their export, and what damage does."""

import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import numpy as np
import pytest
from programs import coin_flips, ibm

from twiqrnn_devices import DamagedShots, DynamicCircuitError, Ledger, ReplayDevice, export


def execute(statement, *values):
    with closing(sqlite3.connect(Ledger().path)) as database, database:
        return database.execute(statement, values).fetchall()


def test_an_export_replays_with_no_account(service, two_jobs, tmp_path):
    taken = [coin_flips(ibm(run="mine")) for _ in range(2)]
    service.calls.clear()
    export(Ledger(), ["mine"], tmp_path / "run.zip")
    replay = ReplayDevice(tmp_path / "run.zip")
    assert all((coin_flips(replay) == bits).all() for bits in taken)
    with pytest.raises(DynamicCircuitError, match="no more shots"):
        coin_flips(replay)
    with pytest.raises(DynamicCircuitError, match="no shots of these circuits"):
        coin_flips(replay, shots=99)
    job = replay.first
    assert (job.id, job.billed, service.calls) == ("job000", 2, [])
    assert [entry["qubit"] for entry in job.calibration["qubits"]] == list(job.qubits)
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        assert archive.read("0/0.qasm").decode().count("if (c[") == 4
        stored = np.frombuffer(archive.read("0/shots.bin"), np.uint8)
    assert (np.unpackbits(stored).reshape(60, 8) == taken[0][:60]).all()


def flipped(packed):
    return bytes([packed[0] ^ 1]) + packed[1:]


@pytest.mark.parametrize("damage", [flipped, lambda packed: packed[:-1], lambda _: None])
def test_damaged_shots_are_refused_and_fetched_again(service, restart, command, damage):
    bits = coin_flips(ibm())
    execute("UPDATE jobs SET bits = ?", damage(Ledger().bits(Ledger().jobs()[0])))
    restart()
    with pytest.raises(DamagedShots, match=r"job000 are damaged.*--refresh"):
        coin_flips(ibm())
    assert "damaged" in command("jobs export --out run.zip", 1)
    command("jobs --refresh")
    assert (coin_flips(ibm()) == bits).all()
    assert len(service.jobs) == 1


def test_an_export_with_one_bit_changed_is_refused(service, tmp_path):
    coin_flips(ibm())
    export(Ledger(), [], tmp_path / "run.zip")
    with zipfile.ZipFile(tmp_path / "run.zip") as good:
        files = {name: good.read(name) for name in good.namelist()}
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name, data in files.items():
            bad.writestr(name, flipped(data) if name.endswith(".bin") else data)
    with pytest.raises(DamagedShots):
        coin_flips(ReplayDevice(tmp_path / "bad.zip"))


def hide_from_the_index(data):
    key = Ledger().jobs()[0].work.key.encode()
    place = data.rindex(key, 0, 4 * 4096)  # The fourth page is the index of works.
    return data[:place] + b"x" + data[place + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda data: bytes(len(data)),
        lambda data: data[:4096],
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b'"state":"done"', b'"state":"dune"'),
        lambda _: b"not a database, but somebody's notes " * 20,
        hide_from_the_index,
    ],
)
def test_an_emptied_or_damaged_ledger_is_refused_and_left_alone(service, restart, command, damage):
    coin_flips(ibm())
    Ledger().path.write_bytes(damaged := damage(Ledger().path.read_bytes()))
    restart()
    with pytest.raises(DynamicCircuitError, match="cannot use the ledger"):
        coin_flips(ibm())
    assert "cannot use the ledger" in command("jobs", 1)
    with pytest.raises(DynamicCircuitError, match="not an exported run"):
        ReplayDevice(Ledger().path)
    assert (Ledger().path.read_bytes(), len(service.jobs)) == (damaged, 1)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 3", "format version 3"), ("CREATE TABLE mine (x)", "not a ledger")],
)
def test_a_newer_ledger_and_somebody_elses_database_are_refused(service, statement, message):
    execute(statement)
    with pytest.raises(DynamicCircuitError, match=message):
        coin_flips(ibm())
    assert not service.jobs


def test_entering_a_command_loads_no_ledger_and_no_quantum_library():
    heavy = {"pennylane", "qiskit", "sqlite3", "pydantic", "numpy"}
    code = f"import sys, twiqrnn_devices.service.runs; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
