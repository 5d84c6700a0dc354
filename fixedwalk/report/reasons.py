"""The words for each kind of `Reason`. In a template, a list is joined by its format specification."""

from __future__ import annotations

import string
from typing import Any

__all__ = ["WORDING", "worded"]

_SEARCH = {
    "too wide": "it would be over {limit:,} bits, which is the limit",
    "out of effort": "trying {bits} bits would take more than the effort allowed; raise the effort",
    "at width": "at {bits} bits {symptom}",
    "pairs fail": "{share:.2%} of pairs still fail within {steps:,} steps",
    "never moves": "the chain never moves",
    "fixed parts": "{symptom}, and more bits do not change {parts: or }",
    "row in": "row {row} in {format}",
    "accumulator in": "the accumulator in {format}",
    "membership in": "the membership in {format}",
    "overflow": "overflow",
    "no free rows": "every row and sampler already has a width of its own",
    "verdict at width": "at {bits} bits, {reason}",
    "range not varied": "{cause}; values overflow {overflows:,} times there, and the search does not vary the range",
    "too slow to try": "{cause}; {bits} bits and more are too slow to try within the effort",
    "about a table": "The measured figures are about a {table}, drawn from independently: its dependence is lost, and "
    "a table from a perfect generator has an error too.",
    "harm at the widest": "No width over {bits} bits was tried for harm, and more may not help.",
    "proof shows more": "The proved {bits} bits suffice: the runs show less than the proof does.",
}

_EXTRAPOLATION = {
    "range not shown": "counting costs too much, and {fault}; raise the effort, or ask about a shorter run",
    "rare faults unknown": "counting costs too much, and {unknown}",
    "rare faults": "{cause} makes an estimated {rate:.1g} of steps fail at any width, and a run of this length can "
    "afford only {allowed:.1g}",
    "rate not halving": "the rate of {event} is {ratio:.2g} times that at {bits}, and has not halved with each bit",
    "few partings": "too few pairs parted to show that the rate halves with each bit; raise the effort",
    "no partings or moves": "too few pairs parted to show that the rate halves with each bit; the chain never moves, "
    "so check its radius",
    "no fall": "{counts[0]:,} of {counts[1]:,} pairs fail, against {counts[2]:,} of {counts[3]:,} at {bits}, which "
    "shows no fall to extrapolate by",
    "coarse fixed format": "counting costs too much, and the rare faults of {part} cannot be extrapolated to {bits} "
    "bits; raise the effort, or let its format follow the machine's",
    "distance unsettled": "counting costs too much, and the distance from the ideal chain {fault} after {steps:,} "
    "steps, so it cannot be extrapolated; raise the effort, or ask about a shorter run",
    "distance growing": "is still growing",
    "distance too great": "at {bits} bits is mostly over λε",
    "distance not halving": "the mean distance is {ratio:.3g} times what halving with each bit predicts",
    "steering costs too much": "steering costs more than ε at any width",
}

_NAMED_FORMATS = {
    "ideal chain broken": "the ideal chain itself is broken",
    "bound within epsilon": "the bound of the {theorem} theorem is within ε",
    "bits suffice": "{bits} bits suffice",
    "table hides dependence": "no harm was found, but a table of a generator hides its dependence",
    "no width suffices": "no harm was found, but no width was shown to suffice",
    "more bits needed": "no harm was found, but {bits} bits were needed to show none",
    "format not confirmed": "no harm was found, but {format} itself was not confirmed: {cause}",
}

_HARM = {
    "grid covers little": "the grid is too coarse: under {percent}% of the body is within λε of it",
    "chains lost": "{share:.0%} of chains end on values that are not finite",
    "wrong grid": "the grid is too coarse: ideal draws lie about {ideal:.2g}{unit} from its nearest point",
    "wrong spread": "chains end {found:.3g}{unit} from their start on average, where ideal ones end {ideal:.3g} "
    "from it",
    "drift": "the mean of {what} has drifted by {drift:.2g}{unit}",
    "wrong deviation": "{what} has a standard deviation of {found:.3g}{unit}, not {ideal:.3g}",
    "average": "the coordinates' average",
    "spreads": " spreads",
    "frozen": "the chain is frozen, because {cause}",
}

WORDING = _SEARCH | _EXTRAPOLATION | _NAMED_FORMATS | _HARM


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return format_spec.join(value) if isinstance(value, list) else format(value, format_spec)


def worded(kind: str, figures: dict[str, Any]) -> str:
    """Return the clause or the sentence for a reason."""
    return _Formatter().format(WORDING[kind], **figures)
