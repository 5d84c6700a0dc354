"""The random numbers of a tile: some steps of some groups of chains.

They do not depend on the state, so the samplers fill a table for the whole tile when an instruction first needs it.
A table has a slot for each step of each group, laid out like a value.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.api import operand
from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate, exact_array
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SPARE_BITS, carrier_for
from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat, Format
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.backends.code import TABLE, Arena
from fixedwalk.backends.target import Target
from fixedwalk.ir.keys import child_keys, key_addresses, step_keys
from fixedwalk.samplers.base import rounded_values
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.streams import Addresses, Draws, Purpose

__all__ = ["DrawTable", "FairBits", "FreshWords", "LiveQueue", "Tables", "WordTable", "drawn"]

#: One long step may need ever new tables. Past this many entries, the old ones make room.
_MOST_ENTRIES = 2**24
#: A live generator that serves a step with branches is read this far ahead.
_READ_AHEAD = 4096


@dataclass(frozen=True)
class DrawTable:
    """A sampler's values from a group of positions on, and the purpose and group of the words that round them."""

    law: str
    group: int
    positions: int
    rule: Rounding
    words: tuple[int, int] | None
    #: If the draws are addressed by a key, the children that lead to it from the step's own.
    path: tuple[int, ...] | None = None
    named_type: str | None = None


@dataclass(frozen=True)
class FairBits:
    """Integers of 64 bits from a group of positions on: all their upper words, and then all their lower ones."""

    group: int
    count: int

    @property
    def positions(self) -> int:
        """The words of one step of one chain."""
        return 2 * self.count


