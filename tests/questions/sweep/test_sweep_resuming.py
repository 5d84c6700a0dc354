"""A sweep that runs a user's code resumes when asked to, if that code and the settings are the same."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import fixedwalk as fw

PREAMBLE = """
import dataclasses, fractions, functools, os, threading
import numpy as np, fixedwalk as fw
measure, grid = "sample", {"k": 1}
"""

#: Each defines a measure or a grid that depends on the number that replaces KNOB.
PROGRAMS = {
    "constant": "def measure(k): return k * KNOB",
    "lambda": "measure = lambda k: k in {'a', 'b', 'c', KNOB}",
    "default": "def measure(k, *, by=KNOB): return k * by",
    "nested code": "def measure(k): return sum(KNOB for _ in range(k))",
    "decorated": "@functools.cache\ndef measure(k): return KNOB",
    "partial": "measure = functools.partial(lambda by, k: k * by, KNOB)",
    "method": "class C:\n  def f(self, k): return KNOB\nmeasure = C().f",
    "callable object": "class C:\n  def __call__(self, k): return KNOB\nmeasure = C()",
    "object": "@dataclasses.dataclass\nclass C:\n  by: int\nmeasure = lambda k: k.by\ngrid = {'k': C(KNOB)}",
    "mask": "measure = lambda k: int(k.sum())\ngrid = {'k': [np.ma.array([1, 2], mask=[KNOB == 1, 0])]}",
    "chain": "grid = {'walk': fw.Chain(lambda x, rng: x + KNOB * rng.random(x.shape), [0.0]), 'steps': 2}",
    "shipped chain": "grid = {'walk': fw.unadjusted_langevin(np.negative, [0.0], step_size=KNOB / 4), 'steps': 2}",
    "membership": "grid = {'body': fw.Membership(lambda x: abs(x[0]) <= 1 + KNOB * 1e-12, [0], 1, 2), 'steps': 2}",
}

#: These run none of the user's code.
BUILT_IN = {
    "body": "grid = {'body': fw.Box([0], [KNOB]), 'steps': 2}",
    "walk": "grid = {'walk': fw.BallWalk(fw.cube(2), radius=0.5 + KNOB * 1e-9), 'steps': 2}",
    "start": "grid = {'dimension': 1, 'start': [[fractions.Fraction(KNOB, 4)]], 'steps': 2}",
    "machine": "grid = {'machine': fw.Machine(format='float16', rows={'R': 20 + KNOB}, normal='table:4'), 'steps': 2}",
    "chain in a body": "grid = {'walk': fw.hit_and_run(fw.Box([0], [KNOB])), 'steps': 2}",
    "table": "open('t.csv', 'w').write('-1\\nKNOB\\n')\ngrid = {'normal': 'file:t.csv', 'dimension': 2, 'steps': 2}",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(program, knob=1, **options):
    names = {"__name__": "__main__"}
    exec(PREAMBLE + program.replace("KNOB", str(knob)), names)
    return fw.sweep(names["measure"], names["grid"], **{"out": "a.jsonl", "workers": 1, **options})


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_users_code_resumes_only_when_asked_and_unchanged(name):
    first = run(PROGRAMS[name])
    stored = Path("a.jsonl").read_bytes()
    with pytest.raises(fw.InputError, match="give resume=True"):
        run(PROGRAMS[name])
    with pytest.raises(fw.InputError, match=r"may be stale|different sweep"):
        run(PROGRAMS[name], 2, resume=True)
    assert run(f"# A comment.\n{PROGRAMS[name]}", resume=True).records == first.successes
    assert Path("a.jsonl").read_bytes() == stored


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_measure_resumes_unasked_unless_a_setting_has_changed(name):
    first = run(BUILT_IN[name])
    stored = Path("a.jsonl").read_bytes()
    with pytest.raises(fw.InputError, match=r"may be stale|different sweep"):
        run(BUILT_IN[name], 2)
    assert run(BUILT_IN[name]).records == first.successes
    assert Path("a.jsonl").read_bytes() == stored


def test_using_a_setting_does_not_change_it():
    for index, walk in enumerate([fw.hit_and_run(fw.simplex(2)), fw.BallWalk(fw.ball(2))]):
        grid = {"walk": walk, "machine": fw.Machine(normal="table:4"), "steps": 2}
        first, again = (fw.sweep("sample", grid, out=f"{index}.jsonl") for _ in range(2))
        assert again.records == first.successes


RUN_ALL = """
import json, sys
import fixedwalk as fw
hooks = []
sys.addaudithook(lambda event, _: event == "sys.addaudithook" and hooks.append(event))
for index, program in enumerate(json.load(sys.stdin)):
    names = {"__name__": "__main__"}
    exec(program, names)
    assert not fw.sweep(names["measure"], names["grid"], out=f"{index}.jsonl", resume=True, workers=1).failures
assert not hooks
"""


@pytest.mark.slow
def test_they_all_resume_in_another_process_and_leave_no_hook_there(folder):
    programs = [PREAMBLE + text.replace("KNOB", "1") for text in {**PROGRAMS, **BUILT_IN}.values()]
    for hash_seed in "12":
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        subprocess.run(
            [sys.executable, "-c", RUN_ALL], input=json.dumps(programs).encode(), env=environment, check=True
        )
    assert [path.read_text().count("\n") for path in folder.glob("*.jsonl")] == [2] * len(programs)


def test_a_sweep_that_uses_a_lock_a_cache_and_a_subprocess_resumes():
    lock, cache = threading.Lock(), {}

    def measure(k, held):
        with lock:
            assert k not in cache
            cache[k] = subprocess.run(["echo"], capture_output=True).returncode
        return k

    first = fw.sweep(measure, {"k": [1, 2], "held": lock}, out="a.jsonl")
    assert fw.sweep(measure, {"k": [1, 2], "held": lock}, out="a.jsonl", resume=True).records == first.successes


def test_records_added_by_force_never_pass_for_the_old_measures():
    run(PROGRAMS["constant"], 1)
    Path("a.jsonl").write_text(Path("a.jsonl").read_text().splitlines()[0])
    assert run(PROGRAMS["constant"], 2, force_resume=True)[0]["value"] == 2
    with pytest.raises(fw.InputError, match="added by a forced resume"):
        run(PROGRAMS["constant"], 1, resume=True)


def test_force_does_not_put_records_at_other_points():
    def measure(a, b):
        return a - b

    fw.sweep(measure, [{"a": 1, "b": 1}, {"a": 2, "b": 2}, {"a": 1, "b": 2}], out="a.jsonl", workers=1)
    with pytest.raises(fw.InputError, match="combine the settings in another way"):
        fw.sweep(measure, [{"a": 1, "b": 1}, {"a": 2, "b": 2}, {"a": 2, "b": 1}], out="a.jsonl", force_resume=True)


def test_the_command_resumes_a_shipped_chain_unasked_and_a_users_on_request(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text("import fixedwalk as fw\ndef walk(n):\n    return fw.BallWalk(fw.cube(n))\n")

    def sweep(chain, out, *more):
        return cli("sweep", "--dims", 2, "--epsilon", 0.3, "--effort", 1e6, "--chain", chain, "--out", out, *more)

    assert sweep("unadjusted-langevin", "a.jsonl") == sweep("unadjusted-langevin", "a.jsonl")
    assert "content of its settings" in sweep("mala", "a.jsonl").err
    first = sweep("mine.py:walk", "b.jsonl")
    assert "give --resume to" in sweep("mine.py:walk", "b.jsonl").err
    assert first.status == 0 and sweep("mine.py:walk", "b.jsonl", "--resume") == first
