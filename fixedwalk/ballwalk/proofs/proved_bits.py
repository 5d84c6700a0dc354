"""The least width at which the proved bound is small enough."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from fixedwalk.arithmetic.formats import MAX_BITS, FixedFormat, FloatFormat
from fixedwalk.ballwalk.proofs.bound import ProvedBound, RunProofs
from fixedwalk.ballwalk.proofs.scope import WIDEST
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.support.checks import check_count, check_flag, check_real
from fixedwalk.support.results import Result

__all__ = ["ProvedBits", "proved_bits"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ProvedBits(Result):
    """The least width that is proved to keep a run within `epsilon`.

    Attributes
    ----------
    bits, reason
        The width, or None and the reason why no width is proved.
    bound
        The bound at that width, or else the best one found. Its `theorem` says which proof it is.
    last_draw_bits
        The least width that is proved to keep the last draw alone within `epsilon` of the uniform law, or None.
    """

    view: ClassVar[str] = "bound"

    bits: int | None
    reason: str | None
    steps: int
    epsilon: float
    bound: ProvedBound
    last_draw_bits: int | None = None


def _widths(machine: Machine) -> list[int]:
    """Return the widths to try first, from the least allowed. Between neighbours, the bound only falls."""
    format = machine.format
    lowest = 2 if isinstance(format, FloatFormat) else 1
    highest = MAX_BITS
    if isinstance(format, FixedFormat):
        lowest = max(1, 2 - format.integer_bits)
        highest = min(MAX_BITS, MAX_BITS + 1024 - format.integer_bits)

    # A row with a format of its own starts to round once the rest are wider than it is.
    own = [spec for spec in (*machine.rows.values(), machine.accumulator) if spec not in (None, "exact")]
    edges = {spec if isinstance(spec, int) else spec.fraction_bits for spec in own}
    tried = {*(edge + shift for edge in edges for shift in (-1, 0, 1)), 32, 64, 128, WIDEST}
    return [lowest, *sorted(width for width in tried if lowest < width < highest), highest]


def _least_width(widths: list[int], suffices: Callable[[int], bool]) -> int | None:
    """Find the first of `widths` that suffices, and bisect between it and the one before."""
    too_few = widths[0] - 1
    for enough in widths:
        if suffices(enough):
            between = range(too_few + 1, enough)
            return between.start + bisect.bisect_left(between, True, key=suffices)
        too_few = enough
    return None


def proved_bits(
    walk: Any, machine: Machine | None = None, *, steps: int, epsilon: float, any_start: bool = False
) -> ProvedBits:
    """Find the least width w for which `proved_bound` of ``machine.with_width(w)`` is within `epsilon`.

    Rows, samplers and tests with widths of their own keep them, and may rule out every width.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> walk = fw.BallWalk(fw.cube(16))
    >>> found = fw.proved_bits(walk, steps=256, epsilon=0.01)
    >>> found.bits, found.bound.theorem, found.last_draw_bits
    (22, 'cube', 12)
    >>> fw.proved_bits(walk, steps=256, epsilon=0.01, any_start=True).bits
    27
    >>> fw.proved_bits(walk, fw.Machine(normal="clipped:5"), steps=10**9, epsilon=0.01).reason
    'no width is proved, because of the flaw of the normal sampler clipped:5'
    """
    template = check_machine(machine)
    steps = check_count("steps", steps)
    epsilon = check_real("epsilon", epsilon, above=0, below=1)
    any_start = check_flag("any_start", any_start)

    @functools.cache
    def proofs_at(width: int) -> RunProofs:
        return RunProofs(walk, template.with_width(width), steps, None, any_start)

    widths = _widths(template)
    bits = _least_width(widths, lambda width: proofs_at(width).is_within(epsilon))
    last_draw_bits = _least_width(widths, lambda width: (proofs_at(width).last_draw() or 1) <= epsilon)

    best = bits or min(reversed(widths), key=lambda width: proofs_at(width).rank())
    bound = proofs_at(best).bound()
    reason = None
    if bound.distance is None:
        reason = bound.reason
    elif bits is None:
        # Only the shares name the row or the sampler that more bits do not help.
        reason = f"no width is proved, because of {next(iter(bound.shares), bound.cause)}"
    return ProvedBits(
        bits=bits, reason=reason, steps=steps, epsilon=epsilon, bound=bound, last_draw_bits=last_draw_bits
    )
