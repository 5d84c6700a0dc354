"""`bias`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any, overload

from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.frontends.chain import Chain
from fixedwalk.questions.bias.opening import Studies, open_studies
from fixedwalk.questions.bias.question import DEFAULT_TOLERANCE
from fixedwalk.questions.bias.result import Asked, Bias, BiasByFormat, asked_fields, bias_of
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.bits.named_formats import JUDGED_FORMATS
from fixedwalk.questions.runs import kind_of
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.native import Native, check_machine_or_native
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import shows_progress

__all__ = ["bias", "bias_by_format", "judge_formats"]


def _verdict(study: Study, machine: Machine | Native) -> Bias:
    return bias_of(study, study.later.located(study.judge(machine)))


def judge_formats(study: Study, template: Machine) -> dict[str, Bias]:
    """Judge the template in each named format, and in float32 with the matrix products of other devices."""
    others = study.kind.matmul_formats[1:] if template.matmul is None else ()
    machines: dict[str, Machine] = {}
    for name in JUDGED_FORMATS:
        machine = dataclasses.replace(template, bits=None, format=name)
        if name == "float32":
            machines |= {f"float32 with {x} products": dataclasses.replace(machine, matmul=x) for x in others[::-1]}
        machines[name] = machine
    return {name: _verdict(study, machine) for name, machine in machines.items()}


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


def _as_written(studies: Studies) -> Bias:
    return _verdict(studies.of(Native(), persistent=True), Native())


@own_settings
def bias_by_format(walk: Any, template: Machine, **options: Any) -> BiasByFormat:
    """Do as `bias` with no machine, but keep everything of a template except its format."""
    template = dataclasses.replace(template, bits=None, format="float32")
    with open_studies(walk, options) as studies:
        try:
            kind_of(walk)
        except InputError as refusal:
            if not isinstance(walk, Chain) or (walk.library == "NumPy" and options.get("against") is None):
                raise
            written = _as_written(studies)
            asked = {field.name: getattr(written, field.name) for field in dataclasses.fields(Asked)}
            asked["notes"] = (*written.notes, f"No formats were simulated: {refusal}")
            return BiasByFormat(**asked, as_written=written, formats={})

        is_narrow = isinstance(walk, Chain) and walk.native_step(None, None).precision < 53
        native = _as_written(studies) if is_narrow else None
        study = studies.of(template, persistent=True)
        formats = judge_formats(study, template)
    plain = isinstance(walk, Chain) and template == Machine(format="float32")
    as_written = native or (formats["float64"] if plain else None)
    return BiasByFormat(**asked_fields(study, template, []), as_written=as_written, formats=formats)


@overload
def bias(walk: Any, machine: Machine | Native, **options: Any) -> Bias: ...
@overload
def bias(walk: Any, machine: None = None, **options: Any) -> BiasByFormat: ...
@own_settings  # type: ignore[misc]
@shows_progress
def bias(
    walk: Any,
    machine: Machine | Native | None = None,
    *,
    length: int | str | None = None,
    warmup: int | None = None,
    steps: int | str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    quantities: Mapping[str, Callable[[Any], Any]] | None = None,
    derived: Mapping[str, Callable[[Any], Any]] | None = None,
    coordinates: bool = True,
    against: Any = None,
    confidence: float = 0.95,
    effort: float | None = None,
    chains: int | None = None,
    reference: str = "auto",
    rng: Any = None,
    seconds: float | None = None,
    out: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    progress: Any = None,
) -> Bias | BiasByFormat:
    """Tell whether a machine spoils the averages that a run computes.

    A run takes `warmup` steps from the chain's start, and averages over the next `steps`. Pairs of runs, one on the
    machine and one ideal, share their random numbers, and their number doubles until there is a verdict:

    - ``enough``: every bias is shown to be within the tolerance, the variance of every average under twice the
      ideal one, and no run failed;
    - ``harmful``: some bias or variance is shown to be beyond that, or runs freeze or cease to be finite;
    - ``undecided``: neither, once the effort is spent.

    For ``enough``, the machine must also pass with the chain's counters, clocks and running sums moved forward to the
    end of the real run, and with draws forced into the samplers' far tails. The intervals are asymptotic. The result's
    sentence names the run. Ctrl-C gives the result so far.

    Parameters
    ----------
    walk
        A `Chain` or a `BallWalk`.
    machine
        A `Machine` or a `Native`. With none, the result has the step `as_written`, and each of the named `formats`. A
        live generator feeds the machine's runs in order, and the ideal side then has random numbers of its own.
    length
        The steps of the real run, up to 10^15. By default 100,000, or just the run that `warmup` and `steps` describe.
    warmup, steps
        With neither, they begin at 100 and 200, and double until the ideal chain has mixed. If it does not, no machine
        is enough. With either, the verdict is about just that run, and the other is 100 or 200.
    tolerance
        The bias allowed, in ideal standard deviations. 0.05 is the Monte Carlo error of 400 effective draws.
    quantities
        Functions to average, by name. Each maps draws of (chain, draw, ...) to numbers of (chain, draw, ...).
    derived
        Functions of the means of those, by name. Each takes a mapping from their names to their means.
    coordinates
        Whether to judge each coordinate's mean, spread, and 5%, 50% and 95% points too, and those of
        tight contrasts such as b − a.
    against
        The truth, in the place of the chain's own ideal side: another chain with the same draws, or the known values
        of some means by name.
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
    seconds
        A time after which the result so far is given.
    out
        A ``.jsonl`` file that keeps the runs. A later call takes only those that it lacks.
    executor, workers
        Where the runs are taken: an executor, a Dask client or a scheduler's address; or else so many threads, by
        default one for each core. They do not change the result.
    progress
        True for a bar, or a function that is given the work done and the work planned.

    Examples
    --------
    >>> import numpy as np, fixedwalk as fw
    >>> chain = fw.random_walk_metropolis(lambda x: -0.5 * (x * x).sum(axis=1), np.zeros(1), scale=10.0)
    >>> [fw.bias(chain, fw.Machine(format=name), rng=0).verdict for name in ("bfloat16", "float32")]
    ['harmful', 'enough']
    """
    options = {name: value for name, value in locals().items() if name not in ("walk", "machine")}
    if machine is None:
        return bias_by_format(walk, Machine(), **options)
    with open_studies(walk, options) as studies:
        study = studies.of(check_machine_or_native(machine), persistent=True)
        found = _verdict(study, machine)
        return found if isinstance(machine, Native) else _with_other_products(study, machine, found)
