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
