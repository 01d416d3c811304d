"""The one entry point that runs a cell over sequences, on any device."""

import os
from dataclasses import replace
from typing import Any

import autograd.numpy
import numpy as np
import torch
from autograd.tracer import isbox

from twiqrnn.arrays import Arguments
from twiqrnn.backends.exact import execute
from twiqrnn.backends.request import Request, Seed
from twiqrnn.backends.result import Result, State
from twiqrnn.cells import Cell
from twiqrnn.circuits.config import DeviceConfig, check_uncut, device_config
from twiqrnn.errors import checked_count


def run(
    cell: Cell,
    theta: Any,
    x: Any,
    rate: Any = 1.0,
    gating: str = "bernoulli",
    readout: str = "hold",
    device: Any = "exact",
    shots: int | None = None,
    seed: Seed = None,
    *,
    state: State | None = None,
    records: bool = True,
    source: str | None = None,
    patterns: int | None = None,
    unrolled: bool | None = None,
    noise: Any = None,
) -> Result:
    """Run ρ_t = E_{x_t}^{N_t}(ρ_{t-1}), where the schedule draws N_t from the rate α_t.

    NumPy in gives NumPy out. With torch or autograd inputs, the probabilities are differentiable
    in ``theta``, ``rate`` and ``x``; frequencies that the exact engine samples take the gradient
    of their expectation. Gradients pass through ``state`` too. Devices that cannot
    backpropagate shift each occurrence of each angle, when the gradient is asked for.

    Args:
        cell: One step.
        theta: Its parameters, of shape ``cell.theta_shape``.
        x: Inputs in [-1, 1], ``(batch, steps, features)``.
        rate: α, which broadcasts to ``(batch, steps)``.
        gating: ``bernoulli`` (α ≤ 1), ``poisson`` or ``clock``, whose derivative in α is zero.
        readout: What a step outputs: ``hold``, the latest outcome; or, under ``bernoulli``,
            ``probe``, the outcome had the cell been applied, or ``idle``, 0 if it was not.
        device: ``exact``, ``default.mixed``, ``aer``, ``ibm``, a backend such as
            ``fake_marrakesh``, a device file, a ``DeviceConfig`` or a PennyLane device.
        shots: Trajectories to draw. By default the device's: exact probabilities on ``exact`` and
            ``default.mixed``, and 4,000 on Aer and IBM.
        seed: Seed of the draws.
        state: An earlier result's state, to carry on from, on ``exact``.
        records: Whether to keep every shot's outcomes. Without them a simulator may draw each
            step's shots from one exact pass, which is much faster.
        source: What draws the gate bit in a circuit: ``coin``, ``host`` or ``coherent``.
        patterns: How many gate patterns the ``host`` source draws for each sequence.
        unrolled: Give every application fresh output qubits, and measure only at the end.
        noise: On ``exact``, a chip's: a backend such as ``fake_marrakesh``, a saved calibration
            or a ``Noise``. Each step's shots are then drawn by themselves, with no records. On
            ``default.mixed``, a ``qml.NoiseModel``.

    Returns:
        The probabilities ``(batch, steps, 2**n_output)``, the records and the final state.
    """
    arguments = Arguments(theta=theta, x=x, rate=rate, **_traced_parts(state))
    theta, x, rate, *carried = arguments.tensors
    if state is not None and carried:
        state = replace(state, memory=torch.complex(*carried[:2]), held=carried[2])
    request = Request.checked(cell, theta, x, rate, gating, readout, shots, state)
    if not isinstance(seed, np.random.Generator | None):
        seed = checked_count("seed", seed, 2**64, least=0)
    settings = {"source": source, "patterns": patterns, "unrolled": unrolled}
    result = _execute(request, device, seed, records, noise, settings)
    final, restore = result.state, arguments.restore
    if final is not None and not arguments.are_torch:
        memory = restore(final.memory.real) + 1j * restore(final.memory.imag)
        final = replace(final, memory=memory, held=restore(final.held))
    return replace(result, probs=restore(result.probs), state=final)


def _traced_parts(state: Any) -> dict[str, Any]:
    """The real arrays of a state that autograd is differentiating."""
    if not (isinstance(state, State) and any(map(isbox, (state.memory, state.held)))):
        return {}
    memory = state.memory
    return {
        "real": autograd.numpy.real(memory),
        "imag": autograd.numpy.imag(memory),
        "held": state.held,
    }


def _execute(
    request: Request, device: Any, seed: Seed, records: bool, noise: Any, settings: dict[str, Any]
) -> Result:
    check_uncut(device)
    named = isinstance(device, str | os.PathLike | DeviceConfig)
    if named and (config := device_config(device)).device == "exact":
        request = replace(request, shots=config.shots_or(request.shots))
        if noise is None:
            device_config(config, **settings)  # Refuses the settings of circuits.
            return execute(request, seed, records)
        from twiqrnn.backends.noisy import execute as through_noise

        return through_noise(request, noise, seed, **settings)
    from twiqrnn.circuits import devices, execution

    setup = devices.open_device(device, request.shots, seed, noise, **settings)
    return execution.execute(request, setup, records)


def outcome_probs(
    cell: Cell,
    theta: Any,
    x: Any,
    rate: Any = 1.0,
    gating: str = "bernoulli",
    readout: str = "hold",
    device: Any = "exact",
    shots: int | None = None,
    seed: Seed = None,
) -> Any:
    """p_t(y) of shape ``(batch, steps, 2**n_output)``, in float64. See ``run``.

    An outcome y is the output bits, with the first output wire the most significant.
    """
    return run(cell, theta, x, rate, gating, readout, device, shots, seed, records=False).probs
