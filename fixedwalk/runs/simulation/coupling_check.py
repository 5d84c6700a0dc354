"""Testing that a user's coupling has the law of the step, wherever the implemented state lies."""

from __future__ import annotations

import itertools
import math

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.backends.stepper import EXACT_SAMPLERS, Floats, Stepper
from fixedwalk.distances.confidence import two_sample_margin
from fixedwalk.frontends.chain import Chain
from fixedwalk.ir.instructions import STATE
from fixedwalk.ir.program import Program
from fixedwalk.runs.simulation.ideal_run import CARRIERS, IdealRun
from fixedwalk.runs.simulation.observation import differences
from fixedwalk.runs.simulation.pilot import PILOT_SEED, Pilot
from fixedwalk.runs.simulation.runner import IdealSide
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError, StepError

__all__ = ["check_coupling"]

#: The chance that a coupling with the step's law is refused.
_FALSE_ALARM = 1e-6
#: The states are the start and those of some chains after so many steps.
_STEPS, _STATES = 16, 3
#: How far x̂ lies from x, in units of the spread.
_OFFSETS = (0.0, 1 / 16, 1.0, 16.0)
_MOST_DRAWS, _FEWEST_DRAWS = 2**14, 2**10
_COORDINATES = 16
#: Values within this many units are the same atom. The carrier's noise is 16 times less or finer.
_SAME = 2.0**-20


def _views(moves: Floats, coordinates: dict[str, int], to_x_hat: Floats, otherwise: Floats) -> dict[str, Floats]:
    """Return some functions of the moves, sorted. Moves that are not finite count as the largest.

    Where x̂ is x, the direction `otherwise` stands for the one towards it.
    """
    direction = to_x_hat / np.linalg.norm(to_x_hat) if to_x_hat.any() else otherwise
    views = {
        "the move towards x_hat": moves @ direction,
        "the distance from x": np.linalg.norm(moves, axis=1),
        "the distance from x_hat": np.linalg.norm(moves - to_x_hat, axis=1),
    }
    views |= {name: moves[:, i] for name, i in coordinates.items()}
    return {name: np.sort(np.where(np.isnan(values), np.inf, values)) for name, values in views.items()}


def _excess(first: Floats, second: Floats) -> float:
    """Return the most by which one sorted sample has a greater share below a point than the other has near or below."""
    ranks = np.arange(1, len(first) + 1)
    return max(
        float((ranks - np.searchsorted(b, a + _SAME * (1 + np.abs(a)), side="right")).max()) / len(a)
        for a, b in ((first, second), (second, first))
    )


def _moves(stepper: Stepper, run: int, count: int, x: Array, x_hat: Array | None = None) -> Floats:
    """Take one step from x many times. Each `run` has randomness of its own."""
    guide = None if x_hat is None else np.tile(x_hat, (count, 1, 1))
    stretch = stepper.advance(PILOT_SEED + 1, np.arange(count), run, 1, np.tile(x, (count, 1)), guide=guide)
    return differences(stepper.carrier, stretch.last, x)


def _reached_near(ideal: IdealRun, x: Array, offset: float) -> Floats:
    """Return the state of the ideal run that lies most nearly `offset` units from x. It is x only if all are."""
    reached = np.concatenate([approximate(x)[None], *ideal.first.early, *ideal.first.late])
    distances = np.linalg.norm((reached - reached[0]) / ideal.units[STATE], axis=1)
    misses = np.where(distances > 0, np.abs(distances - offset), np.inf)
    return np.asarray(reached[misses.argmin()])


class _CouplingTest:
    """Compares the moves of a step and of its coupling from chosen states."""

    def __init__(self, chain: Chain, pilot: Pilot, coupling: Program) -> None:
        self._chain, names = chain, chain.coordinate_names()
        self._whole_state = pilot.dtype.kind != "f"
        self._ideal = IdealRun([IdealSide(pilot, carrier) for carrier in CARRIERS], names.__getitem__, _STEPS)
        self._units = self._ideal.units[STATE]
        self._carrier: Carrier = SINGLE if self._ideal.reference_bits <= SINGLE.bits else DOUBLE
        self._step = Stepper(pilot.program, self._carrier, EXACT_SAMPLERS)
        self._coupling = Stepper(coupling, self._carrier, EXACT_SAMPLERS)
        self._count = int(min(max(2**20 // (pilot.work + 1), _FEWEST_DRAWS), _MOST_DRAWS))
        self._runs = itertools.count()
        watched = np.unique(np.linspace(0, chain.dimension - 1, _COORDINATES).astype(int)).tolist()
        self._coordinates = {names[i]: i for i in watched}

    def states(self) -> list[Array]:
        """Return the start, and some states that the ideal chain has reached."""
        reached = self._ideal.first.late[-1]
        finite = reached[np.isfinite(reached).all(axis=1)]
        return [self._carrier.array(x) for x in (self._chain.point, *finite[: _STATES - 1])]

    def _coupled_moves(self, x: Array, direction: Floats, offset: float) -> tuple[Array, Floats]:
        """Return an x̂ that lies `offset` units from x, and the coupling's moves from there."""
        carrier = self._carrier
        x_hat = carrier.compute("add", x, offset * direction * self._units)
        if self._whole_state:
            x_hat = carrier.array(np.rint(approximate(x_hat)))
        run = next(self._runs)
        try:
            return x_hat, _moves(self._coupling, run, self._count, x, x_hat)
        except StepError:
            # That x̂ may be no state at all, such as an index beyond a table. One that a chain reached is.
            x_hat = carrier.array(_reached_near(self._ideal, x, offset))
            return x_hat, _moves(self._coupling, run, self._count, x, x_hat)

    def check_from(self, x: Array, direction: Floats) -> None:
        """Raise if the laws differ from one state, with x̂ at any of the offsets in a direction."""
        comparisons = _STATES * len(_OFFSETS) * (_COORDINATES + 3)
        margin = two_sample_margin(self._count, _FALSE_ALARM / comparisons)
        right = _moves(self._step, next(self._runs), self._count, x) / self._units
        for offset in _OFFSETS:
            x_hat, moves = self._coupled_moves(x, direction, offset)
            with np.errstate(all="ignore"):
                to_x_hat = differences(self._carrier, x_hat, x) / self._units
                found = _views(moves / self._units, self._coordinates, to_x_hat, direction)
                expected = _views(right, self._coordinates, to_x_hat, direction)
                gaps = {name: _excess(found[name], values) for name, values in expected.items()}
            view = max(gaps, key=gaps.__getitem__)
            if gaps[view] > margin:
                place = f"x={self._shown(x)} and x_hat={self._shown(x_hat)}"
                raise InputError(
                    f"the coupling of {self._chain.name} lacks the law of its step: at {place}, {view} differs in "
                    f"{gaps[view]:.0%} of {self._count:,} draws; make its law the step's whatever x_hat is, or leave "
                    "it out."
                )

    def _shown(self, state: Array) -> str:
        return shown(approximate(state).reshape(self._chain.start.shape).tolist())


def check_coupling(chain: Chain, pilot: Pilot) -> None:
    """Raise `InputError` if the chain's own coupling, if it has one, is shown to differ in law from its step."""
    if pilot.coupling is None:
        return
    test = _CouplingTest(chain, pilot, pilot.coupling)
    signs = np.random.default_rng(PILOT_SEED).choice([-1.0, 1.0], chain.dimension)
    for k, x in enumerate(test.states()):
        test.check_from(x, (-1) ** k * signs / math.sqrt(chain.dimension))
