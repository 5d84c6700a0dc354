"""The ``rng`` that a user's step sees: the machine's two samplers, and fair whole numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import INTEGER, REAL, Traced, dtype_of, is_real, shape_of
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, compare, exactly, require
from fixedwalk.frontends.tracing.protocol import Function
from fixedwalk.frontends.tracing.python_numbers import as_python
from fixedwalk.frontends.tracing.tracer import current_tracer, refusal, unsupported

__all__ = ["LAWS", "OTHER_NAMES", "SimulatedGenerator", "affine", "draw_shape", "in_float64", "law"]

#: The other methods of NumPy's Generator, by name. Each takes the generator first.
LAWS: dict[str, Callable[..., Any]] = {}
#: The Generator's methods for those functions of np.random and random that have other names.
OTHER_NAMES = {
    "randn": "standard_normal",
    **dict.fromkeys(("rand", "random_sample", "ranf"), "random"),
    **dict.fromkeys(("randint", "randrange", "random_integers"), "integers"),
    **dict.fromkeys(("gauss", "normalvariate"), "normal"),
}

#: Fair bits are reduced modulo the number of values, which favours some by at most this many parts in 2**64.
_MOST_VALUES = 2**32


def law(method: Function) -> Function:
    """Enter a function among the `LAWS`, under its own name."""
    LAWS[method.__name__] = method
    return method


def draw_shape(size: Any, *parameters: Any) -> tuple[int, ...]:
    """Return the shape of a draw, as NumPy settles it. A simulated size is a decision."""
    shape = np.broadcast_shapes(*map(shape_of, parameters))
    if size is None:
        return shape
    wanted = tuple(map(operator.index, size if type(size) in (tuple, list) or np.ndim(size) else (size,)))
    if min(wanted, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    if np.broadcast_shapes(shape, wanted) != wanted:
        raise ValueError(f"size {wanted} does not fit parameters of shape {shape}")
    return wanted


def in_float64(given: Any) -> Any:
    """Return a parameter as NumPy's laws take it: in float64, if it is real."""
    given = as_array(given)
    return cast(given, REAL) if dtype_of(given).char in "ef" else given


def _is(value: Any, number: float) -> bool:
    return type(value) in (int, float, np.float64) and value == number


def affine(shift: Any, scale: Any, values: Any) -> Any:
    """Return ``shift + scale * values``, leaving out a plain shift of 0 and a plain scale of 1."""
    scaled = values if _is(scale, 1) else values * scale
    return scaled if _is(shift, 0) else scaled + shift


def _drawn(sampler: str, size: Any, dtype: Any, out: Any) -> Any:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"Unsupported dtype {np.dtype(dtype)!r} for a draw")
    with current_tracer().computing_in(np.dtype(dtype)):
        values = Traced(current_tracer().builder.draw(sampler, draw_shape(size) if out is None else out.shape))
    if out is None:
        return as_python(values)
    out[...] = values
    return out


class SimulatedGenerator:
    """Stands in for NumPy's Generator."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Let ``isinstance`` answer as it would on plain NumPy."""
        return np.random.Generator

    def _draw_from(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        with current_tracer().computing_in(REAL):
            drawn = LAWS[name](self, *args, **kwargs)
        # A single draw is Python's own number, unless it is an entry of an array.
        return drawn if name == "choice" and not (args and isinstance(args[0], int)) else as_python(drawn)

    def __getattr__(self, name: str) -> Any:
        if name in LAWS:
            return functools.partial(self._draw_from, name)
        if not hasattr(np.random.Generator, name) or name.startswith("_"):
            raise AttributeError(f"a NumPy Generator has no attribute {name!r}")
        raise unsupported(f"rng.{name}")

    def standard_normal(self, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
        """Draw from the normal sampler."""
        return _drawn("normal", size, dtype, out)

    def random(self, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
        """Draw from the uniform sampler."""
        return _drawn("uniform", size, dtype, out)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Return ``loc + scale * z``, rounding both operations."""
        loc, scale = in_float64(loc), in_float64(scale)
        negative = (
            compare("less", exactly(scale), exactly(0.0))
            if depends_on_run(scale)
            else np.signbit(scale) & (scale == scale)
        )
        require(~negative, "rng.normal has scale < 0; give a scale of at least 0.")
        return as_python(affine(loc, scale, self.standard_normal(draw_shape(size, loc, scale))))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Return ``low + (high - low) * u``, rounding each operation."""
        low, high = in_float64(low), in_float64(high)
        return as_python(affine(low, high - low, self.random(draw_shape(size, low, high))))

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        """Draw whole numbers from 64 fair bits each. Both sides get the same."""
        low, high = (0, as_array(low)) if high is None else (as_array(low), as_array(high))
        if is_real(low) or is_real(high):
            raise refusal("rng.integers has limits that are not integers; give whole numbers.")
        shape = draw_shape(size, low, high)
        least = cast(low, INTEGER)
        span = cast(high, INTEGER) - least + endpoint
        message = "rng.integers needs from 1 to 2**32 values to choose from; check low and high."
        require((span >= 1) & (span <= _MOST_VALUES), message)
        bits = Traced(current_tracer().builder.fair_bits(shape), np.dtype(np.uint64))
        picked = cast(bits % cast(span, np.uint64), INTEGER)
        return cast(picked if _is(low, 0) else picked + least, dtype)
