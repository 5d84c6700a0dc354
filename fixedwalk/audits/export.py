"""Write just the bits that are really there, for test suites that expect every bit to be random."""

from __future__ import annotations

from typing import IO, Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.nulls import Lattice, Null
from fixedwalk.audits.structure import spacings
from fixedwalk.audits.ties import count_ties

__all__ = ["Exporter", "real_bits"]

#: Below this many leading bits, the error of the normal CDF in float64 is out of sight.
_CDF_BITS = 44


def _whole_lattice(null: Null) -> bool:
    return isinstance(null, Lattice) and null.law == "uniform" and null.points.bit_count() == 1


def real_bits(null: Null, head: Floats, rng: np.random.Generator) -> int:
    """Return how many leading bits of each value's uniform come from the source."""
    bits = null.sure_bits if null.law == "uniform" else min(null.sure_bits, _CDF_BITS)
    if _whole_lattice(null) or head.size < 100:
        return max(bits, 1)
    if (ties := count_ties(null, head, rng)).p_many < 1e-4:
        bits = min(bits, int(ties.bits + 0.4))
    elif null.sure_bits >= 50 and (finding := spacings(null.uniforms(head, rng))).p_value < 1e-4:
        bits = min(bits, int(finding.size) - 2)
    return max(bits, 1)


class Exporter:
    """Packs `bits` bits a value into bytes, most significant first. A last part of a byte is dropped."""

    def __init__(self, file: IO[bytes], null: Null, bits: int) -> None:
        self._file, self._null, self.bits = file, null, bits
        self._carried = np.empty(0, np.uint8)

    def add(self, x: Floats, u: Floats) -> None:
        """Write values, given with their uniforms."""
        self.add_words(
            (self._null.keys(x) if _whole_lattice(self._null) else u * 2.0**self.bits).astype(np.int64)
        )

    def add_words(self, words: Any) -> None:
        """Write the low bits of integers."""
        digits = np.unpackbits(words.astype(">u8").view(np.uint8).reshape(-1, 8), axis=1)[:, 64 - self.bits :]
        digits = np.concatenate([self._carried, digits.ravel()])
        whole = digits.size // 8 * 8
        self._file.write(np.packbits(digits[:whole]).tobytes())
        self._carried = digits[whole:]
