"""The proof about one step of the ball walk, row by row. docs/proofs.md gives the argument in words.

Call everything inside `fixedwalk.ballwalk.proofs.roundoff.working_context`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import gmpy2
from gmpy2 import mpfr, mpq

from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import FixedFormat
from fixedwalk.ballwalk.proofs.accuracy import Accuracy, AccuracyCurve, accuracy_curve, least, normal_tail
from fixedwalk.ballwalk.proofs.causes import PartingCause, row_with_format
from fixedwalk.ballwalk.proofs.membership import membership_error
from fixedwalk.ballwalk.proofs.roundoff import Real, RoundingBound, contains, power, sum_loss
from fixedwalk.ballwalk.proposals import TRIAL_ATTEMPTS, TRIAL_SUCCESSES
from fixedwalk.ballwalk.setup import ROWS, Setup
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.streams import MAX_ATTEMPTS
from fixedwalk.support.errors import FormatOverflowError

__all__ = ["StepAnalysis", "StepBound", "chi_density", "frozen_chance", "setup_or_reason"]

#: To first order, what each cause adds to the chance of parting.
Shares: TypeAlias = dict[PartingCause, Real]

_UNBOUNDED = Accuracy(mpfr("inf"), mpfr(1))


def setup_or_reason(walk: Any, machine: Machine) -> Setup | str:
    """Bind a walk to a machine, or say why nothing can be proved of them."""
    if not isinstance(walk, BallWalk):
        return "only the ball walk has a proved bound, and this chain is another"
    try:
        return Setup(walk, machine)
    except FormatOverflowError:
        return f"the body's coefficients overflow in the membership test ({machine.membership})"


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
    shares: Shares


def _losses(setup: Setup, normal: AccuracyCurve, uniform: AccuracyCurve) -> dict[str, RoundingBound]:
    """Return what rounding into each row loses. Values that already lie on a row's grid lose nothing."""
    carrier_bits = max(SINGLE.bits, setup.reference_bits)
    losses = {name: RoundingBound.of(rule, carrier_bits) for name, rule in setup.rules.items()}
    for name, curve, sampler in (("Phi", normal, setup.normal), ("U", uniform, setup.uniform)):
        if losses[name].format is None:
            error = power(sampler.lost_bits + 3 - carrier_bits)
            losses[name] = RoundingBound(relative=error, absolute=error)
        elif contains(losses[name].format, curve.grid):
            losses[name] = losses[name].without_error()
    if isinstance(losses["Y"].format, FixedFormat) and contains(losses["Y"].format, losses["W"].format):
        losses["Y"] = losses["Y"].without_error()
    return losses


