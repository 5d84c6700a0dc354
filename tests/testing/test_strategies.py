import dataclasses
import itertools
import math
from fractions import Fraction

import numpy as np
import oracle
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

import fixedwalk as fw
from fixedwalk import strategies
from fixedwalk.arithmetic.boundaries import OPERATIONS, values_of
from fixedwalk.distances.finite import prohorov
from fixedwalk.finite.compare import compare_chains


def examples(strategy, count=100):
    found = []
    settings(max_examples=count)(given(strategy)(lambda x: found.append(x)))()
    return found


@pytest.mark.parametrize("format", ["Q2.2", "UQ4.-1", "e2m1ieee", "e3m2fn"])
def test_values_are_numbered_in_order(format):
    values, expected = values_of(fw.parse_format(format)), [x for x in oracle.values(format) if isinstance(x, Fraction)]
    assert [values[k] for k in range(values.first, values.last + 1)] == expected
    for k in range(values.first, values.last):
        between = (values[k] + values[k + 1]) / 2
        assert (values.floor(values[k]), values.floor(between), values.ceiling(between)) == (k, k, k + 1)


@given(st.data(), strategies.formats(min_bits=3, max_bits=200))
def test_values_belong_to_their_format_and_limits(data, format):
    assert 3 <= format.width <= 200
    low, high = sorted(data.draw(strategies.from_format(format)) for _ in range(2))
    x = data.draw(strategies.from_format(format, min_value=low, max_value=high))
    assert low <= x <= high
    assert oracle.same(oracle.rounded(x, format), x)
    assert isinstance(x, float if format.fits_float64 else Fraction)


@pytest.mark.parametrize("format", ["e2m1ieee", "e2m1fn", "e2m1fnuz", "UQ1.2"])
def test_every_value_of_a_small_format_comes_up(format):
    found = examples(strategies.from_format(format, specials=True), 300)
    assert {repr(x) for x in found} == {repr(float(x)) for x in oracle.values(format)}


@pytest.mark.slow
def test_every_feature_of_hardware_comes_up():
    formats = examples(strategies.formats(max_bits=12), 400)
    names = " ".join(format.name for format in formats)
    assert all(part in names for part in ("fnuz", "fn ", "AP_RND_MIN_INF", "AP_SAT_SYM", "ap_ufixed"))
    assert any(getattr(format, "extra_bias", 0) > 1 for format in formats)
    assert all(fw.parse_format(format.name) == format for format in formats)

    machines = " ".join(str(machine.describe()) for machine in examples(strategies.machines(rows=["R"]), 200))
    parts = ["flush", "'fused': True", "interleaved", "row_rounding", "row_overflow", "nearest-up", "AP_SAT", "fnuz"]
    assert all(part in machines for part in parts)


@pytest.mark.slow
def test_cases_shrink_to_readable_ones():
    assert find(strategies.from_format("float64"), lambda x: True) == 1
    assert find(strategies.from_format("float32"), lambda x: 1 < x < 2) == 1.5
    assert find(strategies.formats(), lambda f: f.width > 7).width == 8
    assert find(strategies.bodies(), lambda body: body.dimension == 2).name == "Box([-1, -1], [1, 1])"
    assert find(strategies.machines(), lambda machine: machine.rounding == "up").bits == 4
    assert find(strategies.finite_laws(), lambda law: max(law) < 1) == [Fraction(1, 2)] * 2


@pytest.mark.parametrize("operation", OPERATIONS)
@settings(max_examples=15)
@given(data=st.data(), format=strategies.formats(max_bits=100), inputs=st.none() | strategies.formats())
def test_operands_belong_to_their_format_and_to_the_domain(operation, data, format, inputs):
    degree = data.draw(st.integers(1, 9)) if operation == "root" else None
    case = data.draw(strategies.operands(operation, format, inputs=inputs, degree=degree))
    if inputs or operation != "quantize":
        assert all(oracle.rounded(x, inputs or format) == x for x in case)
    assert isinstance(oracle.unrounded(operation, case, format, degree=degree or 0) or Fraction(0), Fraction)


@pytest.mark.parametrize(("format", "bits"), [("Q8.40", 40), ("float64", 52), ("binary128", 112)])
@pytest.mark.parametrize("operation", ["quantize", "mul", "div", "sqrt"])
def test_results_miss_boundaries_narrowly_and_hit_them(operation, format, bits):
    """Random operands would come this near once in 2**30 tries."""

    def miss(case):
        result = oracle.unrounded(operation, case, format)
        if operation == "sqrt":
            result = Fraction(math.isqrt(int(Fraction(case[0]) * 4**18000)), 2**18000)
        halves = 2 * Fraction(result) / oracle.layout(format).step(result)
        return abs(halves - round(halves))

    misses = [miss(case) for case in examples(strategies.boundary_operands(operation, format))]
    assert sum(0 < x < 2.0 ** (8 - min(bits, 64 if operation == "quantize" else bits)) for x in misses) >= 8
    assert 0 in misses


