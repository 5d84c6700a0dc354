"""The implemented ball walk on its own."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import transposed
from fixedwalk.arithmetic.simd.lanes import WIDTH, any_of, rarely
from fixedwalk.arithmetic.simd.memory import load, padded_row, span, store
from fixedwalk.arithmetic.simd.operations import Unit
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, OUTSIDE, UNDECIDED, AnyScreen
from fixedwalk.ballwalk.proposals import Proposals, Proposer
from fixedwalk.ballwalk.rows import Y, move
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.starts import Starts
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.engine import Activity, Runner
from fixedwalk.samplers.streams import Addresses
from fixedwalk.support.jit import inlined, lean_kernel

__all__ = ["ACCEPTED", "MOVED", "BallRunner", "Mover"]

#: Flags of what the implemented side did at one step.
ACCEPTED, MOVED = 1, 2
#: Scratch rows for the state x and the proposed y. Kernels take whole vectors, which are quicker to read back.
Points: TypeAlias = tuple[Array, Array]


@inlined
def _checked_move(ar: Unit, screen: Any, x: Array, steps: Array, noise: NDArray[np.uint32], item: int, y: Array) -> int:
    """Do as `move`, but if anything is in doubt count nothing and answer undecided."""
    counted = load(ar.tally, Y, 0)
    verdict = move(ar, screen, x, steps, noise, item, y)
    if rarely(load(ar.tally, len(ar.tally) - 1, 0) != 0) or verdict == UNDECIDED:
        store(ar.tally, Y, 0, counted)
        store(ar.tally, len(ar.tally) - 1, 0, 0)
        return UNDECIDED
    return verdict


@inlined
def _take_point(x: Array, y: Array) -> int:
    """Make y the state, and return the step's flags."""
    changed = False
    for start in range(0, y.shape[1], span()):
        point = load(y, 0, start)
        changed |= any_of(point != load(x, 0, start))
        store(x, 0, start, point)
    return ACCEPTED | MOVED if changed else ACCEPTED


@inlined
def _copy_row(source: Array, row: int, target: Array, place: int) -> None:
    for start in range(0, source.shape[1], span()):
        store(target, place, start, load(source, row, start))


class _BlockSteps(NamedTuple):
    """The steps of a block, with a row or an entry for each item, and where their results go."""

    steps: Array
    noise: NDArray[np.uint32]
    stalled: NDArray[np.bool_]
    #: Each chain has `length` items, the first being step `first`. Every `thin`-th state goes to `draws`.
    first: int
    length: int
    thin: int
    draws: Array
    events: NDArray[np.uint8]


@lean_kernel
def _advance(ar: Unit, screen: Any, states: Array, block: _BlockSteps, item: int, stop: int, points: Points) -> int:
    """Take the steps of the items from `item` to `stop`, and return the first that is undecided, or `stop`."""
    steps, noise, stalled, first, length, thin, draws, events = block
    x, y = points
    while item < stop:
        chain = item // length
        end = min(stop, (chain + 1) * length)
        step = first + item % length
        kept = chain * (len(draws) // len(states)) + step // thin - first // thin
        due = item + thin - 1 - step % thin

        _copy_row(states, chain, x, 0)
        while item < end:
            verdict = OUTSIDE if stalled[item] else _checked_move(ar, screen, x, steps, noise, item, y)
            if verdict == UNDECIDED:
                break
            events[item] = _take_point(x, y) if verdict == INSIDE else 0
            if item == due:
                _copy_row(x, 0, draws, kept)
                kept += 1
                due += thin
            item += 1
        _copy_row(x, 0, states, chain)
        if item < end:
            break
    return item


class Mover:
    """Row Y of the implemented side for one thread: compiled where its screen decides, and otherwise step by step."""

    def __init__(self, proposer: Proposer, screen: AnyScreen | None) -> None:
        carrier, n = proposer.carrier, proposer.setup.n
        self._carrier = carrier
        self._oracle = proposer.setup.new_oracle()
        self._screen = screen if carrier.compiled else None
        self._slow = carrier.interpreter(proposer.roundings)
        self._fast = carrier.unit(proposer.roundings, WIDTH)
        self._slow_points = np.empty((1, n), carrier.dtype), np.empty((1, n), carrier.dtype)
        self._fast_points = padded_row(n, carrier.dtype), padded_row(n, carrier.dtype)

    def advance(
        self, states: Array, rows: Proposals, noise: NDArray[np.uint32], draws: Array, first: int = 0, thin: int = 1
    ) -> NDArray[np.uint8]:
        """Take each chain's steps from step `first` on, and return their flags.

        It changes `states`, gives `draws` those after every `thin`-th step, and adds to the overflows in `rows`.
        """
        items = len(rows.void)
        events = np.empty(items, np.uint8)
        length = items // max(len(states), 1)
        block = _BlockSteps(transposed(rows.W), transposed(noise), rows.void, first, length, thin, draws, events)
        overflows_before = self._oracle.overflows

        item = 0
        while item < items:
            stop = items
            if self._screen is not None:
                item = _advance(self._fast, self._screen, states, block, item, stop, self._fast_points)
                stop = min(item + 1, items)
            if item < stop:
                item = self._carrier.run(
                    _advance, self._slow, self._oracle, states, block, item, stop, self._slow_points
                )

        rows.overflows["membership"] += self._oracle.overflows - overflows_before
        for unit in (self._slow, self._fast):
            rows.overflows["Y"] += int(unit.tally[Y].sum())
            unit.tally[Y] = 0
        return events


class BallRunner(Runner):
    """The implemented ball walk as a `Runner`.

    It tallies ``voids``, which are attempts; ``stalls``, steps at which every attempt was void; and ``stirred``,
    which stays 0 while every proposed step is zero.
    """

    def __init__(self, setup: Setup, carrier: Carrier, seed: int) -> None:
        self._setup = setup
        self._seed = seed
        self.proposer = Proposer(setup, carrier)
        self._mover = Mover(self.proposer, setup.screen(carrier))

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self._setup, self.proposer.carrier, self._seed)

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> Array:
        if not chains[0]:
            # A run's constants are rounded once.
            activity.overflows.update(self._setup.overflows)
        return self._starts.of(chains, activity.overflows)

    def advance(self, block: Block, states: Array, activity: Activity, thin: int, draws: Array) -> Array:
        addresses = block.addresses(self._seed)
        rows = self.proposer.proposals(addresses, only_steps=True)
        # A block has whole chains or part of one, so its draws are contiguous and this is a view.
        self.take(addresses, rows, states, activity, draws.reshape(-1, self._setup.n), block.first, thin)
        return states

    def take(
        self,
        addresses: Addresses,
        rows: Proposals,
        states: Array,
        activity: Activity,
        draws: Array,
        first: int = 0,
        thin: int = 1,
    ) -> NDArray[np.uint8]:
        """Do as `Mover.advance` with the items' proposals, and add what happens to `activity`."""
        events = self._mover.advance(states, rows, self.proposer.words("Y", addresses), draws, first, thin)

        stalls = int(np.count_nonzero(rows.void))
        activity.steps += len(events)
        activity.accepted += int(np.count_nonzero(events & ACCEPTED))
        activity.moves += int(np.count_nonzero(events & MOVED))
        activity.tallies.update(stalls=stalls, voids=int(rows.attempts.sum(dtype=np.int64)) + stalls)
        if not activity.tallies["stirred"]:
            activity.tallies["stirred"] = int(approximate(rows.W[:, :1]).any() or approximate(rows.W).any())
        activity.overflows.update(rows.overflows)
        self._setup.check_overflows(activity.overflows)
        return events
