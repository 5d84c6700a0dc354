"""What the laws accept and refuse, against NumPy's Generator, and what they do on coarse machines."""

import itertools
import warnings

import numpy as np
import pytest
from law_runs import plain, sampled, simulated
from program_runs import stretch, target_of

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.backends.records import RecordOptions
from fixedwalk.backends.runner import ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.frontends.numpy.front_end import NumpyFrontEnd
from fixedwalk.frontends.numpy.mistakes import UsersFunction
from fixedwalk.ir.program import Program
from fixedwalk.support.errors import FixedwalkError, InputError

NAN, INF = np.nan, np.inf
USUAL = {
    **dict.fromkeys(["exponential", "rayleigh", "weibull", "pareto", "standard_t"], (2.5,)),
    **dict.fromkeys(["standard_gamma", "chisquare", "poisson"], (2.5,)),
    **dict.fromkeys(["laplace", "gumbel", "logistic", "lognormal", "wald", "gamma", "beta", "f"], (1.25, 0.75)),
    "geometric": (0.25,),
    "binomial": (100, 0.25),
    "negative_binomial": (3, 0.25),
}
EYE = [[1.0, 0.0], [0.0, 1.0]]
#: A method, the arguments that may be simulated, and its options.
OTHER_CALLS = [
    ("standard_exponential", (), {"size": (2, 3)}),
    ("standard_cauchy", (), {"size": -1}),
    ("gamma", ([1.0, 2.0], [[1.0], [2.0], [3.0]]), {}),
    ("gamma", ([1.0, 2.0],), {"size": 3}),
    ("gamma", ([1.0, 2.0],), {"size": ()}),
    ("beta", ([1.0, 2.0], [1.0, 2.0, 3.0]), {}),
    ("binomial", ([5, 0], [[0.0], [1.0]]), {}),
    ("binomial", (np.array([5.0, 2.0]), 0.5), {}),
    ("binomial", (5.7, 1.0), {}),
    ("poisson", (1e19,), {}),
    ("poisson", (1e18,), {}),
    *[("dirichlet", (alpha,), {}) for alpha in ([1.0], [0.0, 0.0], [0.0, 0.3], [-1, 1], [NAN, 1], 1.0, EYE, [])],
    ("dirichlet", ([1, 2, 3],), {"size": (4, 2)}),
    *[("multinomial", (5, p), {}) for p in ([1.0], [0.0, 0.0], [1, 0, 0], [0.9, 0.9, 0], [-0.1, 1], [NAN, 1], [], 1.0)],
    *[("multinomial", (n, EYE), {}) for n in (0, -1, [3, 500], [[1], [2], [3]], [1, 2, 3])],
    ("multinomial", (5, EYE), {"size": (3, 2)}),
    ("multinomial", (5, EYE), {"size": 3}),
    *[("multivariate_normal", (mean, EYE), {}) for mean in ([0, 0], [0], 0, EYE)],
    *[("multivariate_normal", ([0, 0], cov), {}) for cov in (1, [1, 1], [[1, 0]], np.eye(3))],
    *[("multivariate_normal", ([0, 0], EYE), x) for x in ({"size": (3, 1)}, {"method": "qr"}, {"check_valid": "no"})],
    ("multivariate_normal", ([0, 0], [[1, 2], [2, 1]]), {"check_valid": "raise"}),
    *[("choice", (a,), {}) for a in (1, 0, -1, 2.0, [], [1.5], [True], EYE)],
    *[("choice", (a,), {"size": size}) for a in (0, 3, [], EYE) for size in (0, (), (2, 3))],
    *[("choice", (3,), {"size": size, "replace": False}) for size in (None, 0, (1, 3), 4)],
    *[("choice", (np.ones((2, 3, 4)),), {"size": (5, 1), "axis": axis}) for axis in (1, -1, 3)],
    *[("choice", (2, 2, False, p), {}) for p in ([0.5, 0.5], [1, 0], [1, 1], [-0.5, 1.5], [NAN, 1], [1], EYE)],
    *[("choice", (2, None, True, p), {}) for p in ([0, 1], [0, 0], [INF, 0])],
    ("choice", (1, 3, True, [1.0]), {}),
    *[("permutation", (x,), {}) for x in (0, 1, -1, 2.0, [], [2.5], EYE)],
    ("permutation", (EYE,), {"axis": 2}),
]


