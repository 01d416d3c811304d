"""Accuracy and QPU cost on noisy chips: ``python -m benchmarks.noise_study [PART]...``.

The parts are ``accuracy``, ``defaults``, ``cost`` and ``tuning``. The data is the Santa Fe laser,
one step ahead: 1,000 rows to fit and the next 1,000 to test. The cell was chosen on rows 3,000 to
5,000 of the recording. Everything takes about twenty minutes of one core.
"""

import copy
import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit, generate_preset_pass_manager

import twiqrnn
from benchmarks.timing import print_table
from twiqrnn import IsingCell, LineCell, Noise, sequence_qnode
from twiqrnn.chip.expected import expectation
from twiqrnn.chip.windows import Windows
from twiqrnn.circuits.config import device_config
from twiqrnn.data import load_example
from twiqrnn.forecasting import Forecaster, fit, hardware
from twiqrnn.training import train
from twiqrnn_devices import AerDevice, fake_backend
from twiqrnn_devices.compiling import limits
from twiqrnn_devices.compiling.targets import USUAL_REP_DELAY

SEEDS = range(3)
HOME, AWAY, SHOTS = "fake_marrakesh", "fake_torino", 4000
CELL = LineCell(n_memory=2, n_output=3, depth=3)
LASER = load_example("santafe")
Y = np.append(LASER["intensity"].to_numpy()[1:], np.nan)
TRAIN, TEST = slice(20, 999), slice(1000, 1999)
Figures = Iterator[tuple[str, float]]


def nmse(predicted: np.ndarray, stderr: np.ndarray | None = None) -> float:
    """On the test rows. Given error bars, ``predicted`` is a mean, and their variance is added."""
    noise = 0 if stderr is None else np.mean(stderr[TEST] ** 2)
    return float((np.mean((predicted - Y)[TEST] ** 2) + noise) / Y[TEST].var())


@functools.cache
def model(seed: int, noise: str | None, defaults: bool = False) -> Forecaster:
    """Unless ``defaults``, one cell with no linear path, so that the circuit does all the work."""
    config = {"test_fraction": 0.5, "seed": seed, "noise": noise, "ahead": 0}
    if defaults:
        return fit(LASER, config, progress=False).model
    return fit(LASER, config | {"linear": False, "candidates": 4}, CELL, progress=False).model


class Run:
    """A forecaster's windows over the test rows."""

    def __init__(self, forecaster: Forecaster, device: str, **settings: object) -> None:
        self.trace = forecaster.passes(forecaster.read(LASER))[0]
        inputs, config = ([self.trace.x], [self.trace.rate]), device_config(device, **settings)
        self.windows = Windows.of(forecaster.network, *inputs, config, spans={0: range(1000, 2000)})

    def score(self, outputs: np.ndarray, errors: np.ndarray | None = None) -> float:
        stderr = None if errors is None else self.trace.gain * errors[:, 0]
        return nmse(self.trace.prediction(outputs)[:, 0], stderr)

    def expected(self) -> float:
        """By the noisy engine, on the lines that the windows would have."""
        mean = expectation(self.windows, self.windows.prepare().quote())
        return self.score(mean.outputs[0], mean.errors[0])


def on_aer(forecaster: Forecaster, device: str, seed: int, label: str) -> Figures:
    """One run on Aer, read with and without mitigation, and by a head refitted on earlier rows."""
    run = Run(forecaster, device)
    result = run.windows.prepare(seed=seed).run()
    measured = run.windows.measured(result)
    raw = replace(result, probs=result.probs @ result.misreads, misreads=None)
    yield f"{label}, on {device}", run.score(measured.outputs[0])
    yield f"{label}, on {device}, no mitigation", run.score(run.windows.measured(raw).outputs[0])
    adapted, _ = hardware.adapt(forecaster, LASER, device=device, seed=seed + 100)
    head = adapted.network.head.numpy(force=True)
    yield f"{label}, on {device}, head refitted", run.score(measured.probs[0] @ head)


def without_circuit(x: np.ndarray) -> Figures:
    """As many weights as the head has, on powers of the circuit's input; and an autoregression."""
    lags = np.column_stack([np.ones(len(x)), *(np.roll(LASER["intensity"], k) for k in range(9))])
    powers = np.vander(x, 2**CELL.n_output)
    for label, rows in [("The head with the circuit removed", powers), ("AR(9)", lags)]:
        yield label, nmse(rows @ np.linalg.lstsq(rows[TRAIN], Y[TRAIN])[0])


def accuracy(seed: int) -> Figures:
    for label, noise in [(f"Trained through {HOME}", HOME), ("Trained without noise", None)]:
        for device in (HOME, AWAY):
            yield from on_aer(model(seed, noise), device, seed, label)
    run = Run(model(seed, HOME), HOME)
    yield from without_circuit(run.trace.x[:, 0])
    yield f"Noisy engine: trained through {HOME}, on it", run.expected()
    yield (
        "Noisy engine: the same, decoupled",
        Run(model(seed, HOME), HOME, decoupling=True).expected(),
    )

    one_line = device_config(HOME, shots="exact", lines=1)
    uncut = Windows.of(
        run.windows.network, [run.trace.x], [run.trace.rate], device_config(one_line, window="none")
    )
    cut = replace(run.windows, device=uncut.device)
    gain, moved = run.trace.gain[:, None], cut.run().outputs[0] - uncut.run().outputs[0]
    yield "Aer, windowed less uncut, at most (laser units)", np.nanmax(gain * np.abs(moved))
    yield "The reported bound (laser units)", np.nanmax(gain * cut.bias()[0])
    yield "Longest overlap (applications)", max(w.first - w.start for w in cut.windows)


