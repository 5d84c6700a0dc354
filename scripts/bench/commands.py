"""Time whole commands by the clock on the wall, on all cores. table.py prints the rows."""

import os
import subprocess
import sys
import tempfile
import time

from records import timed_row

#: Each command's arguments, the runs of which the best counts, and its target in seconds.
WARM = [
    ("--help", 3, None),
    ("trace", 3, None),
    ("couple --chain mala:8 --steps 100", 3, None),
    ("bias --chain mala:8 --format float32", 3, None),
    ("bits", 4, 3),
    ("sweep", 1, 60),
]
COLD = ["trace", "bias --chain mala:8 --format float32"]


def nanoseconds(arguments, **environment):
    command = [sys.executable, "-m", "fixedwalk", *arguments.split()]
    start = time.perf_counter_ns()
    subprocess.run(command, check=True, capture_output=True, env={**os.environ, **environment})
    return time.perf_counter_ns() - start


def measure():
    for arguments, runs, seconds in WARM:
        best = min(nanoseconds(arguments) for _ in range(runs))
        yield timed_row(f"`fixedwalk {arguments}`", best, seconds and seconds * 1e9)
    for arguments in COLD:
        with tempfile.TemporaryDirectory() as empty:
            yield timed_row(f"`fixedwalk {arguments}`, first run", nanoseconds(arguments, NUMBA_CACHE_DIR=empty))
