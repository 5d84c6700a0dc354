"""The tight directions of the ideal law, as contrasts such as b − a. Rounding can ruin one and spare its coordinates.

Each coordinate is regressed on those before it, as in a Cholesky factor of the covariance. Unlike an eigenvector, what
is left has few terms, and does not blend one tight pair with another. Half of the runs give the weights and the others
the spread, so that a small pilot invents no tight directions.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fixedwalk.questions.bias.intervals import Floats

if TYPE_CHECKING:
    from fixedwalk.questions.bias.scales import Scales

__all__ = ["Contrast", "tight_contrasts"]

Places: TypeAlias = NDArray[np.intp]

#: A contrast is tight if it has under this share of its leading coordinate's spread.
_TIGHT = 1 / 2
#: A simpler contrast is preferred if it changes the values by under this share of their spread.
_SLACK = 1 / 4
#: All regressions together have about so many terms. Each takes the best correlated of the last so many coordinates.
_TERMS, _FEWEST_TERMS, _REACH = 2**15, 8, 2048
#: A coordinate is a smooth function of a few others if a quadratic in them leaves under this share of its contrast.
_CURVED = 1 / 16
_NAMED_TERMS = 4


class Contrast(NamedTuple):
    """A weighted sum of coordinates, of which the first has weight 1, and its spread over that coordinate's."""

    coordinates: Places
    weights: Floats
    tightness: float

    def name(self, names: Sequence[str]) -> str:
        """Spell it, given the names of all coordinates."""
        words = [names[self.coordinates[0]]]
        for coordinate, weight in zip(self.coordinates[1:_NAMED_TERMS], self.weights[1:], strict=False):
            factor = f"{abs(weight):.12g}·"
            words += ["−" if weight < 0 else "+", ("" if factor == "1·" else factor) + names[coordinate]]
        return " ".join(words) + (f" + … ({len(self.weights)} terms)" if len(self.weights) > _NAMED_TERMS else "")


class _Fit(NamedTuple):
    """A regression on some other coordinates, and the share of the spread that it leaves in the runs held out."""

    others: Places
    slopes: Floats
    left: float


def _slopes(predictors: Floats, target: Floats) -> Floats:
    from scipy.linalg import lstsq

    return np.asarray(lstsq(predictors, target, lapack_driver="gelsy")[0])


def _regression(factor: Floats, held: Floats, lead: int, others: Places) -> _Fit:
    """Regress one coordinate on others, given the triangular factor of the fitted runs. Drop what adds nothing."""

    def fit(chosen: Places) -> _Fit:
        slopes = _slopes(factor[:, chosen], factor[:, lead])
        return _Fit(chosen, slopes, (held[:, lead] - held[:, chosen] @ slopes).std() / held[:, lead].std())

    full = fit(others)
    if not full.left < _TIGHT:
        return full
    gains = np.abs(factor[:, lead] @ np.linalg.qr(factor[:, others])[0])
    sparse = fit(others[gains > _SLACK * full.left])
    return sparse if sparse.left < (1 + _SLACK) * full.left else full


def _is_curved(values: Floats, lead: int, fit: _Fit) -> bool:
    """Tell whether a fit leaves only the bend of a function, such as exp(x) beside x, and nothing random."""
    if len(fit.others) > _FEWEST_TERMS:
        return False
    terms = np.column_stack([np.ones(len(values)), values[:, fit.others]])
    first, second = np.triu_indices(terms.shape[1])
    products = terms[:, first] * terms[:, second]
    return bool((values[:, lead] - products @ _slopes(products, values[:, lead])).std() < _CURVED * fit.left)


def _contrast(coordinates: Places, spreads: Floats, lead: int, fit: _Fit) -> Contrast:
    """Put a fit into the user's units, with no more digits than its tightness needs."""
    units = spreads[lead] / spreads[fit.others]
    exact, leeway = -fit.slopes * units, _SLACK * fit.left * units / np.sqrt(len(units))
    last_digits = 10 ** np.floor(np.log10(leeway))
    weights = np.where(np.abs(np.abs(exact) - 1) < leeway, np.sign(exact), np.rint(exact / last_digits) * last_digits)
    return Contrast(coordinates[np.r_[lead, fit.others[weights != 0]]], np.r_[1, weights[weights != 0]], fit.left)


@np.errstate(all="ignore")
def tight_contrasts(columns: Floats, found: Scales, coordinates: int) -> list[Contrast]:
    """Find them among the random ones of the first so many columns, which are (run, draw, column).

    A coordinate that others determine, as in a sum that is always 1, gives no contrast.
    """
    random = np.flatnonzero(found.random[:coordinates])
    if (count := len(random)) < 2:
        return []
    spreads = found.across_runs[random]
    noise = found.noise[random] / spreads
    values = (columns[:, :, random] - found.centres[random]) / spreads

    at_equal_steps = values - values.mean(axis=0)
    fitted, held = at_equal_steps[::2].reshape(-1, count), at_equal_steps[1::2].reshape(-1, count)
    factor = np.asarray(np.linalg.qr(fitted / np.sqrt(len(fitted)), mode="r"))
    most_terms = min(len(fitted) // 4, max(_TERMS // count, _FEWEST_TERMS))

    contrasts, free = [], np.ones(count, bool)
    for lead in range(1, count):
        first = max(lead - _REACH, 0)
        ranked = first + np.argsort(-np.abs(factor[:, lead] @ factor[:, first:lead]), kind="stable")
        fit = _regression(factor, held, lead, ranked[free[ranked]][:most_terms])
        if not fit.left < _TIGHT:
            continue
        exact = fit.left < noise[lead] + np.abs(fit.slopes) @ noise[fit.others]
        if exact or _is_curved(values.reshape(-1, count), lead, fit):
            free[lead] = False
        else:
            contrasts.append(_contrast(random, spreads, lead, fit))
    return contrasts
