"""Numbers from text, with either decimal mark."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from twiqrnn.data.parsing.spelling import SYMBOL, matches, refuse, substituted

_GRAMMAR = (
    r"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
    r"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
)
_GROUPS = {".": ",' ", ",": ".' "}
_SIGNS = {"−": "-", "’": "'", r"^\((.+)\)$|^(.+)-$": r"-\1\2"}


def _bare(text: pd.Series) -> pd.Series:
    """Drop a symbol that every value carries, and bring each minus sign to the front."""
    if not matches(text, r".*(?:[^-+.,\de].*|-)").any():
        return text
    text = text.str.normalize("NFKC")
    for pattern, replacement in _SIGNS.items():
        text = substituted(text, pattern, replacement)
    alike = text.str.replace(f"[^{SYMBOL[1:]}", "", regex=True).nunique() == 1
    return text.str.replace(f" ?{SYMBOL} ?", "", regex=True) if alike else text


def _misfits(text: pd.Series) -> dict[str, np.ndarray]:
    """For each decimal mark, the cells that are no number with it."""
    grammars = {mark: _GRAMMAR.format(mark=mark, group=group) for mark, group in _GROUPS.items()}
    return {mark: text.notna().to_numpy() & ~matches(text, form) for mark, form in grammars.items()}


def decimal_marks(text: pd.Series) -> set[str]:
    """The decimal marks under which every value is a number."""
    return {mark for mark, wrong in _misfits(_bare(text)).items() if not wrong.any()}


def _floats(text: pd.Series) -> pd.Series:
    return pa.array(text).cast(pa.float64()).to_pandas()


def parse_numbers(text: pd.Series, decimal: str | None, separator: str) -> pd.Series:
    """Read a column as floats.

    ``decimal`` is the mark to assume if both fit every value. Without it ``1.234`` is no thousand
    in a comma-separated file, though with semicolons it may be.
    """
    with suppress(pa.ArrowInvalid):  # Arrow reads plain numbers by itself.
        if decimal == ",":
            return _floats(text.str.replace(".", "_").str.replace(",", "."))
        if decimal == "." or separator == ",":
            return _floats(text)
    misfits = _misfits(bare := _bare(text))
    hint = "if it stands for a missing value, list it in the setting data.missing"
    refuse(text, misfits["."] & misfits[","], f"is not a number; {hint}")
    mark = min(misfits, key=lambda mark: (misfits[mark].sum(), mark != decimal))
    refuse(text, misfits[mark], "has another decimal mark than the rest of the column")
    # Thousands show as a mark on the large values only; fixed decimals show on every value.
    if decimal is None and not (misfits["."] | misfits[","]).any():
        fixed_point = separator != ";" and matches(text.dropna(), r".*\..*").all()
        hint = "give the decimal mark with --set data.decimal=, or --set data.decimal=."
        doubt = f"is ambiguous, as its mark may set off decimals or thousands: {hint}"
        refuse(text, matches(text, ".*[.,].*") & (not fixed_point), doubt)
    for group in _GROUPS[mark]:
        bare = bare.str.replace(group, "")
    return _floats(bare.str.replace(mark, "."))
