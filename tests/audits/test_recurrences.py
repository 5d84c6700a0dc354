"""Linear recurrences with long lags, and the Mersenne Twister's.

Seeds are fixed. Each assertion that a sound source is clean would fail by chance at most once in 10⁴. A bit's
recurrence of order 20,000 or less fits 40,128 fair bits with a chance below 2^-127.
"""

import functools
import operator
import random

import numpy as np
import pytest
from scipy import special, stats

from fixedwalk.audits.api import audit
from fixedwalk.audits.linear import linear_bit
from fixedwalk.audits.recurrences import recurrences

SIGNS = {operator.xor: " xor ", operator.add: " + ", operator.sub: " − "}


def lagged(lags, combine, size=50_000, bits=32):
    """The definition, in Python's integers."""
    seeding = random.Random(1)
    x = [seeding.getrandbits(bits) for _ in range(max(lags))]
    for _ in range(size):
        x.append(functools.reduce(combine, [x[-lag] for lag in lags]) % 2**bits)
    return np.array(x[-size:], f"uint{bits}")


def messages(result):
    assert result.verdict == "flawed"
    return " | ".join(finding.message for finding in result.findings)


@pytest.mark.parametrize(
    ("lags", "combine", "bits"),
    [
        ((471, 9689), operator.xor, 32),
        ((471, 1586, 6988, 9689), operator.xor, 32),
        ((2098, 4423), operator.add, 32),
        ((7083, 19937), operator.xor, 64),
        ((157, 314, 471, 9689), operator.add, 64),
        ((1029, 2281), operator.sub, 32),
        ((11, 1201, 5000, 12_345, 17_001, 20_000), operator.xor, 32),
    ],
)
def test_a_recurrence_of_words_is_written_out(lags, combine, bits):
    result = audit(lagged(lags, combine, bits=bits))
    rule = SIGNS[combine].join(f"x[n−{lag}]" for lag in lags)
    assert result.verdict == "flawed" and f"x[n] = {rule}" in result.findings[0].message


def test_many_taps_are_counted():
    lags = [*random.Random(0).sample(range(1, 15_001), 39), 15_001]
    assert "by 40 taps" in messages(audit(lagged(lags, operator.xor)))


@pytest.mark.parametrize(
    ("lags", "combine", "law", "words"),
    [
        ((471, 1586, 6988, 9689), operator.xor, "uniform", "x[n−471] xor x[n−1586] xor x[n−6988] xor x[n−9689]"),
        ((471, 9689), operator.xor, "normal", "9689"),
        ((2098, 4423), operator.add, "uniform", "u[i−4423]"),
        ((9739, 19_937), operator.sub, "normal", "u[i−19937]"),
    ],
)
def test_recurrences_show_in_floats_that_dropped_the_low_bits(lags, combine, law, words):
    top = lagged(lags, combine, 70_000) >> 8
    values = top / 2**24 if law == "uniform" else special.ndtri((top + 0.5) / 2**24)
    assert words in messages(audit(values.astype(np.float32), law))


@pytest.mark.parametrize("law", [None, "uniform"])
def test_the_twisters_linearity_is_said_and_is_no_flaw(law):
    twister = random.Random(0)
    values = [twister.random() if law else twister.getrandbits(32) for _ in range(50_000)]
    result = audit(np.array(values, float if law else np.uint32), law)
    assert (result.verdict, result.passed, result.findings) == ("clean", True, ())
    # Matsumoto and Nishimura's polynomial has 135 terms.
    assert "last 19,937 values, by 134 taps" in result.remarks[0].message
    assert "Mersenne Twister" in " ".join(str(result).split())


@pytest.mark.parametrize("generator", [np.random.PCG64, np.random.Philox, np.random.SFC64])
def test_sound_generators_get_no_finding_and_no_remark(generator):
    result = audit(generator(0).random_raw(50_000))
    assert (result.verdict, result.remarks) == ("clean", ())


def test_the_p_values_of_sound_values_are_valid():
    """At a level of 10%, neither test has more alarms than that rate gives once in 10⁴."""
    rng = np.random.default_rng(0)
    of_bits = [linear_bit(rng.integers(2, size=200), 1, 0, 0).p_value for _ in range(300)]
    of_sums = [each.p_value for _ in range(40) for each in recurrences(rng.random(1500), "", 1000)]
    for p_values in (of_bits, of_sums):
        assert stats.binom.sf(np.sum(np.less(p_values, 0.1)) - 1, len(p_values), 0.1) > 1e-4