class StepAnalysis:
    """A walk on a machine, reduced to what the proof needs.

    Attributes
    ----------
    n, r, t
        The dimension, the radius, and the length below which the normals are void.
    losses, squares
        The loss of each row, and that of the sum of squares.
    groups
        How many groups of a step's normals may each fail.
    parting_weight
        The chance of parting per unit of error in Y, from differing verdicts and from the mirror.
    void
        A bound on the chance that an ideal attempt is void.
    membership
        The half-width of the band in which the membership test may be wrong, or None if it may overflow.
    """

    def __init__(self, setup: Setup, normal: AccuracyCurve, uniform: AccuracyCurve) -> None:
        n, walk = setup.n, setup.walk
        self.setup = setup
        self._normal = normal
        self._uniform = uniform
        self.n = n
        self.r = mpfr(walk.radius)
        self.t = gmpy2.sqrt(mpfr(n)) / 2

        self.losses = _losses(setup, normal, uniform)
        self.squares = sum_loss(n, self.losses["sum"], self.losses["R"], setup.pairwise)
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

    @classmethod
    def of(cls, setup: Setup) -> StepAnalysis:
        """Analyse a walk with its own samplers. One of unknown law is taken to be perfect, and is an `obstacle`."""
        perfect = AccuracyCurve.exact()
        return cls(setup, accuracy_curve(setup.normal) or perfect, accuracy_curve(setup.uniform) or perfect)

    def obstacle(self, any_start: bool = False) -> str | None:
        """Say why nothing can be proved, if that is so."""
        setup = self.setup
        if any_start and setup.machine.membership != "exact":
            return f"the membership test ({setup.machine.membership}) may take the chain out of the body"
        for sampler in (setup.normal, setup.uniform):
            if accuracy_curve(sampler) is None:
                return f"the law of the {sampler.law} sampler, {sampler.name}, is unknown"
        if self.membership is None:
            return f"overflow is possible in the membership test ({setup.machine.membership})"
        if row := self.out_of_range():
            return f"overflow is possible in {row_with_format(setup, row)}"
        return None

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
            format = losses[name].format
            least_top = 0 if isinstance(format, FixedFormat) else 1
            if format and format.top_exponent < least_top:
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
        uniform = self._uniform.at(1.0)
        shares = {
            PartingCause("normal"): self.groups * normal.failure,
            PartingCause("membership"): 2 * self.n / self.r * (self.membership or 0),
        }

        # Each stage adds its own causes to the shares.
        rows = self._sphere(normal, shares)
        shrink, cutoff = self._shrink(uniform, weight * self.r, shares)
        rows |= self._move(rows["S"], shrink, shares)
        return StepBound({name: rows[name] for name in ROWS}, normal, uniform, cutoff, shares)

    def whole_run(self, steps: int, lam: float) -> tuple[StepBound, Real]:
        """Return the bound on one step that suits a run, and the distance that the ``rows`` theorem gives the run."""
        step = self.bound("Y", max(self.parting_weight, 1 / (mpfr(lam) * steps)))
        error, failure = step.rows["Y"]
        # The first step starts from a common state, and so needs no mirror.
        mirrors = (steps - 1) * error * self.setup.walk.lipschitz if steps > 1 else 0
        return step, max(error / lam, steps * failure + mirrors)

    def _add_sphere_shares(self, shares: Shares, sampled: Real, overflows: dict[str, Real]) -> None:
        """Add the causes in rows Φ, R and S, as they are at the shortest length that is not void."""
        n, r, t = self.n, self.r, self.t
        phi, root, sphere = (self.losses[name] for name in ("Phi", "R", "S"))
        scale = self.parting_weight * r
        sphere_error = self._radius_error + sphere.at(r * t, n) / t + sphere.at(r, n)

        shares |= {PartingCause("overflow", name): chance for name, chance in overflows.items()}
        shares[PartingCause("normal")] += scale * sampled / t
        shares[PartingCause("rounding", "Phi")] = scale * phi.at(t, n) / t
        shares[PartingCause("rounding", "R")] = scale * (self.squares.at(t * t) / (2 * t) + root.at(t)) / t
        shares[PartingCause("rounding", "S")] = self.parting_weight * sphere_error
        shares[PartingCause("stall")] = self.void**MAX_ATTEMPTS

    def _sphere(self, normal: Accuracy, shares: Shares) -> dict[str, Accuracy]:
        """Bound rows Φ, R and S. Errors are affine in the ideal length R, which is at least t unless it is void."""
        n, r, t, squares = self.n, self.r, self.t, self.squares
        phi, root, sphere = (self.losses[name] for name in ("Phi", "R", "S"))
        sampled = math.sqrt(self.groups) * normal.error
        overflows = self.overflow_chances(normal.error)
        self._add_sphere_shares(shares, sampled, overflows)
        unbounded = dict.fromkeys(("Phi", "R", "S"), _UNBOUNDED)

        # ‖Φ̂ − Φ‖ ≤ drawn.at(R). What follows holds from R = 3t/4 on, where ‖Φ̂‖ is at least `shortest`.
        drawn = RoundingBound(phi.relative, sampled + phi.at(sampled, n))
        shortest = 0.75 * t - drawn.at(0.75 * t)
        if shortest < t / 2 or (spoilt := squares.at(shortest**2) / shortest**2) > 0.75:
            return unbounded

        # |R̂ − ‖Φ̂‖| ≤ rooted.at(‖Φ̂‖), and |R̂ − R| ≤ length.at(R).
        halving = (1 + root.relative) / (1 + gmpy2.sqrt(1 - spoilt))
        rooted = RoundingBound(
            squares.relative * halving + root.relative, squares.absolute / shortest * halving + root.absolute
        )
        length = RoundingBound(
            drawn.relative + rooted.relative * (1 + drawn.relative), drawn.absolute + rooted.at(drawn.absolute)
        )

        # Just one side can call an attempt void only if R is within `band` of t.
        band = (length.at(t) + self._threshold_error) * (1 + _ratio(length.relative, 1))
        if not band <= t / 4:
            return unbounded
        steepest = min(max(gmpy2.sqrt(mpfr(n - 1)), t - band), t + band)
        attempt = self.groups * normal.failure + 2 * band * chi_density(n, steepest) + sum(overflows.values())
        # A step makes 1/(1 − void) attempts on average, and stalls after the last one allowed.
        stall = self.void**MAX_ATTEMPTS + frozen_chance(min(self.void + attempt, 1))
        failure = attempt / (1 - self.void) + stall

        # The directions of Φ̂ and Φ differ by at most 2‖Φ̂ − Φ‖/(‖Φ̂‖ + ‖Φ‖): Dunkl and Williams's inequality.
        turn = 2 * _ratio(drawn.at(t), 2 * t)
        shortest = t - drawn.at(t)
        stretch = _ratio(rooted.at(shortest), shortest)
        error = self._radius_error + (r + self._radius_error) * stretch
        error += sphere.at((r + error) * shortest / (1 + stretch), n) * (1 + stretch) / shortest
        error += sphere.at(r + error, n)
        if r + error > sphere.largest:
            shares[PartingCause("overflow", "S")] += error <= r
            return unbounded

        # Relative errors need a largest R. The length exceeds √n + x with probability at most exp(−x²/2).
        tail = min(length.relative, mpfr(0.5))
        longest = 2 * t + (gmpy2.sqrt(-2 * gmpy2.log(tail)) if tail else 0)
        return {
            "Phi": Accuracy(drawn.at(longest), failure + (tail / (1 - self.void) if drawn.relative else 0)),
            "R": Accuracy(length.at(longest), failure + tail / (1 - self.void)),
            "S": Accuracy(r * turn + error, failure),
        }

    def _shrink(self, uniform: Accuracy, weight: Real, shares: Shares) -> tuple[Accuracy, Real]:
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
            error, cutoff = _UNBOUNDED
        share = self.parting_weight * self.r * min(error, gap if n == 1 else 1) + cutoff
        mostly = PartingCause("uniform") if 2 * uniform.error >= gap else PartingCause("rounding", "U")
        shares[mostly] = share
        error += (1 + error) * relative / n if relative else 0

        failure = uniform.failure + cutoff
        for name, degree in (("U", 1), ("W", n)):
            # A format that ends just short of 1 overflows when Û, or its root, is in the last cell.
            if (format := self.losses[name].format) and format.top_exponent == 0:
                last_cell = degree * power(format.least_exponent) + gap + 2 * relative
                shares[PartingCause("overflow", name)] = last_cell
                failure += last_cell
        return Accuracy(error, failure), cutoff

    def _move(self, sphere: Accuracy, shrink: Accuracy, shares: Shares) -> dict[str, Accuracy]:
        """Bound rows W and Y."""
        n, r = self.n, self.r
        step, position = self.losses["W"], self.losses["Y"]
        size = self.setup.walk.extent + self._outside + r
        shares[PartingCause("rounding", "W")] = self.parting_weight * (r * step.at(1) + step.at(r, n))
        shares[PartingCause("rounding", "Y")] = self.parting_weight * math.sqrt(n) * position.below(size)

        # Rounding is monotone and 1 is on any grid fine enough to prove anything, so the factor is at most 1.
        error = sphere.error + r * (shrink.error + step.at(1))
        error += step.at(r + sphere.error, n)
        failure = sphere.failure + shrink.failure
        if not (error <= r and r + sphere.error <= step.largest):
            shares[PartingCause("overflow", "W")] = mpfr(error <= r)
            return dict.fromkeys(("W", "Y"), _UNBOUNDED)

        moved = error + math.sqrt(n) * position.below(size + error)
        overflow = mpfr(not self.y_fits(self._outside + r + error))
        shares[PartingCause("overflow", "Y")] = overflow
        verdict = 2 * n / r * (moved + (self.membership or 0)) + overflow
        return {"W": Accuracy(error, failure), "Y": Accuracy(moved, failure + verdict)}
