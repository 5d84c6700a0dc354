"""`bias`, and what stands on it."""

import json
import pickle

import numpy as np
import pytest
import spoiled

import fixedwalk as fw

QUICK = {"rng": 0, "effort": 1e8}
HALF, SINGLE, BRAIN = (fw.Machine(format=name) for name in ("float16", "float32", "bfloat16"))


def autoregression(x, rng):
    return 0.5 * x + rng.standard_normal(x.shape)


def test_a_shifted_sampler_gives_the_bias_of_the_closed_form():
    """The mean moves by 0.1/(1 − 0.5), and the standard deviation is 1/√0.75."""
    chain = fw.Chain(autoregression, [0.0], names=["mu"])
    found = fw.bias(chain, fw.Machine(format="float32", normal="shifted:0.1"), **QUICK)
    mean = found.quantities["mu"]
    assert mean.difference_lower < 0.2 < mean.difference_upper < 0.21
    assert mean.bias == pytest.approx(0.2 * 0.75**0.5, rel=0.03)
    assert mean.hidden_draws == pytest.approx(1 / 0.03, rel=0.1)
    assert found.ideal_efficiency == pytest.approx(1 / 3, rel=0.2)
    assert str(found).startswith("float32 with the normal sampler shifted:0.1 is harmful: the mean of mu is too high")


def test_a_scaled_sampler_is_reported_as_a_spread():
    found = fw.bias(fw.Chain(autoregression, [0.0, 0.0]), fw.Machine(format="float32", normal="scaled:1.31"), **QUICK)
    assert found.reason in [f"the spread of x[{k}] is 31% too large" for k in range(2)]
    assert found.laws["machine"].std() / found.laws["ideal"].std() == pytest.approx(1.31, rel=0.01)


@pytest.mark.parametrize("power", [-500, 500])
def test_units_change_nothing(power):
    def judged(unit):
        chain = fw.Chain(lambda x, rng: 0.5 * x + unit * rng.standard_normal(x.shape), [0.0])
        return fw.bias(chain, fw.Machine(format="e11m3"), warmup=10, steps=30, chains=16, rng=0)

    usual, extreme = judged(1.0), judged(2.0**power)
    assert [x.bias for x in extreme.quantities.values()] == pytest.approx([x.bias for x in usual.quantities.values()])


def test_an_unbiased_machine_that_mixes_slowly_is_harmful():
    """In bfloat16 the threshold is 0.0625, and ideally it is 0.25: the law is the same, and renewal rarer."""

    def lazy(x, rng):
        chance = (np.ones_like(x) * 0 * x + 64.1875) - 64 + 0.0625
        return np.where(rng.random(x.shape) < chance, rng.standard_normal(x.shape), x)

    found = fw.bias(fw.Chain(lazy, [0.0]), BRAIN, warmup=200, **QUICK)
    assert found.verdict == "harmful"
    assert "times as many steps" in found.reason
    assert (found.acceptance, found.ideal_acceptance) == pytest.approx((0.0625, 0.25), rel=0.1)
    assert found.quantities["x[0]"].variance_ratio == pytest.approx(31 / 7, rel=0.25)


@pytest.mark.parametrize(
    ("chain", "machine", "words"),
    [
        (fw.Chain(lambda x, rng: 0.5 * x + 3e4 * rng.standard_normal(x.shape), [0.0]), HALF, "infinite or NaN"),
        (spoiled.transit(), SINGLE, "the chain is frozen"),
        (fw.BallWalk(fw.cube(2), radius=1e-4), fw.Machine(bits=8), "the chain is frozen"),
        (
            fw.Chain(lambda x, rng: x + [1e-3, 1] * rng.standard_normal(x.shape), [1e6, 0], names=["date", "rest"]),
            SINGLE,
            "date never moves",
        ),
        (fw.Chain(autoregression, [0.0]), fw.Machine(format="Q2.12", overflow="raise"), "overflow"),
    ],
)
@pytest.mark.slow
def test_a_run_that_fails_outright_is_harmful(chain, machine, words):
    found = fw.bias(chain, machine, **QUICK)
    assert found.verdict == "harmful"
    assert words in found.reason
    assert json.dumps(found.to_dict(), allow_nan=False)
    assert found.plot().axes


@pytest.mark.parametrize(
    ("step", "words"),
    [(lambda x, rng: np.log(x + rng.standard_normal(x.shape)), "not finite"), (lambda x, rng: x * 1, "stuck")],
)
def test_a_broken_ideal_chain_is_never_enough(step, words):
    found = fw.bias(fw.Chain(step, [1.0]), SINGLE, **QUICK)
    assert (found.verdict, found.pairs) == ("undecided", 0)
    assert words in str(found)


