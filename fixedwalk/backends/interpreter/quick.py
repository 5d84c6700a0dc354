"""The commonest instructions in a few operations each: unrounded ones, and the four operations to nearest-even.

They serve the one-word carrier alone. Where they fail, the general way gives the result.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types

from fixedwalk.arithmetic.simd.lanes import WIDTH, high, where
from fixedwalk.arithmetic.simd.memory import load_whole, store_whole
from fixedwalk.arithmetic.simd.quick import (
    is_quick,
    no_peak,
    quick_failed,
    quick_peak,
    quick_product,
    quick_rule,
    quick_sum,
)
from fixedwalk.backends.code import Memory
from fixedwalk.backends.interpreter.vectors import lanes_below, operand_at, second_factor
from fixedwalk.ir.opcodes import Op
from fixedwalk.support.jit import compiled_form, deferred, inlined

__all__ = ["run_quickly"]

#: An unrounded sum adds this many terms at a time, and then the subtotals, which keeps its error small.
_BLOCK = 512


@inlined
def _unrounded(code: Any, reals: Any) -> None:
    op, out = code.op, code.out
    a, a_mask = code.a, code.a_mask
    b, b_mask = code.b, code.b_mask
    for i in range(0, code.size, WIDTH):
        x, y = operand_at(reals, a, a_mask, i), operand_at(reals, b, b_mask, i)
        if op == Op.MUL:
            x = x * y
        elif op == Op.DIV:
            x = x / y
        elif op != Op.CONVERT:
            x = x + y if op == Op.ADD else x - y
        store_whole(reals, out + i, x)


@inlined
def _to_nearest(code: Any, memory: Memory) -> bool:
    reals = memory.reals
    quick = quick_rule(memory, code.rule)
    op, size, out = code.op, code.size, code.out
    a, a_mask = code.a, code.a_mask
    b, b_mask = code.b, code.b_mask
    peak = no_peak()
    for i in range(0, size, WIDTH):
        x, y = operand_at(reals, a, a_mask, i), operand_at(reals, b, b_mask, i)
        if op == Op.MUL:
            result = quick_product(quick, x, y)
        elif op == Op.DIV:
            # A quotient of numbers of p bits is too far from any tie for a first rounding to 2p bits to matter.
            result = quick_product(quick, x / y, high(1.0))
        else:
            result = quick_sum(quick, x, y if op == Op.ADD else -y)
        store_whole(reals, out + i, result)
        peak = quick_peak(quick, peak, result)
    if not quick_failed(quick, peak):
        return True
    # The spare places may be all that is out of range.
    peak = no_peak()
    for i in range(0, size, WIDTH):
        peak = quick_peak(quick, peak, where(lanes_below(size - i), load_whole(reals, out + i), 0.0))
    return not quick_failed(quick, peak)


@deferred(types.boolean)
def _sum(code: Any, memory: Memory, lanes: int) -> bool:
    reals, quick = memory.reals, quick_rule(memory, code.accumulator)
    terms, columns, products = code.terms, code.columns, code.variant
    for repeat in range(code.repeats):
        for start in range(0, columns, WIDTH):
            a = code.a + start
            if code.unrounded:
                total = high(-0.0)
                for first in range(0, terms, _BLOCK):
                    subtotal = high(-0.0)
                    for k in range(first, min(first + _BLOCK, terms)):
                        term = load_whole(reals, a + k * columns)
                        if products:
                            term = term * second_factor(code, reals, lanes, repeat, start, k)
                        subtotal = subtotal + term
                    total = total + subtotal
            else:
                total, peak = high(-0.0), no_peak()
                for k in range(terms):
                    term = load_whole(reals, a + k * columns)
                    if products:
                        term = quick_product(quick, term, second_factor(code, reals, lanes, repeat, start, k))
                    total = quick_sum(quick, total, term)
                    peak = quick_peak(quick, quick_peak(quick, peak, term), total)
                if quick_failed(quick, where(lanes_below(columns - start), peak, 0)):
                    return False
            store_whole(reals, code.out + repeat * columns + start, total)
    return True


def run_quickly(code: Any, memory: Memory, lanes: int) -> bool:
    """Try to carry out an instruction that the linker has marked as `quick`, and tell whether that worked."""
    return False


def _on_one_word(code: Any, memory: Memory, lanes: int) -> bool:
    if not (code.unrounded or is_quick(memory, code.accumulator)):
        return False
    if code.op == Op.SUM:
        return _sum(code, memory, lanes)
    if code.unrounded:
        _unrounded(code, memory.reals)
        return True
    return _to_nearest(code, memory)


@compiled_form(run_quickly)
def _compile_run_quickly(code: Any, memory: Any, lanes: Any) -> Callable[..., bool]:
    return _on_one_word if memory.fields["reals"].dtype == types.float64 else lambda code, memory, lanes: False
