"""Tracing the functions that `from_jax` takes, at first and whenever the chain is used."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.jax.chain import JaxChain
from fixedwalk.frontends.jax.constants import Constants, digest_of, traced_again
from fixedwalk.frontends.jax.float_types import device_conventions, is_floating, main_type
from fixedwalk.frontends.jax.internals import arrays_read_afresh, jaxpr_of
from fixedwalk.frontends.jax.mistakes import explained, traced_step
from fixedwalk.frontends.jax.pytrees import next_state, start_of, with_typed_keys
from fixedwalk.frontends.jax.states import Jaxprs, RawKeys, Traces, lowered_chain
from fixedwalk.frontends.tracing.source_lines import line_of
from fixedwalk.ir.instructions import Line

__all__ = ["JaxSource", "chain_of"]

#: The types of a state have this many steps in which to settle.
_MOST_PROMOTIONS = 4


@dataclass(frozen=True)
class JaxSource:
    """A user's functions, and the settings of JAX under which they were handed over."""

    step: Callable[[Any, Any], Any]
    state: Any
    position: Callable[[Any], Any]
    refresh: Callable[[Any], Any] | None
    name: str
    line: Line
    x64: bool
    matmul_precision: str | None

    @arrays_read_afresh()
    def _jaxprs(self, state: Any) -> Jaxprs:
        stepping = traced_step(self.step, state, self.line)
        with explained(self.line, "position takes a state, and must run under jax.jit"):
            reporting = jaxpr_of(self.position, state)
            draw = jax.eval_shape(lambda state: self.position(state), state)
        refreshing = None
        if (refresh := self.refresh) is not None:
            with explained(self.line, "refresh takes a state, and must run under jax.jit"):
                line = line_of(refresh)
                refreshing = jaxpr_of(lambda state: next_state(refresh(state), state, line, "refresh"), state)
        return Jaxprs(stepping, reporting, refreshing, draw)

    def _settled(self) -> tuple[Any, Jaxprs]:
        """Trace a state of the floating types that the step returns, which a loop gives it from then on."""
        state = self.state
        for _ in range(_MOST_PROMOTIONS):
            jaxprs = self._jaxprs(state)
            leaves, structure = jax.tree.flatten(state)
            kinds = zip(leaves, jaxprs.stepping.in_avals[1:], jaxprs.stepping.out_avals, strict=True)
            promoted = [
                jax.numpy.asarray(leaf, new.dtype) if is_floating(new.dtype) and new.dtype != old.dtype else leaf
                for leaf, old, new in kinds
            ]
            if all(new is old for new, old in zip(promoted, leaves, strict=True)):
                break
            state = structure.unflatten(promoted)
        return state, jaxprs

    def check(self) -> None:
        """Refuse a state or a function that JAX itself cannot run."""
        for path, leaf in jax.tree.leaves_with_path(self.state):
            start_of(path, leaf)
        self._jaxprs(self.state)

    def with_state_in(self, dtype: Any) -> JaxSource:
        """Return the source with another type in the place of the state's. Its step and its refresh store that too."""
        own = self.traces().state_type
        replaced = [jax.typeof(leaf).dtype == own for leaf in jax.tree.leaves(self.state)]
        structure = jax.tree.structure(self.state)

        def stored(leaves: list[Any], dtypes: list[Any]) -> Any:
            kinds = zip(leaves, dtypes, replaced, strict=True)
            return structure.unflatten([jax.numpy.asarray(x, new) if wanted else x for x, new, wanted in kinds])

        def storing(function: Callable[..., Any]) -> Callable[..., Any]:
            def call(*arguments: Any) -> Any:
                # The second trace gives the state yet another type.
                dtypes = [leaf.dtype for leaf in jax.tree.leaves(arguments[-1])]
                return stored(next_state(function(*arguments), arguments[-1], self.line), dtypes)

            return call

        x64 = self.x64 or dtype == np.float64
        with jax.enable_x64(x64):
            state = stored(jax.tree.leaves(self.state), [dtype] * len(replaced))
        refresh = self.refresh and storing(self.refresh)
        return dataclasses.replace(self, step=storing(self.step), state=state, refresh=refresh, x64=x64)

    def traces(self) -> Traces:
        """Trace the functions as they are written, and again in another type."""
        with jax.enable_x64(self.x64), jax.default_matmul_precision(self.matmul_precision):
            with_paths = jax.tree.leaves_with_path(self.state)
            starts = [start_of(path, leaf) for path, leaf in with_paths]
            state, written = self._settled()
            given = [jax.typeof(leaf) for _, leaf in with_paths]
            state_type = _state_type(given, written)
            again = traced_again(self._jaxprs, state, state_type)

        constants = Constants()
        for own, other in zip(written.all, again.all if again else (), strict=False):
            constants.compare(own, other)
        digest = digest_of([*written.all, *(again.all if again else ())])
        return Traces(written, [path for path, _ in with_paths], starts, given, state_type, constants, digest)

    def lowered(self, traces: Traces) -> Chain:
        """Return a chain of the lowered step, on a flat vector."""
        with jax.enable_x64(self.x64):
            chain = lowered_chain(traces, self.name, self.line, device_conventions())
        if not isinstance(chain, RawKeys):
            return chain
        step, state = with_typed_keys(self.step, self.state, chain.leaves, self.line)
        typed = dataclasses.replace(self, step=step, state=state)
        return typed.lowered(typed.traces())


def _state_type(given: list[Any], written: Jaxprs) -> Any:
    """Return the floating type of the reported part of the state: the wider of its start's and of its later ones'."""
    drawn, later = main_type(written.reporting.out_avals), written.stepping.in_avals[1:]
    usual = drawn if any(kind.dtype == drawn for kind in later) else main_type(later)
    if usual is None:
        return jax.numpy.result_type(float)
    first = main_type(start for start, kind in zip(given, later, strict=True) if kind.dtype == usual)
    return max(usual, first, key=lambda dtype: np.dtype(dtype).itemsize)


def chain_of(
    step: Callable[[Any, Any], Any],
    state: Any,
    position: Callable[[Any], Any],
    refresh: Callable[[Any], Any] | None,
    *,
    name: str,
    line: Line,
) -> Chain:
    """Make a chain of the functions that `from_jax` takes, if JAX can trace them."""
    # The user's own run may change or donate the state's arrays.
    state = jax.tree.map(copy.copy, state)
    settings = jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision
    source = JaxSource(step, state, position, refresh, name, line, *settings)
    source.check()
    return JaxChain(source)
