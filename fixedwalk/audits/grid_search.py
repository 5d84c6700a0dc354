"""Find the evenly spaced grid, of any step and offset, that a stream's values lie on.

A periodogram suggests a step, and least squares refines it. That costs nothing from the false-alarm budget, because
a grid is accepted only if values that fill their type would fit it, or any other, with a chance below `_CHANCE`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.grid_nulls import GridNull, sound_nulls
from fixedwalk.audits.laws.standard import UNIFORM, Law
from fixedwalk.audits.storage import EvenGrid, ValueSet

__all__ = ["find_grid"]

_CHANCE = 1e-9
#: How many distinct values are used from around 0, where floats are finest, and how many from the whole range.
_USED = 2048
#: Past this share of a step, an error hides whether a value is on the grid.
_TELLING = 0.46
#: The periodogram takes this many values, in this many bins to their median gap, and has this length.
_WINDOW, _BINS, _LENGTH = 128, 64, 1 << 16
#: A grid that shows only near 0, and is finer than this, is too fine for any test to see.
_FINEST_HIDDEN = 2.0**-30
#: A less simple grid must explain the values better by this much, in log-likelihood, to be preferred.
_SIMPLICITY = 5.0
#: With more distinct values than this, each is too rare for its count to say much.
_MOST_COUNTED = 1 << 15


@dataclass(frozen=True)
class _Points:
    """Distinct numbers in increasing order, how far each may be from its point of a grid, and how often each came."""

    x: Floats
    errors: Floats
    counts: Any

    def __getitem__(self, chosen: Any) -> _Points:
        return _Points(self.x[chosen], self.errors[chosen], self.counts[chosen])

    def gaps(self) -> _Points:
        """Return 0 and the distinct gaps between neighbours. They lie on a grid of the same step."""
        gaps = _Points(np.diff(self.x, prepend=self.x[0]), self.errors + np.roll(self.errors, 1), self.counts)
        gaps = gaps[np.argsort(gaps.x)]
        return gaps[np.diff(gaps.x, prepend=-np.inf) > 2 * gaps.errors]


class _Line(NamedTuple):
    """The points origin + k·step."""

    origin: float
    step: float

    def residuals(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the k of the nearest points, and how far the values lie above them."""
        k = np.rint((x - self.origin) / self.step)
        return k, x - self.origin - k * self.step


def _guessed_lines(window: _Points) -> Iterator[_Line]:
    """Yield the line that leaves no point out, and those at the first high peaks of the points' periodogram."""
    x = window.x
    step, origin = np.polyfit(np.arange(x.size), x, 1)
    yield _Line(origin, step)

    width = np.median(np.diff(x)) / _BINS
    spectrum = fft.rfft(np.bincount(np.rint((x - x[0]) / width).astype(np.intp)), _LENGTH)
    heights = np.abs(spectrum)
    peaks = 1 + np.flatnonzero((heights[1:-1] >= heights[:-2]) & (heights[1:-1] > heights[2:]))
    steps = width * _LENGTH / peaks
    peaks = peaks[(steps < 1.7 * _BINS * width) & (steps > max(4 * width, np.median(window.errors) / _TELLING))]
    # Multiples of a grid's frequency are nearly as strong as it is.
    for peak in peaks[heights[peaks] >= 0.75 * heights[peaks].max(initial=0)][:3]:
        step = width * _LENGTH / peak
        yield _Line(x[0] - step * np.angle(spectrum[peak]) / (2 * np.pi), step)


def _refitted(points: _Points, line: _Line, reach: float) -> _Line | None:
    """Improve a line that holds within `reach` of 0, or return None if the points do not lie on it.

    Each fit by least squares numbers the points twice as far out, so a rough step becomes precise without miscounting.
    """
    points = points[points.errors < _TELLING * line.step]
    points = points[np.argsort(np.abs(points.x))]
    if points.x.size < 2:
        return None
    stops = np.unique(np.abs(points.x).searchsorted(reach * 2.0 ** np.arange(64), side="right"))
    for stop in [*stops[stops > 1], points.x.size]:
        k, residuals = line.residuals(points.x[:stop])
        errors = points.errors[:stop]
        near = np.abs(residuals) <= 2 * errors + 4 * np.median(np.abs(residuals))
        if not np.ptp(k[near]):
            return None
        weights = near * (line.step / errors) ** 2
        middle, level = (weights @ values / weights.sum() for values in (k, residuals))
        slope = weights @ ((k - middle) * (residuals - level)) / (weights @ (k - middle) ** 2)
        line = _Line(line.origin + level - slope * middle, line.step + slope)
        if np.mean(np.abs(line.residuals(points.x[:stop])[1]) <= errors + line.step / 200) < 0.7:
            return None
    return line


