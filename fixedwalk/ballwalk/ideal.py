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
from fixedwalk.arithmetic.simd.lanes import Vector, first, high, sqrt
from fixedwalk.arithmetic.simd.memory import constant, load, padded_row, span, store
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, UNDECIDED, locate
from fixedwalk.ballwalk.proposals import Proposals, Proposer
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.steering import STEERING, coarsen_tails
from fixedwalk.ballwalk.uncoupled import MOVED
from fixedwalk.samplers.streams import Addresses
from fixedwalk.support.jit import compiled_form, inlined, lean_kernel

__all__ = ["COUPLINGS", "IDEAL_ACCEPTED", "UNSHARED", "Follower", "IdealSteps", "ImplementedSteps", "run_unrounded"]

COUPLINGS = ("mirror", "synchronous")
#: The kernel knows a coupling by its place in this list.
_KERNEL_COUPLINGS = (*COUPLINGS, STEERING)
_MIRROR, _SYNCHRONOUS, _STEERING = range(len(_KERNEL_COUPLINGS))
#: Flags of what the ideal side did at one step, beside the implemented side's. A proposal is unshared if it was
#: mirrored, or if the offset was too large to steer by.
IDEAL_ACCEPTED, UNSHARED = 4, 8
#: Stands for the flags of a proposal that is too close to call.
_TOO_CLOSE = -1


