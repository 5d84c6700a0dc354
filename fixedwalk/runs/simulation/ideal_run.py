"""What the ideal chain does over the run that is asked about: its units, its range, and whether it moves at all.

Each coordinate's unit is its least spread across independent ideal chains at equal steps, from a quarter of the run on.
So a far start does not inflate it, and a chain that shrinks or explodes is held to its narrower phase.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.backends.stepper import Floats
from fixedwalk.distances.confidence import clopper_pearson_lower
from fixedwalk.ir.instructions import STATE
from fixedwalk.runs.precision import GUARD_BITS
from fixedwalk.runs.sides import Reference, Side
from fixedwalk.runs.simulation.observation import Observation, Spread, spread_of
from fixedwalk.runs.simulation.pilot import Pilot

__all__ = ["CARRIERS", "IdealRun", "affordable_steps"]

_MOST_CHAINS, _FEWEST_CHAINS = 256, 32
#: So many steps are taken whatever they cost.
_FEWEST_STEPS = 32
#: Those of a simulated run. The last, which is slow, takes only a few steps of a few chains.
CARRIERS, _WIDEST_CHAINS, _WIDEST_STEPS = (SINGLE, DOUBLE, WideCarrier(192)), 16, 4
#: Over a run 8 times as long, a range this much wider is still growing. Diffusion would give 2.8.
_GROWING = 1.5


def _thrift(side: Side) -> int:
    """Return by how much the fewest chains and steps shrink for a step that takes milliseconds."""
    return 2 if side.cost() > 2**18 else 1


def _chains(side: Side) -> int:
    return int(min(max(2**17 // side.cost(), _FEWEST_CHAINS // _thrift(side)), _MOST_CHAINS))


def affordable_steps(side: Side, horizon: int, work: float) -> int:
    """Return the whole horizon if so much work pays for it, and otherwise what a quarter of the work buys."""
    steps = work / (_chains(side) * side.cost())
    if horizon <= steps:
        return horizon
    fewest = _FEWEST_STEPS // _thrift(side) ** 2
    return min(max(int(steps / 4), fewest), horizon)


def _least_positive(candidates: Sequence[Floats]) -> Floats:
    """Return the least positive candidate for each entry, or 0."""
    stacked = np.array(candidates)
    least = stacked.min(axis=0, initial=np.inf, where=stacked > 0)
    return np.asarray(np.where(least < np.inf, least, 0.0))


def _settled(looks_by_carrier: Sequence[Sequence[Spread]]) -> Floats:
    """Return each entry's least spread, or 0. A wider carrier counts where the narrower ones saw only noise."""
    widths = _least_positive([look.width for look in looks_by_carrier[-1]])
    for looks in reversed(looks_by_carrier[:-1]):
        own = _least_positive([look.width for look in looks])
        lost = np.any([look.width == 0 for look in looks], axis=0)
        # The wider run may be shorter, and have ended before the spread sank into the noise.
        wider = np.where(own > 0, widths, np.minimum(widths, np.max([look.noise for look in looks], axis=0)))
        widths = np.where(lost, _least_positive([own, wider]), own)
    return widths


def _first_positive(*candidates: Floats, otherwise: float) -> Floats:
    """Return each entry's first positive candidate. Entries with none get the least of the others."""
    units = np.select([x > 0 for x in candidates], list(candidates))
    return np.where(units > 0, units, units[units > 0].min() if units.any() else otherwise)


class _Extents(NamedTuple):
    """How widely each coordinate varies in a window of steps: over chains and steps, and over chains alone."""

    range: Floats
    spread: Floats


def _extents(carrier: Carrier, window: Sequence[Array]) -> _Extents:
    with np.errstate(all="ignore"):
        at_equal_steps = [spread_of(carrier, states).width for states in window]
        return _Extents(spread_of(carrier, np.concatenate(window)).width, np.median(at_equal_steps, axis=0))


