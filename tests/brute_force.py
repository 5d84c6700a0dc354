"""Many independent runs in plain NumPy, with every operation rounded. It shares no code with the package."""

import functools

import numpy as np
from scipy.special import ndtri


def to_float(precision, rounder=np.rint):
    def rounded(x):
        mantissa, exponent = np.frexp(x)
        return np.ldexp(rounder(mantissa * 2.0**precision), exponent - precision)

    return rounded


def to_fixed(bits, rounder=np.rint):
    return lambda x: rounder(x * 2.0**bits) / 2.0**bits


def simulated(make, bits, rounder):
    """Return an array class that rounds constants to nearest, and results by `rounder`."""
    nearest, rounded = make(bits), make(bits, rounder)

    class Rounded(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *inputs, **options):
            plain = [np.asarray(x) if isinstance(x, Rounded) else nearest(np.asarray(x, float)) for x in inputs]
            if method == "reduce":
                terms = np.moveaxis(plain[0], options["axis"], 0)
                return functools.reduce(lambda a, b: rounded(ufunc(a, b)), terms).view(Rounded)
            result = ufunc(*plain)
            return result if result.dtype == bool else rounded(result).view(Rounded)

    class Samplers:
        def __init__(self, seed):
            self.rng = np.random.default_rng(seed)

        def random(self, shape):
            return rounded(np.floor(self.rng.random(shape) * 2.0**bits) / 2.0**bits).view(Rounded)

        def standard_normal(self, shape):
            return rounded(ndtri((np.floor(self.rng.random(shape) * 2.0**bits) + 0.5) / 2.0**bits)).view(Rounded)

    return Rounded, Samplers, nearest


def averages(chain, statistics, runs, warmup, steps, machine=None, seed=0):
    """Return each run's average of `statistics`, and their variance over all draws.

    `machine` is (to_float or to_fixed, bits, rounder), or None for float64.
    """
    x = np.tile(np.asarray(chain.start, float), (runs, 1))
    kind, rng = np.ndarray, np.random.default_rng(seed)
    if machine is not None:
        kind, samplers, nearest = simulated(*machine)
        x, rng = nearest(x), samplers(seed + 1)
    sums = squares = 0.0
    with np.errstate(all="ignore"):
        for number in range(warmup + steps):
            x = np.asarray(chain.step(x.view(kind), rng), float)
            if number >= warmup:
                values = statistics(x)
                sums, squares = sums + values, squares + (values * values).mean(axis=0)
    means = sums / steps
    return means, squares / steps - means.mean(axis=0) ** 2
