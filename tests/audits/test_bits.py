"""Every bit of an integer, the ends of the uniform law, and the order of the findings.

Seeds are fixed. Each assertion that a sound source is clean would fail by chance at most once in 10⁴.
"""

import itertools
import random
import runpy

import numpy as np
import pytest
from audits import zoo
from scipy.special import ndtri

from fixedwalk.audits.api import audit
from fixedwalk.audits.linear import characteristic_polynomial
from fixedwalk.support.errors import InputError

U = np.uint64


def words(size=4000, seed=0):
    return np.random.default_rng(seed).integers(2**64, size=size, dtype=U)


def with_bit(x, place, bits):
    return x & ~U(1 << place) | np.asarray(bits).astype(U) << U(place)


def first(result):
    assert result.verdict == "flawed"
    return result.findings[0].message


def shift_register(size, short, long):
    bits = np.random.default_rng(1).integers(2, size=long).tolist()
    while len(bits) < size:
        bits.append(bits[-short] ^ bits[-long])
    return bits


def test_linear_complexity_is_the_least_order_that_brute_force_finds():
    def fits(bits, taps):
        order = len(taps)
        return all(bits[i] == np.dot(taps, bits[i - order : i]) % 2 for i in range(order, len(bits)))

    for sequence in range(2**7):
        bits = [sequence >> place & 1 for place in range(7)][::-1]
        orders = (n for n in range(8) if any(fits(bits, taps) for taps in itertools.product((0, 1), repeat=n)))
        assert characteristic_polynomial(sequence, 7).bit_length() - 1 == next(orders)


@pytest.mark.parametrize("place", [0, 7, 10, 31, 45, 63])
def test_a_stuck_bit_is_named(place):
    value = place % 2
    assert first(audit(with_bit(words(1000), place, value))).startswith(f"bit {place} is always {value}")


@pytest.mark.parametrize("place", [0, 9, 33, 60])
def test_a_biased_bit_is_named(place):
    result = audit(with_bit(words(20_000), place, np.random.default_rng(1).random(20_000) < 0.53))
    assert first(result).startswith(f"bit {place} is 1 in")
    assert result.findings[0].size == pytest.approx(0.53, abs=0.015)


@pytest.mark.parametrize("place", [0, 20])
def test_an_alternating_bit_is_named(place):
    assert first(audit(with_bit(words(), place, np.arange(4000) % 2))) == f"bit {place} alternates between 0 and 1"
    sticky = np.cumsum(np.random.default_rng(1).random(4000) < 0.42) % 2
    assert first(audit(with_bit(words(), place, sticky))).startswith(
        f"bit {place} differs from that of the value before"
    )


@pytest.mark.parametrize(("place", "short", "long"), [(0, 1, 127), (37, 273, 607), (5, 7, 1023)])
def test_a_linear_bit_is_named_with_its_order(place, short, long):
    result = audit(with_bit(words(), place, shift_register(4000, short, long)))
    linear = f"bit {place} is linear over GF(2): it follows from its own last {long:,} values"
    assert first(result) == f"{linear}, by taps at lags {short}, {long}"


def test_a_bit_that_copies_another_is_named():
    x = words()
    assert first(audit(with_bit(x, 3, x >> U(35) & U(1)))) == "the exclusive or of bits 3, 35 is always the same"


def test_a_fault_in_a_bit_late_in_the_stream_is_found():
    x = words(60_000)
    x[-3000:] = with_bit(x[-3000:], 2, shift_register(3000, 1, 127))
    assert first(audit(x)).startswith("bit 2 is linear")


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda x: x.view(np.int64), {}),
        (lambda x: x.astype(">u8").tobytes(), {"dtype": ">uint64"}),
        (lambda x: x.tolist(), {}),
        (lambda x: zoo.printed(x, "{}"), {}),
        (lambda x: zoo.printed(x.view(np.int64), "{}"), {}),
        (lambda x: x, {"law": "randint(0, 2**64)"}),
        (lambda x: (x % U(10**12)).astype(np.int64) + 1000, {"law": "randint(1000, 1000000001000)"}),
    ],
)
def test_the_lowest_bit_is_seen_however_the_integers_come(convert, options):
    assert audit(convert(words(1500)), **options).verdict == "clean"
    assert first(audit(convert(words(1500) & ~U(1)), **options)) == "bit 0 is always 0, so no value is odd"


def test_digits_that_a_spreadsheet_dropped_are_no_stuck_bits():
    assert audit(zoo.printed(words().astype(float), "{:.14E}")).verdict != "flawed"


def test_a_stuck_bit_behind_floats_is_named():
    x = (with_bit(words(), 50, 1) >> U(40)) / 2.0**24
    assert first(audit(x.astype(np.float32), "uniform")).endswith(
        "24-bit integers behind the values: bit 10 is always 1"
    )


