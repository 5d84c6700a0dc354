"""Short vectors for Numba kernels, so that rounding code runs on the processor's vector units.

Numba's own vectoriser gives up on a loop that branches on a rounding mode or has a rare slow path.
Kernels therefore compute on `WIDTH` values at a time, of five types:

``LANES``  float64 values
``PAIRS``  double-word values, ``high + low``, whose operators are in `fixedwalk.arithmetic.simd.double_word`
``ROUGH``  float32 values, for quick first looks
``WORDS``  64-bit integers
``MASK``   the results of comparisons

Scalars broadcast. Each function's Python body says what it means for a NumPy array of any length, and is
what runs when a kernel is interpreted. Every operation is one IEEE operation: nothing is reassociated.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_cast, models, register_model

from fixedwalk.support.numba_internals import LinkedCall, cgutils, overload

__all__ = [
    "EXPONENT_FIELD",
    "LANES",
    "MASK",
    "PAIRS",
    "ROUGH",
    "WIDTH",
    "WORDS",
    "Vector",
    "any_of",
    "as_float",
    "as_words",
    "call_intrinsic",
    "ceil",
    "copysign",
    "define",
    "first",
    "floor",
    "fma",
    "high",
    "larger_unsigned",
    "like",
    "low",
    "maximum",
    "minimum",
    "pair",
    "polynomial",
    "rarely",
    "rint",
    "rotated",
    "splat",
    "sqrt",
    "usually",
    "where",
]

WIDTH = 16
#: The bits of a float64 that hold its exponent.
EXPONENT_FIELD = 0x7FF << 52

#: One of the vector types in compiled code, and a NumPy array in Python.
Vector: TypeAlias = Any


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, layout: Any) -> None:
        super().__init__(name)
        self.layout = layout


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.layout)


_I32 = ir.IntType(32)
LANES = _VectorType("FixedwalkLanes", ir.VectorType(ir.DoubleType(), WIDTH))
ROUGH = _VectorType("FixedwalkRough", ir.VectorType(ir.FloatType(), WIDTH))
WORDS = _VectorType("FixedwalkWords", ir.VectorType(ir.IntType(64), WIDTH))
MASK = _VectorType("FixedwalkMask", ir.VectorType(ir.IntType(1), WIDTH))
PAIRS = _VectorType("FixedwalkPairs", ir.ArrayType(LANES.layout, 2))

_SCALARS = (types.Integer, types.Float)
_PROMOTED = {LANES: _SCALARS, WORDS: (types.Integer,), PAIRS: _SCALARS, types.intp: (types.Integer,)}


def _shuffled(builder: Any, vector: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, WIDTH), list(order)))


def splat(builder: Any, scalar: Any) -> Any:
    """Emit a vector with `scalar` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), None)
    return _shuffled(builder, builder.insert_element(empty, scalar, _I32(0)), [0] * WIDTH)


def _joined(builder: Any, upper: Any, lower: Any) -> Any:
    return builder.insert_value(builder.insert_value(PAIRS.layout(None), upper, 0), lower, 1)


