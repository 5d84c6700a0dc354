"""Exact mode, against distances that are known in closed form."""

import math
import statistics

import numpy as np
import pytest
from scipy.special import ndtri

from fixedwalk.audits.api import audit
from fixedwalk.audits.enumeration import ValueCounts
from fixedwalk.audits.laws.standard import UNIFORM
from fixedwalk.support.errors import InputError


def exact(function, law, bits):
    return audit(function, law, input_bits=bits, samples=1500)


@pytest.mark.parametrize(("bits", "distance"), [(4, 0.130094), (8, 0.0281627), (16, 0.00150134)])
def test_the_inverse_cdf_of_midpoints(bits, distance):
    result = exact(lambda k: ndtri((k + 0.5) / 2**bits), "normal", bits)
    assert result.prohorov.lower == result.prohorov.upper == pytest.approx(distance, rel=1e-5)
    assert (result.effective_bits, result.exact.distinct_values) == (bits, 2**bits)
    assert result.reach[0] == pytest.approx(statistics.NormalDist().inv_cdf(0.5 / 2**bits))
    assert "(proved)" in str(result)


def test_a_function_of_one_python_integer_gives_a_sampler_with_its_weights():
    result = exact(lambda k: (k.bit_count() - 2) * 1.0, "normal", 4)
    assert result.sampler.values.tolist() == [-2, -1, 0, 1, 2]
    assert (result.sampler.probabilities * 16).tolist() == [1, 4, 6, 4, 1]
    assert result.effective_bits == pytest.approx(-math.log2(70 / 256))


def test_machine_takes_the_sampler():
    from fixedwalk.runs.machine import Machine

    sampler = exact(lambda k: k / 256, "uniform", 8).sampler
    assert sampler.name in str(Machine(bits=16, uniform=sampler).uniform)


def test_one_impossible_input_is_found_though_no_sample_shows_it():
    result = exact(lambda k: ndtri(k / 2**20), "normal", 20)
    assert result.verdict == "flawed"
    assert "the first is input 0, -inf" in result.findings[0].message
    with pytest.raises(InputError, match="impossible"):
        _ = result.sampler


def test_batches_merge_to_the_same_law_and_too_many_values_give_an_enclosure():
    merged, enclosed = (ValueCounts(UNIFORM, 2**20, most) for most in (2**17, 2**15))
    for k in np.arange(2**20).reshape(16, -1):
        for law in (merged, enclosed):
            law.add((k * 40503 % 2**20 >> 4) / 2**16)

    values, counts = merged.table
    assert np.array_equal(values, np.arange(2**16) / 2**16) and set(counts) == {16}
    assert merged.prohorov().upper == pytest.approx(2**-17)
    assert enclosed.table is None and enclosed.effective_bits() == pytest.approx(16)
    limits = enclosed.prohorov()
    assert 2**-17 - 1e-6 < limits.lower <= 2**-17 <= limits.upper < 2**-17 + 1e-6


def test_one_input_that_gives_one_breaks_the_contract():
    result = exact(lambda k: k / (2**20 - 1), "uniform", 20)
    assert result.verdict == "flawed"
    assert "gives exactly 1, which is outside [0,1), in 1 of 1,048,576 inputs" in result.findings[0].message
    closed = audit(lambda k: k / (2**20 - 1), "uniform", interval="[0,1]", input_bits=20, samples=1500)
    assert closed.verdict == "coarse"
