"""The decorators through which all code is compiled, and the cache of machine code.

Python calls a `kernel`. A kernel calls functions that are `inlined`, `jitable` or `deferred`, or that have a
`compiled_form`. They take their arguments by position, and none may allocate.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import inspect
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from fixedwalk.support import numba_internals as internals
from fixedwalk.support.numba_internals import LinkedCall, Types, by_reference

__all__ = ["by_reference", "compiled_form", "deferred", "inlined", "jitable", "kernel", "lean_kernel"]

Function = TypeVar("Function", bound=Callable[..., Any])

_LOG = logging.getLogger("fixedwalk.compiling")
_IMPORT = re.compile(r"^from (fixedwalk[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _source(module: str) -> tuple[str, list[str]]:
    """Return a module's text, which is empty if there is no such module, and the names that it imports from ours."""
    path = Path(getattr(sys.modules.get(module), "__file__", ""))
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    imported = []
    for parent, names in _IMPORT.findall(text):
        imported += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return text, imported


@functools.cache
def _source_digest(module: str) -> str:
    """Digest a module and all of ours that it imports: Numba itself watches one file only."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name], imported = _source(name)
            waiting += imported
    return _checksum(repr(sorted(sources.items())).encode()).decode()


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


@functools.cache
def _warn_of_no_cache() -> None:
    _LOG.warning("compiling, and every run will: no cache can be written; set NUMBA_CACHE_DIR to a folder that can be")


@functools.cache
def _compiled(function: Callable[..., Any], arguments: Types, result: Any) -> Any:
    """Load one specialisation's machine code, or compile and store it. Its name says all that it depends on."""
    tools = numba.__version__, sys.implementation.cache_tag, internals.processor()
    identity = f"{_source_digest(function.__module__)} {arguments} {tools}"
    name = f"{function.__name__}_{_checksum(identity.encode())[:20].decode()}"
    folder = internals.cache_folder(function)
    if folder is None:
        _warn_of_no_cache()
        return internals.machine_code(function, name, arguments, result)

    # LLVM crashes on damaged machine code. A file that another process is still writing fails the check too.
    path = Path(folder, f"{name}.kernel")
    with contextlib.suppress(OSError):
        checksum, _, content = path.read_bytes().partition(b"\n")
        if checksum == _checksum(content):
            return internals.restored(content)

    _LOG.info("compiling for this machine; later runs skip this")
    compiled = internals.machine_code(function, name, arguments, result)
    content = internals.serialised(compiled)
    try:
        path.write_bytes(_checksum(content) + b"\n" + content)
    except OSError:
        _warn_of_no_cache()
    return compiled


def _address(module: str, name: str, arguments: Types, result: Any) -> int:
    function = inspect.unwrap(getattr(importlib.import_module(module), name))
    with internals.global_compiler_lock:
        return internals.address_of(_compiled(function, arguments, result))


def _separate_call(function: Callable[..., Any], arguments: Types, result: Any) -> LinkedCall:
    """Call a function's own machine code. Only compiling it can tell an unknown type of `result`."""
    signature = _compiled(function, arguments, None).signature if result is None else result(*arguments)
    find_address = functools.partial(_address, function.__module__, function.__name__, arguments, result)
    return internals.indirect_call(signature, find_address)


def kernel(function: Function) -> Function:
    """Compile an entry point on first use, with a cache. ``py_func`` is the plain function."""
    internals.overload(function, lambda *arguments: _separate_call(function, arguments, None))
    return cast("Function", internals.Dispatcher(function, _compiled))


lean_kernel = kernel


def deferred(returns: Any) -> Callable[[Function], Function]:
    """Let kernels call a function that is compiled when it is first reached, once for them all, and cached like them.

    It `returns` a value of this Numba type, or of the type of the argument with this name.
    """

    def register(function: Function) -> Function:
        def resolve(*arguments: Any) -> LinkedCall:
            result = arguments[function.__code__.co_varnames.index(returns)] if isinstance(returns, str) else returns
            return _separate_call(function, arguments, result)

        internals.overload(function, resolve)
        return function

    return register


def compiled_form(function: Callable[..., Any], *, inline: bool = True) -> Callable[[Function], Function]:
    """Register a chooser that maps argument types to the compiled form of `function`, or to None."""

    def register(choose: Function) -> Function:
        def resolve(*arguments: Any) -> LinkedCall | None:
            body = choose(*arguments)
            return None if body is None else internals.linked_call(body, arguments, inline=inline)

        internals.overload(function, resolve)
        return choose

    return register


def inlined(function: Function) -> Function:
    """Let kernels call a plain function, and always inline it. Python can still call it too."""
    compiled_form(function)(lambda *_: function)
    return function


def jitable(function: Function) -> Function:
    """Do as `inlined`, but leave inlining to the compiler."""
    compiled_form(function, inline=False)(lambda *_: function)
    return function
