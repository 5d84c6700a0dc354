"""The exact kernel against a walk written out in Fractions, against the simulator, and against the theory."""

import itertools
import json
import math
import pickle
from collections import Counter
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from oracle import computed, exact, rounded, values
from scipy.special import chdtrc

import fixedwalk as fw
from fixedwalk.distances.finite import prohorov
from fixedwalk.finite.constants import lipschitz_constant
from fixedwalk.finite.longrun import stationary_law

LINE = fw.BallWalk(fw.cube(1), radius=0.5)
SQUARE = fw.BallWalk(fw.cube(2))


def normal_vectors(name, n):
    """Every equally likely output of a sampler, from mpmath."""
    kind, bits = name.split(":")
    cells = [mpmath.mpf(2 * k + 1) / 2 ** (int(bits) + 1) for k in range(2 ** int(bits))]
    if kind == "inverse-cdf":
        return itertools.product([mpmath.sqrt(2) * mpmath.erfinv(2 * u - 1) for u in cells], repeat=n)
    radii = [mpmath.sqrt(-2 * mpmath.log(u)) for u in cells]
    return [(r * mpmath.cospi(2 * v), r * mpmath.sinpi(2 * v))[:n] for r in radii for v in cells]


def written_out(walk, format, mode, normal, uniform_bits):
    """Return the states of a cube and the transition probabilities, with no code from the package."""
    n = walk.dimension

    def do(name, *operands):
        return computed(name, operands, format, mode, degree=n if name == "root" else 0) + 0

    radius, threshold = rounded(exact(walk.radius), format), computed("sqrt", [Fraction(n, 4)], format)
    uniforms = [rounded(Fraction(k, 2**uniform_bits), format, mode) for k in range(2**uniform_bits)]
    moves, voids = Counter(), 0
    for vector in normal_vectors(normal, n):
        phi = [rounded(exact(x), format, mode) for x in vector]
        squares = [do("mul", x, x) for x in phi]
        length = do("sqrt", squares[0] if n == 1 else do("add", *squares))
        if length < threshold or not length:
            voids += len(uniforms)
            continue
        sphere = [do("div", do("mul", radius, x), length) for x in phi]
        moves.update(tuple(do("mul", do("root", u), s) for s in sphere) for u in uniforms)
    stall = Fraction(voids, voids + moves.total()) ** 256
    states = list(itertools.product(sorted({Fraction(x) for x in values(format) if -1 <= x <= 1}), repeat=n))
    matrix = np.diag([stall] * len(states))
    for (i, x), (move, count) in itertools.product(enumerate(states), moves.items()):
        y = tuple(do("add", a, b) for a, b in zip(x, move, strict=True))
        matrix[i, states.index(y) if max(map(abs, y)) <= 1 else i] += (1 - stall) * Fraction(count, moves.total())
    return states, matrix


@pytest.mark.parametrize("mode", ["nearest-even", "nearest-away", "down", "up", "toward-zero", "odd"])
@pytest.mark.parametrize(
    ("walk", "format", "normal"),
    [
        (LINE, "Q5.3", "inverse-cdf:4"),
        (LINE, "e3m2ieee", "box-muller:3"),
        (SQUARE, "Q5.2", "inverse-cdf:3"),
        (SQUARE, "Q5.2", "box-muller:3"),
    ],
    ids=["line", "floats", "square", "pairs"],
)
def test_the_kernel_equals_the_walk_written_out(walk, format, normal, mode):
    kernel = fw.exact_kernel(walk, fw.Machine(format=format, rounding=mode, normal=normal, uniform="grid:3"))
    states, matrix = written_out(walk, format, mode, normal, 3)
    assert kernel.states.tolist() == [list(state) for state in states]
    assert (kernel.fractions() == matrix).all()
    assert np.allclose(kernel.matrix.toarray(), matrix.astype(float), rtol=1e-14, atol=0)
    assert np.allclose(kernel.stationary @ kernel.matrix, kernel.stationary, rtol=0, atol=1e-15)