def numpys(name, arguments, options):
    """Return the results of 20 calls, or None if NumPy refuses."""
    rng = np.random.default_rng(0)
    try:
        return np.array([getattr(rng, name)(*arguments, **options) for _ in range(20)])
    except (ValueError, TypeError, IndexError, OverflowError):
        return None


def assert_as_numpy(name, arguments, options, given):
    expected = numpys(name, arguments, options)
    seen = {}

    def draw(x, rng):
        settings = (value if value is None or type(value) is bool else given(value, x) for value in arguments)
        result = getattr(rng, name)(*settings, **options)
        seen[np.shape(result), result.dtype.kind] = None
        return np.append(result, 0.0)

    if expected is None:
        with pytest.raises(FixedwalkError, match=r"test_edges.py:\d+: ") as refusal:
            sampled(draw, 2, 1)
        if "the step returned" in str(refusal.value):
            # The refusal comes in the run, which needs a state of the result's size.
            with pytest.raises(FixedwalkError, match="rng"):
                sampled(draw, np.prod(next(iter(seen))[0], dtype=int) + 1, 1)
        return

    found = sampled(draw, expected[0].size + 1, 3)[:, :-1]
    assert set(seen) == {(expected.shape[1:], expected.dtype.kind)}
    # Where NumPy's result is certain, ours is the same. Otherwise it is finite where NumPy's is.
    flat = expected.reshape(20, -1).astype(float)
    if np.array_equal(flat, flat[[0] * 20], equal_nan=True):
        np.testing.assert_array_equal(found, flat[:3])
    elif np.isfinite(flat).all():
        assert np.isfinite(found).all()


@pytest.mark.parametrize("given", [plain, simulated])
@pytest.mark.parametrize("name", USUAL)
def test_edge_values_do_what_they_do_in_numpy(name, given):
    usual = USUAL[name]
    edges = [-1, 0, 1, NAN, INF] + [-0.0] * (given is plain)
    for place, edge in itertools.product(range(len(usual)), edges):
        if (name, place, edge) == ("wald", 1, INF) and np.isnan(np.random.default_rng(0).wald(1, INF)):
            continue  # Older releases of NumPy give NaN, and newer ones the mean.
        arguments = (*usual[:place], edge, *usual[place + 1 :])
        assert_as_numpy(name, arguments, {}, given)
    for size in (0, (2, 1)):
        assert_as_numpy(name, usual, {"size": size}, given)


@pytest.mark.parametrize("given", [plain, simulated])
@pytest.mark.parametrize(("name", "arguments", "options"), OTHER_CALLS, ids=lambda x: " ".join(str(x).split())[:40])
def test_shapes_types_and_refusals_are_numpys(name, arguments, options, given):
    assert_as_numpy(name, arguments, options, given)


def test_a_plain_covariance_that_is_not_positive_gets_numpys_warning():
    with warnings.catch_warnings(action="error"), pytest.raises(InputError, match="positive-semidefinite"):
        sampled(lambda x, rng: rng.multivariate_normal([0, 0], [[1, 2], [2, 1]]), 2, 1)


def every_law(x, rng, given=simulated):
    """Draw from laws whose values stay well within the range of float16."""
    calls = {name: arguments for name, arguments in USUAL.items() if name != "f"}
    values = [getattr(rng, name)(*(given(value, x) for value in arguments)) for name, arguments in calls.items()]
    tiny = given(np.array([0.001, 0.002]), x)
    values += [
        rng.standard_cauchy(),
        rng.standard_t(1),
        rng.f(2, 8),
        rng.gamma(tiny[0] + 1),
        rng.choice(2, p=[0.3, 0.7]),
    ]
    return np.stack([*values, rng.poisson(given(900, x)), rng.beta(0.5, 0.5), *rng.dirichlet(tiny)])


