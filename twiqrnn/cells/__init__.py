"""One time step as a PennyLane quantum function."""

import importlib
import sys
from typing import Any

from twiqrnn.cells.base import Cell
from twiqrnn.cells.circuit import Circuit
from twiqrnn.cells.ising import IsingCell
from twiqrnn.cells.line import LineCell
from twiqrnn.errors import InputError

__all__ = ["Cell", "Circuit", "IsingCell", "LineCell", "named_cell"]


def named_cell(kind: str, **settings: Any) -> Cell:
    """The cell of a registered kind, or the one that ``module:name`` is or makes."""
    module, colon, name = kind.partition(":")
    if not colon:
        return Cell.from_dict({**settings, "kind": kind})
    sys.path.append("")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cell {kind}: {error}") from None
    finally:
        sys.path.pop()
    if isinstance(found, Cell):
        if settings:
            raise InputError(f"cell {kind} is a ready Cell, and takes no {', '.join(settings)}")
        return found
    try:
        return found(**settings)
    except TypeError as error:
        raise InputError(f"cell {kind}: {error}") from None