@pytest.mark.parametrize(
    "settings",
    [
        {"bits": 3, "uniform": "modulo:6,3", "normal": fw.Table([-1.5, -0.1, 0.7, 2], [0.3, 0.2, 0.4, 0.1])},
        {"bits": 3, "uniform": "midpoints", "normal": "box-muller:4", "rows": {"Y": 2}},
    ],
    ids=["tables", "coarse state"],
)
def test_sampled_chains_follow_the_kernel(settings):
    """A chi-squared test on independent chains, with false alarms at 10^-6. It rejects another mode's kernel."""
    walk, chains = fw.BallWalk(fw.ball(2), start=[0.5, 0.25]), 40_000
    draws = fw.sample(walk, fw.Machine(**settings), steps=3, chains=chains, rng=0).draws[:, -1]

    def p_value(kernel):
        expected = (
            chains * np.linalg.matrix_power(kernel.matrix.toarray(), 3)[(kernel.states == kernel.start).all(1)][0]
        )
        counts = (draws[:, None] == kernel.states).all(axis=2).sum(axis=0)
        assert counts.sum() == chains
        large = expected > 20
        counts, expected = (np.append(x[large], x[~large].sum() + 1) for x in (counts, expected))
        return chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum())

    assert p_value(fw.exact_kernel(walk, fw.Machine(**settings))) > 1e-6
    assert p_value(fw.exact_kernel(walk, fw.Machine(**settings, rounding="nearest-away"))) < 1e-6


def test_one_grid_and_a_symmetric_proposal_keep_the_uniform_law():
    kernel = fw.exact_kernel(fw.BallWalk(fw.ball(2)), fw.Machine(bits=3))
    assert (kernel.fractions().sum(axis=0) == 1).all()
    assert kernel.total_variation < 1e-14
    assert "uniform law on the body's grid points is stationary" in repr(kernel)


def test_rounding_down_tilts_the_law_less_with_every_bit():
    down, finer, up = (
        fw.exact_kernel(LINE, fw.Machine(bits=bits, rounding=mode))
        for bits, mode in ((6, "down"), (9, "down"), (6, "up"))
    )
    assert -2 < down.drift[0] * 2**6 < -0.4
    assert 4 < down.tilt[0] / finer.tilt[0] < 16
    assert down.tilt[0] < -0.03 < 0.03 < up.tilt[0]
    assert down.tilt[0] == pytest.approx(stationary_law(down.matrix) @ down.states[:, 0])


def test_a_finer_state_freezes_its_low_bits():
    walk = fw.BallWalk(fw.cube(2), start=[1 / 16, 0])
    kernel = fw.exact_kernel(walk, fw.Machine(bits=2, rows={"Y": 4}))
    assert (kernel.frozen_bits, kernel.classes, kernel.reached) == ((2, 2), 16, 8 * 9)
    assert (kernel.states[kernel.stationary > 0] * 16 % 4 == [1, 0]).all()
    assert "lowest 2 bits" in repr(kernel)


@pytest.mark.parametrize(
    ("machine", "cause"), [({"bits": 0}, "rounds to nothing"), ({"bits": 3, "normal": fw.Table([0.1])}, "is void")]
)
def test_a_frozen_chain(machine, cause):
    kernel = fw.exact_kernel(LINE, fw.Machine(**machine))
    assert kernel.frozen
    assert (kernel.fractions() == np.eye(kernel.size)).all()
    assert cause in kernel.page().answer
    assert "FROZEN" in kernel.plot().get_suptitle()


def test_a_step_stalls_when_all_its_attempts_are_void():
    table = fw.Table([-1, 0, 1], [1, 198, 1])
    kernel = fw.exact_kernel(LINE, fw.Machine(bits=2, normal=table, uniform=fw.Table([1], law="uniform")))
    assert kernel.fractions()[4, 4] == Fraction(99, 100) ** 256


def test_the_long_run_from_a_passing_state_mixes_the_classes():
    # Every move is ±1/2 and the state rounds to the coarser cells of floating point, which forget a small start.
    walk = fw.BallWalk(fw.cube(1), radius=0.5, start=3 / 16)
    machine = fw.Machine(format="e3m2ieee", uniform=fw.Table([1], law="uniform"), normal=fw.Table([-1, 1]))
    kernel = fw.exact_kernel(walk, machine)
    here = (kernel.states == kernel.start).all(axis=1)
    lazy = (kernel.matrix.toarray() + np.eye(kernel.size)) / 2
    assert kernel.classes > 1
    assert kernel.stationary[here] == 0
    assert np.allclose(kernel.stationary, np.linalg.matrix_power(lazy, 4096)[here][0], atol=1e-11)


def test_floating_point_is_compared_with_the_lengths_of_its_cells():
    kernel = fw.exact_kernel(LINE, fw.Machine(bits=9, rows={"Y": "e3m4"}, rounding="nearest-away"))
    assert kernel.frozen_bits is None
    assert np.ptp(kernel.stationary) > kernel.stationary.mean()
    assert kernel.total_variation < 0.02


