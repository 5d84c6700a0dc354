"""NumPy's elementwise functions. On integers and booleans they are exact."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.arithmetic.simd.functions import FUNCTIONS
from fixedwalk.frontends.tracing.arrays import (
    BOOLEAN,
    INTEGER,
    Traced,
    common_type,
    dtype_of,
    held_type,
    integer_cells,
    is_real,
    real_cells,
    shape_of,
)
from fixedwalk.frontends.tracing.dispatch import depends_on_run
from fixedwalk.frontends.tracing.promotion import ON_INTEGERS, result_type
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, implements
from fixedwalk.frontends.tracing.tracer import current_tracer, unsupported
from fixedwalk.ir.instructions import Op, Rounds
from fixedwalk.support.errors import InputError

__all__ = [
    "arithmetic",
    "cast",
    "compare",
    "exact_function",
    "exactly",
    "floored",
    "function",
    "noted",
    "require",
    "root",
    "where",
]

_SWAPPED = {"greater": "less", "greater_equal": "less_equal"}
_ON_BOOLEANS = {"add": "bitwise_or", "multiply": "bitwise_and"}
_UNSIGNED = {
    **{name: f"unsigned_{name}" for name in ("floor_divide", "remainder", "right_shift")},
    "fmod": "unsigned_remainder",
}
_COMPARISONS = ("less", "less_equal", "equal", "not_equal", *_SWAPPED)
_LEAST_INTEGER = -(2**63)


def _joint_shape(operands: tuple[Any, ...]) -> tuple[int, ...] | None:
    """Return the shape to which plain arrays among the operands must be spread, if there are any."""
    if all(isinstance(x, Traced | float | int) for x in operands):
        return None
    return np.broadcast_shapes(*map(shape_of, operands))


def arithmetic(
    op: Op, *operands: Any, detail: Any = None, constants: Rounds = Rounds.AS_OPERAND, rounds: Rounds = Rounds.BY_MODE
) -> Traced:
    """Apply one operation with a real result. `constants` says how plain and whole operands are rounded."""
    shape = _joint_shape(operands)
    cells = [real_cells(x, constants, shape) for x in operands]
    return Traced(current_tracer().builder.arithmetic(op, *cells, rounds=rounds, detail=detail))


def function(name: str, *operands: Any) -> Traced:
    """Apply one of the correctly rounded `FUNCTIONS`."""
    return arithmetic(Op.FUNCTION, *operands, detail=name)


def exact_function(name: str, *operands: Any) -> Traced:
    """Apply one of the `FUNCTIONS` whose results are exact, and let no format round them."""
    return arithmetic(Op.FUNCTION, *operands, detail=name, rounds=Rounds.NEVER)


def root(x: Any, degree: int) -> Traced:
    """Take the real root of a whole degree."""
    return arithmetic(Op.ROOT, x, detail=degree)


def exactly(value: Any) -> Traced:
    """Return real constants or whole numbers that no format rounds. Only an operation may use them."""
    return Traced(real_cells(value, Rounds.NEVER))


def compare(name: str, *operands: Any) -> Traced:
    """Compare real numbers inside a formula whose result is continuous there, so that no pair parts by it."""
    if name in _SWAPPED:
        name, operands = _SWAPPED[name], operands[::-1]
    shape = _joint_shape(operands)
    cells = [real_cells(x, shape=shape) for x in operands]
    return Traced(current_tracer().builder.exact(Op.COMPARE, *cells, detail=name), BOOLEAN)


def noted(outcome: Traced) -> Traced:
    """Return a discrete outcome of real numbers. A pair parts if its two sides differ in it."""
    current_tracer().note(integer_cells(outcome))
    return outcome


def require(truths: Any, message: str) -> None:
    """Refuse, now or in the run, to go on unless all entries are true. The message is a full sentence."""
    if depends_on_run(truths):
        current_tracer().builder.check(integer_cells(truths), message)
    elif not np.all(truths):
        raise InputError(message)


# Integers


def _whole(name: str, a: Any, b: Any, dtype: np.dtype[Any] = INTEGER) -> Traced:
    shape = _joint_shape((a, b))
    operands = integer_cells(a, shape), integer_cells(b, shape)
    return Traced(current_tracer().builder.exact(Op.INTEGER, *operands, detail=name), dtype)


def _wrapped(x: Traced, dtype: np.dtype[Any]) -> Traced:
    """Cut a result of 64 bits to a narrower type."""
    spare = 64 - 8 * dtype.itemsize
    if not spare or dtype == BOOLEAN:
        return Traced(x.cells, dtype)
    shift = "unsigned_right_shift" if dtype.kind == "u" else "right_shift"
    return _whole(shift, _whole("left_shift", x, spare), spare, dtype)


def _compare_integers(name: str, a: Any, b: Any) -> Traced:
    if name in _SWAPPED:
        name, a, b = _SWAPPED[name], b, a
    unsigned = [dtype_of(x) == np.uint64 for x in (a, b)]
    if not any(unsigned):
        return _whole(name, a, b, BOOLEAN)
    truths = _whole(name, _whole("bitwise_xor", a, _LEAST_INTEGER), _whole("bitwise_xor", b, _LEAST_INTEGER), BOOLEAN)
    if all(unsigned):
        return truths
    # A negative number has the bits of a large unsigned one, and lies below them all.
    return where((b if unsigned[0] else a) < 0, getattr(np, name)(*unsigned), truths)


def _on_integers(ufunc: np.ufunc, a: Any, b: Any) -> Traced:
    name, dtype = ufunc.__name__, result_type(ufunc, a, b)
    for x in (a, b):
        if isinstance(x, Traced) and x.weak and not np.can_cast(x.dtype, dtype):
            require(cast(x, dtype) == x, f"a Python integer is out of bounds for {dtype}; cast it, or widen the array.")
    if dtype == np.uint64:
        if name in ("minimum", "maximum"):
            return where(_compare_integers("less" if name == "minimum" else "greater", a, b), a, b)
        name = _UNSIGNED.get(name, name)
    if name == "power":
        require(b >= 0, "integers to negative integer powers are not allowed; make the base real.")
        if dtype_of(b) == np.uint64:
            # Powers repeat after 2**62, so a smaller exponent serves for one whose top bit is set.
            b = np.minimum(b, b % 2**62 + 2**62)
    return _wrapped(_whole(_ON_BOOLEANS.get(name, name) if dtype == BOOLEAN else name, a, b), dtype)


def _reciprocal_of_integers(x: Traced) -> Traced:
    """Cut the quotient toward zero. What 0 gives depends on the processor, so NumPy is asked."""
    x = cast(x, result_type(np.reciprocal, x))
    return where(x == 0, np.reciprocal(x.dtype.type(0)), x * (abs(x) == 1))


def _absolute_of_integers(x: Traced) -> Any:
    return where(x < 0, -x, x) if x.dtype.kind == "i" else x.copy()


def _as_integers(whole: Traced, dtype: np.dtype[Any] = INTEGER) -> Traced:
    sign = "unsigned" if dtype == np.uint64 else None
    return Traced(current_tracer().builder.exact(Op.TO_INTEGER, whole.cells, detail=sign), INTEGER)


def floored(x: Any) -> Traced:
    """Round down to integers inside a formula that may yet discard them, so that no pair parts by it."""
    return _as_integers(exact_function("floor", x))


def cast(x: Any, dtype: Any) -> Any:
    """Convert to a type."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f" and dtype_of(x) != held_type(dtype) and (is_real(x) or depends_on_run(x)):
        with current_tracer().computing_in(held_type(dtype)):
            return Traced(real_cells(x, Rounds.TO_NEAREST))
    if not depends_on_run(x):
        return np.asarray(x).astype(dtype)
    if dtype.kind == "f":
        return x
    if dtype.kind not in "biu":
        raise unsupported(f"an array of dtype {dtype}")
    if dtype == x.dtype:
        return x
    if dtype == BOOLEAN:
        return x != 0
    if is_real(x):
        with current_tracer().computing_in(x.dtype):
            x = noted(_as_integers(exact_function("trunc", x), dtype))
    return Traced(integer_cells(x).copy(), dtype) if np.can_cast(x.dtype, dtype) else _wrapped(x.copy(), dtype)


