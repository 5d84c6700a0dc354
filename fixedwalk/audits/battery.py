"""Runs every test over a stream, in bounded memory, under one false-alarm budget.

A test is a function that yields a `Finding` for each of its tries, with a p-value that is valid on its own. To add one,
give it a row in `TESTS` and call it in `Battery._window_tests`.
"""

from __future__ import annotations

import copy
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
from fixedwalk.audits.laws.discrete import Tabled
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.planes import planes
from fixedwalk.audits.recurrences import recurrences
from fixedwalk.audits.repeats import Repeats
from fixedwalk.audits.shape import Shape
from fixedwalk.audits.ties import Ties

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
    "related-bits": ("dependence", 0.25),
    "linear-bit": ("dependence", 0.25),
    "dense-linear-bit": ("harmless", 0.05),
    "recurrence": ("dependence", 2),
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
_PIECE = 1 << 16
#: A test sorts about 1/64 of the values so far, and at least this many. That number is its `effort`.
_LEAST_EFFORT = 1 << 17
#: The window holds the last values: 32 times the effort, and at most this many. When full, it drops a quarter.
_LARGEST_WINDOW = 1 << 23
#: Of the integer behind a float, the lowest bits bear the marks of sound arithmetic, and the highest are its shape.
_ROUNDED_BITS, _LEADING_BITS = 4, 8
#: A dense recurrence is a flaw up to these orders. Floats are used as numbers, so less is asked of their bits.
_SHORT_IN_INTEGERS, _SHORT_IN_FLOATS = 1024, 128
#: A sampler that works in float64 cannot be held to the low bits of an integer much larger than this.
_LARGEST_COUNT = 2.0**44


class FalseAlarmBudget:
    """Keeps each test's strongest evidence, and divides the test's weight among its tries: Bonferroni's correction."""

    def __init__(self) -> None:
        self._tries: Counter[str] = Counter()
        self._best: dict[str, Finding] = {}

    def enter(self, evidence: Iterable[Finding]) -> None:
        """Record some tries."""
        for finding in evidence:
            self._tries[finding.test] += 1
            self._best[finding.test] = min(self._best.get(finding.test, finding), finding, key=lambda each: each.log_p)

    def corrected(self) -> list[Finding]:
        """Return one finding a test. A sound source has any p-value below α with chance at most α."""
        total = sum(weight for _, weight in TESTS.values())
        return [
            replace(self._best[test], kind=kind).among(self._tries[test] * total / weight)
            for test, (kind, weight) in TESTS.items()
            if test in self._best
        ]


