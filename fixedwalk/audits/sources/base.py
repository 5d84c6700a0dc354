"""A source of values as a stream of arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from fixedwalk.support.errors import InputError

__all__ = ["CHUNK", "DEFAULT_SAMPLES", "Form", "Stream", "ValueSource"]

#: How many values are taken from a source that has no end.
DEFAULT_SAMPLES = 10**7
#: How many values are fetched at a time.
CHUNK = 1 << 17

#: How values come: with a type of their own, as bytes of a stated type, or printed.
Form: TypeAlias = Literal["array", "raw", "text"]


@dataclasses.dataclass(frozen=True)
class ValueSource:
    """A stream of arrays."""

    name: str
    form: Form
    chunks: Iterator[Any]
    #: How many values there are, or 0 if that is unknown.
    total: int = 0
    #: For a source that may never end, how many values to take by default.
    usual: int | None = None


class Stream:
    """Hands out a source's values in pieces of any size, up to a limit."""

    def __init__(self, source: ValueSource, limit: int | None) -> None:
        self._name = source.name
        self._chunks = filter(len, source.chunks)
        self._left = limit or 2**63
        self._rest = next(self._chunks, np.empty(0))

    def peek(self, count: int) -> Any:
        """Return the next `count` values, or as many as there are, and leave them to be taken."""
        count = min(count, self._left)
        parts, held, dtype = [self._rest], self._rest.size, self._rest.dtype
        while held < count and (chunk := next(self._chunks, None)) is not None:
            if chunk.dtype.name != dtype.name:
                raise InputError(f"{self._name} gave {dtype.name} values and then {chunk.dtype}; keep to one type.")
            parts.append(chunk)
            held += chunk.size
        if len(parts) > 1:
            self._rest = np.concatenate(parts, dtype=dtype)  # Otherwise the byte order would change.
        return self._rest[:count]

    def take(self, count: int) -> Any:
        """Take those values."""
        values = self.peek(count)
        self._rest = self._rest[values.size :]
        self._left -= values.size
        return values

    def pieces(self, size: int) -> Iterator[Any]:
        """Yield the rest of the values, `size` at a time."""
        while (piece := self.take(size)).size:
            yield piece
