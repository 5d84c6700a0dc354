"""Finding a user's own Python object from the command line."""

from __future__ import annotations

import importlib
import operator
import os
import runpy
import sys
from types import SimpleNamespace
from typing import Any

from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["load_object"]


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
    try:
        module = SimpleNamespace(**runpy.run_path(home)) if from_file else importlib.import_module(home)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"loading {home} raised {type(error).__name__}: {error}; check its name and its code."
        ) from error
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise InputError(f"{home} has nothing called {shown(name)}; check the name after the colon.") from None
