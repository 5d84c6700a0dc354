"""Write just the bits that are really there, for test suites that expect every bit to be random."""

from __future__ import annotations

from typing import IO, Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.lattices import is_whole_lattice
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.audits.nulls import Null
from fixedwalk.audits.reading import Reading
from fixedwalk.audits.structure import spacings
from fixedwalk.audits.ties import count_ties

__all__ = ["Exporter"]

#: Below this many leading bits, the error of the normal CDF in float64 is out of sight.
_CDF_BITS = 44


def _real_bits(null: Null, head: Floats, rng: np.random.Generator) -> int:
    """Return how many leading bits of each value's uniform come from the source."""
    bits = null.clear_bits if null.law is UNIFORM else min(null.clear_bits, _CDF_BITS)
    if is_whole_lattice(null) or head.size < 100:
        return max(bits, 1)
    if (ties := count_ties(null, head, rng)).p_many < 1e-4:
        bits = min(bits, int(ties.bits + 0.4))
    elif null.clear_bits >= 50 and (finding := spacings(null.uniforms(head, rng))).p_value < 1e-4:
        bits = min(bits, int(finding.size) - 2)
    return max(bits, 1)


class Exporter:
    """Packs `bits` bits a value into bytes, most significant first. A last part of a byte is dropped."""

    def __init__(self, file: IO[bytes], reading: Reading, null: Null, head: Floats) -> None:
        self._file = file
        self._null = null
        # Integers wider than a float64 go out whole, since their low bits are what other suites test.
        words = reading.words
        self._words = words if words and words.width > 53 and not words.lost and null == reading.own else None
        self.bits = self._words.width if self._words else _real_bits(null, head, np.random.default_rng(0))
        self._carried = np.empty(0, np.uint8)

    def add(self, stored: Any, x: Floats, u: Floats) -> None:
        """Write values, given as they were stored, as numbers, and as uniforms."""
        if self._words:
            words = self._words.of(stored)
        elif is_whole_lattice(self._null):
            words = self._null.ranks(self._null.keys(x))
        else:
            words = u * 2.0**self.bits
        digits = np.unpackbits(words.astype(">u8").view(np.uint8).reshape(-1, 8), axis=1)[:, 64 - self.bits :]
        digits = np.concatenate([self._carried, digits.ravel()])
        whole = digits.size // 8 * 8
        self._file.write(np.packbits(digits[:whole]).tobytes())
        self._carried = digits[whole:]
