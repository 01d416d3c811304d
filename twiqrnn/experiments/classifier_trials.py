"""The tasks of the comparison of classifiers."""

import copy
import time
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from twiqrnn.classification.sequence_classifier import SequenceClassifier, stratified_folds
from twiqrnn.data.case_files import read_cases
from twiqrnn.data.cases import Case, as_cases
from twiqrnn.data.spirals import spirals
from twiqrnn.errors import InputError, import_extra
from twiqrnn.experiments.sequence_baselines import CANDIDATES, baseline_labels

Split = tuple[list[Case], np.ndarray]


def load_splits(name: str) -> tuple[Split, Split]:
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


def choose_settings(model: str, train: Split) -> dict[str, Any]:
    """The baseline's candidate that does best on a third of the training cases."""
    cases, labels = train
    held = stratified_folds(labels, 3, np.random.default_rng(0)) == 0
    known, new = ([cases[i] for i in np.flatnonzero(part)] for part in (~held, held))

    def accuracy(settings: dict[str, Any]) -> float:
        found = baseline_labels(model, settings, known, labels[~held], new, seed=0)
        return np.mean(found == labels[held])

    return max(CANDIDATES[model], key=accuracy)


def score_model(
    model: str, settings: dict[str, Any], train: Split, test: Split, seed: int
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
