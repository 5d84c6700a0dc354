"""Instructions that round: in every mode, with every special value, and with a way back if anything is in doubt."""

from __future__ import annotations

from typing import Any

from numba import types

from fixedwalk.arithmetic.simd.correct_rounding import Registers, doubted, is_extreme, registers_for
from fixedwalk.arithmetic.simd.functions import evaluate
from fixedwalk.arithmetic.simd.lanes import WIDTH, Vector, any_of, rarely
from fixedwalk.arithmetic.simd.memory import load_row, load_whole, store, store_whole
from fixedwalk.arithmetic.simd.operations import add, convert, divide, multiply, multiply_add, root
from fixedwalk.arithmetic.simd.partial_sums import first_merge, next_merge, partial_sum_of
from fixedwalk.backends.code import Memory
from fixedwalk.backends.interpreter.vectors import operand_at, second_factor
from fixedwalk.ir.opcodes import Op
from fixedwalk.support.jit import deferred, inlined, jitable

__all__ = ["run_rounded"]


@inlined
def _words(memory: Memory, noise: int, offset: int) -> Vector:
    """Return the words of stochastic rounding. Other modes have a `noise` of −1, and ignore what they get."""
    return load_whole(memory.words, noise + offset if noise >= 0 else 0)


@inlined
def _checked(ar: Registers, code: Any, x: Vector) -> Vector:
    """Doubt an operand that is too large or too small for compiled rounding."""
    if code.careful and rarely(is_extreme(x)):
        return doubted(ar, is_extreme(x), x)
    return x


@deferred("a")
def _fused(ar: Registers, rule: int, a: Vector, b: Vector, c: Vector, words: Vector) -> Vector:
    """Do as `multiply_add`, out of line."""
    return multiply_add(ar, rule, a, b, c, words)


@jitable
def _added(ar: Registers, rule: int, a: Vector, b: Vector, words: Vector) -> Vector:
    """Do as `add`, out of line."""
    return add(ar, rule, a, b, words)


@inlined
def _elementwise(code: Any, memory: Memory, noise: int) -> None:
    reals, op, rule, size = memory.reals, code.op, code.rule, code.size
    for i in range(0, size, WIDTH):
        ar = registers_for(memory.rules, memory.tally, size - i)
        words = _words(memory, noise, i)
        a = _checked(ar, code, operand_at(reals, code.a, code.a_mask, i))
        b = _checked(ar, code, operand_at(reals, code.b, code.b_mask, i))
        if op == Op.MUL:
            result = multiply(ar, rule, a, b, words)
        elif op == Op.ADD or op == Op.SUB:
            result = add(ar, rule, a, b if op == Op.ADD else -b, words)
        elif op == Op.DIV:
            result = divide(ar, rule, a, b, words)
        elif op == Op.CONVERT:
            result = convert(ar, rule, a, words)
        elif op == Op.FMA:
            result = _fused(ar, rule, a, b, _checked(ar, code, operand_at(reals, code.c, code.c_mask, i)), words)
        elif op == Op.ROOT:
            result = root(ar, rule, a, code.variant, words)
        else:
            result = evaluate(ar, rule, code.variant, a, b, words)
        store_whole(reals, code.out + i, result)


