import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from fixedwalk.finite.compare import compare_chains
from fixedwalk.support.errors import InputError

P = [[0.5, 0.25, 0.25], [0.125, 0.75, 0.125], [0, 0.4, 0.6]]
Q = [[0.5, 0.3, 0.2], [0.125, 0.75, 0.125], [0, 0.5, 0.5]]
D = [[0, 0.1, 0.3], [0.1, 0, 0.2], [0.3, 0.2, 0]]
NAMES = ["sun", "cloud", "rain"]
KEYS = ["delta", "lipschitz", "tau", "regime", "gap", "bound"]


def text(rows, delimiter=",", form="{}"):
    return "".join(delimiter.join(map(form.format, row)) + "\n" for row in rows)


def named(rows, names=NAMES, down=(0, 1, 2), across=(0, 1, 2)):
    body = [[names[x], *(rows[x][y] for y in across)] for x in down]
    return text([["", *(names[y] for y in across)], *body])


SAVED = {
    "Windows": lambda rows: "\ufeff" + text(rows).replace("\n", "\r\n"),
    "decimal commas": lambda rows: text(rows, ";").replace(".", ","),
    "tabs": lambda rows: text(rows, "\t"),
    "spaces and capital E": lambda rows: text(rows, "  ", "{:.17E}"),
    "quoted": lambda rows: text(rows, form='"{}"'),
    "title and blank lines": lambda rows: "Weather model\n\n" + text(rows).replace("\n", "\n\n"),
    "header": lambda rows: text([NAMES, *rows]),
    "names": named,
    "notes": lambda rows: text([[*NAMES, "notes"], *([*row, "measured"] for row in rows)]),
    "pandas": lambda rows: named(rows, ["0", "1", "2"]),
    "pandas without an index": lambda rows: text([[0, 1, 2], *rows]),
    "numbered rows": lambda rows: text([["state", *NAMES], *([x + 1, *r] for x, r in enumerate(rows))]),
    "R": lambda rows: text([['""', '"V1"', '"V2"', '"V3"'], *([f'"{x + 1}"', *r] for x, r in enumerate(rows))]),
    "fractions": lambda rows: text([[f"{round(1000 * x)}/1000" for x in row] for row in rows]),
}

FILES = {
    "P": text(P),
    "Q": text(Q),
    "D": text(D),
    "two": "0.5,0.5\n0.5,0.5\n",
    "empty": "",
    "wide": text(P[:2]),
    "ragged": "0.5,0.25,0.25\n0.5,0.5\n0,0.4,0.6\n",
    "typo": text(P).replace("0.75", "0.7S"),
    "short": text([[0.333] * 3] * 3),
    "columns": text(np.transpose(P)),
    "negative": text([[1.5, -0.5], [0.5, 0.5]]),
    "nan": "nan,1\n0.5,0.5\n",
    "vast": "1e999999999,1\n0.5,0.5\n",
    "overflowing": "1e308,1e308\n0.5,0.5\n",
    "periodic": "0,1\n1,0\n",
    "split": "1,0\n0,1\n",
    "squared": text(np.square(D)),
    "half": text(np.triu(D)),
    "zeros": text(np.zeros((3, 3))),
    "named": named(P),
    "misnamed": named(Q, ["sun", "cloud", "snow"]),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content)
    np.save("pickled.npy", np.array(P, dtype=object))


def figures(outcome):
    assert (outcome.status, outcome.err) == (0, "")
    return {key: json.loads(outcome.out)[key] for key in KEYS}


def expected(*arguments, **options):
    found = compare_chains(*arguments, **options)
    return pytest.approx({key: getattr(found, key) for key in KEYS})


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(cli, way):
    for name, rows in {"p.csv": P, "q.csv": Q, "d.csv": D}.items():
        Path(name).write_bytes(SAVED[way](rows).encode())
    assert figures(cli("chain", "p.csv", "q.csv", "--distances", "d.csv", "--json")) == expected(P, Q, D)


def test_npy_bits_and_states(cli):
    np.save("p.npy", P)
    outcome = cli("chain", "p.npy", "--bits", 3, "--lambda", 0.5, "--method", "cumulative", "--json")
    assert figures(outcome) == expected(P, lam=0.5, bits=3, method="cumulative")
    outcome = cli("chain", "P", "two", "--states", "2,0", "--json")
    assert figures(outcome) == expected(P, np.full((2, 2), 0.5), states=[0, 2])


