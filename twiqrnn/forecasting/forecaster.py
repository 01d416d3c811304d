"""A fitted forecaster, and the model file that holds it."""

import copy
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twiqrnn.chip.windows import is_ideal
from twiqrnn.data import Dataset, Layout, Series, TimeStep, read_series
from twiqrnn.data.timeseries.layout import NONE
from twiqrnn.errors import InputError, validated
from twiqrnn.forecasting.bare import BareNetwork
from twiqrnn.forecasting.blend import SLIGHT
from twiqrnn.forecasting.cautions import cautions
from twiqrnn.forecasting.cursor import Cursor, ForecastTrace
from twiqrnn.forecasting.leads import lead_scores
from twiqrnn.forecasting.predictor import Outputs, Predictor
from twiqrnn.forecasting.recipe import Recipe
from twiqrnn.forecasting.report import LeadScore, Prediction, Report
from twiqrnn.forecasting.scoring import forecast_table, references, score
from twiqrnn.forecasting.split import as_read, own_input
from twiqrnn.forecasting.stream import Stream
from twiqrnn.models.qrnn import QRNN
from twiqrnn.storage import read_document, write_document


class ForecastWarning(UserWarning):
    """The rows that a forecast starts from are unlike those that the model was fitted on."""


def is_array(source: Any) -> bool:
    """Whether data comes with no names for its columns."""
    return not isinstance(source, str | os.PathLike | pd.DataFrame | pd.Series | dict | Dataset)


def named(source: Any, names: tuple[str, ...]) -> pd.DataFrame:
    """An array ``(rows,)`` or ``(rows, columns)`` as a table with these columns."""
    values = np.asarray(source)
    if values.shape[1:] != (len(names),) and (values.ndim > 1 or len(names) > 1):
        raise InputError(
            f"an array must have shape (rows, {len(names)}), a column for each of "
            f"{', '.join(names)}; got {values.shape}"
        )
    return pd.DataFrame(values.reshape(-1, len(names)), columns=names)


