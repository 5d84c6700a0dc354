"""Normal quantiles of random bits, drawn and rounded in one kernel and in one word, as most runs need them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.correct_rounding import Registers, doubted
from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, as_words, fma, high, rarely, where
from fixedwalk.arithmetic.simd.memory import load_row, store
from fixedwalk.arithmetic.simd.operations import enclosed, noise_at
from fixedwalk.arithmetic.simd.quantile import quantile, remoteness
from fixedwalk.arithmetic.simd.quick import no_peak, quick_failed, quick_peak, quick_product, quick_rule
from fixedwalk.samplers.philox import Source, four_uniforms
from fixedwalk.support.jit import inlined, lean_kernel

__all__ = ["SCRATCH_SHAPE", "fill_normals"]

Floats: TypeAlias = NDArray[np.float64]
#: A quantile's relative error, and its absolute one.
Errors: TypeAlias = tuple[float, float]

#: A piece has this many vectors of each of four rows, and stays in the nearest cache from one loop to the next.
_PIECE = 16
SCRATCH_SHAPE = (2, 4 * _PIECE, WIDTH)


@inlined
def _draw_piece(source: Source, drop: float, row: int, rows: int, starts: range, scratch: Floats) -> None:
    """Put the quantiles of up to four rows in ``scratch[1]``, with a line for each vector, row after row.

    Short loops let the processor overlap their iterations, which it cannot do for one long one.
    """
    tails, normals = scratch[0], scratch[1]
    vectors = len(starts)
    for k, start in enumerate(starts):
        a, b, c, d = four_uniforms(source, row, start, True, high(0.0))
        store(tails, k, 0, a + drop)
        store(tails, vectors + k, 0, b + drop)
        store(tails, 2 * vectors + k, 0, c + drop)
        store(tails, 3 * vectors + k, 0, d + drop)
    for k in range(rows * vectors):
        store(normals, k, 0, remoteness(load_row(tails, k)))
    for k in range(rows * vectors):
        store(normals, k, 0, quantile(load_row(tails, k), load_row(normals, k)))


@inlined
def _round_quickly(ar: Registers, normals: Floats, errors: Errors, out: Floats, row: int, starts: range) -> bool:
    """Round some vectors of a row to nearest-even, if that is the rule. Tell whether all are sure and in range."""
    if not ar.rules[0].quick_products:
        return False
    quick = quick_rule(ar, 0)
    peak = no_peak()
    sure = peak == 0
    for k, start in enumerate(starts):
        x = load_row(normals, k)
        # Doubling the error covers the rounding of the two ends.
        reach = fma(abs(x), 2 * errors[0], 2 * errors[1])
        result = quick_product(quick, x - reach, 1.0)
        sure = sure & (as_words(result) == as_words(quick_product(quick, x + reach, 1.0)))
        peak = quick_peak(quick, peak, result)
        store(out, row, start, result)
    return not (rarely(~sure) or quick_failed(quick, peak))


@inlined
def _rounded(ar: Registers, x: Vector, errors: Errors, noise: Vector) -> Vector:
    """Round one vector by any rule. A quantile that is too far out for one word is NaN, and is doubted."""
    error = abs(x) * errors[0] + errors[1]
    remote = x != x
    if rarely(remote):
        x, error = where(remote, 0.0, x), where(remote, 0.0, error)
    result = enclosed(ar, 0, x, error, noise)
    return doubted(ar, remote, result) if rarely(remote) else result


@lean_kernel
def fill_normals(
    source: Source,
    drop: float,
    rules: NDArray[Any],
    tally: NDArray[np.uint32],
    errors: Errors,
    noise: NDArray[np.uint32],
    scratch: Floats,
    out: Floats,
) -> None:
    """Fill `out` with quantiles, rounded by the first rule or in doubt. The uniform numbers are first less `drop`."""
    piece = scratch[1]
    positions, items = out.shape
    for top in range(0, positions, 4):
        rows = min(positions - top, 4)
        for first in range(0, items, _PIECE * WIDTH):
            starts = range(first, min(first + _PIECE * WIDTH, items), WIDTH)
            _draw_piece(source, drop, top, rows, starts, scratch)
            for row in range(top, top + rows):
                normals = piece[(row - top) * len(starts) :]
                if _round_quickly(Registers(rules, tally, 0), normals, errors, out, row, starts):
                    continue
                for k, start in enumerate(starts):
                    # Lanes past the last item fall off the end of the tally.
                    ar = Registers(rules, tally, max(start + WIDTH - items, 0))
                    store(out, row, start, _rounded(ar, load_row(normals, k), errors, noise_at(noise, row, start)))
