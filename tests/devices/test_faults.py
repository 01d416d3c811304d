"""Nothing is lost or paid for twice, whatever happens between here and the service."""

import logging
import multiprocessing
import signal
import traceback

import pytest
from programs import coin_flips, ibm, run_in_two_jobs
from stand_in import TOKEN, Refusal
from stand_in.server import BEARER

from twiqrnn_devices import DynamicCircuitError, JobFailed, JobsPending, Ledger, ServiceError
from twiqrnn_devices.service import follower


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["twiqrnn_devices.devices.ibm", "pytest"])
    return context


def failing_once(service, route, error=ConnectionError):
    """The service does what is next asked on this route, and then fails to say so."""
    working = getattr(service, route)

    def failing(*args, **kwargs):
        setattr(service, route, working)
        working(*args, **kwargs)
        raise error

    setattr(service, route, failing)


# Each of two jobs is written, sent and given its id; then come its shots, its bill and its
# calibration; then it is marked as used.
@pytest.mark.parametrize("moment", range(28))
def test_a_kill_at_any_moment_loses_nothing(moment, processes, service, two_jobs, tmp_path):
    child = processes.Process(target=run_in_two_jobs, args=(service.environment, tmp_path, moment))
    child.start()
    child.join(120)
    assert child.exitcode == -signal.SIGKILL
    service.chips["ibm_five"].queue = 0  # Now another backend is the least busy.
    bits = coin_flips(ibm())
    assert bits.shape == (100, 8)
    assert (bits[:, ::2] == bits[:, 1::2]).all()
    assert [job.shots for job in service.jobs] == [60, 40]
    assert service.jobs[0].backend == service.jobs[1].backend
    saved = [(job.id, job.state, job.billed, job.stale) for job in Ledger().jobs()]
    assert saved == [(job.id, "done", 2, False) for job in service.jobs]


def test_two_processes_on_one_ledger_share_the_jobs(processes, service, tmp_path):
    arguments = service.environment, tmp_path, None, processes.Barrier(2)
    children = [processes.Process(target=run_in_two_jobs, args=arguments) for _ in range(2)]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    assert [child.exitcode for child in children] == [0, 0]
    assert len(service.jobs) == 2
    first, second = (file.read_bytes() for file in tmp_path.glob("*.bits"))
    assert first == second


def test_a_repeat_gets_fresh_shots_and_a_restart_gets_the_same_ones(service, restart, caplog):
    first, second = coin_flips(ibm()), coin_flips(ibm())
    assert (first != second).any()
    restart()
    service.calls.clear()
    assert (coin_flips(ibm()) == first).all()
    assert (coin_flips(ibm()) == second).all()
    assert caplog.text.count("Picking up job job000") == caplog.text.count("new name") == 1
    assert not service.calls  # Finished work needs no service.


def test_a_new_run_name_asks_for_fresh_shots(service, restart):
    first = coin_flips(ibm())
    restart()
    assert (coin_flips(ibm(run="again")) != first).any()


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_timeout_leaves_the_job_to_be_picked_up(service, timeout):
    service.held = 1
    for _ in range(2):
        with pytest.raises(JobsPending, match="1 of 1 jobs on ibm_seven not finished yet: job000"):
            coin_flips(ibm(timeout=timeout))
    service.finish()
    assert coin_flips(ibm(timeout=timeout)).shape == (100, 8)
    assert len(service.jobs) == 1


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"status": "Failed", "reason": "bad pulse", "reason_code": 1517}, "1517; bad pulse"),
        ({"status": "Cancelled"}, "was cancelled"),
        ({"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}, "maximum execu"),
    ],
)
def test_only_a_spoilt_job_is_sent_again_and_only_on_the_next_call(
    service, two_jobs, state, message
):
    service.held = 1
    with pytest.raises(JobsPending):
        coin_flips(ibm(timeout=0))
    service.jobs[0].end(**state)
    with pytest.raises(JobFailed, match=message):
        coin_flips(ibm())
    assert len(service.jobs) == 2
    assert coin_flips(ibm()).shape == (100, 8)
    assert [job.shots for job in service.jobs] == [60, 40, 60]


@pytest.mark.parametrize(
    ("route", "error"),
    [
        ("submit", ConnectionError),
        *((route, Refusal(408, "Timed out")) for route in ("listing", "job", "results")),
    ],
)
def test_a_reply_that_never_comes_costs_nothing(service, route, error):
    failing_once(service, route, error)
    with pytest.raises(ServiceError, match=r"(aborted|Timed out).*the same call picks up"):
        coin_flips(ibm())
    assert coin_flips(ibm()).shape == (100, 8)
    assert len(service.jobs) == 1


def test_shots_are_handed_over_though_the_bill_cannot_be_read(service, restart, caplog):
    failing_once(service, "metrics", Refusal(408, "Timed out"))
    bits = coin_flips(ibm())
    assert "could not read the bill of job job000" in caplog.text
    restart()
    assert (coin_flips(ibm()) == bits).all()
    assert [(job.billed, job.stale) for job in Ledger().jobs()] == [(2, False)]


def test_a_result_of_the_wrong_size_is_not_kept(service):
    service.held = 1
    with pytest.raises(JobsPending):
        coin_flips(ibm(timeout=0))
    service.finish()
    service.jobs[0].shots = 99
    with pytest.raises(ServiceError, match="other shots or bits"):
        coin_flips(ibm())
    assert Ledger().jobs()[0].open


def test_a_job_that_is_slow_to_be_listed_is_waited_for(service, monkeypatch):
    failing_once(service, "submit")
    with pytest.raises(ServiceError):
        coin_flips(ibm())
    service.listing = lambda **_: {"jobs": [], "count": 0}
    monkeypatch.setattr(follower, "SETTLE_SECONDS", 1000)
    monkeypatch.setattr(follower.time, "sleep", lambda _: vars(service).pop("listing", None))
    coin_flips(ibm())
    assert len(service.jobs) == 1


def test_a_job_that_the_client_sent_twice_after_a_gateway_error_is_cancelled_once(service):
    service.held = 1
    failing_once(service, "submit", Refusal(502, "Bad gateway"))
    coin_flips(ibm())
    assert [job.status for job in service.jobs] == ["Cancelled", "Completed"]


def test_a_job_of_another_account_is_not_sent_again(service):
    service.held = 1
    with pytest.raises(JobsPending):
        coin_flips(ibm(timeout=0))
    service.jobs.clear()
    with pytest.raises(ServiceError, match="IBM has no job job000"):
        coin_flips(ibm())
    assert not service.jobs


@pytest.mark.parametrize("route", ["instances", "submit", "results"])
def test_a_token_reaches_no_error_log_or_file(service, route, caplog, tmp_path):
    leak = f"Traceback: 400 for {TOKEN} with Authorization: Bearer {BEARER}"
    if route == "results":
        service.slowness, service.results = 1e6, lambda *_, **__: leak
    else:
        failing_once(service, route, Refusal(400, leak))
    caplog.set_level(logging.DEBUG, "twiqrnn_devices")
    with pytest.raises(DynamicCircuitError, match=r"400 for \*|valid API token") as caught:
        coin_flips(ibm())
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    shown += "".join(file.read_text("latin-1") for file in tmp_path.glob("ledger*"))
    assert TOKEN not in shown
    assert "eyJ" not in shown
