"""Which samplers the kernel can run itself on a computed key. Python runs the others, one instruction at a time."""

from __future__ import annotations

from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.backends.target import Target
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.ideal import Exact
from fixedwalk.samplers.normal import InverseCDF, JaxNormal
from fixedwalk.samplers.streams import uniform_bits
from fixedwalk.samplers.uniform import Grid, Midpoints

__all__ = ["holds_grid", "kernel_fields", "lattice_bits"]


def lattice_bits(sampler: Sampler) -> int | None:
    """Return the width of a uniform sampler whose values any carrier holds exactly, and otherwise None."""
    return sampler.width if isinstance(sampler, Grid | Midpoints) and sampler.width <= 51 else None


def holds_grid(rule: Rounding, sampler: Sampler) -> bool:
    """Tell whether a sampler is a grid that a rule leaves as it is."""
    format = rule.format
    if format is None or not isinstance(sampler, Grid) or sampler.width > 53:
        return False
    if rule.flush and format.least_exponent + format.precision - 1 > -sampler.width:
        return False
    step = max(format.step_exponent(0), format.step_exponent(1 - sampler.width))
    return step <= -sampler.width and format.largest >= 1 - 2.0**-sampler.width


def kernel_fields(target: Target, sampler: Sampler, rule: Rounding) -> dict[str, int]:
    """Return the fields of an `Op.KEYED_DRAW` that say how the kernel draws, or that it must not."""
    carrier = target.carrier
    by_quantile = type(sampler).ideal is Sampler.ideal
    known = by_quantile if target.ideal else isinstance(sampler, Exact | InverseCDF | JaxNormal | Grid | Midpoints)
    unrounded = rule.format is None or holds_grid(rule, sampler)
    can_round = unrounded or (carrier is SINGLE and SINGLE.holds(rule))
    if not (known and carrier.compiled and can_round):
        return {"referred": True}

    enough = uniform_bits(carrier)
    bits = enough if target.ideal else min(getattr(sampler, "width", enough), enough)
    midpoint = target.ideal or not isinstance(sampler, Grid)
    lopsided = not target.ideal and isinstance(sampler, JaxNormal)
    return {"bits": bits, "midpoint": midpoint, "lopsided": lopsided, "unrounded": unrounded}
