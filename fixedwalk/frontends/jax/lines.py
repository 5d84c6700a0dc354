"""Which source line an equation belongs to.

It is the innermost line that is the user's or a sampler's. What JAX or a library of densities does counts for the line
that asked for it, and so does a gradient.
"""

from __future__ import annotations

import enum
import functools
import os
from typing import Any, NamedTuple

import jax

from fixedwalk.frontends.jax.internals import frames_of, line_number, scopes_of
from fixedwalk.frontends.tracing.source_lines import LIBRARIES
from fixedwalk.ir.instructions import Line

__all__ = ["Place", "place_of", "scope_for", "scope_of"]

_SCOPE = "fixedwalk-line-"
_SAMPLERS = ("/blackjax/", "/numpyro/infer/", "/tensorflow_probability/substrates/jax/mcmc/")
#: This file calls a NumPyro model, is called by it, and adds up its terms.
_GO_BETWEEN = "/numpyro/infer/util.py"
#: PyTensor writes a model's function under this name into a temporary file.
_GENERATED = "jax_funcified_fgraph"
_JAX = os.path.dirname(jax.__file__) + os.sep


class _Owner(enum.Enum):
    USER, SAMPLER, GO_BETWEEN, HELPER = range(4)


class Place(NamedTuple):
    """Where an equation comes from."""

    line: Line
    #: The library's function that the line is in, or None if the line is the user's.
    function: str | None = None
    gradient: bool = False


@functools.cache
def _owner(file: str) -> _Owner:
    path = file.replace(os.sep, "/")
    if path.endswith(_GO_BETWEEN):
        return _Owner.GO_BETWEEN
    if not file.startswith((*LIBRARIES, _JAX, "<frozen")) and "-packages/" not in path:
        return _Owner.USER
    return _Owner.SAMPLER if any(folder in path for folder in _SAMPLERS) else _Owner.HELPER


def scope_of(line: Line) -> str:
    """Return the name of a scope whose equations belong to a line, unless they have one of the user's."""
    return f"{_SCOPE}{line.number}-{line.file.encode().hex()}"


def scope_for(frame: Any) -> str | None:
    """Return the name of a scope whose equations belong to the innermost line of the user's that is running."""
    while frame is not None and _owner(frame.f_code.co_filename) is not _Owner.USER:
        frame = frame.f_back
    return None if frame is None else scope_of(Line(frame.f_code.co_filename, frame.f_lineno))


def _line_of_scope(scopes: list[str]) -> Line | None:
    for scope in reversed(scopes):
        if scope.startswith(_SCOPE):
            number, file = scope.removeprefix(_SCOPE).split("-")
            return Line(bytes.fromhex(file).decode(), int(number))
    return None


def _caller(equation: Any, around: Place) -> Line | None:
    """Return the innermost line of the user's that was running when a library made an equation."""
    for code, offset in frames_of(equation):
        if _owner(code.co_filename) is _Owner.USER:
            return Line(code.co_filename, line_number(equation, code, offset))
    return around.line if _owner(around.line.file) is _Owner.USER else around.line.caller


def place_of(equation: Any, around: Place, of_operand: Place | None) -> Place:
    """Return an equation's place, given that of the call `around` it and that of its first operand."""
    scopes = scopes_of(equation)
    gradient = around.gradient or "transpose" in scopes
    found = None
    for code, offset in frames_of(equation):
        owner = _owner(code.co_filename)
        if owner is _Owner.HELPER or code.co_name == _GENERATED:
            continue
        line = Line(code.co_filename, line_number(equation, code, offset))
        if owner is _Owner.USER:
            return Place(line, None, gradient)
        found = found or Place(line._replace(caller=_caller(equation, around)), code.co_qualname, gradient)
        if owner is _Owner.SAMPLER:
            break

    if (site := _line_of_scope(scopes)) is not None:
        return Place(site, None, gradient)
    adds_up_site = found and _owner(found.line.file) is _Owner.GO_BETWEEN and equation.primitive.name == "reduce_sum"
    if adds_up_site and of_operand is not None:
        return of_operand._replace(gradient=gradient)
    return found or around._replace(gradient=gradient)
