"""One exact pass of a network over a series, from which any device's predictions follow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from twiqrnn.arrays import to_numpy
from twiqrnn.backends.result import State
from twiqrnn.engine.kraus import fits
from twiqrnn.models.qrnn import QRNN

CHUNK = 2**13  # Steps that are run at a time.


@dataclass(frozen=True)
class Trace:
    """prediction = offset + gain · output, in the data's units. Each array starts with steps.

    Attributes:
        x: The network's inputs, ``(steps, features)``.
        rate: The rates α that its gate gives, ``(steps,)``.
        output: p · head with exact probabilities, ``(steps, targets)``.
        variance: Its variance with one shot, likewise.
        offset: ``(steps,)``.
        gain: ``(steps,)``.
    """

    x: np.ndarray
    rate: np.ndarray
    output: np.ndarray
    variance: np.ndarray
    offset: np.ndarray
    gain: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[Self], steps: int) -> Self:
        """Consecutive stretches of ``steps`` in all as one, with only one held at a time."""
        whole: dict[str, np.ndarray] = {}
        start = 0
        for part in parts:
            for name, values in vars(part).items():
                if not isinstance(values, np.ndarray):
                    whole[name] = values
                    continue
                if not start:
                    whole[name] = np.empty((steps, *values.shape[1:]), values.dtype)
                whole[name][start : start + len(values)] = values
            start += len(part.x)
        return cls(**whole)

    def prediction(self, output: np.ndarray | None = None) -> np.ndarray:
        """``(steps, targets)``, from the exact output or from a device's."""
        return self.offset[:, None] + self.gain[:, None] * (
            self.output if output is None else output
        )

    def slope(self) -> np.ndarray:
        """``(steps,)``: how far the prediction moves with the output."""
        return self.gain

    def output_for(self, prediction: np.ndarray) -> np.ndarray:
        """The output ``(steps, targets)`` that would give this prediction, or NaN if none would."""
        return (prediction - self.offset[:, None]) / np.where(self.gain, self.gain, np.nan)[:, None]


def simulable(network: QRNN) -> bool:
    """Whether the exact engine has room for the network's cell."""
    return fits(network.cell.n_memory, network.cell.n_output)


@torch.no_grad()
def run_stretch(
    network: QRNN, x: np.ndarray, intervals: np.ndarray, state: State | None
) -> tuple[np.ndarray, np.ndarray, State | None]:
    """The rates ``(steps,)``, the outcome probabilities, and the state to carry on from."""
    rate = to_numpy(network.rates(x[None], intervals[None], state))[0]
    result = network.run(x[None], intervals[None], state=state)
    return rate, to_numpy(result.probs)[0], result.state
