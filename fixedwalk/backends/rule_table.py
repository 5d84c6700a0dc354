"""The rounding rules of a linked program, and which shortcuts the kernel may take with each.

The shortcuts rest on two promises about operands. A rule is `aligned` if all of them lie on its grid, and an
instruction is `careful` unless none of them can be of extreme size. An operand that is `off_grid` keeps neither.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding
from fixedwalk.arithmetic.simd.partial_sums import PAIRWISE
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import Instruction, Op

__all__ = ["LinkedSum", "RuleTable", "is_quick_rule"]

#: On the ideal side, sums of more terms than this go pairwise, which keeps their error small.
_LONG_SUM = 256


@functools.lru_cache
def is_quick_rule(rule: Rounding) -> bool:
    """Tell whether `fixedwalk.arithmetic.simd.quick` serves a rule, and its format has negative numbers."""
    return rule.format is not None and rule.lowest < 0 and bool(rule.record[0]["quick"])


class LinkedSum(NamedTuple):
    """How a sum rounds its result and its partial sums, and the fields of its `Code`."""

    rule: Rounding
    accumulator: Rounding
    fields: dict[str, int]
    #: A quick way leaves its total in the accumulator. Whether another instruction must round it from there.
    converts: bool
    #: How many partial sums may wait at one time.
    waiting: int


class RuleTable:
    """Numbers the rules that a target's instructions need.

    Attributes
    ----------
    entries
        Each rule, with the row that its overflows count for. Those of the algorithm's own rules count for none.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self.entries: list[tuple[Rounding, str | None]] = [(UNROUNDED, None)]
        self._settled: dict[Any, tuple[Rounding, dict[str, int]]] = {}

    def fields(self, rule: Rounding, row: str | None, *, any_operand: bool = False) -> dict[str, int]:
        """Return the fields that say how to round by a rule."""
        if (rule, row) not in self.entries:
            self.entries.append((rule, row))
        number = self.entries.index((rule, row))
        return {
            "rule": number,
            "accumulator": number,
            "careful": rule != UNROUNDED and (any_operand or not self._target.tame(row)),
            "strict": rule.format is not None and rule.overflow == "raise",
            "unrounded": rule == UNROUNDED,
            "referred": not self._target.holds(rule),
        }

    def of(self, instruction: Instruction) -> tuple[Rounding, dict[str, int]]:
        """Return how an instruction rounds its result, and the fields of its `Code` that say so."""
        op, row, rounds = instruction.op, instruction.row, instruction.rounds
        any_operand = op == Op.CONVERT or instruction.off_grid
        key = (op, row, rounds, any_operand)
        if key not in self._settled:
            if isinstance(rounds, Rounding):
                rule, owner = dataclasses.replace(rounds, lenient=True), None
            else:
                rule, owner = self._target.rule(row, rounds), row
            rule = dataclasses.replace(rule, aligned=not any_operand and self._target.on_grid(rule, row))
            fields = self.fields(rule, owner, any_operand=any_operand)
            last_quick = Op.DIV if isinstance(rule.format, FloatFormat) else Op.MUL
            quick = op <= Op.DIV if fields["unrounded"] else Op.ADD <= op <= last_quick and not fields["careful"]
            self._settled[key] = rule, fields | {"quick": quick}
        return self._settled[key]

    def _accumulator(self, instruction: Instruction) -> Rounding:
        accumulator = self._target.summation_of(instruction).accumulator
        if accumulator.format is None:
            return accumulator
        # Products have just been rounded into the accumulator.
        products = len(instruction.operands) == 2
        aligned = products or (self._target.on_grid(accumulator, instruction.row) and not instruction.off_grid)
        return dataclasses.replace(accumulator, lenient=True, aligned=aligned)

    def of_sum(self, instruction: Instruction) -> LinkedSum:
        """Return how an `Op.SUM` rounds."""
        target, terms = self._target, instruction.detail.terms
        rule, outer = self.of(instruction)
        accumulator = self._accumulator(instruction)
        inner = self.fields(accumulator, instruction.row, any_operand=instruction.off_grid)
        summation = target.summation_of(instruction)
        pairwise = terms > _LONG_SUM if target.ideal else summation.pairwise
        how = summation.in_parts(products=len(instruction.operands) == 2)

        in_one_run = not pairwise and how is None
        simple = accumulator.aligned and accumulator.mode == "nearest-even" and in_one_run and terms > 1
        quick = target.ideal or (simple and not inner["careful"])
        has_short_form = pairwise and terms > 1 and is_quick_rule(accumulator) and not rule.stochastic
        last = inner if quick or has_short_form else outer

        # What either of the two rules asks for holds for the whole sum.
        fields = {name: max(last[name], inner[name]) for name in inner}
        fields.update(rule=last["rule"], accumulator=inner["rule"], quick=quick, pairwise=pairwise)
        waiting = terms.bit_length() + 1
        if how is not None:
            fields.update(in_parts=True, parts=how.parts, fused=how.fused)
            waiting = terms if how.parts == PAIRWISE else min(how.parts, terms)

        same_values = (rule.format, rule.overflow) == (accumulator.format, accumulator.overflow)
        return LinkedSum(rule, accumulator, fields, converts=last is inner and not same_values, waiting=waiting)
