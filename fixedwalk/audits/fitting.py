"""Choose the null hypothesis: what the source's type holds, and the grid that its values really use.

A narrower type is accepted only when at least 100 values lie in it, which a wider one does by chance
less than once in 10⁷ audits of that size, and far less in larger ones.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal, DecimalTuple
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.audits.cells import DiscreteCells, StoredCells
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.grids.search import find_grid
from fixedwalk.audits.lattices import Lattice, sound_lattices, usual_lattice
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.audits.nulls import Digits, Floating, Null, TiedMidpoints

__all__ = ["NullChoice", "binary_digits", "fit_null", "float_null", "printed_null", "usual_bits"]

#: How many values decide the grid. One in a thousand may be off it, as when a generator replaces 0.
_VOTERS = 4096
#: So few different values can all be short in binary, or in decimal, by chance.
_FEW = 64


@dataclass(frozen=True)
class NullChoice:
    """The nulls that a stream is tested against.

    Attributes
    ----------
    nulls : tuple of Null
        The laws that a sound source on the stream's values can have, with the usual one first.
    usual_bits : float
        The bits that the stream's type usually carries.
    coarse : bool
        Whether the values use less of the type than that.
    """

    nulls: tuple[Null, ...]
    usual_bits: float
    coarse: bool = False


def _voters(x: Floats) -> Floats:
    return x if x.size <= _VOTERS else x[np.random.default_rng(0).choice(x.size, _VOTERS, replace=False)]


def _nearly_most(values: Any) -> Any:
    return np.sort(values)[-1 - len(values) // 1000]


def float_null(law: Law, name: str) -> Floating:
    """Return the law rounded to a named floating-point type."""
    return Floating(law, NAMED_FORMATS[name].precision, NAMED_FORMATS[name].least_exponent)


def binary_digits(x: Floats) -> tuple[Any, Any]:
    """Return each value's count of significant bits, and of bits after the point."""
    fraction, exponent = np.frexp(x)
    whole = np.abs(fraction * 2.0**53).astype(np.int64)
    significant = np.where(x == 0, 0, 54 - np.frexp(whole & -whole)[1])
    return significant, np.maximum(significant - exponent, 0)


def _written(x: Floats) -> list[DecimalTuple]:
    """Return the shortest decimals that read back as the values."""
    return [Decimal(repr(value)).normalize().as_tuple() for value in x.tolist()]


def _most_digits(written: list[DecimalTuple]) -> int:
    return max(len(number.digits) for number in written)


def _widest(storages: list[Null], x: Floats) -> Null:
    """Return the likeliest of some sets that hold the values: the one whose cells are widest. The first wins a tie."""
    return max(storages, key=lambda storage: round(float(np.mean(np.log(sum(storage.halves(x))))), 6))


def _decimal_null(law: Law, x: Floats) -> Null | None:
    """Return the decimal grid that holds the values, if it is coarser than float64."""
    if sum(float(f"{value:.16g}") != value for value in x[:200].tolist()) > 1:
        return None
    written = _written(x)
    places = np.array([max(-int(number.exponent), 0) for number in written])
    usual = int(_nearly_most(places[np.abs(x) >= np.median(np.abs(x))]))
    digits = int(_nearly_most([len(number.digits) for number in written]))
    if not law.standard:
        # The values may have any size, so neither their places nor their digits can be presumed.
        most = int(_nearly_most(places))
        fixed: list[Null] = [Lattice(law, 10**most)] if most <= 30 and np.abs(x).max() * 10**most < 1e15 else []
        return _widest([*fixed, Digits(law, digits)], x) if digits <= 15 else None
    # With a fixed number of places, values past 1 have a digit more than those places.
    large_are_cut = digits <= usual and np.count_nonzero(np.abs(x) > 1) >= 20
    # Spreadsheets switch to exponents, and so to more places, for their very smallest values.
    if usual <= 15 and np.mean(places > usual) < 0.002 and not large_are_cut:
        return usual_lattice(law, 10**usual)
    return Digits(law, digits) if digits <= 15 else None


def printed_null(law: Law, x: Floats) -> tuple[Null, str | None]:
    """Return what values read from text can hold, and the float type that they were printed from, if any."""
    x = _voters(x)
    decimal = _decimal_null(law, x)
    digits = _most_digits(_written(x[:500]))
    # With fewer digits than these, every decimal is the printed form of some value of the type.
    for name, telling_digits in (("float16", 5), ("float32", 8)):
        with np.errstate(over="ignore"):
            cast = x[:500].astype(name)
        printed = [cast.astype(np.float64)]
        if digits >= telling_digits:
            forms = ["{!s}", f"{{:.{digits}g}}"]
            if isinstance(decimal, Lattice) and decimal.widest < 2.0**-30:
                forms.append(f"{{:.{round(math.log10(decimal.divisions))}f}}")
            printed += [np.array([float(form.format(value)) for value in cast]) for form in forms]
        if any(np.array_equal(values, x[:500]) for values in printed):
            # Whole numbers up to 2,048 are all float16, and yet need not have been.
            if not law.standard and decimal and _widest([float_null(law, name), decimal], x) is decimal:
                break
            return float_null(law, name), name
    return decimal or float_null(law, "float64"), None


