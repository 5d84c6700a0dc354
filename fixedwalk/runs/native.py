"""`Native`, and the side that a step's own library runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import FloatFormat, parse_format
from fixedwalk.backends.stepper import Floats
from fixedwalk.frontends.native import NativeStep, Variant
from fixedwalk.runs.blocks import Block, BlockShape
from fixedwalk.runs.machine import Machine, check_machine
from fixedwalk.runs.sides import LOST, Activity, Implementation, Reference, Runner
from fixedwalk.support.checks import Option
from fixedwalk.support.errors import InputError

__all__ = ["Native", "NativeSide", "check_machine_or_native"]


@dataclass(frozen=True, kw_only=True)
class Native:
    """In the place of a `Machine`: the step as it is written, run by its own library.

    `bias`, `blame` and `sample` take it. The ideal side of a JAX or a PyTorch step is its twin, in which every floating
    type is float64. That of a NumPy step is simulated. A step that has neither needs ``against=``.

    Parameters
    ----------
    format
        One of the library's floating types, to take the place of the state's. The step is traced with such a state,
        and what it returns is stored in that type. Data keep their own types.
    device
        ``cpu``, ``gpu`` or one of the library's device objects. By default it is the library's own choice. JAX
        spreads the chains over all the devices of a kind.

    Attributes
    ----------
    widened, width
        In the machine that `blame` returns, the parts that are widened, and their type.

    Examples
    --------
    >>> import numpy as np, fixedwalk as fw
    >>> chain = fw.Chain(lambda x, rng: 100 + (x - 100) / 2 + rng.normal(0, 0.02, x.shape), [100.0])
    >>> fw.bias(chain, fw.Native(format="float16"), rng=0).verdict
    'harmful'
    """

    format: Any = None
    device: Any = None
    widened: tuple[str, ...] = field(default=(), repr=False)
    width: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.format is None:
            return
        name = str(getattr(self.format, "__name__", self.format)).removeprefix("torch.")
        format = parse_format(name)
        if not isinstance(format, FloatFormat):
            raise InputError(Option("format", name), " is no floating type; simulate it with a Machine.")
        vars(self).update(format=name if "float" in name else format.name)

    def drawing_as(self, other: Native) -> Native:
        """Do as `Machine.drawing_as`. The library's own generator serves both."""
        return self

    @property
    def variant(self) -> Variant:
        """How the library is to run the step."""
        return Variant(self.width, frozenset(self.widened)) if self.widened else Variant()


def check_machine_or_native(machine: Any) -> Machine | Native:
    """Return a ``machine=`` argument that may be either."""
    return machine if isinstance(machine, Native) else check_machine(machine)


@dataclass(frozen=True, eq=False)
class NativeSide(Implementation, Reference, Runner):
    """One variant of a step. A step counts as accepted if it changed the state."""

    step_of: NativeStep
    machine: Native
    variant: Variant
    start: Floats
    name: str
    seed: int = 0
    dimension: int = field(init=False)
    drawn_size: int = field(init=False)

    carrier = SINGLE

    def __post_init__(self) -> None:
        vars(self).update(dimension=len(self.start), drawn_size=len(self.start))

    @property
    def draw_bits(self) -> Mapping[str, int] | None:
        return self.step_of.draw_bits or None

    def cost(self) -> float:
        return self.step_of.cost * (1 if self.variant.width is None else 2 if self.variant.parts is None else 3)

    def block_shape(self, chains: int, steps: int) -> BlockShape:
        return BlockShape(*self.step_of.batch)

    def runner(self, seed: int) -> Runner:
        return dataclasses.replace(self, seed=seed)

    def starts(self, chains: NDArray[np.int64], activity: Activity) -> Array:
        return np.tile(self.start, (len(chains), 1))

    def advance(self, block: Block, states: Array, activity: Activity, thin: int, draws: Array) -> Array:
        steps, longest = range(block.first, block.end), self.step_of.batch[1]
        paths = []
        last = states
        for first in range(0, len(steps), longest):
            paths.append(self.step_of.advance(self.variant, self.seed, block.chains, steps[first:][:longest], last))
            last = paths[-1][:, -1]
        path = paths[0] if len(paths) == 1 else np.concatenate(paths, axis=1)

        changes = np.empty(path.shape, bool)
        np.not_equal(path[:, 1:], path[:, :-1], out=changes[:, 1:])
        # The side rounds its start, and that is no move.
        changes[:, 0] = (path[:, 0] != states) & (block.first > 0 or self.variant.width == "float64")
        moves = int(np.count_nonzero(changes.any(axis=2)))
        activity.steps += len(states) * block.count
        activity.moves += moves
        activity.accepted += moves
        activity.coordinate_moves = activity.coordinate_moves + changes.any(axis=0).sum(axis=0)
        draws[...] = path[:, -(block.first + 1) % thin :: thin]
        return last

    def undefined_line(self, state: Floats, chain: int, steps: range) -> str:
        return f"the step is that at {self.step_of.line}"

    def describe(self) -> dict[str, Any]:
        machine, facts = self.machine, self.step_of.facts
        name = "the step as written" if machine.format is None else f"the step with a {machine.format} state"
        widened = {"widened": list(machine.widened), "width": machine.width} if machine.widened else {}
        walk = {"chain": self.name, "dimension": self.dimension, "start": self.start.tolist()}
        return {"walk": walk, "machine": {"name": name, "native": True, **facts, **widened}}

    def to_user(self, draws: Array) -> Array:
        return self.step_of.to_user(draws)

    def frozen_cause(self, activity: Activity) -> str | None:
        if activity.moves:
            return None
        return "no step changes the state" + (", which is not finite" if activity.tallies[LOST] else "")

    def notes(self, activity: Activity) -> list[str]:
        return ["Some chains ended in a state that is not finite."] if activity.tallies[LOST] else []
