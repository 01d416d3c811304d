"""``pytest -m hardware -s`` spends about 5 QPU seconds of the saved IBM Quantum account.

docs/first-run.md says what it should print. TWIQRNN_BACKEND names the backend; by default it is the
least busy. The same checks always run against the stand-in, so that they are known to work before
they cost anything.
"""

import os
import uuid
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from programs import coin_flips

import twiqrnn
from twiqrnn_devices import IBMDevice, Ledger, export
from twiqrnn_devices.compiling.mid_circuit import SAME_PULSE
from twiqrnn_devices.service.follower import Follower, polls

PACKAGES = ("twiqrnn", "pennylane", "qiskit", "qiskit-ibm-runtime")
BILL_SECONDS = 300


def check(backend, restart, folder):
    """Every figure is printed before any is judged, so that a failure still tells all."""
    print("\n" + ", ".join(f"{package} {version(package)}" for package in PACKAGES))
    name = f"pytest-{uuid.uuid4().hex[:8]}"
    device = IBMDevice(backend=backend, budget=20, run=name)
    bits = coin_flips(device, 500)
    copied = (bits[:, ::2] == bits[:, 1::2]).mean()
    print(f"Feed-forward: {copied:.0%} of the bits were copied, and {bits.mean():.0%} were 1")

    cell = twiqrnn.LineCell(n_memory=1, n_output=1, depth=1)
    arguments = cell, cell.initial_theta(0) + 1, np.linspace(-1, 1, 100)[None, :, None]
    measured = twiqrnn.outcome_probs(*arguments, device=device, shots=1000)
    error = np.sqrt(((measured - twiqrnn.outcome_probs(*arguments)) ** 2).mean())
    print(f"100 steps of a model: {error:.3f} from the exact probabilities")

    ledger = Ledger()
    for _ in polls(BILL_SECONDS):
        jobs = Follower(ledger, device.service).wait(ledger.jobs(run=name), 0)
        if all(job.billed is not None for job in jobs):
            break
    for job in jobs:
        text = "".join(ledger.circuits(job))
        played = [one for one in (*SAME_PULSE, "reset") if f" {one} " in " ".join(text.split())]
        print(
            f"{job.id} on {job.backend} with {', '.join(played)}: estimated {job.estimate:.1f} s, "
            f"billed {job.billed} s, {job.resource_units or 0:g} resource units"
        )
    export(ledger, [name], folder / "hardware-test.zip")
    print(f"Wrote {folder / 'hardware-test.zip'}")

    assert copied > 0.8, "feed-forward or reset does not work"
    assert 0.35 < bits.mean() < 0.65, "the coin is not fair"
    assert error < 0.15, "the chip is far from the model"
    assert all(job.billed for job in jobs), "a bill could not be read"
    assert all(job.billed <= 1.25 * job.estimate + 1 for job in jobs), "the estimate is too low"
    assert not any(job.stale for job in jobs), "the calibration of the run could not be read"
    assert [found.job_id() for found in device.service.tagged(jobs[0])] == [jobs[0].id]
    restart()
    assert (coin_flips(IBMDevice(backend=backend, budget=0, run=name), 500) == bits).all()


@pytest.mark.hardware
def test_on_hardware(restart):
    check(os.environ.get("TWIQRNN_BACKEND", "least_busy"), restart, Path("out"))


def test_on_the_stand_in(service, restart, tmp_path):
    service.pending_reads = 3
    check("least_busy", restart, tmp_path)
