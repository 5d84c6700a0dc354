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
from fixedwalk.chains.ball.proposals import SITES, Proposer
from fixedwalk.chains.ball.rows import Noise
from fixedwalk.chains.ball.setup import Setup
from fixedwalk.chains.ball.uncoupled import Mover
from fixedwalk.chains.ball.walk import BallWalk
from fixedwalk.chains.machine import Machine, check_machine
from fixedwalk.chains.step_inputs import given_values, given_words, one_line_each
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
    setup, n = Setup(walk, check_machine(machine)), walk.dimension
    given = {
        "x": given_values("x", x),
        "normals": given_values("normals", normals),
        "uniform": given_values("uniform", uniform)[..., None],
    }
    for name in ("x", "normals"):
        if given[name].shape[-1:] != (n,):
            raise InputError(f"{name} has shape {given[name].shape}; its last axis must have {n} coordinates.")
    batch, lines = one_line_each(given)
    sizes = np.concatenate([np.abs(approximate(values)).ravel() for values in given.values()])
    if not np.isfinite(sizes).all() or (given["uniform"] < 0).any() or (given["uniform"] > 1).any():
        raise InputError("x, normals and uniform must be finite, and uniform between 0 and 1.")
    ordinary = ((sizes < 1e60) & ((sizes > 1e-60) | (sizes == 0))).all()
    floats = all(values.dtype == np.float64 for values in given.values())
    carrier = setup.precision.carrier if ordinary and floats else WideCarrier(setup.authority_bits)
    count, side = math.prod(batch), Proposer(setup, carrier)
    states, phi, u = map(carrier.array, lines.values())

    addresses = Addresses.of(seed_from(rng), np.arange(count), 0)
    noise = {site: side.words(site, addresses) for site in SITES}
    supplied = given_words(words, [f"words_{site}" for site in SITES])
    for site, fresh in noise.items():
        chosen = supplied.get(f"words_{site}")
        if chosen is not None and fresh is not NO_NOISE:
            if chosen.size != fresh.size:
                raise InputError(
                    f"words_{site} has {chosen.size:,} words; give {len(fresh)} for each of {count:,} steps."
                )
            fresh[...] = chosen.reshape(count, -1).T

    overflows = Counter(setup.overflows)
    states, overflows["Y"] = setup.constant("Y", carrier, "convert", states)
    inputs = []
    for row, values in (("Phi", phi), ("U", u)):
        rule = setup.rules[row]
        rounded, overflows[row] = carrier.apply(
            "convert", rule, [values.T.copy()], noise[row] if rule.stochastic else None
        )
        inputs.append(rounded)
    rows = side.rows(inputs[0], inputs[1], Noise(*(noise[site] for site in Noise._fields)))
    after = np.empty_like(states)
    events = Mover(side).advance(states.copy(), rows, noise["Y"], after)
    overflows += rows.overflows
    setup.check_overflows(overflows)

    def shaped(row: str, values: Array) -> Array:
        values = as_values(values, setup.rules[row].format)
        return values.reshape(batch if row in ("U", "R") else (*batch, n))

    phi, u, r, s, w = [shaped(row, getattr(rows, row).T) for row in rows.ARRAYS]
    flags = rows.void.reshape(batch), (events != 0).reshape(batch)
    return Step(shaped("Y", states), phi, u, r, s, w, shaped("Y", after), *flags, overflows.total())
