"""The files of the UCR and UEA archives, which have a case on each line: ``.ts`` and plain text."""

import re

import numpy as np
import pandas as pd

from twiqrnn.data.cases import Case, as_numbers
from twiqrnn.data.parsing.spelling import Spelling, kind_of
from twiqrnn.errors import InputError

Labelled = tuple[list[Case], list[str]]
_PAIR = re.compile(r"\(([^(),]+),([^(),]+)\)")


def data_lines(text: str) -> list[str]:
    """The lines that are neither blank nor comments."""
    return [line for line in map(str.strip, text.split("\n")) if line and line[0] not in "#%"]


def _numbers(cells: list[str], place: int, spelling: Spelling) -> np.ndarray:
    words = spelling.missing_words()
    try:
        values = np.array([np.nan if c.strip().lower() in words else float(c) for c in cells])
    except ValueError as error:
        raise InputError(f"case {place}: {error}") from None
    return spelling.blanked(values)


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in "\t;," if mark in line), None)
    return [cell.strip('" ') for cell in line.split(separator)]


def is_label_first(text: str) -> bool:
    """Whether a text has no header: its first line is a label and then only numbers."""
    cells = _cells(next(iter(data_lines(text[: 2**20])), ""))
    kinds = set(map(kind_of, cells[1:100])) - {"empty"}
    return len(cells) > 2 and bool(cells[0]) and kinds == {"number"}


def read_label_first(text: str, spelling: Spelling) -> Labelled:
    """UCR's text layout. The NaN that pad a short case are not steps."""
    cases, labels = [], []
    for place, (label, *cells) in enumerate(map(_cells, data_lines(text))):
        values = _numbers(cells, place, spelling)
        cases.append(Case(values[: np.flatnonzero(~np.isnan(values)).max(initial=-1) + 1]))
        whole = re.fullmatch(r"-?\d+\.\d*(e[-+]\d\d)?", label) and float(label).is_integer()
        labels.append(str(int(float(label))) if whole else "" if label == "?" else label)
    if doubt := _doubt(cases, labels):
        raise InputError(
            f"it has no header, so each line should be a label and then a case, but {doubt}. For "
            "a long table, name the columns in a header or set data.case, as in `column 1`"
        )
    return cases, labels


def _doubt(cases: list[Case], labels: list[str]) -> str | None:
    """What shows that lines of numbers are in some other layout than UCR's."""
    if any(re.match(r"-?\d*\.\d", label) for label in labels):
        return "the first column holds fractions"
    steps = np.diff(cases[0].values)
    if labels.count(labels[0]) == 1 and len(steps) and np.ptp(steps) < 1e-6 * steps[0]:
        return "the first line counts up, as a header does"
    starts = pd.Series([case.values[:1].sum() for case in cases]).groupby(labels).diff().dropna()
    if len(steps) < 9 < len(starts) and (starts > 0).all():
        return "the second column counts up, as the times of a long table do"
    return None


def read_ts(text: str, spelling: Spelling, regression: bool = False) -> Labelled:
    """The cases of a ``.ts`` file, and their labels or targets, which are empty if it has none."""
    lines, tags = iter(data_lines(text)), {}
    for line in lines:
        tag, value, *_ = [*line.lower().split(), ""]
        if tag == "@data":
            break
        tags[tag] = value
    if tags.get("@targetlabel") == "true" and not regression:
        raise InputError(
            "it holds regression targets (@targetLabel true), not class labels: use "
            "`twiqrnn regress`"
        )
    if tags.get("@classlabel") == "true" and regression:
        raise InputError("it holds class labels (@classLabel true): use `twiqrnn classify`")
    marks = {tags.get("@classlabel"), tags.get("@targetlabel")}
    read = _timestamped if tags.get("@timestamps") == "true" else _evenly_spaced
    cases, labels = [], []
    for place, line in enumerate(lines):
        label = ""
        if "true" in marks or "false" not in marks:
            line, colon, label = line.rpartition(":")
            if not colon or "," in label:
                raise InputError(
                    f"case {place} does not end in `:label`; a file without labels must say "
                    "`@classLabel false`"
                )
        cases.append(read(line, place, spelling))
        labels.append("" if label.strip() == "?" else label.strip())
    if not cases:
        raise InputError("it has no cases: they follow a line that says @data")
    return cases, labels


def targets_of(cases: list[Case], cells: list[str], name: str, spelling: Spelling) -> pd.DataFrame:
    """What `read_ts` found after each case, as `CaseSet.targets`."""
    values = [_numbers([cell], place, spelling)[0] for place, cell in enumerate(cells)]
    times = [np.arange(c.values.shape[1]) if c.times is None else c.times for c in cases]
    return pd.DataFrame({name: np.repeat(values, [*map(len, times)])}, np.concatenate(times))


def _evenly_spaced(line: str, place: int, spelling: Spelling) -> Case:
    channels = [_numbers(channel.split(","), place, spelling) for channel in line.split(":")]
    if len(set(map(len, channels))) > 1:
        raise InputError(f"case {place} has channels of unequal length: mark missing values with ?")
    return Case(np.array(channels))


def _timestamped(line: str, place: int, spelling: Spelling) -> Case:
    """Channels of ``(time,value)`` pairs, each of which may have its own times."""
    if stray := _PAIR.sub("", line).strip(",: \t"):
        raise InputError(f"case {place} must hold (time,value) pairs, got {stray[:40]!r}")
    channels = [_PAIR.findall(part) for part in re.split(r":(?![^(),]*,[^(),]*\))", line)]
    stamps = [stamp.strip() for channel in channels for stamp, _ in channel]
    try:
        dated = stamps and kind_of(stamps[0]) != "number"
        times = as_numbers(pd.to_datetime(stamps, format="ISO8601", utc=True) if dated else stamps)
    except ValueError as error:
        raise InputError(f"case {place}: {str(error).splitlines()[0]}") from None
    channel = np.repeat(np.arange(len(channels)), [len(one) for one in channels])
    if (wrong := (np.diff(times) <= 0) & (np.diff(channel) == 0)).any():
        stamp = stamps[wrong.argmax() + 1]
        raise InputError(f"case {place} has time running backwards or standing still at {stamp}")
    moments, step = np.unique(times, return_inverse=True)
    grid = np.full((len(channels), len(moments)), np.nan)
    grid[channel, step] = _numbers([v for one in channels for _, v in one], place, spelling)
    return Case(grid, moments)
