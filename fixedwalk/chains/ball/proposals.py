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
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.simd.memory import aligned_empty
from fixedwalk.chains.ball.rows import RULES, SUM, Noise, Y, propose
from fixedwalk.chains.ball.setup import Setup
from fixedwalk.samplers.base import rounded_values
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.streams import MAX_ATTEMPTS, Addresses, Draws, Purpose
from fixedwalk.support.errors import InputError

__all__ = ["SITES", "TRIAL_ATTEMPTS", "TRIAL_SUCCESSES", "Proposals", "Proposer"]

#: The places where stochastic rounding draws words, in the order of their purposes.
SITES = ("Phi", "U", "Y", *Noise._fields)
#: A machine with fewer successes than this in so many attempts has no real chance of moving.
TRIAL_SUCCESSES, TRIAL_ATTEMPTS = 8, 1024
_QUIET = Noise(*[NO_NOISE] * len(Noise._fields))


@dataclass
class Proposals:
    """The rows of a block, with a column for each item. R and U have one row."""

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

    def take(self, items: NDArray[np.intp] | list[int], carrier: Carrier) -> Proposals:
        """Return some of the items in another carrier."""
        phi, u, r, s, w = [carrier.array(np.ascontiguousarray(getattr(self, name)[:, items])) for name in self.ARRAYS]
        return Proposals(phi, u, r, s, w, self.void[items], self.attempts[items])

    def put(self, items: NDArray[np.intp], other: Proposals, carrier: Carrier) -> None:
        """Replace some of the items. `carrier` is this block's."""
        for name in self.ARRAYS:
            target, values = getattr(self, name), getattr(other, name)
            values = values if values.dtype == carrier.dtype else carrier.array(values)
            if len(target) < len(items) // 64:
                # In few dimensions voids are common, and a row at a time is several times quicker.
                for target_row, row in zip(target, values, strict=True):
                    target_row[items] = row
            else:
                target[:, items] = values
        self.void[items], self.attempts[items] = other.void, other.attempts
        self.overflows.update(other.overflows)


