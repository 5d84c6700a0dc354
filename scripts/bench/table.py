"""Print the speed table, with every ratio measured beside its peer in this run.

    pip install ".[bench]" && python scripts/bench/table.py [hopsy cube mpmath membership workers wide arithmetic scalar]

The E. coli rows need FIXEDWALK_CORPUS to name a folder with polytopes/{A,b}_e_coli_core_rounded.csv.
"""

import itertools
import os
import sys


def worst_modes(rows):
    """Keep, of each operation in each format, the rounding mode with the least ratio. arithmetic.py prints them all."""
    for _, modes in itertools.groupby(sorted(rows, key=_operation), key=_operation):
        worst = min(modes, key=lambda row: row["ratio"])
        yield {**worst, "work": f"{worst['work']} (a value)"}


def _operation(row):
    return row["work"].split()[:2]


def main():
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import arithmetic
    import numpy as np
    import walk
    import wide

    # Freeing a large array stops glibc from returning memory to the system, so no side pays for page faults.
    np.empty(31 << 20, np.uint8)
    groups = {
        **walk.GROUPS,
        **wide.GROUPS,
        "arithmetic": lambda: worst_modes(arithmetic.measure()),
        "scalar": arithmetic.one_value,
    }
    print("| Work | Ours, ns | Peer | Peer, ns | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    for name in sys.argv[1:] or groups:
        for row in groups[name]():
            ours, theirs, ratio = (
                f"{row[key]:,.{max(2 - int(np.log10(row[key])), 0)}f}" for key in ("ours_ns", "peer_ns", "ratio")
            )
            missed = " **missed**" if row["ratio"] < row["target"] else ""
            print(
                f"| {row['work']} | {ours} | {row['peer']} | {theirs} | {ratio}× | {row['target']:,g}×{missed} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
