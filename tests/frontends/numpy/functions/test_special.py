import math

import mpmath
import numpy as np
import pytest
from function_checks import FLOAT32, SPECIAL, agrees, overflows, parts, simulated
from scipy import special
from scipy.special import logsumexp

import fixedwalk as fw

RNG = np.random.default_rng(3)
LINE = np.concatenate([SPECIAL, 3 * RNG.normal(size=12), RNG.random(6), [0.5 + 1e-9, 1e-30, -2.5, -2.51, 30, -30]])
FAR = np.array([-700.0, 700, -1e5, 1e5])


@pytest.mark.parametrize("name", ["expit", "log_expit", "logit", "ndtr", "log_ndtr", "softplus", "erf", "erfc"])
def test_functions_of_one_argument(name):
    agrees(lambda x: getattr(special, name)(x), np.concatenate([LINE, FAR]), atol=1e-300)


def test_gamma_and_its_relatives():
    x = np.concatenate([LINE[LINE != 0], [-0.5, -1.5, -2.5, -3, 150]])
    agrees(lambda x: (special.gamma(x), math.gamma(x[-1])), x)
    agrees(lambda x: (special.gammaln(x), special.digamma(x)), [0.3, 1, 7.5, -1.5, 1e6])
    assert simulated(special.gamma, [0.0, -0.0]).tolist() == [np.inf, -np.inf]


@pytest.mark.parametrize("name", ["xlogy", "xlog1py"])
def test_products_with_a_logarithm(name):
    function, column = getattr(special, name), SPECIAL[:, None]
    agrees(lambda x, y: (function(x, y), function(column, y), function(x, SPECIAL)), column, SPECIAL)


def test_betaln_does_not_cancel():
    sizes = np.array([1e-3, 0.5, 3, 15.9, 16, 400, 1e7, 1e15])
    with mpmath.workprec(200):
        exact = [[float(mpmath.log(mpmath.beta(a, b))) for a in sizes] for b in sizes]
    np.testing.assert_allclose(simulated(special.betaln, sizes, sizes[:, None]), exact, rtol=1e-13)
    agrees(special.betaln, [0.5, 3, -0.5, 20, np.nan, 0], [2.5, 40, 2, 30, 1, 1])


def test_the_normal_tail_is_as_exact_as_float64():
    x = np.array([-2.5000001, -2.6, -3, -5, -40])
    with mpmath.workprec(200):
        exact = [float(mpmath.log(mpmath.ncdf(value))) for value in x]
    np.testing.assert_allclose(simulated(special.log_ndtr, x, machine=fw.Machine(format="float64")), exact, rtol=3e-16)


@pytest.mark.parametrize(("format", "reach"), [("float16", 300), ("Q8.12", 14)])
@pytest.mark.parametrize("name", ["expit", "log_expit", "softplus", "ndtr", "log_ndtr"])
def test_large_arguments_in_small_formats(name, format, reach):
    def function(x):
        return getattr(special, name)(x)

    x = np.concatenate([np.arange(-6, 6, 0.25), [-reach, reach]])
    assert not overflows(function, x, format=format)
    found = simulated(function, x, machine=fw.Machine(format=format))
    np.testing.assert_allclose(found, function(x), rtol=3e-3, atol=0.03 if name == "log_ndtr" else 1e-3)


@pytest.mark.parametrize("format", ["float16", "Q8.12"])
def test_cases_that_do_not_apply_count_no_overflow(format):
    def cases(zero, p, a):
        sums = fw.logsumexp(a), fw.logsumexp(a, b=np.array([1.0, 0.0])), fw.softmax(a)
        return special.xlogy(zero, zero), special.xlogy(zero, 0.0), special.logit(p), special.betaln(a, 1), *sums

    assert not overflows(cases, 0.0, [2.0**-10, 0.5, 1 - 2.0**-10], [2.0, 120.0], format=format)


def test_formulas_part_no_pair():
    def smooth(x):
        return special.expit(x), special.log_ndtr(x), special.logit(x), special.betaln(x, 2), fw.logsumexp(x)

    assert not parts(smooth, [-3.0, 0.1, 20], [3.0, 0.5, 0.2])


def test_the_order_of_operations():
    x = (3 * RNG.normal(size=9)).astype(np.float32)
    unit = fw.Arithmetic("float32", accumulator="float32", summation="sequential")
    decay, terms = unit.exp(-abs(x)), unit.exp(x - x.max())
    found = simulated(lambda x: (special.expit(x), fw.logsumexp(x), fw.softmax(x)), x, machine=FLOAT32)
    assert np.array_equal(found[0], unit.div(np.where(x < 0, decay, 1), unit.add(1, decay)))
    assert found[1] == unit.add(x.max(), unit.log(unit.sum(terms)))
    assert np.array_equal(found[2], unit.div(terms, unit.sum(terms)))


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_sums_of_exponentials(axis):
    def sums(a, b):
        weighted = logsumexp(a, axis, b), logsumexp(a, axis=axis, b=weights, keepdims=True)
        return fw.logsumexp(a, axis), np.logaddexp.reduce(a), *weighted

    def shares(a):
        return fw.softmax(a, axis), special.softmax(a, axis=axis), special.log_softmax(a, axis)

    weights = np.arange(12.0).reshape(4, 3)
    a = RNG.normal(size=(4, 3)) + 1000
    agrees(sums, a, weights)
    agrees(shares, a)
    edges = np.array([[-np.inf] * 3, [-np.inf, 900, 1], [np.inf, 1, np.inf], [np.nan, 1, 2]])
    agrees(lambda a: fw.logsumexp(a, axis), edges)


def test_entries_of_weight_zero_are_left_out():
    found = simulated(lambda a, b: fw.logsumexp(a, -1, b), [[900.0, 1], [np.inf, 2], [0, -np.inf]], [0.0, 1.0])
    assert found.tolist() == [1, 2, -np.inf]


def test_lists_and_arrays_made_in_the_step():
    agrees(lambda x: (logsumexp([x[0], 1.0, x[1]]), logsumexp(np.ones(3)) + fw.softmax(np.zeros(2)) * x), [0.3, 2.0])


@pytest.mark.parametrize(
    "call", [lambda x: special.ndtri(x), lambda x: special.polygamma(1, x), lambda x: logsumexp(x, return_sign=True)]
)
def test_the_rest_is_refused(call):
    with pytest.raises(fw.InputError, match=r"test_special.py:\d+: .* is not simulated; write"):
        simulated(call, [0.5])


def test_a_function_imported_inside_the_step_is_refused():
    def density(x):
        from scipy.stats import norm

        return norm.logpdf(x)

    with pytest.raises(fw.InputError, match=r"test_special.py:\d+: .*import any function of SciPy outside the step"):
        simulated(density, [0.5])
