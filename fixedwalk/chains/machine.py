"""The small computer that a chain runs on."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import InitVar, dataclass, field
from typing import Any

from fixedwalk.arithmetic.formats import MAX_BITS, FixedFormat, FloatFormat, Format, parse_format
from fixedwalk.arithmetic.modes import OVERFLOW_MODES, ROUNDING_MODES, SUMMATIONS
from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding, accumulator_rounding, make_rounding, shared_mode, suits
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.catalog import parse_sampler
from fixedwalk.support.checks import check_choice, check_count, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import frozen

__all__ = ["DEFAULT_BITS", "Machine", "check_machine"]

DEFAULT_BITS = 16


def _format(spec: Any) -> Any:
    return spec if spec is None or spec == "exact" else parse_format(spec)


class _ImpliedMode(str):
    """A rounding mode that the formats implied. As an object of its own, it can be told from an equal one given."""


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Number formats, rounding, and the samplers that stand in for N(0,1) and U(0,1).

    Parameters
    ----------
    bits
        Fixed point with this many fraction bits, and enough integer bits for the chain. The default is 16.
    format
        A format or its name, in place of `bits`. ``exact`` computes as the ideal side does, far finer than
        any grid, and `bits` then sets only the samplers' width.
    rounding, overflow, random_bits, accumulator, summation
        As in `Arithmetic`. An overflow mode that suits only one kind of format applies to the rows of that kind.
        Given no `overflow`, each format has its own. All share one rounding mode, so `rounding` is needed where
        ``ap_fixed``, which rounds down, is mixed with other formats. Given no `summation`, sums take the chain's own
        order, which is ``sequential`` for the ball walk and for a NumPy step.
    normal, uniform
        A sampler, a name such as ``box-muller:12``, a NumPy Generator, or a function from a count to that many
        values. A sampler given no width gets `width`.
    rows
        Formats of single rows, by name: a format, ``exact``, or a number of fraction bits. The ball walk's rows
        are Phi, R, S, W and Y, and U, which follows W unless it is given. For a `Chain`, a line of its source such
        as ``model.py:14`` is a row too, and comes before any row around it.
    membership
        The format in which a point is tested against the body. By default the test is exact.

    Examples
    --------
    >>> Machine(format="bfloat16", rows={"R": "float32"}).samplers[0].name
    'inverse-cdf:8'
    """

    bits: int | None = None
    format: Any = None
    rounding: Any = None
    overflow: str | None = None
    random_bits: int = 32
    normal: Any = "inverse-cdf"
    uniform: Any = "grid"
    rows: Mapping[str, Any] = field(default_factory=dict, hash=False)
    accumulator: Any = None
    summation: str | None = None
    membership: Any = "exact"
    #: `dataclasses.replace` hands this back with `rounding`, so that new formats can imply another mode.
    _implied: InitVar[str | None] = None

    def __post_init__(self, _implied: str | None) -> None:
        format = _format(self.format)
        if self.bits is not None and format not in (None, "exact"):
            raise InputError(f"bits={shown(self.bits)} and format={shown(str(format))} both set the width; give one.")
        bits = DEFAULT_BITS if self.bits is None and format in (None, "exact") else self.bits
        if not isinstance(self.rows, Mapping):
            raise InputError(f"rows={shown(self.rows)} is no mapping; give one like {{'R': 'Q16.16'}}.")
        rows = {
            name: _format(spec) if isinstance(spec, str | Format) else _check_bits(f"rows[{shown(name)}]", spec)
            for name, spec in self.rows.items()
        }
        vars(self).update(
            bits=None if bits is None else _check_bits("bits", bits),
            format=format,
            rows=frozen(rows),
            random_bits=check_count("random_bits", self.random_bits, most=32),
            normal=parse_sampler(self.normal, "normal"),
            uniform=parse_sampler(self.uniform, "uniform"),
            accumulator=_format(self.accumulator),
            membership=_format(self.membership or "exact"),
        )
        if self.rounding is None or self.rounding is _implied:
            used = (self.format or self.bits, *rows.values(), self.accumulator, self.membership)
            implied = _ImpliedMode(shared_mode(spec for spec in used if spec not in (None, "exact")))
            vars(self).update(rounding=implied, _implied=implied)

        check_choice("rounding", self.rounding, ROUNDING_MODES)
        if self.summation is not None:
            check_choice("summation", self.summation, SUMMATIONS)
        if self.overflow is not None:
            check_choice("overflow", self.overflow, OVERFLOW_MODES)
            specs = [spec for spec in (format, *rows.values()) if spec != "exact"]
            if specs and not any(self.overflow_for(spec) for spec in specs):
                make_rounding(specs[0] if isinstance(specs[0], Format) else "Q8.8", overflow=self.overflow)

    def overflow_for(self, spec: Any) -> str | None:
        """Return the overflow mode for a format: the machine's if it suits, and otherwise None for its default."""
        return self.overflow if suits(self.overflow, spec) else None

    @property
    def width(self) -> int:
        """F: the fraction bits of fixed point, or the precision of floating point."""
        if self.bits is not None:
            return self.bits
        return int(self.format.precision if isinstance(self.format, FloatFormat) else self.format.fraction_bits)

    @property
    def samplers(self) -> tuple[Sampler, Sampler]:
        """The normal and the uniform sampler, with their widths settled."""
        return self.normal.at_width(self.width), self.uniform.at_width(self.width)

    def with_width(self, width: int) -> Machine:
        """Return the same machine with another `width`. Rows with formats of their own keep them."""
        if self.bits is not None:
            return dataclasses.replace(self, bits=width)
        fraction_bits = width - isinstance(self.format, FloatFormat)
        return dataclasses.replace(self, format=dataclasses.replace(self.format, fraction_bits=fraction_bits))

    def rounding_of(self, row: str | None, magnitude: float) -> Rounding:
        """Return a row's rule, or the machine's own for None. Integer bits not given will hold `magnitude`."""
        spec = self.rows.get(row or "", self.bits if self.format is None else self.format)
        if spec == "exact":
            return UNROUNDED
        if isinstance(spec, int):
            spec = FixedFormat(max(math.frexp(magnitude)[1] + 1, 3 - spec), spec)
        return make_rounding(spec, self.rounding, self.overflow_for(spec), self.random_bits)

    def accumulator_of(self, result: Rounding) -> Rounding:
        """Return the rule inside a sum whose total is stored by `result`."""
        if self.accumulator == "exact" and result.format is None:
            return result
        return accumulator_rounding(self.accumulator, result, self.rounding, self.overflow, self.random_bits)

    def describe(self) -> dict[str, Any]:
        """Return the settings as plain values, with the samplers' widths settled."""
        settings = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        settings["normal"], settings["uniform"] = self.samplers
        settings["summation"] = self.summation or "sequential"

        def plain(value: Any) -> Any:
            return value if value is None or isinstance(value, int) else str(value)

        rows = {name: plain(spec) for name, spec in self.rows.items()}
        return {name: rows if name == "rows" else plain(value) for name, value in settings.items()}


def _check_bits(name: str, bits: Any) -> int:
    return check_count(name, bits, least=-256, most=MAX_BITS)


def check_machine(machine: Any) -> Machine:
    """Return a ``machine=`` argument, or the default machine for None."""
    if machine is not None and not isinstance(machine, Machine):
        raise InputError(f"machine={shown(machine)} is no Machine; give one like Machine(bits=16).")
    return machine or Machine()
