"""fixedwalk as a process: start-up, the compiled-code cache, signals and pipes."""

import functools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fixedwalk as fw

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these tests use POSIX signals and limits")
COMMAND = [sys.executable, "-m", "fixedwalk"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def test_help_and_import_load_nothing_heavy():
    code = "import sys; from fixedwalk.cli.main import run; run(['--help']); run(['trace', '-h']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], check=True, **PIPES).stdout
    assert "--rounding" in out
    assert not {"numpy", "numba", "scipy", "matplotlib", "mpmath", "gmpy2", "rich"} & set(out.splitlines()[-1].split())


def test_a_second_run_compiles_nothing(cli):
    arguments = ["trace", "--trials", "2000"]
    expected = cli(*arguments).out
    again = subprocess.run([*COMMAND, *arguments], check=True, **PIPES)
    assert (again.stdout, again.stderr) == (expected, "")


@pytest.fixture
def copy(tmp_path):
    """A copy of the package with a cold cache, and a way to start a small kernel from it."""
    shutil.copytree(Path(fw.__file__).parent, tmp_path / "fixedwalk", ignore=shutil.ignore_patterns("__pycache__"))
    code = """
import logging, sys, numpy as np
from fixedwalk.arithmetic.carriers.compiled import transposed
logging.basicConfig(level=logging.INFO)
for dtype in sys.argv[1:]:
    print(transposed(np.arange(1024, dtype=dtype).reshape(32, 32))[3, 1])
"""

    def start(*dtypes, **environment):
        environment = {**os.environ, "NUMBA_CACHE_DIR": "", **environment}
        return subprocess.Popen([sys.executable, "-c", code, *dtypes], cwd=tmp_path, env=environment, **PIPES)

    return tmp_path / "fixedwalk", start


@pytest.mark.slow
def test_two_first_runs_at_once_share_a_cache_that_notices_edits_elsewhere(copy):
    package, start = copy
    first, second = start("f8", "u4"), start("u4", "f8")
    outputs = first.communicate(), second.communicate()
    assert [out.split() for out, _ in outputs] == [["35.0", "35"], ["35", "35.0"]]
    assert "compiling" in outputs[0][1] + outputs[1][1]
    # One file for each specialisation, so that racing writers cannot swap them.
    assert len(list(package.rglob("*transpose_*.kernel"))) == 2
    assert start("u4", "f8").communicate() == ("35\n35.0\n", "")
    with (package / "arithmetic" / "simd" / "lanes.py").open("a") as file:
        file.write("# An edit in a file that the kernel only imports.\n")
    assert "compiling" in start("f8").communicate()[1]


@pytest.mark.slow
def test_a_read_only_install_uses_the_users_cache_folder_or_says_that_it_has_none(copy):
    package, start = copy
    # Permissions do not stop root, but a file in the way does.
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (blocked := folder / "__pycache__").touch()
    process = start("f8", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    out, err = process.communicate()
    assert (out, err.count("no cache can be written"), process.returncode) == ("35.0\n", 1, 0)
    assert not list(package.parent.rglob("*.kernel"))

    home = package.parent / "home"
    assert "no cache" not in start("f8", HOME=str(home), XDG_CACHE_HOME=str(home)).communicate()[1]
    assert len(list(home.rglob("*.kernel"))) == 1


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again_and_one_that_cannot_be_written_is_no_error(copy):
    package, start = copy
    start("f8").communicate()
    (cached,) = package.rglob("*.kernel")
    whole = cached.read_bytes()
    # Zeros in the machine code leave a valid pickle.
    code = whole.index(b"ELF" if sys.platform == "linux" else b"transpose")
    for damaged in (whole[: len(whole) // 2], whole[:code] + bytes(200) + whole[code + 200 :]):
        cached.write_bytes(damaged)
        out, err = start("f8").communicate()
        assert (out, "compiling" in err) == ("35.0\n", True)
    assert start("f8").communicate() == ("35.0\n", "")
    cached.unlink()
    cached.mkdir()
    process = start("f8")
    assert (process.communicate()[0], process.returncode) == ("35.0\n", 0)


def test_a_closed_pipe_ends_a_command_quietly():
    process = subprocess.Popen([*COMMAND, "body", "cube:3"], **PIPES)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


LONG_RUNS = [
    "sample --steps 1e11 --thin 1e9 --chains 2 --workers 2 --out draws.npy",
    *(
        pytest.param(line, marks=pytest.mark.slow)
        for line in [
            "trace --trials 1e8",
            "trace --bits 1000 --trials 5000 --dump all.npz",
            "couple --steps 1e9 --body cube:1000",
            "couple --steps 1e6 --reference mpmath",
            "bits --body cube:2048 --steps 1e12 --per-row",
            "sweep --dims 4096,8192,16384",
            "audit inverse-cdf:40 --law normal --samples 10000000000",
        ]
    ),
]


@pytest.mark.parametrize("line", LONG_RUNS)
@pytest.mark.slow
def test_ctrl_c_ends_a_command_and_leaves_no_file(line, tmp_path):
    # A shell starts background jobs with this signal ignored, and children would inherit that.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen([*COMMAND, *line.split()], cwd=tmp_path, preexec_fn=listen, **PIPES)
    time.sleep(3)
    assert process.poll() is None, process.stderr.read()
    process.send_signal(signal.SIGINT)
    try:
        _, err = process.communicate(timeout=10)
    finally:
        process.kill()
    assert (process.returncode, "Traceback" in err, list(tmp_path.iterdir())) == (130, False, [])


def test_a_file_that_a_users_code_left_open_is_written_at_exit(tmp_path):
    lines = ["import numpy", "log = open('log.txt', 'w')", "def draw(count):", "    log.write('called')"]
    (tmp_path / "mine.py").write_text("\n".join([*lines, "    return numpy.random.default_rng(0).normal(size=count)"]))
    command = [*COMMAND, "audit", "mine.py:draw", "--samples", "100"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "log.txt").read_text().startswith("called")
