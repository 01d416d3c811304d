import os
import shutil
import subprocess
import sys
from pathlib import Path

import twiqrnn

PROGRAM = """
import numpy as np
import twiqrnn.engine.likelihood, twiqrnn.engine.sampling, twiqrnn.nqde.classifier
from twiqrnn.figures import Figure, as_png
from twiqrnn.gating.schedule import _ticks

as_png(Figure(), 10)
print(twiqrnn.__file__, _ticks(np.full((1, 4), 0.5), np.zeros(1))[0])
"""


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    """A file stands where each cache's folder would, which stops even root."""
    package = tmp_path / "twiqrnn"
    source = Path(twiqrnn.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [*package.glob("**/")]:
        (folder / "__pycache__").touch()
    (config := tmp_path / "home" / ".config").mkdir(parents=True)
    for blocked in (config / "matplotlib", config.with_name(".cache")):
        blocked.touch()
    caches = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in caches}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{package / '__init__.py'} [[1 0 1 0]]\n", done.stderr
