"""Chains from steps that are written in PyTorch. It is imported only when one is made."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any, NoReturn

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.native import NativeStep
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["from_torch"]


class TorchChain(Chain):
    """Its `start` is the user's state."""

    library = "PyTorch"

    def __init__(self, step: Callable[[Any], Any], state: Any, name: str) -> None:
        vars(self).update(step=step, start=state, name=name, typed=True)

    def front_end(self) -> NoReturn:
        raise InputError("a PyTorch step is not simulated; give Native() in the place of a Machine.")

    def native_step(self, format: str | None, device: Any) -> NativeStep:
        from fixedwalk.frontends.torch.native import TorchStep

        return TorchStep(vars(self)["step"], self.start, format, device)

    def started_at(self, start: Any) -> NoReturn:
        raise InputError(Option("start"), f" does not suit {self.name}; give it another state in Python.")


def from_torch(step: Callable[[Any], Any], state: Any, *, name: str | None = None) -> Chain:
    """Make a `Chain` of a step that is written in PyTorch, for `Native` runs. It may use autograd and autocast.

    Parameters
    ----------
    step
        ``step(state)`` returns one chain's next state, and draws from PyTorch's default generator. If Python reads a
        tensor's value, as ``if`` does, the chains run one by one, which is slow. ``torch.where`` keeps them together.
    state
        The state at which every chain starts: a tensor, or a pytree of them. All of it is reported.

    Examples
    --------
    .. code-block:: python

        chain = fw.from_torch(lambda x: 0.9 * x + torch.randn_like(x), torch.zeros(4, dtype=torch.bfloat16))
        print(fw.bias(chain, fw.Native()))
    """
    if importlib.util.find_spec("torch") is None:
        raise InputError("torch is not installed; run pip install 'fixedwalk[torch]'.")
    import torch

    from fixedwalk.frontends.torch.internals import pytree

    if not callable(step):
        raise InputError(f"step={shown(step)} is no function; give one like step(state).")
    try:
        state = pytree.tree_map(lambda leaf: torch.as_tensor(leaf).detach().clone(), state)
        finite = [bool(leaf.numel() and leaf.isfinite().all()) for leaf in pytree.tree_leaves(state)]
    except (TypeError, RuntimeError, ValueError):
        finite = []
    if not (finite and all(finite)):
        raise InputError(f"state={shown(state)} is not allowed; give a tensor of finite numbers, or a pytree of them.")
    chain = TorchChain(step, state, name or getattr(step, "__name__", None) or type(step).__name__)
    chain.native_step(None, None)
    return chain
