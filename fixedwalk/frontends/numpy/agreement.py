"""Testing that a traced step is the step that plain NumPy takes.

A few steps are taken both ways, from the same states and with the same draws. A sound step may still differ, since the
two round differently and a step can magnify that without limit. So a difference counts only if rounding cannot explain
it: on each side, errors larger than float16's must change the result by much less. Nothing counts in a step that
tests exact ties, as between two equal energies of a lattice, since any rounding decides those by chance.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.rounding import make_rounding
from fixedwalk.arithmetic.sums import Summation
from fixedwalk.backends.stepper import EXACT_SAMPLERS, Floats, Rules, Stepper, Stretch
from fixedwalk.backends.target import NamedType
from fixedwalk.frontends.numpy.front_end import NumpyFrontEnd
from fixedwalk.frontends.numpy.mistakes import UsersFunction
from fixedwalk.frontends.numpy.noted_draws import DRAWN, GIVEN, Note, NotingGenerator, RepeatingGenerator
from fixedwalk.frontends.numpy.plain_runs import TooLongError, call_plainly
from fixedwalk.ir.program import Program
from fixedwalk.support.errors import FixedwalkError, InputError

if TYPE_CHECKING:
    from fixedwalk.frontends.chain import Chain

__all__ = ["check_agreement"]

_SEED = 0xA62EE
#: The steps that are compared: as many as the work pays for, and no more once so many instructions have been traced.
_MOST_STEPS, _FEWEST_STEPS, _WORK, _MOST_TRACED = 20, 2, 2**20, 500
#: So many steps must differ, of at most so many that are examined.
_WITNESSES, _MOST_EXAMINED = 2, 6

#: A difference is examined if it is this share of the value, and counts if it is this many times what errors cause.
_LEAST_GAP, _MARGIN = 1 / 32, 8
#: A value below this share of the largest one may be all rounding error.
_NEGLIGIBLE = 2.0**-20
#: The errors: plain NumPy gets its state and draws off by up to this share, and the trace runs on coarse machines.
_SHAKE, _SHAKES = 2.0**-10, 8


class _Machine(NamedTuple):
    """How a traced step is made to err."""

    format: str
    mode: str
    pairwise: bool = True
    #: Whether the types that the step names keep their own formats.
    with_types: bool = False


_COARSE = (
    *(_Machine("e10m10", mode) for mode in ("up", "down", "stochastic")),
    *(_Machine("e10m9", mode) for mode in ("nearest-even", "stochastic")),
    _Machine("e10m11", "stochastic"),
)
#: These err so little that they change only a step that meets an exact tie. Each takes so many steps to find one.
_FINE = tuple(_Machine(f"e10m{bits}", "stochastic", pairwise) for bits in range(30, 34) for pairwise in (False, True))
_FINE_STEPS = 16


class _Step(NamedTuple):
    """What one step did: its calls of ``rng``, and its new state as a flat vector."""

    notes: list[Note]
    state: Floats

    @property
    def calls(self) -> list[tuple[str, int]]:
        """The label and the size of each note."""
        return [(note.label, note.values.size) for note in self.notes]

    @property
    def values(self) -> Floats:
        """All that the step computed: its state, and then the parameters of its draws."""
        return np.concatenate([self.state, *(note.values for note in self.notes if note.label.startswith(GIVEN))])


def _traced_step(stretch: Stretch, column: int) -> _Step:
    """Read one step of a stretch of a single chain."""
    outcome = stretch.outcome
    turns = {event: outcome.turns[event][column, 0] for event in outcome.records}
    noted = [event for event, turn in turns.items() if turn and event.label.startswith((DRAWN, GIVEN))]
    noted.sort(key=turns.__getitem__)
    return _Step([Note(event.label, outcome.records[event][:, column, 0]) for event in noted], stretch.kept[0, column])


def _one_step(stepper: Stepper, state: Floats, number: int) -> _Step:
    """Take a step from a state. Its `number` fixes its draws."""
    states = stepper.starts(state, 1, Counter())
    return _traced_step(stepper.advance(_SEED, np.arange(1), number, 1, states, rows=True), 0)


def _gaps(a: _Step, b: _Step, scales: Floats) -> Floats:
    """Return how far apart each value of two steps lies. Values that are not finite show nothing, and give NaN."""
    ours, theirs = a.values, b.values
    gaps = np.abs(ours - theirs) / scales
    return np.where(ours == theirs, 0.0, np.where(np.isfinite(gaps), gaps, np.nan))


class _Trial(NamedTuple):
    """One traced step: its number, the state before it, and what it did."""

    number: int
    before: Floats
    traced: _Step


class _Comparison:
    """A chain's step, traced again with its draws noted."""

    def __init__(self, chain: Chain, step: UsersFunction) -> None:
        self._chain = chain
        self._dtype = step.start.dtype
        self._state_type = step.state_type
        self.front_end = NumpyFrontEnd(step, NotingGenerator)
        # The pilot has traced the step twice already, and found no memory.
        self._program = Program(self.front_end, check=False)
        self._ideal = Stepper(self._program, SINGLE, EXACT_SAMPLERS)
        #: The greatest size that each coordinate has had.
        self._sizes = np.abs(SINGLE.array(chain.point))

    def trials(self, steps: int) -> Iterator[_Trial]:
        """Yield the steps of one ideal chain from the start, while it is finite and cheap to trace."""
        state = SINGLE.array(self._chain.point)
        count = 1 if self._program.growing else steps
        most_traced = self._program.traced + _MOST_TRACED
        for first in range(0, steps, count):
            stretch = self._ideal.advance(_SEED, np.arange(1), first, count, state[None], rows=True)
            for column in range(count):
                traced = _traced_step(stretch, column)
                if not np.isfinite(traced.state).all():
                    return
                self._sizes = np.maximum(self._sizes, np.abs(traced.state))
                yield _Trial(first + column, state, traced)
                state = traced.state
            if self._program.traced > most_traced:
                return

    def plain_step(self, before: Floats, notes: list[Note]) -> _Step | None:
        """Take a step on plain NumPy with some noted draws. Return None if that shows nothing."""
        shape = (1, *self._chain.start.shape) if self._chain.batched else self._chain.start.shape
        rng = RepeatingGenerator(notes)
        try:
            with np.errstate(all="ignore"):
                result = call_plainly(self._chain.step, [before.astype(self._dtype).reshape(shape)], rng)
                state = np.asarray(result).astype(np.float64, casting="same_kind").reshape(before.shape)
        except Exception:
            # Plain NumPy may raise where the machine gives NaN, as for the logarithm of a negative number.
            return None
        return _Step(rng.notes, state) if rng.comparable else None

    def _shaken_steps(self, trial: _Trial) -> Iterator[_Step | None]:
        """Yield the plain step from real inputs that are slightly off."""
        rng = np.random.default_rng(_SEED)

        def shaken(values: Floats) -> Floats:
            return values * (1 + _SHAKE * rng.uniform(-1, 1, values.shape))

        def is_whole(values: Floats) -> bool:
            return bool((values == np.rint(values)).all())

        for _ in range(_SHAKES):
            before = shaken(trial.before) if self._dtype.kind == "f" else trial.before
            notes = [x if is_whole(x.values) else Note(x.label, shaken(x.values)) for x in trial.traced.notes]
            yield self.plain_step(before, notes)

    def _stepper(self, machine: _Machine) -> Stepper:
        def summation(format: str) -> Summation:
            rule = make_rounding(format, machine.mode)
            return Summation(rule, rule, pairwise=machine.pairwise)

        types = {name: NamedType(summation(name), {}) for name in self._program.types if machine.with_types}
        rules = Rules(summation(machine.format), {}, types, whole_state=self._dtype.kind != "f")
        return Stepper(self._program, SINGLE, EXACT_SAMPLERS, rules)

    def _coarse_steps(self, trial: _Trial) -> Iterator[_Step | None]:
        """Yield the traced step on machines that err in every operation."""
        # The ideal side ignores the step's own types, whose range plain NumPy may leave.
        for machine in (*_COARSE, _Machine(self._state_type.name, "nearest-even", with_types=True)):
            yield _one_step(self._stepper(machine), trial.before, trial.number)

    def meets_ties(self, states: list[Floats]) -> bool:
        """Tell whether the least errors change any of many steps from some states, each with draws of its own."""
        numbers = itertools.count()
        for stepper in map(self._stepper, _FINE):
            for state in states * _FINE_STEPS:
                number = next(numbers)
                if self.gap(_one_step(self._ideal, state, number), _one_step(stepper, state, number)) >= _LEAST_GAP:
                    return True
        return False

    def scales(self, *steps: _Step) -> Floats:
        """Return the size against which each value of some steps with the same calls is measured."""
        sizes = np.abs(np.nan_to_num([step.values for step in steps], posinf=0.0, neginf=0.0)).max(axis=0)
        coordinates = slice(len(self._sizes))
        sizes[coordinates] = np.maximum(sizes[coordinates], self._sizes)
        return np.asarray(np.maximum(sizes, _NEGLIGIBLE * sizes.max()))

    def gap(self, traced: _Step, plain: _Step) -> float:
        """Return how far apart two steps lie, as a share of their values. Other calls count as all of them."""
        if traced.calls != plain.calls:
            return 1.0
        return float(np.nan_to_num(_gaps(traced, plain, self.scales(traced, plain))).max())

    def errors_explain(self, trial: _Trial, plain: _Step, gap: float) -> bool:
        """Tell whether errors move either side by a good part of the gap between them."""
        for step, with_errors in ((plain, self._shaken_steps(trial)), (trial.traced, self._coarse_steps(trial))):
            scales = self.scales(trial.traced, plain) if trial.traced.calls == plain.calls else self.scales(step)
            for other in with_errors:
                if other is None or other.calls != step.calls:
                    return True
                if not _gaps(step, other, scales).max() < gap / _MARGIN:
                    return True
        return False

    def difference(self, traced: _Step, plain: _Step) -> str:
        """Say in what two steps differ."""
        if traced.calls != plain.calls:
            return "the step draws other numbers from rng on plain NumPy than when it is simulated"
        worst = int(np.nanargmax(_gaps(traced, plain, self.scales(traced, plain))))
        values = f"is {plain.values[worst]:.4g} on plain NumPy and {traced.values[worst]:.4g} when it is simulated"
        if worst < self._chain.dimension:
            return f"the new {self._chain.coordinate_names()[worst]} {values}"
        methods = [x.label.removeprefix(GIVEN) for x in traced.notes if x.label.startswith(GIVEN) for _ in x.values]
        return f"a parameter of rng.{methods[worst - self._chain.dimension]} {values}"


