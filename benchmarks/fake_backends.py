"""``twiqrnn predict`` of the Santa Fe laser on every fake backend, beside ``fake_marrakesh``.

Run ``python -m benchmarks.fake_backends [NAME]...``. All of them take about a quarter of an hour.
"""

import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table, show_time
from twiqrnn.data import load_example
from twiqrnn_devices.compiling.targets import fake_backend_types


def command(line, folder):
    """Its seconds, and all that it printed."""
    began, words = time.perf_counter(), [Path(sys.executable).with_name("twiqrnn"), *line.split()]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    return time.perf_counter() - began, done.stdout + done.stderr


def rows(names, folder):
    load_example("santafe").to_csv(Path(folder, "laser.csv"), index=False)
    command("fit laser.csv --test-fraction 0.5 --out model", folder)
    first = None
    for name in dict.fromkeys(["fake_marrakesh", *names]):
        line = f"predict model laser.csv --rows test --device {name} --out p.csv"
        seconds, printed = command(line, folder)
        first = first or seconds
        outcome = re.search(r"^(?:Lines +|error: )([^,:\n]*)", printed, re.MULTILINE)
        yield name, show_time(seconds), f"{seconds / first:.2f}", outcome[1] if outcome else printed


def main():
    with TemporaryDirectory() as folder:
        found = rows(sys.argv[1:] or sorted(fake_backend_types()), folder)
        print_table(["Backend", "Time", "Ratio", "Lines, or the refusal"], found)


if __name__ == "__main__":
    main()
