"""The name of a BlackJAX kernel, for reports."""

from __future__ import annotations

import inspect
from typing import Any

__all__ = ["own_name"]


def own_name(step: Any) -> str:
    """Return the name of a BlackJAX step's algorithm, such as ``nuts``, and otherwise the step's own."""
    theirs = inspect.isfunction(step) and (step.__module__ or "").startswith("blackjax.")
    if theirs and (kernel := inspect.getclosurevars(step).nonlocals.get("kernel")):
        return str(kernel.__module__).rpartition(".")[2]
    return str(getattr(step, "__name__", type(step).__name__))
