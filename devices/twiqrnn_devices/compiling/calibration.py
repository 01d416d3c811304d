"""A chip's calibration as plain data, which needs neither an account nor Qiskit to read.

``saved_backend`` takes one from a Qiskit backend, and makes one into a backend again.
"""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from twiqrnn_devices.compiling import mid_circuit

Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
Qubit = Annotated[int, pydantic.Field(ge=0, lt=10_000)]
Seconds = Annotated[float, pydantic.Field(ge=0, le=1e3)]
_MOST_MISREAD = 0.5  # Undoing more than this gives mostly shot noise.
_NAMES_BY_WIDTH = (
    "global_phase",
    "delay h id measure p r reset rx ry rz s sdg sx sxdg t tdg u u1 u2 u3 x y z",
    "ch cp crx cry crz cs csdg csx cu cu1 cu3 cx cy cz dcx ecr iswap rxx ryy rzx rzz swap "
    "xx_minus_yy xx_plus_yy",
    "ccx ccz cswap rccx",
    "c3sx rcccx",
)
WIDTHS = {name: width for width, names in enumerate(_NAMES_BY_WIDTH) for name in names.split()}
"""How many qubits each of Qiskit's standard instructions acts on."""


class _Data(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class _Times(_Data):
    qubit: Qubit
    t1: Seconds | None
    t2: Seconds | None


class CalibratedInstruction(_Data):
    """``misreads`` are a measurement's chances of reading 0 as 1, and 1 as 0."""

    name: str
    qubits: tuple[Qubit, ...]
    error: Probability | None
    duration: Seconds | None
    misreads: tuple[Probability, Probability] | None = None


class Calibration(_Data):
    """The errors and the times, in seconds, of some or all of a chip's qubits.

    Attributes:
        backend: The chip's name.
        conditions: Whether it runs ``if``.
        rep_delay: The pause between two shots, if this is the whole of a backend.
    """

    backend: str
    conditions: bool
    qubits: tuple[_Times, ...] = pydantic.Field(min_length=1)
    instructions: tuple[CalibratedInstruction, ...]
    rep_delay: Seconds | None = pydantic.Field(default=None, exclude_if=lambda value: value is None)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        known = {times.qubit for times in self.qubits}
        for one in self.instructions:
            if one.name not in WIDTHS or not known.issuperset(one.qubits):
                raise ValueError(f"unknown instruction or qubit: {one.name} on {list(one.qubits)}")
            if len(set(one.qubits)) != len(one.qubits) or WIDTHS[one.name] != len(one.qubits):
                raise ValueError(f"{one.name} cannot act on qubits {list(one.qubits)}")
        if not any(one.name == "measure" for one in self.instructions):
            raise ValueError("it lists no measurement")
        return self

    @classmethod
    def of(
        cls,
        backend: str,
        conditions: bool,
        figures: dict[str, Any],
        reused: Collection[int] | None = None,
    ) -> Self:
        """From ``targets.calibration``.

        ``measure`` and ``reset`` are those of mid-circuit on the qubits that are ``reused``, by
        default on all.
        """
        listed = {(one["name"], tuple(one["qubits"])): one for one in figures["instructions"]}
        for name, place in list(listed):
            if name == "measure" and (reused is None or place[0] in reused):
                listed |= _mid_circuit(listed, place)
        kept = tuple(one for (name, _), one in listed.items() if name in WIDTHS)
        times = figures["qubits"]
        return cls(backend=backend, conditions=conditions, qubits=times, instructions=kept)

    def joint_misreads(self, qubits: Sequence[int]) -> np.ndarray:
        """The probabilities ``[true, read]`` of these qubits' bits, the first most significant.

        A qubit that is misread too often for that to be undone counts as read perfectly.
        """
        listed = {one.qubits[0]: one for one in self.instructions if one.name == "measure"}
        joint: np.ndarray = np.eye(1)
        for one in (listed[qubit] for qubit in qubits):
            up, down = one.misreads or [one.error or 0.0] * 2
            usable = up + down <= _MOST_MISREAD
            joint = np.kron(joint, [[1 - up, up], [down, 1 - down]] if usable else np.eye(2))
        return joint

    def mean(self, lines: Sequence[Sequence[int]]) -> "Calibration":
        """One line, on qubits 0, 1, ..., with the mean errors and decay rates of ``lines``.

        To first order in the lines' differences, it gives the mean of their probabilities.
        """
        times = {one.qubit: one for one in self.qubits}
        qubits = [
            {"qubit": position, "t1": _harmonic([times[q].t1 for q in column])}
            | {"t2": _harmonic([times[q].t2 for q in column])}
            for position, column in enumerate(zip(*lines, strict=True))
        ]
        listed = {(one.name, one.qubits): one for one in self.instructions}
        instructions = []
        for name, place in listed:
            if set(lines[0]).issuperset(place):
                at = [list(lines[0]).index(qubit) for qubit in place]
                places = [tuple(line[position] for position in at) for line in lines]
                found = [listed.get((name, p)) or listed.get((name, p[::-1])) for p in places]
                instructions.append(_mean(list(filter(None, found))) | {"qubits": at})
        shared = {"backend": self.backend, "conditions": self.conditions}
        return Calibration.model_validate(shared | {"qubits": qubits, "instructions": instructions})


def _mid_circuit(listed: dict[tuple, Any], place: tuple[int, ...]) -> dict[tuple, Any]:
    """The calibration of a qubit's mid-circuit instructions, under the standard names."""

    def usable(name: str) -> bool:  # A version 1 ledger may list measurements with no error.
        one = listed.get((name, place))
        return one is not None and (name.startswith("reset") or one["error"] is not None)

    measure, *resets = mid_circuit.quickest(usable, reset=True)
    played = {"measure": listed[measure, place]}
    if not resets:
        played["reset"] = {"qubits": place, "error": None, "duration": 0.0}
    elif resets != [mid_circuit.FLIP]:
        played["reset"] = listed[resets[0], place]
    return {(name, place): one | {"name": name} for name, one in played.items()}


def _harmonic(times: list[float | None]) -> float | None:
    rate = sum(1 / time for time in times if time)
    return len(times) / rate if rate else None


def _mean(alike: list[CalibratedInstruction]) -> dict[str, Any]:
    mean: dict[str, Any] = {"name": alike[0].name}
    for field in ("error", "duration", "misreads"):
        values = [value for one in alike if (value := getattr(one, field)) is not None]
        mean[field] = np.mean(values, 0).tolist() if values else None
    return mean
