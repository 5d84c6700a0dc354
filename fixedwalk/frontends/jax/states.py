"""From a step on a pytree to a chain on a flat vector.

The vector has only the leaves that change and that can reach a draw. Those that never change, such as a step size,
become constants. Those that only report, such as a count of divergences, are dropped with all that they need. A
key that the step moves on is replaced by a new one in every step, so that chains do not share it.
That holds for a raw key too, which shows itself by being drawn from.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fixedwalk.frontends.jax.indexing
import fixedwalk.frontends.jax.randomness
import fixedwalk.frontends.jax.reductions
import fixedwalk.frontends.jax.shapes  # noqa: F401  (these register their rules)
from fixedwalk.backends.target import UPCAST
from fixedwalk.frontends.base import Conventions
from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.jax.constants import Constants
from fixedwalk.frontends.jax.control import variables_for
from fixedwalk.frontends.jax.float_types import format_of, is_floating
from fixedwalk.frontends.jax.lowering import Lowering
from fixedwalk.frontends.jax.pytrees import check_start, draw_names, is_raw_key, leaf_name
from fixedwalk.frontends.jax.rows import with_rows
from fixedwalk.frontends.jax.shared_draws import shared_draws
from fixedwalk.frontends.jax.step import ComputedDraws, LoweredStep, SelectedDraws
from fixedwalk.frontends.jax.values import Value, cells_of, in_type, is_key, is_known
from fixedwalk.frontends.names import Variables, coordinate_names
from fixedwalk.frontends.tracing.arrays import INTEGER, REAL, Traced
from fixedwalk.ir.caches import CacheFinder
from fixedwalk.ir.instructions import ENTRY_BITS, STATE, Cells, Instruction, Line, Op, Rounds, values_of
from fixedwalk.ir.tidying import Needs, tidied
from fixedwalk.support.errors import InputError

__all__ = ["Jaxprs", "RawKeys", "Traces", "lowered_chain"]

#: The states of BlackJAX and NumPyro cache the density and its gradient under these names.
_CACHED_FIELDS = ("logdensity", "logdensity_grad", "potential_energy", "z_grad")


class Jaxprs(NamedTuple):
    """The step, the position and any refresh, as functions of the state's leaves; and the shapes of a draw."""

    stepping: Any
    reporting: Any
    refreshing: Any
    draw: Any

    @property
    def all(self) -> list[Any]:
        """The jaxprs that there are."""
        return [x for x in (self.stepping, self.reporting, self.refreshing) if x is not None]


class Traces(NamedTuple):
    """All that tracing has shown."""

    written: Jaxprs
    #: Each leaf of the state: its path, its start, and the abstract value of that.
    paths: list[Any]
    starts: list[NDArray[Any]]
    given: list[Any]
    #: The floating type whose place a machine's format takes.
    state_type: Any
    constants: Constants
    digest: bytes


class RawKeys(NamedTuple):
    """The leaves of a state that the step uses as raw keys."""

    leaves: list[int]


class _Layout(NamedTuple):
    """What becomes of each leaf of the state. Those that are not listed keep their start, as constants."""

    traces: Traces
    #: The leaves in the state vector, and the keys that each step gets anew.
    leaves: list[int]
    keys: list[int]
    #: The line of the step itself.
    line: Line

    @property
    def paths(self) -> list[Any]:
        return self.traces.paths

    @property
    def starts(self) -> list[NDArray[Any]]:
        return self.traces.starts

    def named_type(self, leaf: int) -> str | None:
        """Return the floating type in which a leaf is stored, unless that is the state's."""
        dtype = self.traces.written.stepping.in_avals[1 + leaf].dtype
        return format_of(dtype).name if is_floating(dtype) and dtype != self.traces.state_type else None

    def start_vector(self) -> NDArray[Any]:
        """Return the state vector at the start, or refuse a start that it cannot hold."""
        for k in self.leaves:
            check_start(self.paths[k], self.starts[k])
        return np.concatenate([self.starts[k].ravel() for k in self.leaves])

    def own_coordinates(self) -> tuple[int, ...]:
        """Return the places in the state vector that hold integers, or numbers of a named type."""
        is_own = [self.starts[k].dtype != REAL or self.named_type(k) is not None for k in self.leaves]
        return tuple(np.flatnonzero(np.repeat(is_own, [self.starts[k].size for k in self.leaves])).tolist())


