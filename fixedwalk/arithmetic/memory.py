"""Moving vectors between arrays and the types of `fixedwalk.arithmetic.lanes`.

A two-dimensional array's type chooses the vector's: float64 gives ``LANES``, float32 ``ROUGH``, `PAIR`
records ``PAIRS`` and integers ``WORDS``. Lanes past the end of a row read as zero and are never written, so callers
need no padding. In Python a vector is the whole rest of the row.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from fixedwalk.arithmetic.lanes import LANES, PAIRS, ROUGH, WIDTH, WORDS, Vector, call_intrinsic, define, splat

__all__ = ["PAIR", "column", "constant", "gather", "load", "span", "store"]

#: A double-word number in an array.
PAIR = np.dtype([("high", np.float64), ("low", np.float64)], align=True)

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def span() -> int:
    """Return how many columns one `load` covers."""
    return sys.maxsize


def load(array: NDArray[Any], row: int, start: int) -> Vector:
    """Read a row from column `start` on."""
    return array[row, start:].copy()


def column(array: NDArray[Any], index: int, start: int) -> Vector:
    """Read a column from row `start` on, one element at a time."""
    return array[start:, index].copy()


def constant(array: NDArray[Any], row: int, column: int) -> Vector:
    """Read one element into every lane."""
    return array[row, column : column + 1]


def gather(array: NDArray[Any], row: int, columns: Vector) -> Vector:
    """Read the columns of a row that whole float64 values name. Any other value reads the first column."""
    return array[row, columns.astype(np.intp)]


def store(array: NDArray[Any], row: int, start: int, value: Vector) -> None:
    """Write a row from column `start` on."""
    array[row, start:] = value


define(span, types.intp, (), lambda _builder: _I64(WIDTH))


def _vector_type(array: Any) -> Any:
    if isinstance(array.dtype, types.Record):
        return PAIRS
    return {types.float64: LANES, types.float32: ROUGH}.get(array.dtype, WORDS)


def _indices(order: Any) -> Any:
    order = list(order)
    return ir.Constant(ir.VectorType(_I32, len(order)), order)


class _Row:
    """Emits access to the `WIDTH` elements that begin at ``array[row, start]``, or down a column."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any, *, down: bool = False) -> None:
        self.builder, self.kind = builder, signature.args[0]
        self.contiguous, axis = self.kind.layout == "C" and not down, 0 if down else 1
        array = context.make_array(self.kind)(context, builder, values[0])
        self.vector = _vector_type(self.kind)
        self.words = 2 if self.vector == PAIRS else 1
        self.element = ir.DoubleType() if self.vector == PAIRS else context.get_data_type(self.kind.dtype)
        self.layout = ir.VectorType(self.element, WIDTH * self.words)
        self.name = f"v{self.layout.count}{self.element.intrinsic_name}.p0"
        self.pointer = cgutils.get_item_pointer(
            context, builder, self.kind, array, list(values[1:3])[:: -1 if down else 1]
        )
        self.stride = builder.extract_value(array.strides, axis)
        self.remaining = builder.sub(builder.extract_value(array.shape, axis), values[2])
        self.whole = builder.icmp_signed(">=", self.remaining, _I64(WIDTH))

    def mask(self) -> Any:
        lanes = splat(self.builder, self.builder.trunc(self.remaining, _I32))
        mask = self.builder.icmp_signed("<", _indices(range(WIDTH)), lanes)
        return self.builder.shuffle_vector(mask, mask, _indices(np.arange(WIDTH).repeat(self.words).tolist()))

    def address(self) -> Any:
        return self.builder.bitcast(self.pointer, self.layout.as_pointer())

    def insert(self, vector: Any, lane: Any, offset: Any) -> Any:
        """Read the element `offset` bytes on into one lane."""
        make = self.builder
        pointer = make.gep(make.bitcast(self.pointer, cgutils.voidptr_t), [offset])
        pointer = make.bitcast(pointer, self.element.as_pointer())
        for word in range(self.words):
            place = make.add(make.mul(lane, _I64(self.words)), _I64(word))
            vector = make.insert_element(vector, make.load(make.gep(pointer, [_I32(word)]), align=1), place)
        return vector

    def read_whole(self) -> Any:
        if self.contiguous:
            return self.builder.load(self.address(), align=1)
        vector = self.layout(None)
        for lane in map(_I64, range(WIDTH)):
            vector = self.insert(vector, lane, self.builder.mul(self.stride, lane))
        return vector

    def read_part(self) -> Any:
        make, zeros = self.builder, self.layout(None)
        if self.contiguous:
            arguments = [self.address(), _I32(1), self.mask(), zeros]
            return call_intrinsic(make, f"masked.load.{self.name}", self.layout, arguments)
        # Lanes past the end read the last element again, and are then cleared.
        vector, last = zeros, make.mul(self.stride, make.sub(self.remaining, _I64(1)))
        for lane in map(_I64, range(WIDTH)):
            offset = make.select(make.icmp_signed("<", lane, self.remaining), make.mul(self.stride, lane), last)
            vector = self.insert(vector, lane, offset)
        return make.select(self.mask(), vector, zeros)

    def unpacked(self, raw: Any) -> Any:
        make = self.builder
        if self.vector == PAIRS:
            halves = [make.shuffle_vector(raw, raw, _indices(range(k, 2 * WIDTH, 2))) for k in (0, 1)]
            return cgutils.pack_array(make, halves)
        return raw if raw.type == self.vector.layout else make.zext(raw, self.vector.layout)

    def packed(self, value: Any) -> Any:
        make = self.builder
        if self.vector == PAIRS:
            order = _indices(lane + half * WIDTH for lane in range(WIDTH) for half in (0, 1))
            return make.shuffle_vector(make.extract_value(value, 0), make.extract_value(value, 1), order)
        narrow = make.trunc if self.vector == WORDS else make.fptrunc
        return value if value.type == self.layout else narrow(value, self.layout)


