"""The ball walk as one would write it without fixedwalk. Each function takes `steps` steps."""

import random
import warnings

import mpmath
import numpy as np


def hopsy_walk(A, b, radius):
    """hopsy's native float64 walk, thinned so that Python takes no part in a step."""
    with warnings.catch_warnings(action="ignore"):
        import hopsy

    chain = hopsy.MarkovChain(hopsy.Problem(A, b), hopsy.BallWalkProposal, starting_point=np.zeros(A.shape[1]))
    chain.proposal.stepsize = radius
    rng = hopsy.RandomNumberGenerator(0)
    return lambda steps: hopsy.sample(chain, rng, n_samples=1, thinning=steps)


def numpy_walk(n, chains, bits):
    """Fixed point on the cube by hand: float64 in place, in units of the grid step, rounded by rint.

    It takes NumPy's fastest normals and rounds each result twice, so it does less than fixedwalk does.
    """
    rng, scale = np.random.Generator(np.random.SFC64(0)), 2.0**bits
    radius, threshold, top = np.rint(scale / np.sqrt(n)), np.rint(scale * np.sqrt(n) / 2), scale * 2**9
    x, phi, work = np.zeros((n, chains)), np.empty((n, chains)), np.empty((n, chains))

    def draw(phi, work):
        rng.standard_normal(out=phi)
        np.rint(np.multiply(phi, scale, out=phi), out=phi)
        np.rint(np.multiply(np.square(phi, out=work), 1 / scale, out=work), out=work)
        total = work.sum(axis=0)
        if total.max() >= top:
            raise OverflowError
        return np.rint(np.sqrt(total * scale))

    def run(steps):
        for _ in range(steps):
            length = draw(phi, work)
            while (void := np.flatnonzero(length < threshold)).size:
                again = np.empty((n, void.size))
                length[void] = draw(again, np.empty_like(again))
                phi[:, void] = again
            np.rint(np.multiply(phi, radius / scale, out=phi), out=phi)
            np.rint(np.divide(phi, length / scale, out=phi), out=phi)
            shrink = np.rint((np.floor(rng.random(chains) * scale) / scale) ** (1 / n) * scale)
            np.rint(np.multiply(phi, shrink / scale, out=phi), out=phi)
            inside = np.abs(np.add(x, phi, out=work), out=work).max(axis=0) <= scale
            np.add(x, np.multiply(phi, inside, out=phi), out=x)

    return run


def apytypes_walk(n, chains, bits):
    """Fixed point on the cube in APyTypes, with NumPy for what it lacks: the samplers and the roots."""
    from apytypes import APyFixed, APyFixedArray, OverflowMode, QuantizationMode, reset_thread_pool

    reset_thread_pool(1)
    rng, form = np.random.Generator(np.random.SFC64(0)), {"int_bits": 8, "frac_bits": bits}
    modes = {"quantization": QuantizationMode.TIES_EVEN, "overflow": OverflowMode.SAT}
    radius = APyFixed.from_float(1 / np.sqrt(n), **form)

    def run(steps):
        x = np.zeros((chains, n))
        for _ in range(steps):
            phi = APyFixedArray.from_float(rng.standard_normal((chains, n)), **form)
            squares = (phi * phi).cast(**form, **modes).sum(1).to_numpy()
            length = APyFixedArray.from_float(np.sqrt(squares)[:, None], **form)
            sphere = ((phi * radius).cast(**form, **modes) / length).cast(**form, **modes)
            shrink = APyFixedArray.from_float(rng.random((chains, 1)) ** (1 / n), **form)
            # The sum is exact in float64, where the choice between x and y is much quicker.
            y = x + (sphere * shrink).cast(**form, **modes).to_numpy()
            np.copyto(x, y, where=(np.abs(y).max(axis=1) <= 1)[:, None])

    return run


def mpmath_walk(n, bits):
    """Coupled steps on the cube in a plain mpmath loop, with the error of each row."""
    mp, source, precision = mpmath.MPContext(), random.Random(0), bits + 32
    mp.prec = precision
    r, root_two, threshold = 1 / mp.sqrt(n), mp.sqrt(2), mp.sqrt(n) / 2

    def nearest(value):
        return mp.ldexp(mp.nint(mp.ldexp(value, bits)), -bits)

    def rows(phi, u, x, fit):
        length = fit(mp.sqrt(mp.fsum(fit(p * p) for p in phi)))
        radius, shrink = fit(r), fit(mp.root(u, n))
        sphere = [fit(fit(radius * p) / length) for p in phi]
        step = [fit(shrink * s) for s in sphere]
        y = [a + w for a, w in zip(x, step, strict=True)]
        return phi, [length], sphere, step, y if length >= threshold and all(abs(a) <= 1 for a in y) else x

    def run(steps):
        for _ in range(steps):
            x = [nearest(mp.mpf(source.uniform(-1, 1))) for _ in range(n)]
            *words, last = [source.getrandbits(precision) for _ in range(n + 1)]
            ideal = [root_two * mp.erfinv(mp.ldexp(2 * k + 1, -precision) - 1) for k in words]
            cut = [nearest(root_two * mp.erfinv(mp.ldexp(2 * (k >> 32) + 1, -bits) - 1)) for k in words]
            sides = (
                rows(ideal, mp.ldexp(last, -precision), x, lambda v: v),
                rows(cut, mp.ldexp(last >> 32, -bits), x, nearest),
            )
            errors = [mp.norm([a - b for a, b in zip(*row, strict=True)]) for row in zip(*sides, strict=True)]
        return errors

    return run
