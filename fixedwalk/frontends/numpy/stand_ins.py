"""What a step finds in place of arrays, modules and functions that would take a simulated value out of the simulation.

Each behaves as the original does unless it is given a simulated value.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fixedwalk.frontends.numpy.generator import OTHER_NAMES, SimulatedGenerator
from fixedwalk.frontends.tracing.arrays import Data, as_data, assignable, replaced
from fixedwalk.frontends.tracing.data import either_way
from fixedwalk.frontends.tracing.dispatch import as_array, call, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast
from fixedwalk.frontends.tracing.formulas import limit
from fixedwalk.frontends.tracing.promotion import in_result_type
from fixedwalk.frontends.tracing.protocol import Simulated
from fixedwalk.frontends.tracing.python_numbers import as_python
from fixedwalk.frontends.tracing.rearrangements import joined
from fixedwalk.frontends.tracing.tracer import TRACER, refusal
from fixedwalk.support.errors import InputError

__all__ = ["BUILTINS", "BY_CLASS", "BY_NAME", "CACHED", "stand_in"]

#: What stands in for functions outside NumPy, by the module's first two names and their own: ``math.exp``.
BY_NAME: dict[str, Callable[..., Any]] = {}
#: What makes the stand-ins for objects, by the first two names of their class's module.
BY_CLASS: dict[str, Callable[[Any], Any]] = {}
#: The built-in names that have stand-ins.
BUILTINS = {"float": float, "type": type}
#: The class of what `functools.cache` and `functools.lru_cache` return.
CACHED: Any = type(functools.cache(abs))

#: These take sizes, which are decided.
_SIZED = frozenset[Any]((np.zeros, np.ones, np.empty, np.eye, np.identity, np.arange))
_CASTS = (float, np.float64, np.float32, np.float16, np.bool, *(np.dtype(code).type for code in "bBhHiIlL"))
_MODULES = ("numpy", "numpy.linalg", "numpy.random", "math", "random", "scipy")
_MODULES_OF_SCIPY = ("scipy.special", "scipy.linalg", "scipy.stats")


def _size(x: Any) -> Any:
    return x.__index__() if depends_on_run(x) and not x.ndim else x


class _NumpyFunction:
    """Sees lists of simulated values, and arguments on which NumPy does not dispatch."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._original, name)
        return _NumpyFunction(found) if name in ("reduce", "accumulate", "outer", "at") else found

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        original = self._original
        if TRACER.get() is None:
            return original(*args, **kwargs)
        return call(original, replaced(args, _size) if original in _SIZED else args, kwargs)


class _FloatInfo:
    """Stands in for ``np.finfo``. The limits of a type are those of the format that each side computes it in."""

    def __init__(self, dtype: Any) -> None:
        self._info = np.finfo(dtype.dtype if isinstance(dtype, Simulated) else dtype)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._info, name)
        return limit(value) if isinstance(value, np.floating) and TRACER.get() is not None else value


class _Joiner:
    """Stands in for ``np.r_`` or ``np.c_``."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, key: Any) -> Any:
        parts = key if type(key) is tuple else (key,)
        if not depends_on_run(parts):
            return assignable(self._original[key])
        settings = parts[:1] if isinstance(parts[0], str) else ()
        arrays = [np.r_[part] if type(part) is slice else as_array(part) for part in parts[len(settings) :]]
        return joined(lambda cells: self._original[(*settings, *cells)], arrays)


class _Cast(type):
    """The type of stand-ins for ``float`` and NumPy's scalar types, which also serve as dtypes."""

    original: Any

    def __call__(cls, *args: Any) -> Any:
        if cls.original is not float:
            return _NumpyFunction(np.array)(*(args or [0]), cls.original)[()]
        return as_python(cast(as_array(args[0]).item(), float)) if depends_on_run(args) else float(*args)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.original)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)

    def __eq__(cls, other: object) -> bool:
        return bool(other is cls or other == cls.original)

    def __hash__(cls) -> int:
        return hash(cls.original)


@functools.cache
def _for_cast(original: type) -> _Cast:
    return _Cast(original.__name__, (), {"original": original, "dtype": np.dtype(original)})


