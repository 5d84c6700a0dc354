"""Each primitive gives what JAX itself computes in float64, in the kernel and in gmpy2."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from jax_runs import as_chain, flattened, results

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.gmp import WideCarrier

_rng = np.random.default_rng(0)
X, Y, LONG = _rng.normal(size=5), _rng.uniform(0.1, 0.9, 5), _rng.normal(size=203)
A, B, CUBE = _rng.normal(size=(4, 4)), _rng.normal(size=(4, 3)), _rng.normal(size=(2, 3, 4))
POSITIVE = A @ A.T + np.eye(4)
WHOLE = np.array([7, -7, 0, 2**31 - 1, -(2**31), 40000], np.int32)
OTHER = np.array([2, 2, 0, 3, -1, -3], np.int32)
INDICES = np.array([3, 0, 3, -1, 9, 1, 3], np.int32)
GROUPS = _rng.integers(0, 5, 203) ** 2 // 4


@jax.custom_vjp
def _steep(x):
    return jnp.sin(x)


_steep.defvjp(lambda x: (jnp.sin(x), x), lambda x, cotangent: (3 * x * cotangent,))


_saving = jax.checkpoint(lambda x: jnp.sin(x @ x), policy=jax.checkpoint_policies.dots_saveable)


def _integers(a, b):
    arithmetic = [a + b, a - b, a * a, a // b, a % b, lax.div(a, b), lax.rem(a, b), -a, abs(a), jnp.sign(a), a**3]
    bits = [a & b, a | b, a ^ b, ~a, a << b, a >> b, lax.shift_right_logical(a, b), lax.shift_right_arithmetic(a, b)]
    counts = [lax.population_count(a), lax.clz(a), a.sum(dtype=a.dtype), jnp.cumsum(a, dtype=a.dtype), a @ b]
    return arithmetic, bits, counts, a < b, a >= b, jnp.minimum(a, b), a.max(), a.astype(jnp.int8), a.astype(float)


def _collatz(n):
    def turn(carry):
        n, steps = carry
        return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return lax.while_loop(lambda carry: carry[0] > 1, turn, (n, 0))[1]


def _rotations(x, y):
    # Each carried value takes the place of another, and an array is read after it has been updated.
    def turn(k, carry):
        a, b, c = carry
        return b, c.at[k].set(a[k + 1]), a + c

    return lax.fori_loop(0, 4, turn, (x, y, x * y))


def _recurrence(x, matrix):
    def turn(carry, row):
        return jnp.tanh(carry * row[0] + row[1]), (carry * row, carry > 0)

    return [lax.scan(turn, x[0], matrix, reverse=reverse) for reverse in (False, True)]


def _nested(x, n):
    def outer(i, total):
        return lax.fori_loop(0, i, lambda j, inner: inner + x[j] * total, total)

    return lax.fori_loop(0, n, outer, 1.0)


def _spectra(positive, other):
    """Eigenvectors are fixed only up to their signs. Of the last matrix, one triangle is read."""
    values, vectors = jnp.linalg.eigh(jnp.stack([positive, other + other.T]))
    repeated = jnp.linalg.eigvalsh(jnp.kron(positive, jnp.eye(2)))
    return values, vectors**2, repeated, jnp.linalg.eigvalsh(other, "U", symmetrize_input=False)


def _with_gradients(*functions):
    return lambda x: [jax.vmap(jax.value_and_grad(function))(x) for function in functions]


def _since_0_12(x, y):
    names = [name for name in ("sinpi", "cospi", "tanpi", "one_minus_square") if hasattr(lax, name)]
    return [getattr(lax, name)(7 * x) for name in names], jnp.polyval(y, x), jnp.sinc(x)


CASES = {
    "arithmetic": (lambda x, y: [x + y, x - y, x * y, x / y, -x, abs(x), x % y, x**3, y**-2, y**x, x // y], X, Y),
    "functions": (
        lambda y: [f(y) for f in (jnp.exp, jnp.log, jnp.log1p, jnp.expm1, jnp.sqrt, lax.rsqrt, jnp.cbrt, jnp.exp2)],
        Y,
    ),
    "angles": (lambda x, y: [jnp.sin(x), jnp.tan(x), jnp.arccos(y), jnp.arctan2(x, y), jnp.arctanh(y)], X, Y),
    "special": (
        lambda x, y: [jsp.special.gammaln(y), jsp.special.digamma(y), jsp.special.ndtr(x), jax.nn.sigmoid(x)],
        X,
        Y,
    ),
    "from bits": (
        _with_gradients(
            jsp.special.ndtri,
            jsp.special.gamma,
            lambda y: jsp.special.log_ndtr(5 - 20 * y),
            lambda y: jsp.special.betaln(y, 30 * y),
        ),
        Y,
    ),
    "new primitives": (_since_0_12, X, Y),
    "inverse erf": (lax.erf_inv, np.array([0.0, 1e-9, -0.3, 0.5, 0.9, -0.999999, 1 - 1e-12])),
    "composites": (lambda x: [jax.nn.softmax(x), jax.nn.softplus(x), jsp.special.logsumexp(x), jnp.std(x)], X),
    "signs": (lambda x, y: [jnp.sign(x), jnp.copysign(y, x), jnp.clip(x, -0.2, y), jnp.hypot(x, y)], X, Y),
    "whole parts": (
        lambda x: [jnp.floor(x), jnp.ceil(x), jnp.round(x), lax.round(x), x.astype(jnp.int32), x.astype(bool)],
        np.array([-2.5, -0.5, 0.0, 0.5, 1.5, 2.7, 1e12]),
    ),
    "no value": (lambda x: [jnp.isnan(x / x), jnp.isfinite(1 / x), (x / x).astype(int)], np.array([0.0, 2.0])),
    "ends of 64 bits": (
        lambda x: [part for kind in (jnp.int64, jnp.uint64) for part in divmod(x.astype(kind), kind(2**32))],
        np.array([-1e30, -9e18, -3.5, 3.5, 5e18, 2.0**63, 1.8e19, 2.0**64]),
    ),
    "order of uint64": (
        lambda a: [(jnp.sort(u) >> 40, u.argsort(), u.argmax(), lax.top_k(u, 2)[1]) for u in [a.astype(jnp.uint64)]],
        WHOLE,
    ),
    "int32": (_integers, WHOLE, OTHER),
    "uint32": (_integers, WHOLE.astype(np.uint32), OTHER.astype(np.uint32)),
    "int8": (_integers, WHOLE.astype(np.int8), OTHER.astype(np.int8)),
    "single int32": (lambda a, b: [_integers(a[k : k + 1], b[k : k + 1]) for k in (1, 3, 4)], WHOLE, OTHER),
    "booleans": (lambda p, q: [p & q, p | q, ~p, p ^ q, p.any(), p.all(), p.sum(), p == q], X > 0, Y > 0.5),
    "moves": (
        lambda c: [c.T, c[::-1, 1:, ::2], jnp.roll(c, 1, 2), jnp.tile(c[0], (2, 1)), jnp.stack(list(c), 1)],
        CUBE,
    ),
    "padding": (lambda b: [lax.pad(b, 1.5, [(1, -1, 1), (-1, 2, 0)]), jnp.triu(b), jnp.split(b, [1])], B),
    "reductions": (lambda c: [c.sum(), c.sum(0), c.sum((0, 2)), c.max(1), c.min(), c.prod(2), c.argmax(1)], CUBE),
    "long sums": (lambda x: [x[:n].sum() for n in (2, 15, 16, 17, 33, 48, 64, 203)] + [x @ x], LONG),
    "running": (lambda b: [jnp.cumsum(b, 0), lax.cumprod(b, 1, reverse=True), lax.cummax(b), lax.cumlogsumexp(b)], B),
    "sorting": (lambda x, b: [jnp.sort(b, 0), jnp.argsort(x), lax.top_k(jnp.round(x) + 2, 3), jnp.median(x)], X, B),
    "searching": (lambda x, y: [jnp.searchsorted(jnp.sort(y), x), jnp.interp(x, jnp.sort(y), y)], X, Y),
    "searching for NaN": (
        lambda x: [jnp.searchsorted(jnp.sqrt(x), jnp.sqrt(x[::-1]), side) for side in ("left", "right")],
        np.array([1.0, 4.0, -1.0, -1.0]),
    ),
    "products": (lambda a, b: [a @ b, b.T @ a, a @ a[0], a[0] @ b, jnp.outer(a[0], b[0]), a[0] @ a[1]], A, B),
    "batched products": (lambda c, b: [c @ b, jnp.einsum("ijk,ilk->ijl", c, c), jnp.einsum("ijk,kj", c, b)], CUBE, B),
    "cholesky": (lambda p, b: [jnp.linalg.cholesky(p), jsp.linalg.cho_solve(jsp.linalg.cho_factor(p), b)], POSITIVE, B),
    "no cholesky": (lambda p: jnp.isnan(jnp.linalg.cholesky(jnp.stack([p, p.at[2, 2].set(-1.0)]))), POSITIVE),
    "triangles": (
        lambda p, a: [
            lax.linalg.triangular_solve(p, a, left_side=left, lower=lower, transpose_a=flip, unit_diagonal=lower)
            for left in (False, True)
            for lower in (False, True)
            for flip in (False, True)
        ],
        POSITIVE,
        A,
    ),
    "lu": (lambda a, b: [jnp.linalg.solve(a, b), jnp.linalg.slogdet(a)], A, B),
    "eigenvalues": (_spectra, POSITIVE, A),
    "products with integers": (lambda i, x: [jnp.einsum("i,i->", i[:5], x), lax.dot(i[:5] > 0, x)], INDICES, X),
    "gather": (
        lambda a, i: [
            a[i],
            a[:, i],
            a[i, i[::-1]],
            a.at[i].get(mode="fill", fill_value=7),
            jnp.take(a, i, mode="clip"),
        ],
        A,
        INDICES,
    ),
    "batched gather": (lambda c, i: jnp.take_along_axis(c, i[:6].reshape(2, 3, 1) % 4, 2), CUBE, INDICES),
    "windows": (
        lambda a, i: [lax.dynamic_slice(a, (i[4], i[5]), (2, 2)), lax.dynamic_update_slice(a, a[:2, :3], (i[0], i[1]))],
        A,
        INDICES,
    ),
    "scatter": (lambda a, i: [a.at[i[2:5]].set(1.5), a.at[:, i[4]].set(2.0), a.at[i[5]].set(a[0])], A, INDICES),
    "combining scatter": (
        lambda a, i, x: [a.at[i].add(x[:7, None]), a.at[i, 1].mul(x[:7]), a.at[i].max(0.0), jnp.bincount(i, length=4)],
        A,
        INDICES,
        LONG,
    ),
    "gradient of a look-up": (lambda x, y: jax.grad(lambda x: jnp.sum(jnp.sin(x[GROUPS] * y)))(x), X, LONG),
    "custom derivatives": (jax.grad(lambda x: jnp.sum(_steep(x) * jax.checkpoint(jax.nn.relu)(x))), X),
    "saving checkpoint": (jax.grad(lambda x: _saving(x) ** 2), X),
    "gradient of cholesky": (jax.grad(lambda p: jsp.stats.multivariate_normal.logpdf(X[:4], Y[:4], p)), POSITIVE),
    "while and cond": (_collatz, np.int32(27)),
    "mapped while": (jax.vmap(_collatz), np.array([1, 6, 7], np.int32)),
    "switch": (lambda x, i: [lax.switch(k, [jnp.sin, jnp.cos, lambda x: x], x) for k in i[:6]], X, INDICES),
    "rotating carries": (_rotations, X, Y),
    "scan": (_recurrence, X, B),
    "gradient of scan": (lambda x, b: jax.grad(lambda b: _recurrence(x, b)[0][1][0].sum())(b), X, B),
    "nested loops": (_nested, X, np.int32(5)),
    "empty arrays": (
        lambda x: [x[:0].sum(), jnp.concatenate([x[:0], x]), lax.scan(lambda c, y: (y, c), 1.0, x[:0])],
        X,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_results_are_jaxs_own(name):
    function, *operands = CASES[name]
    with jax.enable_x64():
        expected = flattened(jax.jit(function)(*operands))
        computed = as_chain(function, *operands)
        # The same with every operand known in advance.
        known = as_chain(lambda _: function(*map(jnp.asarray, operands)), 0.0)
    float64 = fw.Machine(format="float64")
    for chain, *side in [(computed,), (computed, float64), (computed, None, WideCarrier(100)), (known,)]:
        found = results(chain, *side)[0, : len(expected)]
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13)
