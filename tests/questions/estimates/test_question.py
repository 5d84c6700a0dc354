"""A verdict is about a run that has mixed, in every direction, and about nothing that is only rounding noise.

The oracle is the step itself, run by NumPy in the type that is judged.
"""

import numpy as np
import pytest
import spoiled

import fixedwalk as fw

QUICK = {"rng": 0, "effort": 1e8}
HALF, SINGLE, DOUBLE, BRAIN = (fw.Machine(format=name) for name in ("float16", "float32", "float64", "bfloat16"))


class NarrowGenerator:
    def __init__(self, dtype):
        self.source, self.dtype = np.random.default_rng(0), dtype

    def standard_normal(self, shape):
        return self.source.standard_normal(shape).astype(self.dtype)

    def random(self, shape):
        return self.source.random(shape).astype(self.dtype)


def last_states(chain, dtype, steps, runs=1000):
    x, rng = np.tile(chain.start, (runs, 1)).astype(dtype), NarrowGenerator(dtype)
    with np.errstate(all="ignore"):
        for _ in range(steps):
            x = chain.step(x, rng)
    assert x.dtype == dtype
    return x.astype(float)


def contrasts_of(found):
    return [name for name in list(found.quantities)[::5] if " " in name]


# The run


def far_start(x, rng):
    y = x + 0.25 * rng.standard_normal(x.shape)
    return np.where(np.log(rng.random(x.shape)) < (x - y) * (x + y - 600) * 50, y, x)


def common_drift(x, rng):
    """Each run forgets its noise at once, and all of them climb together for 2,400 steps."""
    return np.minimum(np.floor(8 * x + 0.5) / 8 + 0.125, 300) + 0.01 * rng.standard_normal(x.shape)


def slow_relaxation(x, rng):
    """In float16 the pull is lost in the rounding of 1 - 2^-12, which takes thousands of steps to show."""
    return (1 - 2.0**-12) * x + 0.02 * rng.standard_normal(x.shape)


@pytest.mark.parametrize(
    ("step", "arrival", "effort"), [(far_start, 3000, 1e8), (common_drift, 2400, 1e8), (slow_relaxation, 6000, 2e8)]
)
@pytest.mark.slow
def test_harm_that_300_steps_do_not_reach_is_found(step, arrival, effort):
    chain = fw.Chain(step, [0.0])
    narrow, wide = (last_states(chain, dtype, 2 * arrival, runs=300).std() for dtype in (np.float16, np.float64))
    assert not 0.6 < narrow / wide < 1.6

    found = fw.bias(chain, HALF, rng=0, effort=effort)
    assert (found.verdict, found.mixed) == ("harmful", True)
    assert arrival < found.warmup < 5 * arrival
    assert found.run_words == f"over {found.steps:,} steps of a mixed chain, after {found.warmup:,} of warmup"


def test_a_far_start_is_no_fault_of_a_sound_format():
    assert fw.bias(fw.Chain(far_start, [0.0]), SINGLE, rng=0).verdict == "enough"


def test_a_described_run_is_judged_as_it_is_and_named():
    found = fw.bias(fw.Chain(far_start, [0.0]), SINGLE, warmup=10, steps=50, **QUICK)
    assert (found.verdict, found.mixed) == ("enough", False)
    assert found.sentence.endswith("(over 50 steps, after 10 of warmup).")
    assert "has not mixed in this run" in found.notes[0]


def test_an_easy_chain_keeps_the_shortest_run_however_little_the_effort():
    chain = fw.Chain(lambda x, rng: 0.9 * x + rng.standard_normal(x.shape), np.full(200, 10.0))
    found = fw.bias(chain, SINGLE, effort=1e6, rng=0)
    assert (found.warmup, found.steps, found.mixed, found.notes) == (100, 200, True, ())
    assert not contrasts_of(found)


def test_a_counter_need_not_mix():
    def step(x, rng):
        return np.column_stack([0.5 * x[:, 0] + np.sin(x[:, 1]) + rng.standard_normal(len(x)), x[:, 1] + 0.25])

    found = fw.bias(fw.Chain(step, [0.0, 0.0]), SINGLE, **QUICK)
    assert (found.verdict, found.warmup) == ("enough", 100)


