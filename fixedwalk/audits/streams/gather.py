"""Collect the first values of many streams in one array: from an array, a table, a list of sources, or seeds."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from fixedwalk.audits.laws.standard import NORMAL
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.arrays import as_numbers
from fixedwalk.audits.sources.base import Form, Stream
from fixedwalk.audits.sources.files import npy_array
from fixedwalk.audits.sources.functions import called, load_function, name_of
from fixedwalk.audits.sources.opening import open_source
from fixedwalk.audits.sources.text import table_values
from fixedwalk.files.chunks import Chunk
from fixedwalk.files.tables import as_text, numbered_error, open_binary, stream_table
from fixedwalk.support.checks import Option, check_choice, check_count, check_memory, shown
from fixedwalk.support.errors import InputError

__all__ = ["MAX_STREAMS", "Gathered", "gather"]

#: The work grows with the number of pairs.
MAX_STREAMS = 20_000
#: By default this many values are read in all, and a function is given this many seeds.
_USUAL_VALUES, _USUAL_SEEDS = 1 << 24, 100
#: What a value takes in memory: as stored, twice while it is gathered, and as two ranks.
_VALUE_BYTES = 32


@dataclass(frozen=True)
class Gathered:
    """Streams of equal length as they were stored, a row for each."""

    source: str
    names: tuple[str, ...]
    stored: Any
    form: Form
    stopped: bool
    left_out: str | None = None


def _length(count: int, source: str, settings: Settings) -> int:
    """Return how many values to read from each of `count` streams."""
    if not 2 <= count <= MAX_STREAMS:
        remedy = "use audit for one" if count < 2 else "check which way they lie, or give fewer"
        raise InputError(f"{source} has {count:,} streams, and from 2 to {MAX_STREAMS:,} are allowed; {remedy}.")
    return settings.samples or _USUAL_VALUES // count


def _check_room(count: int, length: int) -> None:
    check_memory(_VALUE_BYTES * count * length, f"{count:,} streams of {length:,} values", "give fewer samples")


def _from_array(array: Any, source: str, names: Callable[[int], str], form: Form, settings: Settings) -> Gathered:
    if array.ndim != 2:
        raise InputError(f"{source} has shape {array.shape}; give two axes, one of streams and one of values.")
    stored = array[:, : _length(len(array), source, settings)]
    if not stored.size:
        raise InputError(f"{source} is empty; give each stream some values.")
    _check_room(*stored.shape)
    return Gathered(
        source, tuple(map(names, range(len(array)))), np.array(stored, order="C"), form, stored.size < array.size
    )


def _from_sources(
    source: str, names: Sequence[str], sources: Iterable[Any], column: str | int | None, settings: Settings
) -> Gathered:
    length = _length(len(names), source, settings)
    law = settings.law or NORMAL
    rows: list[Any] = []
    forms = set()
    for name, each in zip(names, sources, strict=True):
        each = (isinstance(each, str) and load_function(each)) or each
        with open_source(each, law, dtype=settings.dtype, column=column, limit=length, name=name) as opened:
            # Only a source that may never end has a usual count. Text is taken to be as long as the text before it.
            known = opened.total or (rows[-1].size if rows else 0)
            _check_room(len(names), length if opened.usual else min(length, known))
            rows.append(np.array(Stream(opened, length).take(length)))
        forms.add((opened.form == "text", rows[-1].dtype.name))
        if not rows[-1].size:
            raise InputError(f"{name} is empty; give each stream some values.")
        if len(forms) > 1:
            raise InputError(
                f"{name} is not stored as {names[0]} is; give all the streams as one type, or all as text."
            )
        if settings.progress:
            settings.progress(len(rows), 0)

    sizes = [row.size for row in rows]
    shortest = min(sizes)
    if shortest < max(sizes) / 2 and settings.samples is None:
        raise InputError(
            f"{names[sizes.index(shortest)]} has only {shortest:,} values, and others have {max(sizes):,} or more; "
            f"leave it out, or give ",
            Option("samples", shortest),
            " to cut them all so short.",
        )
    stopped = shortest < max(sizes) or (shortest == length and opened.total != length)
    stored = np.stack([row[:shortest] for row in rows], dtype=rows[0].dtype)
    return Gathered(source, tuple(names), stored, opened.form, stopped)


def _seeds(seeds: Any) -> list[Any]:
    if isinstance(seeds, Iterable) and not isinstance(seeds, str):
        return list(itertools.islice(seeds, MAX_STREAMS + 1))
    return list(range(check_count("seeds", _USUAL_SEEDS if seeds is None else seeds, least=2, most=MAX_STREAMS)))


def _from_seeds(function: Callable[[Any], Any], source: str, seeds: Any, settings: Settings) -> Gathered:
    seeds = _seeds(seeds)
    names = [f"seed {seed if isinstance(seed, int | np.integer) else shown(seed)}" for seed in seeds]
    sources = (called(function, f"{source}, given {name},", seed) for name, seed in zip(names, seeds, strict=True))
    return _from_sources(source, names, sources, None, settings)


def _counts_up(numbers: Any) -> bool:
    return bool(numbers.size > 1 and numbers[0] in (0, 1) and np.all(np.diff(numbers) == 1))


def _table(first: Chunk, chunks: Iterable[Chunk], most_rows: int) -> Any:
    """Return a text table's numbers, up to the chunk that has one row more than `most_rows`."""
    parts = []
    rows = 0
    for values in table_values(itertools.chain([first], chunks), None):
        parts.append(values)
        rows += len(values)
        _check_room(rows, values.shape[1])
        if rows > most_rows + 1:
            break
    return np.concatenate(parts)


