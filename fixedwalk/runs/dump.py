"""Every trial's inputs and rows as test vectors for someone's own implementation."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import gmpy2
import numpy as np

from fixedwalk.arithmetic.api import as_values, quantize
from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate, exact_array, mapped
from fixedwalk.arithmetic.export import codes, storable
from fixedwalk.arithmetic.formats import Format
from fixedwalk.files.hex_words import Field, write_hex
from fixedwalk.files.output import whole_file
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.engine import CoupledSteps, Drawn, Engine, Stored
from fixedwalk.support.checks import check_memory
from fixedwalk.support.errors import InputError
from fixedwalk.support.version import FORMAT_VERSION, __version__

__all__ = ["DUMP_SUFFIXES", "Dump", "check_dumpable"]

DUMP_SUFFIXES = (".npz", ".hex")

#: The names of a dump's own entries, and of the arguments of ``np.savez``.
_TAKEN = ("settings", "format_version", "x_code", "file", "allow_pickle")

_Entry: TypeAlias = Array | Stored | Drawn


class _Coded(NamedTuple):
    """Implemented values, with their codes and each code's bits. The code is 0 where it is `unknown`."""

    values: Array
    codes: Array
    bits: Array
    unknown: Array
    formats: list[Format]


def _values(entry: _Entry) -> Array:
    return entry if isinstance(entry, np.ndarray) else entry.values


def _padded(parts: list[Array | None], lines: list[int], blank: Any) -> Array:
    """Join the blocks' parts of an array. A step that branches may have fewer entries in some, or none."""
    found = [part for part in parts if part is not None]
    if len(found) == len(parts) and len({part.shape[1:] for part in found}) == 1:
        return np.concatenate(found)
    plain = all(part.dtype.kind in "fiu" for part in found)
    whole = np.full((sum(lines), max(part.shape[1] for part in found)), blank, found[0].dtype if plain else object)
    for part, end in zip(parts, itertools.accumulate(lines), strict=True):
        if part is not None:
            whole[end - len(part) : end, : part.shape[1]] = part if plain else exact_array(part)
    return whole


def _joined(parts: list[_Entry | None], lines: list[int]) -> _Entry:
    model = next(part for part in parts if part is not None)
    blank = 0 if _values(model).dtype.kind in "iu" else np.nan
    values = _padded([None if part is None else _values(part) for part in parts], lines, blank)
    if isinstance(model, Drawn):
        return Drawn(values, _padded([getattr(part, "places", None) for part in parts], lines, -1), model.formats)
    return Stored(values, model.format) if isinstance(model, Stored) else values


def _holds(format: Format, values: Array) -> bool:
    """Tell whether a format holds all the values. A recorded row may have been computed in another."""
    sizes = np.abs(approximate(values))
    if (sizes == np.inf).any() and not getattr(format, "infinities", False):
        return False
    finite = values[sizes < np.inf]
    numbers = finite if values.dtype == np.float64 else exact_array(finite)
    return bool((quantize(numbers, format, overflow="saturate") == numbers).all())


def _coded(entry: Stored | Drawn) -> _Coded | None:
    """Return an entry with its codes, or None if some value has no format that holds it."""
    if isinstance(entry, Stored):
        entry = Drawn(entry.values, np.zeros(entry.values.shape, np.int8), [entry.format])
    values, places = entry.values, entry.places
    unknown, bits = places < 0, np.zeros(values.shape, np.int16)
    parts = []
    for place, format in enumerate(entry.formats):
        if not (here := places == place).any() and values.size:
            continue
        if format is None or not _holds(format, values[here]):
            return None
        bits[here] = format.width
        if not format.has_nan:
            unknown |= here & np.isnan(approximate(values))
        parts.append((format, here & ~unknown))

    found = [codes(values[known], format) for format, known in parts]
    if any(part.dtype.kind == "U" for part in found) or len({part.dtype for part in found}) > 1:
        # Signed and unsigned codes share a type only if they leave it a spare bit.
        kind = np.int64 if bits.max(initial=0) < 64 else np.result_type(*(part.astype(str) for part in found))
    else:
        kind = found[0].dtype if found else np.int64
    all_codes = np.full(values.shape, 0, kind)
    for (_, known), part in zip(parts, found, strict=True):
        all_codes[known] = part
    formats = [format for format, _ in parts]
    widest = next((format for format in formats if not format.fits_float64), None)
    return _Coded(as_values(values, widest), all_codes, bits, unknown, formats)


def _spelled(name: str, entry: _Entry) -> Iterator[tuple[str, Array]]:
    """Yield an entry, and its codes if it has any, in types that need no pickle."""
    if not isinstance(entry, np.ndarray) and (coded := _coded(entry)):
        yield name, storable(coded.values)
        yield f"{name.removesuffix('_hat')}_code", coded.codes
    else:
        values = _values(entry)
        yield name, values if values.dtype.kind in "biu" else storable(values)


