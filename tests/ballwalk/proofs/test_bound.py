"""What the proved bound says, and when it declines to say anything."""

import json
import math
import pickle
import subprocess
import sys
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fixedwalk as fw
from fixedwalk.arithmetic.modes import ROUNDING_MODES
from fixedwalk.report.bound import bound_line
from fixedwalk.report.wording import at_most
from fixedwalk.samplers.catalog import SAMPLER_NAMES
from fixedwalk.samplers.normal import InverseCDF

WALK = fw.BallWalk(fw.cube(16))


@pytest.mark.parametrize(("n", "usual", "ideal"), [(16, 41, 25), (128, 58, 36), (1024, 76, 48), (16384, 100, 64)])
def test_the_widths_of_the_rows_theorem_match_a_separate_derivation(n, usual, ideal):
    walk = fw.BallWalk(fw.cube(n))
    wide, narrow = (fw.proved_bound(walk, fw.Machine(bits=bits), steps=n * n) for bits in (usual, usual - 3))
    assert wide.distances["rows"] <= 0.01 < narrow.distances["rows"]

    def distance(bits):
        machine = fw.Machine(bits=bits, normal="rounded", uniform=f"grid:{2 * bits}", rows={"U": 2 * bits})
        return fw.proved_bound(walk, machine, steps=n * n).distance

    assert distance(ideal + 1) <= 0.01 < distance(ideal - 2)


@pytest.mark.parametrize(
    "machine",
    [
        {},
        {"format": "float32", "rounding": "up"},
        {"format": "Q12.8", "normal": "box-muller"},
        {"format": "exact"},
        {"rows": {"R": "float64"}, "membership": "float64", "normal": "clipped:9"},
    ],
    ids=str,
)
def test_proved_bits_is_the_least_width(machine):
    template = fw.Machine(**machine)
    found = fw.proved_bits(WALK, template, steps=100, epsilon=0.01)
    assert found.bound.distance == fw.proved_bound(WALK, template.with_width(found.bits), steps=100).distance <= 0.01
    assert all(fw.proved_bound(WALK, template.with_width(w), steps=100).distance > 0.01 for w in range(2, found.bits))


