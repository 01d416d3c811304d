"""Compiles a cell for a line of a chip, and writes down its gates, waits and readout errors."""

import functools

import numpy as np
import pennylane as qml

from twiqrnn.backends.noise.chains import Chains
from twiqrnn.backends.noise.noisy_step import CoinNoise, NoisyStep, check_size
from twiqrnn.cells import Circuit
from twiqrnn.circuits.step import Step, step_of
from twiqrnn_devices.compiling.calibration import Calibration
from twiqrnn_devices.compiling.compiler import Compiler
from twiqrnn_devices.compiling.saved_backend import target_of
from twiqrnn_devices.compiling.timeline import FEED_FORWARD, schedule
from twiqrnn_devices.simulating.line_noise import LineNoise
from twiqrnn_devices.simulating.transfer import GROUND, POPULATIONS
from twiqrnn_devices.tapes.program import Measurements, Program, lower
from twiqrnn_devices.tapes.statistics import MeasuredTape


@functools.lru_cache(maxsize=64)
def compile_step(
    circuit: Circuit, line: Calibration, *, decoupling: bool, trotter_tolerance: float, source: str
) -> NoisyStep:
    """Gates with their errors, a misread outcome, and the memory's wait for the outputs' reset.

    A qubit of ``line`` past the cell's wires is a coin. ``source`` is kept with the step.
    """
    check_size(circuit.n_memory, circuit.n_output)
    step, noise = step_of(circuit, trotter_tolerance), _line_noise(line, decoupling)
    n_wires = step.plain.n_wires
    memory, outputs = range(circuit.n_memory), range(circuit.n_memory, n_wires)
    chains, columns, compiler = _chains(step, noise)
    seconds = _readout_seconds(compiler, tuple(outputs))
    for qubit in memory:
        chains.apply(_wait(noise, qubit, seconds), (qubit,))
    coin = None
    if len(line.qubits) > n_wires:
        feed_forward, skipped = (
            [_wait(noise, qubit, time).tolist() for qubit in memory]
            for time in (FEED_FORWARD, seconds)
        )
        coin = CoinNoise(chances=_coin_chances(noise, n_wires), waits=(feed_forward, skipped))
    return NoisyStep(
        source=source,
        n_features=circuit.n_features,
        n_memory=circuit.n_memory,
        n_angles=len(circuit.angle_nodes),
        links=chains.links(columns),
        starts=[_after_reset(noise, qubit).tolist() for qubit in outputs],
        reads=[(noise.misreads[qubit].T @ POPULATIONS).tolist() for qubit in outputs],
        coin=coin,
    )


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


@functools.lru_cache(maxsize=64)
def _line_noise(line: Calibration, decoupling: bool) -> LineNoise:
    return LineNoise(target_of(line), range(len(line.qubits)), decoupling)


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


def _wait(noise: LineNoise, qubit: int, seconds: float) -> np.ndarray:
    chains = Chains(noise, qubit + 1)
    for gate in noise.wait(qubit, seconds):
        chains.add(gate, (qubit,))
    return np.array(chains.links({})[qubit].after[0])


def _after_reset(noise: LineNoise, qubit: int) -> np.ndarray:
    """Where there is no reset, a flip follows each 1, so a misreading leaves the qubit in |1⟩."""
    if noise.target.instruction_supported("reset", (qubit,)):
        return noise.transfer("reset", (qubit,)) @ GROUND
    return np.array([1, 0, 0, np.trace(noise.misreads[qubit]) - 1])


def _coin_chances(noise: LineNoise, qubit: int) -> tuple[float, float]:
    """How often the coin reads 1 when it is turned for a rate of 0, and of 1.

    Its two pulses are taken to shrink the Bloch vector alike whatever the angle.
    """
    pulse = noise.transfer("sx", (qubit,))
    length = _after_reset(noise, qubit)[3] * pulse[2, 2] * pulse[3, 3]
    ones = [POPULATIONS @ [1, 0, 0, z] @ noise.misreads[qubit][:, 1] for z in (length, -length)]
    return float(ones[0]), float(ones[1])