def defaults(seed: int) -> Figures:
    prediction = model(seed, HOME, defaults=True).predict(LASER, "test", HOME, SHOTS, seed)
    scores = prediction.report.scores
    yield f"fit --noise {HOME}, predicted on it", scores["model"].nmse or np.nan
    yield "Its autoregression alone", scores["ar"].nmse or np.nan


def tuning(seed: int) -> Figures:
    """Adapt to another chip, with the noisy engine as the device, since SPSA takes many runs."""
    moved = copy.deepcopy(model(seed, HOME))
    moved.network.noise = Noise.of(AWAY, CELL, lines="auto")
    models = {"As trained": moved}
    for label, iterations in [("Head refitted", 0), ("SPSA, 10 iterations", 10), ("SPSA, 50", 50)]:
        models[label] = hardware.adapt(moved, LASER, None, "exact", SHOTS, seed, iterations)[0]
    for label, forecaster in models.items():
        trace = forecaster.passes(forecaster.read(LASER))[0]
        yield (
            label,
            nmse(trace.prediction()[:, 0], trace.gain * np.sqrt(trace.variance[:, 0] / SHOTS)),
        )


def error_curve(network: twiqrnn.QRNN, x: np.ndarray, iterations: int) -> tuple[float, float]:
    """Train on; then the test NMSE is the first figure plus the second over the shots."""
    centre, scale = Y[TRAIN].mean(), Y[TRAIN].std()
    weight = np.arange(TRAIN.stop) >= TRAIN.start
    target = (Y[None, : TRAIN.stop] - centre) / scale
    train(network, x[None, : TRAIN.stop], target, weight=weight, iterations=iterations)
    p, head = network.run(x[None]).probs.numpy(force=True)[0], network.head.numpy(force=True)[:, 0]
    variance = scale**2 * twiqrnn.shot_variance(p, head, 1)[TEST].mean() / Y[TEST].var()
    return nmse(centre + scale * p @ head), float(variance)


@functools.cache
def papers_shot(steps: int = 50) -> float:
    """Seconds a shot for 1,000 steps of the paper's cell by Qiskit's defaults, from ``steps``."""
    cell, target = IsingCell(trotter_steps=1), fake_backend(HOME).target
    inputs = cell.initial_theta(), np.linspace(-0.8, 0.8, steps)[:, None]
    qnode = sequence_qnode(cell, "aer", returns="sample")
    logical: QuantumCircuit = AerDevice().compile([qnode.construct(inputs, {})])[0]
    compiled = generate_preset_pass_manager(target=target, seed_transpiler=0).run(logical)
    return USUAL_REP_DELAY + compiled.estimate_duration(target) * 1000 / steps


def qpu(windows: Windows) -> tuple[float, float]:
    """QPU seconds without the jobs' fixed overhead, and that overhead."""
    cost = windows.prepare().quote().cost
    return cost.qpu_seconds - cost.jobs * limits.JOB_OVERHEAD, cost.jobs * limits.JOB_OVERHEAD


def cost(seed: int) -> Figures:
    forecaster = model(seed, HOME)
    single = Run(forecaster, HOME, lines=1, window="none")
    x, own = single.trace.x, copy.deepcopy(forecaster.network)
    own.noise = Noise.of(HOME, CELL)  # One copy has the best line, and is trained for it.
    floor, variance = error_curve(own, x, 200)
    one_shot = qpu(single.windows)[0] / SHOTS
    for shots in (1000, SHOTS, 16_000):
        run = Run(forecaster, HOME, shots=shots)
        error, (seconds, overhead) = run.expected(), qpu(run.windows)
        alone = one_shot * variance / (error - floor) if error > floor else np.inf
        yield f"{shots:,} shots: NMSE, packed", error
        yield f"{shots:,} shots: packed, seconds", seconds
        yield f"{shots:,} shots: job overhead, seconds", overhead
        yield f"{shots:,} shots: one copy at that NMSE, seconds", alone
        yield f"{shots:,} shots: ratio", alone / seconds
    packed = qpu(Run(forecaster, HOME).windows)[0]
    yield "Paper's cell, 4,000 shots, seconds", papers_shot() * SHOTS
    yield "Paper's cell, 4,000 shots, ratio", papers_shot() * SHOTS / packed
    restarts = [twiqrnn.QRNN(IsingCell(trotter_steps=1), seed=4 * seed + k) for k in range(4)]
    best = min(floor + v / SHOTS for floor, v in (error_curve(one, x, 200) for one in restarts))
    yield "Paper's cell, 4,000 shots, NMSE with no noise at all", best

    tossed = twiqrnn.QRNN(CELL)
    tossed.theta, tossed.head = forecaster.network.theta, forecaster.network.head
    tossed.noise = Noise.of(HOME, CELL, coin=True, lines="auto")
    for label, settings in [("one copy", {"lines": 1, "window": "none"}), ("packed", {})]:
        device = device_config(HOME, source="coin", **settings)
        seconds, overhead = qpu(Windows.of(tossed, [x[1000:]], [np.full(1000, 0.5)], device))
        yield f"Coin at rate 0.5, 4,000 shots, {label}, seconds", seconds
        yield f"Coin at rate 0.5, 4,000 shots, {label}, job overhead", overhead


def main(parts: list[str]) -> None:
    known: list[Callable[[int], Figures]] = [accuracy, cost, tuning, defaults]
    for part in (part for part in known if part.__name__ in parts or not parts):
        figures = defaultdict(list)
        for label, value in (pair for seed in SEEDS for pair in part(seed)):
            figures[label].append(value)
        rows = ([k, *(f"{v:.3g}" for v in (np.median(vs), *vs))] for k, vs in figures.items())
        print_table([part.__name__, "median", *(f"seed {seed}" for seed in SEEDS)], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
