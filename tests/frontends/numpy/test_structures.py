"""States that are dicts, tuples or complex, sparse products and further laws, against NumPy and SciPy themselves."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse, stats

import fixedwalk as fw

DOUBLE = fw.Machine(format="float64")


def one_step(step, start, machine=DOUBLE, **options):
    return fw.sample(fw.Chain(step, start, **options), machine, steps=1, chains=2, rng=0).draws[0, 0]


class Point(NamedTuple):
    q: np.ndarray
    p: float


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("machine", [DOUBLE, fw.Native()])
def test_the_parts_of_a_state_arrive_as_they_were_given(batched, machine):
    def of_dict(state, rng):
        return {"tau": state["tau"] + 1, "mu": state["mu"] * 2}

    given = {"mu": np.array([1.0, 2.0]), "tau": 3.0}
    assert one_step(of_dict, given, machine, batched=batched).tolist() == [2, 4, 4]
    assert fw.Chain(of_dict, given).coordinate_names() == ["mu[0]", "mu[1]", "tau"]
    swapped = one_step(lambda state, rng: state[::-1], (np.zeros(2), np.ones(2)), machine, batched=batched)
    assert swapped.tolist() == [1, 1, 0, 0]
    point = Point(np.ones(1), 5.0)
    assert one_step(lambda x, rng: x._replace(p=-x.p), point, machine, batched=batched, output=lambda x: x.p) == -5


def test_parts_of_several_types_are_refused():
    with pytest.raises(fw.InputError, match="all have one type"):
        fw.Chain(lambda state, rng: state, {"x": np.zeros(2), "t": 0})


Z = np.array([0.3 + 0.4j, -1.5 + 0.25j, 2 - 1j])


@pytest.mark.parametrize(
    "formula",
    [
        lambda z: z * np.roll(z, 1, -1).conj() + 1,
        lambda z: z * np.exp(1j * z.real) - np.exp(z),
        lambda z: z / abs(z) + 2 / z - z**3,
        lambda z: np.where(np.angle(z) > 0, -z, 1j) + z.sum(axis=-1, keepdims=True),
        lambda z: z @ np.outer(Z, Z) + np.stack([z, z.imag]).mean(axis=0),
    ],
)
def test_complex_numbers_are_numpys(formula):
    assert one_step(lambda z, rng: formula(z), Z).view(complex) == pytest.approx(formula(Z[None])[0], rel=1e-14)


def test_a_complex_product_rounds_each_real_operation():
    z = np.complex128(Z[0])
    a, b = np.float16(z.real), np.float16(z.imag)
    found = one_step(lambda z, rng: z * z, z, fw.Machine(format="float16"))
    assert found.tolist() == [a * a - b * b, a * b + b * a]
    with pytest.raises(fw.InputError, match=r"np\.sqrt of complex numbers"):
        one_step(lambda z, rng: np.sqrt(z), Z)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_products_are_scipys(kind):
    matrix = kind(sparse.random_array((6, 6), density=0.3, rng=0))
    x = np.arange(1.0, 7) / 7
    assert one_step(lambda x, rng: matrix @ x, x, batched=False) == pytest.approx(matrix @ x, rel=1e-15)
    assert one_step(lambda x, rng: (matrix.T @ x.T).T + x @ matrix, x) == pytest.approx(2 * x @ matrix, rel=1e-15)


@pytest.mark.parametrize(
    ("draw", "law", "other"),
    [
        (lambda rng: rng.power(2.5), stats.powerlaw(2.5), stats.powerlaw(2.2)),
        (lambda rng: rng.triangular(-1, 0, 3), stats.triang(0.25, -1, 4), stats.triang(0.32, -1, 4)),
        (lambda rng: rng.vonmises(0, 2), stats.vonmises(2), stats.vonmises(1.5)),
        (lambda rng: rng.vonmises(0, 1e9), stats.norm(0, 1e-9**0.5), stats.norm(0, 1.2e-9**0.5 * 1.1)),
        (lambda rng: rng.vonmises(1, 0), stats.uniform(-np.pi, 2 * np.pi), stats.uniform(-3, 6)),
    ],
)
def test_further_laws_fit(draw, law, other):
    """Each raises a false alarm once in 10⁴."""
    values = fw.sample(
        fw.Chain(lambda x, rng: draw(rng), 0.0, batched=False), DOUBLE, steps=20_000, rng=0
    ).draws.ravel()
    assert stats.kstest(values, law.cdf).pvalue > 1e-4 > stats.kstest(values, other.cdf).pvalue


def test_permuted_orders_each_slice_alone():
    """The 36 pairs of orders are equally likely. A false alarm comes once in 10⁴."""
    chain = fw.Chain(
        lambda x, rng: rng.permuted(np.tile([0, 1, 2], (2, 1)), axis=1), np.zeros((2, 3), int), batched=False
    )
    counts = np.unique(fw.sample(chain, DOUBLE, steps=3600, rng=0).draws[0], axis=0, return_counts=True)[1]
    assert (len(counts), stats.chisquare(counts).pvalue > 1e-4) == (36, True)


def test_a_sparse_product_with_data_is_simulated_too():
    """In float16 the sum stops at 2,048."""
    matrix, ones = sparse.csr_array(np.ones((1, 3000))), np.ones(3000)
    assert one_step(lambda x, rng: x + matrix @ ones, [0.0], fw.Machine(format="float16"), batched=False) == 2048
