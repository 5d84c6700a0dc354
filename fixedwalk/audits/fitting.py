"""Choose the null hypothesis: what the source's type holds, and the set of numbers that its values really use.

A narrower type is accepted only when at least 100 values lie in it, which a wider one does by chance
less than once in 10⁷ audits of that size, and far less in larger ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from fixedwalk.audits.findings import CERTAIN, Finding, Floats
from fixedwalk.audits.grid_nulls import sound_nulls
from fixedwalk.audits.grid_search import find_grid
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.audits.nulls import Null, StoredNull
from fixedwalk.audits.storage import BinaryFloats, Decimals, EvenGrid, ValueSet, named_floats

__all__ = ["binary_digits", "fit_nulls", "lattice", "printed_storage", "usual_bits"]

#: How many values decide the type.
_SAMPLED = 4096
_NARROW_FLOATS = {floats.precision: floats for floats in map(named_floats, ("float32", "float16", "bfloat16"))}


def _sample(x: Floats) -> Floats:
    return x if x.size <= _SAMPLED else x[np.random.default_rng(0).choice(x.size, _SAMPLED, replace=False)]


def _nearly_most(digits: Any) -> int:
    """One value in 500 may have more, as when a generator replaces 0 or a spreadsheet switches to exponents."""
    return int(np.sort(digits)[-1 - len(digits) // 500])


def _widest(storages: Sequence[ValueSet], x: Floats) -> ValueSet:
    """Return the likeliest of some sets that hold the values: the one whose cells are widest. The first wins a tie."""
    return max(
        storages,
        key=lambda storage: np.log(np.quantile(storage.gaps(x), [0.5, 0.75], method="lower")).round(6).tolist(),
    )


def binary_digits(x: Floats) -> tuple[Any, Any]:
    """Return each value's count of significant bits, and of bits after the point."""
    fraction, exponent = np.frexp(x)
    whole = np.abs(fraction * 2.0**53).astype(np.int64)
    significant = np.where(x == 0, 0, 54 - np.frexp(whole & -whole)[1])
    return significant, np.maximum(significant - exponent, 0)


def _decimal_digits(x: Floats) -> tuple[list[int], list[int]]:
    """Do as `binary_digits` for the shortest decimals that read back as the values."""
    written = [Decimal(repr(value)).normalize().as_tuple() for value in x.tolist()]
    return [len(number.digits) for number in written], [max(-int(number.exponent), 0) for number in written]


def _decimal_storages(x: Floats) -> list[ValueSet]:
    """Return the decimals that hold the values, if those are coarser than float64."""
    if _nearly_most(_decimal_digits(x[:500])[0]) > 16:
        return []
    digits, places = map(_nearly_most, _decimal_digits(x))
    fixed: list[ValueSet] = [EvenGrid(10**places)] if places <= 30 and np.abs(x).max() * 10**places < 1e16 else []
    return [*fixed, Decimals(digits)] if digits <= 15 else fixed


def printed_storage(x: Floats) -> tuple[ValueSet, str | None]:
    """Return what values read from text can hold, and the float type that they were printed from, if any."""
    x = _sample(x)
    storage = _widest([*_decimal_storages(x), BinaryFloats(53)], x)
    x = x[:500]
    digits, places = map(max, _decimal_digits(x))
    # With fewer digits than these, every decimal is the printed form of some value of the type.
    for name, telling_digits in (("float16", 5), ("float32", 8)):
        with np.errstate(over="ignore"):
            cast = x.astype(name)
        forms = ["{!s}", f"{{:.{digits}g}}", f"{{:.{places}f}}"] if digits >= telling_digits else []
        printed: list[Any] = [cast, *([float(form.format(value)) for value in cast] for form in forms)]
        # Whole numbers up to 2,048 are all float16, and yet need not have been.
        if (
            any(np.array_equal(values, x) for values in printed)
            and _widest([storage, named_floats(name)], x) != storage
        ):
            return named_floats(name), name
    return storage, None


def _narrowest_storage(law: Law, own: ValueSet, x: Floats) -> ValueSet:
    """Return the type that the values have passed through, such as float32 on the way to a float64."""
    significant, places = binary_digits(x)
    precision, bits = max(_nearly_most(significant), 1), _nearly_most(places)
    storages = [own]
    # A grid that is in places finer than the type is left to the search.
    if bits < 64 and 2.0**-bits >= own.gap_at(6.0 if law is NORMAL else 0.999 * np.abs(x).max()):
        storages.insert(0, EvenGrid(2 ** (bits - 1), 0.5) if bits and np.all(places == bits) else EvenGrid(2**bits))
    if isinstance(own, BinaryFloats):
        storages += _decimal_storages(x) if own.precision == 53 else []
        storages.append(_NARROW_FLOATS.get(precision) or BinaryFloats(precision, own.least_exponent))
    return _widest(storages, x)


def fit_nulls(own: Null, head: Floats, *, whole_range: bool) -> Sequence[Null]:
    """Return the laws that a sound source can have, if it starts with `head` and its type has the null `own`.

    `whole_range` is for integers, which must give every value of their range equally often if they use its last bit.
    """
    if not isinstance(own, StoredNull):
        return [own]
    storage = _narrowest_storage(own.law, own.storage, _sample(head))
    if own.law.standard:
        storage = find_grid(own.law, storage, head) or storage
    return [own] if whole_range and storage == own.storage else sound_nulls(own.law, storage)


def _uniform_precision(own: Null) -> int | None:
    """A uniform float of precision p is usually on the grid k·2^−p, and does not use its type's finer values."""
    if own.law is UNIFORM and isinstance(own, StoredNull) and isinstance(own.storage, BinaryFloats):
        return own.storage.precision
    return None


def usual_bits(own: Null) -> float:
    """Return the bits that a sound source of this type carries."""
    return _uniform_precision(own) or own.bits


def lattice(null: Null, own: Null, type_name: str) -> list[Finding]:
    """Report values that, having this null, use less of their type than a sound source does."""
    if not isinstance(null, StoredNull) or not isinstance(own, StoredNull) or null.storage == own.storage:
        return []
    # A float can hold the midpoints of its usual grid only by giving up a bit.
    midpoints = _uniform_precision(own) and isinstance(null.storage, EvenGrid) and null.storage.offset == 0.5
    least = usual_bits(own) - (1.01 if midpoints else 0.01)
    if not own.law.standard:
        least = min(own.bits, -math.log2(own.least_mass)) - math.log2(own.tie_tolerance)
    message = (
        f"{null.bits:.3g} bits where {type_name} has room for {usual_bits(own):.3g}: the values are {null.storage}"
    )
    return [Finding("lattice", message, CERTAIN, null.bits, kind="resolution")] if null.bits < least else []
