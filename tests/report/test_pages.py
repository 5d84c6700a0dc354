"""Every report leads with a plain sentence, fits 100 columns, and names the format as it was given."""

import dataclasses
import html
import re
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.cli.main import _COMMANDS
from fixedwalk.report.figures import survival_curve
from fixedwalk.report.page import Page, PageTable
from fixedwalk.report.snippets import as_call, as_options
from fixedwalk.support.results import Result

LONG = "a_name_that_goes_on_" * 6
WIDE = "幅" * 70
HLS = "ap_fixed<24,8,AP_RND_MIN_INF,AP_SAT_ZERO>"
HALF = fw.Machine(format="float16")
SMALL = {"rng": 0, "effort": 1e7, "workers": 1}
#: Letters such as δ, and signs such as ≤, are symbols. Users' own names are not.
SYMBOL = re.compile(r"[\u0370-\u03ff\u2200-\u22ff]")


def step(x, rng):
    return 0.5 * x + fw.row(LONG, rng.standard_normal(x.shape))


def stuck_step(x, rng):
    return x + np.array([1, 1e-9]) * rng.standard_normal(x.shape)


def broken_step(x, rng):
    return np.log(x + rng.standard_normal(x.shape))


def chain():
    return fw.Chain(step, [0.0, 0.0], name=LONG)


def walk(dimension=2):
    return fw.BallWalk(fw.cube(dimension))


def body():
    Path(f"{WIDE}.csv").write_text("1,0,900\n-1,0,900\n0,1,1\n0,-1,1\n")
    return fw.read_body(f"{WIDE}.csv")


def normals():
    np.save(f"{LONG}.npy", np.random.default_rng(0).normal(size=(2000, 3)).clip(-1, 1))
    return f"{LONG}.npy"


def many_figures(k):
    return {f"{LONG}{place}": -(7.0**-300) / k if place else 10**400 * k for place in range(6)}


#: What makes each kind of result, and words of its first sentence.
RESULTS = {
    "trace": (lambda: fw.trace(walk(), fw.Machine(format=HLS), trials=50, show=0, rng=0), f"In {HLS}, one step's"),
    "wide trace": (lambda: fw.trace(walk(), fw.Machine(bits=4096, normal="rounded"), trials=2, show=0, rng=0), "4096"),
    "chain's trace": (lambda: fw.trace(chain(), trials=20, warmup=1, show=0, rng=0), "(measured in 20 trials)"),
    "couple": (lambda: fw.couple(walk(), fw.Machine(bits=30), steps=5, chains=100, rng=0), "is at most 0.0296"),
    "parted couple": (lambda: fw.couple(walk(), fw.Machine(bits=3), steps=500, chains=5, rng=0), "does not show harm"),
    "sample": (lambda: fw.sample(fw.BallWalk(body()), steps=5, rng=0), "5 draws"),
    "unmixed": (lambda: fw.sample(fw.BallWalk(fw.cube(2), radius=0.01), steps=2000, chains=4, rng=0), "not mixed"),
    "frozen": (lambda: fw.sample(fw.BallWalk(fw.cube(2), radius=1e-9), steps=5, rng=0), "the chain is frozen"),
    "stuck": (lambda: fw.sample(fw.Chain(stuck_step, [1.0, 1.0]), steps=50, rng=0), "never moves in 1 of 2"),
    "broken": (lambda: fw.couple(fw.Chain(broken_step, [1.0]), HALF, steps=5, chains=9, rng=0), "mean little"),
    "bits": (lambda: fw.required_bits(walk(), steps=4, epsilon=0.2, per_row=True, **SMALL), "row by row"),
    "estimates": (lambda: fw.required_bits(chain(), goal="estimates", steps=20, **SMALL), "for the estimates"),
    "bias": (lambda: fw.bias(chain(), fw.Machine(format="binary32", rows={LONG: 0}), steps=20, **SMALL), "binary32"),
    "formats": (lambda: fw.bias(chain(), steps=20, **SMALL), "As written, in float64"),
    "blame": (lambda: fw.blame(chain(), fw.Machine(rows={LONG: -1}), steps=20, rng=0), "becomes enough"),
    "sweep": (lambda: fw.sweep(many_figures, {"k": [0, 1, 2]}, workers=1), "1 of 3 points failed"),
    "sweep of couple": (
        lambda: fw.sweep(fw.couple, {"walk": walk(), "bits": [30, 31], "steps": 5, "chains": 100}, workers=1, rng=0),
        "upper limit on the whole run's distance from the ideal one is 0.0296 (measured)",
    ),
    "growth": (lambda: fw.read_sweep(Path(__file__).parents[1] / "project/stored-v1/sweep.jsonl"), "(estimated"),
    "audit": (lambda: fw.audit(normals(), column=1, law="normal"), "is flawed"),
    "exact audit": (lambda: fw.audit(lambda bits: bits / 256, input_bits=8, law="uniform"), "(proved)"),
    "streams": (lambda: fw.audit_streams(normals(), by="columns", law="normal"), "is flawed"),
    "body": (lambda: fw.describe_body(body()), "long and thin"),
    "chains": (lambda: fw.compare_chains([[0.9, 0.1], [0.3, 0.7]], bits=2), "does not settle"),
    "regimes": (lambda: fw.regimes(sizes=2), "(computed)"),
    "theorem": (lambda: fw.theorem(lipschitz=3, tau=10**30, epsilon=0.01), "Proved"),
    "bound": (lambda: fw.proved_bound(walk(), fw.Machine(bits=4096), steps=10**18), "It is proved"),
    "no bound": (lambda: fw.proved_bound(chain(), fw.Machine()), "Nothing is proved"),
    "proved bits": (lambda: fw.proved_bits(walk(), steps=100, epsilon=0.1), "proved enough"),
    "exact kernel": (lambda: fw.exact_kernel(walk(1), fw.Machine(bits=3)), "(computed)"),
    "step": (lambda: fw.step(walk(), fw.Machine(bits=50), [-1 / 3e3, 0], [-1 / 3e3, 1], 0.3), "accepted"),
    "chain's step": (lambda: fw.step(chain(), fw.Machine(), [0.0, 0.0], [0.3, 0]), "changes 1 of 2"),
}


