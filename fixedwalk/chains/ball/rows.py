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
from fixedwalk.arithmetic.simd.operations import (
    Unit,
    add,
    at,
    convert,
    divide,
    multiply,
    noise_at,
    root,
    square_root,
    total,
)
from fixedwalk.arithmetic.simd.partial_sums import Parts, total_in_parts
from fixedwalk.bodies.contains.fast_filter import locate
from fixedwalk.support.jit import inlined, lean_kernel

__all__ = ["PHI", "RULES", "SUM", "Noise", "R", "S", "U", "W", "Y", "move", "propose"]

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
    void: NDArray[np.uint8],
    lengths: Array,
    spheres: Array,
    steps: Array,
) -> None:
    """Compute rows R, S and W from Φ and U. `constants` holds r and the void threshold.

    S and W are zero where the attempt is void. `spheres` may be empty. `steps` has a row for each item, as `move`
    reads it. `scratch` has room for one vector of each coordinate. Without `parts`, the code for partial sums
    and fused squares is not even compiled.
    """
    n = len(normals)
    for start in range(0, normals.shape[1], span()):
        ar = at(unit, start)

        # R = ‖Φ‖
        if parts is None:
            for i in range(n):
                # The processor cannot foresee so many streams of memory by itself.
                prefetch(normals, i, start + span())
                prefetch(steps, start, i * span())
                phi = load(normals, i, start)
                store(scratch, i, 0, multiply(ar, SUM, phi, phi, noise_at(noise.square, i, start)))
            squares = total(ar, SUM, scratch, 0, noise.add, pairwise)
        else:
            squares = total_in_parts(ar, SUM, parts, normals, normals, scratch, noise.add, noise.square)
        squares = convert(ar, R, squares, noise_at(noise.scalars, 0, start))
        length = square_root(ar, R, where(squares < 0.0, 0.0, squares), noise_at(noise.scalars, 1, start))
        short = (length < constant(constants, 0, 1)) | ~(0.0 < length)  # noqa: SIM300
        store(lengths, 0, start, length)
        store(void, 0, start, where(short, as_words(0.0) + 1, 0))
        radius, length = where(short, 0.0, constant(constants, 0, 0)), where(short, 1.0, length)

        # S = rΦ/R and W = U^(1/n)·S
        shrink = root(ar, W, load(uniforms, 0, start), n, noise_at(noise.scalars, 2, start))
        for i in range(n):
            scaled = multiply(ar, S, radius, load(normals, i, start), noise_at(noise.scale, i, start))
            sphere = divide(ar, S, scaled, length, noise_at(noise.divide, i, start))
            store(scratch, i, 0, multiply(ar, W, shrink, sphere, noise_at(noise.shrink, i, start)))
            if len(spheres):
                prefetch(spheres, i, start + span())
                store(spheres, i, start, sphere)
        for i in range(0, n, span()):
            transpose_tile(scratch, i, 0, steps, start)


@inlined
def move(
    ar: Unit, screen: Any, states: Array, chain: int, steps: Array, noise: NDArray[np.uint32], item: int, y: Array
) -> int:
    """Compute y = x + W for one item and tell where it lies: Y is y if that is inside, and otherwise x.

    Here arrays have a column for each coordinate.
    """
    for start in range(0, y.shape[1], span()):
        x, step = load(states, chain, start), load(steps, item, start)
        store(y, 0, start, add(ar, Y, x, step, noise_at(noise, item, start)))
    return locate(screen, y, 0, None, 0.0)
