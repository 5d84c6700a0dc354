"""Enumerate a function of a few input bits, for its exact law."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits.dependence import scrambled
from fixedwalk.audits.distance import Histogram, Limits
from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM
from fixedwalk.audits.reading import Reading
from fixedwalk.audits.sources import as_numbers, called
from fixedwalk.distances.line import prohorov_line
from fixedwalk.support.checks import Progress
from fixedwalk.support.errors import InputError

__all__ = ["MAX_INPUT_BITS", "MAX_TABLE", "Enumeration", "enumerate_law", "on_arrays"]

MAX_INPUT_BITS = 32
#: The most distinct values that are held. Past it the law is known only through a histogram.
MAX_TABLE = 1 << 24
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Enumeration:
    """The law of a function of fair bits. `values` and `counts` are None if there are too many."""

    values: Floats | None
    counts: Floats | None
    impossible: int
    #: The least input whose value is impossible, and that value.
    first_impossible: tuple[int, float] | None
    reach: tuple[float, float]
    effective_bits: float
    prohorov: Limits
    #: How many inputs give 0 and 1, for a uniform.
    at_ends: dict[float, int]


def on_arrays(function: Callable[[Any], Any], name: str, bits: int) -> Callable[[Any], Any]:
    """Return `function` as a map of int64 arrays, whether it takes those or one Python integer."""
    probe = np.array([1, 2**bits - 1, 2 ** (bits - 1)])
    try:
        vectorised = np.shape(function(probe.copy())) == probe.shape
    except Exception:
        vectorised = False

    def apply(codes: Any) -> Any:
        each = function if vectorised else lambda codes: [function(code) for code in codes.tolist()]
        with np.errstate(all="ignore"):
            values = as_numbers(called(each, name, codes), f"the result of {name}")
        if values.shape != codes.shape:
            raise InputError(f"{name} gave shape {values.shape} for {codes.size:,} inputs; give one value for each.")
        return values

    first, again = (apply(np.resize(probe, 64)).astype(np.float64) for _ in range(2))
    if not np.array_equal(first, again, equal_nan=True):
        raise InputError(f"{name} gave different values for the same input; leave out input_bits to sample it.")
    return apply


def _merge(values: Floats, counts: Floats, batch: list[Floats]) -> tuple[Floats, Floats]:
    """Add a batch of values to sorted distinct ones, and empty the batch."""
    more, times = np.unique(np.concatenate(batch), return_counts=True)
    batch.clear()
    if not values.size:
        return more, times.astype(np.float64)
    at = np.searchsorted(values, more)
    known = values.take(at, mode="clip") == more
    counts[at[known]] += times[known]
    return np.insert(values, at[~known], more[~known]), np.insert(counts, at[~known], times[~known])


def enumerate_law(
    function: Callable[[Any], Any],
    bits: int,
    reading: Reading,
    progress: Progress | None,
    most: int = MAX_TABLE,
) -> Enumeration:
    """Evaluate `function` at all 2^`bits` inputs, holding at most about `most` distinct values."""
    law, total = reading.own.law, 1 << bits
    values, counts, batch, waiting = np.empty(0), np.empty(0), [], 0
    impossible, first, lowest, highest = 0, None, math.inf, -math.inf
    histogram: Histogram | None = None
    at_ends = dict.fromkeys(law.support if law is UNIFORM else (), 0)
    # Past the limit, a fixed share of the values is still counted, to estimate the chance of a tie.
    share = min(most / total / 16, 0.5)

    def sampled(x: Floats) -> Any:
        return np.flatnonzero(scrambled(scrambled(x.view(np.uint64))) < np.uint64(share * 2**64))

    for start in range(0, total, _CHUNK):
        x = reading.decode(function(np.arange(start, min(start + _CHUNK, total)))) + 0.0
        if not (good := law.possible(x)).all():
            impossible += x.size - int(np.count_nonzero(good))
            first = first or (start + int(good.argmin()), float(x[good.argmin()]))
            x[np.isnan(x)] = np.inf
        lowest, highest = min(lowest, float(x.min())), max(highest, float(x.max()))
        for end in at_ends:
            at_ends[end] += int(np.count_nonzero(x == end))
        if histogram is not None:
            histogram.add(x)
            x = x[sampled(x)]
        batch.append(x)
        waiting += x.size
        if waiting >= most // (1 if total <= most else 4) or start + _CHUNK >= total:
            (values, counts), waiting = _merge(values, counts, batch), 0
            if histogram is None and values.size > most:
                histogram = Histogram(law, 19 if law is NORMAL else 21)
                histogram.add(values, counts)
                values, counts = values[kept := sampled(values)], counts[kept]
        if progress:
            progress(min(start + _CHUNK, total), total)

    ties, reach = float(np.einsum("i,i", counts, counts)), (lowest, highest)
    if histogram is None:
        distance = prohorov_line(values, law.name, weights=None if counts.min() == counts.max() else counts)
        limits = Limits(distance, distance)
        return Enumeration(values, counts, impossible, first, reach, 2 * bits - math.log2(ties), limits, at_ends)
    points, weights = histogram.atoms()
    distance, error = prohorov_line(points, law.name, weights=weights), histogram.step / 2
    limits = Limits(max(distance - error, 0.0), distance + error)
    effective = bits - math.log2(ties / float(counts.sum()))
    return Enumeration(None, None, impossible, first, reach, effective, limits, at_ends)
