"""Sample a noisy dynamic circuit shot by shot, by unravelling its channels into pure states."""

from collections.abc import Sequence

import numpy as np
import pennylane as qml
from pennylane.devices.qubit import apply_operation
from pennylane.operation import Channel, Operator
from pennylane.ops import Conditional, MidMeasure

from twiqrnn_devices.tapes.operations import Block, gate_of

AMPLITUDES = 2**17  # Shots are carried together in batches of about this many amplitudes.


def sample_bits(operations: Sequence[Operator], shots: int, rng: np.random.Generator) -> np.ndarray:
    """One bit for each shot and each mid-circuit measurement, shape ``(shots, measurements)``."""
    wires = qml.wires.Wires.all_wires([op.wires for op in operations])
    places = {wire: index for index, wire in enumerate(wires)}
    with qml.QueuingManager.stop_recording():
        steps = [(op, _placed(op, places)) for op in operations]
    size = max(1, AMPLITUDES >> len(wires))
    batches = [min(size, shots - first) for first in range(0, shots, size)]
    return np.concatenate([_sample(steps, len(wires), batch, rng) for batch in batches])


def _placed(op: Operator, places: dict[object, int]) -> Operator:
    gate = gate_of(op).map_wires(places)
    return qml.QubitUnitary(gate.matrix(), gate.wires) if isinstance(gate, Block) else gate


def _sample(
    steps: Sequence[tuple[Operator, Operator]], n_wires: int, shots: int, rng: np.random.Generator
) -> np.ndarray:
    states = np.zeros((shots, *[2] * n_wires), complex)
    states.reshape(shots, -1)[:, 0] = 1
    bits: dict[MidMeasure, np.ndarray] = {}
    for op, gate in steps:
        if isinstance(op, MidMeasure):
            bits[op], states = _measure(states, gate.wires[0], op.reset, rng)
        elif not isinstance(op, Conditional):
            states = _apply(gate, states, rng)
        elif (chosen := np.broadcast_to(op.meas_val.concretize(bits), shots) != 0).any():
            states[chosen] = _apply(gate, states[chosen], rng)
    return np.array(list(bits.values()), np.uint8).reshape(len(bits), shots).T


def _choose(branches: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each shot, pick one of ``branches`` (branch, shot, ...) by its squared norm."""
    flat = np.ascontiguousarray(branches).reshape(*branches.shape[:2], -1)
    weights = np.einsum("bsi,bsi->bs", flat.view(float), flat.view(float))
    shot = np.arange(flat.shape[1])
    edges = weights.cumsum(axis=0)
    picked = (edges[:-1] <= rng.random(len(shot)) * edges[-1]).sum(axis=0)
    states = flat[picked, shot] / np.sqrt(weights[picked, shot])[:, None]
    return picked, states.reshape(branches.shape[1:])


def _measure(
    states: np.ndarray, wire: int, reset: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    outcome, rest = _choose(np.moveaxis(states, wire + 1, 0), rng)
    collapsed = np.zeros((2, *rest.shape), complex)
    collapsed[0 if reset else outcome, np.arange(len(rest))] = rest
    return outcome, np.moveaxis(collapsed, 0, wire + 1)


def _apply(gate: Operator, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if not isinstance(gate, Channel):
        return apply_operation(gate, states, is_state_batched=True)
    with qml.QueuingManager.stop_recording():
        factors = [qml.QubitUnitary(kraus, gate.wires) for kraus in gate.kraus_matrices()]
    return _choose(np.stack([_apply(factor, states, rng) for factor in factors]), rng)[1]
