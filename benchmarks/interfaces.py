"""Each feature through each interface, on a small and a large input, beside the layer below it.

The series is a Hénon map and the cases are noisy chirps: nothing in the package was tuned on them.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import twiqrnn
from benchmarks.forecasting import COMMAND
from benchmarks.timing import best_time, print_table, show_time
from twiqrnn.nqde import NQDE, NQDEClassifier

RNG = np.random.default_rng(7)


def henon(rows):
    values = [0.1, 0.2]
    for _ in range(rows - 2):
        values.append(1 - 1.4 * values[-1] ** 2 + 0.3 * values[-2])
    return np.array(values) + RNG.normal(0, 0.01, rows)


def chirps(cases, steps=100):
    labels, t = np.arange(cases) % 2, np.linspace(0, 1, steps)
    phase = 20 * np.where(labels[:, None], t, 1 - t) ** 2 + RNG.uniform(0, 6, (cases, 1))
    return np.sin(phase)[:, None] + RNG.normal(0, 0.2, (cases, 1, steps)), labels


def process(*command, **environment):
    options = {"check": True, "stdout": subprocess.DEVNULL, "env": os.environ | environment}
    return partial(subprocess.run, list(map(str, command)), **options)


def row(name, floor, sizes, prepare, warm=True):
    """Time ``prepare(size)()`` at each size, after a warm-up at the first."""
    works = [prepare(size) for size in sizes]
    if warm:
        works[0]()
    shown = [f"{n:,}: {show_time(best_time(w, 0.3))}" for n, w in zip(sizes, works, strict=True)]
    return [name, *shown, floor]


@torch.no_grad()
def recurrent():
    model = twiqrnn.QRNN()
    function = partial(twiqrnn.outcome_probs, model.cell, model.theta.numpy(force=True))

    def on(call, features=1, **options):
        return lambda n: partial(call, np.tanh(henon(n * features)).reshape(1, n, -1), **options)

    sizes = (300, 30_000)
    yield row("`outcome_probs`", "The engine itself", sizes, on(function))
    yield row("The same with 3 features", "`outcome_probs`", sizes, on(function, 3))
    yield row("`QRNN(x)`", "`outcome_probs`", sizes, on(model))
    for name, floor, sizes, options in [
        ("4,000 shots", "`outcome_probs`", (300, 3000), {"shots": 4000}),
        ("A chip's noise", "`outcome_probs`", (300, 30_000), {"noise": "fake_marrakesh"}),
        ("`default.mixed`", "`outcome_probs`", (20, 200), {"device": "default.mixed"}),
        ("`aer`", "4,000 shots", (20, 200), {"device": "aer"}),
        ("`fake_marrakesh`", "`aer`", (20, 200), {"device": "fake_marrakesh"}),
    ]:
        yield row(name, floor, sizes, on(model, **options))


def forecasting(folder):
    estimator = twiqrnn.QRNNForecaster()
    twiqrnn.QRNNForecaster(iterations=2).fit(henon(100))

    def on(call):
        return lambda n: partial(call, henon(n))

    yield row("`QRNNForecaster.fit`", "", (300, 3000), on(estimator.fit), warm=False)
    yield row("`QRNNForecaster.predict`", "`QRNN(x)`", (300, 30_000), on(estimator.predict))
    estimator.save(folder / "model.json")

    def command(name, *options):
        def prepare(n):
            pd.DataFrame({"x0": henon(n)}).to_csv(data := folder / f"{n}.csv", index=False)
            return process(*COMMAND, name, folder / "model.json", data, "--column", "x0", *options)

        return prepare

    predict = command("predict", "--out", folder / "p.csv")
    yield row("`twiqrnn predict`", "Imports", (300, 30_000), predict, warm=False)
    on_chip = command("predict", "--out", folder / "p.csv", "--device", "fake_marrakesh")
    yield row("The same on `fake_marrakesh`", "Imports", (300, 3000), on_chip, warm=False)
    estimate = command("estimate", "--device", "fake_marrakesh")
    yield row("`twiqrnn estimate`", "Imports", (300, 3000), estimate, warm=False)


def classifying():
    module, sizes = NQDE(n_channels=1, n_classes=2, time_channel=True), (30, 300)
    paths = torch.tensor(chirps(3000)[0]).float().mT
    yield row("`NQDE(x)`", "", (30, 3000), lambda n: partial(torch.no_grad()(module), paths[:n]))
    for estimator in NQDEClassifier(), twiqrnn.QRNNClassifier():
        name = type(estimator).__name__
        fit = lambda n, e=estimator: partial(e.fit, *chirps(n))  # noqa: E731
        yield row(f"`{name}.fit`", "", sizes, fit)
        predict = lambda n, e=estimator: partial(e.predict, chirps(n)[0])  # noqa: E731
        yield row(f"`{name}.predict`", "", sizes, predict)


def cold_starts(folder):
    predicted = folder / "model.json", folder / "300.csv", "--out", folder / "p.csv"
    python = partial(process, sys.executable, "-c")
    gradient = "import torch, twiqrnn; twiqrnn.QRNN()(torch.rand(1, 99, 1)).sum().backward()"
    for name, work in {
        "`twiqrnn --help`": process(*COMMAND, "--help"),
        "Importing torch, pandas and numba": python("import torch, pandas, numba"),
        "`twiqrnn predict`, 300 rows": process(*COMMAND, "predict", *predicted),
        "A first gradient": python(gradient),
        "The same with nothing compiled yet": python(gradient, NUMBA_CACHE_DIR=str(folder)),
    }.items():
        yield name, show_time(best_time(work, 6))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        columns = ["Small", "Large", "Its floor"]
        print_table(["Default cell, steps", *columns], recurrent())
        print_table(["Forecasting, rows", *columns], forecasting(Path(scratch)))
        print_table(["Classifying, cases of 100 steps", *columns], classifying())
        print_table(["In a new process", "Time"], cold_starts(Path(scratch)))
