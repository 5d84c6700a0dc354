"""The public entry point."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any

from fixedwalk.audits.exact import MAX_INPUT_BITS, audit_exactly
from fixedwalk.audits.laws.parsing import parse_law
from fixedwalk.audits.laws.standard import NORMAL, Law
from fixedwalk.audits.result import Audit
from fixedwalk.audits.run import run_audit
from fixedwalk.audits.settings import Settings
from fixedwalk.audits.sources.functions import load_function, name_of
from fixedwalk.audits.sources.opening import open_source
from fixedwalk.audits.sources.samplers import built_in_sampler, draws_of
from fixedwalk.files.output import whole_file
from fixedwalk.support.checks import Option, check_count, seed_from
from fixedwalk.support.errors import InputError
from fixedwalk.support.progress import shows_progress

if TYPE_CHECKING:
    from fixedwalk.audits.fitness import IntendedRun
    from fixedwalk.samplers.base import Sampler

__all__ = ["audit"]


@contextlib.contextmanager
def _export_file(export: Any, source: Any) -> Iterator[IO[bytes] | None]:
    if export is None or hasattr(export, "write"):
        yield export
        return
    if not isinstance(export, str | os.PathLike):
        raise InputError(Option("export", export), " is not allowed; give a path or a binary file.")
    with contextlib.suppress(OSError):
        if isinstance(source, str | os.PathLike) and os.path.samefile(source, export):
            raise InputError(Option("export", str(export)), " would overwrite the source; choose another path.")
    with whole_file(export) as file:
        yield file


def _intended_run(chain: Any, body: Any, steps: Any, epsilon: Any, law: Law | None) -> IntendedRun | None:
    """Check the arguments that ask about fitness, and return the ball walk's run if they describe one."""
    if all(argument is None for argument in (chain, body, steps, epsilon)):
        return None
    if law and not law.standard:
        raise InputError(
            f"a chain draws no {law} values from its machine; ask about fitness for normal or uniform ones."
        )
    if chain is None:
        from fixedwalk.audits.fitness import checked_run

        return checked_run(body, steps, epsilon)
    if body is not None or epsilon is not None:
        raise InputError("body and epsilon ask for a proof about the ball walk, and chain for a measurement; give one.")
    from fixedwalk.questions.runs import kind_of

    kind_of(chain)  # This refuses what is no chain before the long audit begins.
    return None


def _with_walk_fitness(result: Audit, run: IntendedRun | None, known: Sampler | None) -> Audit:
    if run is None:
        return result
    from fixedwalk.audits.fitness import judge_fitness

    return dataclasses.replace(result, fitness=judge_fitness(result, run, known))