def test_a_fault_that_float64_shares_is_not_hidden():
    def step(x, rng):
        return 0.5 * ((x + 1e20) - 1e20) + rng.standard_normal(x.shape)

    found = fw.bias(fw.Chain(step, [0.0]), SINGLE, **QUICK)
    assert (found.verdict, found.reference) == ("harmful", "double-word")
    assert found.reason == "the spread of x[0] is 13% too small"


def test_a_spread_that_float64_cannot_show_is_never_enough():
    chain = fw.Chain(lambda x, rng: 1e18 + rng.standard_normal(x.shape), [1e18])
    found = fw.bias(chain, fw.Machine(format="e11m79"), chains=32, rng=0)
    assert found.verdict == "undecided"
    assert "subtract its centre" in found.reason


def test_what_is_constant_on_the_ideal_side_is_compared_at_its_size():
    def step(x, rng):
        z = rng.standard_normal((len(x), 3))
        point = z / np.sqrt((z * z).sum(axis=1, keepdims=True))
        return np.concatenate([point, x[:, 3:]], axis=1)

    quantities = {
        "length": lambda x: (x[..., :3] ** 2).sum(axis=-1),
        "residual": lambda x: (x[..., :3] ** 2).sum(axis=-1) - 1,
    }
    found = fw.bias(fw.Chain(step, [1, 0, 0, 0.1]), HALF, quantities=quantities, **QUICK)
    assert found.verdict == "enough"
    assert found.quantities["x[3]"].difference == pytest.approx(float(np.float16(0.1)) - 0.1)
    assert (found.quantities["x[3]"].scale, found.quantities["length"].scale) == pytest.approx((0.1, 1))
    assert "variance of x[3]" not in found.quantities


def test_atoms_that_the_format_holds_only_roughly_do_no_harm():
    chain = fw.Chain(lambda x, rng: 0.1 * rng.integers(1, 4, x.shape) + 0 * x, [0.1])
    assert fw.bias(chain, HALF, **QUICK).verdict == "enough"


def test_a_users_quantity_can_show_harm_that_the_coordinates_hide():
    chain = fw.Chain(lambda x, rng: rng.standard_normal(x.shape), [0.0])
    machine = fw.Machine(format="float32", normal="clipped:3")
    far = {"far": lambda x: np.abs(x[..., 0]) > 3, "both": lambda x: np.stack([x[..., 0], -x[..., 0]], axis=-1)}
    assert fw.bias(chain, machine, tolerance=0.03, **QUICK).verdict == "enough"
    found = fw.bias(chain, machine, tolerance=0.03, quantities=far, coordinates=False, **QUICK)
    assert (found.verdict, list(found.quantities)) == ("harmful", ["far", "both[0]", "both[1]"])
    assert found.quantities["far"].difference == pytest.approx(-0.0027, rel=0.15)


def test_a_live_generator_is_read_in_order_and_judged_against_other_numbers():
    source = np.random.default_rng(1)
    stuttering = fw.Machine(format="float32", normal=lambda n: np.repeat(source.standard_normal(n), 8)[:n])
    chain = fw.Chain(autoregression, [0.0])
    assert fw.bias(chain, stuttering, **QUICK).verdict == "harmful"
    assert fw.bias(chain, fw.Machine(format="float32", normal=source), **QUICK).verdict == "enough"


def test_a_bias_at_the_tolerance_is_undecided_and_says_what_would_settle_it():
    machine = fw.Machine(format="float32", normal=np.random.default_rng(0))
    found = fw.bias(fw.Chain(autoregression, [0.0]), machine, chains=16, rng=0)
    assert found.verdict == "undecided"
    assert f"About {found.more_pairs:,} more pairs" in str(found)
    assert fw.bias(fw.Chain(autoregression, [0.0]), machine, chains=1024, rng=0).verdict == "enough"


def test_a_rare_zero_that_the_pairs_have_not_met_still_counts():
    """At 14 bits, one run in 80 jumps 40 standard deviations, and half of all sets of 64 pairs have none."""
    chain = spoiled.metropolis(lambda x: -0.5 * x[:, 0] * x[:, 0], [0.0], 2.4)
    chain = fw.Chain(lambda x, rng, step=chain.step: np.where(rng.random(x.shape) == 0, 40.0, step(x, rng)), [0.0])
    verdicts = {fw.bias(chain, fw.Machine(format="e8m13"), chains=64, rng=seed).verdict for seed in range(8)}
    assert "enough" not in verdicts
    assert fw.bias(chain, fw.Machine(format="e8m13", uniform="midpoints"), chains=64, rng=0).verdict == "enough"


