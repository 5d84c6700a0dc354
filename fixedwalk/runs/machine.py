"""The small computer that a chain runs on."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Collection, Mapping
from dataclasses import InitVar, dataclass, field
from typing import Any, NamedTuple, TypeVar

from fixedwalk.arithmetic.formats import MAX_BITS, FixedFormat, FloatFormat, Format, HlsFormat, parse_format
from fixedwalk.arithmetic.modes import OVERFLOW_MODES, ROUNDING_MODES, SUBNORMALS
from fixedwalk.arithmetic.rounding import (
    UNROUNDED,
    Rounding,
    accumulator_rounding,
    make_rounding,
    rounding_of_part,
    suits,
)
from fixedwalk.arithmetic.sums import Summation, partial_sums_in
from fixedwalk.samplers.base import Sampler
from fixedwalk.samplers.catalog import USUAL_SAMPLERS, parse_sampler
from fixedwalk.support.checks import Option, check_choice, check_count, check_flag, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import frozen

__all__ = ["Machine", "check_machine"]

Class = TypeVar("Class", bound=type[Any])

_DEFAULT_BITS = 16

#: `describe` leaves these out unless they are set.
_OPTIONAL = {"subnormals": "keep", "fused": False, "matmul": None, "row_rounding": {}, "row_overflow": {}}
#: A machine's name lists so many rows with formats of their own, and counts them if there are more.
_ROWS_NAMED = 2
#: The settings that take one format.
_FORMAT_SETTINGS = ("format", "accumulator", "matmul", "membership")


def _check_bits(name: str, bits: Any, row: Any = None) -> int:
    return check_count(name, bits, least=-256, most=MAX_BITS, key=row)


def _format(name: str, spec: Any, row: Any = None) -> Any:
    """Parse the setting of this name, which may be None or ``exact``."""
    if spec is None or spec == "exact":
        return spec
    try:
        return parse_format(spec)
    except InputError as error:
        subject, *rest = error.args
        if isinstance(subject, Option) and subject.name == "format":
            subject = Option(name, spec, row)
        raise InputError(subject, *rest) from None


def _row_formats(rows: Any) -> Any:
    """Parse ``rows=``. A number is a count of fraction bits."""
    if not isinstance(rows, Mapping):
        raise InputError(f"rows={shown(rows)} is no mapping; give one like {{'R': 'Q16.16'}}.")
    parsed = {}
    for row, spec in rows.items():
        parse = _check_bits if isinstance(spec, numbers.Number | None) else _format
        parsed[row] = parse("rows", spec, row)
    return frozen(parsed)


def _row_modes(name: str, given: Any, choices: Collection[str]) -> Any:
    if not isinstance(given, Mapping):
        raise InputError(f"{name}={shown(given)} is no mapping; give one like {{'Y': {next(iter(choices))!r}}}.")
    return frozen({row: check_choice(name, mode, choices, key=row) for row, mode in given.items()})


def _sampler(spec: Any, law: str) -> Sampler:
    return USUAL_SAMPLERS[law] if spec is None else parse_sampler(spec, law)


def _own_mode(spec: Any) -> str:
    """Return the rounding mode of a format, or of a count of bits, that is given none."""
    return spec.default_rounding if isinstance(spec, Format) else "nearest-even"


def _fixed_point(fraction_bits: int, magnitude: float) -> FixedFormat:
    """Return the narrowest format that holds a magnitude with its sign, and has at least three bits."""
    integer_bits = math.frexp(magnitude)[1] + 1
    return FixedFormat(max(integer_bits, 3 - fraction_bits), fraction_bits)


def _spelling(spec: Any, format: Format) -> str:
    """Return the name by which a text or a NumPy type gave a format. Case and spaces make no other name."""
    text = "".join(str(getattr(spec, "__name__", spec)).split())
    return format.name if text.lower() == format.name.lower() else text


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return value if value is None or isinstance(value, int) else str(value)


def _argument(value: Any, name: str, parse: Callable[[str], Any]) -> Any:
    """Return the name of a format or a sampler if that makes the same one, and otherwise the object itself."""
    with contextlib.suppress(InputError):
        if parse(name) == value:
            return name
    return value


def _example(meant: Any) -> str:
    """Return a call of `Machine`, with the format that the user seems to have meant."""
    name = "float16"
    with contextlib.suppress(InputError):
        name = "exact" if isinstance(meant, str) and meant == "exact" else parse_format(meant).name
    return f"Machine(format={name!r})"


def _explaining_keywords(cls: Class) -> Class:
    """Make a machine's constructor refuse a setting with no keyword in the user's terms, and keep its signature."""
    initialise = cls.__init__

    @functools.wraps(initialise)
    def checked(self: Any, *unnamed: Any, **settings: Any) -> None:
        if unnamed:
            raise InputError(f"{shown(unnamed[0])} has no keyword; name each setting, as in {_example(unnamed[0])}.")
        initialise(self, **settings)

    cls.__init__ = checked
    return cls


class _ImpliedMode(str):
    """A rounding mode that the formats implied. As an object of its own, it can be told from an equal one given."""


class _Place(NamedTuple):
    """A setting that takes a format, and for ``rows`` the row."""

    setting: str
    row: str | None = None


@_explaining_keywords
@dataclass(frozen=True, kw_only=True, repr=False)
class Machine:
    """Number formats, rounding, and the samplers that stand in for N(0,1) and U(0,1).

    The format takes the place of the floating type of a chain's state. Samplers, subnormals, sums and matrix products
    that are not given are those of the chain's own library.

    Parameters
    ----------
    bits
        Fixed point with this many fraction bits, and enough integer bits for the chain. The default is 16.
    format
        A format or its name, in place of `bits`. ``exact`` computes as the ideal side does, far finer than
        any grid, and `bits` then sets only the samplers' width.
    rounding, overflow, subnormals, random_bits, accumulator, summation, fused
        As in `Arithmetic`. A mode that suits only one kind of format applies to the rows of that kind. Given no
        `rounding` or `overflow`, each format has its own, and `rounding` stays None if those differ. A row or an
        accumulator whose HLS name spells a mode keeps it. The ball walk and a NumPy step add sequentially.
    matmul
        The format to which the operands of matrix products are first rounded, such as ``tf32``, or ``exact`` for none.
    normal, uniform
        A sampler, a name such as ``box-muller:12``, a NumPy Generator, or a function from a count to that many
        values. A sampler given no width gets `width`. The ball walk and a NumPy step get ``inverse-cdf`` and ``grid``.
    rows
        Formats of single rows, by name: a format, ``exact``, or a number of fraction bits. The ball walk's rows
        are Phi, R, S, W and Y, and U, which follows W unless it is given. For a `Chain`, a line of its source such
        as ``model.py:14`` is a row too, and comes before any row around it. So is a floating type that its code names.
    row_rounding, row_overflow
        Modes of single rows, by name. They come before all others.
    membership
        The format in which a point is tested against the body. By default the test is exact.

    Examples
    --------
    >>> Machine(format="bfloat16", rows={"R": "float32"}).samplers[0].name
    'inverse-cdf:8'
    >>> Machine(bits=12, rounding="stochastic", fused=False)
    Machine(bits=12, rounding='stochastic')
    """

    bits: int | None = None
    format: Any = None
    rounding: Any = None
    overflow: str | None = None
    random_bits: int = 32
    normal: Any = None
    uniform: Any = None
    rows: Mapping[str, Any] = field(default_factory=dict, hash=False)
    accumulator: Any = None
    summation: str | None = None
    membership: Any = "exact"
    subnormals: str | None = None
    fused: bool = False
    matmul: Any = None
    row_rounding: Mapping[str, str] = field(default_factory=dict, hash=False)
    row_overflow: Mapping[str, str] = field(default_factory=dict, hash=False)
    #: `dataclasses.replace` hands this back with `rounding`, so that new formats can imply another mode.
    _implied: InitVar[str | None] = None
    #: It hands this back too: the user's name for the format in each place, such as ``e5m10`` for ``float16``.
    _spellings: InitVar[Mapping[tuple[_Place, Format], str] | None] = None

    def __post_init__(self, _implied: str | None, _spellings: Mapping[tuple[_Place, Format], str] | None) -> None:
        format = _format("format", self.format)
        needs_bits = format in (None, "exact")
        if self.bits is not None and not needs_bits:
            raise InputError(
                Option("bits", self.bits), " and ", Option("format", self.format), " both set the width; give one."
            )
        bits = _DEFAULT_BITS if self.bits is None else self.bits
        rows = _row_formats(self.rows)

        as_given = self._specs()
        vars(self).update(
            bits=_check_bits("bits", bits) if needs_bits else None,
            format=format,
            rows=rows,
            random_bits=check_count("random_bits", self.random_bits, most=32),
            normal=_sampler(self.normal, "normal"),
            uniform=_sampler(self.uniform, "uniform"),
            accumulator=_format("accumulator", self.accumulator),
            matmul=_format("matmul", self.matmul),
            membership=_format("membership", self.membership or "exact"),
            fused=check_flag("fused", self.fused),
            row_rounding=_row_modes("row_rounding", self.row_rounding, ROUNDING_MODES),
            row_overflow=_row_modes("row_overflow", self.row_overflow, OVERFLOW_MODES),
        )
        self._remember_spellings(as_given, _spellings or {})
        if self.rounding is None or self.rounding is _implied:
            implied = self._common_mode()
            vars(self).update(rounding=implied, _implied=implied)
        self._check_modes()

    def __repr__(self) -> str:
        """Spell the call that makes this machine, without the settings that have their defaults."""
        settings = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        defaults = {name: getattr(Machine, name, {}) for name in settings}
        settings.update({name: dict(value) for name, value in settings.items() if isinstance(value, Mapping)})
        settings["rounding"] = self._given_rounding and str(self._given_rounding)
        for sampler in (self.normal, self.uniform):
            parse = functools.partial(parse_sampler, law=sampler.law)
            named = sampler != USUAL_SAMPLERS[sampler.law]
            settings[sampler.law] = _argument(sampler, sampler.name, parse) if named else None
        for (place, format), spelling in vars(self)["_spellings"].items():
            home = settings if place.row is None else settings["rows"]
            home[place.setting if place.row is None else place.row] = _argument(format, spelling, parse_format)

        arguments = [f"{name}={value!r}" for name, value in settings.items() if value != defaults[name]]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _specs(self) -> dict[_Place, Any]:
        """Return what stands in each place that takes a format."""
        specs = {_Place(setting): getattr(self, setting) for setting in _FORMAT_SETTINGS}
        return specs | {_Place("rows", row): spec for row, spec in self.rows.items()}

    def _remember_spellings(self, as_given: Mapping[_Place, Any], earlier: Mapping[tuple[_Place, Format], str]) -> None:
        spellings = {}
        for place, format in self._specs().items():
            if not isinstance(format, Format):
                continue
            if isinstance(as_given[place], Format):
                spellings[place, format] = earlier.get((place, format), format.name)
            else:
                spellings[place, format] = _spelling(as_given[place], format)
        vars(self).update(_spellings=spellings)

    def _given_names(self) -> dict[_Place, str]:
        """Return the user's name for each format that has another of its own."""
        spellings = vars(self)["_spellings"].items()
        return {place: name for (place, format), name in spellings if name != format.name}

    def _common_mode(self) -> _ImpliedMode | None:
        """Return the rounding mode of all the formats, or None if they differ: no one mode gives such a machine."""
        specs = (self._spec_of(None), *self.rows.values(), self.accumulator, self.membership)
        # A count of bits rounds as the machine's format does.
        formats = [self.format if isinstance(spec, int) else spec for spec in specs if spec not in (None, "exact")]
        modes = {*map(_own_mode, formats)} or {"nearest-even"}
        return _ImpliedMode(*modes) if len(modes) == 1 else None

    def _check_modes(self) -> None:
        check_choice("rounding", self._usual_rounding, ROUNDING_MODES)
        check_choice("subnormals", self._subnormals, SUBNORMALS)
        if self.summation is not None:
            partial_sums_in(self.summation)
        if self.overflow is not None:
            check_choice("overflow", self.overflow, OVERFLOW_MODES)
            self._check_overflow_suits(self.overflow)
        # These raise if a mode contradicts the name of the machine's format, or does not suit its row's.
        if isinstance(self.format, Format):
            make_rounding(self.format, self._given_rounding, self.overflow_for(self.format))
        for row in self.row_overflow:
            self.rounding_of(row, 1.0)

    def _rounded_specs(self) -> list[Any]:
        """Return the formats, and the counts of bits, of the machine and of its rows."""
        return [spec for spec in (self._spec_of(None), *self.rows.values()) if spec != "exact"]

    def _suits_some_row(self, overflow: str | None) -> bool:
        specs = self._rounded_specs()
        return not specs or any(suits(overflow, spec) for spec in specs)

    def _check_overflow_suits(self, overflow: str) -> None:
        if self._suits_some_row(overflow):
            return
        spec = self._rounded_specs()[0]
        if isinstance(spec, Format):
            # This raises, and says which modes the format has.
            make_rounding(spec, overflow=overflow)
        raise InputError(
            Option("overflow", overflow),
            f" needs floating point, and {spec} fraction bits are fixed point; choose saturate, wrap or raise.",
        )

    @property
    def _usual_rounding(self) -> Any:
        """The mode of the machine's own format, and of rows that are counts of bits."""
        return _own_mode(self.format) if self.rounding is None else self.rounding

    @property
    def _subnormals(self) -> str:
        return "keep" if self.subnormals is None else self.subnormals

    @property
    def _given_rounding(self) -> str | None:
        return None if self.rounding is vars(self).get("_implied") else self.rounding

    def _spec_of(self, row: str | None) -> Any:
        return self.rows.get(row or "", self.bits if self.format is None else self.format)

    def overflow_for(self, spec: Any) -> str | None:
        """Return the overflow mode for a format: the machine's if it suits, and otherwise None for its default."""
        return self.overflow if suits(self.overflow, spec) else None

    @property
    def format_name(self) -> str | None:
        """The machine's format by the name that it was given, or None if it was given `bits`."""
        return None if self.format is None else self._given_names().get(_Place("format"), str(self.format))

    @property
    def named_rows(self) -> list[str]:
        """The rows that have a format or a mode of their own."""
        return list({**self.rows, **self.row_rounding, **self.row_overflow})

    @property
    def stochastic(self) -> bool:
        """Whether any row may round stochastically."""
        return "stochastic" in (self.rounding, *self.row_rounding.values())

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
        # A significand counts its hidden bit.
        fraction_bits = width - 1 if isinstance(self.format, FloatFormat) else width
        return dataclasses.replace(self, format=dataclasses.replace(self.format, fraction_bits=fraction_bits))

    def drawing_as(self, other: Machine) -> Machine:
        """Return the machine with another's samplers."""
        return dataclasses.replace(self, normal=other.normal, uniform=other.uniform)

    def with_formats(self, **changes: Any) -> Machine:
        """Return the machine with other settings, and without the overflow modes that its new formats cannot have."""
        bare = dataclasses.replace(self, **changes, overflow=None, row_overflow={})
        overflow = self.overflow if bare._suits_some_row(self.overflow) else None
        row_overflow = {row: mode for row, mode in self.row_overflow.items() if suits(mode, bare._spec_of(row))}
        return dataclasses.replace(bare, overflow=overflow, row_overflow=row_overflow)

    def rounding_of(
        self, row: str | None, magnitude: float, *, follows: str | None = None, usual: Format | None = None
    ) -> Rounding:
        """Return a row's rule, or the machine's own for None. Integer bits not given will hold `magnitude`.

        What is not given for the row itself comes from the row that it `follows`. A row may have a `usual` format
        in place of the machine's.
        """

        def own(settings: Mapping[str, Any], otherwise: Any) -> Any:
            return settings.get(row or "", settings.get(follows or "", otherwise))

        spec = own(self.rows, usual or self._spec_of(None))
        if spec == "exact":
            return UNROUNDED
        mode = self._given_rounding
        if isinstance(spec, int):
            spec = _fixed_point(spec, magnitude)
            mode = self._usual_rounding
        rule = rounding_of_part(spec, mode, self.overflow)
        assert rule.format is not None

        overflow = own(self.row_overflow, rule.overflow)
        # The row that this one follows may have a format of the other kind.
        if row not in self.row_overflow and not suits(overflow, spec):
            overflow = rule.overflow
        mode = own(self.row_rounding, rule.mode)
        return make_rounding(rule.format, mode, overflow, self.random_bits, self._subnormals)

    def accumulator_of(self, result: Rounding, row: str | None = None) -> Rounding:
        """Return the rule inside a row's sums, whose totals are stored by `result`."""
        if self.accumulator == "exact" and result.format is None:
            return result
        mode = self.row_rounding.get(row or "", self._given_rounding)
        overflow = self.row_overflow.get(row or "", self.overflow)
        return accumulator_rounding(self.accumulator, result, mode, overflow, self.random_bits, self._subnormals)

    def summation_of(self, result: Rounding, row: str | None = None, order: str = "sequential") -> Summation:
        """Return how a row sums, given its rule. `order` is the chain's own."""
        return Summation.of(result, self.accumulator_of(result, row), self.summation or order, self.fused)

    def membership_rules(self) -> Summation:
        """Return the rules of a membership test that has a format. It rounds to nearest-even in place of at random."""
        mode = "nearest-even" if self.rounding == "stochastic" else self._given_rounding
        rule = rounding_of_part(self.membership, mode, self.overflow, subnormals=self._subnormals)
        overflow = self.overflow_for(self.membership)
        inner = accumulator_rounding(self.accumulator, rule, mode, overflow, subnormals=self._subnormals)
        return Summation.of(rule, inner, self.summation or "sequential", self.fused)

    def describe(self) -> dict[str, Any]:
        """Return the settings as plain values, with the samplers' widths settled."""
        settings = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        settings["normal"], settings["uniform"] = self.samplers
        settings["summation"] = self.summation or "sequential"
        settings["subnormals"] = self._subnormals
        unset = [name for name, usual in _OPTIONAL.items() if settings[name] == usual]
        return {name: _plain(value) for name, value in settings.items() if name not in unset}

    def describe_rules(self, rules: Mapping[str, Rounding]) -> dict[str, Any]:
        """Return what a chain's rules add to `describe`: the modes, and the names that reports use."""
        settled = {"name": self._name(rules), **self._settled_modes(rules)}
        if isinstance(self.accumulator, HlsFormat):
            # Only its name tells of the accumulator's own modes.
            settled["accumulator"] = self.accumulator.name
        for place, name in self._given_names().items():
            names = settled.setdefault("given_names", {})
            if place.row is None:
                names[place.setting] = name
            else:
                names.setdefault("rows", {})[place.row] = name
        return settled

    def _settled_modes(self, rules: Mapping[str, Rounding]) -> dict[str, Any]:
        """Return the usual rounding mode, the overflow modes in use, and each row's own where they differ."""
        rounded = {row: rule for row, rule in rules.items() if rule.format}
        overflows = sorted({rule.overflow for rule in rounded.values()})
        settled: dict[str, Any] = {"rounding": str(self._usual_rounding), "overflow": " or ".join(overflows) or None}
        modes = {row: str(rule.mode) for row, rule in rounded.items() if rule.mode != self._usual_rounding}
        if modes or self.row_rounding:
            settled["row_rounding"] = modes

        usual = self.rounding_of(None, 1.0).overflow
        stated = [row for row in rounded if row in self.row_overflow or getattr(self.rows.get(row), "overflow", None)]
        if stated or self.row_overflow:
            settled["row_overflow"] = {row: rounded[row].overflow for row in stated if rounded[row].overflow != usual}
        return settled

    def _name(self, rules: Mapping[str, Rounding]) -> str:
        """Name the machine as its user would: by its format, and by the rows and samplers that were chosen."""
        given = self._given_names()
        chosen = []
        for row, spec in self.rows.items():
            format = rules[row].format if isinstance(spec, int) else spec
            chosen.append(f"{row} in {given.get(_Place('rows', row), format)}")
        if len(chosen) > _ROWS_NAMED:
            chosen = [f"{len(chosen)} rows in formats of their own"]
        if self.accumulator is not None:
            chosen.append(f"sums in {given.get(_Place('accumulator'), self.accumulator)}")
        if self.matmul is not None:
            chosen.append(f"{given.get(_Place('matmul'), self.matmul)} matrix products")
        for sampler in (self.normal, self.uniform):
            if sampler != USUAL_SAMPLERS[sampler.law]:
                chosen.append(f"the {sampler.law} sampler {sampler}")
            elif self.format == "exact":
                # Where nothing rounds, even the usual sampler is a source of error worth naming.
                chosen.append(f"the {sampler.law} sampler {sampler.at_width(self.width)}")

        if self.format is None:
            return " and ".join([f"fixed point with {self.bits} fraction bits", *chosen])
        usual = "exact arithmetic" if self.format == "exact" else str(self.format_name)
        return f"{usual} with {' and '.join(chosen)}" if chosen else usual


def check_machine(machine: Any) -> Machine:
    """Return a ``machine=`` argument, or the default machine for None."""
    if machine is not None and not isinstance(machine, Machine):
        raise InputError(f"machine={shown(machine)} is no Machine; give one like {_example(machine)}.")
    return machine or Machine()
