"""Runs every test over a stream, in bounded memory, under one false-alarm budget.

A test is a function that yields a `Finding` for each of its tries, with a p-value that is valid on its own. To add one,
give it a row in `TESTS` and call it in `Battery._window_tests`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fixedwalk.audits import dependence, structure
from fixedwalk.audits.bits import BitTests, IntegerWords
from fixedwalk.audits.findings import Finding, Floats
from fixedwalk.audits.grid_nulls import NullSelection
from fixedwalk.audits.laws.discrete import Discrete, Tabled
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.planes import planes
from fixedwalk.audits.repeats import Repeats
from fixedwalk.audits.shape import Shape
from fixedwalk.audits.ties import Ties, near_ties
from fixedwalk.audits.timeline import LOCAL_ODDS

__all__ = ["HEAD", "TESTS", "Battery", "FalseAlarmBudget"]

#: Each test's kind, and its weight in the budget. Of two mechanisms, the one that comes first here is reported first.
TESTS = {
    "atom": ("impossible", 2),
    "stuck-bit": ("shape", 0.25),
    "biased-bit": ("shape", 2),
    "reach": ("shape", 6),
    "tail": ("shape", 6),
    "mean": ("shape", 9),
    "variance": ("shape", 12),
    "moments": ("shape", 5),
    "interval": ("shape", 10),
    "histogram": ("shape", 6),
    "change": ("shape", 7),
    "rounding": ("resolution", 1),
    "ties": ("resolution", 3),
    "spacings": ("resolution", 1),
    "inputs": ("resolution", 1),
    "planes": ("dependence", 1),
    "alternating-bit": ("dependence", 1),
    "repeats": ("dependence", 1),
    "recurrence": ("dependence", 2),
    "related-bits": ("dependence", 0.25),
    "linear-bit": ("dependence", 0.25),
    "few-ties": ("dependence", 3),
    "evenness": ("dependence", 1),
    "near-ties": ("dependence", 3),
    "correlation": ("dependence", 8),
    "far-correlation": ("dependence", 2),
    "period": ("dependence", 2),
    "position": ("dependence", 1),
    "batches": ("dependence", 2),
    "tuples": ("dependence", 3),
    "after-extremes": ("dependence", 1),
    "birthday": ("dependence", 3),
}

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


class FalseAlarmBudget:
    """Keeps each test's strongest evidence, and divides the test's weight among its tries: Bonferroni's correction."""

    def __init__(self) -> None:
        self._tries: Counter[str] = Counter()
        self._best: dict[str, Finding] = {}
        self._at_start: dict[str, float] = {}

    def enter(self, evidence: Iterable[Finding], start: int = 0, stop: int = 0) -> None:
        """Record tries on the values from `start` up to `stop`. Those are named if the stream's start shows nothing."""
        for finding in evidence:
            test = finding.test
            self._tries[test] += 1
            at_start = self._at_start.get(test, 0.0)
            if not start:
                self._at_start[test] = min(at_start, finding.log_p)
            if test not in self._best or finding.log_p < self._best[test].log_p:
                local = start and at_start > math.log(1e-3) and at_start - finding.log_p > LOCAL_ODDS
                self._best[test] = finding.within(start, stop) if local else finding

    def corrected(self) -> list[Finding]:
        """Return one finding a test. A sound source has any p-value below α with chance at most α."""
        total = sum(weight for _, weight in TESTS.values())
        return [
            replace(self._best[test], kind=kind).among(self._tries[test] * total / weight)
            for test, (kind, weight) in TESTS.items()
            if test in self._best
        ]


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
    yield from planes(structure.polar_views(u[1:4097])[0], bits - 2, name)