@settings(max_examples=60)
@given(st.data(), strategies.bodies(max_dimension=3), st.sampled_from(["Q4.4", "float16", "Q4.70"]))
def test_points_lie_inside_or_within_a_step_of_the_boundary(data, body, format):
    inside = data.draw(strategies.inside_points(body, format))
    edge = data.draw(strategies.boundary_points(body, format))
    assert body.contains(inside)
    assert all(oracle.rounded(x, format) == x for x in (*inside, *edge))
    point, form = [*map(Fraction, edge)], oracle.layout(format)
    neighbours = [
        [*point[:k], x + way * form.step(x), *point[k + 1 :]]
        for k, x in enumerate(point)
        for way in (1, -1, Fraction(1, 2), Fraction(-1, 2))
    ]
    assert any(body.contains(near) != body.contains(point) for near in neighbours)


@settings(max_examples=20)
@given(strategies.bodies(kinds=["box", "ball", "ellipsoid", "polytope"]))
def test_a_bodys_name_makes_it_again(body):
    assert eval(f"fw.{body.name}").digest == body.digest


@settings(max_examples=25)
@given(strategies.machines(min_bits=6, max_bits=20, rows=["R", "Y"]))
def test_machines_run_the_walk(machine):
    assert 6 <= machine.width <= 20
    # The integer bits hold the machine's own sampler, which may never reach these normals.
    machine = dataclasses.replace(machine, normal="exact")
    stepped = fw.step(fw.BallWalk(fw.cube(2)), machine, [0, 0], [3, 4], 0.25, rng=0)
    assert stepped.overflows == 0
    assert np.allclose(stepped.Y, [0.212, 0.283], atol=0.1)


@pytest.mark.parametrize("law", ["normal", "uniform"])
def test_samplers_of_every_kind_come_up(law):
    from fixedwalk.samplers.catalog import SAMPLER_NAMES

    found = examples(strategies.samplers(law))
    assert {sampler.law for sampler in found} == {law}
    assert {sampler.name.partition(":")[0] for sampler in found} == set(SAMPLER_NAMES[law])


@settings(max_examples=30)
@given(st.data(), st.integers(1, 4))
@pytest.mark.slow
def test_finite_laws_chains_and_metrics(data, n):
    size = {"min_states": n, "max_states": n}
    p, q, r = (data.draw(strategies.finite_laws(**size)) for _ in range(3))
    d, chain = data.draw(strategies.finite_metrics(**size)), data.draw(strategies.finite_chains(**size))
    loose = data.draw(strategies.finite_chains(**size, ergodic=False))
    assert all(sum(law) == 1 and min(law) >= 0 for law in (p, *chain, *loose))
    assert all(d[i][k] <= d[i][j] + d[j][k] for i, j, k in itertools.product(range(n), repeat=3))
    assert (np.linalg.matrix_power(np.array(chain, object), 2 * n) > 0).all()
    assert prohorov(p, r, d) <= prohorov(p, q, d) + prohorov(q, r, d)
    assert compare_chains(chain, chain, d).gap == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: strategies.formats(min_bits=9, max_bits=8), "max_bits=8"),
        (lambda: strategies.float_formats(min_bits=2), "min_bits=2"),
        (lambda: strategies.from_format("float17"), "is unknown"),
        (lambda: strategies.from_format("Q4.0", min_value=0.2, max_value=0.8), "has no value from 0.2 to 0.8"),
        (lambda: strategies.from_format("Q4.0", min_value=100), "has no value"),
        (lambda: strategies.from_format("Q4.0", min_value=math.nan), "has no value"),
        (lambda: strategies.boundary_operands("hypot", "Q4.4"), "operation='hypot'"),
        (lambda: strategies.boundary_operands("root", "Q4.4"), "give a degree"),
        (lambda: strategies.samplers("gamma"), "law='gamma'"),
        (lambda: strategies.machines(roundings="up"), "give a list"),
        (lambda: strategies.machines(rows="R"), "give a list"),
        (lambda: strategies.bodies(kinds=["torus"]), "kinds='torus'"),
        (lambda: strategies.inside_points("cube:2", "Q4.4"), "is no body"),
        (lambda: strategies.boundary_points(fw.Box(100, 101), "Q4.4"), "cannot hold the centre"),
        (lambda: strategies.boundary_points(fw.Box(-100, 100), "Q4.4"), "ends before"),
        (lambda: strategies.finite_laws(min_states=0), "min_states=0"),
    ],
)
def test_impossible_requests(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()
