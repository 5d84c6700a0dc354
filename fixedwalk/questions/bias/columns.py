"""What is watched in a run: the coordinates that a chain reports, their contrasts, and the user's own functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.frontends.names import Variables, coordinate_names, variables_of
from fixedwalk.questions.bias.contrasts import Contrast
from fixedwalk.questions.bias.derived import Derived
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import frozen
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["Columns", "Functions", "check_functions"]

Functions = Mapping[str, Callable[[Any], Any]]

_EXAMPLE = "lambda x: np.exp(x[..., 1])"


def check_functions(option: str, given: Any, example: str = _EXAMPLE) -> Functions:
    """Check an option that holds functions by name."""
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise InputError(f"{option}={shown(given)} is no mapping of names; give one like {{'tau': {example}}}.")
    for name, function in given.items():
        if not callable(function):
            raise InputError(f"{option}[{shown(name)}]={shown(function)} is no function; give one like {example}.")
    return dict(given)


def _called(name: str, function: Callable[[Any], Any], draws: NDArray[Any]) -> Floats:
    """Return a function's values, as (chain, draw, ...)."""
    try:
        given = np.asarray(function(frozen(draws)))
        values = given.astype(np.float64, casting="unsafe" if given.dtype == object else "same_kind")
    except Exception as error:
        raise InputError(
            f"the quantity {shown(name)} raised {type(error).__name__}: {error}; it must take draws of shape "
            f"{draws.shape}, leave them as they are, and give real numbers, as {_EXAMPLE} does."
        ) from error
    if values.shape[:2] != draws.shape[:2] or not values.size:
        raise InputError(
            f"the quantity {shown(name)} gave shape {values.shape} for draws of shape {draws.shape}; keep the first "
            f"two axes, which are the chain and the draw, as {_EXAMPLE} does."
        )
    return values


def _check_each_draw_alone(name: str, function: Callable[[Any], Any], draws: NDArray[Any], values: Floats) -> None:
    """Runs are seen a block at a time, so a function that mixes draws would give nonsense."""
    alone = _called(name, function, draws[-1:, -1:])
    size = np.abs(values).max(initial=0.0, where=np.isfinite(values))
    if not np.allclose(alone, values[-1:, -1:], rtol=0, atol=1e-5 * size, equal_nan=True):
        raise InputError(
            f"the quantity {shown(name)} depends on other draws than its own, or on chance; give a function of each "
            f"draw alone, as {_EXAMPLE} is."
        )


class Columns:
    """Maps states to real numbers, the *columns*: the coordinates and their contrasts, if wanted; then functions.

    Last come those of any `derived` functions of the functions' means.

    Parameters
    ----------
    to_user
        Maps states to draws.
    states
        Some states, as (chain, draw, coordinate), on which the functions are tried.

    Attributes
    ----------
    names, coordinates
        The name of each column, and how many of them are coordinates or contrasts.
    """

    def __init__(
        self,
        to_user: Callable[[Floats], NDArray[Any]],
        names: Variables | None,
        functions: Functions,
        coordinates: bool,
        states: Floats,
    ) -> None:
        self.to_user = to_user
        self._functions = functions
        self.contrasts: list[Contrast] = []
        with np.errstate(all="ignore"):
            draws = self._draws(states)
            shapes = {}
            for name, function in functions.items():
                values = _called(name, function, draws)
                _check_each_draw_alone(name, function, draws, values)
                shapes[name] = values.shape[2:]
        reported = coordinate_names(variables_of(names, draws.shape[2:])) if coordinates else []
        self.coordinates = len(reported)
        self.names = [*reported, *coordinate_names(shapes)]
        self.draw_shape = draws.shape[2:]
        self.derived: Derived | None = None
        self._shapes = shapes

    @property
    def of_functions(self) -> slice:
        """The places of the functions' columns."""
        return slice(self.coordinates, self.coordinates + sum(map(math.prod, self._shapes.values())))

    def add_derived(self, functions: Functions, values: Floats) -> None:
        """Put some functions of means last, given the columns so far in the pilot. It can be done once."""
        self.derived = Derived(functions, self._shapes, values.reshape(-1, len(self.names))[:, self.of_functions])
        self.names += functions

    def add_contrasts(self, contrasts: list[Contrast]) -> None:
        """Put some after the coordinates. It can be done once."""
        self.contrasts = contrasts
        self.names[self.coordinates : self.coordinates] = [contrast.name(self.names) for contrast in contrasts]
        self.coordinates += len(contrasts)

    def _draws(self, states: Floats) -> NDArray[Any]:
        draws = self.to_user(states)
        return approximate(draws) if draws.dtype == object else draws

    def of(self, states: Floats) -> Floats:
        """Return the columns of states, as (chain, draw, column)."""
        # The lock also means that the user's functions need not be safe in threads.
        with TRACING, np.errstate(all="ignore"):
            draws = self._draws(states)
            parts = [_called(name, function, draws) for name, function in self._functions.items()]
            if self.coordinates:
                flat = draws.reshape(*states.shape[:2], -1)
                parts[:0] = [flat, *(flat[:, :, places] @ weights for places, weights, _ in self.contrasts)]
        parts = [part.reshape(*states.shape[:2], -1) for part in parts]
        if self.derived is not None:
            parts.append(self.derived.columns(np.concatenate(parts[-len(self._functions) :], axis=2)))
        return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2), np.float64)
