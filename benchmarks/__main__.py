"""Every timing benchmark, each in a process of its own. Run it on an idle machine."""

import subprocess
import sys

TOPICS = (
    "engine",
    "devices",
    "noise",
    "training",
    "nqde",
    "open_nqde",
    "reading",
    "forecasting",
    "interfaces",
)

for topic in TOPICS:
    print(f"## {topic}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{topic}"], check=True)
