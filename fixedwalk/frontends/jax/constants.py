"""The true values of a jaxpr's constants, from a second trace in another floating type.

Tracing rounds every constant to the type in which it is used. The same code with a float64 state has the same
equations, but for casts, and there the constants are unrounded. One that is another number there depends on the type.
"""

from __future__ import annotations

import contextlib
import difflib
import functools
import hashlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal
from numpy.typing import NDArray

from fixedwalk.frontends.jax.float_types import format_of, is_floating
from fixedwalk.frontends.jax.internals import casts_unfolded
from fixedwalk.frontends.jax.values import from_array
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.ir.type_limits import TypeLimit, limit_of

__all__ = ["Constants", "digest_of", "traced_again"]

#: In a type of fewer bits, the limits are numbers that people also write for themselves, such as 1/128.
_TELLING_PRECISION = 24


def traced_again(trace: Callable[[Any], Any], state: Any, state_type: Any) -> Any:
    """Return the jaxpr for a float64 state, or a float32 one if it is float64 already. None if that cannot be had."""
    other = np.float32 if state_type == np.float64 else np.float64

    def retyped(leaf: Any, integers: Any) -> Any:
        dtype = jax.typeof(leaf).dtype
        if is_floating(dtype):
            return jax.numpy.asarray(leaf, other)
        return jax.numpy.asarray(leaf, integers) if integers and dtype in (np.int32, np.int64) else leaf

    with jax.enable_x64(other is np.float64), casts_unfolded(), warnings.catch_warnings(action="ignore"):
        # A counter has either JAX's default type, which changes with this setting, or one that the code names.
        for integers in (int, None):
            # Code that fixes its types may not run in another. Its constants then count as rounded data.
            with contextlib.suppress(Exception):
                return trace(jax.tree.map(functools.partial(retyped, integers=integers), state))
    return None


def _inner_jaxprs(setting: Any) -> Iterator[Any]:
    """Yield the jaxprs among an equation's settings."""
    if hasattr(setting, "eqns"):
        yield setting
    elif isinstance(setting, tuple | list):
        for item in setting:
            yield from _inner_jaxprs(item)


class _Outline:
    """A jaxpr without its casts."""

    def __init__(self, jaxpr: Any) -> None:
        given, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
        self._constants = {variable: (variable, x) for variable, x in zip(jaxpr.constvars, given, strict=True)}
        self.equations = []
        self.results = jaxpr.outvars
        for equation in jaxpr.eqns:
            if equation.primitive.name != "convert_element_type":
                self.equations.append(equation)
            elif (constant := self.constant(equation.invars[0])) is not None:
                self._constants[equation.outvars[0]] = constant
        self.signatures = [
            (x.primitive.name, x.params.get("name"), *(getattr(y.aval, "shape", ()) for y in (*x.invars, *x.outvars)))
            for x in self.equations
        ]

    def constant(self, atom: Any) -> tuple[Any, Any] | None:
        """Return the constant that an operand is a cast of, and its value."""
        return (atom, atom.val) if isinstance(atom, Literal) else self._constants.get(atom)


class _Counterpart(NamedTuple):
    """A constant's value in the second trace, and whether all the equations around it are the same there."""

    value: Any
    certain: bool


class Constants:
    """Gives the values of the constants of a jaxpr, which the caller keeps alive.

    Attributes
    ----------
    rounded
        The data that were rounded in both traces.
    """

    def __init__(self) -> None:
        self.rounded = RoundedData()
        self._counterparts: dict[int, _Counterpart] = {}
        self._values: dict[int, tuple[Any, NDArray[Any] | TypeLimit]] = {}

    def compare(self, written: Any, again: Any) -> None:
        """Find the counterparts of a jaxpr's constants in the second trace, wherever the equations correspond."""
        ours, theirs = _Outline(written), _Outline(again)
        certain = ours.signatures == theirs.signatures
        pairs = list(zip(ours.equations, theirs.equations, strict=False))
        if not certain:
            blocks = difflib.SequenceMatcher(None, ours.signatures, theirs.signatures, False).get_matching_blocks()
            pairs = [(ours.equations[a + k], theirs.equations[b + k]) for a, b, size in blocks for k in range(size)]

        operands = list(zip(ours.results, theirs.results, strict=False))
        for first, second in pairs:
            operands += zip(first.invars, second.invars, strict=True)
            inner = (_inner_jaxprs(list(x.params.values())) for x in (first, second))
            for jaxprs in zip(*inner, strict=False):
                self.compare(*jaxprs)
        for first, second in operands:
            own, other = ours.constant(first), theirs.constant(second)
            if own and other and np.shape(own[1]) == np.shape(other[1]):
                self._counterparts[id(own[0])] = _Counterpart(other[1], certain)

    def value(self, atom: Any, given: Any) -> NDArray[Any] | TypeLimit:
        """Return a literal, or a constant that is given for a variable, as a known value or as a limit of its type."""
        if not is_floating(atom.aval.dtype):
            return from_array(given, atom.aval.dtype)
        if id(atom) not in self._values:
            self._values[id(atom)] = atom, self._real(given, atom.aval.dtype, self._counterparts.get(id(atom)))
        return self._values[id(atom)][1]

    def _real(self, given: Any, dtype: Any, counterpart: _Counterpart | None) -> NDArray[Any] | TypeLimit:
        written, format = np.asarray(given).astype(np.float64), format_of(dtype)
        other = written if counterpart is None else np.asarray(counterpart.value).astype(np.float64)
        with np.errstate(over="ignore"):
            # Either trace may be the narrow one, and JAX may have rounded to float32 on the way.
            single = other.astype(np.float32)
            same = (other.astype(dtype) == written.astype(dtype)) | (single.astype(dtype) == written.astype(dtype))
            same |= (other == written.astype(np.float32)) | np.isnan(written)

        if not written.ndim:
            limit = limit_of(float(written), format)
            if limit and (not same if counterpart else format.precision >= _TELLING_PRECISION):
                return limit
            if counterpart and counterpart.certain and not same and dtype != np.float64:
                return TypeLimit(None, float(written), float(other))
        if dtype == np.float64:
            return written
        values = np.where(same, other, written)
        if counterpart is None or not isinstance(counterpart.value, float):
            self.note_data(values, dtype)
        return values

    def note_data(self, values: NDArray[Any], dtype: Any) -> None:
        """Take note of those values that have been rounded to their type, if that is narrower than float64."""
        if is_floating(dtype) and dtype != np.float64:
            with np.errstate(over="ignore"):
                self.rounded.add(values[values == values.astype(dtype).astype(np.float64)], format_of(dtype))


def digest_of(jaxprs: list[Any]) -> bytes:
    """Return a digest that changes with any equation or constant of some jaxprs."""
    digest = hashlib.sha256(str(jaxprs).encode())
    waiting = list(_inner_jaxprs(jaxprs))
    while waiting:
        jaxpr = waiting.pop()
        for constant in getattr(jaxpr, "consts", ()):
            digest.update(from_array(constant, constant.dtype).tobytes())
        waiting += _inner_jaxprs([list(equation.params.values()) for equation in jaxpr.eqns])
    return digest.digest()