@implements(np.astype)
def _astype(x: Traced, dtype: Any, copy: bool = True) -> Any:
    result = cast(x, dtype)
    return result.copy("K") if copy and result is x else result


# Choices


def where(condition: Any, a: Any, b: Any) -> Traced:
    """Choose between two values, and round neither unless it is a constant."""
    shape = _joint_shape((condition, a, b))
    truths = integer_cells(cast(condition, BOOLEAN), shape)
    dtype = common_type(a, b)
    with current_tracer().computing_in(dtype):
        if dtype.kind == "f":
            choices = [real_cells(x, Rounds.TO_NEAREST, shape) for x in (a, b)]
        else:
            choices = [integer_cells(cast(x, dtype) if dtype.itemsize < 8 else x, shape) for x in (a, b)]
    return Traced(current_tracer().builder.select(truths, *choices), dtype)


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    return where(condition, *choices) if choices else np.nonzero(condition)


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for ufunc, limits in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for limit in limits:
            a = a if limit is None else ufunc(a, limit)
    return a


# Real numbers


def _extreme(op: Op, a: Any, b: Any) -> Traced:
    return arithmetic(op, a, b, constants=Rounds.TO_NEAREST)


def _power(base: Any, exponent: Any) -> Traced:
    if not depends_on_run(exponent) and np.ndim(exponent) == 0:
        if exponent == 2:
            return arithmetic(Op.MUL, base, base)
        if exponent == 0.5:
            return root(base, 2)
        if exponent == -1:
            return arithmetic(Op.DIV, 1, base)
        exponent = int(exponent) if float(exponent).is_integer() and abs(exponent) < 2**53 else exponent
    # A whole exponent is a count, which no format rounds.
    return function("power", base, exponent if is_real(exponent) else exactly(exponent))


