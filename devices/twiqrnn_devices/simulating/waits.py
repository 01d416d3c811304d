"""Make a circuit's idle time explicit, so that a simulator lets the waiting qubits decay.

The timing is that of :mod:`cost`: a run of gates starts once all its qubits are free, and an
``if`` a feed-forward time after that and after its bits are known. Hardware is sent no waits.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Clbit, Gate, IfElseOp
from qiskit.circuit.classical import expr
from qiskit.circuit.library import IGate, XGate
from qiskit.transpiler import Target
from qiskit_aer.noise import QuantumError, thermal_relaxation_error

from twiqrnn_devices.compiling.cost import FEED_FORWARD
from twiqrnn_devices.compiling.targets import duration, qubit_properties

Used = set[tuple[str, tuple[int, ...]]]


class Waits:
    """Waits on a target's qubits, as identity gates whose labels name Aer's relaxation errors.

    Aer can relax a ``delay`` itself, but builds a new error for each one in a circuit.

    Args:
        target: The calibration.
        decoupling: Fill each wait that is long enough with τ/4, X, τ/2, X, τ/4.

    Attributes:
        errors: The error of each wait so far, by its label and its qubit.
    """

    def __init__(self, target: Target, decoupling: bool = False) -> None:
        self.target, self.decoupling = target, decoupling
        self.errors: dict[tuple[str, int], QuantumError] = {}
        self._gates: dict[int, Gate] = {}

    def gates(self, qubit: int, seconds: float) -> list[Gate]:
        """What stands for this wait."""
        free = seconds - 2 * duration(self.target, "x", (qubit,))
        if not self.decoupling or free < 4e-9:
            return self._idle(qubit, seconds)
        edge, middle = self._idle(qubit, free / 4), self._idle(qubit, free / 2)
        return [*edge, XGate(), *middle, XGate(), *edge]

    def _idle(self, qubit: int, seconds: float) -> list[Gate]:
        nanoseconds, known = round(seconds * 1e9), qubit_properties(self.target, qubit)
        if nanoseconds <= 0 or not (known.t1 or known.t2):
            return []
        if nanoseconds not in self._gates:
            self._gates[nanoseconds] = IGate(label=f"wait {nanoseconds} ns")
        gate = self._gates[nanoseconds]
        if (gate.label, qubit) not in self.errors:
            t1 = known.t1 or math.inf
            t2 = min(known.t2 or math.inf, 2 * t1)
            self.errors[gate.label, qubit] = thermal_relaxation_error(t1, t2, nanoseconds * 1e-9)
        return [gate]

    def pad(
        self, circuit: QuantumCircuit, qubits: Sequence[int] | None = None
    ) -> tuple[QuantumCircuit, Used]:
        """``circuit`` with its waits, and the name or label and the qubits of what it then holds.

        It acts on the target's first qubits, from |0⟩; or on ``qubits``, within a longer circuit.
        """
        clock = _Clock(self, circuit, qubits)
        return clock.padded, clock.used


def _is_gate(step: CircuitInstruction) -> bool:
    return step.name not in ("measure", "reset", "if_else")


class _Clock:
    """One pass over a circuit. A qubit that is known to be in |0⟩ has nothing to lose."""

    def __init__(self, waits: Waits, circuit: QuantumCircuit, qubits: Sequence[int] | None) -> None:
        self.waits, self.padded = waits, circuit.copy_empty_like()
        numbers = range(circuit.num_qubits) if qubits is None else qubits
        self.number = dict(zip(circuit.qubits, numbers, strict=True))
        self.wire = dict(zip(numbers, circuit.qubits, strict=True))
        self.busy = dict.fromkeys(numbers, 0.0)
        self.ground = set(numbers if qubits is None else ())
        self.used: Used = set()
        self.known: dict[Clbit, float] = {}
        for gates, group in groupby(circuit.data, _is_gate):
            steps = [(step, tuple(self.number[q] for q in step.qubits)) for step in group]
            together = sorted({qubit for _, place in steps for qubit in place}) if gates else []
            self._meet(together)
            for step, place in steps:
                (self._branch if step.name == "if_else" else self._play)(step, place)
            self._meet(together)

    def _meet(self, qubits: Sequence[int], bits: Iterable[Clbit] = (), delay: float = 0.0) -> float:
        """Let the qubits wait for each other and for the bits, and then for ``delay``."""
        times = [*(self.busy[q] for q in qubits), *(self.known.get(bit, 0.0) for bit in bits)]
        start = max(times, default=0.0) + delay
        for qubit in qubits:
            if start > self.busy[qubit] and qubit not in self.ground:
                for gate in self.waits.gates(qubit, start - self.busy[qubit]):
                    self.padded.append(CircuitInstruction(gate, [self.wire[qubit]]), copy=False)
                    self.used.add((gate.label or gate.name, (qubit,)))
            self.busy[qubit] = start
        return start

    def _play(self, step: CircuitInstruction, place: tuple[int, ...]) -> None:
        start = self.busy[place[0]] if len(place) == 1 else self._meet(place)
        end = start + duration(self.waits.target, step.name, place)
        self.padded.append(step, copy=False)
        self.used.add((step.name, place))
        for qubit in place:
            self.busy[qubit] = end
        if step.name == "measure":
            self.known[step.clbits[0]] = end
        elif step.name == "reset":
            self.ground.update(place)
        else:
            self.ground.difference_update(place)

    def _branch(self, step: CircuitInstruction, place: tuple[int, ...]) -> None:
        test = step.operation.condition
        bits = [test[0]] if isinstance(test, tuple) else [v.var for v in expr.iter_vars(test)]
        start = self._meet(place, bits, FEED_FORWARD)
        body = _Clock(self.waits, step.operation.blocks[0], place)
        self.padded.append(step.replace(operation=IfElseOp(test, body.padded)), copy=False)
        self.used |= body.used
        self.busy.update(dict.fromkeys(place, start + max(body.busy.values())))
        self.ground.difference_update(place)