class _Lowered(NamedTuple):
    """A jaxpr lowered for a state vector of some leaves, before anything is done with its results."""

    lowering: Lowering
    #: The variable of each leaf in the vector, each new key, and each result.
    inputs: dict[int, Traced]
    keys: dict[int, Traced]
    results: list[Value]

    def needed_leaves(self, roots: Sequence[int], *, recurring: bool) -> list[int]:
        """Return the leaves on which some results depend. If it is `recurring`, each leaf is also a result."""
        needs, needed = Needs(self.lowering.builder.instructions), set(roots) if recurring else set()
        while True:
            results = [self.results[k] for k in (needed if recurring else roots)]
            needs.add(value for x in results if not is_known(x) for value in values_of(x.cells))
            more = {k for k, variable in self.inputs.items() if values_of(variable.cells) & needs.values} - needed
            if not more:
                return sorted(needed)
            needed |= more

    def is_unchanged(self, leaf: int) -> bool:
        """Tell whether a step returns a leaf as it got it."""
        result = self.results[leaf]
        return not is_known(result) and np.array_equal(result.cells, (self.inputs | self.keys)[leaf].cells)

    def moves_on(self, leaf: int) -> bool:
        """Tell whether a step always replaces a key by a child of it, so that a new key would do as well."""
        result, descends = self.results[leaf], self.lowering.builder.descends
        return not is_known(result) and all(map(descends, result.cells.flat, self.keys[leaf].cells.flat))

    def shared_draws(self) -> dict[int, Line]:
        """Return the leaves from which every chain would draw the same numbers, each with the line of a draw."""
        inputs = {k: set(values_of(variable.cells)) for k, variable in self.inputs.items()}
        results = {k: set(values_of(self.results[k].cells)) for k in inputs if not is_known(self.results[k])}
        return shared_draws(self.lowering.builder.instructions, inputs, results)

    def finished(self, results: Sequence[Value], width: int = 0) -> list[Instruction]:
        """Make some values the next state, with zeros up to `width`, and return the instructions that this needs."""
        builder = self.lowering.builder
        with self.lowering.active():
            builder.enter(STATE)
            parts = [self._stored(x) for x in results]
            parts.append(cells_of(np.zeros(max(width - sum(map(len, parts)), 0))))
            builder.finish(np.concatenate(parts), Rounds.NEVER)
        instructions = tidied(builder.instructions)
        for instruction in instructions:
            if instruction.op == Op.REFUSE and instruction.result in self.lowering.certain_refusals:
                raise InputError(f"{instruction.line}: {instruction.detail}")
        return instructions

    def as_step(self, leaves: Sequence[int]) -> list[Instruction]:
        """Do as `finished` with the new values of some leaves."""
        return self.finished([self.results[k] for k in leaves])

    def _stored(self, value: Value) -> Cells:
        builder, cells = self.lowering.builder, cells_of(value).ravel()
        if builder.type_of(cells) not in (None, UPCAST):
            return cells
        if value.dtype == REAL:
            return builder.arithmetic(Op.CONVERT, cells)
        return builder.arithmetic(Op.TO_REAL, cells, rounds=Rounds.NEVER)


