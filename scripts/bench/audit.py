"""Time a whole audit beside scipy.stats.kstest alone, and time exact mode.

table.py prints the rows. Run alone, this script tells which of the tests' faulty generators each of the two finds:

    python scripts/bench/audit.py [SAMPLES]    (default 1e7)

Both read the same file in a fresh process. The times are CPU times of the call, without imports.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from records import row, timed_row

#: The sizes at which some of the sources are timed. At the greater, kstest needs about 6 GB.
SMALL, LARGE = 10**7, 10**8

#: Each source's law, its type, and how to draw it.
SOURCES = [
    ("normal", "float64", lambda rng, n: rng.standard_normal(n)),
    ("normal", "float32", lambda rng, n: rng.standard_normal(n)),
    ("uniform", "float64", lambda rng, n: rng.random(n)),
    ("uniform", "uint64", lambda rng, n: rng.integers(2**64, size=n, dtype=np.uint64)),
    ("expon", "float64", lambda rng, n: rng.exponential(size=n)),
    ("gamma(2.5)", "float64", lambda rng, n: rng.gamma(2.5, size=n)),
    ("gamma(2.5)", "float32", lambda rng, n: rng.gamma(2.5, size=n)),
    ("beta(0.1, 0.1)", "float64", lambda rng, n: rng.beta(0.1, 0.1, size=n)),
    ("poisson(4)", "int64", lambda rng, n: rng.poisson(4, size=n)),
    ("randint(1, 7)", "int64", lambda rng, n: rng.integers(1, 7, size=n)),
]
LARGE_SOURCES = [("normal", "float64"), ("beta(0.1, 0.1)", "float64")]


def job(name: str, path: str, law: str) -> None:
    """Run one measurement in this process, and print its seconds and its peak megabytes."""
    from scipy import special, stats

    from fixedwalk.audits.api import audit

    family, _, parameters = law.removesuffix(")").partition("(")
    frozen = getattr(stats, "norm" if law == "normal" else family)(*json.loads(f"[{parameters}]"))

    start = time.process_time()
    if name == "kstest":
        x = np.load(path)
        stats.kstest(x / 2.0**64 if x.dtype == np.uint64 else x, frozen.cdf)
    elif name == "audit":
        audit(path, law)
    else:
        audit(lambda k: special.ndtri((k + 0.5) / 2**24), law, input_bits=24)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps([time.process_time() - start, peak]))


def measure(*arguments: str) -> list[float]:
    """Run `job` in a fresh process."""
    return json.loads(subprocess.check_output([sys.executable, __file__, "--job", *arguments]))


def scipy_finds(x: np.ndarray, law: str, budget: float = 1e-4) -> bool:
    """Say whether any of SciPy's tests of shape, mean, moments or lag 1 rejects, under one shared budget."""
    from scipy import stats

    ideal = stats.norm() if law == "normal" else stats.uniform()
    x = x / 2.0**32 if x.dtype == np.uint32 else x.astype(np.float64)
    if not np.isfinite(x).all():
        return True
    u = np.sort(ideal.cdf(x))
    tests = [
        stats.kstest(u, lambda v: v),
        stats.cramervonmises(u, lambda v: v),
        stats.chisquare(np.histogram(u, 1024, (0, 1))[0]),
        stats.ttest_1samp(x, ideal.mean()),
        stats.pearsonr(x[1:], x[:-1]),
        *([stats.normaltest(x)] if law == "normal" else []),
    ]
    return bool(min(test.pvalue for test in tests) < budget / len(tests))


def score_zoo(samples: int) -> None:
    """Print which of the tests' faulty generators the audit finds, and which SciPy does."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
    from audits.zoo import FAULTY

    from fixedwalk.audits.api import audit

    scores = np.zeros(2, int)
    for name, (law, generator) in FAULTY.items():
        x = generator(samples, np.random.default_rng(1))
        result, theirs = audit(x, law), scipy_finds(x, law)
        scores += [bool(result.findings), theirs]
        print(f"{name:34} audit: {result.verdict:7} SciPy: {'found' if theirs else 'missed'}", flush=True)
    print(f"of {len(FAULTY)} faults, the audit finds {scores[0]} and SciPy {scores[1]}")


def times(sources: list[Any], samples: int) -> Iterator[dict[str, object]]:
    """Yield each source's times, with the audit's memory."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "values.npy")
        for law, dtype, draw in sources:
            with open(path, "wb") as file:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (samples,)}
                np.lib.format.write_array_header_1_0(file, header)
                for start in range(0, samples, 10**6):
                    draw(rng, min(10**6, samples - start)).astype(dtype).tofile(file)
            (ours, memory), (theirs, _) = (measure(name, path, law) for name in ("audit", "kstest"))
            work = f"audit, {samples:,} of {law}, {dtype}, in {memory:.0f} MB (a value)"
            yield row(work, ours * 1e9 / samples, "scipy.stats.kstest", theirs * 1e9 / samples, 3, line=str(samples))


def pipe(megabytes: int) -> dict[str, object]:
    """Time the whole command, with its imports, on a pipe of 32-bit words."""
    rng, words = np.random.default_rng(0), megabytes << 18
    command = [sys.executable, "-m", "fixedwalk", "audit", "-", "--dtype", "uint32", "--samples", str(words)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with subprocess.Popen([*command, "--no-report"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        for _ in range(megabytes):
            process.stdin.write(rng.bytes(1 << 20))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return timed_row(f"audit of a pipe of 32-bit words, {megabytes:,} MB", seconds * 1e9)


def against_kstest() -> Iterator[dict[str, object]]:
    yield from times(SOURCES, SMALL)
    yield from times([source for source in SOURCES if source[:2] in LARGE_SOURCES], LARGE)
    seconds, memory = measure("exact", "", "normal")
    yield timed_row(f"audit in exact mode, 24 bits, in {memory:.0f} MB", seconds * 1e9)
    yield pipe(64)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        job(*sys.argv[2:])
    else:
        score_zoo(int(float(sys.argv[1])) if sys.argv[1:] else 10**7)
