"""Which samplers the kernel can run itself on a computed key. Python runs the others, one instruction at a time."""

from __future__ import annotations

import dataclasses

from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.backends.randomness import DrawTable
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import Instruction
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.ideal import Exact
from fixedwalk.samplers.normal import InverseCDF, JaxNormal
from fixedwalk.samplers.streams import Purpose, uniform_bits
from fixedwalk.samplers.uniform import Grid, Midpoints

__all__ = ["draw_table", "is_often_tied", "kernel_fields"]


def draw_table(draw: Instruction, count: int, rule: Rounding, words: tuple[int, int] | None = None) -> DrawTable:
    """Describe an instruction's draws. Unless `words` says where, those that round them have the same key."""
    law, group, path = draw.detail
    words = words or ((Purpose.ROUNDING, 0) if rule.stochastic else None)
    return DrawTable(law, group, count, dataclasses.replace(rule, aligned=False), words, path, draw.named_type)


def _holds_grid(rule: Rounding, sampler: Sampler) -> bool:
    """Tell whether a sampler is a grid that a rule leaves as it is."""
    format = rule.format
    if format is None or not isinstance(sampler, Grid) or sampler.width > 53:
        return False
    if rule.flush and format.least_exponent + format.precision - 1 > -sampler.width:
        return False
    step = max(format.step_exponent(0), format.step_exponent(1 - sampler.width))
    return step <= -sampler.width and format.largest >= 1 - 2.0**-sampler.width


def is_often_tied(rule: Rounding, sampler: Sampler) -> bool:
    """Tell whether a rule rounds a lattice that any carrier holds. Only a conversion decides its ties quickly."""
    lattice = isinstance(sampler, Grid | Midpoints) and sampler.width <= 51
    return lattice and rule.format is not None and not _holds_grid(rule, sampler)


def kernel_fields(target: Target, sampler: Sampler, rule: Rounding) -> dict[str, int]:
    """Return the fields of an `Op.KEYED_DRAW` that say how the kernel draws, or that it must not."""
    carrier = target.carrier
    by_quantile = type(sampler).ideal is Sampler.ideal
    known = by_quantile if target.ideal else isinstance(sampler, Exact | InverseCDF | JaxNormal | Grid | Midpoints)
    unrounded = rule.format is None or _holds_grid(rule, sampler)
    can_round = unrounded or (carrier is SINGLE and SINGLE.holds(rule))
    if not (known and carrier.compiled and can_round):
        return {"referred": True}

    enough = uniform_bits(carrier)
    bits = enough if target.ideal else min(getattr(sampler, "width", enough), enough)
    midpoint = target.ideal or not isinstance(sampler, Grid)
    lopsided = not target.ideal and isinstance(sampler, JaxNormal)
    return {"bits": bits, "midpoint": midpoint, "lopsided": lopsided, "unrounded": unrounded}
