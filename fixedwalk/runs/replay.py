"""Checking a run: some steps are taken again in gmpy2 and mpmath, and a reference that fails gives way to a wider."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import gmpy2
import numpy as np

from fixedwalk.arithmetic.carriers.base import Carrier, exact_array, mapped
from fixedwalk.arithmetic.carriers.mpmath import MpmathCarrier
from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.runs.blocks import Block, Job
from fixedwalk.runs.engine import (
    REFERRED,
    Activity,
    CoupledSteps,
    Coupler,
    Engine,
    PairStates,
    Retakes,
    SideRecord,
    StepRecord,
)
from fixedwalk.samplers.streams import MAX_STEPS
from fixedwalk.support.errors import ReplayError

__all__ = ["Check", "Shortlist", "checked_run"]

#: About this many operations of a narrow run are replayed, and never fewer than two steps.
_OPERATIONS = 8192
#: Where no wider reference is left, a difference from mpmath of more than 2**-this grid steps is an error.
_LAST_TOLERANCE_BITS = 8
#: Before a run is repeated in gmpy2, which is slow, so many chains of so many steps show whether that would help.
_SMALL_RUN = 8

Found = TypeVar("Found")


class Check(NamedTuple):
    """The ideal side's carrier, how many of its steps were replayed, and in what."""

    reference: str
    replayed: int
    replayed_in: str


class Shortlist:
    """The steps to replay: half at random, and the worst under each of `suspects` keys. Threads may share it."""

    def __init__(self, engine: Engine, seed: int, chains: int, steps: range) -> None:
        affordable = _OPERATIONS * 128 / max(engine.precision.authority_bits, 128) / engine.operations
        self.suspects = max(1, min(8, round(affordable / 2)))
        picks = np.random.default_rng(seed).integers([0, steps.start], [chains, steps.stop], (self.suspects, 2))
        self._watched = picks.tolist()
        self._kept: dict[Any, tuple[tuple[Any, int, int], StepRecord]] = {}
        self._lock = threading.Lock()

    def watch(self, block: Block, done: CoupledSteps) -> None:
        """Keep those of a block's steps that were chosen at random."""
        for chain, step in self._watched:
            if chain in block.chains and block.first <= step < block.end:
                item = (chain - block.chains.start) * block.count + step - block.first
                self.offer((chain, step), 0, block, done, item)

    def offer(self, key: Any, size: Any, block: Block, done: CoupledSteps, item: Any) -> None:
        """Keep a step if it is the worst so far under its key. Of equals the first wins, whatever the blocks are."""
        row, column = divmod(int(item), block.count)
        rank = size, -block.chains[row], -(block.first + column)
        with self._lock:
            if key not in self._kept or rank > self._kept[key][0]:
                self._kept[key] = rank, done.record(int(item))

    def records(self) -> dict[tuple[int, int], StepRecord]:
        """Return the steps kept by (chain, step), in order."""
        by_place = {(-chain, -step): record for (_, chain, step), record in self._kept.values()}
        return {place: by_place[place] for place in sorted(by_place)}


def _decision_fault(found: SideRecord, right: SideRecord) -> str | None:
    for name in {**found.decisions, **right.decisions}:
        if found.decisions.get(name) != right.decisions.get(name):
            return f"decided the {name} differently"
    return None


def _same_bits(a: Any, b: Any, signed_zeros: bool) -> bool:
    if gmpy2.is_nan(a) or gmpy2.is_nan(b):
        return bool(gmpy2.is_nan(a) and gmpy2.is_nan(b))
    return bool(a == b and (a or not signed_zeros or gmpy2.is_signed(a) == gmpy2.is_signed(b)))


def _implemented_fault(engine: Engine, found: SideRecord, right: SideRecord) -> str | None:
    """Describe the first difference in any bit that does not depend on the carrier."""
    every_row = engine.portable_rows is None
    for name, row in found.rows.items():
        if engine.portable_rows is not None and name not in engine.portable_rows:
            continue
        values, others = exact_array(row), exact_array(right.rows.get(name, []))
        floating = isinstance(engine.formats.get(name), FloatFormat)
        if len(values) != len(others) or not mapped(_same_bits, values, others, floating).all():
            return f"differ in row {name}"
    return _decision_fault(found, right) if every_row else None


