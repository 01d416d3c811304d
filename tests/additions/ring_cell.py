from twiqrnn.cells import BuiltInCell


class RingCell(BuiltInCell):
    """A rotation of each wire by the input, then CNOTs around a ring."""

    kind, settings = "ring", ("n_memory", "n_output")

    def __init__(self, n_memory=1, n_output=2):
        super().__init__(self._step, n_memory, n_output, (n_memory + n_output, 2), n_features=None)

    def write(self, gates, x, theta, memory, output):
        wires = memory + output
        for k, wire in enumerate(wires):
            gates.rotate("Y", theta[k, 0] + theta[k, 1] * x[k % len(x)], [wire])
        for pair in zip(wires, wires[1:] + wires[:1], strict=True):
            gates.apply("CNOT", pair)
