"""A chain that its own library runs, as a `Subject`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.backends.stepper import Floats
from fixedwalk.frontends.chain import Chain
from fixedwalk.frontends.native import Variant
from fixedwalk.questions.kinds.custom import CustomKind
from fixedwalk.questions.kinds.observed import Observed
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.native import Native, NativeSide
from fixedwalk.runs.sides import Activity, Reference, Side
from fixedwalk.runs.simulation.engine import ChainEngine
from fixedwalk.runs.simulation.pilot import Pilot
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["NativeKind"]


class NativeKind(Observed):
    """Its ideal side is the step's float64 twin, or else a `simulated` one with the same state, or else the step.

    Attributes
    ----------
    step
        The step, for the `native` format and device.
    """

    walk: Chain

    def __init__(self, chain: Chain, native: Native) -> None:
        self.walk = chain
        self.step = step = chain.native_step(native.format, native.device)
        super().__init__(whole=step.whole, reported=step.reported)
        self.names = step.names
        self.no_ideal = step.no_twin
        if step.precision >= 53 and step.no_twin is None:
            self.no_ideal = "it has no type narrower than float64"
        self.rounded_types = () if self.no_ideal else tuple(step.rounded_data.types)
        self._native = native
        self._simulated: CustomKind | None = None
        self._start: Floats | None = None
        self._sides: dict[tuple[Native, Variant], NativeSide] = {}

    def simulate_ideal(self) -> None:
        """Let the ideal side be simulated. That must have the same coordinates, as a NumPy step's has."""
        self._simulated = CustomKind(self.walk)
        self.no_ideal, self.rounded_types = None, self._simulated.rounded_types

    def _simulated_start(self, format: str) -> Floats:
        """Return the start with what it has cached computed again, as a simulation of a format computes it."""
        front_end, start = self.walk.front_end(), self.step.start.copy()
        pilot = front_end.trace(lambda step: Pilot(*step, self.walk.point, front_end.line, front_end.conventions))
        runner = ChainEngine(self.walk, pilot, Machine(format=format), None).runner(0)
        opened = dict(
            zip(self.walk.coordinate_names(), approximate(runner.starts(np.arange(1), Activity()))[0], strict=True)
        )
        for place in self.step.hidden:
            start[place] = opened.get(self.step.coordinate_names[place], start[place])
        return start

    def _start_of(self, variant: Variant) -> Floats:
        """A first proposal must not be compared with a density from another arithmetic, or none may be accepted."""
        format = variant.width or self._native.format
        if self._start is not None or format is None or not self.step.hidden:
            return self.step.refreshed(variant, self.step.start if self._start is None else self._start)
        try:
            return self.step.refreshed(variant, self._simulated_start(format))
        except InputError as error:
            if self._native.format is None:
                return self.step.start
            raise InputError(
                f"{self.step.coordinate_names[self.step.hidden[0]]} may be cached, and must then be computed again in "
                f"{format}; give from_jax refresh=, a function that does so in a state, or returns it as it is."
            ) from error

    def _side(self, native: Native, variant: Variant) -> NativeSide:
        if (native, variant) not in self._sides:
            # The start depends only on the width.
            like = next((x for x in self._sides.values() if x.variant.width == variant.width), None)
            start = self._start_of(variant) if like is None else like.start
            self._sides[native, variant] = NativeSide(self.step, native, variant, start, str(self.walk.name))
        return self._sides[native, variant]

    def engine(self, machine: Native) -> NativeSide:
        return self._side(machine, machine.variant)

    def _twin(self, data_seed: int | None = None) -> NativeSide:
        return self._side(self._native, Variant() if self.no_ideal else Variant("float64", None, data_seed))

    def references(self) -> Sequence[Reference]:
        return [self._twin()] if self._simulated is None else self._simulated.references()

    def ideal_sides(self, machine: Any, reference: str, data_seed: int | None = None) -> list[Side]:
        if self._simulated is not None:
            format = self.step.facts["type"] if machine is not None and not self.step.whole else "float16"
            return self._simulated.ideal_sides(Machine(format=format), reference, data_seed)
        if reference != "auto":
            raise InputError(Option("reference", reference), " is for a simulation; leave it out, or give a Machine.")
        return [self._twin(data_seed)]

    def ideal_fault(self) -> str | None:
        return None if self.no_ideal else super().ideal_fault()

    def coordinate_name(self, index: int) -> str:
        return self.step.coordinate_names[index]

    def started_at(self, point: Floats) -> Self:
        moved = copy.copy(self)
        moved._start, moved._sides, moved._runs = point, {}, {}
        moved._simulated = self._simulated and self._simulated.started_at(point)
        return moved
