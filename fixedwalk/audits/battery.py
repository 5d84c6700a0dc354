"""Runs every test over a stream, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fixedwalk.audits import dependence, structure
from fixedwalk.audits.bits import Bits, Words
from fixedwalk.audits.findings import Finding, Floats, Ledger
from fixedwalk.audits.lattices import is_whole_lattice
from fixedwalk.audits.laws.discrete import Discrete, Tabled
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.locality import WindowEvidence
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.planes import planes
from fixedwalk.audits.repeats import Repeats, least_bits
from fixedwalk.audits.rivals import Rivals
from fixedwalk.audits.shape import Shape
from fixedwalk.audits.ties import count_ties, near_ties

__all__ = ["HEAD", "Battery"]

#: The first values of a stream, which choose the null and the tests' sizes.
HEAD = 1 << 20
#: Tests that sort work on every sixteenth window of this many values, and on the end of the stream.
_WINDOW = 1 << 23
_PIECE = 1 << 16
#: Evidence this strong of a coarser resolution makes later tests look at fewer bits.
_CLEAR = 1e-4
#: Of the integer behind a float, the lowest bits bear the marks of sound arithmetic, and the highest are its shape.
_ROUNDED_BITS, _LEADING_BITS = 4, 8
#: A sampler that works in float64 cannot be held to the low bits of an integer much larger than this.
_LARGEST_COUNT = 2.0**44


def _bits_of_uniforms(null: Null) -> Bits:
    if is_whole_lattice(null):
        width = null.points.bit_length() - 1
        return Bits(width, f"of the {width}-bit integers behind the values, ", integers=False)
    scale = "" if null.law is UNIFORM else "' ideal CDF"
    return Bits(_LEADING_BITS, f"of the leading {_LEADING_BITS} bits of the values{scale}, ", integers=False)


def _piece_size(head_size: int) -> int:
    """Return how many values are tallied at a time. A short stream is cut into up to 16 pieces of 500 or more."""
    if head_size >= HEAD:
        return _PIECE
    pieces = min(max(head_size // 500, 1), 16)
    return -(-head_size // pieces)


def _normal_pairs(u: Floats, bits: int) -> Iterator[Finding]:
    """Test the uniforms from which pairs of normals may have been made. The values have `bits` real bits."""
    polar, disc = structure.polar_views(u[: 2 * HEAD])
    if bits >= 50:
        for name, view in (("radii", polar[::2]), ("angles", polar[1::2]), ("disc coordinates", disc)):
            inputs = structure.input_bits(view, f"{name} of pairs")
            yield inputs
            if inputs.p_value < _CLEAR:
                bits = min(bits, int(inputs.size))

    name = "radii and angles of pairs"
    yield from structure.tuples(polar, name, (2, 4))
    yield from structure.birthdays(polar, bits - 2, name, (2, 4))
    yield from structure.birthdays(disc, bits - 2, "disc coordinates of pairs", (2,))
    yield from structure.recurrences(polar, name)
    yield from planes(polar, bits - 2, name)
    # A stream may start in the middle of a pair.
    shifted, _ = structure.polar_views(u[1:4097])
    yield from planes(shifted, bits - 2, name)


class Battery:
    """All the statistical tests of one stream.

    Parameters
    ----------
    nulls : sequence of Null
        The hypothesis, or the rivals for it on one lattice.
    head : ndarray
        The stream's first `HEAD` values, or all of it. They must still be passed to `add`.
    rng : Generator
        The audit's own randomness.
    words : Words, optional
        For integers, how to get their bits. Other values are tested through the leading bits of their uniforms.
    """

    def __init__(
        self, nulls: Sequence[Null], head: Floats, rng: np.random.Generator, words: Words | None = None
    ) -> None:
        self._rivals = Rivals(nulls, head)
        self._head_size = head.size
        self._rng = rng
        null = self.null
        self.piece = _piece_size(head.size)
        self.shape = Shape(null, min(head.size.bit_length() - 2, 16))
        self.correlations = dependence.Correlations(self.piece)
        self._repeats = Repeats(least_bits(null, head))
        self._words = words
        self._bits = Bits(words.width) if words else _bits_of_uniforms(null)
        self._low_bits = Bits(null.law.fair_low_bits if isinstance(null.law, Discrete) else 0)
        #: The fewest leading bits that any window has shown to be real.
        self._real_bits = null.clear_bits
        #: The most bits that any window's ties have confirmed.
        self.confirmed_bits = 0.0
        self._window_evidence = WindowEvidence()
        size = _WINDOW if head.size >= HEAD else head.size
        self._x, self._u = np.empty(size), np.empty(size)
        #: How many values the current window holds, and how many the one before held if it was not tested.
        self._filled = self._untested = 0
        self._windows = 0
        self.count = 0

    @property
    def null(self) -> Null:
        """The hypothesis that fits the values so far best."""
        return self._rivals.leader

    def add(self, x: Floats, stored: Any = None) -> Floats:
        """Take at most `piece` more values, and return their uniforms. Integers also come as they were `stored`."""
        if self._filled + x.size > self._x.size:
            self._next_window()
        if self.count >= self._head_size:
            self._rivals.add(x)
        u = self.null.uniforms(x, self._rng)
        self.shape.add(x, u)
        self.correlations.add(u)
        self._repeats.add(self.null.keys(x))
        self._add_bits(x, u, stored)

        span = slice(self._filled, self._filled + x.size)
        self._x[span], self._u[span] = x, u
        self._filled += x.size
        self.count += x.size
        return u

    def _next_window(self) -> None:
        if self._windows % 16 == 0:
            self._test(0, self._filled, self.count)
            self._untested = 0
        else:
            self._untested = self._filled
        self._filled = 0
        self._windows += 1

    def _add_bits(self, x: Floats, u: Floats, stored: Any) -> None:
        close = self._bits.next_is_close()
        if self._words:
            self._bits.add(self._words.of(stored), close)
        elif close:
            self._bits.add((u * 2.0**self._bits.width).astype(np.int64).view(np.uint64), close)
        if self._low_bits.width and self.count < HEAD:
            self._low_bits.add(x[np.abs(x) < _LARGEST_COUNT].astype(np.int64).view(np.uint64), close=True)

    def finish(self) -> list[Finding]:
        """Return each test's strongest evidence, with p-values that share one budget."""
        last = _WINDOW // 2 if self._untested else _WINDOW
        self._test(max(self._filled - last, 0), self._filled, self.count)
        if self._filled < 2 * HEAD:
            # The end of the window before is still in place.
            self._test(max(self._untested - 2 * HEAD, self._filled), self._untested, self.count - self._filled)
        self._x = self._u = np.empty(0)

        ledger = Ledger()
        ledger.enter(self._window_evidence.findings())
        ledger.enter(self.shape.evidence())
        ledger.enter(self.shape.evidence_of_parts(), account="change")
        ledger.enter(self.correlations.evidence(), account="correlation")
        ledger.enter(self._repeats.evidence())
        ledger.enter(self._bit_evidence())
        ledger.enter(self._low_bits.evidence(range(self._low_bits.width), range(self._low_bits.width)))
        ledger.enter(self._rivals.evidence())
        return [finding.among(self._rivals.tries) for finding in ledger.corrected()]

    def _bit_evidence(self) -> Iterator[Finding]:
        width = self._bits.width
        if self._words:
            places = range(self._words.lost, width)
            return self._bits.evidence(places, places)
        lowest = max(width - self._real_bits, 0)
        return self._bits.evidence(range(lowest, width), range(max(lowest, _ROUNDED_BITS), width - _LEADING_BITS))

    def _resolution(self, x: Floats, u: Floats) -> Iterator[Finding]:
        """Test how fine the values are, and lower `_real_bits` if they are coarser than the null."""
        null = self.null
        bits = null.clear_bits
        excess = 1.0 if null.law.standard else null.tie_tolerance
        # The counts of a tabled law's values show every fault that its ties could.
        tabled = isinstance(null.law, Tabled)
        ties = count_ties(null, x[: HEAD // 4] if tabled else x, self._rng)
        self.confirmed_bits = max(self.confirmed_bits, ties.confirmed_bits)
        if tabled:
            excess = 1.0
        else:
            yield from ties.evidence(x)
            if ties.p_many < _CLEAR:
                bits = min(bits, max(int(ties.bits) - 2, 1))
                excess = 2 * ties.excess
                self.shape.grain = max(self.shape.grain, 2.0**-ties.bits)
            elif bits >= 50:
                spacings = structure.spacings(u)
                yield spacings
                if spacings.p_value <= _CLEAR:
                    bits = int(spacings.size) - 4
        yield from near_ties(null, x, excess)
        self._real_bits = min(self._real_bits, bits)

    def _test(self, first: int, last: int, stop: int) -> None:
        """Test a slice of the window that ends at value `stop` of the stream."""
        if last - first >= 50:
            evidence = self._window(self._x[first:last], self._u[first:last])
            self._window_evidence.add(stop - (last - first), stop, evidence)

    def _window(self, x: Floats, u: Floats) -> Iterator[Finding]:
        yield from self._resolution(x, u)
        bits = self._real_bits
        yield from dependence.far_correlations(u[:HEAD], self.correlations.lags + 1)
        yield from dependence.positions(u)
        yield from dependence.batches(u)
        yield from dependence.after_extremes(u)
        yield from structure.tuples(u, "values")
        yield from structure.birthdays(u, bits, "values")
        yield from structure.recurrences(u, "values")
        yield from planes(u, bits, "values")
        if self.null.law.gaussian:
            yield from _normal_pairs(u, bits)
