"""Parts that the formulas of library functions share.

A formula with cases works out every case, and so makes no decision. Each case gets NaN where it does not apply, since
NaN counts no overflow.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.frontends.tracing.arrays import Traced, dtype_of, is_real, real_cells
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import arithmetic, compare, exact_function, exactly, where
from fixedwalk.frontends.tracing.indexing import stored_cells
from fixedwalk.frontends.tracing.tracer import current_tracer
from fixedwalk.ir.instructions import Op, Rounds
from fixedwalk.ir.type_limits import limit_of

__all__ = ["as_operand", "holds", "is_nan", "limit", "magnitude", "negated", "only_where", "stored", "stored_real"]


def stored(x: Any) -> Any:
    """Return a traced copy of an operand. Constants are rounded as stored ones."""
    x = as_array(x)
    return Traced(stored_cells(x, dtype_of(x)).copy(), dtype_of(x))


def stored_real(x: Any) -> Any:
    """Return a traced copy of an operand, as real numbers."""
    return Traced(real_cells(as_array(x), Rounds.TO_NEAREST).copy())


def as_operand(x: Any) -> Any:
    """Return an operand as the real numbers that an operation would see, so that several share one conversion."""
    return Traced(real_cells(as_array(x)))


def limit(value: Any) -> Any:
    """Return one of the numbers of ``np.finfo`` as a limit of its type, for which each side has its own value."""
    tracer, dtype = current_tracer(), dtype_of(value)
    if (found := limit_of(float(value), NAMED_FORMATS[dtype.name])) is None:
        return value
    with tracer.computing_in(dtype):
        return Traced(tracer.builder.limit(found))


def holds(name: str, a: Any, b: Any) -> Any:
    """Compare operands of any kind by NumPy's function of that name. No pair parts by it."""
    if depends_on_run((a, b)) and (is_real(a) or is_real(b)):
        return compare(name, a, b)
    return getattr(np, name)(a, b)


def is_nan(x: Any) -> Any:
    """Tell where an operand is NaN. No pair parts by it."""
    return holds("not_equal", x, x)


def only_where(condition: Any, x: Any) -> Any:
    """Return x where a condition holds, and NaN elsewhere."""
    return where(condition, x, exactly(math.nan))


def magnitude(x: Any) -> Traced:
    """Return the exact absolute value, which fixed point may not hold. Only an operation may use it."""
    return exact_function("absolute", x)


def negated(x: Any) -> Traced:
    """Return the exact negative, which fixed point may not hold. Only an operation may use it."""
    return arithmetic(Op.MUL, x, exactly(-1.0), rounds=Rounds.NEVER)
