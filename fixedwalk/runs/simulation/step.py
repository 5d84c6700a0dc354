"""One step of a user's chain from given inputs, and the inputs that its steps take."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fixedwalk.arithmetic.api import as_values, as_whole
from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.formats import Format
from fixedwalk.backends.records import RecordOptions
from fixedwalk.backends.runner import ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.stepper import EXACT_SAMPLERS, Stepper, Stretch
from fixedwalk.backends.tape import DRAWS, WORDS, Tape
from fixedwalk.backends.target import Target
from fixedwalk.frontends.chain import Chain
from fixedwalk.ir.instructions import STATE, Rounds
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.engine import Drawn
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.simulation.binding import Binding
from fixedwalk.runs.simulation.pilot import pilot_of
from fixedwalk.runs.step_inputs import given_values, given_words, one_line_each
from fixedwalk.samplers.live import BlackBox
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import Result

__all__ = ["ChainStep", "SingleSteps"]

_NO_WORD = np.zeros((), np.uint32)


@dataclass(frozen=True, repr=False, eq=False)
class ChainStep(Result):
    """One implemented step of a `Chain`, with the inputs' leading axes.

    Attributes
    ----------
    x, Y
        The state before and after.
    normals, uniforms, words
        What the step took, in order of use. If it branches, those that took fewer end in NaN, or in words of 0.
    word_uses
        The operations that took the first step's words, in order: the line and the name of each, and how many it took.
    rows
        Each recorded row as one vector, with NaN for the entries that a step did not record.
    """

    view: ClassVar[str] = "chain_step"

    x: Array
    normals: Array
    uniforms: Array
    words: Array
    word_uses: tuple[tuple[str, int], ...]
    rows: Mapping[str, Array]
    Y: Array
    overflows: int


def _as_users_get(values: Array, formats: list[Format | None]) -> Array:
    """Return float64 values if all the formats fit one, and otherwise exact objects."""
    wide = next((format for format in formats if format is not None and not format.fits_float64), None)
    return as_values(values, wide)


class SingleSteps:
    """Takes single implemented steps of a chain on a machine, and follows their random inputs."""

    def __init__(self, binding: Binding, carrier: Carrier) -> None:
        self.binding = binding
        self._carrier = carrier
        self._program = binding.pilot.program
        self._ordered = not binding.pilot.conventions.keyed
        #: A live generator must lose no values.
        self._samplers = {
            law: EXACT_SAMPLERS[law] if isinstance(sampler, BlackBox) else sampler
            for law, sampler in binding.samplers.items()
        }
        rules = [binding.rules.usual, *binding.rules.named.values()]
        #: The formats in which a step may compute.
        self.formats = list(dict.fromkeys(summation.result.format for summation in rules))

    @classmethod
    def of(cls, chain: Chain, machine: Machine) -> SingleSteps:
        """Check a chain, and settle its formats as a run does."""
        binding = Binding(chain, pilot_of(chain), machine)
        binding.check_runnable()
        steps = cls(binding, binding.precision(0).carrier)
        if not steps._ordered:
            raise InputError(f"{chain.name} takes its draws by key, in no order; give a Chain with a NumPy step.")
        return steps

    def _target(self, tape: Tape | None = None) -> Target:
        return self.binding.rules.target(self._carrier, self._samplers, tape)

    def _take(self, step_range: StepRange, states: Array, tape: Tape) -> Stretch:
        runner = ProgramRunner(self._program, self._target(tape), RecordOptions(rows=True))
        return Stretch(runner.advance(step_range, states), self._carrier)

    def _draws(self, tape: Tape, kind: str) -> Array:
        return tape.table(kind, self._carrier.array(np.nan))

    def visited(self, chains: int, steps: int) -> Array:
        """Return the start, and the states of a short run from it, with a line for each."""
        stepper = Stepper(self._program, self._carrier, self._samplers, self.binding.rules)
        starts = stepper.starts(self.binding.chain.point, chains, Counter())
        kept = stepper.advance(0, np.arange(chains), 0, steps, starts).kept
        states = np.concatenate([starts[:1], kept.reshape(-1, starts.shape[1])])
        return self._as_state(states)

    def _as_state(self, values: Array) -> Array:
        if self.binding.rules.whole_state:
            return as_whole(values, self.binding.pilot.dtype)
        return as_values(values, self.binding.format_of(STATE))

    # Dumps

    def dump_entries(self, seed: int, block: Block, states: Array) -> dict[str, Array | Drawn]:
        """Take a block's one step again, and return what it drew."""
        if not self._ordered:
            return {}
        tape = Tape(len(states))
        self._take(StepRange(seed, block.numbers, block.first, 1), states, tape)
        entries: dict[str, Array | Drawn] = {}
        for kind in DRAWS.values():
            entries[f"{kind}_hat"] = Drawn(self._draws(tape, kind), tape.formats(kind, self.formats), self.formats)
        entries[WORDS] = tape.table(WORDS, _NO_WORD)
        if not self._program.straight:
            entries |= {f"{kind}_count": counts for kind, counts in tape.counts.items()}
        return entries

    def word_uses(self) -> list[tuple[str, int]]:
        """Do as `Engine.word_uses`."""
        if not (self._ordered and self._program.straight):
            return []
        tape = Tape(1)
        self._take(StepRange(0, np.arange(1), 0, 1), self._stored(self.binding.chain.point[None])[0], tape)
        return tape.uses()

    # Steps from given inputs

    def _stored(self, states: Array) -> tuple[Array, int]:
        """Round states into the format of row Y, and count the overflows."""
        if not self.binding.rules.whole_state:
            with np.errstate(all="ignore"):
                stored, overflows = self._target().constant(states, STATE, Rounds.TO_NEAREST)
            self._target().rule(STATE, Rounds.TO_NEAREST).report(overflows, "x")
            return stored, overflows
        dtype = self.binding.pilot.dtype
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not all(least <= x <= most and x == int(x) for x in states.ravel().tolist()):
            raise InputError(f"the state of {self.binding.chain.name} is whole numbers of {dtype}; give x as such.")
        return self._carrier.array(states), 0

    def _state_shape(self, states: Array) -> tuple[int, ...]:
        """Return the last axes of some states: those of the start, or one if they are flattened, as a dump's are."""
        start = self.binding.chain.start
        if start.ndim and states.shape[-start.ndim :] == start.shape:
            return tuple(start.shape)
        if states.shape[-1:] == (start.size,):
            return (start.size,)
        if start.ndim:
            raise InputError(f"x has shape {states.shape}; its last axes must be those of the start, {start.shape}.")
        return ()

    def step(self, x: Any, normals: Any, uniforms: Any, words: Any, seed: int, *, complete: bool = True) -> ChainStep:
        """Do as `fixedwalk.step`. Unless the inputs are `complete`, the samplers supply the draws that are missing."""
        states = given_values("x", x)
        shape = self._state_shape(states)
        leading = states.shape[: states.ndim - len(shape)]
        inputs = {"x": states.reshape(*leading, math.prod(shape))}
        for kind, draws in zip(DRAWS.values(), (normals, uniforms), strict=True):
            inputs[kind] = np.atleast_1d(given_values(kind, [] if draws is None else draws))
        if words is not None:
            inputs |= given_words(words if isinstance(words, Mapping) else {WORDS: words}, [WORDS])

        batch, inputs = one_line_each(inputs)
        if not math.prod(batch):
            raise InputError(f"the leading axes {batch} hold no step; give at least one.")
        if self.binding.rules.whole_state and self._carrier is SINGLE and np.abs(approximate(states)).max() > 2**53:
            return SingleSteps(self.binding, DOUBLE).step(x, normals, uniforms, words, seed, complete=complete)
        states, overflows = self._stored(inputs.pop("x"))

        tape = Tape(len(states), inputs, complete=complete)
        stretch = self._take(StepRange(seed, np.arange(len(states)), 0, 1), states, tape)
        for kind, given in inputs.items():
            if complete and self._program.straight and (taken := tape.counts[kind][0]) != given.shape[1]:
                raise InputError(f"the step takes {taken:,} {kind}, and {given.shape[1]:,} were given; give that many.")

        def vectors(values: Array) -> Array:
            return _as_users_get(values, self.formats).reshape(*batch, values.shape[1])

        def state(values: Array) -> Array:
            return self._as_state(values).reshape((*batch, *shape))

        used_words = tape.table(WORDS, _NO_WORD)
        return ChainStep(
            x=state(states),
            normals=vectors(self._draws(tape, "normals")),
            uniforms=vectors(self._draws(tape, "uniforms")),
            words=used_words.reshape(*batch, used_words.shape[1]),
            word_uses=tuple(tape.uses()),
            rows={row: vectors(values) for row, values in stretch.rows.items() if row != STATE},
            Y=state(stretch.last),
            overflows=overflows + stretch.overflows.total(),
        )
