"""The registry by which files name cells, gates, networks and classifiers."""

import json

import numpy as np
import pytest

from twiqrnn import QRNN, SQRNN, Cell, Gate, InputError, LineCell, QRNNClassifier, TimestampGate
from twiqrnn.storage import SavedKind


class Pulse(SavedKind, family="pulse"):
    pass


class Square(Pulse):
    """Version 1 stored `ms`, and version 2 `length` in seconds."""

    kind, settings, version = "square", ("seconds",), 3

    def __init__(self, seconds):
        self.seconds = seconds

    @classmethod
    def migrate(cls, data, version):
        return {"length": data["ms"] / 1000} if version == 1 else {"seconds": data["length"]}


def test_a_family_knows_only_its_own_kinds():
    assert Pulse.kinds == {"square": Square}
    assert Gate.named("timestamp") is TimestampGate
    for wrong in ("timestamp", None, ["square"]):
        with pytest.raises(InputError, match="pulse must be one of square; got"):
            Pulse.named(wrong)


@pytest.mark.parametrize(
    "stored",
    [{"ms": 250}, {"kind_version": 2, "length": 0.25}, {"kind_version": 3, "seconds": 0.25}],
)
def test_each_older_version_is_migrated(stored):
    pulse = Pulse.from_dict({"kind": "square", **stored})
    assert pulse.to_dict() == {"kind": "square", "kind_version": 3, "seconds": 0.25}


@pytest.mark.parametrize("version", [0, "1", True])
def test_a_damaged_version_is_refused(version):
    with pytest.raises(InputError, match="kind_version must be a whole number"):
        Pulse.from_dict({"kind": "square", "kind_version": version})


def classifier():
    return QRNNClassifier(1, 1, 1, epochs=1).fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize("make", [LineCell, TimestampGate, QRNN, SQRNN, classifier])
def test_every_family_has_versions(make, monkeypatch):
    made = make()
    kind, first = type(made), made.to_dict()
    assert "kind_version" not in json.dumps(first)

    monkeypatch.setattr(kind, "version", 2)
    second = made.to_dict()
    assert kind.from_dict(second).to_dict() == first | {"kind_version": 2}
    with pytest.raises(InputError, match="has no `migrate`"):
        kind.from_dict(first)
    monkeypatch.setattr(kind, "migrate", lambda data, version: data)
    assert kind.from_dict(first).to_dict() == second

    monkeypatch.undo()
    with pytest.raises(InputError, match="saved at version 2, and this code reads up to version 1"):
        kind.from_dict(second)


def test_a_cell_without_a_kind_is_saved_for_the_features_that_it_ran_on():
    class Mine(LineCell):
        pass

    model, x = QRNN(Mine(1, 1, 1)), np.linspace(-1, 1, 6).reshape(1, 2, 3)
    model.to_dict()  # As a checkpoint does before the first run.
    expected = model(x)
    assert QRNN.from_dict(model.to_dict())(x).equal(expected)
    model(x[..., :2])
    with pytest.raises(InputError, match=r"\[2, 3\] features"):
        model.to_dict()
    assert Cell.from_dict(model.cell.with_features(2).to_dict()).n_features == 2
