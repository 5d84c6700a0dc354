"""Bits that follow a linear recurrence over GF(2), and its taps.

A generator that combines earlier words by exclusive or has such a recurrence in every bit. One that adds or subtracts
them has it in the lowest. A polynomial is held as the integer of its coefficients.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Finding, Sketch

__all__ = ["characteristic_polynomial", "linear_bit", "packed"]

#: Taps are named up to the first number. From the second on, a long recurrence is no flaw: the Twister's has 134.
_FEW_TAPS, _MANY_TAPS = 10, 100


def packed(bits: Any) -> int:
    """Return the integer with these bits, the highest first."""
    return int.from_bytes(np.packbits(bits).tobytes()) >> -len(bits) % 8


@functools.lru_cache(256)
def characteristic_polynomial(sequence: int, length: int) -> int:
    """Return that of the shortest recurrence that gives a `packed` sequence. Its degree is the linear complexity.

    This is Berlekamp and Massey's result, by Euclid's algorithm on x^length and the sequence.
    """
    remainder, factor = 1 << length, 0
    divisor, polynomial = sequence, 1
    while (size := divisor.bit_length()) >= polynomial.bit_length():
        while (shift := remainder.bit_length() - size) >= 0:
            remainder ^= divisor << shift
            factor ^= polynomial << shift
        remainder, divisor = divisor, remainder
        factor, polynomial = polynomial, factor
    return polynomial


def _lags(polynomial: int) -> list[int]:
    """Return the taps of the sparsest small multiple, since a seed may lack a small factor of its generator's own."""
    multiples = [polynomial]
    for power in range(1, 13):
        multiples += [each ^ polynomial << power for each in multiples]
    return [lag for lag, digit in enumerate(f"{min(multiples, key=int.bit_count):b}") if lag and digit == "1"]


def _rule_of_words(words: Any, width: int, lags: list[int]) -> str | None:
    """Write the rule by which whole words follow from those at some lags, if it is an exclusive or, or a sum."""
    now, *past = (words[-lag - 32 :][:32].astype(np.int64) << 64 - width for lag in (0, *lags))
    terms = [f"x[n−{lag}]" for lag in lags]
    if np.array_equal(now, np.bitwise_xor.reduce(past)):
        return " xor ".join(terms)
    for signs in itertools.product((1, -1), repeat=len(lags)):
        if not np.diff(now - np.dot(signs, past)).any():
            total = "".join(f" {'+' if sign > 0 else '−'} {term}" for sign, term in zip(signs, terms, strict=True))
            constant = " + a constant" if np.any(now != np.dot(signs, past)) else ""
            return f"{total.removeprefix(' +').strip()}{constant} mod 2^{width}"
    return None


def linear_bit(words: Any, width: int, place: int, short: int) -> Finding:
    """Test one bit. At most 4^L of the sequences of any length have a recurrence of order L or less.

    One that has many taps, and an order above `short`, is called dense.
    """
    bits = (words >> place & 1).astype(bool)
    # A bit that is nearly constant has a short recurrence too, and is reported as stuck or biased.
    polynomial = characteristic_polynomial(packed(bits), bits.size) if 0.25 <= bits.mean() <= 0.75 else 1 << bits.size
    order = polynomial.bit_length() - 1
    log_p = (2 * order - bits.size + 1) * math.log(2)
    message = f"bit {place} is linear over GF(2): it follows from its own last {order:,} values"
    lags = _lags(polynomial) if log_p < -20 else []
    if len(lags) > _FEW_TAPS:
        message += f", by {len(lags):,} taps"
    elif lags and (rule := _rule_of_words(words, width, lags)):
        message = f"a linear recurrence: x[n] = {rule}"
    elif lags:
        message += f", by taps at lags {', '.join(map(str, lags))}"
    test = "dense-linear-bit" if order > short and not 0 < len(lags) < _MANY_TAPS else "linear-bit"
    return Finding(test, message, log_p, order, mechanism=True, sketch=Sketch(lags, [1] * len(lags), "lag", "tap"))
