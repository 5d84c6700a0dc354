"""What a native run keeps of a JAX state: the leaves that change and can reach a draw, and then any computed draws.

As in a simulation, a key that the step moves on is replaced by a new one in every step, so that chains do not share it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fixedwalk.frontends.jax.evaluation import Evaluation
from fixedwalk.frontends.jax.float_types import is_floating
from fixedwalk.frontends.jax.pytrees import check_start, draw_names, is_raw_key, leaf_name
from fixedwalk.frontends.jax.sources import JaxSource
from fixedwalk.frontends.jax.twin import widened_type
from fixedwalk.frontends.jax.values import is_key
from fixedwalk.frontends.names import coordinate_names
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["NativeState"]


def _inputs_behind(jaxpr: Any, results: Collection[int]) -> set[int]:
    """Return the places of the inputs on which some results may depend."""
    needed = {id(jaxpr.outvars[k]) for k in results}
    for equation in reversed(jaxpr.eqns):
        if any(id(x) in needed for x in equation.outvars):
            needed.update(map(id, equation.invars))
    return {k for k, variable in enumerate(jaxpr.invars) if id(variable) in needed}


def _shape(kind: Any) -> tuple[int, ...]:
    return (*kind.shape, 2) if jax.dtypes.issubdtype(kind.dtype, np.complexfloating) else kind.shape


class NativeState:
    """The state of a source, with another `format` in the place of its floating type if one is given.

    Attributes
    ----------
    leaves, kinds, starts
        The leaves in the vector: their places in the user's state, their abstract values, and their unrounded starts.
    drawn, hidden
        The places of a draw's entries in the vector, and those of `NativeStep.hidden`.
    """

    def __init__(self, source: JaxSource, format: str | None) -> None:
        self.traces = given = source.traces()
        if format is not None:
            dtype = getattr(jnp, format, None)
            if not isinstance(dtype, type) or not is_floating(dtype):
                raise InputError(Option("format", format), " is no type of JAX's; simulate it with a Machine.")
            source = source.with_state_in(np.dtype(dtype))
            self.traces = source.traces()._replace(starts=given.starts)
        self.x64 = source.x64
        self._given = jax.tree.leaves(source.state)
        stepping, reporting, _, draw = self.traces.written
        self._all_kinds = stepping.in_avals[1:]
        self._choose_leaves(stepping.jaxpr, reporting.jaxpr)
        self.kinds = [self._all_kinds[k] for k in self.leaves]
        self.starts = [self.traces.starts[k] for k in self.leaves]
        for k in self.leaves:
            check_start(self.traces.paths[k], self.traces.starts[k])
        for k, (start, kind) in enumerate(zip(given.starts, given.given, strict=True)):
            if k not in self.leaves and k in self._needed:
                self.traces.constants.note_data(start, kind.dtype)

        self.names = draw_names(draw)
        self._lay_out(reporting.jaxpr)
        self.reported = np.array_equal(self.drawn, np.arange(len(self.coordinate_names)))
        self.whole = not any(jax.dtypes.issubdtype(x.dtype, np.inexact) for x in (*self.kinds, *reporting.out_avals))

    def _choose_leaves(self, stepping: Any, reporting: Any) -> None:
        reported = needed = _inputs_behind(reporting, range(len(reporting.outvars)))
        while more := {k - 1 for k in _inputs_behind(stepping, needed) if k} - needed:
            needed = needed | more
        self._needed = needed
        filled = [k for k in sorted(needed) if self._all_kinds[k].size]
        changing = [k for k in filled if stepping.outvars[k] is not stepping.invars[1 + k]]
        wraps = "random_wrap" in str(stepping) if any(is_raw_key(self._all_kinds[k]) for k in changing) else False
        self._keys = [
            k for k in changing if is_key(self._all_kinds[k].dtype) or (wraps and is_raw_key(self._all_kinds[k]))
        ]
        self.leaves = [k for k in filled if k in (*changing, *reported) and k not in self._keys]
        self.leaves = [k for k in self.leaves if not is_key(self._all_kinds[k].dtype)]
        if not reported & set(self.leaves):
            raise InputError(
                "no draw depends on the state; give one that holds arrays, and a position= that reads them."
            )

    def _lay_out(self, reporting: Any) -> None:
        """Find each result of the position among the leaves, or give it places after them."""
        held = {id(reporting.invars[k]): place for place, k in enumerate(self.leaves)}
        self._computed = [k for k, x in enumerate(reporting.outvars) if id(x) not in held and x.aval.size]
        kinds = [*self.kinds, *(reporting.outvars[k].aval for k in self._computed)]
        sizes = [int(np.prod(_shape(kind))) for kind in kinds]
        places = np.split(np.arange(sum(sizes)), np.cumsum(sizes))
        later = iter(places[len(self.leaves) :])
        results = [x for x in reporting.outvars if x.aval.size]
        self.drawn = np.concatenate([places[held[id(x)]] if id(x) in held else next(later) for x in results])

        reals = [places[place] for place, kind in enumerate(self.kinds) if is_floating(kind.dtype)]
        refreshes = self.traces.written.refreshing is not None
        self.hidden = [] if refreshes or not reals else np.setdiff1d(np.concatenate(reals), self.drawn).tolist()
        self.computes_at_start = refreshes or bool(self._computed)

        own = coordinate_names({leaf_name(self.traces.paths[k]): _shape(self._all_kinds[k]) for k in self.leaves})
        names = dict(enumerate(own)) | dict(zip(self.drawn.tolist(), coordinate_names(self.names), strict=True))
        self.coordinate_names = [names[place] for place in range(sum(sizes))]

    def _whole_state(self, evaluation: Evaluation, leaves: Sequence[Any]) -> list[Any]:
        """Return all the leaves. Those that the vector does not hold stay at their start."""
        state = dict(zip(self.leaves, leaves, strict=True))
        for k, kind in enumerate(self._all_kinds):
            if k not in state and is_key(kind.dtype):
                state[k] = self._given[k]
            elif k not in state:
                state[k] = jnp.asarray(self.traces.starts[k].astype(widened_type(kind.dtype, evaluation.width)))
        return [state[k] for k in range(len(state))]

    def stepped(self, evaluation: Evaluation, key: Any, leaves: Sequence[Any]) -> list[Any]:
        """Return one chain's leaves after a step."""
        state = self._whole_state(evaluation, leaves)
        for k in self._keys:
            kind, own = self._all_kinds[k], jax.random.fold_in(key, np.uint32(2**32 - 1 - k))
            words = jax.random.key_data(state[k]) if is_key(kind.dtype) else state[k]
            words = jax.random.bits(own, words.shape, np.uint32)
            state[k] = (
                jax.random.wrap_key_data(words, impl=jax.random.key_impl(state[k])) if is_key(kind.dtype) else words
            )
        after = evaluation.run(self.traces.written.stepping, [key, *state])
        return [
            evaluation.stored(jnp.asarray(after[k], old.dtype), kind.dtype)
            for k, old, kind in zip(self.leaves, leaves, self.kinds, strict=True)
        ]

    def refreshed(self, evaluation: Evaluation, leaves: Sequence[Any]) -> Sequence[Any]:
        """Return the leaves after the user's own refresh, if there is one."""
        if (refreshing := self.traces.written.refreshing) is None:
            return leaves
        after = evaluation.run(refreshing, self._whole_state(evaluation, leaves))
        return [after[k] for k in self.leaves]

    def computed(self, evaluation: Evaluation, leaves: Sequence[Any]) -> list[Any]:
        """Return the parts of a draw that are no leaves."""
        if not self._computed:
            return []
        results = evaluation.run(self.traces.written.reporting, self._whole_state(evaluation, leaves))
        return [results[k] for k in self._computed]

    def computed_shapes(self, width: str | None, chains: int) -> list[Any]:
        """Return the abstract values of `computed` for a batch."""
        kinds = [self.traces.written.reporting.out_avals[k] for k in self._computed]
        return [jax.ShapeDtypeStruct((chains, *x.shape), widened_type(x.dtype, width)) for x in kinds]
