"""Experiments, their tasks and their baselines."""

import contextlib
import io
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest import mock

import joblib
import numpy as np
from option_table import acts, refused

from option_cases import afresh
from twiqrnn.errors import validated
from twiqrnn.experiments import Compute, paper, run_experiment
from twiqrnn.experiments.baselines import tuned_predictions
from twiqrnn.experiments.paper.config import Recipe
from twiqrnn.experiments.paper.signals import cosine_task
from twiqrnn.experiments.paper.trials import Trial, run_trial
from twiqrnn.experiments.tasks import run_table, run_tasks


def in_turn(calls):
    return [function(*arguments) for function, arguments, _ in calls]


def pools_of(work):
    """A probe of how many processes ``work`` asks for, and what it says. One process does all."""

    @afresh
    def probe(**options):
        pool = mock.Mock(return_value=in_turn)
        two_cores = mock.Mock(Parallel=pool, cpu_count=lambda: 2, delayed=joblib.delayed)
        with (
            mock.patch("twiqrnn.experiments.tasks.joblib", two_cores),
            contextlib.redirect_stderr(io.StringIO()) as said,
        ):
            found = work(**options)
        return found, [call.args[0] for call in pool.call_args_list], said.getvalue()

    return probe


def mean_of(data):
    return {"mean": fmean(data)}


def twice(run, tasks, **options):
    """The second call says, under its label, that the results are saved."""
    return [run(mean_of, tasks, "out", **options) for _ in range(2)]


TASKS = [{"data": [1, 2]}, {"data": [3, 5]}]
OF_TASKS = {"compute": Compute(jobs=1), "label": "Mine"}
acts("experiments.tasks.run_tasks", pools_of(partial(twice, run_tasks, TASKS)), **OF_TASKS)
rows = partial(twice, run_table, [({}, task) for task in TASKS])
acts("experiments.tasks.run_table", pools_of(rows), **OF_TASKS)


@pools_of
def experimented(overrides=(), **keys):
    settings = {"datasets": ["nile"], "models": ["persistence", "ar"]} | keys
    Path("config.yaml").write_text(str(settings))
    run_experiment("config.yaml", "out", overrides)
    return len(Path("out/results.csv").read_text().splitlines())


acts("experiments.run_experiment", experimented, overrides=["models=[persistence]"])
acts("experiments.Experiment", experimented, compute={"jobs": 1})
refused("experiments.Experiment", experimented, experiment="another")


def tuned(**options):
    step = np.arange(60)
    rising = step + np.sin(step)
    steps = [rising], [np.roll(rising, -1)], [step < 30], [(step >= 30) & (step < 45)]
    return tuned_predictions("esn", *steps, **{"trials": 2} | options)


ANCHORS = [np.arange(60) + np.sin(np.arange(60))]
acts("experiments.baselines.tuned_predictions", tuned, trials=12, seed=1, anchors=ANCHORS)


def trial_of(model, **fixed):
    def probe(**fields):
        cell = {"kind": "ising", "n_memory": 1, "n_output": 1}
        recipe = validated(Recipe, {"cell": cell} | fixed | fields, "recipe")
        return run_trial(Trial(cosine_task(0.1), False, model, recipe, 0))["errors"]

    return probe


def planned(**fields):
    """The models that the experiment hands to its tasks."""
    config = paper.Config(trials=1, a=[0.1], recipes={"one": Recipe(training="paper", **fields)})
    with (
        mock.patch.object(paper, "run_table", side_effect=InterruptedError) as run,
        contextlib.suppress(InterruptedError),
    ):
        paper.run(config, Path("out"))
    return [labels["model"] for labels, _ in run.call_args.args[1]]


RECIPE = "experiments.paper.config.Recipe"
OF_PAPER = {"readout": "hold", "method": {"evaluations": 9}, "rounds": 2, "patterns": 3}
OF_EXACT = {"restarts": 3, "iterations": 8}
published = trial_of("known", training="paper", rounds=1, patterns=2, method={"evaluations": 20})
exact = trial_of("plain", training="exact", restarts=1, iterations=4)
acts(RECIPE, planned, models=["plain"])
acts(RECIPE, published, **OF_PAPER, cell={"kind": "line", "n_memory": 1, "n_output": 1})
acts(RECIPE, trial_of("lstm", training="paper", epochs=1), epochs=2)
acts(RECIPE, exact, **OF_EXACT)
refused(RECIPE, published, **OF_EXACT)
refused(RECIPE, exact, **OF_PAPER, epochs=2)