def _to_whole(name: str, x: Any) -> Traced:
    """Round to a whole number. That jumps, so a pair parts where its sides differ."""
    exact = exact_function(name, x)
    noted(_as_integers(exact))
    return arithmetic(Op.CONVERT, exact)


def _divide_with_remainder(a: Any, b: Any) -> tuple[Traced, Traced, Traced]:
    """Return b as it is used, the exact remainder with the sign of a, and where that is the wrong sign."""
    b = Traced(real_cells(b))
    rest = exact_function("fmod", a, b)
    zero = exactly(0.0)
    return b, rest, compare("not_equal", rest, zero) & (compare("less", rest, zero) ^ compare("less", b, zero))


def _remainder(a: Any, b: Any) -> Traced:
    b, rest, wrong_sign = _divide_with_remainder(a, b)
    return arithmetic(Op.ADD, rest, where(wrong_sign, b, exactly(0.0)))


def _floor_divide(a: Any, b: Any) -> Traced:
    a = Traced(real_cells(a))
    b, rest, wrong_sign = _divide_with_remainder(a, b)
    rest = where(compare("equal", b, exactly(0.0)), b, rest)
    quotient = arithmetic(Op.DIV, arithmetic(Op.SUB, a, rest, rounds=Rounds.NEVER), b, rounds=Rounds.NEVER)
    return _to_whole("rint", arithmetic(Op.SUB, quotient, exactly(wrong_sign), rounds=Rounds.NEVER))


def _log_add_exp(a: Any, b: Any) -> Traced:
    larger, smaller = _extreme(Op.MAXIMUM, a, b), _extreme(Op.MINIMUM, a, b)
    # Equal infinities are no distance apart.
    gap = where(compare("equal", smaller, larger), exactly(0.0), smaller - larger)
    return larger + function("log1p", function("exp", gap))  # type: ignore[no-any-return]


def _sign(x: Any) -> Any:
    signs = cast(cast(x > 0, INTEGER) - (x < 0), dtype_of(x))
    return where(compare("not_equal", x, x), x, signs) if is_real(x) else signs


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()
    scale = 10.0 ** abs(decimals)
    if not decimals:
        return np.rint(a)
    return np.rint(a * scale) / scale if decimals > 0 else cast(np.rint(a / scale) * scale, a.dtype)


