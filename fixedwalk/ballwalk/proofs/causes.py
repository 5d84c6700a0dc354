"""What adds to the chance that a coupled pair parts, and the words for it."""

from __future__ import annotations

from typing import NamedTuple

from fixedwalk.ballwalk.setup import Setup
from fixedwalk.samplers.base import BitSampler, Sampler
from fixedwalk.samplers.ideal import Exact
from fixedwalk.samplers.streams import MAX_ATTEMPTS

__all__ = ["PartingCause", "follows_width", "row_in_words", "row_with_format"]


def follows_width(sampler: Sampler) -> bool:
    """Tell whether a sampler, as a machine was given it, tends to the ideal law as the machine widens."""
    return isinstance(sampler, Exact) or (isinstance(sampler, BitSampler) and sampler.bits is None)


def row_in_words(row: str) -> str:
    """Name a row, or the accumulator."""
    return "the accumulator" if row == "sum" else f"row {row}"


def row_with_format(setup: Setup, row: str) -> str:
    """Name a row, with its format in brackets."""
    return f"{row_in_words(row)} ({setup.rules[row].format or 'exact'})"


class PartingCause(NamedTuple):
    """The ``normal`` or ``uniform`` sampler, ``membership``, a ``stall``, or ``rounding`` or ``overflow`` in a row."""

    kind: str
    row: str = ""

    def in_words(self, setup: Setup) -> str:
        """Spell it out for one walk on one machine."""
        kind, rules = self.kind, setup.rules
        if kind in ("normal", "uniform"):
            flaw = "coarseness" if follows_width(getattr(setup.machine, kind)) else "flaw"
            return f"the {flaw} of the {kind} sampler {getattr(setup, kind).name}"
        if kind == "membership":
            return f"rounding in the membership test ({setup.machine.membership})"
        if kind == "stall":
            return f"the cap of {MAX_ATTEMPTS} attempts at a step"

        words = f"{kind} in {row_with_format(setup, self.row)}"
        accumulator_rounds = rules["sum"].format is not None and rules["sum"] != rules["R"]
        if self == PartingCause("rounding", "R") and accumulator_rounds:
            words += f" and {row_with_format(setup, 'sum')}"
        return words
