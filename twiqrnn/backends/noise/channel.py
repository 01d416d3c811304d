"""One step's noisy channel, from the cell as it is compiled for a line of a chip."""

import functools
from collections.abc import Sequence

import numpy as np
import pennylane as qml
import torch
from torch.utils.checkpoint import checkpoint

from twiqrnn.backends.noise.contraction import contraction
from twiqrnn.backends.noise.factors import Chains, Factors, Link
from twiqrnn.cells import Circuit
from twiqrnn.circuits.step import Step
from twiqrnn.engine.kraus import check_angles
from twiqrnn.engine.recurrence import NO_WAITS, Channel
from twiqrnn.errors import InputError
from twiqrnn_devices.compiling.compiler import Compiler
from twiqrnn_devices.compiling.timeline import FEED_FORWARD, schedule
from twiqrnn_devices.simulating.line_noise import LineNoise
from twiqrnn_devices.simulating.transfer import GROUND, POPULATIONS, pauli_words
from twiqrnn_devices.tapes.program import Measurements, Program, lower
from twiqrnn_devices.tapes.statistics import MeasuredTape

MAX_MEMORY = 5
MAX_FLOATS = 2**25
_CHUNK_FLOATS = 2**23  # Past this, the gradient makes the tensors again instead of keeping them.

# A qubit is its vector of ⟨I⟩, ⟨X⟩, ⟨Y⟩ and ⟨Z⟩.
_TRACE = np.array([1.0, 0, 0, 0])


def two_steps(step: Step, coin: bool) -> Program:
    """Two applications, in the first of which each open angle's value is its own number."""
    n_memory, wires = step.circuit.n_memory, list(range(step.plain.n_wires))

    def circuit() -> None:
        for shift in (0.0, 1.0):
            gates = step.plain.__call__
            if coin:
                qml.RY(1.0, len(wires))
                gates = qml.cond(qml.measure(len(wires), reset=True), gates)
            gates(np.arange(len(step.order)) + shift, wires)
            for wire in wires[n_memory:]:
                qml.measure(wire, reset=True)

    with qml.QueuingManager.stop_recording():
        tape = qml.tape.make_qscript(circuit)()
    return lower(MeasuredTape(tape), {wire: wire for wire in range(len(wires) + coin)})


class _Network:
    """The links between one step's start, and either the memory after it or the outcome."""

    def __init__(self, links: Sequence[Link], starts: list, ends: list) -> None:
        """A wire's start or end is a vector; a matrix, whose first axis stays open; or ``None``."""
        legs: list[tuple] = []
        sizes, depth = dict[tuple, int](), [0] * len(starts)
        for link in links:
            before, depth[link.wire] = (link.wire, depth[link.wire]), depth[link.wire] + 1
            own: dict[tuple, int] = {(link.wire, depth[link.wire]): 4, before: 4}
            own |= {} if link.bond is None else {("bond", link.bond): link.after.shape[2]}
            legs.append(tuple(own))
            sizes |= own
        self._caps, result = list[torch.Tensor](), list[tuple]()
        for caps, at in ((starts, [0] * len(starts)), (ends, depth)):
            for wire, cap in enumerate(caps):
                if cap is None:
                    result.append((wire, at[wire]))
                    continue
                opened = [("read", wire)] * (cap.ndim - 1)
                legs.append((*opened, (wire, at[wire])))
                sizes |= dict.fromkeys(opened, len(cap))
                result += opened
                self._caps.append(torch.from_numpy(cap)[None])
        self.contract = contraction(tuple(legs), tuple(sizes.values()), tuple(result))

    def __call__(self, factors: list[torch.Tensor]) -> torch.Tensor:
        rows = len(factors[0])
        return self.contract([*factors, *(cap.expand(rows, *cap.shape[1:]) for cap in self._caps)])


@functools.cache
def _packed_paulis(n_memory: int) -> np.ndarray:
    """Each Pauli word over √d as a packed row. The matrix is orthogonal."""
    words = pauli_words(n_memory)
    return (words.real + words.imag) / 2 ** (n_memory / 2)


def _wait(noise: LineNoise, qubit: int, seconds: float) -> np.ndarray:
    chains = Chains(noise, qubit + 1)
    for gate in noise.wait(qubit, seconds):
        chains.add(gate, (qubit,))
    return chains.closed()[qubit].after[:, :, 0]


def _memory_wait(noise: LineNoise, n_memory: int, seconds: float) -> np.ndarray:
    """The matrix by which a packed memory is multiplied while it waits."""
    paulis = _packed_paulis(n_memory)
    whole = functools.reduce(np.kron, (_wait(noise, q, seconds) for q in range(n_memory)))
    return paulis.T @ whole.T @ paulis