def _from_text(file: IO[bytes], source: str, by: str, settings: Settings) -> Gathered:
    layout, chunks = stream_table(as_text(file), source, expect="matrix")
    if layout.header.unfilled:
        raise InputError(
            f"{source} has no numbers under {shown(layout.header.unfilled[0])}; fill in or remove that column."
        )
    most_rows = MAX_STREAMS if by == "rows" else settings.samples or _USUAL_VALUES // max(len(layout.columns) - 1, 1)
    table = _table(next(chunks), chunks, most_rows)
    headings = [f"column {shown(name)}" for name in layout.names or ()]
    if layout.numbered:
        # Above fractions, 0, 1, 2, … can only be the names that pandas gives.
        if np.all(table[1:] % 1 == 0):
            raise numbered_error(source)
        headings = [f"the column headed {number:.0f}" for number in table[0]]
        table = table[1:]

    left_out = None
    if (by == "columns" or layout.names) and len(table) > 9 and _counts_up(table[:, 0]):
        left_out = headings[0] if headings else "column 1"
        table = table[:, 1:]
    if by == "rows":
        names = [f"row {row + 1}" for row in range(len(table))]
    else:
        names = (headings or [f"column {place + 1}" for place in layout.columns])[-table.shape[1] :]
    gathered = _from_array(table if by == "rows" else table.T, source, names.__getitem__, "text", settings)
    return dataclasses.replace(gathered, left_out=left_out)


def _from_file(path: str | os.PathLike[str], by: str | None, settings: Settings) -> Gathered:
    source = str(path)
    with open_binary(path, whole=False) as file:
        if by is None:
            raise InputError(
                f"the streams of {source} may lie either way; give ",
                Option("by", "columns"),
                " or ",
                Option("by", "rows"),
                ".",
            )
        array = npy_array(file, source)
        if array is None:
            return _from_text(file, source, by, settings)
        names = f"{by[:-1]} {{}}".format
        return _from_array(array if by == "rows" else array.T, source, lambda at: names(at + 1), "array", settings)


def gather(streams: Any, by: str | None, seeds: Any, column: str | int | None, settings: Settings) -> Gathered:
    """Read whatever `audit_streams` accepts."""
    by = None if by is None else check_choice("by", by, ("rows", "columns"))
    source = streams if isinstance(streams, str) else name_of(streams)
    streams = (isinstance(streams, str) and load_function(streams)) or streams
    is_table = isinstance(streams, str | os.PathLike) or hasattr(streams, "shape")
    for name, value, applies, use in (
        ("seeds", seeds, callable(streams), "a function of a seed"),
        ("by", by, is_table, "one array or table"),
        ("column", column, not is_table and not callable(streams), "a list of tables"),
    ):
        if value is not None and not applies:
            raise InputError(Option(name, value), f" is only for {use}; leave it out.")

    if callable(streams):
        return _from_seeds(streams, source, seeds, settings)
    if isinstance(streams, str | os.PathLike):
        return _from_file(streams, by, settings)
    from_sources = functools.partial(_from_sources, column=column, settings=settings)
    if hasattr(streams, "columns") and by != "rows":
        names = [f"column {shown(name)}" for name in streams.columns]
        return from_sources("a data frame", names, (streams[name] for name in streams.columns))
    if is_table:
        array = as_numbers(streams, "streams")
        names_of = "streams[:, {}]" if by == "columns" else "streams[{}]"
        return _from_array(array.T if by == "columns" else array, "an array", names_of.format, "array", settings)
    if isinstance(streams, Mapping):
        return from_sources("the mapping", [str(name) for name in streams], streams.values())

    sources = list(itertools.islice(streams, MAX_STREAMS + 1)) if isinstance(streams, Iterable) else []
    if not sources or isinstance(sources[0], int | float | np.number):
        raise InputError(
            f"streams={shown(streams)} holds no streams; give an array of two axes, a list of sources, "
            "or a function of a seed."
        )
    names = [str(each) if isinstance(each, str | os.PathLike) else f"streams[{at}]" for at, each in enumerate(sources)]
    return from_sources("the list", names, sources)