@deferred(types.none)
def _sum(code: Any, memory: Memory, noise: int, lanes: int, repeat: int, start: int) -> None:
    """Add up the terms of one vector of columns. Earlier partial sums wait on a stack at `code.c`."""
    reals, rule, pairwise = memory.reals, code.accumulator, code.pairwise
    ar = registers_for(memory.rules, memory.tally, code.columns - start)
    column = repeat * code.columns + start
    # If the accumulator needs no words, those of the last rounding are all that there are.
    inner_noise = noise if code.last_words else -1
    total = load_whole(reals, code.c)
    depth = 0
    for k in range(code.terms):
        waiting = total
        total = _checked(ar, code, load_whole(reals, code.a + k * code.columns + start))
        if code.variant:
            factor = _checked(ar, code, second_factor(code, reals, lanes, repeat, start, k))
            words = _words(memory, inner_noise, code.product_words + k * code.size + column)
            total = _checked(ar, code, multiply(ar, rule, total, factor, words))

        # Pairwise, term k completes a partial sum for each trailing 1 among its bits, and the last term all the rest.
        level = 0
        while depth and (not pairwise or (k >> level) & 1 or k == code.terms - 1):
            if not pairwise or (k >> level) & 1:
                words = _words(memory, inner_noise, (k >> level << level) * code.size + column)
                total = add(ar, rule, waiting, total, words)
                depth -= 1
                waiting = load_whole(reals, code.c + max(depth - 1, 0) * WIDTH)
            level += pairwise
        if pairwise:
            store_whole(reals, code.c + depth * WIDTH, total)
        depth += 1
    words = _words(memory, noise, code.last_words + column)
    store_whole(reals, code.out + column, convert(ar, code.rule, total, words))


@deferred(types.none)
def _sum_in_parts(code: Any, memory: Memory, noise: int, lanes: int, repeat: int, start: int) -> None:
    """Do as `_sum` in the way of `total_in_parts`. The partial sums wait at `code.c`."""
    reals, rule = memory.reals, code.accumulator
    ar = registers_for(memory.rules, memory.tally, code.columns - start)
    column = repeat * code.columns + start
    inner_noise = noise if code.last_words else -1
    for k in range(code.terms):
        first = partial_sum_of(code.parts, k)
        place = code.c + first * WIDTH
        fused = code.fused != 0 and first != k
        value = _checked(ar, code, load_whole(reals, code.a + k * code.columns + start))
        if code.variant:
            factor = _checked(ar, code, second_factor(code, reals, lanes, repeat, start, k))
            words = _words(memory, inner_noise, code.product_words + k * code.size + column)
            if fused:
                value = _fused(ar, rule, value, factor, load_whole(reals, place), words)
            else:
                value = multiply(ar, rule, value, factor, words)
            value = _checked(ar, code, value)
        if first != k and not fused:
            words = _words(memory, inner_noise, k * code.size + column)
            value = _added(ar, rule, load_whole(reals, place), value, words)
        store_whole(reals, place, value)

    source, gap = first_merge(code.parts, code.terms)
    while gap:
        place = code.c + (source - gap) * WIDTH
        words = _words(memory, inner_noise, source * code.size + column)
        merged = _added(ar, rule, load_whole(reals, place), load_whole(reals, code.c + source * WIDTH), words)
        store_whole(reals, place, merged)
        source, gap = next_merge(code.parts, code.terms, source, gap)
    words = _words(memory, noise, code.last_words + column)
    store_whole(reals, code.out + column, convert(ar, code.rule, load_whole(reals, code.c), words))


@deferred(types.boolean)
def run_rounded(code: Any, memory: Memory, noise: int, lanes: int) -> bool:
    """Carry out an instruction and tell whether that worked. If not, it has counted nothing."""
    tally = memory.tally
    doubts = len(tally) - 1
    counted = load_row(tally, code.rule)
    accumulated = load_row(tally, code.accumulator)
    if code.op == Op.SUM:
        for repeat in range(code.repeats):
            for start in range(0, code.columns, WIDTH):
                if code.in_parts:
                    _sum_in_parts(code, memory, noise, lanes, repeat, start)
                else:
                    _sum(code, memory, noise, lanes, repeat, start)
    else:
        _elementwise(code, memory, noise)
    failed = rarely(load_row(tally, doubts) != 0)
    if code.strict:
        failed |= any_of((load_row(tally, code.rule) != counted) | (load_row(tally, code.accumulator) != accumulated))
    if failed:
        store(tally, code.rule, 0, counted)
        store(tally, code.accumulator, 0, accumulated)
        store(tally, doubts, 0, 0)
    return not failed
