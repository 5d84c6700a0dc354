"""A user's chain bound to a machine: every row's format, and the carriers that suit them."""

from __future__ import annotations

import dataclasses
import math
import os
from typing import Any

from fixedwalk.arithmetic.carriers.base import Carrier
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.formats import NAMED_FORMATS, FixedFormat, FloatFormat, Format, parse_format
from fixedwalk.arithmetic.rounding import EXACT, UNROUNDED, Rounding, make_rounding
from fixedwalk.arithmetic.sums import Summation
from fixedwalk.backends.stepper import Rules, Stepper
from fixedwalk.backends.target import CONSTANTS_OF, UPCAST, NamedType, at_least_float32
from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.tracing.source_lines import lacks_code
from fixedwalk.ir.instructions import ELSEWHERE, STATE, Line
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.precision import GUARD_BITS, Precision
from fixedwalk.runs.simulation.pilot import Pilot
from fixedwalk.runs.simulation.runner import ChainRunner
from fixedwalk.samplers.base import LAWS, Sampler
from fixedwalk.samplers.catalog import USUAL_SAMPLERS
from fixedwalk.samplers.normal import JaxNormal
from fixedwalk.samplers.uniform import Grid
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["HEADROOM", "Binding"]

#: Integer bits that are left to us hold this many times the largest value of the pilot run.
HEADROOM = 256
#: gmpy2 and mpmath would take seconds over a step of more operations than this.
_HEAVY = 2**18
#: A NumPy step may name any of these on a path that has not been traced yet.
_NUMPY_TYPES = ("float16", "float32", "float64")
_FLOAT32 = NAMED_FORMATS["float32"]


