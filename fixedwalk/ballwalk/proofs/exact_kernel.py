"""The implemented ball walk's transition matrix, from every input of its samplers and every state."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, identity
from scipy.sparse.csgraph import breadth_first_order

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import FixedFormat, Format
from fixedwalk.ballwalk.proofs.inputs import keys_of
from fixedwalk.ballwalk.proofs.transitions import Floats, count_transitions, distinct_moves, find_keys, grid_points
from fixedwalk.ballwalk.proposals import Proposer
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.starts import Starts
from fixedwalk.ballwalk.walk import BallWalk
from fixedwalk.finite.compare import ChainComparison, compare_chains
from fixedwalk.finite.longrun import closed_classes_of
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.support.checks import Progress, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import BULK, Result

__all__ = ["ExactKernel", "exact_kernel"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ExactKernel(Result):
    """The ball walk on a machine as a finite chain. Nothing is sampled; figures are exact up to float64 rounding.

    Attributes
    ----------
    states, size
        The points of row Y's grid in the body, one to a row, with any others that a membership format accepts.
    matrix
        The transition matrix, as a SciPy sparse array. `fractions` gives it without rounding.
    moves, move_probabilities, drift
        The values of Ŵ, their law given that the attempt is not void, and their mean.
    void
        The probability that an attempt is void.
    start, stationary, reached
        The walk's own start, or for ``spread`` the state nearest the centre; the stationary law that time averages from
        there follow; and the number of states on which that law lies.
    classes
        The number of closed classes. With more than one, the long run depends on the start.
    frozen, frozen_bits
        Whether no state is ever left. If some are, how many low bits of each fixed-point coordinate never change.
    tilt, total_variation, density
        The stationary law against the uniform law on the body's grid points: the difference of their means, their
        distance, and their ratio at each state. In floating point, the uniform law weights each point by its cell.
    """

    view: ClassVar[str] = "exact_kernel"

    walk: Mapping[str, Any]
    machine: Mapping[str, Any]
    size: int
    void: float
    drift: Floats
    start: Floats
    reached: int
    classes: int
    frozen: bool
    frozen_bits: tuple[int, ...] | None
    tilt: Floats
    total_variation: float
    states: Floats = field(metadata=BULK)
    stationary: Floats = field(metadata=BULK)
    density: Floats = field(metadata=BULK)
    matrix: Any = field(metadata=BULK)
    moves: Floats = field(metadata=BULK)
    move_probabilities: Floats = field(metadata=BULK)
    _counts: _Counts = field(metadata=BULK)
    _lam: float = field(metadata=BULK)

    def distances(self) -> Floats:
        """Return the Euclidean distances between states."""
        keys = keys_of(self.states)
        return np.asarray(np.abs(keys[:, None] - keys))

    def fractions(self) -> NDArray[np.object_]:
        """Return the transition matrix as a dense array of Fractions."""
        transitions, usable, inputs, attempts = self._counts
        if inputs >= 2**53:
            raise InputError(
                "the samplers' weights are too fine to count exactly; use .matrix, or give a Table whole weights."
            )
        stall = Fraction(int(inputs - usable), int(inputs)) ** attempts
        share = (1 - stall) / max(int(usable), 1)
        entries = transitions.tocoo()
        counts, which = np.unique(entries.data, return_inverse=True)
        matrix = np.full(entries.shape, Fraction(0), object)
        matrix[entries.row, entries.col] = np.array([int(count) * share for count in counts], object)[which]
        matrix[np.diag_indices(self.size)] += stall
        return matrix

    def compare(self, ideal: ExactKernel, *, lam: float | None = None, epsilon: float = 0.01) -> ChainComparison:
        """Run `compare_chains` with this kernel as the perturbed chain, on Euclidean distances.

        `ideal` is the kernel of a better machine whose states include these. `lam` is by default the walk's own.
        """
        if not isinstance(ideal, ExactKernel):
            raise InputError(f"ideal={shown(ideal)} is no ExactKernel; give what exact_kernel returns.")
        places, found = find_keys(keys_of(ideal.states), keys_of(self.states))
        if ideal.states.shape[1] != self.states.shape[1] or not found.all():
            raise InputError(
                "the ideal kernel lacks some of this one's states; give it the same body, and a row Y at least as fine."
            )
        scale = self._lam if lam is None else lam
        return compare_chains(ideal.matrix, self.matrix, ideal.distances(), scale, states=places, epsilon=epsilon)


class _Counts(NamedTuple):
    """How many inputs make each transition, how many are not void and how many there are, and the attempts allowed."""

    transitions: Any
    usable: float
    inputs: float
    attempts: int


def _arrival_law(matrix: Any, start: int, passing: NDArray[np.intp]) -> Floats:
    """Return the law of the first state in a closed class, from the expected visits to the `passing` states."""
    leaving = matrix[passing].toarray()
    leaving[np.arange(len(passing)), passing] = 0
    # This is I − P on the passing states. Its diagonal is summed from the ways out, since 1 − P(x, x) would cancel.
    balance = np.diag(leaving.sum(axis=1)) - leaving[:, passing]
    visits = np.linalg.solve(balance.T, (passing == start).astype(np.float64))
    reachable = np.isin(np.arange(matrix.shape[0]), breadth_first_order(matrix, start)[0])
    return np.asarray(np.maximum(visits, 0) @ leaving * reachable)


def _long_run(matrix: Any, start: int) -> tuple[int, Floats]:
    """Return the number of closed classes, and the mixture of their stationary laws that a start leads to."""
    size = matrix.shape[0]
    classes = closed_classes_of(matrix)
    passing = np.setdiff1d(np.arange(size), np.concatenate([closed.states for closed in classes]))
    arrival = np.zeros(size)
    if len(classes) == 1:
        arrival[classes[0].states[0]] = 1
    elif start in passing:
        arrival = _arrival_law(matrix, start, passing)
    else:
        arrival[start] = 1

    law = np.zeros(size)
    for closed in classes:
        law[closed.states] = arrival[closed.states].sum() * closed.stationary
    return len(classes), law / law.sum()


def _cell_sizes(format: Format, states: Floats) -> Floats:
    """Return numbers in proportion to the volume that rounds to each state, to nearest."""
    gaps = np.vectorize(lambda x: format.step_exponent(math.frexp(x)[1]) if x else format.least_exponent)
    outer, inner = gaps(states), gaps(np.nextafter(states, 0))
    return np.asarray((np.ldexp(1.0, outer - outer.max()) + np.ldexp(1.0, inner - outer.max())).prod(axis=1))


def _frozen_bits(format: Format, states: Floats, matrix: Any) -> tuple[int, ...] | None:
    if not isinstance(format, FixedFormat):
        return None
    sources, targets = matrix.nonzero()
    codes = np.ldexp(states, format.fraction_bits).astype(np.int64)
    changed = [int(np.bitwise_or.reduce(axis[sources] ^ axis[targets])) for axis in codes.T]
    return tuple((bits & -bits).bit_length() - 1 if bits else format.width for bits in changed)


def _checked_setup(walk: Any, machine: Machine) -> tuple[Setup, Format]:
    """Return the walk on the machine, and row Y's format."""
    if not isinstance(walk, BallWalk):
        raise InputError(f"walk={shown(walk)} is no BallWalk; give one like BallWalk(cube(2)).")
    if walk.dimension > 2:
        raise InputError(f"the body has dimension {walk.dimension:,}, and the exact kernel needs 1 or 2; use sample.")
    if machine.stochastic:
        raise InputError("rounding='stochastic' has too many random bits to enumerate; use another mode, or sample.")
    setup = Setup(walk, machine)
    for row in ("Phi", "U", "W", "Y"):
        if (format := setup.rules[row].format) is None or not SINGLE.holds(setup.rules[row]):
            raise InputError(
                f"row {row} is {format or 'exact'}, and the exact kernel needs a format of a few bits there; "
                "give a machine like Machine(bits=4)."
            )
    assert format is not None
    return setup, format


