"""A JAX step as a `Chain`. This module does not import JAX, so a worker that has none can simulate a copy."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cloudpickle

from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.jax.step import LoweredStep
from fixedwalk.frontends.native import NativeStep
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.frontends.jax.sources import JaxSource

__all__ = ["JaxChain"]


class JaxChain(Chain):
    """It is lowered when a simulation needs that, and again whenever its code has changed, as with a global.

    A copy that has been pickled stays as it was lowered then.
    """

    library = "JAX"

    def __init__(self, source: JaxSource) -> None:
        vars(self).update(source=source, name=source.name, typed=True, _follows_code=True)

    @cached_property
    def source(self) -> JaxSource:
        """The user's functions, which a copy unpickles only for a native run."""
        source: JaxSource = cloudpickle.loads(vars(self)["_pickled_source"])
        return source

    def _follow_code(self) -> None:
        attributes = vars(self)
        if attributes["_follows_code"] or "_lowered" not in attributes:
            traces = self.source.traces()
            if traces.digest != attributes.get("_digest"):
                attributes.update(_lowered=self.source.lowered(traces), _digest=traces.digest)

    @cached_property
    def _lowered(self) -> Chain:
        self._follow_code()
        lowered: Chain = vars(self)["_lowered"]
        return lowered

    def __getstate__(self) -> dict[str, Any]:
        with contextlib.suppress(InputError):  # It can still be run natively.
            self._follow_code()
        state = {**vars(self), "_follows_code": False}
        if "source" in state:
            state["_pickled_source"] = cloudpickle.dumps(state.pop("source"))
        return state

    def __repr__(self) -> str:
        return f"<the JAX chain {self.name}>"

    @property
    def step(self) -> LoweredStep:
        assert isinstance(self._lowered.step, LoweredStep)
        return self._lowered.step

    @property
    def start(self) -> Any:
        return self._lowered.start

    @property
    def output(self) -> Any:
        return self._lowered.output

    @property
    def names(self) -> Any:
        return self._lowered.names

    def front_end(self) -> LoweredStep:
        self._follow_code()
        return self.step

    def native_step(self, format: str | None, device: Any) -> NativeStep:
        from fixedwalk.frontends.jax.native import JaxStep

        return JaxStep(self.source, format, device)

    def coordinate_names(self) -> Sequence[str]:
        return self.step.coordinate_names

    def started_at(self, start: Any) -> Chain:
        raise InputError(
            Option("start"), f" does not suit {self.name}, whose state is JAX's; give it another state in Python."
        )
