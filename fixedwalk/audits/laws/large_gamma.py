"""The gamma, chi-squared and Poisson laws at a large shape or mean.

SciPy's incomplete gamma function is too small from 4.5 standard deviations out: by 5% at a shape of 10⁷, and
fourfold at 10⁹. Its density has no right digit at 10¹⁵. An audit would blame the generator for that.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from fixedwalk.audits.findings import Floats

__all__ = ["Values", "is_large", "large_values"]

_FAMILIES = ("gamma", "erlang", "chi2", "poisson")
_LARGE = 2e6
#: From a shape of 10⁶ on, no mass that a float64 can hold lies farther than this share from the mean.
_REACH = 0.05
#: The series of 2(d − log(1 + d))/d² in d, and of Temme's first coefficient in η.
_SQUARE = [2 * (-1) ** power / (power + 2) for power in range(13)]
_FIRST = [-1 / 3, 1 / 12, -2 / 135, 1 / 864]


class Values(NamedTuple):
    """Pr[Z ≤ z], Pr[Z > z] and the density or mass at z, by SciPy's names."""

    cdf: Floats
    sf: Floats
    pdf: Floats


def _gamma_values(shape: Any, x: Any) -> Values:
    """Use Temme's uniform asymptotic expansion and Stirling's, to the first order in 1/shape."""
    excess = np.clip((x - shape) / shape, -_REACH, _REACH)
    eta = excess * np.sqrt(polyval(excess, _SQUARE))
    score = eta * np.sqrt(shape)

    bell = np.exp(-score * score / 2) / np.sqrt(2 * math.pi * shape)
    skew = bell * (polyval(eta, _FIRST) - 1 / (540 * shape))
    return Values(
        cdf=np.maximum(special.ndtr(score) - skew, 0),
        sf=np.maximum(special.ndtr(-score) + skew, 0),
        pdf=bell / ((1 + excess) * (1 + 1 / (12 * shape))),
    )


def is_large(family: str, shapes: tuple[float, ...]) -> bool:
    """Tell whether `large_values` serves this law."""
    return family in _FAMILIES and len(shapes) == 1 and _LARGE <= shapes[0] < math.inf


def large_values(family: str, parameter: float, z: Floats) -> Values:
    """Return both tails and the density at `z`, each to about 12 digits."""
    if family == "poisson":
        # There are at most k events by a time just when event k + 1 comes after it.
        events = np.clip(np.floor(z) + 1, 0.9 * parameter, 1.1 * parameter)
        waiting = _gamma_values(events, float(parameter))
        return Values(cdf=waiting.sf, sf=waiting.cdf, pdf=waiting.pdf)
    scale = 2 if family == "chi2" else 1
    values = _gamma_values(parameter / scale, z / scale)
    return values._replace(pdf=values.pdf / scale)
