"""Tables of bit patterns as Verilog's ``$readmemh`` reads them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

__all__ = ["Field", "write_hex"]

#: About this many words are spelled at a time.
_CHUNK = 2**16


class Field(NamedTuple):
    """Some consecutive words of every line."""

    name: str
    #: What the bits mean, such as a format's name.
    meaning: str
    #: Whole numbers as (line, word), and the bits of each. Negative ones are written in two's complement.
    codes: NDArray[Any]
    bits: NDArray[np.integer[Any]]
    #: Where a word has no value, and is written as unknown.
    unknown: NDArray[np.bool_]

    @property
    def width(self) -> int:
        """The bits of the widest word."""
        return int(self.bits.max(initial=1))


def _layout(fields: Sequence[Field]) -> Iterator[str]:
    lines, words = len(fields[0].codes), sum(field.codes.shape[1] for field in fields)
    yield f"lines: {lines}; words in a line: {words}; bits in the widest: {max(field.width for field in fields)}"
    yield "first  words   bits  name"
    first = 0
    for field in fields:
        count = field.codes.shape[1]
        yield f"{first:5}  {count:5}  {field.width:5}  {field.name}{field.meaning and ': '}{field.meaning}"
        first += count


def _spelled(field: Field, lines: slice) -> Iterator[str]:
    digits = -(-field.width // 4)
    for line in zip(*(part[lines].tolist() for part in (field.codes, field.bits, field.unknown)), strict=True):
        words = zip(*line, strict=True)
        yield " ".join("x" * digits if unknown else f"{code % 2**bits:0{digits}x}" for code, bits, unknown in words)


def write_hex(file: BinaryIO, fields: Sequence[Field], remarks: Iterable[str]) -> None:
    """Write comments that give the layout and the remarks, and then the fields side by side."""
    for comment in (*_layout(fields), *remarks):
        # Escaped, no name can end its comment.
        file.write(b"// " + comment.encode("unicode_escape") + b"\n")
    at_once = max(_CHUNK // sum(field.codes.shape[1] for field in fields), 1)
    for start in range(0, len(fields[0].codes), at_once):
        parts = [_spelled(field, slice(start, start + at_once)) for field in fields]
        file.writelines(f"{' '.join(line)}\n".encode() for line in zip(*parts, strict=True))
