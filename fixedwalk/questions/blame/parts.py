"""The parts of a machine that can be widened one by one, and the machines that result."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fixedwalk.arithmetic.formats import NAMED_FORMATS, FixedFormat, FloatFormat
from fixedwalk.ir.instructions import ELSEWHERE, STATE, Line
from fixedwalk.questions.kinds.base import Kind
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.operations import Operation
from fixedwalk.samplers.base import LAWS, Sampler

__all__ = ["ACCUMULATOR", "SUMMATION", "Part", "Parts", "Width", "format_words", "has_width"]

#: A floating-point format, or the fraction bits of fixed point with ample integer bits.
Width = FloatFormat | int

#: The last is as wide as compiled arithmetic goes.
_FLOATS = (NAMED_FORMATS["float32"], NAMED_FORMATS["float64"], FloatFormat(11, 79))
_MORE_FRACTION_BITS = (12, 32)


@dataclass(frozen=True)
class Part:
    """Something that rounds, and can be widened alone.

    Attributes
    ----------
    kind
        ``line``, ``row``, ``state``, ``sampler``, ``accumulator``, ``summation``, ``matmul`` or ``membership``.
    row, spec
        Its name in ``Machine.rows``, if it has one, and the format that the machine gives it.
    """

    name: str
    kind: str
    row: str | None = None
    spec: Any = None
    line: Line | None = None

    def computes(self, operation: Operation) -> bool:
        """Tell whether an operation is rounded by this part."""
        if self.kind in ("accumulator", "summation"):
            return operation.kind == "sum"
        return str(operation.line) == self.row if self.kind == "line" else operation.row == self.row


ACCUMULATOR, SUMMATION = Part("accumulator", "accumulator"), Part("summation", "summation")


def format_words(spec: Any) -> str:
    """Name a format, or a number of fraction bits."""
    return f"{spec} fraction bits" if isinstance(spec, int) else str(spec)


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
    if sampler.name == "exact":
        return sampler
    bits = int(_bits(width))
    if not has_width(sampler):
        sound: Sampler = getattr(Machine(), sampler.law)
        return sound.at_width(bits)
    changes: dict[str, Any] = {"bits": max(bits, getattr(sampler, "bits", 0))}
    return dataclasses.replace(sampler, **changes)  # type: ignore[type-var]


class Parts:
    """The parts of one chain on one machine.

    Attributes
    ----------
    all
        Every part but the order of sums, which has no width.
    widths
        The widths to mend with, the narrowest first.
    """

    def __init__(self, kind: Kind, machine: Machine) -> None:
        self.machine = machine
        self._usual = machine.bits if machine.format is None else machine.format
        self._engine = engine = kind.engine(machine)
        #: The formats of the rows that do not follow the machine's: the types that the code names, and its own rows.
        self._own = {**{name: format or "exact" for name, format in engine.named_types.items()}, **machine.rows}
        self._lines = self._line_parts(kind)
        self.all = [
            *self._lines,
            *self._row_parts(),
            *(Part(law, "sampler") for law in LAWS if getattr(machine, law).name != "exact"),
        ]
        if machine.accumulator != "exact":
            self.all.append(ACCUMULATOR)
        if engine.matmul is not None:
            self.all.append(Part("matmul", "matmul"))
        if machine.membership != "exact":
            self.all.append(Part("membership", "membership"))

        given = [self._usual, *self._own.values(), machine.accumulator or "exact", engine.matmul or "exact"]
        self._narrowest = min(given, key=_bits)
        self._widest = max((spec for spec in given if spec != "exact"), key=_bits, default="exact")
        self.widths = self._widths()

    def _spec(self, *rows: str) -> Any:
        """Return the format of the first of some rows that has one of its own, or else the machine's."""
        return next((self._own[row] for row in rows if row in self._own), self._usual)

    def _line_parts(self, kind: Kind) -> list[Part]:
        parts = {}
        for line, rows in kind.source_lines().items():
            spec = min((self._spec(str(line), row) for row in rows), key=_bits)
            parts[str(line)] = Part(str(line), "line", str(line), spec, line)
        return [part for part in parts.values() if part.spec != "exact"]

    def _row_parts(self) -> list[Part]:
        lines = {part.row for part in self._lines}
        formats = self._engine.formats
        return [
            Part("state", "state", row, self._spec(row)) if row == STATE else Part(row, "row", row, self._spec(row))
            for row, format in formats.items()
            if format is not None and row not in lines and not (row == ELSEWHERE and lines)
        ]

    def _widths(self) -> list[Width]:
        if isinstance(self._usual, int | FixedFormat):
            return [max(self.machine.width, 0) + more for more in _MORE_FRACTION_BITS]
        least = min(_bits(self._narrowest), *(getattr(x, "bits", None) or 0 for x in self.machine.samplers))
        return [format for format in _FLOATS if format.precision > least] or [_FLOATS[-1]]

    def _accumulator(self, width: Width) -> Any:
        """Return one that narrows no row's sums."""
        return "exact" if isinstance(width, int) else _wider(self._widest, width)

    def widened(self, parts: Iterable[Part], width: Width) -> Machine:
        """Return the machine with just these parts widened."""
        machine, rows = self.machine, dict(self.machine.rows)
        changes: dict[str, Any] = {}
        for part in parts:
            if part.row is not None and (wider := _wider(part.spec, width)) != part.spec:
                rows[part.row] = wider
            elif part.kind == "sampler":
                changes[part.name] = _wider_sampler(self._engine.samplers[LAWS.index(part.name)], width)
            elif part.row is None:
                mended = {"accumulator": self._accumulator(width), "summation": "pairwise"}
                changes[part.kind] = mended.get(part.kind, "exact")
        return machine.with_formats(rows=rows, **changes)

    def all_wide(self, width: Width, rows: Mapping[str, Any] | None = None) -> Machine:
        """Return a machine in which nothing is narrow, unless it is among the given rows."""
        samplers: dict[str, Any] = {x.law: _wider_sampler(x, width) for x in self._engine.samplers}
        size: dict[str, Any] = (
            {"bits": width, "format": None} if isinstance(width, int) else {"bits": None, "format": width}
        )
        rows = {**dict.fromkeys(self._engine.named_types, width), **(rows or {})}
        exact = {"accumulator": None, "membership": "exact", "matmul": self._engine.matmul and "exact"}
        return self.machine.with_formats(**size, rows=rows, **exact, **samplers)

    def alone(self, part: Part, width: Width, *, with_lines: bool = False) -> Machine:
        """Return a machine in which only this part is as narrow as it was.

        A row around the user's lines answers only for what is not on them, unless it is asked `with_lines`.
        """
        wide, machine = self.all_wide(width), self.machine
        if part.row is not None:
            spared: Sequence[Part] = () if part.kind == "line" or with_lines else self._lines
            return self.all_wide(width, {**{line.name: width for line in spared}, part.row: part.spec})
        narrow: dict[str, Any] = {"membership": machine.membership, "matmul": self._engine.matmul}
        narrow.update(zip(LAWS, self._engine.samplers, strict=True))
        narrowest = FixedFormat(32, self._narrowest) if isinstance(self._narrowest, int) else self._narrowest
        narrow["accumulator"] = machine.accumulator or narrowest
        setting = "accumulator" if part is SUMMATION else part.name
        return dataclasses.replace(wide, **{setting: narrow[setting]})
