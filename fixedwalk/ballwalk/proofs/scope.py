"""The hypotheses of the theorems in docs/proofs.md. Each function names one that fails, or returns None.

Every check lists what is allowed. A new mode, sampler or setting is therefore outside every theorem until it is added.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.arithmetic.rounding import EXACT
from fixedwalk.ballwalk.bodies.shapes import Box
from fixedwalk.ballwalk.diagnosis import SYMMETRIC_MODES
from fixedwalk.ballwalk.proofs.causes import row_in_words
from fixedwalk.ballwalk.proofs.roundoff import contains
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.samplers.normal import InverseCDF
from fixedwalk.samplers.uniform import Grid

__all__ = ["SIGNED_ROUNDINGS", "WIDEST", "cube_fault", "exact_sum_fault", "machine_fault", "symmetry_fault"]

#: The widest sampler or state. Every bound is then above 2**-520, so what underflows a float64 is within its margin.
WIDEST = 512
#: The rows whose roundings see the sign of a coordinate, and how many of them a coordinate of the step passes through.
SIGNED_ROUNDINGS = {"Phi": 1, "S": 2, "W": 1}

#: Stochastic rounding is symmetric in law, but for a bias that is paid for.
_SYMMETRIC_MODES = (*SYMMETRIC_MODES, "stochastic")
#: These are monotone, keep the values of the grid, and err by at most `RoundingBound.of`.
_MODES = (*_SYMMETRIC_MODES, "down", "up", "nearest-down", "nearest-up")
#: `sum_loss` bounds these orders of adding, fused or not.
_SUMMATIONS = ("sequential", "pairwise", "interleaved")

#: The settings that the proofs have been checked against. Any other must have its default value.
_RULE_SETTINGS = ("format", "mode", "overflow", "random_bits", "aligned")
_FORMAT_SETTINGS = {
    FixedFormat: ("integer_bits", "fraction_bits", "signed"),
    FloatFormat: ("exponent_bits", "fraction_bits", "infinities"),
}
_MACHINE_SETTINGS = (
    *("normal", "uniform", "membership", "summation", "fused"),
    # These act only through the rows' rules.
    *("bits", "format", "rows", "accumulator", "rounding", "overflow", "random_bits"),
    *("subnormals", "row_rounding", "row_overflow"),
)


def _other_setting(record: Any, known: Collection[str]) -> str | None:
    """Spell out a setting that is not among the known ones, and does not have its default value."""
    for setting in dataclasses.fields(record):
        value = getattr(record, setting.name)
        default = setting.default_factory() if callable(setting.default_factory) else setting.default
        if setting.name not in known and value != default:
            return f"{setting.name}={value}"
    return None


def _rule_fault(setup: Setup, row: str) -> str | None:
    rule = setup.rules[row]
    if row == "sum" and rule == EXACT:
        return None
    place = row_in_words(row)
    if rule.format is None or type(rule.format) not in _FORMAT_SETTINGS:
        return f"{place} is in neither fixed nor floating point"
    if rule.mode not in _MODES:
        return f"{place} rounds {rule.mode}"
    other = _other_setting(rule, _RULE_SETTINGS) or _other_setting(rule.format, _FORMAT_SETTINGS[type(rule.format)])
    return other and f"{place} has {other}"


def _sampler_fault(setup: Setup) -> str | None:
    normal, uniform = setup.normal, setup.uniform
    if type(normal) is not InverseCDF:
        return f"the normal sampler is {normal.name}, not inverse-cdf"
    if type(uniform) is not Grid:
        return f"the uniform sampler is {uniform.name}, not grid"
    if normal.width < 3:
        return "the normal sampler has under 3 bits"
    if max(normal.width, uniform.width) > WIDEST:
        return f"a sampler has over {WIDEST} bits"
    format = setup.rules["U"].format
    # The narrowest word has two bits.
    values = FixedFormat(max(2 - uniform.width, 0), uniform.width, signed=False)
    return None if contains(format, values) else f"row U ({format}) rounds the values of {uniform.name}"


def machine_fault(setup: Setup) -> str | None:
    """Check what every theorem needs: the dimension, the membership test, the roundings and the samplers."""
    machine = setup.machine
    if setup.n < 2:
        return "the body has one dimension"
    if machine.membership != "exact":
        return "the membership test rounds"
    if machine.summation is not None and machine.summation.partition(":")[0] not in _SUMMATIONS:
        return f"sums are {machine.summation}"
    if other := _other_setting(machine, _MACHINE_SETTINGS):
        return f"the machine has {other}"
    for row in setup.rules:
        if fault := _rule_fault(setup, row):
            return fault
    return _sampler_fault(setup)


def cube_fault(setup: Setup) -> str | None:
    """Check that the walk starts at a uniform point of [−1, 1]ⁿ, rounded to a fixed grid that holds the faces."""
    walk, grid = setup.walk, setup.rules["Y"].format
    body = walk.body
    if type(body) is not Box or {*body.shape.lower} != {-1} or {*body.shape.upper} != {1}:
        return "the body is not the cube"
    if walk.point is not None:
        return "the start is not spread"
    if walk.radius > 1:
        return "the radius is over 1"
    if type(grid) is not FixedFormat:
        return "row Y is not in fixed point"
    if not 0 <= grid.fraction_bits <= WIDEST or grid.lowest > -1 or grid.largest < 1:
        return f"row Y ({grid}) lacks the cube's faces, or has over {WIDEST} fraction bits"
    return None


def exact_sum_fault(setup: Setup) -> str | None:
    """Check that x̂ + Ŵ is never rounded."""
    position, step = setup.rules["Y"].format, setup.rules["W"].format
    return None if isinstance(position, FixedFormat) and contains(position, step) else "row Y rounds its sums"


def symmetry_fault(setup: Setup) -> str | None:
    """Check that the signs of the step's coordinates are independent and fair."""
    for row in SIGNED_ROUNDINGS:
        if (mode := setup.rules[row].mode) not in _SYMMETRIC_MODES:
            return f"row {row} rounds {mode}, which is not symmetric"
    return None