def _lines(points: _Points, depth: int = 5) -> Iterator[_Line]:
    """Yield lines that the points may lie on, however few of a grid's points they are.

    Where no two points are neighbours, the gaps between their sorted gaps are far smaller, and so on, as in Euclid's
    algorithm. A step that shows at some depth is refined on each level above it in turn.
    """
    if points.x.size < 2 or not depth:
        return
    nearest = np.argsort(np.abs(points.x))[:_WINDOW]
    window = points[np.sort(nearest)]
    centre = points.x[nearest[0]]
    window = window[np.abs(window.x - centre) <= 2 * _WINDOW * np.median(np.diff(window.x))]
    gaps = points.gaps()
    guesses = itertools.chain(
        ((line, np.abs(window.x).max()) for line in (_guessed_lines(window) if window.x.size > 1 else ())),
        ((_Line(centre, line.step), abs(centre) + gaps.x[-1]) for line in _lines(gaps, depth - 1)),
    )
    yield from filter(None, (_refitted(points, *guess) for guess in guesses))


def _simplest(low: float, high: float) -> float:
    """Return the divisions in an interval that a person would have chosen, or else its middle."""
    middle = (low + high) / 2
    simple: list[float] = [round(middle)]
    # Any interval holds a decimal of enough digits, so only a much shorter one means something.
    for digits in range(1, int(math.log10(middle / max(high - low, middle * 1e-16)))):
        simple += [float(f"{middle:.{digits}g}"), 1 / float(f"{1 / middle:.{digits}g}")]
    return next((divisions for divisions in simple if low <= divisions <= high), middle)


def _is_shown(points: _Points, k: Floats, step: float, storage: ValueSet) -> bool:
    """Tell whether values that are the points `k` of a grid would be too unlikely if they filled their type."""
    distinct = np.unique(k).size
    # Two values for one point are a stuck bit.
    if distinct < max(0.999 * k.size, 2):
        return False
    # Some fine grid passes through any few values, however often they come. Repeats count only if it is filled.
    counts = points.counts if distinct > np.ptp(k) / 2 else 1
    cells = storage.gaps(points.x)
    # The log of the likelihood ratio pays for each point's choice of a value, and for the step and the offset.
    log_ratio = np.sum(counts * np.log(step / np.maximum(cells, 1e-17)) - np.log(2 * points.errors / cells + 1))
    return bool(log_ratio - 2 * math.log(8 / np.median(np.maximum(cells, points.errors))) > -math.log(_CHANCE))


def _candidates(points: _Points, line: _Line, storage: ValueSet) -> Iterator[tuple[EvenGrid, float]]:
    """Turn a line into grids that the values show, the simplest first, and how far their divisions are in doubt.

    One value in a thousand may be off them.
    """
    telling = points[points.errors < _TELLING * line.step]
    near = telling[np.abs(line.residuals(telling.x)[1]) <= 2 * telling.errors + np.median(points.errors) / 2]
    if near.counts.sum() <= 0.999 * telling.counts.sum():
        return
    # A uniform's first point may seem to lie just below 0 when its values were truncated.
    slack = min(2 * float(near.errors[0]) / line.step, 0.4)
    fitted_offset = (line.origin / line.step + slack) % 1 - slack
    # A fitted offset has an error of its own.
    loose = replace(near, errors=np.minimum(2 * near.errors, line.step / 2))
    for offset, held in ((0.0, near), (0.5, near), (fitted_offset, loose)):
        k = line.residuals(held.x)[0] + round(line.origin / line.step - offset)
        with np.errstate(divide="ignore", invalid="ignore"):
            bounds = np.sort([(held.x + side * held.errors) / (k + offset) for side in (-1, 1)], axis=0)
        least, most = np.nanmax(bounds[0]), np.nanmin(bounds[1])
        if 0 < least <= most < math.inf and _is_shown(held, k, line.step, storage):
            yield EvenGrid(_simplest(float(1 / most), float(1 / least)), float(offset)), 1 / least - 1 / most


def _errors(storage: ValueSet, x: Floats) -> list[Floats]:
    """Return ever looser bounds on how far values are from their points.

    They were held exactly, rounded once, truncated or rounded twice, or computed in float32.
    """
    cells = storage.gaps(x)
    # Subtraction, as in k·step − 4, leaves errors near 0 as large as those of the largest values.
    in_float64 = np.full(x.size, max(np.abs(x).max(), 1.0) * 2.0**-50)
    rounded = [cells / 2 + in_float64, 1.5 * cells + in_float64] if cells.max() > in_float64[0] else []
    return [in_float64, *rounded, cells / 2 + in_float64 * 2.0**28]


