"""Labelled cases from a file of the UCR and UEA archives, or a long-format table.

``archives.py`` reads the files with a case on each line, and ``long_tables.py`` reads a ``Table``.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twiqrnn.data.case_files.archives import is_label_first, read_label_first, read_ts, targets_of
from twiqrnn.data.case_files.long_tables import CaseLayout, cases_in_table
from twiqrnn.data.cases import Case, as_cases
from twiqrnn.data.parsing.sources import read_content
from twiqrnn.data.tabular.table import Table
from twiqrnn.errors import InputError


@dataclass(frozen=True, eq=False)
class CaseSet:
    """The cases of one file, in the order in which they first appear.

    Attributes:
        cases: Ready to pass to a classifier as ``X``.
        labels: One string for each case, empty where it has none.
        layout: The layout with every column named, to read another file the same way.
        notes: Whatever was skipped or assumed, as sentences for the user.
        targets: If they were asked for, a column for each, and a row for each step of each case
            in turn. The index is the step's time as the file gives it.
    """

    cases: list[Case]
    labels: np.ndarray
    layout: CaseLayout
    notes: list[str]
    targets: pd.DataFrame | None = None

    def only(self, chosen: np.ndarray) -> "CaseSet":
        """The cases that a mask picks."""
        cases = [self.cases[place] for place in np.flatnonzero(chosen)]
        steps = np.repeat(chosen, [case.values.shape[1] for case in self.cases])
        targets = None if self.targets is None else self.targets[steps]
        return replace(self, cases=cases, labels=self.labels[chosen], targets=targets)


def read_cases(
    source: Any, layout: CaseLayout | None = None, *, targets: Sequence[str] | None = None
) -> CaseSet:
    """Read a file of the UCR archive, or a table with a row for each step of a case.

    Args:
        source: A path or a ``DataFrame``.
        layout: The part that each column of a table plays, as far as its name does not tell.
        targets: Read these columns of numbers in place of labels; one that is absent is NaN.
            Give ``[]`` for the column named ``target``, or the targets of a ``.ts`` file.

    Examples:
        >>> from twiqrnn.data.case_files import read_cases
        >>> table = {"case": list("aabbb"), "x": [1, 2, 9, 7, 4], "label": list("uuddd")}
        >>> found = read_cases(table)
        >>> [case.values.shape for case in found.cases], found.labels.tolist()
        ([(1, 2), (1, 3)], ['u', 'd'])
    """
    layout, notes = layout or CaseLayout(), list[str]()
    content, origin = read_content(source, layout, notes)
    text = content if isinstance(content, str) else ""
    for_tables = CaseLayout.model_fields.keys() - {"missing", "encoding", "sheet"}
    as_table = isinstance(layout.header, int) or re.match("(?i)column ?[0-9]", layout.case or "")
    known, targets = None, [targets] if isinstance(targets, str) else targets
    try:
        if targets is not None:
            layout.refuse_unused(["label"], "a regression has targets")
        if text and origin.lower().removesuffix(".gz").endswith(".ts"):
            layout.refuse_unused(for_tables, "a .ts file is no table")
            cases, labels = read_ts(text, layout, regression=targets is not None)
            if targets is not None:
                if len(targets) > 1:
                    raise InputError(f"a .ts file has one target, not {len(targets)}")
                known = targets_of(cases, labels, [*targets, "target"][0], layout)
                labels = [""] * len(cases)
        elif targets is None and not as_table and is_label_first(text):
            layout.refuse_unused(for_tables - {"header"}, "it has no header and one case a line")
            notes.append("There is no header: each line is read as a label and then one case.")
            cases, labels = read_label_first(text, layout)
        else:
            table = Table(content, origin, layout, notes)
            cases, labels, layout, known = cases_in_table(table, layout, targets)
        return CaseSet(
            as_cases(cases), _checked_labels(labels), layout, list(dict.fromkeys(notes)), known
        )
    except InputError as error:  # A table's own errors start with its name already.
        raise InputError(error if str(error).startswith(origin) else f"{origin}: {error}") from None


def _checked_labels(labels: list[str]) -> np.ndarray:
    """Refuse words that would be two classes by letter case alone. Single letters may be."""
    labels = [unicodedata.normalize("NFC", label) for label in labels]
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        first = spellings.setdefault(label.casefold(), label)
        if first != label and len(label) > 1:
            raise InputError(
                f"the labels {first!r} and {label!r} differ only in letter case: spell them "
                "alike if they are one class, or rename one"
            )
    return np.array(labels, dtype=str)