class _TypeOf(type):
    """The type of the stand-in for ``type``, which answers as on plain NumPy and agrees with the other stand-ins."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1:
            return type(*args, **kwargs)
        (value,) = args
        kind = value.__class__ if isinstance(value, Simulated | SimulatedGenerator) else type(value)
        return stand_in({Data: np.ndarray, _Cast: type, _TypeOf: type}.get(kind, kind))

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, type)


_TYPE = _TypeOf("type", (), {})


class _Iterator:
    """Stands in for a generator or another of Python's iterators, whose position is memory."""

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self, *sent: Any) -> Any:
        raise refusal(
            "the step advances an iterator from outside it, but a step has no memory; keep the position in the state."
        )

    send = __next__


def _for_cached(original: Any) -> Callable[..., Any]:
    """Keep simulated values out of a cache. Plain arguments are served by it, as they are outside a step."""

    @functools.wraps(original)
    def cached(*args: Any, **kwargs: Any) -> Any:
        if depends_on_run((*args, *kwargs.values())):
            return original.__wrapped__(*args, **kwargs)
        token = TRACER.set(None)
        try:
            return stand_in(original(*args, **kwargs))
        finally:
            TRACER.reset(token)

    vars(cached).update(cache_info=original.cache_info, cache_clear=original.cache_clear)
    return cached


class _Module(ModuleType):
    def __init__(self, original: ModuleType) -> None:
        super().__init__(original.__name__)
        self._original = original

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := stand_in(getattr(self._original, name)))
        return found


def _if_simulated(original: Callable[..., Any], formula: Callable[..., Any] | None) -> Callable[..., Any]:
    simulate = formula and functools.partial(in_result_type, original, formula)
    return functools.wraps(original)(functools.partial(either_way, original, simulate))


def _foreign_randomness(name: str) -> InputError:
    """Return the refusal of a function of np.random or random."""
    method = OTHER_NAMES.get(name, name)
    example = f", as in rng.{method}(...)" if hasattr(np.random.Generator, method) else ""
    return refusal(f"draws that do not come from rng are not simulated; take all randomness from rng{example}.")


def _refusing(original: Callable[..., Any], *, unless_seeded: bool) -> Callable[..., Any]:
    @functools.wraps(original)
    def refuse(*args: Any, **kwargs: Any) -> Any:
        if unless_seeded and args and isinstance(args[0], SimulatedGenerator):
            return args[0]
        if TRACER.get() is not None and not (unless_seeded and (args or kwargs)):
            raise _foreign_randomness(original.__name__)
        return original(*args, **kwargs)

    return refuse


def _package(value: Any) -> str:
    return ".".join(str(getattr(value, "__module__", "")).split(".")[:2])


def _for_callable(value: Any) -> Any:
    if any(value is kind for kind in _CASTS):
        return _for_cast(value)
    if value is type:
        return _TYPE
    if value is np.finfo:
        return _FloatInfo
    if isinstance(value, CACHED):
        return _for_cached(value)
    if isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState):
        return _refusing(value, unless_seeded=False)
    if value is np.random.default_rng:
        return _refusing(value, unless_seeded=True)
    if isinstance(value, MethodType) and _package(type(value.__self__)) in BY_CLASS:
        return getattr(stand_in(value.__self__), value.__name__, value)
    module = _package(value)
    name = f"{module}.{getattr(value, '__name__', '')}"
    if name in BY_NAME or (module in _MODULES_OF_SCIPY and isinstance(value, FunctionType)):
        return _if_simulated(value, BY_NAME.get(name))
    from_numpy = isinstance(value, np.ufunc) or module in ("numpy", "numpy.linalg")
    return _NumpyFunction(value) if from_numpy and not isinstance(value, type) else value


@functools.cache
def _for_module(module: ModuleType) -> ModuleType:
    return _Module(module) if module.__name__ in _MODULES + _MODULES_OF_SCIPY else module


def stand_in(value: Any) -> Any:
    """Return what a step should find in place of a value, which is mostly the value itself."""
    if isinstance(value, Simulated):
        return value
    if isinstance(value, ModuleType):
        return value if isinstance(value, _Module) else _for_module(value)
    if isinstance(value, tuple) and len(value) <= 256:
        parts = [stand_in(part) for part in value]
        if all(part is original for part, original in zip(parts, value, strict=True)):
            return value
        return tuple(parts) if type(value) is tuple else tuple.__new__(type(value), parts)
    if type(value).__module__ in ("builtins", "itertools") and isinstance(value, Iterator):
        return _Iterator()
    if value is np.r_ or value is np.c_:
        return _Joiner(value)
    if (wrap := BY_CLASS.get(_package(type(value)))) is not None:
        return wrap(value)
    return _for_callable(value) if callable(value) else as_data(value)
