"""A rounding rule laid out as kernels read it."""

from __future__ import annotations

import functools
import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import FloatFormat, Format
from fixedwalk.arithmetic.modes import OVERFLOW_MODES, ROUNDING_MODES

__all__ = ["MODES", "rule_record"]

MODES = (*ROUNDING_MODES, "exact", "unrounded")

_LARGEST = Fraction(sys.float_info.max)

#: A float64 sum of two numbers of p bits rounds again like the exact sum if 53 ≥ 2p + 1 (Figueroa, 1995).
_MOST_BITS_ROUNDED_TWICE = 26

#: The modes to nearest that move a tie by half a step: how far they move it away from zero, and how far up.
_TIES = {"nearest-away": (0.5, 0), "nearest-toward-zero": (-0.5, 0), "nearest-up": (0, 0.5), "nearest-down": (0, -0.5)}

_FLAGS = (
    *("rounds", "floating", "has_nan", "keeps_specials", "lenient"),
    *("exact_sums", "quick_products", "quick", "clipped", "moves_ties"),
)
_RULE = np.dtype(
    [(name, np.int64) for name in (*_FLAGS, "mode", "overflow", "shift", "noise_mask", "size_mask")]
    + [(name, np.float64) for name in ("step", "inverse", "top", "top_low", "bottom", "bottom_low", "beyond")]
    + [(name, np.float64) for name in ("middle", "steepness", "reach", "splitter", "least")]
    + [(name, np.float64) for name in ("log_tiny", "log_huge", "huge")]
    + [(name, np.float64) for name in ("tie_outward", "tie_upward", "least_kept", "zero")],
    align=True,
)


@functools.lru_cache(maxsize=256)
def rule_record(
    format: Format | None,
    mode: str,
    overflow: str,
    *,
    random_bits: int,
    aligned: bool,
    lenient: bool,
    flush: bool,
    lowest: Fraction | None,
) -> NDArray[Any]:
    """Return an array of one record, from the fields of a `Rounding`. `lowest` may replace the format's."""
    records = np.zeros(1, _RULE)
    rule = records[0]
    rule["mode"] = MODES.index(mode)
    rule["log_tiny"], rule["log_huge"] = _logarithmic_range(format, overflow)
    rule["huge"] = math.exp(rule["log_huge"]) if rule["log_huge"] < 700 else math.inf
    if format is None:
        return records

    floating = isinstance(format, FloatFormat)
    rule["rounds"] = True
    rule["floating"] = floating
    rule["has_nan"] = format.has_nan
    rule["lenient"] = lenient
    rule["moves_ties"] = mode in _TIES
    rule["tie_outward"], rule["tie_upward"] = _TIES.get(mode, (0, 0))

    # A smaller result than `least_kept` becomes a zero, to which `zero` is added: −0 leaves its sign, and +0 drops it.
    if isinstance(format, FloatFormat) and (flush or not format.negative_zero):
        rule["least_kept"] = 2.0 ** (format.normal_exponent if flush else format.least_exponent)
        rule["zero"] = -0.0 if format.negative_zero else 0.0

    rule["exact_sums"] = aligned and not floating
    signless_zero = floating and not format.negative_zero
    rule["quick_products"] = mode == "nearest-even" and format.precision <= 50 and not signless_zero
    short = not floating or format.precision <= _MOST_BITS_ROUNDED_TWICE
    rule["quick"] = rule["quick_products"] and aligned and short
    rule["splitter"] = 2.0 ** max(53 - format.precision, 0) + 1
    # Without a sign, a negative number is out of range. Keeping its sign bit makes it look huge.
    rule["size_mask"] = 2**63 - 1 if format.lowest else -1

    rule["overflow"] = OVERFLOW_MODES.index(overflow)
    rule["noise_mask"] = 2**32 - 2 ** (32 - random_bits)
    # How many steps from a boundary the part of a result that float64 dropped can still matter.
    rule["reach"] = 2.0 ** (min(format.precision, 53) - 50) if mode == "stochastic" else 0.0
    if rule["least_kept"]:
        # No result then passes the first test of `round_single`, which spares all other formats a test for this.
        rule["reach"] = math.inf

    rule["shift"] = (format.precision - 1) << 52
    # Safe operands never come near float64's own ends, so moving a format's ends there changes nothing.
    # Under `flush`, the binade below the normal ones has full precision too. What lies below that is lost anyway.
    rule["step"] = 2.0 ** max(format.least_exponent - flush, -1000)
    rule["inverse"] = 1 / rule["step"]
    rule["least"] = 2.0**format.least_exponent

    rule["clipped"] = format.largest > _LARGEST
    rule["top"], rule["top_low"] = _words(min(format.largest, _LARGEST))
    rule["bottom"], rule["bottom_low"] = _words(max(format.lowest if lowest is None else lowest, -_LARGEST))
    rule["beyond"] = math.inf if isinstance(format, FloatFormat) and format.infinities else math.nan
    # Infinities and NaN are then their own roundings, and no overflow.
    rule["keeps_specials"] = overflow == "ieee" and rule["beyond"] == math.inf and format.has_nan
    rule["middle"] = 0.0 if format.lowest else rule["top"] / 2
    rule["steepness"] = -(2.0**60) * (1 + 2.0**-40) / (rule["top"] - rule["middle"])
    return records


def _logarithmic_range(format: Format | None, overflow: str) -> tuple[float, float]:
    """Return the logarithms of two sizes: all results below the first round alike, and all above the second."""
    least, top = (-1074, 1024) if format is None else (format.least_exponent, format.top_exponent)
    # Stochastic rounding looks 32 bits below the least step. Wrapping needs the low bits of any result.
    return (least - 36) * math.log(2), math.inf if format and overflow == "wrap" else (top + 2) * math.log(2)


def _words(limit: Fraction) -> tuple[float, float]:
    upper = float(limit)
    return upper, float(limit - Fraction(upper))
