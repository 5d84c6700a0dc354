"""A state that is a dict, a tuple or complex, as one vector of real numbers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["Structure", "is_structured"]


def is_structured(start: Any) -> bool:
    """Tell whether a start is more than real numbers. A plain tuple of numbers is a vector."""
    if isinstance(start, tuple):
        return hasattr(start, "_fields") or any(isinstance(part, np.ndarray) for part in start)
    return isinstance(start, Mapping | complex) or getattr(start, "dtype", None) in ("F", "D")


class Structure:
    """Lays the parts of a state one after another, and a complex number as its two real parts.

    Attributes
    ----------
    start, names
        The vector at the start, and the shape of each part in it by name.
    """

    def __init__(self, given: Any) -> None:
        self._given = given
        parts = [np.asarray(part) for part in self._parts(given)]
        if len({part.real.dtype for part in parts}) != 1 or parts[0].dtype.kind not in "biufc":
            raise InputError(
                f"start={shown(given)} is not allowed; give parts of numbers that all have one type, "
                "such as 0.0 for a counter among real numbers."
            )
        self._shapes, self._complex = [part.shape for part in parts], [np.iscomplexobj(part) for part in parts]
        names = getattr(given, "_fields", [f"x.{k}" for k in range(len(parts))] if isinstance(given, tuple) else ["x"])
        shapes = [(*shape, 2) if pairs else shape for shape, pairs in zip(self._shapes, self._complex, strict=True)]
        self.names = dict(zip(map(str, given) if isinstance(given, Mapping) else names, shapes, strict=True))
        self.start = self._vector(given, ())

    def _parts(self, state: Any) -> list[Any]:
        if isinstance(self._given, Mapping):
            return [state[name] for name in self._given]
        return list(state) if isinstance(self._given, tuple) else [state]

    def _vector(self, state: Any, chains: tuple[int, ...]) -> Any:
        parts = zip(self._parts(state), self._complex, self.names.values(), strict=True)
        reals = [(np.stack([x.real, x.imag], axis=-1) if pairs else x, shape) for x, pairs, shape in parts]
        return np.concatenate([np.reshape(part, (*chains, math.prod(shape))) for part, shape in reals], axis=-1)

    def _state(self, vector: Any) -> Any:
        ends = itertools.pairwise(itertools.accumulate(map(math.prod, self.names.values()), initial=0))
        parts = []
        for (first, end), shape, pairs in zip(ends, self.names.values(), self._complex, strict=True):
            part = vector[..., first:end].reshape((*vector.shape[:-1], *shape))
            parts.append(part[..., 0] + 1j * part[..., 1] if pairs else part.copy()[()])
        if isinstance(self._given, Mapping):
            return dict(zip(self._given, parts, strict=True))
        return getattr(self._given, "_make", tuple)(parts) if isinstance(self._given, tuple) else parts[0]

    def step_of_vectors(self, step: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Return a step that takes and gives vectors."""

        def on_vectors(vector: Any, rng: Any) -> Any:
            return self._vector(step(self._state(vector), rng), vector.shape[:-1])

        vars(on_vectors).update(__wrapped__=step)
        return on_vectors

    def output_of_vectors(self, output: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return an output that takes draws of vectors."""
        return lambda draws: output(self._state(draws))
