"""From rows with gaps and uneven times to the steps of a path that a later call can go on with."""

from typing import NamedTuple

import torch
from torch import Tensor

from twiqrnn.nqde.control import checked_lengths, checked_times, refuse, within


class Position(NamedTuple):
    """Where a path stands.

    Attributes:
        time: Of its latest row, ``(batch,)``, in float64. NaN before the first.
        values: Each channel's latest value, ``(batch, channels)``.
        ages: The time since each of those was seen.
    """

    time: Tensor
    values: Tensor
    ages: Tensor

    @classmethod
    def first(cls, batch: int, channels: int, dtype: torch.dtype) -> "Position":
        """At zero, before any row."""
        zeros = torch.zeros(batch, channels, dtype=dtype)
        return cls(torch.full((batch,), torch.nan, dtype=torch.float64), zeros, zeros)


class Steps(NamedTuple):
    """A path, which stands still past each sequence's length.

    Attributes:
        values: Each channel's latest value after each row, ``(batch, steps, channels)``.
        ages: The time since each of those was seen.
        elapsed: dt, ``(batch, steps)``.
        travelled: ‖dX‖, ``(batch, steps)``.
        used: False in the padding, ``(batch, steps)``.
        lengths: ``(batch,)``.
        end: Where it stands after its last row.
    """

    values: Tensor
    ages: Tensor
    elapsed: Tensor
    travelled: Tensor
    used: Tensor
    lengths: Tensor
    end: Position


def steps_of(x: Tensor, times: Tensor | None, lengths: Tensor | None, start: Position) -> Steps:
    """Go on from ``start`` through the rows of ``x``; see `OpenNQDE.forward`."""
    batch, steps, _ = x.shape
    lengths = torch.full((batch,), steps) if lengths is None else checked_lengths(lengths, x).long()
    refuse(lengths[:, None] < 0, "has a negative length", False)
    used, rows = within(lengths, steps), torch.arange(1, steps + 1)
    if times is None:
        times = start.time.nan_to_num(-1.0)[:, None] + rows
    times = checked_times(torch.as_tensor(times, dtype=torch.float64), used)
    before = torch.where(start.time.isnan(), times[:, 0] - 1, start.time)[:, None]
    refuse(times[:, :1] < before, "has time running backwards")
    times = torch.cat([before, times], dim=1)
    elapsed = torch.where(used, times.diff(dim=1), 0)
    seen = ~x.isnan() & used[..., None]
    refuse((x.isinf() & seen).any(dim=2), "has an infinite value")
    values, ages = torch.cat([start.values[:, None], x], dim=1), torch.zeros_like(x)
    if not seen.all():
        latest = (rows[:, None] * seen).cummax(dim=1).values
        values = torch.cat([values[:, :1], values.gather(1, latest)], dim=1)
        now = elapsed.cumsum(dim=1)[..., None].expand(x.shape)
        ages = (now - torch.cat([-start.ages[:, None], now], dim=1).gather(1, latest)).to(x.dtype)
    travelled = torch.linalg.vector_norm(values.diff(dim=1), dim=2)
    time = torch.where(lengths > 0, times[torch.arange(batch), lengths], start.time)
    end = Position(time, values[:, -1], ages[:, -1])
    return Steps(values[:, 1:], ages, elapsed.to(x.dtype), travelled, used, lengths, end)
