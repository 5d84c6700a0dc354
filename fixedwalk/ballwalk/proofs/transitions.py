"""Enumerating a ball walk on a machine of a few bits: its states, its moves, and where each move leads."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, vstack

from fixedwalk.arithmetic.formats import Format
from fixedwalk.ballwalk.proofs.inputs import WeightedPoints, keys_of, outputs, tallied
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.step import step
from fixedwalk.distances.arrays import MAX_POINTS
from fixedwalk.support.checks import Progress
from fixedwalk.support.errors import InputError

__all__ = ["Floats", "Moves", "count_transitions", "distinct_moves", "find_keys", "grid_points"]

#: The most states, which is also the most that `compare_chains` takes.
_MAX_STATES = MAX_POINTS
#: The most steps that are computed: for pairs of rounded inputs, and again for pairs of a state and a distinct move.
_MAX_STEPS = 2**25
#: A step whose membership test runs in Python counts as this many.
_SLOW = 512
_BLOCK = 2**16

Floats = NDArray[np.float64]


class Moves(NamedTuple):
    """The distinct values of Ŵ, each with inputs that give it, and the weight of all inputs, the void ones included."""

    law: WeightedPoints
    normals: Floats
    uniforms: Floats
    inputs: float


def find_keys(known: NDArray[Any], wanted: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return the places of keys among sorted ones, and whether they are there."""
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return places, known[places] == wanted


def _blocks(count: int, each: int, progress: Progress | None) -> Iterator[slice]:
    """Split `count` items that cost `each` steps."""
    size = max(_BLOCK // each, 1)
    for first in range(0, count, size):
        yield slice(first, first + size)
        if progress:
            progress(min(first + size, count), count)


def _check_size(what: str, count: float, most: int) -> None:
    if count > most:
        raise InputError(
            f"the exact kernel would need over {most:,} {what}, which is its limit; give fewer bits or a smaller body."
        )


def _axis(format: Format, low: float, high: float) -> Floats:
    """Return a format's values from `low` to `high`."""
    low = max(low, float(format.lowest))
    high = min(high, float(format.largest))
    values = [np.zeros(1 if low <= 0 <= high else 0)]

    # Binade by binade, from the largest down to where the spacing no longer shrinks.
    binade = math.frexp(max(-low, high))[1]
    while True:
        exponent = format.step_exponent(binade)
        is_last = exponent == format.least_exponent
        spacing = math.ldexp(1.0, exponent)
        top = math.ldexp(1.0, binade)
        bottom = spacing if is_last else top / 2
        for sign, near, far in ((1, low, high), (-1, -high, -low)):
            first = math.ceil(max(near, bottom) / spacing)
            stop = math.floor(min(far, top - spacing) / spacing) + 1
            _check_size("grid points along an axis", stop - first + sum(map(len, values)), _MAX_STATES)
            values.append(sign * spacing * np.arange(first, max(first, stop), dtype=np.float64))
        if is_last:
            return np.sort(np.concatenate(values))
        binade -= 1


def grid_points(setup: Setup, format: Format) -> Floats:
    """Return the points of the grid that lie in the body, in the order of their keys."""
    body = setup.walk.body
    slack = setup.walk.extent * 2.0**-48
    center = np.array([float(x) for x in body.center])
    axes = [_axis(format, *ends) for ends in zip(center - body.reach - slack, center + body.reach + slack, strict=True)]
    _check_size("grid points around the body", math.prod(map(len, axes)), 1000 * _MAX_STATES)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, setup.n)
    if len(points):
        points = points[setup.walk.body.oracle.all(points)]
    if not len(points):
        raise InputError(f"no point of {format} lies in the body; give more bits.")
    _check_size("states", len(points), _MAX_STATES)
    return points


def _inputs(setup: Setup) -> tuple[WeightedPoints, WeightedPoints]:
    """Return every rounded vector of normals, and every rounded uniform."""
    normals = outputs(setup.normal, setup.rules["Phi"], together=setup.n)
    uniforms = outputs(setup.uniform, setup.rules["U"])
    independent = setup.n // normals.points.shape[1]
    _check_size("pairs of inputs", len(normals.weights) ** independent * len(uniforms.weights), _MAX_STEPS)
    if independent == 2:
        pairs = np.stack(np.meshgrid(normals.points, normals.points, indexing="ij"), axis=-1).reshape(-1, 2)
        normals = WeightedPoints(pairs, np.outer(normals.weights, normals.weights).ravel())
    return normals, uniforms


def distinct_moves(setup: Setup, state: Floats, progress: Progress | None) -> Moves:
    """Take a step from one state for every pair of rounded inputs."""
    normals, uniforms = _inputs(setup)
    each = len(uniforms.weights)
    # Row Y plays no part here, so it need not wait for a slow membership test.
    machine = dataclasses.replace(setup.machine, membership="exact")

    # Each block's moves, and for each move the number of a pair of inputs that gives it.
    laws, pair_numbers = [], []
    for block in _blocks(len(normals.weights), each, progress):
        rows = step(setup.walk, machine, state, normals.points[block, None], uniforms.points[:, 0], rng=0)
        usable = np.flatnonzero(~rows.void)
        weights = np.outer(normals.weights[block], uniforms.weights).ravel()
        law, first = tallied(rows.W.reshape(-1, setup.n)[usable], weights[usable])
        laws.append(law)
        pair_numbers.append(block.start * each + usable[first])

    law, first = tallied(np.concatenate([law.points for law in laws]), np.concatenate([law.weights for law in laws]))
    if not np.isfinite(law.points).all():
        raise InputError(f"a step overflows {setup.rules['W'].format}; give formats with more range.")
    normal, uniform = np.divmod(np.concatenate(pair_numbers)[first], each)
    inputs = float(normals.weights.sum() * uniforms.weights.sum())
    return Moves(law, normals.points[normal], uniforms.points[uniform, 0], inputs)


def count_transitions(setup: Setup, states: Floats, moves: Moves, progress: Progress | None) -> tuple[Floats, Any]:
    """Make every move from every state. Return the states, with any others reached, and each transition's inputs."""
    weights = moves.law.weights
    size = len(states)
    each = max(len(weights), 1) * (1 if setup.plain_membership else _SLOW)
    _check_size("steps from its states", size * each, _MAX_STEPS)
    if not len(weights):
        return states, csr_array((size, size))

    known = keys_of(states)
    parts, unknown = [], []
    for block in _blocks(size, each, progress):
        after = step(setup.walk, setup.machine, states[block, None], moves.normals, moves.uniforms, rng=0).Y
        targets, found = find_keys(known, keys_of(after))
        unknown.append(np.unique(after[~found] + 0.0, axis=0))
        sources = np.repeat(np.arange(len(after)), len(weights))
        counts = coo_array((np.tile(weights, len(after)), (sources, targets.ravel())), shape=(len(after), size))
        parts.append(counts.tocsr())
    if not any(map(len, unknown)):
        return states, csr_array(vstack(parts))

    states = np.unique(np.concatenate([states, *unknown]), axis=0)
    _check_size("states", len(states), _MAX_STATES)
    return count_transitions(setup, states, moves, progress)
