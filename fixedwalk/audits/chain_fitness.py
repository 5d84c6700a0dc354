"""Whether a generator spoils the estimates of a user's own chain, by running the chain on it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.reading import Reading
from fixedwalk.audits.result import Audit, ChainFitness
from fixedwalk.audits.settings import MAX_SAMPLES, Settings
from fixedwalk.audits.sources.base import Stream, ValueSource
from fixedwalk.audits.sources.opening import open_source
from fixedwalk.questions.bias.api import bias
from fixedwalk.runs.machine import Machine
from fixedwalk.samplers.base import Sampler
from fixedwalk.support.errors import InputError

__all__ = ["judge_for_chain", "live_feed"]


class LiveFeed:
    """Hands a chain the next values of a source, read as the audit read them."""

    def __init__(self, source: ValueSource, reading: Reading) -> None:
        self.__name__ = source.name
        self._stream = Stream(source, None)
        self._reading = reading
        self.given = 0

    def __call__(self, count: int) -> Floats:
        self.given += count
        return self._reading.decode(self._stream.take(count))


@contextlib.contextmanager
def live_feed(source: Any, name: str, reading: Reading, dtype: Any) -> Iterator[LiveFeed]:
    """Open an audited generator again, to go on from where the audit left it."""
    with open_source(source, reading.own.law, dtype=dtype, column=None, limit=MAX_SAMPLES, name=name) as opened:
        yield LiveFeed(opened, reading)


def judge_for_chain(
    result: Audit, generator: LiveFeed | Sampler, chain: Any, steps: Any, settings: Settings
) -> ChainFitness:
    """Run `chain` in float64 with `generator` for the draws of the audited law, and sound ones for any others."""
    if any(finding.test == "impossible" for finding in result.findings):
        return ChainFitness("harmful", "it gives impossible values, so the chain was not run")
    samplers: dict[str, Any] = {"normal": "exact", "uniform": "exact", result.law: generator}
    machine = Machine(format="float64", **samplers)
    found = bias(chain, machine, steps=steps, rng=settings.seed, progress=settings.progress)
    if isinstance(generator, LiveFeed) and not generator.given:
        raise InputError(f"the chain draws no {result.law} values, so {result.source} cannot affect it; check law.")
    return ChainFitness(found.verdict, found.reason, found)
