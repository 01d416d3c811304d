"""Share a tape's measurements among circuits, each of which ends in one basis."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
from pennylane.measurements import ExpectationMP, MeasurementProcess, SampleMP
from pennylane.tape import QuantumScript

from twiqrnn_devices.tapes.transforms import (
    Transformed,
    for_each_shots,
    per_measurement,
    tape_result,
    unchanged,
)


@qml.transform
def split_bases(tape: QuantumScript) -> Transformed:
    """One tape for each basis that the final measurements need.

    Every statistic of mid-circuit measurements is read from one of them: the first that returns
    samples, if any does, so that the rows of those samples are the same shots.
    """
    measurements = tape.measurements
    observables = [mp.obs for mp in measurements if mp.obs is not None]
    if not observables or (
        len(measurements) == 1 and not isinstance(measurements[0], ExpectationMP)
    ):
        return unchanged(tape)
    overlapping = any(getattr(obs, "has_overlapping_wires", False) for obs in observables)
    words = overlapping and any(isinstance(obs, qml.ops.Prod) for obs in observables)
    apart = [_has_own_basis(mp) for mp in measurements]
    shared = tape.copy(
        measurements=[mp for mp, own in zip(measurements, apart, strict=True) if not own],
        shots=None,
    )
    groups, join = [], None
    if shared.measurements:
        groups, join = qml.transforms.split_non_commuting(shared, "wires" if words else "default")
    lists = [group.measurements for group in groups]
    lists += [[mp] for mp, own in zip(measurements, apart, strict=True) if own]
    # split_non_commuting takes any two functions of the same bits for one, so these are read anew.
    of_bits = [mp for mp in measurements if mp.mv is not None]
    home = next((index for index, group in enumerate(lists) if any(map(_is_sample, group))), 0)
    tapes = [
        tape.copy(measurements=group + of_bits if index == home else group)
        for index, group in enumerate(lists)
    ]

    def gather(results: Sequence[Any]) -> Any:
        found = [per_measurement(result, one) for result, one in zip(results, tapes, strict=True)]
        own = [
            tape_result(values[: len(group)]) for values, group in zip(found, lists, strict=True)
        ]
        bits = iter(found[home][len(lists[home]) :] if of_bits else ())
        joined = iter(per_measurement(join(own[: len(groups)]), shared) if join else ())
        alone = iter(own[len(groups) :])
        values = [next(alone if is_apart else joined) for is_apart in apart]
        pairs = zip(measurements, values, strict=True)
        return tape_result(
            [_real(mp, value) if mp.mv is None else next(bits) for mp, value in pairs]
        )

    return tapes, for_each_shots(gather, tape)


def _has_own_basis(mp: MeasurementProcess) -> bool:
    """Only a mean can be added up from those of a sum's terms, and of a constant."""
    if mp.obs is None or isinstance(mp, ExpectationMP):
        return False
    with qml.QueuingManager.stop_recording():
        return isinstance(mp.obs.simplify(), qml.ops.Sum | qml.Identity)


def _real(mp: MeasurementProcess, value: Any) -> Any:
    """The terms of a product on one wire come with complex coefficients."""
    return qml.math.real(value)[()] if isinstance(mp, ExpectationMP) else value


def _is_sample(mp: MeasurementProcess) -> bool:
    return isinstance(mp, SampleMP) and mp.mv is None
