"""One job's life in the stand-in: validation, the queue, its cap, its result and its bill."""

import functools
import math
from datetime import UTC, datetime

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel, QuantumProgramResultModel

from . import rules, shots

MAX_SECONDS = 3 * 3600
OVERHEAD = 1.7  # Published bills are the time on the chip plus this, rounded up.
UNITS_A_SECOND = 0.016667


class Job:
    """A job of the ``executor`` program. Its schema has one number of shots for all circuits."""

    def __init__(self, number, body, chip):
        self.number, self.id, self.chip = number, f"job{number:03}", chip
        self.backend, self.tags, self.cap = body["backend"], body.get("tags", []), body.get("cost")
        params = ParamsModel.model_validate(body["params"])
        self.program, self.options = params.quantum_program, params.options
        self.circuits, self.shots = self.program.circuits.to_python(), self.program.shots
        self.created, self.ran = datetime.now(UTC), None
        self.state, self.seconds, self.billed = {"status": "Queued"}, 0.0, 0

    @property
    def status(self):
        return self.state["status"]

    def run(self, slowness=1.0):
        """Leave the queue. ``slowness`` is how many times longer than calibrated the chip takes."""
        try:
            valid = rules.Validation(self.chip, self.circuits, self.shots, self.options.rep_delay)
        except rules.Invalid as fault:
            return self.end("Failed", reason=str(fault), reason_code=1517)
        self.ran, self.seconds = datetime.now(UTC), slowness * valid.seconds
        self.figures, cap = self.chip.figures(), min(self.cap or MAX_SECONDS, MAX_SECONDS)
        if self.seconds + OVERHEAD > cap:
            return self.end("Cancelled", cap, reason="RAN TOO LONG", reason_code=1305)
        return self.end("Completed", math.ceil(self.seconds + OVERHEAD))

    def end(self, status, billed=0, **reason):
        self.state, self.billed = {"status": status, **reason}, billed

    def described(self):
        return {
            "id": self.id,
            "backend": self.backend,
            "program": {"id": "executor"},
            "tags": self.tags,
            "created": self.created.isoformat(),
            "state": self.state,
        }

    def metrics(self, pending, time_field):
        """``time_field`` is whether the bill still has the seconds that IBM is to drop."""
        seconds = 0 if pending else self.billed
        units = {"value": seconds * UNITS_A_SECOND, "unit": "resource_units"}
        usage = units | {
            "status": "pending" if pending else "complete",
            "details": [units | {"metric": {"id": "qpu", "value": seconds}}],
        }
        return {
            "timestamps": {"created": self.created.isoformat()}
            | ({"running": self.ran.isoformat()} if self.ran else {}),
            "usage": usage | ({"qpu_charge_time_seconds": seconds} if time_field else {}),
            "circuits_execution_time_ns": round(self.seconds * 1e9),
        }

    def _misreads(self, name, qubit):
        """IBM gives a quick measurement's mean error only. Here it leans as ``measure`` does."""
        own = self.figures["measure"][qubit,]
        errors = np.array([own["prob_meas1_prep0"], own["prob_meas0_prep1"]])
        if name.endswith("_2"):
            errors *= self.figures["measure_2"][qubit,]["gate_error"] / (errors.mean() or 1)
        return errors

    @functools.cached_property
    def result(self):
        rng, data = np.random.default_rng(self.number), []
        misreads = self._misreads if self.chip.misreading else None
        for circuit in self.circuits:
            bits, [register] = shots.draw(circuit, self.shots, rng, misreads), circuit.cregs
            results = {register.name: CompressedTensorModel.from_numpy(bits)}
            data.append({"results": results, "metadata": {}})
        return QuantumProgramResultModel(
            data=data,
            metadata={"chunk_timing": []},
            passthrough_data=self.program.passthrough_data,
            semantic_role=self.program.semantic_role,
        ).model_dump_json()