UNMIXED = {
    "a random walk": fw.Chain(lambda x, rng: x + rng.standard_normal(x.shape), [0.0]),
    "two modes": fw.Chain(lambda x, rng: 3 * np.sign(x) + 0.3 * rng.standard_normal(x.shape), [0.0]),
    "too little effort": fw.Chain(far_start, [0.0]),
    "a thin body": fw.BallWalk(fw.Box([0, 0], [1, 1000])),
}


@pytest.mark.parametrize("name", UNMIXED)
def test_a_chain_that_does_not_mix_is_never_enough(name):
    found = fw.bias(UNMIXED[name], SINGLE, effort=2e6, rng=0)
    assert (found.verdict, found.mixed, found.more_pairs) == ("undecided", False, None)
    assert "has not mixed" in found.sentence


def test_every_question_refuses_a_chain_that_does_not_mix_and_still_shows_harm():
    walk, options = UNMIXED["a random walk"], {"effort": 2e6, "rng": 0}
    assert "has not mixed" in fw.blame(walk, SINGLE, **options).reason
    bits = fw.required_bits(walk, SINGLE, goal="estimates", brief=True, **options)
    assert bits.measured is None
    assert "has not mixed" in bits.measured_cause
    with pytest.raises(AssertionError, match="has not mixed"):
        fw.testing.assert_unbiased(walk, SINGLE, **options)
    (point,) = fw.sweep("bias", {"walk": walk, "format": ["float32"], "effort": 2e6}, workers=1)
    assert (point["verdict"], point["mixed"]) == ("undecided", False)
    assert fw.bias(walk, fw.Machine(format="float32", normal="shifted:0.1"), **options).verdict == "harmful"


@pytest.mark.slow
def test_the_ball_walk_runs_until_a_drift_has_built_up():
    """Each of two roundings down loses about half a grid step. A walk of small steps takes long to gather that."""
    walk, machine = fw.BallWalk(fw.cube(1), radius=0.02), fw.Machine(bits=16, rounding="down")
    assert fw.bias(walk, machine, warmup=100, steps=200, **QUICK).verdict == "enough"
    found = fw.bias(walk, machine, rng=0)
    assert (found.verdict, found.mixed) == ("harmful", True)


# Tight directions


def tight_pair(spread=0.05, unit=1.0, slope=1.0):
    def step(x, rng):
        z = rng.standard_normal(x.shape)
        a = 0.5 * x[:, 0] + unit * (50 + 8.66 * z[:, 0])
        return np.stack([a, slope * a + slope * unit * spread * (2 + z[:, 1])], 1)

    return fw.Chain(step, [100 * unit, 100 * unit * slope], names=["a", "b"])


def test_a_tight_contrast_is_judged_and_named():
    found = fw.bias(tight_pair(), BRAIN, **QUICK)
    assert (found.verdict, found.worst) == ("harmful", "b − a")
    assert (found.quantities["b − a"].ideal, found.quantities["b − a"].scale) == pytest.approx((0.1, 0.05), rel=0.02)
    assert fw.bias(tight_pair(), SINGLE, **QUICK).verdict == "enough"


@pytest.mark.parametrize(
    ("unit", "slope", "name"), [(1.0, 1.0, "b − a"), (2.0**-60, -3e24, "b + 3e+24·a"), (2.0**80, 0.25, "b − 0.25·a")]
)
def test_a_contrast_that_float32_cannot_hold_has_the_spread_that_numpy_gives_it(unit, slope, name):
    chain = tight_pair(spread=2e-6, unit=unit, slope=slope)
    narrow, wide = (last_states(chain, dtype, 30, runs=20_000) @ [-slope, 1] for dtype in (np.float32, np.float64))
    found = fw.bias(chain, SINGLE, **QUICK)
    assert (found.verdict, found.laws_of) == ("harmful", name)
    assert found.laws["machine"].std() / found.laws["ideal"].std() == pytest.approx(narrow.std() / wide.std(), rel=0.1)


