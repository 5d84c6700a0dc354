"""`required_bits`, checked by fresh runs of `couple` that take no part in its search."""

import dataclasses
import json
import math

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw
from fixedwalk.questions.bits.extrapolation import _settled, extrapolate
from fixedwalk.questions.bits.search import NoWidthError, PathStudy
from fixedwalk.questions.bits.widths import measure, pilot
from fixedwalk.questions.kinds.base import Horizon
from fixedwalk.questions.runs import kind_of

WALK = fw.BallWalk(fw.cube(4))
FIXED = fw.Machine().with_width
SMALL = {"steps": 32, "epsilon": 0.05, "effort": 1e7, "rng": 0}


def langevin(x, rng):
    with fw.rows("noise"):
        noise = 0.4 * rng.standard_normal(x.shape)
    return x + fw.row("drift", -0.1 * x) + noise


def study(walk, steps, epsilon, effort, seed=0, confidence=0.95, family=FIXED):
    return PathStudy(
        kind_of(walk).over(Horizon(steps=steps, work=effort)), family, steps, epsilon, confidence, effort, seed
    )


def checked(machine, walk=WALK, steps=32, chains=8000, coupling=None):
    return fw.couple(walk, machine, steps=steps, chains=chains, coupling=coupling, rng=12345)


def least_distance(machine, **options):
    """The whole run's distance under the better of the ball walk's two good couplings."""
    return min(checked(machine, coupling=coupling, **options).whole_run for coupling in ("mirror", "steering"))


@pytest.fixture(scope="module")
def found():
    return fw.required_bits(WALK, per_row=True, **SMALL)


@pytest.mark.slow
def test_the_measured_width_suffices_and_two_fewer_do_not(found):
    assert found.too_few < found.last_step < found.measured <= found.proved and not found.extrapolated
    assert least_distance(fw.Machine(bits=found.measured)) <= 0.05 < least_distance(fw.Machine(bits=found.measured - 2))
    assert checked(fw.Machine(bits=found.last_step)).distance <= 0.05
    assert found.evidence["distance_upper"] <= 0.05


def test_the_proved_width_is_the_least_that_the_bound_allows(found):
    bounds = [fw.proved_bound(WALK, fw.Machine(bits=found.proved - k), steps=32).distance for k in (0, 1)]
    assert bounds[0] <= 0.05 < bounds[1]
    assert found.samplers["normal"].name == f"inverse-cdf:{found.proved}"


def test_the_integer_bits_keep_overflow_away(found):
    rows = {row: fw.FixedFormat(bits, 12) for row, bits in found.integer_bits_by_row.items()}
    assert fw.sample(WALK, fw.Machine(bits=12, rows=rows), steps=10**5, rng=0).overflows == 0
    assert fw.required_bits(WALK, fw.Machine(format="Q7.8"), brief=True, **SMALL).integer_bits == found.integer_bits


def test_the_rows_widths_hold_together(found):
    rows = found.per_row
    assert list(rows.bits) == ["Phi", "R", "S", "U", "W", "Y", "normal sampler", "uniform sampler"]
    assert least_distance(rows.machine) <= 0.05
    assert rows.widest_row in ("S", "W", "Y") and rows.bits["R"] < rows.bits[rows.widest_row]
    assert f"{rows.widest_row} needs most" in str(found)


@pytest.mark.parametrize(("n", "saved"), [(4, 0), (16, 1)])
@pytest.mark.slow
def test_narrowed_samplers_do_not_count_as_flawed_in_a_long_run(n, saved):
    result = fw.required_bits(fw.BallWalk(fw.cube(n)), per_row=True, **{**SMALL, "steps": 10**5})
    assert result.per_row.extrapolated and sum(result.per_row.bits.values()) <= 8 * result.measured - saved


def test_a_seed_fixes_the_answer_whatever_else_is_asked(found):
    again = fw.required_bits(WALK, brief=True, workers=2, **SMALL)
    assert (again.measured, again.evidence, again.witness) == (found.measured, found.evidence, found.witness)


