"""Addressable randomness.

Every random number is an endless string of bits that depends only on its address: the seed, chain, step,
attempt, purpose and position. A b-bit sampler reads the first b bits and the ideal side reads on, so block
sizes, workers, carriers and coupling never change a path.

The address fills Philox's counter: chain (32 bits); the step's lower 32 bits; part (8) and position // 4 (24);
the step's upper bits (8), attempt (8), purpose (6) and depth in the string (10).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.simd.memory import aligned_empty
from fixedwalk.samplers.forcing import ForcedSeed
from fixedwalk.samplers.philox import Source, fill_uniforms, fill_words

__all__ = ["MAX_ATTEMPTS", "MAX_CHAINS", "MAX_STEPS", "Addresses", "Draws", "Purpose", "uniform_bits"]

MAX_CHAINS = 2**32
MAX_STEPS = 2**40
MAX_ATTEMPTS = 2**8


class Purpose:
    """What a random number is for. Changing these values changes every seeded result."""

    NORMAL, UNIFORM, START, INTEGER = range(4)
    #: Stochastic rounding uses this purpose and those after it, one for each place that rounds.
    ROUNDING = 8


def uniform_bits(carrier: Carrier) -> int:
    """Return the bits of a uniform number that give full relative accuracy in any tail that a carrier accepts."""
    return carrier.bits + (47 if carrier.compiled else 160)


@functools.lru_cache(maxsize=64)
def _key(seed: int) -> tuple[int, int]:
    first, second = np.random.SeedSequence(seed).generate_state(2).tolist()
    return first, second


@dataclass(frozen=True, eq=False)
class Addresses:
    """A list of items, each one step of one chain."""

    key: tuple[int, int]
    counters: NDArray[np.uint32]
    attempt: int = 0
    #: The seed, if it forces draws.
    forcing: ForcedSeed | None = None

    @classmethod
    def of(cls, seed: int, chains: Any, steps: Any) -> Addresses:
        """Return the items that arrays of chain and step numbers, broadcast and flattened, name."""
        chains, steps = np.asarray(chains, np.int64), np.asarray(steps, np.int64)
        counters = np.zeros((4, *np.broadcast(chains, steps).shape), np.uint32)
        counters[0], counters[1] = chains, steps
        if steps.size and steps.max() >> 32:
            counters[3] = (steps >> 32) << 24
        return cls(_key(seed), counters.reshape(4, -1), forcing=seed if isinstance(seed, ForcedSeed) else None)

    def __len__(self) -> int:
        return int(self.counters.shape[1])

    def take(self, items: NDArray[np.intp]) -> Addresses:
        """Return some of the items."""
        return replace(self, counters=self.counters.take(items, axis=1))

    def along(self, steps: Any) -> Addresses:
        """Return, under the same seed, steps of the first chain."""
        return Addresses(self.key, Addresses.of(0, 0, steps).counters)

    def again(self, attempt: int) -> Addresses:
        """Return the same items at another attempt."""
        return replace(self, attempt=attempt)

    def at_attempts(self, attempts: NDArray[Any]) -> Addresses:
        """Return the same items, each at an attempt of its own."""
        counters = self.counters.copy()
        counters[3] += attempts.astype(np.uint32) << 16
        return Addresses(self.key, counters)

    def tails(self, law: str, site: Hashable, size: int) -> NDArray[np.float64] | None:
        """Do as `ForcedSeed.tails_at` for each item. Only a first attempt is forced."""
        if self.forcing is None or self.attempt:
            return None
        return self.forcing.tails_at(law, site, size, self.counters[0])

    def tag(self, purpose: int) -> int:
        """Return the attempt's and the purpose's share of the last counter word."""
        return self.attempt << 16 | purpose << 10

    def words(self, purpose: int, positions: int, *, group: int = 0, depth: int = 0) -> NDArray[np.uint32]:
        """Return 32 random bits for each of `positions` positions, from ``4·group`` on, and each item."""
        out = aligned_empty((positions, len(self)), np.uint32)
        fill_words(self.counters, self.key, group, self.tag(purpose) + depth, out)
        return out


@dataclass(frozen=True, eq=False)
class Draws:
    """The uniform numbers behind a (positions, items) block of values, read in one carrier."""

    addresses: Addresses
    purpose: int
    positions: int
    carrier: Carrier = SINGLE
    #: Positions begin at four times this.
    group: int = 0
    #: If set, the block has one row, and item i stands for position ``picked[i]`` of its group of four.
    picked: NDArray[np.intp] | None = None
    #: If set, the block's forced values, as `ForcedSeed.tails_at` gives them.
    tails: NDArray[np.float64] | None = None

    def only(self, which: NDArray[np.bool_], carrier: Carrier) -> Draws:
        """Return the draws behind some of the values, as one row in another carrier."""
        positions, items = np.divmod(np.flatnonzero(which), which.shape[1])
        addresses = self.addresses.take(items)
        addresses.counters[2] += (positions // 4).astype(np.uint32)
        picked = positions % 4 if self.picked is None else self.picked[items]
        tails = None if self.tails is None else self.tails[which][None]
        return replace(self, addresses=addresses, positions=4, carrier=carrier, picked=picked, tails=tails)

    @property
    def odd(self) -> NDArray[np.intp]:
        """1 for values at odd positions and 0 for the rest, in a shape that broadcasts to the block's."""
        return np.arange(self.positions)[:, None] % 2 if self.picked is None else self.picked[None] % 2

    @property
    def plain(self) -> bool:
        """Whether a kernel of one word can draw the block from its `source`. A subclass has numbers of its own."""
        return type(self) is Draws and self.carrier is SINGLE and self.picked is None and self.tails is None

    def holds(self, bits: int | None) -> bool:
        """Tell whether `uniform` is exact for this many bits. If not, it errs by less than an operation."""
        return bits is not None and (not self.carrier.compiled or bits <= self.carrier.bits + 3)

    def source(self, bits: int | None, *, midpoint: bool = True, part: int = 0) -> Source:
        """Return where the numbers of `uniform` come from."""
        enough = uniform_bits(self.carrier)
        if bits is None or not self.holds(bits):
            bits = min(bits or enough, enough)
        addresses = self.addresses
        group = self.group + (part << 24)
        offset = 2.0 ** -(bits + 1) if midpoint else 0.0
        return Source(addresses.counters, addresses.key, group, addresses.tag(self.purpose), bits, offset)

    def uniform(
        self, bits: int | None, *, midpoint: bool = True, folded: bool = False, part: int = 0, mate: int | None = None
    ) -> Array:
        """Return uniform numbers cut to their leading `bits` bits, or in full for None.

        `midpoint` adds half a cell. `folded` gives signed tails, min(u, 1 − u) negated where u < ½. Each `part`
        is independent of the others. With `mate`, positions 2j and 2j + 1 both read position 2j + mate.
        """
        source = self.source(bits, midpoint=midpoint, part=part)
        rows = self.positions if mate is None else self.positions + self.positions % 2
        in_cell = _in_cell(source.bits, midpoint=midpoint, folded=folded)
        if self.carrier.compiled:
            out = aligned_empty((rows, len(self.addresses)), self.carrier.dtype)
            fill_uniforms(source, folded, out)
            numbers = self._chosen(out, mate)
        else:
            depths = range(-(-source.bits // 32))
            blocks = (self.addresses.words(self.purpose, rows, group=source.group, depth=depth) for depth in depths)
            words = np.stack([self._chosen(block, mate) for block in blocks], axis=-1)
            strings = words.astype(">u4").view(f"V{4 * len(depths)}")[..., 0]
            of_string = np.frompyfunc(lambda string: in_cell(int.from_bytes(string) >> (-source.bits % 32)), 1, 1)
            numbers = self.carrier.array(np.asarray(of_string(strings)))

        if self.tails is not None and not (part or mate) and (forced := self.tails != 0).any():
            ratios = map(float.as_integer_ratio, self.tails[forced].tolist())
            cells = [(above << source.bits) // below % (1 << source.bits) for above, below in ratios]
            numbers[forced] = self.carrier.array(np.array([in_cell(cell) for cell in cells], object))
        return numbers

    def _chosen(self, block: Array, mate: int | None) -> Array:
        """Return the entries of a block that the values read."""
        if self.picked is not None:
            positions = self.picked if mate is None else self.picked & ~1 | mate
            return np.take_along_axis(block, positions[None], 0)
        return block if mate is None else block[np.arange(self.positions) & ~1 | mate]


@functools.lru_cache(maxsize=64)
def _in_cell(bits: int, *, midpoint: bool, folded: bool) -> Callable[[int], Any]:
    """Return the function from a number's leading bits to what `Draws.uniform` gives for it, exactly, in gmpy2."""
    exactly = gmpy2.context(precision=bits + 2)
    halves_in_one = 2 << bits
    half_cell = exactly.div(1, halves_in_one)

    def number(cell: int) -> Any:
        halves = (cell << 1) + midpoint
        if folded:
            halves = -halves if 2 * halves < halves_in_one else halves_in_one - halves
        return exactly.mul(half_cell, halves)

    return number
