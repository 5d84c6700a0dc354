"""Each law against SciPy's. The quick tests make under 400 comparisons, so their false-alarm rate is below 4e-4."""

import runpy

import numpy as np
import pytest
from law_runs import FLOAT32, FOUR_BITS, SIDES, fits, frequencies_fit, plain, sampled, simulated
from program_runs import draws
from scipy import stats

from fixedwalk.frontends.numpy.laws import ratio_of_uniforms, rejection, tables

LAWS = {
    "standard_exponential": (stats.expon, [()]),
    "standard_cauchy": (stats.cauchy, [()]),
    "exponential": (lambda scale: stats.expon(0, scale), [(2.5,)]),
    "rayleigh": (lambda scale: stats.rayleigh(0, scale), [(0.7,)]),
    "weibull": (stats.weibull_min, [(0.4,), (3,)]),
    "pareto": (stats.lomax, [(1.5,)]),
    "laplace": (stats.laplace, [(1, 0.3)]),
    "gumbel": (stats.gumbel_r, [(-1, 2)]),
    "logistic": (stats.logistic, [(2, 0.5)]),
    "lognormal": (lambda mean, sigma: stats.lognorm(sigma, 0, np.exp(mean)), [(0.5, 1.5)]),
    "standard_t": (stats.t, [(0.6,), (4,), (1e6,)]),
    "wald": (lambda mean, scale: stats.invgauss(mean / scale, 0, scale), [(2, 3), (500, 0.1)]),
    "standard_gamma": (stats.gamma, [(0.02,), (0.5,), (1,), (2.3,), (1e6,)]),
    "gamma": (lambda shape, scale: stats.gamma(shape, 0, scale), [(9.5, 0.2)]),
    "chisquare": (stats.chi2, [(3,)]),
    "f": (stats.f, [(2.5, 4)]),
    "beta": (stats.beta, [(0.002, 0.005), (0.5, 2), (300.2, 1.7)]),
    "geometric": (stats.geom, [(0.3,), (1e-4,)]),
    "poisson": (stats.poisson, [(0.02,), (1,), (17.5,), (3e4,), (1e9,)]),
    "binomial": (stats.binom, [(1, 0.3), (20, 0.9), (100, 0.004), (500, 0.7), (10**9, 0.25)]),
    "negative_binomial": (stats.nbinom, [(2.5, 0.2)]),
}
CASES = [
    pytest.param(name, parameters, given, id=f"{name}{parameters}-{given.__name__}")
    for name, (_, settings) in LAWS.items()
    for parameters in settings
    for given in (plain, simulated)[: 1 + bool(parameters)]
]


def values_of(name, parameters, given, chains, **side):
    def draw(x, rng):
        return getattr(rng, name)(*(given(value, x) for value in parameters), size=32)

    return sampled(draw, 32, chains, **side)


@pytest.mark.parametrize("chains", [256, pytest.param(2**14, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "parameters", "given"), CASES)
def test_a_law_fits_on_the_ideal_side_and_in_float32(name, parameters, given, chains):
    law = LAWS[name][0](*parameters)
    for side, options in SIDES.items():
        assert fits(values_of(name, parameters, given, chains, **options), law), side


@pytest.mark.parametrize("name", LAWS)
def test_the_same_test_rejects_four_bits(name):
    law, settings = LAWS[name]
    parameters = settings[min(len(settings) - 1, 2 if name in ("poisson", "binomial") else 1)]
    assert not fits(values_of(name, parameters, plain, 256, machine=FOUR_BITS), law(*parameters))


def test_later_rounds_of_rejection_keep_the_law(monkeypatch):
    monkeypatch.setattr(rejection, "_SECOND_ROUND", 20)
    assert fits(values_of("poisson", (2.5,), simulated, 256, **SIDES["ideal"]), stats.poisson(2.5))


@pytest.mark.parametrize("given", [plain, simulated])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("standard_gamma", ([0.5, 1, 4.5],)),
        ("standard_gamma", ([0.1, 1, 40],)),
        ("poisson", ([0.5, 300, 0.5],)),
        ("binomial", ([3, 50, 7], [0.2, 0.9, 0.5])),
        ("binomial", ([3, 500, 70], [0.2, 0.9, 0.5])),
    ],
)
def test_each_entry_has_its_own_parameters(name, parameters, given):
    def draw(x, rng):
        return getattr(rng, name)(*parameters[:-1], given(parameters[-1], x), size=(8, 3))

    values = sampled(draw, (8, 3), 512, **SIDES["ideal"])
    for k, own in enumerate(zip(*parameters, strict=True)):
        assert fits(values[..., k], LAWS[name][0](*own))


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("given", [plain, simulated])
class TestVectors:
    @pytest.mark.parametrize("alpha", [[1, 2.5, 0, 3], [0.01, 0.02, 0, 0.005]])
    def test_dirichlet(self, alpha, given, side):
        values = sampled(lambda x, rng: rng.dirichlet(given(alpha, x), 8), (8, 4), 512, **SIDES[side])
        assert np.allclose(values.sum(axis=-1), 1)
        assert not values[..., 2].any()
        for group in ([0], [1], [0, 3]):
            own = np.take(alpha, group).sum()
            assert fits(values[..., group].sum(axis=-1), stats.beta(own, sum(alpha) - own))

    @pytest.mark.parametrize("n", [1, 1000])
    def test_multinomial(self, n, given, side):
        p = np.array([0.1, 0.25, 0, 0.05, 0.6])
        values = sampled(lambda x, rng: rng.multinomial(n, given(p, x), 8), (8, 5), 512, **SIDES[side])
        assert (values.sum(axis=-1) == n).all()
        assert not values[..., 2].any()
        for group in ([0], [3], [1, 4]):
            assert fits(values[..., group].sum(axis=-1), stats.binom(n, p[group].sum()))

    def test_multivariate_normal(self, given, side):
        mean, cov = np.array([1, -2, 0.5]), np.array([[2, 0.9, -1], [0.9, 1, 0], [-1, 0, 3]])

        def draw(x, rng):
            return rng.multivariate_normal(given(mean, x), given(cov, x), 8)

        values = sampled(draw, (8, 3), 512, **SIDES[side])
        for direction in np.array([[1, 0, 0], [1, -2, 0], [1, 1, 1]]):
            assert fits(values @ direction, stats.norm(mean @ direction, np.sqrt(direction @ cov @ direction)))