@pytest.mark.parametrize("walk", [fw.BallWalk(fw.simplex(3)), fw.Chain(autoregression, np.zeros(600))])
@pytest.mark.slow
def test_threads_do_not_change_the_result(walk):
    one, two = (
        fw.bias(walk, HALF, warmup=20, steps=60, chains=64, workers=workers, rng=3).to_dict() for workers in (1, 2)
    )
    assert json.dumps(one) == json.dumps(two)


@pytest.mark.parametrize("normal", ["box-muller", "sum:12", "table:10"])
@pytest.mark.parametrize("walk", [fw.BallWalk(fw.cube(2)), fw.Chain(autoregression, [0.0])])
def test_the_ideal_side_follows_a_samplers_own_coupling(walk, normal):
    found = fw.bias(walk, fw.Machine(format="float32", normal=normal), warmup=0, steps=5, chains=256, rng=0)
    mean = found.quantities["x[0]"]
    # Independent sides would give about 0.3.
    assert mean.upper - mean.lower < 0.1


@pytest.mark.slow
def test_with_no_machine_every_named_format_is_judged():
    found = fw.bias(spoiled.wide_proposals(), **QUICK)
    verdicts = {name: one.verdict for name, one in found.formats.items()}
    assert (verdicts["float8_e5m2"], verdicts["bfloat16"], verdicts["float32"]) == ("harmful", "harmful", "enough")
    page = str(pickle.loads(pickle.dumps(found)))
    assert page.startswith("As written, in float64, the step is enough; simulated, float16, float32 and float64 are")
    assert found.plot().axes


def test_many_coordinates_print_the_worst_few():
    chain = fw.Chain(
        lambda x, rng: 0.5 * x + np.where(np.arange(300) == 123, 1e-9, 1) * rng.random(x.shape), np.ones(300)
    )
    found = fw.bias(chain, HALF, **QUICK)
    assert (found.verdict, len(found.quantities)) == ("harmful", 1500)
    assert "x[123]" in found.reason
    assert len(str(found).splitlines()) < 30


def test_the_least_width_is_where_the_closed_form_puts_it():
    """Each of two roundings down loses half a grid step, so the mean moves by at most 2·2^-f, or 1.7·2^-f spreads."""
    chain, template = fw.Chain(autoregression, [0.0]), fw.Machine(rounding="down")
    found = fw.required_bits(chain, template, goal="estimates", tolerance=0.015, **QUICK)
    assert (found.too_few, found.measured) == (6, 7)
    assert found.evidence.machine["formats"]["Y"] == f"Q{found.integer_bits}.7"
    assert str(found).startswith("7 fraction bits are enough for the estimates, and 6 are too few (measured for a run")
    assert found.plot().axes


def test_no_width_is_given_where_none_helps():
    template = fw.Machine(format="float32", normal="shifted:0.3")
    found = fw.required_bits(fw.Chain(autoregression, [0.0]), template, goal="estimates", brief=True, rng=0, effort=1e6)
    assert found.measured is None
    assert "the mean of x[0] is too high" in found.measured_cause
    assert found.measured_cause.endswith("96 bits and more are too slow to try within the effort")


def test_a_range_that_no_width_mends_is_named():
    template = fw.Machine(format="ap_fixed<16,2>")
    found = fw.required_bits(fw.Chain(autoregression, [0.0]), template, goal="estimates", rng=0, effort=1e6)
    assert found.measured is None
    assert "values overflow" in found.measured_cause


def test_an_undecided_path_points_to_the_estimates():
    chain = fw.Chain(autoregression, [0.0])
    assert 'goal="estimates"' in str(fw.required_bits(chain, SINGLE, steps=8, effort=1e7, epsilon=0.05, rng=0))


def test_a_sweep_keeps_the_verdicts_and_the_users_quantities():
    grid = {"walk": spoiled.wide_proposals(), "format": ["bfloat16", "float32"], "effort": 1e8}
    found = fw.sweep("bias", {**grid, "quantities": [{"size": lambda x: abs(x[..., 0])}]}, workers=1)
    assert [point["verdict"] for point in found] == ["harmful", "enough"]
    assert "quantities.size.bias" in found.columns
    assert "quantities.x[0].bias" not in found.columns


