"""Find how many bits, and how good a random number generator, a Markov chain needs.

Names load on first use, so importing the package is instant. ``__init__.pyi`` lists them.
"""

import importlib
import re
from pathlib import Path

from fixedwalk.support.version import __version__ as __version__

# The stub is the one list of public names, for type checkers and for this loader alike.
_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: home for home, name in re.findall(r"^from (\S+) import (\w+) as", _STUB, re.MULTILINE)}

# `strategies` needs Hypothesis, which a star import must not demand.
__all__ = sorted(_HOMES.keys() - {"strategies"})


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'fixedwalk' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return importlib.import_module(f"{__name__}.{name}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