class IdealRun:
    """The findings of `steps` ideal steps, on some ever wider `sides`. `name` gives what a coordinate is called.

    Attributes
    ----------
    units
        The unit of each coordinate under ``Y``, and with `rows`, of each entry of each recorded row.
    reference_bits
        The accuracy at which the state's own rounding is far below its units.
    first
        The run in float64.
    """

    def __init__(
        self, sides: Sequence[Reference], name: Callable[[int], str], steps: int, *, rows: bool = False
    ) -> None:
        self.name = name
        self._side = sides[0]
        self.steps = steps
        self._runs: list[Observation] = []
        with np.errstate(all="ignore"):
            self._observe(sides, rows=rows)
        self.first = self._runs[0]

        # A coordinate's move is taken from the first run that saw it leave the start.
        moves = [np.where((run.first_moves <= run.steps).any(axis=0), run.mean_move, 0.0) for run in self._runs]
        self.mean_move = np.select([x > 0 for x in moves], moves)

        spreads = self._spreads()
        sizes = self.first.later[0].size
        state_units = _first_positive(spreads.pop(STATE), self.mean_move, sizes, otherwise=1.0)
        self.units = {
            row: _first_positive(widths, self.first.rows[row].size, otherwise=state_units.min())
            for row, widths in spreads.items()
        }
        self.units[STATE] = state_units

        bits_above_units = np.frexp(sizes)[1] - np.frexp(state_units)[1]
        self.reference_bits = int(bits_above_units[sizes > 0].max(initial=0)) + 2 * GUARD_BITS

    def _observe(self, sides: Sequence[Reference], *, rows: bool) -> None:
        """Run in float64, and again on the wider sides for as long as some spread is lost in their noise."""
        first = Observation(self._side, _chains(self._side), self.steps, rows=rows)
        self._runs.append(first)
        if all(look.width.all() for look in [*first.later, *first.rows.values()]):
            return
        sizes = (_FEWEST_CHAINS // _thrift(self._side), self.steps), (_WIDEST_CHAINS, min(self.steps, _WIDEST_STEPS))
        for side, (chains, steps) in zip(sides[1:], sizes, strict=False):
            self._runs.append(Observation(side, chains, steps, rows=rows))
            if all(widths.all() for widths in self._spreads().values()):
                return

    def _spreads(self) -> dict[str, Floats]:
        spreads = {}
        for row in self._runs[0].rows:
            spreads[row] = _settled([[run.rows[row]] for run in self._runs if row in run.rows])
        spreads[STATE] = _settled([run.later for run in self._runs])
        return spreads

    def moved(self) -> NDArray[np.bool_]:
        """Tell which coordinates moved in any chain."""
        return np.asarray(self.mean_move > 0)

    def converges(self) -> NDArray[np.bool_]:
        """Tell which coordinates had a spread that has sunk into the noise, or is still falling fast at the end."""
        looks = self._runs[:2][-1].later[-2:]
        widest = np.max([look.width for run in self._runs for look in run.later], axis=0)
        falling = looks[-1].width <= np.maximum(looks[0].width / 4, np.finfo(float).tiny)
        return np.asarray(falling & (widest > looks[-1].noise) & self.moved())

    def least_share_moved(self, steps: int, confidence: float) -> Floats:
        """Return a lower confidence limit on each coordinate's chance of moving within so many steps."""
        limits = []
        for run in self._runs:
            counts, places = np.unique((run.first_moves <= min(steps, run.steps)).sum(axis=0), return_inverse=True)
            each = 1 - (1 - confidence) / len(self._runs)
            limits.append(np.array([clopper_pearson_lower(k, len(run.first_moves), each) for k in counts])[places])
        return np.asarray(np.max(limits, axis=0))

    def fault(self) -> str | None:
        """Say how the ideal chain itself is broken, if it is."""
        if (loss := self.first.loss) is not None:
            line = self._side.undefined_line(loss.state, loss.chain, range(loss.step, loss.step + 1))
            return f"the ideal chain itself is not finite after step {loss.step + 1:,}: {line}"
        if not self.moved().any():
            line = self._side.undefined_line(approximate(self.first.start), 0, range(min(self.steps, 8)))
            chains = len(self.first.first_moves)
            return f"the ideal chain itself is stuck: none of {chains} runs of {self.steps:,} steps moved, and {line}"
        return None

    def unsettled(self) -> str | None:
        """Name a coordinate whose range still grows, or whose spread still shrinks, at the end of the run."""
        unseen = np.ones(self._side.dimension, bool)
        for run in self._runs[:2]:
            early, late = _extents(run.carrier, run.early), _extents(run.carrier, run.late)
            growing = unseen & (late.range > _GROWING * early.range)
            shrinking = unseen & (early.spread > _GROWING * late.spread)
            when = f"after {self.steps:,} ideal steps"
            if growing.any():
                return f"the range of {self.name(int(growing.argmax()))} is still growing {when}"
            if shrinking.any():
                return f"the spread of {self.name(int(shrinking.argmax()))} is still shrinking {when}"
            # The double-word run has few chains, so it is asked only about what float64 could not see.
            unseen = late.spread == 0
        return None

    def needed_size(self, pilot: Pilot) -> float:
        """Estimate the largest value that matters in any row: the pilot's, grown as the state has grown since."""
        growth = self.first.largest / self.first.pilot_largest if self.first.pilot_largest else 1.0
        return float(min(max(pilot.needed * growth, self.first.largest), math.ldexp(1, 1000)))
