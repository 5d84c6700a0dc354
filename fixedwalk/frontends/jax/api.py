"""Chains from samplers that are written in JAX. It is imported only when one of these is called."""

from __future__ import annotations

import importlib.util
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.tracing.source_lines import line_of
from fixedwalk.support.checks import check_count, seed_from, shown
from fixedwalk.support.errors import InputError

__all__ = ["from_jax", "from_numpyro", "from_pymc"]


def _require(package: str, extra: str = "jax") -> None:
    if importlib.util.find_spec(package) is None:
        raise InputError(f"{package} is not installed; run pip install 'fixedwalk[{extra}]'.")


def _usual_position(state: Any) -> Any:
    import jax

    def unless_key(leaf: Any) -> Any:
        return None if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf

    return jax.tree.map(unless_key, getattr(state, "position", state))


def from_jax(
    step: Callable[[Any, Any], Any],
    state: Any,
    *,
    position: Callable[[Any], Any] | str | None = None,
    refresh: Callable[[Any], Any] | None = None,
    name: str | None = None,
) -> Chain:
    """Make a `Chain` of a step that is written in JAX, such as a BlackJAX kernel's.

    A machine's format takes the place of the state's floating type, and any other type that the code names is kept.
    Samplers, sums, subnormals and products of matrices are JAX's own, unless the machine gives others. Integers are
    exact. A simulation of what cannot be simulated raises `InputError` with its line, or `StepError` when a branch
    reaches it.

    Parameters
    ----------
    step
        ``step(key, state)`` returns the next state, or that and any information.
    state
        The state at which every chain starts: any pytree of arrays.
    position
        What a draw reports: a function of the state, or the name of its attribute or key. By default it is
        ``state.position``, or the whole state if it has none. The paths of its leaves name the coordinates.
    refresh
        ``refresh(state)`` computes again what a state has cached, such as the log density at its position. Each side
        runs it once at the start, so that the first proposal is not compared with a value from another arithmetic.
        By default it is taken from the step itself, and a step from which it cannot be taken is refused.
    name
        For reports. By default the step's own, or a BlackJAX kernel's.

    Examples
    --------
    .. code-block:: python

        kernel = blackjax.nuts(log_density, step_size=0.3, inverse_mass_matrix=jnp.ones(10))
        chain = fw.from_jax(kernel.step, kernel.init(jnp.zeros(10)))
    """
    _require("jax")
    import jax

    from fixedwalk.frontends.jax.blackjax_kernels import own_name
    from fixedwalk.frontends.jax.sources import chain_of

    if not callable(step) and callable(getattr(step, "step", None)):
        raise InputError("step= is a whole kernel; give its step, as in from_jax(kernel.step, kernel.init(position)).")
    if not callable(step):
        raise InputError(f"step={shown(step)} is no function; give one like step(key, state), such as kernel.step.")
    if isinstance(position, str):
        position = operator.itemgetter(position) if isinstance(state, Mapping) else operator.attrgetter(position)
    for option, function in (("position", position), ("refresh", refresh)):
        if function is not None and not callable(function):
            raise InputError(f"{option}={shown(function)} is no function; give one like {option}(state).")
    step = inspect.unwrap(step, stop=lambda function: not isinstance(function, jax.stages.Wrapped))
    name = own_name(step) if name is None else name
    return chain_of(step, state, position or _usual_position, refresh, name=name, line=line_of(step))


def from_numpyro(mcmc: Any, /, *args: Any, **kwargs: Any) -> Chain:
    """Make a `Chain` of a NumPyro sampler, as `from_jax` does of a step.

    After a run, chains start at the last state of its first chain, and keep its step size and mass matrix. Before one,
    they start where NumPyro does, and their first ``num_warmup`` steps adapt. Draws are the model's own variables in
    their constrained space, deterministic ones included. The state of AIES or ESS is the whole ensemble.

    Parameters
    ----------
    mcmc
        A ``numpyro.infer.MCMC``.
    args, kwargs
        The model's arguments. After a run they may be left out.

    Examples
    --------
    .. code-block:: python

        mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=1)
        mcmc.run(jax.random.key(0), sigma, y)
        chain = fw.from_numpyro(mcmc, sigma, y)
    """
    _require("numpyro")
    from fixedwalk.frontends.jax.numpyro_models import chain_of_run

    return chain_of_run(mcmc, args, kwargs)


def from_pymc(model: Any, *, tune: int = 1000, rng: Any = 0) -> Chain:
    """Make a `Chain` of BlackJAX's NUTS on a PyMC model, after `tune` steps of tuning in the model's floating type.

    Draws are the model's own variables, deterministic ones included. `blame` names a variable for the terms of its
    density.

    Examples
    --------
    .. code-block:: python

        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=y)
        print(fw.bias(fw.from_pymc(model), fw.Machine(format="float32")))
    """
    for package in ("pymc", "blackjax"):
        _require(package, "pymc")
    from fixedwalk.frontends.jax.pymc_models import chain_of_model

    return chain_of_model(model, check_count("tune", tune, least=20), seed_from(rng))
