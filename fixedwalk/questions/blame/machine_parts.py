"""The parts of a simulated machine, and the machines that result from widening them."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fixedwalk.arithmetic.formats import NAMED_FORMATS, FixedFormat, FloatFormat
from fixedwalk.backends.target import UPCAST
from fixedwalk.ir.instructions import ELSEWHERE, STATE, Line
from fixedwalk.questions.blame.parts import FORMAT, Part, Width
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import Sampler

__all__ = ["MachineParts", "has_width", "part_of"]

_SINGLE, _DOUBLE = NAMED_FORMATS["float32"], NAMED_FORMATS["float64"]
#: Up to 37 bits, the ideal side runs in float64, and the given machine's ideal runs serve again. Beyond, a verdict
#: takes over 10 times as long. The last width is as wide as compiled arithmetic goes.
_FLOATS = {_SINGLE: _SINGLE, FloatFormat(11, 36): _DOUBLE, _DOUBLE: _DOUBLE, FloatFormat(11, 79): FloatFormat(11, 79)}
_MORE_FRACTION_BITS = (12, 32)
_LIBRARY = re.compile(r"-packages[/\\](?!fixedwalk)(\w+)")


def _bits(spec: Any) -> float:
    """Return what `Machine.width` would be for a format."""
    if isinstance(spec, FloatFormat):
        return spec.precision
    if isinstance(spec, FixedFormat):
        return spec.fraction_bits
    return float("inf") if spec == "exact" else int(spec)


def _wider(spec: Any, width: Width) -> Any:
    """Return the width, unless a format has as many bits and as much range already."""
    if isinstance(spec, FloatFormat) and isinstance(width, FloatFormat):
        return spec if spec.precision >= width.precision and spec.exponent_bits >= width.exponent_bits else width
    return spec if not isinstance(spec, FixedFormat) and _bits(spec) >= _bits(width) else width


def has_width(sampler: Sampler) -> bool:
    """Tell whether a sampler is a sound method, which more bits bring as near to the ideal law as one likes."""
    return getattr(sampler, "label", None) in ("inverse-cdf", "jax", "box-muller", "grid", "midpoints", "rounded")


def _wider_sampler(sampler: Sampler, width: Width) -> Sampler:
    """Return a sampler with more bits, or a sound one in place of a sampler that no width would mend."""
    bits = int(_bits(width))
    if not has_width(sampler):
        sound: Sampler = getattr(Machine(), sampler.law)
        return sound.at_width(bits)
    changes: dict[str, Any] = {"bits": max(bits, getattr(sampler, "bits", 0))}
    return dataclasses.replace(sampler, **changes)  # type: ignore[type-var]


def part_of(line: Line, named: Collection[str] = ()) -> Part:
    """Return the part that a line belongs to, given the rows that the machine names."""
    library = _LIBRARY.search(line.file)
    if library is None or str(line) in named:
        return Part(str(line), "line", line, str(line) in named)
    return Part(f"{library[1]}, called at {line.caller}" if line.caller else library[1], "library", line.caller)


class MachineParts:
    """The `Widening` of a chain on a `Machine`.

    Attributes
    ----------
    rows
        For each part, its names in ``Machine.rows`` with the formats that they have on the given machine.
    settings
        For the parts that are settings of the machine, their values on it.
    """

    def __init__(self, kind: Kind, machine: Machine) -> None:
        self.machine = machine
        engine = kind.engine(machine)
        self._usual = machine.bits if machine.format is None else machine.format
        own = {name: format or "exact" for name, format in engine.named_types.items()} | dict(machine.rows)

        self.rows: dict[Part, dict[str, Any]] = defaultdict(dict)
        for line, around in kind.source_lines().items():
            spec = min((own.get(str(line), own.get(row, self._usual)) for row in around), key=_bits)
            self.rows[part_of(line, own)][str(line)] = spec
        covered = {UPCAST, *(row for rows in self.rows.values() for row in (*rows, ELSEWHERE))}
        for row, format in engine.formats.items():
            if format is not None and row not in covered:
                part = Part(row, "type" if row in engine.named_types else "row", own_format=row in own)
                state = Part("state", "state", own_format=row in own)
                self.rows[state if row == STATE else part][row] = own.get(row, self._usual)

        self.settings: dict[Part, Any] = {}
        for sampler in engine.samplers:
            follows = has_width(sampler) and not getattr(machine, sampler.law).bits and self._usual != "exact"
            if sampler.name != "exact":
                self.settings[Part(sampler.law, "sampler", own_format=not follows)] = sampler
        formats = {"accumulator": machine.accumulator, "matmul": engine.matmul, "membership": machine.membership}
        formats = {name: spec for name, spec in formats.items() if spec not in (None, "exact")}
        self.settings |= {Part(name, name, own_format=True): spec for name, spec in formats.items()}

        self.parts: Sequence[Part] = [FORMAT, *self.rows, *self.settings]
        self._specs = [self._usual, *own.values(), *formats.values()]
        self.widths: Mapping[Width, Width] = self._widths()

    def _widths(self) -> dict[Width, Width]:
        if isinstance(self._usual, int | FixedFormat):
            least = max(self.machine.width, 0)
            return {least + more: least + more for more in _MORE_FRACTION_BITS}
        sampled = [getattr(sampler, "bits", None) or 0 for sampler in self.machine.samplers]
        narrowest = min(*map(_bits, self._specs), *sampled, 79)
        return {tried: advised for tried, advised in _FLOATS.items() if tried.precision > narrowest}

    def accumulator(self, width: Width) -> Any:
        """Return one that narrows no row's sums."""
        widest = max((spec for spec in self._specs if spec != "exact"), key=_bits, default=width)
        return "exact" if isinstance(width, int) else _wider(widest, width)

    def widened(self, parts: Collection[Part], width: Width) -> Machine:
        rows = dict(self.machine.rows)
        changes: dict[str, Any] = {}
        for part in parts:
            rows |= {row: width for row, spec in self.rows.get(part, {}).items() if _wider(spec, width) != spec}
            if part.kind == "sampler":
                changes[part.name] = _wider_sampler(self.settings[part], width)
            elif part in self.settings:
                changes[part.name] = self.accumulator(width) if part.kind == "accumulator" else "exact"
        if FORMAT in parts and _wider(self._usual, width) != self._usual:
            changes |= {"bits": width, "format": None} if isinstance(width, int) else {"bits": None, "format": width}
        return self.machine.with_formats(rows=rows, **changes)

    def alone(self, part: Part | None, width: Width, *, with_lines: bool = False) -> Machine:
        """Return a machine in which only this part is as narrow as it was.

        A row around the user's lines answers only for what is not on them, unless it is asked `with_lines`.
        """
        wide = self.widened([other for other in self.parts if other.own_format], width)
        if part in self.settings:
            return wide.with_formats(**{part.name: self.settings[part]})
        if part not in self.rows:
            return wide
        rows = dict(wide.rows)
        if part.kind in ("row", "type") and not with_lines:
            rows |= {row: width for line in self.rows if line.kind in ("line", "library") for row in self.rows[line]}
        changes = {name: getattr(wide, name) for name in ("bits", "format", *(other.name for other in self.settings))}
        # The given machine still has the overflow modes that only the part's own format can have.
        return self.machine.with_formats(rows=rows | self.rows[part], **changes)
