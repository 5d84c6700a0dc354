"""The proof about one step of the ball walk, row by row. docs/theory.md gives the argument in words.

Call everything inside `fixedwalk.theory.roundoff.working_context`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import gmpy2
from gmpy2 import mpfr, mpq

from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import FixedFormat
from fixedwalk.chains.ball.proposals import TRIAL_ATTEMPTS, TRIAL_SUCCESSES
from fixedwalk.chains.ball.setup import ROWS, Setup
from fixedwalk.samplers.streams import MAX_ATTEMPTS
from fixedwalk.theory.accuracy import Accuracy, Profile, least, normal_tail
from fixedwalk.theory.roundoff import Loss, Real, contains, membership_error, power, sum_loss

__all__ = ["Analysis", "StepBound", "chi_density", "frozen_chance"]


def chi_density(n: int, x: Real) -> Real:
    """Return the density of the length of n independent normals."""
    half = mpfr(n) / 2
    return gmpy2.exp((n - 1) * gmpy2.log(x) - x * x / 2 - (half - 1) * gmpy2.const_log2() - gmpy2.lngamma(half))


def _chi_above(n: int, x: Real) -> Real:
    """Bound the chance that the length exceeds x. Beyond x, the density's logarithm falls at least at `slope`."""
    x = mpfr(min(x, 1000 + 2 * n))
    slope = x - (n - 1) / x if x > 0 else 0
    return min(chi_density(n, x) / slope, mpfr(1)) if slope > 0 else mpfr(1)


def frozen_chance(void: Real) -> Real:
    """Bound the chance that a machine's trial finds almost nothing but voids, so that steps get one attempt."""
    lucky = TRIAL_SUCCESSES - 1
    return gmpy2.comb(TRIAL_ATTEMPTS, lucky) * mpfr(void) ** (TRIAL_ATTEMPTS - lucky)


def _ratio(error: Real, room: Real) -> Real:
    """Return error/(room − error), or infinity where the error takes up over half the room."""
    return error / (room - error) if 2 * error <= room else mpfr("inf")


@dataclass(frozen=True)
class StepBound:
    """What one choice of the samplers' accuracies proves.

    Attributes
    ----------
    rows
        Each row's accuracy.
    normal, uniform, cutoff
        The choice. A step fails if the ideal uniform is below `cutoff`.
    shares
        To first order, what each cause adds to the chance of parting.
    """

    rows: dict[str, Accuracy]
    normal: Accuracy
    uniform: Accuracy
    cutoff: Real
    shares: dict[str, Real]


