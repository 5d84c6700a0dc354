"""One attempt at W alone, for long runs. A kernel takes a few items at a time from their random bits to row W.

It calls the kernels that `Proposer` would, on pieces that stay in cache, and with no Python between them.
It counts nothing: an item at which anything overflows or is in doubt is marked unusual, and is left to `Proposer`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.simd.correct_rounding import Registers
from fixedwalk.arithmetic.simd.kernels import enclose
from fixedwalk.arithmetic.simd.lanes import WIDTH, any_of, as_words, rarely, where
from fixedwalk.arithmetic.simd.memory import aligned_empty, constant, load, store
from fixedwalk.ballwalk.rows import PHI, SITES, Noise, ProposedRows, U, propose
from fixedwalk.samplers.base import Quantiles
from fixedwalk.samplers.philox import Source, fill_uniforms, fill_words
from fixedwalk.samplers.rounded_normals import SCRATCH_SHAPE, fill_normals
from fixedwalk.samplers.streams import Addresses, Purpose
from fixedwalk.support.jit import inlined, lean_kernel

__all__ = ["UNUSUAL", "VOID", "AttemptSettings", "FusedAttempt"]

#: What became of an item, unless it is 0 and has its W.
VOID, UNUSUAL = 1, 2
#: A piece has at most this many items, and in many dimensions about this many coordinates.
_PIECE_ITEMS, _PIECE_COORDINATES = 256, 2**14
_NORMAL_WORDS, _UNIFORM_WORDS = SITES.index("Phi"), SITES.index("U")


class AttemptSettings(NamedTuple):
    """What one side's attempts share."""

    rules: NDArray[Any]
    #: As `propose` takes them.
    constants: NDArray[np.float64]
    pairwise: bool
    #: An R within this share of the void threshold is unusual.
    close: float


class _Piece(NamedTuple):
    """Room for some items, with a column for each."""

    counters: NDArray[np.uint32]
    #: The random words of each of `SITES`.
    words: tuple[NDArray[np.uint32], ...]
    normals: NDArray[np.float64]
    unrounded_uniforms: NDArray[np.float64]
    uniforms: NDArray[np.float64]
    void: NDArray[np.uint8]
    lengths: NDArray[np.float64]
    #: The samplers' tally, and that of `propose`.
    input_tally: NDArray[np.uint32]
    tally: NDArray[np.uint32]
    normal_scratch: NDArray[np.float64]
    tiles: NDArray[np.float64]


class _Input(NamedTuple):
    """How Φ or U is read from its random string, as in `Source`, and its errors before it is rounded."""

    bits: int
    offset: float
    relative: float
    absolute: NDArray[np.float64]


class _Items(NamedTuple):
    """Some `Addresses`, with the tags of Φ, of U, and of the words of each of `SITES`."""

    key: tuple[int, int]
    counters: NDArray[np.uint32]
    normal_tag: int
    uniform_tag: int
    word_tags: tuple[int, ...]


@inlined
def _draw(rules: NDArray[Any], normal: _Input, uniform: _Input, items: _Items, piece: _Piece) -> bool:
    """Draw a piece's words, Φ and U, and tell whether any overflowed. A value in doubt is NaN."""
    counters, words, tally = piece.counters, piece.words, piece.input_tally
    for site in range(len(words)):
        if len(words[site]):
            fill_words(counters, items.key, 0, items.word_tags[site], words[site])
    store(tally, 0, 0, 0)

    source = Source(counters, items.key, 0, items.normal_tag, normal.bits, normal.offset)
    errors = normal.relative, normal.absolute[0, 0]
    fill_normals(source, 0.0, rules[PHI:], tally, errors, words[_NORMAL_WORDS], piece.normal_scratch, piece.normals)

    source = Source(counters, items.key, 0, items.uniform_tag, uniform.bits, uniform.offset)
    unrounded = piece.unrounded_uniforms
    fill_uniforms(source, False, unrounded)
    enclose(rules[U:], tally, unrounded, uniform.relative, uniform.absolute, words[_UNIFORM_WORDS], piece.uniforms)
    return any_of(load(tally, 0, 0) != 0)


