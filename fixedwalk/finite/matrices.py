"""Transition matrices as users give them: arrays, sparse matrices, data frames or files, on named states."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.distances.arrays import Array, as_array, as_distances, as_laws, is_exact
from fixedwalk.files.cells import counts_up
from fixedwalk.files.tables import NumberTable, read_table
from fixedwalk.support.checks import Option, check_count, shown
from fixedwalk.support.errors import InputError

__all__ = ["CheckedChains", "as_chain", "as_chains", "as_floats"]


class _Named(NamedTuple):
    source: str
    values: Array
    labels: tuple[str, ...] | None


class CheckedChains(NamedTuple):
    """A checked pair of chains, all in floats or all in exact rationals."""

    ideal: Array
    #: Its state i is the ideal chain's ``states[i]``.
    perturbed: Array
    states: NDArray[np.intp]
    distances: Array | None
    labels: tuple[str, ...] | None
    #: The most by which a row's sum missed 1 before it was scaled.
    rescaled: float

    def widen(self, laws: Array) -> Array:
        """Turn rows of laws on the perturbed chain's states into laws on the ideal chain's."""
        wide = np.zeros((len(laws), len(self.ideal)), laws.dtype)
        wide[:, self.states] = laws
        return wide


def _without_numbering(table: NumberTable) -> NumberTable:
    """Drop a first row or column that numbers the states. The shape tells it from data."""
    values = table.values
    height, width = values.shape
    if height == width + 1 > 2 and counts_up(top := tuple(f"{x:g}" for x in values[0])):
        return NumberTable(values[1:], top, table.labels and table.labels[1:])
    if width == height + 1 > 2 and counts_up([f"{x:g}" for x in values[:, 0]]):
        return NumberTable(values[:, 1:], table.names and table.names[1:], table.labels)
    return table


def _square(name: str, matrix: Any) -> _Named:
    """Read a square table. Where both its rows and its columns are named, put them in the same order."""
    rows = columns = None
    if isinstance(matrix, str | os.PathLike):
        table = _without_numbering(read_table(matrix, expect="matrix", keep_numbered=True))
        name = os.fspath(matrix)
        matrix = table.values
        rows, columns = table.labels, table.names
    elif hasattr(matrix, "columns"):
        rows, columns = tuple(map(str, matrix.index)), tuple(map(str, matrix.columns))
    values = as_array(name, matrix, 2)
    if values.shape[0] != values.shape[1]:
        raise InputError(
            f"{name} has {values.shape[0]:,} rows of {values.shape[1]:,} numbers; give a square table, "
            "with a row and a column for each state."
        )
    # Rows that are merely numbered, as pandas and R do by default, say less than the columns' names.
    labels = columns if columns and (not rows or counts_up(rows)) else rows
    if not labels or len(set(labels)) != len(values):
        return _Named(name, values, None)
    if rows and columns and set(rows) == set(columns):
        position = {label: index for index, label in enumerate(columns)}
        return _Named(name, values[:, [position[label] for label in rows]], rows)
    return _Named(name, values, labels)


def as_chain(matrix: Any, name: str = "matrix") -> Array:
    """Return a checked, dense transition matrix: exact unless it was given as floats."""
    table = _square(name, matrix)
    return as_laws(table.source, table.values, is_exact(table.values))


def as_floats(matrix: Array) -> Array:
    """Return a checked matrix as floats, in which every possible step is still possible."""
    if matrix.dtype != object:
        return matrix
    return np.where(matrix != 0, np.maximum(matrix.astype(np.float64), 1e-300), 0)


def _by_name(table: _Named, ideal: _Named) -> list[int] | None:
    """Find a table's states among the ideal chain's. Unrelated names, or mere counts, say nothing."""
    if not table.labels or not ideal.labels or set(table.labels).isdisjoint(ideal.labels):
        return None
    if counts_up(table.labels) and counts_up(ideal.labels):
        return None
    position = {label: index for index, label in enumerate(ideal.labels)}
    for label in table.labels:
        if label not in position:
            raise InputError(f"{table.source} has a state {shown(label)} that {ideal.source} lacks; rename it.")
    return [position[label] for label in table.labels]


def _states(states: Any, perturbed: _Named, ideal: _Named) -> NDArray[np.intp]:
    count, total = len(perturbed.values), len(ideal.values)
    if count > total:
        raise InputError(
            f"{perturbed.source} has {count:,} states and {ideal.source} only {total:,}; "
            "give the ideal chain first, and the perturbed one on some or all of its states."
        )
    if states is None:
        states = _by_name(perturbed, ideal)
    if states is None and count < total:
        raise InputError(
            f"{perturbed.source} has {count:,} of the {total:,} states of {ideal.source}; say which with ",
            Option("states"),
            ", or name the states in both tables.",
        )
    if states is None:
        return np.arange(total)
    if isinstance(states, str) or not isinstance(states, Sequence | np.ndarray) or not np.iterable(states):
        raise InputError(Option("states", states), " is not allowed; give a list of indices, counting from 0.")
    chosen = [check_count("states", state, least=0, most=total - 1) for state in states]
    if len(chosen) != count or len(set(chosen)) != count:
        raise InputError(
            Option("states", chosen), f" does not fit {perturbed.source}; give {count:,} different indices."
        )
    return np.array(chosen)


def as_chains(ideal: Any, perturbed: Any, distances: Any, states: Any = None) -> CheckedChains:
    """Check two chains and their distances. Tables that name their states are matched by name."""
    first = _square("ideal", ideal)
    second = first if perturbed is ideal else _square("perturbed", perturbed)
    chosen = _states(states, second, first)
    exact = is_exact(first.values, second.values)
    laws = [as_laws(chain.source, chain.values, exact) for chain in (first, second)]
    rescaled = max(float(abs(chain.values.sum(axis=1) - 1).max()) for chain in (first, second))
    table = None
    if distances is not None:
        named = _square("distances", distances)
        table = as_distances(named.values, len(first.values), exact, named.source)
        if (places := _by_name(named, first)) is not None:
            table = table[np.ix_(np.argsort(places), np.argsort(places))]
    return CheckedChains(laws[0], laws[1], states=chosen, distances=table, labels=first.labels, rescaled=rescaled)
