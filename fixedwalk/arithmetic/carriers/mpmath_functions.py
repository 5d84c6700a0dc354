"""mpmath's functions on the extended real line, with the special values of NumPy and SciPy.

mpmath has one zero, which counts as +0.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

__all__ = ["real_function"]

_OPERATORS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_NAMES = {
    "absolute": "fabs",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
#: Beyond this, an exponential has left every format's range. mpmath would go on, and in the end fill the memory.
_ENDLESS = 2**30
_EXPONENTIALS = ("exp", "expm1", "exp2", "sinh", "cosh", "tanh", "erf", "erfc")


def real_function(mp: Any, name: str, degree: int = 0) -> Callable[..., Any]:
    """Return an operation on the numbers of an mpmath context. `degree` is a root's."""
    if name in _OPERATORS:
        apply = _OPERATORS[name]
        # An operator takes its precision from its first operand's context.
        return lambda x, y: apply(x if type(x) is mp.mpf else mp.convert(x), y)
    if name == "root":
        function = functools.partial(_root, mp, degree)
    elif name in _OWN:
        function = functools.partial(_OWN[name], mp)
    else:
        function = getattr(mp, _NAMES.get(name, name))

    def real(*operands: Any) -> Any:
        if name in _EXPONENTIALS and abs(operands[0]) > _ENDLESS:
            operands = (operands[0] * mp.inf,)
        result = function(*operands)
        # Where the real function has no value, mpmath gives a complex one.
        return result if isinstance(result, mp.mpf) else mp.nan

    return real


def _root(mp: Any, degree: int, x: Any) -> Any:
    if x < 0:
        return -_root(mp, degree, -x) if degree % 2 else mp.nan
    return mp.root(x, degree) if mp.isfinite(x) else x


def _power(mp: Any, x: Any, y: Any) -> Any:
    if x == 1 or y == 0 or (x == -1 and mp.isinf(y)):
        return mp.one
    if mp.isnan(x) or mp.isnan(y) or (-mp.inf < x < 0 and mp.isfinite(y) and not mp.isint(y)):
        return mp.nan

    sign = -1 if x < 0 and mp.isint(y) and not mp.isint(mp.ldexp(y, -1)) else 1
    moderate = mp.isfinite(x) and x != 0 and abs(y) * (abs(mp.mag(x)) + 2) < _ENDLESS
    if moderate or abs(y * mp.log(abs(x))) < _ENDLESS:
        return sign * mp.power(abs(x), y)
    return sign * mp.inf if (abs(x) > 1) == (y > 0) else mp.zero


def _arctan2(mp: Any, y: Any, x: Any) -> Any:
    if mp.isnan(y) or mp.isnan(x):
        return mp.nan
    if mp.isinf(y) and mp.isinf(x):
        y, x = mp.sign(y), mp.sign(x)
    return mp.atan2(y, x)


def _fmod(mp: Any, x: Any, y: Any) -> Any:
    """Give the remainder the sign of x, as C does. mpmath's has that of y."""
    if not mp.isfinite(x) or mp.isnan(y) or y == 0:
        return mp.nan
    return x if abs(x) < abs(y) else mp.sign(x) * mp.fmod(abs(x), abs(y))


def _gammaln(mp: Any, x: Any) -> Any:
    if not mp.isfinite(x):
        return x
    return mp.inf if x <= 0 and mp.isint(x) else mp.re(mp.loggamma(x))


def _digamma(mp: Any, x: Any) -> Any:
    if x > 0:
        return mp.digamma(x)
    if not mp.isfinite(x) or mp.isint(x):
        return -mp.inf if x == 0 else mp.nan
    # mpmath's own recurrence would take a step for each unit.
    with mp.extraprec(16):
        value = mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)
    return +value


def _periodic(name: str) -> Callable[..., Any]:
    return lambda mp, x: getattr(mp, name)(x) if mp.isfinite(x) else mp.nan


_OWN: dict[str, Callable[..., Any]] = {
    "convert": lambda mp, x: x,
    "div": lambda mp, x, y: x / y if y else x * mp.inf,
    "fma": lambda mp, x, y, z: mp.fmul(x, y, exact=True) + z,
    "power": _power,
    "exp2": lambda mp, x: _power(mp, mp.mpf(2), x),
    "log2": lambda mp, x: mp.log(x, 2),
    "arctan2": _arctan2,
    "hypot": lambda mp, x, y: mp.inf if math.inf in (abs(x), abs(y)) else mp.hypot(x, y),
    "gammaln": _gammaln,
    "digamma": _digamma,
    "fmod": _fmod,
    "rint": lambda mp, x: mp.nint(x),
    "trunc": lambda mp, x: mp.ceil(x) if x < 0 else mp.floor(x),
    **{name: _periodic(name) for name in ("sin", "cos", "tan")},
}