def _tuple_tests(u: Floats, name: str, dimensions: tuple[int, ...], bits: int, effort: int) -> Iterator[Finding]:
    """Test uniforms that have `bits` real bits."""
    yield from structure.tuples(u[-8 * effort :], name, dimensions)
    yield from structure.birthdays(u, name, dimensions, bits, effort)
    yield from recurrences(u, name, min(effort // 16, 1 << 16))
    yield from planes(u, bits, name)


def _normal_pairs(u: Floats, bits: int, effort: int) -> Iterator[Finding]:
    """Test the uniforms from which pairs of normals may have been made."""
    u = u[max(u.size // 2 - min(4 * effort, HEAD), 0) * 2 :]
    polar, disc = structure.polar_views(u)
    for name, view in (
        (("radii", polar[::2]), ("angles", polar[1::2]), ("disc coordinates", disc)) if bits >= 50 else ()
    ):
        inputs = structure.input_bits(view, name, effort // 2)
        yield inputs
        if inputs.p_value < structure.CLEAR:
            bits = min(bits, int(inputs.size))

    name = "radii and angles of pairs"
    yield from _tuple_tests(polar, name, (2, 4), bits - 2, effort)
    yield from structure.birthdays(disc, "disc coordinates of pairs", (2,), bits - 2, effort)
    # A stream may start in the middle of a pair.
    yield from planes(structure.polar_views(u[1:4097])[0], bits - 2, name)


class Battery:
    """All the statistical tests of one stream. Some tally every value, and the others see a window of the last ones.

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
    thorough : bool
        Whether to give every window the greatest effort, as confirming many bits takes.
    """

    def __init__(
        self, nulls: Sequence[Null], head: Floats, rng: np.random.Generator, words: IntegerWords | None, thorough: bool
    ) -> None:
        self.selection = NullSelection(nulls, head)
        null = self.selection.likeliest
        self._head_size = head.size
        self._rng = rng
        #: How many values are tallied at a time. A short stream is cut into up to 16 pieces of 500 or more.
        self.piece = _PIECE if head.size >= HEAD else math.ceil(head.size / np.clip(head.size // 500, 1, 16))
        self.shape = Shape(null, min(max(head.size.bit_length() - 2, 6), 16))
        self.correlations = dependence.Correlations(self.piece)
        self._repeats = Repeats(null, head)
        self._words = words
        self._bits = BitTests(words.width if words else null.word_bits or _LEADING_BITS)
        self._low_bits = BitTests(null.law.fair_low_bits)
        self._budget = FalseAlarmBudget()
        #: The fewest leading bits that any window has shown to be real.
        self._real_bits = null.clear_bits
        #: The most bits that any window's ties have confirmed.
        self.confirmed_bits = 0.0
        self._effort = _LARGEST_WINDOW // 2 if thorough else _LEAST_EFFORT
        #: The last values and their uniforms. Memory that is never filled costs nothing.
        self._window = np.empty((2, _LARGEST_WINDOW))
        self._count = self._filled = 0

    def add(self, x: Floats, stored: Any) -> Floats:
        """Take at most `piece` more values, also as they were `stored`, and return their uniforms."""
        if self._count >= self._head_size:
            self.selection.add(x)
        null = self.selection.likeliest
        u = null.uniforms(x, self._rng)
        self.shape.add(x, u)
        self.correlations.add(dependence.ranks_of(u))
        self._repeats.add(null.keys(x))

        # Past the start, only every sixteenth piece gets every test of bits.
        closely = self._count < HEAD or self._count // self.piece % 16 == 0
        if self._words:
            self._bits.add(self._words.of(stored), closely=closely)
        elif closely:
            self._bits.add(u * 2.0**self._bits.width)
        if self._low_bits.width and self._count < HEAD:
            self._low_bits.add(x[np.abs(x) < _LARGEST_COUNT].astype(np.int64))

        self._count += x.size
        self._effort = max(self._effort, self._count // 64)
        size = min(32 * self._effort, _LARGEST_WINDOW)
        if self._filled + x.size > size:
            # An even number go, so that pairs stay pairs.
            dropped = size // 8 * 2
            for row in self._window:
                row[: self._filled - dropped] = row[dropped : self._filled]
            self._filled -= dropped
        self._window[0, self._filled :][: x.size] = x
        self._window[1, self._filled :][: x.size] = u
        self._filled += x.size
        return u

    def test_window(self) -> None:
        """Test the last values."""
        x, u = self._window[:, : self._filled]
        where = f" (in values {self._count - x.size + 1:,} to {self._count:,})" if x.size < self._count else ""
        self._budget.enter(replace(each, message=each.message + where) for each in self._window_tests(x, u))

    def _window_tests(self, x: Floats, u: Floats) -> Iterator[Finding]:
        null, effort = self.selection.likeliest, self._effort
        ties = Ties(null, x, self._rng, effort)
        self.confirmed_bits = max(self.confirmed_bits, ties.confirmed_bits)
        yield from ties.near(x[-8 * effort :])
        # The counts of a tabled law's values show every fault that its ties could.
        if not isinstance(null.law, Tabled):
            yield from ties.evidence()
            if ties.are_many:
                self._real_bits = min(self._real_bits, max(int(ties.bits) - 2, 1))
                self.shape.grain = max(self.shape.grain, 2.0**-ties.bits)
        for spacings in ties.spacings(u):
            yield spacings
            if spacings.p_value < structure.CLEAR:
                self._real_bits = min(self._real_bits, int(spacings.size) - 4)

        for name, row in zip(dependence.RANKED, dependence.ranks_of(u), strict=True):
            yield from dependence.folds(name, row, self._count - row.size)
            yield from dependence.far_correlations(name, row[-min(2 * effort, HEAD) :], self.correlations.lags + 1)
        yield from dependence.after_extremes(u)
        yield from _tuple_tests(u, "values", (2, 3, 4, 6, 8, 16), self._real_bits, effort)
        if null.law.gaussian:
            yield from _normal_pairs(u, self._real_bits, effort)

    def _bit_tests(self) -> Iterator[Finding]:
        low = range(self._low_bits.width)
        yield from self._low_bits.evidence(low, low, _SHORT_IN_INTEGERS)
        width = self._bits.width
        if self._words:
            real = range(self._words.lost, width)
            yield from self._bits.evidence(real, real, _SHORT_IN_INTEGERS)
            return
        real = range(max(width - self._real_bits, 0), width)
        fair = range(max(real.start, _ROUNDED_BITS), width - _LEADING_BITS)
        whose = f"of the {width}-bit integers behind the values"
        if not self.selection.likeliest.word_bits:
            whose = f"of the leading {width} bits of the values' ideal CDF"
        yield from (finding.prefixed(whose) for finding in self._bits.evidence(real, fair, _SHORT_IN_FLOATS))

    def evidence(self) -> list[Finding]:
        """Return each test's strongest evidence so far, with p-values that share one budget."""
        budget = copy.deepcopy(self._budget)
        for tallies in (self.shape, self.correlations, self._repeats, self.selection):
            budget.enter(tallies.evidence())
        budget.enter(self._bit_tests())
        return [finding.among(self.selection.tries) for finding in budget.corrected()]
