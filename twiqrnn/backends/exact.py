"""Answer a request on the exact engine, with or without shots."""

import numpy as np
import torch

from twiqrnn.arrays import to_numpy, to_tensor
from twiqrnn.backends.request import Request, Seed
from twiqrnn.backends.result import Result, State
from twiqrnn.engine.exact import Channel, propagate
from twiqrnn.engine.kraus import check_size
from twiqrnn.engine.sampling import draw_kets, draw_outcomes, sample
from twiqrnn.engine.states import pack, unpack
from twiqrnn.errors import InputError
from twiqrnn.gating import Records, read_out

MAX_RECORDS = 2**31
MAX_AMPLITUDES = 2**27


def _initial_states(request: Request) -> torch.Tensor:
    """The packed memory, then the held outcome's distribution."""
    if request.state is not None:
        memory = torch.as_tensor(request.state.memory).to("cpu", torch.complex128)
        return torch.cat([pack(memory), to_tensor("state.held", request.state.held)], 1)
    size = 4**request.cell.n_memory
    states = np.zeros((len(request.x), size + 2**request.cell.n_output))
    states[:, 0] = states[:, size] = 1
    return torch.from_numpy(states)


def _as_state(states: torch.Tensor, request: Request) -> State:
    size = 4**request.cell.n_memory
    return State(unpack(states[:, :size]), states[:, size:], request.remainder)


def expectation(r: Request, channel: Channel | None = None) -> Result:
    """The exact probabilities, with ``channel`` in place of the ideal cell if it is given."""
    start = _initial_states(r)
    probs, final = propagate(r.circuit, r.theta, r.x, r.rate, r.gating, r.readout, start, channel)
    return Result(probs, _as_state(final, r))


def _initial_shots(
    request: Request, shots: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each shot's memory and held outcome."""
    state = request.state or _as_state(_initial_states(request), request)
    if state.kets is not None and state.outcomes is not None and state.kets.shape[1] == shots:
        return state.kets.copy(), state.outcomes.copy()
    kets = np.ascontiguousarray(draw_kets(to_numpy(state.memory), shots, rng), complex)
    return kets, draw_outcomes(to_numpy(state.held), shots, rng)


def _sampled(r: Request, shots: int, rng: np.random.Generator, keep_records: bool) -> Result:
    if (shots * len(r.x)) << r.cell.n_memory > MAX_AMPLITUDES:
        raise InputError(
            f"{shots:,} shots of {len(r.x):,} sequences are too many for memory: "
            "use fewer shots or a smaller batch"
        )
    if keep_records and shots * r.rate.numel() > MAX_RECORDS:
        raise InputError(
            f"the records of {shots:,} shots of {r.rate.numel():,} steps are too large for "
            f"memory (the limit is {MAX_RECORDS:,} outcomes): pass records=False"
        )
    n_outcomes = 2**r.cell.n_output
    kets, held = _initial_shots(r, shots, rng)
    kept, read = [], []
    for part in sample(r.circuit, r.theta, r.x, to_numpy(r.rate), r.gating, kets, held, rng):
        read.append(read_out(part, r.readout, n_outcomes))
        if keep_records:
            kept.append((part.outcomes, part.counts))
    frequencies, samples = (np.concatenate(arrays, 1) for arrays in zip(*read, strict=True))
    records = Records(*(np.concatenate(a, 2) for a in zip(*kept, strict=True))) if kept else None

    probs = torch.from_numpy(frequencies)
    memory = torch.from_numpy(kets.swapaxes(1, 2) @ kets.conj() / shots)
    tallies = np.stack([np.bincount(row, minlength=n_outcomes) for row in held])
    latest = torch.from_numpy(tallies / shots)
    if r.differentiable:  # What was drawn takes the gradient of its expectation.
        mean = expectation(r)
        assert mean.state is not None
        pairs = (probs, mean.probs), (memory, mean.state.memory), (latest, mean.state.held)
        probs, memory, latest = (drawn + (exact - exact.detach()) for drawn, exact in pairs)
    return Result(probs, State(memory, latest, r.remainder, kets, held), records, samples)


def execute(request: Request, seed: Seed = None, records: bool = True) -> Result:
    """Run ``request``. The result's probabilities, memory and held outcome are tensors."""
    check_size(request.cell.n_memory, request.cell.n_output)
    if request.shots is None:
        return expectation(request)
    return _sampled(request, request.shots, np.random.default_rng(seed), records)
