"""What IBM's validation refuses, and how long the chip takes over what it lets through.

From the guides job-limits, execute-dynamic-circuits, estimate-job-run-time and repetition-rate.
"""

from collections import Counter, defaultdict

from qiskit.circuit.classical import expr

MAX_EXECUTIONS = 10_000_000
MAX_BROADCASTS = 2400
MAX_TWO_QUBIT_GATES = 5_000_000
MAX_CONTROL_INSTRUCTIONS = 26_800_000
CONTROL_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
FEED_FORWARD_NS = 700  # IBM gives no figure, so this is not the one that twiqrnn assumes.


class Invalid(Exception):
    """The job fails validation."""


def condition_bits(step):
    test = step.operation.condition
    return [test[0]] if isinstance(test, tuple) else [read.var for read in expr.iter_vars(test)]


def instructions(circuit, qubits=None):
    """Each instruction with its qubits' numbers."""
    number = dict(zip(circuit.qubits, qubits or range(circuit.num_qubits), strict=True))
    return [(step, tuple(number[qubit] for qubit in step.qubits)) for step in circuit.data]


class Validation:
    """Checks one job. ``seconds`` is how long its shots keep the chip busy."""

    def __init__(self, chip, circuits, shots, rep_delay):
        self.configuration, self.figures = chip.configuration, chip.figures()
        self.control, self.two_qubit_gates, self.broadcasts = Counter(), 0, 0
        low, high = self.configuration["rep_delay_range"]
        delay = self.configuration["default_rep_delay"] if rep_delay is None else rep_delay * 1e6
        if not low <= round(delay, 6) <= high:
            raise Invalid(f"rep_delay must be from {low} to {high} us")
        if len(circuits) * shots > MAX_EXECUTIONS:
            raise Invalid("too many executions")
        self.seconds = shots * sum(delay * 1e-6 + self._check(one) * 1e-9 for one in circuits)
        if self.broadcasts > MAX_BROADCASTS:
            raise Invalid("the control system has no memory for so many conditions")
        if max(self.control.values()) > MAX_CONTROL_INSTRUCTIONS:
            raise Invalid("too many control instructions on one qubit")

    def _check(self, circuit):
        """The circuit's length, in nanoseconds."""
        if circuit.num_qubits > self.configuration["n_qubits"] or circuit.num_parameters:
            raise Invalid("the circuit is too wide, or has unbound parameters")
        if "measure" not in circuit.count_ops():
            raise Invalid("the circuit has no measurement")
        self.busy, self.two_qubit_gates, conditions = defaultdict(float), 0, set()
        for step, qubits in instructions(circuit):
            if not step.is_control_flow():
                self._play(step, qubits)
                continue
            if step.name != "if_else" or "if_else" not in self._listed():
                raise Invalid(f"{step.name} is not supported")
            conditions.add(bits := frozenset(condition_bits(step)))
            start = max(self.busy[wire] for wire in (*qubits, *bits)) + FEED_FORWARD_NS
            self.busy.update(dict.fromkeys(qubits, start))
            for block in step.operation.blocks:
                for inner, place in instructions(block, qubits):
                    if inner.is_control_flow() or inner.name.startswith(("measure", "reset")):
                        raise Invalid(f"{inner.name} inside a conditional is not supported")
                    self._play(inner, place)
        self.broadcasts += len(conditions)
        if self.two_qubit_gates > MAX_TWO_QUBIT_GATES:
            raise Invalid("too many two-qubit gates")
        return max(self.busy.values())

    def _listed(self):
        return self.configuration["supported_instructions"]

    def _play(self, step, qubits):
        name = step.name
        if name == "delay":
            length = step.operation.duration * self.configuration["dt"]
        elif name == "barrier":
            length = 0
        elif name in self._listed() and qubits in self.figures.get(name, ()):
            length = self.figures[name][qubits]["gate_length"]
        else:
            raise Invalid(f"the instruction {name} on qubits {qubits} is not supported")
        end = max(self.busy[qubit] for qubit in qubits) + length
        self.busy.update(dict.fromkeys((*qubits, *step.clbits), end))
        self.two_qubit_gates += len(qubits) == 2 and name != "barrier"
        self.control.update(dict.fromkeys(qubits, CONTROL_INSTRUCTIONS.get(name.split("_")[0], 5)))