def test_one_spoiled_pair_is_found_among_many_that_are_tighter():
    centres, spreads = np.where(np.arange(200) == 123, 100.0, 0.0), np.where(np.arange(200) == 123, 0.2, 0.1)

    def step(x, rng):
        z = rng.standard_normal(x.shape)
        a = 0.5 * (x[:, :200] + centres) + 8.66 * z[:, :200]
        return np.concatenate([a, a + spreads * z[:, 200:]], 1)

    found = fw.bias(fw.Chain(step, np.zeros(400), names={"a": 200, "b": 200}), BRAIN, chains=32, rng=0)
    assert (found.verdict, found.laws_of) == ("harmful", "b[123] − a[123]")
    assert len(contrasts_of(found)) == 200


def centring(share):
    def step(x, rng):
        z = rng.standard_normal(x.shape)
        return 0.5 * x + z - share * z.mean(1, keepdims=True)

    return step


def test_a_sum_that_is_nearly_zero_is_a_contrast_of_all_its_terms():
    chain = fw.Chain(centring(1 - 2.0**-13), np.zeros(20))
    narrow, wide = (last_states(chain, dtype, 30).sum(axis=1).std() for dtype in (np.float16, np.float64))
    assert narrow > 2 * wide
    found = fw.bias(chain, HALF, **QUICK)
    assert found.verdict == "harmful"
    assert found.laws_of.endswith("(20 terms)")
    assert fw.bias(chain, SINGLE, **QUICK).verdict == "enough"


def simplex(x, rng):
    weights = rng.standard_exponential(x.shape)
    return 0.5 * x + 0.5 * weights / weights.sum(1, keepdims=True)


def derived(x, rng):
    z = 1e-3 * rng.standard_normal((len(x), 2))
    a, b = 0.5 * x[:, 0] + z[:, 0], 0.5 * x[:, 1] + 1 + z[:, 1]
    return np.stack([a, b, np.exp(a), a * b + b * b, 3 * a - b / 7], 1)


def cancelling_sum(x, rng):
    """In float64 the sum is off by 10^-10, which is no spread of the ideal chain's."""
    z = rng.standard_normal(x.shape)
    return np.column_stack([z[:, 0], z[:, 1], ((1e6 - z[:, 0]) - z[:, 1]) - 1e6 * (1 + 0 * x[:, 2])])


@pytest.mark.parametrize(
    ("step", "start", "machine"),
    [
        (centring(1), np.full(5, 1e3), SINGLE),
        (simplex, np.full(4, 0.25), SINGLE),
        (derived, [0.0, 2, 1, 4, 0], SINGLE),
        (cancelling_sum, np.zeros(3), DOUBLE),
    ],
)
def test_what_other_coordinates_determine_is_no_contrast(step, start, machine):
    found = fw.bias(fw.Chain(step, start), machine, **QUICK)
    assert (found.verdict, contrasts_of(found)) == ("enough", [])


def test_blame_and_the_least_width_see_a_contrast():
    assert "state" in fw.blame(tight_pair(), BRAIN, **QUICK).parts
    assert fw.required_bits(tight_pair(), BRAIN, goal="estimates", brief=True, **QUICK).too_few >= 11


# No draws


def shift_register(state, rng):
    x, r = state
    r = (r >> 1) ^ ((r & 1) * 0xB400)
    return np.stack([np.where(r < 30_000, 1 - x, x), r])


def logistic_map(x, rng):
    return np.column_stack([3.9 * x[:, 0] * (1 - x[:, 0]), rng.standard_normal(len(x))])


@pytest.mark.parametrize(
    "chain",
    [
        fw.Chain(shift_register, np.array([0, 1]), batched=False),
        fw.Chain(lambda x, rng: 3.9 * x * (1 - x) + 0 * rng.random(x.shape), [0.3]),
        fw.Chain(logistic_map, [0.3, 0.0], output=lambda draws: draws[..., :1]),
    ],
)
def test_identical_pairs_give_no_verdict(chain):
    found = fw.bias(chain, SINGLE, **QUICK)
    assert (found.verdict, found.pairs) == ("undecided", 0)
    assert "no random draw reaches" in found.reason


