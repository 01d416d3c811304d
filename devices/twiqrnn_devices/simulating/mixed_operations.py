"""What ``default.mixed`` is taught: two channels, and distributions that have a gradient."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices.qubit_mixed import apply_operation
from pennylane.measurements import (
    ExpectationMP,
    MeasurementProcess,
    ProbabilityMP,
    StateMeasurement,
)
from pennylane.operation import Channel, Operation
from pennylane.tape import QuantumScript

from twiqrnn_devices.tapes import statistics
from twiqrnn_devices.tapes.transforms import Transformed, per_measurement, tape_result


class Kraus(Channel):
    """ρ ↦ Σ K ρ K†, for Kraus operators that any array library may be differentiating."""

    grad_method = None

    def __init__(self, *operators: Any, wires: Any) -> None:
        super().__init__(*operators, wires=wires)
        self._name = "QubitChannel"  # The name by which default.mixed lets it through.

    @staticmethod
    def compute_kraus_matrices(*operators: Any) -> list[Any]:
        return list(operators)


@apply_operation.register
def _conjugate(op: Kraus, state: Any, is_state_batched: bool = False, **_: Any) -> Any:
    # default.mixed's own kernel for three or more wires fails under autograd.
    n_wires, size = qml.math.ndim(state) // 2, 2 ** len(op.wires)
    rest = [wire for wire in range(n_wires) if wire not in op.wires]
    order = [*op.wires, *rest, *(n_wires + wire for wire in [*rest, *op.wires])]
    like = qml.math.get_interface(state, *op.data)
    state, *operators = (qml.math.asarray(array, like=like) for array in (state, *op.data))
    if like == "torch":  # It will not multiply single precision by double.
        state, *operators = (qml.math.cast(array, complex) for array in (state, *operators))
    rows = qml.math.reshape(qml.math.transpose(state, order), (size, -1))
    total = sum(
        qml.math.reshape(k @ rows, (-1, size)) @ qml.math.conj(qml.math.transpose(k))
        for k in operators
    )
    return qml.math.transpose(qml.math.reshape(total, [2] * len(order)), np.argsort(order).tolist())


class Reset(Channel):
    """ρ ↦ Tr_w(ρ) ⊗ |0⟩⟨0|."""

    num_wires = 1
    num_params = 0

    def __init__(self, wires: Any) -> None:
        super().__init__(wires=wires)
        self._name = "ResetError"

    @staticmethod
    def compute_kraus_matrices() -> list[np.ndarray]:
        return [np.array([[1.0, 0], [0, 0]]), np.array([[0, 1.0], [0, 0]])]


@apply_operation.register
def _reset(op: Reset, state: Any, is_state_batched: bool = False, **_: Any) -> Any:
    # A fifth of the time that default.mixed takes to sum over the Kraus operators.
    before, n_wires = 2 ** op.wires[0], qml.math.ndim(state) // 2
    blocks = qml.math.reshape(state, (before, 2, 2 ** (n_wires - 1), 2, -1))
    traced = blocks[:, :1, :, :1] + blocks[:, 1:, :, 1:]
    ground = qml.math.convert_like(np.diag([1.0, 0]).reshape(2, 1, 2, 1), traced)
    return qml.math.reshape(traced * ground, qml.math.shape(state))


class KeepDistribution(Operation):
    """Keeps the joint distribution of its wires in ``slot``, for a :class:`KeptDistribution`."""

    def __init__(self, wires: Sequence[Any], slot: list[Any]) -> None:
        super().__init__(wires=wires)
        self._name = "Snapshot"
        self.slot = slot


@apply_operation.register
def _keep(op: KeepDistribution, state: Any, is_state_batched: bool = False, **_: Any) -> Any:
    op.slot[:] = [_populations(state, qml.math.ndim(state) // 2, op.wires)]
    return state


def _populations(state: Any, n_wires: int, wires: Sequence[int]) -> Any:
    # The diagonal is read directly: qml.probs takes a square root, whose gradient at zero is NaN.
    diagonal = qml.math.reshape(state, (-1,))[:: 2**n_wires + 1]
    populations = qml.math.reshape(qml.math.real(diagonal), [2] * n_wires)
    order = [*wires, *(wire for wire in range(n_wires) if wire not in wires)]
    table = qml.math.reshape(qml.math.transpose(populations, order), (2 ** len(wires), -1))
    return qml.math.sum(table, axis=1)


class KeptDistribution(StateMeasurement):
    """The joint distribution of the bits that a statistic reads, as it was kept in ``slot``."""

    def __init__(self, statistic: MeasurementProcess, slot: list[Any], wires: Any) -> None:
        super().__init__(wires=wires)
        self.statistic = statistic
        self.slot = slot

    def shape(self, shots: int | None = None, num_device_wires: int = 0) -> tuple[int, ...]:
        return (2 ** len(statistics.sources(self.statistic)),)

    def process_density_matrix(self, density_matrix: Any, wire_order: Any) -> Any:
        return self.slot[0]

    process_state = process_density_matrix


class Diagonal(ProbabilityMP):
    """``qml.probs``, with a gradient also where a probability is zero."""

    def process_density_matrix(self, density_matrix: Any, wire_order: Any) -> Any:
        return _populations(density_matrix, len(wire_order), wire_order.indices(self.wires))


@qml.transform
def read_diagonals(tape: QuantumScript) -> Transformed:
    """Ask default.mixed for distributions, and work out the statistics from those."""
    asked: list[MeasurementProcess] = []
    readers = [_reader(mp, asked) for mp in tape.measurements]
    asking = tape.copy(measurements=asked)

    def finish(results: Sequence[Any]) -> Any:
        found = iter(per_measurement(results[0], asking))
        return tape_result([read(found) for read in readers])

    return [asking], finish


def _reader(
    mp: MeasurementProcess, asked: list[MeasurementProcess]
) -> Callable[[Iterator[Any]], Any]:
    """Add to ``asked`` what ``mp`` needs. Returns a function that takes as many results."""
    obs = mp.obs
    if isinstance(mp, KeptDistribution):
        asked.append(mp)
        return lambda found: statistics.from_probabilities(mp.statistic, next(found))
    if isinstance(mp, ExpectationMP) and isinstance(obs, qml.ops.Sum):
        terms = [_reader(ExpectationMP(term), asked) for term in obs.operands]
        return lambda found: sum(read(found) for read in terms)
    if isinstance(mp, ExpectationMP) and isinstance(obs, qml.ops.SProd):
        base = _reader(ExpectationMP(obs.base), asked)
        return lambda found: _scaled(obs.scalar, base(found))
    if isinstance(mp, ExpectationMP) and isinstance(obs, qml.SparseHamiltonian):
        # default.mixed's sparse product loses the gradient.
        return _reader(
            ExpectationMP(qml.Hermitian(obs.sparse_matrix().toarray(), obs.wires)), asked
        )
    by_matrix = isinstance(mp, ExpectationMP) and isinstance(obs, qml.Hermitian)
    no_basis = obs is not None and not obs.has_diagonalizing_gates
    if by_matrix or no_basis or not isinstance(mp, statistics.EXACT):
        asked.append(mp)
        return next
    asked.append(Diagonal(wires=mp.wires) if obs is None else Diagonal(obs))
    return lambda found: statistics.from_probabilities(mp, next(found))


def _scaled(scalar: Any, mean: Any) -> Any:
    like = qml.math.get_interface(scalar, mean)
    return qml.math.real(qml.math.asarray(scalar, like=like) * qml.math.asarray(mean, like=like))
