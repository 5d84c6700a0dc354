"""Sweeps on worker processes and on Dask: the same records, whatever is killed."""

import contextlib
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fixedwalk as fw

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these watch processes through /proc")

# It has no __main__ guard. Its early points wait while the file "hold" exists.
SCRIPT = """
import json, os, pathlib, time
import numpy as np, fixedwalk as fw

def measure(k, rng):
    print("chatter")
    while k < 2 and os.path.exists("hold"):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(0.02)
    return np.random.default_rng(rng).normal()

print(json.dumps(fw.sweep(measure, {"k": range(6)}, out="a.jsonl", resume=True, workers=2).records))
"""


def draw(k, rng):
    return np.random.default_rng(rng).normal()


def expected():
    return fw.sweep(draw, {"k": range(6)}, workers=1).records


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@contextlib.contextmanager
def running(folder, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell's background jobs ignore SIGINT, and so would this child.
    hear = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, preexec_fn=hear, process_group=0, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_a_killed_sweep_leaves_no_worker_and_resumes_to_the_same_records(tmp_path):
    (tmp_path / "run.py").write_text(SCRIPT)
    (tmp_path / "hold").touch()
    out = tmp_path / "a.jsonl"
    with running(tmp_path, "run.py") as process:
        wait_for(lambda: len([*tmp_path.glob("*.pid")]) == 2 and out.read_bytes().count(b"\n") == 5)
        with pytest.raises(fw.InputError, match="another sweep is writing"):
            fw.sweep(draw, {"k": range(6)}, out=out)
        process.kill()
        wait_for(lambda: not any(alive(file.stem) for file in tmp_path.glob("*.pid")), 5)
    out.write_bytes(out.read_bytes()[:-20])
    (tmp_path / "hold").unlink()
    with running(tmp_path, "run.py") as process:
        printed, chatter = process.communicate()
    assert json.loads(printed) == expected()
    assert chatter.count(b"chatter") == 3


@pytest.mark.slow
def test_ctrl_c_ends_the_command_and_its_workers(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, pathlib, time, fixedwalk as fw\n"
        "def chain(n):\n"
        "    if n > 2:\n"
        "        pathlib.Path(f'{os.getpid()}.pid').touch()\n"
        "        time.sleep(600)\n"
        "    return fw.BallWalk(fw.cube(n))\n"
    )
    with running(tmp_path, "-m", "fixedwalk", "sweep", "--chain", "slow.py:chain", "--workers", "2") as process:
        wait_for(lambda: len([*tmp_path.glob("*.pid")]) == 2, 600)
        # A terminal signals the whole group.
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(5) == 130
        assert not any(alive(file.stem) for file in tmp_path.glob("*.pid"))
        assert [line for line in process.stderr if b"compiling" not in line] == []


@pytest.mark.slow
def test_a_crashing_worker_fails_one_point():
    result = fw.sweep(lambda k: os._exit(7) if k == 3 else os.getpid(), {"k": range(5)}, workers=2)
    assert [point["k"] for point in result.failures] == [3] and "EXIT(7)" in result[3]["error"]
    assert os.getpid() not in [point["value"] for point in result]


@pytest.mark.slow
def test_a_standard_process_pool_takes_a_lambda():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = fw.sweep(lambda k, rng: np.random.default_rng(rng).normal(), {"k": range(6)}, executor=pool)
    assert found.records == expected()


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as started:
        yield started


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_records(cluster, tmp_path):
    marker = tmp_path / "killed"

    def measure(k, rng):
        if k == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return fw.couple(fw.BallWalk(fw.cube(k + 1)), fw.Machine(bits=10), steps=20, chains=200, rng=rng)

    found = fw.sweep(measure, {"k": range(6)}, executor=cluster.scheduler_address, out=tmp_path / "a.jsonl")
    assert marker.exists() and not found.failures
    assert found.records == fw.sweep(measure, {"k": range(6)}, workers=1).records


@pytest.mark.slow
def test_the_command_gives_the_same_records_here_on_workers_and_on_dask(cluster, cli):
    command = ("sweep", "--dims", "2,3,4", "--epsilon", "0.1", "--effort", "1e7", "--json")
    places = (("--workers", 1), ("--workers", 2), ("--scheduler", cluster.scheduler_address))
    here, local, remote = (cli(*command, *place).out for place in places)
    assert here == local == remote
    assert all(point["measured"] for point in json.loads(here)["points"])


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("fixedwalk.questions.executors._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(fw.InputError, match="cannot reach a Dask scheduler"):
            fw.sweep(draw, {"k": 1}, executor=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
