"""The one place where compiler options and the compiled-code cache are set."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event, serialize
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import overload

__all__ = ["cache_name", "compiled_form", "inlined", "jitable", "kernel", "lean_kernel"]

Function = TypeVar("Function", bound=Callable[..., Any])

# fastmath and forceinline are stated because Numba would otherwise inherit them from a caller.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "forceinline": False, "no_cfunc_wrapper": True}
# Without the runtime, code cannot allocate, and passing an array costs no reference count.
_BARE = {"_nrt": False}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (fixedwalk[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _source_digest(module: str) -> str:
    """Digest a module and all of ours that it imports: Numba itself watches one file only."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        path = _ROOT.joinpath(*name.split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_text(encoding="utf-8")
            for parent, names in _IMPORT.findall(sources[name]):
                waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def cache_name(function: Callable[..., Any], signature: Any) -> str:
    """Name one specialisation's cache files. The name says all that the code depends on."""
    identity = f"{_source_digest(function.__module__)} {signature} {numba.__version__}"
    target = CPUDispatcher.targetdescr.target_context.codegen().magic_tuple()
    return f"{function.__name__}_{hashlib.sha256(f'{identity} {target}'.encode()).hexdigest()[:20]}"


class _CompileAnnouncer(event.Listener):  # type: ignore[misc]
    """Logs that a kernel was missing from the cache."""

    def on_start(self, _: Any) -> None:
        logging.getLogger("fixedwalk.compiling").info("compiling for this machine; later runs skip this")

    def on_end(self, _: Any) -> None:
        """Nothing to say at the end."""


class _CacheFile:
    """One specialisation's compiled code, behind a checksum: LLVM crashes on damaged machine code.

    It stands in for Numba's index and data files. A file that is being written just fails the check.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self, key: Any) -> Any:
        checksum, _, content = self._path.read_bytes().partition(b"\n")
        if checksum != hashlib.sha256(content).hexdigest().encode():
            return None
        stored_key, code = pickle.loads(content)
        return code if stored_key == key else None

    def save(self, key: Any, code: Any) -> None:
        content = serialize.dumps((key, code))
        self._path.write_bytes(hashlib.sha256(content).hexdigest().encode() + b"\n" + content)

    def flush(self) -> None:
        self._path.unlink(missing_ok=True)


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A cache that only saves time: what cannot be loaded is compiled again, and what cannot be saved is not."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        path = Path(self.cache_path, f"{self._impl.filename_base}.kernel")
        self._cache_file = _CacheFile(path)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, event.install_listener("numba:compile", _CompileAnnouncer()):
            self.py_func.__qualname__ = cache_name(self.py_func, sig)
            with contextlib.suppress(RuntimeError, OSError):  # No directory is writable: run uncached.
                self._cache = _OptionalCache(self.py_func)
            return super().compile(sig)


def kernel(function: Function) -> Function:
    """Compile an entry point on first use, with a cache. ``py_func`` is the plain function."""
    return cast("Function", _Kernel(function, targetoptions={"nopython": True, **_OPTIONS}))


def lean_kernel(function: Function) -> Function:
    """Do as `kernel` for a function that allocates nothing, which spares it all reference counting."""
    return cast("Function", _Kernel(function, targetoptions={"nopython": True, **_OPTIONS, **_BARE}))


def compiled_form(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register a chooser that maps argument types to the compiled, inlined form of `function`."""
    register = overload(function, jit_options={**_OPTIONS, **_BARE, "forceinline": True}, strict=False)
    return cast("Callable[[Function], Function]", register)


def inlined(function: Function) -> Function:
    """Let kernels call a plain function that allocates nothing, and always inline it."""
    compiled_form(function)(lambda *args, **kwargs: function)
    return function


def jitable(function: Function) -> Function:
    """Let kernels call a plain function that allocates nothing. Python can still call it too."""
    overload(function, jit_options={**_OPTIONS, **_BARE}, strict=False)(lambda *args, **kwargs: function)
    return function