# Zeros and limits


def effects(unit=1.0, real=0.0, **options):
    def step(x, rng):
        z = unit * rng.standard_normal((len(x), 4))
        effects = 0.5 * x[:, :3] + z[:, :3] - z[:, :3].mean(1, keepdims=True)
        return np.concatenate([effects, effects.sum(1, keepdims=True) + real * z[:, 3:]], 1)

    return fw.Chain(step, [0.0] * 4, **options)


@pytest.mark.parametrize(
    ("chain", "machine"),
    [
        (effects(), DOUBLE),
        (effects(unit=1e12), SINGLE),
        (effects(unit=1e-12), SINGLE),
        (effects(output=lambda draws: 1e3 * draws[..., ::-1]), DOUBLE),
        (effects(), fw.Machine(format="Q8.20")),
    ],
)
def test_a_coordinate_that_is_zero_but_for_rounding_does_no_harm(chain, machine):
    assert fw.bias(chain, machine, chains=64, rng=0).verdict == "enough"


@pytest.mark.parametrize(("real", "dtype"), [(1e-9, "float32"), (1e-9, "float64"), (1e-20, "float64")])
def test_a_small_coordinate_that_is_real_is_judged_at_its_own_size(real, dtype):
    ratio = last_states(effects(real=real), dtype, 30)[:, 3].std() / real
    found = fw.bias(effects(real=real), fw.Machine(format=dtype), chains=64, rng=0)
    assert found.verdict == ("enough" if ratio < 1.1 else "harmful")
    assert found.quantities["x[3]"].scale == pytest.approx(real, rel=0.1, abs=0)


def descent(optimum, start=0.0, rate=0.3, noise=0.0):
    def step(x, rng):
        return x - rate * (x - optimum) * rng.standard_normal(x.shape) ** 2 + noise * rng.standard_normal(x.shape)

    return fw.Chain(step, [start])


@pytest.mark.parametrize(
    ("chain", "dtype", "options"),
    [
        (descent(1.0), "float64", {}),
        (descent(1.0), "float64", {"warmup": 100}),
        (descent(0.1), "float32", {}),
        (descent(1e5 / 3, rate=0.05), "float64", {}),
        (descent(0.0, start=1.0), "float32", {}),
    ],
)
def test_a_descent_that_converges_is_enough(chain, dtype, options):
    assert fw.bias(chain, fw.Machine(format=dtype), chains=256, rng=0, **options).verdict == "enough"


def test_a_descent_that_stalls_short_of_its_optimum_is_harmful():
    chain = descent(1000.0, start=500.0, rate=2e-3)
    assert fw.bias(chain, fw.Machine(format="e8m4"), chains=32, rng=0).verdict == "harmful"


@pytest.mark.parametrize(
    ("chain", "machine", "verdict"),
    [
        (descent(1.0, noise=1e-10), SINGLE, "harmful"),
        (descent(1.0, noise=1e-17), DOUBLE, "undecided"),
        (descent(0.0, start=1.0, noise=1e-30), HALF, "harmful"),
    ],
)
def test_a_small_spread_at_the_end_of_a_descent_is_real(chain, machine, verdict):
    assert fw.bias(chain, machine, chains=64, rng=0).verdict == verdict


@pytest.mark.parametrize("walk", [spoiled.wide_proposals(), fw.BallWalk(fw.cube(2))])
def test_sample_and_bias_name_coordinates_alike(walk, tmp_path):
    drawn = fw.sample(walk, SINGLE, steps=5, rng=0)
    drawn.save(tmp_path / "draws.csv")
    names = list(fw.bias(walk, SINGLE, chains=16, rng=0).quantities)[::5]
    assert (tmp_path / "draws.csv").read_text().splitlines()[0].split(",")[2:] == names
    assert f"\n{names[-1]} " in str(drawn)
