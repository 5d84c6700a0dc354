"""Where a program's values lie. A value's places are used again once nothing can read it, so memory stays small."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Carrier
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.code import Arena, padded
from fixedwalk.ir.instructions import ENTRY_BITS, ENTRY_MASK, Cells, Instruction, Op, Operand, Segment
from fixedwalk.ir.slots import deaths_of

__all__ = ["Storage"]

#: Whether places hold real numbers, and how many they are.
_Kind: TypeAlias = tuple[bool, int]

_VALUE = np.dtype([("address", np.int64), ("real", bool), ("fills_vector", bool), ("constant", bool)])


@dataclass
class _Layout:
    """A linked segment's own values, and the places that it leaves free."""

    values: NDArray[Any]
    free: dict[_Kind, list[int]]


class Storage:
    """The memory of one group of chains, handed out one segment at a time between `begin` and `end`."""

    def __init__(self, carrier: Carrier, lanes: int) -> None:
        self._lanes = lanes
        self.reals = Arena(carrier.dtype, carrier.array(0.0)[()])
        self.integers = Arena(np.int64)
        self.sources = Arena(np.int64)
        self._layouts: dict[Segment, _Layout] = {}
        #: The values on the path to the current segment, by number.
        self._values = Arena(_VALUE)
        self._segment: Segment | None = None
        self._first_value = 0
        self._free: dict[_Kind, list[int]] = {}
        self._deaths: dict[int, list[int]] = {}
        self._held: dict[int, tuple[_Kind, int]] = {}
        self._scratch: list[tuple[_Kind, int]] = []

    @property
    def places(self) -> int:
        """How many places have been handed out, of all kinds."""
        return self.reals.top + self.integers.top + self.sources.top

    def begin(self, segment: Segment) -> None:
        """Start on a segment whose parent has been laid out."""
        parent = segment.parent
        if parent is not self._segment:
            self._values.top = 0
            for earlier in segment.path()[:-1]:
                self._values.append(self._layouts[earlier].values)
        free = {} if parent is None else self._layouts[parent].free
        self._free = {kind: list(addresses) for kind, addresses in free.items() if addresses}
        self._segment = segment
        self._first_value = self._values.top
        self._deaths = deaths_of(segment)
        self._held = {}

    def end(self) -> None:
        """Keep what the segment's children need to know."""
        assert self._segment is not None
        own = self._values.array[0, self._first_value : self._values.top].copy()
        self._layouts[self._segment] = _Layout(own, self._free)

    def _take(self, places: int, real: bool) -> tuple[_Kind, int]:
        kind = (real, padded(places))
        if addresses := self._free.get(kind):
            return kind, addresses.pop()
        return kind, (self.reals if real else self.integers).allocate(kind[1])

    def _name(self, instruction: Instruction, address: int, *, fills_vector: bool) -> None:
        number = self._values.allocate(1)
        assert number == instruction.result
        self._values.array[0, number] = (address, instruction.real, fills_vector, instruction.op == Op.CONSTANT)

    def define(self, instruction: Instruction) -> int:
        """Return the address of new places for an instruction's result."""
        # A matrix product writes whole vectors from the start of each column.
        overhang = WIDTH if instruction.op == Op.SUM and instruction.detail.repeats > 1 else 0
        kind, address = self._take(instruction.size * self._lanes + overhang, instruction.real)
        self._held[instruction.result] = kind, address
        self._name(instruction, address, fills_vector=self._lanes == WIDTH)
        return address

    def keep(self, values: NDArray[Any], *, real: bool) -> int:
        """Store constants for good, in every lane, and return their address."""
        arena = self.reals if real else self.integers
        places = len(values) * self._lanes
        address = arena.allocate(padded(places))
        arena.array[0, address : address + places].reshape(-1, self._lanes)[...] = values[:, None]
        arena.array[0, address + places : arena.top] = values[-1:]
        return address

    def define_constant(self, instruction: Instruction, address: int) -> None:
        """Let an instruction's result be constants that are kept already."""
        self._name(instruction, address, fills_vector=self._lanes == WIDTH or instruction.size == 1)

    def keep_result(self, instruction: Instruction) -> None:
        """Turn what now lies in the places of an instruction's result into constants."""
        first, arena = self.address(instruction.result), self.reals if instruction.real else self.integers
        values = arena.array[0, first : first + instruction.size * self._lanes : self._lanes]
        address = self.keep(values.copy(), real=instruction.real)
        self._values.array[0, instruction.result] = (
            address,
            instruction.real,
            instruction.size == 1 or self._lanes == WIDTH,
            True,
        )

    def scratch(self, places: int, *, real: bool = True) -> int:
        """Return the address of places that only the current instruction uses."""
        self._scratch.append(self._take(places, real))
        return self._scratch[-1][1]

    def release_after(self, instruction: Instruction) -> None:
        """Free an instruction's scratch places, and the values that it was the last to read."""
        for kind, address in [*self._scratch, *map(self._held.pop, self._deaths.get(id(instruction), ()))]:
            self._free.setdefault(kind, []).append(address)
        self._scratch.clear()

    def address(self, value: int) -> int:
        """Return where a value begins."""
        return int(self._values.array.item(value)[0])

    def address_of(self, operand: Operand) -> int:
        """Return where an operand begins."""
        return self.address(operand.value) + operand.offset * self._lanes

    def is_real(self, operand: Operand) -> bool:
        """Tell whether an operand lies among the reals."""
        return bool(self._values.array.item(operand.value)[1])

    def fills_vector(self, operand: Operand) -> bool:
        """Tell whether the vector at a single entry holds that entry alone, in the order of the lanes."""
        return bool(self._values.array.item(operand.value)[2])

    def is_constant(self, operand: Operand) -> bool:
        """Tell whether an operand's entries are in their places before any run."""
        return bool(self._values.array.item(operand.value)[3])

    def addresses_of(self, cells: Cells) -> NDArray[np.int64]:
        """Return where cells lie."""
        entries = cells & ENTRY_MASK
        return np.asarray(self._values.array[0]["address"][cells >> ENTRY_BITS] + entries * self._lanes)

    def sources_of(self, addresses: NDArray[np.int64]) -> tuple[int, int]:
        """Store what a gather reads: a vector for each entry, or else single places. Return where, and how many."""
        if self._lanes < WIDTH:
            spare = padded(len(addresses) * self._lanes) // self._lanes - len(addresses)
            addresses = np.concatenate([addresses, addresses[-1:].repeat(spare)])
            addresses = (addresses[:, None] + np.arange(self._lanes)).ravel()
        return self.sources.append(addresses), len(addresses)
