"""Every value that a sampler of finitely many input bits can give, with how many inputs give it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array, approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.samplers.base import Sampler, rounded_values
from fixedwalk.samplers.normal import BoxMuller, InverseCDF
from fixedwalk.samplers.streams import Addresses, Draws
from fixedwalk.samplers.tables import Table
from fixedwalk.samplers.uniform import Grid, Midpoints, ModuloBias
from fixedwalk.support.errors import InputError

__all__ = ["MAX_INPUT_BITS", "WeightedPoints", "keys_of", "outputs", "tallied"]

#: The most input bits of one sampler that are enumerated.
MAX_INPUT_BITS = 20


class WeightedPoints(NamedTuple):
    """Distinct points, one to a row, and their weights. Weights are whole numbers if their total is below 2**53."""

    points: NDArray[np.float64]
    weights: NDArray[np.float64]


class _Cells(Draws):
    """Draws whose leading bits are given: the first two counter words hold those of a pair of positions."""

    def uniform(
        self, bits: int | None, *, midpoint: bool = True, folded: bool = False, part: int = 0, mate: int | None = None
    ) -> Array:
        assert bits is not None
        u = np.ldexp(self.addresses.counters[mate or 0] + 0.5 * midpoint, -bits)
        signed = np.where(u < 0.5, -u, 1 - u) if folded else u
        return self.carrier.array(np.tile(signed, (len(self.odd), 1)))


def keys_of(points: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Return one sortable number for each point of one or two coordinates. The two zeros count as one."""
    keys = np.zeros(points.shape[:-1], np.complex128)
    keys.real = points[..., 0]
    if points.shape[-1] > 1:
        keys.imag = points[..., 1]
    return keys


def tallied(points: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[WeightedPoints, NDArray[np.intp]]:
    """Merge equal points. Also return where each first occurs."""
    _, first, inverse = np.unique(keys_of(points), return_index=True, return_inverse=True)
    return WeightedPoints(points[first] + 0.0, np.asarray(np.bincount(inverse, weights, len(first)), np.float64)), first


def outputs(sampler: Sampler, rule: Rounding, together: int = 1) -> WeightedPoints:
    """Return the rounded values of a sampler that has a width. Box-Muller gives `together` of a pair at a time."""
    if type(sampler) is Table:
        values, overflows = SINGLE.apply("convert", rule, [sampler.values[None]])
        whole = sampler.totals[-1] < 2**53
        weights = np.diff(sampler.totals, prepend=0).astype(np.float64) if whole else sampler.probabilities * 2.0**54
    elif isinstance(sampler, InverseCDF | BoxMuller | Grid | Midpoints | ModuloBias):
        paired = isinstance(sampler, BoxMuller)
        width = sampler.bits or 0
        input_bits = 2 * width if paired else width
        if input_bits > MAX_INPUT_BITS:
            raise InputError(
                f"{sampler.law}={sampler.name} has {input_bits} input bits, and the exact kernel enumerates "
                f"at most {MAX_INPUT_BITS}; give the sampler fewer."
            )
        second, first = np.divmod(np.arange(2**input_bits), 2**width)
        draws = _Cells(Addresses.of(0, first, second), 0, together if paired else 1)
        values, overflows = rounded_values(sampler.implemented, draws, rule)
        weights = np.ones(len(first))
    else:
        finite = "inverse-cdf, box-muller" if sampler.law == "normal" else "grid, midpoints, modulo"
        raise InputError(
            f"{sampler.law}={sampler.name} has no finite list of inputs to enumerate; give {finite} or a Table."
        )
    rule.report(overflows, f"the {sampler.law} sampler")
    if not np.isfinite(points := approximate(values).T).all():
        raise InputError(f"{sampler.law}={sampler.name} overflows {rule.format}; give a format with more range.")
    return tallied(points, weights)[0]
