"""Refuse the derivatives that PennyLane would silently take for zero.

A gradient that runs circuits is differentiated only ``max_diff`` times, and in torch only in
reverse mode. Past that, PennyLane treats the circuits' results as constants.
"""

import functools
from collections.abc import Sequence
from typing import Any

import pennylane as qml
from autograd.tracer import isbox
from pennylane.tape import QuantumScript
from pennylane.transforms.core import Transform

from twiqrnn_devices.errors import DynamicCircuitError
from twiqrnn_devices.tapes.transforms import Transformed

_SECOND = (
    "this QNode gives first derivatives only: for second ones, or for create_graph=True, give it "
    "max_diff=2"
)
_FORWARD = "a gradient that runs circuits has no forward mode, and no jvp: use backward()"


@functools.cache
def up_to_order(gradient: Transform, order: int) -> Transform:
    """The gradient transform, for a QNode whose ``max_diff`` is ``order``."""

    def expand(tape: QuantumScript, **options: Any) -> Transformed:
        _check_parameters(tape.get_parameters(trainable_only=False), order)
        if gradient.expand_transform is None:
            return [tape], lambda results: _watched(results, order)[0]
        tapes, finish = gradient.expand_transform(tape, **options)
        return tapes, lambda results: finish(_watched(results, order))

    return qml.transform(
        gradient.tape_transform,
        expand_transform=expand,
        classical_cotransform=gradient.classical_cotransform,
        final_transform=True,
    )


def _check_parameters(values: Sequence[Any], order: int) -> None:
    for value in values:
        if isbox(value) and isbox(qml.math.to_numpy(value, max_depth=order)):
            raise DynamicCircuitError(_SECOND if order == 1 else f"max_diff is only {order}")
        if _is_torch(value):
            from torch.autograd.forward_ad import unpack_dual

            if unpack_dual(value).tangent is not None:
                raise DynamicCircuitError(_FORWARD)


def _is_torch(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "torch"


def _watched(results: Any, order: int) -> Any:
    """The results, whose backward pass in torch is now checked."""
    leaves = filter(_is_torch, qml.pytrees.flatten(results)[0])
    for node in {leaf.grad_fn for leaf in leaves} - {None}:
        node.register_prehook(functools.partial(_check_backward, order))
    return results


def _check_backward(order: int, cotangents: Sequence[Any]) -> None:
    import torch

    if not torch.is_grad_enabled():  # No graph of the gradient was asked for.
        return
    given = [cotangent for cotangent in cotangents if cotangent is not None]
    # jvp differentiates a backward pass at zero, where PennyLane runs no circuit.
    if any(one.requires_grad for one in given) and not any(one.any() for one in given):
        raise DynamicCircuitError(_FORWARD)
    if order == 1:
        raise DynamicCircuitError(_SECOND)
