"""The jobs that reach the service, and what the stand-in refuses."""

import time

import numpy as np
import pennylane as qml
import pytest
import qiskit_ibm_runtime
from programs import coin_flips, ibm
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerV2
from qiskit_ibm_runtime.api.rest.base import RestAdapterBase
from stand_in import Chip

import twiqrnn
from twiqrnn.circuits.config import device_config
from twiqrnn_devices import (
    DynamicCircuitError,
    JobsPending,
    Ledger,
    LimitError,
    ServiceError,
    export,
)
from twiqrnn_devices.compiling import limits

CELL = twiqrnn.LineCell(1, 1, 1)
THETA = CELL.initial_theta(0) + 1
X = np.linspace(-0.9, 0.9, 6)[None, :, None]


def test_a_job_goes_to_the_least_busy_backend_with_its_tag_and_a_cap(service):
    bits = coin_flips(ibm(budget=9))
    assert (bits[:, ::2] == bits[:, 1::2]).all()
    assert 0.35 < bits.mean() < 0.65
    [sent], [saved] = service.jobs, Ledger().jobs()
    assert (sent.backend, sent.tags, sent.cap) == ("ibm_seven", [saved.tag], 9)
    assert (saved.id, saved.state, saved.billed) == (sent.id, "done", 2)
    assert saved.estimate - 2 == pytest.approx(sent.seconds, rel=0.02)


def test_the_least_busy_backend_is_passed_over_if_it_lacks_a_feature(service):
    service.chips["ibm_seven"] = Chip("fake_oslo")
    coin_flips(ibm())
    assert service.jobs[0].backend == "ibm_five"
    with pytest.raises(LimitError, match="ibm_seven does not list if_else"):
        coin_flips(ibm(backend="ibm_seven"))
    with pytest.raises(LimitError, match="named 'ibm_nine'; the account has ibm_five, ibm_seven"):
        coin_flips(ibm(backend="ibm_nine"))


def test_hardware_must_be_named():
    with pytest.raises(DynamicCircuitError, match="backend must be a name"):
        qml.device("twiqrnn.ibm")


def test_an_old_runtime_is_refused_before_it_says_a_word(service, monkeypatch):
    monkeypatch.setattr(qiskit_ibm_runtime, "__version__", "0.45.1")
    with pytest.raises(ServiceError, match="pip install --upgrade qiskit qiskit-aer qiskit-ibm-r"):
        coin_flips(ibm())
    assert not service.calls


def test_circuits_with_different_shots_share_a_job_and_every_shot_is_kept(service, tmp_path):
    arguments = CELL, THETA, X, 0.8, "poisson"
    quote = twiqrnn.estimate(*arguments, device="ibm", shots=1000)
    result = twiqrnn.run(*arguments, device="ibm", shots=1000)
    [sent], [saved] = service.jobs, Ledger().jobs()
    assert len(set(saved.work.wanted)) > 1
    assert (quote.cost.qpu_seconds, quote.cost.circuits) == (saved.estimate, len(sent.circuits))
    assert [len(rows) for rows in saved.unpack(Ledger().bits(saved))] == [sent.shots] * len(
        saved.pubs
    )
    assert result.records.outcomes.shape == (1, 1000, 6)
    errors = (result.probs - twiqrnn.outcome_probs(*arguments)) @ [0, 1]
    assert (np.abs(errors) < 4 * result.stderr([0.0, 1])).all()
    export(Ledger(), [], tmp_path / "run.zip")
    assert (twiqrnn.run(*arguments, device=tmp_path / "run.zip").probs == result.probs).all()


def test_a_rehearsal_builds_the_jobs_that_hardware_gets(service, tmp_path):
    service.chips = {"ibm_kingston": Chip("fake_kingston")}
    books = Ledger(), Ledger(tmp_path / "rehearsed.sqlite")
    for name, ledger in zip(("ibm_kingston", "fake_kingston"), books, strict=True):
        device = device_config(name, ledger=ledger.path, mitigation=True)
        twiqrnn.run(CELL, THETA, X, 0.8, "poisson", device=device, shots=10)
    real, fake = ([(j.pubs, j.estimate, book.circuits(j)) for j in book.jobs()] for book in books)
    assert real == fake
    assert "measure_2" in "".join(real[0][2])
    assert books[0].jobs()[0].calibration == books[1].jobs()[0].calibration


