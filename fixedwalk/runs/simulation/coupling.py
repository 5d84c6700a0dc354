"""A user's chain taking a block of steps, alone or on both sides, and the distances between the sides."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import FixedFormat
from fixedwalk.backends.stepper import Floats, Stepper, Stretch, padded_to
from fixedwalk.ir.instructions import STATE
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.engine import (
    Activity,
    CoupledSteps,
    Coupler,
    Drawn,
    PairStates,
    Retakes,
    SideRecord,
    StepRecord,
)
from fixedwalk.runs.precision import square_roots
from fixedwalk.runs.simulation.binding import Binding
from fixedwalk.runs.simulation.partings import known_causes, partings, side_record
from fixedwalk.runs.simulation.runner import ChainRunner
from fixedwalk.runs.simulation.step import SingleSteps

__all__ = ["ChainCoupler", "ChainSteps"]

#: A sum of squares below this may have lost terms to underflow.
_LEAST_SQUARE = 2.0**-900


def _lengths(gaps: Array) -> NDArray[Any]:
    """Return Euclidean lengths along the last axis, even where their squares leave float64's range."""
    if gaps.dtype == object:
        return square_roots((gaps * gaps).sum(axis=-1))
    squares = np.einsum("...i,...i", gaps, gaps)
    lengths = square_roots(squares)
    if squares.size and squares.min() >= _LEAST_SQUARE and squares.max() < np.inf:
        return lengths
    extreme = (squares < _LEAST_SQUARE) | (squares == np.inf)
    # Most such sums are exactly zero, and need no second look.
    if extreme.any() and (theirs := gaps[extreme]).any():
        lengths[extreme] = np.hypot.reduce(theirs, axis=-1, initial=0.0)
    return lengths


def _in_units(gaps: Array, units: Floats) -> Array:
    """Divide along the last axis. NumPy is slow over a short one, so each chain's steps are first joined with it."""
    repeats = math.prod(gaps.shape[1:-1])
    return (gaps.reshape(len(gaps), -1) / np.tile(units, repeats)).reshape(gaps.shape)


def _distances(carrier: Carrier, ideal: Array, implemented: Array, units: Floats | None) -> NDArray[Any]:
    """Return Euclidean distances along the last axis, in any `units`.

    Equal infinities, or two NaNs, are no distance apart.
    """
    with np.errstate(all="ignore"):
        if carrier is SINGLE:
            gaps = ideal - implemented
        else:
            gaps = carrier.compute("sub", ideal, carrier.array(implemented))
            gaps = approximate(gaps) if carrier.compiled else gaps
        if units is not None:
            gaps = _in_units(gaps, units)
        if carrier.compiled and np.isfinite(lengths := _lengths(gaps)).all():
            return lengths

        a, b = approximate(ideal), approximate(implemented)
        special = ~np.isfinite(approximate(gaps))
        gaps = np.where(special, 0.0, gaps)
        apart = (special & (a != b) & ~(np.isnan(a) & np.isnan(b))).any(axis=-1)
        return np.where(apart, np.inf, _lengths(gaps))


class ChainCoupler(Coupler):
    """A user's chain as a `Coupler`. With `own`, the ideal side runs the chain's own coupling."""

    runner: ChainRunner

    def __init__(
        self, binding: Binding, units: Mapping[str, Floats], seed: int, carrier: Carrier, reference: Carrier, own: bool
    ) -> None:
        self.units = units
        self.binding = binding
        self.reference = reference
        self.own = own
        self.causes = known_causes(binding.pilot.program, own)
        self.seed = seed
        self.runner = binding.runner(carrier, seed)
        pilot = binding.pilot
        self._ideal = Stepper(pilot.coupling if own and pilot.coupling else pilot.program, reference, binding.samplers)

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> PairStates:
        # The ideal side begins where the user said, so the error of rounding the start counts.
        ideal = self._ideal.starts(self.binding.pilot.start, len(chains), Counter())
        return PairStates(self.runner.starts(chains, activity), ideal)

    def beside(self, states: Array) -> PairStates:
        return PairStates(states, self.reference.array(states))

    def advance(self, block: Block, before: PairStates, activity: Activity) -> ChainSteps:
        rows = block.count == 1
        implemented = self.runner.take(block, before.implemented, activity, events=True, rows=rows)
        guide = None
        if self.own:
            guide = self.reference.array(np.concatenate([before.implemented[:, None], implemented.kept[:, :-1]], 1))
        timing = self.seed, block.numbers, block.first, block.count
        ideal = self._ideal.advance(*timing, before.ideal, guide=guide, events=True, rows=rows)
        return ChainSteps(self, block, before, implemented, ideal)

    def _retake(self, stepper: Stepper, steps: Retakes, before: Array, guide: Array | None = None) -> list[SideRecord]:
        states = stepper.carrier.array(before)
        stretch = stepper.advance(
            self.seed, steps.chains, 0, 1, states, guide=guide, events=True, rows=True, offsets=steps.steps
        )
        return [side_record(stretch, chain, 0) for chain in range(len(states))]

    def retake_implemented(self, steps: Retakes) -> list[SideRecord]:
        return self._retake(self.runner.stepper, steps, steps.before.implemented)

    def retake_ideal(self, steps: Retakes) -> list[SideRecord]:
        guide = self.reference.array(steps.before.implemented)[:, None] if self.own else None
        return self._retake(self._ideal, steps, steps.before.ideal, guide)


