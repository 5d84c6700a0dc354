"""Tests of the mean, the variance, the skewness and the kurtosis, worded in the law's own units.

A law's own moments may be infinite or slow to settle, so the tests use normal scores: the values mapped to N(0,1).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.laws.standard import NORMAL, Law

__all__ = ["moments"]


@functools.cache
def _polynomials(bins: int) -> Floats:
    """Return standardised polynomials of degrees 1 to 4 in the normal scores of equally likely bins."""
    basis = np.linalg.qr(np.vander(special.ndtri((np.arange(bins) + 0.5) / bins), 5, increasing=True))[0].T[1:]
    return np.asarray(basis * np.sign(basis[:, -1:]) * math.sqrt(bins))


def _quantiles(law: Law, counts: Floats, *levels: float) -> str:
    """Compare some of the sample's quantiles with the law's."""
    seen = np.interp(levels, np.append(0, np.cumsum(counts)) / counts.sum(), np.linspace(0, 1, counts.size + 1))
    found, ideal = (" and ".join(law.place(x, 4) for x in law.quantile(u)) for u in (seen, levels))
    return f"about {found}, not {ideal}"


def moments(law: Law, sums: Floats, counts: Floats) -> Iterator[Finding]:
    """Test counts in equally likely bins. The `sums` are of the standardised values and of their squares.

    A message gives the law's own moment where the sums agree with the scores, and quantiles elsewhere.
    """
    total = counts.sum()
    scores = _polynomials(counts.size)
    level, spread, *higher = scores @ counts / total * np.sqrt([1, 2, 6, 24])
    level_p, spread_p, *higher_p = (pvalues.total_score(counts, score) for score in scores)
    shift, stretch = sums / total - [0, 1]

    # The scores of bins are bounded, and understate a shift that takes the values past them all.
    if law is NORMAL or (abs(level) > 1 and 1 < shift / level < 1e100):
        level_p = math.log(2) + special.log_ndtr(-abs(shift) * math.sqrt(total))
    if shift * level > level**2 / 2:
        level = shift * law.deviation
        digits = min(4 + int(math.log10(max(abs(law.mean / level), 10))), 17)
        message = f"the mean is {law.mean + level:.{digits}g}, not {law.mean:.{digits}g}"
    else:
        message = f"the values lie too {'high' if level > 0 else 'low'}: their median is {_quantiles(law, counts, 0.5)}"
    yield Finding("mean", message, level_p, level)

    if law is NORMAL:  # Chernoff's bound on both tails of χ².
        spread_p = math.log(2) - total * (stretch - math.log(max(1 + stretch, 1e-300))) / 2
    if stretch * spread > spread**2 / 4:
        spread = stretch
        message = f"the variance about {law.mean:g} is {percent(abs(spread))} too {'large' if spread > 0 else 'small'}"
    else:
        how = "spread out" if spread > 0 else "close together"
        message = f"the values are too {how}: their 10% and 90% points are {_quantiles(law, counts, 0.1, 0.9)}"
    yield Finding("variance", message, spread_p, spread)

    scale = "" if law is NORMAL else "mapped to a normal, "
    for name, error, log_p in zip(("skewness", "kurtosis"), higher, higher_p, strict=True):
        message = f"{scale}the {name} is about {abs(error):.2g} too {'high' if error > 0 else 'low'}"
        yield Finding("moments", message, log_p, error)
