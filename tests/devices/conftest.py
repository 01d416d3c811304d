import pytest

from twiqrnn_devices.compiling import limits


@pytest.fixture
def two_jobs(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 60)
