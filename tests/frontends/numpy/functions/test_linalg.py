import numpy as np
import pytest
import scipy.linalg
from function_checks import FLOAT32, agrees, overflows, parts, simulated
from scipy.linalg import cho_solve

import fixedwalk as fw

RNG = np.random.default_rng(2)


def definite(*shape):
    a = RNG.normal(size=(*shape, shape[-1]))
    return a @ a.mT + np.eye(shape[-1])


def less_sum(given, left, right):
    total = np.float32(0)
    for a, b in zip(left, right, strict=True):
        total += a * b
    return given - total


def cholesky_by_loops(a):
    factor = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = less_sum(a[i, j], factor[i, :j], factor[j, :j])
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
    return factor


def solution_and_determinant_by_loops(a, b):
    a, x, order, sign = a.copy(), b.copy(), len(a), 1
    for k in range(order):
        for i in range(k, order):
            a[i, k] = less_sum(a[i, k], a[i, :k], a[:k, k])
        best = k + np.argmax(abs(a[k:, k]))
        a[[k, best]], x[[k, best]] = a[[best, k]], x[[best, k]]
        sign *= 1 if best == k else -1
        for i in range(k + 1, order):
            a[i, k] /= a[k, k]
            a[k, i] = less_sum(a[k, i], a[k, :k], a[:k, i])
    for i in range(order):
        x[i] = less_sum(x[i], a[i, :i], x[:i])
    for i in reversed(range(order)):
        x[i] = less_sum(x[i], a[i, i + 1 :], x[i + 1 :]) / a[i, i]
    return x, sign * np.cumprod(np.diag(a))[-1]


@pytest.mark.parametrize("shape", [(1,), (4,), (2, 1, 3)])
def test_cholesky_reads_one_triangle(shape):
    a = definite(*shape)
    agrees(lambda a, b: (np.linalg.cholesky(a), np.linalg.cholesky(b, upper=True)), np.tril(a), np.triu(a))


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (2, 1, 3, 3)])
def test_solve_inverse_and_determinants(shape):
    def everything(a, vector, matrices):
        solutions = np.linalg.solve(a, vector), np.linalg.solve(a, matrices)
        return *solutions, np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a)

    agrees(everything, RNG.normal(size=shape), RNG.normal(size=shape[-1]), RNG.normal(size=(3, shape[-1], 2)))


def test_plain_and_whole_operands():
    a, b = np.array([[0, 2, 1], [1, 1, 0], [3, 0, 1]]), RNG.normal(size=3)
    agrees(lambda x, whole: (np.linalg.solve(a, x), np.linalg.solve(whole, b), np.linalg.det(whole)), b, a)
    agrees(lambda a: [np.linalg.matrix_power(a, n) for n in (-2, 0, 1, 5)], a)


@pytest.mark.parametrize("chains", [1, 16])
def test_the_order_of_operations(chains):
    def results(spd, a, b):
        return np.linalg.cholesky(spd), np.linalg.solve(a, b), np.linalg.det(a), np.linalg.solve(plain, b)

    spd, a, b = (x.astype(np.float32) for x in (definite(2, 7), RNG.normal(size=(2, 7, 7)), RNG.normal(size=7)))
    plain = a[0]
    factor, solution, determinant, with_plain = simulated(results, spd, a, b, machine=FLOAT32, chains=chains)
    for k in range(2):
        expected = solution_and_determinant_by_loops(a[k], b)
        assert np.array_equal(factor[k], cholesky_by_loops(spd[k]))
        assert np.array_equal(solution[k], expected[0])
        assert determinant[k] == expected[1]
    assert np.array_equal(with_plain, solution[0])


@pytest.mark.parametrize("format", ["float16", "Q8.8"])
@pytest.mark.parametrize("corner", [0.5, 1.0])
def test_a_matrix_that_is_not_definite_gives_nan(format, corner):
    def lost(a):
        return np.isnan(np.linalg.cholesky(a))

    found = simulated(lost, [[1, 1], [1, corner]], machine=fw.Machine(format=format), like=np.isnan)
    assert found.tolist() == [[0, 0], [0, 1]]


def test_a_singular_matrix():
    singular = np.array([[0.0, 1, 2], [0, 3, 4], [0, 5, 7]])
    agrees(lambda a: (np.linalg.det(a), *np.linalg.slogdet(a)), singular)
    assert not overflows(np.linalg.det, singular, format="Q8.8")
    assert not np.isfinite(simulated(np.linalg.inv, singular, like=np.copy)[0]).any()


def test_pairs_part_at_a_pivot():
    assert parts(np.linalg.inv, [[1.0, 2], [0.9, 3]], [[1.0, 2], [1.1, 3]])
    assert not parts(np.linalg.inv, [[1.0, 2], [0.9, 3]], [[1.0, 2], [0.8, 3]])


def test_shapes_that_do_not_fit():
    with pytest.raises(fw.InputError, match=r"test_linalg.py:\d+.*square"):
        simulated(lambda a: np.linalg.cholesky(a), np.ones((2, 3)), like=np.copy)
    with pytest.raises(fw.InputError, match="does not fit"):
        simulated(lambda a: np.linalg.solve(a, np.ones(3)), np.eye(2), like=np.copy)


@pytest.mark.parametrize("lower", [False, True])
def test_scipys_factorisations(lower):
    def results(a, b, columns):
        own = scipy.linalg.cho_factor(a, lower)
        solutions = cho_solve(own, b), cho_solve(own, columns), cho_solve(plain, b)
        return scipy.linalg.cholesky(a, lower=lower), *solutions, scipy.linalg.det(a), scipy.linalg.inv(a)

    plain = scipy.linalg.cho_factor(definite(3), lower)
    agrees(results, definite(3) + 0.1 * RNG.normal(size=(3, 3)), RNG.normal(size=3), RNG.normal(size=(3, 2)))


@pytest.mark.parametrize("lower", [False, True])
def test_scipys_solvers_read_what_scipys_do(lower):
    def results(a, b):
        kinds = [None, "pos", "sym", "lower triangular", "upper triangular"]
        return [
            *(scipy.linalg.solve(a, b, lower, assume_a=kind) for kind in kinds),
            *(scipy.linalg.solve_triangular(a, b, trans, lower, unit) for trans in (0, "T") for unit in (False, True)),
            scipy.linalg.solve(a, b, transposed=True),
            scipy.linalg.norm(b),
        ]

    agrees(results, definite(3) + 0.1 * RNG.normal(size=(3, 3)), RNG.normal(size=3))


def test_other_factorisations_are_refused():
    with pytest.raises(fw.InputError, match=r"test_linalg.py:\d+: scipy.linalg.expm is not simulated"):
        simulated(lambda a: scipy.linalg.expm(a), np.eye(2))
