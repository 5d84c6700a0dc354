"""A first sentence leaves out nothing that would turn its meaning round."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.questions.sweep.result import make_sweep

WALK = fw.BallWalk(fw.cube(2))
HALF = fw.Machine(format="float16")


def growing(x, rng):
    return 100 * x + rng.standard_normal(x.shape)


def partly_stuck(x, rng):
    return x + np.array([1, 1e-9]) * rng.standard_normal(x.shape)


def broken(x, rng):
    return np.log(x + rng.standard_normal(x.shape))


def answer(result):
    return result.page().answer


def facts(result):
    return dict(result.page().facts)


def test_a_small_error_from_rejected_steps_is_explained():
    rejecting = fw.trace(fw.BallWalk(fw.cube(2), radius=10), trials=500, rng=0)
    assert rejecting.rows["Y"].median == 0
    assert f"only {100 * rejecting.move_rate:.3g}% of steps move" in answer(rejecting)
    assert "steps move" not in answer(fw.trace(WALK, trials=500, rng=0))


def test_a_trace_words_its_failures_and_tells_its_bound_from_its_table():
    coarse = fw.trace(WALK, fw.Machine(bits=3), trials=500, rng=0)
    assert facts(coarse)["failures"] == (
        f"{coarse.failures['void']} where only one side drew its normals again, "
        f"{coarse.failures['verdict']} where only one side accepted its move, in 500 trials"
    )
    fine = fw.trace(WALK, fw.Machine(bits=24), trials=20, rng=0)
    assert facts(fine)["failures"].startswith("none")
    assert f"the two laws, at λ = {WALK.lam:.3g}" in facts(fine)["bound"]


def test_exact_arithmetic_is_not_blamed_for_its_samplers():
    result = fw.trace(WALK, fw.Machine(format="exact", bits=9), trials=5, rng=0)
    assert "inverse-cdf:9" in answer(result) and "grid:9" in answer(result)


def test_draws_that_are_not_finite_come_first():
    result = fw.sample(fw.Chain(growing, [1.0]), HALF, steps=20, rng=0)
    assert "infinite or NaN in 18 of the run's 20 draws" in answer(result)
    wide = fw.sample(fw.Chain(growing, [1.0]), fw.Machine(format="e5m99"), steps=5, rng=0)
    assert "infinite or NaN in 3 of the run's 5 draws" in answer(wide)
    assert "NaN" not in answer(fw.sample(WALK, fw.Machine(bits=100), steps=5, rng=0))


@pytest.mark.parametrize(
    ("count", "decimals", "asked", "ending"),
    [
        (50, 15, 20, "cannot confirm the 20 effective bits asked for."),
        (2000, 15, 40, "cannot confirm the 40 effective bits asked for."),
        (2000, 15, 8, "show no flaw."),
        (2000, 1, 8, "has fewer than the 8 effective bits asked for."),
    ],
)
def test_an_audit_tells_bits_that_are_lacking_from_bits_that_are_not_confirmed(count, decimals, asked, ending):
    values = np.random.default_rng(0).normal(size=count)
    values = values.round(decimals) if decimals < 15 else values
    assert answer(fw.audit(values, law="normal", min_bits=asked)).endswith(ending)


def test_a_search_with_no_width_says_why_and_one_for_the_stationary_law_says_from_when():
    small = {"epsilon": 0.2, "effort": 1e6, "rng": 0}
    assert "the ideal chain itself" in answer(fw.required_bits(fw.Chain(broken, [1.0]), steps=4, **small))
    found = fw.required_bits(WALK, tau=2, **small)
    assert f"stationary law at step {found.steps} (measured)" in answer(found)


def test_a_proof_keeps_the_digits_of_its_epsilon_and_names_its_bits():
    assert "significand bits" in answer(fw.proved_bits(WALK, HALF, steps=10, epsilon=0.1))
    proved = answer(fw.proved_bits(WALK, steps=10, epsilon=0.01234))
    assert "fraction bits" in proved and "within 0.01234 of" in proved
    matrix = [[0.9, 0.1], [0.3, 0.7]]
    assert "within 0.01234 of" in answer(fw.compare_chains(matrix, matrix, epsilon=0.01234))


@pytest.mark.parametrize(
    ("chain", "opening"),
    [
        (fw.Chain(broken, [1.0]), "The ideal chain itself is broken at 2 points"),
        (fw.Chain(partly_stuck, [1.0, 1.0]), "The chain is partly stuck at 2 points"),
    ],
)
def test_a_sweep_leads_with_a_chain_that_is_broken_or_stuck(chain, opening):
    grid = {"walk": chain, "format": ["float16", "bfloat16"], "steps": 50, "chains": 9}
    assert answer(fw.sweep(fw.couple, grid, workers=1, rng=0)).startswith(opening)


def test_growth_is_not_claimed_for_dimensions_that_have_no_width():
    stored = fw.read_sweep(Path(__file__).parents[1] / "project/stored-v1/sweep.jsonl")
    records = [*stored.records, {**stored[-1], "dimension": 16, "measured": None}]
    gapped = make_sweep(dict(enumerate(records)), measure="growth", seed=0, settings=stored.settings, planned=4)
    assert answer(gapped).startswith("No width was measured to be enough in 1 dimension; in the others,")
    empty = dataclasses.replace(gapped, points=records[-1:], planned=1, fit=None)
    assert answer(empty) == "No width was measured to be enough in any dimension."
