import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# Helpers that the tests import by name. Child processes import from these too.
sys.path += [str(Path(__file__).parent / folder) for folder in (".", "devices", "stored")]


@pytest.fixture(autouse=True)
def restart():
    """Call it to forget all that a killed process would. Each test starts so."""

    def forget():
        if devices := sys.modules.get("twiqrnn_devices.devices.ibm"):
            devices.shared_run.cache_clear()

    forget()
    return forget


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder; returns what it printed."""
    from twiqrnn.cli import main

    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        monkeypatch.setattr(sys, "argv", ["twiqrnn", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = "".join(capsys.readouterr())
        assert stopped.value.code == status, printed
        return printed

    return call


@pytest.fixture
def service(tmp_path, monkeypatch):
    """The stand-in as the account's service, with a new ledger, and with no waiting."""
    pytest.importorskip("qiskit_ibm_runtime", minversion="0.50")
    from stand_in import serving

    from twiqrnn_devices.compiling import limits
    from twiqrnn_devices.devices import ibm
    from twiqrnn_devices.service import follower

    monkeypatch.setattr(ibm, "BILL_SECONDS", 0)
    monkeypatch.setattr(follower, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(follower, "POLL_SECONDS", (0.01, 0.01))
    monkeypatch.setattr(limits, "SUBMISSION_WINDOW", 0)
    with serving() as running:
        running.minute = 0
        running.environment["TWIQRNN_LEDGER"] = str(tmp_path / "ledger.sqlite")
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running
