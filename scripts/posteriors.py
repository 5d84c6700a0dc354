"""NumPyro's NUTS on six posteriors: the tables of docs/jax.md.

    XLA_FLAGS=--xla_allow_excess_precision=false FIXEDWALK_CORPUS=... \\
        python scripts/posteriors.py [reference verdicts width blame native sums] [MODEL ...]

reference  a float64 machine against Stan's moments
verdicts   `bias` for float32, float16 and bfloat16
width      the least precision that is enough, with float32's range
blame      the parts to blame in bfloat16
native     JAX's own runs in each format against Stan's moments
sums       a bfloat16 machine against Stan's moments, with either accumulator
"""

import functools
import sys

import jax
import numpy as np
from native_formats import in_format
from numpyro.infer.util import potential_energy
from posterior_models import MODELS, posterior, warmed_up

import fixedwalk as fw
from fixedwalk.frontends.names import coordinate_names

FORMATS = ("float32", "float16", "bfloat16")
#: The chains start in the posterior, so a short warm-up will do.
QUESTION = {"warmup": 10, "steps": 50, "effort": 1.5e10, "rng": 0, "workers": 1}
#: A search takes many verdicts, so each gets less effort, unless the model's steps are so slow that none would settle.
SEARCH_EFFORTS = {**dict.fromkeys(MODELS, 4e9), "eight_schools": 5e9, "kilpisjarvi": 3e10, "garch": 3e10}
CHAINS, STEPS, STANS_DRAWS = 32, 500, 10_000

warmed_up = functools.cache(warmed_up)


@functools.cache
def chain_of(model):
    return fw.from_numpyro(warmed_up(model))


def errors(model, draws):
    """Compare draws, (chain, draw, coordinate), with Stan's means and standard deviations.

    Return the worst error of each in Stan's standard deviations, and the worst of all in standard errors. Those come
    from the spread between our chains, and take Stan's draws to be independent.
    """
    names, reference = coordinate_names(chain_of(model).names), posterior(model)[1]
    means, spreads = (np.array([moments[key] for moments in reference.values()]) for key in ("mean", "sd"))
    scaled = (draws[:, 20:, [names.index(name) for name in reference]] - means) / spreads
    gaps, scores = [], []
    for excess in (scaled, (scaled**2 - 1) / 2):
        variance = excess.mean(axis=1).var(axis=0, ddof=1) / len(excess) + excess.var(axis=(0, 1)) / STANS_DRAWS
        gaps.append(np.abs(excess.mean(axis=(0, 1))))
        scores.append(gaps[-1] / np.sqrt(variance))
    return gaps[0].max(), np.abs(scaled.std(axis=(0, 1)) - 1).max(), np.max(scores)


def simulated_errors(model, machine):
    return errors(model, fw.sample(chain_of(model), machine, steps=STEPS, chains=CHAINS, rng=0).draws)


def described(found):
    return "mean off by {:.3f} sd, sd by {:.1%}, at most {:.1f} standard errors".format(*found)


def reference(model):
    yield "float64", described(simulated_errors(model, fw.Machine(format="float64")))


def verdicts(model):
    for format in FORMATS:
        found = fw.bias(chain_of(model), fw.Machine(format=format), **QUESTION)
        yield format, f"{found.verdict}: {found.reason} ({found.pairs:,} pairs)"


def search(model):
    return {**QUESTION, "effort": SEARCH_EFFORTS[model]}


def width(model):
    found = fw.required_bits(
        chain_of(model), fw.Machine(format="float32"), goal="estimates", brief=True, **search(model)
    )
    yield "bits of precision", f"{found.measured} are enough, and {found.too_few} too few"


def blame(model):
    found = fw.blame(chain_of(model), fw.Machine(format="bfloat16"), **search(model))
    yield "bfloat16", f"{found.page().answer} Parts: {', '.join(found.parts) or 'none'}"


def native_draws(model, format):
    """Run NUTS in one of JAX's own types, and return its constrained draws and the share of steps that moved."""
    mcmc, data = warmed_up(model), posterior(model)[0]
    last, key = mcmc.last_state, jax.random.key(0)

    def potential(z):
        return potential_energy(MODELS[model], (), data, z)

    def step(carried, key):
        z, energy, gradient = carried
        state = mcmc.sampler.sample(last._replace(z=z, potential_energy=energy, z_grad=gradient, rng_key=key), (), data)
        return (state.z, state.potential_energy, state.z_grad), state.z

    def whole_path(key):
        start = last.z, *jax.value_and_grad(potential)(last.z)
        return jax.lax.scan(step, start, jax.random.split(key, STEPS))[1]

    path = in_format(whole_path, format, key)
    positions = jax.jit(lambda keys: jax.lax.map(path, keys))(jax.random.split(key, CHAINS))
    constrained = jax.vmap(jax.vmap(mcmc.sampler.postprocess_fn((), data)))
    variables = jax.tree.leaves(constrained(jax.tree.map(lambda x: x.astype("float32"), positions)))
    draws = np.concatenate([np.asarray(x, float).reshape(CHAINS, STEPS, -1) for x in variables], axis=2)
    return draws, (np.abs(np.diff(draws, axis=1)) > 0).any(axis=2).mean()


def native(model):
    for format in FORMATS:
        try:
            draws, moved = native_draws(model, format)
        except NotImplementedError as error:
            yield format, f"JAX cannot run it: {str(error).splitlines()[0][:100]}"
            continue
        with np.errstate(all="ignore"):
            yield format, f"{described(errors(model, draws))}; {moved:.0%} of steps moved"


def sums(model):
    for accumulator in ("bfloat16", "float32"):
        machine = fw.Machine(format="bfloat16", accumulator=accumulator)
        yield f"accumulator {accumulator}", described(simulated_errors(model, machine))


def main():
    parts = [part for part in (reference, verdicts, width, blame, native, sums) if part.__name__ in sys.argv]
    for model in [word for word in sys.argv if word in MODELS] or MODELS:
        for part in parts or (reference, verdicts, width, blame, native, sums):
            for subject, finding in part(model):
                print(f"| {model} | {part.__name__} | {subject} | {finding} |", flush=True)


if __name__ == "__main__":
    main()
