"""The figures of the body and cube theorems and of the witnesses, their lemmas, and what they decline to cover."""

import dataclasses
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import ndtri

import fixedwalk as fw
from fixedwalk.arithmetic.modes import ROUNDING_MODES
from fixedwalk.ballwalk.proofs.cells import NormalCells
from fixedwalk.ballwalk.proofs.harm import gap_witness, grid_witness, proved_harm, spike_witness
from fixedwalk.ballwalk.proofs.proposal import ProposalBound
from fixedwalk.ballwalk.proofs.scope import machine_fault, symmetry_fault
from fixedwalk.ballwalk.proofs.steering import integrated_blur, tail_chance
from fixedwalk.ballwalk.proofs.whole_run import (
    Steering,
    body_terms,
    cube_terms,
    default_steering,
    lengths_to_try,
    make_split,
)
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.starts import Starts

WALK = fw.BallWalk(fw.cube(16))


def question(n, bits):
    """Return the proposal, T = n² and η at ε = 0.01."""
    walk = fw.BallWalk(fw.cube(n))
    return ProposalBound.of(Setup(walk, fw.Machine(bits=bits))), n * n, walk.lam * 0.01


def total(terms):
    return round(float(sum(terms.values())), 6)


def test_the_cube_theorem_matches_a_separate_implementation():
    small, large = question(16, 22), question(1024, 39)
    assert total(cube_terms(*small, make_split(small[0], 128, 11, small[0].band), None)) == 0.008680
    assert total(cube_terms(*large, make_split(large[0], 11, 11, 27.5 - 16), Steering(0.2, 0.97 / 32))) == 0.009157
    negligible = 0.01 / (100 * 2**20)
    split = make_split(large[0], 11, 11, lengths_to_try(large[0], negligible)[-1])
    assert total(cube_terms(*large, split, default_steering(large[0], negligible))) == 0.009290


def test_the_body_theorem_matches_a_separate_implementation():
    small, large = question(16, 27), question(128, 38)
    assert total(body_terms(*small, make_split(small[0], 1024, 8, small[0].band))) == 0.005308
    assert total(body_terms(*large, make_split(large[0], 4096, 6, 7.5 - math.sqrt(32)))) == 0.008632


def test_the_witnesses_match_a_separate_implementation():
    assert round(gap_witness(*question(16, 14), 2).excess, 5) == 0.01252
    assert round(spike_witness(*question(1024, 32), 6.54 / 1024).excess, 5) == 0.01108
    proposal, _, reach = question(2, 6)
    assert round(grid_witness(proposal.setup, reach).excess, 5) == 0.07432


def greatest_harm(walk, steps):
    return next(f for f in range(64, 0, -1) if proved_harm(walk, fw.Machine(bits=f), steps=steps, epsilon=0.01))


@pytest.mark.parametrize(
    ("n", "too_few", "cube", "body", "last_draw"),
    [(2, 6, 15, 16, 7), (16, 14, 22, 27, 12), (128, 19, 31, 38, 16), (1024, 32, 39, 50, 21)],
)
def test_the_widths(n, too_few, cube, body, last_draw):
    walk, goal = fw.BallWalk(fw.cube(n)), {"steps": n * n, "epsilon": 0.01}
    found = fw.proved_bits(walk, **goal)
    assert (found.bits, found.bound.theorem, found.last_draw_bits) == (cube, "cube", last_draw)
    assert greatest_harm(walk, n * n) == too_few
    for other, machine, options in (
        (walk, None, {"any_start": True}),
        (fw.BallWalk(fw.cube(n), start=1), None, {}),
        (walk, fw.Machine(format="float64"), {}),
    ):
        found = fw.proved_bits(other, machine, **goal, **options)
        assert (found.bits, found.bound.theorem, found.last_draw_bits) == (body, "body", None)


def test_both_proved_curves_approach_a_slope_of_three():
    walks = [fw.BallWalk(fw.cube(n)) for n in (2**12, 2**16)]
    enough = [fw.proved_bits(walk, steps=walk.dimension**2, epsilon=0.01).bits for walk in walks]
    too_few = [greatest_harm(walk, walk.dimension**2) for walk in walks]
    assert 12 <= enough[1] - enough[0] <= 13 and 12 <= too_few[1] - too_few[0] <= 13
    assert too_few[1] < enough[1] <= too_few[1] + 7


def test_the_result_says_which_theorem_it_took_and_what_that_is_made_of():
    bound = fw.proved_bound(WALK, fw.Machine(bits=24), steps=256)
    assert bound.distance == bound.distances["cube"] < bound.distances["body"] < bound.distances["rows"]
    assert sum(bound.terms.values()) == pytest.approx(bound.distance, rel=0.02)
    assert "by the cube theorem" in bound.page().text(width=300)
    assert 2**bound.log2_distance == pytest.approx(bound.distance, rel=1e-5)


