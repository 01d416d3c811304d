"""From a saved model to hardware and back, through the command line."""

import re

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch

import twiqrnn
from twiqrnn.circuits.config import device_config
from twiqrnn.forecasting import load
from twiqrnn_devices import BudgetError, EarlierJobOpen, JobsPending, Ledger


@pytest.fixture
def wave(tmp_path):
    values = 0.8 * np.sin(0.9 * np.arange(80)) * np.cos(0.2 * np.arange(80))
    pd.DataFrame({"x": values}).to_csv(tmp_path / "wave.csv", index=False)
    return values


@pytest.fixture
def custom(wave, tmp_path):
    """A user's own cell with a Bernoulli gate, trained in a torch loop and saved."""

    def step(x, theta, memory, output):
        qml.RY(theta[0] * x[0] + theta[1], output[0])
        qml.CRX(theta[2], [output[0], memory[0]])
        qml.IsingXX(theta[3], [memory[0], output[0]])

    model = twiqrnn.QRNN(twiqrnn.Cell(step, 1, 1, 4), gate=twiqrnn.ConstantGate(0.8))
    x = torch.from_numpy(wave)[None, :, None]
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(5):
        optimiser.zero_grad()
        ((model(x[:, :-1]) - x[:, 1:]) ** 2).mean().backward()
        optimiser.step()
    model.save(tmp_path / "model.json")


def assert_predicts_everywhere(command, model):
    def predicted(device):
        command(f"predict {model} wave.csv --out p.csv --device {device} --seed 1")
        return pd.read_csv("p.csv").iloc[10:]

    exact = predicted("exact")["prediction"]
    assert np.abs(predicted("default.mixed")["prediction"] - exact).max() < 1e-8
    aer, fake = predicted("aer"), predicted("fake_marrakesh")
    assert (aer["stderr"] > 0).all()
    assert 0.5 < ((aer["prediction"] - exact) / aer["stderr"]).std() < 1.6
    assert (fake["stderr"] > 0).all()
    assert (fake["prediction"] - exact).std() < 0.35 * exact.std()


def test_a_fitted_model_predicts_on_every_device(command, wave):
    quick = "--set iterations=10 --set candidates=1 --set ahead=0 --set linear=false"
    command(f"fit wave.csv --out fitted {quick}")
    assert_predicts_everywhere(command, "fitted")


def test_a_custom_cell_predicts_on_every_device(command, custom):
    assert_predicts_everywhere(command, "model.json")


def test_estimate_submits_nothing_and_is_what_predict_then_reserves(command, custom, service):
    options = "model.json wave.csv --device ibm --shots 200 --rows 70:"
    printed = command(f"estimate {options} --budget 1", 1)
    assert not service.jobs
    for label in ("ibm_seven", "Circuits", "Two-qubit gates", "T2", "OVER", "budget is 1"):
        assert label in printed
    assert "the budget is 1" in command(f"predict {options} --out p.csv --budget 1", 1)
    assert not service.jobs
    command(f"predict {options} --out p.csv")
    [job] = Ledger().jobs()
    assert re.search(r"QPU seconds +([\d.]+)", printed)[1] == f"{job.estimate:.1f}"
    assert "use a device such as" in command("estimate model.json wave.csv --device aer", 1)


def test_submit_leave_collect_export_and_replay(command, custom, service, restart, tmp_path):
    (tmp_path / "chip.yaml").write_text("device: ibm\nsource: host\npatterns: 3\nshots: 90")
    predict = "predict model.json wave.csv --rows 70: --device"
    assert "no jobs" in command("jobs")
    service.held = 1
    assert "not finished yet" in command(f"{predict} chip.yaml --out p.csv --no-wait")
    assert not (tmp_path / "p.csv").exists()
    assert "submitted" in command("jobs")
    assert "not finished" in command("jobs export --out run.zip", 1)
    service.finish()
    restart()
    assert re.search(r"job000 +ibm_seven .* 2\.0 +0\.03333 +done", command("jobs --refresh"))
    command(f"{predict} chip.yaml --out p.csv")
    assert len(service.jobs) == 1

    restart()
    command(f"{predict} chip.yaml --out fresh.csv --run second")
    assert len(service.jobs) == 2
    command("jobs export job000 --out run.zip")
    service.calls.clear()
    command(f"{predict} run.zip --out replayed.csv")
    taken, fresh, replayed = (
        (tmp_path / f"{n}.csv").read_text() for n in ("p", "fresh", "replayed")
    )
    assert replayed == taken != fresh
    assert not service.calls
    for kept in ("run.zip", Ledger().path):
        assert "would overwrite" in command(f"{predict} run.zip --out {kept}", 1)
    assert "no shots of these circuits" in command(f"{predict} run.zip --out p.csv --shots 9", 1)


