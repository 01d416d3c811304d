"""A traced cell: its gates and the formulas of their angles, as plain data."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from twiqrnn.cells.formulas import Formulas, check_nodes
from twiqrnn.cells.quantum_gates import QuantumGate, Rotation
from twiqrnn.schemas import Settings

# f(x, theta, memory, output), which queues one step's gates in PennyLane.
QuantumFunction = Callable[[Any, Any, Sequence[Any], Sequence[Any]], Any]


class Circuit(Settings):
    """What a cell queues for inputs of ``n_features``, up to a global phase.

    Attributes:
        gates: The gates in time order.
        nodes: The arithmetic on ``x`` and the flattened ``theta``.
        angle_nodes: The node that gives each angle. A ``Rotation`` holds a position in this list.
    """

    n_memory: PositiveInt
    n_output: PositiveInt
    n_features: PositiveInt
    theta_shape: tuple[NonNegativeInt, ...]
    nodes: list[tuple[str | int | float, ...]]
    angle_nodes: list[NonNegativeInt]
    gates: list[QuantumGate]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_nodes(self.nodes, self.n_features, math.prod(self.theta_shape))
        if any(node >= len(self.nodes) for node in self.angle_nodes):
            raise ValueError("an angle reads a node that does not exist")
        for position, gate in enumerate(self.gates):
            if max(gate.wires) >= self.n_memory + self.n_output:
                raise ValueError(f"gate {position} acts outside the cell's wires")
            if isinstance(gate, Rotation) and gate.angle >= len(self.angle_nodes):
                raise ValueError(f"gate {position} reads an angle that does not exist")
        return self

    # Compiled forms are cached against the object, whose lists cannot be hashed.
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @cached_property
    def formulas(self) -> Formulas:
        """The angles as a function of the input and the parameters."""
        return Formulas(self.nodes, self.angle_nodes)

    def angles(self, x: Any, theta: Any) -> Any:
        """Every angle, ``(rows, angles)``, at inputs ``x`` of shape ``(rows, features)``."""
        from pennylane import math as any_array_math

        return self.formulas(x, theta, any_array_math)

    def __call__(self, x: Any, theta: Any, memory: Sequence[Any], output: Sequence[Any]) -> None:
        """Queue the gates in PennyLane, as the function that was traced did."""
        from twiqrnn.cells.queuing import queue_circuit

        queue_circuit(self, x, theta, [*memory, *output])
