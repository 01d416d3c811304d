"""From files of cases to predictions: the work of ``regress``, and of ``predict`` for its model."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic

from twiqrnn.classification.predictions import CaseFileConfig
from twiqrnn.data.case_files import CaseSet, read_cases
from twiqrnn.data.case_files.long_tables import CaseLayout
from twiqrnn.data.cases import Case
from twiqrnn.data.tabular.row_ranges import chosen_rows
from twiqrnn.data.tabular.table import listed
from twiqrnn.data.tabular.writing import save_table, write_csv
from twiqrnn.errors import InputError
from twiqrnn.regression.regressor import NQDERegressor, Options
from twiqrnn.regression.target_units import split
from twiqrnn.schemas import load_config
from twiqrnn.storage import OutputFiles

OUTPUT = OutputFiles("regress", ("model.json", "predictions.csv", "metrics.json"))


class RegressConfig(CaseFileConfig):
    """The settings of ``regress``.

    Attributes:
        model: The estimator's parameters.
        test_fraction: The share to hold out if there is no test file.
    """

    model: dict[str, Any] = pydantic.Field(default_factory=dict)
    test_fraction: float = pydantic.Field(0.25, gt=0, lt=1)


def regress_files(
    train: Path, test: Path | None, out: Path, targets: list[str], seed: int, config: RegressConfig
) -> None:
    """Train on one file and predict the other, or a held-out part of the first. Print a report."""
    if unknown := [name for name in config.model if name not in Options.model_fields]:
        raise InputError(f"model.{unknown[0]}: unknown key; use {', '.join(Options.model_fields)}")
    if test is not None and "test_fraction" in config.model_fields_set:
        raise InputError("test_fraction is for when there is no --test file: give one only")
    OUTPUT.check(out, train, test or train)
    known, table = _read(train, CaseLayout(), config.data, targets)
    names = list(table.columns)
    if absent := [name for name in names if table[name].isna().all()]:
        raise InputError(f"{train} has no column {absent[0]!r} with values, to take for a target")
    if (per_step := config.model.get("per_step")) is None:
        per_step = any(map(_varies, _rows(known, per_step=True)))
    used = dict(enumerate(_rows(known, per_step)))
    if test is None:
        used, held = split(list(used.values()), per_step, config.test_fraction, seed)
        if not held:
            raise InputError(f"{train} has too few targets to hold any out: give a --test file")
        new, truth = known.only(np.isin(range(len(known.cases)), list(held))), list(held.values())
        what = "the ends of the cases" if used.keys() & held.keys() else f"{len(held):,} cases"
        print(f"With no --test file, {what} are held out.")
    else:
        new = _read(test, known.layout, config.data, names)[0]
        truth = _rows(new, per_step)
        if (found := len(new.cases[0].values)) != (wanted := len(known.cases[0].values)):
            raise InputError(f"{test} has {found} channels, and {train} has {wanted}")

    model = NQDERegressor(**config.model | {"per_step": per_step}, random_state=seed, verbose=True)
    start, cases = time.perf_counter(), [known.cases[case] for case in used]
    y = [rows.T if per_step else rows[0] for rows in used.values()]
    model.fit(*(_up_to_last_target(cases, y) if per_step else (cases, y)))
    model.layout_, model.target_names_ = known.layout.roles(), tuple(names)
    metrics = {"seed": seed, "per_step": per_step, "train_cases": len(cases)}
    metrics |= {"fit_seconds": time.perf_counter() - start}
    predictions, scores = _predicted(model, new, truth)
    with OUTPUT.replacing(out) as folder:
        model.save(folder / "model.json")
        write_csv(predictions, folder / "predictions.csv")
        (folder / "metrics.json").write_text(json.dumps(metrics | {"targets": scores}), "utf-8")
    unit = "step" if per_step else "case"
    print(f"Trained on {len(cases):,} cases, to predict {listed(names)} for each {unit}.")
    print(f"{_summary(scores)}\nWrote the predictions and the model in {out}.")


def predict_file(
    model: Path, data: Path, out: Path, overrides: Iterable[str], rows: str | None
) -> None:
    """Write the predictions for each case of a file, or for those in ``rows``, and report."""
    regressor, given = NQDERegressor.load(model), load_config(CaseFileConfig, None, overrides).data
    new = _read(data, regressor.layout_, given, regressor.target_names_)[0]
    if rows == "test":
        raise InputError("--rows for a regressor counts cases, as in 0:20; it has no `test`")
    if rows is not None:
        new = new.only(chosen_rows(rows, len(new.cases)))
    predictions, scores = _predicted(regressor, new, _rows(new, regressor.targets_.per_step))
    save_table(predictions, out)
    print(f"{_summary(scores)}\nWrote {out}.")


def _read(
    file: Path, trained: CaseLayout, given: CaseLayout, targets: Sequence[str]
) -> tuple[CaseSet, pd.DataFrame]:
    found = read_cases(file, trained.overridden(given), targets=targets)
    for note in found.notes:
        print(f"{file.name}: {note}")
    return found, found.targets


def _varies(rows: np.ndarray) -> bool:
    return bool((np.fmax.reduce(rows) > np.fmin.reduce(rows)).any())


def _rows(found: CaseSet, per_step: bool) -> list[np.ndarray]:
    """Each case's targets as ``(rows, outputs)``."""
    ends = np.cumsum([case.values.shape[1] for case in found.cases])
    targets = np.split(np.asarray(found.targets, float), ends[:-1])
    if per_step:
        return targets
    for case, rows in zip(found.cases, targets, strict=True):
        if _varies(rows):
            raise case.error("has a target that changes, and the model takes one for each case")
    return [np.fmax.reduce(rows, keepdims=True) for rows in targets]


