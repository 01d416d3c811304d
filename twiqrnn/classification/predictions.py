"""Labels for a file of new cases, and their scores: the work of ``predict`` for a classifier."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from twiqrnn.backends.backend import Backend
from twiqrnn.classification.sequence_classifier import SequenceClassifier, check_labels
from twiqrnn.data.case_files import CaseSet, read_cases
from twiqrnn.data.case_files.long_tables import CaseLayout
from twiqrnn.data.tabular.writing import save_table
from twiqrnn.errors import InputError
from twiqrnn.schemas import Settings, load_config

QUANTUM_INSPIRED = (
    "an NQDE model is quantum-inspired and runs on no quantum device, so it takes no --device or "
    "--shots: train one that does with `twiqrnn classify --model qrnn`"
)


class CaseFileConfig(Settings):
    """The settings of ``predict`` for a classifier."""

    data: CaseLayout = CaseLayout()


def label_file(
    model: Path,
    data: Path,
    out: Path,
    backend: Backend,
    overrides: Iterable[str] = (),
    rows: str | None = None,
    seed: int | None = None,
) -> None:
    """Write a label for each case of a file, or for those in ``rows``, and report."""
    classifier, new = load_with_cases(model, data, overrides, rows)
    backend.check_whole()
    on_device = not backend.exact
    if on_device and classifier.kind != "qrnn":
        raise InputError(QUANTUM_INSPIRED)
    exact = predictions = labelled(classifier, new, classifier.predict_proba(new.cases))
    if on_device:
        probs, stderr = classifier.run(
            new.cases, device=classifier.qrnn_.predicting_on(backend), seed=seed
        )
        predictions = labelled(classifier, new, probs).assign(stderr=stderr)
    save_table(predictions, out)
    print(summary(scores(predictions, classifier.classes_)))
    if on_device:
        accuracy = scores(exact, classifier.classes_).get("accuracy")
        print(
            f"{(exact['label'] == predictions['label']).sum():,} of {len(exact):,} labels are "
            "those of the exact engine"
            + ("." if accuracy is None else f", which has {accuracy:.1%}.")
        )
    print(f"Wrote {out}.")


def circuit_inputs(
    model: Path, data: Path, overrides: Iterable[str] = (), rows: str | None = None
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The `QRNN`, and the ``x`` and ``rate`` that `label_file` would run it on."""
    classifier, new = load_with_cases(model, data, overrides, rows)
    if classifier.kind != "qrnn":
        raise InputError(QUANTUM_INSPIRED)
    return classifier.qrnn_, *classifier.inputs(new.cases)


def load_with_cases(
    model: Path, data: Path, overrides: Iterable[str], rows: str | None
) -> tuple[Any, CaseSet]:
    """A saved classifier, and the cases of a file that is laid out as its training file was."""
    classifier = SequenceClassifier.load(model)
    new = read_like(data, classifier.layout_, load_config(CaseFileConfig, None, overrides).data)
    if rows is not None:
        from twiqrnn.data.tabular.row_ranges import chosen_rows

        if rows == "test":
            raise InputError("--rows for a classifier counts cases, as in 0:20; it has no `test`")
        new = new.only(chosen_rows(rows, len(new.cases)))
    check_new(new, len(classifier.scaling_.mean), classifier.classes_.astype(str), data)
    return classifier, new


def read_like(file: Path, trained: CaseLayout, given: CaseLayout) -> CaseSet:
    """Read a file with the training file's columns, unless others are given, and print notes."""
    found = read_cases(file, trained.overridden(given))
    for note in found.notes:
        print(f"{file.name}: {note}")
    return found


def check_new(new: CaseSet, channels: int, classes: np.ndarray, file: Path) -> None:
    """Refuse a file that does not suit the model, before any time or shots are spent."""
    first, known = new.cases[0], new.only(new.labels != "")
    try:
        if len(first.values) != channels:
            raise first.error(
                f"has {len(first.values)} channels; the training cases have {channels}"
            )
        check_labels(known.cases, known.labels, classes)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def labelled(classifier: SequenceClassifier, new: CaseSet, probs: np.ndarray) -> pd.DataFrame:
    """A row for each case, in order."""
    classes = classifier.classes_.astype(str)
    columns = {"case": [case.name for case in new.cases], "label": classes[probs.argmax(axis=1)]}
    if (new.labels != "").any():
        columns["true_label"] = new.labels
    columns["probability"] = probs.max(axis=1)
    return pd.DataFrame(
        columns | {f"p({name})": p for name, p in zip(classes, probs.T, strict=True)}
    )


def scores(
    predictions: pd.DataFrame, classes: np.ndarray, commonest: str | None = None
) -> dict[str, Any]:
    """Accuracy on the cases that have a true label, beside always answering ``commonest``."""
    names = classes.astype(str).tolist()
    metrics: dict[str, Any] = {"test_cases": len(predictions), "classes": names}
    if "true_label" in predictions:
        scored = predictions[predictions["true_label"] != ""]
        matrix = confusion_matrix(scored["true_label"], scored["label"], labels=names)
        counts = matrix.sum(axis=1)
        metrics["accuracy"] = np.trace(matrix) / matrix.sum()
        metrics["balanced_accuracy"] = np.mean(matrix.diagonal()[counts > 0] / counts[counts > 0])
        metrics["confusion"] = matrix.tolist()
        if commonest is not None:
            metrics["commonest_class_accuracy"] = (scored["true_label"] == commonest).mean()
    return metrics


def summary(metrics: dict[str, Any]) -> str:
    """The `scores` in a sentence or two."""
    if "accuracy" not in metrics:
        return f"Labelled {metrics['test_cases']:,} cases, which have no true labels to score."
    matrix, baseline = np.array(metrics["confusion"]), metrics.get("commonest_class_accuracy")
    text = f"Accuracy {metrics['accuracy']:.1%}: {matrix.trace():,} of {matrix.sum():,} cases."
    return text if baseline is None else f"{text} The commonest class alone gives {baseline:.1%}."
