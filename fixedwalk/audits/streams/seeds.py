"""Patterns from each stream to the next, as when consecutive seeds give related states.

Each term below holds one stream more than the term before it, so under the null the terms are independent and uniform
on a circle, at each position and across positions.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.streams.bundle import StreamBundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["seed_patterns"]

#: A pattern that holds this nearly is no echo of a wrong shape.
_STRONG = 0.9
_LEADING = 256


def _patterns(u: Floats) -> Iterator[tuple[Floats, float, str, str]]:
    """Yield terms that a pattern keeps constant, how finely they are known, and its words when firm and when faint."""
    onward = "mod 1, from each stream to the next"
    between = "midway, mod 1, between those of the streams on either side"
    bits = "in the same bits within each two streams in a row"
    yield u, 2.0**-40, "is nearly the same in every stream", "is alike across the streams"
    yield np.diff(u, axis=0), 2.0**-40, f"moves by the same step, {onward}", f"tends to move by one step, {onward}"
    yield np.diff(u, 2, axis=0), 2.0**-40, f"lies {between}", f"tends to lie {between}"
    # Seeds 2k and 2k + 1 differ in one bit, which a generator that is linear over GF(2) carries along.
    leading = (u * _LEADING).astype(np.intp)
    differences = leading[1:] ^ leading[:-1]
    for pairs in (differences[::2], differences[1::2]):
        yield (pairs[1:] ^ pairs[:-1]) / _LEADING, 1 / _LEADING, f"differs {bits}", f"tends to differ {bits}"


def _concentration(terms: Floats, grain: float) -> Floats:
    """Return, for each column, how nearly the terms agree on a circle, from 0 to 1, and the log p-value of that."""
    count = len(terms)
    lengths = np.abs(np.exp(2j * np.pi * terms).sum(axis=0))
    # A few terms can only be telling by lying very close: within an arc w with chance at most n·w^(n−1).
    ordered = np.sort(terms % 1, axis=0)
    arcs = 1 - np.diff(ordered, axis=0, append=ordered[:1] + 1).max(axis=0) + grain
    by_arc = np.log(count) + (count - 1) * np.log(arcs)
    return np.array([lengths / count, np.log(2) + np.minimum(pvalues.circle_walk(lengths, count / 2), by_arc)])


def seed_patterns(bundle: StreamBundle, streams: Any) -> Iterator[StreamFinding]:
    """Test each pattern, the plainest first, at each of the first positions and at all of them together."""
    patterns = [pattern for pattern in _patterns(bundle.early[streams]) if pattern[0].size]
    positions = np.arange(1.0, bundle.early.shape[1] + 1)
    # Half of the budget goes to all positions together, and of the rest the first positions get the most.
    weights = np.append(0.5, 0.25 / (positions * (positions + 1)) + 0.25 / positions.size) / len(patterns)
    for terms, grain, firmly, faintly in patterns:
        strengths, log_p = np.hstack([_concentration(terms.reshape(-1, 1), grain), _concentration(terms, grain)])
        log_p -= np.log(weights)
        for place in np.flatnonzero(log_p < 0):
            firm = bool(strengths[place] >= _STRONG)
            which = f"value {place}" if place else "each value"
            message = (
                f"{which} {firmly if firm else faintly}{bundle.scale_words} (strength {strengths[place]:.2g} of 1)"
            )
            yield StreamFinding("seed-pattern", message, log_p[place], float(strengths[place]), mechanism=firm)