def _gap(a: Any, b: Any) -> Any:
    """Return the distance between two numbers. Equal infinities, or two NaNs, are no distance apart."""
    if gmpy2.is_finite(a) and gmpy2.is_finite(b):
        return abs(a - b)
    return 0.0 if _same_bits(a, b, signed_zeros=False) else math.inf


def _ideal_fault(engine: Engine, reference: Carrier, found: SideRecord, right: SideRecord, bits: int) -> str | None:
    """Describe a different decision, or the first row that differs by more than 2**-bits grid steps."""
    if fault := _decision_fault(found, right):
        return fault
    for name, row in found.rows.items():
        values, others = exact_array(row), exact_array(right.rows[name])
        size = max((abs(x) for x in others if gmpy2.is_finite(x)), default=0.0)
        gap = max(map(_gap, values, others), default=0.0)
        steps = float(gmpy2.log2(gap)) - engine.replay_exponent(name, float(size), reference)
        if steps > -bits:
            return f"differ by 2^{steps:.1f} grid steps in row {name}"
    return None


def _retakes(records: Mapping[tuple[int, int], StepRecord]) -> Retakes:
    chains, steps = np.array(list(records)).T
    implemented = np.concatenate([record.before.implemented for record in records.values()])
    ideal = np.concatenate([record.before.ideal for record in records.values()])
    after = np.stack([record.implemented.rows["Y"] for record in records.values()])
    return Retakes(chains, steps, PairStates(implemented, ideal), after)


def _replay(
    engine: Engine, checker: Coupler, reference: Carrier, records: Mapping[tuple[int, int], StepRecord], bits: int
) -> str | None:
    """Return the ideal side's first disagreement with mpmath. Raise if the implemented side disagrees with gmpy2."""
    retakes = _retakes(records)
    wide, authority = engine.precision.checkers(reference)
    places = {f"at step {step + 1:,} of chain {chain:,}": record for (chain, step), record in records.items()}
    # If every row depends on its carrier, gmpy2 has no bits to hold the run to.
    if engine.portable_rows is None or engine.portable_rows:
        for (place, record), again in zip(places.items(), checker.retake_implemented(retakes), strict=True):
            if fault := _implemented_fault(engine, record.implemented, again):
                raise ReplayError(
                    f"{place}, the implemented side in {engine.precision.carrier.name} and its replay in {wide.name} "
                    f"{fault}; unless the step has a memory or randomness of its own, this is a fault in fixedwalk: "
                    "please report it."
                )
    if not isinstance(reference, MpmathCarrier):
        for (place, record), again in zip(places.items(), checker.retake_ideal(retakes), strict=True):
            if fault := _ideal_fault(engine, reference, record.ideal, again, bits):
                return f"{place}, the {reference.name} reference and {authority.name} {fault}"
    return None


def checked_run(
    engine: Engine, job: Job, coupling: str, run: Callable[[Carrier, int], tuple[Found, Activity, Shortlist]]
) -> tuple[Found, Activity, Check]:
    """Run on ever wider references until mpmath confirms one, since a step may cancel any number of digits.

    `run` takes the reference, and the most chains and the most steps to take.
    """
    precision = engine.precision
    references = precision.references(job.reference)
    for reference in references:
        bits = _LAST_TOLERANCE_BITS if reference is references[-1] else engine.replay_bits
        falling_back = not reference.compiled and reference is not references[0]
        for most in (_SMALL_RUN, MAX_STEPS) if falling_back else (MAX_STEPS,):
            found, activity, shortlist = run(reference, most)
            records = shortlist.records()
            wide, authority = precision.checkers(reference)
            checker = engine.coupler(job.seed, wide, authority, coupling)
            with gmpy2.context(), np.errstate(all="ignore"):
                fault = _replay(engine, checker, reference, records, bits)
            if fault is not None:
                break
        else:
            replayed = activity.steps if job.reference == "mpmath" else activity.tallies[REFERRED] + len(records)
            return found, activity, Check(reference.name, replayed, authority.name)
    raise ReplayError(f"{fault}; {engine.replay_advice}")
