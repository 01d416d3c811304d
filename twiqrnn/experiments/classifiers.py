"""NQDE and the quantum recurrent classifier beside classical models, on the same splits."""

import copy
import time
from collections.abc import Iterator
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pydantic

from twiqrnn.classification.sequence_classifier import SequenceClassifier, stratified_folds
from twiqrnn.data.case_files import read_cases
from twiqrnn.data.cases import Case, as_cases
from twiqrnn.data.spirals import spirals
from twiqrnn.errors import InputError, import_extra
from twiqrnn.experiments import Distinct, Experiment, Seeds
from twiqrnn.experiments.baselines.classifying import CANDIDATES, baseline_labels
from twiqrnn.experiments.outputs import experiment_files, mean_and_deviation, write_results
from twiqrnn.experiments.tasks import TrialRun, run_table, run_tasks

ModelName = Literal["nqde", "qrnn", "cde", "gru", "minirocket"]
LabelledCases = tuple[list[Case], np.ndarray]
OUTPUT = experiment_files("classifiers", "runs.csv", "table.md")


class Config(Experiment):
    """What to compare.

    Attributes:
        data: ``spirals``, sets inside aeon, or stems of pairs of ``_TRAIN.ts`` and ``_TEST.ts``.
        models: Ours run with their defaults. A baseline's settings are chosen for each set.
        settings: Parameters of ``nqde`` or ``qrnn`` to use in place of their defaults.
        seeds: Each model is trained once for each.
    """

    data: Distinct[str]
    models: Distinct[ModelName] = ("nqde", "cde", "gru", "minirocket")
    settings: dict[Literal["nqde", "qrnn"], dict[str, Any]] = pydantic.Field(default_factory=dict)
    seeds: Seeds = (0, 1, 2)

    @pydantic.model_validator(mode="after")
    def _settings_act(self) -> Self:
        if unused := self.settings.keys() - set(self.models):
            raise ValueError(f"settings.{min(unused)} is for a model that is not among models")
        return self


def load_splits(name: str) -> tuple[LabelledCases, LabelledCases]:
    """The training and test cases of ``spirals``, a set inside aeon, or two ``.ts`` files."""
    if name == "spirals":
        made = [spirals(seed=seed) for seed in (0, 1)]
        train, test = ((as_cases([Case(p.T, times) for p in x]), y) for x, times, y in made)
        return train, test
    stem = name
    if not Path(f"{stem}_TRAIN.ts").is_file():
        stem = str(files(import_extra("aeon", "aeon")) / "datasets" / "data" / name / name)
    if not Path(f"{stem}_TRAIN.ts").is_file():
        raise InputError(
            f"{name} is not spirals or a set inside aeon, and {name}_TRAIN.ts is absent"
        )
    first, second = (read_cases(f"{stem}_{part}.ts") for part in ("TRAIN", "TEST"))
    return (first.cases, first.labels), (second.cases, second.labels)


def choose_settings(model: str, train: LabelledCases) -> dict[str, Any]:
    """The baseline's candidate that does best on a third of the training cases."""
    cases, labels = train
    held = stratified_folds(labels, 3, np.random.default_rng(0)) == 0
    known, new = ([cases[i] for i in np.flatnonzero(part)] for part in (~held, held))

    def accuracy(settings: dict[str, Any]) -> float:
        found = baseline_labels(model, settings, known, labels[~held], new, seed=0)
        return np.mean(found == labels[held])

    return max(CANDIDATES[model], key=accuracy)


def score_model(
    model: str, settings: dict[str, Any], train: LabelledCases, test: LabelledCases, seed: int
) -> dict[str, float]:
    """Test accuracy and CPU seconds. For NQDE, also the accuracy of each of its two parts alone."""
    start = time.process_time()
    if model in CANDIDATES:
        accuracy = np.mean(baseline_labels(model, settings, *train, test[0], seed) == test[1])
        return {"accuracy": accuracy, "cpu_seconds": time.process_time() - start}
    fitted = SequenceClassifier.named(model)().set_params(**settings, random_state=seed).fit(*train)
    result = {"accuracy": fitted.score(*test), "cpu_seconds": time.process_time() - start}
    for part, weights in zip(getattr(fitted, "validation_", ()), np.eye(2), strict=False):
        alone: Any = copy.copy(fitted)
        alone.weights_ = weights
        result[part] = alone.score(*test)
    return result


def _table(runs: pd.DataFrame) -> pd.DataFrame:
    """Mean test accuracy in per cent, with its standard deviation over the seeds."""
    scores = runs.pivot(index=["data", "seed"], columns="model", values="accuracy")
    scores = scores[runs["model"].unique()]
    for part in runs.columns.intersection(["members", "bank"]):
        scores[f"nqde, {part} alone"] = runs.groupby(["data", "seed"])[part].max()
    rows = []
    groups = {name: scores.loc[name] for name in runs["data"].unique()}
    for name, group in (groups | {"Mean": scores.groupby("seed").mean()}).items():
        spread = (100 * group).agg(["mean", "std"]).fillna(dict.fromkeys(group, 0)).T.to_numpy()
        rows.append([name, *(mean_and_deviation(*pair, form=".1f") for pair in spread)])
    return pd.DataFrame(rows, columns=["Data", *scores.columns])


def _runs(config: Config, out: Path) -> Iterator[TrialRun]:
    """Every run, once each baseline's settings are chosen for each set by tasks of their own."""
    splits = {name: load_splits(name) for name in config.data}
    pairs = list(product(config.data, config.models))
    tuned = [(name, model) for name, model in pairs if model in CANDIDATES]
    tasks = [{"model": model, "train": splits[name][0]} for name, model in tuned]
    found = run_tasks(choose_settings, tasks, out, config.compute, "Tuning")
    given: dict[Any, dict[str, Any]] = config.settings
    chosen = {pair: given.get(pair[1], {}) for pair in pairs} | dict(zip(tuned, found, strict=True))
    for (name, model), seed in product(pairs, config.seeds):
        (train, test), settings = splits[name], chosen[name, model]
        yield (
            {"data": name, "model": model, "seed": seed, "settings": str(settings)},
            {"model": model, "settings": settings, "train": train, "test": test, "seed": seed},
        )


def run(config: Config, out: Path) -> None:
    """Write ``runs.csv``, with a row for each run, and ``table.md``."""
    OUTPUT.check(out)
    runs = run_table(score_model, _runs(config, out), out, compute=config.compute, label="Training")
    runs["settings"] = runs.pop("settings")  # The widest column goes last.
    write_results(OUTPUT, out, {"runs.csv": runs, "table.md": _table(runs)})
