"""Numbers from sequences: one for each case, or one for each step.

Read ``target_units.py``, ``regressor.py`` and then ``files.py``, which holds the commands' work.
"""

import os

from twiqrnn.storage.documents import holds

KIND = "regressor"


def holds_regressor(path: str | os.PathLike[str]) -> bool:
    """Whether a model file is a regressor's."""
    return holds(path, KIND)
