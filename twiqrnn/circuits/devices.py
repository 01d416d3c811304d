"""From a name, a file or a PennyLane device to a device that is ready to run."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane as qml

import twiqrnn_devices
from twiqrnn.backends.request import Seed
from twiqrnn.circuits.calibrations import load_calibration
from twiqrnn.circuits.config import (
    DEFAULT_SHOTS,
    NAMES,
    REPLAYED,
    DeviceConfig,
    device_config,
    recorded,
)
from twiqrnn.errors import InputError, validated

_ONE_SHOT = ("default.qubit", "lightning.qubit")


@dataclass(frozen=True)
class Setup:
    """A device with everything that was settled about how to use it."""

    device: qml.devices.Device
    config: DeviceConfig
    shots: int | None
    seed: Seed
    rng: np.random.Generator
    noise: qml.NoiseModel | None

    @property
    def mixed(self) -> bool:
        return self.device.name == "default.mixed"

    @property
    def ours(self) -> bool:
        """Whether the device is one of the plugin's."""
        return self.device.name.startswith("twiqrnn.")

    @property
    def recorded(self) -> bool:
        """Whether the work is kept in a ledger, or comes from one."""
        return self.device.name == "twiqrnn.replay" or bool(getattr(self.device, "ledger", None))

    @property
    def on_ibm(self) -> bool:
        """Whether IBM's limits hold."""
        return self.device.name in ("twiqrnn.ibm", "twiqrnn.replay")

    @property
    def trotter_tolerance(self) -> float | None:
        """``None`` where a time evolution can stay exact, since no chip is compiled for."""
        chip = self.on_ibm or (self.ours and self.device.backend is not None)
        return self.config.trotter_tolerance if chip else None

    @property
    def unrolled(self) -> bool:
        """Other devices would spend a wire on every measurement anyway."""
        one_shot = self.device.name in _ONE_SHOT and self.shots is not None
        return self.config.unrolled or not (self.mixed or self.ours or one_shot)

    @property
    def mcm_method(self) -> Any:
        return "one-shot" if self.device.name in _ONE_SHOT and not self.unrolled else None


def open_device(
    device: Any, shots: int | None, seed: Seed, noise: Any = None, **settings: Any
) -> Setup:
    """Make the device that ``device`` names. ``settings`` replace those of its config."""
    rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63, size=2))
    if isinstance(device, qml.devices.Device):
        config = _object_config(device, settings)
        shots = shots or device.shots.total_shots
        if device.name.startswith("twiqrnn."):
            shots = shots or (None if device.name == "twiqrnn.replay" else DEFAULT_SHOTS)
            if seed is not None:
                device.reseed(rng.integers(2**63))
        elif seed is not None and device.name in _ONE_SHOT:  # They have no public way to reseed.
            device._rng = np.random.default_rng(rng.integers(2**63))
    elif isinstance(device, str | os.PathLike | DeviceConfig):
        config = device_config(device, **settings)
        shots = shots if config.device == "replay" else config.shots_or(shots)
        device = _create(config, int(rng.integers(2**63)))
    else:
        raise InputError(
            f"device must be {NAMES}, a file or a PennyLane device; got {type(device).__name__}"
        )
    if device.name == "twiqrnn.replay":
        config, shots, seed = _as_recorded(device.first.work.notes, config, shots, seed)
    elif device.name == "twiqrnn.ibm":
        number = int(seed) if isinstance(seed, int | np.integer) else None
        device.notes |= config.model_dump(include=REPLAYED) | {"shots": shots, "seed": number}
    setup = Setup(device, config, shots, seed, rng, noise)
    _check_noise(setup)
    return setup


def _object_config(device: qml.devices.Device, settings: dict[str, Any]) -> DeviceConfig:
    """The settings that shape the circuits. The device's own were fixed as it was made."""
    given = {key: value for key, value in settings.items() if value is not None}
    config = validated(DeviceConfig, given, "device").check_source("device")
    chip = device.name == "twiqrnn.ibm" or getattr(device, "backend", None) is not None
    shaping = {"source", "patterns", "unrolled"}
    if chip and device.name.startswith("twiqrnn."):
        shaping |= {"trotter_tolerance", "mitigation"}
    if idle := given.keys() - shaping:
        raise InputError(
            f"{min(idle)} cannot be set for a PennyLane device that exists: name the device "
            "instead, or give it the setting as you make it"
        )
    return config


def _as_recorded(
    notes: dict[str, Any], config: DeviceConfig, shots: int | None, seed: Seed
) -> tuple[DeviceConfig, int | None, Seed]:
    if config.device != "replay":  # The config of an export's file has these already.
        config = validated(DeviceConfig, config.model_dump() | recorded(notes), "the exported run")
    seed = seed if isinstance(seed, np.random.Generator) else notes.get("seed")
    return config, config.shots_or(shots), seed


def _check_noise(setup: Setup) -> None:
    if setup.noise is not None and not (setup.mixed and isinstance(setup.noise, qml.NoiseModel)):
        raise InputError(
            f"noise must be a qml.NoiseModel, on device 'default.mixed'; got a "
            f"{type(setup.noise).__name__} on {setup.device.name}. For a backend's noise, make it "
            "the device, as in device='fake_marrakesh'"
        )
    if setup.mixed and setup.device.readout_err is not None:
        raise InputError(
            "default.mixed applies readout_prob to final measurements only: put the readout "
            "error in a qml.NoiseModel, and pass that as noise="
        )


def _create(config: DeviceConfig, seed: int) -> qml.devices.Device:
    if config.device == "exact":
        raise InputError(
            "device 'exact' runs no circuit: use default.mixed, aer, or a backend such as "
            "fake_marrakesh"
        )
    if config.device == "default.mixed":
        return qml.device("default.mixed", seed=seed)
    if config.export is not None:
        return twiqrnn_devices.ReplayDevice(config.export)
    options: dict[str, Any] = {"backend": config.chip, "qubits": config.qubits, "seed": seed}
    options |= {"lines": config.lines or 1, "decoupling": config.decoupling}
    options["rep_delay"] = config.rep_delay
    if config.calibration is not None:
        options["backend"] = load_calibration(config.calibration)
    if config.device == "aer":
        return twiqrnn_devices.AerDevice(**options)
    timeout = config.timeout if config.wait else 0
    return twiqrnn_devices.IBMDevice(
        budget=config.budget, run=config.run, ledger=config.ledger, timeout=timeout, **options
    )
