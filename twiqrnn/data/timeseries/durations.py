"""Lengths of time, such as a horizon of ``6h``."""

import re
from typing import Any, Literal

import pydantic

from twiqrnn.errors import InputError
from twiqrnn.schemas import Settings

Unit = Literal["units", "seconds", "business_days", "months"]
DAY = 86_400.0
MEAN_MONTH = DAY * 365.25 / 12
MAX_HORIZON = 1_000_000
_SECONDS = {"units": 1.0, "seconds": 1.0, "business_days": DAY * 7 / 5, "months": MEAN_MONTH}
# Files hold a duration in the form of a TimeStep, with these defaults for the keys that it lacks.
_STORED = {"calendar": None, "foreseeable": True, "grid": False}
_WORDS: dict[str, tuple[float, Unit]] = {
    "units?": (1, "units"),
    "ns|nanoseconds?": (1e-9, "seconds"),
    "[uµμ]s|microseconds?": (1e-6, "seconds"),
    "ms|milliseconds?": (1e-3, "seconds"),
    "s|secs?|seconds?": (1, "seconds"),
    "mins?|minutes?": (60, "seconds"),
    "h|hrs?|hours?": (3_600, "seconds"),
    "d|days?": (DAY, "seconds"),
    "w|wks?|weeks?": (7 * DAY, "seconds"),
    "b|bd|(?:business|week)[ _]?days?": (1, "business_days"),
    "mos?|months?": (1, "months"),
    "q|quarters?": (3, "months"),
    "y|yrs?|years?": (12, "months"),
}


class Duration(Settings):
    """A length of time: ``units`` of a numeric time column, or a stretch of the calendar."""

    amount: pydantic.PositiveFloat
    unit: Unit

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_stored(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if (key, value) not in _STORED.items()}

    @pydantic.model_serializer(mode="wrap")
    def _as_stored(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = dump(self)
        return fields | {key: value for key, value in _STORED.items() if key not in fields}

    @property
    def size(self) -> float:
        """Its mean length in seconds, or its amount if it is in plain units."""
        return self.amount * _SECONDS[self.unit]

    def __str__(self) -> str:
        names = {"seconds": {"week": 7 * DAY, "day": DAY, "hour": 3_600, "minute": 60}}
        names["months"] = {"year": 12}
        larger = [pair for pair in names.get(self.unit, {}).items() if self.amount % pair[1] == 0]
        name, size = larger[0] if larger else (self.unit[:-1].replace("_", " "), 1)
        return f"{self.amount / size:g} {name}{'s' * (self.amount != size)}"


Horizon = int | Duration


def duration_of(word: str, count: float = 1) -> Duration | None:
    """``count`` of the unit that ``word`` names, if it names one."""
    for pattern, (amount, unit) in _WORDS.items():
        if re.fullmatch(pattern, word, re.IGNORECASE):
            return Duration(amount=count * amount, unit=unit)
    return None


def parse_horizon(horizon: int | str | Duration) -> Horizon:
    """Read ``3`` as a number of rows, and ``6h``, ``2 weeks`` or ``1y`` as a duration.

    Examples:
        >>> from twiqrnn.data import parse_horizon
        >>> parse_horizon("3"), parse_horizon("6h")
        (3, Duration(amount=21600.0, unit='seconds'))
    """
    if isinstance(horizon, Duration):
        return horizon
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([^\W\d][\w ]*)?", str(horizon).strip())
    count, word = (float(found[1]), found[2] or "rows") if found else (0.0, "")
    if re.fullmatch("rows?|steps?", word, re.IGNORECASE) and count % 1 == 0:
        if count > MAX_HORIZON:
            raise InputError(f"horizon must be at most {MAX_HORIZON:,} rows, got {horizon}")
        return int(count)
    if word.lower() == "m":
        raise InputError(f"horizon {horizon!r} is ambiguous: write min for minutes, mo for months")
    if duration_of(word) and not count:
        return 0
    duration = duration_of(word, count) if count else None
    if duration is None or (duration.unit in ("months", "business_days") and duration.amount % 1):
        raise InputError(
            "horizon must be a whole number of rows, or a duration such as 30s, 15min, 6h, 2d, "
            f"1w, '5 business days', 3mo or 1y (whole months and business days), got {horizon!r}"
        )
    return duration