class Binding:
    """What is settled before a run of `chain` on `machine`.

    Attributes
    ----------
    rules
        The rules of each row, of the state Y and of the operations ``elsewhere``.
    sized, magnitude
        Whether the pilot run chose any integer bits, and the size that it found them to need.
    """

    def __init__(self, chain: Chain, pilot: Pilot, machine: Machine) -> None:
        if machine.membership != "exact":
            raise InputError(
                Option("membership", str(machine.membership)),
                " is for the ball walk; in a Chain, put the test in a row of its own.",
            )
        self.chain = chain
        self.machine = machine
        self.pilot = pilot
        for name in self.unmet_names():
            self._check_untraced(name)
        program = pilot.program
        usual = machine.format or machine.bits
        specs = [machine.rows.get(name, name if name in program.types else usual) for name in self.row_names]
        self.sized = any(isinstance(spec, int) for spec in specs)
        saturating = {machine.overflow, *machine.row_overflow.values()} <= {None, "saturate", "saturate-symmetric"}
        self.magnitude = self.pilot.needed if saturating else self.pilot.largest
        self._format = machine.format if isinstance(machine.format, Format) else None
        self.samplers = self._samplers_in(self._format)
        self._types = [*program.types, *(_NUMPY_TYPES if program.growing else ())]
        self.rules = Rules(
            usual=self._summation(None),
            named={name: self._summation(name) for name in machine.named_rows if name not in self._types},
            types={name: self._named_type(name) for name in self._types},
            matmul=self._matmul_rule() if program.has_matmul or program.growing else None,
            own_accumulator=machine.accumulator is not None,
            own_order=machine.summation is not None,
            whole_state=pilot.dtype.kind != "f",
        )

    def unmet_names(self) -> list[str]:
        """Return the rows and lines that the machine names, and in which no path traced so far computes."""
        names = dict.fromkeys(str(name).removeprefix(CONSTANTS_OF) for name in self.machine.named_rows)
        if not names:
            return []
        met = {*self._traced_rows, *map(str, list(self.pilot.program.lines))}
        return [name for name in names if name not in met]

    def _check_untraced(self, name: str) -> None:
        """Raise unless a name is that of a line which a run may yet reach."""
        program = self.pilot.program
        file, _, number = name.rpartition(":")
        traced = [line for line in list(program.lines) if os.path.basename(line.file) == file]
        if not (traced and number.isdecimal()):
            raise InputError(
                f"{self.chain.name} has no row {shown(name)}; choose from {', '.join(map(repr, self._traced_rows))}, "
                f"or give a line such as {next(reversed(program.lines))}."
            )
        # A step that branches may reach the line on a path that has not been traced.
        if program.straight or all(lacks_code(Line(line.file, int(number))) for line in traced):
            numbers = sorted({line.number for line in traced})
            raise InputError(
                f"{self.chain.name} computes nothing on line {number} of {file}; choose from {shown(numbers)}."
            )

    def check_runnable(self) -> None:
        """Raise if integer bits were left to us, and the ideal chain outgrows any."""
        if self.sized and self.pilot.diverged:
            raise InputError(
                f"{self.chain.name} is {self.pilot.diverged}, so no integer bits would hold it; "
                "check its start and its step size, or give a format."
            )

    def runner(self, carrier: Carrier, seed: int) -> ChainRunner:
        """Return the side that rounds as the machine does."""
        self.check_runnable()
        return ChainRunner(Stepper(self.pilot.program, carrier, self.samplers, self.rules), self.pilot.start, seed)

    def _samplers_in(self, format: Format | None) -> dict[str, Sampler]:
        """Return the samplers that draw in a format, or at the machine's own width for None."""
        machine, floating = self.machine, isinstance(format, FloatFormat)
        width = machine.width if format is None else format.precision if floating else format.fraction_bits
        samplers = {law: getattr(machine, law).at_width(width) for law in LAWS}
        if self.pilot.conventions.keyed:
            for own in (JaxNormal(), Grid()):
                if getattr(machine, own.law) == USUAL_SAMPLERS[own.law]:
                    samplers[own.law] = own.at_width(width - floating)
        return samplers

    def _as_applied(self, rule: Rounding) -> Rounding:
        """Return one of the machine's rules as the step's library applies it."""
        like_float32 = isinstance(rule.format, FloatFormat) and rule.format.exponent_bits == _FLOAT32.exponent_bits
        flush = self.pilot.conventions.flushes and like_float32 and self.machine.subnormals is None
        return dataclasses.replace(rule, flush=True) if flush else rule

    def _matmul_rule(self) -> Rounding | None:
        """Return the rule of the operands of matrix products, if they are rounded."""
        machine, format = self.machine, self.machine.matmul
        if format is None and isinstance(machine.format, FloatFormat) and machine.width <= _FLOAT32.precision:
            format = next(iter(self.pilot.conventions.matmul_formats), None)
        if format in (None, "exact"):
            return None
        return self._as_applied(dataclasses.replace(make_rounding(format), lenient=True))

    def _row_around(self, name: str) -> str | None:
        """Return the row that a line follows when it is given only a mode, or None for any other name."""
        if name in self._traced_rows or name.startswith(CONSTANTS_OF):
            return None
        program = self.pilot.program
        known = [row for line, rows in list(program.lines.items()) if str(line) == name for row in rows]
        # A line that has not been traced may lie in any row.
        around = list(dict.fromkeys(known or program.regions))
        settings = (self.machine.rows, self.machine.row_rounding, self.machine.row_overflow)
        if any(by_row.get(row) != by_row.get(around[0]) for by_row in settings for row in around):
            raise InputError(
                f"{name} has a mode and no format, and may lie in rows that round differently ({', '.join(around)}); "
                "give that line a format too."
            )
        return around[0]

    def _summation(self, row: str | None) -> Summation:
        machine, conventions = self.machine, self.pilot.conventions
        around = None if row is None or row in machine.rows or row in self._types else self._row_around(row)
        usual = None
        if (name := around or row or "") in self._types:
            usual = at_least_float32(self._format) if name == UPCAST else parse_format(name)
        rule = machine.rounding_of(row, min(HEADROOM * self.magnitude, 1e308), follows=around, usual=usual)
        return machine.summation_of(self._as_applied(rule), row, conventions.summation)

    def _named_type(self, name: str) -> NamedType:
        rules = self._summation(name)
        samplers = self._samplers_in(rules.result.format)
        return NamedType(rules, {law: x for law, x in samplers.items() if x != self.samplers[law]})

    @property
    def _traced_rows(self) -> list[str]:
        program = self.pilot.program
        return list(dict.fromkeys([*program.regions, *program.types, STATE, *program.homes]))

    @property
    def row_names(self) -> list[str]:
        """The rows that have been traced so far, and the lines that have formats of their own."""
        return list(dict.fromkeys([*self._traced_rows, *self.machine.named_rows]))

    def _rules_of(self, row: str) -> Summation:
        rules = self.rules
        return rules.types[row].rules if row in rules.types else rules.named.get(row, rules.usual)

    @property
    def _summations(self) -> list[Summation]:
        """The machine's rules that a run can meet. A step that branches may yet enter a row not traced so far."""
        known = [self._rules_of(row) for row in self.row_names if row not in self.rules.types]
        return known if self.pilot.program.straight else [*known, self.rules.usual]

    def format_of(self, row: str) -> Format | None:
        """Return a row's format. One that is only recorded has that of the place where it is."""
        program = self.pilot.program
        if row == STATE and self.rules.whole_state:
            return None
        own = row in self.rules.named or row in program.regions or row in program.types
        return self._rules_of(row if own else program.homes.get(row, row)).result.format

    def samplers_of(self, law: str) -> list[Sampler]:
        """Return those that the step draws a law from, in any of its types, with the fewest bits first."""
        types = [self.rules.types.get(name or "") for own, name in list(self.pilot.program.draws) if own == law]
        usual = self.samplers[law]
        drawn = [usual if named is None else named.samplers.get(law, usual) for named in types]
        return sorted(drawn, key=lambda sampler: getattr(sampler, "bits", None) or 0) or [usual]

    @property
    def replaced_type(self) -> str | None:
        """The state's own floating type, if the machine has another format and that type is the narrow one."""
        own = parse_format(self.pilot.program.state_type)
        narrow = own.precision < max(self.machine.width, 24) and own.precision < 53
        return own.name if narrow and own != self._format and not self.rules.whole_state else None

    def step_exponent(self, row: str, size: float = 0.0) -> int:
        """Return log₂ of a row's grid step at its usual size, or at `size` if that is larger.

        A row that rounds nothing gets the step by which the samplers' own widths would show in it.
        """
        typical = self.pilot.typical
        width = self._sampler_bits
        # A row whose exact value is zero holds only rounding errors, which are about this large.
        least = math.ldexp(typical[STATE], -min(width, 900))
        exponent = math.frexp(max(size, typical.get(row) or typical[STATE], least))[1]
        format = self.format_of(row)
        return exponent - 1 - width if format is None else format.step_exponent(exponent)

    @property
    def _sampler_bits(self) -> int:
        return max(1, *(getattr(x, "bits", None) or self.machine.width for x in self.samplers.values()))

    @property
    def reference_bits(self) -> int:
        """The accuracy at which one operation's error is `GUARD_BITS` below every grid step at the pilot's sizes."""
        top = math.frexp(self.pilot.needed)[1]

        def needed(format: Format | None) -> int:
            if isinstance(format, FixedFormat):
                return min(top + format.fraction_bits, format.width)
            return self._sampler_bits if format is None else format.precision

        finest = max(needed(rule.result.format) for rule in self._summations)
        return finest + GUARD_BITS + self.samplers["normal"].lost_bits

    def _implemented_bits(self, rules: list[Rounding]) -> int:
        """Return the accuracy that the implemented side needs of a compiled carrier, beyond holding its rules."""
        # One word rounds every format that it holds, but seldom holds an exact sum of wide products.
        summed_exactly = [x.result.format for x in self._summations if x.accumulator == EXACT]
        bits = max((2 * format.precision + 8 for format in summed_exactly if format), default=0)
        bits = min(bits, DOUBLE.bits)
        if UNROUNDED in rules:
            # Unrounded float64 would be the system's own functions, whose last bits differ between computers.
            bits = max(bits, self.reference_bits, SINGLE.bits + 1)
        return max(bits, 64) if self.pilot.program.long_integers else bits

    def precision(self, least_reference_bits: int) -> Precision:
        """Return what the chain asks of carriers."""
        reference_bits = max(self.reference_bits, least_reference_bits)
        summations = [*self._summations, *map(self._rules_of, list(self.pilot.program.types))]
        rules = [rule for summation in summations for rule in (summation.result, summation.accumulator)]
        rules += [self.rules.matmul] if self.rules.matmul else []
        formats = [rule.format for rule in rules if rule.format]
        bits = self._implemented_bits(rules)
        wide_bits = max([bits, 64, *(format.precision + 16 for format in formats)])
        wide_reference_bits = max(reference_bits, wide_bits, 128) + 64
        return Precision(
            rules=rules,
            compiled=[] if any(format.least_exponent < -1074 for format in formats) else [SINGLE, DOUBLE],
            implemented_bits=bits,
            reference_bits=reference_bits,
            wide_bits=wide_bits,
            wide_reference_bits=wide_reference_bits,
            authority_bits=wide_reference_bits,
            heavy=self.pilot.program.sure_work > _HEAVY,
        )

    def describe(self) -> dict[str, Any]:
        """Return the chain's and the machine's settings, with every format settled, as plain values."""
        formats = {name: str(self.format_of(name) or "exact") for name in self.row_names}
        rules = {row: self._rules_of(row).result for row in self.row_names}
        own_formats = {format for row, format in formats.items() if row not in self._types}
        varied = self.machine.accumulator is None and len(own_formats) > 1
        accumulator = "as each row" if varied else str(self._rules_of(ELSEWHERE).accumulator.format or "exact")
        widens, widened = self.pilot.program.widens_sums, at_least_float32(self._format)
        if widens and self.machine.accumulator is None and not varied and widened:
            accumulator = str(widened)
        settled = {"accumulator": accumulator, "formats": formats, **self.machine.describe_rules(rules)}
        settled["summation"] = self.machine.summation or ("pairwise" if widens else self.pilot.conventions.summation)
        settled |= {law: str(self.samplers_of(law)[0]) for law in self.samplers}
        if any(rule.flush for rule in rules.values()):
            settled["subnormals"] = "flush"
        if self.rules.matmul is not None:
            settled["matmul"] = str(self.rules.matmul.format)
        if self.replaced_type is not None:
            settled["replaced_type"] = self.replaced_type
        return {"walk": self.chain.describe(), "machine": {**self.machine.describe(), **settled}}