def _binary_lattice(law: Law, x: Floats, precision: int) -> Null | None:
    places = binary_digits(x)[1]
    bits = int(_nearly_most(places))
    if law is UNIFORM and bits == precision + 1 and np.all(places[x < 0.5] == bits):
        return TiedMidpoints(law, precision)
    large = np.abs(x) >= np.median(np.abs(x))
    # Floats of few digits also share a last place, but only the small ones use it.
    if bits > precision - 3 * (law is NORMAL) or not np.any(places[large] == bits):
        return None
    midpoints = bits and np.all(places == bits)
    return usual_lattice(law, 2 ** (bits - 1), 0.5) if midpoints else usual_lattice(law, 2**bits)


def _storages(own: Null, x: Floats) -> list[Null]:
    """Return the types that the values may have passed through, such as float32 on the way to a float64.

    Many different values leave only the narrowest. A few can fit a type by chance, so then all are returned.
    """
    law = own.law
    precision = own.precision if isinstance(own, Floating) else 53
    # Decimals are long in binary, and so seem to lie on a binary lattice that is finer than their own.
    binary = _binary_lattice(law, x, precision)
    if binary and not isinstance(own, Floating) and binary.widest < own.widest:
        binary = None
    decimal = narrower = None
    if isinstance(own, Floating):
        significant = max(int(_nearly_most(binary_digits(x)[0])), 1)
        narrower = Floating(law, significant, own.least_exponent) if significant < precision else None
        decimal = _decimal_null(law, x) if precision == 53 else None
    storages = [storage for storage in (binary, narrower, decimal, own) if storage is not None]
    if np.unique(x).size > _FEW:
        return storages[:1]
    written = _written(np.unique(x))
    if (digits := _most_digits(written)) <= 15 and precision == 53:
        places = max(-int(number.exponent) for number in written)
        storages += [Digits(law, digits), usual_lattice(law, 10 ** min(max(places, 0), 15))]
    return list(dict.fromkeys(storages))


def _fit_storage(own: StoredCells, head: Floats) -> NullChoice:
    """Notice a narrower float, or a binary or decimal grid, in the values of a law that is not standard."""
    law, usual = own.law, own.bits
    x = _voters(head[~np.isnan(own.keys(head))])
    if x.size < 100 or not isinstance(own.storage, Floating):
        return NullChoice((own,), usual)
    significant, places = (max(int(_nearly_most(digits)), 0) for digits in binary_digits(x))
    storages: list[Null] = [own.storage]
    if significant < own.storage.precision:
        named = [float_null(law, name) for name in ("float32", "float16", "bfloat16")]
        narrower = Floating(law, max(significant, 1), own.storage.least_exponent)
        storages.append(next((each for each in named if each.precision == significant), narrower))
        storages += [Lattice(law, 2**places)] if places < 60 else []
    if own.storage.precision == 53 and (decimal := _decimal_null(law, x)):
        storages.append(decimal)
    null = StoredCells(law, _widest(storages, x))
    sound = min(usual, -math.log2(own.least_mass)) - math.log2(own.tie_tolerance)
    return NullChoice((null,), usual, coarse=null.bits < sound)


def usual_bits(own: Null) -> float:
    """Return the bits that a sound source of this type carries. Uniform floats are usually on the grid k·2^−p."""
    return own.precision if own.law is UNIFORM and isinstance(own, Floating) else own.bits


def _is_finest_midpoints(null: Null, own: Null) -> bool:
    """Tell whether a uniform float is as near to the midpoints of its usual grid as its type can hold."""
    if not isinstance(own, Floating):
        return False
    return isinstance(null, TiedMidpoints) or null == usual_lattice(UNIFORM, 2 ** (own.precision - 1), 0.5)


def fit_null(own: Null, head: Floats, whole_range: bool) -> NullChoice:
    """Choose the nulls for a stream that starts with `head`, and whose type holds the values of `own`.

    `whole_range` is for integers, which must give every value of their range equally often if they use its last bit.
    """
    if isinstance(own, StoredCells):
        return _fit_storage(own, head)
    usual = usual_bits(own)
    if isinstance(own, DiscreteCells):
        return NullChoice((own,), usual)
    storages = _storages(own, _voters(head))
    null = find_grid(own, storages, head) or storages[0]
    if null == own and (whole_range or not isinstance(own, Lattice)):
        return NullChoice((own,), usual)

    nulls = tuple(sound_lattices(null)) if isinstance(null, Lattice) else (null,)
    return NullChoice(nulls, usual, coarse=nulls[0].bits < usual - 0.01 and not _is_finest_midpoints(null, own))