@pytest.mark.parametrize(
    "machine",
    [
        fw.Machine(format="Q16.4"),
        fw.Machine(format="Q16.4", rounding="toward-zero"),
        fw.Machine(format="Q16.4", uniform="rounded:4"),
        fw.Machine(format="float16"),
        fw.Machine(format="float16", uniform="grid:4"),
        fw.Machine(format="bfloat16", uniform="exact", rounding="stochastic"),
    ],
    ids=["fixed", "truncating", "uniform reaches 1", "float16", "uniform often 0", "stochastic"],
)
def test_a_coarse_machine_gets_finite_values_and_counts_no_overflow(machine):
    run = stretch(every_law, np.zeros(27), machine, chains=500)
    assert np.isfinite(run.kept).all()
    assert not run.overflows


@pytest.mark.parametrize("carrier", [DOUBLE, WideCarrier(128)], ids=["two words", "gmpy2"])
@pytest.mark.slow
def test_every_carrier_gives_the_same_draws(carrier):
    machine = fw.Machine(format="float16")
    found = sampled(every_law, 27, 1, machine=machine, carrier=carrier)
    np.testing.assert_array_equal(found, sampled(every_law, 27, 17, machine=machine)[:1])


def test_most_laws_make_no_decision():
    def step(x, rng):
        p = rng.dirichlet([1, 2.5])
        counts = rng.poisson([3, 400]) + rng.binomial(10**4, 0.1) + rng.binomial(10, p) + rng.multinomial(5, p)
        places = rng.choice(2, 2, p=p) + rng.choice(2, 2, False, p) + rng.permutation(2) + rng.geometric(p)
        return rng.gamma(9.5, p) + rng.standard_t(p) + rng.wald(p, 1) + rng.beta(1, 3) + counts + places

    assert Program(NumpyFrontEnd(UsersFunction(step, np.zeros(2), batched=False))).straight


def test_a_hundred_draws_by_rejection_take_one_path():
    def step(x, rng):
        return sum(rng.gamma(0.01 + 0 * x) + rng.poisson(0.25 + 0 * x) for _ in range(50))

    program = Program(NumpyFrontEnd(UsersFunction(step, np.zeros(()), batched=False)))
    runner = ProgramRunner(program, target_of(fw.Machine(format="float16"), SINGLE, ideal=False), RecordOptions())
    runner.advance(StepRange(0, np.arange(1), 0, 1), np.zeros((1, 1)))
    one_step = program.traced
    runner.advance(StepRange(0, np.arange(1), 0, 200), np.zeros((1, 1)))
    assert program.traced == one_step


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, rng: rng.poisson(3.3),
        lambda x, rng: rng.poisson(3.3 + x),
        lambda x, rng: rng.binomial(9, 0.3 + x),
        lambda x, rng: rng.binomial(90, 0.3 + x),
        lambda x, rng: rng.geometric(0.3),
        lambda x, rng: rng.choice(3, p=[0.3, 0.3, 0.4]),
        lambda x, rng: rng.choice(3, p=x + np.array([0.3, 0.3, 0.4])),
        lambda x, rng: rng.choice(3, replace=False, p=[0.3, 0.3, 0.4]),
    ],
)
def test_a_pair_parts_wherever_its_counts_differ(draw):
    one, other = (stretch(draw, 0.0, fw.Machine(bits=10), chains=4000, ideal=ideal) for ideal in (False, True))
    parted = np.any([one.digests[event][0] != other.digests[event][0] for event in other.digests], axis=0)
    differ = (one.kept != other.kept).ravel()
    assert differ.any()
    assert parted[differ].all()
    assert parted.mean() < 0.3
