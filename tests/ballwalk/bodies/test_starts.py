"""Spread starts fill the grid of any format."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import exact_array
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.ballwalk.starts import Starts

BODIES = {
    "cube": fw.cube(2),
    "long box": fw.Box([0, 5], [3e6, 5.001]),
    "distant box": fw.Box([2**60], [2**60 + 3]),
    "segment": fw.ball(1),
    "simplex": fw.simplex(2),
    "needle": fw.Polytope([[1, -1], [-1, 1], [1, 1], [-1, -1]], [1e-10, 1e-10, 1, 1]),
}


def starts(body, chains, carrier=None, **machine):
    setup = Setup(fw.BallWalk(body), fw.Machine(**machine))
    points = Starts(setup, carrier or setup.precision.carrier, 0).of(np.array(chains), Counter())
    return [[Fraction(*map(int, x.as_integer_ratio())) for x in point] for point in exact_array(points)]


def is_even(digits):
    """Whether four digits are equally common. False alarms: one in a million."""
    return stats.chisquare(np.bincount(digits, minlength=4)).pvalue > 1e-6


def test_the_check_rejects_numbers_of_32_bits():
    words = np.random.default_rng(0).integers(2**32, size=400)
    assert is_even(words % 4) and not is_even(2 * words % 4)


@pytest.mark.parametrize("bits", [40, 60, 80, 200])
@pytest.mark.parametrize("name", BODIES)
def test_every_pair_of_bits_varies(name, bits):
    body = BODIES[name]
    points = starts(body, range(400), bits=bits)
    assert all(map(body.contains, points))
    for coordinate in zip(*points, strict=True):
        for place in range(20, bits + 1, 2):
            assert is_even([int(x * 2**place) % 4 for x in coordinate]), place


@pytest.mark.parametrize(("format", "precision"), [("e8m31", 32), ("float64", 53), ("binary128", 113)])
def test_the_last_bits_of_a_float_vary(format, precision):
    large = [x for (x,) in starts(fw.cube(1), range(800), format=format) if abs(x) >= 0.5]
    assert is_even([int(x * 2**precision) % 4 for x in large])


@pytest.mark.parametrize("bits", [30, 70, 200])
def test_a_wide_start_depends_on_neither_its_neighbours_nor_the_carrier(bits):
    body = fw.simplex(3)
    assert starts(body, [7, 2], WideCarrier(300), bits=bits) == starts(body, range(8), bits=bits)[7::-5]


def test_a_wider_format_refines_the_same_start():
    ((coarse,),), ((fine,),) = (starts(fw.ball(1), [0], bits=bits) for bits in (20, 4096))
    assert abs(coarse - fine) <= Fraction(1, 2**21) and fine.denominator > 2**4080