def test_the_pause_between_shots_is_the_backends_or_the_one_asked_for(service):
    service.chips = {"ibm_slow": (chip := Chip("fake_lagos"))}
    chip.configuration |= {"default_rep_delay": 4000, "rep_delay_range": [1000, 4000]}
    coin_flips(ibm(), 2000), coin_flips(ibm(rep_delay=0.001), 2000)
    assert [job.options.rep_delay for job in service.jobs] == [None, 0.001]
    assert [job.estimate for job in Ledger().jobs()] == pytest.approx([10, 4], abs=0.1)
    assert [job.billed for job in service.jobs] == [10, 4]
    with pytest.raises(
        LimitError, match=r"in seconds, and ibm_slow takes 0\.001 to 0\.004; got 25"
    ):
        coin_flips(ibm(rep_delay=250))


def test_mitigation_uses_each_jobs_calibration_from_when_it_ran(service, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 4000)
    service.chips, service.held = {"ibm_one": (chip := Chip("fake_manila", misreading=True))}, 2
    device = device_config("ibm", mitigation=True, shots=8000, wait=False)
    with pytest.raises(JobsPending):
        twiqrnn.run(CELL, THETA, X, device=device)
    for job, down in zip(service.jobs, (0.1, 0.3), strict=True):
        chip.recalibrate(prob_meas1_prep0=0.01, prob_meas0_prep1=down)
        job.run()
    chip.recalibrate(prob_meas1_prep0=0.4, prob_meas0_prep1=0)
    result = twiqrnn.run(CELL, THETA, X, device=device)
    np.testing.assert_allclose(result.misreads[0], [[0.99, 0.01], [0.2, 0.8]])
    errors = (result.probs - twiqrnn.outcome_probs(CELL, THETA, X)) @ [0, 1]
    assert (np.abs(errors) < 4 * result.stderr([0.0, 1])).all()


def test_jobs_are_sent_no_faster_than_ibm_takes_them(service, two_jobs, monkeypatch):
    service.minute = 3
    monkeypatch.setattr(limits, "SUBMISSION_WINDOW", 3)
    assert len(coin_flips(ibm(), shots=7 * 60)) == 7 * 60
    assert (len(service.jobs), service.refused) == (7, [])


def by_hand(gate="x"):
    circuit = QuantumCircuit(1, 1)
    getattr(circuit, gate)(0)
    circuit.measure(0, 0)
    return circuit


@pytest.fixture
def sampler(service):
    return SamplerV2(QiskitRuntimeService().backend("ibm_five"))


def test_a_job_waits_its_turn_behind_those_of_other_programs(service, sampler, monkeypatch):
    service.minute = 1000
    for _ in range(5):
        sampler.run([by_hand()])
    monkeypatch.setattr(time, "sleep", lambda _: setattr(service, "minute", 0))
    coin_flips(ibm())
    assert (len(service.jobs), service.refused) == (6, [429])


def test_work_is_split_by_its_size_and_a_circuit_too_large_is_refused(service, monkeypatch):
    service.max_bytes = 30_000
    monkeypatch.setattr(limits, "MAX_BYTES", 30_000)
    x = np.random.default_rng(0).uniform(-1, 1, (6, 100, 1))
    twiqrnn.run(CELL, THETA, x, device="ibm", shots=5)
    assert sum(job.size for job in service.jobs) > 30_000
    assert min(job.size for job in service.jobs[:-1]) > 15_000
    for device in ("ibm", "fake_manila"):
        with pytest.raises(LimitError, match="bytes, and IBM allows 30,000"):
            twiqrnn.outcome_probs(CELL, THETA, x.reshape(1, -1, 1), device=device)
    assert not service.refused


def test_the_stand_in_refuses_what_ibm_does(service, sampler, monkeypatch):
    assert sampler.run([by_hand()], shots=3).result()[0].data.c.get_counts() == {"1": 3}
    with pytest.raises(QiskitError, match="same number of shots"):
        sampler.run([(by_hand(), None, 3), (by_hand(), None, 4)])
    with pytest.raises(QiskitError, match="instruction h on qubits"):
        sampler.run([by_hand("h")]).result()
    with pytest.raises(QiskitError, match="too many executions"):
        sampler.run([by_hand()] * 2, shots=6 * 10**6).result()
    sampler.options.max_execution_time, service.pending_reads = 2, 1
    with pytest.raises(QiskitError, match="RAN TOO LONG"):
        (job := sampler.run([by_hand()], shots=1600)).result()
    assert (job.usage(), job.usage(), job.usage(resource_units=True)) == (0, 2, 0.033334)
    service.max_bytes = 100
    with pytest.raises(QiskitError, match="too large"):
        sampler.run([by_hand()])
    monkeypatch.setattr(RestAdapterBase, "_HEADER_API_VERSION", {"IBM-API-Version": "2025-05-01"})
    with pytest.raises(QiskitError, match="2025-05-01 is retired"):
        QiskitRuntimeService().usage()