def test_the_assertion_passes_only_what_is_enough():
    chain = spoiled.wide_proposals()
    assert fw.testing.assert_unbiased(chain, SINGLE, effort=1e8).verdict == "enough"
    with pytest.raises(AssertionError, match=r"(?s)bfloat16 is harmful.*fw.bias\(chain, machine, confidence=0.9999"):
        fw.testing.assert_unbiased(chain, BRAIN, effort=1e8)
    with pytest.raises(AssertionError, match="undecided"):
        fw.testing.assert_unbiased(chain, SINGLE, chains=16)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tolerance": 0}, "tolerance=0 is not allowed"),
        ({"warmup": -1}, "warmup=-1 is not allowed"),
        ({"chains": 3}, "chains=3 is not allowed"),
        ({"chains": 10**9}, "memory"),
        ({"quantities": [np.exp]}, "is no mapping"),
        ({"quantities": {"a": 3}}, "is no function"),
        ({"quantities": {"a": lambda x: x[1]}}, "keep the first two axes"),
        ({"quantities": {"a": lambda x: x[..., 5]}}, "raised IndexError"),
        ({"quantities": {"a": lambda x: x + 1j}}, "give real numbers"),
        ({"quantities": {"a": lambda x: x - x.mean()}}, "depends on other draws"),
        ({"quantities": {"variance of x": np.exp}}, "2 quantities are called"),
        ({"coordinates": False}, "nothing to judge"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(fw.InputError, match=words):
        fw.bias(fw.Chain(autoregression, [0.0]), SINGLE, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"goal": "estimates", "epsilon": 0.1}, "epsilon= is for goal='path'"), ({"warmup": 5}, "warmup= is for goal=")],
)
def test_an_option_of_the_other_goal_is_refused(options, words):
    with pytest.raises(fw.InputError, match=words):
        fw.required_bits(fw.BallWalk(fw.cube(2)), **options)


@pytest.mark.slow
def test_the_command_gives_the_verdict_as_its_status(cli, tmp_path):
    model = tmp_path / "model.py"
    model.write_text("def size(x):\n    return abs(x[..., 0])\n")
    common = ("bias", "--chain", "mala:2", "--effort", "1e8")
    good = cli(*common, "--format", "float32", "--quantity", f"{model}:size", "--json")
    assert (good.status, json.loads(good.out)["functions"]) == (0, ["size"])
    bad = cli(*common, "--bits", 2, "--plot", tmp_path / "bias.png")
    assert (bad.status, (tmp_path / "bias.png").exists()) == (1, True)
    assert bad.out.startswith("fixed point with 2 fraction bits is harmful: ")
    table = json.loads(cli(*common, "--rounding", "down", "--json").out)
    assert table["formats"]["float16"]["machine"]["rounding"] == "down"
    assert cli("bits", "--goal", "estimates", *common[1:]).out.split()[1:4] == ["fraction", "bits", "are"]


def test_only_the_default_effort_is_exceeded_for_a_verdict(monkeypatch):
    monkeypatch.setattr("fixedwalk.questions.bias.question._LEAST_EFFORT", 2e6)
    monkeypatch.setattr("fixedwalk.questions.bias.question._USUAL_PAIRS", 1)
    chain = fw.Chain(lambda x, rng: rng.standard_normal(x.shape) + 0 * x, start=[0.0])

    def judged(**options):
        # With a live generator the sides are independent, so a verdict takes many pairs.
        machine = fw.Machine(format="float32", normal=np.random.default_rng(0).standard_normal)
        return fw.bias(chain, machine, warmup=0, steps=100, tolerance=0.012, rng=0, **options)

    stated, default = judged(effort=2e6), judged()
    assert (stated.verdict, default.verdict) == ("undecided", "enough")
    assert stated.pairs < default.pairs <= 8 * stated.pairs


def test_every_seed_judges_the_same_quantities():
    chain = fw.Chain(lambda x, rng: 170 + rng.standard_normal(x.shape), start=[170.0])
    found = [fw.bias(chain, fw.Machine(format="float16"), chains=16, rng=seed) for seed in (1, 2)]
    first, second = (each.quantities["x[0] below 50% point"] for each in found)
    assert (first.mark, first.scale) == (second.mark, second.scale)
    assert first.lower != second.lower


def test_an_error_that_only_the_machine_meets_is_not_put_to_the_author():
    def step(x, rng):
        weights = np.exp(np.array([-40.0, -41.0]) + 0 * x[0])
        return x * 0 + rng.choice(2, p=weights / weights.sum())

    found = fw.bias(fw.Chain(step, [0.0], batched=False), fw.Machine(format="float16"), chains=16, rng=0)
    assert found.reason.startswith("a run stops on this machine, where the ideal ones go on (test_bias.py:")
    assert "give" not in found.reason and "run blame" in str(found)
