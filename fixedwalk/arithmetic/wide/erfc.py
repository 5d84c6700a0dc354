"""erfc with the same bits as MPFR's, and quicker for many operands: from its Taylor series at the nearest node.

The series is summed in whole numbers, whose products are the cheaper the smaller a term is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import gmpy2
from gmpy2 import mpz

from fixedwalk.arithmetic.wide.numbers import ZERO, Number, nearest_context, power_of_two

__all__ = ["erfc_at"]

#: The nodes are the multiples of 2**-_NODE_BITS up to `_LAST_NODE`. MPFR takes the few operands beyond.
_NODE_BITS = 8
_LAST_NODE = 3
#: Beyond this precision, the nodes would take more time and memory than most runs repay.
_MOST_BITS = 1200
#: The whole numbers have so many more fraction bits than the result has bits. erfc(3) is near 2**-16.
_GUARD_BITS = 48
#: A bound on a sum's error, in its last place. It has fewer than 2**7 terms, and each errs by a few units.
_ERROR = 2**10


def erfc_at(precision: int) -> Callable[[Number], Number]:
    """Return erfc, correctly rounded to the nearest at a precision. It keeps the series that it has needed."""
    nearest = nearest_context(precision)
    by_mpfr: Callable[[Number], Number] = nearest.erfc
    if precision > _MOST_BITS:
        return by_mpfr

    bits = precision + _GUARD_BITS
    unit = power_of_two(-bits)
    scale = power_of_two(bits + _NODE_BITS)
    multiply = nearest.mul
    series_at = functools.cache(functools.partial(_series, bits))

    def erfc(x: Number) -> Number:
        rough = float(x)
        if not 0.0 <= rough < _LAST_NODE or x.precision > precision:
            return by_mpfr(x)
        node, coefficients = series_at(round(rough * 2**_NODE_BITS))
        offset = mpz(multiply(x, scale)) - node
        total = 0
        for coefficient in coefficients:
            total = (total * offset >> bits) + coefficient
        result = multiply(unit, total - _ERROR)
        return result if result == multiply(unit, total + _ERROR) else by_mpfr(x)

    return erfc


def _series(bits: int, number: int) -> tuple[mpz, list[mpz]]:
    """Return a node's number and the series there, from its highest power down, with `bits` fraction bits.

    The series is in t = (x − node)·2**_NODE_BITS, which is at most ½ in size. The derivative g of erfc has g' = −2x·g,
    so its coefficients follow (k + 1)·g[k + 1] = −2·(node·g[k] + g[k − 1]). Each is thus below 8 times the larger of
    the two before, and the series may end where two successive ones are too small to count.
    """
    with nearest_context(bits + 8):
        node = number * power_of_two(-_NODE_BITS)
        coefficients = [mpz(gmpy2.erfc(node) * power_of_two(bits))]
        before = ZERO
        slope = -2 * gmpy2.exp(-node * node) * gmpy2.rec_sqrt(gmpy2.const_pi())
        power = 1
        while gmpy2.get_exp(abs(before) + abs(slope)) + bits > (_NODE_BITS + 1) * power:
            coefficients.append(mpz(slope / power * power_of_two(bits - _NODE_BITS * power)))
            before, slope = slope, -2 * (node * slope + before) / power
            power += 1
    return mpz(number) << bits, coefficients[::-1]
