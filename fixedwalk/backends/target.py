"""One side of a machine, as a program runs on it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fixedwalk.arithmetic.api import operand
from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import CompiledCarrier
from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat, Format
from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding
from fixedwalk.arithmetic.simd.correct_rounding import is_tame
from fixedwalk.arithmetic.sums import Summation
from fixedwalk.backends.tape import Tape
from fixedwalk.ir.instructions import STATE, Instruction, Op, Rounds
from fixedwalk.samplers.base import Sampler

__all__ = ["CONSTANTS_OF", "UPCAST", "NamedType", "Target", "at_least_float32"]

#: Before the name of a row or a line, this names its constants alone.
CONSTANTS_OF = "constants of "
#: The named type of what a library computes in float32 if the state's type is narrower, and otherwise in that.
UPCAST = "upcast"

_IDEAL = Summation(UNROUNDED, UNROUNDED, pairwise=True)


def at_least_float32(format: Format | None) -> Format | None:
    """Return a format, with float32's bits if it is floating point and has fewer."""
    if isinstance(format, FloatFormat) and format.precision < 24:
        return FloatFormat(max(format.exponent_bits, 8), 23)
    return format


class NamedType(NamedTuple):
    """The rules of a floating type that the code names, and those samplers that follow its width."""

    rules: Summation
    samplers: Mapping[str, Sampler]


