"""The report on which parts of a machine spoil a run's estimates."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fixedwalk.report.bias import asked_facts, draw_intervals, native_facts, worst_interval
from fixedwalk.report.figures import RED, new_figure
from fixedwalk.report.page import Page
from fixedwalk.report.runs import walk_fact
from fixedwalk.report.snippets import as_call, as_options
from fixedwalk.report.wording import counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.questions.blame.api import Blame

__all__ = ["page", "plot"]

#: The plot shows so many parts.
_DRAWN = 12
#: An error of more spreads than this, which may be infinite, is drawn as this.
_LONGEST_BAR = 100
#: An empty line among the facts.
_GAP = ("", "")


def _sentence(result: Blame) -> str:
    outcome = "is enough, so nothing is to blame"
    if result.status == "unmended":
        outcome = f"is not mended, as {result.reason}"
    elif result.status == "mended":
        outcome = f"becomes enough with {counted(len(result.advice), 'change')}"
    return f"{result.before.name} {outcome} ({result.scope_words})."


def page(result: Blame) -> Page:
    """Give each change to make, with its lines and its reason, and then the machine to use."""
    before, after = result.before, result.after
    facts = [
        walk_fact(result.walk),
        *native_facts(before),
        *asked_facts(result),
        ("as given", f"{before.verdict}: {before.reason}"),
    ]
    for cause in result.advice:
        lines = [result.causes[part] for part in cause.parts]
        facts += [
            _GAP,
            ("change", cause.edit),
            *((x.line, x.text or "") for x in lines if x.line),
            ("why", cause.reason),
        ]
    if result.causes and after:
        facts.append(_GAP)
        if result.settings:
            facts += [("use", as_call(result.settings)), ("or", as_options(result.settings))]
        facts.append(("then", f"{after.reason} ({after.pairs:,} fresh pairs)"))
    return Page(_sentence(result), facts, notes=result.notes)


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
