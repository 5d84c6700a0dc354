"""Both sides of the ball walk taking a block of steps, and what became of them."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import transposed
from fixedwalk.arithmetic.simd.double_word import lane_sum
from fixedwalk.arithmetic.simd.lanes import first, high
from fixedwalk.arithmetic.simd.memory import aligned_empty, load, span, store
from fixedwalk.ballwalk.ideal import IDEAL_ACCEPTED, UNSHARED, Follower, IdealSteps, ImplementedSteps, run_unrounded
from fixedwalk.ballwalk.proposals import Proposals
from fixedwalk.ballwalk.rows import SITES
from fixedwalk.ballwalk.setup import ROWS, Setup
from fixedwalk.ballwalk.steering import STEERING, turn_entropies
from fixedwalk.ballwalk.uncoupled import ACCEPTED, MOVED, BallRunner
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.engine import (
    REFERRED,
    Activity,
    CoupledSteps,
    Coupler,
    PairStates,
    Partings,
    Retakes,
    SideRecord,
    StepRecord,
    Stored,
)
from fixedwalk.runs.precision import square_roots
from fixedwalk.samplers.streams import Addresses
from fixedwalk.support.jit import lean_kernel

__all__ = ["BallCoupler", "BallSteps"]

_CAUSES = ("void", "mirror", "verdict")
#: Steering has no mirror, and gives up on an offset that is large beside the step.
_STEERED_CAUSES = ("void", "offset", "verdict")


def _cause(flags: int) -> int:
    """Return the index of the cause of parting that both sides' flags show, or −1."""
    if flags & UNSHARED:
        return _CAUSES.index("mirror")
    return -1 if bool(flags & ACCEPTED) == bool(flags & IDEAL_ACCEPTED) else _CAUSES.index("verdict")


_CAUSE_OF = np.array([_cause(flags) for flags in range(2 * UNSHARED)], np.int16)


@lean_kernel
def _squared_errors(implemented: Array, ideal: Array, by_rows: bool, out: Array) -> None:
    """Sum the squared differences of each column, or of each row."""
    for outer in range(0, out.shape[1], 1 if by_rows else span()):
        total = high(0.0)
        for inner in range(0, ideal.shape[1], span()) if by_rows else range(len(ideal)):
            row, start = (outer, inner) if by_rows else (inner, outer)
            error = high(load(ideal, row, start) - load(implemented, row, start))
            total = total + error * error
        if by_rows:
            out[0, outer] = first(lane_sum(total))
        else:
            store(out, 0, outer, total)


def _side_record(proposals: Proposals, item: int, state: Array, event: Any) -> SideRecord:
    """Copy one side's rows at an item, as far as they were kept. The ideal side's Y is its offset."""
    rows = {name: row[:, item].copy() for name in ROWS[:-1] if len(row := getattr(proposals, name))}
    voids = int(proposals.attempts[item]) + int(proposals.void[item])
    return SideRecord({**rows, "Y": state.flatten()}, {"void attempts": voids, "move": int(event)})


class BallCoupler(Coupler):
    """The implemented side takes its path first, and the ideal side follows it."""

    runner: BallRunner

    def __init__(self, setup: Setup, seed: int, carrier: Carrier, reference: Carrier, coupling: str) -> None:
        self.setup = setup
        self.seed = seed
        self.steered = coupling == STEERING
        self.causes = _STEERED_CAUSES if self.steered else _CAUSES
        self.runner = BallRunner(setup, carrier, seed)
        self.follower = Follower(setup, reference, coupling)

    def beside(self, states: Array) -> PairStates:
        return PairStates(states, np.full(states.shape, self.follower.reference.array(0.0)))

    def advance(self, block: Block, before: PairStates, activity: Activity) -> BallSteps:
        states = before.implemented.copy()
        path = aligned_empty((len(states) * block.count, self.setup.n), states.dtype)
        addresses = block.addresses(self.seed)
        # Only single steps have their rows' errors measured.
        only_steps = block.count > 1
        implemented = self.runner.proposer.proposals(addresses, only_steps=only_steps)
        events = self.runner.take(addresses, implemented, states, activity, path)
        taken = ImplementedSteps(before.implemented, path, events)
        ideal, followed = self.follower.afresh(addresses, taken, before.ideal, only_steps=only_steps)
        activity.tallies[REFERRED] += followed.referred
        return BallSteps(
            self, block, before, PairStates(states, followed.offsets), (implemented, taken), (ideal, followed)
        )

    def retake_implemented(self, steps: Retakes) -> list[SideRecord]:
        addresses = Addresses.of(self.seed, steps.chains, steps.steps)
        states = self.runner.proposer.carrier.array(steps.before.implemented)
        rows = self.runner.proposer.proposals(addresses)
        events = self.runner.take(addresses, rows, states, Activity(), np.empty_like(states))
        return [_side_record(rows, item, states[item], event) for item, event in enumerate(events)]

    def retake_ideal(self, steps: Retakes) -> list[SideRecord]:
        addresses = Addresses.of(self.seed, steps.chains, steps.steps)
        taken = ImplementedSteps(steps.before.implemented, steps.after, np.full(len(addresses), MOVED, np.uint8))
        rows, followed = self.follower.afresh(addresses, taken, steps.before.ideal)
        return [_side_record(rows, item, followed.offsets[item], event) for item, event in enumerate(followed.events)]


