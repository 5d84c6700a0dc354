"""Different settings never share a label, a seed or a fit, and other labels and seeds stay as they were."""

import functools
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import fixedwalk as fw


def labels_and_seeds(values, rng=0):
    found = fw.sweep(lambda x, rng: 0, {"x": values}, workers=1, rng=rng)
    return [(point["x"], point["rng"]) for point in found]


def langevin(step_size, dimension=1):
    return fw.unadjusted_langevin(np.negative, np.zeros(dimension), step_size=step_size)


def test_labels_and_seeds_are_those_of_the_first_release():
    released = [
        (1, 1, 1110561948214660),
        (True, True, 384639841786480),
        (None, None, 4267623095454906),
        ([1, 2], "1 2", 958534457132585),
        (list(range(20)), "array db73a849", 1044540363436573),
        (np.ones((10, 2)), "array 7d714eaa", 1549662335796200),
        (Path("p"), "p", 3400852430585128),
        (fw.cube(3), "cube:3", 2164026761825036),
        (fw.BallWalk(fw.cube(12), start=0.5), "cube:12, radius 0.288675, start array 8b351ba6", 8692089869060),
        (langevin(0.1), "unadjusted Langevin", 3976432829693809),
        (fw.Machine(bits=9, rounding="down", rows={"R": 4}), "bits=9, rounding=down, rows=R=4", 639322212974361),
        (functools.partial(pow, 2, mod=3), "pow(0=2, mod=3)", 3561885812373822),
    ]
    assert labels_and_seeds([row[0] for row in released], rng=3) == [row[1:] for row in released]


@pytest.mark.parametrize(
    "values",
    [
        [langevin(0.01), langevin(0.5)],
        [lambda: 1, lambda: 2],
        [*map(lambda by: lambda: by, (1, 2))],
        [fw.Box([0], [1]), fw.Box([0], [2])],
        [fw.BallWalk(fw.cube(2), radius=0.1), fw.BallWalk(fw.cube(2), radius=0.10000001)],
        [fw.Machine(normal=np.random.default_rng(seed)) for seed in (0, 1)],
        [None, np.inf, -np.inf, np.nan, "None"],
        [1, "1", 1.0, True, np.float16(1)],
        [1 / 3, Fraction(1, 3)],
        [[[1, 2], [3]], [[1], [2, 3]], "1 2 3", "1 2 3 #1"],
        [range(2), range(3)],
        [1j, 2j],
        [iter([1]), (k for k in [1]), (k for k in [1])],
    ],
)
def test_different_values_get_different_labels_and_seeds(values):
    labels, seeds = zip(*labels_and_seeds(values), strict=True)
    assert len(set(map(str, labels))) == len(set(seeds)) == len(values)


def test_equal_values_share_a_label_and_are_numbered_in_order():
    chains = [langevin(0.5), langevin(0.01), langevin(0.5)]
    assert [label[-2:] for label, _ in labels_and_seeds(chains)] == ["#1", "#2", "#1"]
    assert len(set(labels_and_seeds([langevin(0.5), langevin(0.5)]))) == 1
    used = fw.BallWalk(fw.simplex(2))
    fw.sample(used, steps=2)
    assert len(set(labels_and_seeds([used, fw.BallWalk(fw.simplex(2))]))) == 1
    assert {label for label, _ in labels_and_seeds([4, np.int64(4)])} == {4}


def test_a_result_does_not_undo_a_number():
    found = fw.sweep(lambda walk: {"walk": walk.name}, {"walk": [langevin(0.1), langevin(0.2)]}, workers=1)
    assert (found[1]["walk"], found[1]["result.walk"]) == ("unadjusted Langevin #2", "unadjusted Langevin")


@pytest.mark.slow
def test_two_families_of_walks_share_no_fit():
    families = [lambda n: fw.BallWalk(fw.cube(n)), lambda n: fw.BallWalk(fw.cube(n), radius=0.01)]
    grid = {"dimension": [2, 4], "steps": 2, "epsilon": 0.2, "effort": 1e6, "brief": True}
    both = fw.sweep("bits", {"walk": families, **grid}, workers=1)
    assert not both.failures and both.fit is None and both.proved_fit is None
    assert "<lambda> #2" in str(both)
    assert fw.sweep("bits", {"walk": families[0], **grid}, workers=1).fit is not None


def test_close_settings_stay_apart_in_the_report():
    found = fw.sweep(lambda size, rate: size * rate, {"size": [1, 2], "rate": [0.10001, 0.10002]}, workers=1)
    assert "0.10002" in str(found)
    assert len(found.plot().axes[0].lines) == 2


def test_a_function_named_like_a_built_in_measure_is_reported_as_itself():
    def bits(dimension):
        return 1234 * dimension

    found = fw.sweep(bits, {"dimension": [1, 2]}, workers=1)
    assert "2,468" in str(found) and found.plot().axes[0].get_ylabel() == "value"
