"""The cell that a config names. A model file never comes this way, since it may run no code."""

import copy
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

from twiqrnn.cells.base import Cell
from twiqrnn.errors import InputError


def named_cell(kind: str, **settings: Any) -> Cell:
    """The cell that ``cell.kind`` and the other keys of ``cell`` stand for in a config.

    Args:
        kind: A kind such as ``line``, or ``module:name``. There ``name`` is a ``Cell``, or a class
            or function that makes one from the settings. The module is imported, from the current
            folder if it is not installed, so its code runs. Such a cell is saved as its gates, and
            its model then opens without the module.
        **settings: The arguments of the class or function.

    Examples:
        >>> from twiqrnn.cells import named_cell
        >>> named_cell("line", n_memory=2, depth=1)
        LineCell(n_memory=2, n_output=3, depth=1, entangler='cz')
    """
    if not (isinstance(kind, str) and ":" in kind):
        if kind not in (kinds := [one for one in Cell.kinds if one != "traced"]):
            raise InputError(
                f"cell must be one of {', '.join(kinds)}, or module:name for your own; got {kind!r}"
            )
        return _made(Cell.named(kind), kind, settings)
    found = _imported(kind)
    if isinstance(found, Cell) and settings:
        raise InputError(f"{kind} is a ready Cell, so it takes no {', '.join(settings)}")
    cell = copy.copy(found if isinstance(found, Cell) else _made(found, kind, settings))
    if not type(cell).__module__.startswith(f"{__package__}."):
        cell.saved_as_settings = False
    return cell


def _imported(kind: str) -> Any:
    module_name, _, name = kind.partition(":")
    parts = *module_name.split("."), name
    if module_name.endswith(".py") or not all(part.isidentifier() for part in parts):
        raise InputError(
            f"a cell is named as module:name, as in my_cells:ladder with no .py; got {kind!r}"
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # Last, so that no file there hides an installed package.
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"cell {kind}: the module {error.name} is neither installed nor in {os.getcwd()}"
        ) from None
    if not hasattr(module, name):
        place = getattr(module, "__file__", None) or module_name
        raise InputError(f"cell {kind}: {place} defines no {name}")
    return getattr(module, name)


def _made(make: Callable[..., Any], kind: str, settings: dict[str, Any]) -> Cell:
    """Call a class or a function that should give a cell."""
    what = f"cell {kind} must be a Cell, or a class or function that makes one"
    if not callable(make):
        raise InputError(f"{what}; got a {type(make).__name__}")
    try:
        cell = make(**settings)
    except TypeError as error:
        takes = ", ".join(inspect.signature(make).parameters) or "no settings"
        if "theta" in takes.split(", "):
            raise InputError(f"{what}; wrap this step function in twiqrnn.Cell(...)") from None
        raise InputError(f"cell {kind} cannot be made: {error}. It takes {takes}") from error
    if not isinstance(cell, Cell):
        raise InputError(f"{what}; it made a {type(cell).__name__}")
    return cell
