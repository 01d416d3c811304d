"""Parameter shift for gates inside ``qml.cond``, where PennyLane takes finite differences."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices.preprocess import decompose
from pennylane.measurements import ExpectationMP, MeasurementProcess, VarianceMP
from pennylane.operation import Operator
from pennylane.ops import Conditional, SProd, Sum
from pennylane.tape import QuantumScript

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.tapes.broadcasting import split_batch
from twiqrnn_devices.tapes.conditions import flatten_conditions, parts_of
from twiqrnn_devices.tapes.operations import gate_of
from twiqrnn_devices.tapes.transforms import (
    Transformed,
    for_each_shots,
    postselects,
    tape_result,
    unchanged,
)

_PLAIN = (float, np.float64, np.ndarray)
_PHASES = ("GlobalPhase", "Adjoint(GlobalPhase)")
_ALTERNATIVE = 'use diff_method="spsa", or backpropagate on default.mixed'


class _Shiftable(Conditional):
    """A classical condition leaves a gate's frequencies, and so its shift rule, as they are."""

    def __init__(self, op: Conditional) -> None:
        super().__init__(op.meas_val, op.base)
        self.grad_recipe = op.base.grad_recipe

    @property
    def grad_method(self) -> str | None:
        return self.base.grad_method

    @property
    def parameter_frequencies(self) -> list[tuple[float, ...]]:
        return self.base.parameter_frequencies


def _is_trainable(op: Operator) -> bool:
    return any(type(value) not in _PLAIN and qml.math.requires_grad(value) for value in op.data)


def _has_rule(op: Operator) -> bool:
    gate = gate_of(op)
    if not _is_trainable(gate):
        return True
    return getattr(gate, "grad_method", None) == "A" or not gate.has_decomposition


def _is_trainable_phase(op: Operator) -> bool:
    return gate_of(op).name in _PHASES and _is_trainable(op)


@qml.QueuingManager.stop_recording()
def _with_fixed_phase(op: Operator) -> Operator:
    """No statistic depends on a global phase, and PennyLane fails to find a rule for one."""
    if not _is_trainable_phase(op):
        return op
    return qml.ops.functions.bind_new_parameters(op, qml.math.unwrap(op.data))


def _expand(tape: QuantumScript, **options: Any) -> Transformed:
    [expanded], _ = flatten_conditions(tape)
    if not any(map(_is_trainable, tape.operations)) and not _trains_observables(tape):
        return unchanged(expanded)
    [ruled], _ = decompose(expanded, _has_rule, skip_initial_state_prep=False)
    if ruled is not expanded:
        [expanded], _ = flatten_conditions(ruled)
    if any(map(_is_trainable_phase, expanded.operations)):
        expanded = expanded.copy(operations=list(map(_with_fixed_phase, expanded.operations)))
    if expanded is not tape:
        _mark_trainable(expanded)
    tapes, finish = _split_coefficients(expanded, options)
    if not any(op.batch_size and _is_trainable(op) for op in expanded.operations):
        return tapes, finish
    # No rule shifts one entry of a batch, so each entry becomes a circuit of its own.
    entries, restack = split_batch(tapes)
    for entry in entries:
        _mark_trainable(entry)
    return entries, lambda results: finish(restack(results))


def _split_coefficients(tape: QuantumScript, options: dict[str, Any]) -> Transformed:
    """PennyLane's own preparation, which takes trainable coefficients out of the observables."""
    prepare = qml.gradients.param_shift.expand_transform
    of_bits = [mp for mp in tape.measurements if mp.mv is not None]
    if len(of_bits) < 2 or not _trains_observables(tape):
        return prepare(tape, **options)
    # It then takes any two functions of the same bits for one, so these are read anew.
    [split], join = prepare(tape.copy(shots=None), **options)
    whole = split.copy(measurements=split.measurements + of_bits, shots=tape.shots)
    _mark_trainable(whole)

    def gather(results: Sequence[Any]) -> Any:
        found = list(results[0])
        bits = iter(found[len(split.measurements) :])
        pairs = zip(tape.measurements, join([tape_result(found[: -len(of_bits)])]), strict=True)
        return tuple(value if mp.mv is None else next(bits) for mp, value in pairs)

    return [whole], for_each_shots(gather, tape)


def _mark_trainable(tape: QuantumScript) -> None:
    parameters = tape.get_parameters(trainable_only=False)
    tape.trainable_params = qml.math.get_trainable_indices(parameters)


