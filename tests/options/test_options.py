"""Every option of every public name acts, or is refused. The cases are in ``option_cases``."""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import typer
import yaml
from option_table import CASES, EXEMPT, OTHERS, Late

from twiqrnn import InputError
from twiqrnn.cli import app
from twiqrnn_devices import DynamicCircuitError

HERE = Path(__file__).parent
API_PAGE = (HERE.parents[1] / "docs/api.md").read_text()
PACKAGES = "twiqrnn", "twiqrnn.nqde", "twiqrnn.forecasting", "twiqrnn_devices"

for module in pkgutil.iter_modules([str(HERE / "option_cases")]):
    importlib.import_module(f"option_cases.{module.name}")


def public_names():
    """Each function and class of the manual's API page and the stubs, by its shortest name."""
    paths = re.findall(r"^::: (\S+)", API_PAGE, re.M)
    paths += [f"{one}.{name}" for one in PACKAGES for name in importlib.import_module(one).__all__]
    found = {}
    for path in sorted(paths, key=len):
        found.setdefault(pkgutil.resolve_name(path), path.removeprefix("twiqrnn."))
    return {name: value for value, name in found.items() if callable(value)}


def public_methods(kind):
    """Where a class's entry on the API page lists ``members``, its other methods are not public."""
    entries = re.findall(r"^::: (\S+)\n +options: (.+)", API_PAGE, re.M)
    shown = {pkgutil.resolve_name(path): yaml.safe_load(options) for path, options in entries}
    members = shown.get(kind, {}).get("members")
    for word, method in inspect.getmembers(kind, inspect.isroutine):
        ours = str(getattr(method, "__module__", "")).startswith("twiqrnn")
        if ours and word[0] != "_" and (members is None or word in (members or ())):
            yield method


def options_of(function):
    parameters = inspect.signature(function).parameters.values()
    named = {one.name for one in parameters if one.default is not one.empty}
    return named | {OTHERS for one in parameters if one.kind is one.VAR_KEYWORD}


def flags_of(name, command):
    for parameter in command.params:
        if parameter.param_type_name == "option" and not parameter.required:
            yield name, parameter.opts[0].removeprefix("--").replace("-", "_")
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags_of(f"{name} {word}", inner)


def public_options():
    """Pairs of a name and an option. A method goes by its class's name, as in ``Gate.forward``."""
    yield from flags_of("twiqrnn", typer.main.get_command(app))
    for name, value in public_names().items():
        if inspect.isclass(value) and issubclass(value, Exception):
            continue
        yield from ((name, option) for option in options_of(value))
        for method in public_methods(value) if inspect.isclass(value) else ():
            yield from ((method.__qualname__, option) for option in options_of(method))


def test_every_option_has_a_case():
    wanted = {
        (name, option)
        for name, option in public_options()
        if not EXEMPT.keys() & {name, name.partition(".")[0]}
    }
    assert sorted(wanted - {(case.name, case.option) for case in CASES}) == []


def plain(value):
    """An outcome as data that ``==`` compares, to nine decimals."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, pd.DataFrame):
        value = value.to_csv()
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, float | complex):
        return str(np.round(value, 9) + 0)
    assert isinstance(value, str | bytes | int | None), f"a probe returned a {type(value)}"
    return value


@functools.cache
def usual(probe):
    """What a probe gives with no option. If that varied, every option would seem to act."""
    first = plain(probe())
    assert plain(probe()) == first
    return first


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name}, {case.option}")
def test_an_option_acts_or_is_refused(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TWIQRNN_LEDGER", str(tmp_path / "usual.sqlite"))
    without = usual(case.probe)
    given = {case.option: case.value.make() if isinstance(case.value, Late) else case.value}
    if case.acts:
        assert plain(case.probe(**given)) != without
        return
    errors = InputError, DynamicCircuitError, *[TypeError, ValueError] * (case.option == OTHERS)
    with pytest.raises(errors, match=case.option.removeprefix("no_").replace("_", "[-_ ]")):
        case.probe(**given)
