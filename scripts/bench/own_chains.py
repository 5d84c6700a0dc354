"""Time a user's Metropolis step over 4,096 chains: simulated, in plain NumPy, in APyTypes and in pychop.

Each contender draws its own random numbers and takes the same steps on a standard normal target. Times are CPU
seconds, the best of several rounds taken in turn. fixedwalk's is that of a whole call of `sample`.
table.py prints the rows.
"""

from functools import partial

import numpy as np
from records import race, row

import fixedwalk as fw

CHAINS, STEPS = 4096, 100


def log_density(x):
    return -0.5 * (x * x).sum(axis=1)


def metropolis(x, rng):
    y = x + 0.5 * rng.standard_normal(x.shape)
    accept = np.log(rng.random(len(x))) < log_density(y) - log_density(x)
    return np.where(accept[:, None], y, x)


def simulated(n, format):
    chain, machine = fw.Chain(metropolis, np.zeros(n)), fw.Machine(format=format)
    return lambda steps: fw.sample(chain, machine, steps=steps, chains=CHAINS, thin=steps, rng=0).draws[:, 0]


def plain(n, _):
    def run(steps):
        x, rng = np.zeros((CHAINS, n)), np.random.default_rng(0)
        for _ in range(steps):
            x = metropolis(x, rng)
        return x

    return run


def in_apytypes(n, name):
    """APyTypes has no logarithm, so that is NumPy's, rounded."""
    import apytypes as apy

    format = fw.parse_format(name)
    if isinstance(format, fw.FixedFormat):
        sizes = {"int_bits": format.integer_bits, "frac_bits": format.fraction_bits}
        kind = apy.APyFixedArray

        def fit(a):
            return a.cast(**sizes, quantization=apy.QuantizationMode.RND_CONV, overflow=apy.OverflowMode.SAT)
    else:
        sizes = {"exp_bits": format.exponent_bits, "man_bits": format.fraction_bits}
        kind = apy.APyFloatArray

        def fit(a):
            return a

    def stored(a):
        return kind.from_float(a, **sizes)

    def run(steps):
        x, rng, half = stored(np.zeros((CHAINS, n))), np.random.default_rng(0), stored(np.array([0.5]))
        for _ in range(steps):
            y = fit(x + fit(half * stored(rng.standard_normal((CHAINS, n)))))
            new, old = (fit(half * fit(fit(a * a).sum(1))) for a in (y, x))
            accept = stored(np.log(rng.random(CHAINS))).to_numpy() < fit(old - new).to_numpy()
            # It has no `where` either. A product with 0 or 1 is exact, and quicker than converting the states.
            x = fit(stored(accept[:, None] * 1.0) * y + stored(~accept[:, None] * 1.0) * x)
        return x.to_numpy()

    return run


def in_pychop(n, name):
    """One chunk is much quicker than pychop's default of many."""
    import pychop

    format = fw.parse_format(name)
    if isinstance(format, fw.FixedFormat):
        fit = pychop.Chopf(ibits=format.integer_bits, fbits=format.fraction_bits, rmode=1)
    else:
        fit = pychop.Chop(exp_bits=format.exponent_bits, sig_bits=format.fraction_bits, rmode=1, chunk_size=10**7)

    def density(a):
        squares = fit(a * a)
        total = squares[:, 0]
        for i in range(1, n):
            total = fit(total + squares[:, i])
        return fit(-0.5 * total)

    def run(steps):
        x, rng = np.zeros((CHAINS, n)), np.random.default_rng(0)
        for _ in range(steps):
            y = fit(x + fit(0.5 * fit(rng.standard_normal(x.shape))))
            accept = fit(np.log(fit(rng.random(CHAINS)))) < fit(density(y) - density(x))
            x = np.where(accept[:, None], y, x)
        return x

    return run


#: Each contender, and the steps that it takes.
CONTENDERS = {
    "ours": (simulated, STEPS),
    "NumPy, unrounded": (plain, STEPS),
    "APyTypes": (in_apytypes, STEPS // 5),
    "pychop": (in_pychop, STEPS // 5),
}


def checked(run, steps):
    with np.errstate(divide="ignore"):
        states = run(steps)
    assert 0.3 < states.std() < 1.2, "a contender is not sampling the target"


def measure():
    for n in (2, 8, 32):
        for format in ("Q12.16", "bfloat16", "float32"):
            runs = [(partial(checked, make(n, format), steps), steps * CHAINS) for make, steps in CONTENDERS.values()]
            times = dict(zip(CONTENDERS, race(*runs), strict=True))
            ours = times.pop("ours")
            for peer, theirs in times.items():
                yield row(f"sample, Metropolis, n = {n}, {format} (a step)", ours, peer, theirs, line=peer)