@pytest.mark.parametrize(
    ("walk", "machine", "covered", "fault"),
    [
        (fw.BallWalk(fw.cube(1)), {}, [], "one dimension"),
        (WALK, {"membership": "float64"}, [], "membership"),
        (WALK, {"normal": "box-muller"}, [], "box-muller"),
        (WALK, {"normal": "exact"}, [], "not inverse-cdf"),
        (WALK, {"normal": "inverse-cdf:2"}, [], "under 3 bits"),
        (WALK, {"uniform": "midpoints"}, [], "midpoints"),
        (WALK, {"uniform": "grid:31"}, [], "rounds the values of grid:31"),
        (WALK, {"rows": {"U": "float32"}}, [], "row U (float32) rounds"),
        (WALK, {"rows": {"U": "e4m40"}, "uniform": "grid:47"}, [], "row U"),
        (WALK, {"rows": {"R": "exact"}}, [], "row R is in neither"),
        (WALK, {"rows": {"R": 3}}, [], "too coarse"),
        (WALK, {"rows": {"S": 3}}, [], "more than the radius"),
        (WALK, {"rows": {"W": "Q1.30"}}, [], "overflow is possible in row W"),
        (WALK, {"bits": 513}, [], "over 512"),
        (fw.BallWalk(fw.simplex(4)), {}, ["body"], "not the cube"),
        (fw.BallWalk(fw.Box([-1, -1], [1, 2])), {}, ["body"], "not the cube"),
        (fw.BallWalk(fw.cube(4), start="center"), {}, ["body"], "not spread"),
        (fw.BallWalk(fw.cube(4), radius=1), {}, ["body"], "longer than 1"),
        (WALK, {"rows": {"Y": 29}}, ["body"], "rounds its sums"),
        (WALK, {"rows": {"Y": "float64"}}, ["body"], "not in fixed point"),
        (WALK, {"rounding": "down"}, ["body"], "not symmetric"),
        (WALK, {"rounding": "nearest-up"}, ["body"], "not symmetric"),
        (WALK, {"row_rounding": {"Phi": "up"}}, ["body"], "row Phi rounds up"),
        (WALK, {"rows": {"S": "ap_fixed<34,4,AP_RND>"}}, ["body"], "row S rounds nearest-up"),
        (WALK, {"rows": {"S": "float32"}, "subnormals": "flush"}, [], "row S has flush=True"),
        (WALK, {"rows": {"S": "e8m23fnuz"}}, [], "row S has negative_zero=False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_theorem_is_not_claimed_where_a_hypothesis_fails(walk, machine, covered, fault):
    bound = fw.proved_bound(walk, fw.Machine(**{"bits": 30, **machine}))
    assert list(bound.distances) == ["rows", *covered] and bound.last_draw is None
    assert fault in bound.not_covered["cube"] and fault in bound.page().text(width=300)


def test_a_setting_that_the_proofs_have_not_met_is_not_covered():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Later(fw.Machine):
        jitter: int = 0

    assert machine_fault(Setup(WALK, Later())) is None
    assert machine_fault(Setup(WALK, Later(jitter=1))) == "the machine has jitter=1"
    for change, fault in (({"mode": "sideways"}, "row S rounds sideways"), ({"lenient": True}, "has lenient=True")):
        setup = Setup(WALK, fw.Machine())
        setup.rules["S"] = dataclasses.replace(setup.rules["S"], **change)
        assert fault in machine_fault(setup)


@pytest.mark.parametrize(
    ("walk", "machine"),
    [
        (fw.BallWalk(fw.cube(16), start=1), {}),
        (fw.BallWalk(fw.ball(16)), {}),
        (WALK, {"uniform": "midpoints"}),
        (WALK, {"uniform": "grid:15"}),
        (WALK, {"rows": {"Y": "e8m30"}}),
        (WALK, {"membership": "float64"}),
    ],
)
def test_harm_is_not_claimed_where_a_hypothesis_fails(walk, machine):
    assert proved_harm(WALK, fw.Machine(bits=14), steps=256, epsilon=0.01)
    assert proved_harm(walk, fw.Machine(bits=14, **machine), steps=256, epsilon=0.01) is None


def test_the_bias_of_stochastic_rounding_and_overflow_are_paid_for():
    biased = fw.proved_bound(WALK, fw.Machine(bits=24, rounding="stochastic", random_bits=22), steps=256)
    assert biased.terms["bias"] == pytest.approx(256 * 16 * 4 * 2.0**-22, rel=0.001)
    assert biased.last_draw > biased.terms["bias"]
    narrow = fw.proved_bound(WALK, fw.Machine(format="Q7.26"), steps=256)
    assert 256 * stats.chi2.sf(64, 16) < narrow.terms["overflow"] < narrow.last_draw


def test_a_chance_of_overflow_below_any_float_still_ends_a_long_enough_run():
    # The squares of 64 normals can reach 64·7.1² > 2^11, and do with a chance above 2^(−39·64).
    walk, machine = fw.BallWalk(fw.cube(64)), fw.Machine(format="Q12.40")
    assert fw.proved_bound(walk, machine, steps=10**30).last_draw < 1e-9
    assert fw.proved_bound(walk, machine, steps=10**800).last_draw == 1


def test_the_proofs_do_not_depend_on_numpys_error_settings():
    def answers(n):
        walk, goal = fw.BallWalk(fw.cube(n)), {"steps": n * n, "epsilon": 0.01}
        machine = fw.Machine(bits=30)
        return fw.proved_bits(walk, **goal).bits, proved_harm(walk, machine, **goal), tail_chance(walk, machine)

    with np.errstate(all="raise"):
        strict = [answers(n) for n in (3, 1700, 2000)]
    assert strict == [answers(n) for n in (3, 1700, 2000)]


def test_any_start_must_be_true_or_false():
    with pytest.raises(fw.InputError, match="any_start='no'"):
        fw.proved_bound(WALK, any_start="no")
    with pytest.raises(fw.InputError, match="any_start=None"):
        fw.proved_bits(WALK, steps=1, epsilon=0.1, any_start=None)


@pytest.mark.parametrize("bits", [29, 30, 46, 61, 70, 120])
def test_a_spread_start_is_a_long_uniform_number_rounded_once(bits):
    setup, chains = Setup(fw.BallWalk(fw.cube(64)), fw.Machine(bits=bits)), np.arange(16)
    starts = Starts(setup, setup.precision.carrier, 0)
    digits = [starts._digit(chains, 0, place).ravel().tolist() for place in range(-(-(bits + 3) // 32))]
    # Each digit is the midpoint of one of 2^32 cells, so their sum is the midpoint of one of as many for each digit.
    assert all((Fraction(x) * 2**32).numerator % 2 and (Fraction(x) * 2**32).denominator == 1 for x in digits[-1])
    exact = [sum(Fraction(x) / 2 ** (32 * place) for place, x in enumerate(each)) for each in zip(*digits, strict=True)]
    found = fw.arithmetic.carriers.base.exact_array(starts.of(chains, {"Y": 0}))
    assert [Fraction(*map(int, x.as_integer_ratio())) * 2**bits for x in found.flat] == [
        round(x * 2**bits) for x in exact
    ]


@pytest.mark.parametrize("bits", [12, 40, 200, 512])
def test_the_cells_figures_against_mpmath(bits):
    mp, cells, n = mpmath.MPContext(), NormalCells(bits), 16
    mp.prec = 160
    mass = mp.mpf(2) ** -bits

    def edge(k):
        return mp.findroot(lambda z: mp.log(mp.ncdf(-z) / (k * mass)), float(cells.edge(k)))

    for i in (1, 2, 30, 1000):
        outer = mp.npdf(edge(i - 1)) if i > 1 else 0
        error = (2 * mp.npdf(edge(i - 0.5)) - mp.npdf(edge(i)) - outer) / mass
        exact = 2 * n * mass * min(1, mp.sqrt((n - 1) / mp.pi) * error / edge(i))
        found = cells.blur(n, i) - (cells.blur(n, i - 1) if i > 1 else 0)
        assert 1 - 1e-9 <= found / exact < 1.001
        assert cells.density(i) == pytest.approx(float(mp.npdf(edge(i)) / mass), rel=2.0**-47)


@pytest.mark.parametrize(("n", "outer"), [(2, 1), (16, 4), (200, 16)])
def test_the_normals_errors_are_within_their_moments(n, outer):
    cells = NormalCells(10)
    u = np.random.default_rng(0).random((2_000_000 // n, n)) / 2
    number = np.floor(u * 1024)
    errors = np.where(number < outer, 0, ndtri(u) - ndtri((number + 0.5) / 1024))
    # Sampling errs by under 2%, and the bounds have more slack than that.
    assert 0.4 < np.sqrt(np.mean(errors**2)) / cells.deviation(outer) < 1
    assert 0.3 < np.linalg.norm(errors, axis=1).mean() / cells.mean_error(n, outer) < 1


@pytest.mark.parametrize("n", [1, 2, 3])
def test_lemma_2_on_every_cell(n):
    cells, x = NormalCells(6), np.linspace(0.05, 4, 300)
    worst = 0
    for place in (0, 0.5, 1):
        squares = np.sort(sum(np.meshgrid(*[ndtri((np.arange(32) + place) / 64) ** 2] * n)), axis=None)
        change = np.searchsorted(squares, x**2) / len(squares) - stats.chi.cdf(x, n)
        worst = max(worst, (abs(change) / cells.shift(n, x)).max())
    assert 0.3 < worst <= 1


@pytest.mark.parametrize(("n", "bits", "outer"), [(2, 8, 3), (16, 19, 16), (1024, 36, 2), (65536, 60, 1)])
def test_the_integrated_blur_against_direct_integration(n, bits, outer):
    cells, chi = NormalCells(bits), stats.chi(n - 1)
    medians, edge = -ndtri((np.arange(outer) + 0.5) * 2.0**-bits), -ndtri(outer * 2.0**-bits)
    logs = np.linspace(math.log(edge / chi.isf(1e-8)), math.log((edge + 5) / chi.ppf(1e-8)), 701)
    normals = np.linspace(edge, edge + 5, 1001)

    def density(sizes):
        others = sizes[:, None] / np.exp(logs)
        return others * chi.pdf(others)

    fine = integrate.simpson(density(normals) * stats.norm.pdf(normals)[:, None], x=normals, axis=0)
    direct = n * integrate.trapezoid(abs(density(medians).sum(axis=0) * 2.0**-bits - fine), logs)
    assert 1.005 < integrated_blur(cells, n, outer) / direct < 1.015
    assert cells.blur(n, outer) / 20 < direct < cells.blur(n, outer)


def chosen_normals(n, width, lengths, rng):
    """Return vectors with entries of one size, or with one entry that makes all other squares vanish in the sum."""
    normals = rng.standard_normal((len(lengths), n))
    normals[::3] = 1 + 1e-3 * normals[::3]
    normals[1::3] = 2.0 ** (-width / 2) * rng.uniform(0.3, 1.5, (len(normals[1::3]), 1))
    normals[1::3, 0] = 1
    return normals * (rng.choice([-1, 1], len(lengths)) * lengths / np.linalg.norm(normals, axis=1))[:, None]


@pytest.mark.parametrize("rounding", ROUNDING_MODES)
@pytest.mark.parametrize(
    ("machine", "radius"),
    [
        ({"bits": 14}, None),
        ({"format": "e8m14"}, None),
        ({"format": "e8m14", "rows": {"Y": "e8m40"}}, None),
        ({"format": "e5m14", "rows": {"Y": "e8m40"}}, 1e-5),
        ({"bits": 30, "uniform": "grid:14", "accumulator": "e8m12", "summation": "pairwise"}, None),
        ({"format": "e8m14", "rows": {"Y": "e8m40"}, "fused": True, "summation": "interleaved:4"}, None),
    ],
    ids=str,
)
def test_lemma_1_on_chosen_inputs(machine, radius, rounding):
    machine, rng, count = fw.Machine(**machine, rounding=rounding), np.random.default_rng(0), 1500
    for n in (2, 32):
        walk = fw.BallWalk(fw.cube(n), radius=radius)
        proposal = ProposalBound.of(Setup(walk, machine))
        threshold, band = proposal.threshold, proposal.band
        lengths = threshold + band * np.where(rng.random(count) < 0.5, rng.uniform(-1.5, 1.5, count), 30)
        normals, uniforms = chosen_normals(n, 14, lengths, rng), rng.integers(2**13, 2**14, count) / 2**14
        rows = fw.step(walk, machine, rng.uniform(-1, 1, (count, n)) * 0.7, normals, uniforms, rng=0)
        assert rows.void[lengths < threshold - band].all() and not rows.void[lengths > threshold + band].any()

        exact = walk.radius * (uniforms ** (1 / n) / lengths)[:, None] * normals
        taken = rows.accepted & ~rows.void
        errors = np.linalg.norm(rows.Y - rows.x - exact, axis=1)[taken]
        assert 0.05 < (errors / [proposal.error(length) for length in lengths[taken]]).max() <= 1


@pytest.mark.parametrize("rounding", [mode for mode in ROUNDING_MODES if mode != "stochastic"])
@pytest.mark.parametrize("row", ["Phi", "R", "S", "W"])
def test_the_modes_taken_as_symmetric_give_a_symmetric_kernel(row, rounding):
    walk = fw.BallWalk(fw.cube(2), radius=0.75)
    machine = fw.Machine(bits=3, normal="inverse-cdf:5", row_rounding={row: rounding})
    matrix = fw.exact_kernel(walk, machine).matrix
    symmetric = abs(matrix - matrix.T).max() < 1e-15
    if symmetry_fault(Setup(walk, machine)) is None:
        assert symmetric
    else:
        # A normal's quantile is never a tie.
        assert not symmetric or (row == "Phi" and rounding.startswith("nearest"))
