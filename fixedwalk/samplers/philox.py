"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): four random words as a function of a counter.

`counters` has a column for each item and the four counter words as rows. Output row p takes word p mod 4 of
the block whose third counter word is greater by p // 4. Adding d to the fourth word gives the d-th next
32 bits of the same random number.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd import double_word  # noqa: F401  (gives pairs their operators)
from fixedwalk.arithmetic.simd.lanes import PAIRS, Vector, any_of, as_float, high, like, minimum, where
from fixedwalk.arithmetic.simd.memory import constant, load, span, store
from fixedwalk.support.jit import compiled_form, inlined, lean_kernel

__all__ = ["Source", "fill_uniforms", "fill_words", "four_uniforms", "philox"]

_WORD = 0xFFFFFFFF


@inlined
def philox(a: Vector, b: Vector, c: Vector, d: Vector, key: int, second_key: int) -> tuple[Vector, ...]:
    """Return the block for the counter (a, b, c, d). Words are held in 64 bits."""
    for _ in range(10):
        # Only the multiplications read a word, so bits above the 32nd are cleared there and at the end.
        left, right = (a & _WORD) * 0xD2511F53, (c & _WORD) * 0xCD9E8D57
        a, b, c, d = (right >> 32) ^ b ^ key, right, (left >> 32) ^ d ^ second_key, left
        key, second_key = key + 0x9E3779B9, second_key + 0xBB67AE85
    return a & _WORD, b & _WORD, c & _WORD, d & _WORD


@inlined
def _store_block(out: NDArray[Any], row: int, start: int, block: tuple[Vector, ...]) -> None:
    store(out, row, start, block[0])
    if row + 1 < len(out):
        store(out, row + 1, start, block[1])
    if row + 2 < len(out):
        store(out, row + 2, start, block[2])
    if row + 3 < len(out):
        store(out, row + 3, start, block[3])


@inlined
def _block(counters: NDArray[np.uint32], key: tuple[int, int], start: int, group: int, tag: int) -> Any:
    a, b = load(counters, 0, start), load(counters, 1, start)
    return philox(a, b, load(counters, 2, start) + group, load(counters, 3, start) + tag, key[0], key[1])


@lean_kernel
def fill_words(
    counters: NDArray[np.uint32], key: tuple[int, int], group: int, tag: int, out: NDArray[np.uint32]
) -> None:
    """Fill `out` with words. `group` and `tag` are added to the third and fourth counter words."""
    for row in range(0, len(out), 4):
        for start in range(0, out.shape[1], span()):
            _store_block(out, row, start, _block(counters, key, start, group + row // 4, tag))


@inlined
def _fraction(word: Vector) -> Vector:
    """Return word·2**-32."""
    return as_float((word << 20) | (1023 << 52)) - 1.0


@inlined
def _flips(word: Vector, folded: bool) -> Vector:
    """Return what turns the words of u into those of 1 − u where u ≥ ½."""
    return (0 - (word >> 31)) & (_WORD if folded else 0)


class Source(NamedTuple):
    """Where some uniform numbers come from: they are the leading `bits` bits of their strings, plus `offset`."""

    counters: NDArray[np.uint32]
    key: tuple[int, int]
    #: These are added to the third and the fourth counter word.
    group: int
    tag: int
    bits: int
    offset: float


def _in_one_word(x: Vector) -> bool:
    """Tell whether a vector has one word for each number."""
    return True


compiled_form(_in_one_word)(lambda x: (lambda x: False) if x == PAIRS else (lambda x: True))


@inlined
def _all_at_least(block: tuple[Vector, ...], least: float) -> bool:
    a, b, c, d = block
    return not any_of(minimum(minimum(high(a), high(b)), minimum(high(c), high(d))) < least)


@inlined
def four_uniforms(source: Source, row: int, start: int, folded: bool, model: Vector) -> tuple[Vector, ...]:
    """Return the numbers of four rows from `row` on, or their signed tails, in as many words as `model` has."""
    counters, key, group = source.counters, source.key, source.group + row // 4
    p, q, r, s = _block(counters, key, start, group, source.tag)
    flip_p, flip_q, flip_r, flip_s = _flips(p, folded), _flips(q, folded), _flips(r, folded), _flips(s, folded)
    a = b = c = d = like(source.offset, model)
    scale, depth = 1.0, 0
    while True:
        kept = _WORD - (_WORD >> min(source.bits - 32 * depth, 32))
        a = a + _fraction((p ^ flip_p) & kept) * scale
        b = b + _fraction((q ^ flip_q) & kept) * scale
        c = c + _fraction((r ^ flip_r) & kept) * scale
        d = d + _fraction((s ^ flip_s) & kept) * scale
        scale, depth = scale * 2.0**-32, depth + 1
        if 32 * depth >= source.bits:
            break
        # In one word, adding less than half of its last bit changes no number.
        if _in_one_word(model) and _all_at_least((a, b, c, d), scale * 2.0**53):
            break
        p, q, r, s = _block(counters, key, start, group, source.tag + depth)
    if folded:
        a, b = where(flip_p == 0, -a, a), where(flip_q == 0, -b, b)
        c, d = where(flip_r == 0, -c, c), where(flip_s == 0, -d, d)
    return a, b, c, d


@lean_kernel
def fill_uniforms(source: Source, folded: bool, out: NDArray[Any]) -> None:
    """Fill `out` with uniform numbers, or with their signed tails."""
    model = constant(out, 0, 0)
    for row in range(0, len(out), 4):
        for start in range(0, out.shape[1], span()):
            _store_block(out, row, start, four_uniforms(source, row, start, folded, model))