def test_a_method_of_rounding_is_refused_where_nothing_is_rounded(cli):
    for method in ("nearest", "cumulative"):
        outcome = cli("chain", "P", "Q", "--method", method)
        assert outcome.status == 2 and "--method says how" in outcome.err


def test_named_states_are_matched_by_name(cli):
    Path("q").write_text(named(Q, down=(2, 0, 1), across=(1, 0, 2)))
    Path("d").write_text(named(D, down=(1, 2, 0), across=(1, 2, 0)))
    assert figures(cli("chain", "named", "q", "--distances", "d", "--json")) == expected(P, Q, D)
    Path("q").write_text(text([[*NAMES, "from"], *([*Q[x], NAMES[x]] for x in (2, 0, 1))]))
    assert figures(cli("chain", "named", "q", "--json")) == expected(P, Q)
    Path("part").write_text(",rain,sun\nrain,0.5,0.5\nsun,0,1\n")
    assert figures(cli("chain", "named", "part", "--json")) == expected(P, [[0.5, 0.5], [0, 1]], states=[2, 0])
    assert "from state sun" in cli("chain", "named", "part").out


def test_rows_saved_with_few_digits_are_scaled_and_reported(cli):
    Path("thirds").write_text(text([[0.333333] * 3] * 3))
    assert "by up to 1e-06" in cli("chain", "thirds", "--bits", 8).out


def test_a_chain_past_the_limit_is_refused_before_it_is_made_dense():
    with pytest.raises(InputError, match="limit is 5,000"):
        compare_chains(sparse.eye_array(10**6), bits=8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("chain P Q", "does not settle"),
        ("chain P --bits 30", "Proved"),
        ("chain P P", "< 1e-15"),
        ("chain P --bits 0", "none below 1"),
        ("regimes --sizes 2 --epsilon 0.12", "Neutral"),
    ],
)
@pytest.mark.slow
def test_reports_and_plots(cli, call, words):
    outcome = cli(*call.split(), "--plot", "plot.svg")
    assert outcome.status == 0
    assert words in outcome.out
    assert "<svg" in Path("plot.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("chain", "Missing argument"),
        ("chain P", "--bits"),
        ("chain P Q --bits 8", "not both"),
        ("chain absent Q", "cannot read absent"),
        ("chain . Q", "cannot read"),
        ("chain P empty", "empty"),
        ("chain wide Q", "square"),
        ("chain ragged Q", "entries where other rows"),
        ("chain typo Q", "line 2"),
        ("chain short Q", "more digits"),
        ("chain columns Q", "transpose"),
        ("chain two negative", "-0.5"),
        ("chain nan two", "line 1"),
        ("chain vast two", "line 1"),
        ("chain overflowing two", "sums to"),
        ("chain pickled.npy Q", "object"),
        ("chain periodic two", "never mixes: it has period 2"),
        ("chain split two", "never mixes: it has 2 closed classes"),
        ("chain two P", "ideal chain first"),
        ("chain P two", "--states"),
        ("chain P two --states 0,0", "different"),
        ("chain P two --states 0,3", "from 0 to 2"),
        ("chain P two --states a,b", "whole numbers"),
        ("chain P --bits 3 --states 0,1,2", "no meaning"),
        ("chain named misnamed", "snow"),
        ("chain P Q --distances squared", "no metric"),
        ("chain P Q --distances half", "symmetric"),
        ("chain P Q --distances zeros", "no metric"),
        ("chain P Q --distances P", "diagonal"),
        ("chain P Q --distances two", "3 × 3"),
        ("chain P Q --lambda -1", "at least 0"),
        ("chain P Q --lambda nan", "finite"),
        ("chain P Q --epsilon 0", "epsilon"),
        ("chain P --bits -1", "bits"),
        ("chain P --bits 1000000000", "4,096"),
        ("chain P Q --plot nowhere/plot.png", "cannot write"),
        ("regimes --epsilon 0.5", "at most 0.12"),
        ("regimes --epsilon nan", "epsilon"),
        ("regimes --sizes 1000", "from 2 to 7"),
        ("regimes --plot plot.doc", ".png"),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_bad_calls(cli, call, cause):
    status, out, err = cli(*call.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