def test_a_membership_format_adds_states_outside_the_body():
    kernel = fw.exact_kernel(LINE, fw.Machine(bits=3, membership="Q3.1"))
    assert kernel.states[[0, -1], 0].tolist() == [-1.25, 1.25]
    assert kernel.total_variation == pytest.approx(4 / 21)


@pytest.mark.parametrize("share", [1, Fraction(1, 2)])
def test_rejection_makes_the_walk_no_better_than_neutral(share):
    # The ideal proposal, moved to the nearest of the grid's points: 64 radii, two signs, and no ties.
    kernel = fw.exact_kernel(LINE, fw.Machine(bits=12, rows={"Y": 4}, uniform="midpoints:6", normal=fw.Table([-1, 1])))
    matrix, lam = kernel.fractions(), share * Fraction(1, 2)
    distances = np.vectorize(Fraction)(kernel.distances())
    assert lam * lipschitz_constant(matrix, distances, lam) >= 1

    def growth(i):
        return lam * prohorov(matrix[i], matrix[i + 1], distances, lam) / distances[i, i + 1]

    # Neighbours that cannot reject do contract, at least as C_n promises. Those at a wall do not.
    assert max(map(growth, range(8, 24))) <= float(lam) * LINE.lipschitz * (1 + 1e-12) < 0.51
    assert growth(0) >= 1


def test_the_correction_holds_in_the_plane():
    kernel = fw.exact_kernel(SQUARE, fw.Machine(bits=2, normal="inverse-cdf:5", uniform="grid:5"))
    assert math.isclose(SQUARE.lam * SQUARE.lipschitz, 0.5)
    assert SQUARE.lam * lipschitz_constant(kernel.matrix, kernel.distances(), SQUARE.lam) >= 1 - 1e-12


def test_a_kernel_goes_to_the_finite_chain_analysis():
    ideal, coarse = fw.exact_kernel(LINE, fw.Machine(bits=5)), fw.exact_kernel(LINE, fw.Machine(bits=3, rounding="up"))
    found = coarse.compare(ideal)
    assert (found.regime, found.ideal_states, found.perturbed_states) == ("neutral", 65, 17)
    law = np.zeros(65)
    law[::4] = coarse.stationary
    assert found.gap == pytest.approx(prohorov(law, ideal.stationary, ideal.distances(), LINE.lam))
    with pytest.raises(fw.InputError, match="lacks some"):
        ideal.compare(coarse)


@pytest.mark.parametrize("walk", [LINE, SQUARE], ids=["line", "square"])
def test_results_print_plot_and_pickle(walk):
    calls = []
    kernel = fw.exact_kernel(walk, fw.Machine(bits=2, rounding="down"), progress=lambda *call: calls.append(call))
    assert calls[-1] == (kernel.size, kernel.size)
    assert "tilts the law" in repr(kernel)
    assert json.loads(json.dumps(kernel.to_dict()))["tilt"] == kernel.tilt.tolist()
    assert (pickle.loads(pickle.dumps(kernel)).fractions() == kernel.fractions()).all()
    assert kernel.plot().axes[0].get_title().startswith("stationary law")


@pytest.mark.parametrize(
    ("walk", "machine", "message"),
    [
        (fw.cube(1), {}, "no BallWalk"),
        (fw.BallWalk(fw.cube(3)), {"bits": 2}, "dimension 3"),
        (LINE, {}, "over 5,000"),
        (LINE, {"format": "float64"}, "over 5,000"),
        (SQUARE, {"bits": 6}, "over 5,000 states"),
        (SQUARE, {"bits": 14, "rows": {"Y": 2}}, "pairs of inputs"),
        (LINE, {"bits": 3, "rounding": "stochastic"}, "stochastic"),
        (LINE, {"bits": 3, "normal": "exact"}, "no finite list"),
        (LINE, {"bits": 3, "uniform": "grid:32"}, "32 input bits"),
        (LINE, {"format": "exact"}, "row Phi is exact"),
        (fw.BallWalk(fw.Box([0.1], [0.2])), {"bits": 1}, "no point"),
        (LINE, {"format": "Q2.3", "overflow": "raise"}, "overflowed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(walk, machine, message):
    with pytest.raises(fw.FixedwalkError, match=message):
        fw.exact_kernel(walk, fw.Machine(**machine))
