"""Hashing a measure or a setting by its content."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
import numbers
import os
from collections.abc import Iterable, Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any

import cloudpickle
import numpy as np

from fixedwalk.ballwalk.bodies.base import Body, digest_of
from fixedwalk.ballwalk.bodies.membership import Membership

__all__ = ["Fingerprinter"]


def _our_parts(value: Any) -> Iterable[Any]:
    """Return what defines one of our own objects, without what it has worked out and kept since."""
    if isinstance(value, FunctionType):
        return [value.__qualname__, value.__defaults__, [cell.cell_contents for cell in value.__closure__ or ()]]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    # A membership test's digest only probes its function.
    if isinstance(value, Body) and not isinstance(value, Membership):
        return [value.name, value.digest]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return [
        (name, item)
        for name, item in vars(value).items()
        if not isinstance(getattr(type(value), name, None), functools.cached_property)
    ]


def _own_code(function: Any) -> list[Any]:
    """Return what the definition of a function, or of an object's ``__call__``, says. What it reads is left out."""
    function = inspect.unwrap(function)
    if not hasattr(function, "__qualname__"):
        function = function.__call__
    return [getattr(function, name, None) for name in ("__name__", "__code__", "__defaults__", "__kwdefaults__")]


class Fingerprinter:
    """Hashes values. Each object is looked into once, so none may change while this is in use.

    Plain data and fixedwalk's own objects count by all that defines them. Any other function counts by its own code
    alone, and any other object by the state that pickle would save, if there is one. Another process agrees.

    Parameters
    ----------
    closures
        Count those others by all that cloudpickle would send, or else by identity. That holds in this process only.

    Attributes
    ----------
    saw_everything
        Whether the values held no such others.
    """

    def __init__(self, *, closures: bool = False) -> None:
        self._closures = closures
        self.saw_everything = True
        #: By ``id``, with the object itself, which keeps its ``id`` from being used again.
        self._digests: dict[int, tuple[str, Any]] = {}

    def of(self, value: Any) -> str:
        """Return a text that stands for a value's content."""
        # NumPy's counterparts of Python's own scalars are the same settings as those.
        if isinstance(value, np.int64 | np.float64 | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, str | bytes | numbers.Number | np.generic | np.dtype | range | os.PathLike | None):
            return ascii(value)
        if id(value) not in self._digests:
            self._digests[id(value)] = "itself", value
            try:
                parts = [*map(self.of, self._parts(value))]
            except Exception:  # As for a lock. Looking into an object runs its own code.
                self.saw_everything = False
                parts = [str(id(value))] if self._closures else []
            self._digests[id(value)] = digest_of([type(value).__name__, *parts]), value
        return self._digests[id(value)][0]

    def _parts(self, value: Any) -> Iterable[Any]:
        """Return the other values that define one."""
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, Mapping):
            return value.items()
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if type(value) is np.ndarray:
            entries = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).hexdigest()
            return [value.dtype, value.shape, entries]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        # A lambda's source would be its whole line, which ``resume=True`` itself changes.
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_freevars]
        if str(getattr(value, "__module__", "")).startswith("fixedwalk."):
            return _our_parts(value)

        self.saw_everything = False
        if self._closures:
            return [hashlib.sha256(cloudpickle.dumps(value)).digest()]
        return _own_code(value) if callable(value) else value.__reduce_ex__(4)[:3]
