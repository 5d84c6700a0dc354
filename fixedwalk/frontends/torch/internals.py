"""All that is used of PyTorch's private names."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["CHECKS_ARGUMENTS", "TorchDispatchMode", "changes_first_operand", "pytree"]

#: The operation with which a distribution checks its arguments. Python reads its result only to raise.
CHECKS_ARGUMENTS = torch.ops.aten._is_all_true.default


def changes_first_operand(operation: Any) -> bool:
    """Tell whether an operation works in place."""
    return bool(operation._schema.is_mutable)
