"""Turn stored values into numbers, and notice when the type, the range or the law was given wrongly."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.audits.bits import IntegerWords
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.fitting import printed_storage
from fixedwalk.audits.grid_nulls import sound_nulls
from fixedwalk.audits.laws.discrete import Discrete
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.audits.nulls import DiscreteNull, Null, RoundedNull
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.arrays import parse_dtype
from fixedwalk.audits.sources.base import ValueSource
from fixedwalk.audits.storage import BinaryFloats, EvenGrid, named_floats
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["Reading", "choose_reading"]

_TRIED_TYPES = ("float64", "float32", "float16", "bfloat16")
#: How many values are enough to see that they were misread.
_GLANCE = 4096


@dataclass(frozen=True)
class Reading:
    """How stored values become float64, and the null hypothesis of their type."""

    type: str
    own: Null
    decode: Callable[[Any], Floats]
    #: Set for uniform integers.
    range_bits: int | None = None
    #: Set for equally likely integers.
    words: IntegerWords | None = None
    #: Whether printing has cut the values short.
    rounded_in_print: bool = False

    def as_stored(self, value: float) -> Any:
        """Return the float that a source of this type gives for `value`."""
        if isinstance(self.own, RoundedNull) and isinstance(self.own.storage, BinaryFloats):
            return self.own.storage.rounded(np.array([value]))
        return value


def _floats(stored: Any, name: str = "") -> Floats:
    """Convert to float64. If the type's `name` is bfloat16, the values may be stored as their bits."""
    if name == "bfloat16" and stored.dtype.name != name and stored.dtype.kind != "f":
        codes = stored.view(np.uint16) if stored.dtype.kind == "V" else stored
        stored = (codes.astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.ascontiguousarray(stored, dtype=np.float64)


def _misfit(law: Law, x: Floats) -> float:
    """Return Kolmogorov's distance from the law, plus the share of impossible values."""
    u = np.sort(law.cdf(x[law.possible(x)]))
    return 1 - u.size / x.size + float(np.abs(u - (np.arange(u.size) + 0.5) / max(u.size, 1)).max(initial=0))


def _check_raw_type(source: ValueSource, head: Any, name: str, law: Law, misfit: float) -> None:
    """Refuse raw bytes that fit a law well only when they are read as another type."""
    data = head[: min(head.size, 4 * _GLANCE) // 8 * 8].tobytes()
    good = 2.5 / math.sqrt(min(len(data) // 8, _GLANCE) or 1)
    if source.form != "raw" or len(data) < 800 or misfit <= good:
        return
    given = f">{name}" if head.dtype.byteorder == ">" else name
    for order, other, guess in itertools.product(("", ">"), _TRIED_TYPES, (law, NORMAL, UNIFORM)):
        x = _floats(np.frombuffer(data, parse_dtype(order + other).stored), other)
        if order + other != given and _misfit(guess, x) < min(good, misfit / 2):
            also = (" and ", Option("law", str(guess))) if guess != law else ()
            raise InputError(
                f"{source.name} makes no sense as {given}, but does as {guess} {order}{other}; give ",
                Option("dtype", order + other),
                *also,
                ".",
            )
    if name in NAMED_FORMATS and misfit > 0.3 and _misfit(UNIFORM, np.frombuffer(data, np.uint8) / 256) < good:
        raise InputError(
            f"{source.name} makes no sense as {name}: its bytes are all random; "
            "give an integer dtype such as uint32, and ",
            Option("law", "uniform"),
            ".",
        )


def _check_law(source: ValueSource, law: Law, x: Floats) -> None:
    """Refuse uniform values that were said to be normal, and the other way round."""
    other = UNIFORM if law is NORMAL else NORMAL
    if law.standard and x.size >= 30 and _misfit(other, x) < min(0.25, 0.1 + 2 / x.size**0.5) and _misfit(law, x) > 0.4:
        raise InputError(
            f"{source.name} looks {other}, not {law}: it runs from {np.nanmin(x):.3g} to {np.nanmax(x):.3g}; give ",
            Option("law", str(other)),
            ".",
        )


def _infer_range(source: ValueSource, head: Any, width: int | None) -> int:
    """Return the bits that uniform integers hold: their type's, or for bare numbers those they fill."""
    lowest, highest = int(head.min()), int(head.max())
    count = highest - lowest + 1
    used = max(highest.bit_length(), (~min(lowest, -1)).bit_length(), 1) + (lowest < 0)
    filled = count / 2**used > 1 - min(20 / head.size, 0.5)
    if count == 1 or (used == width or head.size < 30 if width else filled):
        return width or used

    # With 20 values to each integer, both ends have almost surely come.
    ends_known = 20 * count <= head.size
    ends = f"{lowest}, {highest + 1}" if ends_known else "low, high"
    remedy = [
        "give their law, such as ",
        Option("law", f"randint({ends})"),
        " for equally likely ones, without the upper end.",
    ]
    if filled and (count == 2**used or not ends_known):
        remedy[:0] = (
            "if that is meant, give ",
            Option("range_bits", used),
            f"; if they should have more, {width}; or else ",
        )
    raise InputError(f"{source.name} holds integers from {lowest:,} to {highest:,}, which is {used} bits; ", *remedy)


def _uniform_integers(source: ValueSource, head: Any, name: str, bits: int | None) -> Reading:
    """Read integers that hold `bits` fair bits as points of [0, 1). Only the leading 53 fit a float64."""
    width = None if name == "integers" else 8 * np.dtype(name).itemsize
    bits = bits or _infer_range(source, head, width)
    if bits > (width or 64):
        raise InputError(Option("range_bits", bits), f" is more than {name} can hold here; give at most {width or 64}.")
    # Signed integers that fill their type are centred on 0, as are narrower ones that are often negative.
    offset = 2 ** (bits - 1) if np.mean(head < 0) > 0.2 or (head.dtype.kind == "i" and bits == width) else 0
    dropped = max(bits - 53, 0)

    def decode(stored: Any) -> Floats:
        kept = np.floor(stored / 2.0**dropped) if stored.dtype.kind == "f" else stored >> dropped
        x = (_floats(kept) + (offset >> dropped)) * 2.0 ** (dropped - bits)
        # The range's own size would pass for a uniform rounded up to 1.
        x[x == 1] = 1 + 2.0**-52
        return x

    x = decode(head[:_GLANCE])
    top_bit_unused = x.size >= 100 and not offset and 0 <= x.min() < x.max() < 0.5
    if UNIFORM.possible(x).mean() < 0.8 or (top_bit_unused and bits != width):
        raise InputError(
            Option("range_bits", bits),
            f" does not fit {source.name}, whose values run from {int(head.min()):,} to "
            f"{int(head.max()):,}; check range_bits, and dtype with its byte order.",
        )
    own = sound_nulls(UNIFORM, EvenGrid(2 ** (bits - dropped)))[0]
    return Reading(f"{name} of {bits} bits", own, decode, bits, IntegerWords(0, 2**bits, head.dtype.kind == "f"))


def _discrete(source: ValueSource, head: Any, law: Discrete, name: str) -> Reading:
    words = None
    if law.equal_range and ((count := law.equal_range[1]).bit_count() == 1 or count > 2**16):
        words = IntegerWords(*law.equal_range, as_floats=head.dtype.kind == "f")
    name = "text" if source.form == "text" else name
    return Reading(name, DiscreteNull(law), lambda stored: _floats(stored, name), words=words)


def _float_reading(source: ValueSource, head: Any, law: Law, name: str, stated: str | None) -> Reading:
    """Read floats, which may have been `stated` to come from a narrower type, or printed from one."""
    is_text = source.form == "text"
    narrow = stated if stated in NAMED_FORMATS and stated != name else None
    storage: Any = named_floats(narrow or (name if name in NAMED_FORMATS else "float64"))
    label = narrow or name
    if is_text and not narrow:
        if (x := head[law.possible(head)]).size:
            storage, narrow = printed_storage(x)
        label = f"text of {narrow}" if narrow else "text"

    def decode(stored: Any) -> Floats:
        x = _floats(stored, name)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(np.isfinite(x), storage.rounded(x), x) if narrow else x

    x = decode(head[:_GLANCE])
    if not is_text and not np.array_equal(x, _floats(head[:_GLANCE], name), equal_nan=True):
        raise InputError(Option("dtype", stated), f" cannot hold the {name} values of {source.name}; leave it out.")
    _check_law(source, law, x)
    _check_raw_type(source, head, name, law, _misfit(law, x))
    return Reading(label, sound_nulls(law, storage)[0], decode, rounded_in_print=not isinstance(storage, BinaryFloats))


def _type_name(source: ValueSource, head: Any, stated: str | None) -> str:
    """Name the type in which the values came."""
    if stated == "bfloat16" and head.dtype.itemsize == 2 and head.dtype.kind != "f":
        return stated
    if head.dtype.kind == "V" and head.dtype.name not in NAMED_FORMATS:
        raise InputError(
            f"{source.name} holds 2-byte values of a type that NumPy lacks; give ", Option("dtype", "bfloat16"), "."
        )
    return "integers" if head.dtype == object else str(head.dtype.name)


def _stand_for_integers(head: Floats, law: Law | None, declared: bool) -> bool:
    """Tell whether floats are integers. Small whole numbers are so only if the caller has `declared` it."""
    largest = np.abs(head).max()
    too_large = (law is None or law.standard) and largest > (40 if law is NORMAL else 1)
    return bool((declared or too_large) and np.isfinite(largest) and np.array_equal(head, np.rint(head)))


def choose_reading(source: ValueSource, head: Any, settings: Settings) -> Reading:
    """Decide from a source's first values how to read it. If no law was given, it follows from the type."""
    law, fraction_bits = settings.law, settings.fraction_bits
    stated = None if settings.dtype is None else parse_dtype(settings.dtype).name
    name = _type_name(source, head, stated)
    # The option, if any, that says how to scale integers.
    scaling = "range_bits" if settings.range_bits else None if fraction_bits is None else "fraction_bits"
    if law and ((scaling and isinstance(law, Discrete)) or (settings.range_bits and not law.standard)):
        raise InputError(f"{scaling} does not apply to the law {law}; leave it out.")
    if isinstance(law, Discrete):
        return _discrete(source, head, law, name)

    # Text has no types, so its integers arrive as float64.
    type_unknown = name == "float64" and stated not in NAMED_FORMATS and (scaling or source.form == "text")
    if type_unknown and _stand_for_integers(head, law, declared=bool(scaling or stated)):
        name = "integers"
    if "int" not in name:
        if scaling or stated not in (None, name, *NAMED_FORMATS):
            given = scaling or f"dtype={stated}"
            raise InputError(f"{given} is for integers, and {source.name} holds other numbers; leave it out.")
        return _float_reading(source, head, law or NORMAL, name, stated)

    if stated in NAMED_FORMATS:
        raise InputError(Option("dtype", stated), f" does not fit {source.name}, which holds integers; leave it out.")
    if fraction_bits is not None:
        own = sound_nulls(law or NORMAL, EvenGrid(2**fraction_bits))[0]
        return Reading(f"{name} times 2^-{fraction_bits}", own, lambda stored: _floats(stored) / 2**fraction_bits)
    # Random integers can be any bytes, but floats' bytes have a look of their own.
    _check_raw_type(source, head, name, law or UNIFORM, misfit=1.0)
    if law not in (None, UNIFORM):
        raise InputError(
            f"{source.name} holds integers, which are not {law} as they stand; give ",
            Option("law", "uniform"),
            ', a discrete law such as "randint(1, 7)", or fraction_bits if they are fixed-point codes.',
        )
    return _uniform_integers(source, head, stated or name, settings.range_bits)
