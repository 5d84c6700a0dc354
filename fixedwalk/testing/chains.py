"""The assertion that a chain on a machine stays close to its ideal twin."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fixedwalk.support.checks import check_count, check_real, seed_from
from fixedwalk.support.errors import InputError
from fixedwalk.testing.spelling import keywords

if TYPE_CHECKING:
    from fixedwalk.questions.couple import Coupling
    from fixedwalk.runs.machine import Machine


__all__ = ["assert_stays_close"]


def _sample_sizes(epsilon: float, false_alarm: float) -> tuple[list[int], float]:
    """Plan runs of growing size, and the error rate of each. The last tells a share of ε/2 from one of ε."""
    from scipy.stats import binom

    # There are at most six runs.
    rate = false_alarm / 6
    sizes = [math.ceil(math.log(rate) / math.log1p(-epsilon)) + 1]
    last = sizes[0]
    while binom.sf(binom.ppf(rate, last, epsilon) - 1, last, epsilon / 2) > rate:
        last += last // 8 + 1
    while 3 * sizes[-1] < last and len(sizes) < 5:
        sizes.append(3 * sizes[-1])
    return [*sizes, last], rate


def _reproduction(size: int, settings: dict[str, Any]) -> str:
    return f"To reproduce it, call fw.couple(chain, machine, chains={size}, {keywords(settings)})"


def _measured(run: Coupling, size: int, estimate: float, limit: float) -> str:
    unit = "" if run.spreads is None else ", in units of each coordinate's spread"
    return (
        f"the Ky Fan distance measured over {size:,} pairs is {estimate:.3g}, "
        f"with upper limit {limit:.3g} (λ = {run.lam:.3g}{unit})."
    )


def _partings(run: Coupling) -> list[str]:
    if not run.parted_share:
        return []
    first = int(np.argmin(np.where(run.parted_at > 0, run.parted_at, np.inf)))
    causes = ", ".join(f"{cause} {count:,}" for cause, count in run.parted.items() if count)
    return [f"Pair {first} parted first, at step {run.parted_at[first]:,}. Partings by cause: {causes}."]


def assert_stays_close(
    chain: Any,
    machine: Machine,
    *,
    epsilon: float,
    steps: int,
    whole_run: bool = True,
    false_alarm: float = 1e-6,
    rng: Any = 0,
    **options: Any,
) -> Coupling:
    """Assert that a chain on a machine stays within ε of its ideal twin, and return the run that shows it.

    It passes once the upper confidence limit of `fixedwalk.couple` is at most ε. That takes from 16/ε pairs, if none
    strays, to about 340/ε. Let p be the chance that a pair parts or strays beyond λε. If p > ε it passes, and if
    p ≤ ε/2 it fails, with probability at most `false_alarm`. A coupling bounds the error from above only, so a failure
    means that closeness was not shown, not that the chain's law is wrong. A chain that is frozen, or has a stuck
    coordinate, fails whatever λ is.

    Parameters
    ----------
    chain
        A `BallWalk` or a `Chain`.
    whole_run
        Whether to bound whole paths, or only the state after the last step.
    options
        `lam`, `coupling`, `reference` and `workers`, for `couple`.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> assert_stays_close(fw.BallWalk(fw.cube(4)), fw.Machine(bits=24), epsilon=0.05, steps=20).parted_share
    0.0
    """
    __tracebackhide__ = True
    from scipy.stats import binom

    from fixedwalk.questions.couple import couple

    epsilon = check_real("epsilon", epsilon, above=0, below=1)
    false_alarm = check_real("false_alarm", false_alarm, above=1e-12, below=0.5, closed=True)
    if taken := options.keys() & {"chains", "confidence"}:
        raise InputError(f"{taken.pop()} follows from epsilon and false_alarm; leave it out.")
    sizes, rate = _sample_sizes(epsilon, false_alarm)
    settings = {"steps": check_count("steps", steps), "confidence": 1 - rate, "rng": seed_from(rng), **options}
    heading = f"The chain is not shown to stay within {epsilon:g} for {steps:,} steps"
    for size in sizes:
        run = couple(chain, machine, chains=size, **settings)
        estimate, limit = (run.whole_run, run.whole_run_upper) if whole_run else (run.distance, run.distance_upper)
        if run.frozen or run.stuck:
            fault = f"The chain is frozen: {run.cause}." if run.frozen else next(x for x in run.notes if "stuck" in x)
            raise AssertionError(f"{heading}. {fault}\n{_reproduction(size, settings)}")
        if limit <= epsilon:
            return run
        # Stop early if so many have strayed that no larger run is likely to pass.
        strayed = ~(run.distances.astype(np.float64) <= run.lam * epsilon) | (whole_run & (run.parted_at > 0))
        if binom.sf(strayed.sum() - 1, size, epsilon) <= rate:
            break
    lines = [
        f"{heading}: {_measured(run, size, estimate, limit)}",
        *_partings(run),
        f"If pairs stray with chance at most {epsilon / 2:g}, this happens with probability at most {false_alarm:g}. "
        "A coupling bounds the error from above only.",
        _reproduction(size, settings),
    ]
    raise AssertionError("\n".join(lines))
