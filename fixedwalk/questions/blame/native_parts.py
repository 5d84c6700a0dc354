"""The parts of a step that its own library runs, and what goes wrong in them."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS, parse_format
from fixedwalk.frontends.native import NativeStep
from fixedwalk.questions.bias.judgement import Judgement
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.blame.local_errors import LocalErrors
from fixedwalk.questions.blame.machine_parts import part_of
from fixedwalk.questions.blame.parts import FORMAT, Part, Sign, Width
from fixedwalk.runs.native import Native

__all__ = ["NativeDiagnosis", "NativeParts", "opaque_words"]

#: States lie on a grid of their own if they leave so many of their type's bits unused.
_UNUSED_BITS = 6


class NativeParts:
    """The `Widening` of a native step."""

    def __init__(self, step: NativeStep, machine: Native) -> None:
        self.machine, self.step = machine, step
        self._names: dict[Part, list[str]] = defaultdict(list)
        for name, line in step.parts().items():
            part = part_of(line) if line else Part(name, "state" if name == "state" else "sampler")
            self._names[part].append(name)
        self.parts: Sequence[Part] = [FORMAT, *self._names]
        wider = (NAMED_FORMATS["float32"], NAMED_FORMATS["float64"])
        self.widths: Mapping[Width, Width] = {format: format for format in wider if format.precision > step.precision}

    def widened(self, parts: Collection[Part], width: Width) -> Native:
        names = [name for part, own in self._names.items() if part in parts or FORMAT in parts for name in own]
        return dataclasses.replace(self.machine, widened=tuple(names), width=str(width))

    def alone(self, part: Part | None, width: Width) -> Native:
        return self.widened([other for other in self._names if other != part], width)


class NativeDiagnosis(LocalErrors):
    """The `Evidence` of a native step. Its values cannot be looked into, so a line has only the size of its error."""

    def __init__(self, study: Study, parts: NativeParts, given: Judgement, width: Width) -> None:
        super().__init__(study, parts, given, width)
        self._step = parts.step

    def is_exact(self, part: Part) -> bool:
        return part.kind == "line" and not self.local_errors[part]

    def signs(self, part: Part, mended: Any) -> list[Sign]:
        if part.kind == "state":
            return [self._state_sign(parse_format(self._step.facts["type"]))]
        if part.kind != "sampler":
            return [Sign("rounding", f"its rounding moves a step by {self.local_errors[part]:.2g} spreads")]
        values = f"{2 ** self._step.draw_bits[part.name]:,}"
        if part.name == "uniform":
            return [Sign("zero", f"a uniform is 0 too often: once in {values} draws")]
        return [Sign("sampler", f"JAX's normal has only {values} values here, and their mean is below 0")]


def opaque_words(step: NativeStep, given: Judgement) -> str:
    """Say what the states show of a step that cannot be widened."""
    words = "nothing in this step can be widened"
    if given.comparison is None or step.whole:
        return words
    states = given.comparison.implemented.kept
    fractions, exponents = np.frexp(states[np.isfinite(states) & (states != 0)])
    digits = np.ldexp(fractions, 53).astype(np.int64)
    unused = np.log2(digits & -digits).astype(int)
    if not len(unused) or 53 - unused.min() + _UNUSED_BITS > step.precision:
        return words
    lowest = exponents - 53 + unused
    # On a fixed grid the lowest place is common to values of every size.
    if (lowest == lowest.min()).mean() > 1 / 4:
        return f"{words}, but its states are all multiples of 2^{lowest.min()}, so it cuts them to that grid"
    return f"{words}, but its states have only {53 - unused.min()} significant bits, so it cuts them to so many"
