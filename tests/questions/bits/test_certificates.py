"""`required_bits` never calls a machine enough that spoils a user's chain."""

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.questions.bits.search import NoWidthError, PathStudy
from fixedwalk.questions.bits.widths import confirm, measure
from fixedwalk.questions.kinds.base import Horizon
from fixedwalk.questions.runs import kind_of

FLOAT = fw.Machine(format="float32")
STEPS = 20


def ask(chain, machine=FLOAT, **options):
    return fw.required_bits(chain, machine, **{"steps": STEPS, "epsilon": 0.05, "effort": 1e7, "rng": 0, **options})


def study(chain, steps, epsilon=0.05, effort=3e7, family=FLOAT.with_width):
    return PathStudy(kind_of(chain).over(Horizon(steps=steps, work=effort)), family, steps, epsilon, 0.95, effort, 0)


def enough(found):
    return [name for name, x in found.formats.items() if x.verdict == "enough"]


def linear(mean, sd, pull=0.1):
    def step(x, rng):
        return x - pull * (x - mean) + (2 * pull) ** 0.5 * sd * rng.standard_normal(x.shape)

    return step


def metropolis(mean, sd, pull):
    def step(x, rng):
        y = x + 3 * pull**0.5 * sd * rng.standard_normal(x.shape)
        old, new = (x - mean) / sd, (y - mean) / sd
        accept = rng.random(len(x)) < np.exp(np.minimum(0.5 * (old * old - new * new).sum(axis=1), 0))
        return np.where(accept[:, None], y, x)

    return step


def langevin(mean, sd, **options):
    mean = np.atleast_1d(mean)
    return fw.Chain(linear(mean, np.atleast_1d(sd)), mean, **options)


def spoils(make, mean, sd, pull, format, chains=4000):
    """Tell by brute force whether a format freezes a coordinate, or gets its mean or its spread wrong.

    The right law comes from plain NumPy on the standardised chain. The limits of 0.2 leave ε and over six standard
    errors, so a false alarm has probability below 1e-8.
    """
    right, rng = np.zeros((chains, len(mean))), np.random.default_rng(0)
    for _ in range(STEPS):
        right = make(0.0, 1.0, pull)(right, rng)
    draws = fw.sample(
        fw.Chain(make(mean, sd, pull), mean), fw.Machine(format=format), steps=STEPS, chains=chains, rng=1
    ).draws
    with np.errstate(all="ignore"):
        found = ((draws[:, -1].astype(float) - mean) / sd - right.mean(axis=0)) / right.std(axis=0)
        moves = (draws != draws[:, :1]).any(axis=(0, 1))
        return not (moves & (abs(found.mean(axis=0)) < 0.2) & (abs(found.std(axis=0) - 1) < 0.2)).all()


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 80))])
def test_no_format_called_enough_spoils_a_random_chain_and_units_change_no_answer(seed):
    rng = np.random.default_rng(seed)
    make, n, pull = (linear, metropolis)[seed % 2], rng.integers(1, 4), rng.uniform(0.02, 0.5)
    sd = 10 ** rng.uniform(-6, 6, n)
    mean = sd * rng.choice([-1, 1], n) * 10 ** rng.uniform(-1, rng.uniform(0, 6), n)
    found = ask(fw.Chain(make(mean, sd, pull), mean))
    assert "float64" in enough(found)
    for format in (*enough(found), found.machine["format"]):
        assert not spoils(make, mean, sd, pull, format)

    scale = 2.0 ** rng.integers(-20, 21)
    rescaled = ask(fw.Chain(make(scale * mean, scale * sd, pull), scale * mean), brief=True)
    assert (rescaled.measured, rescaled.evidence, rescaled.too_few) == (found.measured, found.evidence, found.too_few)


def test_no_narrow_format_is_enough_for_a_narrow_law():
    assert enough(ask(langevin(1.0, 0.003))) == ["float32", "float64"]
    for format in ("float8_e5m2", "float8_e4m3fn", "bfloat16"):
        assert spoils(linear, np.array([1.0]), np.array([0.003]), 0.1, format)