def _witnesses(comparison: _Comparison, steps: int) -> Iterator[tuple[_Trial, _Step]]:
    """Yield the trials that differ by more than rounding explains, each with its step on plain NumPy."""
    examined = 0
    for trial in comparison.trials(steps):
        if comparison.front_end.open_ended or examined == _MOST_EXAMINED:
            return
        plain = comparison.plain_step(trial.before, trial.traced.notes)
        if plain is None or (gap := comparison.gap(trial.traced, plain)) < _LEAST_GAP:
            continue
        examined += 1
        if not comparison.errors_explain(trial, plain, gap):
            yield trial, plain


def _shown_difference(comparison: _Comparison, steps: int) -> str | None:
    """Say in what the traced step differs from the plain one, if so many steps show that it does."""
    witnesses = list(itertools.islice(_witnesses(comparison, steps), _WITNESSES))
    if len(witnesses) < _WITNESSES or comparison.meets_ties([trial.before for trial, _ in witnesses]):
        return None
    trial, plain = witnesses[0]
    return comparison.difference(trial.traced, plain)


def check_agreement(chain: Chain, step: UsersFunction, work: float) -> None:
    """Refuse a NumPy step, of about so much `work`, if it is shown to be another step when it is traced."""
    steps = int(min(max(_WORK // (work + 1), _FEWEST_STEPS), _MOST_STEPS))
    try:
        with np.errstate(all="ignore"):
            difference = _shown_difference(_Comparison(chain, step), steps)
    except (FixedwalkError, TooLongError):
        # These steps are not the run's, which reports what it meets itself.
        return
    if difference is not None:
        raise InputError(
            f"{step.line}: from the same state and draws, {difference}; look for Python that tracing cannot "
            "follow, such as `is` on a comparison, or `+=` on an array with no axes that has a second name."
        )