class Analysis:
    """A walk on a machine, reduced to what the proof needs.

    Attributes
    ----------
    parting_weight
        The chance of parting per unit of error in Y, from differing verdicts and from the mirror.
    void
        A bound on the chance that an ideal attempt is void.
    """

    def __init__(self, setup: Setup, normal: Profile, uniform: Profile) -> None:
        self.setup, self.n, self._normal, self._uniform = setup, setup.n, normal, uniform
        n, walk, bits = setup.n, setup.walk, max(SINGLE.bits, setup.reference_bits)
        self.r, self.t = mpfr(walk.radius), gmpy2.sqrt(mpfr(n)) / 2
        self.losses = losses = {name: Loss.of(rule, bits) for name, rule in setup.rules.items()}
        for name, profile, sampler in (("Phi", normal, setup.normal), ("U", uniform, setup.uniform)):
            if losses[name].format is None:
                losses[name] = Loss(*[power(sampler.lost_bits + 3 - bits)] * 2)
            elif contains(losses[name].format, profile.grid):
                losses[name] = losses[name].without_error()
        if isinstance(losses["Y"].format, FixedFormat) and contains(losses["Y"].format, losses["W"].format):
            losses["Y"] = losses["Y"].without_error()
        self.squares = sum_loss(n, losses["sum"], losses["R"], setup.pairwise)
        self.groups = -(-n // normal.group)
        self.parting_weight = 2 * n / self.r + walk.lipschitz
        # The series of the lower incomplete gamma function is below a geometric one.
        self.void = chi_density(n, self.t) * self.t / n / (1 - mpfr(n) / (4 * n + 8))
        self.membership = membership_error(walk.body, setup.machine, walk.extent, 3 * walk.radius)
        # A test in a finite format may have accepted a state outside the body, but by less than r.
        self._outside = self.r if self.membership else 0
        # If a constant overflowed, `out_of_range` says so and nothing is proved.
        self._radius_error = self._threshold_error = mpfr(0)
        if not setup.overflows.total():
            threshold = mpq(setup.threshold[0])
            self._radius_error = abs(setup.radius[0] - self.r)
            self._threshold_error = abs(threshold**2 - mpq(n, 4)) / (threshold + self.t)

    def out_of_range(self) -> str | None:
        """Name a row that may overflow even when the samplers' values are ordinary, if there is one."""
        losses = self.losses
        for name, count in self.setup.overflows.items():
            if count:
                return name
        for name in ("Phi", "S", "W"):
            if not getattr(losses[name].format, "signed", True):
                return name
        for name in ("U", "W"):
            if (format := losses[name].format) and format.top_exponent < (0 if isinstance(format, FixedFormat) else 1):
                return name
        for name in ("S", "W"):
            if self.r > losses[name].largest:
                return name
        return None if self.y_fits(self._outside + self.r) else "Y"

    def y_fits(self, move: Real) -> bool:
        """Tell whether row Y's range holds every point within `move` of the body."""
        walk, loss = self.setup.walk, self.losses["Y"]
        if getattr(loss.format, "signed", True):
            return bool(walk.extent + move <= loss.largest)
        lowest = min(center - mpfr(reach) for center, reach in zip(walk.body.center, walk.body.reach, strict=True))
        return bool(walk.extent + move <= loss.largest and lowest >= move + walk.extent * 2.0**-50)

    def overflow_chances(self, error: Real) -> dict[str, Real]:
        """Bound, by row, the chance that an attempt overflows although each normal is within `error` of the ideal."""
        n, phi, squares = self.n, self.losses["Phi"], self.squares
        radius = self.r + self._radius_error
        entry = (self.losses["S"].largest / radius - phi.absolute) / (1 + phi.relative)
        room = min(squares.largest, squares.largest * squares.largest) - squares.absolute
        length = gmpy2.sqrt(room / (1 + squares.relative)) if room > 0 else mpfr(0)
        length = (length - phi.at(0, n)) / (1 + phi.relative) - math.sqrt(self.groups) * error
        narrower = "sum" if self.losses["sum"].largest < self.losses["R"].largest else "R"
        return {
            "Phi": n * normal_tail(phi.largest - error),
            narrower: _chi_above(n, length),
            "S": n * normal_tail(entry - error),
        }

    def bound(self, row: str, weight: Real) -> StepBound:
        """Return the bound whose samplers' accuracies give about the least ``weight·error + failure`` in a row."""
        gain = weight * (1 if row in ("Phi", "R") else self.r / self.t) + 2 * chi_density(self.n, self.t)
        normal = self._normal.best(gain / math.sqrt(self.groups))
        shares = {"normal": self.groups * normal.failure, "membership": 2 * self.n / self.r * (self.membership or 0)}
        rows = self._sphere(normal, shares)
        uniform = self._uniform.at(1.0)
        shrink, cutoff = self._shrink(uniform, weight * self.r, shares)
        rows |= self._move(rows["S"], shrink, shares)
        return StepBound({name: rows[name] for name in ROWS}, normal, uniform, cutoff, shares)

    def _sphere(self, normal: Accuracy, shares: dict[str, Real]) -> dict[str, Accuracy]:
        """Bound rows Φ, R and S. Errors are affine in the ideal length R, which is at least t unless it is void."""
        n, r, t, squares = self.n, self.r, self.t, self.squares
        phi, root, sphere = (self.losses[name] for name in ("Phi", "R", "S"))
        sampled, overflows = math.sqrt(self.groups) * normal.error, self.overflow_chances(normal.error)
        scale = self.parting_weight * r
        shares |= {f"overflow {name}": chance for name, chance in overflows.items()}
        shares["normal"] += scale * sampled / t
        shares["rounding Phi"] = scale * phi.at(t, n) / t
        shares["rounding R"] = scale * (squares.at(t * t) / (2 * t) + root.at(t)) / t
        shares["rounding S"] = self.parting_weight * (self._radius_error + sphere.at(r * t, n) / t + sphere.at(r, n))
        shares["stall"] = self.void**MAX_ATTEMPTS
        unbounded = dict.fromkeys(("Phi", "R", "S"), Accuracy(mpfr("inf"), mpfr(1)))

        # ‖Φ̂ − Φ‖ ≤ drawn.at(R). What follows holds from R = 3t/4 on, where ‖Φ̂‖ is at least `shortest`.
        drawn = Loss(phi.relative, sampled + phi.at(sampled, n))
        shortest = 0.75 * t - drawn.at(0.75 * t)
        if shortest < t / 2 or (spoilt := squares.at(shortest**2) / shortest**2) > 0.75:
            return unbounded
        # |R̂ − ‖Φ̂‖| ≤ rooted.at(‖Φ̂‖), and |R̂ − R| ≤ length.at(R).
        halving = (1 + root.relative) / (1 + gmpy2.sqrt(1 - spoilt))
        rooted = Loss(squares.relative * halving + root.relative, squares.absolute / shortest * halving + root.absolute)
        length = Loss(
            drawn.relative + rooted.relative * (1 + drawn.relative), drawn.absolute + rooted.at(drawn.absolute)
        )
        # Just one side can call an attempt void only if R is within `band` of t.
        band = (length.at(t) + self._threshold_error) * (1 + _ratio(length.relative, 1))
        if not band <= t / 4:
            return unbounded
        steepest = min(max(gmpy2.sqrt(mpfr(n - 1)), t - band), t + band)
        attempt = self.groups * normal.failure + 2 * band * chi_density(n, steepest) + sum(overflows.values())
        # A step makes 1/(1 − void) attempts on average, and stalls after the last one allowed.
        stall = shares["stall"] + frozen_chance(min(self.void + attempt, 1))
        failure = attempt / (1 - self.void) + stall

        # The directions of Φ̂ and Φ differ by at most 2‖Φ̂ − Φ‖/(‖Φ̂‖ + ‖Φ‖): Dunkl and Williams's inequality.
        turn, shortest = 2 * _ratio(drawn.at(t), 2 * t), t - drawn.at(t)
        stretch = _ratio(rooted.at(shortest), shortest)
        error = self._radius_error + (r + self._radius_error) * stretch
        error += sphere.at((r + error) * shortest / (1 + stretch), n) * (1 + stretch) / shortest
        error += sphere.at(r + error, n)
        if r + error > sphere.largest:
            shares["overflow S"] += error <= r
            return unbounded

        # Relative errors need a largest R. The length exceeds √n + x with probability at most exp(−x²/2).
        tail = min(length.relative, mpfr(0.5))
        longest = 2 * t + (gmpy2.sqrt(-2 * gmpy2.log(tail)) if tail else 0)
        return {
            "Phi": Accuracy(drawn.at(longest), failure + (tail / (1 - self.void) if drawn.relative else 0)),
            "R": Accuracy(length.at(longest), failure + tail / (1 - self.void)),
            "S": Accuracy(r * turn + error, failure),
        }

    def _shrink(self, uniform: Accuracy, weight: Real, shares: dict[str, Real]) -> tuple[Accuracy, Real]:
        """Bound the error of Û^(1/n) before it is rounded, and return the cutoff on U too."""
        n, loss = self.n, self.losses["U"]
        relative = _ratio(loss.relative, 1)
        # Û = (U + e)(1 + ε), where |e| ≤ `gap`.
        gap = uniform.error + loss.absolute * (1 + relative)

        def above(bits: float) -> Accuracy:
            # The root is concave, so it moves most at the cutoff, which is gap·2**bits.
            cutoff = gap * gmpy2.exp2(mpfr(bits))
            return Accuracy(-gmpy2.expm1(gmpy2.log1p(-gap / cutoff) / n) * cutoff ** (mpfr(1) / n), cutoff)

        def cost(bits: float) -> Real:
            error, cutoff = above(bits)
            return weight * error + cutoff

        if n == 1 or not gap:
            error, cutoff = gap, mpfr(0)
        elif gap < 0.25:
            error, cutoff = above(least(cost, 0.0, float(-gmpy2.log2(gap))))
        else:
            error, cutoff = mpfr("inf"), mpfr(1)
        share = self.parting_weight * self.r * min(error, gap if n == 1 else 1) + cutoff
        shares["uniform" if 2 * uniform.error >= gap else "rounding U"] = share
        error += (1 + error) * relative / n if relative else 0

        failure = uniform.failure + cutoff
        for name, degree in (("U", 1), ("W", n)):
            # A format that ends just short of 1 overflows when Û, or its root, is in the last cell.
            if (format := self.losses[name].format) and format.top_exponent == 0:
                shares[f"overflow {name}"] = degree * power(format.least_exponent) + gap + 2 * relative
                failure += shares[f"overflow {name}"]
        return Accuracy(error, failure), cutoff

    def _move(self, sphere: Accuracy, shrink: Accuracy, shares: dict[str, Real]) -> dict[str, Accuracy]:
        """Bound rows W and Y."""
        n, r, walk, step, position = self.n, self.r, self.setup.walk, self.losses["W"], self.losses["Y"]
        size = walk.extent + self._outside + r
        shares["rounding W"] = self.parting_weight * (r * step.at(1) + step.at(r, n))
        shares["rounding Y"] = self.parting_weight * math.sqrt(n) * position.below(size)
        # Rounding is monotone and 1 is on any grid fine enough to prove anything, so the factor is at most 1.
        error = sphere.error + r * (shrink.error + step.at(1))
        error += step.at(r + sphere.error, n)
        failure = sphere.failure + shrink.failure
        if not (error <= r and r + sphere.error <= step.largest):
            shares["overflow W"] = mpfr(error <= r)
            return dict.fromkeys(("W", "Y"), Accuracy(mpfr("inf"), mpfr(1)))
        moved = error + math.sqrt(n) * position.below(size + error)
        shares["overflow Y"] = mpfr(not self.y_fits(self._outside + r + error))
        verdict = 2 * n / r * (moved + (self.membership or 0)) + shares["overflow Y"]
        return {"W": Accuracy(error, failure), "Y": Accuracy(moved, failure + verdict)}
