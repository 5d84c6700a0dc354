"""Strategies for fixed-point and floating-point formats."""

from __future__ import annotations

from hypothesis import strategies as st

from fixedwalk.arithmetic.formats import (
    HLS_OVERFLOWS,
    HLS_ROUNDINGS,
    MAX_BITS,
    NAMED_FORMATS,
    FixedFormat,
    FloatFormat,
    Format,
    HlsFormat,
)
from fixedwalk.strategies.building import counts, validated

__all__ = ["fixed_formats", "float_formats", "formats", "hls_formats", "with_exponents"]

_USUALLY = st.sampled_from([True, False])


@validated
def fixed_formats(*, min_bits: int = 2, max_bits: int = 64) -> st.SearchStrategy[FixedFormat]:
    """Generate fixed-point formats with words of these widths: signed or not, and with the point anywhere near."""

    def of_width(width: int) -> st.SearchStrategy[FixedFormat]:
        places = st.integers(0, width) | st.integers(-4, min(width + 4, MAX_BITS))
        return places.flatmap(lambda f: st.builds(FixedFormat, st.just(width - f), st.just(f), _USUALLY))

    return counts("bits", min_bits, max_bits, 2, MAX_BITS).flatmap(of_width)


@validated
def hls_formats(*, min_bits: int = 2, max_bits: int = 64) -> st.SearchStrategy[HlsFormat]:
    """Generate the values of `fixed_formats` as ``ap_fixed`` and ``ap_ufixed``, with every mode of Vitis HLS."""

    def named(plain: FixedFormat, rounding: str | None, overflow: str | None) -> HlsFormat:
        return HlsFormat(plain.integer_bits, plain.fraction_bits, plain.signed, rounding, overflow)

    modes = st.sampled_from([None, *HLS_ROUNDINGS]), st.sampled_from([None, *HLS_OVERFLOWS])
    return st.builds(named, fixed_formats(min_bits=min_bits, max_bits=max_bits), *modes)


def with_exponents(exponent_bits: int, fraction_bits: int) -> st.SearchStrategy[FloatFormat]:
    """Generate the floating-point formats with these fields: IEEE-style, fn and fnuz, and some with another bias."""

    def built(kind: str, extra_bias: int) -> FloatFormat:
        return FloatFormat(exponent_bits, fraction_bits, kind == "ieee", kind != "fnuz", extra_bias)

    return st.builds(built, st.sampled_from(["ieee", "fn", "fnuz"]), st.sampled_from([0, 0, 0, 0, 1, 1, -1, 4, -3]))


@validated
def float_formats(*, min_bits: int = 4, max_bits: int = 64) -> st.SearchStrategy[FloatFormat]:
    """Generate floating-point formats with words of these widths, of every kind and of several biases."""

    def of_width(width: int) -> st.SearchStrategy[FloatFormat]:
        exponents = st.integers(2, min(width - 2, 11 if width <= 64 else 15))
        return exponents.flatmap(lambda e: with_exponents(e, width - 1 - e))

    spelled = counts("bits", min_bits, max_bits, 4, MAX_BITS).flatmap(of_width)
    named = [format for format in NAMED_FORMATS.values() if min_bits <= format.width <= max_bits]
    return spelled | st.sampled_from(named) if named else spelled


@validated
def formats(*, min_bits: int = 2, max_bits: int = 64) -> st.SearchStrategy[Format]:
    """Generate formats of both kinds, and HLS types."""
    fixed, hls = (strategy(min_bits=min_bits, max_bits=max_bits) for strategy in (fixed_formats, hls_formats))
    floating = [float_formats(min_bits=max(min_bits, 4), max_bits=max_bits)] if max_bits >= 4 else []
    return st.one_of(fixed, *floating, hls)