@shows_progress
def audit(
    source: Any,
    law: Any = None,
    *,
    interval: str | None = None,
    dtype: Any = None,
    range_bits: int | None = None,
    fraction_bits: int | None = None,
    column: str | int | None = None,
    samples: int | None = None,
    input_bits: int | None = None,
    false_alarm: float = 1e-4,
    min_bits: float | None = None,
    report: Callable[[Audit], object] | None = None,
    stop_at_flaw: bool = False,
    export: str | os.PathLike[str] | IO[bytes] | None = None,
    chain: Any = None,
    body: Any = None,
    steps: int | None = None,
    epsilon: float | None = None,
    rng: Any = 0,
    progress: Any = None,
) -> Audit:
    """Test a random number generator: what is wrong with it, and how wrong.

    The null hypothesis is the ideal law rounded to the source's own type, or to the digits printed.
    A source that meets it gets any finding with probability at most `false_alarm`, at every sample size.

    Parameters
    ----------
    source
        An array; a NumPy Generator; a callable that takes a count, or nothing; an iterator; a path to
        ``.npy``, text or raw binary; ``"-"`` for standard input; ``"module:function"``; or the name of
        one of our samplers. It is read once, in bounded memory.
    law
        ``"normal"``, ``"uniform"``, a frozen SciPy law, or text such as ``"gamma(2.5, scale=3)"``, ``"randint(1, 7)"``
        or ``"weights(1, 2, 1)"``. The default is uniform for integers and otherwise normal.
    interval
        Which ends of a continuous law may come, such as ``"(0,1]"``. The default is ``"[0,1)"`` for the uniform law,
        and both ends for any other.
    dtype
        The type of raw binary, by NumPy's name or ``"bfloat16"``, with ``>`` in front if big-endian.
        For other sources, the type that the values had before they were widened or printed.
    range_bits
        How many bits each uniform integer holds.
    fraction_bits
        Read integers as fixed-point codes, that is times ``2**-fraction_bits``.
    column
        A table's column, by name or by number from 1, or ``"all"`` to read row by row.
    samples
        The most values to read. The default is all of a file or an array, 10⁸ from a binary pipe, and 10⁷
        from anything else that may never end.
    input_bits
        Exact mode: `source` maps an integer of this many bits, or an int64 array of them, to a value.
        Every input is evaluated.
    false_alarm
        The one budget that all tests share.
    min_bits
        The effective bits that the values must confirm, or the result's ``passed`` is false.
    report
        Called with the audit so far after 2²⁰ values, and each time that their number has doubled.
    stop_at_flaw
        Stop at the first of those doublings that shows a flaw. With either option, all the verdicts share
        `false_alarm`.
    export
        A path or a binary file for the bits that are really there, packed for PractRand or TestU01.
    chain
        Also run this `Chain` or `BallWalk` on the source's next values, and judge with `bias` whether they spoil its
        estimates. `steps` is then the length of each run. The source must be a generator that does not end.
    body, steps, epsilon
        Also judge fitness for a ball walk of `steps` steps that must stay within a Prohorov distance of `epsilon`
        (by default 0.01) of the ideal one. `body` is a body, its name or file, or a `BallWalk`.
    rng
        Seeds the points that the audit draws within each value's rounding cell.
    progress
        Called with the values done and the total.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(1).standard_normal(100_000)
    >>> audit(x.astype("float16"), law="normal").verdict
    'clean'
    >>> audit(x[abs(x) < 3], law="normal").findings[0].message
    'never below -3σ or above 3σ: 0.27% of the mass is missing'
    """
    settings = Settings(
        parse_law(law),
        interval=interval,
        dtype=dtype,
        range_bits=range_bits,
        fraction_bits=fraction_bits,
        samples=samples,
        false_alarm=false_alarm,
        seed=seed_from(rng),
        progress=progress,
        min_bits=min_bits,
        report=report,
        stop_at_flaw=stop_at_flaw,
    )
    if input_bits is not None:
        input_bits = check_count("input_bits", input_bits, most=MAX_INPUT_BITS)
    run = _intended_run(chain, body, steps, epsilon, settings.law)

    name = source if isinstance(source, str) else None
    if (sampler := built_in_sampler(source, settings.law)) is not None:
        source, name = draws_of(sampler, settings.seed), sampler.name
        settings.law = parse_law(sampler.law)
    elif name and (function := load_function(name)) is not None:
        source = function

    if input_bits is not None:
        if sampler is not None:
            raise InputError(f"the law of {name} is known already; leave out input_bits.")
        if any(argument is not None for argument in (export, column, chain)):
            raise InputError("export, column and chain are for streams, not for input_bits; leave them out.")
        result = audit_exactly(source, name or name_of(source), input_bits, settings)
        is_known = result.exact and result.table and not result.exact.impossible_inputs
        return _with_walk_fitness(result, run, result.sampler if run and is_known else None)

    opening = open_source(source, settings.law or NORMAL, dtype=dtype, column=column, limit=settings.samples, name=name)
    with _export_file(export, source) as file, opening as opened:
        if chain is not None and (opened.form != "array" or not opened.usual):
            raise InputError(f"a chain would use up {opened.name}; give the generator itself, as a function.")
        result, reading = run_audit(opened, settings, file)
    if chain is None:
        return _with_walk_fitness(result, run, sampler)

    from fixedwalk.audits.chain_fitness import judge_for_chain, live_feed

    feeding = live_feed(source, result.source, reading, dtype) if sampler is None else contextlib.nullcontext(sampler)
    with feeding as generator:
        return dataclasses.replace(result, fitness=judge_for_chain(result, generator, chain, steps, settings))
