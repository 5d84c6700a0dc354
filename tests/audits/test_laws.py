"""Laws other than N(0,1) and U(0,1).

Seeds are fixed. Each assertion that a sound source is clean would fail by chance at most once in 10⁴.
"""

import json

import mpmath
import numpy as np
import pytest
from audits import numpy_laws, zoo
from scipy import stats

import fixedwalk as fw
from fixedwalk.audits.api import audit
from fixedwalk.audits.laws.family import ScipyLaw
from fixedwalk.audits.laws.parsing import parse_law
from fixedwalk.support.errors import InputError


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(
    "name",
    [
        "beta, at both ends",
        "choice",
        "integers, wide",
        "standard_cauchy",
        "standard_gamma",
        "triangular",
        "uniform",
        "vonmises",
        "zipf, wide",
    ],
)
def test_the_awkward_ones_of_numpys_laws_are_clean(name):
    result = audit(numpy_laws.draw(name, 1500, rng()), numpy_laws.law(name))
    assert (result.verdict, result.prohorov.lower) == ("clean", 0)


#: Name: (law, generator). Each is sound, and awkward in its own way.
STORED = {
    "float32 that underflows": ("gamma(0.01)", lambda n, rng: rng.standard_gamma(0.01, n, dtype=np.float32)),
    "float32 of several steps": ("gamma(2.5)", lambda n, rng: rng.standard_gamma(2.5, n, dtype=np.float32)),
    "float32 at both ends": ("beta(0.1, 0.1)", lambda n, rng: rng.beta(0.1, 0.1, n).astype(np.float32)),
    "float32 past an end": ("uniform(0, 0.1)", lambda n, rng: rng.random(n, np.float32) * np.float32(0.1)),
    "float16": ("expon(scale=3)", lambda n, rng: rng.exponential(3, n).astype(np.float16)),
    "bfloat16": ("beta(0.5, 2)", lambda n, rng: zoo.bfloat16(rng.beta(0.5, 2, n))),
    "a pole far from 0": ("gamma(0.05, loc=5, scale=3)", lambda n, rng: 5 + 3 * rng.gamma(0.05, size=n)),
    "a pole at the upper end": ("beta(2, 0.1, loc=-1)", lambda n, rng: rng.beta(2, 0.1, n) - 1),
    "a pole inside": ("dgamma(0.005)", lambda n, rng: rng.gamma(0.005, size=n) * rng.choice([-1, 1], n)),
    "narrow and far from 0": ("norm(1e12, 1)", lambda n, rng: rng.normal(1e12, 1, n)),
    "tiny": ("expon(scale=1e-200)", lambda n, rng: rng.exponential(1e-200, n)),
    "no mean": ("levy", lambda n, rng: rng.standard_normal(n) ** -2.0),
    "2 decimals": ("gamma(0.5)", lambda n, rng: zoo.printed(rng.gamma(0.5, size=n), "{:.2f}")),
    "10 decimals": ("beta(0.3, 0.3)", lambda n, rng: zoo.printed(rng.beta(0.3, 0.3, n), "{:.10f}")),
    "no decimals": ("norm(1000, 100)", lambda n, rng: zoo.printed(rng.normal(1000, 100, n), "{:.0f}")),
    "4 digits": ("lognorm(1, scale=5000)", lambda n, rng: zoo.printed(5000 * rng.lognormal(size=n), "{:.4g}")),
    "counts as text": ("poisson(0.5)", lambda n, rng: zoo.printed(np.append(1, rng.poisson(0.5, n - 1)), "{}")),
    "booleans": ("bernoulli(0.5)", lambda n, rng: rng.random(n) < 0.5),
    "rare ones": ("bernoulli(0.0005)", lambda n, rng: rng.binomial(1, 0.0005, n)),
    "a weight of 0": ("weights(1, 0, 3, loc=1)", lambda n, rng: rng.choice([1, 3], n, p=[0.25, 0.75])),
    "too wide for a table": ("geom(1e-6)", lambda n, rng: rng.geometric(1e-6, n)),
    "tiny, printed": ("norm(0, 1e-250)", lambda n, rng: zoo.printed(rng.normal(0, 1e-250, n), "{:g}")),
    "counts past 2^53": ("geom(1e-16)", lambda n, rng: rng.geometric(1e-16, n)),
    "a huge mean": ("poisson(1e12)", lambda n, rng: rng.poisson(1e12, n)),
    "a long tail of counts": ("logser(0.99999)", lambda n, rng: rng.logseries(0.99999, n)),
    "no formula for the CDF": ("betabinom(200000, 2, 3)", lambda n, rng: rng.binomial(200_000, rng.beta(2, 3, n))),
    "signed bytes": ("randint(-128, 128)", lambda n, rng: rng.integers(-128, 128, n, dtype=np.int8)),
}


