"""A chain as a user states it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fixedwalk.arithmetic.api import operand
from fixedwalk.arithmetic.carriers.base import Array, approximate
from fixedwalk.frontends.base import FrontEnd
from fixedwalk.frontends.names import check_coverage, check_names, coordinate_names, variables_of
from fixedwalk.frontends.native import NativeStep
from fixedwalk.frontends.numpy.mistakes import sentence_of
from fixedwalk.frontends.numpy.native import PlainStep
from fixedwalk.frontends.numpy.step import NumpyStep
from fixedwalk.frontends.numpy.structures import Structure, is_structured
from fixedwalk.frontends.tracing.source_lines import line_of, line_of_error
from fixedwalk.support.checks import Option, check_real, shown
from fixedwalk.support.errors import FixedwalkError, InputError
from fixedwalk.support.results import frozen

__all__ = ["Chain"]


def _check_function(name: str, function: Any, arguments: str) -> None:
    if not callable(function):
        raise InputError(f"{name}={shown(function)} is no function; give one like {name}({arguments}).")


def _checked_start(given: Any, *, least_axes: int) -> Array:
    """Return a start as an array of its own type, or else exactly."""
    start = np.array(operand("start", given), ndmin=least_axes)
    if not start.size:
        raise InputError(f"start has shape {start.shape}; give one point, such as np.zeros(8), for all chains.")
    typed = np.array(given, ndmin=least_axes)
    return typed if typed.dtype.kind in "biu" or typed.dtype.char in "ef" else start


@dataclass(frozen=True, eq=False)
class Chain:
    """A Markov chain given by its step, which is written in plain NumPy.

    The same function runs on real NumPy, on a `Machine`, where every operation and constant is rounded, and on the
    reference. It may use:

    - operators, indexing, masks, views and writes in place, on real numbers, integers and booleans;
    - ``if``, ``while``, ``range(k)``, recursion and lists, and the functions of `math`;
    - NumPy's elementwise functions, sums, products, sorting and rearrangements, and cholesky, solve, inv and det;
    - the common functions of scipy.special, and `logsumexp`, `root` and `quantize`;
    - the laws of ``rng``, which is its only source of randomness.

    Anything else raises `InputError` with its file and line. So does a step that remembers anything outside its state,
    or whose chains interact.

    Parameters
    ----------
    step
        ``step(x, rng)`` takes states with the chain as their first axis, and returns the next ones.
    start
        The state at which every chain starts, of any shape. The implemented side rounds it to nearest-even. If it holds
        integers and the step keeps them so, the state is exact. The step is given the type that it returns. It may
        be complex, or a dict or a tuple of arrays of one type; draws then have all its real numbers in a row.
    batched
        With False, `step` and `coupling` take one chain's state, with no axis for the chain.
    name
        For reports. By default the step's own.
    lam
        By default each coordinate, and each entry of a row, is divided by its spread in an ideal run, and λ is 1. So
        answers do not depend on the units. A number is the λ of plain Euclidean distances instead.
    coupling
        ``coupling(x, x_hat, rng)`` takes the ideal side's step in `couple`, knowing the implemented state `x_hat`.
        It returns the next ideal states, or those and a mask of the pairs that it parted. Whatever `x_hat` is, its
        law must be that of `step`, which is tested. By default both sides run `step` on coupled draws.
    output
        A function that maps the draws of `sample`, along their last axis or axes, to the coordinates to report.
    names
        A name for each coordinate that is reported, in order; or a mapping from each variable's name to its shape,
        such as ``{"mu": (), "theta": 8}``. By default they are ``x[0]``, ``x[1]`` and so on.

    Examples
    --------
    >>> import numpy as np, fixedwalk as fw
    >>> def langevin(x, rng):
    ...     return x + fw.row("drift", -0.1 * x) + 0.4 * rng.standard_normal(x.shape)
    >>> list(fw.trace(fw.Chain(langevin, start=np.zeros(8)), trials=100, rng=0).rows)
    ['drift', 'Y']
    """

    step: Callable[[Any, Any], Any]
    start: Any
    _: KW_ONLY
    batched: bool = True
    name: str | None = None
    lam: float | None = None
    coupling: Callable[[Any, Any, Any], Any] | None = None
    output: Callable[[Any], Any] | None = None
    names: Any = None
    #: Whether the start came with a type of its own, as an array does and a list does not.
    typed: bool = field(init=False, repr=False)
    #: The library that the step is written for.
    library: ClassVar[str] = "NumPy"
    #: The first steps, in which it is known to tune itself.
    adapting_steps: int = field(default=0, init=False, repr=False)

    def __post_init__(self) -> None:
        _check_function("step", self.step, "x, rng")
        if self.coupling is not None:
            _check_function("coupling", self.coupling, "x, x_hat, rng")
        if self.output is not None:
            _check_function("output", self.output, "draws")
        if not isinstance(self.batched, bool):
            raise InputError(f"batched={shown(self.batched)} is not allowed; give True or False.")

        name = getattr(self.step, "__name__", type(self.step).__name__) if self.name is None else str(self.name)
        if is_structured(self.start):
            self._flatten(Structure(self.start))
        start = _checked_start(self.start, least_axes=int(self.batched))
        lam = None if self.lam is None else check_real("lam", self.lam, above=0)
        names = None if self.names is None else check_names(self.names)
        if names is not None and self.output is None:
            check_coverage(names, start.size)
        vars(self).update(start=frozen(start), name=name, lam=lam, names=names, typed=hasattr(self.start, "dtype"))

        values = approximate(start).ravel()
        if not np.isfinite(values).all():
            place = int(np.isfinite(values).argmin())
            raise InputError(
                f"start is not finite: {self.coordinate_names()[place]} is {values[place]}; give a point where the "
                "chain can begin."
            )

    def _flatten(self, structure: Structure) -> None:
        if self.coupling is not None:
            raise InputError("coupling= needs a start that is one array of real numbers; put all parts into one.")
        output = self.output and structure.output_of_vectors(self.output)
        names = structure.names if self.names is None and output is None else self.names
        vars(self).update(step=structure.step_of_vectors(self.step), start=structure.start, output=output, names=names)

    @cached_property
    def _numpy_step(self) -> NumpyStep:
        return NumpyStep(self)

    def front_end(self) -> FrontEnd:
        """Return what traces the step for a simulation."""
        return self._numpy_step

    def native_step(self, format: str | None, device: Any) -> NativeStep:
        """Return the step as its own library runs it, given the options of `Native`."""
        return PlainStep(self, format, device)

    def started_at(self, start: Any) -> Chain:
        """Return the chain with another start: one number for all coordinates, or a list of one for each."""
        if isinstance(start, str) or len(start) not in (1, self.dimension):
            raise InputError(
                Option("start"), f" does not suit {self.name}; give one number, or {self.dimension:,} with commas."
            )
        return dataclasses.replace(self, start=np.reshape(start * (self.dimension // len(start)), self.start.shape))

    def coordinate_names(self) -> Sequence[str]:
        """Return what messages call the entries of the flattened state: their own names, or such as ``x[0]``."""
        if self.output is None:
            return coordinate_names(variables_of(self.names, self.start.shape or (1,)))
        # The names, given or not, are those of the outputs.
        return [f"the state's {name}" for name in coordinate_names({"x": self.start.shape})]

    def reported(self, states: Array) -> Array:
        """Return the draws for states whose last axes are those of the start."""
        if self.output is None:
            return states
        leading = states.shape[: -max(self.start.ndim, 1)]
        line = line_of(self.output)
        shape = ", ".join(map(str, states.shape[len(leading) :]))
        remedy = f"output is given draws of shape (chains, draws, {shape}), and must keep their first two axes"
        try:
            draws = np.asarray(self.output(states))
        except (FixedwalkError, MemoryError):
            raise
        except Exception as error:
            raise InputError(f"{line_of_error(error, line)}: {sentence_of(error)}; {remedy}.") from error
        if draws.shape[: len(leading)] != leading:
            raise InputError(f"{line}: the result has lost the axis of the chains or of the draws; {remedy}.")
        return draws

    @property
    def dimension(self) -> int:
        """The number of coordinates of a state."""
        return int(self.start.size)

    @property
    def point(self) -> Array:
        """The start as a flat vector of real numbers, exactly."""
        return operand("start", self.start).ravel()

    def describe(self) -> dict[str, Any]:
        """Return the settings as plain values."""
        start = self.start if self.start.dtype.kind in "iu" and self.point.dtype == object else approximate(self.point)
        return {"chain": self.name, "dimension": self.dimension, "start": start.ravel().tolist()}