class ChainSteps(CoupledSteps):
    """A block of a user's chain as `CoupledSteps`."""

    def __init__(
        self, coupler: ChainCoupler, block: Block, before: PairStates, implemented: Stretch, ideal: Stretch
    ) -> None:
        self._binding = coupler.binding
        self._reference = coupler.reference
        self._units = coupler.units
        self._seed = coupler.seed
        self._block = block
        self._before = before
        self._implemented = implemented
        self._ideal = ideal
        self.after = PairStates(implemented.last, ideal.last)
        self.distances = _distances(self._reference, ideal.kept, implemented.kept, self._units.get(STATE))
        if not (finite := np.isfinite(approximate(implemented.kept))).all():
            # Two chains that are both lost are not close.
            self.distances[~finite.all(axis=2)] = np.inf
        self.partings = partings(implemented, ideal)

    @cached_property
    def _rows(self) -> dict[str, tuple[Array, Array]]:
        """Each row as (ideal, implemented). An entry that just one side recorded is NaN on the other."""
        names = [name for name in self._implemented.rows | self._ideal.rows if name != STATE]
        rows = {}
        for row in [*names, STATE]:
            ideal = self._ideal.rows.get(row, self._ideal.last[:, :0])
            implemented = self._implemented.rows.get(row, self._implemented.last[:, :0])
            width = max(ideal.shape[1], implemented.shape[1])
            rows[row] = (
                padded_to(width, ideal, self._ideal.carrier),
                padded_to(width, implemented, self._implemented.carrier),
            )
        return rows

    def _errors(self, row: str, units: Floats | None) -> NDArray[Any]:
        """Return a row's errors. In fixed point, the outer half of the range stands for infinity."""
        ideal, implemented = self._rows[row]
        if units is not None and len(units) != ideal.shape[1]:
            units = np.pad(units, (0, ideal.shape[1]), constant_values=units.min())[: ideal.shape[1]]
        format, rough = self._binding.format_of(row), approximate(ideal)
        if isinstance(format, FixedFormat) and np.isinf(rough).any():
            outer = approximate(implemented) * np.sign(rough) >= math.ldexp(0.5, min(format.top_exponent, 1023))
            ideal = np.where(np.isinf(rough) & outer, self._reference.array(implemented), ideal)
        errors = _distances(self._reference, ideal, implemented, units)
        if row != STATE and not self._binding.pilot.program.straight:
            errors[~(self._ideal.reached(row) | self._implemented.reached(row))] = np.nan
        return errors

    def errors(self) -> dict[str, NDArray[Any]]:
        return {row: self._errors(row, None) for row in self._rows}

    def errors_in_units(self) -> dict[str, NDArray[Any]]:
        return {row: self._errors(row, self._units[row]) for row in self._rows if row in self._units}

    def rows(self) -> dict[str, tuple[Array, Array]]:
        return {"x": (self._before.ideal, self._before.implemented), **self._rows}

    def dump_entries(self) -> dict[str, Array | Drawn]:
        steps = SingleSteps(self._binding, self._implemented.carrier)
        return steps.dump_entries(self._seed, self._block, self._before.implemented)

    def record(self, item: int) -> StepRecord:
        chain, step = divmod(item, self._block.count)
        before = self._before
        if step:
            before = PairStates(self._implemented.kept[:, step - 1], self._ideal.kept[:, step - 1])
        own = PairStates(before.implemented[[chain]], before.ideal[[chain]])
        implemented, ideal = side_record(self._implemented, chain, step), side_record(self._ideal, chain, step)
        return StepRecord(own, implemented, ideal)
