"""A simulated step against NumPy's own types, exact rationals and the built-in ball walk."""

import math

import ml_dtypes
import numpy as np
import oracle
import pytest

import fixedwalk as fw


class Recorded:
    """Stands in for a Generator, and for a black box, with one fixed stream of values of one type."""

    def __init__(self, dtype, seed=0):
        self.dtype, self.rng = dtype, np.random.default_rng(seed)

    def standard_normal(self, size):
        return self.rng.standard_normal(size).astype(self.dtype)

    def random(self, size):
        return (self.rng.integers(2**8, size=size) / 2**8).astype(self.dtype)

    def machine(self, **settings):
        return fw.Machine(
            normal=lambda count: self.standard_normal(count).astype(float),
            uniform=lambda count: self.random(count).astype(float),
            **settings,
        )


def algebraic(x, rng):
    z = rng.standard_normal(x.shape)
    y = 0.9 * x + z / 3 - 0.01 * x**2 / (1 + abs(x)) ** 0.5
    y[:, 0] += np.sqrt(0.1 + y[:, 1] * y[:, 2] * y[:, 1] * y[:, 2]) / 2049
    y -= 1e-7 * (2.5 + x * x) ** -1
    accept = rng.random(len(x)) * (1 + y[:, 0] ** 2) < 1 + x[:, 0] ** 2
    x[accept] = -y[accept]
    return x


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("chains", [1, 5])
def test_a_chain_equals_numpys_own_run_in_that_type(dtype, chains):
    start, steps = np.array([0.1, -0.7, 3.3]), 100
    machine = Recorded(dtype).machine(format=np.dtype(dtype).name)
    found = fw.sample(fw.Chain(algebraic, start), machine, steps=steps, chains=chains).draws
    rng = Recorded(dtype)
    for draws in found:
        x = start.astype(dtype)[None]
        for draw in draws:
            x = algebraic(x, rng)
            assert x.dtype == dtype
            assert draw.tobytes() == x.astype(float).tobytes()
    assert len(np.unique(found)) > steps * chains / 4


def test_bfloat16_equals_ml_dtypes():
    def step(x, rng):
        z = rng.standard_normal(x.shape)
        return (x + z) / np.sqrt(x * x + z * z) - x * z

    rng = Recorded(ml_dtypes.bfloat16)
    machine = Recorded(ml_dtypes.bfloat16).machine(format="bfloat16")
    found = fw.sample(fw.Chain(step, np.ones(3)), machine, steps=30, chains=20, thin=30).draws
    for draws in found:
        x = np.ones((1, 3), ml_dtypes.bfloat16)
        for _ in range(30):
            x = step(x, rng)
        assert np.array_equal(draws, x.astype(float))


def ball_walk(n, radius):
    def step(x, rng):
        with fw.rows("Phi"):
            phi = fw.row("Phi", rng.standard_normal(x.shape))
        with fw.rows("R"):
            length = fw.row("R", np.linalg.norm(phi, axis=1, keepdims=True))
        with fw.rows("S"):
            sphere = fw.row("S", radius * phi / length)
        with fw.rows("W"):
            uniform = fw.row("U", rng.random((len(x), 1)))
            move = fw.row("W", fw.root(uniform, n) * sphere)
        with fw.rows("Y"):
            y = x + move
            return np.where((abs(y) <= 1).all(axis=1, keepdims=True), y, x)

    return fw.Chain(step, np.full(n, 0.7))


def numbers(array):
    return np.frompyfunc(lambda x: oracle.Fraction(x if isinstance(x, str) else oracle.exact(x)), 1, 1)(array)


