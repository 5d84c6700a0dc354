"""The ideal ball walk, following a path that the implemented one has taken.

The ideal position is carried as an offset from the implemented one, so its accuracy does not depend on how
far the body is from the origin.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.arithmetic.carriers.compiled import transposed
from fixedwalk.arithmetic.simd.double_word import lane_sum
from fixedwalk.arithmetic.simd.lanes import first, high, sqrt
from fixedwalk.arithmetic.simd.memory import constant, load, padded_row, span, store
from fixedwalk.bodies.contains.fast_filter import INSIDE, UNDECIDED, locate
from fixedwalk.chains.ball.proposals import Proposals, Proposer
from fixedwalk.chains.ball.setup import Setup
from fixedwalk.chains.ball.steering import STEERING, coarsen_tails
from fixedwalk.chains.ball.uncoupled import MOVED
from fixedwalk.samplers.streams import Addresses
from fixedwalk.support.jit import compiled_form, inlined, lean_kernel

__all__ = ["COUPLINGS", "IDEAL_ACCEPTED", "UNSHARED", "Follower", "Guide", "IdealSteps", "run_unrounded"]

COUPLINGS = ("mirror", "synchronous")
#: The kernel knows a coupling by its place in this list.
_KERNEL_COUPLINGS = (*COUPLINGS, STEERING)
_MIRROR, _SYNCHRONOUS, _STEERING = range(len(_KERNEL_COUPLINGS))
#: Flags of what the ideal side did at one step, beside the implemented side's. A proposal is unshared if it was
#: mirrored, or if the offset was too large to steer by.
IDEAL_ACCEPTED, UNSHARED = 4, 8


class Guide(NamedTuple):
    """Some chains' implemented steps: each chain's state before them, and each item's new state and flags."""

    before: Array
    path: Array
    events: NDArray[np.uint8]

    def part(self, start: int, stop: int) -> Guide:
        """Return some consecutive items of one chain."""
        chain, column = divmod(start, len(self.path) // len(self.before))
        before = self.path[start - 1 : start] if column else self.before[chain : chain + 1]
        return Guide(before, self.path[start:stop], self.events[start:stop])

    def held_by(self, carrier: Carrier) -> Guide:
        """Return the same steps in a carrier."""
        return Guide(carrier.array(self.before), carrier.array(self.path), self.events)


class IdealSteps(NamedTuple):
    """The ideal side's steps: each item's flags and squared distance after it, and each chain's last offset."""

    events: NDArray[np.uint8]
    squares: Array
    offsets: Array
    #: How many were too close to call, and were taken in mpmath.
    referred: int


def run_unrounded(carrier: Carrier, kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Run a kernel that rounds nothing as plain Python, at a carrier's precision."""
    with carrier.context(), np.errstate(all="ignore"):
        return kernel.py_func(*arguments)  # type: ignore[attr-defined]


def _root(x: Any) -> Any:
    """Take a square root of any carrier's numbers. NumPy's own does not know gmpy2's."""
    return x**0.5


@compiled_form(_root)
def _compile_root(x: Any) -> Callable[..., Any]:
    return lambda x: sqrt(x)


@inlined
def _ideal_proposal(
    steps: Array, item: int, offsets: Array, chain: int, coupling: int, radius: Array, fuzz: float, v: Array
) -> int:
    """Set v to the ideal proposal less x̂. Return `UNSHARED`, 0, or −1 if that is too close to call."""
    n = v.shape[1]
    ww = wo = oo = constant(radius, 0, 0) * 0.0
    for start in range(0, n, span()):
        w, o = load(steps, item, start), load(offsets, chain, start)
        store(v, 0, start, w if coupling == _MIRROR else w + o)
        ww, wo, oo = ww + w * w, wo + w * o, oo + o * o
    if coupling == _SYNCHRONOUS or first(lane_sum(high(oo))) == 0.0:
        return 0

    squared = constant(radius, 0, 0) * constant(radius, 0, 0)
    to_shared = lane_sum(ww - (wo + wo) + oo)
    # The mirror leaves x̂ + W alone if that lies within r of x. Steering needs ‖s‖² ≤ ½.
    excess = first(to_shared - squared) if coupling == _MIRROR else first(lane_sum(oo + oo - ww))
    if abs(excess) < fuzz * first(squared if coupling == _MIRROR else lane_sum(ww)):
        return -1
    if coupling == _STEERING:
        if not excess <= 0.0:
            return UNSHARED
        # The step from x keeps W's length, and aims at x̂ + W.
        stretch = _root(lane_sum(ww) / to_shared)
        for start in range(0, n, span()):
            w, o = load(steps, item, start), load(offsets, chain, start)
            store(v, 0, start, o + stretch * (w - o))
        return 0

    if excess <= 0.0:
        return 0
    weight = 1.0 - lane_sum(wo + wo) / lane_sum(oo)
    for start in range(0, n, span()):
        store(v, 0, start, load(v, 0, start) + weight * load(offsets, chain, start))
    return UNSHARED


@lean_kernel
def _follow(
    screen: Any,
    coupling: int,
    fuzz: float,
    radius: Array,
    guide: Guide,
    steps: Array,
    item: int,
    v: Array,
    offsets: Array,
    events: NDArray[np.uint8],
    squares: Array,
) -> int:
    """Take the steps from `item` on, and return the first that is too close to call, or the number of items."""
    before, path, implemented = guide
    count = len(path) // len(before)
    chain, column = item // count, item % count
    slack = fuzz * first(constant(radius, 0, 0))
    while item < len(path):
        states, row = (path, item - 1) if column else (before, chain)
        event = _ideal_proposal(steps, item, offsets, chain, coupling, radius, fuzz, v)
        verdict = locate(screen, states, row, v, slack)
        if event < 0 or verdict == UNDECIDED:
            break

        total = high(constant(radius, 0, 0)) * 0.0
        for start in range(0, v.shape[1], span()):
            offset = load(v, 0, start) if verdict == INSIDE else load(offsets, chain, start)
            if implemented[item] & MOVED:
                offset = offset - (load(path, item, start) - load(states, row, start))
            store(offsets, chain, start, offset)
            total = total + high(offset) * high(offset)
        events[item] = event | (IDEAL_ACCEPTED if verdict == INSIDE else 0)
        squares[item] = first(lane_sum(total))

        item, column = item + 1, column + 1
        if column == count:
            chain, column = chain + 1, 0
    return item


class Follower:
    """The ideal side for one thread, under one of `COUPLINGS` or `STEERING`."""

    def __init__(self, setup: Setup, reference: Carrier, coupling: str) -> None:
        self._setup = setup
        self._coupling = coupling
        self.reference = reference
        self.proposer = Proposer(setup, reference, ideal=True)
        self._screen = setup.walk.judge.screen() if reference.compiled else None
        self._radius = reference.array([[setup.walk.radius]])
        self._v = (
            np.empty((1, setup.n), reference.dtype) if self._screen is None else padded_row(setup.n, reference.dtype)
        )

    def _inside(self, state: Array, shift: Array) -> bool:
        return self._setup.walk.judge(state + shift)

    def follow(self, addresses: Addresses, guide: Guide, steps: Array, offsets: Array) -> IdealSteps:
        """Follow a guide from `offsets`, with a row of `steps` as each item's W. All are in the reference."""
        coupling = _KERNEL_COUPLINGS.index(self._coupling)
        items = len(steps)
        offsets = offsets.copy()
        events = np.empty(items, np.uint8)
        squares = np.empty(items, np.float64 if self.reference.compiled else object)
        given = self._radius, guide, steps
        outputs = self._v, offsets, events, squares
        if self._screen is None:
            run_unrounded(self.reference, _follow, self._inside, coupling, 0.0, *given, 0, *outputs)
            return IdealSteps(events, squares, offsets, 0)

        fuzz = 2.0 ** (self._setup.normal.lost_bits - 44)
        item = referred = 0
        while (item := _follow(self._screen, coupling, fuzz, *given, item, *outputs)) < items:
            authority = Follower(self._setup, self._setup.precision.authority(self.reference), self._coupling)
            chain = item * len(offsets) // items
            one = addresses.take(np.array([item]))
            _, step = authority.afresh(one, guide.part(item, item + 1), offsets[chain : chain + 1])
            offsets[chain] = self.reference.array(step.offsets[0])
            events[item], squares[item] = step.events[0], step.squares[0]
            item, referred = item + 1, referred + 1
        return IdealSteps(events, squares, offsets, referred)

    def afresh(self, addresses: Addresses, guide: Guide, offsets: Array) -> tuple[Proposals, IdealSteps]:
        """Draw the ideal proposals, and follow a guide from `offsets`, which may be in any carrier."""
        rows = self.proposer.proposals(addresses)
        if self._coupling == STEERING:
            coarsen_tails(self.proposer, addresses, rows)
        return rows, self.follow(
            addresses, guide.held_by(self.reference), transposed(rows.W), self.reference.array(offsets)
        )
