"""How many pairs each look at a machine takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fixedwalk.questions.bias.comparison import Comparison
from fixedwalk.questions.bias.quantities import STATISTICS

__all__ = ["FEWEST_FIRST", "Look", "doubling_looks"]

#: No machine is enough on fewer pairs than this much work buys, within these limits. A rare fault needs many to show.
_FIRST_WORK, FEWEST_FIRST, _MOST_FIRST = 2e8, 32, 4096
#: Plain harm is sought before that, in this share of them.
_EARLY_SHARE = 1 / 8
#: Doubling holds no more averages than this for a side.
_MOST_AVERAGES = 2**26
#: Doubling stops once the margins are this share of the limits: the figure is then too near its limit to matter.
#: It goes beyond the effort that was asked for only while they are wider than the second share.
_FINEST_MARGIN, _SEARCH_MARGIN = 1 / 16, 1 / 3


class Look(NamedTuple):
    """So many new pairs, which are taken unless every open margin is below a share of its limit.

    An `early` look can only show harm.
    """

    pairs: int
    finest_margin: float = _FINEST_MARGIN
    early: bool = False

    def could_settle(self, comparison: Comparison) -> bool:
        """Tell whether these pairs are worth adding to those of an undecided look."""
        tests = comparison.bias, comparison.variance
        too_close = all(test.passed or test.margins.max() < self.finest_margin * test.limit for test in tests)
        return comparison.may_freeze or not too_close


def doubling_looks(
    columns: int, *, ideal_cost: float, pair_cost: float, effort: float, most_work: float, share: float
) -> Iterator[Look]:
    """Yield looks while the work and the memory last. The first get a `share` of their usual pairs.

    Their sizes depend on the cost of an ideal run and not on the machine, so that ideal runs can be shared.
    """
    room = max(_MOST_AVERAGES // (STATISTICS * columns), 2 * FEWEST_FIRST)
    afforded = share * min(min(_FIRST_WORK, effort / 4) / (2 * ideal_cost), _MOST_FIRST)
    pairs = 2 ** int(math.log2(np.clip(afforded, FEWEST_FIRST, room // 2)))
    early = int(_EARLY_SHARE * pairs) if _EARLY_SHARE * pairs >= 8 * FEWEST_FIRST else 0
    if early:
        yield Look(early, early=True)
    yield Look(pairs - early, 0.0)

    while 2 * pairs <= min(most_work / pair_cost, room):
        beyond_share = 2 * pairs * pair_cost > share * effort
        yield Look(pairs, _SEARCH_MARGIN if beyond_share else _FINEST_MARGIN)
        pairs *= 2
