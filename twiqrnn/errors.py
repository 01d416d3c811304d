"""The errors that a user can cause and mend."""

import difflib
import importlib
import numbers
from collections.abc import Collection
from types import ModuleType
from typing import Any, TypeVar

import pydantic

from twiqrnn.terminal import printable

Schema = TypeVar("Schema", bound=pydantic.BaseModel)


class InputError(ValueError):
    """An argument, a file or a setting is wrong. The command line prints it with no traceback.

    Examples:
        >>> import twiqrnn
        >>> twiqrnn.LineCell(entangler="cx")
        Traceback (most recent call last):
        twiqrnn.errors.InputError: entangler must be one of cz, zz; got 'cx'
    """

    def __str__(self) -> str:
        return printable(super().__str__())


def _nearest_key(schema: Any, location: tuple[int | str, ...]) -> str:
    *sections, key = location
    for section in sections:
        schema = getattr(getattr(schema, "model_fields", {}).get(section), "annotation", None)
    near = difflib.get_close_matches(str(key), getattr(schema, "model_fields", {}), n=1)
    return f" (did you mean {near[0]}?)" if near else ""


def validated(schema: type[Schema], data: Any, origin: str) -> Schema:
    """Check plain data against a schema, naming ``origin`` and each wrong key if it fails."""
    try:
        return schema.model_validate(data)
    except pydantic.ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            key = ".".join(str(part) for part in fault["loc"])
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                cause = "unknown key" + _nearest_key(schema, fault["loc"])
            faults.append(f"{key}: {cause}" if key else cause)
        raise InputError(f"{origin}: {'; '.join(faults)}") from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}, which is not installed: "
            f'run pip install ".[{extra}]" in the twiqrnn checkout'
        ) from error


def checked_count(name: str, value: Any, most: int, least: int = 1) -> int:
    """Return ``value`` if it is a whole number from ``least`` to ``most``."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and least <= int(value) <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, got {value!r}")
    return int(value)


def checked_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value