@inlined
def _note_outcomes(
    settings: AttemptSettings, piece: _Piece, overflowed: bool, outcomes: NDArray[np.uint8], first: int
) -> None:
    """Say what became of a piece's items, and clear its tally."""
    threshold = constant(settings.constants, 0, 1)
    for start in range(0, piece.tally.shape[1], WIDTH):
        counted = as_words(1.0 if overflowed else 0.0)
        for slot in range(len(piece.tally)):
            counted = counted | load(piece.tally, slot, start)
        if rarely(counted != 0):
            for slot in range(len(piece.tally)):
                store(piece.tally, slot, start, 0)

        # A normal in doubt has made R NaN.
        clear = abs(load(piece.lengths, 0, start) - threshold) >= threshold * settings.close
        uniform = load(piece.uniforms, 0, start)
        usual = (counted == 0) & clear & (uniform == uniform)
        store(outcomes, 0, first + start, where(usual, load(piece.void, 0, start), UNUSUAL))


@lean_kernel
def _attempt(
    settings: AttemptSettings,
    normal: _Input,
    uniform: _Input,
    items: _Items,
    piece: _Piece,
    outcomes: NDArray[np.uint8],
    steps: NDArray[np.float64],
) -> None:
    """Fill `outcomes`, and `steps` with W. Both have room for whole pieces."""
    size = piece.counters.shape[1]
    _, _, _, square, add, scale, divide, shrink, scalars = piece.words
    noise = Noise(square, add, scale, divide, shrink, scalars)
    unit = Registers(settings.rules, piece.tally, 0)
    for first in range(0, len(steps), size):
        for row in range(len(piece.counters)):
            for start in range(0, size, WIDTH):
                store(piece.counters, row, start, load(items.counters, row, first + start))
        overflowed = _draw(settings.rules, normal, uniform, items, piece)

        out = ProposedRows(piece.void, piece.lengths, piece.normals[:0], steps[first : first + size])
        propose(
            unit, settings.constants, settings.pairwise, None, piece.normals, piece.uniforms, noise, piece.tiles, out
        )
        _note_outcomes(settings, piece, overflowed, outcomes, first)


def _input(estimate: Quantiles) -> _Input:
    unit = 2.0**-SINGLE.bits
    source = estimate.source
    return _Input(source.bits, source.offset, estimate.relative * unit, np.array([[estimate.absolute * unit]]))


class FusedAttempt:
    """Attempts of one side, for one thread. `word_rows` tells how many words each of `SITES` takes for an item."""

    def __init__(
        self, settings: AttemptSettings, normal: Quantiles, uniform: Quantiles, dimension: int, word_rows: list[int]
    ) -> None:
        self._settings = settings
        self._inputs = _input(normal), _input(uniform)
        self._dimension = dimension
        self._word_rows = word_rows
        self._short = self._piece(WIDTH)
        self._long = self._piece(min(max(_PIECE_COORDINATES // dimension // WIDTH, 1) * WIDTH, _PIECE_ITEMS))

    def _piece(self, items: int) -> _Piece:
        def room(rows: int, dtype: Any = np.float64) -> NDArray[Any]:
            return aligned_empty((rows, items), dtype, small=True)

        return _Piece(
            counters=room(4, np.uint32),
            words=tuple(room(rows, np.uint32) for rows in self._word_rows),
            normals=room(self._dimension),
            unrounded_uniforms=room(1),
            uniforms=room(1),
            void=room(1, np.uint8),
            lengths=room(1),
            input_tally=np.zeros((2, WIDTH), np.uint32),
            tally=np.zeros((len(self._settings.rules) + 1, items), np.uint32),
            normal_scratch=aligned_empty(SCRATCH_SHAPE),
            tiles=aligned_empty((2, self._dimension, WIDTH), small=True),
        )

    def __call__(self, addresses: Addresses) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
        """Return what became of each item, and W with a row for each."""
        count = len(addresses)
        piece = self._long if count > 4 * self._long.void.size else self._short
        padded = count + -count % piece.void.size
        outcomes = np.empty((1, padded), np.uint8)
        steps = aligned_empty((padded, self._dimension))

        # U is drawn and rounded once for all attempts.
        first = addresses.again(0)
        tags = [(first if site == "U" else addresses).tag(Purpose.ROUNDING + k) for k, site in enumerate(SITES)]
        normal_tag, uniform_tag = addresses.tag(Purpose.NORMAL), first.tag(Purpose.UNIFORM)
        items = _Items(addresses.key, addresses.counters, normal_tag, uniform_tag, tuple(tags))
        _attempt(self._settings, *self._inputs, items, piece, outcomes, steps)
        return outcomes[0, :count], steps[:count]
