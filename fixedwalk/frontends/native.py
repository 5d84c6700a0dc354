"""What a native run needs of a step: its own library takes it, as it is written or with parts of it widened."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from fixedwalk.backends.stepper import Floats
from fixedwalk.frontends.names import Variables
from fixedwalk.ir.instructions import Line
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.support.errors import InputError

__all__ = ["AS_WRITTEN", "NativeStep", "NoTwinError", "Variant", "packed", "unpacked"]


class NoTwinError(Exception):
    """A step cannot be widened. Its text is a clause."""


class Variant(NamedTuple):
    """A way to run a step.

    Attributes
    ----------
    width, parts
        The floating type to which narrower ones are widened, if any; and the only parts in which they are, if not all.
    data_seed
        With one, the data are a guess at what they were before any rounding.
    """

    width: str | None = None
    parts: frozenset[str] | None = None
    data_seed: int | None = None


AS_WRITTEN = Variant()


class NativeStep(Protocol):
    """A step on one device. Its state is a flat vector of float64, which holds the library's own numbers exactly."""

    start: Floats
    #: The variables in a draw, if they have names; and what messages call each coordinate of the state.
    names: Variables | None
    coordinate_names: Sequence[str]
    #: Whether the state holds only integers, and whether a draw is just the state.
    whole: bool
    reported: bool
    line: Line
    #: The work of one step of one chain, in units of `Side.cost`; and the chains and steps that suit one call.
    cost: float
    batch: tuple[int, int]
    #: ``library``, ``device``, and the ``type`` of the state, in words.
    facts: Mapping[str, str]
    #: The significant bits of the narrowest floating type in the step.
    precision: int
    #: Why there is no float64 twin, as a clause, or None if there is.
    no_twin: str | None
    rounded_data: RoundedData
    #: For each law whose draws a `ForcedSeed` can force, the most bits behind one.
    draw_bits: Mapping[str, int]

    #: The real coordinates that no draw reports, and that `refreshed` does not compute again. They may be caches.
    hidden: Sequence[int] = ()

    #: What it was made of. Another process makes it again from those, once.
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _made_again, (cloudpickle.dumps((type(self), self.arguments)),)

    def refreshed(self, variant: Variant, start: Floats) -> Floats:
        """Return a start with its caches computed again, if the user has said how."""
        return start

    def parts(self) -> Mapping[str, Line | None]:
        """Return what can be widened alone, by name: lines, ``state``, ``normal`` and ``uniform``."""
        return {}

    def advance(self, variant: Variant, seed: int, chains: range, steps: range, states: Floats) -> Floats:
        """Return the states after each of some steps, as (chain, step, coordinate)."""

    def to_user(self, states: Floats) -> NDArray[Any]:
        """Map states, along the last axis, to draws."""


@functools.lru_cache(maxsize=4)
def _made_again(recipe: bytes) -> Any:
    kind, arguments = cloudpickle.loads(recipe)
    return kind(*arguments)


def packed(leaves: Sequence[Any], axes: int) -> Floats:
    """Join arrays, which share so many first axes, into vectors. A complex number takes two places."""
    parts = []
    for leaf in map(np.asarray, leaves):
        if leaf.dtype.kind in "iu" and leaf.itemsize == 8 and (np.abs(leaf) > 2**53).any():
            raise InputError("a native run cannot hold integers beyond 2**53; keep them in halves, or give a Machine.")
        flat = leaf.reshape(*leaf.shape[:axes], -1)
        parts.append(flat.astype(np.complex128).view(np.float64) if np.iscomplexobj(flat) else flat.astype(np.float64))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def unpacked(states: Floats, models: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Cut vectors into float64 or complex128 arrays with the shapes of some `models`. Any rest is dropped."""
    ends = np.cumsum([math.prod(model.shape) * (1 + np.iscomplexobj(model)) for model in models])
    return [
        (part.copy().view(np.complex128) if np.iscomplexobj(model) else part).reshape(states.shape[:-1] + model.shape)
        for part, model in zip(np.split(states, ends, axis=-1), models, strict=False)
    ]