@pytest.mark.parametrize("lam", [None, 1e9])
def test_a_machine_with_a_stuck_coordinate_is_never_enough(lam):
    chain = langevin([2460000.5, 0.0], [0.001, 1.0], lam=lam)
    found = ask(chain)
    assert enough(found) == ["float64"]
    assert found.formats["float32"].verdict == "harmful"
    assert "x[0] never moves" in found.formats["float32"].reason
    draws = fw.sample(chain, FLOAT.with_width(found.measured), steps=STEPS, chains=500, rng=0).draws
    assert len(np.unique(draws[..., 0])) > 1


def test_a_frozen_machine_is_not_enough_for_a_chain_that_seldom_moves():
    def step(x, rng):
        return np.where(rng.integers(800, size=x.shape) == 0, x + 2.0**-20, x)

    assert ask(fw.Chain(step, [1.0], lam=1), brief=True).measured >= 21


def test_the_error_of_rounding_the_start_counts():
    moving = fw.Chain(lambda x, rng: x + 32 * rng.integers(-1, 2, size=x.shape), [1000.3], lam=1)
    assert "float16" not in enough(ask(moving))
    assert enough(ask(fw.Chain(lambda x, rng: x + 1e-4 * rng.standard_normal(x.shape), [1000.3]))) == ["float64"]


def test_a_start_that_narrow_formats_round_to_zero_gets_an_answer():
    chain = fw.unadjusted_langevin(lambda x: 1 / x - x, [1e-4], step_size=1e-10)
    found = ask(chain, steps=5, epsilon=0.1)
    assert found.too_few < found.measured < 24


def undefined_gradient(x):
    return (x - x) / (x - x)


def negative_root(x, rng):
    return np.sqrt(4 + rng.standard_normal(x.shape) * x)


def late_root(s, rng):
    return np.hstack([np.sqrt(150 - s[:, 1:]) * rng.random((len(s), 1)), s[:, 1:] + 1])


def idle(x, rng):
    return x + 0.0


@pytest.mark.parametrize(
    ("chain", "words", "line"),
    [
        (
            fw.mala(lambda x: -0.5 * (x * x).sum(axis=1), undefined_gradient, [1.0], step_size=0.1),
            "is stuck",
            f"{undefined_gradient.__code__.co_firstlineno + 1} gives NaN",
        ),
        (fw.Chain(negative_root, [2.0]), "is not finite", f"{negative_root.__code__.co_firstlineno + 1} gives NaN"),
        (fw.Chain(late_root, [0, 0]), "after step 152", f"{late_root.__code__.co_firstlineno + 1} gives NaN"),
        (fw.Chain(idle, [2.0], lam=1), "is stuck", f"{idle.__code__.co_firstlineno} returns the state"),
    ],
)
@pytest.mark.parametrize("machine", [fw.Machine(), FLOAT], ids=["fixed", "floating"])
def test_a_broken_ideal_chain_gets_no_width_and_its_line_is_named(chain, words, line, machine):
    found = ask(chain, machine, steps=160)
    assert (found.measured, found.too_few, found.integer_bits) == (None, None, None)
    assert words in found.measured_cause
    assert f"test_certificates.py:{line}" in found.measured_cause
    assert machine.format is None or not enough(found)