def test_named_formats_get_verdicts():
    result = fw.required_bits(WALK, fw.Machine(format="float64"), **{**SMALL, "effort": 3e7})
    verdicts = {name: (x.verdict, x.basis) for name, x in result.formats.items()}
    assert verdicts["float8_e5m2"] == verdicts["float8_e4m3fn"] == ("harmful", "measured")
    assert verdicts["bfloat16"] == ("undecided", None)
    assert verdicts["float64"] == ("enough", "proved") and verdicts["float32"][0] == "enough"
    assert result.integer_bits is None and result.machine["format"] == f"e11m{result.measured - 1}"


def test_a_format_is_not_called_enough_for_its_significand_alone():
    """A few bits follow this chain, but its values are beyond float16's range."""
    chain = fw.Chain(lambda x, rng: np.where(rng.random(x.shape) < 0.5, 2.0**20, 2.0**21) + 0 * x, start=[0.0])
    result = fw.required_bits(chain, fw.Machine(format="float32"), **{**SMALL, "steps": 4})
    assert result.measured < 8
    assert [result.formats[name].verdict for name in ("bfloat16", "float16")] == ["enough", "harmful"]


def test_tau_asks_for_half_of_epsilon_over_the_settling_time():
    result = fw.required_bits(WALK, tau=8, epsilon=0.1, effort=1e7, rng=0)
    assert (result.steps, result.against) == (8 * math.ceil(math.log(20)), "stationary law")
    assert result.proved == fw.proved_bits(WALK, steps=24, epsilon=0.05, any_start=True).bits
    assert (result.proved_by, result.proved_last_draw) == ("body", None)
    assert result.evidence["distance_upper"] <= 0.05


@pytest.mark.parametrize(
    ("machine", "steps", "words"),
    [
        (fw.Machine(normal="clipped:5"), 10**9, "the normal sampler clipped:5"),
        (fw.Machine(normal="inverse-cdf:30"), 10**8, "the normal sampler inverse-cdf:30"),
        (fw.Machine(normal="clipped:2"), 32, "the normal sampler clipped:2"),
        (fw.Machine(rows={"W": "Q4.20"}), 10**9, "row W in Q4.20"),
        (fw.Machine(format="Q6.10"), 10**9, "overflow"),
        (fw.Machine(format="Q2.10", overflow="raise"), 32, "overflow"),
    ],
)
def test_no_width_is_certified_where_more_bits_cannot_help(machine, steps, words):
    result = fw.required_bits(WALK, machine, **{**SMALL, "steps": steps})
    assert result.measured is None and result.proved is None
    assert words in result.measured_cause and "no width is certified" in str(result)


def test_the_clipped_sampler_serves_a_short_run():
    assert fw.required_bits(WALK, fw.Machine(normal="clipped:5"), **SMALL).measured < 16


def test_a_run_too_long_to_count_gains_a_bit_for_each_doubling():
    short, long = (fw.required_bits(WALK, **{**SMALL, "steps": 2**power}) for power in (20, 70))
    assert short.extrapolated and long.extrapolated and "extrapolated" in str(long)
    assert 49 <= long.measured - short.measured <= 52 and long.measured <= long.proved


def test_a_long_run_from_a_corner_is_judged_by_the_whole_body():
    corner, spread = (fw.BallWalk(fw.cube(16), start=start) for start in (1, "spread"))
    first, second = (measure(study(walk, 10**6, 0.05, 1e7)) for walk in (corner, spread))
    assert abs(first.bits - second.bits) <= 1


