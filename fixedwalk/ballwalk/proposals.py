"""Rows Φ to W for blocks of items on one side, with void attempts drawn again.

Proposals do not depend on the state, so even a single chain draws thousands at a time.
"""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import NO_NOISE, Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import aligned_empty
from fixedwalk.arithmetic.simd.operations import Unit
from fixedwalk.ballwalk.fused import UNUSUAL, VOID, AttemptSettings, FusedAttempt
from fixedwalk.ballwalk.rows import RULES, SITES, SUM, Noise, ProposedRows, Y, propose
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.samplers.base import Quantiles, rounded_values
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.streams import MAX_ATTEMPTS, Addresses, Draws, Purpose
from fixedwalk.support.errors import InputError

__all__ = ["TRIAL_ATTEMPTS", "TRIAL_SUCCESSES", "Proposals", "Proposer"]

#: A machine with fewer successes than this in so many attempts has no real chance of moving.
TRIAL_SUCCESSES, TRIAL_ATTEMPTS = 8, 1024
#: An ideal R within this share of the void threshold is left to mpmath.
_CLOSE = 2.0**-42
#: A block with fewer coordinates than this is not worth loading the fused kernel for.
_LEAST_FUSED = 2**17
_QUIET = Noise(*[NO_NOISE] * len(Noise._fields))


@dataclass
class Proposals:
    """The rows of a block, with a column for each item. R and U have one row. One that is not kept has none."""

    Phi: Array
    U: Array
    R: Array
    S: Array
    W: Array
    #: Whether the last attempt was void. After all redraws, the step has stalled.
    void: NDArray[np.bool_]
    #: How many void attempts came before the one held here.
    attempts: NDArray[np.int16]
    overflows: Counter[str] = field(default_factory=Counter)

    ARRAYS = ("Phi", "U", "R", "S", "W")

    def put(self, items: NDArray[np.intp], other: Proposals, carrier: Carrier) -> None:
        """Replace some of the items. `carrier` is this block's."""
        for name in self.ARRAYS:
            target, values = getattr(self, name), getattr(other, name)
            if len(target):
                target[:, items] = values if values.dtype == carrier.dtype else carrier.array(values)
        self.void[items] = other.void
        self.attempts[items] = other.attempts
        self.overflows.update(other.overflows)


