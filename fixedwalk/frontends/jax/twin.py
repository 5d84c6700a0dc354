"""Running a jaxpr with its floating types widened: everywhere for the twin, or in chosen parts for `blame`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fixedwalk.frontends.jax.constants import Constants
from fixedwalk.frontends.jax.evaluation import Evaluation, Forcing, units_of
from fixedwalk.frontends.jax.float_types import format_of, is_floating
from fixedwalk.frontends.jax.internals import reads_own_bits
from fixedwalk.frontends.native import NoTwinError
from fixedwalk.ir.instructions import Line
from fixedwalk.ir.type_limits import TypeLimit

__all__ = ["Widened", "widened_type"]

#: These pass numbers on as they are, in whatever type they come.
_MOVES = (
    *("broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice", "gather", "pad", "reshape"),
    *("rev", "scatter", "select_n", "slice", "split", "squeeze", "stack", "transpose", "neg", "abs", "max", "min"),
)
#: A key with these bits flipped gives the further bits of the twin's uniform numbers.
_OTHER_KEY = np.uint32(0x9E3779B9)


def widened_type(dtype: Any, width: str | None) -> Any:
    """Return a real or complex type with at least the precision of `width`. Any other stays as it is."""
    if width is None:
        return dtype
    if jax.dtypes.issubdtype(dtype, np.complexfloating):
        return np.promote_types(dtype, width)
    return np.dtype(width) if is_floating(dtype) and dtype != np.float64 else dtype


def _as(value: Any, dtype: Any) -> Any:
    return value if value.dtype == dtype else jax.lax.convert_element_type(value, dtype)


class Widened(Evaluation):
    """Holds every number in the type `width`.

    Parameters
    ----------
    is_wide
        Tells, as a value of the run, whether a part is widened. The others round as they are written. Without it
        all are widened.
    """

    def __init__(
        self, line: Line, forcing: Forcing, width: str, constants: Constants, is_wide: Callable[[Any], Any] | None
    ) -> None:
        super().__init__(line, forcing)
        self._as_written = Evaluation(line, forcing)
        self.width: str = width
        self._constants = constants
        self._is_wide = is_wide

    def widened(self, value: Any) -> Any:
        """Return a value in the wide type."""
        return _as(value, widened_type(value.dtype, self.width))

    def stored(self, value: Any, dtype: Any) -> Any:
        return value if self._is_wide is None else self._either("state", value, _as(value, dtype))

    def _either(self, part: Line | str, wide: Any, narrow: Any) -> Any:
        if wide.dtype == narrow.dtype and not is_floating(wide.dtype):
            return wide
        assert self._is_wide is not None
        rounded = self.widened(narrow)
        if is_floating(narrow.dtype):
            # XLA may skip a cast that the next one undoes.
            format = format_of(narrow.dtype)
            rounded = jax.lax.reduce_precision(rounded, 11, format.fraction_bits)
        return jnp.where(self._is_wide(part), wide, rounded)

    def constant(self, atom: Any, given: Any) -> Any:
        dtype = atom.aval.dtype
        if not is_floating(dtype):
            return self.widened(jnp.asarray(given, dtype)) if np.iscomplexobj(given) else given
        value = self._constants.value(atom, given)
        if isinstance(value, TypeLimit):
            value = value.entries_in(format_of(self.width)).reshape(())
        return jnp.asarray(value.astype(widened_type(dtype, self.width)))

    def _inner(self) -> Widened:
        """Return an evaluation that widens all of a small jaxpr, which has no draws of its own to force."""
        return Widened(self._place.line, Forcing({}, None), self.width, self._constants, None)

    def _setting(self, setting: Any) -> Any:
        """Widen a type, or a jaxpr such as that of a scatter's sum."""
        if isinstance(setting, np.dtype):
            return widened_type(setting, self.width)
        if type(setting) is tuple and any(hasattr(x, "eqns") for x in setting):
            return tuple(map(self._setting, setting))
        if not hasattr(setting, "eqns"):
            return setting
        kinds = [x.aval for x in getattr(setting, "jaxpr", setting).invars]
        shapes = [jax.ShapeDtypeStruct(kind.shape, widened_type(kind.dtype, self.width)) for kind in kinds]
        closed = jax.make_jaxpr(functools.partial(self._inner().run, setting))(shapes)
        return closed if hasattr(setting, "consts") else closed.jaxpr

    def _narrow(self, equation: Any, operands: Sequence[Any]) -> list[Any]:
        return [_as(jnp.asarray(x), atom.aval.dtype) for x, atom in zip(operands, equation.invars, strict=True)]

    def primitive(self, equation: Any, operands: Sequence[Any]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params
        types = [x.aval.dtype for x in (*equation.invars, *equation.outvars) if hasattr(x.aval, "dtype")]
        has_reals = any(jax.dtypes.issubdtype(dtype, np.inexact) for dtype in types)
        if not has_reals or name in ("debug_callback", "debug_print"):
            return super().primitive(equation, operands)
        if name == "bitcast_convert_type" and (self._hooks or reads_own_bits(equation)):
            return [self.widened(x) for x in super().primitive(equation, self._narrow(equation, operands))]
        if name in ("bitcast_convert_type", "ffi_call", "pallas_call", "shard_map") or "callback" in name:
            raise NoTwinError(f"{name}, at {self._place.line}, fixes the type of its numbers")

        settings = {key: self._setting(setting) for key, setting in params.items()}
        if name in ("dot_general", "conv_general_dilated"):
            settings["precision"] = (jax.lax.Precision.HIGHEST,) * 2
        take = functools.partial(super().primitive, equation.replace(params=settings))
        if name == "conv_general_dilated" and jax.default_backend() == "cpu":
            # XLA would make the chains' convolutions in float64 one dense one, of all chains with all.
            take = jax.custom_batching.sequential_vmap(take)
        wide = operands if name == "reduce_precision" else take(operands)
        if self._is_wide is None or name in _MOVES:
            return wide
        narrow = super().primitive(equation, self._narrow(equation, operands))
        return [self._either(self._place.line, *results) for results in zip(wide, narrow, strict=True)]

    def draw(self, law: str, equation: Any, operands: Sequence[Any]) -> Sequence[Any]:
        """A uniform number u of k bits becomes u + v/2^k, for another one v, and a normal the quantile of that."""
        jaxpr = equation.params["jaxpr"]
        uniform, units = units_of(jaxpr)
        if units is None:
            raise NoTwinError("only JAX's usual uniforms can be widened; leave jax_legacy_random_uniform on")
        forced, found = self.forced(law, units), {}

        def coarse(drawn: Any) -> Any:
            found["units"] = drawn
            return self.on_grid(forced, drawn)

        narrow = self._as_written.hooked({units: coarse}, jaxpr, self._narrow(equation, operands))
        keys = operands[0]
        other_keys = jax.random.wrap_key_data(jax.random.key_data(keys) ^ _OTHER_KEY, impl=jax.random.key_impl(keys))
        (bits,) = (x for x in uniform.eqns if x.primitive.name == "random_bits")
        (further,) = self._as_written.primitive(bits.replace(params={**bits.params, "bit_width": 32}), [other_keys])
        cell = 2.0 ** -jnp.finfo(units.aval.dtype).nmant
        fine = found["units"].astype(np.float64) + cell * 2.0**-32 * (
            further.astype(np.float64).reshape(units.aval.shape) + 0.5
        )
        fine = jnp.where(forced, self._tail + (self._tail < 0), fine)

        margin = float(jnp.finfo(self.width).epsneg)
        if law == "normal":
            signed = jnp.clip(2 * fine - 1, margin - 1, 1 - margin).astype(self.width)
            wide = math.sqrt(2) * jax.lax.erf_inv(signed).reshape(narrow[0].shape)
        else:
            values = _as(jnp.minimum(fine, 1 - margin), widened_type(units.aval.dtype, self.width))
            (wide,) = self._inner().hooked({units: lambda _: values}, jaxpr, operands)
        wide = _as(wide, widened_type(narrow[0].dtype, self.width))
        return [wide if self._is_wide is None else self._either(law, wide, narrow[0])]
