"""Hypothesis strategies for code that computes in finite precision.

Numbers come as floats where their format fits a float64, and otherwise as Fractions. Everything shrinks towards
narrow formats, few dimensions, and numbers near 1 with few bits. Impossible requests raise ``InvalidArgument``.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any, ParamSpec, TypeAlias, TypeVar

import gmpy2
import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from fixedwalk.arithmetic.boundaries import BINARY, Problem, Values, binade, values_of
from fixedwalk.arithmetic.formats import MAX_BITS, NAMED_FORMATS, FixedFormat, FloatFormat, Format, parse_format
from fixedwalk.arithmetic.rounding import ROUNDING_MODES, SUMMATIONS
from fixedwalk.arithmetic.wide import Number, exact_number
from fixedwalk.bodies.base import Body
from fixedwalk.bodies.polytope import Polytope
from fixedwalk.bodies.shapes import Ball, Box, Ellipsoid, simplex
from fixedwalk.chains.machine import Machine
from fixedwalk.samplers.base import LAWS, Sampler
from fixedwalk.samplers.catalog import parse_sampler
from fixedwalk.support.checks import check_choice, check_count, shown
from fixedwalk.support.errors import InputError

try:
    from hypothesis import assume
    from hypothesis import strategies as st
    from hypothesis.errors import InvalidArgument
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "generating test cases needs Hypothesis; install it with `pip install hypothesis`.", name="hypothesis"
    ) from error

__all__ = [
    "bodies",
    "boundary_operands",
    "boundary_points",
    "finite_chains",
    "finite_laws",
    "finite_metrics",
    "fixed_formats",
    "float_formats",
    "formats",
    "from_format",
    "inside_points",
    "machines",
    "operands",
    "samplers",
]

Value: TypeAlias = float | Fraction
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_BODY_KINDS = ("box", "ball", "simplex", "ellipsoid", "polytope")
_USUALLY = st.sampled_from([True, False])
_NUDGES = st.sampled_from([0, 0, 0, 1, -1])
_MISSES = st.sampled_from([0, 0, 0, 1, -1, 1, -1, 2, -2, 3, -5, 11, -37])


def _validated(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Report bad arguments in the way of Hypothesis."""

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        try:
            return function(*args, **kwargs)
        except InputError as error:
            raise InvalidArgument(str(error)) from None

    return checked


@st.composite
def _made(draw: st.DrawFn, source: st.SearchStrategy[Any], make: Callable[[Any], Returned]) -> Returned:
    """Do as ``map``, whose reports would show our private call in place of a value that takes longer to write."""
    return make(draw(source))


def _counts(name: str, low: Any, high: Any, least: int, most: int) -> st.SearchStrategy[int]:
    low = check_count(f"min_{name}", low, least=least, most=most)
    return st.integers(low, check_count(f"max_{name}", high, least=low, most=most))


def _some_of(name: str, chosen: Any, choices: Collection[str]) -> st.SearchStrategy[str]:
    if isinstance(chosen, str) or not isinstance(chosen, Collection) or not chosen:
        raise InputError(f"{name}={shown(chosen)} is not allowed; give a list of some of {', '.join(choices)}.")
    checked = {check_choice(name, each, choices) for each in chosen}
    return st.sampled_from([each for each in choices if each in checked])


@_validated
def fixed_formats(*, min_bits: int = 2, max_bits: int = 64) -> st.SearchStrategy[FixedFormat]:
    """Generate fixed-point formats with words of these widths: signed or not, and with the point anywhere near."""

    def of_width(width: int) -> st.SearchStrategy[FixedFormat]:
        places = st.integers(0, width) | st.integers(-4, min(width + 4, MAX_BITS))
        return places.flatmap(lambda f: st.builds(FixedFormat, st.just(width - f), st.just(f), _USUALLY))

    return _counts("bits", min_bits, max_bits, 2, MAX_BITS).flatmap(of_width)


@_validated
def float_formats(*, min_bits: int = 4, max_bits: int = 64) -> st.SearchStrategy[FloatFormat]:
    """Generate floating-point formats with words of these widths, the named ones among them."""

    def of_width(width: int) -> st.SearchStrategy[FloatFormat]:
        exponents = st.integers(2, min(width - 2, 11 if width <= 64 else 15))
        return exponents.flatmap(lambda e: st.builds(FloatFormat, st.just(e), st.just(width - 1 - e), _USUALLY))

    spelled = _counts("bits", min_bits, max_bits, 4, MAX_BITS).flatmap(of_width)
    named = [format for format in NAMED_FORMATS.values() if min_bits <= format.width <= max_bits]
    return spelled | st.sampled_from(named) if named else spelled


