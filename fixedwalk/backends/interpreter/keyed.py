"""Random numbers whose address is computed in the step. They are those of `fixedwalk.ir.keys`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types

from fixedwalk.arithmetic.simd.correct_rounding import try_enclosed
from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, any_of, as_float, high, like, where
from fixedwalk.arithmetic.simd.memory import constant, store_whole
from fixedwalk.arithmetic.simd.quantile import quantile, remoteness
from fixedwalk.backends.interpreter.vectors import lane_numbers, lanes_below
from fixedwalk.samplers.philox import philox
from fixedwalk.samplers.streams import Purpose
from fixedwalk.support.jit import deferred, inlined

__all__ = ["KEYED_LAWS", "NOISE_WORDS", "draw_by_key", "make_noise"]

#: The variants of `Op.KEYED_DRAW`.
KEYED_LAWS = ("bits", "uniform", "normal")
_BITS, _UNIFORM, _NORMAL = range(3)
#: `Op.NOISE` makes this many words at a time: the first word of 16 blocks, then their second, and so on.
NOISE_WORDS = 64

_WORD = 0xFFFFFFFF
_DRAW_TAG, _ROUNDING_TAG = Purpose.UNIFORM << 10, Purpose.ROUNDING << 10
#: The accuracy of the one-word carrier.
_ERROR = 2.0**-49


@inlined
def _blocks(key: int, groups: Vector, tag: int) -> Any:
    zeros = lane_numbers() & 0
    return philox(zeros + (key & _WORD), zeros + ((key >> 32) & _WORD), groups, zeros + tag, 0, 0)


@inlined
def _words(key: int, first: int, tag: int) -> Vector:
    """Return the words at the positions from `first` on."""
    positions = lane_numbers() + first
    a, b, c, d = _blocks(key, positions >> 2, tag)
    odd = (positions & 1) != 0
    return where((positions & 2) != 0, where(odd, d, c), where(odd, b, a))


@inlined
def _uniform(code: Any, key: int, first: int, model: Vector) -> Vector:
    """Return the leading bits of uniform numbers, or for a normal their signed tails, as `Draws.uniform` does."""
    bits = code.bits
    total = like(math.ldexp(0.5, -bits) if code.midpoint else 0.0, model)
    # Where u ≥ ½, flipping its bits gives the tail 1 − u.
    flips = lane_numbers() & 0
    scale = 1.0
    for depth in range((bits + 31) // 32):
        words = _words(key, first, _DRAW_TAG + depth)
        if depth == 0 and code.variant == _NORMAL:
            flips = (0 - (words >> 31)) & _WORD
        kept = (words ^ flips) & (_WORD - (_WORD >> min(bits - 32 * depth, 32)))
        total = total + (as_float((kept << 20) | (1023 << 52)) - 1.0) * scale
        scale *= 2.0**-32
    return where(flips == 0, -total, total) if code.variant == _NORMAL else total


@inlined
def _forced(code: Any, tail: float, model: Vector) -> Vector:
    """Do as `_uniform` for the number that lies at a tail."""
    signed = like(math.ldexp(np.floor(math.ldexp(tail, code.bits)) + 0.5 * code.midpoint, -code.bits), model)
    return -signed if code.variant == _NORMAL else signed + (1.0 if tail < 0 else 0.0)


@deferred(types.boolean)
def draw_by_key(code: Any, reals: Any, integers: Any, rules: Any, wait: int, tail: float) -> bool:
    """Draw `code.terms` values for each of `code.repeats` keys, and tell whether all are sure.

    The one that comes after `wait` others is forced to a `tail`.
    """
    for number in range(code.repeats):
        key = integers[0, code.a + number]
        for first in range(0, code.terms, WIDTH):
            out = code.out + number * code.terms + first
            if code.variant == _BITS:
                whole = lane_numbers() & 0
                for depth in range(2):
                    whole = (whole << 32) | _words(key, first, _DRAW_TAG + depth)
                store_whole(integers, out, whole)
                continue

            x = _uniform(code, key, first, constant(reals, 0, 0))
            if wait >= 0:
                x = where(lane_numbers() == wait - (out - code.out), _forced(code, tail, x), x)
            if code.variant == _NORMAL:
                x = x + math.ldexp(0.25 * code.lopsided, -code.bits)
                x = quantile(x, remoteness(x))
            sure = high(x) == high(x)
            if not code.unrounded:
                noise = _words(key, first, _ROUNDING_TAG)
                error = (abs(high(x)) + (0.25 if code.variant == _NORMAL else 2.0**-40)) * _ERROR
                rounded, sure = try_enclosed(rules[code.rule], high(x), error, noise)
                x = like(rounded, x)
            if any_of(~sure & lanes_below(code.terms - first)):
                return False
            store_whole(reals, out, x)
    return True


@deferred(types.none)
def make_noise(code: Any, integers: Any, words: Any) -> None:
    """Write new words of stochastic rounding, and move the key at `code.a` on."""
    key = integers[0, code.a]
    integers[0, code.a] = key + 1
    for first in range(0, code.size, NOISE_WORDS):
        a, b, c, d = _blocks(key, lane_numbers() + (first >> 2), _ROUNDING_TAG)
        out = code.out + first
        store_whole(words, out, a)
        store_whole(words, out + WIDTH, b)
        store_whole(words, out + 2 * WIDTH, c)
        store_whole(words, out + 3 * WIDTH, d)
