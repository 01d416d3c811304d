"""Which of a chip's instructions measure a qubit in mid-circuit, and reset it.

A Heron's ``reset`` is a second measurement and a flip, so ``measure`` and ``reset`` read out twice.
IBM's guide custom-calibration lists the instructions that read out once, or for less long.
"""

from collections.abc import Callable

FLIP = "x"
"""The reset of a chip that has none: an X under ``if``, where the bit was 1."""

SAME_PULSE = {
    "measure_2": "measure",
    "reset_2": "reset",
    "measure_reset": "measure",
    "measure_reset_2": "measure_2",
}
"""For each special instruction, the one that stands in where its calibration is silent."""


def quickest(listed: Callable[[str], bool], reset: bool) -> tuple[str, ...]:
    """The quickest way to measure a qubit that has the ``listed`` instructions, and to reset it.

    A circuit's last measurement is always ``measure``, as in IBM's own compiler.
    """
    if reset and (both := next(filter(listed, ("measure_reset_2", "measure_reset")), None)):
        return (both,)
    measure = "measure_2" if listed("measure_2") else "measure"
    return (measure, next(filter(listed, ("reset_2", "reset")), FLIP)) if reset else (measure,)


def standard(name: str) -> tuple[str, ...]:
    """What an instruction does, as ``measure`` and ``reset``, which a simulator knows."""
    return tuple(part for part in ("measure", "reset") if part in name)
