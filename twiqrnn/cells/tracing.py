"""Turn a PennyLane quantum function into a ``Circuit`` by calling it once on symbols."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import autoray
import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator

from twiqrnn.cells.circuit import Circuit, QuantumFunction
from twiqrnn.cells.gate_writer import CircuitWriter, PauliSum
from twiqrnn.cells.quantum_gates import NAMED_GATES
from twiqrnn.cells.symbols import ComplexSymbol, Symbol, is_symbolic
from twiqrnn.errors import InputError

_MAX_VERIFIED_WIRES = 20
_NO_EFFECT = (qml.Identity, qml.GlobalPhase, qml.Barrier, qml.Snapshot, qml.WireCut)
_NOT_UNITARY = (Channel, qml.ops.MidMeasure, qml.ops.Conditional)

# So that qml.math takes symbols.
autoray.register_backend(Symbol, "numpy")
autoray.register_backend(ComplexSymbol, "numpy")


_QUEUE_LOCK = threading.RLock()


@contextmanager
def private_queue() -> Iterator[None]:
    """Keep new gates out of PennyLane's queue, which all threads share."""
    with _QUEUE_LOCK, qml.QueuingManager.stop_recording():
        yield


def trace(function: QuantumFunction, writer: CircuitWriter) -> Circuit:
    """Record the gates that ``function`` queues and how it computes their angles."""
    x, theta, memory, output = writer.arguments
    try:
        with private_queue():
            for op in _queued(function, x, theta, memory, output):
                _write(op, writer)
    except InputError:
        raise
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError(
            f"the cell cannot be traced with x of shape {x.shape} and theta of shape "
            f"{theta.shape}: {error}. Angles may use arithmetic and qml.math or NumPy functions"
        ) from error
    circuit = writer.finish()
    if len(memory + output) <= _MAX_VERIFIED_WIRES:
        _verify(circuit, function, memory, output)
    return circuit


def _queued(
    function: QuantumFunction, x: Any, theta: Any, memory: list[int], output: list[int]
) -> list[Operator]:
    tape = qml.tape.make_qscript(function)(x, theta, list(memory), list(output))
    if tape.measurements:
        raise InputError("a cell only queues gates: the model measures and resets the outputs")
    if stray := [wire for wire in tape.wires if wire not in memory + output]:
        raise InputError(f"the cell acts on wires {stray}, outside its memory and output wires")
    return tape.operations


def _write(op: Operator, writer: CircuitWriter) -> None:
    """Rewrite a PennyLane operation as the four kinds of quantum gate."""
    if isinstance(op, _NO_EFFECT):
        return
    if isinstance(op, _NOT_UNITARY):
        raise InputError(f"a cell must be unitary, but this one holds {op.name}")
    if op.name in NAMED_GATES:
        writer.apply(op.name, op.wires)
    elif op.num_params == 1 and op.has_generator and np.ndim(op.data[0]):
        raise InputError(
            f"{op.name} takes one angle, and got an array of shape {np.shape(op.data[0])}: x holds "
            "all of a step's features, so write x[0] for the first"
        )
    elif (terms := _exponent(op)) is not None:
        writer.exponentiate(terms, op.wires)
    elif op.has_decomposition and not isinstance(op, qml.QubitUnitary):
        for part in op.decomposition():
            _write(part, writer)
    elif not any(map(is_symbolic, op.data)):
        writer.apply_matrix(np.asarray(qml.matrix(op), dtype=complex), op.wires)
    else:
        raise InputError(
            f"{op.name} depends on x or theta and is not a product of rotations: "
            "write it with rotation gates, or with qml.TrotterProduct"
        )


def _exponent(op: Operator) -> PauliSum | None:
    """The terms c P if the gate is exp(-i Σ c P), else ``None``."""
    if isinstance(op, qml.ops.Exp):
        sentence, scale = op.base.pauli_rep, 1j * np.asarray(op.coeff).item()
    elif isinstance(op, qml.ops.Controlled) and _is_trained_exponential(op.base):
        sentence, scale = _controlled_generator(op), 1j * np.asarray(op.base.coeff).item()
    elif op.num_params == 1 and op.has_generator:
        sentence, scale = op.generator().pauli_rep, -op.data[0]
    else:
        return None
    if sentence is None or np.ndim(scale):
        return None
    return [(scale * np.asarray(c).item(), word) for word, c in sentence.items() if len(word)]


def _is_trained_exponential(op: Operator) -> bool:
    of_paulis = isinstance(op, qml.ops.Exp) and op.base.pauli_rep is not None
    return of_paulis and any(map(is_symbolic, (*op.data, *op.base.data)))


def _controlled_generator(op: qml.ops.Controlled) -> qml.pauli.PauliSentence:
    """Π H, for exp(c H) under controls whose values Π projects on.

    PennyLane would decompose the gate through its matrix, which needs numbers.
    """
    generator = op.base.base.pauli_rep
    for wire, value in zip(op.control_wires, op.control_values, strict=True):
        projector = (qml.I(wire) + (-1) ** value * qml.Z(wire)) / 2
        generator = projector.pauli_rep @ generator
    return generator


def _verify(
    circuit: Circuit, function: QuantumFunction, memory: list[int], output: list[int]
) -> None:
    """Refuse ``function`` unless it acts as ``circuit`` does at random inputs and states."""
    rng, wires = np.random.default_rng(0), memory + output
    for _ in range(2):
        x = rng.uniform(-1, 1, circuit.n_features)
        theta = rng.uniform(-np.pi, np.pi, circuit.theta_shape)
        with private_queue(), np.errstate(all="ignore"):
            start = [qml.Rot(*rng.uniform(0, 6, 3), wires=wire) for wire in wires]
            tapes = [
                qml.tape.QuantumScript(start + _queued(f, x, theta, memory, output), [qml.state()])
                for f in (function, circuit)
            ]
            written, traced = qml.execute(tapes, qml.device("default.qubit", wires=wires))
        # NaN passes: a function such as log x may hold on part of the interval only.
        if abs(abs(np.vdot(written, traced)) - 1) > 1e-9:
            raise InputError(
                "the cell queues different gates from one call to the next: it must depend on "
                "x and theta alone, and draw no random numbers"
            )
