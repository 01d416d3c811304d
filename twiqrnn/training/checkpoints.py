"""Checkpoints: the results of an optimiser's evaluations, from which its state is rebuilt.

SciPy's COBYLA and L-BFGS keep their state to themselves. But every optimiser here is a
deterministic function of its seed and of the results it was given, so handing it the saved results
again restores that state exactly, even in mid-iteration, and runs no circuit.
"""

import os
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from twiqrnn.errors import InputError, validated
from twiqrnn.models.network import Network
from twiqrnn.schemas import Settings
from twiqrnn.storage import read_document, write_document
from twiqrnn.training.fingerprints import Fingerprint
from twiqrnn.training.flat import flatten

Callback = Callable[[int, float], object]
FilePath = str | os.PathLike[str]
_SAVING_SHARE = 0.05  # Of the time, at most.


class _Saved(Settings):
    task: str
    kind: str
    start: dict[str, Any]
    model: dict[str, Any]
    iteration: pydantic.NonNegativeInt
    points: list[float]
    results: list[list[float]]
    repeats: dict[str, int]
    # Release 0.1.0 wrote none of these.
    run: str | None = None
    parts: dict[str, str] = pydantic.Field(default_factory=dict)
    behaviour: float | None = None


def _read(path: FilePath) -> _Saved:
    saved = validated(_Saved, read_document(path, "checkpoint"), f"{path} is damaged")
    if len(saved.points) != len(saved.results):
        raise InputError(f"{path} is damaged: its evaluations are not whole")
    return saved


def load_checkpoint(path: FilePath) -> Network:
    """The model as it was after the last iteration in a checkpoint.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> from twiqrnn.training import load_checkpoint
        >>> model, x = twiqrnn.QRNN(twiqrnn.LineCell(1, 1)), np.linspace(-1, 1, 9)[None, :, None]
        >>> fit = twiqrnn.train(model, x, x[..., 0], iterations=3, checkpoint="progress.json")
        >>> load_checkpoint("progress.json").theta.equal(model.theta)
        True
    """
    saved = _read(path)
    return Network.named(saved.kind).from_dict(saved.model, str(path))


def _run_name(task: str) -> str:
    return f"training-{task[:12]}"


def _another_training(path: FilePath, changed: list[str]) -> InputError:
    what = f"with a change in the {', '.join(changed)}" if changed else "of other settings or data"
    text = f"{path} is the checkpoint of another training, {what}: use the earlier ones to resume, "
    text += "or another file to start afresh"
    if "noise" in changed:
        text += (
            ". If only the chip's calibration has changed, pass noise=load_checkpoint(path).noise"
        )
    return InputError(text)


class Journal:
    """Answers evaluations from a checkpoint while it can, and adds the later ones to it.

    Use it as a context manager, which saves on the way out. Opening a checkpoint puts the model
    back to where that training began.

    Args:
        model: The model in training.
        path: The checkpoint, or ``None`` to keep none.
        task: With a checkpoint, all that the results depend on.
        callback: Told of each iteration that an earlier call has not reported.

    Attributes:
        run: The name under which IBM's devices count this training's jobs, across restarts.
    """

    def __init__(
        self,
        model: Network,
        path: FilePath | None = None,
        task: Fingerprint | None = None,
        callback: Callback | None = None,
    ) -> None:
        self._model, self._path, self._callback = model, path, callback
        self._position, self._due, self._unsaved = 0, 0.0, False
        self._repeats = Counter[str]()
        self._body: dict[str, Any] = {"iteration": 0, "points": [], "results": [], "run": None}
        self._exists = path is not None and Path(path).exists()
        if path is None or task is None:
            return
        if self._exists:
            self._resume(path, task)
        else:
            start = model.to_dict()
            self._body |= {"kind": model.kind, "start": start, "model": start, "repeats": {}}
            self._body |= {"task": task.whole, "parts": task.parts, "run": _run_name(task.whole)}
            self._body["behaviour"] = task.behaviour(model)
            self._save()  # A place that cannot be written fails before any work is done.

    @property
    def run(self) -> str | None:
        return self._body["run"]

    def keep(self, repeats: Counter[str]) -> None:
        """Save and restore a run's count of repeated requests too."""
        if self._exists:
            repeats.clear()
            repeats.update(self._body["repeats"])
        self._repeats, self._body["repeats"] = repeats, dict(repeats)

    def _resume(self, path: FilePath, task: Fingerprint) -> None:
        saved = _read(path)
        if saved.task in task.older:
            run = _run_name(saved.task) if task.older[saved.task] else None
            saved = saved.model_copy(update={"task": task.whole, "parts": task.parts, "run": run})
        if saved.task != task.whole:
            names = saved.parts | task.parts
            changed = [name for name in names if saved.parts.get(name) != task.parts.get(name)]
            raise _another_training(path, changed if saved.parts else [])
        start = type(self._model).from_dict(saved.start, str(path))
        behaviour = task.behaviour(start)
        if saved.behaviour is not None and abs(behaviour - saved.behaviour) > 1e-6:
            raise _another_training(path, ["code of the cell, gate, schedule or readout"])
        for mine, theirs in zip(self._model.parameters(), start.parameters(), strict=True):
            mine.data = theirs.data.to(mine)
        self._body = dict(saved) | {"behaviour": behaviour}

    @property
    def resumed(self) -> bool:
        """Whether the checkpoint holds any evaluation."""
        return bool(self._body["points"])

    def _point(self) -> float:
        """One number that changes with any of the parameters that an optimiser moves."""
        flat = flatten(self._model.searched())
        return float(flat @ np.cos(np.arange(len(flat))))

    def recall(self, evaluate: Callable[[], np.ndarray]) -> np.ndarray:
        """The next saved result, or else that of ``evaluate()``, a vector."""
        if self._path is None:
            return evaluate()
        points, results, point = self._body["points"], self._body["results"], self._point()
        if self._position == len(points):
            result = evaluate().tolist()
            results.append(result)
            points.append(point)
            self._body["repeats"] = dict(self._repeats)
            self._changed()
        elif abs(points[self._position] - point) > 1e-6:
            raise InputError(
                f"{self._path} cannot be resumed: the optimiser takes other steps here than where "
                "it was saved, as another SciPy may. Take its model with load_checkpoint, and "
                "train that with a new file"
            )
        self._position += 1
        return np.array(results[self._position - 1])

    def report(self, iteration: int, loss: float) -> None:
        """Note the end of an iteration, and tell the callback if it is news."""
        if iteration <= self._body["iteration"]:
            return
        self._body["iteration"] = iteration
        if self._path is not None:
            self._body["model"] = self._model.to_dict()
            self._changed()
        if self._callback is not None:
            self._callback(iteration, loss)

    def _changed(self) -> None:
        self._unsaved = True
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        assert self._path is not None
        began = time.monotonic()
        write_document(self._path, "checkpoint", self._body)
        self._unsaved, self._due = False, began + (time.monotonic() - began) / _SAVING_SHARE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._unsaved:
            self._save()
