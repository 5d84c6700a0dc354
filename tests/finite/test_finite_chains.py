import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from finite_oracles import LAMS, brute_prohorov, laws, metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from fixedwalk.distances.finite import prohorov
from fixedwalk.finite.compare import compare_chains
from fixedwalk.finite.constants import lipschitz_constant, step_error
from fixedwalk.finite.counterexamples import counterexample
from fixedwalk.finite.longrun import closed_classes, stationary_law, threshold_time
from fixedwalk.finite.regimes import regimes
from fixedwalk.finite.round_chain import round_chain
from fixedwalk.support.errors import InputError


def chains(count, least=0):
    return st.lists(laws(count, least), min_size=count, max_size=count).map(np.array)


@st.composite
def perturbations(draw):
    """A chain that mixes, and a copy that is mostly close enough for the bound to be below 1."""
    count = draw(st.integers(2, 4))
    ideal = (3 * draw(chains(count)) + draw(chains(count, least=1))) / 4
    share = Fraction(1, draw(st.sampled_from([10**4, 300, 30, 1])))
    return ideal, ideal + share * (draw(chains(count)) - ideal), draw(metrics(count)), draw(LAMS)


def stepwise_tau(matrix):
    power = matrix
    for time in itertools.count(1):
        if max(abs(row - power).sum(axis=1).max() for row in power) / 2 <= 1 / math.e:
            return time
        power = power @ matrix


@settings(max_examples=60)
@given(perturbations())
def test_constants_are_their_definitions(case):
    ideal, perturbed, distances, lam = case
    delta = max(brute_prohorov(p, q, distances, lam) for p, q in zip(ideal, perturbed, strict=True))
    pairs = itertools.combinations(range(len(ideal)), 2)
    lipschitz = max(brute_prohorov(ideal[x], ideal[y], distances, lam) / distances[x, y] for x, y in pairs)
    assert step_error(*case) == delta
    assert lipschitz_constant(ideal, distances, lam) == lipschitz
    assert lipschitz_constant(ideal.astype(float), distances, lam) == pytest.approx(lipschitz, abs=1e-12)
    assert lipschitz_constant(ideal, None, lam) == lipschitz_constant(ideal, distances > 0, lam)
    assert threshold_time(ideal) == stepwise_tau(ideal)
    law = stationary_law(ideal)
    assert law.sum() == 1
    assert (law @ ideal == law).all()


def test_the_true_distance_never_exceeds_the_bound():
    ratios = []

    @settings(max_examples=150)
    @given(perturbations(), st.booleans())
    def check(case, exact):
        found = compare_chains(*(case if exact else [np.array(x, float)[()] for x in case]))
        for moment in found.curve:
            assert moment.distance <= moment.bound + 1e-14
        assert found.gap <= found.bound + 1e-14
        assert not found.guaranteed or found.bound <= found.epsilon
        ratios.append(found.gap / found.bound if 1e-9 < found.bound < 1 else 0)

    check()
    # The bound was often in force, and sometimes close: one that is ten times too small would fail.
    assert np.count_nonzero(ratios) > 50
    assert max(ratios) > 0.1


@pytest.mark.parametrize(("count", "lam"), [(12, 1), (25, 0.3), (110, 1)])
def test_shortcuts_agree_with_trying_every_start_and_pair(count, lam):
    rng = np.random.default_rng(count)
    points = rng.permutation(np.stack(np.divmod(np.arange(count), 5), axis=1)) / 20
    distances = cdist(points, points)
    ideal = rng.uniform(1, 2, (count, count)) * (distances < 0.08)
    ideal /= ideal.sum(axis=1, keepdims=True)
    found = compare_chains(sparse.csr_array(ideal), None, distances, lam, bits=4)
    law = np.linalg.matrix_power(ideal, 10**5)[0]
    assert found.stationary == pytest.approx(law, abs=1e-11)
    assert found.tau == stepwise_tau(ideal)
    pairs = [(x, y) for x, y in np.argwhere(np.triu(distances * found.lipschitz < 1.1, 1))]
    steepest = max(prohorov(ideal[x], ideal[y], distances, lam) / distances[x, y] for x, y in pairs)
    assert found.lipschitz == pytest.approx(steepest)
    for moment in found.curve[::4]:
        each = [
            prohorov(row, law, distances, lam) for row in np.linalg.matrix_power(round_chain(ideal, 4), moment.time)
        ]
        assert moment.distance == pytest.approx(max(each), abs=1e-9)
        assert moment.distance == pytest.approx(each[moment.worst_start], abs=1e-9)


def test_a_periodic_reducible_chain_on_a_subset():
    ideal = np.tile([0.1, 0.2, 0.3, 0.15, 0.25], (5, 1))
    perturbed = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0.5, 0, 0.5, 0]]
    found = compare_chains(ideal, perturbed, states=[4, 1, 2, 0])
    assert [(c.states, c.period) for c in found.closed_classes] == [((4, 1), 2), ((2,), 1)]
    assert [c.gap for c in found.closed_classes] == pytest.approx([0.8, 0.7])
    assert found.closed_classes[0].stationary_gap == pytest.approx(0.55)
    assert found.worst_start in (1, 4)
    assert [found.gap, found.curve[-1].distance, found.delta] == pytest.approx([0.8] * 3)
    assert found.delta_state == 4


