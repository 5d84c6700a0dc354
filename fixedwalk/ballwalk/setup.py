"""A ball walk bound to a machine: every row's format, the constants, and the carriers that suit them."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from functools import cached_property
from typing import Any

from fixedwalk.arithmetic.carriers.base import Array, Carrier, exact_array
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE, SPARE_BITS
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.formats import FixedFormat
from fixedwalk.arithmetic.rounding import UNROUNDED
from fixedwalk.ballwalk.bodies.contains.oracle import ExactOracle
from fixedwalk.ballwalk.bodies.contains.screen import AnyScreen
from fixedwalk.ballwalk.membership import FormatOracle
from fixedwalk.ballwalk.rows import RULES
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.precision import GUARD_BITS, Precision
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["ROWS", "Setup"]

#: The rows of the error table.
ROWS = ("Phi", "R", "S", "W", "Y")


class Setup:
    """What is settled before a run of `walk` on `machine`.

    Attributes
    ----------
    rules
        The rounding rule of each name in `fixedwalk.ballwalk.rows.RULES`.
    normal, uniform
        The samplers, with their widths settled.
    radius, threshold
        r̂ and the void threshold, as exact gmpy2 numbers.
    overflows
        Overflows among those constants, by row.
    """

    def __init__(self, walk: BallWalk, machine: Machine) -> None:
        for name in machine.named_rows:
            if name not in RULES[:-1]:
                raise InputError(f"the ball walk has no row {shown(name)}; choose from {', '.join(RULES[:-1])}.")
        self.walk = walk
        self.machine = machine
        self.n = walk.dimension
        self.normal, self.uniform = machine.samplers
        magnitude = max(self.magnitudes.values())
        self.rules = {
            name: machine.rounding_of(name, magnitude, follows="W" if name == "U" else None) for name in RULES[:-1]
        }
        summation = machine.summation_of(self.rules["R"], "R")
        self.rules["sum"] = summation.accumulator
        for total, term in (("sum", "sum"), ("Y", "W")):
            grid, finer = self.rules[total].format, self.rules[term].format
            if isinstance(grid, FixedFormat) and finer and finer.least_exponent >= grid.least_exponent:
                self.rules[total] = dataclasses.replace(self.rules[total], aligned=True)
        self.pairwise = summation.pairwise
        self.parts = summation.in_parts(products=True)
        self.overflows: Counter[str] = Counter()
        wide = WideCarrier(self.authority_bits)
        self.radius, self.overflows["S"] = self.constant("S", wide, "convert", exact_array([walk.radius]))
        self.threshold, self.overflows["R"] = self.constant("R", wide, "sqrt", exact_array([self.n / 4]))
        self.oracle = self.new_oracle()
        #: Whether the test is exact and by inequalities. Kernels may leave any number of other tests to Python.
        self.plain_membership = machine.membership == "exact" and walk.body.shape is not None

    def new_oracle(self) -> ExactOracle | FormatOracle:
        """Return the implemented side's membership test, with no overflows counted yet."""
        return (
            self.walk.body.oracle if self.machine.membership == "exact" else FormatOracle(self.walk.body, self.machine)
        )

    def screen(self, carrier: Carrier) -> AnyScreen | None:
        """Return the implemented side's screen for one thread of a run, or None if kernels cannot decide."""
        if carrier not in self.precision.compiled:
            return None
        return self.oracle.screen()

    @cached_property
    def magnitudes(self) -> dict[str, float]:
        """For each row, a size that its values exceed with probability below e**-50·2**-width."""
        n, r = self.n, self.walk.radius
        widths = [spec for spec in (self.machine.width, *self.machine.rows.values()) if isinstance(spec, int)]
        step = 2.0 ** -min(*widths, 64)
        # The negated logarithm of that probability.
        surprise = 50 + 0.7 * max(*widths, 0)
        scale, shift = self.normal.envelope
        phi = scale * math.sqrt(2 * (surprise + math.log(n))) + shift + step
        # Laurent and Massart's bound on a chi-squared variable.
        length = scale * math.sqrt(n + 2 * math.sqrt(n * surprise) + 2 * surprise) + (shift + step) * math.sqrt(n)
        move = 4 * (r + 2 * step)
        return {
            "Phi": phi,
            "R": length**2 + n * step,
            "S": max((r + step) * phi + step, move),
            "U": 1 + step,
            "W": max(move, 1 + step),
            "Y": self.walk.extent + move,
        }

    def constant(self, row: str, carrier: Carrier, operation: str, *operands: Array) -> tuple[Array, int]:
        """Compute constants in a row's format, to nearest-even whatever the machine's mode. Also count overflows."""
        rule = self.rules[row]
        if rule.format:
            rule = dataclasses.replace(rule, mode="nearest-even", aligned=False)
        return carrier.apply(operation, rule, operands)

    @cached_property
    def typical(self) -> dict[str, float]:
        """The usual size of one entry of each row."""
        step = self.walk.radius / math.sqrt(self.n)
        return {"Phi": 1.0, "R": math.sqrt(self.n), "S": step, "U": 0.5, "W": step, "Y": self.walk.extent / 2}

    def step_exponent(self, row: str, size: float | None = None) -> int:
        """Return log₂ of a row's grid step at its usual size, or at `size`.

        A row that rounds nothing gets the step by which the samplers' own widths would show in it.
        """
        format, usual = self.rules[row].format, self.typical[row]
        if format is not None:
            return format.step_exponent(math.frexp(usual if size is None else size)[1])
        bits = max(getattr(sampler, "bits", None) or self.machine.width for sampler in (self.normal, self.uniform))
        return math.frexp(self.typical["W"] if row == "Y" else usual)[1] - 1 - max(bits, 1)

    @cached_property
    def reference_bits(self) -> int:
        """The accuracy at which the ideal side's error is `GUARD_BITS` below every row's grid step."""
        # The error of each row, in units of one operation's. The ideal Y is an offset from the implemented one.
        step = 4 * self.typical["W"]
        errors = {"Phi": 4.0, "R": max(math.sqrt(self.n) / 2, 4), "S": step, "W": step}
        errors["Y"] = step if self.rules["Y"].format else max(step, self.walk.extent / 8)
        finest = max(math.log2(size) - self.step_exponent(row) for row, size in errors.items())
        return math.ceil(finest) + GUARD_BITS + self.normal.lost_bits

    @cached_property
    def authority_bits(self) -> int:
        """The accuracy of mpmath, which also holds every implemented value and every position exactly enough."""
        widths = [rule.format.precision for rule in self.rules.values() if rule.format]
        position = math.frexp(self.walk.extent / self.typical["W"])[1]
        return max(64, self.reference_bits + max(position, 0), *widths) + 32

    @cached_property
    def precision(self) -> Precision:
        """What the walk asks of carriers."""
        if UNROUNDED in self.rules.values():
            bits = self.reference_bits
        else:
            bits = SPARE_BITS - min(self.step_exponent("Phi"), self.step_exponent("W", 0.75))
        if self.rules["sum"].mode == "exact" and (format := self.rules["Phi"].format):
            bits = max(bits, min(2 * format.precision - 8, DOUBLE.bits))
        return Precision(
            rules=list(self.rules.values()),
            # Other tests work in one word, and their steps in Python use operators that double words lack.
            compiled=[SINGLE, DOUBLE] if self.plain_membership else [SINGLE],
            implemented_bits=bits,
            reference_bits=self.reference_bits,
            wide_bits=self.authority_bits - 24,
            wide_reference_bits=self.authority_bits - 24,
            authority_bits=self.authority_bits,
        )

    @property
    def row_lams(self) -> dict[str, float]:
        """The λ at which each row's Ky Fan distance is the δ that it attains."""
        return {row: 1 / math.sqrt(self.n) if row in ("Phi", "R") else self.walk.radius / self.n for row in ROWS}

    def check_overflows(self, overflows: Counter[str]) -> None:
        """Raise if a constant or a row overflowed under ``overflow="raise"``. The membership test raises by itself."""
        for name, rule in self.rules.items():
            rule.report(
                self.overflows[name] + overflows[name], "the sum of squares" if name == "sum" else f"row {name}"
            )

    def describe(self) -> dict[str, Any]:
        """Return the walk's and the machine's settings, with every format settled, as plain values."""
        formats = {name: str(rule.format or "exact") for name, rule in self.rules.items()}
        machine = {**self.machine.describe(), "accumulator": formats.pop("sum"), "formats": formats}
        return {"walk": self.walk.describe(), "machine": {**machine, **self.machine.describe_rules(self.rules)}}
