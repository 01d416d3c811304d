"""What a run returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from twiqrnn.arrays import to_numpy
from twiqrnn.gating import Records


@dataclass(frozen=True)
class State:
    """Where a run ended. Pass it as ``state=`` to carry on as if in one call.

    Attributes:
        memory: The memory's density matrix, ``(batch, 2**n_memory, 2**n_memory)``, complex.
        held: Distribution of the latest outcome, ``(batch, 2**n_output)``.
        remainder: The ``clock`` schedule's remainder, ``(batch,)``.
        kets: After sampling, each shot's memory, ``(batch, shots, 2**n_memory)``.
        outcomes: After sampling, each shot's latest outcome, ``(batch, shots)``.
        gate: What the model's gate remembers, if it has one.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> cell, x = twiqrnn.LineCell(2, 1), np.full((1, 6, 1), 0.3)
        >>> theta = cell.initial_theta()
        >>> state = twiqrnn.run(cell, theta, x[:, :4]).state
        >>> rest = twiqrnn.run(cell, theta, x[:, 4:], state=state)
        >>> np.allclose(rest.probs, twiqrnn.outcome_probs(cell, theta, x)[:, 4:])
        True
    """

    memory: Any
    held: Any
    remainder: np.ndarray
    kets: np.ndarray | None = None
    outcomes: np.ndarray | None = None
    gate: Any = None


@dataclass(frozen=True)
class Patterns:
    """Gate patterns that were drawn on the host, each shared by some of a sequence's shots.

    Attributes:
        counts: Applications at each step, ``(batch, patterns, steps)``.
        tallies: Shots that read each outcome, ``(batch, patterns, steps, 2**n_output)``. Without
            shots, the probabilities under each pattern.
    """

    counts: np.ndarray
    tallies: np.ndarray

    def variance(self, weights: np.ndarray) -> np.ndarray:
        """Variance of the mean of ``weights``, with the patterns as the independent draws."""
        sums, used = self.tallies @ weights, self.tallies @ np.ones_like(weights)
        total = used.sum(1, keepdims=True)
        residuals = (sums - used * sums.sum(1, keepdims=True) / total) / total
        drawn = (used > 0).sum(1)
        return (residuals**2).sum(1) * drawn / np.maximum(drawn - 1, 1)


@dataclass(frozen=True)
class Result:
    """The outcome of ``twiqrnn.run``.

    Attributes:
        probs: Outcome probabilities, or frequencies with shots, ``(batch, steps, 2**n_output)``.
        state: Where the run ended, or ``None`` if the device cannot tell.
        records: Every shot's outcomes and applications, or ``None`` without shots.
        samples: Shots behind each step's frequencies, ``(batch, steps)``, or ``None``.
        patterns: The gate patterns, if the host drew them.
        lines: The chip's qubits that ran the circuits, if there was a chip.
        misreads: The readout errors ``[true, read]`` that were taken out of ``probs``,
            ``(batch, 2**n_output, 2**n_output)``, or ``None``.

    Examples:
        >>> import numpy as np
        >>> import twiqrnn
        >>> cell, mean_z = twiqrnn.LineCell(1, 1), np.array([1.0, -1.0])
        >>> result = twiqrnn.run(cell, cell.initial_theta(), np.zeros((1, 3, 1)), shots=400, seed=0)
        >>> result.records.outcomes.shape, (result.probs @ mean_z).shape
        ((1, 400, 3), (1, 3))
        >>> bool(result.stderr(mean_z).max() <= 1 / np.sqrt(399))
        True
    """

    probs: Any
    state: State | None = None
    records: Records | None = None
    samples: np.ndarray | None = None
    patterns: Patterns | None = None
    lines: list[tuple[int, ...]] | None = None
    misreads: np.ndarray | None = None

    def mitigated(self, misreads: np.ndarray | None) -> "Result":
        """The result with these readout errors undone. An estimate may then be below zero."""
        if misreads is None:
            return self
        inverse = np.linalg.inv(misreads)
        probs = self.probs @ (torch.from_numpy(inverse) if torch.is_tensor(self.probs) else inverse)
        return replace(self, probs=probs, misreads=misreads)

    def stderr(self, weights: Any) -> np.ndarray:
        """Standard error of ``probs @ weights``, in that shape.

        It is the shot noise, with the spread over patterns if the host drew them; without either
        it is zero.
        """
        p, w = to_numpy(self.probs), to_numpy(weights)
        shape, w = p.shape[:-1] + w.shape[1:], (w - w.mean(0)).reshape(len(w), -1)
        if self.misreads is not None:  # What was counted is the outcomes as they were read.
            p, w = p @ self.misreads, np.linalg.solve(self.misreads, w)
        spread = np.maximum(p @ w**2 - (p @ w) ** 2, 0)
        variance = np.zeros_like(spread)
        if self.samples is not None:
            variance = spread / np.maximum(self.samples[..., None] - 1, 1)
        if self.patterns is not None:  # Their spread holds the shot noise too, but is less sure.
            variance = np.maximum(variance, self.patterns.variance(w[..., None, :, :]))
        return np.sqrt(variance).reshape(shape)