@_validated
def formats(*, min_bits: int = 2, max_bits: int = 64) -> st.SearchStrategy[Format]:
    """Generate formats of both kinds."""
    fixed = fixed_formats(min_bits=min_bits, max_bits=max_bits)
    return fixed | float_formats(min_bits=max(min_bits, 4), max_bits=max_bits) if max_bits >= 4 else fixed


def _reversed_bits(number: int, count: int) -> int:
    return int(f"{number:0{count}b}"[::-1], 2)


def _indices(values: Values, low: int, high: int) -> st.SearchStrategy[int]:
    """Generate numbers of values, from `low` to `high`, with every binade and every landmark likely."""
    if low == high:
        return st.just(low)
    bottom, top = binade(values[max(low, -high, 1)]), binade(values[max(high, -low)])
    usual = min(max(0, bottom), top)
    exponents = st.integers(max(bottom, usual - 3), min(top, usual + 3)) | st.integers(bottom, top)
    # Reversed, a small number has few significant bits. Bytes are there because large integers are seldom uniform.
    size = values.format.precision // 8 + 1
    digits = st.integers(0, 256**size - 1) | st.binary(min_size=size, max_size=size).map(int.from_bytes)
    signs = st.sampled_from([1] * (high > 0) + [-1] * (low < 0))

    normal = values.floor(values.uniform / 2)
    marks = [mark for mark in (0, normal, -normal, 1, -1) if low <= mark <= high] + [high, low]

    def built(mark: int | None, exponent: int, digits: int, nudge: int, sign: int) -> int:
        if mark is not None:
            return min(max(mark + nudge, low), high)
        significand = 1 + mpq(_reversed_bits(digits, 8 * size), 256**size)
        index = sign * (values.floor(significand * mpq(2) ** exponent) + nudge)
        return low + (index - low) % (high - low + 1)

    # Landmarks take as many draws as other values do, or everything would shrink to them.
    return st.builds(built, st.sampled_from([None] * 3 * len(marks) + marks), exponents, digits, _NUDGES, signs)


def _span(values: Values, low: Number, high: Number) -> tuple[int, int]:
    """Return the numbers of the first and last values in an interval, which cross if it holds none."""
    first = values.last + 1 if low > values.largest else values.ceiling(mpq(max(low, values.lowest)))
    return first, values.first - 1 if high < values.lowest else values.floor(mpq(min(high, values.largest)))


def _around(values: Values, low: Number, high: Number) -> st.SearchStrategy[int]:
    """Do as `_indices` for an interval, or give the nearest value if it holds none."""
    first, last = _span(values, low, high)
    return _indices(values, first, last) if first <= last else st.just(min(first, values.last))


@_validated
def from_format(
    format: str | Format, *, min_value: Any = None, max_value: Any = None, specials: bool = False
) -> st.SearchStrategy[Value]:
    """Generate finite values of a format. Zero, the ends of the range and the edge of the subnormals are common.

    With `specials`, also generate those of −0.0, the infinities and NaN that the format has and the limits allow.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(from_format("float16"), lambda x: x * x > 2)
    1.5
    """
    values = values_of(parse_format(format))
    low, high = (
        exact_number(x if x is not None else end) for x, end in ((min_value, -math.inf), (max_value, math.inf))
    )
    first, last = (1, 0) if gmpy2.is_nan(low) or gmpy2.is_nan(high) else _span(values, low, high)
    if first > last:
        raise InputError(
            f"{values.format} has no value from {shown(min_value)} to {shown(max_value)}; widen the limits."
        )
    finite = _made(_indices(values, first, last), lambda index: values.plain(values[index]))
    if not specials or not isinstance(values.format, FloatFormat):
        return finite
    others = [x for x in (-0.0, *[math.inf, -math.inf] * values.format.infinities) if low <= x <= high]
    others += [math.nan] * (min_value is None and max_value is None)
    return finite | st.sampled_from(others) if others else finite


