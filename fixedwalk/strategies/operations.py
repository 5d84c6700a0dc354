"""Strategies for the operands of an operation, aimed at its rounding boundaries."""

from __future__ import annotations

from gmpy2 import mpq
from hypothesis import strategies as st

from fixedwalk.arithmetic.boundaries import BINARY, Problem, binade
from fixedwalk.arithmetic.formats import FloatFormat, Format
from fixedwalk.arithmetic.modes import SUBNORMALS
from fixedwalk.strategies.building import validated
from fixedwalk.strategies.values import NUDGES, Value, from_format, indices_near
from fixedwalk.support.checks import check_choice

__all__ = ["boundary_operands", "operands"]

_MISSES = st.sampled_from([0, 0, 0, 1, -1, 1, -1, 2, -2, 3, -5, 11, -37])


def _edges(problem: Problem, flush: bool) -> list[mpq]:
    """Return the boundaries at which a carry leaves the subnormals or the range, or a result rounds to zero.

    Those that are listed three times are drawn three times as often.
    """
    results = problem.results
    low, high = problem.image
    floating = isinstance(results.format, FloatFormat)
    least_normal = results.floor(results.uniform / 2)

    # The numbers of the values just below the boundaries: positive ones, their mirror images, and the lowest.
    below = [0, results.last]
    if floating:
        below += [least_normal - 1] * 3
    below += [-1 - index for index in below]
    below.append(results.first - 1)

    edges = [(results[k] + results[k + 1]) / 2 for k in below if results[k] <= high and low <= results[k + 1]]
    if flush and floating:
        last_tie = results[least_normal] - results.least / 4
        edges += [edge for edge in (last_tie, -last_tie) if low <= edge <= high] * 3
    return edges


def _with_addend(
    problem: Problem, factors: st.SearchStrategy[tuple[Value, ...]]
) -> st.SearchStrategy[tuple[Value, ...]]:
    """Add to factors a third operand: one that takes their product to a boundary, one that cancels it, or any."""
    given = problem.inputs

    @st.composite
    def near_boundaries(draw: st.DrawFn) -> tuple[Value, ...]:
        a, b = draw(factors)
        product = mpq(a) * mpq(b)
        half_step = problem.results.step(product) / 2
        target = draw(st.sampled_from([round(product / half_step) * half_step, mpq(0), None]))
        if target is None:
            return a, b, draw(from_format(given.format))
        return a, b, given.plain(given.near(target - product, draw(_MISSES)))

    return near_boundaries()


@validated
def boundary_operands(
    operation: str,
    format: str | Format,
    *,
    inputs: str | Format | None = None,
    degree: int | None = None,
    subnormals: str = "keep",
) -> st.SearchStrategy[tuple[Value, ...]]:
    """Generate operands whose exact result lies on or beside a rounding boundary of a format.

    The boundaries are the values and their midpoints, those of overflow and of the subnormals included.
    Operands of mul, div and sqrt are solved for, so that results miss by a few units of the last bit of a double-length
    word. Those of root and of the transcendental functions are the best of a short search.

    Parameters
    ----------
    operation
        quantize, add, sub, mul, div, fma, sqrt, root, exp, log, log1p, sin, cos or tanh.
    inputs
        The operands' format. By default `format`, but for quantize float64, or a finer format past 40 bits.
    degree
        That of a root.
    subnormals
        With ``flush``, also aim at the boundary below which a result is flushed.

    Examples
    --------
    >>> import math
    >>> from hypothesis import find
    >>> find(boundary_operands("quantize", "Q4.0"), lambda case: round(case[0]) != math.floor(case[0] + 0.5))
    (0.5,)
    """
    problem = Problem.of(operation, format, inputs, degree)
    flush = check_choice("subnormals", subnormals, SUBNORMALS) == "flush"
    if operation == "fma":
        return _with_addend(problem, boundary_operands("mul", format, inputs=inputs, subnormals=subnormals))
    results = problem.results
    given = problem.inputs
    targets = indices_near(results, *problem.image)
    edges = _edges(problem, flush)
    places = st.sampled_from([None] * (len(edges) + 4) + edges)

    @st.composite
    def near_boundaries(draw: st.DrawFn) -> tuple[Value, ...]:
        edge = draw(places)
        index = draw(targets)
        side = draw(st.sampled_from([1, -1, 0]))
        boundary = (results[index] + results[index + side]) / 2 if edge is None else edge
        partner = mpq(0)
        if operation in BINARY:
            partner = given[draw(indices_near(given, *problem.partners(boundary)))]
            # Only a short partner lets the result hit a given boundary.
            if partner and edge is not None and draw(st.booleans()):
                partner = mpq(2) ** binade(partner)
            partner *= -1 if given.lowest and draw(st.booleans()) else 1
        case = problem.operands(boundary, partner, draw(_MISSES if edge is None else NUDGES), stay=edge is not None)
        return tuple(map(given.plain, case))

    return near_boundaries()


@validated
def operands(
    operation: str,
    format: str | Format,
    *,
    inputs: str | Format | None = None,
    degree: int | None = None,
    specials: bool = False,
    subnormals: str = "keep",
) -> st.SearchStrategy[tuple[Value, ...]]:
    """Generate `boundary_operands`, and ordinary operands at which the operation is finite.

    With `specials`, also generate operands outside its domain, and the special values of `from_format`.
    """
    problem = Problem.of(operation, format, inputs, degree)
    given = problem.inputs.format
    anything = from_format(given, specials=specials)
    parts = [anything if specials else from_format(given, min_value=problem.domain[0])]
    parts += [anything.filter(bool) if operation == "div" and not specials else anything] * (problem.arity - 1)
    return boundary_operands(operation, format, inputs=inputs, degree=degree, subnormals=subnormals) | st.tuples(*parts)