def _lowered(jaxpr: Any, layout: _Layout, *, keyed: bool = False, width: int = 0) -> _Lowered:
    """Lower a function of the state, after the key if it is `keyed`. The state vector has at least this `width`."""
    starts, leaves = layout.starts, layout.leaves
    lowering = Lowering(layout.line, layout.traces.state_type, layout.traces.constants)
    builder = lowering.builder
    with lowering.active():
        ends = np.cumsum([starts[k].size for k in leaves])
        loaded = np.split(builder.load(0, max(int(ends[-1]), width)), ends)
        parts = []
        for k, cells in zip(leaves, loaded, strict=False):
            cells = cells if starts[k].dtype == REAL else builder.exact(Op.TO_INTEGER, cells)
            parts.append(in_type(Traced(cells.reshape(starts[k].shape), starts[k].dtype), layout.named_type(k)))
        inputs = dict(zip(leaves, variables_for(parts), strict=True))

        key, keys = builder.step_key(), {}
        for k in layout.keys if keyed else ():
            # No child that JAX makes has an index of over 32 bits.
            indices = ((k + 1) << 32) + np.arange(starts[k].size)
            keys[k] = Traced(builder.children(key, indices).reshape(starts[k].shape), INTEGER)
        operands = [(inputs | keys).get(k, start) for k, start in enumerate(starts)]
        return _Lowered(lowering, inputs, keys, lowering.run(jaxpr, [Traced(key, INTEGER)] * keyed + operands))


def _output(jaxpr: Any, layout: _Layout) -> Any:
    """Return the map from state vectors to draws."""
    size = sum(kind.size for kind in jaxpr.out_avals)
    width = max(size, sum(layout.starts[k].size for k in layout.leaves))
    lowered = _lowered(jaxpr, layout, width=width)
    given = np.concatenate([variable.cells.ravel() for variable in lowered.inputs.values()])
    if not any(is_known(x) for x in lowered.results):
        wanted = np.concatenate([x.cells.ravel() for x in lowered.results])
        if set(np.unique(wanted >> ENTRY_BITS)) <= values_of(given):
            return SelectedDraws(np.searchsorted(given, wanted))
    return ComputedDraws(LoweredStep(tuple(lowered.finished(lowered.results, width)), layout.line), size, width)


def _settled(stepping: Any, reported: Sequence[int], layout: _Layout) -> tuple[_Layout, _Lowered]:
    """Drop the leaves that the vector can do without, and return the step lowered for the rest."""
    # A leaf that has become a constant may show that others never change.
    while True:
        lowered = _lowered(stepping, layout, keyed=True)
        needed = lowered.needed_leaves(reported, recurring=True)
        leaves = [k for k in needed if k in reported or not lowered.is_unchanged(k)]
        keys = [k for k in layout.keys if not lowered.is_unchanged(k)]
        if (leaves, keys) == (layout.leaves, layout.keys):
            break
        layout = layout._replace(leaves=leaves, keys=keys)

    for k in keys:
        if not lowered.moves_on(k):
            raise InputError(
                f"{leaf_name(layout.paths[k])} is a random key that not every step splits; leave it out of the "
                "state, and use the key that the step is given."
            )
    return layout, lowered


def _reported_leaves(reporting: Any, layout: _Layout) -> list[int]:
    leaves = []
    if layout.leaves:
        probe = _lowered(reporting, layout)
        leaves = probe.needed_leaves(range(len(probe.results)), recurring=False)
    if not leaves:
        raise InputError("no draw depends on the state; give one that holds arrays, and a position= that reads them.")
    return leaves


def _state_names(layout: _Layout, output: Any, names: Variables) -> tuple[str, ...]:
    """Name each coordinate of the state vector as a draw does if it reports it, and otherwise by its leaf."""
    found = coordinate_names({leaf_name(layout.paths[k]): layout.starts[k].shape for k in layout.leaves})
    if isinstance(output, SelectedDraws):
        for coordinate, name in zip(output.coordinates, coordinate_names(names), strict=True):
            found[coordinate] = name
    return tuple(found)


