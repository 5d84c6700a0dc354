"""``x[mask]`` for a simulated mask, whose length is not known while the step is traced.

A selection keeps every entry, with NaN or 0 in those that the mask leaves out, so that they count no overflow and part
no pair. That serves for operations that treat each selected entry alone. Any other first decides how many there are.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import (
    Traced,
    assignable,
    integer_cells,
    is_real,
    leaves,
    real_cells,
    replaced,
    shape_of,
)
from fixedwalk.frontends.tracing.protocol import HOOKS, Simulated
from fixedwalk.frontends.tracing.tracer import current_tracer
from fixedwalk.ir.instructions import Rounds

__all__ = ["ELEMENTWISE", "Selected", "call_with_selections", "true_places"]

#: For each function that works along an axis: the position of that argument, and its default.
_AXES: dict[Any, tuple[int, Any]] = {
    **dict.fromkeys((np.sum, np.prod, np.mean, np.var, np.std, np.min, np.max, np.any, np.all), (1, None)),
    **dict.fromkeys((np.argmin, np.argmax, np.cumsum, np.amin, np.amax), (1, None)),
    **dict.fromkeys((np.concatenate, np.stack), (1, 0)),
    np.linalg.norm: (2, None),
}
#: These work entry by entry, though they are no ufuncs.
ELEMENTWISE: set[Any] = {np.where, np.clip, np.astype, np.copy, np.round, np.zeros_like, np.ones_like, np.full_like}


def true_places(mask: Traced) -> Any:
    """Return where a flat mask is true. How many places there are is a decision."""
    running = np.cumsum(mask)
    count = int(running[-1]) if mask.size else 0
    if count in (0, mask.size):
        return assignable(np.arange(count))
    # The k-th true entry lies after as many entries as have a running count of at most k.
    return np.searchsorted(running, np.arange(count), side="right")


class Selected(Simulated):
    """The entries of `full`, along its first axis, at which the flat `mask` is true."""

    __slots__ = ("_compact", "full", "mask")

    def __init__(self, full: Any, mask: Traced) -> None:
        builder = current_tracer().builder
        with current_tracer().computing_in(full.dtype):
            chosen = real_cells(full, Rounds.TO_NEAREST) if is_real(full) else integer_cells(full)
        filler = real_cells(math.nan, Rounds.NEVER) if is_real(full) else integer_cells(0)
        truths = mask.cells.reshape(-1, *[1] * (chosen.ndim - 1))
        self.full = Traced(builder.select(truths, chosen, filler), full.dtype)
        self.mask = mask
        self._compact: Traced | None = None

    @property
    def pending(self) -> bool:
        """Whether the number of entries is still unknown."""
        return self._compact is None

    def compacted(self) -> Traced:
        """Return the selected entries alone."""
        if self._compact is None:
            self._compact = self.full[true_places(self.mask)]
        return self._compact

    def matches(self, mask: Traced) -> bool:
        """Tell whether this is a pending selection by a given flat mask."""
        return self.pending and np.array_equal(self.mask.cells, mask.cells)

    def replace(self, result: Any) -> Selected:
        """Take the result of an operation in place."""
        if isinstance(result, Selected) and self.pending and result.matches(self.mask):
            self.full = result.full
        else:
            self.compacted()[...] = result
        return self

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return self.full.ndim

    @property
    def dtype(self) -> np.dtype[Any]:  # type: ignore[override]
        return self.full.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.compacted().shape

    @property
    def size(self) -> int:
        return self.compacted().size

    def __repr__(self) -> str:
        return f"<a selection from {self.full!r}>"

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.full.__array__(dtype)

    def __bool__(self) -> bool:
        return bool(self.compacted())

    def __getitem__(self, index: Any) -> Any:
        head, *rest = index if type(index) is tuple else (index,)
        basic = all(part is None or type(part) in (int, slice) for part in rest)
        spares_first = (type(head) is slice and head == slice(None)) or (
            head is Ellipsis and sum(part is not None for part in rest) < self.ndim
        )
        if self.pending and basic and spares_first:
            return Selected(self.full[index], self.mask)
        return self.compacted()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.compacted()[index] = value


def _spares_first_axis(function: Any, args: Any, kwargs: dict[str, Any], selections: list[Selected]) -> bool:
    """Tell whether a function that works along axes leaves that of the selections alone."""
    if function in (np.concatenate, np.stack) and len(selections) != len(args[0]):
        return False
    position, default = _AXES[function]
    axis = args[position] if len(args) > position else kwargs.get("axis", default)
    ndim = selections[0].ndim + (function is np.stack)
    return axis is not None and all(k % ndim != 0 for k in np.ravel(axis))


def _same_for_all_entries(operand: Any, ndim: int) -> bool:
    """Tell whether an operand broadcasts against a selection of so many axes, however many entries that has."""
    shape = shape_of(operand)
    return len(shape) < ndim or (len(shape) == ndim and shape[0] == 1)


def _treats_entries_alone(function: Any, args: Any, kwargs: dict[str, Any], selections: list[Selected]) -> bool:
    first = selections[0]
    if not all(x.matches(first.mask) and x.ndim == first.ndim for x in selections):
        return False
    if function in (np.matmul, np.dot):
        return args[0] is first and first.ndim == 2 and len(selections) == 1 and np.ndim(args[1]) in (1, 2)
    if function in _AXES:
        return _spares_first_axis(function, args, kwargs, selections)
    if function is np.where and len(args) != 3:
        return False
    if function in ELEMENTWISE or (isinstance(function, np.ufunc) and function.signature is None):
        others = [x for x in (*args, *kwargs.values()) if not isinstance(x, Selected | type | np.dtype | str)]
        return all(_same_for_all_entries(x, first.ndim) for x in others)
    return False


def call_with_selections(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function of which some arguments are selections."""
    selections = [x for x in leaves((args, kwargs)) if isinstance(x, Selected)]
    if function is np.ndim:
        return selections[0].ndim
    alone = _treats_entries_alone(function, args, kwargs, selections)

    def replace(x: Any) -> Any:
        if not isinstance(x, Selected):
            return x
        return x.full if alone else x.compacted()

    result = HOOKS["call"](function, replaced(args, replace), replaced(kwargs, replace))
    return Selected(result, selections[0].mask) if alone else result
