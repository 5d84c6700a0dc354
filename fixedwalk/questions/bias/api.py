"""`bias`, and the study that it shares with `blame` and `required_bits`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, overload

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.questions.bias.question import DEFAULT_TOLERANCE, check_question
from fixedwalk.questions.bias.result import Bias, BiasByFormat, asked_fields, bias_of
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.bits.named_formats import JUDGED_FORMATS
from fixedwalk.questions.runs import kind_of, make_job
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.support.checks import Progress

__all__ = ["bias", "bias_by_format", "judge_formats", "open_study"]


def open_study(walk: Any, template: Machine, job: Job, *, persistent: bool = False, **options: Any) -> Study:
    """Check a chain and the options of `check_question`, and run the pilot."""
    kind = kind_of(walk)
    question = check_question(kind.engine(template).dimension, **options)
    return Study(kind, template, question, job, persistent=persistent)


def judge_formats(study: Study, template: Machine) -> dict[str, Bias]:
    """Judge the template in each named format, and in float32 with the matrix products of other devices."""
    others = study.kind.matmul_formats[1:] if template.matmul is None else ()
    machines: dict[str, Machine] = {}
    for name in JUDGED_FORMATS:
        machine = dataclasses.replace(template, bits=None, format=name)
        if name == "float32":
            machines |= {f"float32 with {x} products": dataclasses.replace(machine, matmul=x) for x in others[::-1]}
        machines[name] = machine
    return {name: bias_of(study, study.judge(machine)) for name, machine in machines.items()}


def _with_other_products(study: Study, machine: Machine, found: Bias) -> Bias:
    """Add to a verdict on float32 what it would be with TF32 products, or without them, if that is another."""
    own = next(iter(study.kind.matmul_formats), None)
    if machine.matmul is not None or machine.format != NAMED_FORMATS["float32"]:
        return found
    if own == "exact" and found.verdict == "enough":
        other = study.judge(dataclasses.replace(machine, matmul="tf32")).verdict
        return found if other == "enough" else dataclasses.replace(found, with_tf32=other)
    if own == "tf32" and found.verdict != "enough":
        other = study.judge(dataclasses.replace(machine, matmul="exact")).verdict
        return dataclasses.replace(found, without_tf32=other) if other == "enough" else found
    return found


@own_settings
def bias_by_format(walk: Any, template: Machine, job: Job, **options: Any) -> BiasByFormat:
    """Do as `bias` with no machine, but keep everything of a template except its format."""
    template = dataclasses.replace(template, bits=None, format="float32")
    study = open_study(walk, template, job, persistent=True, **options)
    return BiasByFormat(**asked_fields(study, template, []), formats=judge_formats(study, template))


@overload
def bias(walk: Any, machine: Machine, **options: Any) -> Bias: ...
@overload
def bias(walk: Any, machine: None = None, **options: Any) -> BiasByFormat: ...
@own_settings  # type: ignore[misc]
def bias(
    walk: Any,
    machine: Machine | None = None,
    *,
    warmup: int | None = None,
    steps: int | str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    quantities: Mapping[str, Callable[[Any], Any]] | None = None,
    coordinates: bool = True,
    confidence: float = 0.95,
    effort: float | None = None,
    chains: int | None = None,
    reference: str = "auto",
    rng: Any = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Bias | BiasByFormat:
    """Tell whether a machine spoils the averages that a run computes.

    A run takes `warmup` steps from the chain's start, and averages over the next `steps`. Pairs of runs, one on the
    machine and one ideal, share their random numbers, and their number doubles until there is a verdict:

    - ``enough``: every bias is shown to be within the tolerance, the variance of every average under twice the
      ideal one, and no run failed;
    - ``harmful``: some bias or variance is shown to be beyond that, or runs freeze or cease to be finite;
    - ``undecided``: neither, once the effort is spent.

    The intervals are asymptotic. The result's sentence names the run.

    Parameters
    ----------
    walk
        A `Chain` or a `BallWalk`.
    machine
        With none, each named floating-point format is judged, and the result has `formats`. A live generator feeds the
        machine's runs in order, and the ideal side then has random numbers of its own.
    warmup, steps
        With neither, they begin at 100 and 200, and double until the ideal chain has mixed. If it does not, no machine
        is enough. With either, the verdict is about just that run, and the other is 100 or 200.
    tolerance
        The bias allowed, in ideal standard deviations. 0.05 is the Monte Carlo error of 400 effective draws.
    quantities
        Functions to average, by name. Each maps draws of (chain, draw, ...) to numbers of (chain, draw, ...).
    coordinates
        Whether to judge each coordinate's mean, spread, and 5%, 50% and 95% points too, and those of
        tight contrasts such as b − a.
    confidence
        That of the verdict, over all doublings.
    effort
        About how much work a verdict may take, in coordinate steps. By default that of 16,384 pairs, but from
        2e9 to 1e11; and up to 8 times as much, within 1e11, while the intervals are still wide. The first pairs
        are taken whatever the effort.
    chains
        Take just this many pairs, with no doubling.
    reference
        ``mpmath`` takes a `Chain`'s ideal side there, which is very slow.
    workers
        Threads, by default one for each core. They do not change the result.

    Examples
    --------
    >>> import numpy as np, fixedwalk as fw
    >>> chain = fw.random_walk_metropolis(lambda x: -0.5 * (x * x).sum(axis=1), np.zeros(1), scale=10.0)
    >>> [fw.bias(chain, fw.Machine(format=name), rng=0).verdict for name in ("bfloat16", "float32")]
    ['harmful', 'enough']
    """
    job = make_job(rng, reference, workers, progress)
    options = {
        "warmup": warmup,
        "steps": steps,
        "tolerance": tolerance,
        "quantities": quantities,
        "coordinates": coordinates,
        "confidence": confidence,
        "effort": effort,
        "chains": chains,
    }
    if machine is None:
        return bias_by_format(walk, Machine(), job, **options)
    study = open_study(walk, check_machine(machine), job, persistent=True, **options)
    return _with_other_products(study, machine, bias_of(study, study.judge(machine)))
