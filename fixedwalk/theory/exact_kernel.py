"""The implemented ball walk's transition matrix, from every input of its samplers and every state."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, identity, vstack
from scipy.sparse.csgraph import breadth_first_order

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import FixedFormat, Format
from fixedwalk.chains.ball.proposals import Proposer
from fixedwalk.chains.ball.setup import Setup
from fixedwalk.chains.ball.starts import Starts
from fixedwalk.chains.ball.step import step
from fixedwalk.chains.ball.walk import BallWalk
from fixedwalk.chains.machine import Machine, check_machine
from fixedwalk.support.checks import Progress, shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.results import BULK, Result
from fixedwalk.theory.compare import ChainComparison, compare_chains
from fixedwalk.theory.inputs import Tally, keys_of, outputs, tallied
from fixedwalk.theory.longrun import closed_classes_of

__all__ = ["MAX_STATES", "MAX_STEPS", "ExactKernel", "exact_kernel"]

#: The most states, which is also the most that `compare_chains` takes.
MAX_STATES = 5000
#: The most steps that are computed: for pairs of rounded inputs, and again for pairs of a state and a distinct move.
MAX_STEPS = 2**25
#: A step whose membership test runs in Python counts as this many.
_SLOW = 512
_BLOCK = 2**16

Floats = NDArray[np.float64]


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
        share, entries = (1 - stall) / max(int(usable), 1), transitions.tocoo()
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
        places, found = _find(keys_of(ideal.states), keys_of(self.states))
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


class _Moves(NamedTuple):
    """The distinct values of Ŵ, each with inputs that give it, and the weight of all inputs, the void ones included."""

    law: Tally
    normals: Floats
    uniforms: Floats
    inputs: float


def _find(known: NDArray[Any], wanted: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return the places of keys among sorted ones, and whether they are there."""
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return places, known[places] == wanted


def _blocks(count: int, each: int, progress: Progress | None) -> Iterator[slice]:
    """Split `count` items that cost `each` steps."""
    size = max(_BLOCK // each, 1)
    for first in range(0, count, size):
        yield slice(first, first + size)
        if progress:
            progress(min(first + size, count), count)


def _check_size(what: str, count: float, most: int) -> None:
    if count > most:
        raise InputError(
            f"the exact kernel would need over {most:,} {what}, which is its limit; give fewer bits or a smaller body."
        )


def _axis(format: Format, low: float, high: float) -> Floats:
    """Return a format's values from `low` to `high`."""
    low, high = max(low, float(format.lowest)), min(high, float(format.largest))
    values = [np.zeros(int(low <= 0 <= high))]
    # Binade by binade, from the largest down to where the spacing no longer shrinks.
    size = math.frexp(max(-low, high))[1]
    while True:
        exponent = format.step_exponent(size)
        top, last = math.ldexp(2.0, size - 1), exponent == format.least_exponent
        spacing = math.ldexp(1.0, exponent)
        bottom = spacing if last else top / 2
        for sign, near, far in ((1, low, high), (-1, -high, -low)):
            first, stop = math.ceil(max(near, bottom) / spacing), math.floor(min(far, top - spacing) / spacing) + 1
            _check_size("grid points along an axis", stop - first + sum(map(len, values)), MAX_STATES)
            values.append(sign * spacing * np.arange(first, max(first, stop), dtype=np.float64))
        if last:
            break
        size -= 1
    return np.sort(np.concatenate(values))


def _grid_points(setup: Setup, format: Format) -> Floats:
    """Return the points of the grid that lie in the body, in the order of their keys."""
    body, slack = setup.walk.body, setup.walk.extent * 2.0**-48
    center = np.array([float(x) for x in body.center])
    axes = [_axis(format, *ends) for ends in zip(center - body.reach - slack, center + body.reach + slack, strict=True)]
    _check_size("grid points around the body", math.prod(map(len, axes)), 1000 * MAX_STATES)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, setup.n)
    if len(points):
        points = points[setup.walk.judge.all(points)]
    if not len(points):
        raise InputError(f"no point of {format} lies in the body; give more bits.")
    _check_size("states", len(points), MAX_STATES)
    return points


