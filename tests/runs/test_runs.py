"""trace, couple and sample on users' chains, the reference's checks, and the command line."""

import json
from unittest import mock

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.mpmath import MpmathCarrier
from fixedwalk.backends.target import Target
from fixedwalk.runs.simulation import cost


def log_density(x):
    return -0.5 * (x * x).sum(axis=1)


def metropolis(x, rng):
    y = fw.row("proposal", rng.normal(x, 0.8))
    accept = np.log(rng.random(len(x))) < log_density(y) - log_density(x)
    return np.where(accept[:, None], y, x)


CHAIN = fw.Chain(metropolis, np.zeros(3))
COMPARISON = f"comparison (test_runs.py:{metropolis.__code__.co_firstlineno + 2})"


def test_blocks_and_workers_change_nothing(monkeypatch):
    machine = fw.Machine(bits=8, rounding="stochastic")

    def results(workers):
        common = {"rng": 3, "workers": workers}
        coupled = fw.couple(CHAIN, machine, steps=20, chains=40, **common)
        return (
            fw.sample(CHAIN, machine, steps=20, chains=40, thin=3, **common).draws.tolist(),
            # A sum of distances depends on its order in the last digits.
            {**coupled.to_dict(), "mean_together": round(coupled.mean_together, 14)},
            fw.trace(CHAIN, machine, trials=40, warmup=5, **common).to_dict(),
        )

    whole = results(1)
    monkeypatch.setattr(cost, "_BLOCK_COORDINATES", 400)
    assert results(1) == whole == results(3)


@pytest.mark.parametrize("rounding", ["nearest-even", "stochastic"])
def test_the_carrier_changes_no_path(rounding):
    # A wide row that nothing is computed in forces a wider carrier.
    def step(x, rng):
        with fw.rows("idle"):
            pass
        return np.sin(metropolis(x, rng)) * np.exp(0.1 * x)

    machines = [fw.Machine(format="float32", rounding=rounding, rows={"idle": f"Q8.{k}"}) for k in (8, 70, 200)]
    first, *others = (fw.sample(fw.Chain(step, np.zeros(3)), m, steps=15, chains=5, rng=0).draws for m in machines)
    assert all(np.array_equal(first, draws) for draws in others)


def test_an_interrupt_stops_every_thread_at_its_next_block():
    calls = []

    def progress(done, total):
        calls.append(done)
        if len(calls) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fw.sample(CHAIN, steps=10**4, chains=8192, thin=10**4, workers=2, progress=progress)
    assert len(calls) < 100


def test_all_three_take_the_same_implemented_paths(tmp_path):
    machine = fw.Machine(format="float16", rounding="stochastic")
    sample = fw.sample(CHAIN, machine, steps=11, chains=50, rng=4)
    trace = fw.trace(CHAIN, machine, trials=50, warmup=10, rng=4, dump=tmp_path / "a.npz", show=7)
    dump = np.load(tmp_path / "a.npz")
    assert np.array_equal(dump["x"], sample.draws[:, 9])
    assert np.array_equal(dump["Y_hat"], sample.draws[:, 10])
    assert [*map(float, trace.shown["rows"]["Y"]["implemented"])] == sample.draws[7, 10].tolist()
    assert np.allclose(trace.errors["proposal"], np.linalg.norm(dump["proposal"] - dump["proposal_hat"], axis=1))

    coupled = fw.couple(CHAIN, machine, steps=11, chains=50, rng=4, lam=1)
    assert coupled.move_rate == sample.move_rate
    # With no warm-up, a trial is a pair's first step.
    first = fw.couple(CHAIN, machine, steps=1, chains=50, rng=4, lam=1)
    assert np.array_equal(first.distances, fw.trace(CHAIN, machine, trials=50, warmup=0, rng=4).errors["Y"])


