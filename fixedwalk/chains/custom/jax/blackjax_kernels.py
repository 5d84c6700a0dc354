"""What a BlackJAX kernel's ``step`` holds in its closure: the algorithm, and the density that its state has cached."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax

__all__ = ["own_name", "refresh_of"]


def _closure(step: Any) -> Mapping[str, Any]:
    theirs = inspect.isfunction(step) and (step.__module__ or "").startswith("blackjax.")
    return inspect.getclosurevars(step).nonlocals if theirs else {}


def own_name(step: Any) -> str:
    """Return the name of a BlackJAX step's algorithm, such as ``nuts``, and otherwise the step's own."""
    if "kernel" in (closure := _closure(step)):
        return str(closure["kernel"].__module__).rpartition(".")[2]
    return str(getattr(step, "__name__", type(step).__name__))


def refresh_of(step: Any, state: Any) -> Callable[[Any], Any] | None:
    """Return the function that computes a BlackJAX state's density and gradient again, or None for any other step."""
    log_density, fields = _closure(step).get("logdensity_fn"), getattr(state, "_fields", ())
    if log_density is None or not {"position", "logdensity"} <= set(fields):
        return None

    def refresh(state: Any) -> Any:
        if "logdensity_grad" not in fields:
            return state._replace(logdensity=log_density(state.position))
        value, gradient = jax.value_and_grad(log_density)(state.position)
        return state._replace(logdensity=value, logdensity_grad=gradient)

    return refresh
