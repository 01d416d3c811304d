"""Caps, bills and budgets, on the stand-in and in a rehearsal."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from programs import coin_flips, ibm

import twiqrnn
from twiqrnn.circuits.config import device_config
from twiqrnn.training import SPSA, Alternating, Objective, ParameterShift, estimate, optimise
from twiqrnn_devices import BudgetError, JobFailed, JobsPending, Ledger, ServiceError
from twiqrnn_devices.budget import Budget
from twiqrnn_devices.compiling import limits
from twiqrnn_devices.service.account import final_bill

CELL = twiqrnn.LineCell(1, 1, 1)
X = np.linspace(-0.9, 0.9, 4)[None, :, None]


@given(st.lists(st.floats(2, 8000), min_size=1, max_size=12), st.floats(0, 3), st.floats(0, 50))
def test_every_cap_has_its_margin_and_together_they_fit(estimates, share, spent):
    budget = Budget(spent + share * sum(estimates), spent)
    least = [math.ceil(1.25 * seconds + 1) for seconds in estimates]
    if sum(least) > budget.left:
        with pytest.raises(BudgetError):
            budget.caps(estimates, 10_800)
        return
    caps = budget.caps(estimates, 10_800)
    assert all(low <= cap <= 10_800 for low, cap in zip(least, caps, strict=True))
    assert sum(caps) <= budget.left


def test_jobs_that_fit_the_budget_only_without_a_margin_are_all_refused(service, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 1500)
    with pytest.raises(BudgetError, match=r"about 26\.\d QPU seconds, or 44 .* the budget is 30"):
        coin_flips(ibm(), shots=11 * 1500)
    assert not service.jobs
    assert not Ledger().jobs()
    service.slowness = 1.25
    assert len(coin_flips(ibm(budget=44), shots=11 * 1500)) == 11 * 1500
    assert [job.cap for job in service.jobs] == [4] * 11


def test_a_job_far_over_its_estimate_is_stopped_within_the_budget(service):
    service.slowness = 1000
    with pytest.raises(JobFailed, match="maximum execution time"):
        coin_flips(ibm(budget=6))
    with pytest.raises(BudgetError, match=r"of which 6\.0 are spent"):
        coin_flips(ibm(budget=6))
    assert [job.billed for job in service.jobs] == [6]


def test_a_job_that_ran_into_its_cap_is_sent_again_only_with_a_higher_one(service, restart):
    service.slowness = 2000  # It takes 56 s, and is estimated at 2.
    with pytest.raises(JobFailed):
        coin_flips(ibm(budget=20))
    restart()
    with pytest.raises(BudgetError, match=r"about 11\.0 QPU seconds"):
        coin_flips(ibm(budget=20))
    with pytest.raises(JobFailed):
        coin_flips(ibm(budget=200))
    coin_flips(ibm(budget=200))
    assert [job.cap for job in service.jobs] == pytest.approx([11, 38, 119], abs=2)


def test_a_job_holds_its_cap_from_before_the_reply_until_any_process_has_its_bill(service, command):
    submit, service.held = service.submit, 1

    def hang_up(**request):
        submit(**request)
        raise ConnectionError

    service.submit = hang_up
    with pytest.raises(ServiceError):
        coin_flips(ibm(budget=12))
    service.submit = submit
    with pytest.raises(BudgetError, match="11 are held"):
        coin_flips(ibm(budget=12), shots=99)
    command("jobs cancel --all")
    coin_flips(ibm(budget=12), shots=99)


@pytest.mark.parametrize("time_field", [True, False])
def test_the_budget_counts_bills_across_devices_and_restarts(service, restart, time_field):
    service.time_field, service.slowness = time_field, 30  # Estimated at 2 s, and billed 3.
    for _ in range(2):
        for _ in range(2):
            coin_flips(ibm(budget=9))
        with pytest.raises(BudgetError, match=r"budget is 9, of which 6\.0 are spent"):
            coin_flips(ibm(budget=9))
        restart()
    assert len(service.jobs) == 2
    assert [job.resource_units for job in Ledger().jobs()] == pytest.approx([0.05] * 2, abs=1e-4)


def test_a_failed_job_whose_bill_is_pending_is_not_free(service):
    service.pending_reads, service.slowness = 2, 1000
    with pytest.raises(JobFailed):
        coin_flips(ibm(budget=12))
    for held in ("11 are held", r"11\.0 are spent"):
        with pytest.raises(BudgetError, match=held):
            coin_flips(ibm(budget=12))
    assert len(service.jobs) == 1


def test_a_pending_bill_is_waited_for_where_the_budget_hangs_on_it(service, monkeypatch):
    monkeypatch.setattr("twiqrnn_devices.devices.ibm.BILL_SECONDS", 60)
    service.pending_reads = 4
    for _ in range(3):
        coin_flips(ibm(budget=8))
    assert [job.cap for job in service.jobs] == [8, 6, 4]


def test_open_jobs_hold_their_caps(service):
    service.held = 9
    with pytest.raises(JobsPending):
        coin_flips(ibm(budget=16, timeout=0))
    with pytest.raises(JobsPending):
        coin_flips(ibm(budget=16, timeout=0), shots=99)
    with pytest.raises(BudgetError, match="16 are held"):
        coin_flips(ibm(budget=16, timeout=0), shots=98)
    assert sum(job.cap for job in service.jobs) == 16


@pytest.mark.parametrize(
    ("usage", "seconds"),
    [
        ({"qpu_charge_time_seconds": 15, "value": 0.25}, 15),
        ({"value": 0.25, "details": [{"value": 0.25, "metric": {"value": 14}}]}, 14),
        ({"value": 0.25}, 13),
        ({"value": 0}, 0),
    ],
)
def test_a_bill_in_resource_units_is_never_taken_for_seconds(usage, seconds):
    metrics = {"usage": usage | {"status": "complete"}, "circuits_execution_time_ns": 11e9}
    assert final_bill(metrics) == {"billed": seconds, "resource_units": usage["value"]}
    assert final_bill(metrics | {"usage": usage | {"status": "pending"}}) == {}


def test_a_named_run_counts_work_that_a_later_process_skips(service, restart):
    coin_flips(ibm(budget=5, run="fit"))
    restart()
    with pytest.raises(BudgetError):
        coin_flips(ibm(budget=5, run="fit"), shots=50)
    coin_flips(ibm(budget=5), shots=50)


@pytest.mark.parametrize("how", [{"one_pass": True}, {"one_pass": False}, {"ledger": "l.sqlite"}])
def test_a_rehearsal_adds_up_its_runs(how, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = CELL, CELL.initial_theta(), X
    twiqrnn.outcome_probs(*arguments, device="fake_manila", shots=10)  # With no budget, it is free.
    device = device_config("fake_manila", budget=9, shots=10, **how)
    for _ in range(3):
        twiqrnn.outcome_probs(*arguments, device=device)
    with pytest.raises(BudgetError, match=r"the budget is 9, of which 6\.0 are spent"):
        twiqrnn.outcome_probs(*arguments, device=device)


def test_a_rehearsal_in_the_same_ledger_and_run_leaves_hardware_its_budget(service):
    coin_flips(ibm(backend="fake_manila", ledger=Ledger().path, run="a", budget=5))
    coin_flips(ibm(run="a", budget=5))
    assert service.jobs[0].cap == 5


def objective(**device):
    model = twiqrnn.QRNN(CELL, gate=twiqrnn.ConstantGate(0.9))
    return Objective(model, X, X[..., 0] ** 2, patterns=2, device=device_config(**device, shots=20))


@pytest.mark.parametrize(
    "method", [SPSA(), ParameterShift(), Alternating(evaluations=1, gate_steps=1)], ids=type
)
def test_a_training_run_is_priced_first_and_costs_that(service, method):
    problem = objective(device="ibm")
    start = problem.model.to_dict()
    quote = estimate(problem, method, 1)
    with pytest.raises(BudgetError, match=f"this training .* or {quote.budget_needed} with"):
        optimise(objective(device="ibm", budget=quote.budget_needed - 1), method, 1)
    assert (problem.model.to_dict(), service.jobs) == (start, [])
    optimise(objective(device="ibm", budget=quote.budget_needed), method, 1)
    assert quote.jobs == len(service.jobs)
    assert quote.qpu_seconds == pytest.approx(sum(job.estimate for job in Ledger().jobs()), 0.01)


def test_a_training_run_that_has_begun_is_picked_up_on_the_budget_that_it_began_with(
    service, restart
):
    budget = estimate(objective(device="ibm"), SPSA(), 1).budget_needed
    service.held = 1
    with pytest.raises(JobsPending):
        optimise(objective(device="ibm", budget=budget, run="a", wait=False), SPSA(), 1)
    service.finish()
    restart()
    optimise(objective(device="ibm", budget=budget, run="a"), SPSA(), 1)
    assert len(service.jobs) == 3


def test_a_rehearsed_training_run_keeps_the_budget():
    with pytest.raises(BudgetError, match="this training takes about 30"):
        optimise(objective(device="fake_manila", budget=30), SPSA(), 75)
    with pytest.raises(twiqrnn.InputError, match="shots on a chip"):
        estimate(objective(device="exact"), SPSA())
