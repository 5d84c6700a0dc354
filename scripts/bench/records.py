"""One measurement of the speed table, and the race that makes most of them."""

import time

import numpy as np

ROUNDS = 4


def row(work, ours_ns, peer, peer_ns, target=None, line=None):
    """Return a record. `target` is a ratio. Of the records that share a `line`, the table shows the worst."""
    return {
        "work": work,
        "ours_ns": ours_ns,
        "peer": peer,
        "peer_ns": peer_ns,
        "ratio": peer_ns / ours_ns,
        "target": target,
        "line": (line or work, peer if line is None else None),
    }


def timed_row(work, ours_ns, most_ns=None, line=None):
    """Return the record of work that has no peer. Its target is a time."""
    return {"work": work, "ours_ns": ours_ns, "most_ns": most_ns, "line": line or work}


def race(*runners, clock=time.process_time, rounds=ROUNDS):
    """Return each (function, units of work) in nanoseconds a unit: its best of some rounds, taken in turn.

    One more round comes first, in which anything is compiled.
    """
    best = [np.inf] * len(runners)
    for _ in range(rounds + 1):
        for k, (function, units) in enumerate(runners):
            start = clock()
            function()
            best[k] = min(best[k], (clock() - start) * 1e9 / units)
    return best