def _logical(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, b: ufunc(cast(a, BOOLEAN), cast(b, BOOLEAN))


def _register(ufunc: np.ufunc, on_reals: Callable[..., Any] | None, on_integers: Callable[..., Any] | None) -> None:
    """NumPy's own choice of types decides which of the two a call needs."""
    IMPLEMENTATIONS[ufunc.__name__] = on_reals or on_integers  # type: ignore[assignment]
    if on_integers is not None:
        ON_INTEGERS[ufunc.__name__] = on_integers


def _register_all() -> None:
    partial = functools.partial
    # Some of these are replaced below, by versions that also serve integers.
    for name in FUNCTIONS:
        IMPLEMENTATIONS[name] = partial(function, name)
    # SciPy's name for digamma.
    IMPLEMENTATIONS["psi"] = partial(function, "digamma")

    binary: dict[np.ufunc, Any] = {
        np.add: partial(arithmetic, Op.ADD),
        np.subtract: partial(arithmetic, Op.SUB),
        np.multiply: partial(arithmetic, Op.MUL),
        np.minimum: partial(_extreme, Op.MINIMUM),
        np.maximum: partial(_extreme, Op.MAXIMUM),
        np.power: _power,
        np.remainder: _remainder,
        np.floor_divide: _floor_divide,
        np.fmod: partial(function, "fmod"),
        **dict.fromkeys((np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift)),
    }
    for ufunc, on_reals in binary.items():
        _register(ufunc, on_reals, partial(_on_integers, ufunc))
    for name in _COMPARISONS:
        _register(
            getattr(np, name), lambda a, b, name=name: noted(compare(name, a, b)), partial(_compare_integers, name)
        )

    for name in ("floor", "ceil", "trunc", "rint"):
        _register(getattr(np, name), partial(_to_whole, name), None if name == "rint" else np.copy)
    for name in ("isfinite", "isinf"):
        _register(getattr(np, name), lambda x, name=name: noted(compare(name, x)), None)
    _register(np.isnan, lambda x: noted(compare("not_equal", x, x)), None)
    ON_INTEGERS.update(isfinite=lambda x: x == x, isinf=lambda x: x != x, isnan=lambda x: x != x)

    # Negating is a product, since it can round or overflow, as it does for fixed point's lowest value.
    _register(np.negative, lambda x: arithmetic(Op.MUL, x, exactly(-1.0)), lambda x: x.dtype.type(0) - x)
    _register(np.positive, partial(arithmetic, Op.CONVERT), np.copy)
    _register(np.absolute, partial(function, "absolute"), _absolute_of_integers)
    _register(np.square, lambda x: x * x, lambda x: x * cast(x, result_type(np.square, x)))
    _register(np.reciprocal, partial(arithmetic, Op.DIV, 1), _reciprocal_of_integers)
    _register(np.invert, None, lambda x: x ^ ~x.dtype.type(0))
    _register(np.sign, _sign, _sign)
    real_only: dict[np.ufunc, Any] = {
        np.divide: partial(arithmetic, Op.DIV),
        np.sqrt: lambda x: root(x, 2),
        np.cbrt: lambda x: root(x, 3),
        np.fabs: partial(function, "absolute"),
        np.float_power: _power,
        np.logaddexp: _log_add_exp,
        np.deg2rad: lambda x: x * (math.pi / 180),
        np.radians: lambda x: x * (math.pi / 180),
        np.rad2deg: lambda x: x * (180 / math.pi),
        np.degrees: lambda x: x * (180 / math.pi),
        np.logical_and: _logical(np.bitwise_and),
        np.logical_or: _logical(np.bitwise_or),
        np.logical_xor: _logical(np.bitwise_xor),
        np.logical_not: lambda x: ~cast(x, BOOLEAN),
    }
    for ufunc, on_reals in real_only.items():
        _register(ufunc, on_reals, None)


_register_all()