def test_cancel(command, custom, service):
    service.held = 3
    predict = "predict model.json wave.csv --rows 78: --device ibm --shots 10 --out p.csv --no-wait"
    for name in ("a", "b", "c"):
        command(f"{predict} --run {name}")
    assert "or pass --all" in command("jobs cancel", 1)
    assert "has no run, work or job 'd'" in command("jobs cancel d", 1)
    assert "cancelled" in command("jobs cancel a")
    assert [job.status for job in service.jobs] == ["Cancelled", "Queued", "Queued"]
    service.jobs[1].run()
    command("jobs cancel --all")
    assert [job.state for job in Ledger().jobs()] == ["cancelled", "done", "cancelled"]


def grow(tmp_path):
    with (tmp_path / "wave.csv").open("a") as file:
        file.write("0.1\n")


def test_a_command_stops_while_its_job_for_older_data_is_open(
    command, custom, service, restart, tmp_path, caplog
):
    options, service.held = "model.json wave.csv --device ibm --shots 10 --rows", 9
    command(f"predict {options} 70: --out p.csv --no-wait")
    grow(tmp_path)
    restart()
    assert "--rows 70:80" in command(f"predict {options} 70: --out p.csv --no-wait", 1)
    assert "sent job job000" in command(f"estimate {options} 70:", 1)
    service.finish()
    assert "done, not used yet" in command("jobs --refresh")
    assert "sent job job000" in command(f"predict {options} 70: --out p.csv", 1)
    assert len(service.jobs) == 1
    for other in ("60:70", "70: --run second", "70: --shots 11"):
        restart()
        assert "not finished" in command(f"predict {options} {other} --out q.csv --no-wait")
    assert "paid for beside job job000" in caplog.text
    assert "1 sent before will be picked up" in command(f"estimate {options} 70:80 --budget 0")
    command(f"predict {options} 70:80 --out p.csv")
    assert len(service.jobs) == 4
    assert "not finished" in command(f"predict {options} 70: --out p.csv --no-wait")


def test_unused_results_can_be_given_up_and_are_still_kept(command, custom, service, tmp_path):
    line, service.held = "predict model.json wave.csv --device ibm --shots 10 --out p.csv", 1
    assert "p.csv was not written" in command(f"{line} --no-wait")
    service.finish()
    command("jobs --refresh")
    grow(tmp_path)
    command(re.search("`twiqrnn (jobs cancel .*)`.", command(line, 1).split(" To pay")[0])[1])
    command(line)
    command(f"{line} --rows 0:80")
    assert len(service.jobs) == 2


def test_predict_in_one_process_reuses_its_shots_and_run_does_not(custom, service, wave, tmp_path):
    model = load(tmp_path / "model.json")
    device = device_config("ibm", shots=20, source="host", patterns=2, lines=1, wait=False)
    first, second = (model.predict(wave[:9], device=device).frame for _ in range(2))
    assert first.equals(second)
    assert len(service.jobs) == 1
    for _ in range(2):
        model.network.run(wave[None, :9, None], device=device)
    assert model.predict(wave[:9], device=device).frame.equals(first)
    assert len(service.jobs) == 3
    service.held = 1
    with pytest.raises(JobsPending):
        model.predict(wave[:10], device=device)
    with pytest.raises(EarlierJobOpen, match="job003"):
        model.predict(wave[:11], device=device)


def test_a_repeated_rehearsal_of_predict_is_charged_once(custom, wave, tmp_path):
    model, device = load(tmp_path / "model.json"), device_config("fake_manila", budget=5, shots=9)
    for _ in range(3):
        model.predict(wave[:9], device=device)
    with pytest.raises(BudgetError):
        model.predict(wave[:10], device=device)


@pytest.mark.parametrize(
    ("readout", "settings", "cause"),
    [
        ("idle", "mitigation: true", "mitigation needs"),
        ("probe", "source: host\npatterns: 2", "none did"),
        ("hold", "shots: 5000000", "one run may hold"),
        ("hold", "decoupling: true", "decoupling with an `if`"),
        ("hold", "rep_delay: 250", "rep_delay is in seconds"),
        ("hold", "budget: 3", "the budget is 3"),
        ("hold", "ledger: wave.csv", "cannot use the ledger"),
    ],
)
@pytest.mark.parametrize("device", ["ibm", "fake_lagos"])
def test_estimate_and_a_rehearsal_refuse_what_hardware_does_and_nothing_is_sent(
    command, service, wave, tmp_path, device, readout, settings, cause
):
    cell, gate = twiqrnn.LineCell(1, 1, 1), twiqrnn.ConstantGate(0.5)
    twiqrnn.QRNN(cell, gate=gate, readout=readout).save(tmp_path / "model.json")
    (tmp_path / "chip.yaml").write_text(f"device: {device}\n{settings}")
    options = "model.json wave.csv --device chip.yaml"
    estimated, predicted = (
        command(f"estimate {options}", 1),
        command(f"predict {options} --out p", 1),
    )
    assert cause in predicted
    assert estimated.endswith(predicted)
    assert not service.jobs