@_validated
def boundary_operands(
    operation: str, format: str | Format, *, inputs: str | Format | None = None, degree: int | None = None
) -> st.SearchStrategy[tuple[Value, ...]]:
    """Generate operands whose exact result lies on or beside a rounding boundary of a format.

    The boundaries are the values and their midpoints, those of overflow and of the subnormals included.
    Operands of mul, div and sqrt are solved for, so that results miss by a few units of the last bit of a double-length
    word. Those of root and of the transcendental functions are the best of a short search.

    Parameters
    ----------
    operation
        quantize, add, sub, mul, div, sqrt, root, exp, log, log1p, sin, cos or tanh.
    inputs
        The operands' format. By default `format`, but for quantize float64, or a finer format past 40 bits.
    degree
        That of a root.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(boundary_operands("quantize", "Q4.0"), lambda case: round(case[0]) != math.floor(case[0] + 0.5))
    (0.5,)
    """
    problem = Problem.of(operation, format, inputs, degree)
    results, given = problem.results, problem.inputs
    (low, high), normal = problem.image, results.floor(results.uniform / 2)
    targets = _around(results, low, high)
    # Here a carry leaves the subnormals or the range, or a result rounds to zero.
    below = [0, results.last, *[normal - 1] * 3 * isinstance(results.format, FloatFormat)]
    below += [-1 - index for index in below] + [results.first - 1]
    edges = [(results[k] + results[k + 1]) / 2 for k in below if results[k] <= high and low <= results[k + 1]]
    places = st.sampled_from([None] * (len(edges) + 4) + edges)

    @st.composite
    def boundary_operands(draw: st.DrawFn) -> tuple[Value, ...]:
        edge, index, side = draw(places), draw(targets), draw(st.sampled_from([1, -1, 0]))
        boundary = (results[index] + results[index + side]) / 2 if edge is None else edge
        partner = mpq(0)
        if operation in BINARY:
            partner = given[draw(_around(given, *problem.partners(boundary)))]
            # Only a short partner lets the result hit a given boundary.
            if partner and edge is not None and draw(st.booleans()):
                partner = mpq(2) ** binade(partner)
            partner *= -1 if given.lowest and draw(st.booleans()) else 1
        case = problem.operands(boundary, partner, draw(_MISSES if edge is None else _NUDGES), stay=edge is not None)
        return tuple(map(given.plain, case))

    return boundary_operands()


@_validated
def operands(
    operation: str,
    format: str | Format,
    *,
    inputs: str | Format | None = None,
    degree: int | None = None,
    specials: bool = False,
) -> st.SearchStrategy[tuple[Value, ...]]:
    """Generate `boundary_operands`, and ordinary operands at which the operation is finite.

    With `specials`, also generate operands outside its domain, and the special values of `from_format`.
    """
    problem = Problem.of(operation, format, inputs, degree)
    given = problem.inputs.format
    anything = from_format(given, specials=specials)
    parts = [anything if specials else from_format(given, min_value=problem.domain[0])]
    if operation in BINARY:
        parts.append(anything.filter(bool) if operation == "div" and not specials else anything)
    return boundary_operands(operation, format, inputs=inputs, degree=degree) | st.tuples(*parts)


@_validated
def samplers(law: str = "normal", *, max_bits: int = 24) -> st.SearchStrategy[Sampler]:
    """Generate the built-in samplers of ``normal`` or ``uniform``, with their parameters."""
    bits = st.integers(1, check_count("max_bits", max_bits, least=2, most=MAX_BITS))
    small = st.sampled_from([0.5, -0.5, 0.125, -0.125, 2.0**-10])
    parameters: dict[str, st.SearchStrategy[Any]]
    if check_choice("law", law, LAWS) == "normal":
        parameters = {
            "inverse-cdf": bits,
            "box-muller": bits.map(lambda b: max(b, 2)),
            "rounded": bits,
            "sum": st.integers(1, 16),
        }
        parameters |= {"table": st.integers(1, min(max_bits, 8)), "clipped": st.integers(1, 6), "shifted": small}
        parameters["scaled"] = small.map(lambda x: 1 + x)
    else:
        moduli = st.integers(1, min(max_bits, 16)).flatmap(lambda b: st.integers(2, 2**b).map(lambda m: f"{m},{b}"))
        parameters = {"grid": bits, "midpoints": bits, "rounded": bits, "modulo": moduli, "tilted": small}
    # A name without a parameter still draws one, or everything would shrink to it.
    spelled = [values.map(f"{name}:{{}}".format) for name, values in parameters.items()]
    names = st.one_of(*spelled, st.booleans().map(lambda _: "exact"))
    return names.map(lambda name: parse_sampler(name, law))


