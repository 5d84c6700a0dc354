"""Choosing and reordering. Without weights these use only fair bits, so both sides get the same."""

from __future__ import annotations

import math
import operator
from collections.abc import MutableSequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fixedwalk.frontends.numpy.generator import SimulatedGenerator, draw_shape, law
from fixedwalk.frontends.numpy.laws.continuous import gumbel
from fixedwalk.frontends.numpy.laws.parameters import meets, real, unless_zero
from fixedwalk.frontends.numpy.laws.uniforms import below_one
from fixedwalk.frontends.numpy.laws.weights import splits
from fixedwalk.frontends.tracing.arrays import INTEGER, Traced, dtype_of, is_real, shape_of
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, compare, exactly, noted, require, where
from fixedwalk.frontends.tracing.indexing import get
from fixedwalk.frontends.tracing.protocol import Simulated
from fixedwalk.frontends.tracing.tracer import refusal

__all__: list[str] = []


def _distinct(rng: SimulatedGenerator, n: Any, k: int) -> Any:
    """Return the first k entries of Fisher and Yates's shuffle of range(n), in about k·log²k operations.

    Turn i swaps the places i and targets[i]. It picks the target's own number, unless an earlier turn had the same
    target. Then it picks what the last such turn left there, which is what lay at that turn's own place.
    """
    turns = np.arange(k)
    targets = rng.integers(turns, n)
    if k < 2:
        return targets

    # What lies at a place when its turn comes was brought by the last turn that aimed at it. Slot k takes the rest.
    origins = np.zeros_like(targets, shape=k + 1)
    origins[:k] = turns
    origins[where(targets == turns, k, np.minimum(targets, k))] = turns
    # Follow each chain of such turns to its start, doubling the stride.
    bits = (k - 1).bit_length()
    for _ in range(bits):
        origins = origins[origins]

    # Sorting puts the turns with one target side by side, in their order.
    keys = np.sort(targets * 2**bits + turns)
    sorted_turns, picks = keys & (2**bits - 1), keys >> bits
    picks[1:] = where(picks[1:] == picks[:-1], origins[sorted_turns[:-1]], picks[1:])
    result = np.zeros_like(targets)
    result[sorted_turns] = picks
    return result


def _weights(given: Any, n: int) -> Any:
    """Return the probabilities of a choice, checked."""
    p = real(given)
    if p.shape != (n,):
        raise ValueError(f"rng.choice has a p of shape {p.shape} for {n} values; give one probability for each.")
    require(meets(p, "greater_equal", 0), "rng.choice has p < 0, or NaN; give probabilities.")
    if depends_on_run(p):
        # What sums to 1 in exact arithmetic may be well off on a coarse machine.
        slack = 0.5
        left, right = next(splits(p))
        total = left + right
    else:
        narrow = isinstance(given, np.ndarray) and given.dtype in (np.float16, np.float32)
        slack = math.sqrt(np.finfo(given.dtype if narrow else np.float64).eps)
        total = p.sum()
    normalised = meets(total, "greater_equal", 1 - slack) & meets(total, "less_equal", 1 + slack)
    require(normalised, "rng.choice has a p that does not sum to 1; divide it by its sum.")
    return p


def _weighted(rng: SimulatedGenerator, p: Any, shape: tuple[int, ...]) -> Any:
    """Draw places with replacement, by inversion."""
    u = below_one(rng, shape)
    if not depends_on_run(p):
        cumulative = np.cumsum(p)
        return np.searchsorted(cumulative / cumulative[-1], u, side="right")

    levels = list(splits(p))
    root_left, root_right = levels[0]
    rest = u * (root_left[0] + root_right[0])
    place: Any = 0
    for left, right in levels:
        passed = compare("less_equal", left[place], rest) & meets(right[place], "greater", 0)
        rest = rest - where(passed, left[place], 0.0)
        place = 2 * place + cast(passed, INTEGER)
    return noted(place)


def _weighted_distinct(rng: SimulatedGenerator, p: Any, k: int) -> Any:
    """Draw places without replacement, as the k greatest of log p plus a Gumbel draw."""
    possible = meets(p, "greater", 0)
    require(possible.sum() >= k, "rng.choice has fewer p above 0 than size, with replace=False; draw fewer.")
    logarithms = np.log(unless_zero(p) if depends_on_run(p) else np.where(possible, p, 1.0))
    keys = -(gumbel(rng, size=len(p)) + logarithms)
    keys = where(possible, keys, exactly(math.inf))
    # The order of those that are not chosen must not part a pair.
    chosen = compare("less_equal", keys, np.sort(keys)[k - 1])
    return np.argsort(where(chosen, keys, exactly(math.inf)), stable=True)[:k]


