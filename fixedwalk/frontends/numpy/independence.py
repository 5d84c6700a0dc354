"""Finding a batched step whose chains interact. Traced as a batch of one, it would silently be another chain.

The step runs on plain NumPy. A chain must come out the same among copies of itself, and among other neighbours.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.frontends.numpy.mistakes import shape_words
from fixedwalk.frontends.numpy.plain_runs import TooLongError, call_plainly, unlike_count
from fixedwalk.frontends.tracing.source_lines import LIBRARIES, line_of, line_of_error
from fixedwalk.ir.instructions import Line
from fixedwalk.ir.program import MOST_TURNS
from fixedwalk.support.errors import InputError
from fixedwalk.support.tracing_lock import TRACING

__all__ = ["check_chains_are_separate"]

_ROUNDS = 6
#: A difference counts if it is this share of the chain's move. Loops that run until all chains converge cause less.
_TOLERANCE = 1e-3
#: How many numbers these take from a stream does not depend on their parameters.
_FIXED_NEEDS = frozenset({"standard_normal", "random", "normal", "uniform"})


def _for_all_chains(single: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Repeat one chain's draw up to the shape of several chains'."""
    fits = single.ndim == len(shape) and all(own in (1, size) for own, size in zip(single.shape, shape, strict=True))
    return np.broadcast_to(single, shape).copy() if fits else np.resize(single, shape)


class _Draws:
    """A Generator whose k-th call has a stream of its own, or else repeats for every chain what another call drew."""

    def __init__(self, seed: int, repeated: list[Any] | None) -> None:
        self._seed = seed
        self._repeated = repeated
        self.names: list[str] = []
        self.values: list[Any] = []

    @property
    def count(self) -> int:
        """How many numbers have been drawn."""
        return sum(map(np.size, self.values))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def draw(*args: Any, **kwargs: Any) -> Any:
            turn = len(self.names)
            if turn > MOST_TURNS or name == "shuffle":
                raise RuntimeError("this run shows nothing")
            value = getattr(np.random.default_rng([self._seed, turn]), name)(*args, **kwargs)
            if self._repeated is not None and np.shape(value) != np.shape(self._repeated[turn]):
                value = _for_all_chains(np.asarray(self._repeated[turn]), value.shape)
                if kwargs.get("out") is not None:
                    kwargs["out"][...] = value
            self.names.append(name)
            self.values.append(np.copy(value))
            return value

        return draw


