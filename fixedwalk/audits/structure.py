"""Tests of structure in several dimensions: tuples, birthday spacings and three-term recurrences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, percent
from fixedwalk.audits.shape import chi_squares

__all__ = ["birthdays", "input_bits", "polar_views", "recurrences", "spacings", "tuples"]

_LONGEST_LAG = 1280


def polar_views(u: Floats) -> tuple[Floats, Floats]:
    """Return two streams that are uniform if pairs of normals are independent.

    The first holds each pair's radius and angle. The second holds the pair as a point of the unit
    disc, where that falls in an inscribed square. The usual ways to make two normals from two uniforms
    invert these maps, so the faults of the uniforms underneath come back into view.
    """
    first, second = special.ndtri(u[: u.size // 2 * 2]).reshape(-1, 2).T
    square = np.maximum(first * first + second * second, 1e-300)
    radial = np.exp(-0.5 * square)
    polar = np.column_stack([radial, np.arctan2(second, first) / (2 * np.pi) % 1.0]).ravel()
    disc = np.column_stack([first, second]) * np.sqrt(radial / square)[:, None]
    inside = (np.abs(disc[:, 0]) < 0.7) & (np.abs(disc[:, 1]) < 0.7)
    return np.minimum(polar, 1 - 2.0**-53), disc[inside].ravel() / 1.4 + 0.5


def _cells(u: Floats, dimension: int, bits: int) -> Any:
    """Number the cells of successive tuples, with `bits` bits a coordinate."""
    rows = u[: u.size // dimension * dimension].reshape(-1, dimension)
    weights = np.uint64(1) << np.arange(bits * (dimension - 1), -1, -bits, dtype=np.uint64)
    # Blocks fit a cache.
    blocks = np.array_split(rows, u.size // 32768 + 1)
    return np.concatenate([(block * 2.0**bits).astype(np.int64).view(np.uint64) @ weights for block in blocks])


def tuples(u: Floats, name: str, dimensions: tuple[int, ...] = (2, 3, 4, 8, 16)) -> Iterator[Finding]:
    """Test the histograms of successive tuples at every scale."""
    for dimension in dimensions:
        bits = min((u.size // dimension).bit_length(), 18) // dimension
        if bits:
            cells = _cells(u, dimension, bits).view(np.int64)
            counts = np.bincount(cells, minlength=1 << (dimension * bits)).reshape((2,) * (dimension * bits))
            # Halve each coordinate in turn, so that every level's cells are nearly cubes.
            order = np.arange(dimension * bits).reshape(dimension, bits).T.ravel()
            levels = list(chi_squares(counts.transpose(order).ravel()))[:-1]
            worst = min(levels)
            message = (
                f"{dimension} {name} in a row fill {worst.bins:,} equally likely cells unevenly, "
                f"by about {percent(worst.excess)}"
            )
            yield Finding("tuples", message, worst.log_p, worst.excess).among(len(levels))


def _equal_spacings(u: Floats, dimension: int, bits: int) -> tuple[int, float, float]:
    """Return how many spacings between sorted cells repeat, how many should, and the log p-value.

    The count is nearly Poisson with mean n³/4k for n points in k cells. No spacing has a chance above
    about n/k, and using that for all of them doubles the mean: the p-value is that of the doubled mean.
    """
    cells = _cells(u, dimension, bits)
    days = 2.0 ** (dimension * bits)
    rounds = math.ceil(cells.size / (4 * days) ** (1 / 3))
    cells = cells[: cells.size // rounds * rounds].reshape(rounds, -1)
    cells.sort(axis=1)
    gaps = np.diff(cells, axis=1)
    gaps.sort(axis=1)
    # A point that occurs twice is a tie, which other tests judge.
    seen = int(np.count_nonzero((gaps[:, 1:] == gaps[:, :-1]) & (gaps[:, 1:] > 0)))
    expected = rounds * cells.shape[1] ** 3 / (4 * days)
    tail = special.gammainc(seen, 2 * expected) if seen else 1.0
    return seen, expected, math.log(max(tail, 1e-300))


def spacings(u: Floats) -> Finding:
    """Look for a lattice of single values that is too fine to cause ties."""
    seen, expected, log_p = _equal_spacings(u[: 1 << 17], 1, 50)
    bits = 50 - math.log2(max(seen / expected, 1.0))
    message = f"at most about {bits:.0f} effective bits: {seen:,} equal spacings, {expected:.2g} expected"
    return Finding("spacings", message, log_p, bits)


def input_bits(u: Floats, name: str) -> Finding:
    """Count uniforms that agree to 46 bits, which is as well as `polar_views` can recover them."""
    close = 2.0**-46
    seen = int(np.count_nonzero(np.diff(np.sort(u)) <= close))
    bits = math.log2(max(u.size * (u.size - seen), 2) / 2 / max(seen, 1))
    message = f"the {name} take only about 2^{bits:.0f} values: {seen:,} ties among {u.size:,}"
    # Each value in turn falls close to an earlier one with a chance of at most 2n times the distance.
    return Finding("inputs", message, pvalues.at_least(seen, u.size, 2 * u.size * close), bits)


def birthdays(u: Floats, bits: int, name: str, dimensions: tuple[int, ...] = (2, 3, 4, 6, 8, 16)) -> Iterator[Finding]:
    """Run Marsaglia's birthday spacings test on tuples of values that have `bits` real bits each."""
    for dimension in dimensions:
        used = min(bits, 64 // dimension)
        if used * dimension >= 24 and u.size >= 16 * dimension:
            # Many small rounds add little to what a few show.
            enough = 64 * dimension * round(2 ** (used * dimension / 3))
            seen, expected, log_p = _equal_spacings(u[:enough], dimension, used)
            message = (
                f"{dimension} {name} in a row lie on a lattice: "
                f"{seen:,} equal birthday spacings, {expected:.3g} expected"
            )
            yield Finding("birthday", message, log_p, seen)


def _triples(u: Floats, lags: int, name: str) -> Iterator[Finding]:
    """Search u[i] ± u[i−a] ± u[i−b] mod 1, and the parity of their top bits, over every other i.

    The newest value turns each term into a uniform point of the circle, or a fair sign, independent
    of the past. So every sum is a plain random walk, and all pairs of lags are one matrix product.
    """
    turns = np.exp(2j * np.pi * u).astype(np.complex64)
    signs = np.where(u < 0.5, 1, -1).astype(np.float32)
    past, past_signs = (sliding_window_view(v[:-1], lags)[::2, ::-1].copy() for v in (turns, signs))
    now, now_signs = turns[lags::2, None], signs[lags::2, None]
    rows = len(past)
    for form, left, right in (
        ("u[i] − u[i−{}] − u[i−{}] mod 1", past * now.conj(), past),
        ("u[i] + u[i−{}] + u[i−{}] mod 1", past * now, past),
        ("u[i] + u[i−{}] − u[i−{}] mod 1", past * now, past.conj()),
        ("the exclusive or of the top bits of u[i], u[i−{}] and u[i−{}]", past_signs * now_signs, past_signs),
    ):
        lengths = np.abs(left.T @ right)
        np.fill_diagonal(lengths, 0)
        a, b = divmod(lengths.argmax(), lags)
        strength = float(lengths[a, b]) / rows
        log_p = pvalues.circle_walk(strength * rows, rows if right is past_signs else rows / 2)
        how = "is nearly constant" if strength > 0.9 else "is not uniform"
        message = f"a recurrence among the {name}: {form.format(a + 1, b + 1)} {how} (strength {strength:.2g} of 1)"
        yield Finding("recurrence", message, log_p, strength, mechanism=strength > 0.9).among(lags**2)


def recurrences(u: Floats, name: str) -> Iterator[Finding]:
    """Look for strong recurrences at long lags, and weak ones at short lags, at both ends of `u`."""
    for lags, rows in ((min(u.size // 8, _LONGEST_LAG), 96), (min(u.size // 8, 32), 8192)):
        length = min(lags + 2 * rows, u.size - 2)
        yield from _triples(u[:length], lags, name)
        # An odd start tests the other member of each pair.
        yield from _triples(u[(u.size - length - 1) | 1 :][:length], lags, name)
