"""What goes wrong in a part. Where it can be, a suspicion is tested by mending just that and stepping again."""

from __future__ import annotations

import dataclasses
import linecache
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.backends.target import CONSTANTS_OF
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.blame import signs
from fixedwalk.questions.blame.local_errors import LocalError, LocalErrors
from fixedwalk.questions.blame.parts import Part, format_words, has_width
from fixedwalk.questions.blame.search import Search
from fixedwalk.questions.blame.signs import Sign
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.operations import Operation
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.normal import JaxNormal
from fixedwalk.samplers.uniform import Grid, Midpoints

__all__ = ["Cause", "Diagnosis"]

#: A remedy explains a part's local error if it leaves no more than this share.
_EXPLAINED = 0.4
_DIRECTED = ("down", "up", "toward-zero")


@dataclass(frozen=True, kw_only=True)
class Cause:
    """What goes wrong in one part.

    Attributes
    ----------
    line, text
        The source line, as ``file:number``, and what it says; or None for a part that has none.
    faults
        Some of ``sum``, ``cancellation``, ``absorption``, ``overflow``, ``underflow``, ``constant``, ``mode``,
        ``zero``, ``sampler``, ``rounding`` and ``undecided``.
    reason
        The same in words, with measured sizes.
    local_error
        The root mean square error of one step if only this part is narrow, in spreads of the state.
    """

    line: str | None
    text: str | None
    faults: tuple[str, ...]
    reason: str
    local_error: float


def _with_more_range(spec: Any) -> Any:
    if isinstance(spec, FloatFormat):
        return FloatFormat(max(spec.exponent_bits, 11), spec.fraction_bits)
    return spec.fraction_bits if isinstance(spec, FixedFormat) else spec


