"""The noise that a model meets on a chip: the calibration of one line, or the mean of several."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pydantic
import torch

from twiqrnn.backends.devices.dynamic import DynamicBackend
from twiqrnn.backends.devices.opening import open_device
from twiqrnn.backends.noise.channel import coin_chances, noisy_channel, two_steps
from twiqrnn.cells import Cell, Circuit
from twiqrnn.circuits.config import DeviceName, device_config
from twiqrnn.circuits.step import step_of
from twiqrnn.engine.recurrence import Channel
from twiqrnn.errors import InputError
from twiqrnn.gating import Schedule
from twiqrnn.gating.schedule import uncertain
from twiqrnn.schemas import Settings
from twiqrnn.terminal import printable
from twiqrnn_devices import DynamicDevice
from twiqrnn_devices.compiling.calibration import Calibration
from twiqrnn_devices.simulating.line_noise import LineNoise

_SETTINGS = {
    *("backend", "calibration", "qubits", "lines"),
    *("source", "unrolled", "decoupling", "trotter_tolerance"),
}


class Noise(Settings):
    """A line of a chip's qubits, as plain data that is saved with a model.

    Attributes:
        line: The calibration of the cell's wires, the memory first, and then of a coin if there is
            one. Without a coin, skipped steps are left out of the circuit and cost nothing.
        lines: The chip's qubits that ``line`` is the mean of.
        decoupling: Whether waits hold two X pulses.
        trotter_tolerance: How closely a time evolution is compiled.

    Example:
        >>> import numpy as np
        >>> import twiqrnn
        >>> cell = twiqrnn.LineCell(1, 1)
        >>> noise = twiqrnn.Noise.of("fake_manila", cell, qubits=[0, 1])
        >>> noise
        fake_manila, qubits [0, 1]
        >>> twiqrnn.run(cell, cell.initial_theta(), np.zeros((1, 9, 1)), noise=noise).probs.shape
        (1, 9, 2)
    """

    line: Calibration
    lines: tuple[tuple[int, ...], ...] = pydantic.Field(min_length=1)
    decoupling: bool = False
    trotter_tolerance: float = pydantic.Field(0.02, ge=1e-6)

    def __repr__(self) -> str:
        count = len(self.lines)
        where = f"the mean of {count} lines" if count > 1 else f"qubits {list(self.lines[0])}"
        return f"{printable(self.line.backend)}, {where}"

    __str__ = __repr__

    @classmethod
    def of(
        cls, device: Any, cell: Cell, n_features: int = 1, coin: bool = False, **settings: Any
    ) -> Self:
        """The noise of the qubits on which ``device`` would run ``cell``. Nothing is submitted.

        Args:
            device: A chip: its name, a saved calibration, a device file or a PennyLane device.
            cell: The cell.
            n_features: The length of its inputs.
            coin: Whether a qubit tosses for the steps, where the device's ``source`` allows it.
            **settings: In place of the device's, such as ``lines="auto"`` for the mean of all the
                good lines, or ``qubits``.
        """
        backend = noisy_chip(device, **settings)
        opened, config = backend.device, backend.config
        coin = coin and config.source != "host" and "if_else" in opened.features
        programs = [two_steps(step_of(cell.trace(n_features), config.trotter_tolerance), coin)]
        chip, pinned = opened.backend_for(programs), list((opened.qubits or {}).values())
        lines = opened.lines_for(programs, chip, pinned[: programs[0].n_qubits])
        return cls.on(Calibration.taken(chip), lines, backend)

    @classmethod
    def on(cls, chip: Calibration, lines: Sequence[Sequence[int]], backend: DynamicBackend) -> Self:
        """The mean of these lines of a chip, with the settings of a backend."""
        return cls(
            line=chip.mean(lines),
            lines=tuple(map(tuple, lines)),
            decoupling=backend.device.decoupling,
            trotter_tolerance=backend.config.trotter_tolerance,
        )

    def channel(self, circuit: Circuit) -> Channel:
        """The step of a traced cell on this line."""
        return _channel(self, circuit)

    def misreads(self, cell: Cell) -> np.ndarray:
        """The probabilities ``[true, read]`` of the cell's outcomes."""
        outputs = range(cell.n_memory, cell.n_memory + cell.n_output)
        return self.line.joint_misreads(outputs)

    def applied_to(self, circuit: Circuit, schedule: Schedule) -> tuple[Schedule, Channel]:
        """The schedule and the step as they turn out on this line.

        A coin decides a step that has at most one application. All others are drawn on the host.
        """
        channel = self.channel(circuit)
        if not (schedule.at_most_once and _has_coin(self, circuit)):
            return schedule, Channel(channel.tabulate)
        errors = coin_chances(_aer(self), circuit.n_memory + circuit.n_output)
        return _NoisyCoin(schedule, *errors), channel


class _NoisyCoin(Schedule):
    """A schedule whose coin shows 1 with the chances ``never`` and ``always`` for 0 and 1."""

    at_most_once = True

    def __init__(self, ideal: Schedule, never: float, always: float) -> None:
        self.ideal, self.never, self.always = ideal, never, always

    def probabilities(self, rate: torch.Tensor) -> torch.Tensor:
        law = self.ideal.probabilities(rate)
        shown = self.never + (self.always - self.never) * law[..., 1]
        return torch.where(uncertain(law)[..., None], torch.stack([1 - shown, shown], -1), law)


def noisy_chip(device: Any, **settings: Any) -> DynamicBackend:
    """The backend of a ``noise=`` argument, if the noisy engine can follow its circuits."""
    allowed = (
        "a backend such as fake_marrakesh or ibm_marrakesh, a saved calibration or a device file"
    )
    if not isinstance(device, DeviceName | DynamicBackend | DynamicDevice):
        raise InputError(f"noise must be {allowed}; got a {type(device).__name__}")
    try:
        if (
            isinstance(device, DeviceName)
            and not (config := device_config(device, **settings)).chip
        ):
            backend, name = None, config.device
        else:
            name = (backend := open_device(device, None, None, settings)).name
    except InputError as error:
        raise InputError(f"noise: {error}") from None
    if not (isinstance(backend, DynamicBackend) and backend.on_chip) or backend.config.export:
        raise InputError(f"noise must be {allowed}; got {name!r}, which has no chip")
    if idle := settings.keys() - _SETTINGS:
        raise InputError(f"{min(idle)} has no part in the noise of a chip's qubits")
    if backend.config.source == "coherent" or backend.unrolled:
        raise InputError(
            "the noisy engine follows the sources coin and host, not coherent or unrolled circuits"
        )
    return backend


def _has_coin(noise: Noise, circuit: Circuit) -> bool:
    extra = len(noise.line.qubits) - circuit.n_memory - circuit.n_output
    if extra not in (0, 1):
        raise InputError(
            f"the noise is that of {len(noise.line.qubits)} qubits, and the cell has "
            f"{circuit.n_memory}+{circuit.n_output}: make it for this cell with Noise.of"
        )
    return bool(extra)


@functools.lru_cache(maxsize=64)
def _aer(noise: Noise) -> LineNoise:
    return LineNoise(noise.line.target(), range(len(noise.line.qubits)), noise.decoupling)


@functools.lru_cache(maxsize=64)
@torch.inference_mode(False)  # Or a later gradient could not use the cached tensors.
def _channel(noise: Noise, circuit: Circuit) -> Channel:
    step = step_of(circuit, noise.trotter_tolerance)
    return noisy_channel(step, _aer(noise), _has_coin(noise, circuit))
