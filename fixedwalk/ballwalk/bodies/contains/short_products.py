"""Dot products of 16-bit integers on vectors. Most processors multiply and add two to a lane in one instruction.

Such numbers travel two to a word. Their sums have 32 bits, and a vector type of their own.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types

from fixedwalk.arithmetic.simd.lanes import LANES, MASK, ROUGH, WIDTH, WORDS, Vector, define, splat

__all__ = ["add_products", "no_sums", "reaches", "scaled_sums"]

_SHORT, _LONG = ir.IntType(16), ir.IntType(32)
_SUMS = type(LANES)("FixedwalkSums", ir.VectorType(_LONG, WIDTH))


def no_sums() -> Vector:
    """Return sums of nothing. Only kernels may call the functions here."""
    raise TypeError("no_sums exists only in compiled code")


def add_products(sums: Vector, a: Vector, b: Vector) -> Vector:
    """Add to each sum the two products of the signed halves of a 32-bit word of `a` and one of `b`."""
    raise TypeError("add_products exists only in compiled code")


def scaled_sums(sums: Vector, factor: float) -> Vector:
    """Return sums times a factor, in float32."""
    raise TypeError("scaled_sums exists only in compiled code")


def reaches(values: Vector, limit: float) -> Vector:
    """Tell where float32 values are not below the float32 nearest to a limit."""
    raise TypeError("reaches exists only in compiled code")


def _in_float32(builder: Any, number: Any) -> Any:
    return splat(builder, builder.fptrunc(number, ir.FloatType()))


def _emit_add_products(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    def halves(words: Any) -> Any:
        shorts = builder.bitcast(builder.trunc(words, _SUMS.layout), ir.VectorType(_SHORT, 2 * WIDTH))
        return builder.sext(shorts, ir.VectorType(_LONG, 2 * WIDTH))

    products = builder.mul(halves(a), halves(b))
    even, odd = (
        builder.shuffle_vector(products, products, _SUMS.layout(list(range(first, 2 * WIDTH, 2)))) for first in (0, 1)
    )
    return builder.add(sums, builder.add(even, odd))


def _emit_scaled_sums(builder: Any, sums: Any, factor: Any) -> Any:
    return builder.fmul(builder.sitofp(sums, ROUGH.layout), _in_float32(builder, factor))


def _emit_reaches(builder: Any, values: Any, limit: Any) -> Any:
    return builder.fcmp_unordered(">=", values, _in_float32(builder, limit))


define(no_sums, _SUMS, (), lambda _builder: _SUMS.layout(None))
define(add_products, _SUMS, (_SUMS, WORDS, WORDS), _emit_add_products)
define(operator.add, _SUMS, (_SUMS, _SUMS), lambda builder, a, b: builder.add(a, b))
define(scaled_sums, ROUGH, (_SUMS, types.float64), _emit_scaled_sums)
define(reaches, MASK, (ROUGH, types.float64), _emit_reaches)
