"""Print the speed table, with every ratio measured beside its peer in this run.

    pip install ".[bench,jax]" && python scripts/bench/table.py

A line that stands for several measurements shows the worst, and --all shows each. The rows on E. coli
and on eight schools need FIXEDWALK_CORPUS to name a folder of outside data, and are left out without it.
"""

import argparse
import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

#: Each group's module and function, which gives its records.
GROUPS = {
    "normals": "programs.on_normals",
    "logistic": "programs.on_a_regression",
    "branches": "programs.with_branches",
    "metropolis": "own_chains.measure",
    "nuts": "jax_chains.measure",
    "hopsy": "walk.against_hopsy",
    "cube": "walk.on_the_cube",
    "membership": "walk.membership",
    "workers": "walk.two_workers",
    "mpmath": "walk.against_mpmath",
    "wide": "wide.against_the_ideal_side",
    "arrays": "arithmetic.measure",
    "scalar": "arithmetic.one_value",
    "audit": "audit.against_kstest",
    "theory": "theory.measure",
    "bodies": "bodies.measure",
    "commands": "commands.measure",
}
UNITS = {"s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1}


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(nanoseconds):
    unit = next((unit for unit, size in UNITS.items() if nanoseconds >= size), "ns")
    return f"{figure(nanoseconds / UNITS[unit])} {unit}"


def target_words(target, missed):
    return f"{target} **missed**" if missed else target


def cells(row):
    ours = [row["work"], duration(row["ours_ns"])]
    if "peer" not in row:
        most = row["most_ns"]
        missed = most is not None and row["ours_ns"] > most
        return [*ours, "", "", "", target_words(duration(most) if most else "", missed)]
    target = row["target"]
    missed = target is not None and row["ratio"] < target
    goal = target_words(f"{target:,g}×" if target else "", missed)
    return [*ours, row["peer"], duration(row["peer_ns"]), f"{figure(row['ratio'])}×", goal]


def worst_of_each_line(rows):
    lines = {}
    for row in rows:
        lines.setdefault(row["line"], []).append(row)
    return [min(line, key=lambda row: row.get("ratio", -row["ours_ns"])) for line in lines.values()]


def measured(group):
    # Freeing a large array stops glibc from returning memory to the system, so no side pays for page faults.
    importlib.import_module("numpy").empty(31 << 20, "uint8")
    module, _, function = GROUPS[group].partition(".")
    return list(getattr(importlib.import_module(module), function)())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"some of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--all", action="store_true", help="print every measurement")
    options = parser.parse_args()
    if unknown := [name for name in options.groups if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}")

    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

    print("| Work | Ours | Peer | Its time | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    for name in options.groups or GROUPS:
        # Each group has a fresh process, so that one peer's threads and heap do not slow the next.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows = pool.submit(measured, name).result()
        for row in rows if options.all else worst_of_each_line(rows):
            print(f"| {' | '.join(cells(row))} |", flush=True)


if __name__ == "__main__":
    main()