def _start(setup: Setup, inside: Floats) -> Floats:
    """Return the walk's own start, or if it has none the state nearest the centre."""
    walk = setup.walk
    if walk.point is None:
        center = [float(x) for x in walk.body.center]
        return np.asarray(inside[np.abs(keys_of(inside - center)).argmin()])
    first_chain = np.zeros(1, np.int64)
    return np.asarray(approximate(Starts(setup, SINGLE, 0).of(first_chain, Counter()))[0] + 0.0)


def exact_kernel(walk: BallWalk, machine: Machine, *, progress: Progress | None = None) -> ExactKernel:
    """Build the transition matrix of a ball walk in one or two dimensions on a machine of a few bits.

    Every input of the samplers goes through `step`, from every state, so the matrix is that of the chain that `sample`
    runs: void attempts are drawn again, up to the same cap. There may be at most 5,000 states and 2**25 steps to
    compute. The samplers must read at most 20 bits or be tables, and rounding must not be stochastic.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> walk = fw.BallWalk(fw.cube(1), radius=0.5)
    >>> fw.exact_kernel(walk, fw.Machine(bits=3, rows={"Y": 5})).frozen_bits
    (2,)
    >>> fw.exact_kernel(walk, fw.Machine(bits=4, rounding="down")).tilt.round(3)
    array([-0.265])
    """
    setup, format = _checked_setup(walk, check_machine(machine))
    inside = grid_points(setup, format)
    start = _start(setup, inside)
    moves = distinct_moves(setup, start, progress)
    states, transitions = count_transitions(setup, inside, moves, progress)

    # A step stays where it is if all its attempts are void.
    usable = float(moves.law.weights.sum())
    void = max(1 - usable / moves.inputs, 0.0)
    attempts = Proposer(setup, setup.precision.carrier).attempts_allowed
    stall = void**attempts
    matrix = csr_array(transitions * ((1 - stall) / (usable or 1)) + stall * identity(len(states)))
    matrix.eliminate_zeros()

    start_place, _ = find_keys(keys_of(states), keys_of(start))
    classes, stationary = _long_run(matrix, int(start_place))
    frozen = classes == len(states)

    cells = _cell_sizes(format, states)
    in_body = np.isin(keys_of(states), keys_of(inside))
    uniform = cells / cells[in_body].sum()
    excess = stationary - uniform * in_body
    return ExactKernel(
        **setup.describe(),
        size=len(states),
        void=void,
        drift=moves.law.weights @ moves.law.points / (usable or 1),
        start=start,
        reached=int(np.count_nonzero(stationary)),
        classes=classes,
        frozen=frozen,
        frozen_bits=None if frozen else _frozen_bits(format, states, matrix),
        tilt=excess @ (states - start),
        total_variation=float(np.abs(excess).sum() / 2),
        states=states,
        stationary=stationary,
        density=stationary / uniform,
        matrix=matrix,
        moves=moves.law.points,
        move_probabilities=moves.law.weights / (usable or 1),
        _counts=_Counts(transitions, usable, moves.inputs, attempts),
        _lam=walk.lam,
    )
