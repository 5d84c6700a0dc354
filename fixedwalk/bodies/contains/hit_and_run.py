"""A pool of start points for a body that is known only by a test of membership."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.bodies.contains.fast_filter import INSIDE, UNDECIDED, AnyScreen, locate
from fixedwalk.bodies.exact.start_points import POOL_POINTS, POOL_SEED
from fixedwalk.bodies.numbers import EPSILON, Floats
from fixedwalk.support.jit import kernel

__all__ = ["membership_pool"]

#: A move along one axis is given up after this many tries.
_MOST_TRIES = 2_000


class _Run(NamedTuple):
    """A run of hit-and-run. Points are single rows."""

    center: Floats
    outer_radius: float
    #: How far a point may be from the float64 sum of the centre and its offset.
    slack: float
    #: The chain's offset from the centre, and the uniform numbers that have been drawn for it.
    offset: Floats
    uniforms: Floats


@kernel
def _move_along(screen: Any, run: _Run, axes: Floats, used: int, wary: bool) -> tuple[int, int]:
    """Move along each axis in turn. Return along how many it has moved, and how many uniforms have now been used.

    It stops before an axis for which too few uniforms are left, or on which the screen is undecided. A `wary` run
    also stops where the body reaches past its outer radius, which is for the test itself to refuse.
    """
    for done in range(len(axes)):
        if used + _MOST_TRIES > len(run.uniforms):
            return done, used
        low, high = -2 * run.outer_radius, 2 * run.outer_radius
        for tries in range(_MOST_TRIES):
            move = low + (high - low) * run.uniforms[used + tries]
            ahead = run.offset + move * axes[done]
            verdict = locate(screen, run.center, 0, ahead, run.slack)
            too_far = wary and verdict == INSIDE and (ahead * ahead).sum() > run.outer_radius**2
            if too_far or verdict == UNDECIDED:
                return done, used
            if verdict == INSIDE:
                run.offset[:] = ahead
                break
            low, high = (move, high) if move < 0 else (low, move)
        used += tries + 1
    return len(axes), used


_move_in_python = _move_along.py_func  # type: ignore[attr-defined]


class _Chain:
    """Takes sweeps: in the kernel as far as a screen decides, and otherwise by the test itself."""

    def __init__(
        self, inside: Callable[[Floats], bool], screen: AnyScreen | None, center: Floats, outer_radius: float
    ) -> None:
        self._inside = lambda _center, offset: inside(offset)
        self._screen = screen
        self._rng = np.random.default_rng(POOL_SEED)
        slack = 2 * EPSILON * (float(np.abs(center).max()) + outer_radius)
        self._run = _Run(center[None], outer_radius, slack, np.zeros((1, len(center))), np.empty(0))
        self._used = 0

    def sweep(self, axes: Floats) -> Floats:
        """Move along each axis once, and return the offset."""
        while len(axes):
            unused = self._run.uniforms[self._used :]
            if len(unused) < _MOST_TRIES:
                self._run = self._run._replace(uniforms=np.append(unused, self._rng.random(16 * _MOST_TRIES)))
                self._used = 0
            done = 0
            if self._screen is not None:
                done, self._used = _move_along(self._screen, self._run, axes, self._used, True)
            if not done:
                some = axes if self._screen is None else axes[:1]
                done, self._used = _move_in_python(self._inside, self._run, some, self._used, False)
            axes = axes[done:]
        return np.array(self._run.offset[0])


def membership_pool(
    inside: Callable[[Floats], bool], screen: AnyScreen | None, center: Floats, inradius: float, outer_radius: float
) -> Floats:
    """Run hit-and-run from the centre, and return offsets from it. `inside` tests an offset, and a screen saves time.

    A point of each chord is found by shrinking a segment that covers it, which leaves the uniform law
    unchanged. The axes are refitted to the points so far in several stages, and then held fixed.
    """
    dimension = len(center)
    chain = _Chain(inside, screen, center, outer_radius)
    axes = np.eye(dimension)
    stage = max(8, min(100, 1_500 // dimension))
    for _ in range(10):
        points = np.array([chain.sweep(axes) for _ in range(stage)])
        if dimension < 4 * stage:
            # Taken about the centre and not the mean, the spread also counts how far the chain has got.
            axes = np.ascontiguousarray(np.linalg.svd(np.vstack([points / inradius, axes]), full_matrices=False)[2])
    return np.array([chain.sweep(axes) for _ in range(max(32, min(POOL_POINTS, 24_000 // dimension)))])
