import numpy as np
import pytest
from function_checks import SPECIAL, agrees, overflows, parts, simulated

import fixedwalk as fw

RNG = np.random.default_rng(1)
TIED = RNG.choice(SPECIAL, (3, 11))


@pytest.mark.parametrize("count", range(1, 11))
def test_the_network_sorts_every_sequence_of_zeros_and_ones(count):
    bits = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    agrees(np.sort, bits, sides=["float64"])


@pytest.mark.parametrize("axis", [0, -1, None])
def test_sorting_is_stable_with_nan_last(axis):
    agrees(lambda a: (np.sort(a, axis), np.argsort(a, axis, kind="stable")), TIED)


@pytest.mark.slow
def test_sorting_long_arrays_integers_and_booleans():
    def orders(a):
        return np.sort(a), a.argsort(stable=True)

    for array in (RNG.normal(size=777), RNG.integers(-3, 3, 37), RNG.random(9) < 0.5):
        agrees(orders, array, sides=["float64"])


def test_sorting_leaves_its_argument_unless_it_is_the_method():
    def both(a):
        other = a.copy()
        other.sort()
        return np.sort(a), a, other

    agrees(both, RNG.normal(size=5), sides=["float64"])


def test_median_and_partition():
    def middles(a):
        return np.median(a), np.median(a, 0), np.median(a, axis=1, keepdims=True), np.partition(a, 2)[:, 2]

    agrees(middles, RNG.normal(size=(3, 6)))
    agrees(middles, TIED)
    agrees(middles, RNG.integers(0, 9, (3, 6)))
    agrees(lambda a: np.argpartition(a, 3)[3], RNG.normal(size=7))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side):
    tables = [np.sort(RNG.choice(SPECIAL, count)) for count in range(10)]
    agrees(lambda v: [np.searchsorted(table, v, side) for table in tables], SPECIAL)
    agrees(lambda a, v: (a.searchsorted(v, side), np.searchsorted(a, 0.5, side)), tables[-1], TIED)
    agrees(lambda a, v: np.searchsorted(a, v, side, np.argsort(a)), RNG.integers(0, 9, 12), np.arange(-1, 10))


def test_a_long_table_takes_few_look_ups():
    table = np.sort(RNG.normal(size=100_000))
    agrees(lambda v: np.searchsorted(table, v), RNG.normal(size=20), sides=["float64"])


@pytest.mark.parametrize("right", [False, True])
def test_digitize(right):
    bins = np.array([-1, 0, 0.5, 0.5, 3])
    agrees(lambda x, own: [np.digitize(x, edges, right) for edges in (bins, bins[::-1], own)], SPECIAL, bins)
    with pytest.raises(fw.InputError, match="bins that fall"):
        simulated(np.digitize, SPECIAL, bins[::-1])


def test_interp():
    knots, heights = np.array([-1, 0, 0.25, 2]), RNG.normal(size=4)
    x = np.concatenate([SPECIAL, 2 * RNG.normal(size=20)])
    agrees(lambda x: (np.interp(x, knots, heights), np.interp(x, [0, 1], [3, 5], left=-7, right=9)), x)
    agrees(np.interp, x, knots, heights)
    assert not overflows(lambda x: np.interp(x, [0, 2**-10], [0, 1000]), [2.0**-11, -6e4, 6e4], format="float16")


def test_pairs_part_at_discrete_outcomes_alone():
    first, second = [0.9, 1.1], [1.1, 0.9]
    assert parts(np.argsort, first, second)
    assert not parts(np.argsort, first, [0.0, 5.0])
    assert parts(lambda x: np.searchsorted([0.0, 1.0], x), first, second)
    assert not parts(lambda x: (np.sort(x), np.median(x), np.interp(x, [0, 1, 2], [0, 1, 0])), first, second)
