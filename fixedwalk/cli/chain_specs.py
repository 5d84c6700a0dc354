"""What ``--chain`` names: a user's own chain, or a shipped one with a standard target."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.jax.api import from_numpyro
from fixedwalk.library import chains as library
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.importing import load_object

__all__ = ["chain_from"]

_IN_BODIES = {"hit-and-run": library.hit_and_run, "coordinate-hit-and-run": library.coordinate_hit_and_run}
_ON_NORMALS = ("random-walk-metropolis", "mala", "unadjusted-langevin")
_MOST_DIMENSIONS = 10**6


def _log_density(x: Any) -> Any:
    return -0.5 * np.vecdot(x, x)


def _on_normals(name: str, n: int) -> Chain:
    """Sample n standard normals, with the usual scaling of the step size with n."""
    if name == "random-walk-metropolis":
        return library.random_walk_metropolis(_log_density, np.zeros(n), scale=2.38 / math.sqrt(n))
    if name == "mala":
        return library.mala(_log_density, np.negative, np.zeros(n), step_size=1.65**2 / 2 / n ** (1 / 3))
    return library.unadjusted_langevin(np.negative, np.zeros(n), step_size=0.1)


def _dimension(spec: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= _MOST_DIMENSIONS:
        raise InputError(f"--chain {shown(spec)} has no dimension; give a whole number from 1 to {_MOST_DIMENSIONS:,}.")
    return int(text)


def _loaded(spec: str) -> Chain:
    found = load_object(spec)
    if type(found).__module__ == "numpyro.infer.mcmc":
        return from_numpyro(found)
    if not isinstance(found, Chain):
        raise InputError(f"{spec} is no Chain; name an object made like fw.Chain(step, start=np.zeros(8)).")
    return found


def chain_from(spec: str, start: Any) -> Chain:
    """Return the chain that a spec names, at `start` unless that is None."""
    name, _, target = spec.partition(":")
    name = name.replace("_", "-")
    if name in _IN_BODIES:
        from fixedwalk.ballwalk.bodies.files import read_body

        return _IN_BODIES[name](read_body(target or "cube:16"), start=start or "center")
    # A user's module may share a shipped chain's name.
    if name in _ON_NORMALS and not target.isidentifier():
        chain = _on_normals(name, _dimension(spec, target or "16"))
    elif not target and spec.endswith(".py"):
        raise InputError(f"--chain {spec} names a file but no chain in it; write it like {spec}:chain.")
    elif not target:
        shipped = ", ".join([*_ON_NORMALS, *_IN_BODIES])
        raise InputError(f"--chain {shown(spec)} is unknown; write FILE.py:NAME, or choose from {shipped}.")
    else:
        chain = _loaded(spec)
    return chain if start is None else chain.started_at(start)
