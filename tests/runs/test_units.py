"""The units of a user's chain, its ideal start, its stuck coordinates, and the test of its own coupling."""

import numpy as np
import pytest
from scipy import special

import fixedwalk as fw
from fixedwalk.distances.confidence import two_sample_margin

FLOAT = fw.Machine(format="float32")


def langevin(mean, sd, start=None, **options):
    """Each coordinate's stationary standard deviation is 1.03·sd."""
    mean, sd = np.atleast_1d(mean), np.atleast_1d(sd)

    def step(x, rng):
        return x - 0.1 * (x - mean) + fw.row("noise", 0.45 * sd * rng.standard_normal(x.shape))

    return fw.Chain(step, mean if start is None else start, **options)


def spreads(chain, steps):
    return fw.couple(chain, fw.Machine(format="float64"), steps=steps, chains=2, rng=0).spreads


def about(expected):
    """A unit is the least of up to 16 estimates, each with a standard error of 6%."""
    return pytest.approx(0.9 * np.asarray(expected), rel=0.2)


def test_each_coordinate_is_measured_in_its_own_spread_wherever_it_starts():
    sd = np.array([1e-6, 1.0, 1e5])
    assert spreads(langevin([3.0, 0.0, -1e9], sd), 100) == about(sd)
    assert spreads(langevin(0.0, 1.0, start=[1e9]), 100) == about([1])


def test_a_heavy_tail_does_not_inflate_the_unit():
    cauchy = fw.Chain(lambda x, rng: rng.standard_normal(x.shape) / rng.standard_normal(x.shape), [0.0])
    assert 1 < spreads(cauchy, 20)[0] < np.tan(0.34 * np.pi)


def test_units_follow_the_horizon():
    def cooling(s, rng):
        return np.hstack([s[:, 1:] * rng.standard_normal((len(s), 1)), 0.98 * s[:, 1:]])

    exploding = fw.Chain(lambda x, rng: 2 * x + rng.standard_normal(x.shape), [0.0])
    assert spreads(exploding, 4) == about([5**0.5])
    assert spreads(fw.Chain(cooling, [0.0, 1.0]), 500)[0] == pytest.approx(0.98**499, rel=0.25)


def test_coordinates_without_spread_get_their_move_their_size_or_the_least_unit():
    def step(s, rng):
        return np.hstack([0.01 * rng.standard_normal((len(s), 1)), s[:, 1:2] + 1, s[:, 2:]])

    found = spreads(fw.Chain(step, [0.0, 0.0, -300.0, 0.0]), 50)
    assert found[1:].tolist() == [pytest.approx(1), 300, found[0]]


@pytest.mark.parametrize("sd", [1e-15, 1e-20, 1e-40])
def test_a_spread_that_float64_cannot_see_is_found(sd):
    chain = fw.Chain(lambda x, rng: 1 + sd * rng.standard_normal(x.shape), [1.0])
    run = fw.couple(chain, FLOAT, steps=4, chains=20, rng=0)
    assert 0.3 * sd < run.spreads[0] < 1.3 * sd
    assert run.whole_run > 0.5


def test_scaling_by_a_power_of_two_changes_no_distance():
    def runs(scale):
        chain = langevin(np.array([5.0, 0.0]) * scale, np.array([0.01, 1.0]) * scale)
        machine = fw.Machine(format="e11m12")
        return fw.couple(chain, machine, steps=20, chains=50, rng=0), fw.trace(chain, machine, trials=50, rng=0)

    coupled, traced = runs(1.0)
    for scale in (2.0**-70, 2.0**9):
        scaled_coupled, scaled_traced = runs(scale)
        assert np.array_equal(scaled_coupled.spreads, scale * coupled.spreads)
        assert np.array_equal(scaled_coupled.distances, coupled.distances)
        for name, row in traced.rows.items():
            assert (scaled_traced.rows[name].median, scaled_traced.rows[name].delta) == (scale * row.median, row.delta)
    assert traced.spreads["noise"] == pytest.approx([0.0045, 0.45], rel=0.25)
    assert "in units of each coordinate's spread" in " ".join(str(coupled).split())


def test_a_given_lam_means_plain_distances():
    options = {"steps": 20, "chains": 50, "rng": 0}
    scaled = fw.couple(langevin(0.0, 8.0), FLOAT, **options)
    for plain in (
        fw.couple(langevin(0.0, 8.0, lam=3), FLOAT, **options),
        fw.couple(langevin(0.0, 8.0), FLOAT, lam=3, **options),
    ):
        assert (plain.spreads, plain.lam, scaled.lam) == (None, 3, 1)
        assert plain.distances == pytest.approx(scaled.distances * scaled.spreads[0])


def test_the_ideal_side_begins_at_the_start_as_it_was_given():
    chain = fw.Chain(lambda x, rng: x + 1e-4 * rng.standard_normal(x.shape), [1000.3], lam=1)
    machine = fw.Machine(format="float8_e5m2")
    assert fw.couple(chain, machine, steps=3, chains=5, rng=0).distances == pytest.approx(23.7, abs=0.01)
    traced = fw.trace(chain, machine, trials=5, warmup=0, show=0, rng=0)
    assert traced.errors["Y"] == pytest.approx(23.7, abs=0.01)
    assert [float(values[0]) for values in traced.shown["rows"]["x"].values()] == [1000.3, 1024]


