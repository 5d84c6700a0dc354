"""What goes wrong in each part of a simulated machine. Where it can be, a suspicion is tested by mending just that."""

from __future__ import annotations

import dataclasses
from functools import cached_property
from typing import Any

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.backends.target import CONSTANTS_OF
from fixedwalk.ir.instructions import STATE
from fixedwalk.questions.bias.averages import RUN_FAILURES
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.blame import signs
from fixedwalk.questions.blame.local_errors import LocalErrors
from fixedwalk.questions.blame.machine_parts import MachineParts, has_width
from fixedwalk.questions.blame.parts import Part, Sign, Width, format_words
from fixedwalk.questions.blame.search import Search
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.operations import Operation
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.normal import JaxNormal
from fixedwalk.samplers.uniform import Grid, Midpoints

__all__ = ["Diagnosis"]

#: The values inside so many steps are looked into.
_INSPECTED = 16
#: A remedy explains a part's local error if it leaves no more than this share.
_EXPLAINED = 0.4
_DIRECTED = ("down", "up", "toward-zero")


def _with_more_range(spec: Any) -> Any:
    if isinstance(spec, FloatFormat):
        return FloatFormat(max(spec.exponent_bits, 11), spec.fraction_bits)
    return spec.fraction_bits if isinstance(spec, FixedFormat) else spec


class Diagnosis(LocalErrors):
    """The `Evidence` of a simulated machine, whose values can be looked into."""

    _kind: Kind

    def __init__(self, study: Study, search: Search, parts: MachineParts, given: Judgement, width: Width) -> None:
        super().__init__(study, parts, given, width)
        self._search, self._parts = search, parts
        self._ruins_by_zero = bool(given.rare and given.rare.ruins and given.rare.culprit(given.rare.length).is_zero)

    def _operations(self, narrow: Machine) -> list[Operation]:
        try:
            return self._kind.operations(narrow, self._wide, self._seed, self._states[:_INSPECTED])
        except RUN_FAILURES:
            return []

    @cached_property
    def _exact_lines(self) -> set[str]:
        operations = self._operations(self._wide)
        rounding = {str(operation.line) for operation in operations if not signs.is_exact(operation)}
        return {str(operation.line) for operation in operations} - rounding

    def is_exact(self, part: Part) -> bool:
        return part.kind == "line" and part.name in self._exact_lines

    def signs(self, part: Part, mended: Machine) -> list[Sign]:
        narrow = self._parts.alone(part, self._width, with_lines=True)
        setting = self._parts.settings.get(part)
        if part.kind == "sampler":
            return [self._sampler_sign(setting, narrow, mended)]
        if part.kind == "membership":
            return [Sign("rounding", f"the test of membership in {setting} misplaces the boundary")]
        if part.kind == "accumulator":
            return signs.worst_sum(self._operations(narrow), setting)
        if part.kind == "matmul":
            rounding = Sign("rounding", f"the operands of matrix products are rounded to {setting}")
            return [rounding, *signs.offset(self._operations(narrow))]
        return self._row_signs(self._parts.rows[part], narrow, mended)

    def _explains(self, narrow: Machine, **remedy: Any) -> bool:
        return self._error(dataclasses.replace(narrow, **remedy))[0] < _EXPLAINED * self._error(narrow)[0]

    def _row_signs(self, rows: dict[str, Any], narrow: Machine, mended: Machine) -> list[Sign]:
        def verdict(narrow_rows: dict[str, Any], **remedy: Any) -> str:
            return self._search.trial(mended.with_formats(rows={**mended.rows, **narrow_rows}, **remedy)).verdict

        spec = next(iter(rows.values()))
        modes = {row: narrow.rounding_of(row, 1.0).mode for row in rows}
        roomier = {**narrow.rows, **dict.fromkeys(rows, _with_more_range(spec))}
        if self._explains(narrow, rows=roomier, row_rounding={**narrow.row_rounding, **modes}):
            if self._error(narrow)[1]:
                return [Sign("overflow", f"an overflow: values pass {float(spec.largest):.5g}, the largest of {spec}")]
            return [Sign("underflow", f"an underflow: {spec} has no value between 0 and 2^{spec.least_exponent}")]
        nearest = {**mended.row_rounding, **dict.fromkeys(rows, "nearest-even")}
        if (mode := next(iter(modes.values()))) in _DIRECTED and verdict(rows, row_rounding=nearest) == "enough":
            return [Sign("mode", f"rounding {mode} errs the same way each time", edit="round {} to nearest")]
        if STATE in rows:
            return [self._state_sign(spec)]

        operations = self._operations(narrow)
        own = [operation for operation in operations if operation.row in rows or str(operation.line) in rows]
        found = signs.lost_digits(own, operations, spec)
        constants = {CONSTANTS_OF + row: spec for row in rows}
        if (rounded := signs.rounded_constants(own)) and verdict(constants) == "harmful":
            found = rounded + found
        accumulator = self._parts.accumulator(self._width)
        if (sums := signs.worst_sum(own, spec)) and verdict(rows, accumulator=accumulator) == "enough":
            pairwise = ", or pairwise" if verdict(rows, summation="pairwise") == "enough" else ""
            return [sums[0]._replace(edit="sum {} in {width}" + pairwise), *found]
        if sums and self._explains(narrow, accumulator=accumulator):
            return sums
        plain = Sign("rounding", f"rounding to {format_words(spec)} is too coarse here")
        return [*(found or signs.vanishing_uniform(own, spec) or [plain]), *signs.offset(own)]

    def _sampler_sign(self, sampler: Any, narrow: Machine, mended: Machine) -> Sign:
        if not has_width(sampler):
            return self._unsound_sign(sampler, mended)
        values = f"{2**sampler.width:,}"
        if isinstance(sampler, Grid) and (
            self._ruins_by_zero or self._explains(narrow, uniform=Midpoints(sampler.width))
        ):
            return Sign("zero", f"a uniform is 0 too often: with {sampler.width} bits, once in {values} draws")
        if isinstance(sampler, JaxNormal):
            return Sign("sampler", f"JAX's normal has only {values} values here, and their mean is below 0")
        return Sign("sampler", f"{sampler} has too few bits, which show most in its tails")

    def _unsound_sign(self, sampler: Sampler, mended: Machine) -> Sign:
        """A sampler is at fault only if it does harm when it is put back. A loose coupling alone is no fault."""
        edit = f"replace the {sampler.law} sampler with a sound one"
        if self._search.trial(mended.with_formats(**{sampler.law: sampler})).verdict != "harmful":
            words = f"{sampler} is not shown to be at fault: with it, a verdict takes more pairs than were allowed"
            return Sign("undecided", words, edit=f"raise the effort, or {edit}")
        if isinstance(sampler, BlackBox):
            words = f"the values of {sampler} are at fault, and audit may tell how"
        else:
            words = f"{sampler} is too far from the {sampler.law} law"
        return Sign("sampler", f"no width helps: {words}", edit=edit)
