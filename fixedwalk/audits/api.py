"""The public entry point."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from fixedwalk.audits.causes import cause_first
from fixedwalk.audits.exact import MAX_INPUT_BITS, Enumeration, enumerate_law, on_arrays
from fixedwalk.audits.findings import Finding, percent
from fixedwalk.audits.laws.parsing import parse_law
from fixedwalk.audits.laws.standard import NORMAL, Law
from fixedwalk.audits.reading import Reading
from fixedwalk.audits.result import Audit, ChainFitness, ExactLaw
from fixedwalk.audits.run import Settings, run_audit, verdict_of
from fixedwalk.audits.screen import Interval, contract
from fixedwalk.audits.sources import DEFAULT_SAMPLES, Source, load_function, name_of, open_source, parse_dtype
from fixedwalk.files.output import whole_file
from fixedwalk.support.checks import Progress, check_count, check_real, seed_from, shown
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.audits.fitness import IntendedRun
    from fixedwalk.samplers.base import Sampler

__all__ = ["MAX_SAMPLES", "audit", "checked_settings"]

#: Counts stay exact in float64, and the audit's own arithmetic stays out of sight, up to here.
MAX_SAMPLES = 10**12
_SAMPLER_BITS = 24


def _optional_count(name: str, value: Any, least: int, most: int) -> int | None:
    return None if value is None else check_count(name, value, least=least, most=most)


def checked_settings(
    law: Any,
    *,
    interval: Any,
    dtype: Any,
    range_bits: Any,
    fraction_bits: Any,
    samples: Any,
    false_alarm: Any,
    rng: Any,
    progress: Progress | None,
    min_bits: Any = None,
) -> Settings:
    """Check the arguments that `audit` and `audit_streams` share."""
    if dtype is not None:
        parse_dtype(dtype)
    if range_bits is not None and fraction_bits is not None:
        raise InputError("range_bits and fraction_bits both say how to scale integers; give one of them.")
    return Settings(
        law=None if law is None else parse_law(law),
        interval=interval,
        dtype=dtype,
        range_bits=_optional_count("range_bits", range_bits, 1, 64),
        fraction_bits=_optional_count("fraction_bits", fraction_bits, 0, 48),
        samples=_optional_count("samples", samples, 1, MAX_SAMPLES),
        false_alarm=check_real("false_alarm", false_alarm, above=1e-12, below=0.5, closed=True),
        min_bits=None if min_bits is None else check_real("min_bits", min_bits, above=0),
        seed=seed_from(rng),
        progress=progress,
    )


@contextlib.contextmanager
def _export_file(export: Any, source: Any) -> Iterator[IO[bytes] | None]:
    if export is None or hasattr(export, "write"):
        yield export
        return
    if not isinstance(export, str | os.PathLike):
        raise InputError(f"export={shown(export)} is not allowed; give a path or a binary file.")
    with contextlib.suppress(OSError):
        if isinstance(source, str | os.PathLike) and os.path.samefile(source, export):
            raise InputError(f"export={shown(str(export))} would overwrite the source; choose another path.")
    with whole_file(export) as file:
        yield file


def _our_sampler(source: Any, wanted: Law | None) -> Sampler | None:
    """Return the sampler of ours that `source` is or names. One without a width gets 24 bits."""
    named = isinstance(source, str) and source != "-" and not os.path.exists(source)
    if not named and not hasattr(source, "at_width"):
        return None
    from fixedwalk.samplers.catalog import SAMPLER_NAMES, parse_sampler

    law = wanted.name if wanted else None
    word = source.partition(":")[0] if named else ""
    laws = [each for each in SAMPLER_NAMES if word in SAMPLER_NAMES[each] or word == "file"]
    if wanted and not wanted.standard and (laws or not named):
        raise InputError(f"the built-in samplers are normal or uniform, not {wanted}; leave out law.")
    if not named:
        return parse_sampler(source, law or source.law).at_width(_SAMPLER_BITS)
    if laws:
        return parse_sampler(source, law or laws[0]).at_width(_SAMPLER_BITS)
    if re.fullmatch(r"[\w-]*", source):
        known = ", ".join(dict.fromkeys(name for names in SAMPLER_NAMES.values() for name in names))
        raise InputError(f"source={shown(source)} is no file; give a path, -, module:function, or one of {known}.")
    return None


def _drawing(sampler: Sampler, seed: int) -> Callable[[int], Any]:
    done = 0

    def draw(size: int) -> Any:
        nonlocal done
        done += size
        return sampler.draw(size, rng=seed, start=done - size)

    return draw


def _ends_findings(law: Enumeration, interval: Interval | None, bits: int) -> list[Finding]:
    ends = [end for end in interval.excluded if law.at_ends[end]] if interval else []
    if not interval or not ends:
        return []
    inputs = sum(law.at_ends[end] for end in ends)
    return [interval.finding(ends, f"from {inputs:,} of its 2^{bits} inputs", inputs / 2**bits)]


def _exact(function: Any, name: str, bits: int, settings: Settings) -> Audit:
    """Enumerate a function. The verdict is that of an ordinary audit of it, fed fair bits."""
    if not callable(function):
        raise InputError(f"input_bits needs a function of that many bits, not {name}; give module:function.")
    if settings.law and not settings.law.standard:
        raise InputError(f"input_bits is for normal and uniform values, not {settings.law}; leave it out to sample.")
    apply = on_arrays(function, name, bits)
    rng = np.random.default_rng(settings.seed)
    inputs = iter(lambda: (rng.integers(2**bits, size=1 << 17),), None)
    source = Source(name, "array", (apply(codes) for (codes,) in inputs), usual=DEFAULT_SAMPLES)
    sampled, reading = run_audit(source, settings)
    law = enumerate_law(apply, bits, reading, settings.progress)
    findings = [finding for finding in sampled.findings if finding.test not in ("impossible", "ends")]
    findings += _ends_findings(law, contract(settings.interval, reading), bits)
    if law.first_impossible:
        share, (code, value) = law.impossible / 2**bits, law.first_impossible
        message = f"impossible values from {law.impossible:,} inputs ({percent(share)}): {code:,} gives {value:g}"
        findings.append(Finding("impossible", message, 0.0, share))
    return dataclasses.replace(
        sampled,
        verdict=verdict_of(findings, sampled.samples),
        findings=tuple(cause_first(findings, sampled.samples)),
        p_value=min([sampled.p_value, *(finding.p_value for finding in findings)]),
        effective_bits=law.effective_bits,
        confirmed_bits=law.effective_bits,
        bits_basis="proved" if law.values is not None else "estimated from a share of the values",
        prohorov=law.prohorov,
        reach=law.reach,
        stopped=False,
        exact=ExactLaw(bits, None if law.values is None else law.values.size, law.impossible),
        table=None if law.values is None or law.counts is None else (law.values, law.counts),
    )


def _purpose(chain: Any, body: Any, steps: Any, epsilon: Any, law: Law | None) -> IntendedRun | None:
    """Check the arguments that ask about fitness, and return the ball walk's run if they describe one."""
    if all(argument is None for argument in (chain, body, steps, epsilon)):
        return None
    if law and not law.standard:
        raise InputError(
            f"a chain draws no {law} values from its machine; ask about fitness for normal or uniform ones."
        )
    if chain is None:
        from fixedwalk.audits.fitness import parse_purpose

        return parse_purpose(body, steps, epsilon)
    if body is not None or epsilon is not None:
        raise InputError("body and epsilon ask for a proof about the ball walk, and chain for a measurement; give one.")
    from fixedwalk.experiments.runs import kind_of

    kind_of(chain)
    return None