def _used(x: Floats, counts: Any) -> Any:
    """Choose the distinct values that the search uses. Rare ones may be strays, and the extremes may be clipped."""
    ordered = np.sort(counts)
    typical = ordered[np.cumsum(ordered).searchsorted(ordered.sum() / 2)]
    common = np.flatnonzero(counts >= typical / 8)
    if common.size >= 12:
        common = common[1:-1]
    start = max(int(x[common].searchsorted(0)) - _USED // 2, 0)
    return np.union1d(common[:: max(common.size // _USED, 1)], common[start : start + _USED])


def _held(law: Law, storage: ValueSet, grid: EvenGrid) -> EvenGrid | None:
    """Return a grid as `storage` holds it, or None if it is of no use."""
    # A normal on a wider step than 2 is no rounded normal in any useful sense, and one missing code is a hole.
    if grid.divisions < 0.5 or (isinstance(storage, EvenGrid) and storage.divisions - grid.divisions < 1.5):
        return None
    if storage.gap_at(0.75 if law is UNIFORM else 6.0) * grid.divisions < 1:
        return grid
    return replace(grid, kept_in=storage) if 1 / grid.divisions > _FINEST_HIDDEN else None


def _likeliest(law: Law, doubts: dict[EvenGrid, float], x: Floats, counts: Any) -> EvenGrid:
    """Choose the grid that explains the counts of the values best, and move it within its doubt to do better."""

    def score(null: GridNull) -> float:
        first, last = null.storage.span(x)
        # Values that stand for the same point share its mass.
        sharing = first.searchsorted(first, side="right") - first.searchsorted(first)
        return float(null.log_likelihood(first, last, counts) - counts @ np.log(sharing * null.storage.divisions))

    scores = {null: score(null) for grid in doubts for null in sound_nulls(law, grid) if isinstance(null, GridNull)}
    best = start = next(null for null in scores if scores[null] >= max(scores.values()) - _SIMPLICITY)
    grid = start.storage
    moves = [0.0, -1.0, 1.0, -2.0, 2.0]
    shifts = [0.0] if _is_plain(grid) else moves
    for size in doubts[grid] / 2.0 ** np.arange(3, 11) if grid.kept_in or doubts[grid] > 1e-5 * grid.divisions else ():
        near = best.storage
        moved = [
            replace(near, divisions=float(near.divisions + size * stretch), offset=float(near.offset + size * shift))
            for stretch, shift in itertools.product(moves, shifts)
        ]
        best = max((replace(best, storage=each) for each in moved), key=score)
    return best.storage if score(best) > scores[start] + _SIMPLICITY else grid


def _is_plain(grid: EvenGrid) -> bool:
    return grid.offset in (0, 0.5)


def _shown_grids(law: Law, storage: ValueSet, x: Floats, counts: Any) -> dict[EvenGrid, float]:
    """Return the grids that the values show, with their doubts.

    The search ends at a grid with a plain offset that the type resolves everywhere. One that it does not may be only
    the type's own rounding of a coarser grid, which takes looser errors to see.
    """
    doubts: dict[EvenGrid, float] = {}
    for errors in _errors(storage, x):
        points = _Points(x, errors, counts)
        for line in _lines(points):
            for candidate, doubt in _candidates(points, line, storage):
                if grid := _held(law, storage, candidate):
                    doubts.setdefault(grid, doubt)
            # Any two values lie exactly on some grid.
            if x.size > 2 and any(_is_plain(grid) and not grid.kept_in for grid in doubts):
                return doubts
    return doubts


def find_grid(law: Law, storage: ValueSet, head: Floats) -> EvenGrid | None:
    """Return the grid that best explains a stream's first values, if one is coarser than their `storage`."""
    x, counts = np.unique(head, return_counts=True)
    used = _used(x, counts)
    doubts = _shown_grids(law, storage, x[used], counts[used])
    # The coarsest come first, and of those the plainest.
    grids = sorted(doubts, key=lambda grid: (round(math.log2(grid.divisions) + 0.2), not _is_plain(grid)))
    if not grids or x.size > _MOST_COUNTED:
        return next(iter(grids), None)
    return _likeliest(law, {grid: doubts[grid] for grid in grids}, x, counts)
