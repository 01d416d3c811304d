"""A traced cell as a template of the plugin, which compiles it once however often it repeats."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pennylane as qml
import scipy.linalg
from pennylane.operation import Operator

from twiqrnn.cells import Circuit
from twiqrnn.cells.quantum_gates import Evolution, Rotation, pauli_sum
from twiqrnn.cells.queuing import fixed_operation
from twiqrnn.errors import InputError
from twiqrnn_devices import Template

MAX_EVOLVED_WIRES = 10
MAX_TROTTER_STEPS = 1000

_ISING = {"XX": qml.IsingXX, "YY": qml.IsingYY, "ZZ": qml.IsingZZ}
_TO_Z = {"X": qml.Hadamard, "Y": qml.SX}


@dataclass(frozen=True)
class Step:
    """One application of a cell.

    Attributes:
        plain: The gates on the memory and output wires.
        controlled: The same gates under the control of one more wire, which comes last.
        order: For each of a template's open angles, its index among the circuit's.
    """

    circuit: Circuit
    plain: Template
    controlled: Template
    order: list[int]

    def angles(self, x: Any, theta: Any) -> Any:
        """The templates' angles, ``(rows, angles)``, at inputs ``(rows, features)``."""
        return self.circuit.angles(x, theta)[:, self.order]


@functools.lru_cache(maxsize=16)
def step_of(circuit: Circuit, trotter_tolerance: float | None = None) -> Step:
    """The step of a traced cell.

    A time evolution is its exact matrix or, given ``trotter_tolerance``, the fewest symmetric
    Trotter steps that are that close to it in operator norm.
    """
    n_wires = circuit.n_memory + circuit.n_output
    with qml.QueuingManager.stop_recording():
        plain, controlled = (
            _template(circuit, control, trotter_tolerance) for control in (None, n_wires)
        )
    order = [gate.angle for gate in circuit.gates if isinstance(gate, Rotation)]
    return Step(circuit, plain, controlled, order)


def _template(circuit: Circuit, control: int | None, tolerance: float | None) -> Template:
    gates: list[Operator] = []
    free = []
    for gate in circuit.gates:
        if isinstance(gate, Rotation):
            before, rotation, after = _rotation(gate.word, gate.wires, 0.0, control)
            free.append(len(gates) + len(before))
            gates += [*before, rotation, *after]
        elif isinstance(gate, Evolution) and tolerance is not None:
            for word, angle in _trotter(tuple(gate.terms.items()), tolerance):
                acting = {w: p for w, p in zip(gate.wires, word, strict=True) if p != "I"}
                before, rotation, after = _rotation(
                    "".join(acting.values()), list(acting), angle, control
                )
                gates += [*before, rotation, *after]
        elif isinstance(gate, Evolution):
            gates.append(_fixed(qml.QubitUnitary(_evolved(gate.terms), gate.wires), control))
        else:
            gates.append(_fixed(fixed_operation(gate, gate.wires), control))
    n_wires = circuit.n_memory + circuit.n_output + (control is not None)
    return Template(gates, free, n_wires, "U" if control is None else "CU")


def _fixed(gate: Operator, control: int | None) -> Operator:
    if control is None:
        return gate
    if isinstance(gate, qml.QubitUnitary):
        matrix = scipy.linalg.block_diag(np.eye(len(gate.matrix())), gate.matrix())
        return qml.QubitUnitary(matrix, [control, *gate.wires])
    return qml.ctrl(gate, control)


def _rotation(
    word: str, wires: Sequence[int], angle: float, control: int | None
) -> tuple[list[Operator], Operator, list[Operator]]:
    """exp(-i angle P / 2) as one gate that takes the angle, between a change of basis and back."""
    if control is None and word in _ISING:
        return [], _ISING[word](angle, wires), []
    before = []
    if len(word) > 1:
        before = [_TO_Z[p](wire) for p, wire in zip(word, wires, strict=True) if p in _TO_Z]
        before += [qml.CNOT(pair) for pair in pairwise(wires)]
    rotation = getattr(qml, f"R{word if len(word) == 1 else 'Z'}")(angle, wires[-1])
    after = [qml.adjoint(gate) if gate.name == "SX" else gate for gate in reversed(before)]
    return before, _fixed(rotation, control), after


def _evolved(terms: dict[str, float]) -> np.ndarray:
    if (wires := len(next(iter(terms)))) > MAX_EVOLVED_WIRES:
        raise InputError(
            f"on a device a time evolution may span {MAX_EVOLVED_WIRES} wires, got {wires}: "
            "write it as gates, as IsingCell does with trotter_steps"
        )
    return scipy.linalg.expm(-1j * pauli_sum(terms))


def _commute(one: str, other: str) -> bool:
    return sum(a != b and "I" not in (a, b) for a, b in zip(one, other, strict=True)) % 2 == 0


@functools.lru_cache(maxsize=16)
def _trotter(terms: tuple[tuple[str, float], ...], tolerance: float) -> list[tuple[str, float]]:
    """Pauli words and their angles. The heaviest commuting group stands once, in the middle."""
    groups: list[dict[str, float]] = []
    for word, weight in sorted(terms, key=lambda term: term[0].count("I")):
        home = next((g for g in groups if all(_commute(word, other) for other in g)), None)
        if home is None:
            groups.append(home := {})
        home[word] = weight
    middle, *outer = groups
    sweep = [*((g, 0.5) for g in outer[::-1]), (middle, 1.0), *((g, 0.5) for g in outer)]
    exact, steps = _evolved(dict(terms)), 1
    while steps <= MAX_TROTTER_STEPS:
        parts = [{word: c * share / steps for word, c in g.items()} for g, share in sweep]
        product = functools.reduce(np.matmul, map(_evolved, parts))
        error = np.linalg.norm(np.linalg.matrix_power(product, steps) - exact, 2)
        if error <= tolerance:
            once = [(w, 2 * c) for part in parts for w, c in part.items() if set(w) != {"I"}]
            return once * steps
        steps = max(steps + 1, int(steps * np.sqrt(error / tolerance)))
    raise InputError(
        f"the cell's time evolution needs over {MAX_TROTTER_STEPS} Trotter steps to come within "
        f"trotter_tolerance {tolerance:g}: shorten it, or allow more"
    )
