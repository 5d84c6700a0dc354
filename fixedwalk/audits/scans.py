"""Find the run of bins whose count is the most surprising."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Floats, percent

__all__ = ["FREE_END", "Run", "gain", "oddest", "scan", "weight"]

#: About what chance alone adds to the log-likelihood of a stretch for each end that is free to move.
FREE_END = 4.0


class Run(NamedTuple):
    """The bins from `first` up to `last`, with their count, their chance, and the p-value of the whole scan."""

    first: int
    last: int
    seen: float
    chance: float
    p_value: float


def gain(seen: Any, chances: Any, total: float) -> Any:
    """Return the log-likelihood that is gained by giving a stretch the mass that it was seen to have."""
    expected = np.clip(chances, 1e-300, 1 - 2.0**-53) * total
    return special.rel_entr(seen, expected) + special.rel_entr(total - seen, total - expected)


def weight(ratio: float) -> str:
    """Say how a mass compares with what it should be."""
    if not 0 < ratio < 2:
        return f"has {ratio:.3g} times its mass" if ratio else "is empty"
    return f"is {percent(abs(ratio - 1))} too {'heavy' if ratio > 1 else 'light'}"


@functools.cache
def _runs(bins: int) -> tuple[Any, Any, Floats]:
    """Return overlapping runs of bins, and their numbers of tries. Every length weighs the same."""
    lengths = [base << power for power in range(17) for base in (1, 3) if base << power <= 0.75 * bins]
    starts = [np.arange(0, bins - length + 1, max(length // 4, 1)) for length in lengths]
    sizes = [start.size for start in starts]
    first = np.concatenate(starts)
    return first, first + np.repeat(lengths, sizes), np.repeat(np.array(sizes) * float(len(lengths)), sizes)


def oddest(seen: Floats, chances: Floats, total: float, tries: Floats) -> tuple[int, float]:
    """Return which binomial count is the most surprising, and its p-value among them all."""
    rough = np.abs(np.sqrt(seen) - np.sqrt(chances * total))
    near = np.flatnonzero(rough >= min(0.5 * rough.max(), 2.0))
    best = int(near[np.argmax(gain(seen[near], chances[near], total) - np.log(tries[near]))])
    return best, pvalues.two_sided(seen[best], total, chances[best]) * tries[best]


def _sharpened(first: int, last: int, running: Floats, edges: Floats, total: float, least: float) -> tuple[int, int]:
    """Move a run's ends to where they explain the counts best. This changes its description, not its p-value."""
    for _ in range(2):
        chances = edges[last] - edges[:last]
        gains = gain(running[last] - running[:last], chances, total)
        gains[0] += FREE_END
        first = int(np.argmax(gains * (chances >= least)))

        chances = edges[first + 1 :] - edges[first]
        gains = gain(running[first + 1 :] - running[first], chances, total)
        gains[-1] += FREE_END
        last = first + 1 + int(np.argmax(gains * (chances >= least)))

    # Of two stretches that make up the whole, the smaller is the one to name. A sliver at an end does not count.
    end = edges.size - 1
    if edges[last] - edges[first] > 0.5:
        if edges[first] < 0.02 and last < end:
            return last, end
        if edges[last] > 0.98 and first > 0:
            return 0, first
    return first, last


def scan(counts: Floats, edges: Floats, total: float, least: float = 0.0) -> Run:
    """Return the oddest run of bins with a mass of `least` or more. `edges` holds the mass before each bin."""
    firsts, lasts, tries = _runs(counts.size)
    least = min(least, edges[-1] / 4)
    if least:
        wide = edges[lasts] - edges[firsts] >= least
        firsts, lasts, tries = firsts[wide], lasts[wide], tries[wide]
    running = np.append(0.0, np.cumsum(counts))
    best, p_value = oddest(running[lasts] - running[firsts], edges[lasts] - edges[firsts], total, tries)
    first, last = int(firsts[best]), int(lasts[best])
    if p_value < 1e-3:
        first, last = _sharpened(first, last, running, edges, total, least)
    chance = max(float(edges[last] - edges[first]), 1e-300)
    return Run(first, last, float(running[last] - running[first]), chance, p_value)
