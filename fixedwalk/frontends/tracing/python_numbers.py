"""Simulated scalars that would be Python's own numbers: single draws, and what ``float``, ``item`` and `math` return.

Unlike NumPy's scalars, their booleans count as 0 and 1 and do not add as a logical or, a division by zero raises an
error, and an integer may have a negative power.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from fixedwalk.frontends.tracing.arrays import BOOLEAN, INTEGER, REAL, Traced, dtype_of, is_real
from fixedwalk.frontends.tracing.bytecode import booleans_are_identified, errors_are_caught
from fixedwalk.frontends.tracing.elementwise import cast
from fixedwalk.frontends.tracing.protocol import HOOKS
from fixedwalk.frontends.tracing.tracer import is_internal

__all__ = ["as_python", "counted"]

_DIVISIONS = ("truediv", "floordiv", "mod")
_ARITHMETIC = ("add", "sub", "mul", "pow", "lshift", "rshift", *_DIVISIONS)
_UNARY = ("neg", "pos", "abs", "invert")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_LOGIC = ("and", "or", "xor")


class _PythonNumber(Traced):
    __slots__ = ()

    weak = True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return {"b": bool, "f": float}.get(self.dtype.kind, int)

    def __index__(self) -> int:
        return self.decided() if self.dtype == BOOLEAN else super().__index__()


def as_python(x: Any) -> Any:
    """Return a simulated scalar as Python's own number, and anything else as it is."""
    if type(x) is not Traced or x.ndim:
        return x
    if x.literal:
        return x.plain().item()
    if x.dtype == BOOLEAN and booleans_are_identified():
        return bool(x)
    if x.dtype.kind != "b" and x.dtype.itemsize < 8:
        x = cast(x, REAL if is_real(x) else INTEGER)
    return _PythonNumber(x.cells, x.dtype, like=x)


def counted(x: Any) -> Any:
    """Return a boolean as the 0 or 1 that Python takes it for."""
    if type(x) is bool:
        return int(x)
    return cast(x, INTEGER) if dtype_of(x) == BOOLEAN else x


def _method(name: str, prefix: str) -> Callable[..., Any]:
    """Return an operator, with the prefix "r" its reflected form, and with "i" its form in place."""
    numpys = getattr(Traced, f"__{prefix}{name}__")
    plain = getattr(operator, f"__{name}__")
    counts = name in _ARITHMETIC + _UNARY

    def method(*operands: Any) -> Any:
        # Our own formulas are written for NumPy's rules.
        if is_internal(sys._getframe(1)) or not all(type(x) in (_PythonNumber, float, int, bool) for x in operands):
            return numpys(*operands)
        operands = operands[::-1] if prefix == "r" else operands
        if name in _DIVISIONS and errors_are_caught() and operands[1] == 0:
            raise ZeroDivisionError("division by zero")
        if name == "pow" and not any(map(is_real, operands)) and operands[1] < 0:
            return as_python(plain(cast(operands[0], REAL), operands[1]))
        return as_python(plain(*(map(counted, operands) if counts else operands)))

    return method


def _define_operators() -> None:
    for name in _ARITHMETIC + _LOGIC + _COMPARISONS + _UNARY:
        for prefix in ("", "r", "i") if name in _ARITHMETIC + _LOGIC else ("",):
            setattr(_PythonNumber, f"__{prefix}{name}__", _method(name, prefix))


_define_operators()
HOOKS["python"] = as_python