def test_error_follows_the_width_and_mpmath_agrees():
    for bits, reference in ((12, "float64"), (50, "double-word"), (120, "gmpy2")):
        auto, slow = (
            fw.trace(CHAIN, fw.Machine(bits=bits), trials=40, warmup=2, rng=0, reference=name)
            for name in ("auto", "mpmath")
        )
        assert (auto.reference, slow.reference, slow.replayed) == (reference, "mpmath", 40)
        assert auto.replayed >= 2
        assert 1 < auto.rows["proposal"].median_steps < 4
        assert np.abs(auto.errors["proposal"] - slow.errors["proposal"]).max() < 2.0 ** (-bits - 12)


def test_partings_name_the_comparison_and_halve_with_each_bit():
    coarse, fine = (fw.couple(CHAIN, fw.Machine(bits=bits), steps=20, chains=4000, rng=0) for bits in (7, 10))
    assert coarse.parted[COMPARISON] == np.count_nonzero(coarse.parted_at) > 500
    assert 4 < coarse.rate / fine.rate < 12
    assert (coarse.lam, coarse.coupling) == (1, "synchronous")
    assert COMPARISON in repr(coarse)
    assert fine.mean_together < 0.05 < 0.5 < fine.distances.max()


def test_partings_name_the_first_row_that_is_not_finite():
    def step(x, rng):
        big = fw.row("big", np.exp(4 * rng.standard_normal(x.shape)))
        return fw.row("later", big * 0.001)

    result = fw.couple(fw.Chain(step, [0.0], lam=0.5), fw.Machine(format="float16"), steps=50, chains=200, rng=0)
    assert result.parted["row big"] == np.count_nonzero(result.parted_at) > 5
    assert result.lam == 0.5


def test_a_chains_own_coupling_stops_error_from_accumulating():
    def step(x, rng):
        return x + rng.standard_normal(x.shape)

    def reflected(x, x_hat, rng):
        z, gap = rng.standard_normal(x.shape), x_hat - x
        meet = np.log(rng.random(x.shape)) < -gap * (z + gap / 2)
        return np.where(meet, x_hat + z, x - z), ~meet[:, 0]

    chain, machine = (
        fw.Chain(step, [0.0], coupling=reflected, lam=1),
        fw.Machine(bits=14, normal="exact", rounding="down"),
    )
    own, plain = (fw.couple(chain, machine, steps=200, chains=2000, rng=0, coupling=c) for c in (None, "synchronous"))
    assert own.coupling == "own"
    assert own.max_together <= 2**-14 < plain.mean_together / 20
    # The reflection is needed with chance gap/√(2π), and the mean gap is half a grid step: 4.9 pairs in all.
    assert 0 < own.parted["own coupling"] < 20


def test_a_step_that_cancels_gets_a_wider_reference():
    def step(x, rng):
        return (1e9 + rng.standard_normal(x.shape)) - 1e9

    chain, machine = fw.Chain(step, [0.0]), fw.Machine(format="float32", rows={"elsewhere": "float32"})
    auto, slow = (fw.trace(chain, machine, trials=50, warmup=0, rng=0, reference=r) for r in ("auto", "mpmath"))
    assert auto.reference == "double-word"
    assert np.abs(auto.errors["Y"] - slow.errors["Y"]).max() < 2.0**-40
    assert auto.frozen


@pytest.mark.parametrize(
    ("operation", "shift", "message"),
    [("add", 2.0**-22, "grid steps in row (proposal|Y)"), ("log", 50, "decided the comp")],
)
@pytest.mark.parametrize(
    "run", [lambda: fw.trace(CHAIN, trials=20, rng=0), lambda: fw.couple(CHAIN, steps=5, chains=5, rng=0)]
)
def test_a_disagreement_with_mpmath_is_an_error(monkeypatch, operation, shift, message, run):
    honest = MpmathCarrier.apply

    def faulty(self, name, *arguments):
        values, overflows = honest(self, name, *arguments)
        return values + shift * (name == operation), overflows

    monkeypatch.setattr(MpmathCarrier, "apply", faulty)
    with pytest.raises(fw.ReplayError, match=message):
        run()


