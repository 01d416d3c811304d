"""Each baseline beside an outside reference. ``benchmarks.baselines`` has the slower checks."""

import numpy as np
import pytest
import torch
from aeon.forecasting import NaiveForecaster
from reservoirpy import ESN, datasets
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicHermiteSpline
from sklearn.linear_model import LinearRegression

from twiqrnn.data import load_example, narma10, read_series
from twiqrnn.experiments.baselines import tuned_predictions
from twiqrnn.experiments.baselines.classifying import NeuralCDE
from twiqrnn.experiments.comparison.trials import evaluate
from twiqrnn.forecasting import FitConfig


def held_out_errors(name, x, y, trials):
    """The errors on the last fifth of the rows."""
    part = np.arange(len(y)) / len(y)
    train, valid = part < 0.64, (part >= 0.64) & (part < 0.8)
    (predicted,), _ = tuned_predictions(name, [x], [y], [train], [valid], trials)
    return (predicted - y)[part >= 0.8]


@pytest.mark.parametrize("seed", [0, 5])
def test_esn_beats_an_untuned_reservoir_on_narma(seed):
    u, y = narma10(seed=seed).to_numpy().T
    untuned = ESN(units=300, sr=0.9, ridge=1e-6, seed=0).fit(
        u[:1600, None], y[:1600, None], warmup=100
    )
    reference = np.mean((untuned.run(u[1600:, None])[:, 0] - y[1600:]) ** 2)
    error = np.mean(held_out_errors("esn", u, y, trials=4) ** 2)
    assert error < min(reference, 0.06 * y[1600:].var())


def test_esn_beats_the_figure_in_the_readme_of_reservoirpy():
    x = datasets.mackey_glass(n_timesteps=2000)[:, 0]
    assert np.sqrt(np.mean(held_out_errors("esn", x[:-1], x[1:], trials=3) ** 2)) < 0.0020282


def test_ar_and_persistence_on_the_sunspots():
    """Nine lags are what statsmodels' example of ``ar_select_order`` chooses for this series."""
    spots = load_example("sunspots").iloc[:, -1].to_numpy(float)
    ar, persistence = (
        evaluate(model, read_series(spots), FitConfig())["figures"]
        for model in ("ar", "persistence")
    )
    rows = ar["rows"]
    windows = np.lib.stride_tricks.sliding_window_view(spots, 10)
    nine = LinearRegression().fit(windows[:-rows, :9], windows[:-rows, 9])
    assert ar["nmse"] < 1.1 * (1 - nine.score(windows[-rows:, :9], windows[-rows:, 9]))
    naive = [NaiveForecaster("last").forecast(spots[:end]) for end in range(-rows, 0)]
    assert persistence["mae"] == pytest.approx(np.abs(naive - spots[-rows:]).mean())


@torch.no_grad()
def test_the_cde_solves_the_equation_of_the_example_of_torchcde():
    """Its control is the Hermite cubic whose slopes are backward differences."""
    torch.manual_seed(0)
    model, path = NeuralCDE(3, 2, hidden=4).double(), torch.randn(8, 3).double().cumsum(0) / 2
    control = CubicHermiteSpline(np.arange(8), path, path.diff(dim=0)[[0, *range(7)]])

    def slope(s, z):
        return model.network(torch.tensor(z)).view(4, 3).numpy() @ control(s, 1)

    z = solve_ivp(slope, (0, 7), model.start(path[0]).numpy(), rtol=1e-8).y[:, -1]
    expected = model.readout(torch.tensor(z))
    np.testing.assert_allclose(model.scores(path[None])[0], expected, atol=1e-3)
