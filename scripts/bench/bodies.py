"""Time the exact loading of polytopes beside one float64 linear program, and tables beside NumPy's reader.

table.py prints the rows.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from records import row
from scipy.optimize import linprog

from fixedwalk.ballwalk.bodies.polytope import Polytope
from fixedwalk.files.tables import read_table


def timed(call: Callable[[], object]) -> tuple[float, object]:
    start = time.process_time_ns()
    result = call()
    return time.process_time_ns() - start, result


def compare_polytope(rows: int, dimension: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    A = rng.standard_normal((rows, dimension))
    b = rng.uniform(1, 2, rows) + A @ rng.standard_normal(dimension)
    program = np.column_stack([A, np.linalg.norm(A, axis=1)])
    ours, inradius = timed(lambda: Polytope(A, b).inradius)
    theirs, optimum = timed(lambda: linprog([0] * dimension + [-1], program, b, bounds=(None, None)).x[-1])
    np.testing.assert_allclose(inradius, optimum, rtol=1e-6)
    return row(f"Polytope, {rows:,}×{dimension}", ours, "HiGHS, the inradius alone", theirs, line="polytope")


def compare_table(rows: int, columns: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        np.savetxt(path, np.random.default_rng(0).standard_normal((rows, columns)), delimiter=",")
        ours, values = timed(lambda: read_table(path).values)
        theirs, expected = timed(lambda: np.loadtxt(path, delimiter=",", ndmin=2))
    np.testing.assert_array_equal(values, expected)
    return row(f"reading a table, {rows:,}×{columns}", ours, "numpy.loadtxt", theirs, line="table")


def measure() -> list[dict[str, object]]:
    polytopes = [compare_polytope(*size) for size in [(200, 25), (1_000, 100), (2_000, 200)]]
    return [*polytopes, compare_table(1_000_000, 1), compare_table(2_000, 500)]
