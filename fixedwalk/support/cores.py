"""How many workers a run takes by default."""

import os

__all__ = ["local_cores"]


def local_cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