@dataclass
class _Run:
    """One call of a step on plain NumPy."""

    states: NDArray[Any]
    seed: int
    #: The chain that is watched: the first or the last.
    chain: int = 0
    repeated: list[Any] | None = None

    def take(self, step: Callable[..., Any]) -> NDArray[np.float64]:
        self.draws = _Draws(self.seed, self.repeated)
        return np.asarray(step(self.states.copy(), self.draws), np.float64).reshape(self.states.shape)

    def _watched_parts(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Return the watched chain's part of each array that has an axis for the chains."""
        arrays = {name: x for name, x in variables.items() if type(x) is np.ndarray}
        return {name: x[self.chain].copy() for name, x in arrays.items() if x.shape[:1] == (len(self.states),)}

    def history(self, step: Callable[..., Any]) -> list[tuple[Line, dict[str, Any]]]:
        """Return each of the user's lines as it ran, with the watched chain's part of every array after it."""
        lines: list[tuple[Line, dict[str, Any]]] = []
        running: dict[FrameType, int] = {}

        def follow(frame: FrameType, event: str, result: Any) -> Any:
            if frame.f_code.co_filename.startswith(LIBRARIES) or frame.f_code.co_filename == __file__:
                return None
            if frame in running:
                line = Line(frame.f_code.co_filename, running[frame])
                lines.append((line, self._watched_parts({**frame.f_locals, "": result})))
            if event == "line":
                running[frame] = frame.f_lineno
            return follow

        previous = sys.gettrace()
        sys.settrace(follow)
        try:
            self.take(step)
        finally:
            sys.settrace(previous)
        return lines


def _differ(state: NDArray[Any], a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    return bool((np.abs(a - b) > _TOLERANCE * np.abs(a - state).max() + 1e-9 * np.abs(a)).any())


def _interact(step: Callable[..., Any], one: _Run, other: _Run) -> bool:
    """Tell whether two runs take their watched chain, from the same state and draws, to different places."""
    a, b = one.take(step), other.take(step)
    if one.draws.names != other.draws.names:
        return False
    if one.chain and other.repeated is None:
        # What a later chain draws may depend on how many numbers the chains before it took.
        same_sizes = [*map(np.shape, one.draws.values)] == [*map(np.shape, other.draws.values)]
        if not (same_sizes and _FIXED_NEEDS.issuperset(one.draws.names)):
            return False
    return _differ(one.states[one.chain], a[one.chain], b[other.chain])


def _line(step: Callable[..., Any], one: _Run, other: _Run) -> Line:
    for (line, ours), (_, theirs) in zip(one.history(step), other.history(step), strict=False):
        for name in ours.keys() & theirs.keys():
            comparable = np.shape(ours[name]) == np.shape(theirs[name]) and np.asarray(ours[name]).dtype.kind in "biuf"
            if comparable and not np.allclose(ours[name], theirs[name], 1e-9, 0, equal_nan=True):
                return line
    return line_of(step)


def _interacting_runs(step: Callable[..., Any], start: NDArray[Any]) -> tuple[_Run, _Run] | None:
    chains = unlike_count(start.shape, 3)
    states = np.repeat(start[None], chains, axis=0)
    for seed in range(_ROUNDS):
        chain = -1 if seed % 2 else 0
        alone = _Run(states[[chain]], seed)
        alone.take(step)
        copies = _Run(np.repeat(alone.states, chains, axis=0), seed, chain, alone.draws.values)
        if _interact(step, alone, copies):
            return alone, copies

        others = states.copy()
        if (states == states[0]).all() and states.dtype.kind == "f":
            # An ensemble that starts at one point may never leave it.
            others += 1e-2 * (np.abs(others) + 1) * np.random.default_rng(seed).random(others.shape)
            others[chain] = states[chain]
        runs = _Run(copies.states, seed, chain), _Run(others, seed, chain)
        if _interact(step, *runs):
            return runs
        states = _Run(states, _ROUNDS + seed).take(step).astype(start.dtype)
    return None


def _mixing_line(step: Callable[..., Any], start: NDArray[Any]) -> Line | None:
    """Return the line at which a chain first depends on the others, if the step is shown to have one."""
    runs = line = None
    with contextlib.suppress(Exception):
        runs = _interacting_runs(step, start)
        line = None if runs is None else _line(step, *runs)
    return None if runs is None else line or line_of(step)


def _is_other_step_alone(step: Callable[..., Any], start: NDArray[Any], seed: int) -> bool:
    """Tell whether a step may be meant for one chain's state, and takes that elsewhere than a batch of one."""
    in_batch = _Run(start[None], seed)
    expected = in_batch.take(step)[0]
    draws = _Draws(seed, None)
    alone = np.asarray(call_plainly(step, [start], draws), np.float64)
    # A step that is written for a batch may add an axis, or draw too few numbers, as with ``size=x.shape[1:]``.
    if alone.shape != start.shape or draws.count < in_batch.draws.count:
        return False
    return _differ(start, alone, expected)


def _ambiguous_line(step: Callable[..., Any], start: NDArray[Any]) -> Line | None:
    """Return the line at which a step fails on several chains, if it is another step on one chain's state.

    ``x + rng.normal(size=len(x))`` is such a step: in a batch of one, all its coordinates get the same draw.
    """
    try:
        _Run(np.repeat(start[None], unlike_count(start.shape, 3), axis=0), 0).take(step)
        return None
    except Exception as error:
        line = line_of_error(error, line_of(step))
    with contextlib.suppress(Exception, TooLongError):
        if any(_is_other_step_alone(step, start, seed) for seed in range(_ROUNDS)):
            return line
    return None


def check_chains_are_separate(step: Callable[..., Any], start: NDArray[Any]) -> None:
    """Refuse a batched step in which a chain depends on the others or on their number, or that is meant for one.

    Any other step that fails on several chains at once has only one meaning, which is that for one.
    """
    shape = shape_words(start.shape, batched=True)
    with TRACING, np.errstate(all="ignore"):
        if (line := _mixing_line(step, start)) is not None:
            raise InputError(
                f"{line}: this mixes chains, which lie along the first axis of x, of shape {shape}; work along the "
                "other axes. If the step takes one chain's state, give Chain batched=False. If chains must interact, "
                "make the ensemble one state."
            )
        if (line := _ambiguous_line(step, start)) is not None:
            raise InputError(
                f"{line}: this fails on x of shape {shape}, where len(x) is the number of chains; if the step takes "
                "one chain's state, give Chain batched=False, and otherwise make it run on several chains."
            )
