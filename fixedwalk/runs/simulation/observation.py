"""Watching independent ideal chains in one carrier: how far they spread, how large they get and when they move."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.backends.stepper import Floats
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.precision import GUARD_BITS
from fixedwalk.runs.sides import Activity, Reference
from fixedwalk.runs.simulation.pilot import PILOT_SEED, PILOT_STEPS

__all__ = ["Loss", "Observation", "Spread", "differences", "spread_of"]

#: The most numbers in one stretch of steps.
_ENTRIES = 2**20
#: The looks in each of the windows (T/16, T/8], (T/4, T/2] and (T/2, T] of a run of T steps.
_LOOKS = 8


class Spread(NamedTuple):
    """For each entry: its spread, or 0 if that is lost in the carrier's `noise`; and its median size."""

    width: Floats
    size: Floats
    noise: Floats


class Loss(NamedTuple):
    """A step, counted from 0, that took a chain from a finite `state` to one that is not."""

    chain: int
    step: int
    state: Floats


def differences(carrier: Carrier, a: Array, b: Array) -> Floats:
    """Subtract in a carrier, which keeps the digits that float64 would lose. What is not finite becomes NaN."""
    with np.errstate(all="ignore"):
        found = a - b if carrier is SINGLE else approximate(carrier.compute("sub", a, b))
    finite = np.isfinite(found)
    return found if finite.all() else np.where(finite, found, np.nan)


def _medians(values: Array, ordered: Floats, middles: NDArray[np.intp]) -> Array:
    """Return each column's entry of a given rank, when `ordered` has the values in float64, or NaN for the last."""
    columns = np.arange(values.shape[1])
    if values.dtype == np.float64:
        return np.asarray(np.sort(ordered, axis=0)[middles, columns])
    return np.asarray(values[np.argsort(ordered, axis=0)[middles, columns], columns])


def _standard_deviations(deviations: Floats, counts: NDArray[np.intp]) -> Floats:
    """Take each column's, leaving out NaN. The squares of the deviations themselves might leave float64's range."""
    exponents = np.frexp(np.fmax.reduce(np.abs(deviations), initial=0.0))[1]
    scaled = np.ldexp(deviations, -exponents)
    scaled[np.isnan(scaled)] = 0.0
    means = scaled.sum(axis=0) / counts
    variances = (scaled * scaled).sum(axis=0) / counts - means * means
    return np.asarray(np.ldexp(np.sqrt(variances), exponents))


