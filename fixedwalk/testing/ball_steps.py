"""The cases of the ball walk's step, and the judging of a user's own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from gmpy2 import mpq

from fixedwalk.arithmetic.boundaries import values_of
from fixedwalk.arithmetic.carriers.base import approximate, exact_array
from fixedwalk.ballwalk.rows import SITES
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.step import step
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import FormatOverflowError, InputError
from fixedwalk.testing.rows import check_formats, plain_row, row_difference
from fixedwalk.testing.search import Case
from fixedwalk.testing.spelling import name_of, spelled

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


__all__ = ["BallStepCases"]

_ROWS = ("R", "S", "W", "Y")


def _words(dimension: int, seed: list[int]) -> dict[str, Any]:
    """Draw the random words of one trial under stochastic rounding."""
    draws = np.random.default_rng(seed or 0)
    sizes = {site: {"U": 1, "scalars": 3}.get(site, dimension) for site in SITES}
    return {f"words_{site}": draws.integers(2**32, size=size, dtype=np.uint32) for site, size in sizes.items()}


def _rows_of(returned: Any) -> dict[str, Any]:
    if isinstance(returned, Mapping):
        return dict(returned)
    return {row: getattr(returned, row) for row in _ROWS if hasattr(returned, row)} or {"Y": returned}


def _fate(taken: Any) -> str:
    if taken.void:
        return "void"
    return "accepted" if taken.accepted else "rejected"


class BallStepCases:
    """An implementation of the ball walk's step on a machine, under test."""

    def __init__(self, implementation: Callable[..., Any], walk: BallWalk, machine: Machine) -> None:
        self._implementation = implementation
        self._name = name_of(implementation)
        self._walk = walk
        self._machine = machine
        rules = Setup(walk, machine).rules
        self._formats: dict[str, Any] = {row: rule.format for row, rule in rules.items() if row != "sum"}
        check_formats(self._formats.values())

    def strategy(self) -> SearchStrategy[Case]:
        """Generate (x, normals, uniform), and a seed if rounding is stochastic. Many steps end at the boundary."""
        # Ours comes first, since it says how to install Hypothesis.
        from fixedwalk import strategies

        # isort: split
        from hypothesis import strategies as st

        walk, formats = self._walk, self._formats
        grid = values_of(formats["Y"])
        normals = st.tuples(*[strategies.from_format(formats["Phi"], min_value=-6, max_value=6)] * walk.dimension)
        uniforms = strategies.from_format(formats["U"], min_value=0, max_value=1)
        inside = strategies.inside_points(walk.body, formats["Y"])
        edge = strategies.boundary_points(walk.body, formats["Y"])
        seeds = st.tuples(st.integers(0, 2**32)) if self._machine.stochastic else st.tuples()

        def start_for(end: Any, x: Any, phi: Case, u: Any) -> Any:
            """Return a state from which the step leads to `end`, or x if none does."""
            with contextlib.suppress(FormatOverflowError):
                move = exact_array(step(walk, self._machine, x, phi, u, rng=0).W)
                if np.isfinite(approximate(move)).all():
                    start = [grid.near(mpq(y) - mpq(w)) for y, w in zip(end, move, strict=True)]
                    return [*map(grid.plain, start)] if walk.body.contains(start) else x
            return x

        def built(x: Any, phi: Case, u: Any, end: Any, seed: Case) -> Case:
            return (np.asarray(x if end is None else start_for(end, x, phi, u)).tolist(), list(phi), u, *seed)

        return st.builds(built, inside, normals, uniforms, st.none() | edge, seeds)

    def judge(self, case: Case) -> str | None:
        """Say what is wrong in a case, as a `Judge` does."""
        if len(case) not in (3, 4):
            raise InputError(f"the case {shown(case)} is not allowed; give tuples (x, normals, uniform).")
        x, normals, uniform, *seed = case
        options = {"words": _words(self._walk.dimension, seed)} if self._machine.stochastic else {}
        try:
            ours = step(self._walk, self._machine, x, normals, uniform, rng=0, **options)
        except FormatOverflowError:
            return None

        call = f"{self._name}(x={spelled(x)}, normals={spelled(normals)}, uniform={spelled(uniform)})"
        inputs = plain_row(ours.x), plain_row(ours.Phi), plain_row(ours.U).item()
        try:
            theirs = _rows_of(self._implementation(*inputs, **options))
        except Exception as error:
            return f"{call} raised {error!r}."
        if "Y" not in theirs or set(theirs) - set(_ROWS):
            raise InputError(f"{self._name} returned the rows {shown(list(theirs))}; return Y, and any of R, S and W.")

        for row in _ROWS:
            compared = row in theirs and not (ours.void and row in ("S", "W"))
            if compared and (difference := row_difference(row, theirs[row], getattr(ours, row), self._formats[row])):
                return f"{call} gave {difference} (the step is {_fate(ours)})."
        return ""
