from fractions import Fraction

import numpy as np
import pytest
from finite_oracles import LAMS, brute_prohorov, laws, least_epsilon, metrics
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist

from fixedwalk.distances.finite import optimal_coupling, prohorov, total_variation
from fixedwalk.support.errors import InputError

CASES = st.integers(1, 6).flatmap(lambda n: st.tuples(laws(n), laws(n), laws(n), metrics(n), LAMS))


@given(CASES)
def test_equals_brute_force_over_all_subsets(case):
    p, q, _, distances, lam = case
    truth = brute_prohorov(p, q, distances, lam)
    found = prohorov(p, q, distances, lam)
    assert type(found) is Fraction
    assert found == truth
    floats = (array.astype(float) for array in (p, q, distances))
    assert prohorov(*floats, lam) == pytest.approx(truth, abs=1e-15)
    discrete = 1 - np.eye(len(p), dtype=int).astype(object)
    assert prohorov(p, q, lam=lam) == brute_prohorov(p, q, discrete, lam)
    assert optimal_coupling(p, q, lam=lam).distance == prohorov(p, q, lam=lam)
    assert total_variation(p, q) == abs(p - q).sum() / 2


@given(CASES)
def test_is_a_metric(case):
    p, q, r, *space = case
    assert prohorov(p, p, *space) == 0
    assert (prohorov(p, q, *space) == 0) == (p == q).all()
    assert prohorov(p, q, *space) == prohorov(q, p, *space) <= prohorov(p, r, *space) + prohorov(r, q, *space)


@given(CASES)
def test_the_coupling_and_the_witness_both_attain_it(case):
    p, q, _, distances, lam = case
    distance, coupling, witness = optimal_coupling(p, q, distances, lam)
    assert distance == prohorov(p, q, distances, lam)
    assert (coupling >= 0).all()
    assert (coupling.sum(axis=1) == p).all()
    assert (coupling.sum(axis=0) == q).all()
    assert least_epsilon(lambda reach: coupling[distances > reach].sum(), distances, lam) == distance
    closer = ((distances[witness] < lam * distance) | (distances[witness] == 0)).any(axis=0)
    assert p[witness].sum() >= q[closer].sum() + distance


@pytest.mark.parametrize(("count", "dimension"), [(63, 1), (64, 2), (65, 1), (129, 3), (400, 1), (400, 2)])
def test_many_points_against_scipys_integer_flow(count, dimension):
    rng = np.random.default_rng(count)
    points = rng.random((count, dimension))
    distances = cdist(points, points)
    total = 10**6
    p, q = (rng.multinomial(total, rng.dirichlet(np.full(count, 0.2))) for _ in range(2))

    def unmatched(reach):
        graph = np.zeros((2 * count + 2, 2 * count + 2), np.int32)
        graph[-2, :count], graph[count:-2, -1], graph[:count, count:-2] = p, q, total * (distances <= reach)
        return 1 - csgraph.maximum_flow(csr_array(graph), 2 * count, 2 * count + 1).flow_value / total

    found, coupling, _ = optimal_coupling(p / total, q / total, distances)
    assert unmatched(found + 1e-12) <= found + 1e-12
    assert unmatched(found - 1e-12) > found - 1e-12
    assert coupling.sum(axis=0) == pytest.approx(q / total, abs=1e-14)
    assert coupling[distances > found].sum() <= found + 1e-14
    if count < 200:
        exact = prohorov(*(law.astype(object) * Fraction(1, total) for law in (p, q)), distances)
        assert exact == pytest.approx(found, abs=1e-14)


def test_differences_below_float64_are_kept():
    tiny = Fraction(1, 10**400)
    assert prohorov([1, 0], [1 - tiny, tiny], [[0, 1], [1, 0]]) == tiny
    assert prohorov([1.0, 1e-20], [1.0, 3e-20], [[0, 1], [1, 0]]) == pytest.approx(2e-20, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0.5, 0.4], [1, 0]), "sums to 0.9"),
        (([1.5, -0.5], [1, 0]), "-0.5"),
        (([np.nan, 1], [1, 0]), "nan"),
        ((["a", "b"], [1, 0]), "finite numbers"),
        (([None, 1], [1, 0]), "finite numbers"),
        (([1], [1, 0]), "same points"),
        (([0, 1], [1, 0], [[0]]), "2 × 2"),
        (([0, 1], [1, 0], [[0, 1], [2, 0]]), "symmetric"),
        (([0, 1], [1, 0], [[1, 1], [1, 0]]), "diagonal"),
        (([0, 1], [1, 0], None, -1), "lam"),
    ],
)
def test_bad_calls(arguments, cause):
    with pytest.raises(InputError, match=cause):
        prohorov(*arguments)
