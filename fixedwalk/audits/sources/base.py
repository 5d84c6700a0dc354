"""A source of values as a stream of arrays."""

from __future__ import annotations

import dataclasses
import math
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
        self._source = source
        self._left = limit or math.inf
        self._rest: Any = np.empty(0)
        self._dtype: str | None = None

    def take(self, count: int) -> Any:
        """Return the next `count` values, or as many as there are."""
        parts = []
        wanted = int(min(count, self._left))
        while wanted and self._has_more():
            part, self._rest = self._rest[:wanted], self._rest[wanted:]
            parts.append(part)
            wanted -= part.size
            self._left -= part.size
        if len(parts) < 2:
            return parts[0] if parts else self._rest[:0]
        return np.concatenate(parts, dtype=parts[0].dtype)  # Otherwise the byte order would change.

    def pieces(self, size: int) -> Iterator[Any]:
        """Yield the rest of the values, `size` at a time."""
        while (piece := self.take(size)).size:
            yield piece

    def _has_more(self) -> bool:
        """Fetch the next chunk if need be, and say whether a value is left."""
        while not self._rest.size and (chunk := next(self._source.chunks, None)) is not None:
            self._rest = chunk
            if chunk.size:
                self._check_type(chunk.dtype.name)
        return bool(self._rest.size)

    def _check_type(self, dtype: str) -> None:
        if self._dtype not in (None, dtype):
            raise InputError(
                f"{self._source.name} gave {self._dtype} values and then {dtype}; make it keep to one type."
            )
        self._dtype = dtype
