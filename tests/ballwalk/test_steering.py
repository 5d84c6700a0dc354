"""The steering coupling, against NumPy, and the distances that are made of it."""

import math

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import ndtr, ndtri

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.ballwalk.engine import BallEngine
from fixedwalk.ballwalk.steering import outer_cells
from fixedwalk.distances.confidence import bounded_mean_upper
from fixedwalk.questions.bits.extrapolation import extrapolate
from fixedwalk.questions.bits.search import NoWidthError, PathStudy
from fixedwalk.questions.bits.widths import pilot
from fixedwalk.questions.runs import kind_of
from fixedwalk.questions.steered import SteeredPairs
from fixedwalk.runs.blocks import Block, BlockShape, Job
from fixedwalk.runs.engine import Activity
from fixedwalk.runs.paths import run_paths

WALK = fw.BallWalk(fw.cube(16))


def length(vectors):
    return np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize(("n", "bits", "reference"), [(2, 7, 0), (5, 9, 0), (20, 11, 0), (5, 9, 1), (3, 8, 2)])
def test_the_ideal_side_takes_the_steps_that_the_proof_describes(n, bits, reference):
    walk, chains, steps = fw.BallWalk(fw.cube(n)), 4 if reference == 2 else 100, 30
    engine = BallEngine(walk, fw.Machine(bits=bits))
    coupler = engine.coupler(0, engine.precision.carrier, engine.precision.references("auto")[reference], "steering")
    block = Block(range(chains), 0, steps)
    before = coupler.starts(block.numbers, Activity())
    done = coupler.advance(block, before, Activity())

    def by_chain(rows):
        return approximate(rows).reshape(chains, steps, -1)

    normals, uniforms, path = by_chain(done.ideal.Phi.T), by_chain(done.ideal.U.T), by_chain(done.taken.path)
    cells = np.floor(ndtr(-abs(normals)) * 2**bits)
    coarse = cells < outer_cells(engine.setup)
    normals = np.where(coarse, -np.sign(normals) * ndtri((cells + 0.5) / 2**bits), normals)
    moves = walk.radius * uniforms ** (1 / n) * normals / length(normals)
    assert 0 < coarse.mean() < 0.4

    x = machine_x = approximate(before.implemented)
    for step in range(steps):
        move, offset = moves[:, step], machine_x - x
        squares = (length(offset) / length(move)) ** 2
        proposal = x + np.where(squares <= 0.5, (move + offset) * length(move) / length(move + offset), move)
        x, machine_x = np.where(abs(proposal).max(axis=1, keepdims=True) <= 1, proposal, x), path[:, step]
        assert done.distances[:, step].astype(float) == pytest.approx(length(machine_x - x)[:, 0], abs=1e-9)
        assert done.entropies[:, step] == pytest.approx(np.where(squares <= 0.5, (n + 1) / 4 * squares, 0)[:, 0])
        assert (done.partings.which[:, step][squares[:, 0] > 0.5] >= 0).all()


@pytest.mark.parametrize("n", [2, 3, 50])
@pytest.mark.parametrize("size", [0.01, 0.3, math.sqrt(0.5)])
def test_a_turn_has_at_most_the_entropy_that_is_charged(n, size):
    def weight(angle):
        return math.sin(angle) ** (n - 2)

    def surprise(angle):
        # The turn moves the angle from the offset, so its density on the sphere is a ratio of two on the line.
        turned = [math.atan2(math.sin(a), math.cos(a) + size) for a in (angle - 1e-5, angle, angle + 1e-5)]
        return weight(angle) * math.log(weight(angle) / weight(turned[1]) * 2e-5 / (turned[2] - turned[0]))

    entropy = integrate.quad(surprise, 0, math.pi, epsabs=1e-9)[0] / integrate.quad(weight, 0, math.pi)[0]
    assert (n - 1) ** 2 / (2 * n * (n + 1)) < entropy / ((n + 1) * size**2 / 2) <= 1


def test_entropy_is_summed_until_a_pair_parts_whatever_the_blocks(monkeypatch):
    engine = BallEngine(fw.BallWalk(fw.cube(4)), fw.Machine(bits=8))
    coupler, block = engine.coupler(0, *[engine.precision.carrier] * 2, "steering"), Block(range(50), 0, 60)
    done = coupler.advance(block, coupler.starts(block.numbers, Activity()), Activity())
    parts = done.partings.which >= 0
    expected = np.where(np.cumsum(parts, axis=1) - parts == 0, done.entropies, 0).sum(axis=1)
    assert 0 < parts.any(axis=1).mean() < 1

    monkeypatch.setattr(BallEngine, "block_shape", lambda *_: BlockShape(1, 17))
    assert run_paths(engine, Job(0), 50, 60, "steering")[0].entropy == pytest.approx(expected)


def test_steering_parts_less_and_pays_for_it():
    options = {"steps": 64, "chains": 3000, "rng": 0}
    mirror, steered = (fw.couple(WALK, fw.Machine(bits=15), coupling=name, **options) for name in (None, "steering"))
    assert (mirror.coupling, mirror.steering) == ("mirror", None)
    assert steered.acceptance == mirror.acceptance and list(steered.parted) == ["void", "offset", "verdict"]
    cost = steered.steering
    assert cost.tail > 0 and 0 < cost.turns < cost.turns_upper
    assert steered.parted_share + cost.tail + cost.turns / 2 < steered.distance <= steered.whole_run
    assert steered.parted_upper + cost.tail + cost.turns_upper < steered.whole_run_upper
    assert steered.parted_share < mirror.parted_share / 3 and "for the turns" in str(steered)