class Proposer:
    """Rows Φ to W of the implemented or the ideal side, in one carrier."""

    def __init__(self, setup: Setup, carrier: Carrier, *, ideal: bool = False) -> None:
        self.setup = setup
        self.carrier = carrier
        self.ideal = ideal
        rules = setup.rules
        if rules["R"].format and not rules["S"].format and (rules["W"].format or rules["Y"].format):
            raise InputError(
                "row S cannot be exact between rows that round: its quotients would meet ties that no binary "
                "number settles; give it a wide format such as binary128."
            )
        self.roundings = [UNROUNDED if ideal else setup.rules[name] for name in RULES]
        self._stochastic = any(rule.stochastic for rule in self.roundings)
        if ideal:
            constants = [carrier.array([setup.walk.radius]), carrier.compute("sqrt", [setup.n / 4])]
        else:
            constants = [carrier.array(setup.radius), carrier.array(setup.threshold)]
        self._constants = np.concatenate(constants)[None]
        # Pairwise sums keep the ideal side's error small however large n is.
        self._pairwise = ideal or setup.pairwise
        self._parts = None if ideal else setup.parts
        self._scratch = aligned_empty((2, setup.n, WIDTH), carrier.dtype, small=True)
        #: A compiled arithmetic for the largest block so far. Its tally is all zero between runs of `propose`.
        self._unit = carrier.unit(self.roundings, 0)
        #: How many vectors have been taken from a live generator.
        self._used = 0

    def _word_rows(self, site: str) -> int:
        """Return how many words stochastic rounding uses for an item at one of `SITES`."""
        exact = site in ("add", "Y") and self.roundings[SUM if site == "add" else Y].aligned
        if exact or not self._stochastic:
            return 0
        return {"U": 1, "scalars": 3}.get(site, self.setup.n)

    def words(self, site: str, addresses: Addresses) -> NDArray[np.uint32]:
        """Return the words that stochastic rounding uses at one of `SITES`, or none where it does not round."""
        rows = self._word_rows(site)
        return addresses.words(Purpose.ROUNDING + SITES.index(site), rows) if rows else NO_NOISE

    def noise(self, addresses: Addresses) -> Noise:
        """Return all the words that `propose` uses."""
        return Noise(*(self.words(site, addresses) for site in Noise._fields)) if self._stochastic else _QUIET

    def inputs(self, row: str, addresses: Addresses, overflows: Counter[str]) -> Array:
        """Return ``Phi`` or ``U`` from its sampler, correctly rounded."""
        setup = self.setup
        rounding = self.roundings[RULES.index(row)]
        if row == "Phi":
            sampler, purpose, positions = setup.normal, Purpose.NORMAL, setup.n
        else:
            sampler, purpose, positions = setup.uniform, Purpose.UNIFORM, 1
        words = self.words(row, addresses) if rounding.stochastic else None
        if isinstance(sampler, BlackBox):
            given = sampler.next_values(positions * len(addresses)).reshape(-1, positions).T.copy()
            values, count = self.carrier.apply("convert", rounding, [self.carrier.array(given)], words)
        else:
            draws = Draws(
                addresses, purpose, positions, self.carrier, tails=addresses.tails(sampler.law, row, positions)
            )
            values, count = rounded_values(sampler.ideal if self.ideal else sampler.implemented, draws, rounding, words)
        overflows[row] += count
        return values

    def _unit_for(self, items: int) -> Unit:
        """Return an arithmetic with an empty tally. A compiled one is used again: clearing a new one is slow."""
        if not self.carrier.compiled:
            return self.carrier.unit(self.roundings, items)
        if self._unit.tally.shape[1] < items:
            self._unit = self.carrier.unit(self.roundings, items)
        slots = len(self._unit.tally)
        return self._unit._replace(tally=self._unit.tally.ravel()[: slots * items].reshape(slots, items))

    def rows(self, normals: Array, uniforms: Array, noise: Noise = _QUIET) -> Proposals:
        """Run `propose` once on given inputs, and again in a wider carrier on any item that it doubts."""
        carrier = self.carrier
        n, items = normals.shape
        scratch = self._scratch if carrier.compiled else np.empty((2, n, items), carrier.dtype)
        out = ProposedRows(
            void=np.empty((1, items), np.uint8),
            lengths=np.empty_like(uniforms),
            spheres=aligned_empty((n, items), carrier.dtype),
            steps=aligned_empty((items, n), carrier.dtype),
        )
        unit = self._unit_for(items)
        carrier.run(propose, unit, self._constants, self._pairwise, self._parts, normals, uniforms, noise, scratch, out)

        void = out.void[0].view(bool)
        block = Proposals(normals, uniforms, out.lengths, out.spheres, out.steps.T, void, np.zeros(items, np.int16))
        if unit.tally.max():
            doubted = np.flatnonzero(unit.tally[-1])
            unit.tally[:, doubted] = 0
            block.overflows.update(dict(zip(RULES, map(int, unit.tally.sum(axis=1)), strict=False)))
            unit.tally[:] = 0
            if doubted.size:
                self._redo(block, doubted, noise)
        return block

    def _redo(self, block: Proposals, items: NDArray[np.intp], noise: Noise) -> None:
        """Compute some of a block's items again, in a wider carrier."""
        wider = self.carrier.wider(items.size * self.setup.n // WIDTH)
        proposer = Proposer(self.setup, wider, ideal=self.ideal)
        normals = wider.array(block.Phi.take(items, axis=1))
        uniforms = wider.array(block.U.take(items, axis=1))
        words = Noise(*(site.take(items, axis=1) if site.size else site for site in noise))
        block.put(items, proposer.rows(normals, uniforms, words), self.carrier)

    def attempt(self, addresses: Addresses, uniforms: Array | None = None) -> Proposals:
        """Make one attempt for each item."""
        overflows: Counter[str] = Counter()
        if uniforms is None:
            # All attempts share one U, whose overflow the first counts.
            uniforms = self.inputs("U", addresses.again(0), Counter() if addresses.attempt else overflows)
        block = self.rows(self.inputs("Phi", addresses, overflows), uniforms, self.noise(addresses))
        block.overflows.update(overflows)
        if addresses.attempt:
            block.attempts[:] = addresses.attempt
        if self.ideal and self.carrier.compiled:
            self._refer_close_voids(block, addresses)
        return block

    def _refer_close_voids(self, block: Proposals, addresses: Addresses) -> None:
        """Let mpmath make the ideal attempts whose R is too near the threshold to call."""
        threshold = approximate(self._constants)[0, 1]
        lengths = approximate(block.R)[0]
        short = np.flatnonzero(lengths < threshold * (1 + _CLOSE))
        close = short[lengths[short] > threshold * (1 - _CLOSE)]
        if close.size:
            authority = Proposer(self.setup, self.setup.precision.authority(self.carrier), ideal=True)
            block.put(close, authority.attempt(addresses.take(close)), self.carrier)

    @cached_property
    def _fused(self) -> FusedAttempt | None:
        """The fused kernel, if it serves these samplers and rules."""
        if self.carrier is not SINGLE or self._parts is not None or isinstance(self.setup.uniform, BlackBox):
            return None
        one = Draws(Addresses.of(0, 0, 0), Purpose.NORMAL, 1)
        samplers = self.setup.normal, self.setup.uniform
        normal, uniform = (sampler.ideal(one) if self.ideal else sampler.implemented(one) for sampler in samplers)
        if not (isinstance(normal, Quantiles) and isinstance(uniform, Quantiles)) or normal.drop:
            return None
        settings = AttemptSettings(self._unit.rules, self._constants, self._pairwise, _CLOSE if self.ideal else 0.0)
        # Row Y's words are the mover's.
        word_rows = [0 if site == "Y" else self._word_rows(site) for site in SITES]
        return FusedAttempt(settings, normal, uniform, self.setup.n, word_rows)

    def _fused_attempt(self, addresses: Addresses) -> Proposals:
        """Do as `attempt`, and keep row W alone."""
        assert self._fused is not None
        outcomes, steps = self._fused(addresses)
        unkept = np.empty((0, len(steps)))
        attempts = np.full(len(steps), addresses.attempt, np.int16)
        block = Proposals(unkept, unkept, unkept, unkept, steps.T, outcomes == VOID, attempts)
        if outcomes.max() == UNUSUAL:
            unusual = np.flatnonzero(outcomes == UNUSUAL)
            block.put(unusual, self.attempt(addresses.take(unusual)), self.carrier)
        return block

    @cached_property
    def attempts_allowed(self) -> int:
        """The cap on attempts. It is 1 if a fixed trial finds almost nothing but voids, to end such a run quickly."""
        if self.ideal:
            return MAX_ATTEMPTS
        fastest = Proposer(self.setup, self.setup.precision.carrier)
        found = 0
        for first, end in itertools.pairwise((0, 16, 64, 256, TRIAL_ATTEMPTS)):
            # Uniforms play no part in voids, and a live generator must not lose any.
            ones = fastest.carrier.array(np.ones((1, end - first)))
            found += int(np.count_nonzero(~fastest.attempt(Addresses.of(0, 0, np.arange(first, end)), ones).void))
            if found >= TRIAL_SUCCESSES:
                return MAX_ATTEMPTS
        return 1

    def proposals(self, addresses: Addresses, *, only_steps: bool = False) -> Proposals:
        """Return, for each item, its first attempt that is not void. `only_steps` lets it keep row W alone."""
        if isinstance(self.setup.normal, BlackBox):
            return self._in_sequence(addresses)
        many = len(addresses) * self.setup.n >= _LEAST_FUSED
        fused = only_steps and many and addresses.forcing is None and self._fused is not None
        block = self._fused_attempt(addresses) if fused else self.attempt(addresses)

        again = np.flatnonzero(block.void)
        attempt = 1
        while again.size and attempt < self.attempts_allowed:
            some = addresses.take(again).again(attempt)
            retry = self._fused_attempt(some) if fused else self.attempt(some, block.U.take(again, axis=1))
            block.put(again, retry, self.carrier)
            again = again[retry.void]
            attempt += 1
        return block

    def _in_sequence(self, addresses: Addresses) -> Proposals:
        """Use a live generator as a plain loop would: each step takes the next vector that is not void."""
        overflows: Counter[str] = Counter()
        uniforms = self.inputs("U", addresses, overflows)
        kept: list[tuple[Array, NDArray[np.intp]]] = []
        before = self._used - 1
        missing = len(addresses)
        voids = 0
        while missing and voids < MAX_ATTEMPTS:
            numbers = np.arange(self._used, self._used + missing)
            self._used += missing
            trial = self.attempt(addresses.along(numbers), uniforms[:, :missing].copy())
            overflows.update({name: trial.overflows[name] for name in ("Phi", "R", "sum")})
            voids = voids + missing if trial.void.all() else 0
            usable = ~trial.void if voids < MAX_ATTEMPTS else trial.void
            kept.append((trial.Phi[:, usable], numbers[usable]))
            missing -= int(usable.sum())
        normals, numbers = (np.ascontiguousarray(np.concatenate(parts, axis=-1)) for parts in zip(*kept, strict=True))
        block = self.rows(normals, uniforms, self.noise(addresses.along(numbers)))
        block.overflows = overflows + Counter({name: block.overflows[name] for name in ("S", "W")})
        block.attempts[:] = np.minimum(np.diff(numbers, prepend=before) - 1, MAX_ATTEMPTS)
        return block
