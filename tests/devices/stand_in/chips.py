"""The stand-in's chips: a fake backend's own files, and a history of calibrations."""

import copy
import json
from datetime import UTC, datetime
from pathlib import Path

from qiskit_ibm_runtime import fake_provider

FAKES = {getattr(kind, "backend_name", None): kind for kind in vars(fake_provider).values()}


class Chip:
    """A backend as the service describes it.

    Args:
        fake: The fake backend whose configuration and calibration it has.
        queue: The jobs that wait for it.
        reads_once: Whether it also lists the instructions of today's Herons. As there, those that
            measure and reset have a length and no error.
        misreading: Whether its shots have the calibration's readout errors. They have no others.
    """

    def __init__(self, fake, queue=0, reads_once=False, misreading=False):
        kind, self.queue, self.misreading = FAKES[fake], queue, misreading
        files = (Path(kind.dirname, name) for name in (kind.conf_filename, kind.props_filename))
        self.configuration, properties = (json.loads(file.read_text()) for file in files)
        self.history = [(datetime.min.replace(tzinfo=UTC), properties)]
        if reads_once:
            self._add_special_instructions(properties)

    def _add_special_instructions(self, properties):
        known, signatures = self.figures(), self.configuration.get("instruction_signatures", [])
        for name in ("measure_2", "reset_2", "measure_reset", "measure_reset_2"):
            if name in known:
                continue
            bits = int(name != "reset_2")
            signatures.append({"name": name, "num_qubits": 1, "num_clbits": bits, "parameters": []})
            self.configuration["supported_instructions"].append(name)
            for place, slow in known["measure"].items():
                quick = slow | {"gate_length": 0.6 * slow["gate_length"]}
                like = known.get("measure_2", {}).get(place, quick) if "_2" in name else slow
                length = {"gate_length": like["gate_length"] + 24 * ("reset" in name)}
                own = length if "reset" in name else length | {"gate_error": like["gate_error"]}
                stamp = properties["last_update_date"]
                parameters = [
                    {"name": key, "value": value, "unit": "ns" * ("length" in key), "date": stamp}
                    for key, value in own.items()
                ]
                properties["gates"].append(
                    {"gate": name, "qubits": place, "parameters": parameters}
                )
        self.configuration["instruction_signatures"] = signatures

    def properties(self, before=None):
        return [data for since, data in self.history if before is None or since <= before][-1]

    def recalibrate(self, **figures):
        """From now on, every qubit has these figures, such as ``prob_meas0_prep1``."""
        properties = copy.deepcopy(self.properties())
        for entry in (entry for qubit in properties["qubits"] for entry in qubit):
            entry["value"] = figures.get(entry["name"], entry["value"])
        self.history.append((datetime.now(UTC), properties))

    def figures(self):
        """``[instruction][qubits][figure]``, as calibrated now. Lengths are in nanoseconds."""
        found, properties = {}, self.properties()
        for gate in properties["gates"]:
            own = {entry["name"]: entry["value"] for entry in gate["parameters"]}
            found.setdefault(gate["gate"], {})[tuple(gate["qubits"])] = own
        for qubit, entries in enumerate(properties["qubits"]):
            own = {entry["name"]: entry["value"] for entry in entries}
            named = {"gate_length": own["readout_length"], "gate_error": own["readout_error"]}
            found.setdefault("measure", {})[qubit,] = own | named
        return found
