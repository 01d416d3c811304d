"""The hash by which a checkpoint knows its own training, and refuses any other."""

import hashlib
import json
from typing import Any

import pydantic

from twiqrnn.arrays import to_numpy
from twiqrnn.training.objective import Objective


def fingerprint(objective: Objective, method: Any, seed: int) -> str:
    """A hash of all that the results depend on: model, data, loss, backend, method and seed."""
    o, state = objective, objective.state
    data = o.x, o.y, o.rate, o.weight, o.linear
    start = state and [
        state.memory.real,
        state.memory.imag,
        state.held,
        state.remainder,
        state.gate,
    ]
    loss = o.loss, o.patterns, o.fit_head, o.for_shots, o.ridge
    backend = o.backend.fingerprint(o.request())  # It has the noise that acts.
    make_up = _make_up(o)
    make_up.pop("noise", None)
    return _hash(make_up, [data, start, loss, backend, method, seed])


def version_1_fingerprints(objective: Objective, method: Any, seed: int) -> dict[str, bool]:
    """The hashes that format version 1 would have given this training, which knew less of it.

    With each comes whether that hash named the run on IBM's devices.
    """
    o, backend, make_up = objective, objective.backend, _make_up(objective)
    if (cell := o.model.cell).n_features is None and not cell.saved_as_settings:
        make_up["cell"] = cell.with_features(1).to_dict()

    def of_optimise(device: Any, shots: int | None) -> str:
        loss = o.loss, o.patterns, o.fit_head, o.for_shots
        return _hash(make_up, [o.x, o.y, o.rate, o.weight, *loss, device, shots, method, seed])

    found = {of_optimise([backend.config.device, backend.config.backend], backend.shots): True}
    if device := getattr(backend, "device", None):
        found |= {of_optimise(device.name, shots): False for shots in (backend.shots, None)}
    if method is None:  # As ``train`` made it.
        noise = {} if o.noise is None else {"noise": o.noise.model_dump(mode="json")}
        found[_hash(make_up | noise, [o.x, *o.given, o.for_shots, o.ridge])] = False
    return found


def _make_up(objective: Objective) -> dict[str, Any]:
    """The model without the parameters that training moves."""
    data = objective.model.to_dict()
    gate = data["gate"] and data["gate"] | {"weights": None}
    return data | {"theta": None, "head": None, "gate": gate}


def _hash(make_up: dict[str, Any], task: list[Any]) -> str:
    text = json.dumps([make_up, task], sort_keys=True, default=_spelt)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _spelt(value: Any) -> Any:
    if isinstance(value, pydantic.BaseModel):
        return [type(value).__name__, value.model_dump(mode="json")]
    array = to_numpy(value).astype(float)
    return [array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