@dataclass(frozen=True, eq=False)
class Target:
    """A carrier, the samplers, and the rules of each row. The ideal side has no rules."""

    carrier: Carrier
    samplers: Mapping[str, Sampler]
    #: The rules of every row but those that the machine gives a format of their own, and the rules of those.
    usual: Summation | None = None
    named: Mapping[str, Summation] = field(default_factory=dict)
    #: Follows the random inputs, for a run of a single step.
    tape: Tape | None = None
    types: Mapping[str, NamedType] = field(default_factory=dict)
    #: The rule by which the operands of matrix products are rounded first.
    matmul: Rounding | None = None
    #: Whether the machine has an accumulator, and an order of adding, of its own. They come before the library's.
    own_accumulator: bool = False
    own_order: bool = False
    #: What the ideal side puts in the place of its constants, to see whether their own errors could matter.
    moved_data: Callable[[Array], Array] | None = None

    @property
    def ideal(self) -> bool:
        """Whether this is the ideal side."""
        return self.usual is None

    @property
    def stochastic(self) -> bool:
        """Whether any row rounds stochastically."""
        summations = map(self.summation, ["", *self.named, *self.types])
        return any(rules.result.stochastic or rules.accumulator.stochastic for rules in summations)

    def placed(self, instruction: Instruction) -> Instruction:
        """Return an instruction in the narrowest place that the machine names: its constants, its line, or its row.

        An instruction of a named type has that for its row.
        """
        if instruction.named_type is not None:
            instruction = instruction._replace(row=instruction.named_type)
        # The state and recorded rows are stored in their own formats, whichever line computes them.
        if not self.named or instruction.row == STATE or instruction.rounds is Rounds.IF_NAMED:
            return instruction
        places = [str(instruction.line), instruction.row]
        if instruction.op == Op.CONSTANT:
            places = [name for place in places for name in (CONSTANTS_OF + place, place)]
        row = next((place for place in places if place in self.named), instruction.row)
        left_its_type = instruction.named_type not in (None, row)
        return instruction._replace(row=row, off_grid=instruction.off_grid or left_its_type)

    def summation(self, row: str) -> Summation:
        """Return a row's rules."""
        return self.types[row].rules if row in self.types else self.named.get(row, self.usual or _IDEAL)

    def summation_of(self, instruction: Instruction) -> Summation:
        """Return the rules of one sum. A library adds a `widened` one pairwise, in at least float32."""
        rules, shape = self.summation(instruction.row), instruction.detail
        if shape.in_order:
            return dataclasses.replace(rules, accumulator=rules.result, pairwise=False, interleaved=1)
        if shape.widened and not self.own_accumulator:
            wider = dataclasses.replace(rules.accumulator, format=at_least_float32(rules.accumulator.format))
            rules = dataclasses.replace(rules, accumulator=wider)
        return dataclasses.replace(rules, pairwise=True) if shape.widened and not self.own_order else rules

    def sampler(self, law: str, named_type: str | None) -> Sampler:
        """Return the sampler that draws in a named type, or in the state's for None."""
        own = self.types[named_type].samplers if named_type and named_type in self.types else {}
        return own.get(law, self.samplers[law])

    def _sources(self, row: str | None) -> list[Summation]:
        """Return the rules that may have rounded a row's operands, unless those are `off_grid`."""
        own = self.types[row].rules if row and row in self.types else self.usual
        return [own or _IDEAL, *self.named.values()]

    def tame(self, row: str | None) -> bool:
        """Tell whether all of a row's operands are safe for compiled rounding."""
        formats = [rule.format for rules in self._sources(row) for rule in (rules.result, rules.accumulator)]
        return all(format and is_tame(format) for format in formats)

    def holds(self, rule: Rounding) -> bool:
        """Tell whether the carrier can round by a rule."""
        return not isinstance(self.carrier, CompiledCarrier) or self.carrier.holds(rule)

    def on_grid(self, rule: Rounding, row: str) -> bool:
        """Tell whether all of a row's operands lie on a rule's grid."""
        grid = rule.format
        if grid is None or grid.least_exponent > 0:
            return False
        fixed = isinstance(grid, FixedFormat)

        def coarser(format: Format | None) -> bool:
            if format is None or isinstance(format, FixedFormat) != fixed:
                return False
            return format.least_exponent >= grid.least_exponent and (fixed or format.precision <= grid.precision)

        return all(coarser(rules.result.format) for rules in self._sources(row))

    def rule(self, row: str, rounds: Rounds) -> Rounding:
        """Return the rule of one operation. A result with no value is NaN, since ``np.where`` may yet discard it."""
        rule = self.summation(row).result
        if rule.format is None or rounds is Rounds.NEVER:
            return UNROUNDED
        if rounds is Rounds.IF_NAMED and row not in self.named:
            return UNROUNDED
        if rounds is Rounds.AS_OPERAND and isinstance(rule.format, FixedFormat):
            return UNROUNDED
        mode = "nearest-even" if rounds in (Rounds.TO_NEAREST, Rounds.AS_OPERAND) else rule.mode
        return dataclasses.replace(rule, mode=mode, lenient=True)

    def constant(self, given: Array, row: str, rounds: Rounds) -> tuple[Array, int]:
        """Return constants in the carrier, rounded to nearest-even, and how many overflowed."""
        if self.moved_data is not None:
            given = self.moved_data(given)
        floats = approximate(given)
        if rounds is Rounds.AS_OPERAND:
            whole = given.dtype != object and bool((np.isfinite(floats) & (floats == np.rint(floats))).all())
            rounds = rounds if whole else Rounds.TO_NEAREST
        rule = self.rule(row, rounds)
        if rule.format is None:
            return self.carrier.array(given), 0
        # An infinite constant asks for the end of a range that has no special values, and is no overflow.
        infinite = np.isinf(floats) & (not rule.format.has_nan)
        # Only gmpy2 takes a fraction or a long integer exactly.
        carrier = self.carrier.wider() if given.dtype == object else self.carrier
        values, overflows = carrier.apply("convert", rule, [carrier.array(np.where(infinite, 0.0, given))])
        values = self.carrier.array(values)
        if infinite.any():
            values[floats == np.inf] = self.carrier.array(operand("a constant", rule.format.largest))
            values[floats == -np.inf] = self.carrier.array(operand("a constant", rule.lowest))
        return values, overflows
