"""Finding a user's own Python object from the command line."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import io
import operator
import os
import runpy
import sys
from types import SimpleNamespace
from typing import Any

from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.inputs import remember_input

__all__ = ["load_object"]


def _remember_source(module: object) -> None:
    """Keep outputs off a module's file. An import from cached bytecode never opens it, so a command would not see."""
    path = getattr(module, "__dict__", {}).get("__file__")
    if isinstance(path, str):
        with contextlib.suppress(OSError), open(path, "rb"):
            remember_input(path)


def _flush_open_files(module: object) -> None:
    """At exit, the garbage collector may close a file beneath its own buffer, and so lose what was written."""
    for value in vars(module).values():
        if isinstance(value, io.IOBase) and not value.closed:
            value.flush()


def load_object(spec: str) -> Any:
    """Run the code that ``file.py:name`` or ``module:name`` names, and return the object.

    As in a script, the file's own folder or the current one is searched for imports.
    """
    home, _, name = spec.rpartition(":")
    if not home or not name:
        raise InputError(f"{shown(spec)} names no Python object; write it like file.py:name or module:name.")
    from_file = home.endswith(".py")
    folder = os.path.dirname(os.path.abspath(home)) if from_file else os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)
    known = set(sys.modules)
    try:
        module = SimpleNamespace(**runpy.run_path(home)) if from_file else importlib.import_module(home)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"loading {home} raised {type(error).__name__}: {error}; check its name and its code."
        ) from error
    atexit.register(_flush_open_files, module)
    for loaded in [module, *(sys.modules[new] for new in sys.modules.keys() - known)]:
        _remember_source(loaded)
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise InputError(f"{home} has nothing called {shown(name)}; check the name after the colon.") from None
