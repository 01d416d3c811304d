"""``default.mixed`` as a backend: measurement, reset and ``if`` are rewritten as channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml

from twiqrnn.backends.devices.batch import SequenceCircuit
from twiqrnn.backends.devices.generic import DeviceBackend, Tapes
from twiqrnn.backends.request import Request
from twiqrnn.circuits.applications import MAX_CHAINED_RATE
from twiqrnn.circuits.builder import CircuitBuilder
from twiqrnn.circuits.config import DeviceConfig
from twiqrnn.errors import InputError
from twiqrnn_devices import measurements_to_channels


class MixedBackend(DeviceBackend):
    """A density matrix that PennyLane differentiates, with a ``qml.NoiseModel`` if one is given."""

    backpropagates = True

    def __init__(
        self, device: qml.devices.Device, config: DeviceConfig, shots: int | None, noise: Any = None
    ) -> None:
        super().__init__(device, config, shots, noise)
        if device.readout_err is not None:
            raise InputError(
                "default.mixed applies readout_prob to final measurements only: put the readout "
                "error in a qml.NoiseModel, and pass that as noise="
            )

    @property
    def settable(self) -> set[str]:
        return super().settable | {"one_pass"}

    @property
    def unrolled(self) -> bool:
        return self.config.unrolled

    def _tosses_well(self, request: Request) -> bool:
        return bool(request.schedule.most(request.rate).max() <= MAX_CHAINED_RATE)

    def takes_one_pass(self, builder: CircuitBuilder, circuits: Sequence[SequenceCircuit]) -> bool:
        return self.config.one_pass is not False

    def execute(self, compiled: Tapes, rng: np.random.Generator) -> Sequence[Any]:
        tapes, finish = measurements_to_channels(compiled, noise_model=self.noise, seed=rng)
        return finish(qml.execute(tapes, self.device, diff_method="backprop") if tapes else ())

    def finish_qnode(self, qnode: qml.QNode, rng: np.random.Generator) -> qml.QNode:
        return measurements_to_channels(qnode, self.noise, rng)

    def fingerprint(self, request: Request) -> dict[str, Any]:
        """A noise model is made of functions, so it is known by what it does to three steps."""
        if self.noise is None:
            return super().fingerprint(request)
        cell, x = request.cell, np.full((1, 3, request.x.shape[2]), 0.3)
        sample = Request(cell, cell.initial_theta(0), x, 0.5, seed=0)
        probs = self._with(shots=None).prepare(sample).run().probs
        return super().fingerprint(request) | {"noise": probs.round(7) + 0}
