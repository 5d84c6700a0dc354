"""The Prohorov and Lévy distances on the line, in time linear in the number of atoms once sorted."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fixedwalk.distances.laws import Atoms, Floats, LineLaw, as_atoms, as_law
from fixedwalk.support.checks import check_real

__all__ = ["levy", "prohorov_line", "unmatched_mass"]

_BLOCK = 2**15
_GROUP = 32
_PROBES = 256
_TOLERANCE = 1e-12
_NOISE = 2.0**-53
# Positive floats are ordered as their bit patterns are, so bisecting those finds a root to the last bit.
_PATTERNS = range(int(np.float64(1).view(np.int64)))


def _from_pattern(pattern: int) -> float:
    return float(np.int64(pattern).view(np.float64))


def _least_slack(points: Floats, mass: Floats, covered: Callable[[Floats, float], Floats], start: float) -> float:
    """Return the least ε ≥ `start` with ``mass - covered(points, ε) ≤ ε`` everywhere.

    Solving for a few points discards nearly all the others, so the law is evaluated about once a point.
    """

    def solve(points: Floats, mass: Floats) -> float:
        def enough(epsilon: float) -> bool:
            return bool((mass - covered(points, epsilon)).max() <= epsilon)

        return _from_pattern(bisect.bisect_left(_PATTERNS, True, key=lambda k: enough(_from_pattern(k))))

    epsilon = start
    while len(points) and epsilon < 1:
        stride = len(points) // _PROBES + 1
        epsilon = max(epsilon, solve(points[::stride], mass[::stride]))
        blocks = [slice(first, first + _BLOCK) for first in range(0, len(points), _BLOCK)]
        short = np.concatenate([mass[block] - covered(points[block], epsilon) > epsilon for block in blocks])
        short[::stride] = False
        points, mass = points[short], mass[short]
    return epsilon


def _levy(atoms: Atoms, law: LineLaw, lam: float) -> float:
    left = _least_slack(atoms.points, atoms.mass_before[1:], lambda x, e: law.at_most(x + lam * e), 0.0)
    return _least_slack(atoms.points, atoms.mass_from[:-1], lambda x, e: law.at_least(x - lam * e), left)


def levy(points: ArrayLike, law: Any = "normal", *, weights: ArrayLike | None = None, lam: float = 1) -> float:
    """Return the Lévy distance ``inf{ε : F(x − λε) − ε ≤ G(x) ≤ F(x + λε) + ε for all x}``.

    It is the Prohorov distance over half-lines only, so never above it. With ``lam=0`` it is
    Kolmogorov's distance. The absolute error is a few units of 10^-16, plus the points' spacing as floats
    over λ. The parameters are those of `prohorov_line`; an array as `law` gives the two-sample distance.

    Examples
    --------
    >>> round(levy([0, 0.25, 0.5, 0.75], "uniform"), 12)
    0.125
    >>> round(levy([0, 1, 2], [0.1, 1.1, 2.1], lam=2), 12)
    0.05
    """
    lam = check_real("lam", lam, above=0, closed=True)
    return _levy(as_atoms(points, weights), as_law(law), lam)


def _clamp(x: Floats, low: Floats, high: Floats) -> Floats:
    return np.minimum(np.maximum(x, low), high)


def _clamped_in_turn(start: float, low: Floats, high: Floats) -> Floats:
    """Return `start`, then its value after each clamp. Two clamps in a row are one, which halves the job."""
    values = np.empty(len(low) + 1)
    if len(low) > 1:
        second = low[1::2], high[1::2]
        values[::2] = _clamped_in_turn(start, _clamp(low[:-1:2], *second), _clamp(high[:-1:2], *second))
    values[0] = start
    values[1::2] = _clamp(values[:-1:2], low[::2], high[::2])
    return values


def unmatched_mass(atoms: Atoms, law: LineLaw, reach: float) -> float:
    """Return the least mass that any coupling of the atoms with the law moves further than `reach`.

    From left to right, each atom takes the leftmost free mass within reach. The pass tracks only the lead
    of the law's used mass over the atoms', which stays small and so keeps its digits.
    """
    count = len(atoms.points)
    middle = min(int(np.searchsorted(atoms.mass_before, 0.5)), count)
    edges = [*range(0, middle, _BLOCK), *range(middle, count, _BLOCK), count]

    def allowed_leads(first: int, last: int, group: int) -> tuple[Floats, Floats]:
        """Return, for each group of atoms, the limits within which a lead suits all of them."""
        starts = slice(first, last, group)
        ends = slice(first + group, last + 1, group)
        left = atoms.points[first + group - 1 : last : group] - reach
        right = atoms.points[starts] + reach
        if first < middle:
            return law.below(left) - atoms.mass_before[starts], law.at_most(right) - atoms.mass_before[ends]
        return atoms.mass_from[starts] - law.at_least(left), atoms.mass_from[ends] - law.above(right)

    lead = unmatched = 0.0
    for first, last in itertools.pairwise(edges):
        if (last - first) % _GROUP == 0:
            # In the bulk of a good table, a few of the atoms show that the whole block changes nothing.
            low, high = allowed_leads(first, last, _GROUP)
            if low.max() <= lead <= high.min():
                continue
        low, high = allowed_leads(first, last, 1)
        leads = _clamped_in_turn(lead, low, high)
        unmatched += float((np.maximum(leads[:-1], low) - leads[1:]).sum())
        lead = float(leads[-1])
    return min(unmatched, 1.0)


def _secant(pair: list[tuple[float, float]]) -> float:
    if len(pair) < 2 or pair[0][1] == pair[1][1]:
        return math.nan
    (a, at_a), (b, at_b) = pair
    return b - at_b * (b - a) / (at_b - at_a)


def _crossing(falling: Callable[[float], float], low: float) -> float:
    """Return, from above, the least ε ≥ `low` with ``falling(ε) ≤ ε``.

    For a law on a grid the function drops steeply to a corner just past the root, where Brent's method
    only bisects. Secants through two points on the left land on the root at once.
    """
    high, guess = 1.0, low
    # The points tried on each side of the root, as (ε, falling(ε) − ε), and the bracket's logarithmic widths.
    left: list[tuple[float, float]] = []
    right: list[tuple[float, float]] = []
    widths = [math.inf] * 3
    while True:
        value = falling(guess)
        (left if value > guess else right).append((guess, value - guess))
        low, high = max(low, min(guess, value)), min(high, max(guess, value))
        margin = _TOLERANCE * high + _NOISE
        if high - low <= 2 * margin:
            return high

        # Secants are trusted while they halve the bracket every three steps.
        widths.append(math.log(high / low))
        secants = [_secant(left[-2:]), _secant(left[-1:] + right[-1:])] if widths[-1] < widths[-4] / 2 else []
        fallback = math.sqrt(low) * math.sqrt(high) if len(widths) > 4 else min(1.5 * low, (low + high) / 2)
        guess = next((x for x in secants if low <= x < high), fallback)
        guess = min(max(guess, low + margin), high - margin)


def prohorov_line(points: ArrayLike, law: Any = "normal", *, weights: ArrayLike | None = None, lam: float = 1) -> float:
    """Return the Prohorov distance between atoms or samples and another law on the line.

    The result is computed in float64: its error is about 10^-12 of itself, plus a few units of 10^-16,
    plus the points' spacing as floats over λ. For samples it is the distance of their empirical law.

    Parameters
    ----------
    points
        The atoms or samples, in any order. Infinite ones match nothing finite.
    law
        ``"normal"``, ``"uniform"`` (on [0, 1]), a continuous SciPy law, a continuous CDF that takes arrays,
        a (cdf, ppf) pair, or an array of samples.
    weights
        Probabilities or counts, which are scaled to sum to 1. The default is equal weights.
    lam
        The distance λ that weighs as much as a probability of 1. With 0 this is total variation.

    Examples
    --------
    >>> round(prohorov_line([0.125, 0.375, 0.625, 0.875], "uniform"), 9)
    0.111111111
    """
    lam = check_real("lam", lam, above=0, closed=True)
    atoms, other = as_atoms(points, weights), as_law(law)
    lower = _levy(atoms, other, lam)
    return lower and _crossing(lambda epsilon: unmatched_mass(atoms, other, lam * epsilon), lower)
