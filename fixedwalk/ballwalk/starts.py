"""Where chains begin: on the grid of row Y and in the body.

A body spreads its points in float64, from draws of 32 bits. To fill a finer grid, further points of the body are
added as lower digits, each shrunk to the spacing of the one before. In a box that is the same as drawing longer
numbers, and in a thin body the added points are thin too.
"""

from __future__ import annotations

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate, exact_array
from fixedwalk.arithmetic.carriers.compiled import SINGLE, carrier_for, transposed
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.formats import Format
from fixedwalk.ballwalk.bodies.base import DRAW_BITS, Body
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.samplers.streams import Addresses, Draws, Purpose
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["NoStartError", "Starts"]

#: After this many rounded points have left the body, the next ones are drawn ever nearer to its centre.
_PATIENCE = 32
_LAST_ATTEMPT = 48
#: A start has this many random bits below the grid step.
_SPARE_BITS = 2


class NoStartError(InputError):
    """No point of the grid was found in the body."""


class _Randomness:
    """Gives contiguous rows, which NumPy sums in the same order however many there are."""

    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._calls = 0

    def _next(self, columns: int, folded: bool) -> Array:
        self._calls += 1
        return Draws(self._addresses, Purpose.START, columns).uniform(DRAW_BITS, folded=folded, part=self._calls)

    def uniforms(self, columns: int) -> NDArray[np.float64]:
        return transposed(self._next(columns, False))

    def normals(self, columns: int) -> NDArray[np.float64]:
        return transposed(SINGLE.compute("quantile", self._next(columns, True)))


def _bits_to_draw(body: Body, format: Format) -> int:
    """Return the bits that tell the format's values apart across the body, and the spare ones."""
    reach_exponent = math.ceil(math.log2(body.reach.max()))
    width_exponent = reach_exponent + 1
    return width_exponent - format.step_exponent(reach_exponent) + _SPARE_BITS


def _rounded_point(setup: Setup) -> Array:
    """Return the walk's given start on the grid, as one row."""
    walk = setup.walk
    given = exact_array(np.array([walk.point], object))
    point, overflows = setup.constant("Y", WideCarrier(setup.authority_bits), "add", given, exact_array(0))
    if overflows or not walk.body.oracle(point[0]):
        raise NoStartError(
            f"start={shown(walk.describe()['start'])} leaves the body when rounded to "
            f"{setup.rules['Y'].format or 'a binary number'}; give a start further inside, or more bits."
        )
    return point


class Starts:
    """The rounded starts of a run's chains. Each depends only on the seed and the chain's number."""

    def __init__(self, setup: Setup, carrier: Carrier, seed: int) -> None:
        self._setup = setup
        self._carrier = carrier
        self._seed = seed
        self._fixed = None
        if setup.walk.point is not None:
            self._fixed = carrier.array(_rounded_point(setup))
            return

        body = setup.walk.body
        rule = setup.rules["Y"]
        bits = _bits_to_draw(body, rule.format) if rule.format else 0
        self._digits = max(1, math.ceil(bits / body.spread_bits))
        # A sum of digits may be inexact, so its carrier must not depend on the run's. In the cube it must be exact:
        # rounding twice would favour the grid's even points, and the proofs allow no point more than its share.
        exact_bits = self._digits * body.spread_bits + 1
        self._summer = carrier if self._digits == 1 else carrier_for([rule], exact_bits)

        # The float64 nearest the centre serves as well, and every carrier holds it, unless the body is far away.
        center = exact_array(np.array(body.center, object))
        near = setup.walk.extent < 2.0**30 * body.inradius
        self._adder = self._summer if near else WideCarrier(setup.authority_bits)
        if near:
            center = approximate(center)
        self._center = self._adder.array(center if any(center) else 0.0)

    def _digit(self, chains: NDArray[np.int64], attempt: int, place: int) -> NDArray[np.float64]:
        """Return a point of the body for each chain, as an offset from its centre."""
        addresses = Addresses.of(self._seed, chains, place).again(attempt)
        offsets = self._setup.walk.body.spread(_Randomness(addresses))
        if attempt > _PATIENCE:
            return offsets * (_LAST_ATTEMPT - attempt) / (_LAST_ATTEMPT - _PATIENCE)
        return offsets

    def _offsets(self, chains: NDArray[np.int64], attempt: int) -> Array:
        """Sum the digits, from the lowest."""
        spacing = 2.0**-self._setup.walk.body.spread_bits
        offsets = self._digit(chains, attempt, self._digits - 1)
        for place in reversed(range(self._digits - 1)):
            lower = self._summer.compute("mul", offsets, spacing)
            offsets = self._summer.compute("add", self._digit(chains, attempt, place), lower)
        return self._adder.array(offsets)

    def _candidates(self, chains: NDArray[np.int64], attempt: int, overflows: Counter[str]) -> Array:
        """Return a point of the grid for each chain. Rounding may have taken it out of the body."""
        points, count = self._setup.constant("Y", self._adder, "add", self._center, self._offsets(chains, attempt))
        overflows["Y"] += count
        return points if self._adder is self._carrier else np.ascontiguousarray(self._carrier.array(points))

    def of(self, chains: NDArray[np.int64], overflows: Counter[str]) -> Array:
        """Return a row for each chain."""
        if self._fixed is not None:
            return np.repeat(self._fixed, len(chains), axis=0)
        oracle = self._setup.walk.body.oracle
        points = self._candidates(chains, 0, overflows)
        outside = np.flatnonzero(~oracle.all(points))
        for attempt in range(1, _LAST_ATTEMPT + 1):
            if not outside.size:
                break
            points[outside] = self._candidates(chains[outside], attempt, overflows)
            outside = outside[~oracle.all(points[outside])]
        if outside.size:
            raise NoStartError(f"no point of {self._setup.rules['Y'].format} was found in the body; give more bits.")
        return points
