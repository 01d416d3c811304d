"""The noise that a model meets on a chip: the calibration of one line, or the mean of several."""

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pydantic
import torch

from twiqrnn.arrays import to_numpy
from twiqrnn.backends.noise.channel import coin_chances, noisy_channel, two_steps
from twiqrnn.cells import Cell, Circuit
from twiqrnn.circuits.config import DeviceConfig, device_config
from twiqrnn.circuits.devices import open_device
from twiqrnn.circuits.step import step_of
from twiqrnn.config import Settings
from twiqrnn.engine.exact import Channel
from twiqrnn.errors import InputError
from twiqrnn.terminal import printable
from twiqrnn_devices.compiling.calibration import Calibration
from twiqrnn_devices.simulating.line_noise import LineNoise

if TYPE_CHECKING:
    from twiqrnn.models.network import Network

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
            device: A backend's name, a saved calibration, a device file or a ``DeviceConfig``.
            cell: The cell.
            n_features: The length of its inputs.
            coin: Whether a qubit tosses for the steps, where the device's ``source`` allows it.
            **settings: In place of the device's, such as ``lines="auto"`` for the mean of all the
                good lines, or ``qubits``.
        """
        config = noise_config(device, **settings)
        if idle := settings.keys() - _SETTINGS:
            raise InputError(f"{min(idle)} has no part in the noise of a chip's qubits")
        check_followed(config)
        opened = open_device(config, None, 0).device
        coin = coin and config.source != "host" and "if_else" in opened.features
        programs = [two_steps(step_of(cell.trace(n_features), config.trotter_tolerance), coin)]
        backend = opened.backend_for(programs)
        lines = opened.lines_for(
            programs, backend, config.qubits and config.qubits[: programs[0].n_qubits]
        )
        return cls.on(Calibration.taken(backend), lines, config)

    @classmethod
    def on(cls, chip: Calibration, lines: Sequence[Sequence[int]], config: DeviceConfig) -> Self:
        """The mean of these lines of a chip, with the settings of a device."""
        shared = config.model_dump(include={"decoupling", "trotter_tolerance"})
        return cls(line=chip.mean(lines), lines=tuple(map(tuple, lines)), **shared)

    def channel(self, circuit: Circuit) -> Channel:
        """The step of a traced cell on this line."""
        return _channel(self, circuit)

    def misreads(self, cell: Cell) -> np.ndarray:
        """The probabilities ``[true, read]`` of the cell's outcomes."""
        outputs = range(cell.n_memory, cell.n_memory + cell.n_output)
        return self.line.joint_misreads(outputs)

    def tossed(self, circuit: Circuit, rate: torch.Tensor) -> torch.Tensor:
        """The chance that the cell is applied at each Bernoulli rate. Only a coin can err."""
        if not _has_coin(self, circuit):
            return rate
        never, always = coin_chances(_aer(self), circuit.n_memory + circuit.n_output)
        return torch.where(rate % 1 > 0, never + (always - never) * rate, rate)


def needs_coin(gating: str, rate: Any) -> bool:
    """Whether a device would toss for some of these steps on the chip."""
    return gating == "bernoulli" and bool((to_numpy(rate) % 1).any())


def noise_for(network: "Network", noise: Any, x: Any, rate: Any = None) -> Noise:
    """The noise to train ``network`` through: by default that of all the lines it will run on."""
    features = np.shape(x)[2]
    if not isinstance(noise, Noise):
        config = noise_config(noise)
        coin = needs_coin(network.gating, network.rates(x, rate))
        noise = Noise.of(config, network.cell, features, coin, lines=config.lines or "auto")
    noise.channel(network.cell.trace(features))  # Building it is not safe on several threads.
    return noise


def check_followed(config: DeviceConfig) -> None:
    """Refuse the circuits that the noisy engine cannot follow."""
    if config.source == "coherent" or config.unrolled:
        raise InputError(
            "the noisy engine follows the sources coin and host, not coherent or unrolled circuits"
        )


def noise_config(device: Any, **settings: Any) -> DeviceConfig:
    """The config of a device that has a chip."""
    allowed = (
        "a backend such as fake_marrakesh or ibm_marrakesh, a saved calibration or a device file"
    )
    if not isinstance(device, str | os.PathLike | DeviceConfig):
        raise InputError(f"noise must be {allowed}; got a {type(device).__name__}")
    try:
        config = device_config(device, **settings)
    except InputError as error:
        raise InputError(f"noise: {error}") from None
    if config.chip is None:
        raise InputError(f"noise must be {allowed}; got {config.device!r}, which has no chip")
    return config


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
