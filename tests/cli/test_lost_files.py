"""No command overwrites an input, leaves a file after failing, or crashes with the status of a verdict."""

import os
import py_compile
import shlex
import subprocess
import sys
import time

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these tests use POSIX links and signals")
COMMAND = [sys.executable, "-m", "fixedwalk"]

MODEL = """
import sys
import numpy as np, fixedwalk as fw
mean = np.loadtxt("data.csv").mean()
chain = fw.Chain(lambda x, rng: 0.5 * (x + mean) + rng.standard_normal(x.shape), [0.0])
sized = lambda dimension: chain
normals = np.random.default_rng(0).standard_normal
leaves = fw.Chain(lambda x, rng: sys.exit(1), [0.0])
"""
FILES = {
    "p.csv": "1,1\n-1,1\n",
    "A.csv": "1\n-1\n",
    "b.csv": "2\n2\n",
    "data.csv": "1\n2\n",
    "table.csv": "-1\n1\n",
    "P.txt": "0.5,0.5\n0.5,0.5\n",
    "Q.txt": "0.25,0.75\n0.5,0.5\n",
    "D.txt": "0,2\n2,0\n",
    "values.txt": "0.5\n0.25\n" * 1000,
    "model.py": MODEL,
    "cached_generator.py": "def draw(count):\n    return [0.5] * count\n",
}

#: A command with the suffix of its output, and the input that the output is made to be.
CLASHES = [
    ("sample --body p.csv --out", ".csv", "p.csv"),
    ("sample --body A.csv --rhs b.csv --out", ".csv", "b.csv"),
    ("sample --chain hit-and-run:p.csv --out", ".csv", "p.csv"),
    ("sample --chain model.py:chain --out", ".csv", "model.py"),
    ("sample --chain model.py:chain --out", ".csv", "data.csv"),
    ("sample --normal file:table.csv --out", ".csv", "table.csv"),
    ("trace --body body.npz --dump", ".npz", "body.npz"),
    ("trace --normal model.py:normals --plot", ".svg", "model.py"),
    ("couple --body p.csv --plot", ".png", "p.csv"),
    ("bits --body p.csv --plot", ".png", "p.csv"),
    ("body p.csv --plot", ".png", "p.csv"),
    ("chain P.txt Q.txt --plot", ".png", "Q.txt"),
    ("chain P.txt Q.txt --distances D.txt --plot", ".png", "D.txt"),
    ("sweep --normal file:table.csv --csv", ".csv", "table.csv"),
    ("sweep --chain model.py:sized --csv", ".csv", "data.csv"),
    ("sweep --normal file:table.csv --out", ".jsonl", "table.csv"),
    ("audit values.txt --export", ".bin", "values.txt"),
    ("audit values.txt --plot", ".png", "values.txt"),
    ("audit values.txt --body p.csv --steps 10 --export", ".bin", "p.csv"),
    ("audit cached_generator:draw --export", ".bin", "cached_generator.py"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    np.savez(tmp_path / "body.npz", A=[[1], [-1]], b=[1, 1])
    py_compile.compile(tmp_path / "cached_generator.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("cached_generator", None)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(("line", "suffix", "source"), CLASHES)
def test_an_output_that_is_an_input_is_refused_before_the_run(cli, folder, line, suffix, source, link):
    link(source, output := f"output{suffix}")
    before = contents(folder)
    status, out, err = cli(*shlex.split(line), output)
    assert (status, out, err.count("\n")) == (2, "", 1)
    # "cannot write" is the refusal made on writing, which would come after the run.
    assert "would overwrite the" in err and "cannot write" not in err
    assert contents(folder) == before


def test_a_file_that_is_no_input_is_overwritten(cli, folder):
    assert cli("sample", "--body", "p.csv", "--steps", 5, "--out", "data.csv").status == 0
    assert (folder / "data.csv").read_text().startswith("chain,draw,x[0]")


@pytest.mark.parametrize(
    "line",
    [
        "sweep --csv a.png --plot ./a.png",
        "sweep --out a.jsonl --csv a.jsonl",
        "audit values.txt --export a.svg --plot a.svg",
        "sample --out to-nothing.csv --plot a.png",
        "sample --out data.csv --plot hard.png",
    ],
)
def test_two_outputs_may_not_be_one_file(cli, folder, line):
    os.symlink("a.png", "to-nothing.csv")
    os.link("data.csv", "hard.png")
    before = contents(folder)
    status, _, err = cli(*line.split())
    assert (status, "give each its own file" in err, contents(folder)) == (2, True, before)


@pytest.mark.parametrize(("stream", "mode"), [("stdin", "r"), ("stdout", "a")])
def test_an_output_may_not_be_a_redirected_stream(folder, stream, mode):
    before = contents(folder)
    with open("values.txt", mode) as file:
        line = [*COMMAND, "audit", "-", "--export", "values.txt"]
        done = subprocess.run(line, stderr=subprocess.PIPE, **{"stdin": subprocess.DEVNULL, stream: file})
    assert (done.returncode, b"it is also standard" in done.stderr, contents(folder)) == (2, True, before)


@pytest.mark.parametrize(
    "line",
    [
        "trace --radius 1e-4 --bits 8 --trials 10 --dump d.npz --plot p.png --json",
        "sample --radius 1e-4 --bits 8 --steps 10 --out data.csv --plot p.png --json",
        "sample --chain model.py:leaves --out data.csv",
    ],
)
def test_a_run_that_fails_writes_nothing(cli, folder, line):
    before = contents(folder)
    assert (cli(*line.split()).status, contents(folder)) == (2, before)


def test_a_crash_has_a_status_of_its_own_and_takes_back_earlier_outputs(cli, folder, monkeypatch):
    monkeypatch.setattr("fixedwalk.support.results.Result.plot", lambda _: 1 / 0)
    before = contents(folder)
    status, _, err = cli("sample", "--steps", 5, "--out", "data.csv", "--plot", "p.png")
    assert (status, "ZeroDivisionError" in err, contents(folder)) == (70, True, before)


@pytest.mark.slow
def test_a_negative_verdict_keeps_its_outputs(cli, folder):
    assert cli("audit", "values.txt", "--plot", "p.svg").status == 1
    assert (folder / "p.svg").exists()


def test_a_closed_pipe_keeps_the_outputs(folder):
    with subprocess.Popen([*COMMAND, "body", "cube:2", "--plot", "p.svg"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (process.returncode, (folder / "p.svg").exists()) == (141, True)


def test_sigterm_during_an_export_leaves_no_file(folder):
    before = contents(folder)
    with subprocess.Popen([*COMMAND, "audit", "-", "--export", "bits.bin"], stdin=subprocess.PIPE) as process:
        # The first partial file is only a trial of the folder, so wait for one that stays.
        sightings = 0
        while sightings < 10 and process.poll() is None:
            sightings = sightings + 1 if any(folder.glob(".*.partial")) else 0
            time.sleep(0.02)
        process.terminate()
        assert process.wait(10) == -15
    assert contents(folder) == before
