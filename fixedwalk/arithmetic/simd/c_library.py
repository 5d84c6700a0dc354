"""The platform's C mathematics library, called lane by lane."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from fixedwalk.arithmetic.simd.function_codes import ABSOLUTE, BINARY_FUNCTIONS, DIGAMMA, FUNCTIONS
from fixedwalk.arithmetic.simd.lanes import LANES, MASK, WIDTH, Vector, define
from fixedwalk.support.numba_internals import cgutils

__all__ = ["c_library"]

_C_NAMES = {"power": "pow", "gammaln": "lgamma"}


def c_library(code: int, a: Vector, b: Vector, wanted: Vector) -> Vector:
    """Return C's value of ``FUNCTIONS[code]`` in the wanted lanes. C has all before absolute, except digamma."""
    raise TypeError("c_library exists only in compiled code")


def _emit_call(builder: Any, name: str, operands: list[Any]) -> Any:
    operands = operands if name in BINARY_FUNCTIONS else operands[:1]
    signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(operands))
    symbol = _C_NAMES.get(name, name.replace("arc", "a"))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), operands)


def _emit_c_library(builder: Any, code: Any, a: Any, b: Any, wanted: Any) -> Any:
    wanted = builder.zext(builder.bitcast(wanted, ir.IntType(WIDTH)), code.type)
    slots = [cgutils.alloca_once_value(builder, vector) for vector in (a, b)]
    with cgutils.for_range(builder, code.type(WIDTH)) as loop:
        places = [builder.gep(builder.bitcast(slot, ir.DoubleType().as_pointer()), [loop.index]) for slot in slots]
        operands = [builder.load(place) for place in places]

        done = builder.append_basic_block("done")
        is_wanted = builder.trunc(builder.lshr(wanted, loop.index), cgutils.bool_t)
        switch = builder.switch(builder.select(is_wanted, code, code.type(-1)), done)
        for case, name in enumerate(FUNCTIONS[:ABSOLUTE]):
            if case != DIGAMMA:
                block = builder.append_basic_block(name)
                switch.add_case(code.type(case), block)
                builder.position_at_end(block)
                builder.store(_emit_call(builder, name, operands), places[0])
                builder.branch(done)
        builder.position_at_end(done)
    return builder.load(slots[0])


define(c_library, LANES, (types.intp, LANES, LANES, MASK), _emit_c_library)