@pytest.mark.parametrize("lam", [None, 1e9])
def test_a_stuck_coordinate_is_named_and_fails_the_assertion(lam):
    chain = langevin([0.0, 2460000.5], [1.0, 0.001], lam=lam)
    for run in (fw.sample(chain, FLOAT, steps=100, rng=0), fw.trace(chain, FLOAT, trials=10, warmup=3, rng=0)):
        assert (run.status, run.stuck) == ("ok", (1,))
        assert "x[1] never moves" in run.notes[0]
    with pytest.raises(AssertionError, match=r"x\[1\] never moves"):
        fw.testing.assert_stays_close(chain, FLOAT, epsilon=0.1, steps=10)
    with pytest.raises(AssertionError, match="frozen"):
        fw.testing.assert_stays_close(langevin(2460000.5, 0.001, lam=lam), FLOAT, epsilon=0.1, steps=10)
    assert not fw.testing.assert_stays_close(chain, fw.Machine(format="float64"), epsilon=0.1, steps=10).stuck


def test_the_search_for_stuck_coordinates_takes_nothing_from_a_live_generator():
    live, twin = np.random.default_rng(0), np.random.default_rng(0)
    run = fw.sample(langevin([0.0, 2460000.5], [1.0, 0.001]), fw.Machine(format="float32", normal=live), steps=10)
    assert run.stuck == (1,)
    assert live.standard_normal() == twin.standard_normal(21)[-1]


@pytest.mark.parametrize("chance", [0, 1e-4, 3e-3, 0.02])
def test_a_coordinate_that_rarely_moves_is_not_called_stuck(chance):
    """Each run raises a false alarm with probability below 1e-4."""

    def step(x, rng):
        moves = rng.random(x.shape) < [1, chance]
        return np.where(moves, rng.standard_normal(x.shape), x)

    runs = [fw.sample(fw.Chain(step, [0.0, 0.0]), FLOAT, steps=10, rng=seed) for seed in range(4)]
    assert any(not run.draws[..., 1].any() for run in runs)
    assert not any(run.stuck for run in runs)


def test_two_chains_that_are_both_lost_are_not_close():
    chain = fw.Chain(lambda x, rng: np.sqrt(x - 0.5 - 0.1 * rng.random(x.shape)), [9.0], lam=1)
    with pytest.raises(AssertionError, match="not shown to stay"):
        fw.testing.assert_stays_close(chain, FLOAT, epsilon=0.1, steps=30, whole_run=False)


def random_walk(x, rng):
    return x + rng.standard_normal(x.shape)


def reflected(x, x_hat, rng):
    z, gap = rng.standard_normal(x.shape), x_hat - x
    meet = np.log(rng.random(x.shape)) < -gap * (z + gap / 2)
    return np.where(meet, x_hat + z, x - z)


WRONG_COUPLINGS = {
    "follows": lambda x, x_hat, rng: x_hat + rng.standard_normal(x.shape),
    "follows from afar": lambda x, x_hat, rng: np.where(abs(x - x_hat) > 10, x_hat, x) + rng.standard_normal(x.shape),
    "follows from nearby": lambda x, x_hat, rng: np.where(abs(x - x_hat) < 1, x_hat, x) + rng.standard_normal(x.shape),
    "forgets the state": lambda x, x_hat, rng: rng.standard_normal(x.shape),
    "too wide": lambda x, x_hat, rng: x + 1.25 * rng.standard_normal(x.shape),
    "right in each coordinate alone": lambda x, x_hat, rng: x + rng.standard_normal((len(x), 1)),
}


@pytest.mark.parametrize("name", WRONG_COUPLINGS)
def test_a_coupling_without_the_steps_law_is_refused(name):
    chain = fw.Chain(random_walk, [0.0, 0.0], coupling=WRONG_COUPLINGS[name], lam=1)
    for call in (fw.couple, fw.required_bits):
        with pytest.raises(fw.InputError, match="lacks the law of its step"):
            call(chain, steps=5)
    assert fw.couple(chain, steps=5, chains=5, coupling="synchronous").coupling == "synchronous"


def test_sound_couplings_pass_although_their_atoms_differ_by_noise():
    """Each raises a false alarm with probability below 1e-6."""

    def hop(x, rng):
        return np.where(rng.random(x.shape) < 0.5, x, x + 0.1)

    def hop_from_x_hat(x, x_hat, rng):
        return x_hat + (hop(x, rng) - x_hat)

    for step, coupling, start in ((random_walk, reflected, [0.0, 1e12]), (hop, hop_from_x_hat, [0.3, 1e-3])):
        assert fw.couple(fw.Chain(step, start, coupling=coupling), steps=2, chains=2, rng=0).coupling == "own"


@pytest.mark.parametrize(("n", "alpha"), [(20, 0.1), (1024, 1e-8), (16384, 1e-9)])
def test_the_two_sample_margin_covers_the_exact_tail(n, alpha):
    def tail(gap):
        k = np.floor(gap * n) + 1
        return 2 * np.exp(2 * special.gammaln(n + 1) - special.gammaln(n - k + 1) - special.gammaln(n + k + 1))

    margin = two_sample_margin(n, alpha)
    assert tail(margin) <= alpha < tail(0.7 * margin)
