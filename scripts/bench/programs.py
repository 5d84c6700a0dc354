"""Time users' chains in float16 beside the same step in jitted JAX, on one thread. table.py prints the rows.

The peer runs under `jax.jit` and `lax.scan` in float32, with `lax.reduce_precision` after each operation. It rounds a
sum once, at its end. For the logistic model a second peer rounds every product and partial sum, as fixedwalk does.
Times are CPU seconds, the best of several rounds taken in turn. fixedwalk's are those of whole calls of `sample` and
`couple`, tracing and replay included; the peer's leave out its compilation.
"""

import jax
import jax.numpy as jnp
import numpy as np
from records import race, row

import fixedwalk as fw

MACHINE = fw.Machine(format="float16")
LEAPS, ROUNDS = 10, 3

data = np.random.default_rng(0)
FEATURES = data.standard_normal((200, 10))
SIGNED = np.where(data.random(200) < 1 / (1 + np.exp(-FEATURES @ np.linspace(-1, 1, 10))), 1, -1)[:, None] * FEATURES


def hmc(log_density, gradient, size):
    def step(start, rng):
        momentum = rng.standard_normal(start.shape)
        q, p = start, momentum + size / 2 * gradient(start)
        for leap in range(LEAPS):
            q = q + size * p
            p = p + (size if leap < LEAPS - 1 else size / 2) * gradient(q)
        gain = log_density(q) - log_density(start) + 0.5 * (momentum * momentum - p * p).sum(axis=1)
        return np.where((np.log(rng.random(len(q))) < gain)[:, None], q, start)

    return step


def normals():
    return fw.Chain(hmc(lambda q: -0.5 * (q * q).sum(axis=1), lambda q: -q, 0.2), np.zeros(32))


def logistic():
    def log_density(q):
        return -np.logaddexp(0, -q @ SIGNED.T).sum(axis=1) - 0.5 * (q * q).sum(axis=1)

    def gradient(q):
        return (1 / (1 + np.exp(q @ SIGNED.T))) @ SIGNED - q

    return fw.Chain(hmc(log_density, gradient, 0.05), np.zeros(10))


def r(x):
    return jax.lax.reduce_precision(jnp.asarray(x, jnp.float32), exponent_bits=5, mantissa_bits=10)


def rounded_at_the_end(a, b):
    return r(a @ b)


def rounded_throughout(a, b):
    def add(total, factors):
        return r(total + r(factors[0][:, None] * factors[1])), None

    return jax.lax.scan(add, jnp.zeros((len(a), b.shape[1]), jnp.float32), (a.T, b))[0]


def jax_hmc(log_density, gradient, size, total):
    def step(start, key):
        keys = jax.random.split(key)
        momentum = r(jax.random.normal(keys[0], start.shape))
        q, p = start, r(momentum + r(r(size / 2) * gradient(start)))
        for leap in range(LEAPS):
            q = r(q + r(r(size) * p))
            p = r(p + r(r(size if leap < LEAPS - 1 else size / 2) * gradient(q)))
        kinetic = r(0.5 * total(r(r(momentum * momentum) - r(p * p))))
        gain = r(r(log_density(q) - log_density(start)) + kinetic)
        accept = r(jnp.log(r(jax.random.uniform(keys[1], (len(q),))))) < gain
        return jnp.where(accept[:, None], q, start), None

    return step


def jax_normals():
    def total(x):
        return r(x.sum(axis=1))

    return jax_hmc(lambda q: r(-0.5 * total(r(q * q))), lambda q: -q, 0.2, total)


def jax_logistic(product):
    signed = r(SIGNED)

    def total(x):
        return r(x.sum(axis=1)) if product is rounded_at_the_end else product(x, jnp.ones((x.shape[1], 1)))[:, 0]

    def log_density(q):
        return r(-total(r(jnp.logaddexp(0, product(-q, signed.T)))) - r(0.5 * total(r(q * q))))

    def gradient(q):
        return r(product(r(1 / r(1 + r(jnp.exp(product(q, signed.T))))), signed) - q)

    return jax_hmc(log_density, gradient, 0.05, total)


def in_jax(step, dimension, chains, steps):
    @jax.jit
    def run(key):
        return jax.lax.scan(step, jnp.zeros((chains, dimension), jnp.float32), jax.random.split(key, steps))[0]

    return lambda: run(jax.random.key(0)).block_until_ready()


def sampled(chain, chains, steps):
    return lambda: fw.sample(chain, MACHINE, steps=steps, chains=chains, thin=steps, rng=0)


def coupled(chain, chains, steps):
    return lambda: fw.couple(chain, MACHINE, steps=steps, chains=chains, rng=0)


def compare(name, chain, peers, count):
    """Yield the ratios to each (name, step, target, share of the work that it is given) at 1, 4 and 1,024 chains."""
    for chains in (1, 4, 1024):
        steps = count // chains
        contenders = [(run(chain, chains, steps), steps * chains) for run in (sampled, coupled)]
        for _, step, _, share in peers:
            fewer = max(int(steps * share), 4)
            contenders.append((in_jax(step, chain.dimension, chains, fewer), fewer * chains))
        alone, both, *others = race(*contenders, rounds=ROUNDS)
        work = f"{name}, {chains:,} chain{'s' * (chains > 1)} (a step)"
        for (peer, _, target, _), theirs in zip(peers, others, strict=True):
            yield row(f"sample, {work}", alone, peer, theirs, target)
        yield row(f"couple, {work}", both, "our sample", alone, 0.5, line="couple")


def scalar_metropolis(x, rng):
    y = x + 4.0 * rng.normal()
    if np.log(rng.random()) < -0.5 * ((y - 1) / 2) ** 2 + 0.5 * ((x - 1) / 2) ** 2:
        return y
    return x


def with_branches():
    def in_python(start):
        def run():
            x, rng = start, np.random.default_rng(0)
            for _ in range(50_000):
                x = scalar_metropolis(x, rng)

        return run, 50_000

    chain, steps = fw.Chain(scalar_metropolis, 0.0, batched=False), 2_000_000
    ours = [(run(chain, 1, steps), steps) for run in (sampled, coupled)]
    alone, both, on_floats, on_arrays = race(*ours, in_python(0.0), in_python(np.zeros(1)), rounds=ROUNDS)
    work = "scalar Metropolis with `if` (a step)"
    yield row(f"sample, {work}", alone, "Python, on floats", on_floats, 5, line="sample")
    yield row(f"sample, {work}", alone, "Python, on arrays of one", on_arrays, 5, line="sample")
    yield row(f"couple, {work}", both, "our sample", alone, 0.5)


def on_normals():
    return compare("HMC on 32 normals", normals(), [("JAX", jax_normals(), 2, 0.1)], 2**19)


def on_a_regression():
    peers = [
        ("JAX", jax_logistic(rounded_at_the_end), 0.5, 0.2),
        ("JAX, rounding sums", jax_logistic(rounded_throughout), 2, 0.05),
    ]
    return compare("HMC on a 200 × 10 regression", logistic(), peers, 2**16)
