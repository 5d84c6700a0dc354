"""The laws that a sound normal or uniform can have on an evenly spaced grid, and the choice among them.

They differ by half a step, or in two points at the ends, so the first values of a long stream may not tell them
apart though the whole stream does. The tests therefore use the law that has explained all values so far best.

Choosing by likelihood has a known price. On the samples where a law beats the true one, it gives each sample at least
as much probability as the truth does. So those samples raise an alarm no more often than if that law were true, and
the budget need only be divided among the laws.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.audits.laws.standard import NORMAL, Law
from fixedwalk.audits.nulls import Null, RoundedNull, StoredNull
from fixedwalk.audits.storage import EvenGrid, ValueSet

__all__ = ["GridNull", "NullSelection", "sound_nulls"]

#: For each direction of rounding, how many steps a point's cell reaches below the point.
_BELOW = {"to nearest": 0.5, "down": 0.0, "up": 1.0}
#: On a finer grid, no audit is long enough to tell one way of rounding from another.
_MOST_TOLD_APART = 2**40
#: Another law must be this many times likelier to replace the usual one.
_LOYALTY = 2.0


@dataclass(frozen=True)
class GridNull(StoredNull):
    """A law rounded in some `direction` to a grid, or else a uniform that gives the k of `points` equally often."""

    storage: EvenGrid
    direction: str = "to nearest"
    points: range | None = None

    def _span_cells(self, first: Floats, last: Floats) -> tuple[Floats, Floats]:
        """Return the cells of the points from k = `first` to `last`."""
        if self.points:
            low, high = (np.clip((k - self.points.start) / len(self.points), 0, 1) for k in (first, last + 1))
            return low, high - low
        if self.direction == "toward zero":
            low, high = self.storage.point(first - (first <= 0)), self.storage.point(last + (last >= 0))
        else:
            low, high = (self.storage.point(k - _BELOW[self.direction]) for k in (first, last + 1))
        return self._centred_cells((low + high) / 2, high - low)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        if self.points and not self.storage.kept_in:
            # A stray value may lie past the points.
            ranks = np.clip(self.storage.nearest(x) - self.points.start, 0, len(self.points) - 1)
            return ranks / len(self.points), np.full(x.size, 1 / len(self.points))
        return self._span_cells(*self.storage.span(x))

    def keys(self, x: Floats) -> Floats:
        return super().keys(x if self.storage.kept_in else self.storage.rounded(x))

    @property
    def typical_values(self) -> Floats:
        x = self.law.middles
        return self.storage.rounded(
            self.storage.point(self.points.start + np.floor(x * len(self.points))) if self.points else x
        )

    @property
    def word_bits(self) -> int:
        count = len(self.points or ())
        return count.bit_length() - 1 if count.bit_count() == 1 and not self.storage.kept_in else 0

    def log_likelihood(self, first: Floats, last: Floats, counts: Any) -> float:
        """Return that of these counts of spans. Masses are in steps, so that small differences survive the sum."""
        return float(counts @ np.log(np.maximum(self._span_cells(first, last)[1] * self.storage.divisions, 1e-30)))


def _uniform_nulls(law: Law, grid: EvenGrid) -> list[GridNull]:
    """A uniform may give its points equally often, with or without the ends if they start at 0, or be rounded."""
    divisions, offset = grid.divisions, grid.offset
    # Arithmetic in float32 can put the point for 1 just past it.
    top = math.floor(divisions - offset + min(divisions * 2.0**-22, 0.25))
    if offset > 0:
        ranges = [range(min(top + 1, math.ceil(divisions)))]
    else:
        ranges = [range(top), range(top + 1), range(1, top + 1), range(1, top)]
    # Where nothing shows which it is, a source most likely has a power of two of points, as k / (2^b − 1) does.
    ranges.sort(key=lambda points: len(points).bit_count() > 1)
    equal = [GridNull(law, grid, points=points) for points in ranges if len(points) > 1]
    directions = ["to nearest", "down"] if offset <= 0 and divisions % 1 else ["to nearest"]
    return [*equal, *(GridNull(law, grid, direction) for direction in directions)]


def sound_nulls(law: Law, storage: ValueSet) -> Sequence[StoredNull]:
    """Return the laws that a sound source can have in `storage`, with the usual one first."""
    if not law.standard or not isinstance(storage, EvenGrid):
        return [RoundedNull(law, storage)]
    if law is NORMAL:
        directions = [*_BELOW] if storage.offset else [*_BELOW, "toward zero"]
        nulls = [GridNull(law, storage, direction) for direction in directions]
    else:
        nulls = _uniform_nulls(law, storage)
    return nulls if storage.divisions <= _MOST_TOLD_APART else nulls[:1]


def _sufficient_spans(grid: EvenGrid, x: Floats) -> tuple[Floats, Floats, Floats]:
    """Sum up some values as a few spans of points, and their counts.

    The laws differ in kind only near 0 and 1. Elsewhere the logarithms of their ratios are linear in k, to fourth
    order, so all the points on one side of 0 count as their mean does.
    """
    k = grid.nearest(x)
    special = (np.abs(k) <= 2) | (np.abs(k - grid.divisions) <= 3)
    values, counts = np.unique(x[special], return_counts=True)
    sides = [(k < 0) & ~special, (k > 0) & ~special]
    sizes = [np.count_nonzero(side) for side in sides]
    means = [np.einsum("i,i", k, side) / max(size, 1) for side, size in zip(sides, sizes, strict=True)]
    first, last = grid.span(values)
    return np.append(first, means), np.append(last, means), np.append(counts, sizes)


class NullSelection:
    """Follows which of some `sound_nulls` fits a stream best.

    `head` holds the stream's first values, which must not be passed to `add` again.
    """

    def __init__(self, nulls: Sequence[Null], head: Floats) -> None:
        self.likeliest = nulls[0]
        self._nulls = [null for null in nulls if isinstance(null, GridNull) and len(nulls) > 1]
        #: Each null's log-likelihood, less that of the usual one.
        self._gains = np.zeros(len(nulls))
        self._count = 0
        self.add(head)

    def add(self, x: Floats) -> None:
        """Take more values into account."""
        self._count += x.size
        if self._nulls:
            spans = _sufficient_spans(self._nulls[0].storage, x)
            self._gains += [null.log_likelihood(*spans) for null in self._nulls]
            self._gains -= self._gains[0]
            self.likeliest = self._nulls[self._gains.argmax() if self._gains.max() > math.log(_LOYALTY) else 0]

    @property
    def tries(self) -> float:
        """The factor that the choice costs each p-value. It fades with fewer values than steps, as the laws merge."""
        told_apart = min(self._count * self._nulls[0].step, 1.0) if self._nulls else 0.0
        return 1 + told_apart * (_LOYALTY + len(self._nulls) - 2)

    def evidence(self) -> Iterator[Finding]:
        """Test whether a normal is rounded to nearest. The p-value is Markov's bound on the likelihood ratio."""
        null = self.likeliest
        if isinstance(null, GridNull) and null.law is NORMAL and null.direction != "to nearest":
            change = {"down": "lowers the mean", "up": "raises the mean"}.get(
                null.direction, "doubles the mass at 0 and moves the other values inward"
            )
            message = f"the values are rounded {null.direction}, which {change} by {null.step / 2:.2g}"
            yield Finding("rounding", message, -self._gains.max(), null.step / 2).among(len(self._nulls) - 1)
