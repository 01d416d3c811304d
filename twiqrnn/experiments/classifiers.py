"""NQDE and the quantum recurrent classifier beside classical models, on the same splits."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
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
from twiqrnn.errors import InputError
from twiqrnn.experiments import Distinct, Experiment, Seeds
from twiqrnn.experiments.baselines.classifying import CANDIDATES, ROCKETS, UPDATES, baseline_labels
from twiqrnn.experiments.outputs import experiment_files, mean_and_deviation, write_results
from twiqrnn.experiments.tasks import TrialRun, run_table, run_tasks

ModelName = Literal["nqde", "qrnn", "cde", "gru", "minirocket", "multirocket"]
LabelledCases = tuple[list[Case], np.ndarray]
OUTPUT = experiment_files("classifiers", "runs.csv", "table.md")
ARCHIVES = ("aeon", "sktime")  # Packages that ship some sets of the UCR and UEA archives.


class Config(Experiment):
    """What to compare.

    Attributes:
        data: ``spirals``, sets inside aeon or sktime, or stems of ``_TRAIN.ts`` and ``_TEST.ts``.
        models: Ours run with their defaults. A baseline's settings are chosen for each set.
        settings: Parameters of ``nqde`` or ``qrnn`` to use in place of their defaults.
        ablations: Further columns, each a name and the parameters of ``nqde`` that it changes.
        seeds: Each model is trained once for each.
    """

    data: Distinct[str]
    models: Distinct[ModelName] = ("nqde", "cde", "gru", "minirocket")
    settings: dict[Literal["nqde", "qrnn"], dict[str, Any]] = pydantic.Field(default_factory=dict)
    ablations: dict[str, dict[str, Any]] = pydantic.Field(default_factory=dict)
    seeds: Seeds = (0, 1, 2)

    @pydantic.model_validator(mode="after")
    def _settings_act(self) -> Self:
        if unused := self.settings.keys() - set(self.models):
            raise ValueError(f"settings.{min(unused)} is for a model that is not among models")
        return self


def load_splits(name: str) -> tuple[LabelledCases, LabelledCases]:
    """The training and test cases of ``spirals``, a set in a package, or two ``.ts`` files."""
    if name == "spirals":
        made = [spirals(seed=seed) for seed in (0, 1)]
        train, test = ((as_cases([Case(p.T, times) for p in x]), y) for x, times, y in made)
        return train, test
    packages = [spec.origin for spec in map(find_spec, ARCHIVES) if spec and spec.origin]
    stems = [name, *(Path(origin).parent / "datasets/data" / name / name for origin in packages)]
    stem = next((stem for stem in stems if Path(f"{stem}_TRAIN.ts").is_file()), None)
    if stem is None:
        raise InputError(
            f"{name} is not spirals or a set inside an installed {' or '.join(ARCHIVES)}, and "
            f"{name}_TRAIN.ts is absent"
        )
    first, second = (read_cases(f"{stem}_{part}.ts") for part in ("TRAIN", "TEST"))
    return (first.cases, first.labels), (second.cases, second.labels)


def choose_settings(model: str, train: LabelledCases) -> dict[str, Any]:
    """The baseline's candidate that does best on a third of the training cases.

    A network's candidates get a quarter of the updates that the winner then gets.
    """
    cases, labels = train
    if model in ROCKETS and len({case.values.shape for case in cases}) == 1:
        return CANDIDATES[model][0]  # They differ only in how they make the lengths equal.
    held = stratified_folds(labels, 3, np.random.default_rng(0)) == 0
    known, new = ([cases[i] for i in np.flatnonzero(part)] for part in (~held, held))

    def accuracy(settings: dict[str, Any]) -> float:
        found = baseline_labels(model, settings, known, labels[~held], new, 0, updates=UPDATES // 4)
        return np.mean(found == labels[held])

    return max(CANDIDATES[model], key=accuracy)


def score_model(
    model: str, settings: dict[str, Any], train: LabelledCases, test: LabelledCases, seed: int
) -> dict[str, float]:
    """Test accuracy and CPU seconds. For our models, also the mean probability of the answer."""
    start = time.process_time()
    if model in CANDIDATES:
        accuracy = np.mean(baseline_labels(model, settings, *train, test[0], seed) == test[1])
        return {"accuracy": accuracy, "cpu_seconds": time.process_time() - start}
    fitted = SequenceClassifier.named(model)().set_params(**settings, random_state=seed).fit(*train)
    probs = fitted.predict_proba(test[0])
    return {
        "accuracy": np.mean(fitted.classes_[probs.argmax(axis=1)] == test[1]),
        "cpu_seconds": time.process_time() - start,
        "confidence": probs.max(axis=1).mean(),
    }


def _table(runs: pd.DataFrame) -> pd.DataFrame:
    """Mean test accuracy in per cent, with its standard deviation over the seeds."""
    scores = runs.pivot(index=["data", "seed"], columns="model", values="accuracy")
    scores = scores[runs["model"].unique()]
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
    for name, (train, test) in splits.items():
        columns = [(str(model), model, chosen[name, model]) for model in config.models]
        for ablation, changes in config.ablations.items():
            columns.append((f"nqde, {ablation}", "nqde", given.get("nqde", {}) | changes))
        for (column, model, settings), seed in product(columns, config.seeds):
            yield (
                {"data": name, "model": column, "seed": seed, "settings": str(settings)},
                {"model": model, "settings": settings, "train": train, "test": test, "seed": seed},
            )


def run(config: Config, out: Path) -> None:
    """Write ``runs.csv``, with a row for each run, and ``table.md``."""
    OUTPUT.check(out)
    runs = run_table(score_model, _runs(config, out), out, compute=config.compute, label="Training")
    runs["settings"] = runs.pop("settings")  # The widest column goes last.
    write_results(OUTPUT, out, {"runs.csv": runs, "table.md": _table(runs)})
