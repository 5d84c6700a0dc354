"""Going through a jaxpr, and handing each equation to the rule of its primitive."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from fixedwalk.backends.target import UPCAST
from fixedwalk.frontends.jax.constants import Constants
from fixedwalk.frontends.jax.float_types import format_of, is_floating
from fixedwalk.frontends.jax.internals import frames_of, in_special_function
from fixedwalk.frontends.jax.lines import Place, place_of
from fixedwalk.frontends.jax.values import (
    UnsupportedError,
    Value,
    cells_of,
    from_array,
    held_as,
    in_type,
    is_known,
    to_array,
)
from fixedwalk.frontends.tracing.arrays import REAL, Traced
from fixedwalk.frontends.tracing.tracer import TRACER, Tracer
from fixedwalk.ir.builder import Builder
from fixedwalk.ir.instructions import Line
from fixedwalk.ir.type_limits import TypeLimit

__all__ = ["RULES", "Call", "Lowering", "rule"]

#: Each primitive's rule. It takes a `Call` and the operands, and returns the result or a list of them.
RULES: dict[str, Callable[..., Any]] = {}

_CALLBACKS = ("callback", "debug_print")
#: These leave the types to the equations inside them.
_CONTROL = ("while", "scan", "cond")
#: XLA computes these in float32 if their type is narrower.
_UPCAST_PRIMITIVES = ("erf_inv", "rsqrt", "sinpi", "cospi", "tanpi")


def rule(*primitives: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function as the rule of some primitives."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


class Call(NamedTuple):
    """An equation that is being lowered."""

    lowering: Lowering
    equation: Any

    @property
    def name(self) -> str:
        """The name of its primitive."""
        return str(self.equation.primitive.name)

    @property
    def params(self) -> dict[str, Any]:
        """The settings of its primitive."""
        return self.equation.params  # type: ignore[no-any-return]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its first result."""
        return tuple(self.equation.outvars[0].aval.shape)

    @property
    def dtype(self) -> Any:
        """JAX's type of its first result."""
        return self.equation.outvars[0].aval.dtype

    @property
    def given_dtype(self) -> Any:
        """JAX's type of its first operand."""
        return self.equation.invars[0].aval.dtype

    def comes_from(self, *functions: Callable[..., Any]) -> bool:
        """Tell whether one of some functions of JAX made it."""
        codes = [function.__code__ for function in functions]
        return any(code in codes for code, _ in frames_of(self.equation))

    def in_jax(self, operands: Sequence[Value]) -> list[Value]:
        """Let JAX itself compute it from known operands."""
        equation = self.equation
        arrays = [to_array(x, variable.aval.dtype) for x, variable in zip(operands, equation.invars, strict=True)]
        results = equation.primitive.bind(*arrays, **equation.params)
        results = results if equation.primitive.multiple_results else [results]
        return [from_array(x, variable.aval.dtype) for x, variable in zip(results, equation.outvars, strict=True)]


def _unknown(call: Call, /, *operands: Value) -> Any:
    if any(word in call.name for word in _CALLBACKS):
        raise UnsupportedError(f"{call.name} calls out of JAX, where no rounding is simulated; compute it in the step.")
    raise UnsupportedError(f"JAX's {call.name} is not simulated; write it with the operations that docs/jax.md lists.")


def _held_type(kind: Any) -> np.dtype[Any]:
    """Do as `held_as` for one of JAX's abstract values. A token has no type of its own."""
    return held_as(getattr(kind, "dtype", bool))


