"""One layer of `OpenNQDE`: its generators, its rates of forgetting and its clock."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

ClockName = Literal["learnt", "time", "length", "none"]


class OpenLayer(nn.Module):
    """Qubits with dρ = -i [Σ Hₖ dXₖ + (H₀ + Σ Gₖ Xₖ) ds, ρ] + γ (|0⟩⟨0| - ρ) ds.

    Each generator is a·σ / 2, and is held as its vector a. H₀ and G are held in units of the
    block's first rate, so that one learning rate suits slow blocks and fast ones.

    Args:
        channels: Of the path X.
        blocks: Qubits.
        clock: See `OpenNQDE`.
        memory: The least and the greatest of the first forgetting times, in units of the clock.
        forgets: Whether γ is trained, or is zero.
    """

    units: Tensor

    def __init__(
        self,
        channels: int,
        blocks: int,
        clock: ClockName,
        memory: tuple[float, float],
        forgets: bool,
    ) -> None:
        super().__init__()
        self.clock, self.forgets = clock, forgets and clock != "none"
        self.along_path = nn.Parameter(torch.randn(channels, 3, blocks) * 0.5 / channels**0.5)
        log_rates = -torch.linspace(math.log(memory[0]), math.log(memory[1]), blocks)
        if clock != "none":
            self.register_buffer("units", log_rates.exp())
            free = torch.randn(1, 3, blocks) * torch.tensor([0.3, 0.3, 1.5])[:, None]
            levels = torch.randn(channels, 3, blocks) * 0.7 / channels**0.5
            self.along_clock = nn.Parameter(torch.cat([free, levels]))
        if self.forgets:
            self.log_rates = nn.Parameter(log_rates)
        if clock == "learnt":
            self.pace = nn.Parameter(torch.zeros(channels + 1, 2))

    def equation(self, path: Tensor, elapsed: Tensor, travelled: Tensor) -> tuple[Tensor, ...]:
        """The drive, the weights, the clock and the rates, for `evolve`.

        Args:
            path: The row before the first step, and the row after each: ``(batch, 1 + steps,
                channels)``.
            elapsed: Each step's dt, ``(batch, steps)``.
            travelled: The length of the model's input path over each step.
        """
        moves, rates = path.diff(dim=1), path.new_zeros(self.along_path.shape[2])
        if self.clock == "none":
            return moves, self.along_path, torch.zeros_like(elapsed), rates
        ticks = elapsed if self.clock == "time" else travelled
        if self.clock == "learnt":
            pace = self.pace.to(path.dtype)
            paces = nn.functional.softplus(path[:, 1:] @ pace[1:] + pace[0])
            ticks = paces[..., 0] * elapsed + paces[..., 1] * travelled
        ds, middles = ticks[..., None], path[:, 1:] - moves / 2
        drive = torch.cat([moves, ds, middles * ds], dim=2)
        weights = torch.cat([self.along_path, self.along_clock * self.units])
        return drive, weights, ticks, self.log_rates.exp() if self.forgets else rates
