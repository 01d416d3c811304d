"""Versioned, atomic saving of models, checkpoints and results."""

from twiqrnn.storage.atomic import replacing
from twiqrnn.storage.documents import read_document, write_document
from twiqrnn.storage.folders import OutputFiles
from twiqrnn.storage.kinds import SavedKind

__all__ = ["OutputFiles", "SavedKind", "read_document", "replacing", "write_document"]
