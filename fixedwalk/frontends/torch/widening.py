"""Taking PyTorch's operations in a wider type."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from fixedwalk.frontends.native import NoTwinError, Variant
from fixedwalk.frontends.torch.internals import TorchDispatchMode, changes_first_operand, pytree
from fixedwalk.ir.rounded_data import RoundedData

__all__ = ["WideMode", "as_array", "type_name"]

#: Standard draws are made in float32, so that a step that draws in it shares them with its twin.
_STANDARD_DRAWS = ("rand", "randn", "rand_like", "randn_like")


def type_name(dtype: Any) -> str:
    """Return a type's name without its library's."""
    return str(dtype).removeprefix("torch.")


def as_array(tensor: Any) -> Any:
    """Return a tensor's values exactly, in a type that NumPy has."""
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)


class WideMode(TorchDispatchMode):  # type: ignore[misc]
    """Widens every operation that is given to `call`, or that runs while it is entered."""

    def __init__(self, variant: Variant, rounded: RoundedData) -> None:
        super().__init__()
        self._width = getattr(torch, str(variant.width))
        self._rounded, self._data_seed = rounded, variant.data_seed

    def widened(self, value: Any) -> Any:
        """Return a type or a tensor with at least the width. Anything else stays as it is."""
        if isinstance(value, torch.dtype) and value.is_complex:
            return torch.promote_types(value, self._width)
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return value if value == torch.float64 else self._width
        return value.to(self.widened(value.dtype)) if isinstance(value, torch.Tensor) else value

    def data(self, tensor: Any) -> Any:
        """Return a tensor that the step did not make, or a guess at what it was before it was rounded."""
        if self._data_seed is None or not tensor.is_floating_point() or tensor.dtype == torch.float64:
            return self.widened(tensor)
        moved = self._rounded.moved(as_array(tensor), self._data_seed)
        return torch.as_tensor(np.asarray(moved), dtype=self._width, device=tensor.device)

    def call(self, operation: Any, args: Any, kwargs: Any) -> Any:
        """Take an operation whose operands are wide."""
        args, kwargs = pytree.tree_map(self.widened, (args, kwargs))
        name = operation.overloadpacket.__name__
        if name in _STANDARD_DRAWS:
            return self.widened(operation(*args, **{**kwargs, "dtype": torch.float32}))
        if name == "normal_" and len(args) == 1:
            return args[0].copy_(torch.empty_like(args[0], dtype=torch.float32).normal_())
        return pytree.tree_map(self.widened, operation(*args, **kwargs))

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if changes_first_operand(operation) and self.widened(args[0]) is not args[0]:
            raise NoTwinError("it writes into a narrow tensor outside its state")
        return self.call(operation, *pytree.tree_map_only(torch.Tensor, self.data, (args, kwargs or {})))
