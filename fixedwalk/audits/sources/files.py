"""Values from a file or a pipe: ``.npy``, raw binary or text, told apart by the first bytes."""

from __future__ import annotations

import io
import math
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fixedwalk.audits.sources.arrays import array_source, column_of, parse_dtype
from fixedwalk.audits.sources.base import CHUNK, DEFAULT_SAMPLES, ValueSource
from fixedwalk.audits.sources.text import text_chunks
from fixedwalk.files.npy import NpyHeader, read_npy_header
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["file_source", "npy_array"]

#: How many values are taken from a pipe of binary values.
_PIPE_SAMPLES = 10**8
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")
_PRINTED_NUMBERS = re.compile(rb"(?=.*\d.*\s)[\t\r\n -~]+", re.DOTALL)


def _size(file: IO[bytes]) -> int:
    """Return the bytes in a file, or 0 for a pipe."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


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


def _is_named_text(name: str) -> bool:
    return Path(name).suffix.lower() in _TEXT_SUFFIXES


def _is_binary(start: bytes, name: str) -> bool:
    return not _is_named_text(name) and bool(_CONTROL_BYTE.search(start))


def _truncated(name: str, size: int, stored: np.dtype[Any]) -> InputError:
    return InputError(
        f"{name} is truncated: its {size:,} bytes are not a whole number of {stored.itemsize}-byte values; "
        "check dtype, or write it again."
    )


def _raw_chunks(file: IO[bytes], stored: np.dtype[Any], name: str, promised: int | None = None) -> Iterator[Any]:
    """Yield values up to the end of the file, or up to the bytes that its header has `promised`."""
    limit = math.inf if promised is None else promised
    size = 0
    # Reads start small, so that a slow device need not supply much more than was asked for.
    count = 128
    while data := file.read(int(min(count * stored.itemsize, limit - size))):
        size += len(data)
        count = min(2 * count, CHUNK)
        if len(data) % stored.itemsize:
            break
        yield np.frombuffer(data, stored)

    if promised is not None and size < promised:
        raise InputError(f"{name} is truncated: it has {size:,} of its {promised:,} bytes of data; write it again.")
    if size % stored.itemsize:
        raise _truncated(name, size, stored)


def _raw_source(file: IO[bytes], name: str, stored: np.dtype[Any]) -> ValueSource:
    size = _size(file)
    if not size:
        return ValueSource(name, "raw", _raw_chunks(file, stored, name), usual=_PIPE_SAMPLES)
    if (size - file.tell()) % stored.itemsize:
        raise _truncated(name, size, stored)
    return ValueSource(name, "raw", _raw_chunks(file, stored, name), total=size // stored.itemsize)


def _npy_header(file: IO[bytes], name: str) -> NpyHeader:
    size = _size(file)
    header = read_npy_header(file, name)
    if header.dtype != np.dtype("V2"):  # That is how a bfloat16 is saved.
        header.check_kind("iuf", name)
    if size and size - file.tell() < header.data_bytes:
        raise InputError(f"{name} is truncated: it is too short for its {header.values:,} values; write it again.")
    return header


def _mapped(file: IO[bytes], header: NpyHeader, name: str) -> Any:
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


def _npy_source(file: IO[bytes], name: str, column: str | int | None) -> ValueSource:
    header = _npy_header(file, name)
    by_columns = header.fortran_order and len(header.shape) > 1
    if not header.values or (not by_columns and column in (None, "all")):
        return ValueSource(name, "array", _raw_chunks(file, header.dtype, name, header.data_bytes), header.values)
    return array_source(column_of(_mapped(file, header, name), column, name), name)


def file_source(file: Any, name: str, dtype: Any, column: str | int | None) -> ValueSource:
    """Return the values of an open binary file. Raw binary needs a `dtype`."""
    start = _start(file, name)
    if _is_npy(start, name):
        return _npy_source(file, name, column)
    if _is_named_text(name) or (dtype is None and not _is_binary(start, name)):
        return ValueSource(
            name, "text", text_chunks(file, name, column), usual=None if _size(file) else DEFAULT_SAMPLES
        )

    if dtype is None:
        raise InputError(f"{name} is binary; say what it holds with ", Option("dtype"), ", such as float64 or uint32.")
    stated = parse_dtype(dtype)
    if len(start) >= 64 and _PRINTED_NUMBERS.fullmatch(start):
        raise InputError(f"{name} is text, not raw {stated.name} values; leave out ", Option("dtype"), ".")
    if column is not None:
        raise InputError(Option("column", column), " does not apply to raw binary; leave it out.")
    return _raw_source(file, name, stated.stored)
