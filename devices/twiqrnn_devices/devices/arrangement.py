"""A batch of programs, seated on a backend and compiled for it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit

from twiqrnn_devices.compiling import calibration, packing
from twiqrnn_devices.compiling.compiler import Compiler
from twiqrnn_devices.devices.seating import Seating
from twiqrnn_devices.simulating import aer_shots
from twiqrnn_devices.simulating.aer_shots import LineNoise
from twiqrnn_devices.tapes.program import Program


@dataclass(frozen=True)
class Arrangement:
    """What pricing, simulating and submitting all start from, so that they cannot disagree.

    Attributes:
        programs: As they were asked for.
        seating: Where they run, or ``None`` on ideal Aer.
        rep_delay: The seconds between two shots.
    """

    programs: Sequence[Program]
    compiler: Compiler
    seating: Seating | None = None
    decoupling: bool = False
    rep_delay: float = 0.0

    @property
    def seats(self) -> packing.Seats:
        return self.seating.seats if self.seating else packing.one_each(len(self.programs))

    @functools.cached_property
    def packed(self) -> list[Program]:
        """The programs that run, each of which may hold several side by side."""
        return packing.pack(self.programs, self.seats)

    def circuits(self) -> Iterator[QuantumCircuit]:
        """The ``packed`` programs in the backend's instructions, built one at a time."""
        return map(self.compiler.circuit, self.packed)

    @functools.cached_property
    def noises(self) -> list[LineNoise | None]:
        """Each line's noise, for a simulator."""
        compiler = self.compiler
        if compiler.target is None:
            return [None]
        target = calibration.simulated(compiler.target, compiler.reused(self.packed))
        return [aer_shots.line_noise(target, line, self.decoupling) for line in compiler.lines]

    def simulate(self, circuit: int, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Trajectories of a ``packed`` program, a line at a time: ``(shots, bits)``."""
        bits = np.zeros((shots, self.packed[circuit].n_bits), np.uint8)
        parts = aer_shots.split(self.compiler.circuit(self.packed[circuit]), self.compiler.lines)
        for part, noise in zip(parts, self.noises, strict=True):
            if part.data:
                bits |= aer_shots.sample(part, shots, rng, noise)
        return bits

    def sample(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Simulated bits for each of the ``programs``."""
        bits = [self.simulate(index, one.shots, rng) for index, one in enumerate(self.packed)]
        return packing.unpack(self.programs, self.seats, bits)
