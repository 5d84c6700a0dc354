"""Choices and permutations. These make under 50 comparisons of frequencies, so false alarms are below 5e-5."""

import itertools

import numpy as np
import pytest
from law_runs import FOUR_BITS, SIDES, frequencies_fit, plain, sampled, simulated
from program_runs import stretch

from fixedwalk.support.errors import InputError

P = np.array([0, 0.1, 0.42, 0, 0.3, 0.18, 0])
TABLE = np.array([0.0, 1.0, 2.0, 3.0])


def has_law(rows, chances):
    """Tell whether rows occur as often as a dictionary says, and no others occur."""
    counts = np.array([(rows == key).all(axis=1).sum() for key in chances])
    return counts.sum() == len(rows) and frequencies_fit(counts, len(rows), np.array(list(chances.values())))


def all_orders(n, k):
    orders = list(itertools.permutations(range(n), k))
    return dict.fromkeys(orders, 1 / len(orders))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (3, 1), (2, 2), (6, 3), (5, 5)])
@pytest.mark.parametrize("given", [plain, simulated])
def test_every_order_is_as_likely_as_any_other(n, k, given):
    rows = sampled(lambda x, rng: rng.choice(given(n, x), k, replace=False), k, 10_000, machine=FOUR_BITS)
    assert has_law(rows, all_orders(n, k))


@pytest.mark.parametrize(("n", "k"), [(10**6, 32), (40, 33), (1000, 1000)])
def test_distinct_places_are_those_of_swapping_one_at_a_time(n, k):
    found = sampled(lambda x, rng: rng.choice(n, k, replace=False), k, 20)
    all_targets = sampled(lambda x, rng: rng.integers(np.arange(k), n), k, 20).astype(int)
    for row, targets in zip(found, all_targets, strict=True):
        deck = {}
        for turn, target in enumerate(targets):
            deck[turn], deck[target] = deck.get(target, target), deck.get(turn, turn)
        assert row.tolist() == [deck[turn] for turn in range(k)]


def shuffled(make):
    def draw(x, rng):
        items = make(x)
        rng.shuffle(items)
        return items

    return draw


def shuffled_functions(x, rng):
    functions = [lambda k=k: k for k in range(4)]
    rng.shuffle(functions)
    return [function() for function in functions]


def shuffled_view(x, rng):
    both = np.stack([x + 9, x + TABLE])
    rng.shuffle(both[1])
    return both[1] + both[0] - 9


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, rng: rng.permutation(4),
        lambda x, rng: rng.permutation(TABLE),
        lambda x, rng: rng.permutation([0, 1, 2, 3]),
        lambda x, rng: rng.permutation(np.stack([x, x + TABLE]), axis=1)[1],
        lambda x, rng: rng.choice(x + TABLE, 4, replace=False),
        lambda x, rng: ["abcd".index(letter) for letter in rng.permutation(list("abcd"))],
        shuffled(lambda x: np.arange(4)),
        shuffled(lambda x: x + TABLE),
        shuffled(lambda x: list(range(4))),
        shuffled(lambda x: list(x + TABLE)),
        shuffled_functions,
        shuffled_view,
    ],
)
def test_anything_is_reordered_fairly(draw):
    assert has_law(sampled(draw, 4, 2000), all_orders(4, 4))


def test_a_plain_array_is_not_shuffled():
    with pytest.raises(InputError, match=r"test_choices.py:\d+: .* write x = rng.permutation\(x\)"):
        sampled(shuffled(lambda x: TABLE), 4, 1)
    assert TABLE.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("given", [plain, simulated])
@pytest.mark.parametrize("replace", [True, False])
def test_weights_are_followed_and_four_bits_are_found_out(given, replace):
    pairs = itertools.product(np.flatnonzero(P), repeat=2)
    chances = {(i, j): P[i] * P[j] / (1 if replace else 1 - P[i]) for i, j in pairs if replace or i != j}

    def draw(x, rng):
        return rng.choice(len(P), 2, replace, given(P, x))

    for options in SIDES.values():
        assert has_law(sampled(draw, 2, 2**16, **options), chances)
    coarse = sampled(draw, 2, 2**16, machine=FOUR_BITS)
    assert not has_law(coarse, chances)
    assert P[coarse.astype(int)].all()


def test_a_minibatch_never_touches_the_other_rows():
    run = stretch(lambda x, rng: rng.choice(2**32, 32, replace=False), np.zeros(32), steps=10)
    assert all(len(set(batch)) == 32 for batch in run.kept[0])