class Proposer:
    """Rows Φ to W of the implemented or the ideal side, in one carrier. Without `keep`, row S is left empty."""

    def __init__(self, setup: Setup, carrier: Carrier, *, ideal: bool = False, keep: bool = True) -> None:
        self.setup, self.carrier, self.ideal, self._keep = setup, carrier, ideal, keep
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
        self._scratch = aligned_empty((setup.n, WIDTH), carrier.dtype, small=True)
        self._used = 0

    def words(self, site: str, addresses: Addresses) -> NDArray[np.uint32]:
        """Return the words that stochastic rounding uses at one of `SITES`, or none where it does not round."""
        if not self._stochastic or (site in ("add", "Y") and self.roundings[SUM if site == "add" else Y].aligned):
            return NO_NOISE
        positions = {"U": 1, "scalars": 3}.get(site, self.setup.n)
        return addresses.words(Purpose.ROUNDING + SITES.index(site), positions)

    def noise(self, addresses: Addresses) -> Noise:
        """Return all the words that `propose` uses."""
        return Noise(*(self.words(site, addresses) for site in Noise._fields)) if self._stochastic else _QUIET

    def inputs(self, row: str, addresses: Addresses, overflows: Counter[str]) -> Array:
        """Return ``Phi`` or ``U`` from its sampler, correctly rounded."""
        setup, rounding = self.setup, self.roundings[RULES.index(row)]
        sampler, purpose, positions = (
            (setup.normal, Purpose.NORMAL, setup.n) if row == "Phi" else (setup.uniform, Purpose.UNIFORM, 1)
        )
        words = self.words(row, addresses) if rounding.stochastic else None
        if isinstance(sampler, BlackBox):
            given = sampler.next_values(positions * len(addresses)).reshape(-1, positions).T.copy()
            values, count = self.carrier.apply("convert", rounding, [self.carrier.array(given)], words)
        else:
            draws = Draws(addresses, purpose, positions, self.carrier)
            values, count = rounded_values(sampler.ideal if self.ideal else sampler.implemented, draws, rounding, words)
        overflows[row] += count
        return values

    def rows(self, normals: Array, uniforms: Array, noise: Noise = _QUIET) -> Proposals:
        """Run `propose` once on given inputs, and again in a wider carrier on any item that it doubts."""
        carrier, (n, items) = self.carrier, normals.shape
        scratch = self._scratch if carrier.compiled else np.empty_like(normals)
        void, lengths, steps = (
            np.empty((1, items), np.uint8),
            np.empty_like(uniforms),
            aligned_empty((items, n), carrier.dtype),
        )
        spheres = aligned_empty((n if self._keep else 0, items), carrier.dtype)
        unit = carrier.unit(self.roundings, items)
        # Pairwise sums keep the ideal side's error small however large n is.
        order = (True, None) if self.ideal else (self.setup.pairwise, self.setup.parts)
        inputs = self._constants, *order, normals, uniforms, noise
        carrier.run(propose, unit, *inputs, scratch, void, lengths, spheres, steps)
        block = Proposals(normals, uniforms, lengths, spheres, steps.T, void[0].view(bool), np.zeros(items, np.int16))
        if unit.tally.max():
            doubted = np.flatnonzero(unit.tally[-1])
            unit.tally[:, doubted] = 0
            block.overflows.update(dict(zip(RULES, map(int, unit.tally.sum(axis=1)), strict=False)))
            if doubted.size:
                wider = Proposer(
                    self.setup, carrier.wider(doubted.size * len(normals) // 16), ideal=self.ideal, keep=self._keep
                )
                given = block.take(doubted, wider.carrier)
                words = Noise(*(site.take(doubted, axis=1) if site.size else site for site in noise))
                block.put(doubted, wider.rows(given.Phi, given.U, words), carrier)
        return block

    def attempt(self, addresses: Addresses, uniforms: Array | None = None) -> Proposals:
        """Make one attempt for each item."""
        overflows: Counter[str] = Counter()
        if uniforms is None:
            uniforms = self.inputs("U", addresses.again(0), overflows)
        block = self.rows(self.inputs("Phi", addresses, overflows), uniforms, self.noise(addresses))
        block.overflows.update(overflows)
        block.attempts[:] = addresses.attempt
        if self.ideal and self.carrier.compiled:
            threshold = approximate(self._constants)[0, 1]
            close = np.flatnonzero(np.abs(approximate(block.R)[0] - threshold) < threshold * 2.0**-42)
            if close.size:
                authority = Proposer(self.setup, self.setup.precision.authority(self.carrier), ideal=True)
                block.put(close, authority.attempt(addresses.take(close)), self.carrier)
        return block

    @cached_property
    def attempts_allowed(self) -> int:
        """The cap on attempts. It is 1 if a fixed trial finds almost nothing but voids, to end such a run quickly."""
        if self.ideal:
            return MAX_ATTEMPTS
        fastest, found = Proposer(self.setup, self.setup.precision.carrier), 0
        for first, end in itertools.pairwise((0, 16, 64, 256, TRIAL_ATTEMPTS)):
            # Uniforms play no part in voids, and a live generator must not lose any.
            ones = fastest.carrier.array(np.ones((1, end - first)))
            found += int(np.count_nonzero(~fastest.attempt(Addresses.of(0, 0, np.arange(first, end)), ones).void))
            if found >= TRIAL_SUCCESSES:
                return MAX_ATTEMPTS
        return 1

    def proposals(self, addresses: Addresses) -> Proposals:
        """Return, for each item, its first attempt that is not void."""
        if isinstance(self.setup.normal, BlackBox):
            return self._in_sequence(addresses)
        block = self.attempt(addresses)
        for attempt in range(1, MAX_ATTEMPTS):
            again = np.flatnonzero(block.void)
            if not again.size or attempt >= self.attempts_allowed:
                break
            retry = self.attempt(addresses.take(again).again(attempt), block.U.take(again, axis=1))
            block.put(again, retry, self.carrier)
        return block

    def _in_sequence(self, addresses: Addresses) -> Proposals:
        """Use a live generator as a plain loop would: each step takes the next vector that is not void."""
        overflows: Counter[str] = Counter()
        uniforms = self.inputs("U", addresses, overflows)
        kept: list[tuple[Array, NDArray[np.intp]]] = []
        missing, voids, before = len(addresses), 0, self._used - 1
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
