"""What `fixedwalk.row`, `rows`, `root`, `fma`, `data` and `quantize` do, in a step and on plain NumPy."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fixedwalk.arithmetic.api import Arithmetic
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.frontends.tracing import elementwise
from fixedwalk.frontends.tracing.arrays import REAL, Data, Link, Traced, is_real, real_cells
from fixedwalk.frontends.tracing.data import either_way
from fixedwalk.frontends.tracing.dispatch import as_array, call, depends_on_run
from fixedwalk.frontends.tracing.indexing import stored_cells
from fixedwalk.frontends.tracing.promotion import in_common_type
from fixedwalk.frontends.tracing.protocol import HOOKS, Simulated, implements
from fixedwalk.frontends.tracing.selections import ELEMENTWISE, Selected
from fixedwalk.frontends.tracing.tracer import TRACER, current_tracer
from fixedwalk.ir.instructions import ELSEWHERE, STATE, Op, Rounds
from fixedwalk.support.checks import check_count, shown
from fixedwalk.support.errors import InputError

__all__ = ["data", "fma", "root", "row", "rows"]


def _check_name(name: Any) -> None:
    if isinstance(name, Simulated | np.ndarray):
        raise InputError("an array is no name for a row; give the name first, as in fw.row('drift', value).")
    if not isinstance(name, str) or not name:
        raise InputError(f"{shown(name)} is no name for a row; give one like 'drift'.")


@contextlib.contextmanager
def rows(name: str) -> Iterator[None]:
    """Run the operations, constants and draws of a ``with`` block in one row's format.

    That is ``Machine(rows={name: ...})``, or else the machine's own format. On real NumPy this does nothing.
    """
    _check_name(name)
    tracer = TRACER.get()
    if tracer is None:
        yield
        return
    outer = tracer.builder.row
    tracer.builder.enter(name)
    try:
        yield
    finally:
        tracer.builder.enter(outer)


def _in_row(name: str, value: Traced) -> Traced:
    """Round a value into a row's format, if the machine gives it one. As in NumPy, a write to either reaches both."""
    builder = current_tracer().builder
    if builder.just_rounded(value.cells, name):
        return value

    outer, builder.row = builder.row, name
    own = in_common_type(elementwise.arithmetic, Op.CONVERT, value, rounds=Rounds.IF_NAMED)
    builder.row = outer
    theirs, mine = value.cells.copy(), own.stored.copy()

    def pull() -> None:
        if (written := value.cells != theirs).any():
            own.stored[written] = mine[written] = stored_cells(value, value.dtype)[written]
            theirs[...] = value.stored

    def push() -> None:
        written = own.stored != mine
        value[written] = own[written]
        theirs[...], mine[...] = value.stored, own.stored

    result = Traced(own.stored, value.dtype)
    result.link = Link(pull, push) if value.ndim else None
    return result


def row(name: str, value: Any) -> Any:
    """Put a value into the error table, and return it.

    If the machine gives the row a format, the value is first rounded into it. Values recorded under one name in one
    step form one vector. On real NumPy, and for a constant, this only returns the value.
    """
    _check_name(name)
    if name in ("x", STATE, ELSEWHERE):
        raise InputError(f"the name {name!r} is taken, as are x, Y and elsewhere; choose another for the row.")
    if not depends_on_run(value):
        return value
    builder = current_tracer().builder
    if isinstance(value, Selected) and value.pending:
        rounded = _in_row(name, value.full) if is_real(value) else value.full
        truths = value.mask.reshape(-1, *[1] * (value.ndim - 1))
        zero = elementwise.exactly(0.0)
        builder.record(name, real_cells(elementwise.where(truths, elementwise.exactly(rounded), zero)))
        return Selected(rounded, value.mask)
    value = as_array(value)
    if is_real(value):
        value = _in_row(name, value)
    builder.record(name, real_cells(value, Rounds.NEVER))
    return value


def root(value: Any, degree: int) -> Any:
    """Return the real root of a whole degree, rounded once. ``value ** (1 / degree)`` would round the exponent too.

    >>> float(root(-8.0, 3))
    -2.0
    """
    degree = check_count("degree", degree, most=2**31 - 1)
    if isinstance(value, Selected) and value.pending:
        return Selected(root(value.full, degree), value.mask)
    return either_way(_plain_root, functools.partial(in_common_type, elementwise.root), as_array(value), degree)


def _plain_root(value: Any, degree: int) -> Any:
    return np.copysign(np.abs(value) ** (1 / degree), value) if degree % 2 else np.power(value, 1 / degree)


def fma(a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, rounded once: in a step into the row's format, and on plain NumPy into float64.

    >>> float(fma(0.1, 10, -1)), 0.1 * 10 - 1
    (5.551115123125783e-17, 0.0)
    """
    return call(_plain_fma, (a, b, c), {})


def _plain_fma(*operands: Any) -> Any:
    return Arithmetic("float64").fma(*operands)


@implements(_plain_fma)
def _fma(*operands: Any) -> Traced:
    with current_tracer().computing_in(REAL):
        return elementwise.arithmetic(Op.FMA, *map(as_array, operands))


ELEMENTWISE.add(_plain_fma)


def data(array: Any) -> Any:
    """Return a view of an array that a step may index with simulated integers, as in ``fw.data(table)[index]``.

    Arrays in a step's globals, closures and objects need none. Otherwise the view behaves as the array does.

    >>> float(data([1.0, 2.5])[1])
    2.5
    """
    return as_array(array) if depends_on_run(array) else np.asarray(array).view(Data)


def _quantize(value: Any, rule: Rounding) -> Any:
    """Round on both sides, as part of the algorithm. The machine then stores the result as it would a constant."""
    tracer = current_tracer()
    # On plain NumPy, stochastic rounding has random words of its own.
    tracer.open_ended |= rule.stochastic
    rounded = tracer.builder.quantize(real_cells(as_array(value), Rounds.NEVER), rule)
    with tracer.computing_in(REAL):
        return elementwise.arithmetic(Op.CONVERT, Traced(rounded), rounds=Rounds.TO_NEAREST)


HOOKS["quantize"] = _quantize
