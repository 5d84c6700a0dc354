import math

import numpy as np
import pytest
from function_checks import FLOAT32, SPECIAL, agrees, overflows, simulated

import fixedwalk as fw

RNG = np.random.default_rng(5)
MATRIX, VECTOR, GROUPS = RNG.normal(size=(4, 3)), RNG.normal(size=3), np.array([2, 0, 2, 2])


@pytest.mark.parametrize("name", ["heaviside", "fmin", "fmax", "logaddexp2", "isclose"])
def test_pairs_of_special_values(name):
    def results(a, b):
        function = getattr(np, name)
        return function(a, b), function(a, SPECIAL), function(0.5, b)

    agrees(results, SPECIAL[:, None], SPECIAL)


def test_signs():
    def results(a, b):
        return np.signbit(b), np.copysign(a[:, None], b), np.copysign(2, b), math.copysign(a[2], -1), np.sign(a)

    agrees(results, SPECIAL, SPECIAL[2:])
    agrees(results, SPECIAL, SPECIAL, sides=["float64", "ideal", "ideal in gmpy2"])
    assert not overflows(results, [0.0, 1, 2], [0.0, -128], format="Q8.8")


def test_nan_to_num():
    agrees(lambda x: (np.nan_to_num(x), np.nan_to_num(x, nan=-np.inf, posinf=3, neginf=-4)), SPECIAL)
    assert not overflows(np.nan_to_num, [1.0, np.nan], format="float16")


def added(target, index, terms):
    np.add.at(target, index, terms)
    return target


def written(target, index, values, axis):
    np.put_along_axis(target, index, values, axis)
    return target


CALLS = {
    "divmod": lambda m, v, k: (*np.divmod(m, v), *np.divmod(k, -2)),
    "allclose": lambda m, v, k: (np.allclose(m, MATRIX + 1e-7), np.allclose(m, v), np.allclose(m, v, atol=9)),
    "array_equal": lambda m, v, k: (np.array_equal(k, GROUPS), np.array_equal(m, v), np.array_equal(v, -v, True)),
    "isin": lambda m, v, k: (np.isin(k, [0, 1]), np.isin(np.arange(4), k, invert=True), np.isin(m, m[0])),
    "isscalar": lambda m, v, k: (v * np.isscalar(v[0]), v * np.isscalar(v), v * np.isscalar([v[0]])),
    "select": lambda m, v, k: np.select([m > 1, v > 0, m < -1], [m, 2, v], default=-v[0]),
    "linspace": lambda m, v, k: (np.linspace(v[0], 2, 5), *np.linspace(0, v, 4, False, True), np.linspace(v, 1, 1)),
    "meshgrid": lambda m, v, k: (*np.meshgrid(v, [1, 2]), *np.meshgrid(v, k, indexing="ij", sparse=True)),
    "block": lambda m, v, k: (np.block([[m, np.eye(4)], [v, k]]), np.block([v, 1.0, v[0]])),
    "outer": lambda m, v, k: (np.subtract.outer(m, v), np.equal.outer(k, [0, 2]), np.add.outer(VECTOR, v)),
    "kron": lambda m, v, k: (np.kron(m, v), np.kron(np.eye(2), m), np.kron(k, k)),
    "cross": lambda m, v, k: (np.cross(m, v), np.cross([0, 0, 1], v), np.cross(m.T, MATRIX.T[::-1], axis=0)),
    "trace": lambda m, v, k: (np.trace(m), m.trace(-1), np.linalg.trace(m[None])),
    "polyval": lambda m, v, k: (np.polyval(v, m), np.polyval([2, 0, 1], v), np.polyval(v, 2), np.polyval([3.0], v)),
    "ptp": lambda m, v, k: (np.ptp(m), np.ptp(m, 0, keepdims=True), np.ptp(k)),
    "average": lambda m, v, k: (np.average(m), np.average(m, 1, v), np.average(m, 0, k), np.average(VECTOR, weights=v)),
    "cov": lambda m, v, k: (np.cov(m), np.cov(m, rowvar=False, bias=True), np.cov(v), np.cov(v, VECTOR, ddof=0)),
    "bincount": lambda m, v, k: (np.bincount(k, minlength=4), np.bincount(k, m[:, 0], 3), np.bincount(GROUPS, m[:, 0])),
    "add.at": lambda m, v, k: (
        added(np.zeros(3), k, m[:, 0]),
        added(np.zeros((3, 3)), GROUPS, m),
        added(m.copy(), (k, [0, 1, 0, 1]), 1.5),
        added(np.zeros(3, int), k, 1),
        added(np.ones(3), GROUPS, 2) * v,
    ),
    "put_along_axis": lambda m, v, k: (
        written(np.zeros((4, 3)), k[:, None], m[:, :1], 1),
        written(m.copy(), GROUPS[None, :3], 7, 0),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_against_numpy(name):
    agrees(CALLS[name], MATRIX, VECTOR, GROUPS)


def test_the_order_of_operations():
    def results(x, k):
        return np.polyval(x[:5], x), np.cross(x[:3], x[3:6]), added(np.zeros_like(x), k, x), added(0 * x, groups, x)

    x, groups = RNG.normal(size=20).astype(np.float32), RNG.integers(0, 3, 20)
    for found, expected in zip(simulated(results, x, groups, machine=FLOAT32), results(x, groups), strict=True):
        assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: np.bincount(k), "give minlength"),
        (lambda k: np.bincount(k, minlength=2), "raise minlength"),
        (lambda k: np.add.at(VECTOR, k, 1.0), "into a plain array"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fw.InputError, match=rf"test_composites.py:\d+: .*{message}"):
        simulated(call, GROUPS, like=lambda k: np.zeros(2))