def test_the_mersenne_twister_is_clean():
    twister = random.Random(0)
    assert audit(np.random.MT19937(0).random_raw(100_000).astype(np.uint32)).verdict == "clean"
    assert audit([twister.getrandbits(64) for _ in range(50_000)]).verdict == "clean"
    assert audit(twister.random, "uniform", samples=50_000).verdict == "clean"


def test_the_marks_of_sound_arithmetic_in_the_last_bits_of_floats_are_no_flaw():
    sums = np.random.default_rng(0).random((4, 50_000)).sum(axis=0) % 1
    assert audit(sums, "uniform").verdict != "flawed"


SUPER_DUPER = zoo.stepped(zoo.super_duper, 2, 32)
XORSHIFT64, XORSHIFT128 = zoo.stepped(zoo.xorshift64, 1, 64), zoo.stepped(zoo.xorshift128, 4, 32)


@pytest.mark.parametrize(
    ("law", "generator", "test"),
    [
        ("uniform", SUPER_DUPER, "linear-bit"),
        ("uniform", zoo.after(SUPER_DUPER, lambda x, rng: x * 2.328306437080797e-10), "linear-bit"),
        ("uniform", XORSHIFT64, "linear-bit"),
        ("uniform", zoo.top_bits(XORSHIFT64, 53, float), "linear-bit"),
        ("uniform", zoo.after(XORSHIFT64, lambda x, rng: x / 2.0**64), "linear-bit"),
        ("uniform", zoo.top_bits(XORSHIFT128, 24, np.float32), "linear-bit"),
        ("expon", zoo.after(XORSHIFT64, lambda x, rng: -np.log(x / 2.0**64)), "linear-bit"),
        ("uniform", zoo.multiplicative_lagged, "stuck-bit"),
        ("uniform", zoo.top_bits(zoo.two_lanes, 24, np.float32), "planes"),
        ("uniform", zoo.as_type(zoo.mwc1616, np.float32), "planes"),
    ],
)
def test_generators_with_linear_structure_are_found(law, generator, test):
    result = audit(generator(3000, np.random.default_rng(0)), law)
    assert test in {finding.test for finding in result.findings}


@pytest.mark.parametrize(
    ("generator", "order"),
    [
        (zoo.stepped(zoo.xorshift128_plus, 2, 64), 128),
        (zoo.stepped(zoo.xoshiro256("+"), 4, 64), 256),
        (zoo.stepped(zoo.xoshiro256("++"), 4, 64), None),
        (zoo.stepped(zoo.xoshiro256("**"), 4, 64), None),
        (zoo.stepped(zoo.well512, 16, 32), 512),
    ],
)
def test_generators_that_are_linear_by_design_pass_as_floats_and_are_put_in_context_as_integers(generator, order):
    x = generator(3000, np.random.default_rng(0))
    floats = (x >> U(11)) / 2.0**53 if x.dtype == U else (x >> 8).astype(np.float32) / 2**24
    assert audit(floats, "uniform").verdict == "clean"

    result = audit(x)
    assert [(finding.test, finding.size) for finding in result.findings] == ([("linear-bit", order)] if order else [])
    assert ("by design" in " ".join(str(result).split())) == bool(order)


def test_a_short_recurrence_gets_no_excuse():
    assert "by design" not in " ".join(str(audit(XORSHIFT64(3000, np.random.default_rng(0)))).split())


@pytest.mark.parametrize(("low", "high"), [(1, 10**11), (-(10**9) - 1, 10**9), (1, 2**32 + 1), (-3, 2**40)])
def test_the_bits_named_are_the_values_own_wherever_the_range_starts(low, high):
    x, law = np.random.default_rng(0).integers(low, high, 3000), f"randint({low}, {high})"
    assert audit(x, law).verdict == "clean"
    assert first(audit(x[x % 2 == 0], law)) == "bit 0 is always 0, so no value is odd"
    assert first(audit(x[x & 32 > 0], law)) == "bit 5 is always 1"


