"""Harm that comes late or rarely, against closed forms and long plain runs."""

import numpy as np
import pytest
import spoiled
from scipy.stats import binomtest

import fixedwalk as fw
from fixedwalk.questions.bias.opening import open_studies

HALF, SINGLE = fw.Machine(format="float16"), fw.Machine(format="float32")


def clock():
    def step(state, rng):
        x, t = state.T
        return np.stack([0.5 * x + np.sin(t) + 0.5 * rng.standard_normal(len(state)), t + 0.25], 1)

    return fw.Chain(step, [0.0, 0.0], output=lambda draws: draws[..., :1])


def quartic_mala():
    return fw.mala(lambda x: -(x**4).sum(axis=1) / 4, lambda x: -(x**3), [0.0], step_size=0.5)


def wide_walk(scale=10.0):
    return spoiled.metropolis(lambda x: -0.5 * x[:, 0] ** 2, [0.0], scale)


def cauchy_jumps():
    def step(x, rng):
        y = x + rng.standard_cauchy(x.shape)
        return np.where(np.log(rng.random(x.shape)) < np.abs(x) - np.abs(y), y, x)

    return fw.Chain(step, [0.0])


def with_uniforms(bits):
    return fw.Machine(format="float32", uniform=f"grid:{bits}")


def test_a_hidden_clock_stops_and_a_short_run_does_not_see_it():
    """In float16, 512 + 0.25 is 512. That is step 2,048."""
    found = fw.bias(clock(), HALF, rng=0)
    assert (found.verdict, 1000 < found.safe_length <= 2048) == ("harmful", True)
    assert found.sentence.endswith("(for a run of 100,000 steps).")
    assert len(found.plot().axes) == 3
    short = fw.bias(clock(), HALF, length=1000, rng=0)
    assert (short.verdict, short.safe_length, short.safe_until) == ("enough", 1000, None)
    assert fw.bias(clock(), HALF, warmup=100, steps=200, rng=0).length == 300


@pytest.mark.slow
def test_blame_names_the_clock_and_its_machine_holds_for_the_whole_run():
    """float32 stops this clock too, at step 2²⁴."""
    found = fw.blame(clock(), HALF, length=10**9, rng=0)
    assert (found.status, found.after.safe_length) == ("mended", 10**9)
    assert any("the state's x[1]" in cause.reason and "float64" in cause.edit for cause in found.advice)


def test_a_running_sum_outgrows_its_grid():
    def step(state, rng):
        total, count = state.T
        return np.stack([total + rng.random(len(state)), count + 1], 1)

    chain = fw.Chain(step, [1.0, 2.0], output=lambda draws: draws[..., :1] / draws[..., 1:])
    verdicts = [fw.bias(chain, SINGLE, warmup=100, length=length, rng=0).verdict for length in (10**4, 10**9)]
    assert verdicts[0] == "enough" != verdicts[1]


@pytest.mark.slow
def test_the_width_grows_with_the_length():
    ask = {"goal": "estimates", "brief": True, "rng": 0, "effort": 1e8}
    short, long = (fw.required_bits(clock(), fw.Machine(format="e8m7"), length=x, **ask) for x in (10**3, 10**6))
    assert 8 <= long.measured - short.measured <= 12


@pytest.mark.parametrize("seed", range(10))
def test_a_rare_far_jump_is_harmful_on_every_seed(seed):
    assert fw.bias(cauchy_jumps(), with_uniforms(16), rng=seed).verdict == "harmful"


@pytest.mark.parametrize(("bits", "exact"), [(24, 346.3), (11, 349.5)])
@pytest.mark.slow
def test_the_bias_from_a_uniform_of_zero_is_that_of_the_exact_kernel(bits, exact):
    """The exact figures come from a linear solve for the stationary law. The margin is four standard errors."""
    options = {"quantities": {"x2": lambda x: x[..., 0] ** 2}, "rng": 0, "tolerance": 10, "steps": 200, "chains": 2**15}
    with open_studies(wide_walk(), {**options, "length": 10**5}) as studies:
        study = studies.of(machine := with_uniforms(bits))
        look = study.judge_young(machine, 1, 1)
        rare = study._rare_draws(look.engine, study.ideal_side(machine), look.comparison)
    value, margin = (2**bits * x[-1] * rare.quantities.standard.scales[-1] for x in rare.bias())
    assert abs(value - exact) < margin < 120


def test_a_trap_is_harmless_in_a_short_run_and_ruins_a_long_one():
    assert fw.bias(quartic_mala(), SINGLE, rng=0).verdict == "enough"
    found = fw.bias(quartic_mala(), SINGLE, length=10**10, rng=0)
    assert (found.verdict, 10**7 < found.safe_length < 10**8) == ("harmful", True)
    assert found.safe_until.startswith("a uniform of 0 throws 1% of runs into a trap")
    assert "It is safe for about" in str(found)


@pytest.mark.slow
def test_blame_names_the_sampler_that_throws_runs_into_the_trap():
    mended = fw.blame(quartic_mala(), SINGLE, length=10**10, rng=0)
    assert [cause.edit for cause in mended.advice] == ["draw the uniforms in float64"]


