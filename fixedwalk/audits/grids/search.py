"""Find the evenly spaced grid, of any step and offset, that a stream's values lie on."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.grids.evidence import Sample, is_shown, samples, voters
from fixedwalk.audits.grids.likeliest import likeliest_grid
from fixedwalk.audits.grids.spacing import Line, from_count, from_gaps, from_spectrum
from fixedwalk.audits.lattices import Lattice
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.nulls import Floating, Null, TiedMidpoints

__all__ = ["find_grid"]

#: A grid that shows only near 0, and is finer than this, is too fine for any test to see.
_FINEST_HIDDEN = 2.0**-30
#: Grids too fine to measure from a few values are still found if they are among these.
_ROUND_DIVISIONS = np.array(
    sorted([2**bits + shift for bits in range(2, 50) for shift in (-1, 0, 1)] + [10**power for power in range(1, 15)])
)
_ROUND_TRIES = 2 * _ROUND_DIVISIONS.size


def _likely_divisions(low: float, high: float) -> list[float]:
    """Return the divisions in an interval that are worth trying, first any that a person would have chosen."""
    middle = (low + high) / 2
    simple: list[float] = [round(middle)]
    # Any interval holds a decimal of enough digits, so only a much shorter one means something.
    for digits in range(1, int(math.log10(middle / max(high - low, middle * 1e-16)))):
        simple += [float(f"{middle:.{digits}g}"), 1 / float(f"{1 / middle:.{digits}g}")]
    simplest = [divisions for divisions in simple if low <= divisions <= high][:1]
    # Where few digits leave the step in doubt, the counts of the values can tell more.
    others = np.linspace(low, high, 17).tolist() if high - low > 1e-4 * middle else []
    return [*simplest, middle, *others]


def _lattices_through(sample: Sample, k: Floats, offset: float) -> list[Lattice]:
    """Return lattices of this offset on which the values are the points `k`."""
    positions = k + offset
    at_zero = positions == 0
    if at_zero.all() or np.any(np.abs(sample.x[at_zero]) > sample.errors[at_zero]):
        return []
    others = sample.where(~at_zero)
    steps = others.x / positions[~at_zero]
    slack = others.errors / np.abs(positions[~at_zero])
    least = float(np.max(steps - slack))
    most = float(np.min(steps + slack))
    if not 0 < least <= most:
        return []
    return [Lattice(sample.storage.law, divisions, offset) for divisions in _likely_divisions(1 / most, 1 / least)]


def _shifted_lattice(sample: Sample, line: Line) -> Lattice:
    """Return the lattice of any offset that leaves the values the most room within their errors."""
    k = line.indices(sample.x)
    residuals = line.residuals(sample.x, k)
    # The room is concave in the step, and the two values that limit it say which way it grows.
    high = 8 * float(sample.errors.max()) / max(np.ptp(k), 1)
    low = -high
    for _ in range(40):
        tilted = residuals - k * (low + high) / 2
        grows = k[np.argmax(tilted - sample.errors)] > k[np.argmin(tilted + sample.errors)]
        low, high = ((low + high) / 2, high) if grows else (low, (low + high) / 2)

    fitted = 1 / (line.step + low)
    for divisions in (max(round(fitted), 1), fitted):
        offsets = sample.x * divisions - k
        least = float(np.max(offsets - sample.errors * divisions))
        most = float(np.min(offsets + sample.errors * divisions))
        if least <= most:
            break
    offset = (least + most) / 2 % 1
    # A uniform's first point may seem to lie just below 0 when its values were truncated.
    if sample.storage.law is UNIFORM and 1 - offset <= 2 * sample.errors[0] * divisions:
        offset -= 1
    return Lattice(sample.storage.law, divisions, offset)


def _lattices_along(sample: Sample, line: Line) -> list[Lattice]:
    """Turn a rough line into lattices that hold the values near it, the simplest first."""
    sample = sample.telling(line.step)
    if sample.x.size < 2:
        return []
    residuals = line.residuals(sample.x, line.indices(sample.x))
    near = sample.where(np.abs(residuals) <= 2 * sample.errors + np.median(sample.errors) / 2)
    if near.x.size < 2 or near.counts.sum() < 0.99 * sample.counts.sum():
        return []
    k = line.indices(near.x)
    lattices = []
    for offset in (0.0, 0.5):
        lattices += _lattices_through(near, k + round(line.origin / line.step - offset), offset)
    return [*lattices, _shifted_lattice(near, line)]


def _round_lattices(sample: Sample) -> Iterator[Lattice]:
    """Yield the round lattices that a few of the values fit."""
    few = sample.where(np.linspace(0, sample.x.size - 1, 16).astype(np.intp))
    usable = _ROUND_DIVISIONS[_ROUND_DIVISIONS * few.errors.max() <= 0.25][:, None]
    for offset in (0.0, 0.5):
        positions = usable * few.x - offset
        strays = np.sum(np.abs(positions - np.rint(positions)) > usable * few.errors, axis=1)
        # Any multiple of the divisions fits as well as they do.
        for divisions in usable[strays <= 1, 0][:2].tolist():
            yield Lattice(sample.storage.law, divisions, offset)


def _shown_lattices(sample: Sample) -> Iterator[Lattice]:
    points = sample.common()
    lines = [*from_gaps(points), *from_count(points)]
    if isinstance(sample.storage, Lattice):
        lines += from_spectrum(points, sample.storage.widest)
    measured = dict.fromkeys(lattice for line in lines for lattice in _lattices_along(sample, line))
    yield from (lattice for lattice in _round_lattices(sample) if is_shown(sample, lattice, _ROUND_TRIES))
    yield from (lattice for lattice in measured if is_shown(sample, lattice))


def _stored_grids(own: Null, storage: Null, values: tuple[Floats, Floats]) -> Iterator[Lattice]:
    """Yield the grids that hold the values if their type is `storage`, those that need the least error first."""
    widest_cell = storage.width_at(0.75 if storage.law is UNIFORM else 6.0)
    for sample in samples(own, storage, *values):
        for lattice in _shown_lattices(sample):
            if widest_cell * lattice.divisions < 1:
                yield lattice
            elif 1 / lattice.divisions > _FINEST_HIDDEN:
                yield dataclasses.replace(lattice, storage=storage)


def _can_hold_a_grid(storage: Null) -> bool:
    # A few values that are short in binary are no sign of so narrow a float.
    return storage.precision >= 8 if isinstance(storage, Floating) else not isinstance(storage, TiedMidpoints)


def find_grid(own: Null, storages: Sequence[Null], head: Floats) -> Lattice | None:
    """Return the grid that best explains a stream's first values, whose type is `own`.

    `storages` are the types that they may have had. The first is the likeliest, and is itself the grid if it is
    evenly spaced and none is coarser.
    """
    values = voters(head)
    first = storages[0] if isinstance(storages[0], Lattice) else None
    found = [first] if first else []
    for storage in filter(_can_hold_a_grid, storages):
        found += _stored_grids(own, storage, values)
    if own.law is UNIFORM:
        # Only the numbering of a uniform's points matters, so a plain offset is worth a looser fit.
        found.sort(key=lambda grid: grid.offset not in (0, 0.5))
    return likeliest_grid(list(dict.fromkeys(found)), first, head) if found else None
