"""Verdicts on the steps that people write."""

import runpy

import pytest

import fixedwalk as fw


@pytest.fixture
def load(corpus):
    def chain(name):
        found = runpy.run_path(str(corpus / "chains" / f"{name}.py"))
        return fw.Chain(found["step"], found["START"], batched=found.get("BATCHED", True))

    return chain


@pytest.mark.slow
def test_eight_schools_is_right_in_bfloat16(load):
    assert fw.bias(load("eight_schools"), fw.Machine(format="bfloat16"), rng=0).verdict == "enough"


@pytest.mark.slow
@pytest.mark.parametrize("template", [fw.Machine(), fw.Machine(format="bfloat16")])
def test_eight_schools_needs_few_bits(load, template):
    assert fw.required_bits(load("eight_schools"), template, goal="estimates", rng=0).measured <= 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "format", "run"),
    [("funnel", "float32", {}), ("funnel", "float16", {}), ("logistic_big", "float32", {"warmup": 10, "steps": 50})],
)
def test_hard_chains_get_a_verdict(load, name, format, run):
    """The default effort does not pay for enough runs of 300 steps of the last."""
    assert fw.bias(load(name), fw.Machine(format=format), rng=0, **run).verdict != "undecided"