def test_a_rate_that_does_not_halve_is_not_extrapolated():
    def family(width):
        return fw.Machine(bits=6 + width // 3)

    question = study(WALK, 10**9, 0.05, 1e8, family=family)
    with pytest.raises(NoWidthError, match="has not halved"):
        extrapolate(question, pilot(question))


def test_a_users_chain_gets_measured_widths_and_rows():
    chain = fw.Chain(langevin, start=np.zeros(2))
    result = fw.required_bits(chain, per_row=True, **{**SMALL, "effort": 1e8})
    assert result.proved is None and result.too_few < result.measured
    for machine in (fw.Machine(bits=result.measured), result.per_row.machine):
        assert checked(machine, chain, chains=20_000).whole_run <= 0.05
    narrow = checked(fw.Machine(bits=result.measured - 3), chain, chains=2000)
    assert narrow.parted_share == 0 and narrow.whole_run > 0.05
    assert {"noise", "drift", "Y"} <= result.per_row.bits.keys()
    assert "first 128 ideal steps" in result.notes[0]


def test_a_users_chain_is_extrapolated_only_if_its_distance_settles_and_its_samplers_widen():
    settling = fw.Chain(langevin, start=np.zeros(2))
    wandering = fw.Chain(lambda x, rng: x + 0.1 * rng.standard_normal(x.shape), start=[0.0])
    assert measure(study(settling, 10**6, 0.05, 3e7)).extrapolated
    assert "still growing" in measure(study(wandering, 10**6, 0.05, 3e7)).cause
    clipped = fw.Machine(normal="clipped:5").with_width
    assert "clipped:5" in measure(study(settling, 10**6, 0.05, 3e7, family=clipped)).cause


def test_a_chaotic_chain_is_not_taken_to_have_settled():
    chaotic = fw.Chain(lambda x, rng: 3.9 * x * (1 - x), start=[0.3])
    with pytest.raises(NoWidthError, match="mostly over λε"):
        _settled(study(chaotic, 10**6, 0.05, 2e8), 16)


def test_a_run_that_stays_in_its_corner_is_not_judged_by_the_stationary_law():
    walk = fw.BallWalk(fw.cube(16), start=np.ones(16))
    result = fw.required_bits(walk, steps=10, epsilon=0.05, effort=1e7, brief=True, rng=0)
    assert kind_of(walk).covered_share(fw.FixedFormat(8, result.measured), result.lam * 0.05) < 0.95
    assert result.witness is None or (result.witness.basis == "measured" and result.too_few < result.measured)


def test_the_proved_width_is_used_where_extrapolation_asks_for_more():
    exact = fw.Machine(normal="exact", uniform="exact")
    result = fw.required_bits(fw.BallWalk(fw.cube(2)), exact, steps=10, epsilon=1e-15, effort=1e7, rng=0)
    assert result.machine["bits"] == result.proved < result.measured and "proved" in result.notes[0]


@pytest.mark.slow
def test_widths_for_each_row_never_add_up_to_more_than_one_for_all():
    result = fw.required_bits(WALK, steps=100, epsilon=0.05, effort=1e8, per_row=True, brief=True, rng=0)
    assert sum(result.per_row.bits.values()) <= result.measured * len(result.per_row.bits)


def test_a_black_box_is_measured_as_a_table_and_never_proved():
    box = fw.BlackBox(np.random.default_rng(0), table_size=10**5)
    result = fw.required_bits(WALK, fw.Machine(normal=box), **{**SMALL, "steps": 4, "epsilon": 0.2})
    assert result.measured and "unknown" in result.proved_cause and "dependence is lost" in result.notes[0]
    assert "table of your generator" in " ".join(str(result).partition("\n\n")[0].split())


@pytest.mark.slow
def test_the_command_gives_what_the_function_does(cli, found, tmp_path):
    options = ("--body", "cube:4", "--steps", "2n^2", "--epsilon", 0.05, "--effort", "1e7", "--per-row")
    outcome = cli("bits", *options, "--json", "--plot", tmp_path / "a.png")
    assert outcome.status == 0 and json.loads(outcome.out) == found.to_dict()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


BAD_CALLS = [
    ("bits --steps 0", "from 1 to 10^30"),
    ("bits --steps 1e31", "from 1 to 10^30"),
    ("bits --steps 9^9^9", "no run length"),
    ("bits --steps -5", "no run length"),
    ("bits --steps 10 --tau 10", "give one"),
    ("bits --tau soon", "--tau soon is"),
    ("bits --epsilon 0", "--epsilon 0 is"),
    ("bits --epsilon nan", "--epsilon nan is"),
    ("bits --confidence 95", "--confidence 95 is"),
    ("bits --effort 5", "--effort 5 is"),
    ("bits --row Z=8", "no row 'Z'"),
    ("bits --format exact --normal exact --uniform grid:8", "depends on its width"),
    ("bits --workers 0", "--workers 0 is"),
    ("bits --plot missing/a.png", "cannot write"),
    ("sweep --steps open('ran','w')", "no run length"),
    ("sweep --steps n^20", "at n = 32"),
    ("sweep --dims 2,x", "no list of dimensions"),
    ("sweep --dims 0,2", "--dims 0 is"),
    ("sweep --dims 8..2", "--dims 8..2 is"),
    ("sweep --dims 2..1000000000", "65,536"),
    ("sweep --epsilon 2", "--epsilon 2 is"),
    ("sweep --body cube:16", "no family"),
    ("sweep --radius -1", "--radius -1 is"),
    ("sweep --chain mala --body ball", "give one or the other"),
    ("sweep --chain nothing", "is unknown"),
    ("sweep --row Z=8", "no row 'Z'"),
    ("sweep --workers 0", "--workers 0 is"),
    ("sweep --out missing/a.jsonl", "cannot write"),
    ("sweep --out a.csv", ".jsonl"),
    ("sweep --csv missing/a.csv", "cannot write"),
    ("sweep --out a.jsonl --csv a.jsonl", "its own file"),
    ("sweep --scheduler= --out a.jsonl", "Dask"),
]


@pytest.mark.parametrize(("call", "words"), BAD_CALLS)
def test_bad_calls_get_one_line_and_leave_nothing(cli, tmp_path, monkeypatch, call, words):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*call.split())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert words in outcome.err
    assert not [*tmp_path.iterdir()]


