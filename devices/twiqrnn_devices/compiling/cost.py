"""How long compiled programs last, and their share of IBM's limits, without building them."""

from collections import Counter
from collections.abc import Sequence

from twiqrnn_devices.compiling import limits, mid_circuit
from twiqrnn_devices.compiling.compiler import Compiler
from twiqrnn_devices.compiling.limits import Load
from twiqrnn_devices.compiling.timeline import Action, CompiledRun, Timeline
from twiqrnn_devices.tapes.program import Program


def loads(programs: Sequence[Program], compiler: Compiler, rep_delay: float) -> list[Load]:
    """Each program's duration and its share of IBM's limits."""
    return [_load(compiler.timeline(program), rep_delay) for program in programs]


def _load(timeline: Timeline, rep_delay: float) -> Load:
    actions = [event for event in timeline.events if isinstance(event, Action)]
    runs = Counter(one.operation for one in actions if isinstance(one.operation, CompiledRun))
    played = Counter(
        (one.operation.name, one.qubits)
        for one in actions
        if not isinstance(one.operation, CompiledRun)
    )
    for run, repeats in runs.items():
        for instruction, count in run.counts.items():
            played[instruction] += repeats * count

    load = Load(duration=timeline.duration, rep_delay=rep_delay)
    for (name, qubits), count in played.items():
        parts = mid_circuit.standard(name) or (name,)
        weight = sum(limits.INSTRUCTION_COUNTS.get(part, 1) for part in parts)
        load.instructions.update(dict.fromkeys(qubits, weight * count))
        if len(qubits) == 2 and name != "barrier":
            load.two_qubit_gates += count
    tested = {one.condition.bits for one in actions if one.condition is not None}
    load.broadcasts = sum(limits.broadcast_size(len(bits)) for bits in tested)
    return load
