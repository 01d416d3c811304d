"""Two operations for long circuits: a repeated block of gates, and a biased coin."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices.qubit import apply_operation
from pennylane.operation import Operation, Operator
from pennylane.ops import Conditional


def gate_of(op: Operator) -> Operator:
    """The gate itself, whether or not it stands under ``qml.cond``."""
    while isinstance(op, Conditional):
        op = op.base
    return op


class Template:
    """Gates on wires ``0..n_wires - 1``, some of whose angles are left open.

    A circuit that repeats a template holds one operation for each repeat, and the devices compile
    the template once.

    Args:
        gates: The gates, in time order.
        free: Positions in ``gates`` of the one-parameter gates whose angle each repeat supplies.
        n_wires: How many wires the template spans.
        label: Its name in drawings.

    Examples:
        >>> import numpy as np
        >>> import pennylane as qml
        >>> from twiqrnn_devices import Template
        >>> step = Template([qml.RY(0.0, 0), qml.CNOT([0, 1])], free=[0], n_wires=2)
        >>> step(np.array([0.5]), wires=["a", "b"]).decomposition()[1]
        CNOT(wires=['a', 'b'])
    """

    def __init__(
        self, gates: Iterable[Operator], free: Iterable[int], n_wires: int, label: str = "Block"
    ) -> None:
        self.gates = tuple(gates)
        self.free = tuple(free)
        self.n_wires = n_wires
        self.label = label

    def __call__(self, angles: Any, wires: Sequence[Any]) -> "Block":
        """Queue one repeat, with ``angles`` of shape ``(len(free),)``, or a batch of those."""
        return Block(angles, wires=wires, template=self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Template":
        return (
            self  # PennyLane copies operations freely; the compiler knows a template by identity.
        )

    @qml.QueuingManager.stop_recording()
    def bind(self, angles: Any) -> list[Operator]:
        """The gates with their open angles filled in."""
        gates = list(self.gates)
        angles = qml.math.transpose(angles) if qml.math.ndim(angles) == 2 else angles  # A batch.
        for index, position in enumerate(self.free):
            gates[position] = qml.ops.functions.bind_new_parameters(
                gates[position], [angles[index]]
            )
        return gates


class Block(Operation):
    """One repeat of a :class:`Template`. On any other device it decomposes into its gates.

    Examples:
        >>> import numpy as np
        >>> import pennylane as qml
        >>> from twiqrnn_devices import Block, Template
        >>> turn = Template([qml.RY(0.0, 0)], free=[0], n_wires=1)
        >>> block = turn(np.array([0.5]), wires=[0])
        >>> isinstance(block, Block), np.allclose(block.matrix(), qml.RY(0.5, 0).matrix())
        (True, True)
    """

    num_params = 1
    ndim_params = (1,)
    grad_method = None

    def __init__(self, angles: Any, wires: Sequence[Any], template: Template) -> None:
        self.hyperparameters["template"] = template
        super().__init__(angles, wires=wires)

    @property
    def template(self) -> Template:
        return self.hyperparameters["template"]

    def label(self, decimals: Any = None, base_label: Any = None, cache: Any = None) -> str:
        return base_label or self.template.label

    @staticmethod
    def compute_decomposition(angles: Any, wires: Any, template: Template) -> list[Operator]:
        places = dict(enumerate(wires))
        with qml.QueuingManager.stop_recording():
            gates = [gate.map_wires(places) for gate in template.bind(angles)]
        return [qml.apply(gate) for gate in gates] if qml.QueuingManager.recording() else gates

    @staticmethod
    def compute_matrix(angles: Any, template: Template) -> Any:
        size = 2**template.n_wires
        basis = np.eye(size, dtype=complex).reshape(size, *[2] * template.n_wires)
        columns = qml.math.asarray(basis, like=qml.math.get_interface(angles))
        for gate in template.bind(angles):
            columns = apply_operation(gate, columns, is_state_batched=True)
        return qml.math.transpose(qml.math.reshape(columns, (size, size)))


class Coin(Operation):
    """Turn a wire in ``|0>`` so that the measurement that follows gives 1 with probability ``p``.

    It is RY(2 asin √p) on a chip and a bit flip as a channel. Whatever follows is linear in ``p``,
    so the derivative is f(1) - f(0), which is finite at 0 and 1 where that of the angle is not.

    Examples:
        >>> import pennylane as qml
        >>> from twiqrnn_devices import Coin, measurements_to_channels
        >>> @measurements_to_channels
        ... @qml.qnode(qml.device("default.mixed"))
        ... def heads(p):
        ...     Coin(p, wires=0)
        ...     return qml.expval(qml.measure(0))
        >>> round(float(heads(0.3)), 6), round(float(qml.grad(heads)(qml.numpy.array(0.0))), 6)
        (0.3, 1.0)
    """

    num_wires = 1
    num_params = 1
    ndim_params = (0,)
    grad_method = "A"
    grad_recipe = ([[1, 0, 1], [-1, 0, 0]],)

    @staticmethod
    def compute_decomposition(p: Any, wires: Any) -> list[Operator]:
        return [qml.RY(2 * qml.math.arcsin(qml.math.sqrt(p)), wires)]
