"""What a step can reach outside itself: globals, closures, defaults and the attributes of its objects.

While the step is traced, stand-ins take the places of arrays and modules there. Afterwards all is put back, and a step
that has changed any of it is refused.
"""

from __future__ import annotations

import array
import builtins
import contextlib
import functools
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.frontends.numpy.stand_ins import BUILTINS, CACHED, stand_in
from fixedwalk.frontends.tracing.arrays import Traced
from fixedwalk.frontends.tracing.protocol import Simulated

__all__ = ["Changes", "Surroundings"]

#: A longer list or dictionary is taken for data, and a larger array is not watched for changes.
_MOST_ITEMS, _MOST_ENTRIES = 1000, 2**14
_LIBRARIES = frozenset(
    {*sys.stdlib_module_names, "numpy", "scipy", "fixedwalk", "pandas", "matplotlib", "numba", "jax", "jaxlib"}
)
_ABSENT = object()
_FLAGS = (int, float, str, np.generic, Simulated)


@dataclass(frozen=True)
class _Slot:
    """A place that holds a value, and its name in the user's code."""

    name: str
    read: Callable[[], Any]
    write: Callable[[Any], None]


def _item(name: str, container: Any, key: Any) -> _Slot:
    def write(value: Any) -> None:
        if value is _ABSENT:
            del container[key]
        else:
            container[key] = value

    def read() -> Any:
        try:
            return container[key]
        except LookupError:
            return _ABSENT

    return _Slot(name, read, write)


def _attribute(name: str, owner: Any, attribute: str) -> _Slot:
    def read() -> Any:
        try:
            return getattr(owner, attribute)
        except (AttributeError, ValueError):  # A closure's cell may be empty.
            return _ABSENT

    write = setattr if isinstance(owner, type) else object.__setattr__
    return _Slot(name, read, functools.partial(write, owner, attribute))


def _arguments(name: str, call: Any) -> _Slot:
    """Return the positional arguments of a `functools.partial`, which only its pickling can set."""
    return _Slot(name, lambda: call.args, lambda args: call.__setstate__((call.func, args, call.keywords, vars(call))))


