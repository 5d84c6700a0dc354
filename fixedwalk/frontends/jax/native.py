"""A JAX step as a `NativeStep`: under ``jit`` and ``vmap``, with its chains spread over the devices."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun, jaxprs_in_params
from numpy.typing import NDArray

from fixedwalk.backends.stepper import Floats
from fixedwalk.frontends.jax.evaluation import Evaluation, Forcing
from fixedwalk.frontends.jax.float_types import is_floating
from fixedwalk.frontends.jax.native_state import NativeState
from fixedwalk.frontends.jax.sources import JaxSource
from fixedwalk.frontends.jax.twin import Widened, widened_type
from fixedwalk.frontends.native import NativeStep, NoTwinError, Variant, packed, unpacked
from fixedwalk.ir.instructions import Line
from fixedwalk.samplers.base import LAWS
from fixedwalk.samplers.forcing import ForcedSeed
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["JaxStep"]

#: A batch has about this much work in a step, within these counts of chains. An accelerator's is so many times larger.
_BATCH_WORK, _FEWEST_CHAINS, _MOST_CHAINS, _ACCELERATED = 2**20, 16, 256, 64
#: A call returns about so many numbers, and does about this much work, so that Ctrl-C is not kept waiting.
_CALL_NUMBERS, _CALL_WORK = 2**20, 2**28
#: The turns that an open-ended loop is taken to make, and the work of an equation beside that of its entries.
_TURNS, _EQUATION_WORK = 6, 2
_UNFORCED = Forcing(dict.fromkeys(LAWS, np.int32(-1)), np.float32(0))


def _equations(jaxpr: Any, turns: int = 1) -> Iterator[tuple[Any, int]]:
    """Yield every equation, with about how often a step takes it."""
    for equation in jaxpr.eqns:
        yield equation, turns
        name = equation.primitive.name
        more = equation.params["length"] if name == "scan" else _TURNS if name == "while" else 1
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner, turns * more)


def _work(equation: Any) -> float:
    """Estimate it in units of `Side.cost`. Vectors and fusion make an entry cheap, and a product's terms cheaper."""
    name, sizes = equation.primitive.name, [getattr(x.aval, "size", 0) for x in (*equation.invars, *equation.outvars)]
    if name in ("dot_general", "conv_general_dilated"):
        return math.sqrt(math.prod(sizes)) / 16 + sum(sizes[2:])
    return sum(sizes[len(equation.invars) :]) * (4 if name == "random_bits" else 1 / 8) + _EQUATION_WORK / 8


def _devices(device: Any) -> list[Any]:
    chosen = jax.config.jax_default_device if device is None else device
    if isinstance(chosen, jax.Device):
        return [chosen]
    try:
        return list(jax.local_devices(backend=chosen))
    except (RuntimeError, TypeError):
        raise InputError(Option("device", device), f" is none of JAX's here, which has {jax.devices()}.") from None