@_validated
def machines(
    *,
    min_bits: int = 4,
    max_bits: int = 32,
    roundings: Collection[str] = ROUNDING_MODES,
    rows: Collection[str] = (),
    vary_samplers: bool = True,
) -> st.SearchStrategy[Machine]:
    """Generate machines of both kinds of format, whose `width` is within the limits.

    Their ranges hold the numbers of a ball walk in a few dimensions. The rows named in `rows` may get widths
    of their own.
    """
    widths = _counts("bits", min_bits, max_bits, 2, MAX_BITS)
    if isinstance(rows, str):
        raise InputError(f"rows={shown(rows)} is one name; give a list such as ['R', 'Y'].")
    floating = st.builds(FloatFormat, st.integers(5, 11), widths.map(lambda width: width - 1))
    options: dict[str, st.SearchStrategy[Any]] = {
        "rounding": _some_of("roundings", roundings, ROUNDING_MODES),
        "accumulator": st.sampled_from([None, None, "exact"]),
        "summation": st.sampled_from(SUMMATIONS),
        "rows": st.fixed_dictionaries({}, optional=dict.fromkeys(rows, widths)),
    }
    if vary_samplers:
        options |= {law: samplers(law, max_bits=max_bits) for law in LAWS}
    return st.builds(Machine, bits=widths, **options) | st.builds(Machine, format=floating, **options)


def _vectors(entries: st.SearchStrategy[Returned], size: int) -> st.SearchStrategy[list[Returned]]:
    return st.lists(entries, min_size=size, max_size=size)


@_validated
def bodies(
    *, min_dimension: int = 1, max_dimension: int = 4, kinds: Collection[str] = _BODY_KINDS
) -> st.SearchStrategy[Body]:
    """Generate convex bodies of full dimension: each a box, ball, simplex, ellipsoid or polytope.

    Their numbers are small multiples of ¼, so that many grid points lie exactly on their boundaries.
    """
    dimensions, kinds_drawn = (
        _counts("dimension", min_dimension, max_dimension, 1, 64),
        _some_of("kinds", kinds, _BODY_KINDS),
    )
    sizes, places = st.sampled_from([1, 2, 0.5, 1.25, 3]), st.sampled_from([0, 1, -1, 0.5, -0.25])

    @st.composite
    def bodies(draw: st.DrawFn) -> Body:
        kind, n = draw(kinds_drawn), draw(dimensions)
        if kind == "simplex":
            return simplex(n)
        center = draw(_vectors(places, n))
        if kind == "ball":
            return _called(Ball, center, draw(sizes))
        halves = draw(_vectors(sizes, n))
        if kind == "ellipsoid":
            return _called(Ellipsoid, center, halves)
        bounds = [(c - h, c + h) for c, h in zip(center, halves, strict=True)]
        if kind == "box":
            return _called(Box, *map(list, zip(*bounds, strict=True)))
        normals = draw(
            st.lists(
                _vectors(st.integers(-2, 2), n).map(lambda a: a if any(a) else [1] * n), min_size=1, max_size=n + 2
            )
        )
        return _called(Polytope, normals, [float(np.dot(a, center)) + draw(sizes) for a in normals], bounds=bounds)

    return bodies()


def _called(kind: Callable[..., Body], *args: Any, **options: Any) -> Body:
    """Make a body whose name is the call that makes it, so that a failing case can be pasted."""
    spelled = ", ".join([*map(repr, args), *(f"{name}={value}" for name, value in options.items())])
    return kind(*args, **options, name=f"{kind.__name__}({spelled})")


def _inside(body: Body, values: Values) -> st.SearchStrategy[list[Number]]:
    if not isinstance(body, Body):
        raise InputError(f"body={shown(body)} is no body; give one like cube(2), or draw one from bodies().")
    center = [values.near(mpq(x)) for x in body.center]
    if not body.contains(center):
        raise InputError(f"{values.format} cannot hold the centre of {body.name}; give a finer or wider format.")

    def pulled_in(indices: tuple[int, ...]) -> list[Number]:
        point, share = [values[index] for index in indices], mpq(1)
        while not body.contains(near := [values.near(c + share * (x - c)) for c, x in zip(center, point, strict=True)]):
            share = share / 2 if share > 2.0**-30 else mpq(0)
        return near

    spans = [(c - mpq(reach), c + mpq(reach)) for c, reach in zip(body.center, body.reach.tolist(), strict=True)]
    return st.tuples(*(_around(values, *span) for span in spans)).map(pulled_in)


def _array(values: Values, point: list[Number]) -> NDArray[Any]:
    return np.array([*map(values.plain, point)])


@_validated
def inside_points(body: Body, format: str | Format) -> st.SearchStrategy[NDArray[Any]]:
    """Generate points of a format's grid that lie in a body, exactly. They are in the walk's coordinates."""
    values = values_of(parse_format(format))
    return _made(_inside(body, values), lambda point: _array(values, point))