def _is_users(module: Any) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> set[str]:
    return {*code.co_names}.union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _fingerprint(value: Any) -> Any:
    """Return what changes when a value is changed in place. A dictionary may grow, as a cache does."""
    if isinstance(value, Simulated):
        return value.stored.tobytes() if isinstance(value, Traced) else None
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= _MOST_ENTRIES else None
    if isinstance(value, np.random.Generator):
        return str(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return str(value.get_state(legacy=False))
    if isinstance(value, random.Random):
        return value.getstate()
    if isinstance(value, bytearray | array.array):
        return bytes(value) if len(value) <= _MOST_ENTRIES else None
    if isinstance(value, set):
        return frozenset(value) if len(value) <= _MOST_ITEMS else len(value)
    if isinstance(value, list | deque):
        return len(value), id(value[-1]) if isinstance(value, deque) and value else None
    return None


def _is_unset(value: Any) -> bool:
    return value is None or value is _ABSENT


def _differs(now: Any, before: Any) -> bool:
    if now is before:
        return False
    return isinstance(now, Simulated) or type(now) not in (int, float, bool, str) or bool(now != before)


class _Swap(NamedTuple):
    """A place, what it held, and what the step finds there."""

    slot: _Slot
    original: Any
    replacement: Any

    @classmethod
    def made(cls, slot: _Slot) -> _Swap:
        """Put a place's stand-in there, if it has one."""
        original = slot.read()
        replacement = stand_in(BUILTINS.get(slot.name, original) if original is _ABSENT else original)
        if replacement is not original:
            slot.write(replacement)
        return cls(slot, original, replacement)

    def rebound(self) -> bool:
        """Tell whether the step has put another value there. It may fill a place that was not set, as a cache does."""
        return not _is_unset(self.original) and _differs(self.slot.read(), self.replacement)

    def undo(self) -> None:
        """Put the original back in the place of a stand-in, or of a simulated value."""
        if self.replacement is not self.original or (isinstance(self.slot.read(), Simulated) and self.rebound()):
            self.slot.write(self.original)


@dataclass
class Changes:
    """What a step has done to its surroundings."""

    #: The names of all that it has changed, and so remembers.
    names: list[str] = field(default_factory=list)
    #: Whether it has first set a number, a text or a simulated value. That may be a cache, or it may be memory.
    set_flag: bool = False


class Surroundings:
    """The places that a function can reach."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._search()

    def __reduce__(self) -> tuple[Any, ...]:
        return Surroundings, (self._function,)

    def _search(self) -> None:
        self._slots: dict[tuple[int, Any], _Slot] = {}
        # Stand-ins among the built-in names themselves would reach the code that does the tracing.
        self._seen: dict[int, Any] = {id(vars(builtins)): vars(builtins)}
        #: The values that can be changed in place, with their names.
        self._watched: list[tuple[str, Any]] = []
        #: The dictionaries in which a step could make new places.
        self._tables: list[dict[Any, Any]] = []
        self._waiting: list[tuple[str, Any, frozenset[str]]] = [("self", self._function, frozenset())]
        while self._waiting:
            self._visit(*self._waiting.pop())
        self._searched_sizes = self._table_sizes()

    def _add(self, slot: _Slot, owner: Any, key: Any, names: frozenset[str] = frozenset()) -> None:
        self._slots.setdefault((id(owner), key), slot)
        if type(value := slot.read()) is Traced and value.literal:
            # A table that a step has made and kept is the user's own, and outlives the tracing.
            slot.write(value.plain())
        self._waiting.append((slot.name, slot.read(), names))

    def _visit(self, name: str, value: Any, names: frozenset[str]) -> None:
        """Find the places inside a value. Of a module's, only the `names` that the code mentions."""
        if isinstance(value, ModuleType):
            self._visit_module(name, value, names)
            return
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if _fingerprint(value) is not None:
            self._watched.append((name, value))
        if isinstance(value, Simulated):
            return
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._waiting += [(name, value.__func__, names), (name, value.__self__, names)]
        elif isinstance(value, functools.partial):
            self._waiting += [(name, part, names) for part in (value.func, value.keywords)]
            self._add(_arguments(name, value), value, None)
        elif isinstance(value, staticmethod | classmethod | property):
            self._waiting.append((name, getattr(value, "__func__", None) or getattr(value, "fget", None), names))
        elif isinstance(value, tuple) and len(value) <= _MOST_ITEMS:
            self._waiting += [(name, part, names) for part in (*value, type(value))]
        elif isinstance(value, dict | list) and len(value) <= _MOST_ITEMS:
            self._visit_items(name, value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif _is_users(type(value).__module__) or isinstance(value, SimpleNamespace):
            self._visit_object(name, value, names)
        elif callable(value):
            self._waiting.append((name, getattr(value, "__wrapped__", None), names))

    def _visit_module(self, name: str, module: ModuleType, names: frozenset[str]) -> None:
        if not _is_users(module.__name__):
            return
        table = vars(module)
        for key in names & table.keys():
            if (id(table), key) not in self._slots:
                self._add(_item(f"{name}.{key}", table, key), table, key, names)

    def _visit_items(self, name: str, container: dict[Any, Any] | list[Any]) -> None:
        keys: Any = range(len(container))
        if isinstance(container, dict):
            self._tables.append(container)
            keys = list(container)
        for key in keys:
            self._add(_item(f"{name}[{key!r}]", container, key), container, key)

    def _visit_object(self, name: str, value: Any, names: frozenset[str]) -> None:
        self._waiting.append((name, type(value), names))
        self._tables.append(getattr(value, "__dict__", {}))
        for key in [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]:
            if not key.startswith("__"):
                self._add(_attribute(f"{name}.{key}", value, key), value, key)

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._add(_attribute(name, cell, "cell_contents"), cell, None)
        if not _is_users(function.__globals__.get("__name__")):
            return
        self._add(_attribute(f"a default of {function.__name__}", function, "__defaults__"), function, None)
        self._waiting += [(function.__name__, part, frozenset()) for part in (function.__kwdefaults__, vars(function))]
        self._tables.append(function.__globals__)
        names = frozenset(_names(code))
        for name in names & {*function.__globals__, *BUILTINS}:
            self._add(_item(name, function.__globals__, name), function.__globals__, name, names)

    def _visit_class(self, kind: type) -> None:
        own_bases = [base for base in kind.__mro__ if _is_users(base.__module__)]
        for base in own_bases:
            for key, value in list(vars(base).items()):
                if isinstance(value, np.ndarray | int | float | Iterator | CACHED) and not key.startswith("__"):
                    self._add(_attribute(f"{base.__name__}.{key}", base, key), base, key)
                elif not key.startswith("__") or isinstance(value, FunctionType):
                    self._waiting.append((f"{base.__name__}.{key}", value, frozenset()))

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[Changes]:
        """Put the stand-ins in place for a block. What it yields is filled in when the block has ended."""
        if self._table_sizes() != self._searched_sizes:
            # A cache has grown since the last block, as it may when the step runs on plain NumPy.
            self._search()
        changes = Changes()
        swaps = []
        fingerprints = [_fingerprint(value) for _, value in self._watched]
        try:
            for slot in self._slots.values():
                swaps.append(_Swap.made(slot))
            yield changes
        finally:
            for (name, value), fingerprint in zip(self._watched, fingerprints, strict=True):
                if _fingerprint(value) != fingerprint:
                    changes.names.append(name)
            changes.names += [swap.slot.name for swap in swaps if swap.rebound()]
            filled = any(swap.original is None and swap.slot.read() is not None for swap in swaps)
            for swap in swaps:
                swap.undo()
            if filled or self._table_sizes() != self._searched_sizes:
                changes.set_flag = self._search_again(swaps)

    def changed_by(self, call: Callable[[], Any]) -> bool:
        """Tell whether a call with no stand-ins changes any of the places."""
        contents = [slot.read() for slot in self._slots.values()]
        before = self._table_sizes(), [_fingerprint(value) for _, value in self._watched]
        call()
        after = self._table_sizes(), [_fingerprint(value) for _, value in self._watched]
        rebound = any(slot.read() is not old for slot, old in zip(self._slots.values(), contents, strict=True))
        return rebound or after != before

    def _table_sizes(self) -> list[int]:
        return [len(table) for table in self._tables]

    def _search_again(self, swaps: list[_Swap]) -> bool:
        """Watch what the step has set up, such as a counter, from now on. Tell whether any of it may be a flag."""
        were_set = {key for key, swap in zip(self._slots, swaps, strict=False) if not _is_unset(swap.original)}
        self._search()
        return any(isinstance(slot.read(), _FLAGS) for key, slot in self._slots.items() if key not in were_set)
