"""Tests of structure in several dimensions: counts of tuples, and birthday spacings."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import SEEN, Finding, Floats, Sketch, percent, strongest
from fixedwalk.audits.shape import chi_squares

__all__ = ["CLEAR", "birthdays", "blocks", "equal_spacings", "input_bits", "polar_views", "tuples"]

#: Evidence this strong of a coarser resolution makes later tests look at fewer bits.
CLEAR = 1e-4


def blocks(values: Any) -> list[Any]:
    """Cut an array into blocks that fit a cache."""
    return np.array_split(values, values.size // 65536 + 1)


def _rows(u: Floats, dimension: int) -> Floats:
    return u[: u.size // dimension * dimension].reshape(-1, dimension)


def polar_views(u: Floats) -> tuple[Floats, Floats]:
    """Return two streams that are uniform if pairs of normals are independent.

    The first holds each pair's radius and angle. The second holds the pair as a point of the unit
    disc, where that falls in an inscribed square. The usual ways to make two normals from two uniforms
    invert these maps, so the faults of the uniforms underneath come back into view.
    """
    polar, disc = [], []
    for block in blocks(_rows(u, 2)):
        first, second = special.ndtri(block.T, order="C")
        square = first * first + second * second + 1e-300
        radial = np.exp(-0.5 * square)
        polar.append(np.column_stack([radial, np.arctan2(second, first) / (2 * np.pi) + 0.5]))
        point = np.sqrt(radial / square) / 1.4 * [first, second]
        disc.append(point.T.compress(np.abs(point).max(axis=0) < 0.5, axis=0) + 0.5)
    return np.concatenate(polar).ravel().clip(max=1 - 2.0**-53), np.concatenate(disc).ravel()


def _cells(rows: Floats, bits: int) -> Any:
    """Number the cells of tuples, with `bits` bits a coordinate."""
    weights = np.uint64(1) << bits * np.arange(rows.shape[1], dtype=np.uint64)[::-1]
    return np.concatenate([(block * 2.0**bits).astype(np.int64).view(np.uint64) @ weights for block in blocks(rows)])


def tuples(u: Floats, name: str, dimensions: tuple[int, ...]) -> Iterator[Finding]:
    """Test the histograms of successive tuples at every scale."""
    for dimension in dimensions:
        if bits := min((u.size // dimension).bit_length(), 16) // dimension:
            axes = dimension * bits
            counts = np.bincount(_cells(_rows(u, dimension), bits).view(np.int64), minlength=1 << axes)
            # Halve each coordinate in turn, so that every level's cells are nearly cubes.
            order = np.arange(axes).reshape(dimension, bits).T.ravel()
            *levels, _ = chi_squares(counts.reshape((2,) * axes).transpose(order).ravel())
            words = f"{dimension} {name} in a row fill {{:,}} equally likely cells unevenly, by about {{}}".format
            yield strongest(
                Finding(
                    "tuples",
                    words(cells.size, percent(excess)),
                    log_p,
                    excess,
                    sketch=Sketch(range(cells.size), cells, "cell", "tuples"),
                )
                for log_p, _, _, excess, cells in levels
            )


def equal_spacings(u: Floats, dimension: int, bits: int, most: int) -> tuple[int, float, float]:
    """Return how many spacings between the sorted cells of tuples repeat, how many should, and the log p-value.

    The count is nearly Poisson with mean n³/4k for n points in k cells. No spacing has a chance above
    about n/k, and using that for all of them doubles the mean: the p-value is that of the doubled mean.

    To sort only about `most` tuples, it takes those in a slab of the cube. That costs less power than taking the first.
    """
    rows = _rows(u, dimension)
    slab = min(math.ceil(most / len(rows) * 2**bits) / 2**bits, 1)
    cells = _cells(rows.compress(rows[:, 0] < slab, axis=0), bits)
    days = slab * 2.0 ** (dimension * bits)
    rounds = math.ceil((cells.size + 1) / (4 * days) ** (1 / 3))
    cells = np.sort(cells[: cells.size // rounds * rounds].reshape(rounds, -1))
    gaps = np.sort(np.diff(cells))
    # A point that occurs twice is a tie, which other tests judge.
    seen = int(np.count_nonzero((gaps[:, 1:] == gaps[:, :-1]) & (gaps[:, 1:] > 0)))
    expected = rounds * cells.shape[1] ** 3 / (4 * days)
    return seen, expected, math.log(special.gammainc(seen, 2 * expected) + 1e-300) if seen else 0.0


def input_bits(u: Floats, name: str, most: int) -> Finding:
    """Count uniforms that agree to 46 bits, which is as well as `polar_views` can recover them.

    It sorts about `most` of them, from the middle of their range.
    """
    share = min(most / (u.size + 1), 1)
    u = np.sort(u.compress(np.abs(u - 0.5) < share / 2))
    close = 2.0**-46
    seen = int(np.count_nonzero(np.diff(u) <= close))
    bits = math.log2(max(u.size * (u.size - seen), 2) / 2 / max(seen, 1) / share)
    message = f"the {name} of pairs take only about 2^{bits:.0f} values: {seen:,} ties among {u.size:,}"
    # Each value in turn falls close to an earlier one with a chance of at most 2n times the distance.
    return Finding("inputs", message, pvalues.at_least(seen, u.size, 2 * u.size * close / share), bits)


def birthdays(u: Floats, name: str, dimensions: tuple[int, ...], bits: int, most: int) -> Iterator[Finding]:
    """Run Marsaglia's birthday spacings test on tuples of about `most` values that have `bits` real bits each."""
    for dimension in dimensions:
        used = min(bits, 64 // dimension)
        if used * dimension >= 24 and u.size >= 16 * dimension:
            # Many small rounds add little to what a few show.
            enough = 64 * dimension * round(2 ** (used * dimension / 3))
            seen, expected, log_p = equal_spacings(u[-enough:], dimension, used, most // dimension)
            message = (
                f"{dimension} {name} in a row lie on a lattice: "
                f"{seen:,} equal birthday spacings, {expected:.3g} expected"
            )
            yield Finding("birthday", message, log_p, seen, sketch=Sketch(SEEN, [seen, expected], "", "equal spacings"))
