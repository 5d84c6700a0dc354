"""The operations of one PyTorch step, after autocast and autograd, so that many chains can take them at once."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from fixedwalk.frontends.torch.internals import CHECKS_ARGUMENTS, TorchDispatchMode, pytree
from fixedwalk.frontends.torch.widening import WideMode
from fixedwalk.frontends.tracing.source_lines import line_running
from fixedwalk.ir.instructions import Line

__all__ = ["Recording"]

#: The names of the operations that make a tensor to be filled begin so.
_FRESH = ("empty", "zeros", "ones", "full", "lift_fresh", "clone", "new_")


@dataclass(frozen=True)
class _Slot:
    number: int
    dtype: Any


class _Call(NamedTuple):
    operation: Any
    #: The leaves of the arguments and of the results, with a `_Slot` for each tensor.
    operands: list[Any]
    layout: Any
    results: list[Any]
    line: Line


class Recording(TorchDispatchMode):  # type: ignore[misc]
    """Records what runs while it is entered, given the `leaves` of the state.

    Attributes
    ----------
    data, made
        The tensors that the step did not make, by slot; and all the others.
    branches
        Whether Python read a value, so that another step may take other operations.
    """

    def __init__(self, leaves: Sequence[Any], line: Line) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self.data: dict[int, Any] = {}
        self.made = list(leaves)
        self.branches = False
        self._line = line
        self._numbers = {id(leaf): number for number, leaf in enumerate(leaves)}
        self._checks: set[int] = set()
        self._after: list[_Slot] = []

    def _slot(self, value: Any, *, made: bool = False) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._numbers:
            number = self._numbers[id(value)] = len(self._numbers)
            if made:
                self.made.append(value)
            else:
                self.data[number] = value
        return _Slot(self._numbers[id(value)], value.dtype)

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        leaves, layout = pytree.tree_flatten((args, kwargs or {}))
        operands = [self._slot(leaf) for leaf in leaves]
        result = operation(*args, **kwargs or {})
        results = [self._slot(leaf, made=True) for leaf in pytree.tree_leaves(result)]
        if operation is CHECKS_ARGUMENTS:
            self._checks.add(id(result))
        elif any(isinstance(x, _Slot) for x in results) or result is None:
            self.calls.append(_Call(operation, operands, layout, results, line_running(sys._getframe(), self._line)))
        elif id(args[0]) not in self._checks:
            self.branches = True
        return result

    def finish(self, after: Sequence[Any]) -> None:
        """Note the leaves that the step returned."""
        self._after = [self._slot(leaf) for leaf in after]

    def replay(
        self, leaves: Sequence[Any], data: dict[int, Any], widening: WideMode | None, parts: frozenset[str] | None
    ) -> list[Any]:
        """Take one chain's step, under ``vmap``. A `widening` holds every value, and computes the `parts`, or all."""
        values = {**data, **dict(enumerate(leaf.clone() for leaf in leaves))}
        zero = torch.zeros_like(leaves[0].flatten()[0])
        for operation, operands, layout, slots, line in self.calls:
            given = [values[x.number] if isinstance(x, _Slot) else x for x in operands]
            if widening is None:
                args, kwargs = pytree.tree_unflatten(given, layout)
                result = operation(*args, **kwargs)
            else:
                result = widening.call(operation, *pytree.tree_unflatten(given, layout))

            has_operands = any(isinstance(x, _Slot) and x.number not in data for x in operands)
            for slot, value in zip(slots, pytree.tree_leaves(result), strict=True):
                if not isinstance(slot, _Slot):
                    continue
                if not has_operands and operation.overloadpacket.__name__.startswith(_FRESH):
                    # Each chain needs its own, since the step may write into it.
                    value = value + zero.to(value.dtype)
                if parts is not None and str(line) not in parts and not operation.is_view:
                    value.copy_(value.to(slot.dtype))
                values[slot.number] = value
        return [values[slot.number] for slot in self._after]
