"""The few vector primitives that the interpreter needs beyond those of `fixedwalk.arithmetic.simd`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.lanes import LANES, MASK, PAIRS, WIDTH, WORDS, Vector, define, high, low, pair, splat
from fixedwalk.arithmetic.simd.memory import load_whole
from fixedwalk.support.jit import compiled_form, inlined

__all__ = [
    "evens",
    "lane_numbers",
    "lanes_below",
    "lower_word",
    "odds",
    "operand_at",
    "second_factor",
    "signed",
    "tiled",
    "upper_word",
]

_I32, _I64 = ir.IntType(32), ir.IntType(64)


@inlined
def operand_at(memory: NDArray[Any], address: int, mask: int, place: int) -> Vector:
    """Read the vector of an operand that belongs to a place of the result."""
    return load_whole(memory, address + (place & mask))


def lanes_below(count: int) -> Vector:
    """Return the mask of the first `count` lanes."""
    return np.arange(WIDTH) < count


def _emit_lanes_below(builder: Any, count: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(_I64, WIDTH), list(range(WIDTH)))
    return builder.icmp_signed("<", numbers, splat(builder, count))


define(lanes_below, MASK, (types.intp,), _emit_lanes_below)


def lane_numbers() -> Vector:
    """Return 0, 1, 2 and so on."""
    return np.arange(WIDTH)


define(lane_numbers, WORDS, (), lambda _builder: ir.Constant(WORDS.layout, list(range(WIDTH))))


@inlined
def signed(field: Any) -> Any:
    """A `Short` has unsigned fields, which spares each index a test for a negative one. Arithmetic needs a sign."""
    return np.int64(field)


def evens(a: Vector, b: Vector) -> Vector:
    """Return lanes 0, 2, 4 and so on of `a`, and then of `b`."""
    return np.concatenate([a, b])[::2]


def odds(a: Vector, b: Vector) -> Vector:
    """Return the lanes that `evens` leaves out."""
    return np.concatenate([a, b])[1::2]


def _every_other(first: int) -> Callable[..., Any]:
    order = ir.Constant(ir.VectorType(_I32, WIDTH), list(range(first, 2 * WIDTH, 2)))
    return lambda builder, a, b: builder.shuffle_vector(a, b, order)


define(evens, LANES, (LANES, LANES), _every_other(0))
define(odds, LANES, (LANES, LANES), _every_other(1))


def _repeated(x: Vector, count: int) -> Vector:
    return np.resize(x[:count], WIDTH)


def _emit_repeated(builder: Any, x: Any, count: Any) -> Any:
    for period in (8, 4, 2, 1):
        order = ir.Constant(ir.VectorType(_I32, WIDTH), [lane % period for lane in range(WIDTH)])
        x = builder.select(builder.icmp_signed("<=", count, _I64(period)), builder.shuffle_vector(x, x, order), x)
    return x


define(_repeated, LANES, (LANES, types.intp), _emit_repeated)


def tiled(x: Vector, count: int) -> Vector:
    """Fill a vector with copies of its first `count` lanes. The count is a power of two."""
    return _repeated(x, count)


@compiled_form(tiled)
def _compile_tiled(x: Any, count: Any) -> Callable[..., Any]:
    if x == PAIRS:
        return lambda x, count: pair(_repeated(high(x), count), _repeated(low(x), count))
    return lambda x, count: _repeated(x, count)


@inlined
def second_factor(code: Any, reals: NDArray[Any], lanes: int, repeat: int, start: int, term: int) -> Vector:
    """Read the second factor of one term of a sum, for the vector of columns from `start` on."""
    if not code.matrix:
        return load_whole(reals, code.b + term * code.columns + start)
    factor = load_whole(reals, code.b + (repeat * code.terms + term) * lanes)
    return tiled(factor, lanes) if lanes < WIDTH else factor


def upper_word(number: Any) -> float:
    """Return the upper word of one element of a compiled carrier's array."""
    raise TypeError("upper_word exists only in compiled code")


def lower_word(number: Any) -> float:
    """Return what `upper_word` leaves out."""
    raise TypeError("lower_word exists only in compiled code")


compiled_form(upper_word)(lambda x: (lambda x: x.high) if isinstance(x, types.Record) else (lambda x: x))
compiled_form(lower_word)(lambda x: (lambda x: x.low) if isinstance(x, types.Record) else (lambda x: 0.0))