class BallSteps(CoupledSteps):
    """A block that both sides have taken. Each side comes as its proposals and its steps."""

    def __init__(
        self,
        coupler: BallCoupler,
        block: Block,
        before: PairStates,
        after: PairStates,
        implemented: tuple[Proposals, ImplementedSteps],
        ideal: tuple[Proposals, IdealSteps],
    ) -> None:
        self._coupler = coupler
        self._reference = coupler.follower.reference
        self._block = block
        self._before = before
        self.after = after
        self.implemented, self.taken = implemented
        self.ideal, self.followed = ideal

        self.distances = square_roots(self.followed.squares).reshape(block.shape)
        self._one_sided = np.flatnonzero((self.implemented.attempts != self.ideal.attempts) | self.implemented.void)
        causes = _CAUSE_OF.take(self.taken.events | self.followed.events)
        causes[self._one_sided] = _CAUSES.index("void")
        self.partings = Partings(coupler.causes, causes.reshape(block.shape))
        if coupler.steered:
            self.entropies = self._entropies()

    def _entropies(self) -> NDArray[np.float64]:
        shape = self._block.shape
        first = np.hypot.reduce(approximate(self._before.ideal), axis=1)
        offsets = np.column_stack([first, self.distances[:, :-1]])
        entropies = turn_entropies(self._coupler.setup, offsets, approximate(self.ideal.U).reshape(shape))
        return np.where(self.followed.events.reshape(shape) & UNSHARED, 0.0, entropies)

    def _errors(self, row: str) -> NDArray[Any]:
        reference, by_rows = self._reference, row == "W"
        implemented, ideal = getattr(self.implemented, row), getattr(self.ideal, row)
        if by_rows:
            implemented, ideal = transposed(implemented), transposed(ideal)
        squares = np.empty_like(self.followed.squares)[None]
        if reference.compiled:
            _squared_errors(reference.array(implemented), ideal, by_rows, squares)
        else:
            run_unrounded(reference, _squared_errors, reference.array(implemented), ideal, by_rows, squares)
        return square_roots(squares[0])

    def errors(self) -> dict[str, NDArray[Any]]:
        errors = {row: self._errors(row) for row in ROWS[:-1]}
        errors["Y"] = self.distances[:, 0].copy()
        for found in errors.values():
            if np.isnan(found.max()):
                found[np.isnan(found)] = np.inf
            found[self._one_sided] = np.inf
        return errors

    def rows(self) -> dict[str, tuple[Array, Array]]:
        setup, reference = self._coupler.setup, self._reference
        rows = {"x": (self._before.implemented, self._before.implemented)}
        for name in Proposals.ARRAYS:
            ideal, implemented = getattr(self.ideal, name), getattr(self.implemented, name)
            rows[name] = (ideal[0], implemented[0]) if name in ("U", "R") else (ideal.T, implemented.T)

        # The sum needs more bits than the offset alone, where the body is far from the origin.
        spare_bits = 8 + reference.bits - setup.reference_bits
        far = reference.compiled and setup.walk.extent > setup.typical["W"] * 2.0**spare_bits
        adder = reference.wider(128) if far else reference
        states, offsets = self.after
        return {**rows, "Y": (adder.compute("add", adder.array(states), adder.array(offsets)), states)}

    def _words(self, prefix: str, addresses: Addresses, sites: list[str]) -> dict[str, Array]:
        words = {site: self._coupler.runner.proposer.words(site, addresses) for site in sites}
        return {f"{prefix}words_{site}": found.T for site, found in words.items() if len(found)}

    def dump_entries(self) -> dict[str, Array | Stored]:
        addresses, attempts = self._block.addresses(self._coupler.seed), self.implemented.attempts
        items, numbers = np.nonzero(attempts[:, None] > np.arange(attempts.max()))
        voided = addresses.take(items).at_attempts(numbers)
        void_normals = self._coupler.runner.proposer.inputs("Phi", voided, Counter()).T
        each_step = ["U", "Y"]
        each_attempt = [site for site in SITES if site not in each_step]
        return {
            "accepted": (self.followed.events & IDEAL_ACCEPTED) != 0,
            "accepted_hat": (self.taken.events & ACCEPTED) != 0,
            "voids": self.ideal.attempts,
            "voids_hat": attempts,
            "stalled_hat": self.implemented.void,
            **self._words("", addresses, each_step),
            **self._words("", addresses.at_attempts(attempts), each_attempt),
            "void_trial": self._block.numbers[items],
            "void_Phi_hat": Stored(void_normals, self._coupler.setup.rules["Phi"].format),
            **self._words("void_", voided, each_attempt),
        }

    def _offset_after(self, chain: int, count: int) -> Array:
        """Return the ideal side's offset after a chain's first steps. Those within the block are followed again."""
        if count in (0, self._block.count):
            return (self.after if count else self._before).ideal[chain : chain + 1].copy()
        start = chain * self._block.count
        addresses = Block(self._block.chains[chain : chain + 1], self._block.first, count).addresses(self._coupler.seed)
        taken = self.taken.part(start, start + count).held_by(self._reference)
        steps = transposed(self.ideal.W[:, start : start + count])
        return self._coupler.follower.follow(addresses, taken, steps, self._offset_after(chain, 0)).offsets

    def record(self, item: int) -> StepRecord:
        chain, column = divmod(item, self._block.count)
        step = self.taken.part(item, item + 1)
        before = PairStates(step.before.copy(), self._offset_after(chain, column))
        implemented = _side_record(self.implemented, item, step.path, step.events[0])
        ideal = _side_record(self.ideal, item, self._offset_after(chain, column + 1), self.followed.events[item])
        return StepRecord(before, implemented, ideal)