def _up_to_last_target(cases: list[Case], y: list[np.ndarray]) -> tuple[list[Case], list[Any]]:
    """So that held-out steps have no say even in the scaling."""
    shorter, targets = [], []
    for case, rows in zip(cases, y, strict=True):
        first_value = np.isnan(case.values).all(axis=0).argmin()
        end = np.flatnonzero(~np.isnan(rows).all(axis=0)).max(initial=first_value) + 1
        times = None if case.times is None else case.times[:end]
        shorter.append(replace(case, values=case.values[:, :end], times=times))
        targets.append(rows[:, :end])
    return shorter, targets


def _predicted(
    model: NQDERegressor, new: CaseSet, truth: list[np.ndarray]
) -> tuple[pd.DataFrame, dict[str, dict[str, float]]]:
    """A row for each case or step; and each target's errors, where its true values are given."""
    guess = np.concatenate(model.targets_.rows(model.predict(new.cases), new.cases))
    names = np.repeat([str(case.name) for case in new.cases], [len(rows) for rows in truth])
    columns, scores = {"case": names}, {}
    if model.targets_.per_step and new.targets is not None:
        columns["time"] = new.targets.index.to_numpy()
    outputs = model.target_names_, guess.T, np.concatenate(truth).T, model.targets_.mean
    for name, found, true, mean in zip(*outputs, strict=True):
        columns[f"predicted_{name}"] = found
        if count := int((~np.isnan(true)).sum()):
            columns[f"true_{name}"] = true
            rmse, of_mean = (float(np.nanmean((true - one) ** 2) ** 0.5) for one in (found, mean))
            scores[name] = {"count": count, "rmse": rmse, "training_mean_rmse": of_mean}
    return pd.DataFrame(columns), scores


def _summary(scores: dict[str, dict[str, float]]) -> str:
    lines = [
        "{}: RMSE {rmse:.4g} on {count:,} values. The training mean alone gives "
        "{training_mean_rmse:.4g}.".format(name, **score)
        for name, score in scores.items()
    ]
    return "\n".join(lines) or "The cases have no true targets to score."