def _places(rng: SimulatedGenerator, n: Any, p: Any, shape: tuple[int, ...], *, replace: bool) -> Any:
    """Draw places among n."""
    k = math.prod(shape)
    if p is not None:
        p = _weights(p, operator.index(n))
    if not k:
        return Traced(np.empty(shape, np.int64), INTEGER)
    require(n > 0, "rng.choice has nothing to choose from; give a positive number or an array with entries.")
    if replace:
        return rng.integers(n, size=shape) if p is None else _weighted(rng, p, shape)
    require(n >= k, "rng.choice is asked for more values than there are, with replace=False; draw fewer.")
    return (_distinct(rng, n, k) if p is None else _weighted_distinct(rng, p, k)).reshape(shape)


def _taken(population: Any, places: Any, axis: int) -> Any:
    """Return a copy of the entries at simulated places. Where they are no numbers, each place is a decision."""
    before = (slice(None),) * axis
    if depends_on_run(population) or population.dtype.kind in "biuf":
        return get(population, (*before, places)).copy()
    decided = np.array([operator.index(place) for place in places.ravel()], np.intp)
    return population.take(decided.reshape(places.shape), axis)


def _population(given: Any) -> Any:
    given = as_array(given)
    return given if depends_on_run(given) else np.asarray(given)


@law
def choice(
    rng: SimulatedGenerator,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Any:
    """Choose from ``range(a)`` or along an axis of an array. The order is random whatever `shuffle` says."""
    population, shape = _population(a), draw_shape(size)
    if population.ndim:
        axis = normalize_axis_index(axis, population.ndim)
        return _taken(population, _places(rng, population.shape[axis], p, shape, replace=replace), axis)
    if is_real(population):
        raise ValueError("rng.choice has an a that is neither a sequence nor an integer; give one of those.")
    return _places(rng, cast(population, INTEGER), p, shape, replace=replace)


@law
def permutation(rng: SimulatedGenerator, x: Any, axis: int = 0) -> Any:
    """Return ``range(x)``, or a copy of an array, in random order. A simulated length is a decision."""
    population = _population(x)
    if not population.ndim and not is_real(population):
        n = max(operator.index(cast(population, INTEGER)), 0)
        return _places(rng, n, None, (n,), replace=False)
    axis = normalize_axis_index(axis, population.ndim)
    return _taken(population, permutation(rng, population.shape[axis]), axis)


def _shuffle_list(rng: SimulatedGenerator, items: MutableSequence[Any]) -> None:
    """Numbers of one type become simulated. Anything else keeps its identity, so its place is a decision."""
    order = permutation(rng, len(items))
    scalars = all(isinstance(x, int | float | np.number | np.bool | Traced) and not shape_of(x) for x in items)
    if scalars and len(set(map(dtype_of, items))) == 1:
        shuffled = list(_taken(_population(list(items)), order, 0))
    else:
        shuffled = [items[place] for place in order]
    for place, item in enumerate(shuffled):
        items[place] = item


@law
def shuffle(rng: SimulatedGenerator, x: Any, axis: int = 0) -> None:
    """Put an array or a list in random order, in place."""
    if isinstance(x, Simulated):
        normalize_axis_index(axis, x.ndim)
        x[...] = permutation(rng, x, axis)
    elif isinstance(x, np.ndarray):
        raise refusal("rng.shuffle cannot write a simulated order into a plain array; write x = rng.permutation(x).")
    elif not isinstance(x, MutableSequence):
        raise TypeError(f"rng.shuffle cannot reorder a {type(x).__name__} in place; give an array or a list.")
    elif axis:
        raise NotImplementedError("rng.shuffle takes an axis only with an array; leave it out for a list.")
    else:
        _shuffle_list(rng, x)


@law
def permuted(rng: SimulatedGenerator, x: Any, *, axis: int | None = None) -> Any:
    """Return a copy with each slice along an axis in an order of its own, by sorting fair bits."""
    x = _population(x)
    if axis is None:
        return permutation(rng, x.ravel()).reshape(x.shape)
    keys = rng.integers(2**31, size=x.shape) * 2**31 + rng.integers(2**31, size=x.shape)
    return np.take_along_axis(x, np.argsort(keys, axis=axis), axis)