@pytest.mark.parametrize("method", ["svd", "eigh"])
def test_a_singular_covariance_keeps_draws_on_its_line(method):
    def draw(x, rng):
        return rng.multivariate_normal([0, 1], [[1, 2], [2, 4]], 8, method=method)

    values = sampled(draw, (8, 2), 512, **SIDES["ideal"])
    assert np.allclose(values[..., 1], 1 + 2 * values[..., 0], atol=1e-6)
    assert fits(values[..., 0], stats.norm())
    assert not fits(sampled(draw, (8, 2), 2048, machine=FOUR_BITS)[..., 0], stats.norm())


def test_the_proposals_of_counts_cover_their_laws():
    """The ratio of uniforms is exact if its rectangle holds the law. No test of fit would see a small breach."""
    laws = [(stats.poisson, (lam,)) for lam in np.geomspace(1e-4, 1e3, 100)]
    laws += [(stats.binom, (n, p)) for n in (1, 2, 3, 9, 200) for p in (1 / (n + 1), *np.linspace(0.01, 0.5, 20))]
    for family, parameters in laws:
        mean, variance = family.stats(*parameters)
        centre, half_width = mean + 0.5, np.sqrt(variance) + 0.5
        counts = np.arange(int(centre + 20 * half_width))
        chances = family.pmf(counts, *parameters)
        distances = np.maximum(abs(counts - centre), abs(counts + 1 - centre)) / half_width
        assert (distances * np.sqrt(chances / chances.max())).max() <= 1 + 1e-12
        assert 1 - 1 / (4 * half_width * chances.max()) <= ratio_of_uniforms._REJECTION
        assert chances[distances > ratio_of_uniforms._REACH].sum() < 2**-64


def test_the_ratio_of_factorials_is_accurate():
    base, j = np.array([1, 1, 7, 1000, 1030, 10**9]), np.array([0, 9, -6, 100, -10, 50_000])
    found = sampled(lambda x, rng: ratio_of_uniforms._log_rising(simulated(base, x), simulated(j, x)), 6, 1, ideal=True)
    expected = [np.sign(n) * np.log1p(np.arange(min(n, 0), max(n, 0)) / m).sum() for m, n in zip(base, j, strict=True)]
    assert np.allclose(found[0], expected, rtol=1e-11, atol=1e-14)


def test_tables_hold_the_distribution_function():
    laws = {tables.Poisson(700.5): stats.poisson(700.5), tables.Binomial(40, 0.3): stats.binom(40, 0.3)}
    for row, (ours, theirs) in zip(tables._cumulative(tuple(laws)), laws.items(), strict=True):
        assert np.allclose(row, theirs.cdf(ours.counts.start + np.arange(len(row))), rtol=0, atol=1e-14)


def test_one_frequency_that_is_off_is_rejected():
    assert frequencies_fit(np.array([500, 480]), 1000, 0.5)
    assert not frequencies_fit(np.array([500, 400]), 1000, 0.5)


def minibatch_moments(chain):
    """The step is an autoregression whose noise has a part from the minibatch."""
    y, pull = chain["Y"], chain["h"] * len(chain["Y"])
    noise = 2 * chain["h"] + pull**2 * y.var(ddof=1) / 32 * (1 - 32 / len(y))
    return [y.mean()], [noise / (1 - (1 - pull) ** 2)]


@pytest.mark.parametrize(
    ("name", "steps", "moments"),
    [
        ("gibbs_gamma", 20, lambda chain: ([1, 1], [19 / 340, 1 / 9.5])),
        ("gibbs_mixture", 40, lambda chain: ([0.8], [2.56])),
        ("sgld_minibatch", 1000, minibatch_moments),
    ],
)
def test_chains_as_people_write_them_give_their_moments(corpus, name, steps, moments):
    """Five standard errors over independent chains give a false-alarm rate of about 1e-6 for each moment."""
    chain = runpy.run_path(str(corpus / "chains" / f"{name}.py"))
    chains = 2**18 // steps
    last = draws(chain["step"], chain["START"], FLOAT32, steps=steps, chains=chains, batched=True)[:, -1]
    mean, variance = moments(chain)
    for deviations in (last - mean, (last - mean) ** 2 - variance):
        assert (abs(deviations.mean(axis=0)) < 5 * deviations.std(axis=0) / np.sqrt(chains)).all()
