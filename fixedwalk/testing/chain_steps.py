"""The cases of a step of a user's chain, and the judging of a second implementation of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array, approximate
from fixedwalk.frontends.chain import Chain
from fixedwalk.ir.instructions import STATE
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.simulation.step import ChainStep, SingleSteps
from fixedwalk.support.checks import check_count, shown
from fixedwalk.support.errors import FormatOverflowError, InputError, StepError
from fixedwalk.testing.rows import check_formats, plain_row, row_difference
from fixedwalk.testing.search import Case
from fixedwalk.testing.spelling import name_of, spelled

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


__all__ = ["ChainStepCases"]

#: The run whose states the cases start from.
_CHAINS, _STEPS = 8, 32
#: A case has at most this many chosen values in its state, and among its draws of each kind.
_MOST_CHOSEN = 4


def _rows_of(returned: Any) -> dict[str, Any]:
    if isinstance(returned, ChainStep):
        return {**returned.rows, STATE: returned.Y}
    return dict(returned) if isinstance(returned, Mapping) else {STATE: returned}


def _with_chosen(values: Array, chosen: Mapping[int, Any]) -> Array:
    values = values.copy()
    for place, value in chosen.items():
        values[place] = value
    return values


class ChainStepCases:
    """An implementation of a chain's step on a machine, under test."""

    def __init__(self, implementation: Callable[..., Any], chain: Chain, machine: Machine) -> None:
        self._implementation = implementation
        self._name = name_of(implementation)
        self._steps = SingleSteps.of(chain, machine)
        self._binding = self._steps.binding
        check_formats(self._steps.formats)

    def _step(self, x: Any, normals: Any, uniforms: Any, seed: int, *, complete: bool) -> ChainStep | None:
        """Take our step, or return None if it has no right answer."""
        try:
            ours = self._steps.step(x, normals, uniforms, None, seed, complete=complete)
        except (FormatOverflowError, StepError):
            return None
        for row, values in {**ours.rows, STATE: ours.Y}.items():
            format = self._binding.format_of(row)
            if format is not None and not format.has_nan and np.isnan(approximate(values)).any():
                return None
        return ours

    def _states(self) -> Array:
        """Return finite states that the chain visits on the machine, with the start first."""
        try:
            states = self._steps.visited(_CHAINS, _STEPS)
        except FormatOverflowError:
            states = self._binding.chain.point[None]
        return plain_row(states[np.isfinite(approximate(states)).all(axis=1)])

    def _takes_words(self, ours: ChainStep) -> bool:
        return self._binding.machine.stochastic or bool(ours.words.size)

    def strategy(self) -> SearchStrategy[Case]:
        """Generate (x, normals, uniforms), and a seed if the step takes words.

        A case is a step from a state that the chain visits, with a few draws chosen in place of the samplers'. So are a
        few coordinates, unless the step branches: from a state that it never meets, its loops might not end.
        """
        # Ours comes first, since it says how to install Hypothesis.
        from fixedwalk import strategies

        # isort: split
        from hypothesis import strategies as st

        def chosen(count: int, values: SearchStrategy[Any]) -> SearchStrategy[dict[int, Any]]:
            return st.dictionaries(st.integers(0, count - 1), values, max_size=_MOST_CHOSEN) if count else st.just({})

        states, shape = self._states(), self._binding.chain.start.shape
        usual = self._step(states[0].reshape(shape), None, None, 0, complete=False)
        normal_count, uniform_count = (0, 0) if usual is None else (usual.normals.size, usual.uniforms.size)
        format = self._binding.format_of(STATE)
        varied = format is not None and self._binding.pilot.program.straight

        def built(state: int, coordinates: Any, normals: Any, uniforms: Any, seed: int) -> Case:
            x = _with_chosen(states[state], coordinates).reshape(shape)
            normals = _with_chosen(np.full(normal_count, math.nan), normals)
            uniforms = _with_chosen(np.full(uniform_count, math.nan), uniforms)
            if (ours := self._step(x, normals, uniforms, seed, complete=False)) is None:
                return ()
            inputs = [plain_row(values).tolist() for values in (ours.x, ours.normals, ours.uniforms)]
            return (*inputs, seed) if self._takes_words(ours) else tuple(inputs)

        return st.builds(
            built,
            st.integers(0, len(states) - 1),
            chosen(states.shape[1], strategies.from_format(format)) if format and varied else st.just({}),
            chosen(normal_count, strategies.from_format("Q4.48", min_value=-6, max_value=6)),
            chosen(uniform_count, strategies.from_format("UQ0.52")),
            st.integers(0, 2**32),
        ).filter(bool)

    def judge(self, case: Case) -> str | None:
        """Say what is wrong in a case, as a `Judge` does."""
        if len(case) not in (3, 4):
            raise InputError(f"the case {shown(case)} is not allowed; give tuples (x, normals, uniforms).")
        x, normals, uniforms = case[:3]
        seed = check_count("a case's seed", case[3], least=0, most=2**53) if case[3:] else 0
        if (ours := self._step(x, normals, uniforms, seed, complete=True)) is None:
            return None
        if ours.normals.ndim != 1:
            raise InputError(f"the case {shown(case)} holds several steps; give each a case of its own.")

        call = f"{self._name}(x={spelled(x)}, normals={spelled(normals)}, uniforms={spelled(uniforms)})"
        inputs = map(plain_row, (ours.x, ours.normals, ours.uniforms))
        options = {"words": ours.words.copy()} if self._takes_words(ours) else {}
        try:
            theirs = _rows_of(self._implementation(*inputs, **options))
        except Exception as error:
            return f"{call} raised {error!r}."
        known = [*self._binding.pilot.program.homes, STATE]
        if STATE not in theirs or (self._binding.pilot.program.straight and set(theirs) - set(known)):
            raise InputError(
                f"{self._name} returned the rows {shown(list(theirs))}; return Y, and any others of {shown(known)}."
            )

        expected = {**ours.rows, STATE: ours.Y}
        for row in [*(name for name in expected if name in theirs), *(name for name in theirs if name not in expected)]:
            format = self._binding.format_of(row)
            if difference := row_difference(row, theirs[row], expected.get(row, np.empty(0)), format):
                return f"{call} gave {difference}."
        return ""
