"""Faulty generators, after real ones, and healthy ones. Each maps a count and a Generator to an array."""

import functools
import math

import ml_dtypes
import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from fixedwalk.audits.api import audit

U = np.uint64


def congruential(n, rng, a, c, modulus):
    """The states of x → a·x + c, by doubling the jump. The modulus is a power of two, or below 2^32."""
    x = np.array([int(rng.integers(1, min(modulus, 2**62))) | 1], U)
    while x.size < n:
        following = x * U(a) + U(c)
        x = np.append(x, following if modulus == 2**64 else following % U(modulus))
        a, c = a * a % modulus, (a * c + c) % modulus
    return x[:n]


def lcg(a, c, modulus, dropped=0):
    return lambda n, rng: (congruential(n, rng, a, c, modulus) >> U(dropped)) / float(modulus >> dropped)


def lagged(short, long, combine, bits=32):
    def draw(n, rng):
        x = np.empty(n + long + short, U)
        x[:long] = rng.integers(2**bits, size=long)
        for i in range(long, n + long, short):
            x[i : i + short] = combine(x[i - long : i - long + short], x[i - short : i]) & U(2**bits - 1)
        return x[long : n + long] / 2.0**bits

    return draw


def xorshift32(n, rng):
    """Marsaglia's (13, 17, 5). A jump is linear, so it is known from the images of single bits."""

    def apply(images, x):
        return functools.reduce(np.bitwise_xor, (images[k] * (x >> k & 1) for k in range(32)))

    images = np.uint32(1) << np.arange(32, dtype=np.uint32)
    images ^= images << 13
    images ^= images >> 17
    images ^= images << 5
    x = rng.integers(1, 2**32, size=1, dtype=np.uint32)
    while x.size < n:
        x, images = np.append(x, apply(images, x[: n - x.size])), apply(images, images)
    return x


def stepped(step, words, bits):
    """The outputs of a generator written with Python's integers. `step` changes a list of `words` and returns one."""

    def draw(n, rng):
        state = [int(word) | 1 for word in rng.integers(2**bits, size=words, dtype=U)]
        return np.fromiter((step(state) for _ in range(n)), U, n).astype(f"uint{bits}")

    return draw


def xorshift64(state):
    state[0] ^= state[0] << 13 & 2**64 - 1
    state[0] ^= state[0] >> 7
    state[0] ^= state[0] << 17 & 2**64 - 1
    return state[0]


def xorshift128(state):
    oldest = state.pop(0)
    oldest ^= oldest << 11 & 2**32 - 1
    state.append(state[-1] ^ state[-1] >> 19 ^ oldest ^ oldest >> 8)
    return state[-1]


def xorshift128_plus(state):
    oldest, newest = state
    oldest ^= oldest << 23 & 2**64 - 1
    state[:] = newest, oldest ^ newest ^ oldest >> 17 ^ newest >> 26
    return sum(state) % 2**64


def rotated(word, places):
    return (word << places | word >> 64 - places) % 2**64


def xoshiro256(scrambler):
    def step(state):
        a, b, c, d = state
        state[:] = a ^ b ^ d, a ^ b ^ c, (a ^ c ^ b << 17) % 2**64, rotated(b ^ d, 45)
        outputs = {"+": a + d, "++": rotated((a + d) % 2**64, 23) + a, "**": 9 * rotated(5 * b % 2**64, 7)}
        return outputs[scrambler] % 2**64

    return step


def well512(state):
    first = (state[0] ^ state[0] << 16 ^ state[13] ^ state[13] << 15) % 2**32
    second = state[9] ^ state[9] >> 11
    mixed = state[0] = first ^ second
    oldest = state.pop()
    output = oldest ^ oldest << 2 ^ first ^ first << 18 ^ second << 28 ^ mixed ^ mixed << 5 & 0xDA442D24
    state.insert(0, output % 2**32)
    return state[0]


def super_duper(state):
    """As in R: a congruential generator and a shift register, combined by exclusive or."""
    state[0] = 69069 * state[0] % 2**32
    state[1] ^= state[1] >> 15
    state[1] ^= state[1] << 17 & 2**32 - 1
    return state[0] ^ state[1]


def two_lanes(n, rng):
    """Marsaglia's two multiply-with-carry lanes side by side, as in R."""
    high, low = (congruential(n, rng, a, 0, a * 2**16 - 1) for a in (36969, 18000))
    return (high << U(16) ^ low & U(0xFFFF)).astype(np.uint32)


def top_bits(words, bits, dtype):
    return lambda n, rng: (((x := words(n, rng)) >> 8 * x.itemsize - bits) / 2.0**bits).astype(dtype)