@dataclass(eq=False)
class WordTable:
    """The words with which one segment rounds: for each purpose, its first group and the group after its last."""

    spans: dict[int, tuple[int, int]] = field(default_factory=dict)

    @property
    def positions(self) -> int:
        """The words of one step of one chain."""
        return 4 * sum(end - first for first, end in self.spans.values())

    def extend(self, purpose: int, group: int, count: int) -> int:
        """Reach to so many more words, and return the position of the first."""
        first, _ = self.spans.get(purpose, (group, group))
        self.spans[purpose] = first, group
        position = self.positions
        self.spans[purpose] = first, group - (-count // 4)
        return position


@dataclass(frozen=True)
class LiveQueue:
    """The next values of a user's own generator."""

    law: str
    positions: int = 0


@dataclass(frozen=True)
class FreshWords:
    """The first words of all, which `Op.NOISE` writes anew for each instruction that rounds by them."""

    positions: int = 0


_Table: TypeAlias = DrawTable | FairBits | WordTable | LiveQueue | FreshWords


def _carrier_for(target: Target, rule: Rounding) -> Carrier:
    if rule.format is None or not target.carrier.compiled:
        return target.carrier
    # Two words decide nearly all that gmpy2 would, so long as the format fits them.
    return carrier_for([rule], min(SPARE_BITS - rule.format.step_exponent(0), DOUBLE.bits))


def drawn(target: Target, table: DrawTable, addresses: Addresses, tails: Array | None) -> tuple[Array, int]:
    """Return a table's values as (position, item), and how many overflowed."""
    sampler = target.sampler(table.law, table.named_type)
    words = None if table.words is None else addresses.words(table.words[0], table.positions, group=table.words[1])
    # Under one key the normal is the quantile of the uniform, as it is in JAX.
    purpose = Purpose.NORMAL if table.law == "normal" and table.path is None else Purpose.UNIFORM
    draws = Draws(addresses, purpose, table.positions, _carrier_for(target, table.rule), group=table.group, tails=tails)
    return rounded_values(sampler.ideal if target.ideal else sampler.implemented, draws, table.rule, words)


class Tables:
    """All the tables of one linked program. `directory` says where each lies."""

    def __init__(self, target: Target, lanes: int) -> None:
        self._target = target
        self._lanes = lanes
        self._numbers: dict[_Table, int] = {}
        self._tables: list[_Table] = []
        self.directory = Arena(TABLE)
        self.draws = Arena(target.carrier.dtype)
        self.words = Arena(np.uint32)
        self._addresses: Addresses | None = None
        self._fresh_words = 0

    def reserve_fresh_words(self, count: int) -> None:
        """Keep room for `FreshWords`, before any table is filled."""
        self._fresh_words = count
        self.words.allocate(count)

    def number(self, table: _Table) -> int:
        """Return a table's number, which is new if the table is."""
        if table not in self._numbers:
            start = 0 if isinstance(table, LiveQueue) else -1
            self._numbers[table] = self.directory.append([(start, 0, -1, 0)])
            self._tables.append(table)
        return self._numbers[table]

    @property
    def positions(self) -> int:
        """The random numbers of one step of one chain, if it needs every table."""
        return sum(table.positions for table in self._tables)

    def begin_tile(self, addresses: Addresses) -> None:
        """Forget the last tile. The items go by group, by step and by lane."""
        self._addresses = addresses
        self._clear()

    def take_over(self, other: Tables) -> None:
        """Take what waits in the queues of other tables, so that a live generator loses nothing."""
        for number, table in enumerate(other._tables):
            if isinstance(table, LiveQueue):
                self._enqueue(self.number(table), other._waiting(number))

    def _clear(self) -> None:
        queues = {number: self._waiting(number) for number, x in enumerate(self._tables) if isinstance(x, LiveQueue)}
        self.directory.array["start"] = -1
        self.draws.top = 0
        self.words.top = self._fresh_words
        for number, waiting in queues.items():
            self._enqueue(number, waiting)

    def filled(self, number: int) -> bool:
        """Tell whether a table is ready. A live generator's queue always is."""
        return bool(self.directory.array[0, number]["start"] >= 0)

    def entries_with(self, number: int, slots: int) -> int:
        """Return how many entries the tables would hold once another is filled for so many slots."""
        return self.draws.top + self.words.top + self._tables[number].positions * self._lanes * slots

    def fill(self, number: int) -> None:
        """Fill a table for the whole tile."""
        entry = self.directory.array[0, number]
        table = self._tables[number]
        addresses = self._addresses
        assert addresses is not None
        if self.draws.top + self.words.top - self._fresh_words > _MOST_ENTRIES:
            self._clear()
        entry["stride"] = table.positions * self._lanes
        entry["overflows"] = -1
        if isinstance(table, DrawTable):
            values, overflows = self._drawn(table, table.rule)
            if overflows:
                entry["overflows"] = self.words.append(self._overflows_by_item(table))
            entry["start"] = self._lay_out(self.draws, [self._target.carrier.array(values)])
        elif isinstance(table, FairBits):
            parts = [addresses.words(Purpose.INTEGER, table.count, group=table.group, depth=depth) for depth in (0, 1)]
            entry["start"] = self._lay_out(self.words, parts)
        elif isinstance(table, FreshWords):
            entry["start"] = 0
        elif isinstance(table, WordTable):
            spans = table.spans.items()
            parts = [addresses.words(purpose, 4 * (end - first), group=first) for purpose, (first, end) in spans]
            entry["start"] = self._lay_out(self.words, parts)

    def _lay_out(self, arena: Arena, parts: Sequence[Array]) -> int:
        """Copy arrays of (position, item) into slots, and return where they begin."""
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        start = arena.allocate(values.size)
        slots = arena.array[0, start : arena.top].reshape(-1, len(values), self._lanes)
        slots[...] = values.reshape(len(values), -1, self._lanes).swapaxes(0, 1)
        return start

    def _drawn(self, table: DrawTable, rule: Rounding) -> tuple[Array, int]:
        addresses = self._addresses
        assert addresses is not None
        tails = addresses.tails(table.law, (table.group, table.path, table.positions), table.positions)
        if table.path is not None:
            addresses = key_addresses(functools.reduce(child_keys, table.path, step_keys(addresses)))
        return drawn(self._target, dataclasses.replace(table, rule=rule), addresses, tails)

    def _overflows_by_item(self, table: DrawTable) -> NDArray[np.uint32]:
        """Find which draws overflowed, by rounding them into more range. Only those that a chain takes count."""
        format = table.rule.format
        scale, shift = self._target.samplers[table.law].envelope
        roomy: Format
        if isinstance(format, FixedFormat):
            integer_bits = math.frexp(64 * scale + shift)[1] + 3
            roomy = FixedFormat(max(integer_bits, 3 - format.fraction_bits), format.fraction_bits)
        else:
            assert format is not None
            roomy = FloatFormat(11, format.fraction_bits)
        rule = dataclasses.replace(table.rule, format=roomy, overflow="saturate")
        values = self._drawn(table, rule)[0]
        values = approximate(values) if roomy.fits_float64 else exact_array(values)
        lowest, largest = (operand("a limit", limit) for limit in (table.rule.lowest, format.largest))
        return np.asarray(((values < lowest) | (values > largest)).sum(axis=0), np.uint32)

    # Live generators

    def _waiting(self, number: int) -> Array:
        entry = self.directory.array[0, number]
        return self.draws.array[0, entry["start"] : entry["end"]].copy()

    def _enqueue(self, number: int, values: Array) -> None:
        entry = self.directory.array[0, number]
        entry["start"] = self.draws.append(values)
        entry["end"] = self.draws.top

    def _box(self, number: int) -> BlackBox:
        table = self._tables[number]
        assert isinstance(table, LiveQueue)
        box = self._target.samplers[table.law]
        assert isinstance(box, BlackBox)
        return box

    def _extend_queue(self, number: int, values: NDArray[np.float64]) -> None:
        self._enqueue(number, np.concatenate([self._waiting(number), self._target.carrier.array(values)]))

    def read_ahead(self, needs: Sequence[tuple[int, int]], steps: int) -> None:
        """Queue what so many steps will take, given each draw's queue and size, in the order of a plain loop."""
        boxes = {number: self._box(number) for number, _ in needs}
        if len(boxes) == 1:
            (number,) = boxes
            self._extend_queue(number, boxes[number].next_values(steps * sum(size for _, size in needs)))
            return
        # Two laws may share one generator.
        parts: dict[int, list[NDArray[np.float64]]] = {number: [] for number in boxes}
        for number, size in list(needs) * steps:
            parts[number].append(boxes[number].next_values(size))
        for number, values in parts.items():
            self._extend_queue(number, np.concatenate(values))

    def replenish(self, number: int, size: int) -> None:
        """Let a queue hold at least so many values."""
        entry = self.directory.array[0, number]
        if (missing := size - int(entry["end"] - entry["start"])) > 0:
            if self.draws.top > _MOST_ENTRIES:
                self._clear()
            alone = sum(isinstance(sampler, BlackBox) for sampler in self._target.samplers.values()) == 1
            self._extend_queue(number, self._box(number).next_values(max(missing, _READ_AHEAD) if alone else missing))