def _field(name: str, entry: _Entry) -> Field | None:
    """Return an entry as words of a hex file, or None if it has no codes."""
    name, lines = name.removesuffix("_hat"), len(_values(entry))
    if isinstance(entry, np.ndarray):
        whole = entry.reshape(lines, -1)
        bits = np.broadcast_to(1 if whole.dtype == bool else 8 * whole.itemsize, whole.shape)
        return Field(name, "", whole, bits, np.broadcast_to(False, whole.shape))
    if (coded := _coded(entry)) is None:
        return None
    whole = mapped(gmpy2.mpz, coded.codes.astype(object)) if coded.codes.dtype.kind == "U" else coded.codes
    arrays = (array.reshape(lines, -1) for array in (whole, coded.bits, coded.unknown))
    return Field(name, " or ".join(map(str, coded.formats)), *arrays)


def _is_hex(path: Path) -> bool:
    return path.suffix.lower() == ".hex"


def check_dumpable(engine: Engine, path: Path) -> None:
    """Refuse, before any trial is run, a hex file of a state that has no codes."""
    if _is_hex(path) and engine.formats["Y"] is None and engine.whole_format is None:
        raise InputError(f"the state is exact, so it has no bits to write to {path}; give row Y a format.")


class Dump:
    """Gathers a run's trials as they are taken. Threads may share it."""

    def __init__(self, engine: Engine, count: int, reference: Carrier) -> None:
        self._engine = engine
        self._count = count
        self._bytes_each = 8 if reference.dtype == np.float64 else 4 * (reference.bits + 40)
        self._blocks: dict[int, dict[str, _Entry]] = {}
        #: The entries that tell of the implemented side, and have a line for each trial.
        self._implemented: set[str] = set()

    def add(self, block: Block, done: CoupledSteps) -> None:
        """Keep a block of trials."""
        formats, rows = self._engine.formats, done.rows()
        formats = {**formats, "Y": self._engine.whole_format or formats["Y"]}
        _, states = rows.pop("x")
        taken = {*_TAKEN, *(f"{row}_{suffix}" for row in rows for suffix in ("hat", "code"))}
        if clashes := sorted(taken.intersection(rows)):
            raise InputError(f"a dump has an entry of its own called {clashes[0]!r}; give that row another name.")

        # A recorded row keeps its name, even if that is also one of these.
        others = {name: entry for name, entry in done.dump_entries().items() if name.removesuffix("_hat") not in rows}
        sizes = [states.size, *(ideal.size for ideal, _ in rows.values()), *(_values(x).size for x in others.values())]
        needed = 8 * self._bytes_each * sum(sizes) / len(states) * self._count
        check_memory(needed, f"a dump of {self._count:,} trials", "dump fewer trials")

        entries: dict[str, _Entry] = {"x": Stored(states, formats["Y"]), **others}
        for row, (ideal, implemented) in rows.items():
            entries[row] = ideal
            entries[f"{row}_hat"] = Stored(implemented, formats.get(row))
        self._blocks[block.chains.start] = entries

        of_trials = [name for name in others if not name.startswith("void_")]
        ours = [name for name in of_trials if name.endswith(("_hat", "_count")) or name.startswith("words")]
        self._implemented.update(["x", *ours, *(f"{row}_hat" for row in rows)])

    def write(self, path: Path, settings: Mapping[str, Any]) -> None:
        """Save all trials in one file of the suffix's kind, with the engine's settings and some of the run's."""
        blocks = [self._blocks[first] for first in sorted(self._blocks)]
        lines = [len(_values(block["x"])) for block in blocks]
        names = dict.fromkeys(name for block in blocks for name in block)
        entries = {name: _joined([block.get(name) for block in blocks], lines) for name in names}
        settings = {"version": __version__, **settings, **self._engine.describe()}
        uses = self._engine.word_uses()
        if _is_hex(path):
            self._write_hex(path, entries, uses, settings)
            return

        arrays = {key: array for name, entry in entries.items() for key, array in _spelled(name, entry)}
        arrays |= self._engine.dump_constants()
        described = json.dumps({**settings, "word_uses": uses} if uses else settings)
        with whole_file(path) as file:
            np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, settings=described, **arrays)

    def _write_hex(
        self, path: Path, entries: Mapping[str, _Entry], uses: list[tuple[str, int]], settings: Mapping[str, Any]
    ) -> None:
        wanted = {name: entry for name, entry in entries.items() if name in self._implemented and _values(entry).size}
        fields = {name: _field(name, entry) for name, entry in wanted.items()}
        if "words_count" in fields and (words := fields.get("words")):
            untaken = np.arange(words.codes.shape[1]) >= _values(entries["words_count"])[:, None]
            fields["words"] = words._replace(unknown=untaken)

        remarks = [
            f"left out, as no format holds it: {name.removesuffix('_hat')}" for name in fields if not fields[name]
        ]
        first = 0
        for use, count in uses:
            remarks.append(f"random words {first} to {first + count - 1}: {use}")
            first += count
        remarks.append(f"settings: {json.dumps(settings)}")
        with whole_file(path) as file:
            write_hex(file, [field for field in fields.values() if field], remarks)