def spread_of(carrier: Carrier, values: Array) -> Spread:
    """Measure the finite values of each column by the lesser of their standard deviation and half their central 68%.

    Where most values are equal it is the standard deviation. Scaling the values by a power of two scales it exactly.
    """
    rough = approximate(values)
    finite = np.isfinite(rough)
    # NaN sorts last, so the finite values of a sorted column end at `last`.
    rough = np.where(finite, rough, np.nan)
    last = np.maximum(finite.sum(axis=0) - 1, 0)
    columns = np.arange(values.shape[1])
    size = np.nan_to_num(np.sort(np.abs(rough), axis=0)[last // 2, columns])

    deviations = np.sort(differences(carrier, values, _medians(values, rough, last // 2)), axis=0)
    tail = np.rint(0.16 * last).astype(np.intp)
    central = (deviations[last - tail, columns] - deviations[tail, columns]) / 2
    deviation = _standard_deviations(deviations, last + 1)

    noise = np.ldexp(size, GUARD_BITS - carrier.bits)
    width = np.where(central > noise, np.minimum(central, deviation), deviation)
    return Spread(np.where(width > noise, width, 0.0), size, noise)


def _largest_finite(values: Floats) -> float:
    largest = max(values.max(initial=0.0), -values.min(initial=0.0))
    return float(largest if np.isfinite(largest) else np.abs(values[np.isfinite(values)]).max(initial=0.0))


def _window(steps: int, part: int) -> list[int]:
    """Return evenly spaced steps in the later half of the first `steps`/`part`."""
    marks = np.ceil(steps / part * (1 + np.arange(1, _LOOKS + 1) / _LOOKS) / 2)
    return sorted({int(mark) for mark in marks})


def _stretches(looks: list[int], longest: int) -> Iterator[range]:
    """Cut a run into stretches, so that one ends at each look."""
    for first, end in zip([0, *looks], looks, strict=False):
        for start in range(first, end, longest):
            yield range(start, min(start + longest, end))


class Observation:
    """Runs `chains` ideal chains from the start for `steps` steps. The seed is fixed, so results never vary.

    Attributes
    ----------
    later
        The spreads across chains at equal steps, at looks from a quarter of the run on.
    early, late
        The states at looks in (T/16, T/8] and in (T/2, T].
    rows
        If asked for, the spreads of each recorded row at the last step.
    first_moves
        For each (chain, coordinate), the step after which it had left the start, or more than `steps`.
    mean_move
        Each coordinate's mean change in a step.
    largest, pilot_largest
        The largest finite coordinate in the whole run, and in as many steps as the pilot takes.
    start, loss
        The state at which the chains start; and the first step to a state that is not finite, or None.
    """

    def __init__(self, side: Reference, chains: int, steps: int, *, rows: bool) -> None:
        self.carrier = carrier = side.carrier
        self.steps = steps
        self.later: list[Spread] = []
        self.early: list[Array] = []
        self.late: list[Array] = []
        self.first_moves = np.full((chains, side.dimension), steps + 1)
        self.mean_move = np.zeros(side.dimension)
        self.loss: Loss | None = None

        runner, activity = side.runner(PILOT_SEED), Activity()
        states = runner.starts(np.arange(chains), activity)
        self.start = states[0]
        self.largest = self.pilot_largest = float(np.abs(approximate(self.start)).max())
        early, middle, late = _window(steps, 8), _window(steps, 2), _window(steps, 1)
        for span in _stretches(sorted({*early, *middle, *late}), max(_ENTRIES // states.size, 1)):
            before, path = states, np.empty((chains, len(span), side.dimension), carrier.dtype)
            states = runner.advance(Block(range(chains), span.start, len(span)), before, activity, 1, path)
            self._note(span, before, path)
            if span.stop in (*middle, *late):
                self.later.append(spread_of(carrier, states))
            for window, kept in ((early, self.early), (late, self.late)):
                if span.stop in window:
                    kept.append(states)
        recorded = side.rows(path[:, -2] if len(span) > 1 else before, steps - 1) if rows else {}
        self.rows = {row: spread_of(carrier, values) for row, values in recorded.items()}

    def _note(self, span: range, before: Array, path: Array) -> None:
        """Take note of a stretch of (chain, step, coordinate)."""
        previous = np.concatenate([before[:, None], path[:, :-1]], axis=1)
        moves = np.abs(differences(self.carrier, path, previous))
        totals = moves.sum(axis=(0, 1))
        if np.isnan(totals).any():
            totals = np.nansum(moves, axis=(0, 1))
        self.mean_move += totals / (len(path) * self.steps)
        self._note_first_moves(span, path)

        states = approximate(path)
        in_pilot = max(PILOT_STEPS - span.start, 0)
        self.largest = max(self.largest, _largest_finite(states))
        self.pilot_largest = max(self.pilot_largest, _largest_finite(states[:, :in_pilot]))
        if self.loss is None and not (finite := np.isfinite(states)).all():
            column, chain = np.argwhere(~finite.all(axis=2).T)[0].tolist()
            self.loss = Loss(chain, span[column], approximate(previous[chain, column]))

    def _note_first_moves(self, span: range, path: Array) -> None:
        """Look at the chains that still have a coordinate at the start."""
        waiting = np.flatnonzero((self.first_moves > self.steps).any(axis=1))
        if not len(waiting):
            return
        noise = np.ldexp(np.abs(approximate(self.start)), GUARD_BITS - self.carrier.bits)
        away = np.abs(differences(self.carrier, path[waiting], self.start)) > noise
        leaving = np.where(away.any(axis=1), span.start + away.argmax(axis=1) + 1, self.steps + 1)
        self.first_moves[waiting] = np.minimum(self.first_moves[waiting], leaving)
