"""The proved bound against the simulator.

Each count is compared with its proved probability by a one-sided binomial test at 10^-9. There are under 10^5 such
comparisons, so a true bound is rejected in under one run in 10^4.
"""

import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy.special import bdtrc

import fixedwalk as fw
from fixedwalk.arithmetic.modes import ROUNDING_MODES
from fixedwalk.ballwalk.membership import FormatOracle
from fixedwalk.ballwalk.proofs.accuracy import accuracy_curve
from fixedwalk.ballwalk.proofs.membership import membership_error
from fixedwalk.ballwalk.proofs.roundoff import working_context
from fixedwalk.samplers.catalog import SAMPLER_NAMES, parse_sampler
from fixedwalk.samplers.streams import Addresses, Draws, Purpose

#: Samplers this good leave the bound with almost no probability to hide behind.
PERFECT = {"normal": "exact", "uniform": "exact"}
#: Every built-in sampler, with a flaw small enough for the bound to say something.
NORMALS = [
    *("inverse-cdf", "box-muller", "rounded", "sum:48", "table:16", "clipped:3.5", "shifted:1e-5", "scaled:1.00001"),
    "exact",
]
UNIFORMS = ["grid", "midpoints", "rounded", "modulo:100000,20", "tilted:1e-5", "exact"]


def too_many(count, trials, probability):
    return count > 0 and bdtrc(count - 1, trials, min(probability, 1)) < 1e-9


def breaches(traced, bound):
    """Return the rows whose errors beyond a proved limit are more frequent than proved."""
    return [
        name
        for name, row in bound.rows.items()
        for limit, probability in ((row.error, row.failure), (row.lam * row.delta, row.delta))
        # The reference itself is good to 2^-12 grid steps.
        if too_many(np.count_nonzero(traced.errors[name] > limit * (1 + 2.0**-10)), traced.trials, probability)
    ]