def _promote(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if source != LANES:
        scalar = types.int64 if target == WORDS else types.float64
        value = splat(builder, context.cast(builder, value, source, scalar))
    return _joined(builder, value, LANES.layout(None)) if target == PAIRS else value


for _source in (*_SCALARS, LANES):
    lower_cast(_source, _VectorType)(_promote)


def call_intrinsic(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Emit a call to the LLVM intrinsic ``llvm.<name>``."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _accepts(wanted: Any, given: Any) -> bool:
    promoted = isinstance(given, _PROMOTED.get(wanted, ())) or (wanted, given) == (PAIRS, LANES)
    return bool(wanted == given or promoted)


_RULES: dict[Any, list[LinkedCall]] = {}


def define(function: Any, result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Compile ``function(*arguments)`` as ``emit(builder, *values)``. The first rule that fits applies."""

    def resolve(*given: Any) -> LinkedCall | None:
        # Python's own operators keep their meaning on scalars.
        if function.__module__.startswith("fixedwalk") or any(isinstance(item, _VectorType) for item in given):
            for rule in _RULES[function]:
                wanted = rule.signature.args
                if len(wanted) == len(given) and all(map(_accepts, wanted, given)):
                    return rule
        return None

    if function not in _RULES:
        overload(function, resolve)
    rule = LinkedCall(result(*arguments), lambda _context, builder, _signature, values: emit(builder, *values))
    _RULES.setdefault(function, []).append(rule)


def _instruction(name: str, *leading: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, name)(*leading, *values)


def _mathematical(name: str) -> Callable[..., Any]:
    return lambda builder, *values: call_intrinsic(builder, f"{name}.v{WIDTH}f64", LANES.layout, values)


def _by_halves(emit: Callable[[Any, Any, Callable[..., Any]], Any]) -> Callable[..., Any]:
    """Apply a lane-moving operation to both halves of a pair."""
    return lambda builder, *values: _joined(
        builder, *(emit(builder, values, lambda value, k=k: builder.extract_value(value, k)) for k in (0, 1))
    )


for _name, _on_lanes, _on_words in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", None),
    ("and", None, "and_"),
    ("or", None, "or_"),
    ("xor", None, "xor"),
    ("lshift", None, "shl"),
    ("rshift", None, "lshr"),
]:
    for _operator in (getattr(operator, f"__{_name}__"), getattr(operator, f"i{_name}")):
        if _on_lanes:
            define(_operator, LANES, (LANES, LANES), _instruction(_on_lanes))
        if _on_words:
            define(_operator, WORDS, (WORDS, WORDS), _instruction(_on_words))
        if _name in ("and", "or", "xor"):
            define(_operator, MASK, (MASK, MASK), _instruction(str(_on_words)))

for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _compare = "fcmp_unordered" if _name == "ne" else "fcmp_ordered"
    define(getattr(operator, _name), MASK, (LANES, LANES), _instruction(_compare, _sign))
    define(getattr(operator, _name), MASK, (WORDS, WORDS), _instruction("icmp_signed", _sign))

define(operator.neg, LANES, (LANES,), _instruction("fneg"))
define(operator.neg, PAIRS, (PAIRS,), _by_halves(lambda builder, values, half: builder.fneg(half(*values))))
define(operator.invert, MASK, (MASK,), lambda builder, a: builder.xor(a, MASK.layout([1] * WIDTH)))
define(abs, LANES, (LANES,), _mathematical("fabs"))


def floor(x: Vector) -> Vector:
    """Round down to a whole number."""
    return np.floor(x)


def ceil(x: Vector) -> Vector:
    """Round up to a whole number."""
    return np.ceil(x)


def rint(x: Vector) -> Vector:
    """Round to the nearest whole number, ties to even."""
    return np.rint(x)


def sqrt(x: Vector) -> Vector:
    """Take the square root."""
    return np.sqrt(x)


def copysign(x: Vector, sign: Vector) -> Vector:
    """Give `x` the sign of `sign`."""
    return np.copysign(x, sign)


def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """Return ``a * b + c`` with one rounding. NumPy has no such operation, so only kernels may call it."""
    raise TypeError("fma exists only in compiled code")


for _function, _count in [(floor, 1), (ceil, 1), (rint, 1), (sqrt, 1), (copysign, 2), (fma, 3)]:
    define(_function, LANES, (LANES,) * _count, _mathematical(_function.__name__))


define(fma, ROUGH, (ROUGH,) * 3, lambda make, *xs: call_intrinsic(make, f"fma.v{WIDTH}f32", ROUGH.layout, xs))
define(operator.add, ROUGH, (ROUGH, ROUGH), _instruction("fadd"))


def where(mask: Vector, a: Vector, b: Vector) -> Vector:
    """Take `a` where the mask holds and `b` elsewhere."""
    return np.where(mask, a, b)


define(where, LANES, (MASK, LANES, LANES), _instruction("select"))
define(where, WORDS, (MASK, WORDS, WORDS), _instruction("select"))
define(
    where,
    PAIRS,
    (MASK, PAIRS, PAIRS),
    _by_halves(lambda builder, values, half: builder.select(values[0], half(values[1]), half(values[2]))),
)


def maximum(a: Vector, b: Vector) -> Vector:
    """Return `a` where it is greater, and otherwise `b`."""
    return np.where(a > b, a, b)


def minimum(a: Vector, b: Vector) -> Vector:
    """Return `a` where it is less, and otherwise `b`."""
    return np.where(a < b, a, b)


define(maximum, LANES, (LANES, LANES), lambda make, a, b: make.select(make.fcmp_ordered(">", a, b), a, b))
define(maximum, ROUGH, (ROUGH, ROUGH), lambda make, a, b: make.select(make.fcmp_ordered(">", a, b), a, b))
define(minimum, LANES, (LANES, LANES), lambda make, a, b: make.select(make.fcmp_ordered("<", a, b), a, b))


def larger_unsigned(a: Vector, b: Vector) -> Vector:
    """Return the larger of two words, read without a sign."""
    return np.maximum(a.view(np.uint64), b.view(np.uint64)).view(np.int64)


define(larger_unsigned, WORDS, (WORDS, WORDS), lambda make, a, b: make.select(make.icmp_unsigned(">", a, b), a, b))


def any_of(mask: Vector) -> bool:
    """Tell whether the mask holds in any lane."""
    return bool(np.any(mask))


def rarely(mask: Vector) -> bool:
    """Do as `any_of`, and tell the compiler that the answer is nearly always no."""
    return any_of(mask)


def usually(condition: bool) -> bool:
    """Tell the compiler to test for this first."""
    return condition


def _emit_any(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


def _emit_rarely(builder: Any, mask: Any) -> Any:
    return call_intrinsic(builder, "expect.i1", cgutils.bool_t, [_emit_any(builder, mask), cgutils.false_bit])


define(any_of, types.boolean, (MASK,), _emit_any)
define(
    usually,
    types.boolean,
    (types.boolean,),
    lambda builder, condition: call_intrinsic(builder, "expect.i1", cgutils.bool_t, [condition, cgutils.true_bit]),
)
define(rarely, types.boolean, (MASK,), _emit_rarely)


def as_words(x: Vector) -> Vector:
    """Read the bits of float64 values as integers."""
    return np.asarray(x, np.float64).view(np.int64)


def as_float(words: Vector) -> Vector:
    """Read the bits of integers as float64 values."""
    return np.asarray(words, np.int64).view(np.float64)


define(as_words, WORDS, (LANES,), lambda builder, x: builder.bitcast(x, WORDS.layout))
define(as_float, LANES, (WORDS,), lambda builder, words: builder.bitcast(words, LANES.layout))


def pair(upper: Vector, lower: Vector) -> Vector:
    """Join two words. The lower must be at most half a unit in the last place of the upper."""
    return upper + lower


def high(x: Vector) -> Vector:
    """Return the upper word of a pair. Any other number is all upper word."""
    return x


def low(x: Vector) -> Vector:
    """Return what `high` leaves out."""
    return x - high(x)


def like(x: Vector, model: Vector) -> Vector:
    """Convert `x` to the type of `model`, dropping a lower word if there is no room for it."""
    return x


define(pair, PAIRS, (LANES, LANES), _joined)
define(high, LANES, (PAIRS,), lambda builder, x: builder.extract_value(x, 0))
define(low, LANES, (PAIRS,), lambda builder, x: builder.extract_value(x, 1))
define(high, LANES, (ROUGH,), lambda builder, x: builder.fpext(x, LANES.layout))
define(like, LANES, (PAIRS, LANES), lambda builder, x, _: builder.extract_value(x, 0))
define(like, PAIRS, (PAIRS, PAIRS), lambda _builder, x, _: x)


def first(x: Vector) -> Any:
    """Return the upper word of the first lane."""
    return np.ravel(x)[0]


def rotated(x: Vector, places: int) -> Vector:
    """Move every lane down by `places`, cyclically. Compiled code wants a constant."""
    return np.roll(x, -places)


def _emit_rotated(builder: Any, x: Any, places: Any) -> Any:
    # With a constant count, LLVM turns these moves into one shuffle.
    result = x
    for lane in range(WIDTH):
        source = builder.and_(builder.add(places, places.type(lane)), places.type(WIDTH - 1))
        result = builder.insert_element(result, builder.extract_element(x, source), _I32(lane))
    return result


define(rotated, LANES, (LANES, types.intp), _emit_rotated)
define(
    rotated,
    PAIRS,
    (PAIRS, types.intp),
    _by_halves(lambda builder, values, half: _emit_rotated(builder, half(values[0]), values[1])),
)


def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """Evaluate a polynomial, lowest power first, in four interleaved chains that hide fma's latency."""
    return np.polynomial.polynomial.polyval(x, coefficients)


def _emit_polynomial(builder: Any, x: Any, coefficients: Any) -> Any:
    fused = _mathematical("fma")
    terms = [splat(builder, term) for term in cgutils.unpack_tuple(builder, coefficients)]

    def horner(variable: Any, parts: list[Any]) -> Any:
        return parts[0] if len(parts) == 1 else fused(builder, horner(variable, parts[1:]), variable, parts[0])

    square = builder.fmul(x, x)
    fourth = builder.fmul(square, square)
    # The largest terms come last and in order, so that the result errs by little more than one rounding.
    return horner(x, [terms[0], *(horner(fourth, terms[k::4]) for k in range(1, 5))])


define(first, types.float64, (PAIRS,), lambda make, x: make.extract_element(make.extract_value(x, 0), _I32(0)))
for _terms in range(5, 33):
    define(polynomial, LANES, (LANES, types.UniTuple(types.float64, _terms)), _emit_polynomial)
