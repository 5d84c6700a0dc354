"""An integer that no float64 holds is rounded once when it becomes a real number."""

import numpy as np
import pytest

import fixedwalk as fw

#: Just above a tie of float32, by less than a float64 can show.
ABOVE_A_TIE = 2**60 + 2**36 + 1


def test_a_long_integer_is_rounded_once():
    def step(x, rng):
        return (rng.integers(1, size=1) + ABOVE_A_TIE).astype(float)

    run = fw.sample(fw.Chain(step, [0.0], batched=False), fw.Machine(format="float32"), steps=2, rng=0)
    assert run.draws.ravel().tolist() == [2.0**60 + 2.0**37] * 2


def test_a_uniform_from_63_bits_runs_coupled():
    def step(x, rng):
        word = rng.integers(2**31, size=x.shape) << 32 | rng.integers(2**32, size=x.shape)
        return 0.5 * x + word / 2.0**63

    run = fw.couple(fw.Chain(step, np.zeros(2)), fw.Machine(format="float32"), steps=20, chains=8, rng=0)
    assert 0 < run.mean_together < 1e-5


def late(x, rng):
    """Meet the long integer only after the pilot run has ended."""
    whole = np.where(x[0] > 500, ABOVE_A_TIE, 0)
    return np.array([x[0] + 1, whole.astype(float)])


@pytest.mark.parametrize(("format", "expected"), [("float32", 2**37), ("e8m24", 2**36), ("float64", 2**36)])
def test_so_is_one_that_the_pilot_did_not_meet(format, expected):
    run = fw.sample(fw.Chain(late, [0.0, 0.0], batched=False), fw.Machine(format=format), steps=600, rng=0)
    assert run.draws[0, -1, 1] == 2**60 + expected


def test_it_is_refused_where_one_word_cannot_stand_in_for_it():
    chain = fw.Chain(late, [0.0, 0.0], batched=False)
    with pytest.raises(fw.InputError, match=r"test_long_integers.py:\d+: an integer of over 53 bits"):
        fw.sample(chain, fw.Machine(format="e11m51"), steps=600, rng=0)
