import sys

import pytest

from twiqrnn.cli import main
from twiqrnn_devices import limits


@pytest.fixture
def two_jobs(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 60)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder; returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        monkeypatch.setattr(sys, "argv", ["twiqrnn", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = "".join(capsys.readouterr())
        assert stopped.value.code == status, printed
        return printed

    return call
