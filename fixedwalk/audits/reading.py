"""Turn stored values into numbers, and notice when the type, the range or the law was given wrongly."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.audits.bits import Words
from fixedwalk.audits.cells import DiscreteCells, StoredCells
from fixedwalk.audits.findings import Floats, percent
from fixedwalk.audits.fitting import float_null, printed_null
from fixedwalk.audits.lattices import usual_lattice
from fixedwalk.audits.laws.continuous import Continuous
from fixedwalk.audits.laws.discrete import Discrete
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.audits.nulls import Floating, Null
from fixedwalk.audits.sources.arrays import parse_dtype
from fixedwalk.audits.sources.base import Source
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
    words: Words | None = None
    #: Whether printing has cut the values short.
    rounded_in_print: bool = False

    def as_stored(self, value: float) -> float:
        """Return the float that a source of this type gives for `value`."""
        storage = self.own.storage if isinstance(self.own, StoredCells) else self.own
        return float(storage.rounded(np.array([value]))[0]) if isinstance(storage, Floating) else value


def _null(storage: Null) -> Null:
    """Return the null hypothesis of a continuous law that is kept in `storage`."""
    return StoredCells(storage.law, storage) if isinstance(storage.law, Continuous) else storage


def _words(head: Any, low: int, count: int) -> Words:
    width = count.bit_length() - 1
    largest = max(-low, low + count).bit_length()
    # Floats that hold long integers may have come through a spreadsheet, which keeps 15 digits.
    lost = largest - 44 if head.dtype.kind == "f" and largest > 54 else 0
    return Words(width, low, wider=count > 2**width, lost=lost)


def _floats(stored: Any, name: str = "") -> Floats:
    """Convert to float64. If the type's `name` is bfloat16, the values may be stored as their bits."""
    if name == "bfloat16" and stored.dtype.name != name and stored.dtype.kind != "f":
        codes = stored.view(np.uint16) if stored.dtype.kind == "V" else stored
        stored = (codes.astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.ascontiguousarray(stored, dtype=np.float64)


def _misfit(law: Law, x: Floats) -> float:
    """Return Kolmogorov's distance from the law, plus the share of impossible values."""
    good = law.possible(x)
    u = np.sort(law.cdf(x[good]))
    return 1 - u.size / x.size + float(np.abs(u - (np.arange(u.size) + 0.5) / max(u.size, 1)).max(initial=0))


def _check_raw_type(source: Source, head: Any, name: str, law: Law, misfit: float) -> None:
    """Refuse raw bytes that fit a law well only when they are read as another type."""
    data = head[: 4 * _GLANCE].tobytes()
    data = data[: len(data) // 8 * 8]
    if source.form != "raw" or len(data) < 800:
        return
    given = f">{name}" if head.dtype.byteorder == ">" else name
    good = 2.5 / math.sqrt(min(len(data) // 8, _GLANCE))
    for spelled in (order + other for order in ("", ">") for other in _TRIED_TYPES):
        stored, other = parse_dtype(spelled)
        x = _floats(np.frombuffer(data, stored), other)
        for guess in dict.fromkeys((law, NORMAL, UNIFORM)):
            if (stored, other) != (head.dtype, name) and _misfit(guess, x) < min(good, misfit / 2) and misfit > good:
                hint = f"dtype={spelled}" + (f" and law={guess}" if guess != law else "")
                raise InputError(
                    f"{source.name} makes no sense as {given}, but does as {guess} {spelled}; give {hint}."
                )
    if name in NAMED_FORMATS and misfit > 0.3 and _misfit(UNIFORM, np.frombuffer(data, np.uint8) / 256) < good:
        raise InputError(
            f"{source.name} makes no sense as {name}: its bytes are all random; "
            "give an integer dtype such as uint32, and law=uniform."
        )


def _check_law(source: Source, law: Law, x: Floats) -> None:
    """Refuse uniform values that were said to be normal, and the other way round."""
    other = UNIFORM if law is NORMAL else NORMAL
    if not law.standard or x.size < 30:
        return
    if _misfit(other, x) < min(0.25, 0.1 + 2 / math.sqrt(x.size)) and _misfit(law, x) > 0.4:
        raise InputError(
            f"{source.name} looks {other}, not {law}: it runs from {np.nanmin(x):.3g} to {np.nanmax(x):.3g}; "
            f"give law={other}."
        )


def _infer_range(source: Source, head: Any, width: int | None) -> int:
    """Return the bits that uniform integers hold: their type's, or for bare numbers those they fill."""
    lowest, highest = int(head.min()), int(head.max())
    used = max(highest.bit_length(), (~min(lowest, -1)).bit_length(), 1) + (lowest < 0)
    if lowest == highest or (width is not None and (used == width or head.size < 30)):
        return width or used
    if width is None and (highest - lowest + 1) / 2**used > 1 - min(20 / head.size, 0.5):
        return used
    raise InputError(
        f"{source.name} holds integers from {lowest:,} to {highest:,}, which is {used} bits; "
        f"{_range_remedy(head.size, lowest, highest, used, width)}."
    )


def _range_remedy(size: int, lowest: int, highest: int, used: int, width: int | None) -> str:
    """Say how to state the range of integers that do not fill their type."""
    count = highest - lowest + 1
    if count / 2**used > 1 - min(20 / size, 0.5) and (count == 2**used or 20 * count > size):
        other = width if count == 2**used else f'{width}, or a law such as "randint(low, high)"'
        return f"if that is meant, give range_bits={used}, and otherwise {other}"
    # With 20 values to each integer, both ends have almost surely come.
    ends = f"{lowest}, {highest + 1}" if 20 * count <= size else "low, high"
    return f'give their law, such as law="randint({ends})" for equally likely ones, without the upper end'


def _uniform_integers(source: Source, head: Any, name: str, bits: int | None) -> Reading:
    """Read integers that hold `bits` fair bits as points of [0, 1). Only the leading 53 fit a float64."""
    width = None if name == "integers" else 8 * np.dtype(name).itemsize
    if bits is None:
        bits = _infer_range(source, head, width)
    if bits > (width or 64):
        raise InputError(f"range_bits={bits} is more than {name} can hold here; give at most {width or 64}.")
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
    outside = 1 - float(np.mean(UNIFORM.possible(x)))
    top_bit_unused = x.size >= 100 and not offset and 0 < x.max() < 0.5 and x.min() < x.max()
    if outside > 0.2 or (top_bit_unused and bits != width):
        raise InputError(
            f"range_bits={bits} does not fit {source.name}, whose values run from {int(head.min()):,} to "
            f"{int(head.max()):,}{f' ({percent(outside)} are outside)' if outside else ''}; "
            "check range_bits, and dtype with its byte order."
        )
    own = usual_lattice(UNIFORM, 2 ** (bits - dropped))
    # The words are the bits as stored, in two's complement.
    return Reading(f"{name} of {bits} bits", own, decode, bits, _words(head, 0, 2**bits))


def _discrete(source: Source, head: Any, law: Discrete, name: str, scaling: str | None) -> Reading:
    if scaling:
        raise InputError(f"{scaling} does not apply to the discrete law {law}; leave it out.")
    words = None
    if law.equal_range and ((count := law.equal_range[1]).bit_count() == 1 or count > 2**16):
        words = _words(head, *law.equal_range)
    name = "text" if source.form == "text" else name
    return Reading(name, DiscreteCells(law), lambda stored: _floats(stored, name), words=words)


def _declared(source: Source, head: Any, law: Law, name: str) -> Reading:
    """Read values that are said to come from a float type other than the one that holds them."""
    from fixedwalk.arithmetic.api import quantize

    def decode(stored: Any) -> Floats:
        return np.asarray(quantize(_floats(stored), name), np.float64)

    x = _floats(head[:_GLANCE])
    if source.form != "text" and not np.array_equal(decode(x), x, equal_nan=True):
        raise InputError(f"dtype={name} cannot hold the {head.dtype.name} values of {source.name}; leave it out.")
    return Reading(name, _null(float_null(law, name)), decode)


def _float_reading(source: Source, head: Any, law: Law, name: str, stated: str | None) -> Reading:
    if stated in NAMED_FORMATS and stated != name:
        return _declared(source, head, law, stated)
    if source.form != "text":
        own = _null(float_null(law, name if name in NAMED_FORMATS else "float64"))
        return Reading(name, own, lambda stored: _floats(stored, name))
    x = head[law.possible(head)]
    printed, cast = printed_null(law, x) if x.size else (float_null(law, "float64"), None)

    def decode(stored: Any) -> Floats:
        with np.errstate(over="ignore"):
            return _floats(stored.astype(cast or "float64"))

    return Reading(
        f"text of {cast}" if cast else "text",
        _null(printed),
        decode,
        rounded_in_print=not isinstance(printed, Floating),
    )


def _type_name(source: Source, head: Any, stated: str | None) -> str:
    """Name the type in which the values came."""
    if stated == "bfloat16" and head.dtype.itemsize == 2 and head.dtype.kind != "f":
        return stated
    name = "integers" if head.dtype == object else str(head.dtype.name)
    if head.dtype.kind == "V" and name not in NAMED_FORMATS:
        raise InputError(f"{source.name} holds 2-byte values of a type that NumPy lacks; give dtype=bfloat16.")
    return name


def _stand_for_integers(head: Floats, law: Law | None, declared: bool) -> bool:
    """Tell whether floats are integers. Small whole numbers are so only if the caller has `declared` it."""
    largest = np.abs(head).max()
    too_large = (law is None or law.standard) and largest > (40 if law is NORMAL else 1)
    return bool((declared or too_large) and np.isfinite(largest) and np.array_equal(head, np.rint(head)))


def _checked_floats(source: Source, head: Any, law: Law, name: str, stated: str | None) -> Reading:
    reading = _float_reading(source, head, law, name, stated)
    x = reading.decode(head[:_GLANCE])
    _check_law(source, law, x)
    _check_raw_type(source, head, name, law, _misfit(law, x))
    return reading


def _fixed_point(law: Law, name: str, fraction_bits: int) -> Reading:
    step = 2.0**-fraction_bits
    own = _null(usual_lattice(law, 2**fraction_bits))
    return Reading(f"{name} times 2^-{fraction_bits}", own, lambda stored: _floats(stored) * step)


def _check_plain_integers(source: Source, head: Any, name: str, law: Law) -> None:
    if source.form == "raw":
        # Random integers can be any bytes, but floats' bytes have a look of their own.
        _check_raw_type(source, head, name, law, misfit=1.0)
    if law is not UNIFORM:
        raise InputError(
            f"{source.name} holds integers, which are not {law} as they stand; give law=uniform, a discrete law "
            'such as "randint(1, 7)", or fraction_bits if they are fixed-point codes.'
        )


def choose_reading(
    source: Source, head: Any, law: Law | None, dtype: Any, range_bits: int | None, fraction_bits: int | None
) -> Reading:
    """Decide from a source's first values how to read it. A `law` of None follows from the type."""
    stated = None if dtype is None else parse_dtype(dtype).name
    name = _type_name(source, head, stated)
    # The option, if any, that says how to scale integers.
    scaling = None
    if range_bits:
        scaling = "range_bits"
    elif fraction_bits is not None:
        scaling = "fraction_bits"

    if isinstance(law, Discrete):
        return _discrete(source, head, law, name, scaling)
    if range_bits and law and not law.standard:
        raise InputError(f"range_bits is for uniform integers, not the law {law}; leave it out.")

    whole = name not in NAMED_FORMATS and head.dtype.kind in "iuO"
    # Text has no types, so its integers arrive as float64.
    type_unknown = name == "float64" and stated not in NAMED_FORMATS and (scaling or source.form == "text")
    if type_unknown and _stand_for_integers(head, law, declared=bool(scaling or stated)):
        whole, name = True, "integers"

    if not whole:
        if scaling or (stated and stated not in NAMED_FORMATS and stated != name):
            given = scaling or f"dtype={stated}"
            raise InputError(f"{given} is for integers, and {source.name} holds other numbers; leave it out.")
        return _checked_floats(source, head, law or NORMAL, name, stated)

    if stated in NAMED_FORMATS:
        raise InputError(f"dtype={stated} does not fit {source.name}, which holds integers; leave it out.")
    if fraction_bits is not None:
        return _fixed_point(law or NORMAL, name, fraction_bits)
    _check_plain_integers(source, head, name, law or UNIFORM)
    return _uniform_integers(source, head, stated or name, range_bits)
