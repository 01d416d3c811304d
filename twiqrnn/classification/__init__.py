"""Labelling whole sequences: what the classifiers share, and the recurrent quantum one."""

import os

from twiqrnn.storage.documents import holds

KIND = "classifier"


def holds_classifier(path: str | os.PathLike[str]) -> bool:
    """Whether a model file is a classifier's."""
    return holds(path, KIND)