def test_the_share_of_states_that_are_thrown_beyond_3():
    """Quadrature gives 0.0020. The test raises a false alarm once in 10⁴."""
    with open_studies(quartic_mala(), {"rng": 0, "length": 1000}) as studies:
        rare = studies.of(SINGLE).judge(SINGLE).rare
        rare.spend(1e8, only_suspects=True)
    zero = rare.culprit(1000)
    beyond = sum(abs(value) > 3 for _, value in zero.farthest)
    assert zero.is_zero and zero.weight == 2**-24
    assert binomtest(beyond, zero.pairs, 0.002).pvalue > 1e-4 > binomtest(beyond, zero.pairs, 0.006).pvalue


def test_a_loops_draws_are_forced_too():
    jax = pytest.importorskip("jax")

    def step(key, x):
        def turn(k, x):
            return x / 2 - jax.numpy.log(jax.random.uniform(jax.random.fold_in(key, k)))

        return jax.lax.fori_loop(0, 40 + (x < -1), turn, x)

    found = fw.bias(fw.from_jax(step, 1.0), SINGLE, rng=0, effort=1e8)
    assert found.ruined_share == pytest.approx(-np.expm1(-40e5 / 2**23))


def test_draws_that_cannot_be_forced_cover_only_the_steps_that_were_run():
    chain, machine = wide_walk(2), fw.Machine(format="float32", normal=np.random.default_rng(0).standard_normal)
    found = fw.bias(chain, machine, rng=0, effort=1e7)
    assert (found.verdict, found.length, found.run_words in found.sentence) == ("enough", 300, True)
    assert fw.bias(chain, machine, length=10**6, rng=0, effort=1e7).verdict == "undecided"


def test_the_ball_walk_the_assertion_and_the_command_take_a_length(cli):
    found = fw.testing.assert_unbiased(fw.BallWalk(fw.cube(2)), fw.Machine(bits=16), length=10**15)
    assert (found.safe_length, found.ruined_share) == (10**15, 0)
    assert "1,000,000 steps" in cli("bias", "--chain", "mala:2", "--format", "float32", "--length", "1e6").out
    with pytest.raises(fw.InputError, match="length"):
        fw.bias(clock(), HALF, length=10**16)


def trapped_beyond(edge, scale):
    """Metropolis on N(0,1) that never moves from beyond an edge."""

    def step(x, rng):
        y = x + scale * rng.standard_normal(x.shape)
        return np.where((np.log(rng.random(x.shape)) < (x * x - y * y) / 2) & (abs(x) < edge), y, x)

    return fw.Chain(step, [0.0])


def infinite_at_zero(size):
    return fw.Chain(lambda x, rng: x / 2 - np.log(rng.random(x.shape)), np.ones(size))


LOSING = [(trapped_beyond(9, scale), bits) for scale in (4, 6, 10) for bits in (14, 16)]
LOSING += [(infinite_at_zero(size), bits) for size in (1, 3) for bits in (15, 17)]


@pytest.mark.slow
@pytest.mark.parametrize(("chain", "bits"), LOSING)
@pytest.mark.parametrize("length", [2000, 20_000])
def test_the_share_of_lost_runs_is_that_of_plain_runs(chain, bits, length):
    """Intervals of 99.9% must overlap, and not for a machine with three bits more."""
    machine = with_uniforms(bits)
    with open_studies(chain, {"rng": 0, "length": length}) as studies:
        study = studies.of(fine := with_uniforms(24))
        look = study.judge_young(fine, 1, 1).comparison
        shares = [
            study._rare_draws(study.kind.engine(x), study.ideal_side(x), look).ruined_share(length)
            for x in (machine, with_uniforms(bits + 3))
        ]
    generator, x = np.random.default_rng(1), np.tile(chain.start, (4000, 1))
    coarse = type("Coarse", (), {"standard_normal": generator.standard_normal})()
    coarse.random = lambda shape: np.floor(generator.random(shape) * 2**bits) / 2**bits
    with np.errstate(all="ignore"):
        for _ in range(length):
            x = chain.step(x, coarse)
    lost = ~np.isfinite(x).all(axis=1) if chain.start[0] else abs(x[:, 0]) >= 9
    low, high = binomtest(int(lost.sum()), len(x)).proportion_ci(0.999)
    assert shares[0].lower <= high and low <= shares[0].upper
    assert shares[1].estimate < lost.mean()


@pytest.mark.slow
@pytest.mark.parametrize("scale", [4, 6, 10])
@pytest.mark.parametrize("bits", [11, 12, 13, 14])
def test_the_bias_of_rare_draws_is_that_of_plain_runs(scale, bits):
    chain, machine = wide_walk(scale), with_uniforms(bits)
    with open_studies(chain, {"rng": 0, "quantities": {"x2": lambda x: x[..., 0] ** 2}}) as studies:
        study = studies.of(fine := with_uniforms(24))
        look = study.judge_young(fine, 1, 1).comparison
        rare = study._rare_draws(study.kind.engine(machine), study.ideal_side(machine), look)
    value, margin = (x[-1] * rare.quantities.standard.scales[-1] for x in rare.bias())
    for length in (2000, 10_000):
        generator = np.random.default_rng(length)
        x, total = generator.standard_normal(4000), 0
        with np.errstate(divide="ignore"):
            for _ in range(length):
                y, u = x + scale * generator.standard_normal(4000), np.floor(generator.random(4000) * 2**bits) / 2**bits
                total += (x := np.where(np.log(u) < (x * x - y * y) / 2, y, x)) ** 2 / length
        assert abs(total.mean() - 1 - value) < margin + 4 * total.std() / 4000**0.5
