"""The ball walk as a `Kind`."""

from __future__ import annotations

import math
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.api import quantize
from fixedwalk.arithmetic.formats import FixedFormat, Format
from fixedwalk.ballwalk.bodies.description import is_long
from fixedwalk.ballwalk.bodies.mapped import Mapped
from fixedwalk.ballwalk.engine import BallEngine
from fixedwalk.ballwalk.proofs.rare import RareFailures, rare_failures, stray_chances
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.questions.kinds.base import Kind, Units
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.operations import Operation
from fixedwalk.runs.sides import Side
from fixedwalk.samplers.ideal import ideal_twin
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["BallKind"]


class BallKind(Kind):
    """The ball walk forgets its errors, and its rare failures are known."""

    walk: BallWalk
    usual_steps = 10_000
    rate_halves = True

    def __init__(self, walk: BallWalk) -> None:
        self.walk = walk
        self.lam = walk.lam

    def engine(self, machine: Machine) -> BallEngine:
        return BallEngine(self.walk, machine)

    def ideal_sides(self, machine: Machine | None, reference: str, data_seed: int | None = None) -> list[Side]:
        if reference != "auto":
            raise InputError(
                Option("reference", reference), " is for a Chain; the ball walk's averages need none, so leave it out."
            )
        machine = machine or Machine()
        normal, uniform = map(ideal_twin, machine.samplers)
        # The walk cancels nothing, so a machine that rounds nothing is as good as the ideal chain.
        exact = Machine(format="exact", bits=max(machine.width, 16), normal=normal, uniform=uniform)
        return [self.engine(exact)]

    def state_units(self) -> Units:
        n = self.walk.dimension
        step = self.walk.radius / math.sqrt(n)
        return Units(np.full(n, step), np.ones(n, bool), whole=False, reported=not isinstance(self.walk.body, Mapped))

    def operations(self, narrow: Machine, wide: Machine, seed: int, states: NDArray[np.float64]) -> list[Operation]:
        # Only the sum of squares can go wrong in a way of its own, and its usual sizes are known.
        n = self.walk.dimension
        square, total = np.ones((1, 1)), np.full((1, 1), float(n))
        return [Operation("sum", None, "R", [square], total, total, terms=n)]

    def mixing_advice(self) -> str:
        if is_long(self.walk.body):
            return "The body is long and thin: pass --round, or use body.rounded()."
        return super().mixing_advice()

    def warmup(self, given: Any) -> int | None:
        if given is not None:
            raise InputError(Option("warmup", given), " is for a Chain; the ball walk's trials begin at its start.")
        return None

    def integer_bits(self, machine: Machine) -> tuple[dict[str, int], list[str]]:
        return {row: math.frexp(size)[1] + 1 for row, size in Setup(self.walk, machine).magnitudes.items()}, []

    def rare_failures(self, machine: Machine, reach: float) -> RareFailures:
        partings, strays = rare_failures(self.walk, machine), stray_chances(self.walk, machine, reach)
        straying = sum(strays.values())
        cause = max(strays, key=strays.__getitem__) if straying > partings.rate else partings.cause
        unknown = partings.unknown and f"nothing can be extrapolated while {partings.unknown}"
        return RareFailures(min(partings.rate + straying, 1.0), cause, partings.terms, unknown)

    def covered_share(self, format: Format | None, reach: float) -> float:
        """Each point of a fixed-point grid near the body covers one ball, and has its own cell of volume hⁿ.

        Those cells lie within reach + h√n/2 of the body, so inside the body enlarged by that part of its inradius.
        """
        if not isinstance(format, FixedFormat):
            return 1.0
        n, bits = self.walk.dimension, format.fraction_bits
        enlargement = (reach + 2.0**-bits * math.sqrt(n) / 2) / self.walk.body.inradius
        log_ball = n * (math.log(reach) + math.log(math.pi) / 2) - math.lgamma(n / 2 + 1)
        log_cells = n * (math.log1p(enlargement) + bits * math.log(2))
        return math.exp(min(log_ball + log_cells, 0))

    def from_one_start(self, format: Format | None) -> tuple[BallKind, NDArray[Any]] | None:
        walk, body = self.walk, self.walk.body
        start = np.array(body.center if walk.point is None else walk.point, object)
        if format is not None:
            start = quantize(start, format, overflow="saturate")
        # The start is in the walk's own coordinates.
        while isinstance(body, Mapped):
            body = body.inner
        if not body.contains([gmpy2.mpq(x) for x in start]):
            return None
        return BallKind(BallWalk(body, radius=walk.radius, start=start)), start

    def for_long_runs(self) -> BallKind:
        # A long run spends its time all over the body.
        return self if self.walk.point is None else BallKind(BallWalk(self.walk.body, radius=self.walk.radius))