class Battery:
    """All the statistical tests of one stream.

    Parameters
    ----------
    nulls : sequence of Null
        The laws that a sound source can have, with the usual one first.
    head : ndarray
        The stream's first `HEAD` values, or all of it. They must still be passed to `add`.
    rng : Generator
        The audit's own randomness.
    words : IntegerWords, optional
        For integers, how to get their bits. Other values are tested through the leading bits of their uniforms.
    """

    def __init__(self, nulls: Sequence[Null], head: Floats, rng: np.random.Generator, words: IntegerWords | None):
        self.selection = NullSelection(nulls, head)
        null = self.selection.likeliest
        self._head_size = head.size
        self._rng = rng
        #: How many values are tallied at a time. A short stream is cut into up to 16 pieces of 500 or more.
        self.piece = _PIECE if head.size >= HEAD else math.ceil(head.size / min(max(head.size // 500, 1), 16))
        self.shape = Shape(null, min(max(head.size.bit_length() - 2, 6), 16))
        self.correlations = dependence.Correlations(self.piece)
        self._repeats = Repeats(null, head)
        self._words = words
        self._bits = BitTests(words.width if words else null.word_bits or _LEADING_BITS)
        self._low_bits = BitTests(null.law.fair_low_bits if isinstance(null.law, Discrete) else 0)
        self._budget = FalseAlarmBudget()
        #: The fewest leading bits that any window has shown to be real.
        self._real_bits = null.clear_bits
        #: The most bits that any window's ties have confirmed.
        self.confirmed_bits = 0.0
        self._x, self._u = np.empty((2, _WINDOW if head.size >= HEAD else head.size))
        #: How many values the current window holds, and how many the one before held if it was not tested.
        self._filled = self._untested = 0
        self._windows = self._count = 0

    def add(self, x: Floats, stored: Any) -> Floats:
        """Take at most `piece` more values, also as they were `stored`, and return their uniforms."""
        if self._filled + x.size > self._x.size:
            self._untested = self._filled if self._windows % 16 else 0
            if not self._untested:
                self._test(0, self._filled, self._count)
            self._filled = 0
            self._windows += 1
        if self._count >= self._head_size:
            self.selection.add(x)
        null = self.selection.likeliest
        u = null.uniforms(x, self._rng)
        self.shape.add(x, u)
        self.correlations.add(u)
        self._repeats.add(null.keys(x))

        # Past the start, only every sixteenth piece gets every test of bits.
        closely = self._count < 4 * HEAD or self._count // self.piece % 16 == 0
        if self._words:
            self._bits.add(self._words.of(stored), closely=closely)
        elif closely:
            self._bits.add(u * 2.0**self._bits.width)
        if self._low_bits.width and self._count < HEAD:
            self._low_bits.add(x[np.abs(x) < _LARGEST_COUNT].astype(np.int64))

        span = slice(self._filled, self._filled + x.size)
        self._x[span], self._u[span] = x, u
        self._filled += x.size
        self._count += x.size
        return u

    def finish(self) -> list[Finding]:
        """Return each test's strongest evidence, with p-values that share one budget."""
        last = _WINDOW // 2 if self._untested else _WINDOW
        self._test(max(self._filled - last, 0), self._filled, self._count)
        if self._filled < 2 * HEAD:
            # The end of the window before is still in place.
            self._test(max(self._untested - 2 * HEAD, self._filled), self._untested, self._count - self._filled)
        del self._x, self._u

        for tallies in (self.shape, self.correlations, self._repeats, self.selection):
            self._budget.enter(tallies.evidence())
        self._budget.enter(self._bit_tests())
        return [finding.among(self.selection.tries) for finding in self._budget.corrected()]

    def _bit_tests(self) -> Iterator[Finding]:
        yield from self._low_bits.of_integers(0)
        if self._words:
            yield from self._bits.of_integers(self._words.lost)
            return
        width = self._bits.width
        lowest = max(width - self._real_bits, 0)
        whose = f"the leading {width} bits of the values' ideal CDF"
        if width > _LEADING_BITS or self.selection.likeliest.word_bits:
            whose = f"the {width}-bit integers behind the values"
        yield from self._bits.of_floats(lowest, range(max(lowest, _ROUNDED_BITS), width - _LEADING_BITS), whose)

    def _test(self, first: int, last: int, stop: int) -> None:
        """Test a slice of the window that ends at value `stop` of the stream."""
        if last - first >= 50:
            self._budget.enter(self._window_tests(self._x[first:last], self._u[first:last]), stop - last + first, stop)

    def _resolution_tests(self, x: Floats, u: Floats) -> Iterator[Finding]:
        """Test how fine the values are, and lower `_real_bits` if they are coarser than the null."""
        null = self.selection.likeliest
        # The counts of a tabled law's values show every fault that its ties could.
        tabled = isinstance(null.law, Tabled)
        ties = Ties(null, x[: HEAD // 4] if tabled else x, self._rng)
        self.confirmed_bits = max(self.confirmed_bits, ties.confirmed_bits)
        excess = null.tie_tolerance if null.tie_tolerance > 2 else 1.0
        if not tabled:
            yield from ties.evidence()
        if ties.are_many and not tabled:
            self._real_bits = min(self._real_bits, max(int(ties.bits) - 2, 1))
            excess = 2 * ties.excess
            self.shape.grain = max(self.shape.grain, 2.0**-ties.bits)
        elif null.clear_bits >= 50:
            spacings = structure.spacings(u)
            yield spacings
            if spacings.p_value <= _CLEAR:
                self._real_bits = min(self._real_bits, int(spacings.size) - 4)
        yield from near_ties(null, x, excess)

    def _window_tests(self, x: Floats, u: Floats) -> Iterator[Finding]:
        """Test a window's values and their uniforms."""
        yield from self._resolution_tests(x, u)
        bits = self._real_bits
        ranks = dependence.ranks_of(u)
        yield from dependence.positions(ranks)
        yield from dependence.batches(ranks)
        del ranks
        yield from dependence.far_correlations(u[:HEAD], self.correlations.lags + 1)
        yield from dependence.after_extremes(u)
        yield from structure.tuples(u, "values")
        yield from structure.birthdays(u, bits, "values")
        yield from structure.recurrences(u, "values")
        yield from planes(u, bits, "values")
        if self.selection.likeliest.law.gaussian:
            yield from _normal_pairs(u, bits)
