"""A NumPyro run as a step, a state and the model's own variables."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from numpyro.infer import MCMC
from numpyro.infer.mcmc import MCMCKernel
from numpyro.primitives import Messenger

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.jax.lines import scope_for
from fixedwalk.frontends.jax.mistakes import explained
from fixedwalk.frontends.jax.sources import chain_of
from fixedwalk.frontends.tracing.source_lines import line_of
from fixedwalk.ir.instructions import Line
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["chain_of_run"]


class _SitesByLine(Messenger):  # type: ignore[misc]
    """NumPyro takes the densities after the model has returned. This lets each count for the line of its site."""

    def postprocess_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and (scope := scope_for(sys._getframe())) is not None:
            law = message["fn"]
            message["fn"] = copy.copy(law)
            message["fn"].log_prob = jax.named_scope(scope)(law.log_prob)


def _same(given: Any, used: Any) -> bool:
    (ours, structure), (theirs, other) = jax.tree.flatten(given), jax.tree.flatten(used)
    return structure == other and all(
        a is b or _equal(np.asarray(a), np.asarray(b)) for a, b in zip(ours, theirs, strict=True)
    )


def _equal(a: Any, b: Any) -> bool:
    if a.dtype.kind == b.dtype.kind == "f":
        return np.array_equal(a.astype(np.float32), b.astype(np.float32), equal_nan=True)
    return np.array_equal(a, b)


def _field(path: Any) -> str | None:
    return getattr(path[-1], "name", None) if path else None


def _check_run(mcmc: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    if not isinstance(mcmc, MCMC):
        given = type(mcmc).__name__ if isinstance(mcmc, MCMCKernel) else getattr(mcmc, "__name__", shown(mcmc))
        raise InputError(f"mcmc={given} is no numpyro.infer.MCMC; give one like MCMC(NUTS(model), ...).")
    repeated = mcmc.last_state is not None and (args or kwargs)
    if repeated and not _same((tuple(args), dict(kwargs)), (tuple(mcmc._args), dict(mcmc._kwargs))):
        raise InputError("the model's arguments are not those of the MCMC's last run; give those, or run it on these.")


def _before_warmup(mcmc: Any, args: Sequence[Any], kwargs: Mapping[str, Any], line: Line) -> tuple[Any, Any]:
    """Return a sampler of its own, and the state in which NumPyro begins."""
    sampler, key = copy.deepcopy(mcmc.sampler), jax.random.key(0)
    keys = jax.random.split(key, mcmc.num_chains) if sampler.is_ensemble_kernel else key
    with explained(line, "give the model's arguments, or run the MCMC first"):
        return sampler, sampler.init(keys, mcmc.num_warmup, None, args, kwargs)


def _for_one_chain(mcmc: Any, line: Line) -> tuple[Any, Any]:
    """Return a sampler whose step takes one chain, and the last state of the run's first chain."""
    # A later run changes the MCMC's own sampler, and copy.copy would drop its functions.
    sampler = object.__new__(type(mcmc.sampler))
    vars(sampler).update(vars(mcmc.sampler))
    last = mcmc.last_state
    if sampler.is_ensemble_kernel:
        return sampler, last
    if mcmc.num_chains > 1:
        last = jax.tree.map(lambda leaf: leaf[0], last)
    mapped_over_chains = mcmc.num_chains > 1 and mcmc.chain_method == "vectorized"
    lost_in_pickle = getattr(sampler, "_sample_fn", True) is None
    if mapped_over_chains or lost_in_pickle:
        sampler = copy.deepcopy(sampler)
        position = getattr(last, sampler.sample_field)
        with explained(line, "the sampler must start for one chain"):
            sampler.init(jax.random.key(0), mcmc.num_warmup, position, mcmc._args, mcmc._kwargs)
    return sampler, last


def chain_of_run(mcmc: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Chain:
    """Go on from the last state of a run's first chain, with its adaptation over; or start a new run."""
    _check_run(mcmc, args, kwargs)
    adapts = mcmc.last_state is None
    if not adapts:
        args, kwargs = mcmc._args, mcmc._kwargs
    given_sampler = mcmc.sampler
    model = getattr(given_sampler, "model", None) or getattr(given_sampler, "_potential_fn", None)
    model = model or type(given_sampler).sample
    line = line_of(model)
    sampler, last = _before_warmup(mcmc, args, kwargs, line) if adapts else _for_one_chain(mcmc, line)

    # After a run, the count of steps stays past the warm-up. Each step brings its own keys.
    fixed = ("rng_key",) if adapts else ("i", "rng_key")
    with_paths, structure = jax.tree.flatten_with_path(last)
    fields = [_field(path) for path, _ in with_paths]
    held = {k: leaf for k, (_, leaf) in enumerate(with_paths) if fields[k] in fixed}
    state = structure.unflatten([0 if k in held else leaf for k, (_, leaf) in enumerate(with_paths)])

    def step(key: Any, state: Any) -> Any:
        given = jax.tree.leaves(state)
        own = {k: jax.random.fold_in(key, k) if fields[k] == "rng_key" else leaf for k, leaf in held.items()}
        with _SitesByLine():
            after = sampler.sample(structure.unflatten([own.get(k, x) for k, x in enumerate(given)]), args, kwargs)
        return structure.unflatten([given[k] if k in held else x for k, x in enumerate(jax.tree.leaves(after))])

    def variables(state: Any) -> Any:
        constrained = mcmc.postprocess_fn or sampler.postprocess_fn(args, kwargs)
        return (jax.vmap(constrained) if sampler.is_ensemble_kernel else constrained)(
            getattr(state, sampler.sample_field)
        )

    name = getattr(model, "__name__", type(sampler).__name__)
    chain = chain_of(step, state, variables, None, name=name, line=line)
    vars(chain).update(adapting_steps=mcmc.num_warmup if adapts else 0)
    return chain
