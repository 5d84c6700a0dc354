"""Strategies for machines and their samplers."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from hypothesis import strategies as st

from fixedwalk.arithmetic.formats import HLS_OVERFLOWS, HLS_ROUNDINGS, MAX_BITS, HlsFormat
from fixedwalk.arithmetic.modes import ROUNDING_MODES, SUBNORMALS
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import LAWS, Sampler
from fixedwalk.samplers.catalog import parse_sampler
from fixedwalk.strategies.building import counts, some_of, validated
from fixedwalk.strategies.number_formats import with_exponents
from fixedwalk.support.checks import check_choice, check_count, shown
from fixedwalk.support.errors import InputError

__all__ = ["machines", "samplers"]


@validated
def samplers(law: str = "normal", *, max_bits: int = 24) -> st.SearchStrategy[Sampler]:
    """Generate the built-in samplers of ``normal`` or ``uniform``, with their parameters."""
    bits = st.integers(1, check_count("max_bits", max_bits, least=2, most=MAX_BITS))
    small = st.sampled_from([0.5, -0.5, 0.125, -0.125, 2.0**-10])
    parameters: dict[str, st.SearchStrategy[Any]]
    if check_choice("law", law, LAWS) == "normal":
        parameters = {
            "inverse-cdf": bits,
            "jax": bits,
            "box-muller": bits.map(lambda b: max(b, 2)),
            "rounded": bits,
            "sum": st.integers(1, 16),
            "table": st.integers(1, min(max_bits, 8)),
            "clipped": st.integers(1, 6),
            "shifted": small,
            "scaled": small.map(lambda x: 1 + x),
        }
    else:
        moduli = st.integers(1, min(max_bits, 16)).flatmap(lambda b: st.integers(2, 2**b).map(lambda m: f"{m},{b}"))
        parameters = {"grid": bits, "midpoints": bits, "rounded": bits, "modulo": moduli, "tilted": small}
    # A name without a parameter still draws one, or everything would shrink to it.
    spelled = [values.map(f"{name}:{{}}".format) for name, values in parameters.items()]
    names = st.one_of(*spelled, st.booleans().map(lambda _: "exact"))
    return names.map(lambda name: parse_sampler(name, law))


@validated
def machines(
    *,
    min_bits: int = 4,
    max_bits: int = 32,
    roundings: Collection[str] = ROUNDING_MODES,
    rows: Collection[str] = (),
    vary_samplers: bool = True,
) -> st.SearchStrategy[Machine]:
    """Generate machines of both kinds of format, whose `width` is within the limits.

    Their ranges hold the numbers of a ball walk in a few dimensions. The rows named in `rows` may get widths
    and modes of their own. Sums come in every order, fused or not, and floating point may flush.
    """
    widths = counts("bits", min_bits, max_bits, 2, MAX_BITS)
    if isinstance(rows, str):
        raise InputError(f"rows={shown(rows)} is one name; give a list such as ['R', 'Y'].")
    modes = some_of("roundings", roundings, ROUNDING_MODES)
    orders = st.sampled_from(["sequential", "pairwise"]) | st.integers(2, 8).map("interleaved:{}".format)

    def by_row(values: st.SearchStrategy[Any]) -> st.SearchStrategy[dict[str, Any]]:
        return st.fixed_dictionaries({}, optional=dict.fromkeys(rows, values))

    options: dict[str, st.SearchStrategy[Any]] = {
        "accumulator": st.sampled_from([None, None, "exact"]),
        "summation": orders,
        "fused": st.booleans(),
        "rows": by_row(widths),
        "row_rounding": by_row(modes),
    }
    if vary_samplers:
        options |= {law: samplers(law, max_bits=max_bits) for law in LAWS}

    overflows = st.sampled_from(sorted(HLS_OVERFLOWS))
    fields = st.tuples(st.integers(5, 11), widths.map(lambda width: width - 1))
    floating = fields.flatmap(lambda bits: with_exponents(*bits))
    kinds = [
        st.builds(Machine, bits=widths, rounding=modes, overflow=overflows, row_overflow=by_row(overflows), **options),
        st.builds(Machine, format=floating, rounding=modes, subnormals=st.sampled_from(SUBNORMALS), **options),
    ]
    if spelled := [mode for mode in HLS_ROUNDINGS if mode in roundings]:
        hls = st.builds(HlsFormat, st.integers(10, 16), widths, st.just(True), st.sampled_from(spelled), overflows)
        kinds.append(st.builds(Machine, format=hls, **options))
    return st.one_of(kinds)