@pytest.mark.parametrize(
    ("n", "settings"),
    [
        (5, {"bits": 12}),
        (3, {"format": "bfloat16", "rounding": "down"}),
        (16, {"format": "float32", "summation": "pairwise", "accumulator": "e8m30"}),
        (7, {"format": "Q8.10", "rounding": "odd", "rows": {"R": "Q10.20", "S": "float16", "Y": "Q3.8"}}),
        (4, {"bits": 60, "rounding": "toward-zero", "accumulator": "exact"}),
        (3, {"bits": 130, "rounding": "nearest-away"}),
    ],
)
@pytest.mark.slow
def test_the_ball_walk_as_a_users_chain_gives_the_built_in_rows(n, settings, tmp_path):
    machine, trials = fw.Machine(**settings), 60 if settings.get("bits", 0) > 50 else 2000
    fw.trace(ball_walk(n, 0.3), machine, trials=trials, warmup=3, rng=1, dump=tmp_path / "own.npz")
    own = np.load(tmp_path / "own.npz")
    given = [own[name] if own[name].dtype == float else numbers(own[name]) for name in ("x", "Phi_hat", "U_hat")]
    built_in = fw.step(fw.BallWalk(fw.cube(n), radius=0.3), machine, given[0], given[1], given[2][:, 0])
    kept = ~built_in.void
    assert kept.mean() > 0.7
    assert 0 < built_in.accepted[kept].mean() < 1
    for name in ("Phi", "R", "S", "W", "Y"):
        found, right = own[f"{name}_hat"][kept], getattr(built_in, name)[kept]
        assert np.array_equal(numbers(found).ravel(), numbers(right).ravel()), name


def one_step(function, machine, start):
    chain = fw.Chain(lambda x, rng: function(x), start)
    return fw.sample(chain, machine, steps=1, chains=2, rng=0).draws[0, 0]


FUNCTIONS = ["sqrt", "exp", "log", "log1p", "tanh", "sin", "cos"]


@pytest.mark.parametrize("format", ["bfloat16", "Q6.40", "float64", "Q6.120"])
@pytest.mark.parametrize("rounding", ["nearest-even", "down"])
def test_functions_are_correctly_rounded(format, rounding):
    machine = fw.Machine(format=format, rounding=rounding)
    start = fw.quantize(np.random.default_rng(0).uniform(0.01, 3, 12), format)
    cases = [(name, getattr(np, name), ()) for name in FUNCTIONS]
    cases += [("power", lambda x: x**3, (3,)), ("power", lambda x: x**1.25, (1.25,))]
    for name, function, more in cases:
        right = [oracle.computed(name, (x, *more), format, rounding) for x in start]
        assert all(map(oracle.same, one_step(function, machine, start), right)), name


