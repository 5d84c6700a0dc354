"""A source line as a row."""

import numpy as np
import pytest

import fixedwalk as fw


def drift(x, rng):
    third = x / 3
    seventh = third / 7 + 1000.1
    return seventh - 1000


def line(offset):
    return f"test_line_rows.py:{drift.__code__.co_firstlineno + offset}"


def after_one_step(rows):
    return fw.sample(fw.Chain(drift, [1.7]), fw.Machine(format="float16", rows=rows), steps=1, rng=0).draws.item()


def test_named_lines_compute_in_their_own_format_and_the_state_in_its_own():
    half, single = np.float16, np.float32
    third = half(1.7) / half(3)
    seventh = single(third) / single(7) + single(1000.1)
    assert after_one_step({}) == third / half(7) + half(1000.1) - half(1000)
    assert after_one_step({line(2): "float32"}) == half(np.float64(seventh) - 1000)
    assert after_one_step({line(2): "float32", line(3): "float32"}) == half(seventh - single(1000))
    assert after_one_step({line(2): "float32"}) != after_one_step({})


@pytest.mark.parametrize(
    ("name", "words"), [(line(40), "computes nothing on line"), ("other.py:3", "or give a line such as")]
)
def test_a_line_that_the_step_lacks_is_refused(name, words):
    with pytest.raises(fw.InputError, match=words):
        after_one_step({name: "float32"})


def branching(x, rng):
    if x > 1e6:
        return x / 3

    # A comment.
    return x / 2 + rng.normal()


def run_branching(offset, prefix=""):
    name = f"test_line_rows.py:{branching.__code__.co_firstlineno + offset}"
    machine = fw.Machine(format="float16", rows={prefix + name: "float32"})
    return name, fw.sample(fw.Chain(branching, 0.0, batched=False), machine, steps=5, rng=0)


@pytest.mark.parametrize("offset", [3, 4, 999])
def test_a_line_with_no_code_is_refused_although_the_step_branches(offset):
    with pytest.raises(fw.InputError, match="branching computes nothing on line"):
        run_branching(offset)


@pytest.mark.parametrize("prefix", ["", "constants of "])
def test_a_line_that_no_step_reached_gets_a_note(prefix):
    name, run = run_branching(2, prefix)
    assert list(run.notes) == [f"No step computed anything on {name}, so its setting was not used."]
    assert not run_branching(5, prefix)[1].notes
