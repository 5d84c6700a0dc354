"""Five classic chains, written as any user would write them.

Densities and gradients take states as (chains, dimension). A log density returns one value for each chain, and
need not be normalised.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.numpy.helpers import row, rows
from fixedwalk.frontends.numpy.mistakes import shape_words
from fixedwalk.frontends.tracing.source_lines import line_of
from fixedwalk.library.chords import Chords
from fixedwalk.support.checks import check_real, shown
from fixedwalk.support.errors import InputError

__all__ = ["coordinate_hit_and_run", "hit_and_run", "mala", "random_walk_metropolis", "unadjusted_langevin"]

Function = Callable[[Any], Any]


def _in_row(name: str, function: Function, axes: int) -> Function:
    """Return a user's function, computed in a row of its own and recorded there. It keeps so many `axes` of x."""
    if not callable(function):
        raise InputError(f"{name}={shown(function)} is no function; give one of x, which is (chains, dimension).")

    def computed(x: Any) -> Any:
        with rows(name):
            value = function(x)
        if np.shape(value) != x.shape[:axes]:
            raise InputError(f"{line_of(function)}: {name} {_wrong_shape(value, x, axes)}.")
        return row(name, value)

    return computed


def _wrong_shape(value: Any, x: Any, axes: int) -> str:
    shape = np.shape(value)
    has_chains = shape[:1] == x.shape[:1]
    found = "None" if value is None else f"shape {shape_words(shape[has_chains:], batched=has_chains)}"
    wanted = shape_words(x.shape[1:axes], batched=True)
    example = ", as by a sum with axis=1" if axes == 1 else ""
    return f"gave {found} for x of shape {shape_words(x.shape[1:], batched=True)}; return shape {wanted}{example}"


def _metropolis(x: Any, proposal: Any, log_ratio: Any, rng: Any) -> Any:
    # Comparing with log(u) would overflow at u = 0, which a uniform of few bits often is.
    accept = rng.random(len(x)) < np.exp(np.minimum(row("log_ratio", log_ratio), 0.0))
    return np.where(accept[:, None], proposal, x)


def random_walk_metropolis(log_density: Function, start: Any, *, scale: float) -> Chain:
    """Propose x + scale·z for a standard normal z, and accept by the Metropolis rule.

    The rows are ``proposal``, ``log_density`` and ``log_ratio``.

    >>> import numpy as np, fixedwalk as fw
    >>> chain = fw.random_walk_metropolis(lambda x: -0.5 * (x * x).sum(axis=1), np.zeros(4), scale=1.2)
    >>> fw.sample(chain, fw.Machine(format="bfloat16"), steps=100, chains=2, rng=0).draws.shape
    (2, 100, 4)
    """
    log_p, scale = _in_row("log_density", log_density, 1), check_real("scale", scale, above=0)

    def step(x: Any, rng: Any) -> Any:
        with rows("proposal"):
            y = row("proposal", x + scale * rng.standard_normal(x.shape))
        with rows("log_ratio"):
            return _metropolis(x, y, log_p(y) - log_p(x), rng)

    return Chain(step, start, name="random-walk Metropolis")


def unadjusted_langevin(gradient: Function, start: Any, *, step_size: float) -> Chain:
    """Move to x + h·∇log p(x) + √(2h)·z, with h the step size. Its stationary law is only close to p.

    The rows are ``gradient`` and ``noise``.
    """
    slope, h = _in_row("gradient", gradient, 2), check_real("step_size", step_size, above=0)

    def step(x: Any, rng: Any) -> Any:
        with rows("noise"):
            noise = row("noise", math.sqrt(2 * h) * rng.standard_normal(x.shape))
        with rows("Y"):
            return x + h * slope(x) + noise

    return Chain(step, start, name="unadjusted Langevin")


def mala(log_density: Function, gradient: Function, start: Any, *, step_size: float) -> Chain:
    """Propose a step of `unadjusted_langevin`, and accept by the Metropolis-Hastings rule.

    The rows are ``gradient``, ``proposal``, ``log_density`` and ``log_ratio``.
    """
    log_p, slope = _in_row("log_density", log_density, 1), _in_row("gradient", gradient, 2)
    h = check_real("step_size", step_size, above=0)
    spread = math.sqrt(2 * h)

    def step(x: Any, rng: Any) -> Any:
        with rows("proposal"):
            z = rng.standard_normal(x.shape)
            y = row("proposal", x + h * slope(x) + spread * z)
        with rows("log_ratio"):
            # The normal vector that would propose x from y.
            back = (x - y - h * slope(y)) / spread
            return _metropolis(x, y, log_p(y) - log_p(x) + 0.5 * (z * z - back * back).sum(axis=1), rng)

    return Chain(step, start, name="MALA")


def _along_chords(name: str, body: Any, start: Any, direction: Callable[[Any, Any], Any]) -> Chain:
    chords = Chords(body)

    def step(x: Any, rng: Any) -> Any:
        with rows("direction"):
            d = row("direction", direction(x, rng))
        with rows("chord"):
            t = row("chord", rng.uniform(*chords.ends(x, d)))
        with rows("Y"):
            y = x + t[:, None] * d
        with rows("chord"):
            # Only rounding can take y out of the interior.
            inside = chords.room(y).min(axis=1) > 0
        return np.where(inside[:, None], y, x)

    return Chain(step, chords.checked_start(start), name=f"{name} in {body.name}", output=body.to_user)


def hit_and_run(body: Any, *, start: Any = "center") -> Chain:
    """Move to a uniform point of the chord through x in a uniformly random direction.

    The body is a box, a polytope or an ellipsoid, whose coefficients are constants like any others. `start` lies
    in its interior. The rows are ``direction`` and ``chord``.

    >>> import fixedwalk as fw
    >>> bool((abs(fw.sample(fw.hit_and_run(fw.cube(3)), steps=100, rng=0).draws) < 1).all())
    True
    """
    return _along_chords("hit-and-run", body, start, lambda x, rng: rng.standard_normal(x.shape))


def coordinate_hit_and_run(body: Any, *, start: Any = "center") -> Chain:
    """Do as `hit_and_run` along a coordinate axis chosen at random."""

    def axis(x: Any, rng: Any) -> Any:
        return np.where(rng.integers(x.shape[1], size=(len(x), 1)) == np.arange(x.shape[1]), 1.0, 0.0)

    return _along_chords("coordinate hit-and-run", body, start, axis)