@pytest.mark.slow
@pytest.mark.parametrize("confidence", [0.95, 0.6])
def test_the_measured_width_misses_no_more_often_than_its_confidence_allows(confidence):
    """ε is just under the distance at 11 bits, the hardest case. A false alarm has probability below 0.001."""
    truth = least_distance(fw.Machine(bits=11), steps=16, chains=400_000)
    epsilon, seeds = 0.97 * truth, 100
    widths = [measure(study(WALK, 16, epsilon, 2e6, seed, confidence)) for seed in range(seeds)]
    assert not any(width.extrapolated for width in widths) and np.median([width.bits for width in widths]) <= 13
    misses = sum(width.bits <= 11 for width in widths)
    print(f"ε = {epsilon:.4f}: {misses} misses in {seeds}")
    assert misses <= stats.binom.ppf(0.999, seeds, 1 - confidence)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("walk", "machine"),
    [
        (fw.BallWalk(fw.cube(2)), fw.Machine()),
        (fw.BallWalk(fw.cube(16)), fw.Machine()),
        (fw.BallWalk(fw.ball(8), start="center"), fw.Machine(format="float32", rounding="stochastic")),
        (fw.BallWalk(fw.simplex(4)), fw.Machine(normal="exact", rounding="down")),
        (fw.Chain(langevin, start=np.zeros(2)), fw.Machine()),
    ],
)
def test_extrapolated_and_counted_widths_agree_within_two_bits(walk, machine):
    counted = measure(study(walk, 1000, 0.04, 4e8, family=machine.with_width))
    assert not counted.extrapolated
    for seed in range(3):
        question = dataclasses.replace(
            study(walk, 1000, 0.04, 1e8, seed, family=machine.with_width), steering=counted.steering
        )
        bits, _ = extrapolate(question, pilot(question))
        print(counted.steering, counted.bits, bits)
        assert abs(bits - counted.bits) <= 2