def _chain_fitness(
    result: Audit, source: Any, reading: Reading, known: Sampler | None, chain: Any, steps: Any, settings: Settings
) -> ChainFitness:
    from fixedwalk.audits.chain_fitness import LiveFeed, judge_for_chain

    if known is not None:
        return judge_for_chain(result, known, chain, steps, settings)
    with open_source(source, reading.own.law, settings.dtype, None, MAX_SAMPLES, result.source) as opened:
        return judge_for_chain(result, LiveFeed(opened, reading), chain, steps, settings)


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
    export: str | os.PathLike[str] | IO[bytes] | None = None,
    chain: Any = None,
    body: Any = None,
    steps: int | None = None,
    epsilon: float | None = None,
    rng: Any = 0,
    progress: Progress | None = None,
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
        The effective bits without which the result's ``passed`` is false.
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
    >>> x = np.random.default_rng(1).standard_normal(100_000)
    >>> audit(x.astype("float16"), law="normal").verdict
    'clean'
    >>> audit(x[abs(x) < 3], law="normal").findings[0].message
    'never below -3σ or above 3σ: 0.27% of the mass is missing'
    """
    settings = checked_settings(
        law,
        interval=interval,
        dtype=dtype,
        range_bits=range_bits,
        fraction_bits=fraction_bits,
        samples=samples,
        false_alarm=false_alarm,
        min_bits=min_bits,
        rng=rng,
        progress=progress,
    )
    input_bits = _optional_count("input_bits", input_bits, 1, MAX_INPUT_BITS)
    purpose = _purpose(chain, body, steps, epsilon, settings.law)
    name = source if isinstance(source, str) else None
    if (sampler := _our_sampler(source, settings.law)) is not None:
        source, name = _drawing(sampler, settings.seed), sampler.name
        settings = dataclasses.replace(settings, law=parse_law(sampler.law))
        if input_bits is not None:
            raise InputError(f"the law of {name} is known already; leave out input_bits.")
    elif name and (function := load_function(name)) is not None:
        source = function
    if input_bits is not None:
        if any(argument is not None for argument in (export, column, chain)):
            raise InputError("export, column and chain are for streams, not for input_bits; leave them out.")
        result = _exact(source, name or name_of(source), input_bits, settings)
    else:
        with (
            _export_file(export, source) as file,
            open_source(source, settings.law or NORMAL, dtype, column, settings.samples, name) as opened,
        ):
            if chain is not None and (opened.form != "array" or not opened.usual):
                raise InputError(f"a chain would use up {opened.name}; give the generator itself, as a function.")
            result, reading = run_audit(opened, settings, file)
        if chain is not None:
            fitness = _chain_fitness(result, source, reading, sampler, chain, steps, settings)
            return dataclasses.replace(result, fitness=fitness)
    if purpose is None:
        return result

    from fixedwalk.audits.fitness import judge_fitness

    if result.exact and result.table and not result.exact.impossible_inputs:
        sampler = result.sampler
    return dataclasses.replace(result, fitness=judge_fitness(result, purpose, sampler))
