"""From the fitted rows of a split to a network and its recipe."""

from dataclasses import dataclass

import numpy as np
import torch

from twiqrnn.cells import Cell
from twiqrnn.data import Series
from twiqrnn.forecasting.blend import Blend, width_factor
from twiqrnn.forecasting.calibration import circuit_share, radius
from twiqrnn.forecasting.classical import Classical, at_horizon, further
from twiqrnn.forecasting.designs import designs
from twiqrnn.forecasting.preparation import fit_classical
from twiqrnn.forecasting.recipe import Recipe
from twiqrnn.forecasting.search import Problem, Search, effort, search
from twiqrnn.forecasting.split import Split
from twiqrnn.forecasting.task import Sample, Target, Task
from twiqrnn.forecasting.tracking import PRECISION, Turbulence
from twiqrnn.models.head import shot_variance, solve_head
from twiqrnn.progress import progress_bar

_ALIKE = 0.8
_FLOOR = 0.1  # The least radius, in usual errors.


def _probs(found: Search, main: Classical) -> np.ndarray:
    return Problem.of(found.design, found.network, main, main.target.before(1)).candidate.probs()


def _solve(found: Search, p: np.ndarray, classical: Classical, steps: np.ndarray) -> Blend:
    """The parts of one lead's forecast that have a closed form, fitted on these steps."""
    problem = Problem.of(found.design, found.network, classical, steps)
    one, n = problem.candidate, p.shape[-1]
    solution = solve_head(p, one.y, one.shots, one.ridge, one.warm(steps), one.linear)
    return Blend(
        ar=problem.ar,
        odds=classical.odds,
        warm_up=classical.warm_up,
        **problem.path(solution[n:]),
        head=solution[:n].tolist(),
        share=1,
        radius=0,
    )


@dataclass(frozen=True)
class _Validated:
    """A lead's share for the circuit, and its forecasts ``(series, steps)`` with that share.

    Attributes:
        unseen: Which of them were made without the step's value.
    """

    share: float
    z: np.ndarray
    unseen: np.ndarray


def _validate(found: Search, p: np.ndarray, classical: Classical) -> _Validated:
    task, target, config = classical.task, classical.target, classical.task.config
    training, validation = target.split(config.validation_fraction)
    blend = _solve(found, p, classical, training)
    terms = blend.terms(task.steps, target.lead, blend.ar(task.past), classical.ratio, 1.0)
    shifts = terms.offset + terms.gain * (p @ blend.head) - terms.classical
    error, shift = (target.y - terms.classical)[validation], shifts[validation]
    noise = shot_variance(p[validation], np.array(blend.head), config.training_shots)
    share = 1.0 if config.linear is False else circuit_share(error, shift, noise, target.lead)
    ratio = np.linalg.norm(error - share * shift) / (np.linalg.norm(error) + 1e-300)
    if _ALIKE < ratio < 1 / _ALIKE:  # It errs like the classical forecast, which has more steps.
        z = classical(classical.ar.predictions) + share * shifts * validation
        return _Validated(share, z, ~np.isnan(classical.ar.errors))
    return _Validated(share, terms.classical + share * shifts, validation)


def _usual_error(target: Target, validated: _Validated) -> float:
    """The mean size of an error at the horizon, where the value did not repeat."""
    changed = validated.unseen & ~target.repeated
    steps = changed if changed.any() else validated.unseen
    return max(float(np.abs(target.y - validated.z)[steps].mean()), PRECISION)


def _calibrate(
    found: Search, p: np.ndarray, leads: list[Classical], usual: float | None = None
) -> tuple[list[dict[str, float]], float]:
    """Each lead's share and radius, and the usual error. The first lead is the horizon."""
    task = leads[0].task
    targets, validated = [one.target for one in leads], [_validate(found, p, one) for one in leads]
    usual, level = usual or _usual_error(targets[0], validated[0]), task.config.interval
    start = Turbulence.start(targets[0].lead, usual)
    rows = zip(validated[0].z, task.steps.marks, strict=True)
    factors, settings = np.stack([start.then(*row)[0] for row in rows]), []
    for target, one in zip(targets, validated, strict=True):
        widths = width_factor(task.steps, target.lead, factors)
        # A break after a dead calm must not count as thousands of widths.
        widths = np.maximum(widths, widths[one.unseen].mean() / 4)
        bound = radius(((target.actual - one.z) / widths)[one.unseen], level, target.lead)
        # Jumps are rare and no model foresees them, so those of the training steps count too.
        jumps = np.nanquantile(np.abs(target.actual - target.y) / widths, (1 + level) / 2)
        floor = _FLOOR * usual * (target.lead == targets[0].lead)
        settings.append({"share": one.share, "radius": max(bound, jumps, floor)})
    return settings, usual


def _blends(
    found: Search, p: np.ndarray, leads: list[Classical], settings: list[dict[str, float]]
) -> list[Blend]:
    """Each lead's forecast, fitted on all steps of its task."""
    solved = (_solve(found, p, one, one.target.before(1)) for one in leads)
    return [blend.model_copy(update=own) for blend, own in zip(solved, settings, strict=True)]


def _last_times(split: Split) -> dict[str, float | str]:
    def last(series: Series) -> float | str:
        return series.time[-1].isoformat() if series.dated else float(series.time[-1])

    return {one.name or "": last(one) for one in split.fitted}


def _final(found: Search, split: Split, task: Task, usual: float) -> list[Blend]:
    """The forecasts past the end again, with all but the circuit's angles fitted on every row."""
    whole = split.whole()
    if whole.sizes == split.sizes or not split.ahead:
        return []
    main = at_horizon(Task(Sample.of(whole), task.scaling, task.smoothing))
    p, ahead = _probs(found, main), further(main)
    settings, _ = _calibrate(found, p, [main, *ahead], usual)
    return _blends(found, p, ahead, settings[1:])


def fit_recipe(split: Split, cell: Cell | None, progress: bool) -> tuple[Search, Recipe]:
    """Search the designs, and return the search, whose network is the model's, and the recipe."""
    config, main = split.config, fit_classical(split)
    tried = designs(main.ar, cell)
    if config.noise is not None:  # A chip that will not do is refused before the search.
        from twiqrnn.backends.noise.profile import Noise

        Noise.of(config.noise, tried[0].cell, len(tried[0].encoding.columns))
    total = effort(len(tried), config.iterations, config.noise is not None)
    with progress_bar("Fitting", total, progress) as advance:
        found, leads = search(tried, main, advance), [main, *further(main)]
        settings, usual = _calibrate(found, _probs(found, main), leads)
        found.finish()
        blend, *ahead = _blends(found, _probs(found, main), leads, settings)
        final = _final(found, split, main.task, usual)
    found.network.set_head(torch.tensor(blend.head, dtype=torch.float64)[:, None])
    return found, Recipe(
        layout=split.data.layout,
        step=split.step,
        horizon=config.horizon,
        lead=main.target.lead,
        shots=config.training_shots,
        scaling=main.task.scaling,
        smoothing=main.task.smoothing,
        encoding=found.design.encoding,
        blend=blend.model_copy(update={"head": None}),
        ahead=tuple(ahead),
        final=tuple(final),
        steps=split.ahead if split.own is not None else len(final or ahead),
        interval=config.interval,
        usual_error=usual,
        fitted_until=_last_times(split),
        given_until=_last_times(split.whole()) if final else {},
    )
