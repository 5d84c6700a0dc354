"""The fast references agree with mpmath, and the replay notices when they do not."""

from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.arithmetic.simd import kernels
from fixedwalk.ballwalk import ideal, proposals
from fixedwalk.ballwalk.engine import BallEngine
from fixedwalk.runs.blocks import Block
from fixedwalk.runs.engine import REFERRED, Activity

WALK = fw.BallWalk(fw.cube(3))


@pytest.mark.parametrize(
    ("settings", "carrier"),
    [
        ({"bits": 4}, "float64"),
        ({"bits": 32}, "float64"),
        ({"format": "float32", "normal": "box-muller"}, "float64"),
        ({"format": "exact", "bits": 20}, "float64"),
        ({"bits": 32, "normal": "sum"}, "double-word"),
        ({"format": "float64"}, "double-word"),
        ({"bits": 80}, "double-word"),
        ({"format": "binary128"}, "gmpy2"),
        ({"bits": 256}, "gmpy2"),
    ],
    ids=str,
)
def test_the_default_reference_agrees_with_mpmath(settings, carrier):
    machine = fw.Machine(**settings)
    fast, slow = (fw.trace(WALK, machine, trials=40, rng=0, reference=name) for name in ("auto", "mpmath"))
    assert (fast.reference, slow.reference, slow.replayed) == (carrier, "mpmath", 40)
    assert 2 <= fast.replayed < 40
    assert fast.failures == slow.failures
    for name, errors in fast.errors.items():
        assert np.allclose(errors, slow.errors[name], rtol=0, atol=2.0 ** -(machine.width + 11))
    fast, slow = (fw.couple(WALK, machine, steps=12, chains=4, rng=0, reference=name) for name in ("auto", "mpmath"))
    assert (fast.parted_at == slow.parted_at).all()
    assert np.allclose(fast.distances, slow.distances, rtol=0, atol=2.0 ** -(machine.width + 11))


def test_errors_too_small_for_a_float64_are_never_shown_as_zero():
    row = fw.trace(fw.BallWalk(fw.cube(2)), fw.Machine(bits=1200), trials=5, rng=0).rows["Phi"]
    assert row.median > 0
    assert 0.2 < row.median_steps < 100 or np.finfo(np.longdouble).bits == 64


RUNS = [
    lambda machine=None, **options: fw.trace(WALK, machine, trials=3000, rng=0, **options),
    lambda machine=None, **options: fw.couple(WALK, machine, steps=100, chains=30, rng=0, **options),
]


def spoil_proposals(monkeypatch, applies, spoil):
    def faulty(proposer, addresses, right=proposals.Proposer.proposals, **options):
        block = right(proposer, addresses, **options)
        if applies(proposer):
            spoil(block)
        return block

    monkeypatch.setattr(proposals.Proposer, "proposals", faulty)


@pytest.mark.parametrize("run", RUNS)
def test_a_slightly_wrong_quantile_gives_way_to_a_wider_reference(monkeypatch, run):
    def faulty(tails, out, right=kernels.quantiles):
        right(tails, out)
        if out.dtype == np.float64:
            out *= 1 + 2.0**-22

    machine = fw.Machine(normal="sum")
    expected = run(machine)
    monkeypatch.setattr(kernels, "quantiles", faulty)
    found = run(machine)
    assert (expected.reference, found.reference) == ("float64", "double-word")
    assert found.move_rate == expected.move_rate


@pytest.mark.parametrize("run", RUNS)
def test_one_wrong_step_in_thousands_is_caught_as_the_worst(monkeypatch, run):
    def halve_one(block):
        block.W[:, 1234:1235] *= 0.5

    spoil_proposals(monkeypatch, lambda proposer: proposer.ideal and proposer.carrier.name == "float64", halve_one)
    assert run().reference == "double-word"


