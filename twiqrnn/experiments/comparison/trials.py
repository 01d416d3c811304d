"""One model on one data set. All are fitted, chosen and scored on the same steps."""

import time
from typing import Any

import numpy as np

from twiqrnn.backends.running import get_backend
from twiqrnn.data import Dataset, Series
from twiqrnn.experiments.baselines import BASELINES, tuned_predictions
from twiqrnn.forecasting import FitConfig, Score, fit
from twiqrnn.forecasting.fitting.holdout import FitBatch, Holdout
from twiqrnn.forecasting.fitting.preparation import differ
from twiqrnn.forecasting.inputs import Scale, columns_of
from twiqrnn.forecasting.reporting import persistence, truth

# The settings of fit that say what is to be predicted from what. The others are the QRNN's own.
_TASK_SETTINGS = {"horizon", "test_fraction", "validation_fraction", "scaling", "max_rows"}
_PLOTTED = 80
Predicted = tuple[list[np.ndarray], dict[str, Any]]


def arguments(
    model: str, data: Dataset, config: FitConfig, seed: int, trials: int
) -> dict[str, Any]:
    """The arguments of :func:`evaluate`, without whatever cannot affect this model's result."""
    if model == "qrnn":
        config = config.model_copy(update={"seed": seed})
    else:
        config = FitConfig(**{key: getattr(config, key) for key in _TASK_SETTINGS})
    tuning = {"seed": seed, "trials": trials} if model in BASELINES else {}
    return {"model": model, "data": data, "config": config, **tuning}


def scored_steps(split: Holdout) -> list[np.ndarray]:
    """For each series, the held-out steps that ``fit`` scores too."""
    horizon = split.config.horizon
    return [
        test & ~np.isnan(truth(one, horizon, split.step) + persistence(one, horizon))
        for one, test in zip(split.data.series, split.test, strict=True)
    ]


def _qrnn(split: Holdout) -> Predicted:
    """A model that is trained for shots is scored on that many, drawn by the exact engine."""
    config, data = split.config, split.data
    model = fit(data, config, progress=False).model
    rows = "test" if config.training_shots else None
    outputs = model.outputs(data, rows, get_backend(), None)
    return [one[:, 0] for one in outputs.predictions], model.facts()


def _baseline_of_fit(split: Holdout, model: str) -> Predicted:
    """The autoregression or the seasonal naive forecast, exactly as ``fit`` reports them.

    They depend on the logarithms, jumps and seasons that it chooses, and on how it passes blank
    rows. So they come from a fit, in which the circuit is not trained.
    """
    config = split.config.model_copy(update={"iterations": 0, "candidates": 1})
    fitted = fit(split.data, config, progress=False)
    recipe = fitted.model.recipe
    predicted = split.data.to_steps(fitted.frame[model].to_numpy())
    return predicted, {"form": recipe.blend.ar.name} if model == "ar" else {"season": recipe.season}


def _scales(split: Holdout) -> list[Scale]:
    """For each series, the mean and deviation of its fitted rows, or of all if they are alike."""
    parts = [
        columns_of(one[:size]) for one, size in zip(split.data.series, split.sizes, strict=True)
    ]
    together, mode = Scale.of(np.concatenate(parts)), split.config.scaling
    apart = mode == "apart" or (mode == "auto" and differ([p[:, -1] for p in parts if len(p)]))
    return [Scale.of(part) if apart and len(part) > 1 else together for part in parts]


def _sequence(task: FitBatch, one: Series, scale: Scale) -> tuple[np.ndarray, ...]:
    """A series in standard units: inputs, with log Δt if it varies; targets; latest targets."""
    x, horizon = (one.inputs - scale.centre[:-1]) / scale.spread[:-1], task.holdout.config.horizon
    if not task.even:
        x = np.column_stack([x, np.log(one.intervals(task.holdout.step))])
    y, latest = truth(one, horizon, task.holdout.step), persistence(one, horizon)
    return x, *((values - scale.centre[-1]) / scale.spread[-1] for values in (y, latest))


def _masks(split: Holdout, task: FitBatch) -> tuple[list[np.ndarray], ...]:
    """The QRNN's training and validation steps, laid over the whole series."""
    rows = {one.name: row for row, one in enumerate(task.series)}
    target = task.horizon_target()
    parts = target.training, target.validation
    masks = tuple([np.zeros(len(one), bool) for one in split.data.series] for _ in parts)
    for k, (one, size) in enumerate(zip(split.data.series, split.sizes, strict=True)):
        if (row := rows.get(one.name)) is not None:
            for mask, part in zip(masks, parts, strict=True):
                mask[k][size - task.lengths[row] : size] = part[row, : task.lengths[row]]
    return masks


def _tuned(split: Holdout, model: str, seed: int, trials: int) -> Predicted:
    task, series, scales = FitBatch.unscaled(split), split.data.series, _scales(split)
    train, valid = _masks(split, task)
    xs, ys, latest = zip(
        *(_sequence(task, *pair) for pair in zip(series, scales, strict=True)), strict=True
    )
    anchors = None if task.own is None else latest
    standard, chosen = tuned_predictions(model, xs, ys, train, valid, trials, seed, anchors)
    pairs = zip(scales, standard, strict=True)
    return [scale.centre[-1] + scale.spread[-1] * values for scale, values in pairs], chosen


def _predict(split: Holdout, model: str, **tuning: int) -> Predicted:
    if model == "persistence":
        return [persistence(one, split.config.horizon) for one in split.data.series], {}
    if model in BASELINES:
        return _tuned(split, model, **tuning)
    return _qrnn(split) if model == "qrnn" else _baseline_of_fit(split, model)


def evaluate(model: str, data: Dataset, config: FitConfig, **tuning: int) -> dict[str, Any]:
    """Fit one model, and return its held-out errors, its choices and its first predictions."""
    split, start = Holdout.of(data, config), time.process_time()
    predictions, chosen = _predict(split, model, **tuning)
    seconds = time.process_time() - start
    pairs = [
        (truth(one, config.horizon, split.step)[steps], predicted[steps])
        for one, predicted, steps in zip(data.series, predictions, scored_steps(split), strict=True)
        if steps.any()
    ]
    errors = np.concatenate([predicted - actual for actual, predicted in pairs])
    variance = sum(len(actual) * actual.var() for actual, _ in pairs) / len(errors)
    score = Score.of(model, errors, variance)
    figures = {"nmse": score.nmse, "rmse": score.rmse, "mae": score.mae, "rows": len(errors)}
    return {
        "figures": figures | {"cpu_seconds": round(seconds, 2)},
        "chosen": chosen,
        "trace": {"truth": pairs[0][0][:_PLOTTED], "predicted": pairs[0][1][:_PLOTTED]},
    }
