"""Runs every test over a stream, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fixedwalk.audits import dependence, structure
from fixedwalk.audits.findings import Finding, Floats, Ledger
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.planes import planes
from fixedwalk.audits.shape import Shape
from fixedwalk.audits.ties import count_ties, near_ties

__all__ = ["HEAD", "Battery"]

#: The first values of a stream, which choose the null and the tests' sizes.
HEAD = 1 << 20
#: Tests that sort work on windows of this many values: the first two, every eighth, and the last.
_WINDOW = 1 << 23
_PIECE = 1 << 17
#: Evidence this strong of a coarser resolution makes later tests look at fewer bits.
_CLEAR = 1e-4


class Battery:
    """All the statistical tests of one stream.

    Parameters
    ----------
    null : Null
        The hypothesis.
    head : ndarray
        The stream's first `HEAD` values, or all of it. They must still be passed to `add`.
    rng : Generator
        The audit's own randomness.
    """

    def __init__(self, null: Null, head: Floats, rng: np.random.Generator) -> None:
        self._null, self._rng = null, rng
        self.piece = _PIECE if head.size >= HEAD else -(-head.size // min(max(head.size // 500, 1), 16))
        self.shape = Shape(null, min(head.size.bit_length() - 2, 16))
        self.correlations = dependence.Correlations(self.piece)
        commonest = np.unique(head[:4096], return_counts=True)[1].max() / min(head.size, 4096)
        self._repeats = dependence.Repeats(min(null.sure_bits, -math.log2(commonest)) or 0.5)
        self._ledger = Ledger()
        size = _WINDOW if head.size >= HEAD else head.size
        self._x, self._u = np.empty(size), np.empty(size)
        self.count = self._filled = 0

    def add(self, x: Floats) -> Floats:
        """Take at most `piece` more values, and return their uniforms."""
        if self._filled + x.size > self._x.size:
            index = (self.count - 1) // _WINDOW
            if index < 2 or index % 8 == 0:
                self._ledger.enter(self._placed(whole=False))
            self._filled = 0
        u = self._null.uniforms(x, self._rng)
        self.shape.add(x, u)
        self.correlations.add(u)
        self._repeats.add(self._null.keys(x))
        span = slice(self._filled, self._filled + x.size)
        self._x[span], self._u[span] = x, u
        self._filled += x.size
        self.count += x.size
        return u

    def finish(self) -> list[Finding]:
        """Return each test's strongest evidence, with p-values that share one budget."""
        if self._filled >= 50:
            self._ledger.enter(self._placed(whole=self._filled == self.count))
        self._x = self._u = np.empty(0)
        for test in (self.shape, self.correlations, self._repeats):
            self._ledger.enter(test.evidence())
        return self._ledger.corrected()

    def _placed(self, whole: bool) -> Iterator[Finding]:
        for finding in self._window(self._x[: self._filled], self._u[: self._filled]):
            from_start = whole or self._filled == self.count
            yield finding if from_start else finding.within(self.count - self._filled, self.count)

    def _window(self, x: Floats, u: Floats) -> Iterator[Finding]:
        null = self._null
        ties = count_ties(null, x, self._rng)
        yield from ties.evidence(x)
        bits, excess = null.sure_bits, 1.0
        if ties.p_many < _CLEAR:
            bits, excess = min(bits, max(int(ties.bits) - 2, 1)), 2 * ties.excess
        elif bits >= 50:
            yield (spacings := structure.spacings(u))
            bits = bits if spacings.p_value > _CLEAR else int(spacings.size) - 4
        yield from near_ties(null, x, excess)
        yield from dependence.far_correlations(u[:HEAD])
        yield from dependence.batches(u)
        yield from dependence.after_extremes(u)
        yield from structure.tuples(u, "values")
        yield from structure.birthdays(u, bits, "values")
        yield from structure.recurrences(u, "values")
        yield from planes(u, bits, "values")
        if null.law == "normal":
            polar, disc = structure.polar_views(u[: 2 * HEAD])
            name = "radii and angles of pairs"
            yield from structure.tuples(polar, name, (2, 4))
            yield from structure.birthdays(polar, bits - 2, name, (2, 4))
            yield from structure.birthdays(disc, bits - 2, "coordinates of pairs in the unit disc", (2,))
            yield from structure.recurrences(polar, name)
            yield from planes(polar, bits - 2, name)