class Lowering:
    """Lowers jaxprs into one builder, while it is `active`.

    Attributes
    ----------
    places
        The place of each value that is the result of an equation.
    certain_refusals
        The refused values that every step would reach.
    """

    def __init__(self, line: Line, state_type: Any, constants: Constants) -> None:
        self.builder = Builder()
        self._state_type = state_type
        self._constants = constants
        self._upcast = False
        self.builder.locate = lambda: self._place.line
        self.places: dict[int, Place] = {}
        self.certain_refusals: set[int] = set()
        self._place = Place(line)
        self._tracer = Tracer(self.builder)
        self._tracer.caller = Lowering._lower.__code__

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Let operations on values go to this builder."""
        token = TRACER.set(self._tracer)
        try:
            yield
        finally:
            TRACER.reset(token)

    def named_type(self, kind: Any) -> str | None:
        """Return the name of an abstract value's type if that is floating, and is not the state's."""
        dtype = getattr(kind, "dtype", bool)
        return format_of(dtype).name if is_floating(dtype) and dtype != self._state_type else None

    def typed(self, values: Sequence[Value], variables: Sequence[Any]) -> list[Value]:
        """Return values in the types of some variables, so that they can be moved together with any others."""
        return [in_type(x, self.named_type(variable.aval)) for x, variable in zip(values, variables, strict=True)]

    def _constant(self, atom: Any, given: Any) -> Value:
        value = self._constants.value(atom, given)
        if not isinstance(value, TypeLimit):
            return value
        with self.builder.computing_in(self.named_type(atom.aval)):
            return Traced(self.builder.limit(value))

    def run(self, jaxpr: Any, operands: Sequence[Value], given: dict[Any, Value] | None = None) -> list[Value]:
        """Lower a jaxpr, closed or not, and return its results. Variables that are `given` are not computed."""
        constants, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
        values = dict(zip(jaxpr.invars, operands, strict=True))
        for variable, constant in zip(jaxpr.constvars, constants, strict=True):
            values[variable] = self._constant(variable, constant)
        values.update(given or {})

        def read(atom: Any) -> Value:
            return self._constant(atom, atom.val) if isinstance(atom, Literal) else values[atom]

        around = self._place
        places: dict[int, Place] = {}
        for equation in jaxpr.eqns:
            if given and any(variable in given for variable in equation.outvars):
                continue
            self._place = place_of(equation, around, places.get(id(equation.invars[0])) if equation.invars else None)
            results = self._in_its_type(Call(self, equation), [read(atom) for atom in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
            places.update(dict.fromkeys(map(id, equation.outvars), self._place))
        self._place = around
        return self.typed([read(atom) for atom in jaxpr.outvars], jaxpr.outvars)

    def _in_its_type(self, call: Call, operands: Sequence[Value]) -> list[Value]:
        """Lower an equation in the floating type of its result, or else of its operands."""
        equation, around = call.equation, self._upcast
        kinds = [x.aval for x in (*equation.outvars, *equation.invars) if is_floating(getattr(x.aval, "dtype", bool))]
        upcast = call.name in _UPCAST_PRIMITIVES or call.comes_from(jax.numpy.mean, jax.numpy.var)
        self._upcast = around or upcast or in_special_function(equation)
        for_state = UPCAST if self._upcast else None
        named_type = None
        if kinds and call.name not in _CONTROL:
            named_type = self.named_type(kinds[0]) or for_state
        operands = [
            x if is_known(x) else in_type(x, self.named_type(variable.aval) or for_state)
            for x, variable in zip(operands, equation.invars, strict=True)
        ]
        with self.builder.computing_in(named_type):
            results = self._lower(call, operands)
        self._upcast = around
        return results

    def _lower(self, call: Call, operands: Sequence[Value]) -> list[Value]:
        kinds = [variable.aval for variable in call.equation.outvars]
        instructions, place = self.builder.instructions, self._place
        first = len(instructions)
        try:
            dtypes = [_held_type(kind) for kind in kinds]
            # An operand of a type that is not simulated is refused too.
            for variable in call.equation.invars:
                _held_type(variable.aval)
            if kinds and not any(math.prod(getattr(kind, "shape", ())) for kind in kinds):
                return [np.zeros(kind.shape, dtype) for kind, dtype in zip(kinds, dtypes, strict=True)]
            apply: Callable[..., Any] = RULES.get(call.name, _unknown)
            results = apply(call, *operands)
        except UnsupportedError as error:
            self._place = place
            return self._refused(str(error), kinds)

        if len(instructions) > first:
            self.places.setdefault(instructions[-1].result, place)
        results = results if isinstance(results, list) else [results]
        return [
            Traced(cells_of(x), dtype) if isinstance(x, Traced) else np.asarray(x, dtype)
            for x, dtype in zip(results, dtypes, strict=True)
        ]

    def _refused(self, message: str, kinds: Sequence[Any]) -> list[Value]:
        builder, results = self.builder, []
        first = len(builder.instructions)
        for kind in kinds:
            real = jax.dtypes.issubdtype(getattr(kind, "dtype", bool), np.inexact)
            cells = builder.refuse(message, getattr(kind, "shape", ()), real=real)
            results.append(Traced(cells, REAL if real else _held_type(kind)))
        if not kinds:
            builder.check(builder.refuse(message, (), real=False), message)
        if builder.certain:
            self.certain_refusals.update(instruction.result for instruction in builder.instructions[first:])
        return results
