"""Patterns from each stream to the next, as when consecutive seeds give related states.

Each term below holds one stream more than the term before it, so under the null the terms are independent and uniform
on a circle, at each position and across positions.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.streams.bundle import Bundle
from fixedwalk.audits.streams.result import StreamFinding

__all__ = ["STRONG", "seed_patterns"]

#: A pattern that holds this nearly is no echo of a wrong shape.
STRONG = 0.9
_LEADING = 256


class _Pattern(NamedTuple):
    """Terms that a pattern keeps constant, how finely they are known, and the words for it when firm and when faint."""

    terms: Floats
    firmly: str
    faintly: str
    grain: float = 0.0


def _patterns(u: Floats) -> list[_Pattern]:
    """Return the patterns, the plainest first."""
    onward = "mod 1, from each stream to the next"
    between = "midway, mod 1, between those of the streams on either side"
    patterns = [
        _Pattern(u, "is nearly the same in every stream", "is alike across the streams"),
        _Pattern(np.diff(u, axis=0), f"moves by the same step, {onward}", f"tends to move by one step, {onward}"),
        _Pattern(np.diff(u, 2, axis=0), f"lies {between}", f"tends to lie {between}"),
    ]
    # Seeds 2k and 2k + 1 differ in one bit, which a generator that is linear over GF(2) carries along.
    leading = (u * _LEADING).astype(np.intp)
    differences = leading[1:] ^ leading[:-1]
    bits = "in the same bits within each two streams in a row"
    for pairs in (differences[::2], differences[1::2]):
        patterns.append(
            _Pattern((pairs[1:] ^ pairs[:-1]) / _LEADING, f"differs {bits}", f"tends to differ {bits}", 1 / _LEADING)
        )
    return patterns


def _gathering(terms: Floats, turns: Any, grain: float) -> tuple[Any, Any]:
    """Return, for each column, how nearly the terms agree on a circle, from 0 to 1, and the p-value of that.

    `turns` holds the terms as points of the unit circle.
    """
    count = len(terms)
    lengths = np.abs(turns.sum(axis=0))
    by_walk = np.array([pvalues.circle_walk(length, count / 2) for length in lengths.tolist()])
    # A few terms can only be telling by lying very close: within an arc w with chance at most n·w^(n−1).
    ordered = np.sort(terms % 1, axis=0)
    arcs = 1 - np.diff(ordered, axis=0, append=ordered[:1] + 1).max(axis=0) + grain + 2.0**-40
    by_arc = count * np.minimum(arcs, 1) ** (count - 1)
    return lengths / count, 2 * np.minimum(by_walk, by_arc)


def _judged(pattern: _Pattern, level: float, tries: int, scale: str) -> Iterator[StreamFinding]:
    """Test a pattern at each position, and at all of them together."""
    positions = pattern.terms.shape[1]
    turns = np.exp(2j * np.pi * pattern.terms)
    each = _gathering(pattern.terms, turns, pattern.grain)
    together = _gathering(pattern.terms.reshape(-1, 1), turns.reshape(-1, 1), pattern.grain)
    strengths, p_values = map(np.concatenate, zip(each, together, strict=True))
    # Half of the budget goes to all positions together, and of the rest the first positions get the most.
    order = np.arange(1.0, positions + 1)
    p_values *= tries / np.append(0.25 / (order * (order + 1)) + 0.25 / positions, 0.5)
    shown = np.flatnonzero(p_values <= level)
    if not shown.size:
        return

    firm = shown[strengths[shown] >= STRONG]
    best = int(firm[0] if firm.size else p_values.argmin())
    which = f"value {best + 1}"
    also = ""
    if best == positions or (positions in firm and positions > 1):
        which = "each value"
    elif (others := np.count_nonzero(shown < positions) - 1) > 0:
        also = f"; {others} more of the first {positions} values show it too"
    how = pattern.firmly if firm.size else pattern.faintly
    message = f"{which} {how}{scale} (strength {strengths[best]:.2g} of 1){also}"
    yield StreamFinding("seed-pattern", message, float(p_values[best]), float(strengths[best]))


def seed_patterns(bundle: Bundle, streams: Any, level: float) -> list[StreamFinding]:
    """Return the plainest pattern that holds firmly at some of the first positions, or else the clearest."""
    patterns = [pattern for pattern in _patterns(bundle.early[streams]) if pattern.terms.size]
    scale = bundle.scale_words
    found = [finding for pattern in patterns for finding in _judged(pattern, level, len(patterns), scale)]
    firm = [finding for finding in found if finding.size >= STRONG]
    return (firm or sorted(found, key=lambda finding: finding.p_value))[:1]