def _own_opening(lowered: _Lowered, reported: Sequence[int], layout: _Layout) -> LoweredStep | None:
    """Return the part of a step that computes what the state has cached, applied to the start. None if nothing is."""
    builder = lowered.lowering.builder
    instructions = list(builder.instructions)
    old = {k: variable.cells for k, variable in lowered.inputs.items()}
    new = {k: lowered.results[k].cells for k in old if not is_known(lowered.results[k])}
    finder = CacheFinder(instructions, old, new, layout.starts)

    reals = [k for k in new if layout.starts[k].dtype == REAL]
    named = [k for k in reals if any(getattr(key, "name", None) in _CACHED_FIELDS for key in layout.paths[k])]
    suspects = [k for k in reals if k in named or finder.can_stay(k)]
    caches = finder.caches(suspects)
    for k in suspects:
        explained = k in reported or finder.follows_itself(k) or finder.is_argument(k, caches.values())
        if k not in caches and (k in named or (layout.starts[k].size == 1 and not explained)):
            raise InputError(
                f"{leaf_name(layout.paths[k])} looks cached, and the step does not show how it is computed; give "
                "refresh=, a function that computes it again in a state, or returns the state if nothing is cached."
            )

    def opening(leaves: Collection[int]) -> LoweredStep:
        results = [Traced(caches[k].cells, like=x) if k in leaves else x for k, x in lowered.inputs.items()]
        builder.instructions[:] = finder.at_start([caches[k] for k in leaves])
        with builder.block():
            finished = lowered.finished(results)
        builder.instructions[:] = instructions
        return LoweredStep(tuple(finished), layout.line)

    # A function of the other leaves is no cache if it starts as something else, as an adapted mass matrix does.
    if unsure := caches.keys() - named:
        ends = np.cumsum([layout.starts[k].size for k in layout.leaves])
        again = dict(
            zip(layout.leaves, np.split(opening(caches)(layout.start_vector()[None], 0)[0], ends), strict=False)
        )
        for k in unsure:
            start, half_the_bits = layout.starts[k].ravel(), format_of(layout.traces.given[k].dtype).precision / 2
            if not np.abs(again[k] - start).max() <= 2.0**-half_the_bits * np.abs(start).max():
                del caches[k]
    return opening(caches) if caches else None


def lowered_chain(traces: Traces, name: str, line: Line, conventions: Conventions) -> Chain | RawKeys:
    """Make a chain of a step's traces, unless the state has raw keys that must first be given their type."""
    stepping, reporting, refreshing, draw = traces.written
    paths, starts, kinds = traces.paths, traces.starts, stepping.in_avals[1:]
    for path, start in zip(paths, starts, strict=True):
        if np.iscomplexobj(start):
            raise InputError(f"{leaf_name(path)} is complex, which is not simulated; use Native(), or real numbers.")
    filled = [k for k, start in enumerate(starts) if start.size]
    keys = [k for k in filled if is_key(kinds[k].dtype)]
    layout = _Layout(traces, [k for k in filled if k not in keys], keys, line)
    reported = _reported_leaves(reporting, layout)
    layout, lowered = _settled(stepping, reported, layout)

    shared = lowered.shared_draws()
    if raw := [k for k in shared if is_raw_key(kinds[k])]:
        return RawKeys(raw)
    if shared:
        first = min(shared)
        raise InputError(
            f"{shared[first]}: the key of this draw varies only with {leaf_name(paths[first])}, so all chains would "
            "draw the same numbers; use the key that the step is given."
        )

    start = layout.start_vector()
    if refreshing is None:
        opening = _own_opening(lowered, reported, layout)
    else:
        opening = LoweredStep(tuple(_lowered(refreshing, layout).as_step(layout.leaves)), line)
    instructions = with_rows(lowered.as_step(layout.leaves), lowered.lowering.places)
    for k in set(filled) - set(layout.leaves):
        # A leaf that the step returns as a constant is data.
        if is_known(lowered.results[k]):
            traces.constants.note_data(starts[k], traces.given[k].dtype)
    output = _output(reporting, layout)
    names = draw_names(draw)
    step = LoweredStep(
        tuple(instructions),
        line,
        own_coordinates=layout.own_coordinates(),
        state_type=format_of(traces.state_type).name,
        rounded_data=traces.constants.rounded,
        conventions=conventions,
        dtype=start.dtype,
        opening=opening,
        coordinate_names=_state_names(layout, output, names),
    )
    return Chain(step, start, name=name, output=output, names=names)
