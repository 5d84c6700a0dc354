"""mpmath as a carrier: the authority for the ideal side."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import gmpy2
import numpy as np

from fixedwalk.arithmetic.carriers.base import Array, Carrier, exact_array, mapped
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.carriers.mpmath_functions import real_function
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.wide.quantile import quantile_guesses

__all__ = ["MpmathCarrier"]

#: mpmath's name for rounding to the nearest.
_NEAREST = "n"


class MpmathCarrier(Carrier):
    """mpmath numbers in a context of their own. It shares no numerical code with the other carriers."""

    name = "mpmath"
    dtype = np.dtype(object)

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self._mp = _mpmath_context(bits + 8, threading.get_ident())

    def array(self, values: Any) -> Array:
        from mpmath.libmp import from_man_exp

        mp = self._mp

        def one(x: Any) -> Any:
            if isinstance(x, gmpy2.mpq):
                return mp.mpf(int(x.numerator)) / int(x.denominator)
            if not gmpy2.is_regular(x):
                return mp.mpf(float(x))
            mantissa, exponent = x.as_mantissa_exp()
            return mp.make_mpf(from_man_exp(int(mantissa), int(exponent), mp.prec, _NEAREST))

        values = np.asarray(values)
        return mapped(mp.mpf, values) if values.dtype == np.float64 else mapped(one, exact_array(values))

    def wider(self, count: int = 0) -> Carrier:
        return WideCarrier(self.bits).wider(count)

    def apply(
        self, name: str, rounding: Rounding, operands: Sequence[Array], noise: Any = None, degree: int = 0
    ) -> tuple[Array, int]:
        assert rounding.format is None
        if name == "quantile":
            (tails,) = operands
            guesses = quantile_guesses(exact_array(tails).ravel())
            return mapped(self._quantile, tails, guesses.reshape(tails.shape)), 0
        return mapped(real_function(self._mp, name, degree), *operands), 0

    def _quantile(self, tail: Any, guess: float) -> Any:
        """Solve by Halley's method on erfc: mpmath's erfinv loses the far tail.

        It works on mpmath's raw numbers, as wrapping each in an object would take longer than erfc does.
        """
        from mpmath import libmp

        mp = self._mp
        nearest = mp.prec, _NEAREST
        tail = mp.convert(tail)._mpf_
        both_tails = libmp.mpf_shift(libmp.mpf_abs(tail, *nearest), 1)
        z = libmp.from_float(guess * math.sqrt(0.5))
        while True:
            excess = libmp.mpf_sub(libmp.mpf_erfc(z, *nearest), both_tails, *nearest)
            growth = libmp.mpf_exp(libmp.mpf_mul(z, z, *nearest), *nearest)
            newton = libmp.mpf_mul(libmp.mpf_mul(excess, growth, *nearest), self._half_root_pi._mpf_, *nearest)
            damping = libmp.mpf_sub(libmp.fone, libmp.mpf_mul(z, newton, *nearest), *nearest)
            z = libmp.mpf_add(z, libmp.mpf_div(newton, damping, *nearest), *nearest)

            # A step triples the good bits.
            _, mantissa, exponent, bits = newton
            if not mantissa or 3 * (exponent + bits) + 16 < -mp.prec:
                size = libmp.mpf_mul(z, self._root_two._mpf_, *nearest)
                return mp.make_mpf(libmp.mpf_neg(size) if libmp.mpf_sign(tail) < 0 else size)

    @functools.cached_property
    def _half_root_pi(self) -> Any:
        return self._mp.sqrt(self._mp.pi) / 2

    @functools.cached_property
    def _root_two(self) -> Any:
        return self._mp.sqrt(2)

    def enclose(
        self, rounding: Rounding, values: Array, relative: float, absolute: Any, noise: Any = None
    ) -> tuple[Array, int, int]:
        assert rounding.format is None
        return values, 0, 0


@functools.lru_cache(maxsize=32)
def _mpmath_context(precision: int, _thread: int) -> Any:
    """Return one thread's context: mpmath's functions raise its precision while they run."""
    import mpmath

    context = mpmath.MPContext()
    context.prec = precision
    return context
