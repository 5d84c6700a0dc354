"""Three-term recurrences among uniforms: u[i] ± u[i−a] ± u[i−b] mod 1, or the same of their top bits.

Unlike the tests of bits, this needs no low bits, and allows for rounding and carries. It tries all pairs of short lags,
which shows faint relations too, and the long lags that a few values suggest.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fixedwalk.audits import pvalues
from fixedwalk.audits.findings import Finding, Floats, Sketch

__all__ = ["LONGEST_LAG", "recurrences"]

LONGEST_LAG = 20_000
_SHORT_LAGS = np.arange(1, 33)
#: How many values past the longest lag suggest the long ones.
_SUGGESTING = 66
#: The signs of the two earlier terms, and a mask for the leading 16 bits of each term.
_FORMS = {
    "u[i] − u[i−{}] − u[i−{}] mod 1": (-1, -1, -1),
    "u[i] + u[i−{}] + u[i−{}] mod 1": (1, 1, -1),
    "u[i] + u[i−{}] − u[i−{}] mod 1": (1, -1, -1),
    "the exclusive or of the top bits of u[i], u[i−{}] and u[i−{}]": (1, 1, -(2**15)),
}


def _suggested_lags(words: Any, left: int, right: int) -> Any:
    """Return a few lags a and b with which x[i] + left·x[i−a] + right·x[i−b] is constant at the end of `words`.

    Each side of the equation gets a key for each lag: its signs at 32 places. A table then matches the keys.
    """
    # Column k is for lag k. Differences between the rows drop the constant.
    rows = np.diff(sliding_window_view(words, words.size - _SUGGESTING + 1)[::2, ::-1], axis=0)
    sides = (rows[:, :1] + left * rows[:, 1:], -right * rows[:, 1:])
    first, second = (np.einsum("i,ij", 1 << np.arange(32, dtype=np.uint32), side < 0) for side in sides)
    table = np.zeros(1 << 20, np.int16)
    table[second >> 12] = np.arange(second.size)
    partners = table[first >> 12]
    matched = np.flatnonzero(second[partners] == first)[:4]
    return np.append(matched, partners[matched]) + 1


def recurrences(u: Floats, name: str, count: int) -> Iterator[Finding]:
    """Test the last `count` values of `u` or so. Even and odd places go apart, as the members of a pair may differ.

    The newest value turns each term into a uniform point of the circle, or a fair sign, independent
    of the past. So every sum is a plain random walk, and all pairs of lags are one matrix product.
    """
    start = min(u.size // 3, LONGEST_LAG) + _SUGGESTING
    u = u[-start - count :]
    for parity, (form, (left, right, mask)) in itertools.product(range(2 if u.size > 200 else 0), _FORMS.items()):
        words = (u[parity:] * 2**16).astype(np.uint16).view(np.int16) & mask
        lags = np.union1d(_SHORT_LAGS, _suggested_lags(words[:start], left, right))
        places = np.arange(start, words.size, 2)[:, None]
        angles = words * np.float32(2 * np.pi / 2**16)
        turns = np.cos(angles) + 1j * np.sin(angles)
        past = turns[places - lags]
        signed = {1: past, -1: past.conj()}
        lengths = np.abs((turns[places] * signed[left]).T @ signed[right])
        np.fill_diagonal(lengths, 0)

        a, b = lags[list(divmod(lengths.argmax(), lags.size))]
        strength = lengths.max() / places.size
        log_p = pvalues.circle_walk(lengths.max(), places.size / (2 if mask == -1 else 1))
        how = "is nearly constant" if strength > 0.9 else "is not uniform"
        message = f"a recurrence among the {name}: {form.format(a, b)} {how} (strength {strength:.2g} of 1)"
        sums = words[places] + left * words[places - a] + right * words[places - b]
        sketch = Sketch(places, sums / 2**16, "i", form.format(a, b))
        yield Finding("recurrence", message, log_p, strength, mechanism=strength > 0.9, sketch=sketch).among(
            lengths.size
        )