@pytest.mark.parametrize(
    ("walk", "machine", "options"),
    [
        (fw.BallWalk(fw.simplex(3)), fw.Machine(format="float32", normal="box-muller"), {}),
        (fw.BallWalk(fw.ball(3)), fw.Machine(bits=60, rounding="stochastic"), {}),
        (fw.BallWalk(fw.cube(3)), fw.Machine(bits=600), {}),
        (fw.BallWalk(fw.cube(3)), fw.Machine(bits=2), {}),
        (fw.BallWalk(fw.cube(3)), fw.Machine(bits=8), {"reference": "mpmath"}),
    ],
)
def test_steering_runs_on_every_carrier(walk, machine, options):
    found = fw.couple(walk, machine, steps=5, chains=10, coupling="steering", rng=0, **options)
    assert found.replayed and 0 < found.whole_run <= found.whole_run_upper <= 1
    assert found.mean_together < 20 * 2.0**-machine.width


def test_steering_is_refused_where_it_has_no_meaning():
    for chain in (fw.BallWalk(fw.cube(1)), fw.Chain(lambda x, rng: x + rng.random(x.shape), start=[0.0, 0.0])):
        with pytest.raises(fw.InputError, match="needs a ball walk in two or more dimensions"):
            fw.couple(chain, steps=2, chains=2, coupling="steering")
    assert "steering" not in BallEngine(WALK, fw.Machine()).couplings


def test_the_limit_on_a_bounded_mean_covers_exactly_computed_laws():
    for top, chance in ((1, 0.01), (1, 0.3), (0.2, 0.05)):
        limits = np.array([bounded_mean_upper(top * k / 200, 200, 0.9) for k in range(201)])
        assert stats.binom.pmf(np.flatnonzero(limits < top * chance), 200, chance).sum() <= 0.1
    assert bounded_mean_upper(0.3, 10**6) == pytest.approx(0.3, abs=0.002) and bounded_mean_upper(1, 5) == 1


def test_the_upper_limit_allows_for_entropy_that_no_pair_has_shown():
    """One pair in 500 spends 0.001, so a sample often has none."""
    whole = SteeredPairs(np.zeros(500), np.append(np.full(499, 1e-6), 0.001), 0.02, 1.0).distance(0.5).estimate
    assert whole == pytest.approx(0.02 + math.sqrt(3e-6), rel=0.015)
    unlucky = SteeredPairs(np.zeros(500), np.full(500, 1e-6), 0.02, 1.0)
    assert unlucky.distance(0.95).estimate < whole
    assert 0.02 + math.sqrt(3e-6) < unlucky.cost(whole, 0.95) and whole < unlucky.distance(0.95).upper
    assert SteeredPairs(np.zeros(2), np.array([0.0, np.nan]), 0, 1.0).failures(0.5) == 1


@pytest.mark.parametrize(
    ("n", "steps", "chains"),
    [(8, 64, 4000), *(pytest.param(*case, marks=pytest.mark.slow) for case in [(2, 2000, 20_000), (64, 1024, 3000)])],
)
def test_an_extrapolated_width_and_its_cost_hold_when_counted(n, steps, chains):
    walk = fw.BallWalk(fw.cube(n))
    study = PathStudy(
        kind_of(walk), fw.Machine().with_width, steps, 0.02, 0.95, chains * steps * n * 2.0, 0, steering="steering"
    )
    bits, evidence = extrapolate(study, pilot(study))
    counted = fw.couple(walk, fw.Machine(bits=bits), steps=steps, chains=chains, coupling="steering", rng=1)
    print(bits, evidence["steering_cost"], counted.steering, counted.whole_run_upper)
    assert counted.whole_run_upper <= 0.02
    assert 1 < evidence["steering_cost"] / (counted.steering.tail + counted.steering.turns) < 10


@pytest.mark.parametrize("seed", range(3))
def test_the_search_reaches_the_width_at_which_the_turns_are_affordable(seed):
    """With so small a radius no pair fails long before that width, and the mirror needs five bits more."""
    walk = fw.BallWalk(fw.cube(8), radius=1e-4)
    found = fw.required_bits(walk, steps=2000, epsilon=0.1, effort=1e7, brief=True, rng=seed)
    assert found.evidence["coupling"] == "steering" and found.measured <= 25


def test_an_extrapolated_cost_covers_a_row_that_does_not_widen():
    walk, steps, answered = fw.BallWalk(fw.cube(8), radius=0.01), 10_000, 0
    for epsilon, bits in ((0.1, 19), (0.1, 20), (0.03, 20), (0.03, 21)):
        family = fw.Machine(rows={"W": bits, "U": 40}).with_width
        study = PathStudy(kind_of(walk), family, steps, epsilon, 0.95, 1e7, 0, steering="steering")
        try:
            width, evidence = extrapolate(study, pilot(study))
        except NoWidthError:
            continue
        # Every path has nearly the same entropy, so a few measure it.
        counted = fw.couple(walk, family(width), steps=steps, chains=8, coupling="steering", rng=0).steering
        assert evidence["steering_cost"] > counted.tail + counted.turns
        answered += 1
    assert answered >= 2
