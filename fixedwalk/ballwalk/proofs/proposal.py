"""Lemma 1 of docs/proofs.md, in fixed and floating point: what a machine's arithmetic does to a proposal."""

from __future__ import annotations

import math
from typing import Self

import numpy as np

from fixedwalk.arithmetic.formats import FixedFormat
from fixedwalk.ballwalk.proofs.accuracy import AccuracyCurve
from fixedwalk.ballwalk.proofs.cells import NormalCells, chi_below
from fixedwalk.ballwalk.proofs.onestep import StepAnalysis, frozen_chance
from fixedwalk.ballwalk.proofs.roundoff import Real, RoundingBound, working_context
from fixedwalk.ballwalk.proofs.scope import machine_fault
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.samplers.base import BitSampler

__all__ = ["ProposalBound"]


def _in_float64(loss: RoundingBound) -> RoundingBound:
    return RoundingBound(float(loss.relative), float(loss.absolute))


class ProposalBound:
    """A machine's proposal, against the one that exact arithmetic would make of the same samplers' values.

    Attributes
    ----------
    cells, uniform_step
        The normal sampler's cells, and q.
    threshold, band
        t and w. The machine voids normals shorter than t − w, and none longer than t + w.
    worst_error
        d₀: `error` for any attempt that is not void.
    void, machine_void
        v, and the bound v̂.
    overflow, frozen
        Bounds on the chance that a step overflows, and that the machine is allowed just one attempt.
    """

    worst_error: float
    machine_void: float
    overflow: float
    frozen: float

    def __init__(self, setup: Setup) -> None:
        normal, uniform = setup.normal, setup.uniform
        assert isinstance(normal, BitSampler) and isinstance(uniform, BitSampler)
        self.setup = setup
        self.n = setup.n
        self.radius = setup.walk.radius
        self.cells = NormalCells(normal.width)
        self.uniform_step = 2.0**-uniform.width
        self.threshold = math.sqrt(self.n) / 2
        self.void = float(chi_below(self.n, self.threshold))

        self._analysis = StepAnalysis(setup, AccuracyCurve.exact(), AccuracyCurve.exact())
        self._rows = {row: _in_float64(loss) for row, loss in self._analysis.losses.items()}
        self._squares = _in_float64(self._analysis.squares)
        # The proof goes on only if the step errs by less than r.
        self._sum_error = math.sqrt(self.n) * float(
            self._analysis.losses["Y"].below(setup.walk.extent + 2 * self.radius)
        )
        self.band = self._band()

    @classmethod
    def of(cls, setup: Setup) -> Self | str:
        """Return the proposal, or name a hypothesis that fails."""
        if fault := machine_fault(setup):
            return fault
        with working_context(), np.errstate(under="ignore"):
            proposal = cls(setup)
            return proposal._settle() or proposal

    def _band(self) -> Real:
        phi, root, squares = self._rows["Phi"], self._rows["R"], self._squares
        if max(phi.relative, root.relative, squares.relative) >= 0.5:
            return math.inf
        absolute = phi.at(0, self.n) + squares.absolute / self.threshold + 2 * root.absolute
        shrinking = math.log1p(-phi.relative) + math.log1p(-squares.relative) / 2 + 2 * math.log1p(-root.relative)
        return absolute + math.expm1(-shrinking) * (self.threshold + absolute)

    def _settle(self) -> str | None:
        """Work out the figures that need a fine enough machine, or say why there are none."""
        if not self.band <= self.threshold / 4:
            return "rows Phi and R are too coarse"
        self.worst_error = self.error(self.threshold - self.band)
        if not self.worst_error <= self.radius:
            return "a step may err by more than the radius"
        longest_void = self.threshold + self.band
        self.machine_void = float(chi_below(self.n, longest_void) + self.cells.shift(self.n, longest_void))
        if self.machine_void >= 0.99:
            return "nearly every attempt may be void"
        if row := self._analysis.out_of_range() or self._short_row():
            return f"overflow is possible in row {row}"

        # A median is furthest beyond the inner end of its cell in the outermost one.
        outward = float(self.cells.edge(0.5) - self.cells.edge(1))
        self.overflow = float(sum(self._analysis.overflow_chances(outward).values())) / (1 - self.machine_void)
        self.frozen = float(frozen_chance(min(self.machine_void + self.overflow, 1)))
        return None

    def _short_row(self) -> str | None:
        """Name a row whose range may not hold an ordinary step."""
        losses = self._analysis.losses
        longest = self.radius + self.worst_error
        if losses["U"].largest < 1 and not isinstance(losses["U"].format, FixedFormat):
            return "U"
        if losses["S"].largest < longest:
            return "S"
        # Row W also holds the root of U, which may round to 1 but no further.
        if losses["W"].largest < max(longest, 1) or self._rows["W"].absolute > 0.5:
            return "W"
        return None if self._analysis.y_fits(longest) else "Y"

    def error(self, length: float) -> Real:
        """Return d: a bound on the arithmetic's error in ŷ − x̂, if the normals are at least this long."""
        n, r, squares = self.n, self.radius, self._squares
        phi, root, sphere, step = (self._rows[row] for row in ("Phi", "R", "S", "W"))
        shortest = length - phi.at(length, n)

        # R̂ is within `length_error` of ‖Φ̂‖. As a share of ‖Φ̂‖, that and each error below is greatest at `shortest`.
        kept = math.sqrt(1 - squares.relative)
        rooted = squares.relative / (1 + kept) * shortest + squares.absolute / (kept * shortest)
        length_error = rooted + root.at(shortest + rooted)
        if not length_error < shortest / 2:
            return math.inf

        radius = r + sphere.at(r)
        quotient = (radius * length_error + sphere.at(radius * shortest, n)) / (shortest - length_error)
        turn = r * phi.at(length, n) / shortest
        sphere_error = turn + sphere.at(r) + quotient + sphere.at(radius + quotient, n)
        return sphere_error + r * step.at(1) + step.at(r + sphere_error, n) + self._sum_error