def columns(line):
    return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in line)


def squeezed(text):
    return "".join(text.split())


def said(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("inputs"))
        return {name: make() for name, (make, _) in RESULTS.items()}


@pytest.mark.slow
def test_each_report_leads_with_its_answer_and_fits(results):
    for name, result in results.items():
        text, page = str(result), result.page()
        assert max(map(columns, text.splitlines())) <= 100, name
        assert squeezed(text.split("\n\n")[0]) == squeezed(page.answer), name
        assert RESULTS[name][1] in page.answer, name
        assert ". " not in page.answer and not SYMBOL.search(page.answer), name

        cells = [cell for table in page.tables for row in table.rows for cell in row]
        figures = {cell for cell in cells if re.fullmatch(r"[-+\d.,e]+", cell)}
        assert figures <= set(text.split()), name


def test_verdicts_can_be_drawn_and_lead_a_notebooks_page(results):
    for name in ("blame", "formats", "estimates", "bias"):
        assert results[name].plot().axes[0].get_yticklabels(), name
        assert results[name]._repr_html_().startswith(f"<p><b>{html.escape(results[name].page().answer)}"), name


def test_a_survival_curve_counts_every_distance_and_draws_the_finite_ones():
    sizes, shares = survival_curve(np.array([2, 0, np.inf, 1, 3]))
    assert (sizes.tolist(), shares.tolist()) == ([3, 2, 1], [0.4, 0.6, 0.8])


def test_every_kind_of_result_is_in_that_table(results):
    def kinds(base):
        return {kind for child in base.__subclasses__() for kind in (child, *kinds(child))}

    for name in fw.__all__:
        getattr(fw, name)
    assert {kind for kind in kinds(Result) if hasattr(kind, "view")} == {type(result) for result in results.values()}


def test_a_table_that_is_too_wide_goes_on_below_with_its_first_column():
    figures = [f"{place}.{'1234567890' * 4}e-1233" for place in range(3)]
    text = Page("Yes.", tables=[PageTable(["row", "a", "b", "c"], [["Y", *figures]])]).text()
    assert [line.split() for line in text.splitlines() if line.startswith("Y ")] == [["Y", x] for x in figures]


@pytest.mark.parametrize("command", ["", *_COMMANDS])
def test_help_fits(cli, command):
    assert max(map(len, cli(*command.split(), "--help").out.splitlines())) <= 100


def test_a_machine_can_be_copied_from_its_lines():
    rows = {f"my model's {LONG}.py:3": "float32", WIDE: 3, **{f"row {place}": HLS for place in range(4)}}
    settings = {"bits": 9, "rows": rows, "fused": True, "normal": "box-muller:12"}
    text = Page("Yes.", [("use", as_call(settings)), ("or", as_options(settings))]).text()
    assert max(map(columns, text.splitlines())) <= 100

    call, options = text.removeprefix("Yes.\n\nuse").split("\nor ")
    assert eval(call.strip(), {"Machine": dict}) == settings
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {options}"], text=True).splitlines()
    of_rows = [word for row, format in rows.items() for word in ("--row", f"{row}={format}")]
    assert words == ["--bits", "9", *of_rows, "--fused", "--normal", "box-muller:12"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"format": "ap_fixed<16, 4>"}, "format ap_fixed<16,4> (Q4.12) rounding down"),
        ({"format": "e5m10", "rows": {"R": "binary32"}}, "format e5m10 (float16), R in binary32 (float32) rounding"),
        ({"format": np.float16, "rows": {"R": HLS}}, f"format float16, R in {HLS} (Q8.16) rounding"),
        ({"format": "tf32", "accumulator": "e8m23"}, "accumulator e8m23 (float32)"),
        ({"format": "tf32", "membership": "e8m7"}, "membership in e8m7 (bfloat16)"),
        ({"bits": 9}, "format 9 fraction bits (Q"),
    ],
)
def test_formats_are_named_as_they_were_given(settings, words):
    assert words in said(fw.sample(walk(), fw.Machine(**settings), steps=5, rng=0))


@pytest.mark.parametrize("goal", ["path", "estimates"])
@pytest.mark.slow
def test_a_search_for_bits_names_its_template(goal):
    found = fw.required_bits(walk(), fw.Machine(format="ap_fixed<16,8>"), goal=goal, steps=2, **SMALL)
    assert "template ap_fixed<16,8>," in said(found)


def test_a_name_lasts_as_long_as_its_format_and_changes_nothing_else():
    spelled, plain = fw.Machine(format="e5m10"), fw.Machine(format="float16")
    assert (spelled, spelled.describe()) == (plain, plain.describe())
    assert dataclasses.replace(spelled, rounding="up").format_name == "e5m10"
    assert dataclasses.replace(spelled, format="float16").format_name == "float16"
    assert spelled.with_width(8).format_name == "e5m7"
