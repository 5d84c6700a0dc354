"""How bits grow with the dimension: the fit, and the paper's own scaling of the samplers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.questions.trace import trace
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.ideal import Rounded
from fixedwalk.samplers.uniform import Grid
from fixedwalk.support.checks import check_real
from fixedwalk.support.errors import InputError

__all__ = ["SCALING_DELTA", "GrowthFit", "ScalingTest", "attained_deltas", "fit_growth", "judge_scaling"]

#: Growth counts as a power once exponents up to the first are ruled out, and otherwise as logarithmic once those
#: from the second on are. Over any finite range, a small enough power cannot be told from a logarithm.
_POWER_ABOVE = 0.1
_LOGARITHM_BELOW = 0.25
_EXPONENTS = np.arange(-100, 401) / 100
#: The variance that rounding up to whole bits alone causes.
_ROUNDING_VARIANCE = 1 / 12
#: A power of two, so that samplers with whole numbers of bits can meet δ/n and δ² exactly.
SCALING_DELTA = 2.0**-6
_SCALING_TRIALS = 2000


@dataclass(frozen=True)
class GrowthFit:
    """The estimated line ``bits = intercept + slope·log₂ n``, and whether a power of n fits better.

    Attributes
    ----------
    slope, slope_interval
        Bits per doubling of n. An interval needs three points.
    exponent, exponent_interval
        The p that fits ``bits = a + b·(n**p − 1)/p`` best, from −1 to 4, where 0 is the logarithm. It needs four sizes.
    verdict
        ``power`` if the interval lies above 0.1; otherwise ``logarithmic`` if it lies below 0.25; else ``undecided``.
    """

    slope: float
    intercept: float
    slope_interval: tuple[float, float] | None
    exponent: float | None
    exponent_interval: tuple[float, float] | None
    verdict: str
    confidence: float


def _squared_residuals(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    """Return the sum of squares that the best line through the points leaves."""
    x = x - x.mean()
    y = y - y.mean()
    return float(np.sum((y - x * (x @ y) / (x @ x)) ** 2))


def _allowance(squares: float, spare_points: int, confidence: float) -> float:
    """Return how far the sum of squares may rise within the interval of one parameter."""
    from scipy.special import ndtri, stdtrit

    level = (1 + confidence) / 2
    from_scatter = stdtrit(spare_points, level) ** 2 * squares / spare_points
    from_rounding = ndtri(level) ** 2 * _ROUNDING_VARIANCE
    return float(max(from_scatter, from_rounding))


def _best_exponent(
    logs: NDArray[np.float64], y: NDArray[np.float64], confidence: float
) -> tuple[float, tuple[float, float]]:
    """Return the power of the size that fits best, and its profile interval."""
    from scipy.special import exprel

    centred = (logs - logs.mean()) * math.log(2)
    squares = np.array([_squared_residuals(centred * exprel(p * centred), y) for p in _EXPONENTS])
    least = squares.min()
    plausible = _EXPONENTS[squares <= least + _allowance(least, len(y) - 3, confidence)]
    return float(_EXPONENTS[squares.argmin()]), (float(plausible[0]), float(plausible[-1]))


def _verdict(exponent_interval: tuple[float, float] | None) -> str:
    if exponent_interval is None:
        return "undecided"
    low, high = exponent_interval
    if low > _POWER_ABOVE:
        return "power"
    return "logarithmic" if high < _LOGARITHM_BELOW else "undecided"


def fit_growth(sizes: ArrayLike, bits: ArrayLike, *, confidence: float = 0.95) -> GrowthFit:
    """Fit bits against log₂ of the size by least squares, and test the logarithm against powers of the size.

    The exponent's interval is a profile interval in Box and Cox's family of powers. Both intervals assume independent
    scatter, of at least the variance of rounding to whole bits.

    Examples
    --------
    >>> sizes = [2, 4, 8, 16, 32, 64, 128]
    >>> fit_growth(sizes, [10, 13, 17, 20, 24, 27, 31]).verdict, fit_growth(sizes, [n + 3 for n in sizes]).verdict
    ('logarithmic', 'power')
    """
    confidence = check_real("confidence", confidence, above=0, below=1)
    logs = np.log2([check_real("sizes", size, above=0) for size in np.ravel(sizes).tolist()])
    y = np.array([check_real("bits", value) for value in np.ravel(bits).tolist()])
    if len(logs) != len(y) or len(set(logs)) < 2:
        raise InputError(
            f"there are {len(logs)} sizes and {len(y)} widths; give a width for each of two or more sizes."
        )
    slope, intercept = map(float, np.polyfit(logs, y, 1))

    slope_interval = None
    if len(y) > 2:
        allowed = _allowance(_squared_residuals(logs, y), len(y) - 2, confidence)
        half = math.sqrt(allowed / (len(y) * logs.var()))
        slope_interval = (slope - half, slope + half)

    exponent = exponent_interval = None
    if len(set(logs)) >= 4:
        exponent, exponent_interval = _best_exponent(logs, y, confidence)
    return GrowthFit(
        slope=slope,
        intercept=intercept,
        slope_interval=slope_interval,
        exponent=exponent,
        exponent_interval=exponent_interval,
        verdict=_verdict(exponent_interval),
        confidence=confidence,
    )


@dataclass(frozen=True)
class ScalingTest:
    """With the samplers held at δ/n and δ², the measured δ that each row attains, in units of `delta`.

    Attributes
    ----------
    greatest
        For each row, the most over all dimensions.
    holds
        Whether no row attains, in the larger half of the dimensions, over twice its most in the smaller half, or 2δ
        if that is more. None with one dimension.
    """

    delta: float
    greatest: Mapping[str, float]
    holds: bool | None


def attained_deltas(walk: BallWalk, rng: Any, *, normal_error: float | None = None) -> dict[str, float]:
    """Measure each row's δ over `SCALING_DELTA`, with exact arithmetic and samplers within δ/n and δ² of ideal.

    `normal_error` replaces δ/n.
    """

    def bits_for(error: float) -> int:
        """Both samplers are within half a grid step of ideal in the Prohorov distance."""
        return math.ceil(-math.log2(2 * error))

    normal = Rounded(bits_for(normal_error or SCALING_DELTA / walk.dimension))
    machine = Machine(format="exact", normal=normal, uniform=Grid(bits_for(SCALING_DELTA**2)))
    rows = trace(walk, machine, trials=_SCALING_TRIALS, rng=rng).rows
    return {name: row.delta / SCALING_DELTA for name, row in rows.items()}


def judge_scaling(attained: Sequence[Mapping[str, float]]) -> ScalingTest:
    """Tell whether what `attained_deltas` gave, in order of dimension, stays within a constant."""
    half = len(attained) // 2
    greatest = {row: max(point[row] for point in attained) for row in attained[0]}
    early = {row: max([1.0, *(point[row] for point in attained[:half])]) for row in greatest}
    holds = all(greatest[row] <= 2 * early[row] for row in greatest) if half else None
    return ScalingTest(SCALING_DELTA, greatest, holds)
