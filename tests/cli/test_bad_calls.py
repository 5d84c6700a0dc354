"""Bad calls of every command: exit status 2, and one line that names the cause."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

FILES = {
    "empty.csv": "",
    "half.csv": "-1,0,0\n0,-1,0\n",
    "none.csv": "1,-1\n-1,-1\n",
    "dot.csv": "1,0\n-1,0\n",
    "huge.ine": "begin\n2 2 real\n1e999999999 -1\n1 1\nend\n",
    "short.ine": "begin\n3 2 integer\n1 -1\n1 1\nend\n",
    "P.csv": "0.5,0.5\n0.5,0.5\n",
    "leaky.csv": "0.5,0.4\n0.5,0.5\n",
    "flip.csv": "0,1\n1,0\n",
    "same.txt": "0.5\n" * 5000,
    "wrong.py": "import fixedwalk\nfixedwalk.Machine(bits=5000)\n",
    "notes.jsonl": "my own notes\n",
    "mine.py": "def broken(count):\n    raise RuntimeError('no entropy')\n\ndef short(count):\n    return [0.5]\n",
}

CALLS = [
    ("trase", "No such command"),
    ("trace --trails 5", "--trials"),
    ("trace --bits 5000", "4,096"),
    ("trace --bits many", "--bits"),
    ("trace --bits 8 --format float16", "give one"),
    ("trace --format Q8", "Q8.24"),
    ("trace --format Q1.0", "from 2"),
    ("trace --format e99m3", "exponent_bits"),
    ("trace --rounding closest", "nearest-even"),
    ("trace --format float16 --overflow wrap", "needs fixed point"),
    ("trace --overflow ieee", "needs floating point"),
    ("trace --format Q3.8 --overflow raise", "overflowed Q3.8"),
    ("trace --row Z=Q8.8", "no row 'Z'"),
    ("trace --row R", "R=Q16.16"),
    ("trace --normal gauss", "inverse-cdf"),
    ("trace --normal sum:0", "terms=0"),
    ("trace --normal clipped:nan", "clip=nan"),
    ("trace --normal file:missing.csv", "missing.csv"),
    ("trace --normal mine.py:broken", "no entropy"),
    ("trace --normal mine.py:absent", "absent"),
    ("trace --uniform modulo:99,3", "modulus=99"),
    ("trace --uniform tilted:2", "tilt=2"),
    ("trace --trials 0", "--trials 0 is not allowed"),
    ("trace --trials 2.5", "whole number"),
    ("trace --trials 4e9", "memory"),
    ("trace --trials 1e7 --body cube:1000 --dump all.npz", "memory"),
    ("trace --trials 5 --show 5", "from 0 to 4"),
    ("trace --dump nowhere/d.npz", "cannot write"),
    ("trace --dump d.txt", ".npz"),
    ("trace --plot p.doc", ".png"),
    ("trace --body cube:0", "dimension"),
    ("trace --body cube:1000000000", "65,536"),
    ("trace --body torus:3", "torus:3"),
    ("trace --radius -1", "--radius -1 is"),
    ("trace --radius nan", "--radius nan is"),
    ("trace --seed -1", "--seed"),
    ("trace --workers 0", "--workers 0 is"),
    ("trace --random-bits 64", "from 1 to 32"),
    ("trace --chain mine.py:nothing", "nothing"),
    ("trace mine.py:chain", "follows --chain"),
    ("trace --chain mine.py", "like mine.py:chain"),
    ("trace --chain mine.py:short", "fw.Chain(step, start=np.zeros(8))"),
    ("trace --chain wrong.py:chain", "raised InputError: bits=5000 is not allowed"),
    ("trace --chain mala:0", "'mala:0' has no dimension"),
    ("trace --bits float16", "to --format"),
    ("trace --format 16", "to --bits"),
    ("trace --row R=fp33", "--row R=fp33 is unknown"),
    ("trace --accumulator=fp33", "--accumulator fp33 is unknown"),
    ("trace --bits 9 --overflow ieee", "9 fraction bits are fixed point"),
    ("trace --body cube:2 --start 1/3,7/2", "--start 1/3,7/2 lies outside"),
    ("bias --no-coordinates", "--no-coordinates leaves nothing to judge; give --quantity too."),
    ("bits --goal estimates --tau 5", "--tau is for --goal path"),
    ("bits --steps 10 --tau 5", "--steps and --tau both"),
    ("sweep --dims 8..2", "--dims 8..2 is not allowed"),
    ("couple --steps 1e13", "--steps 1e13 is"),
    ("couple --chains 4e9", "memory"),
    ("couple --coupling maximal", "mirror"),
    ("couple --lambda 0", "--lambda 0 is"),
    ("couple --body cube:2 --start 0,0,0", "3 coordinates"),
    ("couple --body cube:2 --start 0,1.5", "x[1]"),
    ("couple --start middle", "spread"),
    ("couple --body ball:2 --start 0.7,0.7 --bits 2", "when rounded"),
    ("sample --steps 1e12", "raise thin"),
    ("sample --steps 10 --thin 20", "--thin 20 is"),
    ("sample --out draws.xlsx", ".npy or .csv"),
    ("sample --out folder.csv", "not an ordinary file"),
    ("sample --normal mine.py:short", "gave 1 values"),
    ("sample --radius 1e-9", "rounds to zero"),
    ("sample --radius 1e3", "nothing is accepted"),
    ("sample --body half.csv", "unbounded"),
    ("sample --body none.csv", "empty"),
    ("sample --body dot.csv", "point"),
    ("bits --epsilon 2", "epsilon"),
    ("bits --steps 0", "steps"),
    ("sweep --steps __import__('os').getcwd()", "steps"),
    ("sweep --steps n^n^n^n", "steps"),
    ("sweep --dims 2,x", "dims"),
    ("sweep --out nowhere/s.jsonl", "nowhere"),
    ("sweep --out notes.jsonl", "notes.jsonl"),
    ("audit", "SOURCE"),
    ("audit missing.npy --law normal", "missing.npy"),
    ("audit empty.csv --law normal", "empty.csv"),
    ("audit pickled.npy --law normal", "pickle"),
    ("audit mine.py:broken --law normal", "no entropy"),
    ("audit same.txt --law couchy", "law"),
    ("chain P.csv", "perturbed chain"),
    ("chain P.csv leaky.csv", "0.9"),
    ("chain flip.csv P.csv", "never mixes"),
    ("chain P.csv P.csv --distances leaky.csv", "metric"),
    ("regimes --epsilon 5", "epsilon"),
    ("body huge.ine", "exponent"),
    ("body short.ine", "3 rows"),
    ("body empty.csv", "empty.csv"),
    ("body pickled.npy", "pickle"),
    ("body folder.csv", "folder.csv"),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    np.save(tmp_path / "pickled.npy", np.array([{}, 1], object))
    (tmp_path / "folder.csv").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def check(folder, words, status, out, err):
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert words in err
    assert all((folder / name).read_text() == text for name, text in FILES.items())
    assert len([path for path in folder.iterdir() if path.name != "__pycache__"]) == len(FILES) + 2


@pytest.mark.parametrize(("line", "words"), CALLS)
def test_a_bad_call_gets_one_line(cli, folder, line, words):
    check(folder, words, *cli(*shlex.split(line, posix=False)))


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="the cap on memory is a POSIX limit")
@pytest.mark.parametrize(("line", "words"), CALLS)
def test_it_does_so_as_a_process_within_2_gb_and_10_seconds(cli, folder, line, words):
    import resource

    arguments = shlex.split(line, posix=False)
    cli(*arguments)  # Fills the cache of compiled code.
    done = subprocess.run(
        [sys.executable, "-m", "fixedwalk", *arguments],
        capture_output=True,
        text=True,
        timeout=10,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2),
    )
    check(folder, words, done.returncode, done.stdout, done.stderr)