def test_a_wrong_decision_in_every_carrier_is_an_error(monkeypatch):
    def faulty(follower, setup, reference, coupling, right=ideal.Follower.__init__):
        right(follower, setup, reference, coupling)
        if reference.name != "mpmath":
            follower._radius = reference.array([[0.8 * setup.walk.radius]])

    monkeypatch.setattr(ideal.Follower, "__init__", faulty)
    with pytest.raises(fw.ReplayError, match="the gmpy2 reference and mpmath decided the move differently"):
        RUNS[1]()


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("grid_steps", [1, 64])
@pytest.mark.parametrize("rows", [{}, {"Y": "exact"}], ids=str)
def test_grid_steps_added_to_the_implemented_proposal_are_an_error(monkeypatch, run, grid_steps, rows):
    def shift(block):
        block.W += grid_steps * 2.0**-16

    spoil_proposals(monkeypatch, lambda proposer: not proposer.ideal and proposer.carrier.compiled, shift)
    with pytest.raises(fw.ReplayError, match="implemented side in float64 and its replay in gmpy2 differ in row W"):
        run(fw.Machine(bits=16, rows=rows))


def test_a_run_that_fails_its_replay_leaves_no_dump(monkeypatch, tmp_path):
    spoil_proposals(monkeypatch, lambda proposer: proposer.carrier.compiled, lambda block: block.W.fill(0))
    with pytest.raises(fw.ReplayError):
        RUNS[0](dump=tmp_path / "a.npz")
    assert not [*tmp_path.iterdir()]


def one_step(lower, reference="auto"):
    engine = BallEngine(fw.BallWalk(fw.Box([lower], [1]), radius=0.5, start=[0]), fw.Machine(bits=8))
    coupler = engine.coupler(0, engine.precision.carrier, engine.precision.references(reference)[0], "mirror")
    activity = Activity()
    return coupler.advance(Block(range(1), 0, 1), coupler.beside(np.zeros((1, 1))), activity), activity


def test_a_decision_too_close_to_call_goes_to_mpmath():
    w = one_step(-1, "mpmath")[0].ideal.W[0, 0]
    exact = -gmpy2.mpq(int(w.man)) * gmpy2.mpq(2) ** int(w.exp)
    assert w < 0
    for nudge, accepted in ((-1, True), (1, False)):
        done, activity = one_step(exact + gmpy2.mpq(nudge, 2**70))
        assert (activity.tallies[REFERRED], bool(done.followed.events[0] & ideal.IDEAL_ACCEPTED)) == (1, accepted)


def test_a_close_call_of_the_implemented_side_alone_needs_no_mpmath():
    # Points of this grid lie on the slanted face, whose coefficients no float64 holds.
    third = Fraction(1, 3)
    body = fw.Polytope([[third, third], [-1, 0], [0, -1]], [third, 0, 0])
    run = fw.couple(fw.BallWalk(body, radius=0.3), fw.Machine(bits=4), steps=100, chains=30, rng=0)
    assert run.replayed <= 16


def test_the_users_own_settings_are_left_alone_and_ignored():
    def run():
        return [fw.trace(WALK, fw.Machine(bits=bits), trials=20, rng=0).to_dict() for bits in (12, 60, 130)]

    expected = run()
    with mpmath.workprec(20), gmpy2.context(precision=11, round=gmpy2.RoundUp):
        assert run() == expected
        assert (mpmath.mp.prec, gmpy2.get_context().precision) == (20, 11)


@pytest.mark.parametrize("terms", [1, 2])
def test_the_reference_is_accurate_at_the_ends_of_a_short_sum(terms):
    result = fw.trace(fw.BallWalk(fw.cube(16)), fw.Machine(bits=29, normal=f"sum:{terms}"), trials=80_000, rng=0)
    assert (result.reference, result.replayed > 3) == ("float64", True)


def test_an_exact_machine_far_from_the_origin_passes_its_replay():
    walk = fw.BallWalk(fw.Ball([1e12] * 5, 1), start="center")
    assert fw.couple(walk, fw.Machine(format="exact", bits=1), steps=30, chains=8, rng=5048).replayed > 3
