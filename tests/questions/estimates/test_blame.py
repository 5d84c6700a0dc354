"""`blame` on chains whose fault is known by construction."""

import json
import shlex

import numpy as np
import pytest
import spoiled

import fixedwalk as fw

QUICK = {"rng": 0, "effort": 2e8}
SHORT = {**QUICK, "warmup": 20, "steps": 50, "effort": 5e7}
SINGLE = fw.Machine(format="float32")


def truncating(x, rng):
    moved = 0.99 * x + 0.14 * rng.standard_normal(x.shape)
    return moved


CASES = {
    "sum": (
        spoiled.logistic_mala(),
        fw.Machine(format="float32", rows={"log_density": "bfloat16"}),
        {"logaddexp": "200 terms make about"},
    ),
    "zero": (spoiled.wide_proposals(), fw.Machine(format="bfloat16"), {"uniform": "a uniform is 0 too often"}),
    "binomial": (
        spoiled.binomial(),
        SINGLE,
        {"successes * np.log(p)": "a difference cancels: two values near 2.02e+07"},
    ),
    "gammaln": (spoiled.overdispersed(), SINGLE, {"gammaln(counts + shape)": "a difference cancels"}),
    "date": (spoiled.transit(), SINGLE, {"y = x + scale": "a step is under one ulp", "state": "is about 2.46e+06"}),
    "overflow": (
        spoiled.large_squares(),
        fw.Machine(format="float16"),
        {"** 2": "an overflow: values pass 65504", "-square": "an overflow"},
    ),
    "constant": (
        spoiled.slow_decay(),
        fw.Machine(format="bfloat16"),
        {"0.9985 * x": "a constant is at fault: 0.9985 becomes 1"},
    ),
    "mode": (
        fw.Chain(truncating, [0.0]),
        fw.Machine(format="ap_fixed<16,7>", rows={"Y": "ap_fixed<32,7>"}),
        {"moved =": "rounding down errs the same way each time"},
    ),
    "sampler": (
        spoiled.wide_proposals(2.0),
        fw.Machine(format="float32", normal="shifted:0.3"),
        {"normal": "no width helps: shifted:0.3"},
    ),
    "ball": (fw.BallWalk(fw.cube(2)), fw.Machine(bits=12, rows={"Y": 2}), {"state": "grid step is 0.25"}),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_the_cause_is_named_and_the_mended_machine_is_enough(name):
    chain, machine, expected = CASES[name]
    found = fw.blame(chain, machine, **QUICK)
    assert (found.status, found.before.verdict, len(found.parts)) == ("mended", "harmful", len(expected))
    for place, words in expected.items():
        (cause,) = [cause for part, cause in found.causes.items() if place == part or place in (cause.text or "")]
        assert words in cause.reason
    assert fw.Machine(**found.settings).describe() == found.machine.describe()
    assert fw.bias(chain, found.machine, rng=1, effort=2e8).verdict == "enough"
    assert json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.slow
def test_a_sum_is_named_where_it_alone_biases_a_line_that_also_cancels():
    minutes, counts = np.arange(10.0), np.array([104, 77, 66, 47, 43, 28, 27, 17, 18, 11])

    def log_density(x):
        expected = x[0] * 0.5 ** (minutes / x[1])
        return np.sum(counts * np.log(expected) - expected)

    def step(x, rng):
        y = x + np.array([8.0, 0.25]) * rng.standard_normal(2)
        return np.where(np.log(rng.random()) < log_density(y) - log_density(x), y, x)

    found = fw.blame(fw.Chain(step, [100.0, 3.0], batched=False), fw.Machine(format="float16"), **QUICK)
    assert [cause.faults for cause in found.causes.values()] == [("sum", "cancellation")]
    assert found.advice[0].edit.startswith("sum this line in float32")
    assert "10 terms make about 1,3" in found.advice[0].reason


def test_a_narrow_accumulator_is_blamed_at_its_line():
    found = fw.blame(spoiled.logistic_mala(), fw.Machine(format="float32", accumulator="bfloat16"), **SHORT)
    assert found.parts == ("accumulator",)
    assert "logaddexp" in found.causes["accumulator"].text
    assert found.plot().axes


def test_a_machine_that_is_enough_comes_back_as_it_is():
    found = fw.blame(spoiled.wide_proposals(), SINGLE, **QUICK)
    assert (found.status, found.parts, found.machine) == ("enough", (), SINGLE)
    assert str(found).startswith("float32 is enough, so nothing is to blame (for a run of 100,000 steps)")


def test_where_no_width_helps_it_says_so():
    chain = fw.Chain(lambda x, rng: 0.5 * ((x + 1e27) - 1e27) + rng.standard_normal(x.shape), [0.0])
    found = fw.blame(chain, SINGLE, warmup=2, steps=20, chains=256, rng=0)
    assert (found.status, found.machine) == ("unmended", None)
    assert found.reason.startswith("no width helps")


def test_the_printed_options_make_a_machine_that_is_enough(cli, tmp_path):
    model = tmp_path / "my model.py"
    model.write_text(
        "import fixedwalk as fw\n"
        "def step(x, rng):\n"
        "    return 0.5 * ((x + 4096) - 4096) + rng.standard_normal(x.shape)\n"
        "chain = fw.Chain(step, [0.0])\n"
    )
    common = ("--chain", f"{model}:chain", "--effort", "1e8")
    outcome = cli("blame", *common, "--format", "float16")
    assert outcome.status == 0
    assert "my model.py:3  return 0.5 * ((x + 4096) - 4096)" in outcome.out
    (options,) = [line.removeprefix("or") for line in outcome.out.splitlines() if line.startswith("or ")]
    assert cli("bias", *common, *shlex.split(options)).status == 0


def test_a_step_that_branches_is_blamed_too():
    def step(x, rng):
        y = x + 2 * rng.standard_normal()
        ratio = (2e4 - 0.5 * y * y) - (2e4 - 0.5 * x * x)
        if rng.random() < np.exp(min(ratio, 0.0)):
            return y
        return x

    found = fw.blame(fw.Chain(step, 0.0, batched=False), fw.Machine(format="float16"), **QUICK)
    assert [cause.text[:7] for cause in found.causes.values()] == ["ratio ="]


@pytest.mark.slow
def test_lines_that_feed_one_cancellation_are_one_cause_and_a_change_of_sign_is_none():
    def log_density(x):
        square = 0.5 * x[:, 0] ** 2
        energy = square + 6000
        negated = -energy
        return negated * 1.01

    found = fw.blame(spoiled.metropolis(log_density, [0.0], 2.0), fw.Machine(format="float16"), **QUICK)
    (cause,) = found.advice
    assert (cause.edit, cause.reason.count("under one ulp")) == ("compute these lines in float32", 1)
    assert sorted(cause.text[:6] for cause in found.causes.values()) == ["energy", "return"]
    assert len(found.machine.rows) == 3
    assert fw.bias(spoiled.metropolis(log_density, [0.0], 2.0), found.machine, **QUICK).verdict == "enough"


@pytest.mark.slow
def test_the_sizes_in_a_reason_are_those_of_the_ideal_chain():
    """The state's grid puts the machine 1,000 spreads away, whence the chain would take a long stride back."""
    chain = fw.Chain(lambda x, rng: x - 0.5 * (x - 1000.01) + 1e-5 * rng.standard_normal(x.shape), [1000.01])
    found = fw.blame(chain, fw.Machine(format="float64", rows={"Y": "float16"}), **SHORT)
    where, move = found.causes["state"].reason.split(", and it moves by about ")
    assert where.endswith("x[0] is about 1e+03, where the grid step is 0.5")
    # A move is normal, with a variance of (1 + 1/3)·1e-10.
    assert float(move) == pytest.approx(0.6745 * (4 / 3) ** 0.5 * 1e-5, rel=0.1)


def cancelling(offset):
    return fw.Chain(lambda x, rng: 0.5 * ((x + offset) - offset) + rng.standard_normal(x.shape), [0.0])


def test_a_live_generator_is_at_fault_only_if_it_does_harm():
    source = np.random.default_rng(0)
    sound = fw.blame(cancelling(0.0), fw.Machine(format="float32", normal=source), chains=64, rng=0)
    assert (sound.before.verdict, sound.causes["normal"].faults) == ("undecided", ("undecided",))
    assert "not shown to be harmful" in sound.notes[0]
    wide = fw.Machine(format="float32", normal=lambda n: 2 * source.standard_normal(n))
    assert fw.blame(cancelling(0.0), wide, chains=64, rng=0).causes["normal"].faults == ("sampler",)


def test_a_width_whose_first_pairs_exceed_the_effort_is_not_tried():
    """This cancels 60 bits, so only widths whose ideal side needs gmpy2 could help."""
    found = fw.blame(cancelling(1e18), SINGLE, warmup=2, steps=100, effort=1e7, rng=0)
    assert found.status == "unmended"
    assert found.reason.startswith("no width that was tried is shown to help: with every part widened to float64")
    assert found.reason.endswith("too slow to try within the effort")


@pytest.mark.parametrize("tolerance", [0.003, 0.005])
def test_an_undecided_width_gets_more_effort_before_a_wider_one_is_tried(tolerance):
    """The effort falls short in the search at the first tolerance, and only in the confirmation at the second."""
    found = fw.blame(cancelling(4096.0), fw.Machine(format="float16"), tolerance=tolerance, effort=1e6, rng=0)
    assert [str(format) for format in found.machine.rows.values()] == ["float32"]
    assert "4 times the effort" in found.notes[0]


def test_an_entry_of_a_matrix_state_keeps_its_name():
    chain = fw.Chain(lambda x, rng: 0.5 * x + rng.standard_normal(x.shape), np.zeros((1, 2)))
    found = fw.blame(chain, fw.Machine(format="float32", rows={"Y": 0}), chains=64, rng=0)
    assert "x[0," in found.causes["state"].reason