class Forecaster(Predictor[ForecastTrace]):
    """A network with its recipe. ``fit`` makes one, and ``load`` reads one.

    Attributes:
        network: The ``QRNN``, which works in standard units.
        recipe: The scaling, encoding, linear parts and intervals.
    """

    def __init__(self, network: QRNN, recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as versioned JSON, which holds everything needed to predict."""
        recipe = self.recipe.model_dump(mode="json")
        write_document(path, "model", {"qrnn": self.network.to_dict(), "forecast": recipe})

    def read(self, source: Any, sparse: bool = False, **layout: Any) -> Dataset:
        """Read the fitted columns. An array holds the inputs, in rows a typical step apart.

        Args:
            source: A file, a pandas object or an array.
            sparse: Whether an input may be empty in every row.
            **layout: Settings of the ``Layout`` to change, for a file unlike the fitted one.
        """
        if isinstance(source, Dataset):
            return as_read(source, validated(Layout, layout, "data"))
        fitted = self.recipe.layout
        if isinstance(source, pd.Series) and len(fitted.inputs) == 1:
            source = source.rename(fitted.inputs[0])
        if is_array(source):
            source, layout = named(source, fitted.inputs), {"time": NONE, "series": NONE} | layout
        if "inputs" in layout and fitted.target in fitted.inputs:
            renamed = validated(Layout, layout, "data").inputs
            layout = {
                "target": dict(zip(fitted.inputs, renamed, strict=False)).get(fitted.target)
            } | layout
        asked = fitted.overridden(validated(Layout, layout, "data"))
        if len(asked.inputs) != len(fitted.inputs):
            raise InputError(
                f"the model reads {len(fitted.inputs)} input columns, got {len(asked.inputs)}"
            )
        return read_series(source, asked, need_target=False, need_inputs=not sparse)

    def start(self, series: Series, step: TimeStep | None) -> Cursor:
        """The cursor before the first row of a series, whose rows are typically ``step`` apart."""
        layout, unscaled = self.recipe.layout, self.recipe.scaling.of(series.name) is None
        if unscaled and layout.target not in layout.inputs and np.isnan(series.target).all():
            raise InputError(
                f"the series {series.name!r} was not fitted, and those that were differ in size: "
                f"give some of its own values of {layout.target!r}, which tell its size"
            )
        return Cursor.start(self.network, self.recipe, step, series.name)

    def stream(self) -> Stream:
        """Start reading rows as they arrive."""
        return Stream(self)

    def forecast(self, source: Any, steps: int | None = None) -> pd.DataFrame:
        """The ``steps`` values that follow the end of ``source``; see ``Stream.forecast``.

        Its ``attrs["notes"]`` are those of ``predict``. Any on the last rows are warnings too.
        """
        data, stream = self.read(source), self.stream()
        outputs = Outputs.exact(data, stream.read(data))
        frame = stream.forecast(steps)
        last = data.to_rows([np.arange(len(one)) == len(one) - 1 for one in data.series])
        for note in cautions(self.recipe, replace(outputs, chosen=last)):
            warnings.warn(note, ForecastWarning, stacklevel=2)
        frame.attrs["notes"] = [*data.notes, *cautions(self.recipe, outputs)]
        return frame

    def network_on(self, device: Any) -> QRNN:
        """A head that was adapted to a chip makes up for errors that an ideal device lacks."""
        if self.recipe.blend.head is None or not is_ideal(device):
            return self.network
        network = copy.deepcopy(self.network)
        network.set_head(np.array(self.recipe.blend.head))
        return network

    def traces(self, data: Dataset) -> list[ForecastTrace]:
        return self.stream().read(data)

    def unseen(self, data: Dataset) -> np.ndarray | None:
        """The rows after the fitted ones, or ``None`` if the data's times cannot tell."""
        if not self.recipe.shares_times(data.layout.time != NONE):
            return None
        return data.to_rows([self.recipe.held_out(one) for one in data.series])

    def held_out(self, data: Dataset) -> np.ndarray:
        rows = self.unseen(data)
        if rows is None or not rows.any():
            raise InputError("there are no test rows: no row comes after those that were fitted")
        return rows

    def describe(self, outputs: Outputs[ForecastTrace]) -> Prediction:
        frame, known = forecast_table(self.recipe, outputs), references(self.recipe, outputs)
        report = score(self.recipe, outputs, frame.assign(**known), outputs.chosen)
        facts = (
            self.facts() | ({"Device": outputs.device} if outputs.device else {}) | outputs.facts
        )
        notes = [*outputs.data.notes, *cautions(self.recipe, outputs), *report.notes]
        unseen = self.unseen(outputs.data)
        if report.rows and unseen is not None and (seen := (outputs.chosen & ~unseen).sum()):
            notes.append(
                f"If this is the data that was fitted, {seen:,} of the rows flatter the scores: "
                "`--rows test` takes only the held-out ones."
            )
        if not np.isnan(known["actual"]).all():
            frame["actual"] = known["actual"]
        return Prediction(frame, replace(report, facts=facts | report.facts, notes=notes))

    def leads(self, data: Dataset, chosen: np.ndarray) -> list[LeadScore]:
        return lead_scores(self, data, chosen)

    def facts(self) -> dict[str, str]:
        """The task and the model, in words."""
        recipe, layout, blend = self.recipe, self.recipe.layout, self.recipe.blend
        rows = f"{recipe.horizon} row{'s' * (recipe.horizon != 1)}"
        ahead = f"{rows if isinstance(recipe.horizon, int) else recipe.horizon} ahead"
        task = f"{layout.target}, {ahead if recipe.lead else 'in the same row'}"
        if layout.inputs != (layout.target,):
            task += f", from {', '.join(layout.inputs)}"
        read = ", ".join(layout.inputs[k] for k in recipe.encoding.columns)
        circuit = f"{self.network.cell} on the {recipe.encoding.view} of {read}"
        circuit += (
            f", trained for {f'{recipe.shots:,} shots' if recipe.shots else 'exact probabilities'}"
        )
        task += ", through its logarithm" * bool(recipe.scaling.knee)
        facts = {"Forecast": task, "Circuit": circuit}
        linear = [part for part in (blend.ar, blend.path) if part is not None]
        weighed = (np.concatenate([part.weights for part in linear]) != 0).max(0)
        weighed[list(recipe.encoding.columns)] = True
        if recipe.smoothing is not None and (own := own_input(layout)) is not None:
            weighed[own] = True
        if not weighed.all():
            unused = ", ".join(np.array(layout.inputs)[~weighed])
            facts["Not used"] = f"{unused}: no help on the validation rows"
        if self.network.noise is not None:
            facts["Noise"] = f"trained through {self.network.noise}, which `exact` includes"
        if recipe.scaling.never_negative:
            facts["Floor"] = "no forecast goes below zero (setting never_negative)"
        if recipe.adapted is not None:
            facts["Adapted"] = f"to {recipe.adapted}"
        if self.network.gate is not None:
            timed = "acts only where the timestamps are uneven"
            role = timed if recipe.encoding.timed else "skips held values"
            facts["Gate"] = f"{self.network.gate}, which {role}"
        facts["Linear path"] = "none" if blend.path is None else blend.path.name
        if blend.share < 1:
            classical = blend.ar.name + " mixed with exponential smoothing" * bool(blend.odds)
            slight = ": validation shows little or no gain from the circuit" * (
                blend.share < SLIGHT
            )
            facts["Share"] = (
                f"{blend.share:.0%} this model, {1 - blend.share:.0%} {classical}{slight}"
            )
        return facts

    def __repr__(self) -> str:
        return repr(Report(self.facts()))

    def _repr_html_(self) -> str:
        return Report(self.facts())._repr_html_()


def model_file(path: str | os.PathLike[str]) -> Path:
    """The model file itself, given it or the folder that ``fit`` wrote."""
    file = Path(path) / "model.json" if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"the model {file} is not found")
    return file


def load(path: str | os.PathLike[str]) -> Forecaster | BareNetwork:
    """Read a model from ``fit``, ``QRNNForecaster.save`` or ``QRNN.save``. No code is run."""
    document = read_document(file := model_file(path), "model")
    if "qrnn" not in document:
        raise InputError(f"{file} holds no QRNN to predict with, only: {', '.join(document)}")
    network = QRNN.from_dict(document["qrnn"], str(file))
    if unknown := set(document) - {"qrnn", "forecast"}:
        raise InputError(f"{file} is damaged: unknown key {min(unknown)!r}")
    if "forecast" not in document:
        return BareNetwork(network)
    recipe = validated(Recipe, document["forecast"], f"{file} is damaged")
    heads = [blend.head for blend in recipe.blends if blend.head is not None]
    shapes = {tuple(network.head.shape), *((len(head), 1) for head in heads)}
    if shapes != {(len(network.head), 1)}:
        raise InputError(f"{file} is damaged: its heads need one weight for each outcome")
    return Forecaster(network, recipe)
