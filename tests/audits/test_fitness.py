"""Fitness for a run."""

import json

import numpy as np
import pytest
from audits import zoo
from scipy.special import ndtri

import fixedwalk as fw
from fixedwalk.audits.api import audit

X = np.random.default_rng(0).standard_normal(1500)


def fitness(source, law="normal", steps=10_000, **options):
    return audit(source, law, samples=1500, body="cube:16", steps=steps, **options).fitness


@pytest.mark.parametrize(
    ("name", "law", "verdict"),
    [
        ("inverse-cdf:60", "normal", "certified"),
        ("inverse-cdf:24", "normal", "over-budget"),
        ("grid:53", "uniform", "certified"),
        ("grid:24", "uniform", "over-budget"),
        ("clipped:7", "normal", "certified"),
        ("clipped:4", "normal", "over-budget"),
    ],
)
def test_known_laws_are_decided(name, law, verdict):
    judged = fitness(name, law)
    assert (judged.verdict, judged.bound <= 0.01) == (verdict, verdict == "certified")


def test_an_enumerated_law_is_certified_only_for_a_short_run():
    def judged(steps):
        return audit(
            lambda k: ndtri((k + 0.5) / 2**18), input_bits=18, samples=1000, body="cube:1", steps=steps, epsilon=0.1
        ).fitness.verdict

    assert (judged(3), judged(10**4)) == ("certified", "over-budget")


def test_samples_never_certify():
    short, long = fitness(X, steps=100), fitness(X, steps=10_000)
    assert (short.verdict, long.verdict, long.bound) == ("undecided", "undecided", None)
    # The budget falls as 1/T, and resolving a distance d takes about 1/d² samples.
    assert long.samples_needed / short.samples_needed == pytest.approx(10**4, rel=0.3)
    assert long.budget == pytest.approx(0.01 / (16 * 10_000))


@pytest.mark.parametrize(
    ("source", "law", "words"),
    [
        (X + 0.5, "normal", "distance is at least"),
        (np.random.default_rng(0).random(1500, dtype="float32"), "uniform", "apart"),
        (np.tile(X[:750], 2), "normal", "dependence"),
        (np.append(np.nan, X), "normal", "impossible values"),
    ],
)
def test_samples_can_show_that_a_source_is_over_budget(source, law, words):
    judged = fitness(source, law)
    assert judged.verdict == "over-budget" and words in judged.reason


def test_the_command(cli):
    arguments = ["audit", "rounded:40", "--samples", "1000", "--body", "ball:8", "--steps", "10^4", "--epsilon", "0.1"]
    assert json.loads(cli(*arguments, "--json").out)["fitness"]["verdict"] == "certified"
    assert "certified: the proved bound" in cli(*arguments).out


def three_spins(x, rng):
    """Redraw a row of 251 fair spins, and keep the product of three of them."""
    spins = np.where(rng.random(251) < 0.5, 1.0, -1.0)
    return 0.5 * x + spins[0] * spins[147] * spins[250]


def endless(generator):
    rng = np.random.default_rng(0)
    return (generator(1 << 17, rng) for _ in iter(int, 1))


@pytest.mark.slow
def test_r250_and_the_mersenne_twister_differ_for_a_chain_that_meets_r250s_lags():
    """The wrong verdict on the sound generator has a chance of at most 5%."""
    chain = fw.Chain(three_spins, np.zeros(1), batched=False)
    r250 = audit(endless(zoo.FAULTY["R250"][1]), "uniform", samples=4000, chain=chain, steps=50)
    twister = audit(np.random.MT19937(0), "uniform", samples=4000, chain=chain, steps=50)
    assert (r250.fitness.verdict, twister.fitness.verdict) == ("harmful", "enough")
    assert "fitness             harmful: " in str(r250) and r250.to_dict()["fitness"]["bias"]["steps"] == 50


def test_a_chain_on_the_command_line(cli, tmp_path):
    (tmp_path / "wide.py").write_text(
        "import numpy\nrng = numpy.random.default_rng(0)\ndraw = lambda n: rng.normal(0.3, size=n)\n"
    )
    out = cli("audit", f"{tmp_path}/wide.py:draw", "--samples", "1000", "--chain", "mala:2", "--json").out
    assert json.loads(out)["fitness"]["verdict"] == "harmful"


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (X, {}, "give the generator itself"),
        (np.random.default_rng(0), {"body": "cube:2"}, "give one"),
        (np.random.default_rng(0), {"chain": "mala"}, "Chain"),
        (np.random.default_rng(0), {"law": "uniform", "steps": 5}, "draws no uniform values"),
    ],
)
def test_a_question_about_a_chain_that_has_no_answer_is_refused(source, options, words):
    chain = fw.Chain(lambda x, rng: 0.5 * x + rng.standard_normal(1), np.zeros(1), batched=False)
    with pytest.raises(fw.InputError, match=words):
        audit(source, **{"samples": 1000, "chain": chain, **options})
