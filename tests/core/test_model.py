import json

import numpy as np
import pytest
import torch

import twiqrnn
from twiqrnn import QRNN, InputError, shot_variance, solve_head
from twiqrnn.storage import replacing
from twiqrnn.training import train

RNG = np.random.default_rng(0)
P, Y = RNG.dirichlet(np.ones(4), (2, 30)), RNG.normal(3, 1, (2, 30))


def test_shot_variance_is_the_variance_of_sampled_predictions():
    head = np.array([4.0, -1, 0.5, 2])
    sampled = np.random.default_rng(1).multinomial(50, P[0, 0], 40_000) / 50 @ head
    assert shot_variance(P, head, 50)[0, 0] == pytest.approx(sampled.var(), rel=0.03)


def test_the_exact_head_is_least_squares_on_the_weighted_steps():
    y, weight, linear = Y.copy(), np.arange(30) >= 5, np.sin(np.arange(60.0)).reshape(2, 30, 1)
    y[:, :5] = np.nan
    design = np.concatenate([P, linear], -1)[:, 5:].reshape(-1, 5)
    expected = np.linalg.lstsq(design, y[:, 5:].ravel())[0]
    assert solve_head(P, y, None, weight=weight, linear=linear) == pytest.approx(expected, abs=1e-6)


def test_the_head_minimises_the_error_expected_with_shots():
    p, y = torch.tensor(P, requires_grad=True), torch.tensor(Y)
    head = solve_head(p, y, shots=5).detach().requires_grad_()
    ((p @ head - y) ** 2 + shot_variance(p, head, 5)).mean().backward()
    assert head.grad.abs().max() < 1e-8
    assert torch.autograd.gradcheck(lambda q: solve_head(q, y, shots=5), p, fast_mode=True)


def test_training_for_shots_survives_them():
    x = np.random.default_rng(2).uniform(-0.8, 0.8, (1, 400, 1))
    y = np.roll(x[..., 0], 1) * x[..., 0]
    errors = {}
    for shots in (None, 1000):
        model = QRNN(twiqrnn.LineCell(1, 3, depth=2))
        train(model, x[:, :200], y[:, :200], weight=np.arange(200) > 4, shots=shots, iterations=80)
        with torch.no_grad():
            for used in (None, 1000):
                predicted = model(x, shots=used, seed=0)[..., 0].numpy()
                errors[shots, used] = np.mean((predicted - y)[:, 200:] ** 2) / y.var()
    assert errors[None, None] < 0.05
    assert errors[1000, 1000] < min(0.15, errors[None, 1000] / 3)


def test_a_model_trained_in_a_torch_loop_saves_and_loads(any_cell, tmp_path):
    cell, n_features = any_cell
    model, x = QRNN(cell, n_targets=2, gating="poisson"), torch.full((1, 5, n_features), 0.4)
    optimiser, before = torch.optim.SGD(model.parameters(), 0.01), model(x).square().mean()
    before.backward()
    optimiser.step()
    assert model(x).square().mean() < before
    model.save(tmp_path / "model.json")
    assert torch.equal(QRNN.load(tmp_path / "model.json")(x), model(x))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda d: d.update(version=99), "format version 99"),
        (lambda d: d.update(format="other"), "not a twiqrnn model"),
        (lambda d: d["qrnn"].pop("head"), "head: Field required"),
        (lambda d: d["qrnn"]["theta"].pop(), "theta has 11 of 12"),
        (lambda d: d["qrnn"]["head"].pop(), "head has 3 of 4"),
        (lambda d: d["qrnn"]["cell"].update(kind="os.system"), "cell must be one of"),
        (lambda d: d["qrnn"]["cell"]["nodes"].append(["eval", 0]), "not a known operation"),
        (lambda d: d["qrnn"]["cell"]["nodes"].append(["theta", 12]), "does not exist"),
        (lambda d: d["qrnn"]["cell"]["gates"][0].update(wires=[9]), "outside the cell's wires"),
        (lambda d: d["qrnn"]["cell"]["gates"][0].update(angle=999), "does not exist"),
    ],
)
@pytest.mark.parametrize("any_cell", ["mixed"], indirect=True)
def test_a_damaged_file_names_the_cause(any_cell, tmp_path, damage, cause):
    file = tmp_path / "model.json"
    QRNN(any_cell[0]).save(file)
    document = json.loads(file.read_text())
    damage(document)
    file.write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        QRNN.load(file)


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    file, model = tmp_path / "model.json", QRNN()
    model.save(file)
    saved = file.read_bytes()
    model.head.data[0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        model.save(file)
    with pytest.raises(FileNotFoundError), replacing(file):
        pass
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == saved


def test_a_head_may_be_a_numpy_vector_and_records_may_be_named():
    model, x = twiqrnn.QRNN(twiqrnn.LineCell(1, 1)), np.full((1, 3, 1), 0.5)
    model.set_head(np.array([0.0, 1.0]))
    assert torch.equal(model(x, records=False), model.run(x).probs[..., 1:])
    with pytest.raises(twiqrnn.InputError, match=r"head must have shape \(2,\)"):
        model.set_head(np.ones(4))
