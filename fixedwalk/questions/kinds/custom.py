"""A user's chain as a `Kind`."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import Format
from fixedwalk.ballwalk.proofs.rare import RareFailures, fixed_samplers
from fixedwalk.frontends.chain import Chain
from fixedwalk.ir.instructions import STATE, Line
from fixedwalk.library import chains as library
from fixedwalk.questions.kinds.base import Horizon, Kind, black_boxes
from fixedwalk.questions.kinds.observed import Observed
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.operations import Operation
from fixedwalk.runs.sides import Implementation, Side
from fixedwalk.runs.simulation.binding import HEADROOM
from fixedwalk.runs.simulation.coupling_check import check_coupling
from fixedwalk.runs.simulation.engine import ChainEngine
from fixedwalk.runs.simulation.ideal_run import CARRIERS
from fixedwalk.runs.simulation.inspection import compare_operations
from fixedwalk.runs.simulation.pilot import pilot_of
from fixedwalk.runs.simulation.runner import IdealSide
from fixedwalk.samplers.streams import MAX_STEPS
from fixedwalk.support.checks import check_count

__all__ = ["DEFAULT_WARMUP", "CustomKind"]

DEFAULT_WARMUP = 100
#: To be trusted for longer than was seen, a format must hold this many times the largest value seen.
_LEAST_HEADROOM = 16


class CustomKind(Observed, Kind):
    """Checks a chain and runs its pilot."""

    walk: Chain
    rate_halves = False

    def __init__(self, chain: Chain) -> None:
        self._pilot = pilot = pilot_of(chain)
        super().__init__(whole=pilot.dtype.kind != "f", reported=chain.output is None)
        self.walk = chain
        self.lam = chain.lam or 1.0
        self.names = chain.names
        self.rounded_types = tuple(pilot.program.rounded_data.types)
        self.matmul_formats = pilot.conventions.matmul_formats if pilot.program.has_matmul else ()

    def over(self, horizon: Horizon) -> Self:
        if horizon.own_coupling:
            check_coupling(self.walk, self._pilot)
        scaled = horizon.scaled and self.walk.lam is None
        return super().over(dataclasses.replace(horizon, scaled=scaled, rows=horizon.rows and scaled))

    def started_at(self, point: NDArray[np.float64]) -> Self:
        # Integer bits that are left to us must hold what the state has grown to.
        pilot, size = self._pilot, float(np.abs(point).max())
        sizes: dict[str, Any] = {"largest": max(pilot.largest, size), "needed": max(pilot.needed, size)}
        moved = copy.copy(self)
        moved._pilot, moved._runs = dataclasses.replace(pilot, start=point, **sizes), {}
        return moved

    def references(self) -> list[IdealSide]:
        return [IdealSide(self._pilot, carrier) for carrier in CARRIERS]

    def _for_trial(self, engine: Implementation) -> ChainEngine:
        # The trial must take no values from a live generator, so a sound sampler stands in for one.
        sound: dict[str, Any] = dict.fromkeys(black_boxes(engine.machine), "exact")
        return self.engine(dataclasses.replace(engine.machine, **sound))

    @property
    def _scaled(self) -> bool:
        return self._horizon.scaled

    @property
    def _seen_whole(self) -> bool:
        return self._ideal.steps == self._horizon.steps

    def coordinate_name(self, index: int) -> str:
        return self.walk.coordinate_names()[index]

    def engine(self, machine: Machine) -> ChainEngine:
        return ChainEngine(self.walk, self._pilot, machine, self._ideal if self._scaled else None)

    def ideal_sides(self, machine: Machine | None, reference: str, data_seed: int | None = None) -> list[Side]:
        engine = self.engine(machine or Machine(format="float16"))
        return [engine.ideal_side(carrier, data_seed) for carrier in engine.precision.references(reference)]

    def operations(self, narrow: Machine, wide: Machine, seed: int, states: NDArray[np.float64]) -> list[Operation]:
        return compare_operations(self.engine(narrow), self.engine(wide), seed, states)

    def source_lines(self) -> dict[Line, list[str]]:
        # The shipped chains have rows for this, whose names outlast their line numbers.
        lines = self._pilot.program.lines
        return {line: list(rows) for line, rows in list(lines.items()) if rows and line.file != library.__file__}

    def warmup(self, given: Any) -> int:
        return check_count("warmup", DEFAULT_WARMUP if given is None else given, least=0, most=MAX_STEPS - 1)

    def integer_bits(self, machine: Machine) -> tuple[dict[str, int] | None, list[str]]:
        if self._ideal.fault() is not None:
            return None, []
        if not self._seen_whole and (unsettled := self._ideal.unsettled()):
            return None, [f"No integer bits are given, because {unsettled}."]
        bits = math.frexp(HEADROOM * self._ideal.needed_size(self._pilot))[1] + 1
        steps = max(self._ideal.steps, self._pilot.steps)
        note = f"The integer bits hold {HEADROOM} times the values of the first {steps:,} ideal steps."
        return dict.fromkeys(self.engine(machine).formats, max(bits, 3 - machine.width)), [note]

    def rare_failures(self, machine: Machine, reach: float) -> RareFailures:
        unknown = None
        if fixed := fixed_samplers(machine):
            unknown = (
                f"the rare faults of {fixed[0]} cannot be extrapolated for a Chain; "
                "raise the effort, or let the sampler's width follow the machine's"
            )
        return RareFailures(0.0, None, {}, unknown)

    def from_one_start(self, format: Format | None) -> tuple[CustomKind, NDArray[Any]]:
        return self, self.walk.point

    def units(self) -> Mapping[str, NDArray[np.float64]] | None:
        return self._ideal.units if self._scaled else None

    def notes(self) -> list[str]:
        if not self._scaled:
            return []
        if fault := self._ideal.fault():
            return [f"These figures mean little, because {fault}."]
        return [] if self._seen_whole else [f"The spreads are those of the first {self._ideal.steps:,} ideal steps."]

    def unsettled(self) -> str | None:
        return self._ideal.unsettled()

    def range_fault(self, machine: Machine) -> str | None:
        if not self._seen_whole and (unsettled := self._ideal.unsettled()):
            return unsettled
        formats = self.engine(machine).formats
        # Nothing tells which row holds the largest values of a step, so only the roomiest is held to them.
        whole_state = self._pilot.dtype.kind != "f"
        of_reals = [format for row, format in formats.items() if not (whole_state and row == STATE)]
        roomiest = max(of_reals, key=lambda format: math.inf if format is None else format.top_exponent)
        needs = (formats[STATE], self._ideal.first.largest), (roomiest, self._ideal.needed_size(self._pilot))
        for format, size in needs:
            if format is not None and format.largest < _LEAST_HEADROOM * size:
                return (
                    f"overflow is not ruled out: the ideal chain's values reach {size:.3g}, and {format} does not hold "
                    f"{_LEAST_HEADROOM} times that, as a format with more range would"
                )
        return None

    def should_move(self) -> bool:
        return bool(self._ideal.moved().any())
