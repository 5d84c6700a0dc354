"""The quantities whose averages are compared, with their centres, points and scales from an ideal pilot run."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.questions.bias.columns import Columns
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.scales import NOTHING, find_scales
from fixedwalk.questions.kinds.base import Units
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.jit import lean_kernel

__all__ = ["MEAN", "SHARES", "SQUARE", "STATISTICS", "Quantities", "Standard"]

#: Each column has five statistics: itself, its squared deviation, and whether it is at most each of three points.
MEAN, SQUARE, STATISTICS = 0, 1, 5
SHARES = (0.05, 0.5, 0.95)
_NAMES = ("mean of {}", "variance of {}", *(f"{{}} below {share:.0%} point" for share in SHARES))

#: A value that holds this share of the draws is an atom. A point keeps this far from one, in standard deviations.
_ATOM, _CLEARANCE = 0.01, 1 / 32
#: A mean's scale is at most so many times its spread across runs, however far they all drift together.
_MOST_DRIFT = 2


class Standard(NamedTuple):
    """For each column, its ideal centre and scale, and its three points as (point, column) in those units."""

    centres: Floats
    scales: Floats
    points: Floats


@lean_kernel
def _add_statistics(values: Floats, standard: Standard, sums: Floats) -> None:
    """Add those of (chain, draw, column) to (chain, statistic, column)."""
    centres, scales, points = standard
    for chain in range(values.shape[0]):
        for draw in range(values.shape[1]):
            for column in range(values.shape[2]):
                z = (values[chain, draw, column] - centres[column]) / scales[column]
                sums[chain, 0, column] += z
                sums[chain, 1, column] += z * z
                sums[chain, 2, column] += z <= points[0, column]
                sums[chain, 3, column] += z <= points[1, column]
                sums[chain, 4, column] += z <= points[2, column]


def _points(standardised: Floats) -> Floats:
    """Return each column's points, moved half way to the next value.

    A machine holds an atom such as 0.1 only roughly, and that alone must not carry it across a point.
    """
    ordered = np.sort(standardised, axis=0)
    noise = 2.0**-20
    points = []
    for share in SHARES:
        point = ordered[int(share * (len(ordered) - 1))]
        gaps = ordered - point
        above = gaps.min(axis=0, initial=np.inf, where=gaps > noise)
        shift = np.where(above < np.inf, above / 2, 1.0)
        atom = (np.abs(gaps) <= noise).sum(axis=0) > max(_ATOM * len(ordered), 1)
        points.append(point + np.where(atom, np.maximum(shift, _CLEARANCE), shift))
    return np.array(points)


class Quantities:
    """The statistics that are judged: each column's mean, a varying coordinate's spread, and a random one's points.

    Parameters
    ----------
    states, values
        The ideal pilot's states as (chain, draw, coordinate), and their columns, which are finite.

    Attributes
    ----------
    statistic, column, name, deviation
        For each quantity, what it is, and its ideal standard deviation in the units of `standard`.
    found
        What the pilot showed of each column.
    constant
        Whether each column is constant on the ideal side. Its scale is then the size of its value.
    """

    def __init__(self, columns: Columns, states: Floats, values: Floats, units: Units) -> None:
        self.columns = columns
        self.found = found = find_scales(columns, states, values, units)
        self.constant = found.constant

        standardised = (values.reshape(-1, values.shape[2]) - found.centres) / found.scales
        self.standard = Standard(found.centres, found.scales, _points(standardised))
        self._choose(standardised, found.random, found.across_runs / found.scales)
        self.name = self._names()

    def _choose(self, standardised: Floats, random: NDArray[np.bool_], across_runs: Floats) -> None:
        below = (standardised[:, None] <= self.standard.points).mean(axis=0)
        deviations = np.vstack([np.ones_like(below[0]), (standardised**2).std(axis=0), np.sqrt(below * (1 - below))])
        # A fair sign has a constant square, and nothing lies above the greatest value. Both are 1 in size.
        deviations[deviations < 2.0**-20] = 1.0
        deviations[MEAN, random] = np.minimum(_MOST_DRIFT * across_runs[random], 1.0)

        judged = np.tile(random, (STATISTICS, 1))
        judged[SQUARE] = ~self.constant
        judged[:, self.columns.coordinates :] = False
        judged[MEAN] = True
        self.column, self.statistic = np.nonzero(judged.T)
        self.deviation = deviations[self.statistic, self.column]

    def _names(self) -> list[str]:
        names, coordinates = self.columns.names, self.columns.coordinates
        own = set(names[coordinates:])
        given = []
        for statistic, column in zip(self.statistic.tolist(), self.column.tolist(), strict=True):
            name = names[column]
            # A mean goes by its column's name, unless it is a coordinate's and a function has that name too.
            plain = statistic == MEAN and (column >= coordinates or name not in own)
            given.append(name if plain else _NAMES[statistic].format(name))

        repeated, count = Counter(given).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} quantities are called {shown(repeated)}; give yours another name.")
        return given

    def with_rare_events(self, implemented: Floats, ideal: Floats, steps: int) -> Quantities:
        """Give a scale to each column that never varied in the pilot, and has in these runs' averages.

        It is the spread that the ideal runs show. Where only the machine's have jumped, it is that of one such jump
        among all the ideal draws.
        """
        unvaried, only_jumps = self.found.unvaried, self.found.only_jumps
        if not unvaried.any():
            return self
        with np.errstate(all="ignore"):
            spreads = np.sqrt(ideal[:, SQUARE].mean(axis=0))
            jumps = implemented[:, SQUARE].sum(axis=0) / np.abs(implemented[:, MEAN]).sum(axis=0)
        seen = unvaried & (spreads > np.where(only_jumps, 0.0, NOTHING))
        jumped = unvaried & only_jumps & np.isfinite(jumps) & (jumps > 0)
        deviations = np.where(seen, spreads, jumps / np.sqrt(len(ideal) * steps))

        rescaled = copy.copy(self)
        rescaled.constant = self.constant & ~(seen | jumped)
        rescaled.deviation = np.where((seen | jumped)[self.column], deviations[self.column], self.deviation)
        return rescaled

    def keep_means(self, names: Collection[str]) -> None:
        """Judge only the means of some columns."""
        if unknown := [name for name in names if name not in self.columns.names]:
            raise InputError(
                Option("against"), f" names {shown(unknown[0])}, which is none of {shown(self.columns.names)}."
            )
        kept = (self.statistic == MEAN) & np.isin(self.columns.names, list(names))[self.column]
        self.column, self.statistic, self.deviation = self.column[kept], self.statistic[kept], self.deviation[kept]
        self.name = self._names()

    def for_draws(self, to_user: Callable[[Floats], NDArray[Any]]) -> Quantities:
        """Return the same quantities for another chain, given the map from its states to its draws."""
        other = copy.copy(self)
        other.columns = copy.copy(self.columns)
        other.columns.to_user = to_user
        return other

    def with_derived(self, averages: Floats) -> Floats:
        """Return all the averages of one side, with the derived columns taken at that side's own means."""
        if (derived := self.columns.derived) is None:
            return averages
        given, (centres, scales, _) = self.columns.of_functions, self.standard
        own = slice(given.stop, None)
        values = derived.of_runs(centres[given] + scales[given] * averages[:, MEAN, given])
        averages = averages.copy()
        averages[:, MEAN, own] = (values - centres[own]) / scales[own]
        return averages

    def no_sums(self, runs: int) -> Floats:
        """Return zeros, as (run, statistic, column)."""
        return np.zeros((runs, STATISTICS, len(self.columns.names)))

    def __len__(self) -> int:
        return len(self.name)

    def add(self, states: Floats, sums: Floats) -> None:
        """Add the statistics of states, (chain, draw, coordinate), to sums of (chain, statistic, column)."""
        _add_statistics(self.columns.of(states), self.standard, sums)

    def judged(self, averages: Floats, some: slice = slice(None)) -> Floats:
        """Pick some quantities from averages of (run, statistic, column), in units of their deviations."""
        return np.asarray(averages[:, self.statistic[some], self.column[some]] / self.deviation[some])

    def marks(self) -> Floats:
        """Return, in the user's units, each spread's centre and each point. A mean has NaN."""
        centres, scales, points = self.standard
        marks = np.vstack([np.full_like(centres, np.nan), centres, centres + scales * points])
        return np.asarray(marks[self.statistic, self.column])

    def in_users_units(self) -> tuple[Floats, Floats]:
        """Return what each quantity's figures in `standard` are multiplied by, and what is then added."""
        scales, centres = self.standard.scales[self.column], self.standard.centres[self.column]
        is_mean: NDArray[np.bool_] = self.statistic == MEAN
        with np.errstate(over="ignore"):
            factors = np.select([is_mean, self.statistic == SQUARE], [scales, scales**2], 1.0)
        return factors, np.where(is_mean, centres, 0.0)