def multiplicative_lagged(n, rng):
    x = np.empty(n + 55 + 24, U)
    x[:55] = rng.integers(2**64, size=55, dtype=U) | U(1)
    for i in range(55, n + 55, 24):
        x[i : i + 24] = x[i - 55 : i - 31] * x[i - 24 : i]
    return x[55 : n + 55]


def mwc1616(n, rng):
    """V8's Math.random before 2016. A multiply-with-carry state steps like a congruential one."""
    high, low = (congruential(n, rng, a, 0, a * 2**16 - 1) & U(0xFFFF) for a in (18030, 36969))
    return (high << U(16) | low) / 2.0**32


def wichmann_hill(n, rng):
    return sum(lcg(a, 0, m)(n, rng) for a, m in ((171, 30269), (172, 30307), (170, 30323))) % 1


def box_muller(uniforms):
    def draw(n, rng):
        u, v = uniforms(n + n % 2, rng).reshape(-1, 2).T
        radius = np.sqrt(-2 * np.log(1 - u))
        return np.column_stack([radius * np.cos(2 * np.pi * v), radius * np.sin(2 * np.pi * v)]).ravel()[:n]

    return draw


def polar(uniforms):
    def draw(n, rng):
        v = 2 * uniforms(2 * (n * 2 // 3 + 500), rng).reshape(-1, 2) - 1
        s = (v * v).sum(axis=1)
        v, s = v[s < 1], s[s < 1]
        return (v * np.sqrt(-2 * np.log(s) / s)[:, None]).ravel()[:n]

    return draw


def ziggurat(fault=None):
    """A ziggurat of 128 layers, with one of several mistakes."""

    def draw(n, rng):
        start, area, edges = 3.442619855899, 9.91256303526217e-3, []
        edges += [area / math.exp(-(start**2) / 2), start]
        while len(edges) < 128:
            edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
        edges = np.array([*edges, 0.0])
        heights = np.exp(-(edges**2) / 2)
        if isinstance(fault, float):
            edges[20] *= fault
        m = n + n // 10 + 1000
        layer = rng.integers(128, size=m)
        x = rng.random(m) * edges[layer]
        outer = np.flatnonzero(x >= edges[layer + 1])
        wedge, tail = outer[layer[outer] > 0], outer[layer[outer] == 0]
        low, high = heights[layer[wedge]], heights[layer[wedge] + 1]
        shift = (high - low) * (fault == "wedge")
        rejected = wedge[low + shift + rng.random(wedge.size) * (high - low) >= np.exp(-(x[wedge] ** 2) / 2)]
        if fault == "tail":
            x[tail] = start + rng.standard_exponential(tail.size)
        elif fault != "no tail":
            x[tail] = -ndtri(ndtr(-start) * rng.random(tail.size))
        x = np.delete(x, rejected)[:n]
        return x * rng.choice([-1.0, 1.0], n)

    return draw


def normal(n, rng):
    return rng.standard_normal(n)


def uniform(n, rng):
    return rng.random(n)


def after(base, change):
    return lambda n, rng: change(base(n, rng), rng)


def notched(centre, base=normal):
    return lambda n, rng: (x := base(n + n // 50, rng))[np.abs(x - centre) > 0.001][:n]


def replaced(base, share, value):
    return after(base, lambda x, rng: np.where(rng.random(x.size) < share, value(x), x))


def late(first, second, share):
    return lambda n, rng: np.append(first(n - int(n * share), rng), second(int(n * share), rng))


def moving_average(weight, lag):
    return lambda n, rng: ((x := normal(n + lag, rng))[lag:] + weight * x[:-lag]) / math.hypot(1, weight)


def shared_size(n, rng):
    """Normal values with fair signs whose sizes are correlated."""
    return np.abs(ndtri(ndtr(moving_average(0.005, 1)(n, rng)) / 2)) * rng.choice([-1, 1], n)


def copied_block(x, rng):
    x[-x.size // 5 :][:1000] = x[x.size // 7 :][:1000]
    return x


def standardised(n, rng):
    x = rng.standard_normal((n // 1000, 1000))
    return ((x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)).ravel()


def tent(n, rng):
    """A one-bit shift register: each value is twice the last, mod 1, plus a fresh bit."""
    bits = rng.integers(2, size=n + 24).astype(np.float32)
    return np.correlate(bits, 2.0 ** -np.arange(1, 25), "valid")[:n].astype(np.float32)


def bfloat16(x, rng=None):
    return x.astype(ml_dtypes.bfloat16)


def as_type(base, dtype):
    return after(base, lambda x, rng: x.astype(dtype))


def grid(bits, offset=0.0):
    return lambda n, rng: (rng.integers(2**bits, size=n) + offset) / 2.0**bits


RANDU, MINSTD = lcg(65539, 0, 2**31), lcg(16807, 0, 2**31 - 1)
DRAND48 = lcg(0x5DEECE66D, 11, 2**48)
f32 = np.float32

#: Name: (law, generator).
FAULTY = {
    "RANDU": ("uniform", as_type(RANDU, f32)),
    "MINSTD": ("uniform", as_type(MINSTD, f32)),
    "Numerical Recipes LCG": ("uniform", as_type(lcg(1664525, 1013904223, 2**32, 8), f32)),
    "MSVC rand()": ("uniform", lcg(214013, 2531011, 2**31, 16)),
    "Java nextFloat": ("uniform", as_type(lcg(0x5DEECE66D, 11, 2**48, 24), f32)),
    "64-bit LCG": ("uniform", lcg(6364136223846793005, 1442695040888963407, 2**64, 11)),
    "Wichmann-Hill": ("uniform", wichmann_hill),
    "V8 MWC1616": ("uniform", mwc1616),
    "xorshift32": ("uniform", xorshift32),
    "one-bit shift register": ("uniform", tent),
    "R250": ("uniform", as_type(lagged(103, 250, np.bitwise_xor, 24), f32)),
    "lagged (24, 55), minus": ("uniform", as_type(lagged(24, 55, np.subtract), f32)),
    "lagged (273, 607), plus": ("uniform", lagged(273, 607, np.add, 53)),
    "32 bits in a float64": ("uniform", grid(32)),
    "modulo bias": (
        "uniform",
        lambda n, rng: rng.integers(2**31, size=n) % 15_000_000 / 15e6,
    ),
    "1 mapped to 0 in float16": (
        "uniform",
        after(uniform, lambda x, rng: x.astype("f2") % 1),
    ),
    "clamped to 1e-5": ("uniform", after(uniform, lambda x, rng: np.maximum(x, 1e-5).astype(f32))),
    "scaled by 0.99999": ("uniform", after(uniform, lambda x, rng: x * 0.99999)),
    "stratified": ("uniform", lambda n, rng: (rng.permutation(n) + rng.random(n)) / n),
    "Box-Muller on RANDU": ("normal", as_type(box_muller(RANDU), f32)),
    "Box-Muller on MINSTD": ("normal", box_muller(MINSTD)),
    "Box-Muller on drand48": ("normal", box_muller(DRAND48)),
    "Box-Muller on a lagged generator": ("normal", box_muller(lagged(24, 55, np.add, 53))),
    "polar method on MINSTD": ("normal", polar(MINSTD)),
    "Box-Muller on bfloat16 uniforms": ("normal", after(box_muller(grid(8)), bfloat16)),
    "inverse CDF of 16 bits": ("normal", after(grid(16, 0.5), lambda u, rng: ndtri(u).astype(f32))),
    "inverse CDF of 32 bits": ("normal", after(grid(32, 0.5), lambda u, rng: ndtri(u))),
    "inverse CDF that reaches 0": ("normal", after(grid(20), lambda u, rng: ndtri(u).astype(f32))),
    "ziggurat, wrong tail": ("normal", ziggurat("tail")),
    "ziggurat, no tail": ("normal", ziggurat("no tail")),
    "ziggurat, an edge 3% too large": ("normal", ziggurat(1.03)),
    "ziggurat, an edge 10% too small": ("normal", ziggurat(0.9)),
    "ziggurat, wedge off by one": ("normal", ziggurat("wedge")),
    "sum of 12": ("normal", lambda n, rng: sum(rng.random(n) for _ in range(12)) - 6),
    "scale 1.002": ("normal", after(normal, lambda x, rng: 1.002 * x)),
    "mean 0.0025": ("normal", after(normal, lambda x, rng: x + 0.0025)),
    "truncated to bfloat16": (
        "normal",
        after(as_type(normal, f32), lambda x, rng: bfloat16((x.view("u4") & 0xFFFF0000).view(f32))),
    ),
    "clipped at 4.5σ": ("normal", after(normal, lambda x, rng: x.clip(-4.5, 4.5))),
    "notch at 1σ": ("normal", notched(1.0)),
    "notch at 3σ": ("normal", notched(3.0)),
    "rare zeros": ("normal", replaced(as_type(normal, f32), 1e-5, np.zeros_like)),
    "rare outliers": ("normal", replaced(normal, 1e-5, lambda x: 6 * x)),
    "float32 in a float64": ("normal", as_type(as_type(normal, f32), float)),
    "two workers on one seed": ("normal", lambda n, rng: np.tile(normal(n // 2, rng), 2)),
    "one block copied": ("normal", after(as_type(normal, "f2"), copied_block)),
    "stale values": ("normal", replaced(as_type(normal, f32), 1e-5, lambda x: np.roll(x, 1))),
    "antithetic halves": ("normal", lambda n, rng: np.outer([1, -1], normal(n // 2, rng)).ravel()),
    "correlation 0.003 at lag 1": ("normal", moving_average(0.003, 1)),
    "correlation 0.004 at lag 624": ("normal", moving_average(0.004, 624)),
    "correlated sizes": ("normal", shared_size),
    "standardised batches": ("normal", standardised),
    "every other value scaled": (
        "normal",
        after(normal, lambda x, rng: x * np.resize([1.005, 0.995], x.size)),
    ),
    "scale 1.015 in the last 3%": ("normal", late(normal, after(normal, lambda x, rng: 1.015 * x), 0.03)),
    "MINSTD in the last 5%": ("uniform", as_type(late(uniform, MINSTD, 0.05), f32)),
}

#: The faults above whose right verdict is "coarse".
COARSE = {"32 bits in a float64", "inverse CDF of 32 bits", "float32 in a float64"}

#: Name: (law, generator). Every one meets a null hypothesis of the audit.
HEALTHY = {
    "normal float64": ("normal", normal),
    "normal float32": ("normal", as_type(normal, f32)),
    "NumPy's float32 ziggurat": ("normal", lambda n, rng: rng.standard_normal(n, dtype=f32)),
    "normal float16": ("normal", as_type(normal, "f2")),
    "normal bfloat16": ("normal", after(normal, bfloat16)),
    "ziggurat": ("normal", ziggurat()),
    "Box-Muller": ("normal", box_muller(uniform)),
    "uniform float64": ("uniform", uniform),
    "uniform float64, dense": ("uniform", lambda n, rng: rng.integers(2**64, size=n, dtype=U) / 2.0**64),
    "uniform float64, midpoints": ("uniform", grid(53, 0.5)),
    "uniform float32 grid": ("uniform", lambda n, rng: rng.random(n, dtype=f32)),
    "uniform float32 on (0, 1]": ("uniform", lambda n, rng: 1 - rng.random(n, dtype=f32)),
    "uniform float32, rounded": ("uniform", as_type(uniform, f32)),
    "uniform float32, midpoints": ("uniform", as_type(grid(24, 0.5), f32)),
    "uniform float16 grid": ("uniform", as_type(grid(11), "f2")),
    "uniform float16, rounded": ("uniform", as_type(uniform, "f2")),
    "uniform float16, midpoints": ("uniform", as_type(grid(11, 0.5), "f2")),
    "uniform float16, exact midpoints": ("uniform", as_type(grid(10, 0.5), "f2")),
    "uniform bfloat16 grid": ("uniform", after(grid(8), bfloat16)),
    "uniform bfloat16 from float32": ("uniform", lambda n, rng: bfloat16(rng.random(n, dtype=f32))),
    **{
        name: ("uniform", lambda n, rng, name=name: rng.integers(2**64, size=n, dtype=U).view(name)[:n])
        for name in ("uint8", "int16", "uint32", "int64", "uint64")
    },
}

#: Name: (law, generator, format). Printed in that format, every one meets the null hypothesis for text.
PRINTED = {
    "normal, 4 decimals": ("normal", normal, "{:.4f}"),
    "normal, 1 decimal": ("normal", normal, "{:.1f}"),
    "normal, 6 digits": ("normal", normal, "{:.6g}"),
    "normal, 3 digits": ("normal", normal, "{:.2e}"),
    "normal, 15 digits": ("normal", normal, "{:.15g}"),
    "normal float32, shortest": ("normal", as_type(normal, f32), "{!s}"),
    "normal float32, 9 digits": ("normal", as_type(normal, f32), "{:.9g}"),
    "uniform, 2 decimals": ("uniform", uniform, "{:.2f}"),
    "uniform, 6 decimals": ("uniform", uniform, "{:.6f}"),
    "uniform, 4 digits": ("uniform", uniform, "{:.4g}"),
    "uniform, in full": ("uniform", uniform, "{:.18e}"),
    "integers of 15 bits": ("uniform", lambda n, rng: rng.integers(2**15, size=n), "{}"),
}


def printed(values, form):
    return "\n".join(map(form.format, values if form == "{!s}" else values.tolist())).encode()


def closed_audit(values, law, **options):
    """Audit a source that may give both ends of the uniform law, as one that is rounded to nearest does."""
    floats = isinstance(values, np.ndarray) and values.dtype.kind not in "iu"
    return audit(values, law, interval="[0,1]" if law == "uniform" and floats else None, **options)


def assert_within_budget(alarms):
    """No group has more alarms than a rate of 10% gives once in 10⁴."""
    print({group: f"{sum(each)}/{len(each)}" for group, each in alarms.items()})
    assert all(stats.binom.sf(sum(each) - 1, len(each), 0.1) > 1e-4 for each in alarms.values())
    assert np.mean([alarm for each in alarms.values() for alarm in each]) <= 0.1
