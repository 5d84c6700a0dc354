"""Write just the bits that are really there, for test suites that expect every bit to be random."""

from __future__ import annotations

from typing import IO, Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.discrete import Discrete
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.reading import Reading
from fixedwalk.audits.structure import CLEAR
from fixedwalk.audits.ties import Ties
from fixedwalk.support.errors import InputError

__all__ = ["Exporter"]

#: Below this many leading bits, the error of the normal CDF in float64 is out of sight.
_CDF_BITS = 44


def _real_bits(null: Null, head: Floats) -> int:
    """Return how many leading bits of each value's uniform come from the source."""
    rng = np.random.default_rng(0)
    ties = Ties(null, head, rng, head.size)
    shown = [each.size - 2 for each in ties.spacings(null.uniforms(head, rng)) if each.p_value < CLEAR]
    most = 64 if null.law is UNIFORM else _CDF_BITS
    return max(int(min(null.clear_bits, most, ties.bits + 0.4 if ties.are_many else most, *shown)), 1)


class Exporter:
    """Packs `bits` bits a value into bytes, most significant first. A last part of a byte is dropped."""

    def __init__(self, file: IO[bytes], reading: Reading, null: Null, head: Floats) -> None:
        if isinstance(null.law, Discrete):
            raise InputError(f"values of {null.law} are no whole bits; leave out export, or give range_bits.")
        self._file = file
        self._null = null
        # Integers wider than a float64 go out whole, since their low bits are what other suites test.
        words = reading.words
        self._words = words if words and words.width > 53 and not words.lost and null == reading.own else None
        self.bits = self._words.width if self._words else null.word_bits or _real_bits(null, head)
        self._carried = np.empty(0, np.uint8)

    def add(self, stored: Any, x: Floats, u: Floats) -> None:
        """Write values, given as they were stored, as numbers, and as uniforms."""
        if self._words:
            words = self._words.of(stored)
        else:
            # The random point in a narrow cell may round up into the next.
            words = np.rint(self._null.cells(x)[0] * 2.0**self.bits) if self._null.word_bits else u * 2.0**self.bits
        digits = np.unpackbits(words.astype(">u8").view(np.uint8)).reshape(-1, 64)[:, -self.bits :]
        digits = np.append(self._carried, digits)
        whole, self._carried = np.split(digits, [digits.size // 8 * 8])
        self._file.write(np.packbits(whole).tobytes())
