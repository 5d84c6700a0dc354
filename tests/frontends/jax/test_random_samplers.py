"""Default verdicts on small random samplers with casts, offsets and scales, against their own library's runs.

The truth is the same code run by JAX or NumPy: in the type at hand, and in float64 with no cast. A verdict is
contradicted only beyond five standard errors of that, so the false alarms of the whole test are below 1e-3.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fixedwalk as fw

SAMPLERS, RUNS, TOLERANCE, ERRORS = 96, 16_384, 0.05, 5


@dataclasses.dataclass(frozen=True)
class Sampler:
    """A sampler of normal coordinates. The part that is named by `cast` is computed in the type `narrow`."""

    library: Any
    method: str
    dimension: int
    centre: float
    scale: float
    stride: float
    dtype: Any
    cast: str | None
    narrow: Any

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)

        def one_of(*choices):
            return choices[rng.integers(len(choices))]

        library = (jnp, np)[seed % 2]
        halves = (jnp.float16, jnp.bfloat16) if library is jnp else (np.float16,)
        dtype = one_of(np.float32, np.float32, *halves)
        cast = one_of(None, "noise", "deviation", "density", "state") if dtype is np.float32 else None
        scale = float(10 ** rng.uniform(-2.5, 2.5) if cast or dtype is not np.float32 else 10 ** rng.uniform(-12, 12))
        most_digits = 8 if dtype is np.float32 and cast != "state" else 3
        centre = float(one_of(0, 1, 1, -1) * scale * 10 ** rng.uniform(0, most_digits))
        method = one_of("langevin", "metropolis", "mala")
        stride = float(10 ** rng.uniform(-0.8, 0) if method == "langevin" else 10 ** rng.uniform(-0.4, 0.2))
        return cls(library, method, int(rng.integers(1, 5)), centre, scale, stride, dtype, cast, one_of(*halves))

    def widened(self):
        return dataclasses.replace(self, dtype=np.float64, cast=None)

    def _typed(self, part, x):
        return x.astype(self.narrow) if part == self.cast else x

    def step(self, x, normal, uniform):
        """Take a step from states whose last axis is the coordinate, given two functions from a type to draws."""
        xp, h = self.library, self.stride

        def deviation(x):
            return (self._typed("deviation", x - self.centre) / self.scale).astype(x.dtype)

        def density(z):
            z = self._typed("density", z)
            return (-0.5 * xp.sum(z * z, axis=-1, keepdims=True)).astype(x.dtype)

        noise = normal(self.narrow if self.cast == "noise" else x.dtype).astype(x.dtype)
        pull = 0 if self.method == "metropolis" else h * h / 2
        y = self._typed("state", x + self.scale * (h * noise - pull * deviation(x))).astype(x.dtype)
        if self.method == "langevin":
            return y
        gain = density(deviation(y)) - density(deviation(x))
        if self.method == "mala":
            gain = gain * (h * h / 4)
        return xp.where(xp.log(uniform(x.dtype)) < gain, y, x)

    def jax_step(self, key, x):
        first, second = jax.random.split(key)
        return self.step(
            x, functools.partial(jax.random.normal, first, x.shape), functools.partial(jax.random.uniform, second, (1,))
        )

    def numpy_step(self, x, rng):
        return self.step(
            x,
            lambda dtype: rng.standard_normal(x.shape).astype(dtype),
            lambda dtype: rng.random((len(x), 1)).astype(dtype),
        )

    @property
    def start(self):
        return np.full(self.dimension, self.centre).astype(self.dtype)

    def chain(self):
        if self.library is jnp:
            return fw.from_jax(self.jax_step, jnp.asarray(self.start))
        return fw.Chain(self.numpy_step, self.start)

    def states(self, start, seed):
        """Yield the states of many runs after each step, in float64."""
        x, rng = np.tile(start.astype(self.dtype), (RUNS, 1)), np.random.default_rng(seed)
        stepped = jax.jit(lambda key, x: jax.vmap(self.jax_step)(jax.random.split(key, RUNS), x))
        while True:
            with jax.enable_x64(self.dtype is np.float64), np.errstate(all="ignore"):
                x = stepped(jax.random.key(rng.integers(2**31)), x) if self.library is jnp else self.numpy_step(x, rng)
            yield np.asarray(x).astype(float)


def averages(sampler, start, found, seed):
    """Return each run's averages, as (statistic, run, coordinate); the same of their squares; and whether it moved."""
    names = [f"x[{k}]" for k in range(sampler.dimension)]
    marks = [[q.mark for label, q in found.quantities.items() if label.startswith(f"{name} below")] for name in names]
    points = np.array(marks).T[:, None] if found.quantities else np.empty((0, 1, sampler.dimension))
    sums = squares = 0.0
    moved, last = False, start
    for step, x in zip(range(found.warmup + found.steps), sampler.states(start, seed), strict=False):
        if step >= found.warmup:
            z = (x - sampler.centre) / sampler.scale
            terms = np.concatenate([[z, z * z], x <= points])
            sums, squares, moved = sums + terms, squares + terms * terms, moved | (x != last).any(axis=1)
        last = x
    return sums / found.steps, squares / found.steps, moved


def truth(sampler, found):
    """Return ``enough`` or ``harmful`` if the library's own runs show it, and otherwise None."""
    start = sampler.start.astype(float)
    with np.errstate(all="ignore"):
        real, _, moved = averages(sampler, start, found, 1)
        ideal, squares, _ = averages(sampler.widened(), start, found, 2)
        if not np.isfinite(real).all() or moved.mean() < 0.99:
            return "harmful"
        spreads = np.sqrt(squares.mean(axis=1) - ideal.mean(axis=1) ** 2)
        biases = np.abs(real.mean(axis=1) - ideal.mean(axis=1)) / spreads
        margins = ERRORS * np.sqrt((real.var(axis=1) + ideal.var(axis=1)) / RUNS) / spreads
        slowdown = (real.var(axis=1) / ideal.var(axis=1)).max()
    if (biases - margins).max() > TOLERANCE or slowdown > 2.5:
        return "harmful"
    return "enough" if (biases + margins).max() < TOLERANCE and slowdown < 1.6 and moved.all() else None


def judged(sampler, format=None):
    found = fw.bias(sampler.chain(), fw.Machine(format=format or sampler.dtype), rng=0)
    return found, truth(sampler, found)


@pytest.mark.slow
def test_no_verdict_contradicts_the_code_run_by_its_own_library():
    outcomes = []
    for seed in range(SAMPLERS):
        sampler = Sampler.drawn(seed)
        if not np.isfinite(sampler.start).all():
            continue
        found, right = judged(sampler)
        outcomes.append((found.verdict, right))
        print(seed, right, found.sentence)
    print({outcome: outcomes.count(outcome) for outcome in set(outcomes)})
    assert len(outcomes) >= 60
    assert not {("enough", "harmful"), ("harmful", "enough")} & set(outcomes)
    assert sum(verdict == "undecided" for verdict, _ in outcomes) <= len(outcomes) / 10
    assert min(outcomes.count((verdict, verdict)) for verdict in ("enough", "harmful")) >= len(outcomes) / 6


@pytest.mark.slow
def test_the_verdict_on_a_stand_in_is_contradicted():
    sampler = Sampler(jnp, "langevin", 1, 0.0, 1.0, 0.2, jnp.bfloat16, None, None)
    found, right = judged(sampler, "float32")
    assert (found.verdict, right) == ("enough", "harmful")
