"""The control path X(s) through a batch of sequences, with knot ``j`` at s = j."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from twiqrnn.errors import InputError


@dataclass(frozen=True)
class Control:
    """A piecewise cubic path, with dX/ds = m + (Δ - m)(4u - 3u²) a fraction u along a segment.

    Attributes:
        start: The first knot, ``(batch, channels)``.
        increments: Δ, the change along each segment, ``(batch, segments, channels)``.
        slopes: m, the slope at each segment's start. It is Δ on a path of straight lines.
        lengths: Knots in each sequence, ``(batch,)``. Past them the path stands still.
    """

    start: Tensor
    increments: Tensor
    slopes: Tensor
    lengths: Tensor

    def derivatives(self, fraction: float, segments: int | slice = slice(None)) -> Tensor:
        """dX/ds at the same fraction of the way along the chosen segments."""
        weight = fraction * (4 - 3 * fraction)
        return torch.lerp(self.slopes[:, segments], self.increments[:, segments], weight)

    def alone(self, case: int) -> "Control":
        """One sequence's path, without the padding that its batch gave it."""
        one, used = slice(case, case + 1), slice(int(self.lengths[case]) - 1)
        return Control(
            self.start[one], self.increments[one, used], self.slopes[one, used], self.lengths[one]
        )

    def smoothed(self) -> "Control":
        """The Hermite cubic through the same knots, with backward differences as slopes."""
        previous = torch.cat([self.increments[:, :1], self.increments[:, :-1]], dim=1)
        moving = within(self.lengths - 1, self.increments.shape[1])
        return Control(self.start, self.increments, previous * moving[..., None], self.lengths)


def straight_control(
    x: Tensor, times: Tensor | None, lengths: Tensor | None, time_channel: bool, base_point: bool
) -> Control:
    """Join the rows of ``x`` by straight lines. A missing value holds the one before it.

    Args:
        x: ``(batch, steps, channels)``, NaN where missing. Trailing rows of NaN are padding.
        times: ``(batch, steps)`` or ``(steps,)``; row numbers if absent.
        lengths: Rows in use in each sequence, ``(batch,)``.
        time_channel: Put the times before the other channels.
        base_point: Start the path at zero, one knot before the first row.
    """
    batch, steps, _ = x.shape
    if lengths is not None:
        x = x.masked_fill(~within(checked_lengths(lengths, x), steps)[..., None], torch.nan)
    complete = steps > 0 and math.isfinite(x.detach().sum())
    lengths = torch.full((batch,), steps, device=x.device) if complete else _observed_lengths(x)
    if time_channel or times is not None:
        rows = torch.arange(steps, device=x.device)
        clock = checked_times(rows if times is None else times, within(lengths, steps))
        x = torch.cat([clock[..., None].to(x.dtype), x], dim=2) if time_channel else x
    knots = x if complete else _held(x)
    if base_point:
        knots, lengths = torch.nn.functional.pad(knots, (0, 0, 1, 0)), lengths + 1
    increments = knots.diff(dim=1)
    return Control(knots[:, 0], increments, increments, lengths)


def within(lengths: Tensor, steps: int) -> Tensor:
    """Which rows are in use, ``(batch, steps)``."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def _observed_lengths(x: Tensor) -> Tensor:
    """Each sequence's rows up to the last that has a value."""
    refuse(x.isinf().any(dim=2), "has an infinite value")
    seen = ~x.isnan().all(dim=2)
    refuse(~seen.any(dim=1, keepdim=True), "is empty: it has no observed value", False)
    return (seen * torch.arange(1, x.shape[1] + 1, device=x.device)).amax(dim=1)


def _held(x: Tensor) -> Tensor:
    """Replace each NaN by its channel's latest value, or by zero before the first."""
    rows = torch.arange(x.shape[1], device=x.device)[:, None]
    return x.nan_to_num(0.0).gather(1, (rows * ~x.isnan()).cummax(dim=1).values)


def refuse(faulty: Tensor, cause: str, name_step: bool = True) -> None:
    """Name the first case, and step, at which ``faulty`` is true."""
    if faulty.any():
        case, step = faulty.nonzero()[0].tolist()
        raise InputError(f"case {case} {cause}" + (f" at step {step}" if name_step else ""))


def checked_lengths(lengths: Tensor, x: Tensor) -> Tensor:
    """A number of rows for each sequence of ``x``."""
    lengths = torch.as_tensor(lengths, device=x.device)
    if lengths.shape != x.shape[:1] or lengths.is_floating_point():
        raise InputError(
            f"lengths must be {len(x)} integers, one for each sequence, "
            f"got shape {tuple(lengths.shape)} of {lengths.dtype}"
        )
    refuse(lengths[:, None] > x.shape[1], f"has a length over the {x.shape[1]} rows of x", False)
    return lengths


def checked_times(times: Tensor, used: Tensor) -> Tensor:
    """The times as ``(batch, steps)``, NaN in the padding."""
    times = torch.as_tensor(times, device=used.device)
    if times.shape not in (used.shape, used.shape[1:]):
        raise InputError(
            f"times must have shape {tuple(used.shape)} or {tuple(used.shape[1:])}, "
            f"got {tuple(times.shape)}"
        )
    refuse(used & ~times.isfinite(), "has a missing time")
    times = times.expand(used.shape)
    refuse(used & (times.diff(dim=1, prepend=times[:, :1]) < 0), "has time running backwards")
    return torch.where(used, times, torch.nan)
