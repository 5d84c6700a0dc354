"""The JSON Lines file in which a verdict keeps its runs, so that they need not be taken again.

The first line has the release and the seed. Each later one has some consecutive runs: the `key` of all that they depend
on, the number of the `first`, and their `arrays` as an ``.npz`` file in Base64, beside their `counts`.
"""

from __future__ import annotations

import base64
import codecs
import hashlib
import io
import json
import zipfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import IO

import numpy as np

from fixedwalk.files.journals import DAMAGE, add_line, check_format_version
from fixedwalk.questions.bias.averages import Length, Runs, take_runs
from fixedwalk.questions.bias.quantities import Quantities
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.sides import Activity, Side
from fixedwalk.support.errors import InputError
from fixedwalk.support.version import FORMAT_VERSION, __version__

__all__ = ["KeptRuns", "key_of"]

_OPENING = b'{"fixedwalk": "verdict"'
_ARRAYS = ("averages", "frozen", "lost", "kept")
#: So many runs, of at most so many steps, are taken again to see that the code is what it was.
_PROBED_RUNS, _PROBED_STEPS = 16, 512


def key_of(side: Side, seed: int, length: Length, quantities: Quantities) -> str:
    """Return a digest of what some runs depend on. The user's code enters by what the pilot and a few runs give."""
    probe = Length(0, min(length.total, _PROBED_STEPS))
    averages = take_runs(side, Job(seed), range(_PROBED_RUNS), probe, quantities).averages
    settings = side.describe() if hasattr(side, "describe") else side.carrier.name
    digest = hashlib.sha256(repr((__version__, seed, length, settings, quantities.columns.names)).encode())
    for array in (averages, *quantities.standard):
        digest.update(array.tobytes())
    return digest.hexdigest()


class KeptRuns:
    """An open file. Its `seed` is None until it has a first line."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._path = file, path
        #: By key and first run, where each line begins.
        self._places: dict[str, dict[int, int]] = defaultdict(dict)
        self.seed: int | None = None

        file.seek(0)
        if not _OPENING.startswith(file.read(len(_OPENING)).removeprefix(codecs.BOM_UTF8)):
            raise InputError(f"{path} is not a verdict's file; give one that a verdict wrote, or a new name.")
        self._end = file.seek(0)
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            if line.strip():
                self._note(line, number)
            self._end += len(line)

    def _note(self, line: bytes, number: int) -> None:
        try:
            stored = json.loads(line)
            if self.seed is None:
                check_format_version(stored, self._path)
                self.seed = int(stored["seed"])
            else:
                self._places[stored["key"]][int(stored["first"])] = self._end
        except InputError:
            raise
        except DAMAGE:
            remedy = "give another name" if number == 1 else "delete that line, and its runs will be taken again"
            raise InputError(f"{self._path}, line {number} is damaged; {remedy}.") from None

    def begin(self, seed: int) -> None:
        """Drop a line that a crash cut short, and write the first line if there is none."""
        self._file.truncate(self._end)
        if self.seed is None:
            header = {"format_version": FORMAT_VERSION, "version": __version__, "seed": seed}
            add_line(self._file, {"fixedwalk": "verdict", **header})

    def _read(self, place: int) -> Runs:
        self._file.seek(place)
        stored = json.loads(self._file.readline())
        try:
            arrays = dict(np.load(io.BytesIO(base64.b64decode(stored["arrays"]))))
            counts = stored["counts"] | {name: Counter(stored["counts"][name]) for name in ("overflows", "tallies")}
            activity = Activity(coordinate_moves=arrays.pop("coordinate_moves"), **counts)
            return Runs(**arrays, activity=activity)
        except (*DAMAGE, zipfile.BadZipFile):
            raise InputError(f"{self._path} holds damaged runs; give another name, or remove the file.") from None

    def stored(self, key: str, count: int) -> dict[int, Runs]:
        """Return, by their first run, some parts that lie among the first `count` runs and do not overlap."""
        parts, end = {}, 0
        for first, place in sorted(self._places[key].items()):
            if first >= end and first + len(runs := self._read(place)) <= count:
                parts[first], end = runs, first + len(runs)
        return parts

    def add(self, key: str, first: int, runs: Runs) -> None:
        """Put a part on disk."""
        counts = dict(vars(runs.activity))
        arrays = {"coordinate_moves": counts.pop("coordinate_moves"), **{name: vars(runs)[name] for name in _ARRAYS}}
        np.savez(packed := io.BytesIO(), **arrays)
        self._places[key][first] = self._file.seek(0, io.SEEK_END)
        encoded = base64.b64encode(packed.getvalue()).decode()
        add_line(self._file, {"key": key, "first": first, "counts": counts, "arrays": encoded})
