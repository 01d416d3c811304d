"""``pytest -m hardware`` spends about 5 QPU seconds of the saved IBM Quantum account.

TWIQRNN_BACKEND names the backend; by default it is the least busy. The same checks always run
against the stand-in, so that they are known to work before they cost anything.
"""

import os
import uuid

import numpy as np
import pytest
from programs import coin_flips

import twiqrnn
from twiqrnn_devices import IBMDevice, Ledger


def check(backend, restart):
    name = f"pytest-{uuid.uuid4().hex[:8]}"
    device = IBMDevice(backend=backend, budget=15, run=name)
    bits = coin_flips(device, 500)
    assert (bits[:, ::2] == bits[:, 1::2]).mean() > 0.8, "feed-forward or reset does not work"
    assert 0.35 < bits.mean() < 0.65

    cell = twiqrnn.LineCell(n_memory=1, n_output=1, depth=1)
    arguments = cell, cell.initial_theta(0) + 1, np.linspace(-1, 1, 6)[None, :, None], 0.7
    measured = twiqrnn.outcome_probs(*arguments, device=device, shots=500)
    assert np.abs(measured - twiqrnn.outcome_probs(*arguments)).max() < 0.2

    restart()
    assert (coin_flips(IBMDevice(backend=backend, budget=0, run=name), 500) == bits).all()
    jobs = Ledger().jobs(run=name)
    assert [job.state for job in jobs] == ["done", "done"]
    assert [found.job_id() for found in device.service.tagged(jobs[0])] == [jobs[0].id]
    assert all(job.cost < 3 * job.estimate for job in jobs), "the estimate is far too low"


@pytest.mark.hardware
def test_on_hardware(restart):
    check(os.environ.get("TWIQRNN_BACKEND", "least_busy"), restart)


def test_on_the_stand_in(service, restart):
    check("least_busy", restart)