class ImplementedSteps(NamedTuple):
    """Some chains' implemented steps: each chain's state before them, and each item's new state and flags."""

    before: Array
    path: Array
    events: NDArray[np.uint8]

    def part(self, start: int, stop: int) -> ImplementedSteps:
        """Return some consecutive items of one chain."""
        chain, column = divmod(start, len(self.path) // len(self.before))
        before = self.path[start - 1 : start] if column else self.before[chain : chain + 1]
        return ImplementedSteps(before, self.path[start:stop], self.events[start:stop])

    def held_by(self, carrier: Carrier) -> ImplementedSteps:
        """Return the same steps in a carrier."""
        return ImplementedSteps(carrier.array(self.before), carrier.array(self.path), self.events)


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


class _Rule(NamedTuple):
    """How the ideal side follows."""

    #: A place in `_KERNEL_COUPLINGS`.
    coupling: int
    radius: Array
    #: A decision is too close to call if a relative error of this size could change it.
    fuzz: float


class _Products(NamedTuple):
    """The products of the step W and the offset o from x̂ to x. Each is still spread over the lanes."""

    ww: Vector
    wo: Vector
    oo: Vector


@inlined
def _mirror(products: _Products, offsets: Array, chain: int, radius: Vector, fuzz: float, v: Array) -> int:
    """Leave x̂ + W alone if that lies within r of x, and otherwise reflect it between x̂ and x."""
    ww, wo, oo = products
    squared = radius * radius
    excess = first(lane_sum(ww - (wo + wo) + oo) - squared)
    if abs(excess) < fuzz * first(squared):
        return _TOO_CLOSE
    if excess <= 0.0:
        return 0
    weight = 1.0 - lane_sum(wo + wo) / lane_sum(oo)
    for start in range(0, v.shape[1], span()):
        store(v, 0, start, load(v, 0, start) + weight * load(offsets, chain, start))
    return UNSHARED


@inlined
def _steer(products: _Products, steps: Array, item: int, offsets: Array, chain: int, fuzz: float, v: Array) -> int:
    """Step from x by W's length, towards x̂ + W. That needs ‖o‖² ≤ ‖W‖²/2."""
    ww, wo, oo = products
    excess = first(lane_sum(oo + oo - ww))
    if abs(excess) < fuzz * first(lane_sum(ww)):
        return _TOO_CLOSE
    if not excess <= 0.0:
        return UNSHARED
    stretch = _root(lane_sum(ww) / lane_sum(ww - (wo + wo) + oo))
    for start in range(0, v.shape[1], span()):
        w, o = load(steps, item, start), load(offsets, chain, start)
        store(v, 0, start, o + stretch * (w - o))
    return 0


@inlined
def _ideal_proposal(rule: _Rule, steps: Array, item: int, offsets: Array, chain: int, v: Array) -> int:
    """Set v to the ideal proposal less x̂. Return `UNSHARED`, 0, or `_TOO_CLOSE`."""
    radius = constant(rule.radius, 0, 0)
    ww = wo = oo = radius * 0.0
    for start in range(0, v.shape[1], span()):
        w, o = load(steps, item, start), load(offsets, chain, start)
        store(v, 0, start, w if rule.coupling == _MIRROR else w + o)
        ww, wo, oo = ww + w * w, wo + w * o, oo + o * o

    if rule.coupling == _SYNCHRONOUS or first(lane_sum(high(oo))) == 0.0:
        return 0
    if rule.coupling == _MIRROR:
        return _mirror(_Products(ww, wo, oo), offsets, chain, radius, rule.fuzz, v)
    return _steer(_Products(ww, wo, oo), steps, item, offsets, chain, rule.fuzz, v)


@lean_kernel
def _follow(
    screen: Any, rule: _Rule, taken: ImplementedSteps, steps: Array, item: int, stop: int, v: Array, out: IdealSteps
) -> int:
    """Take the steps of the items from `item` to `stop`, and return the first that is too close to call, or `stop`."""
    before, path, implemented = taken
    offsets = out.offsets
    count = len(path) // len(before)
    chain, column = item // count, item % count
    slack = rule.fuzz * first(constant(rule.radius, 0, 0))
    while item < stop:
        states, row = (path, item - 1) if column else (before, chain)
        event = _ideal_proposal(rule, steps, item, offsets, chain, v)
        verdict = locate(screen, states, row, v, slack)
        if event == _TOO_CLOSE or verdict == UNDECIDED:
            break

        total = high(constant(rule.radius, 0, 0)) * 0.0
        for start in range(0, v.shape[1], span()):
            offset = load(v, 0, start) if verdict == INSIDE else load(offsets, chain, start)
            if implemented[item] & MOVED:
                offset = offset - (load(path, item, start) - load(states, row, start))
            store(offsets, chain, start, offset)
            total = total + high(offset) * high(offset)
        out.events[item] = event | (IDEAL_ACCEPTED if verdict == INSIDE else 0)
        out.squares[item] = first(lane_sum(total))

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
        self._screen = setup.walk.body.oracle.screen() if reference.compiled else None
        self._radius = reference.array([[setup.walk.radius]])
        # A user's function may leave most points undecided, so its close calls go to the function and not to mpmath.
        refers = reference.compiled and setup.walk.body.shape is not None
        self._fuzz = 2.0 ** (setup.normal.lost_bits - 44) if refers else 0.0
        self._slow_v = np.empty((1, setup.n), reference.dtype)
        self._fast_v = padded_row(setup.n, reference.dtype)

    def _inside(self, state: Array, shift: Array) -> bool:
        return self._setup.walk.body.oracle(state + shift)

    def follow(self, addresses: Addresses, taken: ImplementedSteps, steps: Array, offsets: Array) -> IdealSteps:
        """Follow the steps `taken` from `offsets`, with a row of `steps` as each W. All are in the reference."""
        rule = _Rule(_KERNEL_COUPLINGS.index(self._coupling), self._radius, self._fuzz)
        items = len(steps)
        squares = np.empty(items, np.float64 if self.reference.compiled else object)
        out = IdealSteps(np.empty(items, np.uint8), squares, offsets.copy(), 0)

        def in_python(item: int, stop: int) -> None:
            run_unrounded(self.reference, _follow, self._inside, rule, taken, steps, item, stop, self._slow_v, out)

        if self._screen is None:
            in_python(0, items)
            return out
        item = referred = 0
        while (item := _follow(self._screen, rule, taken, steps, item, items, self._fast_v, out)) < items:
            if self._fuzz:
                self._refer(addresses, taken, item, out)
                referred += 1
            else:
                in_python(item, item + 1)
            item += 1
        return out._replace(referred=referred)

    def _refer(self, addresses: Addresses, taken: ImplementedSteps, item: int, out: IdealSteps) -> None:
        """Take one item's step in mpmath."""
        authority = Follower(self._setup, self._setup.precision.authority(self.reference), self._coupling)
        chain = item * len(out.offsets) // len(out.events)
        one = addresses.take(np.array([item]))
        _, step = authority.afresh(one, taken.part(item, item + 1), out.offsets[chain : chain + 1])
        out.offsets[chain] = self.reference.array(step.offsets[0])
        out.events[item] = step.events[0]
        out.squares[item] = step.squares[0]

    def afresh(
        self, addresses: Addresses, taken: ImplementedSteps, offsets: Array, *, only_steps: bool = False
    ) -> tuple[Proposals, IdealSteps]:
        """Draw the ideal proposals, and follow the implemented steps from `offsets`, which may be in any carrier."""
        rows = self.proposer.proposals(addresses, only_steps=only_steps and self._coupling != STEERING)
        if self._coupling == STEERING:
            coarsen_tails(self.proposer, addresses, rows)
        return rows, self.follow(
            addresses, taken.held_by(self.reference), transposed(rows.W), self.reference.array(offsets)
        )
