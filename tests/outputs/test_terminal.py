"""Control characters in users' files reach no terminal."""

from pathlib import Path

import pytest

from twiqrnn import InputError
from twiqrnn.forecasting.results import Report
from twiqrnn.progress import progress_bar
from twiqrnn.terminal import printable

NAME, SHOWN = "a\x1b[2Jb", r"a\x1b[2Jb"


def test_only_control_characters_are_spelt_out():
    assert printable("\x07\r\x9b\u202e\udc80") == r"\x07\r\x9b\u202e\udc80"
    assert printable("θ 温度\tµs\n") == "θ 温度\tµs\n"


def test_errors_and_reports_show_them_as_text():
    assert str(InputError(NAME)) == SHOWN
    assert SHOWN in repr(Report({"Forecast": NAME}))


@pytest.mark.parametrize(
    ("file", "line", "status"),
    [
        ("wave.csv", "fit wave.csv --set iterations=2 --set candidates=1 --out o", 0),
        ("wave.csv", "fit wave.csv --column y --out o", 1),
        ("cases.csv", "classify cases.csv --set model.members=0 --set model.bank=8 --out o", 0),
    ],
)
def test_commands_show_them_as_text(command, file, line, status):
    Path(file).write_text(Path(file).read_text().replace("x", NAME, 1))
    printed = command(line, status)
    assert SHOWN in printed
    assert "\x1b" not in printed


def test_the_progress_bar_keeps_its_own_escapes(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("Training", 1), progress_bar("Inner", 1, show=False):
        print(NAME)
    printed = "".join(capsys.readouterr())
    assert SHOWN in printed
    assert "\x1b[?25l" in printed
