"""Time a whole audit beside scipy.stats.kstest alone, and time exact mode.

Usage: python scripts/bench/audit.py [SAMPLES]    (default 1e8, for which kstest needs about 6 GB)

Both read the same file in a fresh process. The times are CPU times of the call, without imports.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def job(name: str, path: str, law: str) -> None:
    """Run one measurement in this process, and print its seconds and its peak megabytes."""
    from scipy import special

    from fixedwalk.audits.api import audit

    if name == "kstest":
        from scipy.stats import kstest

    start = time.process_time()
    if name == "kstest":
        kstest(np.load(path), "norm" if law == "normal" else law)
    elif name == "audit":
        audit(path, law)
    else:
        audit(lambda k: special.ndtri((k + 0.5) / 2**24), law, input_bits=24)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps([time.process_time() - start, peak]))


def measure(*arguments: str) -> list[float]:
    """Run `job` in a fresh process."""
    return json.loads(subprocess.check_output([sys.executable, __file__, "--job", *arguments]))


def main(samples: int) -> None:
    """Print each source's rates, their ratio, and the audit's memory."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "values.npy")
        for law, dtype in (("normal", "float64"), ("normal", "float32"), ("uniform", "float64")):
            with open(path, "wb") as file:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (samples,)}
                np.lib.format.write_array_header_1_0(file, header)
                draw = rng.standard_normal if law == "normal" else rng.random
                for start in range(0, samples, 10**6):
                    draw(min(10**6, samples - start), dtype=dtype).tofile(file)
            (ours, memory), (theirs, _) = (measure(name, path, law) for name in ("audit", "kstest"))
            print(
                f"{law} {dtype}: audit {samples / ours / 1e6:.1f} million a second in {memory:.0f} MB, "
                f"kstest {samples / theirs / 1e6:.1f} million: {theirs / ours:.1f}x"
            )
    seconds, memory = measure("exact", "", "normal")
    print(f"exact mode, 24 bits: {seconds:.1f} s in {memory:.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        job(*sys.argv[2:])
    else:
        main(int(float(sys.argv[1])) if sys.argv[1:] else 10**8)
