"""The random inputs of one step in their order of use: noted for test vectors, or given in place of fresh ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array, approximate
from fixedwalk.arithmetic.formats import Format
from fixedwalk.ir.instructions import Line
from fixedwalk.support.errors import InputError

__all__ = ["DRAWS", "WORDS", "Piece", "Tape"]

#: The kinds of input: the draws of each law, and 32-bit words for stochastic rounding and for random integers.
DRAWS = {"normal": "normals", "uniform": "uniforms"}
WORDS = "words"


class Piece(NamedTuple):
    """What one instruction took of one kind: `values`, as (entry, chain), from place `start` of each chain's inputs."""

    chains: slice
    start: int
    values: Array
    format: Format | None
    use: str


class Tape:
    """Follows one step of some chains. An instruction that takes random inputs then runs in Python, and reports here.

    Parameters
    ----------
    given
        For any kind of input, an array of (chain, entry) to use in place of fresh values. NaN marks a missing one.
    complete
        Whether a missing value of a kind that is given is an error. Otherwise a fresh one stands in.
    """

    def __init__(self, chains: int, given: Mapping[str, Array] | None = None, *, complete: bool = True) -> None:
        self._given = given or {}
        self._complete = complete
        self.pieces: dict[str, list[Piece]] = {kind: [] for kind in (*DRAWS.values(), WORDS)}
        #: How many values of each kind each chain has taken.
        self.counts = {kind: np.zeros(chains, np.uint32) for kind in self.pieces}

    def given(self, kind: str, chains: slice, fresh: Array, line: Line) -> Array | None:
        """Return the next given values, shaped like the `fresh` ones, or None if that kind is not given."""
        if kind not in self._given:
            return None
        start = int(self.counts[kind][chains.start])
        found = self._given[kind][chains, start : start + len(fresh)].T
        present = ~np.isnan(approximate(found))
        if len(found) == len(fresh) and present.all():
            return found
        if self._complete:
            raise InputError(
                f"{line}: the step needs at least {start + len(fresh):,} {kind}, and fewer were given; "
                "give all that it takes, in their order of use."
            )
        mixed = approximate(fresh).copy()
        mixed[: len(found)][present] = found[present]
        return mixed

    def note(self, kind: str, chains: slice, values: Array, format: Format | None, use: str) -> None:
        """Keep the values that some chains have taken."""
        start = int(self.counts[kind][chains.start])
        self.pieces[kind].append(Piece(chains, start, values.copy(), format, use))
        self.counts[kind][chains] += len(values)

    def table(self, kind: str, blank: Array) -> Array:
        """Return all that was taken of a kind, as (chain, entry). A chain that took less ends in `blank`."""
        counts = self.counts[kind]
        values = np.tile(blank, (len(counts), counts.max(initial=0)))
        for piece in self.pieces[kind]:
            values[piece.chains, piece.start : piece.start + len(piece.values)] = piece.values.T
        return values

    def formats(self, kind: str, known: list[Format | None]) -> Array:
        """Return for each entry of a kind's `table` the place of its format among the `known`, or −1 if it is blank."""
        counts = self.counts[kind]
        places = np.full((len(counts), counts.max(initial=0)), -1, np.int32)
        for piece in self.pieces[kind]:
            places[piece.chains, piece.start : piece.start + len(piece.values)] = known.index(piece.format)
        return places

    def uses(self) -> list[tuple[str, int]]:
        """Return the operations that took the first chain's words, each with how many."""
        return [(piece.use, len(piece.values)) for piece in self.pieces[WORDS] if not piece.chains.start]
