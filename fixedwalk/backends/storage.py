"""Where a program's values lie. A value's places are used again once nothing can read it, so memory stays small."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, Carrier
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.code import Arena, padded
from fixedwalk.ir.instructions import ENTRY_BITS, ENTRY_MASK, Cells, Instruction, Operand
from fixedwalk.ir.segments import Segment

__all__ = ["Location", "Storage"]

#: Whether places hold real numbers, and how many they are.
_Kind: TypeAlias = tuple[bool, int]


class Location(NamedTuple):
    """Where a value lies."""

    address: int
    real: bool
    #: Its entries if it is in its places before any run, and otherwise 0.
    constants: int


class Storage:
    """The memory of one group of chains, handed out one segment at a time between `begin` and `end`."""

    def __init__(self, carrier: Carrier, lanes: int) -> None:
        self.lanes = lanes
        self.reals = Arena(carrier.dtype, carrier.array(0.0)[()])
        self.integers = Arena(np.int64)
        self.sources = Arena(np.int64)
        #: The locations of the values on the path to the current segment, by number.
        self._values = Arena([(name, np.int64) for name in Location._fields])
        #: For each linked segment, the locations of its own values, and the places that it leaves free.
        self._own: dict[Segment, NDArray[Any]] = {}
        self._left_free: dict[Segment | None, dict[_Kind, list[int]]] = {None: {}}
        self._segment = Segment([])
        self._scratch: list[tuple[_Kind, int]] = []

    @property
    def places(self) -> int:
        """How many places have been handed out, of all kinds."""
        return self.reals.top + self.integers.top + self.sources.top

    def arena(self, real: Any) -> Arena:
        """Return the reals or the integers."""
        return self.reals if real else self.integers

    def begin(self, segment: Segment) -> None:
        """Start on a segment whose parent has been laid out."""
        if segment.parent is not self._segment:
            self._values.top = 0
            for earlier in segment.path()[:-1]:
                self._values.append(self._own[earlier])
        self._free = {kind: places.copy() for kind, places in self._left_free[segment.parent].items() if places}
        self._segment = segment
        self._first_value = self._values.top
        self._held: dict[int, tuple[_Kind, int]] = {}

    def end(self) -> None:
        """Keep what the segment's children need to know."""
        self._own[self._segment] = self._values.array[0, self._first_value : self._values.top].copy()
        self._left_free[self._segment] = self._free

    def _take(self, size: int, real: bool) -> tuple[_Kind, int]:
        # Some instructions write whole vectors from the start of each column, or of each key's draws.
        kind = real, padded(size * self.lanes) + WIDTH * (size > 1)
        free = self._free.get(kind)
        return kind, free.pop() if free else self.arena(real).allocate(kind[1])

    def name(self, instruction: Instruction, address: int, *, constant: bool = False) -> None:
        """Let an instruction's result lie at an address."""
        self._values.allocate(max(instruction.result + 1 - self._values.top, 0))
        self._values.array[0, instruction.result] = address, instruction.real, constant * instruction.size

    def define(self, instruction: Instruction) -> int:
        """Return the address of an instruction's result, which is new unless its home has one."""
        home = self._segment.homes.get(instruction.result, instruction.result)
        if home not in self._held:
            self._held[home] = self._take(instruction.size, instruction.real)
        _, address = self._held[home]
        self.name(instruction, address)
        return address

    def scratch(self, size: int, *, real: bool = True) -> int:
        """Return the address of entries that only the current instruction uses."""
        self._scratch.append(self._take(size, real))
        return self._scratch[-1][1]

    def release_after(self, place: int) -> None:
        """Free the scratch entries of the instruction at a place, and the values that it was the last to need."""
        for kind, address in [*self._scratch, *map(self._held.pop, self._segment.deaths.get(place, ()))]:
            self._free.setdefault(kind, []).append(address)
        self._scratch.clear()

    def keep(self, values: Array, *, real: bool) -> int:
        """Store constants for good, in every lane, and return their address. The last fills its vector."""
        arena = self.arena(real)
        address = arena.allocate(padded(len(values) * self.lanes))
        entries = arena.array[0, address : arena.top].reshape(-1, self.lanes)
        entries[: len(values)] = values[:, None]
        entries[len(values) :] = values[-1:]
        return address

    def read(self, address: int, size: int, *, real: bool) -> Array:
        """Return a copy of some entries of the first lane."""
        return self.arena(real).array[0, address : address + size * self.lanes : self.lanes].copy()

    def locate(self, value: int) -> Location:
        """Return where a value lies."""
        return Location(*self._values.array.item(value))

    def address_of(self, operand: Operand) -> int:
        """Return where an operand begins."""
        return int(self._values.array.item(operand.value)[0] + operand.offset * self.lanes)

    def addresses_of(self, cells: Cells) -> Array:
        """Return where cells lie."""
        return np.asarray(self._values.array[0]["address"][cells >> ENTRY_BITS] + (cells & ENTRY_MASK) * self.lanes)

    def sources_of(self, addresses: Array) -> tuple[int, int]:
        """Store what a gather reads: a vector for each entry, or else single places. Return where, and how many."""
        if self.lanes < WIDTH:
            spare = -len(addresses) % (WIDTH // self.lanes)
            addresses = np.append(addresses, addresses[-1:].repeat(spare))
            addresses = (addresses[:, None] + np.arange(self.lanes)).ravel()
        return self.sources.append(addresses), len(addresses)