def test_a_width_is_found_when_wider_ones_fail():
    # From 21 bits on, row Y has to round every move.
    template = fw.Machine(rows={"Y": 20, "U": "exact"}, normal="exact", uniform="exact", rounding="down")
    walk = fw.BallWalk(fw.cube(1))
    at = [fw.proved_bound(walk, template.with_width(w)).distance for w in (19, 20, 21)]
    assert fw.proved_bits(walk, template, steps=1, epsilon=at[1]).bits == 20
    floor = fw.proved_bound(walk, template.with_width(200)).distance
    assert floor == pytest.approx(2 * 2.0**-20, rel=0.01)


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"normal": "clipped:5"}, "flaw of the normal sampler clipped:5"),
        ({"normal": "inverse-cdf:24"}, "flaw of the normal sampler inverse-cdf:24"),
        ({"uniform": "modulo:1000,15"}, "flaw of the uniform sampler modulo"),
        ({"rows": {"S": 20}}, "rounding in row S"),
        ({"accumulator": "float32"}, "the accumulator (float32)"),
        ({"membership": "float32"}, "membership test (float32)"),
        ({"format": "Q7.9"}, "overflow in row R"),
        ({"rows": {"Phi": "Q3.90"}}, "overflow in row Phi"),
        ({"normal": np.random.default_rng(0)}, "is unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_when_no_width_is_proved_the_reason_names_the_cause(machine, cause):
    found = fw.proved_bits(WALK, fw.Machine(**machine), steps=10**9, epsilon=0.01)
    assert found.bits is None
    assert cause in found.reason
    assert found.reason in found.page().text(width=300)


class Altered(InverseCDF):
    pass


@pytest.mark.parametrize(
    ("walk", "machine", "cause"),
    [
        (WALK, {"uniform": lambda count: np.zeros(count)}, "law of the uniform sampler"),
        (WALK, {"normal": Altered()}, "law of the normal sampler"),
        (WALK, {"rows": {"Y": "Q1.30"}}, "overflow is possible in row Y (Q1.30)"),
        (WALK, {"rows": {"Y": "UQ4.30"}}, "overflow is possible in row Y"),
        (WALK, {"rows": {"W": "UQ4.30"}}, "overflow is possible in row W"),
        (WALK, {"rows": {"W": "Q0.30"}}, "overflow is possible in row U"),
        (WALK, {"membership": "Q1.30"}, "membership test"),
        (fw.BallWalk(fw.ball(16)), {"membership": "Q3.30"}, "membership test"),
        (fw.BallWalk(fw.cube(2), radius=1e6), {"format": "float16"}, "overflow is possible in row S"),
        (fw.Chain(lambda x, rng: x, start=np.zeros(2)), {}, "only the ball walk"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_assumptions_fail_there_is_a_reason_and_no_bound(walk, machine, cause):
    bound = fw.proved_bound(walk, fw.Machine(**machine))
    assert bound.distance is bound.parting is None
    assert not bound.rows
    assert cause in bound.reason
    assert cause in bound_line(bound)
    assert cause in fw.rare_failures(walk, fw.Machine(**machine)).unknown


def test_an_unsigned_state_is_fine_for_a_body_far_from_zero():
    walk = fw.BallWalk(fw.Box([2, 2], [4, 4]))
    assert fw.proved_bound(walk, fw.Machine(bits=30, rows={"Y": "UQ3.30", "U": "UQ0.30"})).distance < 0.001


def test_a_coarse_grid_is_named_when_the_bound_is_vacuous():
    bound = fw.proved_bound(WALK, fw.Machine(bits=40, rows={"W": 3}, normal="exact"))
    assert bound.distance == 1
    assert "vacuous" in bound.reason
    assert "row W" in bound.reason


def test_nothing_underflows_at_the_widest_format():
    walk = fw.BallWalk(fw.cube(64))
    logs = [fw.proved_bound(walk, fw.Machine(bits=bits)).log2_distance for bits in (1024, 2048, 4096)]
    assert np.diff(logs) == pytest.approx([-512, -1024], abs=1)
    widest = fw.proved_bound(walk, fw.Machine(bits=4096))
    assert widest.distance > 0
    assert all(row.delta > 0 and row.error > 0 for row in widest.rows.values())
    assert f"2^{math.ceil(logs[-1])}" in bound_line(widest)


def test_the_cap_on_attempts_is_a_floor():
    bound = fw.proved_bound(fw.BallWalk(fw.cube(1)), fw.Machine(bits=4096))
    stall = 256 * math.log2(math.erf(0.5 / math.sqrt(2)))
    assert stall <= bound.log2_distance <= stall + 2
    assert "256 attempts" in bound.cause


def test_the_rows_theorem_is_linear_in_the_steps_and_respects_lam():
    machine = fw.Machine(bits=60, uniform="midpoints")
    one, long = (fw.proved_bound(WALK, machine, steps=steps) for steps in (1, 10**5))
    assert one.distance < one.parting
    assert long.distance == pytest.approx(10**5 * one.parting, rel=1e-4)
    strict = fw.proved_bound(WALK, machine, lam=1e-7)
    assert one.distance < strict.error / 1e-7 <= strict.distance * (1 + 1e-9) < one.error / 1e-7


def test_wider_and_shallower_sums_prove_more():
    walk, base = fw.BallWalk(fw.cube(128)), {"format": "float32", "normal": "exact"}
    plain, pairwise, exact = (
        fw.proved_bound(walk, fw.Machine(**base, **sums)).rows["R"].error
        for sums in ({}, {"summation": "pairwise"}, {"accumulator": "exact"})
    )
    assert plain > 5 * pairwise > 10 * exact


FORMATS = st.sampled_from(
    ["exact", "Q1.7", "Q4.-1", "UQ0.9", "Q12.40", "float8_e4m3fn", "e2m1ieee", "bfloat16", "e15m300"]
)


@settings(max_examples=150)
@given(
    body=st.builds(lambda make, n: make(n), st.sampled_from([fw.cube, fw.ball, fw.simplex]), st.integers(1, 5)),
    radius=st.sampled_from([None, 1e-50, 1e-3, 30.0, 1e50]),
    width=st.one_of(st.fixed_dictionaries({"bits": st.integers(-8, 90)}), st.fixed_dictionaries({"format": FORMATS})),
    rest=st.fixed_dictionaries(
        {"rounding": st.sampled_from(ROUNDING_MODES)},
        optional={
            "rows": st.dictionaries(st.sampled_from(["Phi", "R", "S", "U", "W", "Y"]), FORMATS, max_size=2),
            "accumulator": FORMATS,
            "membership": FORMATS,
            "normal": st.sampled_from([*SAMPLER_NAMES["normal"], "scaled:1e20", "clipped:1e-9", fw.Table([3.0])]),
            "uniform": st.sampled_from(SAMPLER_NAMES["uniform"]),
        },
    ),
)
def test_any_machine_gets_a_bound_or_a_reason(body, radius, width, rest):
    walk, machine = fw.BallWalk(body, radius=radius), fw.Machine(**width, **rest)
    bound = fw.proved_bound(walk, machine, steps=3)
    assert (bound.reason is None) == (bound.distance is not None and 0 < bound.distance < 1)
    assert all(0 < row.delta <= 1 and row.error > 0 for row in bound.rows.values())
    assert "nan" not in bound.page().text()
    json.dumps(bound.to_dict(), allow_nan=False)
    assert 0 <= fw.rare_failures(walk, machine).rate <= 1


def test_the_users_gmpy2_settings_do_not_matter():
    expected = fw.proved_bound(WALK, fw.Machine(bits=200)).to_dict()
    with gmpy2.context(precision=5, emin=-20, emax=20, round=gmpy2.RoundDown):
        assert fw.proved_bound(WALK, fw.Machine(bits=200)).to_dict() == expected


def test_the_bound_needs_no_slow_imports():
    script = (
        "import sys, fixedwalk as fw; fw.proved_bound(fw.BallWalk(fw.cube(4)));"
        "sys.exit(any(name in sys.modules for name in ('scipy.stats', 'scipy.optimize', 'matplotlib')))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("normal", ["inverse-cdf", "box-muller", "rounded", "exact"])
def test_rare_failures_vanish_with_the_width_for_sound_samplers(normal):
    for bits in (20, 40, 80):
        assert 0 < fw.rare_failures(WALK, fw.Machine(bits=bits, normal=normal)).rate < 25 * 2.0**-bits


def test_rare_failures_keep_a_flaw_and_an_overflow():
    narrow, wide = (fw.rare_failures(WALK, fw.Machine(bits=bits, normal="clipped:5")) for bits in (40, 400))
    assert wide.rate == pytest.approx(narrow.rate, rel=1e-3)
    assert 1e-7 < wide.rate < 16 * math.erfc(5 / math.sqrt(2))
    assert "clipped:5" in wide.cause
    overflow = fw.rare_failures(WALK, fw.Machine(format="Q7.60"))
    assert overflow.cause == "overflow in row R (Q7.60)"
    # The chance that a chi-squared variable with 16 degrees of freedom exceeds 64.
    assert overflow.rate == pytest.approx(sum(32**k / math.factorial(k) for k in range(8)) * math.exp(-32), rel=0.1)


@given(st.floats(1e-299, 1e6))
def test_a_printed_bound_is_rounded_up(value):
    assert value <= float(at_most(value)) <= 1.011 * value


def test_results_print_plot_and_pickle():
    found = fw.proved_bits(WALK, steps=256, epsilon=0.01)
    assert f"{found.bits} proved enough" in repr(found)
    assert Fraction(at_most(found.bound.distance)) <= Fraction(1, 100)
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()
    assert len(found.plot().axes[0].patches) == 5
    assert not fw.proved_bound(WALK, fw.Machine(format="Q1.31")).plot().axes[0].patches


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fw.proved_bound(WALK, steps=0), "steps=0"),
        (lambda: fw.proved_bound(WALK, lam=0), "lam=0"),
        (lambda: fw.proved_bound(WALK, 16), "machine=16"),
        (lambda: fw.proved_bound(WALK, fw.Machine(rows={"Z": 8})), "no row 'Z'"),
        (lambda: fw.proved_bits(WALK, steps=1, epsilon=1), "epsilon=1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(fw.InputError, match=message):
        call()