def _moves(setup: Setup, state: Floats, progress: Progress | None) -> _Moves:
    """Take a step from one state for every pair of rounded inputs."""
    normals, uniforms = outputs(setup.normal, setup.rules["Phi"], setup.n), outputs(setup.uniform, setup.rules["U"])
    independent = setup.n // normals.points.shape[1]
    _check_size("pairs of inputs", len(normals.weights) ** independent * len(uniforms.weights), MAX_STEPS)
    if independent == 2:
        pairs = np.stack(np.meshgrid(normals.points, normals.points, indexing="ij"), axis=-1).reshape(-1, 2)
        normals = Tally(pairs, np.outer(normals.weights, normals.weights).ravel())
    # Row Y plays no part here, so it need not wait for a slow membership test.
    machine, each = dataclasses.replace(setup.machine, membership="exact"), len(uniforms.weights)
    found, sources = [], []
    for block in _blocks(len(normals.weights), each, progress):
        rows = step(setup.walk, machine, state, normals.points[block, None], uniforms.points[:, 0], rng=0)
        usable = np.flatnonzero(~rows.void)
        weights = np.outer(normals.weights[block], uniforms.weights).ravel()
        law, first = tallied(rows.W.reshape(-1, setup.n)[usable], weights[usable])
        found.append(law)
        sources.append(block.start * each + usable[first])
    law, first = tallied(*map(np.concatenate, zip(*found, strict=True)))
    if not np.isfinite(law.points).all():
        raise InputError(f"a step overflows {setup.rules['W'].format}; give formats with more range.")
    normal, uniform = np.divmod(np.concatenate(sources)[first], each)
    inputs = float(normals.weights.sum() * uniforms.weights.sum())
    return _Moves(law, normals.points[normal], uniforms.points[uniform, 0], inputs)


def _transitions(setup: Setup, states: Floats, moves: _Moves, progress: Progress | None) -> tuple[Floats, Any]:
    """Make every move from every state, and count the inputs behind each transition. States reached are added."""
    weights, size = moves.law.weights, len(states)
    each = max(len(weights), 1) * (_SLOW if setup.judge.screen() is None else 1)
    _check_size("steps from its states", size * each, MAX_STEPS)
    known, parts, fresh = keys_of(states), [], []
    for block in _blocks(size if len(weights) else 0, each, progress):
        after = step(setup.walk, setup.machine, states[block, None], moves.normals, moves.uniforms, rng=0).Y
        targets, found = _find(known, keys_of(after))
        fresh.append(np.unique(after[~found] + 0.0, axis=0))
        sources = np.repeat(np.arange(len(after)), len(weights))
        parts.append(coo_array((np.tile(weights, len(after)), (sources, targets.ravel())), (len(after), size)).tocsr())
    if any(map(len, fresh)):
        states = np.unique(np.concatenate([states, *fresh]), axis=0)
        _check_size("states", len(states), MAX_STATES)
        return _transitions(setup, states, moves, progress)
    return states, csr_array(vstack(parts) if parts else (size, size))


def _long_run(matrix: Any, start: int) -> tuple[int, Floats]:
    """Return the number of closed classes, and the mixture of their stationary laws that a start leads to."""
    classes, law = closed_classes_of(matrix), np.zeros(matrix.shape[0])
    passing = np.setdiff1d(np.arange(len(law)), np.concatenate([closed.states for closed in classes]))
    arrival = np.eye(1, len(law), start)[0]
    if len(classes) == 1:
        arrival[:] = np.eye(1, len(law), classes[0].states[0])[0]
    elif start in passing:
        # The expected visits to passing states give the law of the first state in a closed class. The diagonal is
        # summed from the ways out, since 1 − P(x, x) would cancel.
        leaving = matrix[passing].toarray()
        leaving[np.arange(len(passing)), passing] = 0
        visits = np.linalg.solve((np.diag(leaving.sum(axis=1)) - leaving[:, passing]).T, arrival[passing])
        arrival = np.maximum(visits, 0) @ leaving * np.isin(np.arange(len(law)), breadth_first_order(matrix, start)[0])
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
    inside = _grid_points(setup, format)
    if walk.point is None:
        start = inside[np.abs(keys_of(inside - [float(x) for x in walk.body.center])).argmin()]
    else:
        start = approximate(Starts(setup, SINGLE, 0).of(np.zeros(1, np.int64), Counter()))[0] + 0.0
    moves = _moves(setup, start, progress)
    states, transitions = _transitions(setup, inside, moves, progress)

    usable = float(moves.law.weights.sum())
    void, attempts = max(1 - usable / moves.inputs, 0.0), Proposer(setup, setup.precision.carrier).attempts_allowed
    stall = void**attempts
    matrix = csr_array(transitions * ((1 - stall) / (usable or 1)) + stall * identity(len(states)))
    matrix.eliminate_zeros()
    classes, stationary = _long_run(matrix, int(_find(keys_of(states), keys_of(start))[0]))
    cells, within = _cell_sizes(format, states), np.isin(keys_of(states), keys_of(inside))
    uniform = cells / cells[within].sum()
    excess, probabilities = stationary - uniform * within, moves.law.weights / (usable or 1)
    return ExactKernel(
        **setup.describe(),
        size=len(states),
        void=void,
        drift=moves.law.weights @ moves.law.points / (usable or 1),
        start=start,
        reached=int(np.count_nonzero(stationary)),
        classes=classes,
        frozen=classes == len(states),
        frozen_bits=None if classes == len(states) else _frozen_bits(format, states, matrix),
        tilt=excess @ (states - start),
        total_variation=float(np.abs(excess).sum() / 2),
        states=states,
        stationary=stationary,
        density=stationary / uniform,
        matrix=matrix,
        moves=moves.law.points,
        move_probabilities=probabilities,
        _counts=_Counts(transitions, usable, moves.inputs, attempts),
        _lam=walk.lam,
    )