@pytest.mark.parametrize(
    "run", [lambda: fw.trace(CHAIN, trials=20, rng=0), lambda: fw.couple(CHAIN, steps=5, chains=5, rng=0)]
)
def test_one_wrong_bit_on_the_implemented_side_is_an_error(monkeypatch, run):
    def faulty(target, given, *arguments, honest=Target.constant):
        values, overflows = honest(target, given, *arguments)
        wrong = target.carrier.compiled and not target.ideal and given[0] == 0.8
        return values + 2.0**-16 if wrong else values, overflows

    monkeypatch.setattr(Target, "constant", faulty)
    with pytest.raises(fw.ReplayError, match=r"replay in gmpy2 differ in row (proposal|Y)"):
        run()


def test_a_dump_has_the_codes_of_the_rows_that_lie_in_their_formats(tmp_path):
    def step(x, rng):
        with fw.rows("fine"):
            z = rng.standard_normal(x.shape)
        return x + fw.row("noise", 0.5 * fw.row("unrounded", z))

    machine = fw.Machine(format="float16", rows={"fine": "float32", "Y": "Q8.4"})
    fw.trace(fw.Chain(step, [1.0, 2.0]), machine, trials=9, warmup=2, rng=0, dump=tmp_path / "a.npz")
    dump = np.load(tmp_path / "a.npz")
    assert np.array_equal(dump["noise_code"], dump["noise_hat"].astype(np.float16).view(np.uint16))
    assert np.array_equal(dump["x_code"], 16 * dump["x"]) and np.array_equal(dump["Y_code"], 16 * dump["Y_hat"])
    assert "unrounded_hat" in dump and "unrounded_code" not in dump


def test_a_dump_and_a_shown_trial_cost_no_further_steps(tmp_path):
    def calls(**options):
        step = mock.Mock(side_effect=metropolis)
        fw.trace(fw.Chain(step, np.zeros(3), name="counted"), trials=30, warmup=4, rng=0, **options)
        return step.call_count

    assert calls(dump=tmp_path / "a.npz", show=3) == calls()


def test_a_test_of_an_exact_tie_is_refused_before_a_long_run_in_gmpy2():
    def step(x, rng):
        z = rng.standard_normal(x.shape)
        return z * (np.linalg.norm(z / np.linalg.norm(z, axis=1, keepdims=True), axis=1, keepdims=True) < 1)

    done = []
    with pytest.raises(fw.ReplayError, match=r"decided the comparison .test_runs.py.*exact tie"):
        fw.couple(fw.Chain(step, np.ones(3)), steps=30, chains=500, rng=0, progress=lambda _, total: done.append(total))
    assert done[-1] <= 8 * 8 < done[0]


def test_integer_bits_follow_the_chain_and_not_the_seed():
    settings = {"mean": 1.0}
    chain = fw.Chain(lambda x, rng: settings["mean"] + rng.standard_normal(x.shape), [0.0])
    assert {fw.sample(chain, steps=3, rng=seed).machine["formats"]["Y"] for seed in range(3)} == {"Q12.16"}
    settings["mean"] = 1e6
    result = fw.sample(chain, steps=3, rng=0)
    assert (result.machine["formats"]["Y"], result.overflows) == ("Q29.16", 0)


def test_huge_values_get_integer_bits_only_if_they_matter():
    def harmless(x, rng):
        y = rng.normal(x, 1.0)
        return np.where(rng.random(x.shape) < np.exp(x * x - y * y), y, x)

    def integer_bits(step, **settings):
        result = fw.sample(fw.Chain(step, [30.0]), fw.Machine(**settings), steps=2, rng=0)
        return fw.parse_format(result.machine["formats"]["Y"]).integer_bits

    assert integer_bits(harmless) < 30 < 100 < integer_bits(harmless, overflow="wrap")
    assert integer_bits(lambda x, rng: np.log(np.exp(30 + rng.random(x.shape)))) > 50


