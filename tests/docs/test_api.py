"""The API page has every name that the manual and tutorials use, each with a working example."""

import doctest
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import twiqrnn
import twiqrnn_devices
from twiqrnn import Cell, Gate, Readout, Schedule

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/api.md").read_text()
LISTED = re.findall(r"^::: (\S+)", PAGE, re.M)
NOT_NAMES = {"twiqrnn.aer", "twiqrnn.ibm", "twiqrnn.replay", "twiqrnn.experiments.walks"}
FOLDERS = {"twiqrnn": ROOT / "twiqrnn", "twiqrnn_devices": ROOT / "devices/twiqrnn_devices"}


def texts():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        if page.name not in ("api.md", "architecture.md"):
            yield page.read_text()
    for notebook in ROOT.glob("notebooks/*.ipynb"):
        yield from ("".join(cell["source"]) for cell in json.loads(notebook.read_text())["cells"])


def used_paths():
    for text in texts():
        yield from re.findall(r"(?<![\w/.])twiqrnn(?:_devices)?(?:\.\w+)+", text)
        for module, names in re.findall(r"from (twiqrnn\S*) import (\w+(?:, \w+)*)", text):
            yield from (f"{module}.{name}" for name in names.split(", "))
    for package in (twiqrnn, twiqrnn_devices):
        yield from (f"{package.__name__}.{name}" for name in package.__all__)


def test_every_name_in_use_is_on_the_page():
    listed, missing = [*map(pkgutil.resolve_name, LISTED)], []
    for path in sorted(set(used_paths()) - NOT_NAMES):
        parts = path.split(".")
        found = (pkgutil.resolve_name(".".join(parts[: n + 1])) for n in range(len(parts)))
        owner = next((one for one in found if not inspect.ismodule(one)), None)
        described = re.search(rf"\b{parts[-1]}\b", PAGE) and not inspect.isroutine(owner)
        if owner is not None and owner not in listed and (inspect.isclass(owner) or not described):
            missing.append(path)
    assert missing == []


def test_every_entry_has_an_example():
    assert [path for path in LISTED if ">>>" not in pkgutil.resolve_name(path).__doc__] == []


def modules_with_examples():
    for package, folder in FOLDERS.items():
        for file in sorted(folder.rglob("*.py")):
            if ">>>" in file.read_text(encoding="utf-8"):
                parts = file.relative_to(folder).with_suffix("").parts
                yield ".".join([package, *parts]).removesuffix(".__init__")


@pytest.mark.parametrize("name", [*modules_with_examples()])
def test_the_examples_run(name, tmp_path, monkeypatch):
    for family in (Cell, Gate, Schedule, Readout):  # An example may register a kind.
        monkeypatch.setattr(family, "kinds", dict(family.kinds))
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(importlib.import_module(name), globs={}):
        (folder := tmp_path / test.name).mkdir()
        monkeypatch.chdir(folder)
        test.globs["__name__"] = "example"
        runner.run(test)
    plt.close("all")
    assert (runner.tries > 0, runner.failures) == (True, 0)
