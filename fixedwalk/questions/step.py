"""`step`: one implemented step from given inputs."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.ballwalk import step as ball
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.frontends.chain import Chain
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.runs.simulation.step import ChainStep, SingleSteps
from fixedwalk.support.checks import seed_from, shown
from fixedwalk.support.errors import InputError

__all__ = ["step"]


@own_settings
def step(
    walk: BallWalk | Chain,
    machine: Machine | None,
    x: ArrayLike,
    normals: ArrayLike | None = None,
    uniform: ArrayLike | None = None,
    *,
    words: Any = None,
    rng: Any = None,
) -> ball.Step | ChainStep:
    """Compute the rows of one step on a machine, bit for bit, from given inputs.

    Parameters
    ----------
    walk
        A `BallWalk`, or a `Chain` with a NumPy step.
    x
        The state, which is rounded to nearest-even. Leading axes broadcast with those of the other inputs, so one call
        can take many steps. A `Chain`'s state may be flattened, as in a dump, and Y is then flattened too.
    normals, uniform
        For the ball walk, the n normals and the one uniform. For a `Chain`, all its normals and all its uniforms along
        the last axis, in their order of use. They are rounded as the samplers' values would be; in a `Chain`, to
        nearest-even where that would be stochastic.
    words
        The words of stochastic rounding, and of a `Chain`'s random integers: a dump, or a mapping with its names for
        them. For a `Chain`, the array alone will do. Missing ones come from `rng`.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> walk = fw.BallWalk(fw.cube(2), radius=0.5)
    >>> fw.step(walk, fw.Machine(bits=4), [0, 0], [3, 4], 0.25).Y
    array([0.125 , 0.1875])
    >>> chain = fw.Chain(lambda x, rng: 0.5 * x + rng.standard_normal(x.shape), [0.0, 0.0])
    >>> fw.step(chain, fw.Machine(format="Q4.2"), [0.75, 2], [1, -0.3]).Y
    array([1.5 , 0.75])
    """
    if isinstance(walk, Chain):
        return SingleSteps.of(walk, check_machine(machine)).step(x, normals, uniform, words, seed_from(rng))
    if not isinstance(walk, BallWalk):
        raise InputError(f"walk={shown(walk)} is no chain; give one like BallWalk(cube(16)) or Chain(step, start).")
    if normals is None or uniform is None:
        raise InputError(f"a step of the ball walk takes {walk.dimension:,} normals and one uniform; give both.")
    return ball.step(walk, machine, x, normals, uniform, words=words, rng=rng)
