"""A NumPy step as a `NativeStep`. It is only called, so it may do anything, such as call C."""

from __future__ import annotations

import platform
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.backends.stepper import Floats
from fixedwalk.frontends.native import NativeStep, Variant, packed
from fixedwalk.frontends.numpy.mistakes import UsersFunction, result_words
from fixedwalk.frontends.tracing.source_lines import line_of
from fixedwalk.ir.rounded_data import RoundedData
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError
from fixedwalk.support.tracing_lock import TRACING

if TYPE_CHECKING:
    from fixedwalk.frontends.chain import Chain

__all__ = ["PlainStep"]

#: In units of `Side.cost`, the work of a call from Python, and that of a coordinate in it.
_CALL_WORK, _COORDINATE_WORK = 4000, 8
_CALL_NUMBERS, _MOST_CHAINS = 2**18, 1024


class PlainStep(NativeStep):
    """Calls are made one at a time, so the step need not be safe in threads."""

    no_twin = "a NumPy step is only called"

    def __init__(self, chain: Chain, format: str | None, device: Any) -> None:
        if device not in (None, "cpu"):
            raise InputError(Option("device", device), " is not allowed; a NumPy step runs on the cpu.")
        if format not in (None, "float16", "float32", "float64"):
            raise InputError(Option("format", format), " is no type of NumPy's; simulate it with a Machine.")
        self.arguments = chain, format, device
        self._chain, self._format = chain, format
        self.line, self.names = line_of(chain.step), chain.names
        self.start = approximate(chain.point)
        self.coordinate_names = chain.coordinate_names()
        self.reported = chain.output is None
        self.rounded_data, self.draw_bits = RoundedData(), {}

        # The step is given the type that it returns, as it is in a plain loop.
        self._dtype: Any = np.dtype(format or (float if chain.start.dtype == object else chain.start.dtype))
        self._dtype = self._stepped(self._typed(np.tile(self.start, (2, 1))), np.random.default_rng(0)).dtype
        self.whole = self._dtype.kind != "f"
        self.precision = 53 if self.whole else np.finfo(self._dtype).nmant + 1
        self.facts = {"library": f"NumPy {np.__version__}", "device": platform.machine(), "type": self._dtype.name}

        chains = int(np.clip(_CALL_NUMBERS // 16 // chain.dimension, 16, _MOST_CHAINS)) if chain.batched else 4
        self.batch = chains, max(_CALL_NUMBERS // chains // chain.dimension, 1)
        self.cost = _COORDINATE_WORK * chain.dimension + _CALL_WORK / (chains if chain.batched else 1)

    def _typed(self, states: Floats) -> NDArray[Any]:
        return states.reshape(-1, *self._chain.start.shape).astype(self._dtype)

    def _stepped(self, states: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        chain = self._chain
        function = UsersFunction(chain.step, chain.start, chain.batched)
        try:
            with TRACING, np.errstate(all="ignore"):
                if chain.batched:
                    result = chain.step(states, rng)
                else:
                    result = [np.array(chain.step(state, rng)) for state in states]
                after = np.asarray(result, self._format)
        except Exception as error:
            raise function.error_for(error) from error
        if after.shape != states.shape or after.dtype.kind not in "biuf":
            raise function.error_for_result(result_words(result))
        return after

    def advance(self, variant: Variant, seed: int, chains: range, steps: range, states: Floats) -> Floats:
        rng = np.random.default_rng([seed, chains.start, steps.start])
        path = np.empty((len(chains), len(steps), len(self.start)))
        with np.errstate(all="ignore"):
            typed = self._typed(states)
        for place in range(len(steps)):
            typed = self._stepped(typed, rng)
            path[:, place] = packed([typed], 1)
        return path

    def to_user(self, states: Floats) -> NDArray[Any]:
        shaped = states.reshape(*states.shape[:-1], *(self._chain.start.shape or (1,)))
        return self._chain.reported(shaped.astype(self._dtype) if self.whole else shaped)
