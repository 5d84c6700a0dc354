"""Functions of averages, such as a specific heat. The delta method makes each the average of one more column."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fixedwalk.frontends.names import Variables, by_variable
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["Derived"]

#: The step of a difference quotient, in standard deviations of a draw.
_STEP = 2.0**-12


class Derived:
    """Some `functions` of the means of `variables`, of which the pilot's `values` are (draw, entry)."""

    def __init__(self, functions: Mapping[str, Callable[[Any], Any]], variables: Variables, values: Floats) -> None:
        self._functions = functions
        self._variables = variables
        self._means = values.mean(axis=0)
        self._steps = _STEP * np.maximum(values.std(axis=0), _STEP * np.abs(self._means))
        self._steps[self._steps == 0] = _STEP
        self._tangent = self._tangent_at(self._means)

    def _called(self, name: str, means: Floats) -> float:
        given = {key: part[0, 0] for key, part in by_variable(means[None, None].copy(), self._variables).items()}
        try:
            return float(self._functions[name](given))
        except ArithmeticError:
            return math.nan
        except Exception as error:
            raise InputError(
                f"derived[{shown(name)}] raised {type(error).__name__}: {error}; it must take a mapping of the means "
                f"of {', '.join(given)}, and give one number."
            ) from error

    def _tangent_at(self, means: Floats) -> tuple[Floats, Floats]:
        """Return the functions' values at some means, and their slopes as (entry, function)."""

        def at(point: Floats) -> Floats:
            return np.array([self._called(name, point) for name in self._functions])

        with np.errstate(all="ignore"):
            slopes = [(at(means + step) - at(means - step)) / (2 * step.sum()) for step in np.diag(self._steps)]
            return at(means), np.array(slopes)

    def columns(self, values: Floats) -> Floats:
        """Return the tangents at the pilot's means, at some draws. Their spreads are the functions' scales."""
        heights, slopes = self._tangent
        return np.asarray(heights + (values - self._means) @ slopes)

    def of_runs(self, averages: Floats) -> Floats:
        """Return, for averages of (run, entry), values whose mean is the functions of all the runs together."""
        means = averages.mean(axis=0)
        heights, slopes = self._tangent_at(means)
        return np.asarray(heights + (averages - means) @ slopes)
