"""One step of the ball walk from given inputs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fixedwalk.arithmetic.api import as_values
from fixedwalk.arithmetic.carriers.base import NO_NOISE, Array, approximate
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.ballwalk.proposals import Proposer
from fixedwalk.ballwalk.rows import SITES, Noise
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.uncoupled import Mover
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.runs.step_inputs import given_values, given_words, one_line_each
from fixedwalk.samplers.streams import Addresses
from fixedwalk.support.checks import seed_from
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import Result

__all__ = ["Step", "step"]


@dataclass(frozen=True, repr=False, eq=False)
class Step(Result):
    """The implemented rows of one step, with the inputs' leading axes.

    Where the attempt is `void`, S and W are zero and Y is x: the walk would draw Φ again.
    """

    view: ClassVar[str] = "step"

    x: Array
    Phi: Array
    U: Array
    R: Array
    S: Array
    W: Array
    Y: Array
    void: Array
    accepted: Array
    overflows: int


def _checked_inputs(n: int, x: ArrayLike, normals: ArrayLike, uniform: ArrayLike) -> dict[str, Array]:
    """Return the inputs exactly, each with its coordinates along the last axis."""
    given = {
        "x": given_values("x", x),
        "normals": given_values("normals", normals),
        "uniform": given_values("uniform", uniform)[..., None],
    }
    for name in ("x", "normals"):
        if given[name].shape[-1:] != (n,):
            raise InputError(f"{name} has shape {given[name].shape}; its last axis must have {n} coordinates.")
    finite = all(np.isfinite(approximate(values)).all() for values in given.values())
    if not finite or (given["uniform"] < 0).any() or (given["uniform"] > 1).any():
        raise InputError("x, normals and uniform must be finite, and uniform between 0 and 1.")
    return given


def _is_ordinary(values: Array) -> bool:
    """Tell whether numbers are float64, and of a size that every carrier computes with."""
    if values.dtype != np.float64:
        return False
    sizes = np.abs(values)
    return bool(((sizes < 1e60) & ((sizes > 1e-60) | (sizes == 0))).all())


def _noise(proposer: Proposer, count: int, words: Mapping[str, ArrayLike] | None, rng: Any) -> dict[str, Array]:
    """Return the words of stochastic rounding for each of `SITES`: the given ones, or else fresh ones."""
    addresses = Addresses.of(seed_from(rng), np.arange(count), 0)
    noise = {site: proposer.words(site, addresses) for site in SITES}
    supplied = given_words(words, [f"words_{site}" for site in SITES])
    for site, fresh in noise.items():
        chosen = supplied.get(f"words_{site}")
        if chosen is None or fresh is NO_NOISE:
            continue
        if chosen.size != fresh.size:
            raise InputError(f"words_{site} has {chosen.size:,} words; give {len(fresh)} for each of {count:,} steps.")
        fresh[...] = chosen.reshape(count, -1).T
    return noise


@own_settings
def step(
    walk: BallWalk,
    machine: Machine | None,
    x: ArrayLike,
    normals: ArrayLike,
    uniform: ArrayLike,
    *,
    words: Mapping[str, ArrayLike] | None = None,
    rng: Any = None,
) -> Step:
    """Do as `fixedwalk.step` for the ball walk."""
    setup = Setup(walk, check_machine(machine))
    given = _checked_inputs(setup.n, x, normals, uniform)
    batch, lines = one_line_each(given)
    ordinary = all(map(_is_ordinary, given.values()))
    carrier = setup.precision.carrier if ordinary else WideCarrier(setup.authority_bits)
    proposer = Proposer(setup, carrier)
    noise = _noise(proposer, math.prod(batch), words, rng)
    overflows = Counter(setup.overflows)

    def rounded(row: str, name: str) -> Array:
        rule = setup.rules[row]
        columns = carrier.array(lines[name]).T.copy()
        values, overflows[row] = carrier.apply("convert", rule, [columns], noise[row] if rule.stochastic else None)
        return values

    states, overflows["Y"] = setup.constant("Y", carrier, "convert", carrier.array(lines["x"]))
    proposal_noise = Noise(*(noise[site] for site in Noise._fields))
    rows = proposer.rows(rounded("Phi", "normals"), rounded("U", "uniform"), proposal_noise)
    after = np.empty_like(states)
    events = Mover(proposer, setup.oracle.screen()).advance(states.copy(), rows, noise["Y"], after)
    overflows += rows.overflows
    setup.check_overflows(overflows)

    def shaped(row: str, values: Array) -> Array:
        values = as_values(values, setup.rules[row].format)
        return values.reshape(batch if row in ("U", "R") else (*batch, setup.n))

    return Step(
        x=shaped("Y", states),
        **{row: shaped(row, getattr(rows, row).T) for row in rows.ARRAYS},
        Y=shaped("Y", after),
        void=rows.void.reshape(batch),
        accepted=(events != 0).reshape(batch),
        overflows=overflows.total(),
    )
