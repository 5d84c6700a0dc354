"""Tell what kind of source a user has given, and open it."""

from __future__ import annotations

import contextlib
import io
import os
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fixedwalk.audits.laws.standard import NORMAL, Law
from fixedwalk.audits.sources.arrays import array_source, as_numbers, column_of
from fixedwalk.audits.sources.base import ValueSource
from fixedwalk.audits.sources.files import file_source
from fixedwalk.audits.sources.functions import function_source, name_of
from fixedwalk.files.tables import open_binary
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

__all__ = ["open_source"]


def _drawer(source: Any, law: Law) -> Any:
    """Return what draws from a ``random.Random``, a bit generator or a SciPy law, or else `source` itself."""
    generators = random.Random | np.random.BitGenerator | np.random.Generator | np.random.RandomState
    if isinstance(source, generators) and not law.standard:
        raise InputError(
            f"a {name_of(source)} may have several ways to draw {law}; give a function of a count, "
            "such as lambda n: rng.gamma(2.5, size=n)."
        )
    if isinstance(source, random.Random):
        return source.gauss if law is NORMAL else source.random
    if isinstance(source, np.random.BitGenerator):
        return np.random.Generator(source)
    return getattr(source, "rvs", source) if hasattr(source, "cdf") else source


@contextlib.contextmanager
def open_source(
    source: Any, law: Law, *, dtype: Any, column: str | int | None, limit: int | None, name: str | None
) -> Iterator[ValueSource]:
    """Open anything that `audit` accepts, other than a name of a function or of a sampler."""
    source = _drawer(source, law)
    if isinstance(column, str) and column in getattr(source, "columns", ()):
        source, column = source[column], None

    if isinstance(source, str) and source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped to standard input; pipe a generator in, or name a file.")
        yield file_source(sys.stdin.buffer, "standard input", dtype, column)
    elif isinstance(source, str | os.PathLike):
        with open_binary(source, whole=False) as file:
            yield file_source(file, str(source), dtype, column)
    elif isinstance(source, bytes | bytearray):
        yield file_source(io.BytesIO(source), "the bytes", dtype, column)
    elif isinstance(source, io.IOBase):
        if not isinstance(source, io.BytesIO) and not hasattr(source, "peek"):
            raise InputError(f"source={shown(source)} is not a buffered binary file; open it with mode 'rb'.")
        yield file_source(source, str(getattr(source, "name", "the file")), dtype, column)
    elif isinstance(source, np.random.Generator | np.random.RandomState):
        method: Any = source.standard_normal if law is NORMAL else source.random
        name = name or f"{name_of(source)}.{method.__name__}"
        typed = {} if dtype is None else {"dtype": dtype}
        yield function_source(lambda size: method(size, **typed), name, limit)
    elif callable(source) or (isinstance(source, Iterable) and not hasattr(source, "__len__")):
        yield function_source(source, name or name_of(source), limit)
    else:
        array = column_of(as_numbers(source, "source"), column, "the array")
        yield array_source(array, name or "an array")
