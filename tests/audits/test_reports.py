"""Verdicts at each doubling, and the plot of the first finding."""

import io
import itertools
import sys

import numpy as np
import pytest
from audits import zoo

from fixedwalk.audits import run
from fixedwalk.audits.api import audit
from fixedwalk.support.errors import InputError


@pytest.fixture
def short_head(monkeypatch):
    monkeypatch.setattr(run, "HEAD", 2**12)


def going_wrong(after):
    """An endless source of words, whose top bit is stuck after some blocks of 4,096."""
    rng = np.random.default_rng(0)
    return (
        rng.integers(2 ** (32 if block < after else 31), size=2**12, dtype=np.uint32) for block in itertools.count()
    )


def test_each_doubling_is_reported_and_a_flaw_stops_the_audit_only_if_asked(short_head):
    seen = []
    assert audit(going_wrong(2), samples=2**15, report=seen.append).samples == 2**15
    assert [(each.samples, each.verdict) for each in seen] == [(4096, "clean"), (8192, "clean"), (16384, "flawed")]

    stopped = audit(going_wrong(2), samples=10**12, stop_at_flaw=True)
    assert (stopped.samples, stopped.verdict, stopped.stopped) == (16384, "flawed", True)


def test_all_the_verdicts_share_one_budget(short_head):
    x = np.random.default_rng(0).standard_normal(2**13) + 0.1
    plain, watched = audit(x), audit(x, report=lambda so_far: None)
    assert watched.findings[0].p_value == pytest.approx(2 * plain.findings[0].p_value, rel=1e-6, abs=0)


def test_a_long_audit_of_a_pipe_reports_unasked(short_head, cli, monkeypatch):
    piped = b"".join(block.tobytes() for block in itertools.islice(going_wrong(2), 64))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(piped))))
    done = cli("audit", "-", "--dtype", "uint32", "--samples", "1e12", "--stop-at-flaw")
    assert done.status == 1 and "16,384 values" in done.out
    assert done.err.splitlines() == ["4,096 values: clean", "8,192 values: clean"]


@pytest.mark.parametrize("options", [{"report": True}, {"stop_at_flaw": "yes"}])
def test_wrong_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        audit(np.zeros(10), **options)


def test_a_narrow_hole_is_drawn_at_its_depth():
    x = np.random.default_rng(0).standard_normal(400_000)
    x = x[(np.abs(x) > 0.002) | (np.arange(x.size) % 10 < 3)]
    panel = audit(x).plot().axes[0]
    ratios, edges, _ = panel.patches[0].get_data()
    assert "too light" in " ".join(panel.get_title().split())
    assert ratios.min() == pytest.approx(0.3, abs=0.1)
    assert edges[ratios.argmin()] < 0 < edges[ratios.argmin() + 1]


@pytest.mark.parametrize("name", ["RANDU", "R250", "MINSTD", "one block copied", "Box-Muller on bfloat16 uniforms"])
def test_the_first_panel_is_the_first_finding(name):
    law, generator = zoo.FAULTY[name]
    result = audit(generator(20_000, np.random.default_rng(0)), law)
    panel = result.plot().axes[0]
    assert panel.has_data() and result.findings[0].message.startswith(panel.get_title().split("\n")[0])
