"""The gamma, chi-squared and Poisson laws at a large shape or mean.

SciPy's incomplete gamma function is too small from 4.5 standard deviations out: by 5% at a shape of 10⁷, and
fourfold at 10⁹. Its density has no right digit at 10¹⁵. An audit would blame the generator for that.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from fixedwalk.audits.findings import Floats

__all__ = ["is_large", "large_values"]

_FAMILIES = ("gamma", "erlang", "chi2", "poisson")
_LARGE = 2e6
#: From a shape of 10⁶ on, no mass that a float64 can hold lies farther than this share from the mean.
_REACH = 0.05
#: The series of 2(d − log(1 + d))/d² in d, and of Temme's first coefficient in η.
_SQUARE = [2 * (-1) ** power / (power + 2) for power in range(13)]
_FIRST = [-1 / 3, 1 / 12, -2 / 135, 1 / 864]


def is_large(family: str, shapes: list[float]) -> bool:
    """Tell whether `large_values` serves this law."""
    return family in _FAMILIES and len(shapes) == 1 and _LARGE <= shapes[0] < math.inf


def large_values(family: str, parameter: float, z: Any) -> dict[str, Floats]:
    """Return Pr[Z ≤ z], Pr[Z > z] and the density, by SciPy's names, each to about 12 digits.

    These are Temme's uniform asymptotic expansion and Stirling's, to the first order in 1/shape.
    """
    scale = 2 if family == "chi2" else 1
    shape, x, sign = parameter / scale, z / scale, 1
    if family == "poisson":
        # There are at most k events by a time just when event k + 1 comes after it.
        shape, x, sign = np.clip(np.floor(z) + 1, 0.9 * parameter, 1.1 * parameter), parameter, -1

    excess = np.clip((x - shape) / shape, -_REACH, _REACH)
    eta = excess * np.sqrt(polyval(excess, _SQUARE))
    score = sign * eta * np.sqrt(shape)
    bell = np.exp(-score * score / 2) / np.sqrt(2 * math.pi * shape)
    skew = sign * bell * (polyval(eta, _FIRST) - 1 / (540 * shape))
    return {
        "cdf": np.maximum(special.ndtr(score) - skew, 0),
        "sf": np.maximum(special.ndtr(-score) + skew, 0),
        "pdf": bell / (scale * (1 + excess) * (1 + 1 / (12 * shape))),
    }