def check(walk, machine, trials=4000):
    """Check single steps and whole paths, and return the bound."""
    bound = fw.proved_bound(walk, machine, steps=10)
    traced = fw.trace(walk, machine, trials=trials, rng=0)
    assert [row.lam for row in bound.rows.values()] == [row.lam for row in traced.rows.values()]
    assert not breaches(traced, bound)
    paths = fw.couple(walk, machine, steps=10, chains=trials // 10, rng=1)
    assert not too_many(sum(paths.parted.values()), paths.exposure, bound.parting)
    # Only the rows theorem speaks of the mirror coupling.
    distance = bound.distances["rows"]
    far = (paths.parted_at > 0) | (paths.distances > bound.lam * distance)
    assert not too_many(np.count_nonzero(far), paths.chains, distance)
    return bound


def test_nothing_is_proved_of_a_sampler_that_the_lists_leave_out():
    for law, names in (("normal", NORMALS), ("uniform", UNIFORMS)):
        for name in set(SAMPLER_NAMES[law]) - {name.partition(":")[0] for name in names}:
            assert "is unknown" in fw.proved_bound(fw.BallWalk(fw.cube(2)), fw.Machine(**{law: name})).reason


@pytest.mark.parametrize(
    ("n", "format", "rounding"),
    [
        # The quick third has every pair of a size, a format and a mode.
        pytest.param(n, format, rounding, marks=[pytest.mark.slow] if (i + j + k) % 3 else [])
        for i, n in enumerate([1, 3, 128])
        for j, format in enumerate(["Q10.22", "float32", "e4m22"])
        for k, rounding in enumerate(ROUNDING_MODES)
    ],
)
def test_every_mode_in_fixed_and_floating_point(n, format, rounding):
    # With four exponent bits, most of S and W are subnormal.
    machine = fw.Machine(format=format, rounding=rounding, **PERFECT, rows={"R": "e5m22"} if "e4" in format else {})
    assert check(fw.BallWalk(fw.cube(n)), machine, 2000).parting < 0.5


@pytest.mark.parametrize("n", [1, 5])
@pytest.mark.parametrize(("normal", "uniform"), list(zip(NORMALS, itertools.cycle(UNIFORMS))))
def test_every_sampler(n, normal, uniform):
    assert check(fw.BallWalk(fw.cube(n)), fw.Machine(bits=18, normal=normal, uniform=uniform)).parting < 0.7


@pytest.mark.parametrize(
    "machine",
    [
        *({"bits": 30, "rows": {row: 12}} for row in ("Phi", "R", "S", "U", "W", "Y")),
        *({"bits": 30, "rows": {row: "e5m12"}} for row in ("Phi", "R", "S", "U", "W", "Y")),
        {"bits": 30, "accumulator": "Q8.10"},
        {"bits": 30, "accumulator": "e5m10", "summation": "pairwise"},
        {"format": "e5m12", "accumulator": "exact"},
        {"bits": 14, "rows": {"U": "UQ0.14", "W": "Q1.14"}, "overflow": "wrap"},
        {"format": "Q4.20", "overflow": "wrap"},
        {"bits": 30, "rows": {"Phi": "Q2.30"}},
        {"format": "exact"},
        {"bits": 14, "rows": {"R": "exact", "Y": "exact"}},
        {"format": "e5m12", "summation": "interleaved:2", "fused": True},
        {"format": "e5m22b13", "subnormals": "flush"},
        {"format": "e4m14b9fnuz"},
        {"bits": 16, "row_rounding": {"S": "nearest-up", "W": "stochastic"}, "overflow": "saturate-zero"},
    ],
    ids=str,
)
def test_rows_of_their_own(machine):
    walk = fw.BallWalk(fw.simplex(3))
    assert check(walk, fw.Machine(**machine, **PERFECT, rounding="down")).parting < 0.5


def test_a_body_far_from_the_origin_in_floating_point():
    walk = fw.BallWalk(fw.Box([1000, -1], [1002, 1]))
    assert 1e-4 < check(walk, fw.Machine(format="float32", **PERFECT)).parting < 0.01


@pytest.mark.parametrize(
    ("run", "claimed"),
    [
        ({"bits": 16, **PERFECT}, {"bits": 17, **PERFECT}),
        ({"format": "float32", "rounding": "up", **PERFECT}, {"format": "e8m26", "rounding": "up", **PERFECT}),
        ({"bits": 30, "normal": "inverse-cdf:12"}, {"bits": 30, "normal": "inverse-cdf:15"}),
        ({"format": "e5m30", "subnormals": "flush", **PERFECT}, {"format": "e5m30", **PERFECT}),
        ({"bits": 30, "normal": "clipped:3"}, {"bits": 30, "normal": "clipped:3.5"}),
    ],
    ids=str,
)
def test_the_check_rejects_the_bound_of_a_slightly_better_machine(run, claimed):
    walk = fw.BallWalk(fw.cube(2))
    traced = fw.trace(walk, fw.Machine(**run), trials=50_000, rng=0)
    assert not breaches(traced, fw.proved_bound(walk, fw.Machine(**run)))
    assert breaches(traced, fw.proved_bound(walk, fw.Machine(**claimed)))


def worst_share(n, machine, radius=None, count=20_000):
    """Return, by row, the largest error over the proved one, on inputs that random trials would seldom meet.

    Lengths lie just above the void threshold. Vectors have entries of one sign and size, or one entry that makes all
    the other squares vanish in the sum. The ideal rows are computed here, in float64.
    """
    walk, rng = fw.BallWalk(fw.cube(n), radius=radius), np.random.default_rng(0)
    normals = rng.standard_normal((count, n))
    normals[::3] = 1 + 1e-3 * normals[::3]
    normals[1::3] = 2.0 ** (-machine.width / 2) * rng.uniform(0.3, 1.5, (len(normals[1::3]), 1))
    normals[1::3, 0] = 1
    normals *= rng.choice([-1, 1], (count, 1)) / np.linalg.norm(normals, axis=1, keepdims=True)
    normals *= (lengths := math.sqrt(n) / 2 * rng.uniform(1.02, rng.choice([1.1, 3], count)))[:, None]
    uniforms = rng.uniform(0.5, 1, count)
    rows = fw.step(walk, machine, rng.uniform(-1, 1, (count, n)), normals, uniforms, rng=0)
    sphere = walk.radius * normals / lengths[:, None]
    move = sphere * uniforms[:, None] ** (1 / n)
    found = {"Phi": rows.Phi - normals, "R": (rows.R - lengths)[:, None], "S": rows.S - sphere, "W": rows.W - move}
    found["Y"] = (rows.Y - rows.x - move)[rows.accepted]
    assert not rows.void.any()
    bound = fw.proved_bound(walk, machine)
    return {name: np.linalg.norm(errors, axis=1).max() / bound.rows[name].error for name, errors in found.items()}


@pytest.mark.parametrize("rounding", ROUNDING_MODES)
@pytest.mark.parametrize(("format", "radius"), [("Q10.18", None), ("e8m18", None), ("e5m18", 1e-5)])
def test_no_chosen_input_breaks_the_error_bounds(format, radius, rounding):
    machine = fw.Machine(format=format, rounding=rounding, **PERFECT, rows={"U": "exact", "Y": "e8m30"})
    for n in (1, 2, 32):
        shares = worst_share(n, machine, radius, count=3000)
        assert max(shares.values()) <= 1
        # In one dimension S is often exactly ±r.
        assert n == 1 or min(shares.values()) > 0.02


def test_a_stagnating_sum_comes_close_to_the_floating_point_bound():
    shares = worst_share(128, fw.Machine(format="e8m18", rounding="down", **PERFECT), count=3000)
    assert 0.3 < shares["S"] <= 1


def tables():
    rng = np.random.default_rng(0)
    yield fw.Table(rng.standard_normal(5000))
    yield fw.Table([-1, 0.1, 2], [0.3, 0.699, 1e-3])
    yield fw.Table([0.0])
    yield fw.Table(rng.random(300), rng.integers(1, 9, 300), law="uniform")


SAMPLERS = [
    *(parse_sampler(name, "normal") for name in [*NORMALS, "sum:1", "sum:12", "table:3", "clipped:1.5"]),
    *(parse_sampler(name, "uniform") for name in [*UNIFORMS, "modulo:6,3", "modulo:700,10", "tilted:-0.9"]),
    *tables(),
]


@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_each_sampler_is_as_accurate_as_its_profile(sampler):
    sampler, count = sampler.at_width(11), 100_000
    draws = Draws(Addresses.of(0, 0, np.arange(count)), Purpose.NORMAL, 2)
    errors = np.abs(sampler.implemented(draws).values - sampler.ideal(draws).values)
    with working_context():
        profile = accuracy_curve(sampler)
        claims = [tuple(map(float, profile.at(depth))) for depth in (1, 1.5, 2, 2.5, 3, 3.5, 4)]
    errors = np.hypot(*errors) if profile.group == 2 else errors[0]
    errors = errors[np.isfinite(errors)]
    assert len(errors) > 0.99 * count
    assert not any(too_many(np.count_nonzero(errors > a + 1e-13), count, p) for a, p in claims)
    if sampler.name != "exact":
        assert any(too_many(np.count_nonzero(errors > a / 4), count, p) for a, p in claims)


@pytest.mark.parametrize(("bits", "depth"), [(30, 4), (100, 8), (1000, 26), (4096, 53)])
def test_the_inverse_cdf_profile_far_in_the_tail(bits, depth):
    with working_context():
        error, failure = accuracy_curve(parse_sampler(f"inverse-cdf:{bits}", "normal")).at(depth)
    mp = mpmath.MPContext()
    mp.prec = bits + 64
    error, failure = (mp.mpf(tuple(map(int, x.as_mantissa_exp()))) for x in (error, failure))
    assert 1 <= failure / (2 * mp.ncdf(-depth)) < 1.001
    # Going `error` outwards from the depth covers half a cell of probability, and hardly more.
    assert 1 - 1e-12 <= (mp.ncdf(-depth) - mp.ncdf(-depth - error)) * 2 ** (bits + 1) < 1.001


@pytest.mark.parametrize("format", ["Q9.10", "e6m10"])
@pytest.mark.parametrize("rounding", ["nearest-even", "up"])
@pytest.mark.parametrize("shape", ["box", "polytope", "ball", "ellipsoid"])
def test_a_membership_format_errs_only_within_its_band(shape, format, rounding):
    rng = np.random.default_rng(0)
    rays = rng.standard_normal((3000, 3))
    if shape in ("box", "polytope"):
        A = np.vstack([np.eye(3), -np.eye(3)]) if shape == "box" else rng.standard_normal((12, 3))
        b = rng.uniform(0.5, 1.5, len(A))
        body = fw.Box(-b[3:], b[:3]) if shape == "box" else fw.Polytope(A, b)
        points = rays / (rays @ A.T / b).max(axis=1, keepdims=True) + 0.002 * rng.standard_normal(rays.shape)
        beyond = ((points @ A.T - b) / np.linalg.norm(A, axis=1)).max(axis=1)
    else:
        M = np.eye(3) if shape == "ball" else np.array([[1.1, 0.3, 0], [0.3, 0.9, 0.1], [0, 0.1, 1.3]])
        body = fw.ball(3) if shape == "ball" else fw.Ellipsoid([0, 0, 0], matrix=M)
        stretch = 0.002 * rng.standard_normal(len(rays))
        edge = rays / np.sqrt(np.einsum("ij,jk,ik->i", rays, M, rays))[:, None]
        points, beyond = edge * (1 + stretch[:, None]), stretch * np.linalg.norm(edge, axis=1)
    machine, walk = fw.Machine(bits=40, membership=format, rounding=rounding), fw.BallWalk(body, radius=0.01)
    wrong = FormatOracle(body, machine).all(points) != (beyond <= 0)
    with working_context():
        band = float(membership_error(body, machine, walk.extent, 0.03))
    assert band / 200 < np.abs(beyond[wrong]).max() <= band


def test_partings_under_a_membership_format():
    machine = fw.Machine(bits=30, membership="Q4.6", rounding="down", **PERFECT)
    walk = fw.BallWalk(fw.cube(2))
    bound, traced = fw.proved_bound(walk, machine), fw.trace(walk, machine, trials=2000, rng=0)
    assert not breaches(traced, bound)
    assert breaches(traced, fw.proved_bound(walk, fw.Machine(bits=30, rounding="down", **PERFECT)))


@pytest.mark.parametrize(
    "flaw",
    [
        *({"normal": name} for name in ("clipped:3", "shifted:0.003", "sum", "inverse-cdf:10", "rounded:8")),
        *({"uniform": name} for name in ("tilted:0.1", "modulo", "grid:8")),
        {"rows": {"R": "Q6.30"}, "overflow": "wrap"},
    ],
    ids=str,
)
def test_rare_failures_estimate_the_counted_rate(flaw):
    # Each case counts at least 100 partings, so chance cannot carry a ratio from its usual range, 0.8 to 3, past these.
    walk, machine = fw.BallWalk(fw.cube(16)), fw.Machine(bits=30, **flaw)
    paths = fw.couple(walk, machine, steps=20, chains=4000, rng=0)
    assert sum(paths.parted.values()) >= 100
    assert 0.4 < fw.rare_failures(walk, machine).rate / paths.rate < 5


@pytest.mark.slow
@pytest.mark.parametrize("n", [1, 2, 3, 8, 16, 47, 128])
@pytest.mark.parametrize("rounding", ROUNDING_MODES)
def test_every_sampler_in_every_mode(n, rounding):
    walk = fw.BallWalk(fw.cube(n))
    bits = 14 + 2 * n.bit_length()
    for format in (f"Q12.{bits}", f"e8m{bits}"):
        samplers = [*({"normal": name} for name in NORMALS), *({**PERFECT, "uniform": name} for name in UNIFORMS)]
        for chosen in samplers:
            check(walk, fw.Machine(format=format, rounding=rounding, **chosen), trials=min(10_000, 150_000 // n))


@pytest.mark.slow
@pytest.mark.parametrize("format", ["float16", "bfloat16", "tf32", "float64", "binary128", "Q12.70", "Q14.1200"])
@pytest.mark.parametrize("rounding", ["nearest-even", "odd"])
def test_named_and_wide_formats(format, rounding):
    for n, samplers in itertools.product((1, 4), ({}, PERFECT)):
        machine = fw.Machine(format=format, rounding=rounding, **samplers)
        check(fw.BallWalk(fw.ball(n)), machine, trials=100 if machine.width > 90 else 20_000)