def test_a_frozen_chain_says_why():
    chain = fw.Chain(lambda x, rng: x + 1e-4 * rng.standard_normal(x.shape), [1.0])
    result = fw.sample(chain, fw.Machine(bits=8), steps=5, rng=0)
    assert result.frozen
    assert "the constant 0.0001 rounds to zero" in result.cause
    assert "even in float64" in fw.sample(fw.Chain(lambda x, rng: x, [1.0]), steps=5).cause


def test_a_live_generator_drives_one_chain_after_another_as_it_would_numpy():
    live = np.random.default_rng(5)
    found = fw.sample(CHAIN, fw.Machine(format="float64", normal=live, uniform=live), steps=40, chains=5, workers=2)
    rng = np.random.default_rng(5)
    for draws in found.draws:
        x = np.zeros((1, 3))
        for _ in range(40):
            x = metropolis(x, rng)
        assert np.array_equal(draws[-1:], x)
    box = fw.BlackBox(live, table_size=1000)
    assert fw.trace(CHAIN, fw.Machine(normal=box), trials=100, warmup=1, rng=0).control.rows["proposal"].median > 0


def test_the_machines_samplers_supply_the_draws():
    def step(x, rng):
        size = len(x)
        return np.stack(
            [rng.standard_normal(size), rng.uniform(2, 6, size), rng.integers(-1, 1, size, endpoint=True)], 1
        )

    machine = fw.Machine(bits=16, normal="clipped:0.5", uniform="grid:2")
    draws = fw.sample(fw.Chain(step, np.zeros(3)), machine, steps=1, chains=500, rng=0).draws[:, 0]
    assert np.abs(draws[:, 0]).max() == 0.5
    assert (set(draws[:, 1]), set(draws[:, 2])) == ({2, 3, 4, 5}, {-1, 0, 1})


FILE = """\
import numpy as np
import fixedwalk as fw

def step(x, rng):
    return 0.9 * x + fw.row("noise", rng.standard_normal(x.shape))

chain = fw.Chain(step, np.zeros(2))
broken = fw.Chain(lambda x, rng: np.sinc(x), [0])
"""


def test_the_command_line_runs_a_chain_from_a_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text(FILE)
    spec = f"{tmp_path}/mine.py"
    options = ("--chain", f"{spec}:chain", "--row", "noise=4", "--start", "5", "--json")
    found = json.loads(cli("trace", *options, "--trials", 50, "--warmup", 3).out)
    assert (list(found["rows"]), found["warmup"], found["walk"]["start"]) == (["noise", "Y"], 3, [5, 5])
    assert found["rows"]["Y"]["median"] > 2**-7
    assert cli("couple", *options, "--steps", 5, "--chains", 5, "--plot", tmp_path / "a.png").status == 0
    for arguments, message in [
        (("--chain", f"{spec}:broken"), "mine.py:8: np.sinc is not simulated"),
        (("--chain", f"{spec}:step"), "is no Chain"),
        (("--chain", f"{spec}:chain", "--body", "cube:16"), "--body is for the ball walk"),
        (("--chain", "mala", "--radius", "0"), "--radius is for the ball walk"),
        (("--chain", "mala:4", "--start", "1,2"), "give one number, or 4"),
        (("--chain", "mala:0"), "--chain 'mala:0' has no dimension"),
        (("--chain", "gibbs"), "choose from random-walk-metropolis"),
    ]:
        status, out, err = cli("sample", *arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert message in err


@pytest.mark.parametrize(
    "spec",
    [
        "random-walk-metropolis:3",
        "mala:3",
        "unadjusted-langevin:3",
        "hit-and-run:ball:3",
        "coordinate-hit-and-run:cube:3",
    ],
)
def test_the_command_line_knows_the_shipped_chains(cli, spec):
    found = json.loads(cli("couple", "--chain", spec, "--bits", 24, "--steps", 10, "--chains", 20, "--json").out)
    assert (found["walk"]["dimension"], found["status"]) == (3, "ok")
    assert 0 < found["max_together"] < 1e-3
