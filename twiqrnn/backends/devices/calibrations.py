"""A backend's calibration as a file, which stands in for the backend where there is no account."""

import os
from typing import Any

from twiqrnn.errors import validated
from twiqrnn.storage import read_document, write_document


def save_calibration(backend: Any, path: str | os.PathLike[str]) -> None:
    """Write the errors and times of all of a Qiskit backend's qubits as JSON."""
    from twiqrnn_devices.compiling.saved_backend import calibration_of

    write_document(path, "calibration", calibration_of(backend).model_dump(mode="json"))


def load_calibration(path: str | os.PathLike[str]) -> Any:
    """A backend for Aer to simulate, from a file of ``save_calibration``."""
    from twiqrnn_devices.compiling.calibration import Calibration
    from twiqrnn_devices.compiling.saved_backend import SavedBackend

    snapshot = validated(Calibration, read_document(path, "calibration"), f"{path} is damaged")
    return SavedBackend(snapshot)
