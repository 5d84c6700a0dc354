"""Integers that no float64 holds, where a step turns them into real numbers on the one-word carrier.

`Op.TO_REAL` is meant to be exact, and the instruction after it rounds. Every other carrier holds 64 bits, so a chain
whose pilot run met such an integer takes two words. One that meets it only later needs a *stand-in*: a float64 that
the machine rounds as it would the integer.
"""

from __future__ import annotations

from fixedwalk.arithmetic.carriers.base import Array, approximate, exact_array
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.arithmetic.rounding import Rounding, make_rounding
from fixedwalk.ir.instructions import Line
from fixedwalk.support.errors import StepError

__all__ = ["any_long", "stand_ins"]

_TO_ODD = make_rounding("float64", "odd")
#: What has been rounded to odd in 53 bits can be rounded again, to so many, as if for the first time.
_MOST_BITS_AFTER_ODD = 51


def any_long(integers: Array) -> bool:
    """Tell whether a float64 would change any of some integers."""
    return any(float(k) != k for k in integers.ravel().tolist())


def stand_ins(integers: Array, rule: Rounding, line: Line) -> Array:
    """Return float64 values that a rule rounds as it would the integers, or raise if there are none."""
    format = rule.format
    if isinstance(format, FloatFormat) and format.precision == 53 and rule.mode == "nearest-even":
        return approximate(integers)

    # Wrapping needs the lowest bits, and stochastic rounding looks below the format's last.
    if format is not None and rule.overflow != "wrap":
        deciding_bits = format.precision + (rule.random_bits if rule.stochastic else 0)
        if deciding_bits <= _MOST_BITS_AFTER_ODD:
            values, _ = SINGLE.wider().apply("convert", _TO_ODD, [exact_array(integers)])
            return approximate(values)
    raise StepError(
        f"{line}: an integer of over 53 bits becomes a real number, which the pilot run did not show; "
        "shift it right first, or start the chain where it is that large."
    )
