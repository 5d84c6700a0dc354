"""The report on which parts of a machine spoil a run's estimates."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fixedwalk.report.bias import asked_facts, draw_intervals, worst_interval
from fixedwalk.report.figures import RED, new_figure
from fixedwalk.report.page import Fact, Page
from fixedwalk.report.runs import walk_fact
from fixedwalk.report.snippets import as_call, as_options
from fixedwalk.report.wording import listed, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.blame.api import Blame

__all__ = ["page", "plot"]

_PART_WORDS = {
    "state": "the stored state",
    "normal": "the normal sampler",
    "uniform": "the uniform sampler",
    "accumulator": "the accumulator of sums",
    "summation": "the order of sums",
    "membership": "the test of membership",
}
_REMEDY_WORDS = {"summation": "pairwise sums", "accumulator": "a wider accumulator"}
#: The first sentence names so many parts, and the plot shows so many.
_NAMED = 4
_DRAWN = 12
#: An error of more spreads than this, which may be infinite, is drawn as this.
_LONGEST_BAR = 100
#: An empty line among the facts.
_GAP = ("", "")


def _part_words(part: str) -> str:
    return _PART_WORDS.get(part, part if ":" in part else f"row {part}")


def _sentence(result: Blame) -> str:
    name = result.before.name
    parts = [_part_words(part) for part in result.parts]
    if result.status == "enough":
        return f"{name} is enough, so nothing is to blame ({result.run_words})."
    if result.status == "unmended":
        return f"{name} is not mended, as {result.reason} ({result.run_words})."
    if len(parts) > _NAMED:
        parts[_NAMED - 1 :] = [f"{len(parts) - _NAMED + 1} other parts"]
    return f"{name} becomes enough with a change to {listed(parts)} ({result.run_words})."


def _mended_facts(result: Blame) -> list[Fact]:
    assert result.after is not None
    assert result.settings is not None
    facts: list[Fact] = []
    for part, cause in result.causes.items():
        facts.append(_GAP)
        if cause.text:
            place = "" if cause.line in (None, part) else f"{cause.line}: "
            facts += [(part, place + cause.text), ("", cause.reason)]
        else:
            facts.append((part, cause.reason))
    return [
        *facts,
        _GAP,
        ("use", as_call(result.settings)),
        ("or", as_options(result.settings)),
        ("then", f"{result.after.reason} ({result.after.pairs:,} fresh pairs)"),
    ]


def page(result: Blame) -> Page:
    """Lead with the parts, and give each one's line and fault, and the machine to use."""
    before = result.before
    facts = [walk_fact(result.walk), *asked_facts(result), ("as given", f"{before.verdict}: {before.reason}")]
    notes = []
    if result.status == "mended":
        facts += _mended_facts(result)
    if result.alternatives:
        remedies = " or ".join(_REMEDY_WORDS[name] for name in result.alternatives)
        notes.append(f"In the search, {remedies} also mended what the sums do. That was not confirmed on fresh pairs.")
    return Page(_sentence(result), facts, notes=[*notes, *result.notes])


def _draw_local_errors(panel: Any, errors: Mapping[str, float], blamed: Sequence[str]) -> None:
    lengths = [min(error, _LONGEST_BAR) for error in errors.values()]
    colours = [RED if part in blamed else "grey" for part in errors]
    panel.barh(range(len(errors)), lengths, color=colours, log=True)
    # From a whole decade below the least, the bars have lengths that can be compared and ticks that do not crowd.
    panel.set_xlim(left=10 ** (math.floor(math.log10(min(lengths))) - 1))
    panel.set_yticks(range(len(errors)), map(printable, errors), parse_math=False)
    panel.set(xlabel="error of one step, in spreads; the parts blamed are in colour", ylim=(len(errors) - 0.4, -0.6))
    panel.grid(False, axis="y")


def plot(result: Blame) -> Figure:
    """Draw the worst bias before and after, and the parts' local errors."""
    errors = {part: error for part, error in list(result.local_errors.items())[:_DRAWN] if error > 0}
    figure, panels = new_figure(_sentence(result), columns=2 if errors else 1)
    judged = {"as given": result.before, "mended": result.after}
    intervals = [worst_interval(label, found) for label, found in judged.items() if found]
    draw_intervals(panels[0], intervals, result.tolerance)
    if errors:
        _draw_local_errors(panels[1], errors, result.parts)
    return figure
