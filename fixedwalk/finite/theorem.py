"""The perturbation theorem as a calculator. docs/theory.md states it, and docs/theory.md proves it."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import mpmath

from fixedwalk.support.checks import check_count, check_real
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import Result

__all__ = ["MAX_TAU", "Guarantee", "bounds_by_rounds", "settling_time", "theorem"]

MAX_TAU = 10**30

# A context of our own, never changed afterwards. Its exponents are unbounded, so nothing overflows.
_MP = mpmath.MPContext()
_MP.prec = 400


@dataclass(frozen=True, repr=False, eq=False)
class Guarantee(Result):
    """Proved: steps within `delta` of the ideal ones keep a chain within `epsilon` of π from `t_epsilon` on.

    `growth` is λC. `log2_delta` stays accurate where `delta` underflows to 0. `t_epsilon` is None where
    δ = 0, which gives any ε in time. An `epsilon` of 1 guarantees nothing.
    """

    view: ClassVar[str] = "theorem"

    lam: float
    lipschitz: float
    tau: int
    growth: float
    regime: str
    epsilon: float
    t_epsilon: int | None
    delta: float
    log2_delta: float


def _real(value: Fraction | float) -> Any:
    numerator, denominator = value.as_integer_ratio()
    return _MP.mpf(int(numerator)) / int(denominator)


def _rounded(value: Any, toward: float) -> float:
    """Round to the float on the side of `toward`, the side on which the guarantee still holds."""
    nearest = float(value)
    unsafe = nearest < value if toward > 0 else nearest > value
    return math.nextafter(nearest, toward) if unsafe else nearest


def _fraction(value: Any) -> Fraction:
    # By way of text, so that NumPy's integers cannot overflow inside it.
    return Fraction(str(value)) if isinstance(value, numbers.Rational) else Fraction(float(value))


def _growth(lam: Any, lipschitz: Any) -> Fraction:
    """Return λC exactly, except that floats whose product rounds to 1, as 0.1 and 10 do, mean 1."""
    floats_given = not (isinstance(lam, numbers.Rational) and isinstance(lipschitz, numbers.Rational))
    if floats_given and float(lam) * float(lipschitz) == 1:
        return Fraction(1)
    return _fraction(lam) * _fraction(lipschitz)


def _regime(growth: Fraction) -> str:
    if growth == 1:
        return "neutral"
    return "convergent" if growth < 1 else "divergent"


def _amplification(growth: Fraction, steps: int) -> Any:
    """Return (e_1 + … + e_t)/δ, where e_0 = 0 and e_t = δ + λC·e_(t−1)."""
    if growth == 0:
        return _MP.mpf(steps)
    excess = _real(growth - 1)
    # Cancellation below costs at most 2 × 100 of the 400 bits; inside this limit the neutral sum is as good.
    if abs(excess) * steps < 2.0**-100:
        return _MP.mpf(steps * (steps + 1) // 2)
    logarithm = _MP.log1p(excess) if abs(excess) < 0.5 else _MP.log(_real(growth))
    return (_MP.expm1((steps + 1) * logarithm) - (steps + 1) * excess) / excess**2


def settling_time(tau: int, epsilon: float) -> int:
    """Return t_ε = τ⌈ln(2/ε)⌉, after which the ideal chain is within ε/2 of π."""
    return tau * int(_MP.ceil(_MP.log(2 / _real(epsilon))))


def _rounds(growth: Fraction, tau: int, delta: Fraction | float) -> Iterator[tuple[Any, Any]]:
    """Yield, for k = 1, 2, … rounds of τ steps, the error gathered and the ideal chain's distance from π."""
    for k in itertools.count(1):
        yield _real(delta) * _amplification(growth, k * tau), _MP.exp(-k)


def bounds_by_rounds(lam: Any, lipschitz: Any, tau: int, delta: Fraction | float) -> list[float]:
    """Return the proved distance from π after 0, 1, 2, … times τ steps. The last holds ever after.

    This is the sum e_1 + … + e_kτ + e^-k of the theorem's proof, at the best k so far.
    """
    bounds = [1.0]
    for gathered, unmixed in _rounds(_growth(lam, lipschitz), tau, delta):
        bound = _rounded(min(gathered + unmixed, 1), math.inf)
        if bound >= bounds[-1]:  # The sum is convex in k, so it never falls again.
            break
        bounds.append(bound)
    return bounds


def _least_epsilon(growth: Fraction, tau: int, delta: Fraction | float) -> tuple[float, int | None]:
    if delta == 0:
        return 0.0, None
    epsilon = 1.0
    for gathered, unmixed in _rounds(growth, tau, delta):
        epsilon = min(epsilon, _rounded(min(2 * max(gathered, unmixed), 1), math.inf))
        if gathered >= unmixed or unmixed < 1e-320:
            break
    return epsilon, settling_time(tau, epsilon)


def theorem(
    *,
    lipschitz: float | Fraction,
    tau: int,
    lam: float | Fraction = 1,
    epsilon: float | None = None,
    delta: float | Fraction | None = None,
) -> Guarantee:
    """Return the largest δ that the perturbation theorem allows for `epsilon`, or the least ε for `delta`.

    If each implemented step is within δ of the ideal one, the implemented chain is within ε of the ideal
    stationary law at every time from t_ε on. The theorem's sum is taken with 400 bits and rounded to the
    safe side. The framework is Jerrum's, in "On the approximation of one Markov chain by another".

    Parameters
    ----------
    lipschitz
        C: the ideal steps from x and x' are within C·d(x, x') of each other. Where floats λ and C multiply
        to 1 after rounding, λC is taken as 1.
    tau
        The ideal chain's threshold time, up to 10^30.
    lam
        The λ of the Prohorov distance in which δ, C and ε are all measured.
    epsilon, delta
        Give one of the two.

    Examples
    --------
    >>> allowed = theorem(lipschitz=1, tau=100, epsilon=0.01)
    >>> allowed.regime, allowed.t_epsilon, f"{allowed.delta:.4g}"
    ('neutral', 600, '2.773e-08')
    >>> f"{theorem(lipschitz=2, tau=10**15, epsilon=0.01).log2_delta:.4g}"
    '-6e+15'
    """
    scale = check_real("lam", lam, above=0, closed=True)
    constant = check_real("lipschitz", lipschitz, above=0, closed=True)
    tau = check_count("tau", tau, most=MAX_TAU)
    growth = _growth(lam, lipschitz)
    steps: int | None
    if epsilon is not None and delta is None:
        epsilon = check_real("epsilon", epsilon, above=0, below=1)
        steps = settling_time(tau, epsilon)
        allowed = _real(epsilon) / (2 * _amplification(growth, steps))
    elif delta is not None and epsilon is None:
        rounded = check_real("delta", delta, above=0, below=1, closed=True)
        delta = delta if isinstance(delta, Fraction) else rounded
        epsilon, steps = _least_epsilon(growth, tau, delta)
        allowed = _real(delta)
    else:
        raise InputError("give one of epsilon= (to get the δ allowed) and delta= (to get the ε guaranteed).")
    return Guarantee(
        lam=scale,
        lipschitz=constant,
        tau=tau,
        growth=float(_real(growth)),
        regime=_regime(growth),
        epsilon=epsilon,
        t_epsilon=steps,
        delta=_rounded(allowed, -math.inf),
        log2_delta=float(_MP.log(allowed, 2)),
    )
