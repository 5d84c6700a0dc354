"""Whether a run of the ideal chain is long enough to stand for a longer one.

No single run need give good estimates. The runs together must have stopped moving, and each must forget where it has
been, since a machine's bias takes as long to build up as the chain takes to forget.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.quantities import Quantities
from fixedwalk.questions.bias.scales import centred

__all__ = ["keeps_changing", "unmixed_words"]

#: The share of a column's variance that may lie between runs. In an autoregression, 96% of a bias then shows.
_MOST_BETWEEN = 1 / 3
#: The halves of the runs may differ by so many standard deviations, beyond so many standard errors.
_MOST_DRIFT, _ERRORS = 0.1, 4
#: A draw counts as no further out than so many standard deviations, so that a few far runs cannot hide a drift.
_FARTHEST = 3
#: Fewer draws to a run than this say nothing.
_FEWEST_DRAWS = 4


def _drifts(values: Floats) -> Floats:
    """Return a lower limit on how far each column's centre or spread moves from the first half to the second."""
    half = values.shape[1] // 2
    late = values[:, half:]
    standardised = (values - late.mean(axis=(0, 1))) / late.std(axis=(0, 1))
    bounded = np.clip(np.nan_to_num(standardised), -_FARTHEST, _FARTHEST)
    both = np.stack([bounded, np.abs(bounded)])
    changes = both[:, :, :half].mean(axis=2) - both[:, :, half:].mean(axis=2)
    errors = changes.std(axis=1) / np.sqrt(len(values))
    return np.asarray((np.abs(changes.mean(axis=1)) - _ERRORS * errors).max(axis=0))


def _shares_between_runs(values: Floats) -> Floats:
    """Return the share of each column's variance at equal steps that a single run does not explore."""
    deviations = centred(values)
    return np.asarray(1 - deviations.var(axis=1, ddof=1).mean(axis=0) / deviations.var(axis=(0, 1)))


def unmixed_words(quantities: Quantities, states: Floats) -> str | None:
    """Say how runs of (run, draw, coordinate) have not mixed, or return None. Counters and schedules are left out."""
    random = np.flatnonzero(quantities.found.random)
    if not len(random) or states.shape[1] < _FEWEST_DRAWS:
        return None
    names, (centres, scales, _) = quantities.columns.names, quantities.standard
    with np.errstate(all="ignore"):
        values = ((quantities.columns.of(states) - centres) / scales)[:, :, random]
        drifts, shares = _drifts(values), _shares_between_runs(values)
    if drifts.max() > _MOST_DRIFT:
        return f"the law of {names[random[drifts.argmax()]]} is still changing"
    if shares.max() > _MOST_BETWEEN:
        return f"its runs still disagree about {names[random[shares.argmax()]]}"
    return None


def keeps_changing(states: Floats) -> NDArray[np.bool_]:
    """Tell which coordinates of (run, draw, coordinate) have not settled. Too few draws clear none."""
    if states.shape[1] < _FEWEST_DRAWS:
        return np.ones(states.shape[2], bool)
    return (_drifts(states) > _MOST_DRIFT) | (_shares_between_runs(states) > _MOST_BETWEEN)
