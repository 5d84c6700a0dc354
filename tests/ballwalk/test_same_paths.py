"""One seed gives one path, whatever carries it out."""

import dataclasses

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import exact_array
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.ballwalk import engine as ball_engine
from fixedwalk.ballwalk import proposals
from fixedwalk.ballwalk.fused import FusedAttempt
from fixedwalk.runs.blocks import Block, Job
from fixedwalk.runs.engine import Activity
from fixedwalk.runs.paths import run_draws

CASES = [
    (fw.cube(1), {"bits": 4}),
    (fw.cube(17), {"bits": 24}),
    (fw.cube(3), {"bits": 44, "rounding": "nearest-away"}),
    (fw.ball(2), {"bits": 3, "rounding": "down", "normal": "box-muller", "uniform": "modulo"}),
    (fw.simplex(4), {"bits": 9, "rounding": "stochastic", "normal": "sum:3"}),
    (fw.Ellipsoid([1, 2], matrix=[[2, 1], [1, 3]]), {"format": "float16", "rounding": "stochastic"}),
    (fw.Polytope([[1, 2], [-3, 1], [0.1, -1]], [1, 2, 1]), {"format": "float64", "rounding": "odd"}),
    (fw.cube(5), {"format": "Q2.7", "overflow": "wrap"}),
    (fw.cube(3), {"format": "e2m3ieee", "normal": "scaled:1.2"}),
    (fw.Box([3, 3], [3.9, 3.99]), {"bits": 8, "rows": {"Y": "Q3.8"}}),
    (fw.cube(4), {"format": "bfloat16", "accumulator": "exact", "summation": "pairwise", "membership": "Q4.3"}),
]


@pytest.mark.parametrize(("body", "settings"), CASES, ids=str)
def test_every_carrier_and_both_runs_take_the_same_path(body, settings):
    engine = ball_engine.BallEngine(fw.BallWalk(body), fw.Machine(**settings))
    precision = engine.precision

    def alone(*compiled):
        engine.precision = dataclasses.replace(precision, compiled=compiled, implemented_bits=0)
        return run_draws(engine, Job(7), 3, 40, 1)

    draws, activity = alone()
    assert activity.moves > 10
    for carrier in (SINGLE, DOUBLE):
        compiled, counted = alone(carrier)
        assert engine.precision.carrier is carrier
        assert (compiled == draws).all()
        assert vars(counted) == vars(activity)
    for reference, coupling in (("auto", "mirror"), ("auto", "synchronous"), ("mpmath", "mirror")):
        coupler = engine.coupler(7, precision.carrier, precision.references(reference)[0], coupling)
        before = coupler.beside(coupler.runner.starts(np.arange(3), Activity()))
        done = coupler.advance(Block(range(3), 0, 40), before, Activity())
        assert (exact_array(done.after.implemented) == draws[:, -1]).all()


@pytest.mark.parametrize("settings", [{"bits": 7, "rounding": "stochastic"}, {"format": "exact", "bits": 6}], ids=str)
def test_workers_and_block_sizes_change_nothing(monkeypatch, settings):
    walk, machine = fw.BallWalk(fw.simplex(3)), fw.Machine(**settings)

    def run(workers):
        drawn = fw.sample(walk, machine, steps=300, chains=5, thin=7, rng=1, workers=workers)
        coupled = fw.couple(walk, machine, steps=300, chains=9, rng=1, workers=workers)
        traced = fw.trace(walk, machine, trials=700, rng=1, workers=workers)
        # A sum of distances depends on its order in the last digits.
        summary = {**coupled.to_dict(), "mean_together": pytest.approx(coupled.mean_together, rel=1e-12)}
        return drawn.draws.tolist(), drawn.to_dict(), summary, coupled.distances.tolist(), traced.to_dict()

    expected = run(1)
    monkeypatch.setattr(ball_engine, "_coordinates_per_block", lambda *_: 500)
    assert run(1) == expected
    assert run(2) == expected


def test_thinning_keeps_every_kth_state_and_more_chains_leave_the_first_alone():
    walk = fw.BallWalk(fw.cube(3))
    every = fw.sample(walk, steps=100, chains=2, rng=5).draws
    assert (fw.sample(walk, steps=100, chains=4, thin=9, rng=5).draws[:2] == every[:, 8::9]).all()
    assert (fw.sample(walk, steps=100, chains=2, rng=6).draws != every).any()


def test_a_seed_keeps_its_path():
    """Stored seeds must mean the same in every version. The path is one that the tests above derive independently."""
    draws = fw.sample(fw.BallWalk(fw.cube(2)), fw.Machine(bits=8), steps=20, rng=0).draws
    assert (draws[0, -1] * 256).tolist() == [120, -196]