@pytest.mark.parametrize("effort", [1e8, pytest.param(1e9, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_failures_that_fall_slowly_are_extrapolated_slowly(effort):
    """Here they fall by 0.75 bit for each bit of width, and at least 54 bits are needed."""
    chain = fw.Chain(lambda x, rng: 0.5 * x + np.exp(1.5 * rng.standard_normal(x.shape)), [1.0], lam=1)
    # A long ideal run meets values for which the default integer bits have too little headroom.
    found = measure(study(chain, 10**9, 0.01, effort, family=fw.Machine(format="Q20.16").with_width))
    assert found.bits >= 54
    assert found.evidence["fall_per_bit"] < 0.8


@pytest.mark.parametrize(
    ("rarity", "words"), [(500, "no fall"), (5000, "pairs still fail"), (10**8, "row rare in Q16.1 cannot be")]
)
@pytest.mark.slow
def test_failures_that_no_width_removes_give_no_width_however_rare(rarity, words):
    def step(x, rng):
        with fw.rows("rare"):
            seldom = np.where(rng.integers(rarity, size=x.shape) == 0, 0.3, 0.0)
        return 0.5 * x + rng.standard_normal(x.shape) + seldom

    chain = fw.Chain(step, [0.0])
    found = measure(study(chain, 10**9, family=fw.Machine(rows={"rare": "Q16.1"}).with_width))
    assert found.bits is None
    assert words in found.cause
    assert measure(study(chain, 10**9, family=fw.Machine(rows={"rare": "float64"}).with_width)).extrapolated


def counting(s, rng):
    x, t = s[:, :1], s[:, 1:]
    h = 0.1 + 1 / (t + 10)
    return np.hstack([x - h * x + np.sqrt(2 * h) * rng.standard_normal(x.shape), t + 1])


@pytest.mark.parametrize("machine", [fw.Machine(), FLOAT], ids=["fixed", "floating"])
def test_a_state_that_still_grows_gets_no_width_and_no_integer_bits(machine):
    found = ask(fw.Chain(counting, [0.0, 0.0]), machine, steps=10**6, brief=True)
    assert (found.measured, found.integer_bits) == (None, None)
    assert "range of x[1] is still growing" in found.measured_cause


def test_a_growing_state_that_was_seen_to_the_end_gets_integer_bits_that_hold_it():
    chain = fw.Chain(lambda x, rng: 1.03 * x + rng.random(x.shape), [1.0])
    bits, _ = study(chain, 600).kind.integer_bits(fw.Machine())
    machine = fw.Machine(format=fw.FixedFormat(bits["Y"], 16))
    assert fw.sample(chain, machine, steps=600, chains=8, rng=0).overflows == 0
    assert fw.sample(chain, steps=600, chains=8, rng=0).overflows > 0


@pytest.mark.slow
def test_a_spread_that_still_shrinks_gets_no_width():
    def cooling(s, rng):
        return np.hstack([s[:, 1:] * rng.standard_normal((len(s), 1)), 0.95 * s[:, 1:]])

    assert "still shrinking" in measure(study(fw.Chain(cooling, [0.0, 1.0]), 10**6, family=FLOAT.with_width)).cause


@pytest.mark.parametrize("format", ["Q5.16", "e3m16"])
def test_a_range_without_headroom_is_not_trusted_for_a_long_run(format):
    found = measure(study(langevin(0.0, 1.0), 10**9, family=fw.Machine(format=format).with_width))
    assert found.bits is None
    assert "overflow is not ruled out" in found.cause


@pytest.mark.parametrize("extrapolated", [False, True])
def test_a_named_format_is_confirmed_by_a_run_of_its_own(extrapolated):
    def run(machine):
        question = study(langevin(1.0, 0.003), 10**6 if extrapolated else STEPS, family=lambda _: machine)
        confirm(question, machine.width, extrapolated)

    run(fw.Machine(format="float64"))
    with pytest.raises(NoWidthError, match="pairs still fail"):
        run(fw.Machine(format="float16"))


def test_a_format_with_enough_bits_but_no_infinity_is_not_taken_on_trust():
    """Two bits follow this chain. But it compares with an overflow, which float8_e4m3fn makes NaN."""

    def step(x, rng):
        flip = rng.integers(2, size=x.shape)
        return np.where(1 / (x - x) > 0, 1.0 + flip, 1.0 + flip) + np.where(1 / (x - x) > 0, 0, 2.0**-3)

    found = ask(fw.Chain(step, [1.0]), steps=4, effort=1e6)
    assert found.measured <= 3
    assert "float8_e5m2" in enough(found) and "float8_e4m3fn" not in enough(found)
