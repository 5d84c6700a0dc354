"""Fitness for a run."""

import json

import numpy as np
import pytest
from scipy.special import ndtri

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
