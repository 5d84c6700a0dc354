"""The five rows of one step of the ball walk. This is the only copy.

The same source runs compiled on one word or two, and as plain Python on gmpy2 or mpmath numbers. The ideal
walk is the one whose rules round nothing. Arrays have a row for each coordinate and a column for each item,
an item being one step of one chain.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.simd.lanes import as_words, where
from fixedwalk.arithmetic.simd.memory import constant, load, prefetch, span, store, transpose_tile
from fixedwalk.arithmetic.simd.operations import Unit, add, at, convert, noise_at, root, square_root
from fixedwalk.arithmetic.simd.partial_sums import Parts, total_in_parts
from fixedwalk.ballwalk.bodies.contains.screen import locate
from fixedwalk.ballwalk.tiles import divide_tile, multiply_tile, sum_of_squares
from fixedwalk.support.jit import inlined, lean_kernel

__all__ = ["PHI", "RULES", "SITES", "SUM", "Noise", "ProposedRows", "R", "S", "U", "W", "Y", "move", "propose"]

#: The rounding rules of an arithmetic, in order. ``sum`` is row R's accumulator.
RULES = ("Phi", "R", "S", "U", "W", "Y", "sum")
PHI, R, S, U, W, Y, SUM = range(len(RULES))


class Noise(NamedTuple):
    """The random words of stochastic rounding in `propose`, for each place that rounds."""

    square: NDArray[np.uint32]
    add: NDArray[np.uint32]
    scale: NDArray[np.uint32]
    divide: NDArray[np.uint32]
    shrink: NDArray[np.uint32]
    #: Three rows: the sum's way out of the accumulator, its square root, and U's root.
    scalars: NDArray[np.uint32]


#: The places where stochastic rounding draws words, in the order of their purposes.
SITES = ("Phi", "U", "Y", *Noise._fields)


class ProposedRows(NamedTuple):
    """What `propose` fills in. S and W are zero where the attempt is void."""

    void: NDArray[np.uint8]
    #: R, and S unless that array has no rows.
    lengths: Array
    spheres: Array
    #: W, with a row for each item, as `move` reads it.
    steps: Array


@lean_kernel
def propose(
    unit: Unit,
    constants: Array,
    pairwise: bool,
    parts: Parts | None,
    normals: Array,
    uniforms: Array,
    noise: Noise,
    scratch: Array,
    out: ProposedRows,
) -> None:
    """Compute rows R, S and W from Φ and U. `constants` holds r and the void threshold.

    `scratch` has room for two tiles. Without `parts`, the code for partial sums and fused squares is not even compiled.
    """
    void, lengths, spheres, steps = out
    n = len(normals)
    tile, spare = scratch[0], scratch[1]
    # In a loop of their own, the processor overlaps the long chains of U^(1/n). Each waits where R will go.
    for start in range(0, normals.shape[1], span()):
        shrink = root(at(unit, start), W, load(uniforms, 0, start), n, noise_at(noise.scalars, 2, start))
        store(lengths, 0, start, shrink)

    for start in range(0, normals.shape[1], span()):
        ar = at(unit, start)
        for i in range(n):
            # The processor cannot foresee so many streams of memory by itself.
            prefetch(normals, i, start + span())
            prefetch(steps, start, i * span())
            store(tile, i, 0, load(normals, i, start))
        shrink = load(lengths, 0, start)

        # R = ‖Φ‖
        if parts is None:
            squares = sum_of_squares(ar, SUM, tile, pairwise, noise.square, noise.add, spare)
        else:
            squares = total_in_parts(ar, SUM, parts, normals, normals, spare, noise.add, noise.square)
        squares = convert(ar, R, squares, noise_at(noise.scalars, 0, start))
        length = square_root(ar, R, where(squares < 0.0, 0.0, squares), noise_at(noise.scalars, 1, start))
        short = (length < constant(constants, 0, 1)) | ~(0.0 < length)  # noqa: SIM300
        store(lengths, 0, start, length)
        store(void, 0, start, where(short, as_words(0.0) + 1, 0))

        # S = rΦ/R
        multiply_tile(ar, S, tile, where(short, 0.0, constant(constants, 0, 0)), noise.scale, spare)
        divide_tile(ar, S, spare, where(short, 1.0, length), noise.divide, tile)
        for i in range(len(spheres)):
            prefetch(spheres, i, start + span())
            store(spheres, i, start, load(tile, i, 0))

        # W = U^(1/n)·S
        multiply_tile(ar, W, tile, shrink, noise.shrink, spare)
        for i in range(0, n, span()):
            transpose_tile(spare, i, 0, steps, start)


@inlined
def move(ar: Unit, screen: Any, x: Array, steps: Array, noise: NDArray[np.uint32], item: int, y: Array) -> int:
    """Compute y = x + W for one item and tell where it lies: Y is y if that is inside, and otherwise x.

    Here arrays have a column for each coordinate, and x and y have one row.
    """
    for start in range(0, y.shape[1], span()):
        store(y, 0, start, add(ar, Y, load(x, 0, start), load(steps, item, start), noise_at(noise, item, start)))
    return locate(screen, y, 0, None, 0.0)