class Diagnosis:
    """Explains the parts that a `mended` machine widens."""

    def __init__(self, study: Study, errors: LocalErrors, search: Search, mended: Machine) -> None:
        self._study = study
        self._errors = errors
        self._search = search
        self._mended = mended

    def cause(self, part: Part) -> Cause:
        """Say what goes wrong in a part."""
        narrow = self._errors.alone(part)
        error = self._errors.of(narrow)
        with np.errstate(all="ignore"):
            found = self._signs(part, narrow, error)
        line = part.line or next((sign.line for sign in found if sign.line), None)
        clauses = [sign.words + (f" (at {sign.line})" if sign.line not in (None, line) else "") for sign in found]
        return Cause(
            line=line and str(line),
            text=(line and linecache.getline(line.file, line.number).strip()) or None,
            faults=tuple(sign.fault for sign in found),
            reason="; and ".join(clauses),
            local_error=error.size,
        )

    def _explains(self, error: LocalError, narrow: Machine, **remedy: Any) -> bool:
        remedied = dataclasses.replace(narrow, **remedy)
        return error.size > 0 and self._errors.of(remedied).size < _EXPLAINED * error.size

    def _signs(self, part: Part, narrow: Machine, error: LocalError) -> list[Sign]:
        if part.kind == "sampler":
            return [self._sampler_sign(getattr(narrow, part.name), narrow, error)]
        if part.kind == "membership":
            return [Sign("rounding", f"the test of membership in {narrow.membership} misplaces the boundary")]
        if part.kind == "matmul":
            return [Sign("rounding", f"the operands of matrix products are rounded to {narrow.matmul}")]
        operations = self._errors.operations(part)
        if part.row is None:
            return [signs.worst_sum(operations, narrow.accumulator)]

        own = [operation for operation in operations if part.computes(operation)]
        mode = narrow.rounding_of(part.row, 1.0).mode
        roomier = {**narrow.rows, part.row: _with_more_range(part.spec)}
        if self._explains(error, narrow, rows=roomier, row_rounding={**narrow.row_rounding, part.row: mode}):
            return [self._range_sign(part.spec, error)]
        to_nearest = {**self._mended.row_rounding, part.row: "nearest-even"}
        if mode in _DIRECTED and self._would_do(part, row_rounding=to_nearest):
            words = f"rounding {mode} errs the same way each time, and rounding to nearest would do here"
            return [Sign("mode", words)]
        accumulator = "exact" if isinstance(self._errors.width, int) else self._errors.width
        if self._explains(error, narrow, accumulator=accumulator):
            return [signs.worst_sum(own, part.spec)]
        if part.kind == "state":
            return [self._state_sign(part.spec)]
        found = self._rounding_signs(part, own, operations)
        # A sum's share of one step's error may be small, and yet be the part that errs the same way each time.
        has_sum = any(operation.kind == "sum" and operation.terms > 2 for operation in own)
        if has_sum and self._would_do(part, accumulator=accumulator):
            return [signs.worst_sum(own, part.spec), *(sign for sign in found if sign.fault != "rounding")]
        return found

    def _would_do(self, part: Part, **remedy: Any) -> bool:
        """Tell whether the mended machine is enough with a part narrow again, and another remedy in its place."""
        assert part.row is not None
        rows = {**self._mended.rows, part.row: part.spec}
        return self._search.judge(dataclasses.replace(self._mended, rows=rows, **remedy)).verdict == "enough"

    def _rounding_signs(self, part: Part, own: list[Operation], operations: list[Operation]) -> list[Sign]:
        cancellation, absorption = signs.cancellation(operations), signs.absorption(own, part.spec)
        # Where a small step is lost, the difference that shows it later is only a symptom.
        here = cancellation is not None and cancellation.line == part.line
        ordered = [cancellation, absorption] if here else [absorption or cancellation]
        found = [sign for sign in (self._constant_sign(part, own), *ordered) if sign]
        plain = Sign("rounding", f"rounding to {format_words(part.spec)} is too coarse here")
        return found or [signs.vanishing_uniform(own, part.spec) or plain]

    def _constant_sign(self, part: Part, own: list[Operation]) -> Sign | None:
        """Constants are at fault if the mended machine is harmful with only those narrow again."""
        if (sign := signs.rounded_constants(own)) is None:
            return None
        rows = {**self._mended.rows, f"{CONSTANTS_OF}{part.row}": part.spec}
        return sign if self._search.judge(dataclasses.replace(self._mended, rows=rows)).verdict == "harmful" else None

    @staticmethod
    def _range_sign(spec: Any, error: LocalError) -> Sign:
        if error.overflows:
            return Sign("overflow", f"an overflow: values pass {float(spec.largest):.5g}, the largest of {spec}")
        return Sign(
            "underflow", f"an underflow: values are too near 0 for {spec}, whose least is 2^{spec.least_exponent}"
        )

    def _state_sign(self, spec: Any) -> Sign:
        kind, states = self._study.kind, self._errors.states
        units, sizes = kind.state_units(), np.median(np.abs(states), axis=0)
        steps = np.array([signs.grid_step(spec, size) for size in sizes])
        changes = np.abs(self._errors.right - states)
        moves = np.nan_to_num(np.nansum(changes, axis=0) / (changes > 0).sum(axis=0), nan=np.inf)
        worst = int(np.argmax(steps / np.minimum(moves, units.spreads)))

        name = kind.coordinate_name(worst)
        where = f"{name} is about {sizes[worst]:.3g}, where the grid step is {steps[worst]:.2g}"
        if moves[worst] < steps[worst]:
            return Sign("absorption", f"a step is under one ulp: {where}, and it moves by about {moves[worst]:.2g}")
        return Sign("rounding", f"the grid is too coarse: {where}")

    def _harms(self, sampler: Sampler) -> bool:
        """Tell whether the mended machine is harmful with a sampler put back. A loose coupling alone is no fault."""
        changes: dict[str, Any] = {sampler.law: sampler}
        return self._study.judge(dataclasses.replace(self._mended, **changes)).verdict == "harmful"

    def _sampler_sign(self, sampler: Sampler, narrow: Machine, error: LocalError) -> Sign:
        if not has_width(sampler) and not self._harms(sampler):
            words = f"{sampler} is not shown to be at fault: with it, a verdict takes more pairs than were allowed"
            return Sign("undecided", words)
        if isinstance(sampler, BlackBox):
            return Sign("sampler", f"no width helps: the values of {sampler} are at fault, and audit may tell how")
        if not has_width(sampler):
            return Sign("sampler", f"no width helps: {sampler} is too far from the {sampler.law} law")
        if isinstance(sampler, Grid) and self._explains(error, narrow, uniform=Midpoints(sampler.width)):
            return Sign(
                "zero", f"a uniform is 0 too often: with {sampler.width} bits, once in {2**sampler.width:,} draws"
            )
        if isinstance(sampler, JaxNormal):
            return Sign("sampler", f"JAX's normal has only {2**sampler.width:,} values here, and their mean is below 0")
        return Sign("sampler", f"{sampler} has too few bits, which show most in its tails")