def _reading(_context: Any) -> Any:
    return lambda array, row, start: _vector_type(array)(array, types.intp, types.intp)


def _writing(_context: Any) -> Any:
    def typer(array: Any, row: Any, start: Any, value: Any) -> Any:
        fits = array.layout == "C" and (value != PAIRS or _vector_type(array) == PAIRS)
        stored = LANES if _vector_type(array) == ROUGH else _vector_type(array)
        return types.none(array, types.intp, types.intp, stored) if fits else None

    return typer


def _emit_load(context: Any, builder: Any, signature: Any, values: Any, *, down: bool = False) -> Any:
    row = _Row(context, builder, signature, values, down=down)
    raw = cgutils.alloca_once(builder, row.layout)
    with builder.if_else(row.whole, likely=True) as (whole, part):
        with whole:
            builder.store(row.read_whole(), raw)
        with part:
            builder.store(row.read_part(), raw)
    return row.unpacked(builder.load(raw))


def _emit_constant(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, values)
    raw = row.insert(row.layout(None), _I64(0), _I64(0))
    return row.unpacked(builder.shuffle_vector(raw, raw, _indices([*range(row.words)] * WIDTH)))


def _emit_gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, [*values[:2], _I64(0)])
    raw, count = row.layout(None), builder.sitofp(row.remaining, ir.DoubleType())
    for lane in map(_I64, range(WIDTH)):
        column = builder.extract_element(values[2], lane)
        valid = builder.fcmp_ordered(">=", column, count.type(0))
        valid = builder.and_(valid, builder.fcmp_ordered("<", column, count))
        column = builder.fptosi(builder.select(valid, column, count.type(0)), _I64)
        raw = row.insert(raw, lane, builder.mul(row.stride, column))
    return row.unpacked(raw)


def _emit_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, values)
    raw = row.packed(values[3])
    with builder.if_else(row.whole, likely=True) as (whole, part):
        with whole:
            builder.store(raw, row.address(), align=1)
        with part:
            arguments = [raw, row.address(), _I32(1), row.mask()]
            call_intrinsic(builder, f"masked.store.{row.name}", ir.VoidType(), arguments)
    return context.get_dummy_value()


type_callable(load)(_reading)
type_callable(column)(_reading)
type_callable(constant)(_reading)
type_callable(gather)(lambda _: lambda array, row, columns: _vector_type(array)(array, types.intp, LANES))
type_callable(store)(_writing)
lower_builtin(load, types.Array, types.intp, types.intp)(_emit_load)
lower_builtin(column, types.Array, types.intp, types.intp)(functools.partial(_emit_load, down=True))
lower_builtin(constant, types.Array, types.intp, types.intp)(_emit_constant)
lower_builtin(store, types.Array, types.intp, types.intp, types.Any)(_emit_store)
lower_builtin(gather, types.Array, types.intp, LANES)(_emit_gather)
