"""Where values come from: arrays, callables, files and pipes, each read once and in pieces."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import io
import itertools
import math
import os
import random
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.audits.laws.standard import NORMAL, Law
from fixedwalk.files.cells import is_numeric
from fixedwalk.files.npy import read_npy_header
from fixedwalk.files.tables import Chunk, as_text, open_binary, stream_table
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.importing import load_object

__all__ = [
    "DEFAULT_SAMPLES",
    "Source",
    "Stream",
    "as_numbers",
    "called",
    "load_function",
    "name_of",
    "npy_array",
    "open_source",
    "parse_dtype",
    "table_values",
]

#: How many values are taken from a source that has no end, and from a pipe of binary values.
DEFAULT_SAMPLES, _PIPE_SAMPLES = 10**7, 10**8
_CHUNK = 1 << 17
_FUNCTION = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d][\w.]*)")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_COUNT_NAMES = ("size", "n", "count", "shape", "num", "samples")
_ANYTHING = [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]


@dataclasses.dataclass(frozen=True)
class Source:
    """A stream of arrays. `form` is "array", "raw" or "text", and `usual` caps one that may never end."""

    name: str
    form: str
    chunks: Iterator[Any]
    total: int = 0
    usual: int | None = None


class Stream:
    """Hands out a source's values in pieces of any size, up to a limit."""

    def __init__(self, source: Source, limit: int | None) -> None:
        self._source, self._left = source, limit or math.inf
        self._rest: Any = np.empty(0)
        self._dtype: Any = None

    def take(self, count: int) -> Any:
        """Return the next `count` values, or as many as there are."""
        parts, wanted = [], int(min(count, self._left))
        while wanted and self._has_more():
            parts.append(self._rest[:wanted])
            self._rest = self._rest[wanted:]
            wanted, self._left = wanted - parts[-1].size, self._left - parts[-1].size
        if len(parts) < 2:
            return parts[0] if parts else self._rest[:0]
        return np.concatenate(parts, dtype=parts[0].dtype)  # Otherwise the byte order would change.

    def _has_more(self) -> bool:
        """Fetch the next chunk if need be, and say whether a value is left."""
        while not self._rest.size and (chunk := next(self._source.chunks, None)) is not None:
            self._rest = chunk
            if chunk.size and self._dtype not in (None, chunk.dtype.name):
                raise InputError(
                    f"{self._source.name} gave {self._dtype} values and then {chunk.dtype.name}; "
                    "make it keep to one type."
                )
            self._dtype = chunk.dtype.name if chunk.size else self._dtype
        return bool(self._rest.size)


def parse_dtype(dtype: Any) -> tuple[np.dtype[Any], str]:
    """Return how a type is stored, and its name. A bfloat16 is stored as the integer of its bits."""
    spelled = dtype if isinstance(dtype, str) else ""
    order, name = (spelled[0], spelled[1:]) if spelled[:1] in ("<", ">") else ("=", spelled)
    try:
        stored = None if name == "bfloat16" else np.dtype(name or dtype)
    except (TypeError, ValueError, SyntaxError):
        stored = np.dtype(object)
    if stored is None or stored.name == "bfloat16":
        return np.dtype(f"{order}u2"), "bfloat16"
    if stored.kind not in "iuf":
        raise InputError(
            f"dtype={shown(dtype)} is unknown; give a float or integer type such as float32, uint64 or "
            "bfloat16, with > in front if it is big-endian."
        )
    return stored.newbyteorder(">") if order == ">" else stored, stored.name


def as_numbers(values: Any, name: str) -> Any:
    """Return an array of real numbers. Python's own integers, which have no width, become objects."""
    try:
        if np.ma.is_masked(values):
            raise InputError(f"{name} has masked entries; pass its .compressed() values.")
        first = values[0] if isinstance(values, list | tuple) and values else values
        plain = type(first) is int and (first is values or all(type(value) is int for value in values))
        array = np.asarray(values, dtype=object if plain else None)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError):
        array, plain = np.asarray(None), False
    if array.dtype == np.bool_:
        return array.view(np.uint8)
    if not plain and array.dtype.kind not in "iuf" and array.dtype.name not in NAMED_FORMATS:
        raise InputError(f"{name} holds {shown(values)}; give real numbers, as an array or one at a time.")
    return array


def name_of(source: Any) -> str:
    """Name a function or an object for a report."""
    return str(getattr(source, "__name__", type(source).__name__))


def called(function: Callable[..., Any], name: str, *arguments: Any, **options: Any) -> Any:
    """Call a user's code, and turn whatever it raises into one line."""
    try:
        return function(*arguments, **options)
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{name} raised {type(error).__name__}: {shown(str(error))}; make it run on its own first."
        ) from error