@partial(
    qml.transform,
    expand_transform=_expand,
    classical_cotransform=qml.gradients.param_shift.classical_cotransform,
    final_transform=True,
)
def occurrence_shift(tape: QuantumScript, **options: Any) -> Transformed:
    """The parameter-shift gradient, with each occurrence of a parameter shifted by itself.

    For a rotation by θ, ∂f/∂θ = (f(θ + π/2) - f(θ - π/2)) / 2, also inside ``qml.cond``.

    The devices put this in the place of ``qml.gradients.param_shift``, whose ``options`` it takes.
    Where no exact rule holds it raises, and never falls back to finite differences.

    Examples:
        The rotation acts in half of the shots, so the slope of ⟨Z⟩ is -sin(θ) / 2.

        >>> import pennylane as qml
        >>> from twiqrnn_devices import occurrence_shift
        >>> with qml.queuing.AnnotatedQueue() as queue:
        ...     _ = qml.H(0)
        ...     qml.cond(qml.measure(0), qml.RY)(qml.numpy.array(1.0), 1)
        ...     _ = qml.expval(qml.Z(1))
        >>> shifted, combine = occurrence_shift(qml.tape.QuantumScript.from_queue(queue))
        >>> slope = combine(qml.execute(shifted, qml.device("twiqrnn.aer")))
        >>> len(shifted), round(float(slope), 3)
        (2, -0.421)
    """
    if options.get("fallback_fn") is not None:
        raise DynamicCircuitError(f"occurrence_shift takes no fallback_fn: {_ALTERNATIVE}")
    if postselects(tape):
        raise DynamicCircuitError(f"no shift rule holds under postselection: {_ALTERNATIVE}")
    if any(map(_needs_moments, tape.measurements)):
        return _through_moments(tape, options)
    with qml.QueuingManager.stop_recording():
        operations = [
            _Shiftable(op) if isinstance(op, Conditional) else op for op in tape.operations
        ]
    shiftable = tape.copy(operations=operations, trainable_params=tape.trainable_params)
    return qml.gradients.param_shift.tape_transform(shiftable, **options | {"fallback_fn": _refuse})


@occurrence_shift.register(qml.QNode)
def _on_qnode(qnode: qml.QNode, *args: Any, **options: Any) -> qml.QNode:
    return occurrence_shift.generic_apply_transform(_fixed_observables(qnode), *args, **options)


@qml.transform
def _fixed_observables(tape: QuantumScript) -> Transformed:
    """On a QNode, PennyLane would leave their coefficients' part out of the gradient."""
    if _trains_observables(tape):
        raise DynamicCircuitError(
            "param_shift called on a QNode cannot differentiate an observable's coefficients: "
            "use qml.grad, qml.jacobian or torch's backward"
        )
    return unchanged(tape)


def _trains_observables(tape: QuantumScript) -> bool:
    return any(mp.obs is not None and _is_trainable(mp.obs) for mp in tape.measurements)


def _needs_moments(mp: MeasurementProcess) -> bool:
    """PennyLane cannot square measured bits, and takes a sum's square for a constant."""
    if not isinstance(mp, VarianceMP):
        return False
    if mp.mv is not None:
        return True
    compound = isinstance(mp.obs, Sum | SProd) or any(map(parts_of, parts_of(mp.obs)))
    return compound and not qml.pauli.is_pauli_word(mp.obs)


def _moments(mp: MeasurementProcess) -> tuple[ExpectationMP, ExpectationMP]:
    if mp.mv is not None:
        return ExpectationMP(mp.mv), ExpectationMP(mp.mv * mp.mv)
    matrix = qml.math.toarray(mp.obs.matrix())
    return ExpectationMP(mp.obs), ExpectationMP(qml.Hermitian(matrix @ matrix, mp.wires))


@qml.QueuingManager.stop_recording()
def _through_moments(tape: QuantumScript, options: dict[str, Any]) -> Transformed:
    """Only means have a shift rule, so d var(m) is taken as d⟨m²⟩ - 2⟨m⟩ d⟨m⟩."""
    measurements = list(tape.measurements)
    places = [index for index, mp in enumerate(measurements) if _needs_moments(mp)]
    for index in places:
        measurements[index], square = _moments(measurements[index])
        measurements.append(square)
    moments = tape.copy(measurements=measurements, trainable_params=tape.trainable_params)
    shifted, slopes_from = occurrence_shift.tape_transform(moments, **options)
    count = len(tape.measurements)

    def combine(results: Sequence[Any]) -> Any:
        means, slopes = results[0], list(results[1])
        for index, of_square in zip(places, slopes[count:], strict=True):
            slopes[index] = _less_twice(of_square, means[index], slopes[index])
        return tape_result(slopes[:count])

    finish = for_each_shots(combine, tape)
    return [moments, *shifted], lambda results: finish([results[0], slopes_from(results[1:])])


def _less_twice(of_square: Any, mean: Any, of_mean: Any) -> Any:
    if isinstance(of_square, tuple):  # One for each parameter.
        return tuple(_less_twice(a, mean, b) for a, b in zip(of_square, of_mean, strict=True))
    return of_square - 2 * mean * of_mean


def _refuse(tape: QuantumScript, **_: Any) -> Transformed:
    raise DynamicCircuitError(f"a trainable gate has no shift rule: {_ALTERNATIVE}")
