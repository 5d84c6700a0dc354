"""A truth other than the chain's own ideal side: known values, or a reference chain."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.pilot import Baseline, run_pilot
from fixedwalk.questions.bias.quantities import Quantities
from fixedwalk.questions.bias.question import Question
from fixedwalk.questions.runs import reference_of
from fixedwalk.runs.blocks import Job
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["ReferenceChain", "known_averages"]


def known_averages(quantities: Quantities, values: Mapping[str, float], runs: int) -> Floats:
    """Return the averages of runs that give exactly the known values."""
    names, (centres, scales, _) = quantities.columns.names, quantities.standard
    averages = quantities.no_sums(runs)
    for column in quantities.column:
        averages[:, :, column] = (values[names[column]] - centres[column]) / scales[column]
    return averages


class ReferenceChain:
    """The ideal side of another chain, which reports the same draws. It has a run of its own, in which it has mixed.

    Attributes
    ----------
    quantities
        The judged chain's, as functions of this chain's states.
    """

    def __init__(self, walk: Any, judged: Baseline, job: Job, question: Question) -> None:
        kind, engine = reference_of(walk)
        assert judged.quantities is not None
        self.pilot = run_pilot(kind, engine, job, dataclasses.replace(question, against=None))
        if self.pilot.states is None:
            raise InputError(Option("against"), f" gives no truth, because {self.pilot.doubt}.")
        self.doubt = self.pilot.doubt and f"for the reference chain, {self.pilot.doubt}"
        self.side = self.pilot.finest(self.pilot.kind.ideal_sides(None, job.reference))
        self.quantities = judged.quantities.for_draws(engine.to_user)

        ours, theirs = judged.quantities.columns.draw_shape, np.shape(engine.to_user(self.pilot.states[:1, :1]))[2:]
        if question.coordinates and np.prod(ours) != np.prod(theirs):
            raise InputError(
                Option("against"),
                f" has draws of shape {shown(theirs)}, and the chain's have {shown(ours)}; make them agree with "
                "output=, or judge only your own quantities with ",
                Option("coordinates", False),
                ".",
            )
