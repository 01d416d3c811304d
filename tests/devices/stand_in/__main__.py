"""``python tests/devices/stand_in``: serve until Ctrl-C, and print the variables that lead here.

An argument is the seconds that each job waits in the queue.
"""

import contextlib
import sys
import tempfile
import threading
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from stand_in import Chip, serving

with (
    serving() as service,
    tempfile.TemporaryDirectory() as folder,
    contextlib.suppress(KeyboardInterrupt),
):
    service.environment["TWIQRNN_LEDGER"] = Path(folder, "ledger.sqlite")
    service.chips = {"ibm_heron": Chip("fake_kingston", reads_once=True, misreading=True)}
    service.queue_seconds = float(sys.argv[1]) if sys.argv[1:] else 0
    print("export", *(f"{name}={value}" for name, value in service.environment.items()), flush=True)
    threading.Event().wait()