def load_function(spec: str) -> Any | None:
    """Return what ``module:function`` or ``file.py:function`` names, or None for any other text."""
    return load_object(spec) if _FUNCTION.fullmatch(spec) and not os.path.exists(spec) else None


def _sized(function: Callable[..., Any]) -> Callable[[int], Any]:
    """Return a form of `function` that takes the number of values wanted, even if it must ignore it."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        parameters = None
    if parameters is None or [each.kind for each in parameters.values()] == _ANYTHING:
        # A compiled function or a wrapper can only be asked. SciPy's rvs would take a bare count for the mean.
        forms: list[Callable[[int], Any]] = [lambda count: function(size=count), function]
        for form in forms:
            with contextlib.suppress(Exception):
                form(0)
                return form
        return lambda _: function()
    first = next(iter(parameters.values()), None)
    if "size" in parameters and parameters["size"].kind != inspect.Parameter.POSITIONAL_ONLY:
        return lambda count: function(size=count)
    if first and (first.name in _COUNT_NAMES or (first.default is first.empty and first.kind <= first.VAR_POSITIONAL)):
        return function
    return lambda _: function()


def _batches(items: Iterator[Any], name: str, limit: int) -> Iterator[Any]:
    """Group an iterator's numbers, or its small arrays, into larger arrays."""
    count = 1
    # A source may fill the same buffer again.
    items = (item.copy() if isinstance(item, np.ndarray | list) else item for item in items)
    while batch := called(lambda count: list(itertools.islice(items, count)), name, count):
        if isinstance(batch[0], list | tuple) or np.ndim(batch[0]):
            values = np.concatenate([as_numbers(item, name).ravel() for item in batch])
        else:
            values = as_numbers(batch, name)
        if not values.size:
            return
        yield values
        limit -= values.size
        count = max(min(2 * count, min(limit, 16384) * count // values.size), 1)


def _drawn(function: Callable[..., Any], name: str, limit: int) -> Iterator[Any]:
    draw = _sized(function)
    first = called(draw, name, min(limit, _CHUNK))
    if isinstance(first, Iterator):
        yield from _batches(first, name, limit)
        return
    values = as_numbers(first, f"the result of {name}").ravel()
    if values.size < min(limit, _CHUNK):
        rest = (draw(_CHUNK) for _ in itertools.count())
        yield from _batches(itertools.chain([first], rest), name, limit)
        return
    while values.size:
        # The function may fill the same buffer again.
        yield values.copy()
        limit -= values.size
        values = as_numbers(called(draw, name, min(max(limit, 1), _CHUNK)), f"the result of {name}").ravel()


def _array_chunks(array: Any) -> Iterator[Any]:
    flat = array.reshape(-1) if array.flags.c_contiguous or array.ndim == 1 else array.flat
    return (np.asarray(flat[start : start + _CHUNK]) for start in range(0, array.size, _CHUNK))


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


def _pick(array: Any, column: str | int | None, name: str) -> Any:
    if column in (None, "all"):
        return array
    if array.ndim != 2 or not re.fullmatch(r"[0-9]{1,9}", str(column)) or not 1 <= int(column) <= array.shape[1]:
        raise InputError(
            f"column={shown(column)} is not in {name}, which has shape {array.shape}; "
            "give a matrix and a number counted from 1, or leave it out."
        )
    return array[:, int(column) - 1]


def _truncated(name: str, size: int, stored: np.dtype[Any]) -> InputError:
    return InputError(
        f"{name} is truncated: its {size:,} bytes are not a whole number of {stored.itemsize}-byte values; "
        "check dtype, or write it again."
    )


def _raw_chunks(file: IO[bytes], stored: np.dtype[Any], name: str, promised: int | None = None) -> Iterator[Any]:
    size, count = 0, 128
    while data := file.read(int(min(count * stored.itemsize, math.inf if promised is None else promised - size))):
        # Reads start small, so that a slow device need not supply much more than was asked for.
        size, count = size + len(data), min(2 * count, _CHUNK)
        if len(data) % stored.itemsize:
            break
        yield np.frombuffer(data, stored)
    if promised is not None and size < promised:
        raise InputError(f"{name} is truncated: it has {size:,} of its {promised:,} bytes of data; write it again.")
    if size % stored.itemsize:
        raise _truncated(name, size, stored)


def _size(file: IO[bytes]) -> int:
    """Return the bytes in a file, or 0 for a pipe."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _npy_header(file: IO[bytes], name: str) -> Any:
    size = _size(file)
    header = read_npy_header(file, name)
    if header.dtype != np.dtype("V2"):  # That is how a bfloat16 is saved.
        header.check_kind("iuf", name)
    if size and size - file.tell() < header.data_bytes:
        raise InputError(f"{name} is truncated: it is too short for its {header.values:,} values; write it again.")
    return header


def _mapped(file: IO[bytes], header: Any, name: str) -> Any:
    if not _size(file):
        raise InputError(f"{name} must be read in order; give the file's name in place of a pipe.")
    return np.memmap(file, header.dtype, "r", file.tell(), header.shape, "F" if header.fortran_order else "C")


def npy_array(file: Any, name: str) -> Any | None:
    """Map the array of a ``.npy`` without reading it. Return None for text, and refuse any other file."""
    start = _start(file, name)
    if not _is_npy(start, name):
        if _is_binary(start, name):
            raise InputError(f"{name} is raw binary, which has no rows; give each stream a file of its own.")
        return None
    header = _npy_header(file, name)
    return _mapped(file, header, name) if header.values else np.empty(header.shape)


def _npy_source(file: IO[bytes], name: str, column: str | int | None) -> Source:
    header = _npy_header(file, name)
    by_columns = header.fortran_order and len(header.shape) > 1
    if not header.values or (not by_columns and column in (None, "all")):
        return Source(name, "array", _raw_chunks(file, header.dtype, name, header.data_bytes), header.values)
    array = _pick(_mapped(file, header, name), column, name)
    return Source(name, "array", _array_chunks(array), array.size)


def _check_first_row(first: Chunk) -> None:
    """Refuse a first row 0, 1, … unless it recurs. Dropping it might hide the one impossible value of a source."""
    layout = first.layout
    rows = ([cells[place] for place in layout.columns] for _, cells in first.rows)
    top = next(rows)
    if top not in rows:
        raise InputError(
            f"the first row of {layout.source} is ambiguous, as pandas also names columns 0, 1, 2, …; if it is a "
            "header, give column=0 or delete it, and otherwise write its 0 as 0.0."
        )


def _text_column(first: Chunk, column: str | int | None) -> int | None:
    """Return the index of the column to read, or None for all of them."""
    layout = first.layout
    if column is not None:
        return None if column == "all" else layout.column(column)
    rows = dataclasses.replace(first, lines=first.lines[:20]).rows if len(layout.columns) > 1 else []
    if len(rows) < 2:
        return None
    numeric = [
        index for index, place in enumerate(layout.columns) if any(is_numeric(cells[place]) for _, cells in rows)
    ]
    if len(numeric) == 1:
        return numeric[0]
    named = f" ({shown(list(layout.names))})" if layout.names else ""
    raise InputError(
        f"{layout.source} has {len(layout.columns)} columns{named}; pick one with column, by name or "
        "by number from 1, or give column=all to read row by row."
    )


def _long_integers(chunk: Chunk, column: int | None) -> Any:
    """Return a chunk's numbers as Python's integers, or None if some are not whole."""
    numbers = chunk.values(column, exact=True)
    if any(number.denominator != 1 for number in numbers.flat):
        return None
    return np.fromiter(map(int, numbers.flat), object, numbers.size).reshape(numbers.shape)


def table_values(chunks: Iterable[Chunk], column: int | None) -> Iterator[Any]:
    """Yield the numbers of a text table's chunks. Integers that a float64 would round keep all their digits."""
    whole = None
    for chunk in chunks:
        values = chunk.values(column, finite=False)
        if whole is None and values.size:
            long = 2**53 <= np.abs(values).max() <= 2**64 and (integers := _long_integers(chunk, column)) is not None
            # A spreadsheet keeps 15 digits, and what it saves has no low bits to keep.
            whole = bool(long and any(abs(number) >= 2**53 and number % 10 for number in integers.flat))
        if whole and (values := _long_integers(chunk, column)) is None:
            raise InputError(
                f"{chunk.layout.source} starts with integers and has other numbers after line {chunk.start}; "
                "keep to one kind."
            )
        yield values


def _text_chunks(file: IO[bytes], name: str, column: str | int | None) -> Iterator[Any]:
    text: Any = as_text(file)
    try:
        layout, chunks = stream_table(text, name)
        first = next(chunks)
        index: int | None
        if layout.numbered and str(column) == "0":  # Places count from 1, so this can only be a name.
            first = Chunk(layout, first.start + 1, first.lines[1:])
            index = 0
        else:
            index = _text_column(first, column)
            if layout.numbered:
                _check_first_row(first)
        yield from map(np.ravel, table_values(itertools.chain([first], chunks), index))
    finally:
        # The file is the caller's to close.
        with contextlib.suppress(ValueError):
            text.detach()


def _start(file: Any, name: str) -> bytes:
    """Look at a file's first bytes without taking them."""
    ahead = file.getbuffer()[file.tell() :] if isinstance(file, io.BytesIO) else file.peek(4096)
    start = bytes(ahead[:4096])
    del ahead
    if not start:
        raise InputError(f"{name} is empty; give at least 1,000 values.")
    if start.startswith((b"PK\x03\x04", b"\x1f\x8b\x08")):
        raise InputError(f"{name} is an archive or a workbook; unpack it, or save it as .npy or CSV.")
    return start


def _is_npy(start: bytes, name: str) -> bool:
    return start.startswith(b"\x93NUMPY") or Path(name).suffix.lower() == ".npy"


def _is_binary(start: bytes, name: str) -> bool:
    return Path(name).suffix.lower() not in _TEXT_SUFFIXES and bool(re.search(rb"[\x00-\x08\x0e-\x19]", start))


def _file_source(file: Any, name: str, dtype: Any, column: str | int | None) -> Source:
    size, start = _size(file), _start(file, name)
    if _is_npy(start, name):
        return _npy_source(file, name, column)
    if Path(name).suffix.lower() in _TEXT_SUFFIXES or (dtype is None and not _is_binary(start, name)):
        return Source(name, "text", _text_chunks(file, name, column), usual=None if size else DEFAULT_SAMPLES)
    if dtype is None:
        raise InputError(f"{name} is binary; say what it holds with dtype, such as float64, uint32 or bfloat16.")
    if len(start) >= 64 and re.fullmatch(rb"(?=.*\d.*\s)[\t\r\n -~]+", start, re.DOTALL):
        raise InputError(f"{name} is text, not raw {parse_dtype(dtype)[1]} values; leave out dtype.")
    if column is not None:
        raise InputError(f"column={shown(column)} does not apply to raw binary; leave it out.")
    stored = parse_dtype(dtype)[0]
    if size and (size - file.tell()) % stored.itemsize:
        raise _truncated(name, size, stored)
    chunks = _raw_chunks(file, stored, name)
    return Source(name, "raw", chunks, size // stored.itemsize, None if size else _PIPE_SAMPLES)


@contextlib.contextmanager
def open_source(
    source: Any, law: Law, dtype: Any, column: str | int | None, limit: int | None, name: str | None
) -> Iterator[Source]:
    """Open anything that `audit` accepts, other than a name of a function or of a sampler."""
    source = _drawer(source, law)
    if isinstance(column, str) and column in getattr(source, "columns", ()):
        source, column = source[column], None
    if isinstance(source, str) and source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("nothing is piped to standard input; pipe a generator in, or name a file.")
        yield _file_source(sys.stdin.buffer, "standard input", dtype, column)
    elif isinstance(source, str | os.PathLike):
        with open_binary(source, whole=False) as file:
            yield _file_source(file, str(source), dtype, column)
    elif isinstance(source, bytes | bytearray):
        yield _file_source(io.BytesIO(source), "the bytes", dtype, column)
    elif isinstance(source, io.IOBase):
        if not isinstance(source, io.BytesIO) and not hasattr(source, "peek"):
            raise InputError(f"source={shown(source)} is not a buffered binary file; open it with mode 'rb'.")
        yield _file_source(source, str(getattr(source, "name", "the file")), dtype, column)
    elif isinstance(source, np.random.Generator | np.random.RandomState):
        method: Any = source.standard_normal if law is NORMAL else source.random
        name = name or f"{name_of(source)}.{method.__name__}"
        typed = {} if dtype is None else {"dtype": dtype}
        chunks = _drawn(lambda size: method(size, **typed), name, limit or DEFAULT_SAMPLES)
        yield Source(name, "array", chunks, usual=DEFAULT_SAMPLES)
    elif callable(source):
        name = name or name_of(source)
        yield Source(name, "array", _drawn(source, name, limit or DEFAULT_SAMPLES), usual=DEFAULT_SAMPLES)
    elif isinstance(source, Iterable) and not hasattr(source, "__len__"):
        name = name or name_of(source)
        yield Source(name, "array", _batches(iter(source), name, limit or DEFAULT_SAMPLES), usual=DEFAULT_SAMPLES)
    else:
        array = _pick(as_numbers(source, "source"), column, "the array")
        yield Source(name or "an array", "array", _array_chunks(array), array.size)