class JaxStep(NativeStep):
    """Each variant is compiled once, for batches of one size and any number of steps."""

    def __init__(self, source: JaxSource, format: str | None, device: Any) -> None:
        self.arguments = source, format, device
        self._devices = _devices(device)
        self._state = state = NativeState(source, format)
        self._compiled: dict[tuple[Any, ...], tuple[Any, list[Any]]] = {}
        self._lock = threading.RLock()
        self.line, self.names, self.coordinate_names = source.line, state.names, state.coordinate_names
        self.whole, self.reported = state.whole, state.reported
        self.rounded_data = state.traces.constants.rounded

        equations = list(_equations(state.traces.written.stepping))
        self.cost = 1 + sum(turns * _work(equation) for equation, turns in equations)
        types = {getattr(x.aval, "dtype", bool) for equation, _ in equations for x in equation.outvars}
        inexact = [jnp.finfo(dtype).nmant + 1 for dtype in types if jax.dtypes.issubdtype(dtype, np.inexact)]
        self.precision = min(inexact, default=53)

        kind = self._devices[0].device_kind
        self.facts = {
            "library": f"JAX {jax.__version__}",
            "device": kind if len(self._devices) == 1 else f"{len(self._devices)} × {kind}",
            "type": np.dtype(state.traces.state_type).name,
        }
        scale = 1 if self._devices[0].platform == "cpu" else _ACCELERATED
        chains = scale * 2 ** int(math.log2(np.clip(_BATCH_WORK / self.cost, _FEWEST_CHAINS, _MOST_CHAINS)))
        steps = scale * min(_CALL_NUMBERS / len(state.coordinate_names), _CALL_WORK / self.cost) / chains
        self.batch = chains * len(self._devices), int(np.clip(steps, 1, 512))
        self._most_chains = self.batch[0]

        own = packed(state.starts, 0)
        self.start = np.pad(own, (0, len(state.coordinate_names) - len(own)))
        self.hidden, self.draw_bits = state.hidden, {}
        try:
            self.no_twin = None
            self._trace_twin(None)
        except NoTwinError as error:
            self.no_twin = str(error)

    def _trace_twin(self, is_wide: Callable[[Any], Any] | None) -> None:
        with jax.enable_x64(True):
            key = jax.random.key(0, impl="threefry2x32")
            jax.eval_shape(self._plain_step("float64", is_wide), key, _UNFORCED, self._leaves(self.start, "float64"))

    def _evaluation(self, forcing: Forcing, width: str | None, is_wide: Callable[[Any], Any] | None) -> Evaluation:
        if width is None:
            return Evaluation(self.line, forcing)
        return Widened(self.line, forcing, width, self._state.traces.constants, is_wide)

    def _plain_step(self, width: str | None, is_wide: Callable[[Any], Any] | None) -> Callable[..., Any]:
        """Return one chain's step, which gives the new leaves, the draws that they do not hold, and the waits."""

        def step(key: Any, forcing: Forcing, leaves: Sequence[Any]) -> Any:
            evaluation = self._evaluation(forcing, width, is_wide)
            after = self._state.stepped(evaluation, key, leaves)
            self.draw_bits = evaluation.draw_bits
            return after, self._state.computed(evaluation, after), evaluation.waits

        return step

    def refreshed(self, variant: Variant, start: Floats) -> Floats:
        state = self._state

        def again(leaves: Sequence[Any]) -> list[Any]:
            evaluation = self._evaluation(_UNFORCED, variant.width, None)
            leaves = state.refreshed(evaluation, leaves)
            return [*leaves, *state.computed(evaluation, leaves)]

        if not state.computes_at_start:
            return start
        with jax.enable_x64(state.x64 or variant.width is not None):
            return packed(jax.jit(again)(self._leaves(start, variant.width)), 0)

    def _leaves(self, states: Floats, width: str | None) -> list[NDArray[Any]]:
        kinds = zip(unpacked(states, self._state.starts), self._state.kinds, strict=True)
        with np.errstate(all="ignore"):
            return [leaf.astype(widened_type(kind.dtype, width)) for leaf, kind in kinds]

    @cached_property
    def _parts(self) -> dict[str, Line | None]:
        found: dict[str, Line | None] = {}

        def note(part: Line | str) -> bool:
            found[str(part)] = part if isinstance(part, Line) else None
            return True

        self._trace_twin(note)
        return found

    def parts(self) -> Mapping[str, Line | None]:
        return self._parts

    def _batched(self, variant: Variant) -> Callable[..., Any]:
        """Return the function that takes some steps of a batch, and gives the states after each."""
        places = {} if variant.parts is None else {name: place for place, name in enumerate(self._parts)}

        def run(words: Any, first: Any, count: Any, flags: Any, chains: Any, forcing: Any, leaves: Any) -> Any:
            is_wide = None if variant.parts is None else lambda part: flags[places[str(part)]]
            step = jax.vmap(self._plain_step(variant.width, is_wide))
            root = jax.random.wrap_key_data(words, impl="threefry2x32")
            keys = jax.vmap(jax.random.fold_in, (None, 0))(root, chains)

            def turn(number: Any, carried: Any) -> Any:
                step_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, first + number.astype(np.uint32))
                after, computed, waits = step(step_keys, forcing, carried[0])
                tables = [table.at[number].set(x) for table, x in zip(carried[1], [*after, *computed], strict=True)]
                return after, tables, waits

            kinds = [*leaves, *self._state.computed_shapes(variant.width, len(chains))]
            tables = [jnp.zeros((self.batch[1], *kind.shape), kind.dtype) for kind in kinds]
            return jax.lax.fori_loop(np.int32(0), count, turn, (leaves, tables, forcing.waits))[1:]

        return run

    def _called(self, variant: Variant, shared: Sequence[Any], by_chain: Any) -> Any:
        """Call a variant. Its data are arguments, so they compile quickly, and a guess at them needs no compiling."""
        size = len(by_chain[0])
        devices = self._devices if size % len(self._devices) == 0 else self._devices[:1]
        mesh = jax.sharding.Mesh(np.array(devices), "chains")
        everywhere, spread = (jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*x)) for x in ((), ["chains"]))
        key = variant.width, variant.parts is None, size
        with self._lock:
            if key not in self._compiled:
                closed, shapes = jax.make_jaxpr(self._batched(variant), return_shape=True)(*shared, *by_chain)

                def run(data: Any, *arguments: Any) -> Any:
                    results = jaxpr_as_fun(ClosedJaxpr(closed.jaxpr, data))(*jax.tree.leaves(arguments))
                    return jax.tree.unflatten(jax.tree.structure(shapes), results)

                data = jax.device_put([jnp.asarray(x) for x in closed.consts], everywhere)
                arguments = *jax.device_put(shared, everywhere), *jax.device_put(by_chain, spread)
                self._compiled[key] = jax.jit(run).lower(data, *arguments).compile(), data
            function, data = self._compiled[key]
            if (seed := variant.data_seed) is not None:
                if (*key, seed) not in self._compiled:
                    moved = [self.rounded_data.moved(np.asarray(x), seed) if is_floating(x.dtype) else x for x in data]
                    self._compiled[*key, seed] = function, jax.device_put(moved, everywhere)
                function, data = self._compiled[*key, seed]
        return jax.device_get(function(data, *jax.device_put(shared, everywhere), *jax.device_put(by_chain, spread)))

    def _batch(self, variant: Variant, seed: int, chains: range, steps: range, states: Floats) -> Floats:
        count = len(chains)
        size = 1 if count == 1 else self._most_chains
        # A short batch is filled up with copies of its last chain.
        rows = np.minimum(np.arange(size), count - 1)
        numbers = chains.start + rows
        forcing = Forcing({law: np.full(size, -1, np.int32) for law in LAWS}, np.zeros(size))
        if isinstance(seed, ForcedSeed) and seed.tails is not None:
            forcing = Forcing({law: seed.waits(law, numbers).astype(np.int32) for law in LAWS}, seed.tails[numbers])

        leaves = self._leaves(states[rows], variant.width)
        flags = np.array([name in variant.parts for name in self._parts] if variant.parts is not None else [], bool)
        words = np.random.SeedSequence(int(seed)).generate_state(2)
        shared = words, np.uint32(steps.start), np.int32(len(steps)), flags
        with jax.enable_x64(self._state.x64 or variant.width is not None):
            tables, waits = self._called(variant, shared, (numbers.astype(np.uint32), forcing, leaves))

        if isinstance(seed, ForcedSeed):
            seed.note_waits(waits)
        return packed([table[: len(steps), :count] for table in tables], 2).swapaxes(0, 1)

    def advance(self, variant: Variant, seed: int, chains: range, steps: range, states: Floats) -> Floats:
        size = self._most_chains
        try:
            parts = [
                self._batch(variant, seed, chains[first : first + size], steps, states[first : first + size])
                for first in range(0, len(chains), size)
            ]
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            if size == 1:
                raise InputError(f"one chain does not fit the memory of {self.facts['device']}.") from error
            self._most_chains = min(self._most_chains, size // 2)
            return self.advance(variant, seed, chains, steps, states)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def to_user(self, states: Floats) -> NDArray[Any]:
        draws = states if self.reported else states[..., self._state.drawn]
        return draws.astype(np.int64) if self.whole else draws