@given(
    st.integers(1, 6).flatmap(
        lambda n: st.lists(st.sets(st.integers(0, n - 1), min_size=1, max_size=2), min_size=n, max_size=n)
    )
)
def test_closed_classes_against_powers(targets):
    count = len(targets)
    matrix = np.array([[Fraction(y in row, len(row)) for y in range(count)] for row in targets])
    powers = [np.linalg.matrix_power((matrix > 0).astype(int), t) > 0 for t in range(1, 2 * count + 1)]
    reach = np.any(powers, axis=0)
    closed = {tuple(np.flatnonzero(reach[x])) for x in range(count) if reach[reach[x], x].all()}
    found = closed_classes(matrix)
    assert {tuple(c.states) for c in found} == closed
    for c in found:
        inner = matrix[np.ix_(c.states, c.states)]
        assert c.period == math.gcd(*(t for t, power in enumerate(powers, 1) if power.diagonal()[c.states].any()))
        assert (c.stationary @ inner == c.stationary).all()
        assert all((c.phases[x] + 1) % c.period == c.phases[y] for x, y in np.argwhere(inner > 0))


def test_very_slow_and_very_lopsided_chains_keep_their_digits():
    slow = [[1 - 1e-13, 1e-13], [3e-13, 1 - 3e-13]]
    assert stationary_law(slow) == pytest.approx([0.75, 0.25], rel=1e-14)
    assert threshold_time(slow) == pytest.approx(2.5e12, rel=1e-10)
    rising = np.diag(np.full(399, 0.9), 1) + np.diag(np.full(399, 0.1), -1)
    rising[0, 0], rising[-1, -1] = 0.1, 0.9
    assert stationary_law(rising)[:99:-1] == pytest.approx(8 / 9 / 9.0 ** np.arange(300), rel=1e-11, abs=0)
    with pytest.raises(InputError, match="has not mixed"):
        threshold_time([[1.0, 1e-30], [1e-30, 1.0]])


@given(chains(3), st.sampled_from([0, 1, 2, 3]))
def test_rounding_is_the_nearest_row_or_the_sampled_one(matrix, bits):
    tickets = 2**bits
    rows = [
        np.array(row) * Fraction(1, tickets)
        for row in itertools.product(range(tickets + 1), repeat=3)
        if sum(row) == tickets
    ]
    sampled = round_chain(matrix, bits, method="cumulative")
    for row, rounded, drawn in zip(matrix, round_chain(matrix, bits), sampled, strict=True):
        assert any((rounded == other).all() for other in rows)
        assert abs(rounded - row).sum() == min(abs(other - row).sum() for other in rows)
        picks = [np.argmax(np.cumsum(row) > Fraction(k, tickets)) for k in range(tickets)]
        assert (drawn * tickets == np.bincount(picks, minlength=3)).all()
    assert (round_chain(matrix.astype(float), bits, method="cumulative") == sampled).all()


def test_rounding_keeps_the_kind_of_matrix_and_goes_past_float64():
    matrix = [[0.9, 0.1], [0.3, 0.7]]
    assert isinstance(round_chain(sparse.csc_matrix(matrix), 4), sparse.csc_matrix)
    thirds = [[Fraction(1, 3), Fraction(2, 3)]] * 2
    assert compare_chains(thirds, bits=200).delta == Fraction(1, 3 * 2**200)
    assert compare_chains(matrix, bits=60).delta < 2**-60
    assert 0 < compare_chains(thirds, bits=2000).bound < 1e-300


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("family", "m", "delta", "lipschitz", "tau", "gap"),
    [
        *(("convergent", m, 1 / m, 1 - 2 / m, m // 2, 1 / 6) for m in (8, 16, 64)),
        ("neutral", 8, 2 / 8**2, 1, 16, 0.12422),
        ("neutral", 16, 2 / 16**2, 1, 40, 0.144634),
        ("divergent", 3, 2**-3, 2, 3, 0.375),
        ("divergent", 5, 2**-5, 2, 5, 0.34375),
    ],
)
def test_each_regime_is_real(family, m, delta, lipschitz, tau, gap, exact):
    found = compare_chains(*counterexample(family, m, exact=exact))
    assert (found.regime, found.tau, found.exact) == (family, tau, exact)
    assert (found.delta, found.lipschitz) == pytest.approx((delta, lipschitz), abs=0 if exact else 1e-14)
    assert found.gap == pytest.approx(gap, abs=5e-7)


@pytest.mark.parametrize("m", [3, 10, 37])
def test_rounding_in_floats_does_not_hide_the_neutral_regime(m):
    assert compare_chains(*counterexample("neutral", m)).regime == "neutral"


def test_the_drifting_walk_stays_apart_as_its_drift_vanishes():
    small, large = (compare_chains(*counterexample("drifting", m)) for m in (4, 6))
    assert (small.delta, large.delta) == (2**-5, 2**-7)
    assert large.tau / small.tau == pytest.approx(16, rel=0.05)
    assert min(small.gap, large.gap) > 0.1


def test_the_tolerable_delta_falls_at_three_rates():
    found = regimes()
    slopes = {name: family.slope for name, family in found.families.items()}
    assert slopes == pytest.approx({"convergent": -1, "neutral": -2, "divergent": -1}, abs=0.1)
    for name, family in found.families.items():
        assert all(m.regime == name and m.delta_allowed < m.delta_harmful <= m.delta for m in family.members)
    # Raising one of two equal rates 1/m by δ moves the limit by δm / (4 + 2δm).
    assert [m.delta_harmful * m.size for m in found.families["convergent"].members] == pytest.approx(
        [0.5] * 5, rel=1e-5
    )
