"""A chip's calibration as plain data, which needs no account to read."""

import functools
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from qiskit.circuit import IfElseOp
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2, Options, QubitProperties
from qiskit.transpiler import InstructionProperties, Target

from twiqrnn_devices.compiling import mid_circuit, targets
from twiqrnn_devices.errors import DynamicCircuitError

Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
Qubit = Annotated[int, pydantic.Field(ge=0, lt=10_000)]
Seconds = Annotated[float, pydantic.Field(ge=0, le=1e3)]
_MOST_MISREAD = 0.5  # Undoing more than this gives mostly shot noise.
_OPERATIONS = get_standard_gate_name_mapping()


class _Data(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class _Times(_Data):
    qubit: Qubit
    t1: Seconds | None
    t2: Seconds | None


class _Instruction(_Data):
    """``misreads`` are a measurement's chances of reading 0 as 1, and 1 as 0."""

    name: str
    qubits: tuple[Qubit, ...]
    error: Probability | None
    duration: Seconds | None
    misreads: tuple[Probability, Probability] | None = None

    def properties(self) -> InstructionProperties:
        if self.misreads is None:
            return InstructionProperties(self.duration, self.error)
        return targets.readout_properties(self.duration, self.error, *self.misreads)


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
    instructions: tuple[_Instruction, ...]
    rep_delay: Seconds | None = pydantic.Field(default=None, exclude_if=lambda value: value is None)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        known = {times.qubit for times in self.qubits}
        for one in self.instructions:
            operation = _OPERATIONS.get(one.name)
            if operation is None or not known.issuperset(one.qubits):
                raise ValueError(f"unknown instruction or qubit: {one.name} on {list(one.qubits)}")
            if len(set(one.qubits)) != len(one.qubits) or operation.num_qubits != len(one.qubits):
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
        kept = tuple(one for (name, _), one in listed.items() if name in _OPERATIONS)
        times = figures["qubits"]
        return cls(backend=backend, conditions=conditions, qubits=times, instructions=kept)

    @classmethod
    def taken(cls, backend: BackendV2) -> Self:
        """The whole of a backend, as it is calibrated now."""
        target = targets.calibrated(backend)
        figures = targets.calibration(target, range(target.num_qubits))
        calibration = cls.of(backend.name, "if_else" in target, figures)
        return calibration.model_copy(update={"rep_delay": targets.rep_delay(backend)})

    def target(self) -> Target:
        """The calibration as Qiskit holds it."""
        times = {one.qubit: QubitProperties(one.t1 or None, one.t2 or None) for one in self.qubits}
        listed = [times.get(qubit, QubitProperties()) for qubit in range(max(times) + 1)]
        target = Target(num_qubits=len(listed), qubit_properties=listed)
        for name in dict.fromkeys(one.name for one in self.instructions):
            places = {i.qubits: i.properties() for i in self.instructions if i.name == name}
            target.add_instruction(_OPERATIONS[name], places)
        if self.conditions:
            target.add_instruction(IfElseOp, name="if_else")
        return target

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


class SavedBackend(BackendV2):
    """A calibration in the place of its backend: circuits are compiled for it, and simulated."""

    max_circuits = None

    def __init__(self, calibration: Calibration) -> None:
        super().__init__(name=calibration.backend)
        self._target, self.default_rep_delay = calibration.target(), calibration.rep_delay

    @property
    def target(self) -> Target:
        return self._target

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> Any:
        raise DynamicCircuitError("a saved calibration runs nothing: give it to twiqrnn.aer")


@functools.lru_cache(maxsize=8)
def simulated(target: Target, reused: frozenset[int]) -> Target:
    """A ``calibrated`` target for Aer, which knows one ``measure`` and one ``reset`` a qubit."""
    if mid_circuit.SAME_PULSE.keys().isdisjoint(target):
        return target
    figures = targets.calibration(target, range(target.num_qubits))
    return Calibration.of("", "if_else" in target, figures, reused).target()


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


def _mean(alike: list[_Instruction]) -> dict[str, Any]:
    mean: dict[str, Any] = {"name": alike[0].name}
    for field in ("error", "duration", "misreads"):
        values = [value for one in alike if (value := getattr(one, field)) is not None]
        mean[field] = np.mean(values, 0).tolist() if values else None
    return mean
