"""What a step's own library decides, wherever a machine is silent."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from fixedwalk.arithmetic.formats import NAMED_FORMATS, FloatFormat, Format
from fixedwalk.arithmetic.rounding import Rounding, make_rounding
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import LAWS, Sampler
from fixedwalk.samplers.catalog import USUAL_SAMPLERS
from fixedwalk.samplers.normal import JaxNormal
from fixedwalk.samplers.uniform import Grid

__all__ = ["Conventions"]

_FLOAT32 = NAMED_FORMATS["float32"]


@dataclass(frozen=True)
class Conventions:
    """The defaults are those of a NumPy step.

    Attributes
    ----------
    summation
        The order of sums.
    jax_samplers
        Whether normals and uniforms are made as JAX makes them, from the fraction bits of their type.
    flushes
        Whether the formats with float32's range have no subnormals. Narrower ranges are computed in float32, and keep
        theirs.
    matmul_formats
        Those to which the library's devices round the operands of float32 products of matrices, the one in use first.
    """

    summation: str = "sequential"
    jax_samplers: bool = False
    flushes: bool = False
    matmul_formats: tuple[str, ...] = ()

    def samplers(self, machine: Machine, format: Format | None) -> dict[str, Sampler]:
        """Return the samplers that draw in a format, or at the machine's own width for None."""
        floating = isinstance(format, FloatFormat)
        width = machine.width if format is None else format.precision if floating else format.fraction_bits
        samplers = {law: getattr(machine, law).at_width(width) for law in LAWS}
        if self.jax_samplers:
            for own in (JaxNormal(), Grid()):
                if getattr(machine, own.law) == USUAL_SAMPLERS[own.law]:
                    samplers[own.law] = own.at_width(width - floating)
        return samplers

    def rule(self, machine: Machine, rule: Rounding) -> Rounding:
        """Return one of a machine's rules as the library applies it."""
        like_float32 = isinstance(rule.format, FloatFormat) and rule.format.exponent_bits == _FLOAT32.exponent_bits
        flush = self.flushes and like_float32 and machine.subnormals is None
        return dataclasses.replace(rule, flush=True) if flush else rule

    def matmul_rule(self, machine: Machine) -> Rounding | None:
        """Return the rule of the operands of matrix products, if they are rounded."""
        format = machine.matmul
        if format is None and isinstance(machine.format, FloatFormat) and machine.width <= _FLOAT32.precision:
            format = next(iter(self.matmul_formats), None)
        if format in (None, "exact"):
            return None
        return self.rule(machine, dataclasses.replace(make_rounding(format), lenient=True))