def _after_reset(noise: LineNoise, qubit: int) -> np.ndarray:
    """Where there is no reset, a flip follows each 1, so a misreading leaves the qubit in |1⟩."""
    if noise.target.instruction_supported("reset", (qubit,)):
        return noise.transfer("reset", (qubit,)) @ GROUND
    return np.array([1, 0, 0, np.trace(noise.misreads[qubit]) - 1])


def _chains(step: Step, noise: LineNoise) -> tuple[Chains, dict, Compiler]:
    """The step's gates as compiled, and the cell's angle that each of their parameters is."""
    program, n_wires = two_steps(step, coin=False), step.plain.n_wires
    compiler, chains = Compiler([program], noise.target, range(n_wires)), Chains(noise, n_wires)
    columns = {}
    if (run := next(program.runs(), None)) is not None:
        block = compiler.blocks[run.structure]
        chains.add_circuit(noise.with_waits(block, block.qubits).circuit, block.qubits)
        angles = [step.order[round(run.angles[position])] for position in block.open]
        columns = dict(zip(block.circuit.parameters, angles, strict=True))
    return chains, columns, compiler


def _readout_seconds(compiler: Compiler, outputs: tuple[int, ...]) -> float:
    """How long the memory waits while the outputs are measured and reset."""
    group = Measurements(qubits=outputs, bits=outputs, resets=outputs)
    return schedule(compiler.measurements(group, final=False)).duration


def _check_size(circuit: Circuit, floats: int = 0) -> None:
    if circuit.n_memory > MAX_MEMORY or floats > MAX_FLOATS:
        raise InputError(
            f"this cell of {circuit.n_memory}+{circuit.n_output} qubits is too large for memory on "
            f"the noisy engine, which takes {MAX_MEMORY} memory qubits at most, and fewer in a "
            "deep cell: use a smaller one, or make the backend the device"
        )


def noisy_channel(step: Step, noise: LineNoise, coin: bool) -> Channel:
    """Gates with their errors, a misread outcome, and the memory's wait for the outputs' reset.

    With a ``coin``, the channel also has the waits of a step that is tossed for.
    """
    circuit = step.circuit
    _check_size(circuit)
    memory, outputs = range(circuit.n_memory), range(circuit.n_memory, step.plain.n_wires)
    chains, columns, compiler = _chains(step, noise)
    seconds = _readout_seconds(compiler, tuple(outputs))
    for qubit in memory:
        chains.apply(_wait(noise, qubit, seconds), (qubit,))
    links, opened = chains.closed(), [None] * len(memory)
    factors = Factors(links, columns, len(circuit.angle_nodes))
    starts = [*opened, *(_after_reset(noise, qubit) for qubit in outputs)]
    reads = [noise.misreads[qubit].T @ POPULATIONS for qubit in outputs]
    carried = _Network(links, starts, [*opened, *[_TRACE] * len(outputs)])
    read = _Network(links, starts, [*[_TRACE] * len(memory), *reads])
    _check_size(circuit, max(carried.contract.largest, read.contract.largest))
    paulis = torch.from_numpy(_packed_paulis(len(memory)))

    rows = max(_CHUNK_FLOATS // (carried.contract.floats + read.contract.floats), 1)

    def tabulate(angles: torch.Tensor) -> torch.Tensor:
        check_angles(angles)
        if len(angles) <= rows:
            return matrices(angles)
        return torch.cat(
            [checkpoint(matrices, part, use_reentrant=False) for part in angles.split(rows)]
        )

    def matrices(angles: torch.Tensor) -> torch.Tensor:
        tensors, shape = factors(angles), (len(angles), len(paulis), -1)
        outcomes = read(tensors).reshape(shape) * 2 ** (len(memory) / 2)
        return paulis.T @ torch.cat([carried(tensors).reshape(shape) @ paulis, outcomes], 2)

    waits = NO_WAITS
    if coin:
        times = FEED_FORWARD, seconds
        waits = np.stack([_memory_wait(noise, len(memory), time).ravel() for time in times])
    return Channel(tabulate, waits)


def coin_chances(noise: LineNoise, qubit: int) -> tuple[float, float]:
    """How often the coin reads 1 when it is turned for a rate of 0, and of 1.

    Its two pulses are taken to shrink the Bloch vector alike whatever the angle.
    """
    pulse = noise.transfer("sx", (qubit,))
    length = _after_reset(noise, qubit)[3] * pulse[2, 2] * pulse[3, 3]
    ones = [POPULATIONS @ [1, 0, 0, z] @ noise.misreads[qubit][:, 1] for z in (length, -length)]
    return float(ones[0]), float(ones[1])
