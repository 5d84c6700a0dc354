"""Arithmetic that a step does on its own data is the machine's. The oracle is the same code on data of that type."""

import functools
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import fixedwalk as fw
from fixedwalk.runs.simulation.pilot import pilot_of

FLOAT32, FLOAT64 = fw.Machine(format="float32"), fw.Machine(format="float64")
#: float32 puts these on a grid of a quarter.
DATES = 2460000 + np.sort(np.random.default_rng(0).uniform(0, 4, 6))


def in_place(t):
    picked = t[[1, 4]]
    picked -= t[0]
    return picked[0]


def in_a_loop(t):
    total = 0
    for date in t:
        total += date - t[0]
    return total


EXACTLY = {
    "an operator": lambda t: (t - t[0])[3],
    "a function": lambda t: np.diff(t)[2],
    "a method": lambda t: (t - t.cumsum() / 4)[3],
    "entries": lambda t: t[4] - t[1],
    "a copy": lambda t: (np.array(t) - 2460000)[2],
    "a view": lambda t: (t.reshape(2, 3).T[::-1] - 2460000)[0, 1],
    "joined": lambda t: (np.concatenate([t, t]) - np.sort(t)[0])[7],
    "a comparison": lambda t: (t > 2460000.15).sum() + 0.5,
    "a mask": lambda t: (t[t > 2460000.1] - 2460000).max(),
    "a product": lambda t: np.einsum("i,i,i", t[:1], t[1:2], t[2:3]),
    "a cast": lambda t: t.astype(np.float32)[1] - 2460000,
    "in place": in_place,
    "a loop": in_a_loop,
}


def result(function, machine, data=DATES):
    chain = fw.Chain(lambda x, rng: x * 0 + function(data), [0.0], batched=False)
    return fw.sample(chain, machine, steps=2).draws[0, 1, 0]


@pytest.mark.parametrize("name", EXACTLY)
def test_it_rounds_as_numpy_does_in_the_machines_type(name):
    function = EXACTLY[name]
    assert result(function, FLOAT32) == function(DATES.astype(np.float32))
    assert result(function, FLOAT64) == function(DATES)
    assert name == "a cast" or function(DATES.astype(np.float32)) != np.float32(function(DATES))


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.std(),
        lambda t: np.linalg.cholesky(np.minimum.outer(t, t))[1, 1],
        lambda t: scipy.linalg.solve(np.minimum.outer(t, t), np.arange(6))[1],
        lambda t: scipy.special.softmax(t)[1],
        lambda t: fw.softmax(t)[1],
        lambda t: scipy.stats.norm.pdf(t, t[0])[2],
        lambda t: math.fsum(t) - 6 * 2460000,
    ],
)
def test_so_do_library_functions(function):
    assert result(function, FLOAT64) == pytest.approx(function(DATES), rel=1e-6)
    with np.errstate(invalid="ignore"):
        assert result(function, fw.Machine(format="e8m21")) != pytest.approx(function(DATES), rel=1e-2)


def test_the_positional_arguments_of_a_partial_are_data():
    step = functools.partial(lambda t, x, rng: x * 0 + (t - t[0])[3], DATES)
    found = fw.sample(fw.Chain(step, [0.0]), FLOAT32, steps=1).draws.item()
    assert found == np.float32(DATES[3]) - np.float32(DATES[0])


def test_scalars_from_outside_make_a_constant():
    late, early = DATES[3], float(DATES[0])
    assert result(lambda t: np.sqrt(late - early), FLOAT32) == np.float32(np.sqrt(late - early))


def test_the_ideal_side_ignores_a_cast_of_a_constant():
    chain = fw.Chain(lambda x, rng: x / 2 + np.float16(2e-8) * 1e4 * 1e4 + rng.normal(), [0.0])
    assert fw.bias(chain, FLOAT32, rng=0).verdict == "harmful"


@pytest.mark.parametrize(
    "function", [np.nanmean, lambda t: np.linalg.eigh(np.outer(t, t))[0][0], lambda t: scipy.special.i0e(t)[0]]
)
def test_a_function_that_is_not_simulated_is_refused(function):
    with pytest.raises(fw.InputError, match=r"is not simulated; .* compute it outside the step"):
        result(function, FLOAT32)


def test_what_no_format_changes_is_numpys_and_decides_nothing():
    def function(labels):
        if not (np.isfinite(labels).all() and (labels >= 0).all()):
            raise ValueError
        return np.unique(labels)[1] + len(labels[labels == 1]) + np.nanargmax(labels)

    labels = np.array([0.0, 1, 1, 3])
    assert result(function, FLOAT32, labels) == function(labels)
    assert pilot_of(fw.Chain(lambda x, rng: x * function(labels), [0.0])).program.straight


def test_an_entry_of_data_serves_as_a_number():
    def function(t):
        return int(t[1]) + math.floor(t[2]) + {t[3]: 4}[t[3]] + len(f"{t[0]:.1f} {t}") + t.clip(2460001)[0].item()

    assert result(function, FLOAT64) == function(DATES)


def test_a_table_that_is_first_kept_on_a_later_path_is_refused():
    kept = {}

    def step(x, rng):
        if rng.random() < 0.5 and not kept:
            kept["gaps"] = DATES - DATES[0]
        return x / 2 + kept.get("gaps", DATES)[3]

    with pytest.raises(fw.InputError, match=r"compute a table outside the step|two different steps"):
        fw.sample(fw.Chain(step, [0.0]), FLOAT32, steps=20)


def test_a_table_that_the_step_keeps_is_computed_once_by_numpy():
    kept = {}

    def function(t):
        if not kept:
            kept["gaps"] = t - t[0]
        return kept["gaps"][3]

    assert result(function, FLOAT32) == np.float32(DATES[3] - DATES[0])


@pytest.mark.parametrize("count", [1025, 1089, 5000])
@pytest.mark.slow
def test_a_long_running_sum_is_numpys(count):
    terms = np.random.default_rng(0).random((2, count))
    chain = fw.Chain(lambda x, rng: np.cumsum(x * 0 + terms, axis=1), terms, batched=False)
    found = fw.sample(chain, fw.Machine(format="float16", accumulator="float32"), steps=1).draws[0, 0]
    assert np.array_equal(found, np.cumsum(terms.astype(np.float16), axis=1))


def test_stochastic_rounding_is_drawn_afresh_and_overflows_count_in_each_step():
    chain = fw.Chain(lambda x, rng: x * 0 + (DATES / 7e6)[0], [0.0])
    draws = fw.sample(chain, fw.Machine(format="float32", rounding="stochastic"), steps=200, rng=0).draws
    assert len(np.unique(draws)) == 2

    data = np.array([300.0])
    chain = fw.Chain(lambda x, rng: x * 0 + 1 / (data * data), [0.0])
    assert fw.sample(chain, fw.Machine(format="float16"), steps=5, chains=3).overflows == 15


WEIGHTS = np.r_[np.ones(50_000), np.full(50_000, 1e-3)] / 50_050


@pytest.mark.slow
def test_a_running_sum_that_stagnates_is_harmful():
    """In float32 the rare share is 0 in place of 0.001."""

    def step(k, rng):
        totals = np.cumsum(WEIGHTS)
        return np.searchsorted(totals, rng.random() * totals[-1])

    options = {"quantities": {"rare": lambda x: x[..., 0] >= 50_000}, "tolerance": 0.02, "rng": 0}
    assert fw.bias(fw.Chain(step, 0, batched=False), FLOAT32, **options).verdict == "harmful"
