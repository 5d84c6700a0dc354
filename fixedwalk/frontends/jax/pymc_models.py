"""A PyMC model as a tuned NUTS step, a state and the model's own variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import pymc

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.jax.lines import scope_of
from fixedwalk.frontends.jax.sources import chain_of
from fixedwalk.ir.instructions import Line
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["chain_of_model"]


def _in_jax(model: Any, outputs: Sequence[Any]) -> Callable[[dict[str, Any]], Any]:
    """Return some of a model's expressions as a function of its unconstrained variables, by name."""
    from pymc.sampling.jax import get_jaxified_graph

    try:
        function = get_jaxified_graph(model.value_vars, list(outputs))
    except NotImplementedError as error:
        raise InputError(f"PyMC cannot write this model in JAX: {error}") from error
    names = [variable.name for variable in model.value_vars]
    return lambda position: function(*(position[name] for name in names))


def _log_density(model: Any) -> Callable[[dict[str, Any]], Any]:
    """Each variable's term counts for a line that has the variable's name."""
    variables = [*model.basic_RVs, *model.potentials]
    terms = [jax.named_scope(scope_of(Line(x.name, 0)))(_in_jax(model, [model.logp([x])])) for x in variables]
    return lambda position: sum(term(position)[0] for term in terms)


def chain_of_model(model: Any, tune: int, seed: int) -> Chain:
    """Tune NUTS as PyMC does for BlackJAX, in the model's own floating type."""
    if not isinstance(model, pymc.Model):
        raise InputError(f"model={shown(model)} is no pymc.Model; give the one from `with pm.Model() as model`.")
    if not model.value_vars or model.discrete_value_vars:
        found = f"{model.discrete_value_vars[0].name} is discrete" if model.value_vars else "the model has none"
        raise InputError(f"NUTS needs continuous free variables, and {found}; give from_jax a step of your own.")
    # PyTensor sets JAX's default type for the whole process when it first loads it.
    had_x64 = jax.config.jax_enable_x64
    import pymc.sampling.jax as _

    jax.config.update("jax_enable_x64", had_x64)

    with jax.enable_x64(any(variable.dtype == "float64" for variable in model.value_vars)):
        log_density = _log_density(model)
        reported = [x for x in model.unobserved_value_vars if not x.name.endswith("__")]
        names, values = [x.name for x in reported], _in_jax(model, reported)
        start = {name: jnp.asarray(value) for name, value in model.initial_point(seed).items()}
        if not jnp.isfinite(log_density(start)):
            raise InputError("the model's density is not finite at its initial point; run model.debug() to see why.")
        adaptation = blackjax.window_adaptation(blackjax.nuts, log_density, target_acceptance_rate=0.8)
        (state, settings), _ = adaptation.run(jax.random.key(seed % 2**31), start, num_steps=tune)

        def variables(state: Any) -> dict[str, Any]:
            return dict(zip(names, values(state.position), strict=True))

        kernel, name = blackjax.nuts(log_density, **settings), model.name or "NUTS of a PyMC model"
        return chain_of(kernel.step, state, variables, lambda x: kernel.init(x.position), name=name, line=Line(name, 0))
