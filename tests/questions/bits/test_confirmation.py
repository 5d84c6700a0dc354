"""The stages of a confirmation, on made-up pairs whose chance of failure is known."""

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.questions.bits import widths
from fixedwalk.questions.bits.search import CoupledRuns, PathStudy
from fixedwalk.questions.runs import kind_of

EPSILON, PAIRS, CONFIDENCE, RUNS = 0.2, 2000, 0.7, 1500


def confirmations(chance, runs):
    """Return whether each confirmation passed, and the pairs that it took."""
    random = np.random.default_rng(0)

    class MadeUp(PathStudy):
        def affordable(self, width):
            return 1

        def probe(self, width, steps, chains, *, last):
            distances = np.where(random.random(chains) < chance, np.inf, 0.0)
            return CoupledRuns(self, width, steps, distances, np.zeros(chains), 0, chains)

    study = MadeUp(kind_of(fw.BallWalk(fw.cube(2))), fw.Machine().with_width, 1, EPSILON, CONFIDENCE, 1e9, 0)
    found = [widths._confirmation(study, 16, PAIRS, CONFIDENCE, last=False) for _ in range(runs)]
    return np.array([width is not None for _, width in found]), np.array([probe.chains for probe, _ in found])


@pytest.fixture(autouse=True)
def no_evidence(monkeypatch):
    monkeypatch.setattr(widths, "_counted", lambda *_: widths.MeasuredWidth(16))


def test_the_stages_together_keep_to_the_error_rate(monkeypatch):
    """A true rate of 0.3 would exceed 0.34 once in 2,500 runs of this test."""
    assert confirmations(EPSILON, RUNS)[0].mean() < 0.34
    monkeypatch.setattr(widths, "_STAGES", [(share, 1) for share, _ in widths._STAGES])
    assert confirmations(EPSILON, RUNS)[0].mean() > 0.34


@pytest.mark.parametrize(("chance", "passes"), [(EPSILON / 2, True), (EPSILON * 2, False)])
def test_a_clear_case_takes_a_quarter_of_the_pairs(chance, passes):
    passed, pairs = confirmations(chance, 20)
    assert (passed == passes).all()
    assert (pairs == PAIRS // 4).all()