@pytest.mark.parametrize("name", STORED)
def test_sound_sources_are_clean_however_they_are_stored(name):
    law, generator = STORED[name]
    assert audit(generator(5000, rng()), law).findings == ()


@pytest.mark.parametrize(
    ("values", "law", "words"),
    [
        (rng().gamma(2.5, 3.3, 20_000), "gamma(2.5, scale=3)", "the mean is 8.2"),
        (rng().normal(1000, 0.011, 20_000), "norm(1000, 0.01)", "the variance about 1000 is 2"),
        (rng().poisson(1200, 2000), "poisson(1000)", "not 1000"),
        (rng().gamma(0.012, size=20_000), "gamma(0.01)", "their median is about"),
        ((x := rng().exponential(2, 20_000))[x < 8], "expon(scale=2)", "never above 7.99: 1.8% of the mass is missing"),
        (rng().integers(1, 6, 2000), "randint(1, 7)", "never above 5: 17% of the mass is missing"),
        (rng().choice(6, 20_000, p=[0.16, 0.16, 0.2, 0.16, 0.16, 0.16]) + 1, "randint(1, 7)", "value 3 is 23%"),
        (rng().integers(256, size=50_000) % 100, "randint(0, 100)", "above 55 is 22% too light"),
        (np.append(rng().integers(1, 7, 2000), 0), "randint(1, 7)", "1 out of range"),
        (np.append(rng().poisson(3, 2000), 2.5), "poisson(3)", "1 between the law's values"),
        (np.append(rng().choice([0, 2], 2000), 1), "weights(1, 0, 1)", "1 between the law's values"),
        (10**9 + np.append(rng().choice([0, 2], 2000), 1), "weights(1, 0, 1, loc=1e9)", "1 between the law's values"),
        (10**6 + rng().poisson(4.5, 5000), "poisson(4, loc=1000000)", "the mean is 1"),
        (np.append(rng().beta(2, 2, 2000), 1 + 2.0**-52), "beta(2, 2)", "1 out of range"),
        (np.maximum(rng().gamma(0.01, size=20_000), 1e-100), "gamma(0.01)", "an atom at 1e-100"),
        (np.repeat(rng().integers(1, 7, 1000), 2), "randint(1, 7)", "too often the same value twice running"),
        (-np.log(zoo.RANDU(4000, rng())), "expon", "factors 9, -6, 1 is"),
        (3 + 2 * zoo.box_muller(zoo.MINSTD)(4000, rng()), "norm(3, 2)", "radii and angles"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_first_finding_names_the_fault_in_the_laws_own_units(values, law, words):
    result = audit(values, law)
    assert result.verdict == "flawed" and words in result.findings[0].message


@pytest.mark.parametrize(
    ("values", "test", "bits"),
    [
        (rng().exponential(size=20_000).astype(np.float32).astype(float), "lattice", 25.5),
        (np.rint(rng().exponential(size=20_000) * 256) / 256, "lattice", 9),
        (-np.log((rng().integers(2**20, size=20_000) + 0.5) / 2**20), "ties", 20),
    ],
)
def test_few_bits_alone_are_coarse(values, test, bits):
    result = audit(values, "expon")
    assert (result.verdict, result.findings[0].test) == ("coarse", test)
    assert result.effective_bits == pytest.approx(bits, abs=0.5)


def test_the_advice_for_dice_works(cli, tmp_path):
    np.save(path := tmp_path / "dice.npy", rng().integers(1, 7, 3000))
    refusal = cli("audit", str(path))
    assert refusal.status == 2 and "--law 'randint(1, 7)'" in refusal.err and "range-bits" not in refusal.err
    status, out, _ = cli("audit", str(path), "--law", "randint(1, 7)", "--json", "--plot", str(tmp_path / "a.png"))
    assert (status, json.loads(out)["verdict"], json.loads(out)["law"]) == (0, "clean", "randint(1, 7)")


def test_the_assertion_takes_any_law():
    x = rng().gamma(2.5, size=3000)
    assert fw.testing.assert_passes_audit(x, stats.gamma(2.5)).verdict == "clean"
    with pytest.raises(AssertionError, match=r"law='gamma\(3\)'"):
        fw.testing.assert_passes_audit(x, stats.gamma(3))


@pytest.mark.parametrize(
    ("text", "frozen"),
    [
        ("gamma(2.5, scale=3)", stats.gamma(2.5, 0, 3)),
        (" scipy.stats.Gamma( a = 5/2, loc=-1e0 ) ", stats.gamma(2.5, loc=-1)),
        ("exponential", stats.expon),
        ("binomial(20, p=0.3)", stats.binom(np.int64(20), 0.3)),
        ("randint(0, 2^32)", stats.randint(0, 2**32)),
        ("normal(3, 2)", stats.norm(3, 2)),
        ("normal", stats.norm()),
        ("uniform", stats.uniform(0, 1)),
    ],
)
def test_text_names_the_same_law_as_scipy(text, frozen):
    law = parse_law(text)
    assert law.name == parse_law(frozen).name == parse_law(law.name).name
    x = frozen.ppf([0.1, 0.5, 0.9])
    assert law.cdf(x) == pytest.approx(frozen.cdf(x), rel=1e-12)


@pytest.mark.parametrize(
    ("law", "words"),
    [
        ("gama(2)", "did you mean gamma?"),
        ("kstest(1)", "is unknown"),
        ("gamma", "give gamma(a, loc=…, scale=…)"),
        ("gamma(2, rate=3)", "wrong parameters"),
        ("gamma(2, a=3)", "wrong parameters"),
        ("gamma(2, 3)", "would read it as gamma(2, loc=3)"),
        ("uniform(2, 5)", "would read it as uniform(loc=2, scale=5)"),
        ("gamma(-1)", "out of range"),
        ("expon(scale=0)", "out of range"),
        ("poisson(nan)", "out of range"),
        ("binom(2.5, 0.5)", "out of range"),
        ("randint(7, 1)", "out of range"),
        ("randint(1, 2)", "only one value"),
        ("randint(0, 2**65)", "too large"),
        ("weights(1, -1)", "at least 0"),
        ("weights()", "not all zero"),
        ("gamma(2.5", "not a name with numbers"),
        ("gamma(1 + 1)", "plain number"),
        ("gamma(open('made', 'w'))", "plain number"),
        (stats.gamma([1, 2]), "one number for each"),
        (np.exp, "not a frozen law"),
        ("norm(0, 1e-300)", "too near the underflow"),
    ],
)
def test_a_law_that_makes_no_sense_is_refused_and_never_run(law, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as refusal:
        audit(np.ones(5), law)
    assert words in str(refusal.value) and not list(tmp_path.iterdir())


def test_gaussian_is_the_normal_law():
    assert parse_law("Gaussian") is parse_law("normal")
    assert parse_law("gaussian(1, 2)").name == "norm(loc=1, scale=2)"


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (rng(), {"law": "expon"}, "give a function of a count"),
        ("grid:8", {"law": "expon"}, "built-in samplers are normal or uniform"),
        (np.arange(2000), {"law": "expon"}, "a discrete law"),
        (np.arange(2000), {"law": "poisson(3)", "range_bits": 11}, "does not apply"),
        (np.ones(2000), {"law": "expon", "body": "cube:2", "steps": 5}, "draws no expon"),
        (np.sqrt, {"law": "expon", "input_bits": 4}, "leave it out to sample"),
        (rng().exponential(size=2000).tobytes(), {"law": "expon", "dtype": "float32"}, "give dtype='float64'."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_do_not_suit_the_law_are_refused(source, options, words):
    with pytest.raises(InputError) as refusal:
        audit(source, **options)
    assert words in str(refusal.value)


@pytest.mark.parametrize("frozen", [stats.gamma(2.5), stats.beta(0.1, 0.1), stats.cauchy(), stats.triang(0.3, -1, 4)])
def test_the_interpolated_cdf_and_density_agree_with_scipy(frozen):
    law, x = parse_law(frozen), frozen.rvs(320_000, random_state=rng())
    x = x[(x != law.support[0]) & (x != law.support[1])]
    errors = np.abs(law.cdf(x) - frozen.cdf(x))
    assert 0 < errors.max() < 2.0**-36
    assert np.allclose(law.density(x), np.exp(frozen.logpdf(x)), rtol=5e-7, atol=0)


def test_a_narrow_law_that_lies_within_one_piece_of_a_table_keeps_its_density():
    x = rng().gamma(1e15, size=320_000)
    # At this shape the skewness moves the density by less than a millionth.
    assert np.allclose(parse_law("gamma(1e15)").density(x), stats.norm.pdf(x, 1e15, 1e15**0.5), rtol=1e-5, atol=0)


@pytest.mark.parametrize("score", [-7, -4.6, -1, 0, 2, 4.6, 7])
@pytest.mark.parametrize("size", [2 * 10**6, 10**9])
def test_the_tails_at_a_large_shape_agree_with_quadrature(size, score):
    def gamma_density(shape, t):
        with mpmath.workdps(30):
            return mpmath.exp((shape - 1) * mpmath.log(t) - t - mpmath.loggamma(shape))

    def gamma_tail(shape, x, side):
        with mpmath.workdps(25):
            edges = sorted(x + side * deviations * mpmath.sqrt(shape) for deviations in (0, 1, 4, 10))
            return float(mpmath.quad(lambda t: gamma_density(shape, t), edges, method="gauss-legendre"))

    x, side = round(size + score * size**0.5), 1 if score > 0 else -1
    method, tail = "sf" if side > 0 else "cdf", gamma_tail(size, x, side)
    assert ScipyLaw("", stats.gamma, [size]).call(method, x) == pytest.approx(tail, rel=1e-11, abs=0)
    assert ScipyLaw("", stats.chi2, [2 * size]).call(method, 2 * x) == pytest.approx(tail, rel=1e-11, abs=0)
    density = 2 * ScipyLaw("", stats.chi2, [2 * size]).call("pdf", 2 * x)
    assert density == pytest.approx(float(gamma_density(size, x)), rel=1e-11, abs=0)
    counts = ScipyLaw("", stats.poisson, [size]).call(method, x)
    assert counts == pytest.approx(gamma_tail(x + 1, size, -side), rel=1e-11, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size"), [("poisson", 1e10), ("gamma", 1e12)])
def test_laws_of_a_large_shape_are_clean_in_their_far_tails(name, size):
    assert audit(getattr(rng(), name)(size, size=10**7), f"{name}({size})").findings == ()


def test_a_law_whose_masses_are_too_many_to_add_is_refused(monkeypatch):
    monkeypatch.setattr("fixedwalk.audits.laws.discrete._MOST_SUMMED", 10**5)
    with pytest.raises(InputError, match="no formula for the CDF"):
        parse_law("betabinom(1000000000, 2, 3)")


@pytest.mark.parametrize(
    "frozen",
    [
        stats.poisson(1000),
        stats.poisson(4, loc=10**6),
        stats.zipf(2.5),
        stats.zipf(1.3),
        stats.geom(1e-6, loc=-5),
        stats.geom(1e-6, loc=10**8),
        stats.skellam(3, 50),
        stats.nhypergeom(500, 200, 30),
    ],
)
def test_the_cells_of_discrete_laws_agree_with_scipy(frozen):
    law, levels = parse_law(frozen), np.array([0.1, 0.3, 0.5, 0.8])
    k = frozen.ppf(levels)
    below, masses = law.cells(k)
    assert below == pytest.approx(frozen.cdf(k - 1), abs=1e-11) and masses == pytest.approx(frozen.pmf(k), rel=1e-8)
    assert law.quantile(levels).tolist() == k.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", numpy_laws.LAWS)
def test_numpys_laws_are_clean_at_ten_million_and_flawed_one_percent_off(name):
    assert audit(numpy_laws.draw(name, 10**7, rng(1)), numpy_laws.law(name)).findings == ()
    sizes = (10**5, 10**6, 10**7)
    off = (numpy_laws.draw(name, size, rng(2), 1.01) for size in sizes)
    assert any(audit(x, numpy_laws.law(name)).verdict == "flawed" for x in off)


@pytest.mark.slow
def test_false_alarms_stay_within_the_budget_for_each_kind_of_law():
    """At a budget of 10%, no kind and no size has more alarms than a rate of 10% gives once in 10⁴."""
    sources = {name: ("stored", *source) for name, source in STORED.items()}
    for name in numpy_laws.LAWS:
        law = numpy_laws.law(name)
        kind = "discrete" if hasattr(law, "pmf") else "continuous"
        sources[name] = (kind, law, lambda n, rng, name=name: numpy_laws.draw(name, n, rng))
    alarms = {}
    for size, runs in ((120, 6), (1500, 5), (30_000, 2), (10**6, 1)):
        for index, (name, (kind, law, generator)) in enumerate(sources.items()):
            for seed in range(runs if size < 10**6 or kind == "stored" else 0):
                result = audit(generator(size, rng([size, index, seed])), law, false_alarm=0.1, rng=seed)
                for group in (kind, size, name):
                    alarms.setdefault(group, []).append(bool(result.findings))
                if result.p_value < 1e-3:
                    print(name, size, result.findings)
    zoo.assert_within_budget(alarms)