def _last_inside(body: Body, values: Values, point: list[Number], axis: int, way: int) -> int:
    """Bisect from a point inside, along an axis, for the number of the last value that is still inside."""
    inside, outside = values.floor(point[axis]), values.last + 1 if way > 0 else values.first - 1
    while abs(outside - inside) > 1:
        middle = (inside + outside) // 2
        if body.contains([*point[:axis], values[middle], *point[axis + 1 :]]):
            inside = middle
        else:
            outside = middle
    return inside


@_validated
def boundary_points(body: Body, format: str | Format) -> st.SearchStrategy[NDArray[Any]]:
    """Generate grid points within one step of a body's boundary: on it where the grid allows, inside and outside.

    Edges and corners are common. ``body.contains(point)`` gives the exact verdict.

    Examples
    --------
    >>> import fixedwalk as fw, hypothesis
    >>> hypothesis.find(boundary_points(fw.cube(1), "Q4.4"), lambda x: abs(x[0]) > 1)
    array([1.0625])
    """
    values = values_of(parse_format(format))
    starts = _inside(body, values)
    center, ends = [values.near(mpq(x)) for x in body.center], (values[values.first - 1], values[values.last + 1])
    if all(body.contains([*center[:k], end, *center[k + 1 :]]) for k in range(len(center)) for end in ends):
        raise InputError(f"{values.format} ends before the boundary of {body.name}; give a format with more range.")
    ways = st.tuples(st.integers(0, body.dimension - 1), st.sampled_from([1, -1]))

    @st.composite
    def boundary_points(draw: st.DrawFn) -> NDArray[Any]:
        point = list(draw(starts))
        # Lines through the centre meet a curved boundary at grid points, where few others do.
        if draw(st.integers(0, 3)) == 0:
            point = list(center)
        for axis, way in draw(st.lists(ways, min_size=1, max_size=min(body.dimension, 4))):
            index = _last_inside(body, values, point, axis, way)
            point[axis] = values[index]
        beyond = [*point[:axis], values[index + way], *point[axis + 1 :]]
        # The format may end first on this line.
        assume(not body.contains(beyond))
        return _array(values, beyond if draw(st.booleans()) and beyond[axis] in values else point)

    return boundary_points()


def _shares(weights: list[int]) -> list[Fraction]:
    return [Fraction(weight, sum(weights)) for weight in weights]


def _weights(states: int) -> st.SearchStrategy[list[int]]:
    return _vectors(st.integers(0, 4) | st.integers(0, 1000), states)


@_validated
def finite_laws(*, min_states: int = 1, max_states: int = 6) -> st.SearchStrategy[list[Fraction]]:
    """Generate laws as lists of Fractions that add up to exactly 1. Zeros are common."""
    weights = _counts("states", min_states, max_states, 1, 1000).flatmap(_weights)
    return _made(weights, lambda drawn: _shares(drawn if any(drawn) else [1, *drawn[1:]]))


@_validated
def finite_chains(
    *, min_states: int = 1, max_states: int = 6, ergodic: bool = True
) -> st.SearchStrategy[list[list[Fraction]]]:
    """Generate transition matrices of Fractions. Unless `ergodic`, they may be periodic or reducible."""

    def matrix(weights: list[list[int]]) -> list[list[Fraction]]:
        rows = [list(row) for row in weights]
        for state, row in enumerate(rows):
            # A cycle through all states connects them, and one loop removes any period.
            following = (state + 1) % len(rows)
            row[following] = max(row[following], int(ergodic or not any(row)))
        rows[0][0] = max(rows[0][0], int(ergodic))
        return [*map(_shares, rows)]

    return _made(_counts("states", min_states, max_states, 1, 32).flatmap(lambda n: _vectors(_weights(n), n)), matrix)


@_validated
def finite_metrics(*, min_states: int = 1, max_states: int = 6) -> st.SearchStrategy[list[list[Fraction]]]:
    """Generate tables of distances that obey the triangle inequality, as Fractions, for laws and chains to live on."""

    def shortest_paths(drawn: list[list[int]]) -> list[list[Fraction]]:
        lengths = np.maximum(drawn, np.transpose(drawn))
        np.fill_diagonal(lengths, 0)
        for via in range(len(lengths)):
            lengths = np.minimum(lengths, lengths[:, [via]] + lengths[via])
        return [[Fraction(eighths, 8) for eighths in row] for row in lengths.tolist()]

    sizes = _counts("states", min_states, max_states, 1, 32)
    return _made(sizes.flatmap(lambda n: _vectors(_vectors(st.integers(1, 16), n), n)), shortest_paths)