@pytest.mark.parametrize(("law", "method", "parameter"), [("geom", "geometric", 1e-12), ("poisson", "poisson", 1e9)])
def test_large_counts_that_are_never_odd_are_flawed(law, method, parameter):
    x, law = getattr(np.random.default_rng(0), method)(parameter, 2000), f"{law}({parameter})"
    assert audit(x, law).verdict == "clean"
    assert first(audit(x // 2 * 2, law)) == "bit 0 is always 0, so no value is odd"


@pytest.mark.parametrize(
    ("end", "interval", "advice"),
    [(1.0, None, "[0,1]"), (0.0, "(0,1]", "[0,1]"), (1.0, "(0, 1)", "(0,1]"), (-0.0, "(0,1)", "[0,1)")],
)
def test_one_value_at_an_excluded_end_is_a_finding(end, interval, advice):
    # So many values reach the ends of a float16 by chance.
    u = (np.random.default_rng(0).integers(1, 2**11, size=2000) / 2**11).astype(np.float16)
    u[1234] = end
    message = first(audit(u, "uniform", interval=interval))
    assert "in 1 of 2,000 values; the first is value 1,235" in message and message.endswith(f'interval="{advice}"')
    assert audit(u, "uniform", interval=advice).verdict == "clean"


@pytest.mark.parametrize("ones", [1, 30])
def test_a_one_comes_before_the_heavy_tail_that_it_makes(ones):
    u = np.random.default_rng(0).random(5000)
    u[np.random.default_rng(1).choice(u.size, ones, replace=False)] = 1
    findings = audit(u, "uniform").findings
    assert findings[0].test == "ends" and len(findings) > 1


def test_a_one_that_printing_made_is_no_finding():
    u = np.random.default_rng(0).random(2000)
    assert b"1.00" in zoo.printed(u, "{:.2f}")
    assert audit(zoo.printed(u, "{:.2f}"), "uniform").verdict == "clean"
    for form in ("{!s}", "{:.9g}"):
        result = audit(zoo.printed(np.append(u, 1).astype(np.float32), form), "uniform")
        assert "ends" in {finding.test for finding in result.findings}


def test_the_ends_of_other_laws_may_come_unless_an_interval_says_not():
    x = np.random.default_rng(0).gamma(0.01, size=20_000)
    assert "gives exactly 0, which is outside (0,inf)" in first(audit(x, "gamma(0.01)", interval="(0,inf)"))


@pytest.mark.parametrize(
    ("values", "law", "interval", "words"),
    [
        (words() / 2.0**64, "uniform", "[0,2)", 'such as "[0,1)"'),
        (words() / 2.0**64, "uniform", "open", 'such as "[0,1)"'),
        (words() / 2.0**64, "uniform", (0, 1), 'such as "[0,1)"'),
        (words(), "uniform", "[0,1)", "not for integers"),
        (words() % 6, "randint(0, 6)", "[0,5)", "for continuous laws"),
    ],
)
def test_an_interval_that_does_not_fit_is_refused(values, law, interval, words):
    with pytest.raises(InputError) as refusal:
        audit(values, law, interval=interval)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("generator", "test"),
    [
        (zoo.after(zoo.normal, lambda x, rng: x + 0.3), "mean"),
        (zoo.after(zoo.normal, lambda x, rng: x * 1.3), "variance"),
        (lambda n, rng: (x := rng.standard_normal(2 * n))[abs(x) < 2][:n], "reach"),
        (zoo.after(zoo.grid(6, 0.5), lambda u, rng: ndtri(u)), "ties"),
        (zoo.moving_average(0.5, 1), "correlation"),
        (zoo.FAULTY["Box-Muller on RANDU"][1], "planes"),
        (zoo.FAULTY["two workers on one seed"][1], "repeats"),
    ],
)
def test_the_cause_comes_before_its_echoes(generator, test):
    findings = audit(generator(20_000, np.random.default_rng(0))).findings
    assert findings[0].test == test and len(findings) > 1


def test_no_more_bits_are_printed_than_were_confirmed():
    rng = np.random.default_rng(0)
    coarse, clean = audit(zoo.box_muller(zoo.grid(28, 0.5))(200_000, rng)), audit(rng.standard_normal(5000))
    assert (coarse.verdict, clean.verdict) == ("coarse", "clean")
    for result in (coarse, clean):
        assert result.confirmed_bits < 31 and f"at least {int(result.confirmed_bits)} (" in str(result)
        assert "55.1" not in str(result)
    assert "effective bits      8.0 (" in str(audit(words().astype(np.uint8)))


@pytest.mark.parametrize(
    ("name", "law", "size", "words"),
    [
        ("arrayfire_2972", "normal", 10**4, "the stream repeats itself after 512 values"),
        ("godot_43184", "uniform", 10**3, "the stretch below 0.3"),
        ("gpuarrays_257", "uniform", 10**3, "bits 0 to 10 are always 0, so no value is odd"),
        ("stablerngs_9", "uniform", 10**5, "factors 5, -3 is"),
        pytest.param("r_kinderman_ramage", "normal", 10**7, "0.479", marks=pytest.mark.slow),
        pytest.param("stl_1074", "uniform", 10**8, "gives exactly 1, which is outside [0,1)", marks=pytest.mark.slow),
    ],
)
def test_faults_from_bug_reports_are_found_with_the_cause_first(corpus, name, law, size, words):
    draw = runpy.run_path(str(corpus / "generators" / f"{name}.py"))["draw"]
    for seed in range(3 if size < 10**4 else 1):
        assert words in first(audit(draw(size, seed), law))
