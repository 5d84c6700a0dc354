"""Moving vectors between arrays and the types of `fixedwalk.arithmetic.simd.lanes`.

A two-dimensional array's type chooses the vector's: float64 gives ``LANES``, float32 ``ROUGH``, `PAIR`
records ``PAIRS`` and integers ``WORDS``. Lanes past the end of a row read as zero and are never written, so callers
need no padding. In Python a vector is the whole rest of the row.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from fixedwalk.arithmetic.simd.lanes import LANES, PAIRS, ROUGH, WIDTH, WORDS, Vector, call_intrinsic, define, splat
from fixedwalk.support.numba_internals import LinkedCall, cgutils, overload

__all__ = [
    "PAIR",
    "aligned_empty",
    "constant",
    "gather",
    "load",
    "load_row",
    "load_whole",
    "padded_row",
    "prefetch",
    "span",
    "store",
    "store_whole",
    "transpose_tile",
]

#: A double-word number in an array.
PAIR = np.dtype([("high", np.float64), ("low", np.float64)], align=True)

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def span() -> int:
    """Return how many columns one `load` covers."""
    return sys.maxsize


def load(array: NDArray[Any], row: int, start: int) -> Vector:
    """Read a row from column `start` on."""
    return array[row, start:].copy()


def load_row(array: NDArray[Any], row: int) -> Vector:
    """Read a row of an array that is exactly one vector wide, with no test for its end."""
    return array[row].copy()


def load_whole(array: NDArray[Any], start: int) -> Vector:
    """Read a vector from the first row, with no test for its end."""
    return array[0, start : start + WIDTH].copy()


def store_whole(array: NDArray[Any], start: int, value: Vector) -> None:
    """Write a vector to the first row, with no test for its end."""
    array[0, start : start + WIDTH] = value


def constant(array: NDArray[Any], row: int, column: int) -> Vector:
    """Read one element into every lane."""
    return array[row, column : column + 1]


def gather(array: NDArray[Any], row: int, columns: Vector) -> Vector:
    """Read the columns of a row that whole float64 values name. Any other value reads the first column."""
    return array[row, columns.astype(np.intp)]


def store(array: NDArray[Any], row: int, start: int, value: Vector) -> None:
    """Write a row from column `start` on."""
    array[row, start:] = value


def prefetch(array: NDArray[Any], row: int, start: int) -> None:
    """Ask for a vector to be brought into cache. It may lie beyond its row, or the array."""


def transpose_tile(source: NDArray[Any], row: int, start: int, target: NDArray[Any], place: int) -> None:
    """Copy the square of side `span` that begins at ``source[row, start]`` to ``target[place, row]``, transposed."""
    target[place:, row:] = source[row:, start:].T


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float64, *, small: bool = False) -> NDArray[Any]:
    """Do as ``np.empty``, but begin the array on a cache line, so that no vector straddles two.

    Aligning takes a microsecond, so a short array is left as it comes unless `small` is set.
    """
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    if (size < 2**12 and not small) or dtype.hasobject:
        return np.empty(shape, dtype)
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def padded_row(length: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Return scratch space of whole vectors: reading back a partly written one stalls the processor."""
    return aligned_empty((1, -(-length // WIDTH) * WIDTH), dtype, small=True)


define(span, types.intp, (), lambda _builder: _I64(WIDTH))


def _vector_type(array: Any) -> Any:
    if isinstance(array.dtype, types.Record):
        return PAIRS
    return {types.float64: LANES, types.float32: ROUGH}.get(array.dtype, WORDS)


def _indices(order: Any) -> Any:
    order = list(order)
    return ir.Constant(ir.VectorType(_I32, len(order)), order)


class _Row:
    """Emits access to the `WIDTH` elements that begin at ``array[row, start]``."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.kind = signature.args[0]
        array = context.make_array(self.kind)(context, builder, values[0])
        self.vector = _vector_type(self.kind)
        self.words = 2 if self.vector == PAIRS else 1
        self.element = ir.DoubleType() if self.vector == PAIRS else context.get_data_type(self.kind.dtype)
        self.layout = ir.VectorType(self.element, WIDTH * self.words)
        self.name = f"v{self.layout.count}{self.element.intrinsic_name}.p0"
        self.pointer = cgutils.get_item_pointer(context, builder, self.kind, array, list(values[1:3]))
        self.stride = builder.extract_value(array.strides, 1)
        self.remaining = builder.sub(builder.extract_value(array.shape, 1), values[2])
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

    def read(self) -> Any:
        make = self.builder
        raw = cgutils.alloca_once(make, self.layout)
        with make.if_else(self.whole, likely=True) as (whole, part):
            with whole:
                make.store(make.load(self.address(), align=1), raw)
            with part:
                arguments = [self.address(), _I32(1), self.mask(), self.layout(None)]
                make.store(call_intrinsic(make, f"masked.load.{self.name}", self.layout, arguments), raw)
        return make.load(raw)

    def write(self, raw: Any) -> None:
        make = self.builder
        with make.if_else(self.whole, likely=True) as (whole, part):
            with whole:
                make.store(raw, self.address(), align=1)
            with part:
                arguments = [raw, self.address(), _I32(1), self.mask()]
                call_intrinsic(make, f"masked.store.{self.name}", ir.VoidType(), arguments)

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


def _reading(array: Any, row: Any, start: Any) -> Any:
    return _vector_type(array)(array, types.intp, types.intp) if array.layout == "C" else None


def _writing(array: Any, row: Any, start: Any, value: Any) -> Any:
    fits = array.layout == "C" and (value != PAIRS or _vector_type(array) == PAIRS)
    return types.none(array, types.intp, types.intp, value) if fits else None


def _transposing(source: Any, row: Any, start: Any, target: Any, place: Any) -> Any:
    return types.none(source, types.intp, types.intp, source, types.intp)


def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, values)
    return row.unpacked(row.read())


def _emit_load_row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, [values[0], _I64(0), _I64(0)])
    return row.unpacked(builder.load(builder.gep(row.address(), [values[1]]), align=1))


def _emit_load_whole(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, [values[0], _I64(0), values[1]])
    return row.unpacked(builder.load(row.address(), align=1))


def _emit_store_whole(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, [values[0], _I64(0), values[1]])
    builder.store(row.packed(context.cast(builder, values[2], signature.args[2], row.vector)), row.address(), align=1)
    return context.get_dummy_value()


def _emit_constant(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, values)
    raw = row.insert(row.layout(None), _I64(0), _I64(0))
    return row.unpacked(builder.shuffle_vector(raw, raw, _indices([*range(row.words)] * WIDTH)))


def _emit_gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, [*values[:2], _I64(0)])
    raw = row.layout(None)
    count = builder.sitofp(row.remaining, ir.DoubleType())
    for lane in map(_I64, range(WIDTH)):
        column = builder.extract_element(values[2], lane)
        valid = builder.fcmp_ordered(">=", column, count.type(0))
        valid = builder.and_(valid, builder.fcmp_ordered("<", column, count))
        column = builder.fptosi(builder.select(valid, column, count.type(0)), _I64)
        raw = row.insert(raw, lane, builder.mul(row.stride, column))
    return row.unpacked(raw)


def _emit_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, values)
    stored = LANES if row.vector == ROUGH else row.vector
    row.write(row.packed(context.cast(builder, values[3], signature.args[3], stored)))
    return context.get_dummy_value()


def _emit_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = _Row(context, builder, signature, values)
    pointer = builder.bitcast(row.pointer, cgutils.voidptr_t)
    for line in range(0, context.get_abi_sizeof(row.layout), 64):
        for_reading_data = [_I32(0), _I32(3), _I32(1)]
        call_intrinsic(builder, "prefetch.p0", ir.VoidType(), [builder.gep(pointer, [_I32(line)]), *for_reading_data])
    return context.get_dummy_value()


def _emit_transpose_tile(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    source, row, start, target, place = values

    def line(array: Any, index: Any, lane: int, column: Any) -> _Row:
        """Rows past the last are the last again: reading them is harmless, and they are written first."""
        rows = builder.extract_value(context.make_array(signature.args[0])(context, builder, array).shape, 0)
        index = builder.add(index, _I64(lane))
        index = builder.select(builder.icmp_signed("<", index, rows), index, builder.sub(rows, _I64(1)))
        return _Row(context, builder, signature, [array, index, column])

    vectors = [line(source, row, lane, start).read() for lane in range(WIDTH)]
    words = vectors[0].type.count // WIDTH
    half = WIDTH // 2
    # Interleaving the first half of the vectors with the second, once for each bit of the width, transposes them.
    orders = [
        _indices((lane + side * WIDTH) * words + word for lane in lanes for side in (0, 1) for word in range(words))
        for lanes in (range(half), range(half, WIDTH))
    ]
    for _ in range(half.bit_length()):
        vectors = [
            builder.shuffle_vector(vectors[k], vectors[k + half], order) for k in range(half) for order in orders
        ]
    for lane in reversed(range(WIDTH)):
        line(target, place, lane, row).write(vectors[lane])
    return context.get_dummy_value()


def _register(function: Any, typer: Any, emit: Any) -> None:
    """Compile a function of an array. `typer` maps the types given to a signature, or to None."""
    overload(function, lambda *given: (signature := typer(*given)) and LinkedCall(signature, emit))


_INDEX = types.intp
_register(load, _reading, _emit_load)
_register(constant, _reading, _emit_constant)
_register(load_row, lambda array, row: _vector_type(array)(array, _INDEX), _emit_load_row)
_register(load_whole, lambda array, start: _vector_type(array)(array, _INDEX), _emit_load_whole)
_register(gather, lambda array, row, columns: _vector_type(array)(array, _INDEX, LANES), _emit_gather)
_register(store, _writing, _emit_store)
_register(store_whole, lambda array, start, value: types.none(array, _INDEX, value), _emit_store_whole)
_register(prefetch, lambda array, row, start: types.none(array, _INDEX, _INDEX), _emit_prefetch)
_register(transpose_tile, _transposing, _emit_transpose_tile)