def test_a_live_generator_is_used_in_order():
    normals, uniforms = np.random.default_rng(1).standard_normal((400, 2)), np.random.default_rng(2).random(100)
    walk, plain = fw.BallWalk(fw.cube(2), start=[0, 0]), fw.Machine(bits=10)
    x, expected, used = np.zeros(2), [], 0
    for u in uniforms:
        while (result := fw.step(walk, plain, x, normals[used], u)).void:
            used += 1
        x, used = result.Y, used + 1
        expected.append(x)
    machine = fw.Machine(bits=10, normal=np.random.default_rng(1), uniform=np.random.default_rng(2).random)
    result = fw.sample(walk, machine, steps=100, workers=2)
    assert (result.draws[0] == expected).all()
    assert result.voids == used - 100 > 5


@pytest.mark.parametrize("shared", [False, True])
def test_a_live_generator_serves_one_chain_after_another(shared):
    def generators():
        normal = np.random.default_rng(1)
        return {"normal": normal, "uniform": normal if shared else np.random.default_rng(2)}

    walk, machine = fw.BallWalk(fw.cube(2), start=[0, 0]), fw.Machine(bits=10, **generators())
    in_turn = [fw.sample(walk, machine, steps=50).draws[0] for _ in range(3)]
    assert np.array_equal(fw.sample(walk, fw.Machine(bits=10, **generators()), steps=50, chains=3).draws, in_turn)


def test_a_black_box_is_traced_as_a_table_beside_a_control():
    generator = np.random.default_rng(0)
    box = fw.BlackBox(lambda count: 1.2 * generator.standard_normal(count), table_size=20_000)
    result = fw.trace(fw.BallWalk(fw.cube(8)), fw.Machine(bits=20, normal=box), trials=2000, rng=0)
    assert result.rows["Phi"].median > 10 * result.control.rows["Phi"].median > 2**-10
    assert "dependence is lost" in " ".join(str(result).split())


@pytest.mark.parametrize(
    "body", [fw.ball(20), fw.simplex(20), fw.Ellipsoid(np.zeros(11), matrix=np.eye(11) + 0.3)], ids=str
)
def test_a_start_is_the_same_alone_as_among_others(body):
    for seed in range(5):
        alone, among = (
            fw.sample(fw.BallWalk(body), fw.Machine(format="float64"), steps=1, chains=chains, rng=seed).draws[0]
            for chains in (1, 70)
        )
        assert (alone == among).all()


def test_the_reference_does_not_change_the_implemented_side_of_a_machine_with_exact_rows():
    walk, machine = fw.BallWalk(fw.cube(2)), fw.Machine(format="exact", bits=4, rows={"W": 6})
    fast, slow = (fw.trace(walk, machine, trials=9, show=8, rng=0, reference=name).shown for name in ("auto", "mpmath"))
    assert all(row["implemented"] == slow["rows"][name]["implemented"] for name, row in fast["rows"].items())
    with pytest.raises(fw.InputError, match="row S cannot be exact"):
        fw.sample(walk, fw.Machine(bits=4, rows={"S": "exact"}))


FUSED_CASES = [
    (fw.cube(1), {"bits": 4}),
    (fw.cube(17), {"bits": 24}),
    (fw.cube(70), {"bits": 38, "uniform": "midpoints"}),
    (fw.simplex(4), {"bits": 9, "rounding": "stochastic"}),
    (fw.ball(3), {"format": "bfloat16", "rounding": "stochastic", "normal": "exact", "uniform": "exact"}),
    (fw.cube(5), {"format": "float16", "summation": "pairwise"}),
    (fw.cube(5), {"format": "Q2.7", "overflow": "wrap"}),
    (fw.cube(2), {"bits": 8, "rows": {"U": "UQ0.2"}}),
    (fw.cube(3), {"format": "e2m3ieee"}),
    (fw.cube(3), {"format": "exact", "bits": 6}),
]


@pytest.mark.parametrize(("body", "settings"), FUSED_CASES, ids=str)
def test_the_fused_kernel_of_long_runs_changes_nothing(monkeypatch, body, settings):
    walk, machine = fw.BallWalk(body), fw.Machine(**settings)

    def run():
        drawn = fw.sample(walk, machine, steps=700, chains=2, rng=1)
        coupled = fw.couple(walk, machine, steps=150, chains=9, rng=1)
        return drawn.draws.tobytes(), drawn.to_dict(), coupled.to_dict(), coupled.distances.tolist()

    expected = run()
    calls = []
    attempt = FusedAttempt.__call__
    monkeypatch.setattr(FusedAttempt, "__call__", lambda *given: calls.append(1) or attempt(*given))
    monkeypatch.setattr(proposals, "_LEAST_FUSED", 100 * body.dimension)
    assert run() == expected
    assert calls