@pytest.mark.parametrize("format", ["float16", "float64"])
@pytest.mark.parametrize("rounding", ["nearest-even", "up"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_at_special_values(format, rounding, name):
    given = np.array([0.0, -0.0, 1.0, -1.0, -2.0, 0.5, np.inf, -np.inf, np.nan])
    machine = fw.Machine(format=format, rounding=rounding)
    found = one_step(lambda x: getattr(np, name)(np.full_like(x, given)), machine, np.zeros(len(given)))
    assert all(map(oracle.same, found, (oracle.computed(name, (x,), format, rounding) for x in given)))


@pytest.mark.parametrize("summation", ["sequential", "pairwise"])
@pytest.mark.parametrize("accumulator", [None, "float32", "exact"])
def test_matrix_products_round_constants_products_and_sums(summation, accumulator):
    rng = np.random.default_rng(0)
    matrix, start = rng.normal(size=(9, 9)), fw.quantize(rng.normal(size=9), "bfloat16")
    machine = fw.Machine(format="bfloat16", rounding="up", accumulator=accumulator, summation=summation)
    ar = fw.Arithmetic("bfloat16", rounding="up", accumulator=accumulator, summation=summation)
    right = ar.dot(matrix.astype(ml_dtypes.bfloat16).astype(float), start)
    for product in (
        lambda x: x @ matrix.T,
        lambda x: (matrix @ x.T).T,
        lambda x: (matrix @ x[..., None])[..., 0],
        lambda x: np.einsum("ij,cj->ci", matrix, x),
        lambda x: np.stack([np.dot(x, line) for line in matrix], axis=1),
    ):
        assert np.array_equal(one_step(product, machine, start), right)


def test_fixed_point_takes_whole_numbers_exactly_and_rounds_other_constants_to_nearest():
    machine = fw.Machine(format="Q1.7", rounding="down")
    assert one_step(lambda x: x / 2, machine, [0.5]) == 0.25
    assert one_step(lambda x: (x * 0 + 2**-7) * 100, machine, [0.5]) == 100 / 128
    assert one_step(lambda x: x + 0.1, machine, [0.0]) == 13 / 128
    assert one_step(lambda x: x.mean(axis=1, keepdims=True) + 0 * x, machine, [0.125] * 4)[0] == 0.125
    assert one_step(lambda x: -x, machine, [-1.0]) == 127 / 128


def test_overflows_are_counted_by_row_or_raised():
    def step(x, rng):
        with fw.rows("big"):
            big = x * 100
        return big / 100 + 0.5

    chain = fw.Chain(step, [1.0, 0.0])
    result = fw.sample(chain, fw.Machine(format="Q12.8", rows={"big": "Q4.8"}), steps=1, chains=3)
    assert result.overflows_by_row == {"big": 3}
    with pytest.raises(fw.FormatOverflowError, match=r"test_arithmetic.py:\d+: row big overflowed Q4.8"):
        fw.sample(chain, fw.Machine(format="Q12.8", rows={"big": "Q4.8"}, overflow="raise"), steps=1)


def test_recording_rounds_only_into_a_format_that_the_machine_names():
    def step(x, rng):
        with fw.rows("wide"):
            return fw.row("third", x / 3) * 3

    chain, rows = fw.Chain(step, [1.0]), {"wide": "Q4.20", "Y": "Q4.20"}
    assert fw.sample(chain, fw.Machine(bits=2, rows=rows), steps=1).draws.item() == 1 - 2.0**-20
    assert fw.sample(chain, fw.Machine(bits=2, rows={**rows, "third": 3}), steps=1).draws.item() == 9 / 8


@pytest.mark.parametrize("bits", [16, 70, 150])
def test_fixed_point_may_discard_a_result_without_a_value(bits):
    def guarded(x, rng):
        y = x + rng.standard_normal(x.shape)
        density = np.where(y[:, 0] > 0, np.log(y).sum(axis=1) - y[:, 0], -np.inf)
        accept = rng.random(len(x)) < np.exp(fw.row("density", density) - np.log(x[:, 0]) + x[:, 0])
        return np.where(accept[:, None], y, x)

    result = fw.trace(fw.Chain(guarded, [0.3]), fw.Machine(bits=bits), trials=50, warmup=3, rng=0)
    assert result.rows["density"].infinite == 0
    assert 0.2 < result.move_rate < 0.9
    assert result.rows["Y"].median < 2.0 ** (4 - bits)


@pytest.mark.parametrize("overflow", ["saturate", "wrap"])
def test_a_state_without_a_value_is_counted_and_reported(overflow):
    def step(x, rng):
        z = rng.standard_normal(x.shape)
        return x / 2 + (z / np.linalg.norm(z, axis=1, keepdims=True)).sum(axis=1, keepdims=True)

    chain, machine = fw.Chain(step, [0.0]), fw.Machine(bits=3, overflow=overflow, rounding="stochastic", normal="exact")
    result, fewer = (fw.sample(chain, machine, steps=3, chains=count, rng=0) for count in (200, 9))
    assert 0 < np.isnan(result.draws).sum() <= result.overflows_by_row["Y"] < 400
    assert "not finite" in result.notes[0]
    assert np.array_equal(result.draws[:9], fewer.draws, equal_nan=True)
    paths = fw.couple(chain, machine, steps=3, chains=200, rng=0)
    assert np.array_equal(paths.parted_at > 0, np.isnan(result.draws[:, -1, 0]))


def test_stochastic_rounding_is_unbiased_and_independent_between_operations():
    # Each of the three limits is five standard deviations: together, false alarms 2e-6.
    chain = fw.Chain(lambda x, rng: np.stack([x[:, 0] / 3, x[:, 0] / 3], axis=1), [1.0, 1.0])
    draws = fw.sample(chain, fw.Machine(bits=0, rounding="stochastic"), steps=1, chains=20_000, rng=0).draws[:, 0]
    assert np.abs(draws.mean(axis=0) - 1 / 3).max() < 5 * math.sqrt(2 / 9 / 20_000)
    assert abs(np.corrcoef(draws.T)[0, 1]) < 5 / math.sqrt(20_000)


def test_a_constant_changed_in_place_is_rounded_again():
    def step(x, rng):
        weights = np.ones(9)
        first = x * weights
        weights[1] = 3
        return first * weights

    assert fw.sample(fw.Chain(step, np.ones(9)), fw.Machine(format="float32"), steps=2).draws[0, 1, 1] == 9
