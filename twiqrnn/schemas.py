"""YAML configs, checked against a schema."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pydantic
import yaml

from twiqrnn.errors import InputError, Schema, validated

MAX_BYTES = 2**20
MAX_VALUES = 100_000


class Settings(pydantic.BaseModel):
    """Base of every config and stored record: immutable, finite, and no unknown keys."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        data = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None
    values = [data]
    for value in values:  # Aliases let a small file stand for an endless one.
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > MAX_VALUES:
            raise InputError(f"{origin} holds over {MAX_VALUES:,} values, the limit for a config")
    return data


def read_yaml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a file of ``key: value`` settings. An empty file has none."""
    file = Path(path)
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over 1 MiB, the limit for a config")
    data = _parse(file.read_bytes(), str(file))
    if not isinstance(data, dict | None):
        raise InputError(f"{file} must hold `key: value` lines, got a {type(data).__name__}")
    return data or {}


def set_key(data: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key such as ``cell.depth`` in nested dictionaries."""
    *sections, last = key.split(".")
    for section in sections:
        data = data.setdefault(section, {})
        if not isinstance(data, dict):
            raise InputError(f"cannot set {key}: {section} is a value, not a section")
    data[last] = value


def load_config(
    schema: type[Schema],
    path: str | os.PathLike[str] | None = None,
    overrides: Iterable[str] = (),
) -> Schema:
    """Build settings from the schema's defaults, then a YAML file, then ``key=value`` texts."""
    data = {} if path is None else read_yaml(path)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set takes key=value, got {override!r}")
        plain = text.startswith(("%", ",", "#", "@"))  # YAML reserves these; a format may not.
        set_key(data, key.strip(), text if plain else _parse(text, f"--set {key}"))
    return validated(schema, data, "config" if path is None else str(path))
