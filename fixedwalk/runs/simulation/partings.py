"""What each side of a user's chain decided in a step, and the first event at which the two part."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.backends.records import Event
from fixedwalk.backends.stepper import Stretch
from fixedwalk.frontends.numpy.front_end import BY_COUPLING
from fixedwalk.ir.instructions import STATE
from fixedwalk.ir.program import Program
from fixedwalk.runs.engine import Partings, SideRecord

__all__ = ["known_causes", "partings", "side_record"]

_NEVER = np.iinfo(np.int32).max


def side_record(stretch: Stretch, chain: int, step: int) -> SideRecord:
    """Copy out one step of one chain, both counted within the stretch. Equal decisions compare equal."""
    outcome = stretch.outcome
    decisions: defaultdict[str, frozenset[tuple[int, int]]] = defaultdict(frozenset)
    recorded = defaultdict(list)
    for event, turns in sorted(outcome.turns.items(), key=lambda item: item[1][step, chain]):
        if turns[step, chain] and event.kind == "comparison":
            decisions[event.label] |= {(event.occurrence, int(outcome.digests[event][step, chain]))}
        elif turns[step, chain] and event.kind == "entries":
            recorded[event.label].append(outcome.records[event][:, step, chain])
    rows = {label: np.concatenate(parts) for label, parts in recorded.items()}
    return SideRecord({**rows, STATE: stretch.kept[chain, step].copy()}, decisions)


def _cause(label: str, is_row: bool) -> str:
    return f"row {label}" if is_row else label


def known_causes(program: Program, own_coupling: bool) -> list[str]:
    """Return the causes of parting that have been traced, in the order in which a step meets them."""
    causes = [_cause(label, label in program.homes) for label in list(program.labels)]
    causes.append(_cause(STATE, is_row=True))
    return [BY_COUPLING, *causes] if own_coupling else causes


def partings(implemented: Stretch, ideal: Stretch) -> Partings:
    """Find the first event at which each step would part its pair.

    That is what a user's coupling declares, a comparison that comes out differently, a row that is not finite in other
    entries than on the ideal side, or an implemented state that is not finite.
    """
    ours, theirs = implemented.outcome, ideal.outcome
    causes: dict[str, int] = {}
    which = np.full(implemented.kept.shape[1::-1], -1, np.int16)
    earliest = np.full(which.shape, _NEVER, np.int32)

    def note(cause: str, parted: NDArray[np.bool_], turns: NDArray[np.int32] | int) -> None:
        if parted.any():
            parted = parted & (turns < earliest)
            which[parted] = causes.setdefault(cause, len(causes))
            np.copyto(earliest, turns, where=parted)

    if (declared := theirs.digests.get(Event("declaration", BY_COUPLING, 0))) is not None:
        note(BY_COUPLING, declared != 0, 0)
    for event in ours.digests.keys() & theirs.digests.keys():
        differ = ours.digests[event] != theirs.digests[event]
        if differ.any():
            is_row = event.kind == "row"
            differ &= (ours.turns[event] > 0) & (theirs.turns[event] > 0)
            if is_row:
                # A finite row may stand for an infinite one, as it must in fixed point.
                differ &= ours.digests[event] != 0
            note(_cause(event.label, is_row), differ, ours.turns[event])
    states = approximate(implemented.kept)
    if not np.isfinite(states.sum()):
        note(_cause(STATE, is_row=True), np.asarray(~np.isfinite(states).all(axis=2)).T, _NEVER - 1)
    return Partings(list(causes), np.ascontiguousarray(which.T))
