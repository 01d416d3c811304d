"""Any PennyLane device as a backend. Its subclasses say what their devices do differently."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pennylane as qml

from twiqrnn.backends.backend import NEEDS_A_CHIP, Backend, PreparedJob
from twiqrnn.backends.devices.job import DeviceJob
from twiqrnn.backends.request import Request, Seed
from twiqrnn.circuits.builder import CircuitBuilder
from twiqrnn.circuits.config import DeviceConfig
from twiqrnn.circuits.step import step_of
from twiqrnn.errors import InputError

if TYPE_CHECKING:
    from twiqrnn.backends.devices.batch import SequenceCircuit
    from twiqrnn_devices import Estimate
    from twiqrnn_devices.devices.seating import Seating

Tapes = Sequence[qml.tape.QuantumScript]
SHAPING = {"source", "patterns", "unrolled"}  # The settings that every device can follow.
_ONE_SHOT = ("default.qubit", "lightning.qubit")


class DeviceBackend(Backend):
    """A device that is not known to measure in mid-circuit, and so gets the unrolled form.

    Attributes:
        device: The PennyLane device.
        noise: A ``qml.NoiseModel``, on the one device that takes it.
        backpropagates: Whether gradients flow through the device. If not, angles are shifted.
        prices: In a ``dry_run``, where the prices go.
    """

    backpropagates: ClassVar[bool] = False

    def __init__(
        self, device: qml.devices.Device, config: DeviceConfig, shots: int | None, noise: Any = None
    ) -> None:
        super().__init__(config, shots)
        self.device, self.noise = device, noise
        self.prices: list[Estimate] | None = None
        if noise is not None and not (self.backpropagates and isinstance(noise, qml.NoiseModel)):
            raise InputError(
                f"noise must be a qml.NoiseModel, on device 'default.mixed'; got a "
                f"{type(noise).__name__} on {device.name}. For a backend's noise, make it "
                "the device, as in device='fake_marrakesh'"
            )

    @property
    def name(self) -> str:
        return self.device.name

    def _prepare(self, request: Request) -> PreparedJob:
        return DeviceJob(self, request)

    def dry_run(self, prices: list["Estimate"]) -> Self:
        return self._with(prices=prices)

    def fingerprint(self, request: Request) -> dict[str, Any]:
        settings = self.config.model_dump(include={*SHAPING, "one_pass"})
        return super().fingerprint(request) | settings | {"device": self.device.name}

    # How the circuits are built.

    @property
    def settable(self) -> set[str]:
        """The keys of a device file that can still be set, now that the device exists."""
        return SHAPING | {"window"}

    def later_settings(self) -> dict[str, Any]:
        """What the device has been given since it was made, as keys of a device file."""
        return {}

    @property
    def unrolled(self) -> bool:
        """Whether every application gets fresh qubits, as a deferred measurement would anyway."""
        one_shot = self.device.name in _ONE_SHOT and self.shots is not None
        return self.config.unrolled or not one_shot

    @property
    def mcm_method(self) -> Any:
        """PennyLane's method for mid-circuit measurements."""
        return "one-shot" if self.device.name in _ONE_SHOT and not self.unrolled else None

    def builder(self, request: Request, source: str) -> CircuitBuilder:
        """What queues the request's circuits for this device."""
        step = step_of(request.circuit, self.config.trotter_tolerance if self.on_chip else None)
        return CircuitBuilder(step, source == "coherent", self.unrolled, self.device.wires)

    def source(self, request: Request) -> str:
        """What draws the gate bits: the source that was asked for, or the one that suits."""
        source, schedule = self.config.source, request.schedule
        if source == "host" or not schedule.random:
            return "host"
        if self.unrolled and not schedule.at_most_once:
            if source != "auto":
                raise InputError(
                    f"unrolled gating {schedule.name!r} needs source 'host', got {source!r}"
                )
            return "host"
        if self.unrolled:
            return "coherent"
        if source != "auto":
            return source
        return "coin" if self._tosses_well(request) else "host"

    def _tosses_well(self, request: Request) -> bool:
        return request.schedule.at_most_once

    def takes_one_pass(
        self, builder: CircuitBuilder, circuits: Sequence["SequenceCircuit"]
    ) -> bool:
        """Whether to draw each step's shots from its exact distribution, given no records."""
        return False

    # How they are run.

    def seed_of(self, seed: Seed) -> Seed:
        """The seed of a run that asks for ``seed``."""
        return seed

    def note(self, seed: Seed) -> None:
        """Tell the device what to keep with the jobs of a run that has this seed."""

    def start(self, entropy: np.ndarray | None) -> np.random.Generator:
        """Seed the device for one run, and return the generator for all else that it draws."""
        rng = np.random.default_rng(entropy)
        if entropy is not None:
            self._reseed(rng.integers(2**63))
        return rng

    def _reseed(self, seed: Any) -> None:
        if self.device.name in _ONE_SHOT:  # They have no public way to reseed.
            self.device._rng = np.random.default_rng(seed)

    def compile(self, tapes: Tapes) -> Tapes:
        """The tapes as the next four methods take them."""
        return tapes

    def price(self, compiled: Tapes) -> "Estimate":
        """What they would cost."""
        raise InputError(NEEDS_A_CHIP)

    def execute(self, compiled: Tapes, rng: np.random.Generator) -> Sequence[Any]:
        """Their results."""
        return qml.execute(compiled, self.device, diff_method=None, mcm_method=self.mcm_method)

    def expect(self, compiled: Tapes, rng: np.random.Generator) -> Sequence[Any]:
        """The mean of their results, with no shot noise."""
        return self.execute([tape.copy(shots=None) for tape in compiled], rng)

    def seating(self, compiled: Tapes) -> "Seating | None":
        """The chip's qubits on which they were priced or run, if there is a chip."""
        return None

    def finish_qnode(self, qnode: qml.QNode, rng: np.random.Generator) -> qml.QNode:
        """A QNode on the device, made able to measure in mid-circuit."""
        return qnode
